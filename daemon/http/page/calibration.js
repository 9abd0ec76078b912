// The references in force, and the form that takes new ones.
import {order} from './control.js';
import {find, writeFigures} from './dom.js';
import {figure} from './numbers.js';

const reference = find('#reference', HTMLSelectElement);
const frames = find('#calibration-frames', HTMLInputElement);
const cancel = find('#cancel', HTMLButtonElement);
const progress = find('#progress', HTMLProgressElement);

reference.onchange = () => frames.disabled = reference.value === 'defects';
cancel.onclick = () => order({command: 'cancel'}, 'Cancelled.');
find('#calibrate', HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  const count = frames.disabled ? undefined : frames.valueAsNumber;
  order(
      {command: 'calibrate', reference: reference.value, frames: count},
      `Calibrated the ${reference.value}.`);
};

/** @param {Status['calibration'][string]} held */
function describe(held) {
  if (!held) return 'none';
  const unit =
      /** @type {const} */ (['frames', 'pixels', 'rectangles']).find((each) => held[each] != null);
  return unit ? `${figure(held[unit])} ${held[unit] === 1 ? unit.slice(0, -1) : unit}` : 'loaded';
}

/** @param {Status} status */
export function showCalibration({calibration, calibrating}) {
  const names = ['dark', calibration.gain ? 'gain' : 'flat', 'defects', 'mask'];
  names.push(...Object.keys(calibration).filter((name) => /^(plane:|jungfrau-)/.test(name)));
  writeFigures(
      find('#references', HTMLElement),
      names.map((name) => [name, describe(calibration[name]), calibration[name] ? '' : 'zero']));
  cancel.hidden = progress.hidden = !calibrating;
  if (calibrating) Object.assign(progress, {max: calibrating.frames, value: calibrating.taken});
}
