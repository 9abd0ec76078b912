"""A Laplacian pyramid, with every band stored."""

from collections.abc import Sequence

import numpy as np

from reference.arrays import Plane
from reference.frame import Frame
from reference.registry import stage
from reference.stages.spatial import convolve_with

BINOMIAL = np.outer(*[np.array([1.0, 4, 6, 4, 1]) / 16] * 2).astype(np.float64)


def reduce(pixels: Plane) -> Plane:
    return convolve_with(pixels, BINOMIAL, "replicate")[::2, ::2]


def expand(pixels: Plane, shape: tuple[int, ...]) -> Plane:
    spread = np.kron(np.pad(pixels, 1, "edge"), [[4, 0], [0, 0]]).astype(np.float64)
    return convolve_with(spread, BINOMIAL, "zero")[2 : 2 + shape[0], 2 : 2 + shape[1]]


@stage(gains=lambda text: [float(word) for word in text.split(",")], knee=float, range=float)
def multiscale(
    frame: Frame,
    gains: Sequence[float] = (1, 1.5, 1.8, 1.6, 1.3),
    knee: float = 0.2,
    range: float = 1,
) -> Plane:
    level, bands = frame.pixels, []
    for gain in gains:
        coarse = reduce(level)
        detail = level - expand(coarse, level.shape)
        bands.append(detail * (range + (gain - range) * knee / (knee + abs(detail))))
        level = coarse

    level = level.mean() + range * (level - level.mean())
    for band in reversed(bands):
        level = band + expand(level, band.shape)
    return level
