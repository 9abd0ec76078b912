// The statistics and the profile of a region or a line in one image.
import {blank, colour, find, write} from './dom.js';
import {clamp, figure} from './numbers.js';

const LEFT = 56, MARGIN = 7;  // pixels, around the profile

/**
 * The pixels at its ends.
 * @param {Drawing} drawing @param {Reduction} image
 */
export function endsOf({from, to}, {shape: [height, width]}) {
  return [from, to].map(({x, y}) => ({
                          x: clamp(Math.floor(x * width), 0, width - 1),
                          y: clamp(Math.floor(y * height), 0, height - 1),
                        }));
}

/** @param {Point} from @param {Point} to @returns {Box} */
export function boxOf(from, to) {
  const x = Math.min(from.x, to.x), y = Math.min(from.y, to.y);
  return {x, y, width: Math.max(from.x, to.x) - x + 1, height: Math.max(from.y, to.y) - y + 1};
}

/**
 * The samples whose first pixels lie in the box, column by column.
 * @param {Reduction} image @param {Box} box
 */
function columnsIn({rect, step, size: [height, width], samples}, box) {
  const [left, right] =
      [box.x, box.x + box.width].map((x) => clamp(Math.ceil((x - rect[0]) / step), 0, width));
  const [top, bottom] =
      [box.y, box.y + box.height].map((y) => clamp(Math.ceil((y - rect[1]) / step), 0, height));
  return Array.from({length: right - left}, (_, x) => {
    const column = new Float32Array(bottom - top);
    for (let y = top; y < bottom; y++) column[y - top] = samples[y * width + left + x];
    return column;
  });
}

/**
 * The samples that a line passes, as far as it is in view.
 * @param {Reduction} image @param {Point} from @param {Point} to
 */
function samplesAlong({rect, step, size: [height, width], samples}, from, to) {
  const dx = to.x - from.x, dy = to.y - from.y, length = Math.max(Math.abs(dx), Math.abs(dy));
  const passed = [];
  for (let i = 0; i <= length; i += step) {
    const x = Math.floor((Math.round(from.x + (dx * i / length || 0)) - rect[0]) / step);
    const y = Math.floor((Math.round(from.y + (dy * i / length || 0)) - rect[1]) / step);
    if (x >= 0 && x < width && y >= 0 && y < height) passed.push([samples[y * width + x]]);
  }
  return passed;
}

/**
 * Of the values with data. The deviation is a sample's, with `count - 1`.
 * @param {Iterable<number>[]} groups
 */
function statisticsOf(groups) {
  let count = 0, voids = 0, mean = 0, squares = 0, min = Infinity, max = -Infinity;
  for (const group of groups) {
    for (const value of group) {
      if (Number.isNaN(value)) {
        voids++;
        continue;
      }
      const change = value - mean;
      mean += change / ++count;
      squares += change * (value - mean);
      min = Math.min(min, value);
      max = Math.max(max, value);
    }
  }
  return {count, voids, mean: count ? mean : NaN, sd: Math.sqrt(squares / (count - 1)), min, max};
}

/** @param {HTMLCanvasElement} canvas @param {number[]} profile */
function drawProfile(canvas, profile) {
  const {pen, width, height} = blank(canvas), {count, min, max} = statisticsOf([profile]);
  if (!count) return;
  const yOf = (/** @type {number} */ value) =>
      MARGIN + (height - 2 * MARGIN) * (max > min ? (max - value) / (max - min) : 0.5);
  pen.textAlign = 'right';
  for (const value of new Set([min, max])) {
    pen.fillStyle = colour('line');
    pen.fillRect(LEFT, Math.round(yOf(value)), width, 1);
    pen.fillStyle = colour('quiet');
    pen.fillText(figure(value, 5), LEFT - 6, yOf(value));
  }

  profile.forEach((value, i) => {
    const x = LEFT + (width - LEFT) * (i + 0.5) / profile.length;
    pen[Number.isFinite(profile[i - 1]) ? 'lineTo' : 'moveTo'](x, yOf(value));
  });
  pen.strokeStyle = colour('amber');
  pen.lineWidth = 1.5;
  pen.lineJoin = 'round';
  pen.stroke();
}

export class Measure {
  /** @type {[Drawing?, Reduction?]} */
  #shown = [];
  #root;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#root = root;
  }

  /**
   * @param {Drawing | undefined} drawing @param {Reduction | undefined} image
   * @param {boolean} [single] whether the samples of a reduced image are single pixels
   */
  show(drawing, image, single) {
    if (drawing === this.#shown[0] && image === this.#shown[1]) return;
    this.#shown = [drawing, image];
    this.#root.style.visibility = drawing && image ? 'visible' : '';
    if (!drawing || !image) return;

    const [from, to] = endsOf(drawing, image), box = boxOf(from, to);
    const isRegion = drawing.kind === 'region';
    const groups = isRegion ? columnsIn(image, box) : samplesAlong(image, from, to);
    const {count, voids, mean, sd, min, max} = statisticsOf(groups);

    const [left, top, width, height] = image.rect;
    const inView = box.x >= left && box.x + box.width <= left + width && box.y >= top &&
        box.y + box.height <= top + height;
    const place = [
      isRegion ? `${box.width} × ${box.height} at (${box.x}, ${box.y})` :
                 `(${from.x}, ${from.y}) to (${to.x}, ${to.y})`,
      !inView && 'only what is in view',
      `${figure(count)} ${image.step > 1 ? 'of its ' : ''}pixels`,
      voids && `${figure(voids)} without data`,
    ];
    write(find('.place', HTMLElement, this.#root), place.filter(Boolean).join(' · '));

    // Means of four pixels have half their noise, and none of their extremes.
    const figures = single || image.step === 1 ? {mean, sd, min, max} : {mean};
    const sign = image.step > 1 ? '≈' : '=';
    const each = Object.entries(figures).map(([name, it]) => `${name} ${sign} ${figure(it, 5)}`);
    write(find('.statistics', HTMLElement, this.#root), each.join(' · '));
    drawProfile(
        find('canvas', HTMLCanvasElement, this.#root),
        groups.map((group) => statisticsOf([group]).mean));
  }
}
