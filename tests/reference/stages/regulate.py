"""The figures that a generator is steered by, and what is asked of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from reference.arrays import Plane
from reference.frame import Frame
from reference.regions import REGION, region
from reference.registry import stage

MAX_LISTED, LONGEST_DELAY = 32, 256
LEAST_OPEN, MOST_UNANSWERED = 0.01, 7.999


@dataclass
class Law:
    target: float | None = None
    beam_min: float | None = None
    gain: float = 0.2
    dead_band: float = 0.03
    max_step: float = 2
    max_delay: float = 16
    max_saturated: float = 0.02
    step_down: float = 0.8
    max_age_ms: float = 250  # the reference knows no time
    lock: str = "off"

    @property
    def least_lit(self) -> float:
        """0 if nothing tells."""
        return self.beam_min or (self.target or 0) / 20


class Loop:
    """What has been seen and asked, in logarithms."""

    def __init__(self, law: Law) -> None:
        self.law, self.delays = law, np.arange(1, LONGEST_DELAY + 1)
        self.misfits, self.matches = np.zeros((2, LONGEST_DELAY))
        self.reach = law.max_delay  # the longest delay that is allowed for
        self.requests: list[float] = []  # one for each earlier frame
        self.seen: tuple[int, float] | None = None  # the last level, and its frame
        self.row: list[float] = []  # the errors that have followed each other
        self.left = 0.0  # of the last

    def shown_by(self, frame: int) -> Plane:
        """For each delay, the sum of the requests that have taken effect."""
        return np.asarray(np.cumsum([0.0, *self.requests])[np.maximum(frame - self.delays + 1, 0)])

    def wanted(self, target: float, level: float) -> float:
        law, now = self.law, len(self.requests)
        then, before = self.seen or (now, np.log(level))
        self.seen, change = (now, np.log(level)), np.log(level) - before
        due = self.shown_by(now) - self.shown_by(then)
        follows = (change * due > 0.25 * due**2) & (change * due < 1.5 * due**2)
        self.matches = self.matches / (1 + change**2) + np.where(follows, 1, -1) * due**2
        refuted = (self.delays > law.max_delay) & ~follows & (abs(due) > 0.12)
        self.matches[refuted] = np.minimum(self.matches[refuted], 0)
        short, long = np.split(self.matches, [int(law.max_delay)])
        is_slow = long.max(initial=0) > 0.002 + 2 * max(short.max(), 0)
        self.reach = (len(short) + 1 + int(long.argmax())) * 3 // 2 if is_slow else len(short)
        allowed_for = self.delays <= self.reach
        misfits = 0.98 * self.misfits + abs(change - due)
        self.misfits = np.minimum(misfits - misfits[allowed_for].min(), 0.1) * allowed_for

        measured = np.log(target / level)
        possible = allowed_for & (self.misfits <= 0.03)
        left = measured - (sum(self.requests) - self.shown_by(now))[possible]
        error = min(np.clip(left, min(measured, 0), max(measured, 0)), key=abs)
        goes_on = self.left * measured > 0 and abs(self.left) > 1e-9 and now - then <= self.reach
        agreed, self.left = min(error, self.left, key=abs), 0
        moves = change * np.sign(measured) > 0.01
        if abs(np.exp(-error) - 1) <= law.dead_band or (moves and not goes_on):
            return 1
        self.row, self.left = [*self.row, error] if goes_on else [error], error
        persists = abs(sum(self.row)) > 0.12
        step = min(5 * law.gain, 1) * agreed * persists if goes_on else law.gain * error
        return float(np.clip(np.exp(step), 1 / law.max_step, law.max_step))

    def note(self, request: float) -> None:
        self.requests.append(float(np.log(request)))
        left = self.left - self.requests[-1]
        self.left = left if left * self.left > 0 else 0


@dataclass
class Field:
    """The unsaturated values of its good pixels, and how many more are saturated."""

    values: Plane
    saturated: int
    beam_min: float

    @property
    def open_values(self) -> Plane:
        return self.values[self.values >= (np.float32(self.beam_min) or -np.inf)]

    @property
    def is_open(self) -> bool:
        pixels = self.open_values.size + self.saturated
        good = self.values.size + self.saturated
        return pixels > 0 and pixels >= max(LEAST_OPEN * good, min(16, good / 2))

    @property
    def flooded(self) -> bool:
        return self.is_open and self.saturated > self.open_values.size

    @property
    def lit(self) -> bool:
        if not self.values.size or self.flooded or self.values.mean() >= self.beam_min:
            return True
        return self.is_open and bool(self.open_values.mean() >= 2 * self.beam_min)

    def level(self, statistic: str, percentile: float) -> float | None:
        if not (self.is_open and self.open_values.size):
            return float(self.values.mean()) if self.values.size else None
        if statistic == "mean":
            return float(self.open_values.mean())
        return float(np.percentile(self.open_values, percentile, method="inverted_cdf"))


def allowed(memory: dict[str, Any], level: float, request: float) -> float:
    """As much of a request for more as the level has earned by following the earlier ones."""
    asked, before = memory.get("unanswered", (1, level))
    if level >= 1.1 * before:
        asked, before = asked * before / level, level
    if asked <= 1:
        asked, before, request = 1, level, min(request, MOST_UNANSWERED)
    elif asked * request > MOST_UNANSWERED:
        request = 1
    memory["unanswered"] = asked * request, before
    return request


def judge(frame: Frame, law: Law, field: Field, level: float | None, possible: int) -> str:
    good = field.values.size + field.saturated
    most = frame.memory["most good"] = max(frame.memory.get("most good", 0), good)
    least = 0 if frame.told_beam and not law.beam_min else law.least_lit
    has_beam = frame.beam.state in ("on", "faint") and (level or 0) > 0 and (level or 0) >= least
    states = {
        "locked": law.lock == "on",
        "flooded": field.flooded,
        "empty_field": level is None,
        "no_beam": not (has_beam and (field.lit or not least)),
        "saturated": field.saturated > law.max_saturated * good,
        "no_dark": frame.lacks_dark,
        "no_data": good < max(possible / 2, most * (1 - law.max_saturated)),
    }
    return next((state for state, holds in states.items() if holds), "ok")


def advise(frame: Frame, law: Law, target: float, state: str, level: float) -> tuple[str, float]:
    if state in ("locked", "empty_field", "no_beam"):
        return state, 1
    flooded = state == "flooded"
    loop = frame.memory["loop"]
    wanted = max(law.step_down, 1 / law.max_step) if flooded else loop.wanted(target, level)
    if flooded or level >= target * (1 - law.dead_band):
        frame.memory.pop("unanswered", None)
        return "saturated" if flooded else state, min(wanted, 1)
    if state != "ok" or wanted == 1:
        return state, 1
    request = allowed(frame.memory, level, wanted)
    return "ok" if request > 1 else "no_response", request


def measure(frame: Frame, field: Any, k: int) -> dict[str, Any]:
    good = frame.good & field
    values = np.sort(frame.pixels[good & ~frame.saturated])[::-1]
    count = values.size
    stats: dict[str, Any] = {
        "count": count,
        "mean": float(values.mean()) if count else None,
        "min": float(values[-1]) if count else None,
        "max": float(values[0]) if count else None,
        "kth_max": float(values[k - 1]) if count >= k else None,
        "saturated": float(frame.saturated[good].mean()) if good.any() else None,
    }
    if k <= MAX_LISTED:
        stats["largest"] = values[:k].tolist() if count >= k else None
    return stats


@stage(
    k=int,
    statistic=str,
    percentile=float,
    digital_gain=float,
    digital_weight=float,
    **REGION,
    **{name: str if name == "lock" else float for name in vars(Law())},
)
def regulate(
    frame: Frame,
    k: int = 1,
    statistic: str = "mean",
    percentile: float = 50,
    digital_gain: float = 1,
    digital_weight: float = 0.5,
    **options: Any,
) -> Plane:
    inside = region(frame.pixels.shape, **{key: options.pop(key, None) for key in REGION})
    law, good = Law(**options), frame.good & inside
    values = frame.pixels[good & ~frame.saturated]
    field = Field(values, int(np.sum(good & frame.saturated)), law.least_lit)
    if inside.any() and (law.beam_min or (law.target and frame.calibration.dark is None)):
        frame.lit_by_field = field.lit
    lit = frame.beam.lit

    stats = measure(frame, inside, k)
    level = stats["kth_max"] if statistic == "kth" else field.level(statistic, percentile)
    if law.target or statistic != "mean":
        stats["level"] = level
    if law.target:
        possible = int(np.sum(inside & ~frame.masked & ~frame.defective))
        state = judge(frame, law, field, level, possible)
        loop = frame.memory.setdefault("loop", Loop(law))
        stats["state"], stats["request"] = advise(frame, law, law.target, state, level or 0)
        loop.note(stats["request"])
    if digital_gain > 1 and law.target:
        if lit and field.lit and not field.flooded and level and level >= law.least_lit:
            wanted = np.clip(law.target / level, 1 / digital_gain, digital_gain)
            last = frame.memory.get("gain", wanted)
            frame.memory["gain"] = last + digital_weight * (wanted - last)
        stats["digital_gain"] = frame.memory.get("gain", 1)
    frame.stats |= stats
    return frame.pixels * float(stats.get("digital_gain", 1))
