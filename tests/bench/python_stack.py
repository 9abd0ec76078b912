"""Times `Daemon.process` on a stack in host memory: `BACKEND SIZE SECONDS`."""

import json
import sys
import time
from collections.abc import Callable

import numpy as np

from bench.workload import ROTATION, Workload
from fluorod import Daemon
from harness import find_program, wait_until
from reference import REFERENCE_CHAIN
from reference.arrays import Image

FRAMES = 64


def time_stacks(
    process: Callable[[Image], Image], workload: Workload, seconds: float
) -> dict[str, float]:
    """Each call starts a series and returns a new array, whose page faults are part of its time."""
    history = [number % ROTATION for number in range(FRAMES)]
    stack = np.array(workload.frames())[history]
    for _ in range(2):  # a virtual machine is slow to touch memory for the first time
        results = process(stack)
    start, calls = time.monotonic(), 0
    while (took := time.monotonic() - start) < seconds or not calls:
        results = process(stack)
        calls += 1
    workload.check(results[-1], history)
    return {"frames_per_s": calls * FRAMES / took}


def with_fluorod(backend: str, size: int, seconds: float) -> dict[str, float]:
    workload, program = Workload(size), find_program("fluorod")
    dark, flat, defects = workload.references().values()
    with Daemon(
        REFERENCE_CHAIN,
        dark=dark,
        flat=flat,
        defects=defects,
        output_type="uint16",
        backend=backend,
        program=program,
    ) as daemon:
        wait_until(lambda: not (daemon.control.status()["kernels"] or {}).get("compiling"))
        return time_stacks(daemon.process, workload, seconds)


if __name__ == "__main__":
    print(json.dumps(with_fluorod(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))))
