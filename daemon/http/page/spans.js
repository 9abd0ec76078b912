// Arithmetic on stretches of time.

/**
 * Sorted, with those joined that are at most `gap` apart.
 * @param {Span[]} spans
 */
export function union(spans, gap = 0) {
  /** @type {Span[]} */
  const joined = [];
  for (const [start, end] of [...spans].sort((a, b) => a[0] - b[0])) {
    const last = joined[joined.length - 1];
    if (last && start <= last[1] + gap)
      last[1] = Math.max(last[1], end);
    else
      joined.push([start, end]);
  }
  return joined;
}

/** @param {Span[]} some @param {Span[]} others */
export function intersection(some, others) {
  /** @type {Span[]} */
  const shared = [];
  const joined = union(others);
  for (const a of union(some)) {
    for (const b of joined) shared.push([Math.max(a[0], b[0]), Math.min(a[1], b[1])]);
  }
  return shared.filter(([start, end]) => start < end);
}

/** @param {Span[]} spans */
export function length(spans) {
  return spans.reduce((sum, [start, end]) => sum + end - start, 0);
}
