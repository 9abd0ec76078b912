// Asks the daemon, and hands its replies to the parts of the page.
import {Activity} from './activity.js';
import * as api from './api.js';
import {showCalibration} from './calibration.js';
import {Chain} from './chain.js';
import {showAccess} from './control.js';
import {showCounts} from './counts.js';
import {write} from './dom.js';
import {listen} from './input.js';
import {age, duration, figure, NONE} from './numbers.js';
import {Plot} from './plot.js';
import {showRecording} from './recording.js';
import {showSets} from './sets.js';
import {Timeline} from './timeline.js';
import {Viewer} from './viewer.js';

const PERIOD_MS = 500;
const SILENCE_MS = 3000;  // of the daemon, after which nothing on the page is to be trusted
const PICTURE_LAG_S = 2;  // beyond the stream's own patience

const viewer = new Viewer(), timeline = new Timeline(), chain = new Chain();
const plots = {
  rate: new Plot('Rate', [['frames/s', 'blue']], figure),
  latency: new Plot('Latency', [['p50', 'green'], ['p99', 'violet']], duration),
  regulation: new Plot('Regulation', [['level', 'blue'], ['target', 'green']], figure),
};

/** @typedef {{stages: Stage[], access: Access, activity: Activity, status?: Status}} Session */
/**
 * What is known of the daemon. It is forgotten when that stops answering, or starts afresh.
 * @type {Session | undefined}
 */
let session;
let heard_ms = NaN;

/** @returns {[state: string, title: string, veil: string]} */
function currentState() {
  const silent_ms = performance.now() - heard_ms;
  if (!session?.status || silent_ms > SILENCE_MS) {
    const since = silent_ms ? ` for ${age(silent_ms / 1000)}` : '';
    return ['offline', 'No connection', `No word from the daemon${since}`];
  }
  const {activity: {state, age_s, stall_s, losing}, status} = session;
  if (state === 'stuck') return [state, 'Stuck', `Stuck: ${status.stuck}`];
  if (state === 'waiting') return [state, 'Waiting', 'Waiting for the first frame'];
  if (state === 'rejected') return [state, 'Rejected', losing];
  if (state === 'dropped') return [state, 'Dropped', losing];
  const silence = `no frame${age_s ? ` for ${age(age_s)}` : ''}`;
  if (status.held)
    return ['held', 'Held', `Held: ${status.held}${state === 'stalled' ? `; ${silence}` : ''}`];
  if (state === 'stalled') return [state, 'Stalled', `Stalled: ${silence}`];
  if (!viewer.preview) return [state, 'Live', 'Waiting for a picture'];
  const lag_s = status.uptime_s - viewer.preview.uptime_s;
  return [
    state, 'Live', lag_s > stall_s + PICTURE_LAG_S ? `This picture is ${age(lag_s)} old` : ''
  ];
}

function showState() {
  const [state, title, veil] = currentState();
  document.body.dataset.state = state;
  document.body.dataset.stream = state === 'held' ? session?.activity.state : state;
  document.title = `${title} · fluorod`;
  write('#state', title);
  write('#veil', veil);
  write('#losing', session?.activity.state === 'live' ? session.activity.losing : '');
}

/** @param {Status} status @param {Timing} timing @param {Activity} activity */
function showFigures(status, timing, activity) {
  const latency = activity.state === 'live' ? timing.latency_us : null;
  const overlap = latency && timing.overlap;
  const {backend, device, mode, slots} = status;
  write('#device', `${backend.toUpperCase()}: ${device} · ${mode} schedule, ${slots} slots`);
  write('#rate', figure(activity.rate));
  write('#latency', duration(latency?.p99));
  write('#overlap', overlap === null ? NONE : `${Math.round(overlap * 100)} %`).title =
      timing.note ?? '';
  write('#bottleneck', timing.bottleneck?.sentence ?? '');
  write('#advice', timing.bottleneck?.advice ?? '');

  plots.rate.add(status.uptime_s, [activity.rate]);
  plots.latency.add(status.uptime_s, [latency?.p50 ?? NaN, latency?.p99 ?? NaN]);
  for (const plot of Object.values(plots)) plot.draw(status.uptime_s);
}

/** @returns {Promise<Session>} */
async function greet() {
  const {stages} = await api.query('stages');
  return {stages, access: await api.access(), activity: new Activity()};
}

async function refreshFigures() {
  const known = session ??= await greet();
  /** @type {[Status, Timing, {frames: TracedFrame[]}]} */
  const [status, timing, trace] =
      await Promise.all([api.query('status'), api.query('timing'), api.query('trace')]);
  if (status.uptime_s < (known.status?.uptime_s ?? 0)) throw new Error('the daemon has restarted');
  if (status.uptime_s + PICTURE_LAG_S < (viewer.preview?.uptime_s ?? 0)) viewer.preview = undefined;

  heard_ms = performance.now();
  known.status = status;
  known.activity.take(status, timing);
  showFigures(status, timing, known.activity);
  showCounts(status);
  showCalibration(status);
  showSets(status, known.access);
  showRecording(status);
  timeline.show(trace.frames);
  chain.show(status, known.stages);
  viewer.links = chain.links;
  showAccess(known.access);
}

/** @param {Preview} preview */
function showPreview(preview) {
  const {frame, seq, series, meta, calibrated, stats, set} = preview.header;
  viewer.show(preview);
  const name = frame === undefined ? `result ${seq}` : `frame ${frame}`;
  write('#caption', [name, set, !calibrated && 'not calibrated'].filter(Boolean).join(' · '));
  write('#series', series ?? NONE);
  write('#meta', meta === undefined ? NONE : JSON.stringify(meta));

  const target = chain.links.find((link) => link.stage.regulates)?.given.get('target');
  const request =
      stats.state === 'ok' ? `× ${stats.request?.toFixed(2)}` : stats.state?.replaceAll('_', ' ');
  plots.regulation.add(
      preview.uptime_s, [stats.level ?? stats.mean ?? NaN, Number(target)], request);
}

function pause() {
  return new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
}

async function followFigures() {
  for (;; await pause()) {
    await refreshFigures().catch((error) => {
      console.warn(error);
      session = undefined;
    });
    showState();
  }
}

/** The daemon sets the pace. A hidden tab asks for nothing, and so does not count as watching. */
async function followPictures() {
  for (;;) {
    const after = viewer.preview?.number ?? 0;
    const preview = document.hidden ?
        await pause() :
        await api.preview(after, viewer.view(), viewer.tool !== undefined).catch(pause);
    if (preview) showPreview(preview);
    if (preview && session?.status) showState();
  }
}

listen(viewer);
addEventListener('hashchange', async () => session && (session.access = await api.access()));
setInterval(showState, PERIOD_MS);
followFigures();
followPictures();
