"""`fluorod.process` on a Dask array."""

import importlib
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fluorod._copier import Copier
from fluorod._errors import DaemonWarning
from fluorod._jobs import Job, plan_job, planning_daemon
from fluorod._message import Pixels
from fluorod._private_daemon import PrivateDaemon
from fluorod._stacking import Headers, ResultStack, as_frame, check_headers, with_headers
from fluorod._worker import current_worker, with_daemon

"""reference: python Dask

Given a Dask array, [`process`](#process) returns one, and computes none of it yet. It needs the
package's extra `[dask]`. [`fluorod-client process --scheduler`](client-command.md#process) does the
same for files.

```python
scan = dask.array.from_zarr("scan.zarr")
lines = fluorod.process(scan, "ct", dark=darks, flat=flats)
lines.to_zarr("lines.zarr")
```

The call itself tries the settings on one blank frame, in a daemon on this machine's CPU. So a
mistake shows at once, and references are read only here: the workers get them as a calibration set.
Both this machine and the workers need the package and the daemon. Each block of frames is one
task, and blocks that split a frame are joined first.

Each worker starts one daemon with its first task, and keeps it until the worker ends, however it
does. The daemon takes the GPU that the fewest workers on that host have, among those that
`CUDA_VISIBLE_DEVICES` allows. Without a GPU it takes as many threads as the worker has. `device`
and `threads` overrule that. Under Dask's threaded scheduler there is one daemon, which ends after
five idle seconds.

The results have the same bits as on one machine, and a task that is lost with its worker is simply
done again. That rules out a stage whose pixels depend on earlier frames, such as `recursive`, `lag`
or a `window` that adapts. The daemon [names them](figures.md#status) for the chain as its options
make it, and the call raises ValueError with those names, unless all frames are in one block.
`normalize` is among them because it asks [whether the frame is lit](stages.md#the-beam); with
`least` it does not. A `sum` is shared out, in blocks that hold whole sums, and `jungfrau` is with
`drift=off`.
"""


def _process_block(block: Any, job: Job, headers: Headers, block_info: Any = None) -> Pixels:
    first, last = block_info[0]["array-location"][0]
    if first == last:
        return np.empty((0, *job.result_shape), job.result_dtype)
    own = headers[first:last] if isinstance(headers, Sequence) else headers

    def work(daemon: PrivateDaemon) -> tuple[Pixels, list[str]]:
        stack = ResultStack(len(block), Copier())
        with daemon.running(stack.add) as exchange:
            for pixels, header in with_headers(block, own, first):
                exchange.send(pixels, header)
        return stack.array(), daemon.take_warnings()

    results, sentences = with_daemon(job, work)
    warn = importlib.import_module("distributed").warn if current_worker() else warnings.warn
    for sentence in sentences:
        warn(sentence, DaemonWarning)
    promised = block_info[None]["chunk-shape"]
    if results.shape != promised or results.dtype != job.result_dtype:
        raise ValueError(
            f"frames {first} to {last - 1} gave {results.dtype} of the shape {results.shape}, and "
            f"the first frame let expect {job.result_dtype} of {promised}"
        )
    return results


def process_lazily(
    frames: Any, headers: Headers, settings: Mapping[str, Any]
) -> tuple[Any, list[str]]:
    """Takes a stack. Also returns the warnings on the settings."""
    if any(math.isnan(side) for side in frames.shape):
        raise ValueError("the array's shape is not known; call its compute_chunk_sizes()")
    check_headers(headers, len(frames))
    header = (headers[0] if headers else {}) if isinstance(headers, Sequence) else headers or {}
    blank = as_frame(np.zeros(frames.shape[1:], frames.dtype))
    with planning_daemon(settings) as daemon:
        sentences = daemon.take_warnings()
        job = plan_job(daemon, settings, blank, dict(header))
    if frames.numblocks[0] > 1:
        job.check_divisible("Put all frames in one block with rechunk(-1), or change the chain")

    if frames.numblocks[1:] != (1, 1):
        frames = frames.rechunk((-1 if job.remembering else "auto", -1, -1))
    if any(count % job.frames_per_result for count in frames.chunks[0][:-1]):
        frames = frames.rechunk({0: job.whole_results(frames.chunksize[0])})
    counts = tuple(math.ceil(count / job.frames_per_result) for count in frames.chunks[0])
    delayed = importlib.import_module("dask").delayed
    results = frames.map_blocks(
        _process_block,
        delayed(job, name=job.key, traverse=False),
        delayed(headers, name=f"{job.key}-headers", traverse=False) if headers else None,
        name=job.key.replace("job", "process"),
        chunks=(counts, *((side,) for side in job.result_shape)),
        meta=np.empty((0, 0, 0), job.result_dtype),
    )
    return results, sentences
