// The calibration set in use, and the forms that choose another or save one.
import {command} from './api.js';
import {order} from './control.js';
import {find} from './dom.js';

const choice = find('#set', HTMLSelectElement);
const newName = find('#set-name', HTMLInputElement);
/** @type {string[]} */
let names = [];
/** @type {string[]} */
let withChain = [];
let listedAt = '', shown = '';

/**
 * @typedef {{name: string, error: string | null, settings: {chain: string | null} | null}} SavedSet
 */

async function list() {
  /** @type {{sets: SavedSet[]}} */
  const {sets} = await command({command: 'sets', action: 'list'}).catch(() => ({sets: []}));
  names = sets.filter((set) => !set.error).map((set) => set.name);
  withChain = sets.filter((set) => set.settings?.chain != null).map((set) => set.name);
}

// Another client may have saved one meanwhile.
choice.onpointerenter = choice.onfocus = list;
choice.onchange = async () => {
  await order({command: 'sets', action: 'use', name: choice.value}, `Using ${choice.value}.`);
  shown = '';
};
find('#sets', HTMLFormElement).onsubmit = async (event) => {
  event.preventDefault();
  const name = newName.value.trim();
  await list();
  const force = names.includes(name), chain = withChain.includes(name);
  if (force && !confirm(`Replace the set ${name}?`)) return;
  if (await order({command: 'sets', action: 'save', name, force, chain}, `Saved ${name}.`))
    newName.value = '';
};

/** @param {Status} status @param {Access} access */
export function showSets({set: {name, modified}}, access) {
  const state = JSON.stringify([name, modified, access]);
  if (access === 'control' && state !== listedAt) list();
  listedAt = state;

  if (shown === state + names) return;
  shown = state + names;
  const options = names.map((each) => new Option(each));
  // A set that has changed since it was saved can be chosen again, to go back to it.
  if (!name || modified || !names.includes(name)) {
    options.unshift(new Option(name ? `${name}${modified ? ', changed' : ''}` : 'no set', ''));
    options[0].disabled = options[0].selected = true;
  } else {
    options[names.indexOf(name)].selected = true;
  }
  choice.replaceChildren(...options);
}
