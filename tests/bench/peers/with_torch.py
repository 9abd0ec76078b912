"""The chain's kernels under torch.compile: `time SIZE SECONDS`.

It compiles, prints "ready", and times once a line comes on standard input. The benchmark thus
does something else during the compilation, and nothing else during the timing.
"""

import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from bench.peers.common import RADIUS, SIGMA, WEIGHT, prepare
from bench.workload import ROTATION, Workload

Tensor = Any
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH = 32
BELL = [math.exp(-0.5 * (tap / SIGMA) ** 2) for tap in range(-RADIUS, RADIUS + 1)]
TAPS = [value / sum(BELL) for value in BELL]


def replicate(plane: Tensor, across: int, down: int) -> Tensor:
    return torch.nn.functional.pad(plane[None], (across, across, down, down), "replicate")[0]


def sort3(a: Tensor, b: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    a, b = torch.minimum(a, b), torch.maximum(a, b)
    b, c = torch.minimum(b, c), torch.maximum(b, c)
    return torch.minimum(a, b), torch.maximum(a, b), c


def median3x3(plane: Tensor) -> Tensor:
    """With each column sorted, it is the median of the top low, middle middle and bottom high."""
    height, width = plane.shape
    padded = replicate(plane, 1, 1)
    left, centre, right = (
        sort3(*(padded[y : y + height, x : x + width] for y in range(3))) for x in range(3)
    )
    low = torch.maximum(torch.maximum(left[0], centre[0]), right[0])
    high = torch.minimum(torch.minimum(left[2], centre[2]), right[2])
    return sort3(low, sort3(left[1], centre[1], right[1])[1], high)[1]


def gaussian(plane: Tensor) -> Tensor:
    height, width = plane.shape
    padded = replicate(plane, RADIUS, 0)
    plane = sum(tap * padded[:, x : x + width] for x, tap in enumerate(TAPS))
    padded = replicate(plane, 0, RADIUS)
    return sum(tap * padded[y : y + height] for y, tap in enumerate(TAPS))


def clean(raw: Tensor, average: Tensor, maps: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Pixels travel as int16, since PyTorch has few operations for uint16."""
    plane = ((raw.to(torch.int32) & 0xFFFF).float() - maps["dark"]) * maps["gain"]
    pixels = plane.flatten()
    pixels[maps["defects"]] = (pixels[maps["neighbours"]] * maps["shares"]).sum(dim=1)
    average = average + WEIGHT * (median3x3(plane) - average)
    return (gaussian(average) + 0.5).clamp(0, 65535).to(torch.int32).to(torch.int16), average


def device_seconds(work: Callable[[], None]) -> float:
    """The kernels' time alone: they queue up behind other work, so Python's delays do not show."""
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


def time_frames(size: int, seconds: float) -> dict[str, Any]:
    workload = Workload(size)
    maps = {k: torch.from_numpy(v).to(DEVICE) for k, v in vars(prepare(workload)).items()}
    frames = [torch.from_numpy(frame.view(np.int16)).to(DEVICE) for frame in workload.frames()]
    compiled = torch.compile(clean, fullgraph=True, dynamic=False)
    # The average starts at 0, which the check allows only after its full history has passed.
    result, average = None, torch.zeros_like(maps["dark"])
    history: list[int] = []

    def run_batch() -> None:
        nonlocal result, average
        for _ in range(BATCH):
            history.append(len(history) % ROTATION)
            result, average = compiled(frames[history[-1]], average, maps)

    run_batch()
    device_seconds(run_batch)
    print("ready", flush=True)
    sys.stdin.readline()

    deadline = time.monotonic() + seconds
    durations = [device_seconds(run_batch)]
    while time.monotonic() < deadline:
        durations.append(device_seconds(run_batch))
    assert result is not None
    workload.check(result.cpu().numpy().view(np.uint16), history)
    return {"kernel_us": statistics.median(durations) / BATCH * 1e6, "device": DEVICE}


if __name__ == "__main__":
    with torch.no_grad():
        print(json.dumps(time_frames(int(sys.argv[2]), float(sys.argv[3]))))
