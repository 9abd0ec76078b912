// Figures over the last minutes, on the daemon's clock.
import {blank, colour, find, make, write} from './dom.js';
import {age, clamp, roundAbove} from './numbers.js';

const SHORTEST_S = 10, LONGEST_S = 180;
const GAP_S = 5;                      // without a point, after which the line is broken
const LEFT = 56, TOP = 6, FOOT = 16;  // pixels

export class Plot {
  /** @type {{time_s: number, values: number[]}[]} */
  #points = [];
  #canvas = make('canvas', {});
  #note = make('span', {className: 'quiet perishable'});
  #lines;
  #format;

  /**
   * @param {string} title @param {[name: string, tint: string][]} lines
   * @param {(value: number) => string} format
   */
  constructor(title, lines, format) {
    this.#format = format;
    this.#lines = lines.map(([name, tint]) => {
      const legend = make('span', {className: 'perishable'});
      legend.style.color = colour(tint);
      return {name, tint, legend};
    });
    this.#canvas.setAttribute('role', 'img');
    this.#canvas.ariaLabel = `${title} over time`;
    const head = make(
        'div', {className: 'bar'}, make('h2', {}, title), this.#note,
        ...this.#lines.map((line) => line.legend));
    find('#plots', HTMLElement).append(make('div', {className: 'plot'}, head, this.#canvas));
  }

  /**
   * NaN leaves a gap.
   * @param {number} time_s @param {number[]} values
   */
  add(time_s, values, note = '') {
    this.#points =
        this.#points.filter((it) => it.time_s < time_s && it.time_s > time_s - LONGEST_S);
    this.#points.push({time_s, values});
    write(this.#note, note);
    this.#lines.forEach(
        ({name, legend}, i) =>
            write(legend, Number.isFinite(values[i]) ? `${name} ${this.#format(values[i])}` : ''));
  }

  /** @param {number} now_s */
  draw(now_s) {
    const {pen, width, height} = blank(this.#canvas), floor = height - FOOT;
    const points = this.#points.filter((it) => it.time_s > now_s - LONGEST_S);
    const span_s = clamp(now_s - (points[0]?.time_s ?? now_s), SHORTEST_S, LONGEST_S);
    const most = Math.max(0, ...points.flatMap((it) => it.values).filter(Number.isFinite));
    const step = roundAbove((most || 1) / 2.7), top = step * Math.ceil((most || 1) * 1.05 / step);
    const yOf = (/** @type {number} */ value) => floor - Math.max(value, 0) / top * (floor - TOP);

    pen.textAlign = 'right';
    for (let value = 0; value < top + step / 2; value += step) {
      pen.fillStyle = colour('line');
      pen.fillRect(LEFT, Math.round(yOf(value)), width, 1);
      pen.fillStyle = colour('quiet');
      if (most) pen.fillText(value ? this.#format(value) : '0', LEFT - 6, yOf(value));
    }
    pen.fillText('now', width, floor + 10);
    pen.textAlign = 'left';
    pen.fillText(`${age(span_s)} ago`, LEFT, floor + 10);

    pen.lineWidth = 1.5;
    pen.lineJoin = 'round';
    this.#lines.forEach(({tint}, line) => {
      pen.beginPath();
      points.forEach(({time_s, values}, i) => {
        const x = width - (now_s - time_s) / span_s * (width - LEFT), before = points[i - 1];
        if (before && time_s - before.time_s < GAP_S && Number.isFinite(before.values[line])) {
          pen.lineTo(x, yOf(values[line]));
        } else {
          pen.moveTo(x, yOf(values[line]));
        }
      });
      pen.strokeStyle = colour(tint);
      pen.stroke();
    });
  }
}
