const PATIENCE_MS = 3000;
const PREVIEW_PATIENCE_MS = 15000;

/** Takes the token out of the address bar, which the whole room can read, for this tab alone. */
function authorization() {
  const given = new URLSearchParams(location.hash.slice(1)).get('token');
  if (given) {
    sessionStorage.setItem('token', given);
    history.replaceState(null, '', location.pathname);
  }
  const token = sessionStorage.getItem('token') ?? '';
  return new Headers(/^\w+$/.test(token) ? {Authorization: `Bearer ${token}`} : {});
}

/** @param {string} path @param {RequestInit} options @param {number} [patience_ms] */
async function ask(path, options, patience_ms) {
  const abort = new AbortController();
  if (patience_ms) setTimeout(() => abort.abort(), patience_ms);
  const reply = await fetch(`api/${path}`, {...options, signal: abort.signal});
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

/** @param {Response} reply */
async function accepted(reply) {
  const json = await reply.json();
  if (json.ok === false) throw new Error(json.error);
  return json;
}

/** @param {string} name */
export async function query(name) {
  return accepted(await ask(name, {}, PATIENCE_MS));
}

/** @returns {Promise<Access>} */
export async function access() {
  return (await accepted(await ask('access', {headers: authorization()}, PATIENCE_MS))).access;
}

/**
 * Throws the daemon's sentence if it refuses.
 * @param {object} request
 */
export async function command(request) {
  const body = JSON.stringify(request);
  return accepted(await ask('command', {method: 'POST', headers: authorization(), body}));
}

/** @param {Uint8Array} planes @param {number} count */
function samplesOf(planes, count) {
  const bits = new Uint32Array(count);
  for (let i = 0; i < count; i++) {
    bits[i] = planes[i] | planes[count + i] << 8 | planes[2 * count + i] << 16 |
        planes[3 * count + i] << 24;
  }
  return new Float32Array(bits.buffer);
}

/**
 * Gives null if no frame came for a second.
 * @param {number} after @param {number[]} view @param {boolean} single
 * @returns {Promise<Preview | null>}
 */
export async function preview(after, view, single) {
  const path = `preview?after=${after}&view=${view}${single ? '&single=1' : ''}`;
  const reply = await ask(path, {}, PREVIEW_PATIENCE_MS);
  const bytes = new Uint8Array(await reply.arrayBuffer());
  if (!bytes.length) return null;

  let offset = bytes.indexOf(0);
  /** @type {Preview} */
  const next = JSON.parse(new TextDecoder().decode(bytes.subarray(0, offset++)));
  for (const image of [next.raw, next.processed]) {
    image.samples = samplesOf(bytes.subarray(offset), image.size[0] * image.size[1]);
    offset += image.samples.byteLength;
  }
  next.marks = bytes.subarray(offset);
  return next;
}
