"""Whether a frame is lit, by the rules of the manual."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from reference.arrays import Marks, Plane

GRID, PATIENCE, SETTLING, DIM, BETWEEN_PULSES, SPARSE = 32, 32, 4, 16, 8, 1 / 256

# The first three count as lit, from the surest down.
State = Literal["on", "faint", "never", "off"]


@dataclass
class Verdict:
    state: State
    level: float
    onset: bool = False
    told: bool | None = None

    @property
    def lit(self) -> bool:
        return self.state != "off"


@dataclass
class Survey:
    level: float
    noise: float = 0
    drift: float = 0
    chi_squares: Plane = field(default_factory=lambda: np.empty(0))  # of the cells with counts


def survey(pixels: Plane, dark: Plane | None, good: Marks) -> Survey | None:
    """Of the grid's cells; None if none is whole."""
    offset = np.zeros(pixels.shape) if dark is None else dark
    signal = pixels - offset
    rows, columns = (
        np.clip((np.arange(1, 2 * GRID, 2) * side // (2 * GRID))[:, None] + [-1, 0], 0, side - 1)
        for side in signal.shape
    )
    places = rows[:, None, :, None], columns[None, :, None, :]
    whole = good[places].all(axis=(2, 3))
    cells = signal[places][whole]
    if not cells.size:
        return None
    twists = np.sum(cells * [[1, -1], [-1, 1]], axis=(1, 2))
    counts = cells.sum(axis=(1, 2))
    hit = (counts >= 1) & ~offset[places][whole].any(axis=(1, 2))
    return Survey(
        level=float(cells.mean()),
        noise=float(np.abs(twists).mean() / 1.596),
        drift=float(offset[np.isfinite(offset)].mean() / 8),
        chi_squares=np.minimum(twists[hit] ** 2 / counts[hit], 9),
    )


@dataclass
class Judge:
    """For one series of one source."""

    recent: float = 0
    last: float = 0
    onset: float = 0
    offset: float = 0
    best: State = "never"
    pulsed: bool = False
    since_lit: list[float] = field(default_factory=list)

    def _is_dim(self, level: float) -> bool:
        return level < self.recent / (BETWEEN_PULSES if self.pulsed else DIM)

    def _counts_photons(self, chi_squares: Plane) -> bool:
        enough = chi_squares.size >= (1 if self.recent < DIM * SPARSE else 16)
        return enough and bool(0.6 < chi_squares.mean() < 1.4)

    def _shows(self, level: float, noise: float) -> bool:
        dim = self.since_lit
        if self.recent <= 0:
            return level > noise
        if not self._is_dim(level):
            return True
        if level <= self.offset + noise or not dim:
            return False
        rises = level > 2 * (max(self.last, 0) + noise)
        stays = max(0.985 * self.last, 0.6 * dim[0], self.recent / 256) <= level <= 2 * dim[0]
        lasts = len(dim) % PATIENCE == 0 and level >= 0.98 * dim[-PATIENCE] and level > 4 * noise
        settles = len(dim) % SETTLING == 0 and level >= max(
            0.98 * dim[-SETTLING], self.recent / 128
        )
        return rises or stays or settles or lasts

    def __call__(self, seen: Survey | None, told: bool | None, by_field: bool | None) -> Verdict:
        if seen and seen.level == 0 and 0 < self.last < SPARSE:
            seen = None
        level, noise, drift, chi_squares = vars(seen or Survey(self.last)).values()
        counted = self._counts_photons(chi_squares)
        known = by_field if told is None else told
        if known is None:
            lit = (counted or self._shows(level, noise)) if seen else not self.since_lit
        else:
            lit = known

        bounds = {"never": self.onset, "faint": DIM * self.recent}
        onset = lit and level > bounds.get(self.best, np.inf) and not (counted and level < SPARSE)
        was_on = self.best == "on"
        if lit:
            if self.best != "on":
                self.best = "on" if known or counted or level > max(8 * noise, drift) else "faint"
            kept = 0 if self._is_dim(level) else 1 if level < 0.9 * self.last else 0.8
            self.pulsed = self.recent > 0 and level > BETWEEN_PULSES * self.last
            self.recent = max(level, kept * self.recent)
            self.since_lit = []
        else:
            self.since_lit.append(level)
            self.best = "on" if self.best == "faint" else self.best
        if not (was_on or onset):
            self.offset = level if self.best != "on" and noise**2 < level else 0
        self.last, self.onset = level, max(level, 0) * (DIM if level > noise else 2)
        counts = lit or (self.best == "never" and by_field is None)
        return Verdict(self.best if counts else "off", level, onset, told)
