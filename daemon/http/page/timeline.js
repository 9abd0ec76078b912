// A row for each kind of work, and a bar in it for each frame.
import {blank, colour, find, write} from './dom.js';
import {duration, roundAbove} from './numbers.js';
import {intersection, length, union} from './spans.js';

/** @type {Row[]} */
const ROWS = ['receive', 'upload', 'compute', 'download', 'send'];
const FRAME_COLOURS = ['blue', 'green', 'violet', 'quiet'];
const LEFT = 72, RIGHT = 68, FOOT = 20, PAUSE = 14;  // pixels

/** @param {TracedFrame} frame @returns {Span} */
function extent(frame) {
  const times = ROWS.flatMap((row) => frame[row].flat());
  return [Math.min(...times), Math.max(...times)];
}

/**
 * The stretches to show. At a detector's own rate the pauses are most of the time, so they are cut.
 * @param {TracedFrame[]} frames @param {number} count
 */
function stretchesOf(frames, count) {
  const extents = frames.map(extent), last = extents[extents.length - 1];
  const started = (/** @type {TracedFrame} */ frame) => [...frame.upload, ...frame.compute][0]?.[0];

  // In a crowd, frames that are not yet traced were at work too since the last one came.
  const before = frames.filter((frame) => started(frame) < last[0]);
  const crowded = extents.length > 1 && extents[extents.length - 2][1] > last[0];
  /** @type {Span} */
  const window = crowded && before.length > count ?
      [started(before[before.length - count]), last[0]] :
      [extents[Math.max(extents.length - count, 0)][0], last[1]];
  return intersection(union(extents, (last[1] - last[0]) / 2), [window]);
}

/** The canvas, with time along it and the rows down it. */
class Sheet {
  /** @param {HTMLCanvasElement} canvas @param {Span[]} stretches */
  constructor(canvas, stretches) {
    const {pen, width, height} = blank(canvas);
    this.pen = pen;
    this.width = width;
    this.stretches = stretches;
    this.pitch = (height - FOOT) / ROWS.length;
    this.scale = (width - LEFT - RIGHT - PAUSE * (stretches.length - 1)) / length(stretches);
    pen.font = '12px system-ui, sans-serif';
  }

  /** @param {number} us */
  xOf(us) {
    const begun = this.stretches.filter(([start]) => start <= us);
    const shown_us = length(begun.map(([start, end]) => [start, Math.min(us, end)]));
    return LEFT + PAUSE * (begun.length - 1) + shown_us * this.scale;
  }

  /**
   * Where on the canvas the visible parts lie.
   * @param {Span[]} spans
   */
  place(spans) {
    return intersection(spans, this.stretches).map((span) => span.map((us) => this.xOf(us)));
  }

  /**
   * @param {string} text @param {number} x @param {number} row
   * @param {CanvasTextAlign} align @param {string} tint
   */
  label(text, x, row, align, tint) {
    Object.assign(this.pen, {textAlign: align, fillStyle: colour(tint)});
    this.pen.fillText(text, x, (row + 0.5) * this.pitch + 1);
  }

  /** @param {TracedFrame[]} frames */
  drawRows(frames) {
    const {pen, pitch} = this;
    ROWS.forEach((row, i) => {
      const times = frames.filter((it) => it[row].length).map((it) => length(it[row]));
      const median = times.sort((a, b) => a - b)[times.length >> 1];
      this.label(row, 0, i, 'left', 'text');
      this.label(duration(median), this.width, i, 'right', 'quiet');
      pen.fillStyle = colour('ground');
      for (const [x, end] of this.place(this.stretches))
        pen.fillRect(x, i * pitch + 1, end - x, pitch - 2);
    });
  }

  /** @param {Span[]} overlap */
  shade(overlap) {
    const {pen, pitch} = this;
    pen.fillStyle = colour('overlap');
    for (const [x, end] of this.place(overlap)) pen.fillRect(x, pitch, end - x, 3 * pitch);
  }

  /** @param {TracedFrame} frame */
  drawBars(frame) {
    const {pen, pitch} = this;
    const name = `${(frame.frame ?? frame.seq) % 1000}`;
    ROWS.forEach((row, i) => {
      // An instant gets a length, so that it shows as a line.
      for (const [x, end] of this.place(frame[row].map(([from, to]) => [from, to + 0.01]))) {
        const long = Math.max(end - x - 1, 2);
        pen.fillStyle = colour(FRAME_COLOURS[frame.seq % FRAME_COLOURS.length]);
        pen.fillRect(x, i * pitch + 6, long, pitch - 12);
        if (pen.measureText(name).width + 4 < long)
          this.label(name, x + long / 2, i, 'center', 'ground');
      }
    });
  }

  drawRuler() {
    const ruler_us = roundAbove(60 / this.scale), long = ruler_us * this.scale;
    const row = ROWS.length - 0.1;
    this.pen.strokeStyle = colour('quiet');
    this.pen.stroke(
        new Path2D(`M${LEFT + 0.5} ${(row + 0.5) * this.pitch - 4}v8m0 -4h${long}m0 -4v8`));
    this.label(duration(ruler_us), LEFT + long + 8, row, 'left', 'quiet');
    this.label('median', this.width, row, 'right', 'quiet');
  }
}

export class Timeline {
  #canvas = find('#timeline', HTMLCanvasElement);
  #count = find('#timeline-frames', HTMLSelectElement);
  #hold = find('#hold', HTMLInputElement);
  /** @type {TracedFrame[]} */
  #frames = [];

  constructor() {
    this.#count.onchange = this.#hold.onchange = () => this.#draw();
    new ResizeObserver(() => this.#draw()).observe(this.#canvas);
  }

  /** @param {TracedFrame[]} frames */
  show(frames) {
    if (this.#hold.checked) return;
    this.#frames = frames;
    this.#draw();
  }

  #draw() {
    const frames = this.#frames;
    const stretches = frames.length ? stretchesOf(frames, Number(this.#count.value)) : [];
    const kernels = frames.flatMap((frame) => frame.compute);
    const copies = frames.flatMap((frame) => [...frame.upload, ...frame.download]);

    const sheet = new Sheet(this.#canvas, stretches);
    sheet.drawRows(frames);
    sheet.shade(intersection(kernels, copies));
    for (const frame of frames) sheet.drawBars(frame);
    if (stretches.length) sheet.drawRuler();
    this.#describe(stretches, copies.length > 0);
  }

  /** @param {Span[]} stretches @param {boolean} copied */
  #describe(stretches, copied) {
    const pauses = stretches.slice(1).map(([start], i) => start - stretches[i][1]);
    const notes = [
      this.#hold.checked && 'HELD',
      copied ? 'shaded where a copy and a kernel overlap' :
               'nothing is copied, so nothing overlaps',
      pauses.length && `pauses of up to ${duration(Math.max(...pauses))} are cut out`,
    ];
    write('#timeline-note', stretches.length ? notes.filter(Boolean).join(' · ') : 'no frame yet');
  }
}
