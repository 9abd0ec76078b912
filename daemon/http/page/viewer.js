// Shows both panes on one canvas. They share zoom, centre and pointer, which are kept in shares of
// an image's sides, since the two need not have the same shape.
import {blank, colour, find, write} from './dom.js';
import {clamp, figure} from './numbers.js';
import {drawDrawing, drawField, keepPlaces, paintMarks} from './overlays.js';
import {Pane} from './pane.js';

const VIEW_UNITS = 4096;
const MAX_ZOOM = 256;
const GAP = 6;

/**
 * @param {CanvasRenderingContext2D} pen @param {HTMLCanvasElement} canvas
 * @param {Reduction} image @param {Placement} place
 */
function drawSamples(pen, canvas, {rect: [x, y, width, height], step}, {scale, ...corner}) {
  pen.imageSmoothingEnabled = scale * step < 3;
  pen.imageSmoothingQuality = 'high';
  pen.drawImage(
      canvas, 0, 0, width / step, height / step, corner.x + x * scale, corner.y + y * scale,
      width * scale, height * scale);
}

export class Viewer {
  canvas = find('#view', HTMLCanvasElement);
  wipe = find('#wipe', HTMLInputElement);
  field = find('#field', HTMLInputElement);
  defects = find('#defects', HTMLInputElement);
  tools = ['#region', '#line'].map((selector) => find(selector, HTMLInputElement));
  panes = ['Raw', 'Processed'].map((title) => new Pane(title, () => this.redraw()));

  zoom = 1;
  centre = {x: 0.5, y: 0.5};
  /** @type {Point | null} */
  pointer = null;
  seam = 0.5;  // of the wipe, as a share of the canvas
  /** @type {Drawing | undefined} */
  drawing;
  /** @type {Link[]} */
  links = [];
  /** @type {Preview | undefined} */
  preview;
  /** @type {HTMLCanvasElement | undefined} */
  #marks;
  #due = false;

  constructor() {
    this.wipe.onchange = this.field.onchange = this.defects.onchange = () => this.redraw();
    for (const tool of this.tools) tool.onchange = () => this.choose(tool.checked ? tool.id : '');
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  /** @param {Preview} preview */
  show(preview) {
    this.preview = preview;
    this.#marks = undefined;
    this.panes[0].show(preview.raw);
    this.panes[1].show(preview.processed);
  }

  /** What a drag draws, if anything. */
  get tool() {
    return this.tools.find((each) => each.checked)?.id;
  }

  /** @param {string} tool */
  choose(tool) {
    for (const each of this.tools) each.checked = each.id === tool;
    this.drawing = undefined;
    this.redraw();
  }

  /** What to ask the daemon for: the part that either pane has room for. */
  view() {
    if (this.zoom === 1) return [0, 0, VIEW_UNITS, VIEW_UNITS];
    const reaches = this.panes.map((_, side) => this.reach(side));
    const [[left, right], [top, bottom]] = /** @type {const} */ (['x', 'y']).map((axis) => {
      const reach = Math.max(...reaches.map((each) => each[axis])) || 1;
      return [
        Math.floor(Math.max(this.centre[axis] - reach, 0) * VIEW_UNITS),
        Math.ceil(Math.min(this.centre[axis] + reach, 1) * VIEW_UNITS)
      ];
    });
    return [left, top, right - left, bottom - top];
  }

  /**
   * Half of what a pane has room for.
   * @param {number} side
   */
  reach(side) {
    const {width, height} = this.#port(side), size = this.sizeOn(side);
    return {x: width / size.x / 2, y: height / size.y / 2};
  }

  /**
   * Of the whole image, on the screen.
   * @param {number} side
   */
  sizeOn(side) {
    const [height, width] = this.panes[side].newest.image?.shape ?? [1, 1];
    const port = this.#port(side);
    const scale = Math.min(port.width / width, port.height / height) * this.zoom;
    return {x: width * scale, y: height * scale, scale};
  }

  /** @param {number} x on the canvas */
  sideAt(x) {
    return Number(x > this.canvas.clientWidth * (this.wipe.checked ? this.seam : 0.5));
  }

  /** @param {Point} at on the canvas */
  shareAt(at, side = this.sideAt(at.x)) {
    const place = this.#place(side), size = this.sizeOn(side);
    return {x: (at.x - place.x) / size.x, y: (at.y - place.y) / size.y};
  }

  /** @param {number} x @param {number} y */
  centreOn(x, y) {
    const reaches = this.panes.map((_, side) => this.reach(side));
    const edgeX = Math.min(0.5, ...reaches.map((each) => each.x));
    const edgeY = Math.min(0.5, ...reaches.map((each) => each.y));
    this.centre = {x: clamp(x, edgeX, 1 - edgeX), y: clamp(y, edgeY, 1 - edgeY)};
    this.redraw();
  }

  /**
   * What is under the pointer stays there.
   * @param {number} zoom
   */
  zoomTo(zoom) {
    const {centre} = this, fixed = this.pointer ?? centre, before = this.zoom;
    this.zoom = clamp(zoom, 1, MAX_ZOOM);
    const shrink = before / this.zoom;
    this.centreOn(fixed.x + (centre.x - fixed.x) * shrink, fixed.y + (centre.y - fixed.y) * shrink);
    write('#zoom', `${figure(this.zoom, 2)}×`);
  }

  /** @param {number} share */
  moveSeam(share) {
    this.seam = clamp(share, 0.02, 0.98);
    this.redraw();
  }

  redraw() {
    if (!this.#due) requestAnimationFrame(() => this.#draw());
    this.#due = true;
  }

  /** @param {number} side @returns {Box} */
  #port(side) {
    const {clientWidth: width, clientHeight: height} = this.canvas, half = (width - GAP) / 2;
    return this.wipe.checked ? {x: 0, y: 0, width, height} :
                               {x: side * (half + GAP), y: 0, width: half, height};
  }

  /** @param {number} side @returns {Placement} */
  #place(side) {
    const port = this.#port(side), size = this.sizeOn(side);
    return {
      x: port.x + port.width / 2 - this.centre.x * size.x,
      y: port.height / 2 - this.centre.y * size.y,
      scale: size.scale,
    };
  }

