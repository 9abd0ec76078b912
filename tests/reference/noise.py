"""The noise model of the denoising stages, and the survey of a frame that can stand in for it."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import signal, stats

from reference.arrays import Marks, Plane

GRID = 32
VOTES_FOR_NO_CHANGE = 16
FINE, COARSE = (
    np.outer(line, line).astype(np.float64) for line in ([1, -1, -1, 1], [1, 1, -2, -2, 1, 1])
)
BLURS = [0, *np.linspace(0.28, 1, 19)]
WHITE_SHARE = 0.04


@cache
def _spread(blur: float) -> Plane:
    """Turns white noise into the scintillator's, of the same variance."""
    line = signal.windows.gaussian(17, blur) if blur else np.ones(1)
    return np.outer(line, line) / np.sum(line**2)


def _power(weights: Plane, blur: float) -> float:
    return float(np.sum(signal.convolve2d(weights, _spread(blur)) ** 2))


Mix = list[tuple[float, float]]  # blurs, each with its part of a pixel's variance


def _mixed_power(weights: Plane, mix: Mix) -> float:
    return sum(part * _power(weights, blur) for blur, part in mix)


@dataclass
class Noise:
    gains: Mix
    read_noise: float

    def variance(self, level: Plane, *sums: Plane) -> Plane:
        """Of a pixel, or added up over the sums with these weights."""
        sums = sums or (np.ones((1, 1)),)
        gain = sum(_mixed_power(each, self.gains) for each in sums)
        floor = self.read_noise**2 * sum(_power(each, 0) for each in sums)
        variance: Plane = np.clip(gain * np.maximum(level, 0) + floor, 1e-30, 1e30)
        return variance


def _cells(pixels: Plane, size: int = 4) -> tuple[Plane, Marks]:
    """The survey's cells, indexed by cell, row and column, and which of them are lit."""

    def places(side: int) -> NDArray[np.intp]:
        centres = np.arange(1, 2 * GRID, 2) * side // (2 * GRID)
        starts = np.clip(centres - size // 2, 0, max(side - size, 0))
        return np.asarray(np.minimum(starts[:, None] + range(size), side - 1), np.intp)

    rows, columns = map(places, pixels.shape)
    cells = pixels[rows[:, None, :, None], columns[None, :, None, :]].reshape(-1, size, size)
    return cells, np.min(cells, axis=(1, 2)) > 0


def _surveyed_power(pixels: Plane, weights: Plane) -> float:
    cells, lit = _cells(pixels, len(weights))
    sums = np.sum(cells * weights, axis=(1, 2))
    voting = lit & (sums != 0)
    votes = sums[voting] ** 2 / cells[voting].mean(axis=(1, 2))
    return float(np.median(votes) / stats.chi2.median(1)) if voting.any() else 0.0


def surveyed_dose_ratio(pixels: Plane, past: Plane) -> float:
    """A cell with a NaN in either has no vote."""
    (now, now_lit), (before, before_lit) = _cells(pixels), _cells(past)
    voting = (now_lit | before_lit) & np.isfinite(now + before).all(axis=(1, 2))
    sums, past_sums = (cells[voting].sum(axis=(1, 2)) for cells in (now, before))
    ratios = np.divide(sums, past_sums, out=np.full_like(sums, np.inf), where=past_sums > 0)
    return float(np.median([*np.clip(ratios, 0, 16), *[1] * VOTES_FOR_NO_CHANGE]))


LISTED = [[(blur, 1 - WHITE_SHARE), (0, WHITE_SHARE)] for blur in BLURS]


@cache
def _ratios() -> list[float]:
    return [_mixed_power(COARSE, mix) / _mixed_power(FINE, mix) for mix in LISTED]


def noise_of(
    pixels: Plane, gain: float | None, read_noise: float | None, blur: float | None
) -> Noise:
    """As where the calibration has no noise model. To stand for one, give all three options."""
    fine, coarse = _surveyed_power(pixels, FINE), _surveyed_power(pixels, COARSE)
    chosen = [([(blur or 0, 1.0)], 1.0)]
    if blur is None:
        shares = [np.interp(fine and coarse / fine, _ratios(), one) for one in np.eye(len(LISTED))]
        chosen = [(mix, float(share)) for mix, share in zip(LISTED, shares, strict=True) if share]
    gains = [
        (sigma, part * share * (coarse / _mixed_power(COARSE, mix) if gain is None else gain))
        for mix, share in chosen
        for sigma, part in mix
    ]
    return Noise(gains, read_noise or 0)
