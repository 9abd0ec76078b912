// The account of every frame.
import {find, make, write, writeFigures} from './dom.js';
import {figure, NONE} from './numbers.js';

/** @param {string} title */
function group(title) {
  const list = make('dl', {className: 'figures'});
  find('#counts', HTMLElement).append(...title ? [make('h3', {}, title)] : [], list);
  /** @param {Counts} counts */
  return (counts, style = 'loss') => writeFigures(
             list,
             Object.entries(counts).map(
                 ([name, count]) => [name, figure(count), count ? style : 'zero']));
}

const totals = group(''), dropped = group('Dropped'), rejected = group('Rejected');
const numbering = group('By their numbers'), delivery = group('On the way out');

/** @param {Status} status */
export function showCounts({frames, dropped_by, rejected_by, outputs, last_error}) {
  const {received, processed, in_flight, missing, late, repeated, deadline_missed, uncalibrated} =
      frames;
  const lost = frames.dropped + frames.rejected + missing;
  totals({received, processed, uncalibrated, in_flight}, '');
  dropped(dropped_by);
  rejected(rejected_by);
  numbering({missing, late, repeated});
  delivery(
      {deadline_missed, skipped: outputs.reduce((sum, output) => sum + output.skipped, 0)}, '');
  write('#lost', figure(lost)).classList.toggle('loss', lost > 0);
  write('#last-error', last_error ?? NONE);
}
