"""The figures that a generator is steered by, and what is asked of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from reference.arrays import Plane
from reference.frame import Frame
from reference.regions import REGION, region
from reference.registry import stage
from reference.stages.correction import sparing_excluded

MAX_LISTED = 32
MOSTLY = 0.5


@dataclass
class Law:
    target: float | None = None
    beam_min: float | None = None
    gain: float = 0.2
    dead_band: float = 0.03
    max_step: float = 2
    max_saturated: float = 0.02
    step_down: float = 0.8
    max_age_ms: float = 250  # the reference knows no time
    lock: str = "off"

    @property
    def least_lit(self) -> float:
        """0 if nothing tells."""
        return self.beam_min or (self.target or 0) / 20

    def advise(self, target: float, stats: dict[str, Any]) -> tuple[str, float]:
        level, saturated = stats["level"], stats["saturated"] or 0
        if self.lock == "on":
            return "locked", 1
        if saturated > MOSTLY:
            return "saturated", max(self.step_down, 1 / self.max_step)
        if level is None:
            return "empty_field", 1
        if min(level, stats["mean"]) < self.least_lit:
            return "no_beam", 1
        near = abs(level - target) <= self.dead_band * target
        request = 1 if near else np.exp(self.gain * np.log(target / level))
        request = float(np.clip(request, 1 / self.max_step, self.max_step))
        return ("saturated", min(request, 1)) if saturated > self.max_saturated else ("ok", request)


def measure(frame: Frame, field: Any, k: int, percentile: float) -> tuple[dict[str, Any], Any]:
    """The figures for `stats`, and the percentile."""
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
    return stats, float(np.percentile(values, percentile, method="inverted_cdf")) if count else None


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
    """It notes the "beam": whether it is on, as far as it can tell, and the field's mean."""
    field = region(frame.pixels.shape, **{key: options.pop(key, None) for key in REGION})
    law = Law(**options)
    stats, ranked = measure(frame, field, k, percentile)
    level = {"mean": stats["mean"], "percentile": ranked, "kth": stats["kth_max"]}[statistic]
    if law.target or statistic != "mean":
        stats["level"] = level
    if law.target:
        stats["state"], stats["request"] = law.advise(law.target, stats)

    mean, flooded = stats["mean"], (stats["saturated"] or 0) > MOSTLY
    if field.any():
        lit = not law.least_lit or mean is None or flooded or mean >= law.least_lit
        frame.notes["beam"] = (lit, mean or 0)
    if digital_gain > 1 and law.target:
        if level is not None and not flooded and min(level, mean) >= law.least_lit:
            wanted = np.clip(law.target / level, 1 / digital_gain, digital_gain)
            last = frame.memory.get("gain", wanted)
            frame.memory["gain"] = last + digital_weight * (wanted - last)
        stats["digital_gain"] = frame.memory.get("gain", 1)
    frame.stats |= stats
    return sparing_excluded(frame, frame.pixels * float(stats.get("digital_gain", 1)))
