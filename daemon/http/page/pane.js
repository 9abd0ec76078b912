// One of the two images: its window and level, its histogram, and the value under the pointer.
import {blank, colour, find, penOf, write} from './dom.js';
import {Measure} from './measure.js';
import {clamp, figure} from './numbers.js';

const BINS = 128;
const RANKED = 4000;    // samples from which the automatic window is taken
const CLIPPED = 0.005;  // their share on each side of it
const EASING = 0.4;     // of the way to the new window, so that it does not flicker

/** @param {Float32Array} samples @returns {Span} */
function usualRange(samples) {
  const stride = Math.ceil(samples.length / RANKED) | 1;
  const ranked = samples.filter((value, i) => i % stride === 0 && !Number.isNaN(value)).sort();
  const skipped = Math.floor(ranked.length * CLIPPED);
  const low = ranked[skipped] ?? 0, high = ranked[ranked.length - 1 - skipped] ?? 0;
  const margin = high > low ? 0 : Math.max(1, Math.abs(low) / 100);
  return [low - margin, high + margin];
}

/** An image as it is shown. */
class Layer {
  canvas = document.createElement('canvas');

  /** @param {Reduction} image @param {number} low @param {number} high */
  paint(image, low, high) {
    const {samples, size: [height, width]} = this.image = image;
    const picture = new ImageData(width, height), {data} = picture, gain = 255 / (high - low);
    for (let i = 0; i < samples.length; i++) {
      data[4 * i] = data[4 * i + 1] = data[4 * i + 2] = (samples[i] - low) * gain;
      data[4 * i + 3] = 255;
    }
    penOf(Object.assign(this.canvas, {width, height})).putImageData(picture, 0, 0);
  }
}

export class Pane {
  newest = new Layer();
  /** The last whole image, which stands in for what a zoomed one lacks. */
  whole = new Layer();
  low = 0;
  high = 0;
  /** @type {Span} */
  #usual = [0, 1];
  #controls;

  /** @param {string} title @param {() => void} changed */
  constructor(title, changed) {
    const template = find('#pane', HTMLTemplateElement).content.cloneNode(true);
    const root = find('.pane', HTMLElement, /** @type {DocumentFragment} */ (template));
    const {level, width, auto} = this.#controls = {
      form: find('.form', HTMLElement, root),
      value: find('.value', HTMLElement, root),
      histogram: find('canvas', HTMLCanvasElement, root),
      level: find('.level', HTMLInputElement, root),
      width: find('.window', HTMLInputElement, root),
      auto: find('.auto', HTMLInputElement, root),
    };
    this.measure = new Measure(find('.measure', HTMLElement, root));
    this.changed = changed;
    root.ariaLabel = find('h3', HTMLElement, root).textContent = this.title = title;
    level.onchange = width.onchange = () => this.#choose(level.valueAsNumber, width.valueAsNumber);
    auto.onchange = () => auto.checked && this.automate();
    find('#panes', HTMLElement).append(root);
  }

  /** @param {Reduction} image */
  show(image) {
    // The chain's own window is not windowed again.
    this.#usual = image.white ? [0, image.white] : usualRange(image.samples);
    if (this.#controls.auto.checked) {
      const [low, high] = this.#usual;
      const near =
          !image.white && Math.abs(low - this.low) + Math.abs(high - this.high) < (high - low) / 2;
      this.low += (low - this.low) * (near ? EASING : 1);
      this.high += (high - this.high) * (near ? EASING : 1);
    }
    const [height, width] = image.shape;
    if (image.rect[2] === width && image.rect[3] === height)
      this.whole = this.newest;
    else if (this.whole === this.newest)
      this.newest = new Layer();
    this.newest.image = image;

    const reduced = image.step > 1 ? `, 1 : ${image.step}` : '';
    write(this.#controls.form, `${width} × ${height} ${image.dtype}${reduced}`);
    this.#paint();
  }

  automate() {
    this.#controls.auto.checked = true;
    [this.low, this.high] = this.#usual;
    this.#paint();
  }

  /**
   * Both in shares of the window.
   * @param {number} wider @param {number} higher
   */
  adjust(wider, higher) {
    const width = this.high - this.low;
    this.#choose(this.low + width * (0.5 + higher), width * Math.exp(wider));
  }

  /** @param {Point | null} pointer in shares of the image's sides */
  probe(pointer) {
    const {image} = this.newest;
    let text = '';
    if (image && pointer) {
      const x = Math.floor(pointer.x * image.shape[1]), y = Math.floor(pointer.y * image.shape[0]);
      const {rect: [left, top, width, height], step} = image;
      if (x >= left && x < left + width && y >= top && y < top + height) {
        const row = Math.floor((y - top) / step), column = Math.floor((x - left) / step);
        const value = image.samples[row * image.size[1] + column];
        const shown =
            Number.isNaN(value) ? ': invalid' : ` ${step > 1 ? '≈' : '='} ${figure(value, 6)}`;
        text = `(${x}, ${y})${shown}`;
      }
    }
    write(this.#controls.value, text);
  }

  /** @param {number} level @param {number} width */
  #choose(level, width) {
    if (!Number.isFinite(level + width) || width <= 0) return;
    this.#controls.auto.checked = false;
    [this.low, this.high] = [level - width / 2, level + width / 2];
    this.#paint();
  }

  /**
   * Enough to place a value within the window, however narrow that is.
   * @param {number} value @param {number} least
   */
  #digits(value, least) {
    const decades = Math.log10(Math.abs(value) / (this.high - this.low));
    return clamp(Math.ceil(decades) + 2 || 0, least, 9);
  }

  #paint() {
    const {newest, low, high} = this, {level, width} = this.#controls;
    if (!newest.image) return;
    newest.paint(newest.image, low, high);
    const middle = (low + high) / 2;
    if (document.activeElement !== level)
      level.valueAsNumber = +middle.toPrecision(this.#digits(middle, 4));
    if (document.activeElement !== width) width.valueAsNumber = +(high - low).toPrecision(4);
    this.#drawHistogram(newest.image.samples);
    this.changed();
  }

  /**
   * Heights are square roots, or the open beam would dwarf the rest.
   * @param {Float32Array} samples
   */
  #drawHistogram(samples) {
    const margin = (this.#usual[1] - this.#usual[0]) / 8;
    const from = this.#usual[0] - margin, range = this.#usual[1] + margin - from;
    const counts = new Uint32Array(BINS);
    for (let i = 0; i < samples.length; i++) {
      const bin = (samples[i] - from) / range * BINS;
      if (bin >= 0 && bin < BINS) counts[bin | 0]++;
    }

    const {pen, width, height} = blank(this.#controls.histogram);
    const most = Math.max(...counts, 1), floor = height - 13;
    const [left, right] =
        [this.low, this.high].map((it) => clamp((it - from) / range, 0, 1) * width);
    pen.fillStyle = colour('raised');
    pen.fillRect(left, 0, right - left, floor);
    pen.fillStyle = colour('quiet');
    counts.forEach(
        (count, bin) =>
            pen.rect(bin * width / BINS, floor, width / BINS, -floor * Math.sqrt(count / most)));
    pen.fill();
    pen.fillText(
        figure(this.low, this.#digits(this.low, 3)), Math.min(left, width - 90), floor + 8);
    pen.textAlign = 'right';
    pen.fillText(figure(this.high, this.#digits(this.high, 3)), Math.max(right, 90), floor + 8);
  }
}
