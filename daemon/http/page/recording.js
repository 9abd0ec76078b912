// The recording in progress or the last one, and the button that starts and stops it.
import {order} from './control.js';
import {find, write} from './dom.js';
import {figure} from './numbers.js';

const contents = find('#record-contents', HTMLSelectElement);
const fileName = find('#record-name', HTMLInputElement);
let running = false;

find('#record', HTMLFormElement).onsubmit = async (event) => {
  event.preventDefault();
  if (running) {
    await order({command: 'record', action: 'stop'}, 'The recording is on the disk.');
    return;
  }
  const name = fileName.value.trim() || `run-${new Date().toISOString().replace(/[-:]/g, '')}`;
  await order({command: 'record', action: 'start', name, contents: contents.value}, 'Recording.');
};

/** @param {Recording} recording */
function describe({name, frames, lost}) {
  return `${name}: ${figure(frames)} frames${lost ? `, and ${figure(lost)} lost` : ''}`;
}

/** @param {Status} status */
export function showRecording({recorder, recording, last_recording: last}) {
  running = contents.disabled = fileName.disabled = recording !== null;
  find('#record', HTMLFormElement).hidden = !recorder;
  write('#record-button', running ? 'Stop' : 'Record');

  let text = recorder ? '' : 'To record, start the daemon with --record-dir.';
  if (recording)
    text = `Recording ${describe(recording)}`;
  else if (last)
    text = `Recorded ${describe(last)}${last.error ? `. It failed: ${last.error}` : ''}`;
  const trouble = recording ? recording.lost : last?.lost || last?.error;
  write('#recording', text).className = trouble ? 'loss' : running ? '' : 'quiet';
}
