"""A Laplacian pyramid, with every band stored."""

from collections.abc import Sequence

import numpy as np

from reference.arrays import Plane
from reference.frame import Frame
from reference.registry import stage
from reference.stages.spatial import convolve_with

BINOMIAL = np.outer(*[np.array([1.0, 4, 6, 4, 1]) / 16] * 2).astype(np.float64)


def reduce(pixels: Plane) -> Plane:
    """Down the columns and then along the rows, each time over the pixels that are not NaN."""
    for line in BINOMIAL.sum(axis=1, keepdims=True), BINOMIAL.sum(axis=0, keepdims=True):
        weights = convolve_with(np.isfinite(pixels) * 1.0, line, "replicate")
        sums = convolve_with(np.nan_to_num(pixels), line, "replicate")
        pixels = np.divide(sums, weights, out=np.full_like(sums, np.nan), where=weights > 0)
    return pixels[::2, ::2]


def expand(pixels: Plane, shape: tuple[int, ...]) -> Plane:
    spread = np.kron(np.pad(np.nan_to_num(pixels), 1, "edge"), [[4, 0], [0, 0]]).astype(np.float64)
    return convolve_with(spread, BINOMIAL, "zero")[2 : 2 + shape[0], 2 : 2 + shape[1]]


@stage(gains=lambda text: [float(word) for word in text.split(",")], knee=float, range=float)
def multiscale(
    frame: Frame,
    gains: Sequence[float] = (1, 1.5, 1.8, 1.6, 1.3),
    knee: float = 0.2,
    range: float = 1,
) -> Plane:
    level, bands = frame.data, []
    for gain in gains:
        coarse = reduce(level)
        detail = level - expand(coarse, level.shape)
        bands.append(detail * (range + (gain - range) * knee / (knee + abs(detail))))
        level = coarse

    mean = np.nanmean(level) if np.isfinite(level).any() else 0
    level = mean + range * (level - mean)
    for band in reversed(bands):
        level = band + expand(level, band.shape)
    return np.nan_to_num(level)
