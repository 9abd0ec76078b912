export const NONE = '–';

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/**
 * The least of 1, 2, 5, 10, 20, ... that is not below `value`.
 * @param {number} value
 */
export function roundAbove(value) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return decade * ([1, 2, 5].find((each) => each * decade >= value) ?? 10);
}

/**
 * With at least three digits, and none of a whole number lost.
 * @param {number | null | undefined} value
 */
export function figure(value, digits = 3) {
  if (value == null || !Number.isFinite(value)) return NONE;
  const large = Math.abs(value) >= 10 ** digits;
  const options = large ? {maximumFractionDigits: 0} : {maximumSignificantDigits: digits};
  return value.toLocaleString('en', options);
}

/** @param {number | null | undefined} us */
export function duration(us) {
  if (us == null || !Number.isFinite(us)) return NONE;
  if (us < 1e3) return `${figure(us)} µs`;
  return us < 1e6 ? `${figure(us / 1e3)} ms` : `${figure(us / 1e6)} s`;
}

/** @param {number} seconds */
export function age(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}
