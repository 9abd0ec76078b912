// Whether frames are coming, and how fast. It goes by the counts, since the figures of `timing`
// stay as they were when frames stop.
import {clamp} from './numbers.js';

const RATE_WINDOW_S = 2;
const MISSED_FRAMES = 3;  // make a stall, within these bounds:
const LEAST_STALL_S = 1.5, MOST_STALL_S = 10;
const LOSS_SHOWN_S = 10;  // in a stream that goes on

export class Activity {
  /** @type {{time_s: number, processed: number}[]} */
  #readings = [];
  #moved_s = NaN;
  #before = {rejected: NaN, dropped: NaN};
  /**
   * The last frames that came and were not processed.
   * @type {{how: 'rejected' | 'dropped', why: string, time_s: number} | undefined}
   */
  #loss;
  /** A sentence on those, while they are news. */
  losing = '';
  rate = NaN;
  /** Since the last frame; NaN if that is not known. */
  age_s = NaN;
  stall_s = LEAST_STALL_S;
  /** @type {'live' | 'waiting' | 'rejected' | 'dropped' | 'stalled' | 'stuck'} */
  state = 'waiting';

  /** @param {Status} status @param {Timing} timing */
  take(status, timing) {
    const {uptime_s: time_s, frames: {processed}, stuck} = status;
    const last = this.#readings[this.#readings.length - 1];
    if (last && processed > last.processed) this.#moved_s = time_s;
    this.#readings.push({time_s, processed});
    while (this.#readings[1]?.time_s <= time_s - RATE_WINDOW_S) this.#readings.shift();
    const [first] = this.#readings;
    this.rate = (processed - first.processed) / (time_s - first.time_s);

    this.age_s = timing.age_s ?? time_s - this.#moved_s;  // it has none after a reset
    this.stall_s =
        clamp(MISSED_FRAMES / (timing.frames_per_s || Infinity), LEAST_STALL_S, MOST_STALL_S);

    this.#noteLoss(status);
    const loss = this.#loss, live = processed && this.age_s <= this.stall_s;
    const recent = loss && time_s - loss.time_s < LOSS_SHOWN_S;
    const latest = loss && !(this.#moved_s > loss.time_s);
    if (stuck)
      this.state = 'stuck';
    else if (live)
      this.state = 'live';
    else if (latest)
      this.state = loss.how;
    else
      this.state = processed ? 'stalled' : 'waiting';
    this.losing = loss && (live ? recent : latest) ? `Frames were ${loss.how} (${loss.why})` : '';
  }

  /**
   * Losses from before the page was opened are news only if nothing else has happened.
   * @param {Status} status
   */
  #noteLoss({uptime_s: time_s, frames, last_error}) {
    for (const how of /** @type {const} */ (['dropped', 'rejected'])) {
      if (frames[how] > (frames.processed ? this.#before[how] : this.#before[how] || 0))
        this.#loss = {how, why: last_error ?? '', time_s};
      this.#before[how] = frames[how];
    }
  }
}
