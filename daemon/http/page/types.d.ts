// What the page reads of the daemon's replies.

type Counts = Record<string, number>;
type Span = [start: number, end: number];
type Box = {x: number, y: number, width: number, height: number};
type Point = {x: number, y: number};
type Access = 'control' | 'needs_token' | 'read_only';

interface Status {
  uptime_s: number;
  device: string;
  backend: string;
  mode: string;
  slots: number;
  chain: string;
  mode_chains: Record<string, string>;
  last_mode: string | null;
  generation: number;
  frames: Counts;
  dropped_by: Counts;
  rejected_by: Counts;
  last_error: string | null;
  stuck: string | null;
  held: string | null;
  outputs: {skipped: number}[];
  calibration: Record<string, {frames?: number, pixels?: number | null, rectangles?: number} | null>;
  calibrating: {reference: string, frames: number, taken: number} | null;
  set: {name: string | null, modified: boolean};
  recorder: object | null;
  recording: Recording | null;
  last_recording: Recording & {error: string | null} | null;
}

type Recording = {name: string, frames: number, lost: number};

interface Timing {
  age_s: number | null;
  frames_per_s: number | null;
  overlap: number | null;
  note: string | null;
  latency_us: {p50: number, p99: number, max: number} | null;
  bottleneck: {sentence: string, advice: string | null} | null;
}

type Row = 'receive' | 'upload' | 'compute' | 'download' | 'send';
type TracedFrame = Record<Row, Span[]> & {seq: number, frame: number | null};

interface StageOption {
  name: string;
  type: string;
  help: string;
  default: string | number | null;
  choices?: string[];
  min?: number;
  max?: number;
}

interface Stage {
  name: string;
  summary: string;
  cue: string | null;
  moves_pixels: boolean;
  regulates: boolean;
  options: StageOption[];
}

/** One use of a stage in the chain. */
interface Link {
  stage: Stage;
  name: string;
  given: Map<string, string>;
}

interface Reduction {
  dtype: string;
  shape: [height: number, width: number];
  rect: [x: number, y: number, width: number, height: number];
  step: number;
  size: [height: number, width: number];
  white: number;
  samples: Float32Array;
}

/** A region or a line. Its ends are in shares of the sides of the image that it was drawn on. */
type Drawing = {kind: string, side: number, from: Point, to: Point};

interface Preview {
  number: number;
  uptime_s: number;
  single: boolean;
  raw: Reduction;
  processed: Reduction;
  marks: Uint8Array;
  header: {
    seq: number,
    frame?: number,
    series?: string,
    set?: string,
    meta?: unknown,
    calibrated: boolean,
    stats: {mean?: number | null, level?: number | null, request?: number, state?: string},
  };
}

/** Where an image lies on the screen: its corner, and screen pixels to one of its own. */
type Placement = Point & {scale: number};