  /** @param {number} side */
  #drawingOn(side) {
    return this.drawing?.side === side || keepPlaces(this.links) ? this.drawing : undefined;
  }

  #draw() {
    this.#due = false;
    const {pen, width, height} = blank(this.canvas), seam = this.seam * width;
    this.panes.forEach((pane, side) => {
      const port = this.#port(side);
      pen.save();
      pen.beginPath();
      if (this.wipe.checked)
        pen.rect(seam, 0, side ? width : -width, height);
      else
        pen.rect(port.x, 0, port.width, height);
      pen.clip();
      this.#drawPane(pen, side);
      pen.restore();
      pane.probe(this.pointer);
      pane.measure.show(this.#drawingOn(side), pane.newest.image, this.preview?.single);
    });

    pen.beginPath();
    pen.fillStyle = colour(this.wipe.checked ? 'blue' : 'card');
    if (this.wipe.checked) {
      pen.arc(seam, height / 2, 9, 0, 2 * Math.PI);
      pen.rect(seam - 1, 0, 2, height);
    } else {
      pen.rect((width - GAP) / 2, 0, GAP, height);
    }
    pen.fill();
  }

  /** @param {CanvasRenderingContext2D} pen @param {number} side */
  #drawPane(pen, side) {
    const {newest, whole} = this.panes[side], place = this.#place(side), {preview, links} = this;
    if (!preview || !newest.image) return;
    if (whole !== newest && whole.image?.shape.join() === newest.image.shape.join()) {
      pen.globalAlpha = 0.35;  // it is an older frame
      drawSamples(pen, whole.canvas, whole.image, place);
      pen.globalAlpha = 1;
    }
    drawSamples(pen, newest.canvas, newest.image, place);

    if (this.defects.checked && (side === 0 || keepPlaces(links))) {
      drawSamples(pen, this.#marks ??= paintMarks(preview), preview.raw, place);
    }
    const at = links.findIndex((link) => link.stage.regulates);
    if (this.field.checked && at >= 0 && keepPlaces(side ? links.slice(at) : links.slice(0, at))) {
      drawField(pen, links[at], newest.image, place);
    }
    const drawing = this.#drawingOn(side);
    if (drawing) drawDrawing(pen, drawing, newest.image, place);
    if (this.pointer) {
      const size = this.sizeOn(side);
      const x = place.x + this.pointer.x * size.x, y = place.y + this.pointer.y * size.y;
      pen.strokeStyle = colour('amber');
      pen.lineWidth = 1.5;
      pen.stroke(new Path2D(`M${x - 12} ${y}h8m8 0h8M${x} ${y - 12}v8m0 8v8`));
    }
  }
}
