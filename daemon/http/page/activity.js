// Whether frames are coming, and how fast. It goes by the counts, since the figures of `timing`
// stay as they were when frames stop.
import {clamp} from './numbers.js';

const RATE_WINDOW_S = 2;
const MISSED_FRAMES = 3;  // make a stall, within these bounds:
const LEAST_STALL_S = 1.5, MOST_STALL_S = 10;

export class Activity {
  /** @type {{time_s: number, processed: number}[]} */
  #readings = [];
  #moved_s = NaN;
  rate = NaN;
  /** Since the last frame; NaN if that is not known. */
  age_s = NaN;
  stall_s = LEAST_STALL_S;
  /** @type {'live' | 'waiting' | 'stalled' | 'stuck'} */
  state = 'waiting';

  /** @param {Status} status @param {Timing} timing */
  take({uptime_s: time_s, frames: {processed}, stuck}, timing) {
    const last = this.#readings[this.#readings.length - 1];
    if (last && processed > last.processed) this.#moved_s = time_s;
    this.#readings.push({time_s, processed});
    while (this.#readings[1]?.time_s <= time_s - RATE_WINDOW_S) this.#readings.shift();
    const [first] = this.#readings;
    this.rate = (processed - first.processed) / (time_s - first.time_s);

    this.age_s = timing.age_s ?? time_s - this.#moved_s;  // it has none after a reset
    this.stall_s =
        clamp(MISSED_FRAMES / (timing.frames_per_s || Infinity), LEAST_STALL_S, MOST_STALL_S);
    if (stuck)
      this.state = 'stuck';
    else if (!processed)
      this.state = 'waiting';
    else
      this.state = this.age_s <= this.stall_s ? 'live' : 'stalled';
  }
}
