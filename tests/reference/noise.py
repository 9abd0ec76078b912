"""The noise model of the denoising stages, and the survey of a frame that can stand in for it."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from reference.arrays import Marks, Plane

GRID, CELL = 32, 4
VOTES_FOR_NO_CHANGE = 16


@dataclass
class Noise:
    gain: float
    read_noise: float

    def variance(self, level: Plane) -> Plane:
        return np.clip(self.gain * np.maximum(level, 0) + self.read_noise**2, 1e-30, 1e30)


def _cells(pixels: Plane) -> tuple[Plane, Marks]:
    """The survey's cells, indexed by cell, row and column, and which of them are lit."""
    rows, columns = (
        np.clip(
            (np.arange(1, 2 * GRID, 2) * side // (2 * GRID))[:, None] + range(-2, 2), 0, side - 1
        )
        for side in pixels.shape
    )
    cells = pixels[rows[:, None, :, None], columns[None, :, None, :]].reshape(-1, CELL, CELL)
    return cells, np.min(cells, axis=(1, 2)) > 0


def surveyed_gain(pixels: Plane) -> float:
    cells, lit = _cells(pixels)
    twists = np.sum(cells * np.kron([[1, -1], [-1, 1]], np.ones((2, 2))), axis=(1, 2))
    voting = lit & (twists != 0)
    votes = twists[voting] ** 2 / cells[voting].sum(axis=(1, 2))
    return float(np.median(votes) / stats.chi2.median(1)) if voting.any() else 0.0


def surveyed_dose_ratio(pixels: Plane, past: Plane) -> float:
    """A cell with a NaN in either has no vote."""
    (now, now_lit), (before, before_lit) = _cells(pixels), _cells(past)
    voting = (now_lit | before_lit) & np.isfinite(now + before).all(axis=(1, 2))
    sums, past_sums = (cells[voting].sum(axis=(1, 2)) for cells in (now, before))
    ratios = np.divide(sums, past_sums, out=np.full_like(sums, np.inf), where=past_sums > 0)
    return float(np.median([*np.clip(ratios, 0, 16), *[1] * VOTES_FOR_NO_CHANGE]))


def noise_of(pixels: Plane, gain: float | None, read_noise: float | None) -> Noise:
    """As where the calibration has no noise model. To stand for one, give both options."""
    return Noise(surveyed_gain(pixels) if gain is None else gain, read_noise or 0)
