"""Device to device through the daemon: `produce RING SIZE`, or `read RING SIZE SECONDS`.

The producer stands in for a grabber that writes to the GPU: it fills each cell once. Its frames
take turns, so the results repeat once the recursive filter has settled. The reader holds the first
of each kind to the NumPy reference, and adds every later one to a sum for each pixel, with PyTorch.
Those sums have to be multiples of the first.
"""

import itertools
import json
import sys
import time
from typing import Any

import numpy as np

from bench.session import Child, Figures
from bench.workload import HISTORY, Workload
from fluorod import Frame, GpuArray, Receiver, Sender
from harness import Daemon
from harness.daemon import PATIENCE_S
from reference.arrays import Image

# It divides no usual number of a reader's cells, so a cell that was left as it is would be wrong.
ROTATION = 5
PRODUCER_CELLS = 6 * ROTATION
SETTLING_FRAMES = 40 * ROTATION


def produce(ring: str, size: int) -> None:
    """Until it is ended. Cells come back in the order in which they were sent."""
    frames = Workload(size, ROTATION).frames()
    with Sender(f"{ring},gpu,queue={PRODUCER_CELLS}", timeout=None) as sender:
        for number in range(PRODUCER_CELLS):
            sender.send(frames[number % ROTATION], number)
        for number in itertools.count(PRODUCER_CELLS):
            sender.send(sender.acquire((size, size), np.uint16), number)


def check_sum(total: Image, first: Image, count: int) -> None:
    """The images are of int16, which wraps around."""
    if wrong := np.count_nonzero(total != (first.astype(np.int64) * count).astype(np.int16)):
        raise ValueError(f"{wrong} pixels were not the same in all frames of their kind")


def read(ring: str, size: int, seconds: float) -> dict[str, float]:
    workload = Workload(size, ROTATION)
    xp: Any = np  # which is enough for the CPU back end
    with Receiver(f"{ring},gpu") as receiver:
        print("ready", flush=True)
        if isinstance(receiver.receive(PATIENCE_S).pixels, GpuArray):
            import torch

            xp = torch
        numbers = itertools.count(1)

        def next_pixels(by_capsule: bool = False) -> Any:
            frame: Frame = receiver.receive(PATIENCE_S)
            if frame.header["frame"] != next(numbers):
                raise ValueError(f"a frame is missing before {frame.header}")
            pixels = frame.pixels.__dlpack__() if by_capsule and xp is not np else frame.pixels
            return xp.from_dlpack(pixels).view(xp.int16)  # PyTorch cannot add uint16

        for _ in range(SETTLING_FRAMES - 1):
            next_pixels()
        firsts = [next_pixels() + 0 for _ in range(ROTATION)]
        totals = [xp.zeros_like(first) for first in firsts]

        all_rounds, rates = 0, {}
        for name, window_s in ("warm_up", 0), ("frames_per_s", seconds), ("by_capsule", seconds):
            start, rounds = time.monotonic(), 0
            while time.monotonic() - start < window_s or not rounds:
                for total in totals:
                    xp.add(total, next_pixels(name == "by_capsule"), out=total)
                rounds += 1
            if xp is not np:
                xp.cuda.synchronize()
            rates[name] = rounds * ROTATION / (time.monotonic() - start)
            all_rounds += rounds

    for kind, both in enumerate(zip(totals, firsts, strict=True)):
        total, first = (each if xp is np else each.cpu().numpy() for each in both)
        history = [number % ROTATION for number in range(kind - HISTORY, kind + 1)]
        workload.check(first.view(np.uint16), history)
        check_sum(total, first, all_rounds)
    return rates


def measure(daemon: Daemon, size: int, seconds: float) -> Figures:
    """Also makes sure that no result has come down."""
    program = [sys.executable, "-m", "bench.device_ring"]
    before = daemon.control.status()["downloads"]
    with Child([*program, "read", daemon.ring, size, seconds]) as reader:
        reader.await_ready()
        with Child([*program, "produce", daemon.ring, size]):
            figures = reader.figures()
    status = daemon.await_counts(in_flight=0)
    if status["backend"] == "cuda" and status["downloads"] != before:
        raise RuntimeError(f"pixels have crossed the link: {status['downloads']}")
    return figures


if __name__ == "__main__":
    if sys.argv[1] == "produce":
        produce(sys.argv[2], int(sys.argv[3]))
    else:
        print(json.dumps(read(sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))))
