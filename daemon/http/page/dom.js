// Text enters the page only as text nodes. The daemon has the browser refuse any other way.

/**
 * @template {Element} T
 * @param {string} selector @param {new () => T} type @param {ParentNode} within
 */
export function find(selector, type, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Partial<HTMLElementTagNameMap[K]>} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * Leaves unchanged text alone, so that it stays selected and is not read out again.
 * @param {string | HTMLElement} target @param {string} text
 */
export function write(target, text) {
  const element = typeof target === 'string' ? find(target, HTMLElement) : target;
  if (element.textContent !== text) element.textContent = text;
  return element;
}

/** @param {HTMLElement} list @param {[name: string, value: string, style?: string][]} rows */
export function writeFigures(list, rows) {
  while (list.children.length > rows.length) list.lastChild?.remove();
  rows.forEach(([name, value, style = ''], i) => {
    const row =
        list.children[i] ?? list.appendChild(make('div', {}, make('dt', {}), make('dd', {})));
    row.className = style;
    write(find('dt', HTMLElement, row), name.replaceAll('_', ' '));
    write(find('dd', HTMLElement, row), value);
  });
}

/**
 * One of the style sheet's.
 * @param {string} name
 */
export function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** @param {HTMLCanvasElement} canvas */
export function penOf(canvas) {
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
}

/**
 * Clears a canvas, for drawing in CSS pixels at the screen's resolution.
 * @param {HTMLCanvasElement} canvas
 */
export function blank(canvas) {
  const {clientWidth: width, clientHeight: height} = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = penOf(canvas);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = '11px system-ui, sans-serif';
  pen.textBaseline = 'middle';
  return {pen, width, height};
}
