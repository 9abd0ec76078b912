// The chain, with a control for each option in its stages' tables.
import {order} from './control.js';
import {find, make, write} from './dom.js';

const PATIENCE_MS = 2000;  // for the mode that is shown, so that modes in turn do not flicker

const modes = () => find('#chain-mode', HTMLSelectElement);

/** @param {object} request @param {string} success */
function orderForMode(request, success) {
  return order({...request, mode: modes().value || undefined}, success);
}

/** @param {string} text as the daemon spells it @param {Stage[]} stages @returns {Link[]} */
function parse(text, stages) {
  return text.split('|').filter((part) => part.trim()).map((part) => {
    const [first, ...words] = part.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
    const stage = /** @type {Stage} */ (stages.find(({name}) => name === first));
    const given =
        new Map(words.map((word) => /** @type {[string, string]} */ (word.split(/=(.*)/, 2))));
    const name = given.get('name') ?? stage.name;
    given.delete('name');
    return {stage, name, given};
  });
}

/**
 * An empty control stands for the default.
 * @param {Link} link @param {StageOption} option
 */
function controlFor(link, option) {
  const initial = `${option.default ?? 'none'}`;
  const control = option.choices ?
      make(
          'select', {}, new Option(`(${initial})`, ''),
          ...option.choices.map((it) => new Option(it))) :
      make('input', {placeholder: initial, spellcheck: false, autocomplete: 'off'});
  control.name = option.name;
  control.id = `${link.name}.${option.name}`;
  control.onchange = async () => {
    const assignment = `${link.name}.${option.name}=${control.value.trim()}`;
    const success = control.value.trim() ? `Set ${assignment}.` : `Reset ${control.id}.`;
    const taken = await orderForMode({command: 'set', values: [assignment]}, success);
    control.setAttribute('aria-invalid', `${!taken}`);
  };

  const ranged = Math.abs(option.max ?? Infinity) < 1e7 && Math.abs(option.min ?? Infinity) < 1e7;
  const help = make('small', {}, option.help, ranged ? `; ${option.min} to ${option.max}` : '');
  return make('label', {className: 'option'}, option.name, control, help);
}

/** @param {Link} link */
function itemFor(link) {
  const {stage} = link;
  const controls = make(
      'fieldset', {disabled: true}, make('p', {className: 'quiet'}, stage.summary),
      ...stage.options.map((option) => controlFor(link, option)));
  const title = link.name === stage.name ? link.name : `${stage.name} ${link.name}`;
  const summary = make('summary', {}, make('b', {}, title), make('span', {}));
  return make('li', {}, make('details', {}, summary, controls));
}

/** @param {Link} link */
function cueFor({name, stage}) {
  const sentence = `${name} ${stage.cue}`;
  const onclick = () => orderForMode({command: 'cue', stage: name}, `${sentence}.`);
  return make('button', {onclick}, sentence);
}

/**
 * What the user is typing stays.
 * @param {Element} item @param {Link} link
 */
function fill(item, {given}) {
  write(
      find('summary span', HTMLElement, item), [...given].map((pair) => pair.join('=')).join(' '));
  for (const control of [...item.querySelectorAll('input'), ...item.querySelectorAll('select')]) {
    if (control === document.activeElement) continue;
    control.value = given.get(control.name) ?? '';
    control.removeAttribute('aria-invalid');
  }
}

export class Chain {
  /** @type {Link[]} */
  links = [];  // that the last frame went through
  /** @type {Link[]} */
  #shown = [];
  #list = find('#links', HTMLElement);
  #editor = find('#chain-text', HTMLTextAreaElement);
  #text = '';
  #outline = '';
  #isChosen = false;
  #isTyped = false;  // the editor has text of the user's, which no news may replace
  #liveAt = -Infinity;

  constructor() {
    modes().onchange = () => {
      this.#isChosen = true;
      this.#isTyped = false;
    };
    this.#editor.oninput = () => this.#isTyped = true;
    find('#chain-form', HTMLElement).onsubmit = (event) => {
      event.preventDefault();
      this.#isTyped = false;
      orderForMode(
          {command: 'chain', chain: this.#editor.value.replaceAll('\n', ' ')},
          'Replaced the chain.');
    };
  }

  /**
   * Until the user chooses, it follows the frames, but not from under the user's hands.
   * @param {string[]} names of the modes with a chain @param {string} live
   */
  #chooseMode(names, live) {
    const select = modes(), before = select.value;
    if (names.join() !== [...select.options].slice(1).map((it) => it.value).join()) {
      select.replaceChildren(
          new Option('The chain in force', ''), ...names.map((it) => new Option(`Mode ${it}`, it)));
      select.value = names.includes(before) ? before : '';
    }
    select.hidden = !names.length;
    const isEditing = find('#chain', HTMLElement).matches(':focus-within');
    if (!this.#isChosen && !isEditing && performance.now() - this.#liveAt > PATIENCE_MS)
      select.value = live;
    if (select.value === live) this.#liveAt = performance.now();
    return select.value;
  }

  /** @param {Status} status @param {Stage[]} stages */
  show({chain: inForce, mode_chains, last_mode, generation}, stages) {
    write('#generation', `generation ${generation}`);
    const chains = new Map(Object.entries(mode_chains));
    const live = last_mode && chains.has(last_mode) ? last_mode : '';
    this.links = parse(chains.get(live) ?? inForce, stages);

    const chain = chains.get(this.#chooseMode([...chains.keys()].sort(), live)) ?? inForce;
    if (chain !== this.#text) {
      this.#text = chain;
      if (!this.#isTyped) this.#editor.value = chain.replaceAll(' | ', ' |\n');
      this.#shown = parse(chain, stages);
    }
    const outline = this.#shown.map(({stage, name}) => `${stage.name} ${name}`).join();
    if (outline !== this.#outline) {
      this.#list.replaceChildren(...this.#shown.map(itemFor));
      find('#cues', HTMLElement)
          .replaceChildren(...this.#shown.filter((it) => it.stage.cue).map(cueFor));
      this.#outline = outline;
    }
    this.#shown.forEach((link, i) => fill(this.#list.children[i], link));
  }
}
