// The chain, with a control for each option in its stages' tables.
import {order} from './control.js';
import {find, make, write} from './dom.js';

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
    const taken = await order({command: 'set', values: [assignment]}, success);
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
  const onclick = () => order({command: 'cue', stage: name}, `${sentence}.`);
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
  links = [];
  #list = find('#links', HTMLElement);
  #editor = find('#chain-text', HTMLTextAreaElement);
  #text = '';
  #outline = '';

  constructor() {
    find('#chain-form', HTMLElement).onsubmit = (event) => {
      event.preventDefault();
      order(
          {command: 'chain', chain: this.#editor.value.replaceAll('\n', ' ')},
          'Replaced the chain.');
    };
  }

  /** @param {Status} status @param {Stage[]} stages */
  show({chain, generation}, stages) {
    write('#generation', `generation ${generation}`);
    if (chain !== this.#text) {
      this.#text = chain;
      this.#editor.value = chain.replaceAll(' | ', ' |\n');
      this.links = parse(chain, stages);
    }
    const outline = this.links.map(({stage, name}) => `${stage.name} ${name}`).join();
    if (outline !== this.#outline) {
      this.#list.replaceChildren(...this.links.map(itemFor));
      find('#cues', HTMLElement)
          .replaceChildren(...this.links.filter((it) => it.stage.cue).map(cueFor));
      this.#outline = outline;
    }
    this.links.forEach((link, i) => fill(this.#list.children[i], link));
  }
}
