"""The stages that undo what the detector did."""

from collections.abc import Callable
from typing import Any

import numpy as np

from reference.arrays import Plane
from reference.frame import Frame
from reference.registry import stage

AVERAGES: dict[str, Callable[[Plane], Any]] = {"mean": np.mean, "median": np.median}


def sparing_excluded(frame: Frame, corrected: Plane) -> Plane:
    """Masked and invalid pixels keep their value until the defect stage."""
    return np.where(frame.excluded, frame.pixels, corrected)


@stage()
def offset(frame: Frame) -> Plane:
    dark = frame.calibration.dark
    if dark is None:
        frame.calibrated = False
        return frame.pixels
    return sparing_excluded(frame, frame.pixels - dark.astype(np.float64))


@stage(scale=float)
def gain(frame: Frame, scale: float | None = None) -> Plane:
    response = frame.calibration.response()
    if response is None:
        frame.calibrated = False
        return frame.pixels
    if frame.calibration.gain is not None:
        if scale is not None:
            raise ValueError("scale is defined for a flat, not for a gain map")
        return sparing_excluded(frame, frame.pixels * response)
    if scale is None:
        # Invalid pixels belong to one frame, so they have no say in the flat's mean.
        good = ~(frame.defective | frame.calibration.masked(response.shape))
        scale = float(response[good].mean()) if good.any() else 1.0
    corrected = np.zeros_like(response)
    np.divide(frame.pixels * scale, response, out=corrected, where=response > 0)
    return sparing_excluded(frame, corrected)


@stage(fill=float, method=str)
def defect(frame: Frame, fill: float = 0, method: str = "mean") -> Plane:
    good = frame.good
    repaired = np.where(good, frame.pixels, fill)
    for y, x in np.argwhere(frame.defective & ~frame.excluded):
        for reach in (1, 2, 3):
            window = np.s_[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
            if good[window].any():
                repaired[y, x] = AVERAGES[method](frame.pixels[window][good[window]])
                break
    return repaired
