"""A chain's kernels under torch.compile: `CHAIN SIZE SECONDS RESULT`.

It compiles, writes its result for the last checked frame to the file RESULT, prints "ready", and
times once a line comes on standard input. Many can thus compile at once, and be timed in turn.
"""

import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from bench.peers.common import prepare
from bench.peers.torch_stages import PLAIN, WITH_MAPS, WITH_MEMORY, Tensor, as_function
from bench.workload import CHECKED, Workload
from reference.arrays import Image
from reference.chain import parse_chain

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH = 32

Steps = list[tuple[str, dict[str, Any]]]


def clean(
    steps: Steps, raw: Tensor, maps: dict[str, Tensor], memory: list[Any]
) -> tuple[Tensor, list[Any]]:
    """Pixels travel as int16, since PyTorch has few operations for uint16."""
    plane, memory = (raw.to(torch.int32) & 0xFFFF).float(), list(memory)
    for index, (stage, options) in enumerate(steps):
        if stage in WITH_MAPS:
            plane = WITH_MAPS[stage](plane, maps, **options)
        elif stage in WITH_MEMORY:
            plane, memory[index] = WITH_MEMORY[stage](plane, memory[index], **options)
        else:
            plane = PLAIN[stage](plane, **options)
    return (plane + 0.5).clamp(0, 65535).to(torch.int32).to(torch.int16).contiguous(), memory


class Cleaner:
    """Takes the workload's frames in turn. The first, which has no past, is not compiled."""

    def __init__(self, chain: str, workload: Workload) -> None:
        def to_device(image: Image) -> Tensor:
            return torch.from_numpy(image).to(DEVICE)

        steps = [
            (step.stage, {name: np.asarray(it).tolist() for name, it in step.options.items()})
            for step in parse_chain(chain)
        ]
        for stage, options in steps:
            if stage == "formula":
                options["y"] = as_function(options["y"])
        maps = {name: to_device(image) for name, image in vars(prepare(workload)).items()}
        for name in "defects", "neighbours":
            flat = maps.pop(name)
            maps[f"{name}_y"], maps[f"{name}_x"] = flat // workload.size, flat % workload.size
        maps["good"] = to_device(1 - workload.references()["defects"].astype(np.float32))
        self._frames = itertools.cycle([to_device(it.view(np.int16)) for it in workload.frames()])
        self.result, self._memory = clean(steps, next(self._frames), maps, [None] * len(steps))
        self._compiled = torch.compile(
            lambda raw, memory: clean(steps, raw, maps, memory), fullgraph=True, dynamic=False
        )

    def run(self, frames: int = BATCH) -> None:
        for _ in range(frames):
            self.result, self._memory = self._compiled(next(self._frames), self._memory)


def device_seconds(work: Callable[[], None]) -> float:
    """The kernels' time alone: they queue up after other work, so Python's delays do not show."""
    if DEVICE == "cpu":
        begin = time.perf_counter()
        work()
        return time.perf_counter() - begin
    ballast = torch.zeros(1 << 28, device=DEVICE)
    for _ in range(24):
        ballast.add_(1)
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    work()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) / 1000


def time_chain(chain: str, size: int, seconds: float, result_path: str) -> dict[str, Any]:
    cleaner = Cleaner(chain, Workload(size))
    cleaner.run(CHECKED - 1)
    cleaner.result.cpu().numpy().tofile(result_path)
    torch.cuda.empty_cache()  # the first frame's temporaries, of which each process has gigabytes
    print("ready", flush=True)
    sys.stdin.readline()

    deadline = time.monotonic() + seconds
    durations = list[float]()
    while len(durations) < 3 or time.monotonic() < deadline:
        durations.append(device_seconds(cleaner.run))
    return {"kernel_us": statistics.median(durations) / BATCH * 1e6, "device": DEVICE}


if __name__ == "__main__":
    with torch.no_grad():
        print(
            json.dumps(time_chain(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), sys.argv[4]))
        )
