"""A frame on its way through the chain, and its way in and out."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reference.arrays import Image, Marks, Plane
from reference.calibration import Calibration


@dataclass
class Frame:
    pixels: Plane
    calibration: Calibration
    saturated: Marks
    defective: Marks
    excluded: Marks  # masked or invalid
    calibrated: bool = True
    for_display: bool = False  # the pixels are shares of white
    stats: dict[str, Any] = field(default_factory=dict)
    # What a stage tells those behind it about this frame.
    notes: dict[str, Any] = field(default_factory=dict)
    # What the stage that is now running left here for itself during the previous frame.
    memory: dict[str, Any] = field(default_factory=dict)

    @property
    def good(self) -> Marks:
        return ~(self.defective | self.excluded)


def read_raw(
    raw: Image, calibration: Calibration, saturation: float | None, invalid: float | None
) -> Frame:
    pixels = np.where(np.isfinite(raw), raw, 0).astype(np.float64)
    if saturation is None:
        saturation = float((np.finfo if raw.dtype.kind == "f" else np.iinfo)(raw.dtype).max)
    excluded = calibration.masked(raw.shape)
    if invalid is not None:
        excluded = excluded | (pixels == invalid)
    return Frame(
        pixels, calibration, pixels >= saturation, calibration.defective(raw.shape), excluded
    )


def to_output(pixels: Plane, output_type: str, pedestal: float) -> tuple[Image, int]:
    """The pixels in the output type, and how many did not fit."""
    if output_type == "float32":
        return pixels.astype(np.float32), 0
    limits = np.iinfo(output_type)
    rounded = np.floor(pixels + pedestal + 0.5)
    fitted = np.clip(rounded, limits.min, limits.max)
    return fitted.astype(output_type), int(np.count_nonzero(fitted != rounded))
