// What the mouse and the keyboard do. index.html lists it for the user.
import {find} from './dom.js';
import {clamp} from './numbers.js';

/** @typedef {import('./viewer.js').Viewer} Viewer */

const SEAM_GRIP = 14;  // pixels
const STRIDE = 0.04;   // of the view, for a key
/** @type {Record<string, Point | undefined>} */
const ARROWS = {
  ArrowLeft: {x: -1, y: 0},
  ArrowRight: {x: 1, y: 0},
  ArrowUp: {x: 0, y: -1},
  ArrowDown: {x: 0, y: 1},
};

/**
 * @param {Viewer} viewer @param {PointerEvent} press
 * @returns {(move: Point, at: Point) => void}
 */
function dragFrom(viewer, press) {
  const side = viewer.sideAt(press.offsetX), width = viewer.canvas.clientWidth;
  if (press.shiftKey) return (move) => viewer.panes[side].adjust(move.x / 200, move.y / 400);
  const nearSeam = Math.abs(press.offsetX - viewer.seam * width) < SEAM_GRIP;
  if (viewer.wipe.checked && (nearSeam || (viewer.zoom === 1 && !viewer.tool)))
    return (_, {x}) => viewer.moveSeam(x / width);
  const kind = viewer.tool;
  if (kind) {
    const from = viewer.shareAt({x: press.offsetX, y: press.offsetY});
    return (_, at) => viewer.drawing = {kind, side, from, to: viewer.shareAt(at, side)};
  }
  return (move) => {
    const size = viewer.sizeOn(side);
    viewer.centreOn(viewer.centre.x - move.x / size.x, viewer.centre.y - move.y / size.y);
  };
}

/** @param {Viewer} viewer */
function followMouse(viewer) {
  const {canvas} = viewer;
  /** @type {ReturnType<typeof dragFrom> | undefined} */
  let drag;
  let last = {x: 0, y: 0};

  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    drag = dragFrom(viewer, event);
    last = {x: event.offsetX, y: event.offsetY};
  };
  canvas.onlostpointercapture = () => drag = undefined;
  canvas.onpointermove = ({offsetX: x, offsetY: y}) => {
    drag?.({x: x - last.x, y: y - last.y}, {x, y});
    viewer.pointer = viewer.shareAt(last = {x, y});
    viewer.redraw();
  };
  canvas.onpointerleave = canvas.onblur = () => {
    viewer.pointer = null;
    viewer.redraw();
  };
  canvas.ondblclick = () => viewer.zoomTo(1);
  canvas.addEventListener('wheel', (event) => {
    event.preventDefault();
    viewer.zoomTo(viewer.zoom * 2 ** clamp(-event.deltaY / 240, -0.5, 0.5));
  }, {passive: false});
}

/**
 * The picture follows when the pointer nears its edge.
 * @param {Viewer} viewer @param {Point} way @param {boolean} fine
 */
function movePointer(viewer, way, fine) {
  const [height, width] = viewer.preview?.raw.shape ?? [1, 1];
  const {centre} = viewer, pointer = {...viewer.pointer ?? centre}, reach = viewer.reach(0);
  const [x, y] = /** @type {const} */ ([['x', width], ['y', height]]).map(([axis, side]) => {
    const pixels = fine ? 1 : Math.ceil(side * STRIDE / viewer.zoom);
    pointer[axis] =
        (clamp(Math.floor(pointer[axis] * side) + way[axis] * pixels, 0, side - 1) + 0.5) / side;
    return clamp(
        centre[axis], pointer[axis] - 0.8 * reach[axis], pointer[axis] + 0.8 * reach[axis]);
  });
  viewer.pointer = pointer;
  viewer.centreOn(x, y);
}

/**
 * Marks the first end of a drawing, or else its second.
 * @param {Viewer} viewer
 */
function markEnd(viewer) {
  const {tool: kind, pointer, drawing} = viewer;
  if (!kind || !pointer) return;
  const begun = drawing && drawing.from === drawing.to;
  viewer.drawing = {kind, side: 1, from: begun ? drawing.from : pointer, to: pointer};
  viewer.redraw();
}

/** @param {EventTarget | null} target */
function takesText(target) {
  return target instanceof Element &&
      target.matches('textarea, select, input:not([type=checkbox])');
}

/** @param {Viewer} viewer */
export function listen(viewer) {
  const click = (/** @type {string} */ selector) => () => find(selector, HTMLElement).click();
  /** @type {Record<string, (() => void) | undefined>} */
  const keys = {
    '+': click('#zoom-in'),
    '=': click('#zoom-in'),
    '-': click('#zoom-out'),
    '0': click('#zoom'),
    'w': click('#wipe'),
    'f': click('#field'),
    'd': click('#defects'),
    'r': click('#region'),
    'l': click('#line'),
    'h': click('#hold'),
    '?': click('#help'),
    'a': () => viewer.panes.forEach((pane) => pane.automate()),
    '[': () => viewer.moveSeam(viewer.seam - STRIDE),
    ']': () => viewer.moveSeam(viewer.seam + STRIDE),
  };

  followMouse(viewer);
  find('#zoom-in', HTMLElement).onclick = () => viewer.zoomTo(viewer.zoom * 2);
  find('#zoom-out', HTMLElement).onclick = () => viewer.zoomTo(viewer.zoom / 2);
  find('#zoom', HTMLElement).onclick = () => viewer.zoomTo(1);
  document.onkeydown = (event) => {
    // AltGr, with which some keyboards give brackets, may look like Ctrl and Alt together.
    if (event.ctrlKey !== event.altKey || event.metaKey || takesText(event.target)) return;
    if (event.key === 'Escape') viewer.choose('');
    if (event.key === 'Enter' && event.target === viewer.canvas) markEnd(viewer);
    const way = event.target === viewer.canvas && ARROWS[event.key];
    const act =
        way ? () => movePointer(viewer, way, event.shiftKey) : keys[event.key.toLowerCase()];
    if (!act) return;
    event.preventDefault();
    act();
  };
}
