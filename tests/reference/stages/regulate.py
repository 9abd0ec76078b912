"""The figures that a generator is steered by."""

import numpy as np

from reference.arrays import Plane
from reference.frame import Frame
from reference.registry import stage

MAX_LISTED = 32


def integers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


@stage(k=int, roi=integers)
def regulate(frame: Frame, k: int = 1, roi: list[int] | None = None) -> Plane:
    x, y, width, height = roi or (0, 0, *frame.pixels.shape[::-1])
    window = np.s_[y : y + height, x : x + width]
    good = frame.good[window]
    saturated = frame.saturated[window][good]
    values = np.sort(frame.pixels[window][good][~saturated])[::-1]
    count = values.size
    frame.stats = {
        "count": count,
        "mean": float(values.mean()) if count else None,
        "min": float(values[-1]) if count else None,
        "max": float(values[0]) if count else None,
        "kth_max": float(values[k - 1]) if count >= k else None,
        "saturated": float(saturated.mean()) if saturated.size else None,
    }
    if k <= MAX_LISTED:
        frame.stats["largest"] = values[:k].tolist() if count >= k else None
    return frame.pixels
