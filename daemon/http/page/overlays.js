// The regulation field, the calibration's marks and the user's region or line, drawn over a
// picture.
import {colour, penOf} from './dom.js';
import {boxOf, endsOf} from './measure.js';

const MASKED = 2;

/**
 * Whether a place in the picture is the same before and after these.
 * @param {Link[]} links
 */
export function keepPlaces(links) {
  return !links.some((link) => link.stage.moves_pixels);
}

/** @param {number[]} box */
function rectangle([x, y, width, height]) {
  return new Path2D(`M${x} ${y}h${width}v${height}h${- width}z`);
}

/** @param {number} x @param {number} y @param {number} radius */
function disc(x, y, radius) {
  const path = new Path2D();
  path.arc(x, y, radius, 0, 2 * Math.PI);
  return path;
}

/**
 * The field is where all of its outlines meet; see kernels/chain/region.c.
 * @param {CanvasRenderingContext2D} pen @param {Link} link @param {Reduction} image
 * @param {Placement} place
 */
export function drawField(pen, {given}, {shape: [height, width]}, place) {
  const [roi, circle, central] =
      ['roi', 'circle', 'central'].map((name) => given.get(name)?.split(',').map(Number));
  const outlines = [];
  if (roi) outlines.push(rectangle(roi));
  if (circle) outlines.push(disc(circle[0] + 0.5, circle[1] + 0.5, circle[2]));
  if (central) outlines.push(disc(width / 2, height / 2, central[0] * Math.min(width, height) / 2));
  const frame = rectangle([0, 0, width, height]);
  if (!outlines.length) outlines.push(frame);

  pen.save();
  pen.transform(place.scale, 0, 0, place.scale, place.x, place.y);
  pen.strokeStyle = colour('green');
  pen.lineWidth = 3 / place.scale;
  for (const outline of [frame, ...outlines]) pen.clip(outline);
  for (const outline of outlines) pen.stroke(outline);
  pen.restore();
}

/**
 * @param {CanvasRenderingContext2D} pen @param {Drawing} drawing @param {Reduction} image
 * @param {Placement} place
 */
export function drawDrawing(pen, drawing, image, place) {
  const [from, to] = endsOf(drawing, image), {x, y, width, height} = boxOf(from, to);
  pen.save();
  pen.transform(place.scale, 0, 0, place.scale, place.x, place.y);
  pen.strokeStyle = colour('amber');
  pen.lineWidth = 1.5 / place.scale;
  pen.stroke(
      drawing.kind === 'region' ?
          rectangle([x, y, width, height]) :
          new Path2D(`M${from.x + 0.5} ${from.y + 0.5}L${to.x + 0.5} ${to.y + 0.5}`));
  pen.restore();
}

/**
 * Defects in red, and the mask in a faint blue.
 * @param {Preview} preview
 */
export function paintMarks({marks, raw: {size: [height, width]}}) {
  const picture = new ImageData(width, height);
  const defect = [255, 70, 70, 255], masked = [90, 169, 240, 110];
  marks.forEach((mark, i) => mark && picture.data.set(mark === MASKED ? masked : defect, 4 * i));
  const canvas = Object.assign(document.createElement('canvas'), {width, height});
  penOf(canvas).putImageData(picture, 0, 0);
  return canvas;
}
