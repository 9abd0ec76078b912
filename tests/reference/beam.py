"""Whether a frame is lit, by the rules of the manual."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from reference.arrays import Marks, Plane

GRID, PATIENCE, DIM = 32, 32, 16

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


def survey(signal: Plane, good: Marks) -> tuple[float, float] | None:
    """The level and the noise in the grid's cells; None if no cell is whole."""
    rows, columns = (
        np.clip((np.arange(1, 2 * GRID, 2) * side // (2 * GRID))[:, None] + [-1, 0], 0, side - 1)
        for side in signal.shape
    )
    places = rows[:, None, :, None], columns[None, :, None, :]
    cells = signal[places][good[places].all(axis=(2, 3))]
    if not cells.size:
        return None
    twists = np.sum(cells * [[1, -1], [-1, 1]], axis=(1, 2))
    return float(cells.mean()), float(np.abs(twists).mean() / 1.596)


@dataclass
class Judge:
    """For one series of one source."""

    recent: float = 0
    last: float = 0
    onset: float = 0
    best: State = "never"
    since_lit: list[float] = field(default_factory=list)

    def _shows(self, level: float, noise: float) -> bool:
        dim = self.since_lit
        if self.recent <= 0:
            return level > noise
        if level >= self.recent / DIM:
            return True
        if level <= noise or not dim:
            return False
        rises = level > 2 * (max(self.last, 0) + noise)
        stays = max(0.985 * self.last, 0.6 * dim[0], self.recent / 256) <= level <= 2 * dim[0]
        lasts = len(dim) % PATIENCE == 0 and level >= 0.98 * dim[-PATIENCE] and level > 4 * noise
        return rises or stays or lasts

    def __call__(
        self, seen: tuple[float, float] | None, told: bool | None, by_field: bool | None
    ) -> Verdict:
        level, noise = seen or (self.last, 0)
        known = by_field if told is None else told
        if known is None:
            lit = self._shows(level, noise) if seen else not self.since_lit
        else:
            lit = known

        bounds = {"never": self.onset, "faint": DIM * self.recent}
        onset = lit and level > bounds.get(self.best, np.inf)
        if lit:
            if self.best != "on":
                self.best = "on" if known or level > 8 * noise else "faint"
            self.recent = level if level < self.recent / DIM else max(level, 0.8 * self.recent)
            self.since_lit = []
        else:
            self.since_lit.append(level)
            self.best = "on" if self.best == "faint" else self.best
        self.last, self.onset = level, max(level, 0) * (DIM if level > noise else 2)
        counts = lit or (self.best == "never" and by_field is None)
        return Verdict(self.best if counts else "off", level, onset, told)
