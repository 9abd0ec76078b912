"""The stage that makes one result of several frames."""

import numpy as np

from reference.arrays import Plane
from reference.frame import Frame
from reference.registry import stage


@stage(frames=int)
def sum(frame: Frame, frames: int = 10) -> Plane:
    """Gives the sum so far, of which the daemon sends only the last of each group. It is for
    frames without a stated level of saturation."""
    count = frame.memory["count"] = frame.memory.get("count", 0) % frames + 1
    past = frame.memory["sum"] if count > 1 else 0
    total = past + np.select([frame.invalid, frame.excluded], [np.nan, 0], frame.pixels)
    frame.memory["sum"] = total
    frame.invalid, frame.not_finite = np.isnan(total), np.zeros_like(frame.not_finite)
    return np.asarray(np.nan_to_num(total))
