"""pyzmq and CuPy, with fused per-pixel steps and pinned results: `serve INPUT OUTPUT`."""

import itertools
import sys
from typing import Any

import cupy as cp
import cupyx
import numpy as np
from cupyx.scipy import ndimage

from bench.peers.common import RADIUS, RESULT_BUFFERS, SIGMA, WEIGHT, Maps, serve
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
        self.results = itertools.cycle(cupyx.empty_pinned((RESULT_BUFFERS, *shape), np.uint16))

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


if __name__ == "__main__":
    serve(CuPyCleaner, *sys.argv[2:4])
