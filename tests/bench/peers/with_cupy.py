"""pyzmq and CuPy, with fused per-pixel steps and pinned results: `serve INPUT OUTPUT`.

`stack SIZE SECONDS` times the same steps on a stack in host memory, without sockets.
"""

import itertools
import json
import sys
from collections.abc import Iterator
from typing import Any

import cupy as cp
import cupyx
import numpy as np
from cupyx.scipy import ndimage

from bench.peers.common import RADIUS, RESULT_BUFFERS, SIGMA, WEIGHT, Maps, prepare, serve
from bench.python_stack import time_stacks
from bench.workload import Workload
from reference.arrays import Image

correct = cp.ElementwiseKernel(
    "uint16 counts, float32 dark, float32 gain",
    "float32 corrected",
    "corrected = (counts - dark) * gain",
    "correct",
)
blend = cp.ElementwiseKernel(
    "float32 latest", "float32 average", f"average += {WEIGHT}f * (latest - average)", "blend"
)
quantise = cp.ElementwiseKernel(
    "float32 value",
    "uint16 counts",
    "counts = (unsigned short)fminf(fmaxf(value + 0.5f, 0.0f), 65535.0f)",
    "quantise",
)


class CuPyCleaner:
    def __init__(self, maps: Maps) -> None:
        shape = maps.dark.shape
        self.maps = Maps(**{name: cp.asarray(image) for name, image in vars(maps).items()})
        self.raw = cp.empty(shape, np.uint16)
        self.average: Any = None
        self.results: Iterator[Image] = itertools.cycle(
            cupyx.empty_pinned((RESULT_BUFFERS, *shape), np.uint16)
        )

    def __call__(self, raw: Image) -> Image:
        maps = self.maps
        self.raw.set(raw)
        plane = correct(self.raw, maps.dark, maps.gain)
        pixels = plane.ravel()
        pixels[maps.defects] = (pixels[maps.neighbours] * maps.shares).sum(axis=1)
        plane = ndimage.median_filter(plane, size=3, mode="nearest")
        if self.average is None:
            self.average = plane.copy()
        blend(plane, self.average)
        plane = ndimage.gaussian_filter(
            self.average, SIGMA, mode="nearest", truncate=RADIUS / SIGMA
        )
        result: Image = next(self.results)
        quantise(plane).get(out=result)
        return result


def on_stacks(size: int, seconds: float) -> dict[str, float]:
    workload = Workload(size)
    clean = CuPyCleaner(prepare(workload))

    def process(stack: Image) -> Image:
        results = np.empty_like(stack)
        clean.average, clean.results = None, iter(results)  # each is downloaded into its place
        for frame in stack:
            clean(frame)
        return results

    return time_stacks(process, workload, seconds)


if __name__ == "__main__":
    if sys.argv[1] == "stack":
        print(json.dumps(on_stacks(int(sys.argv[2]), float(sys.argv[3]))))
    else:
        serve(CuPyCleaner, *sys.argv[2:4])
