"""A frame on its way through the chain, and its way in and out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from reference.arrays import Image, Marks, Plane
from reference.beam import Judge, Verdict, survey
from reference.calibration import Calibration


@dataclass
class Frame:
    pixels: Plane
    calibration: Calibration
    saturated: Marks
    defective: Marks
    # The three kinds of pixels without data. Their values mean nothing.
    masked: Marks
    invalid: Marks
    not_finite: Marks
    judge: Judge
    told_beam: bool | None
    lit_by_field: bool | None = None
    fill: float = 0
    invalid_fill: float | None = None  # None keeps them marked
    lacks_dark: bool = False
    has_gaps: bool = False  # a stage has put invalid pixels in
    calibrated: bool = True
    for_display: bool = False  # the pixels are shares of white
    stats: dict[str, Any] = field(default_factory=dict)
    # What a stage tells those after it about this frame.
    notes: dict[str, Any] = field(default_factory=dict)
    # What the stage that is now running left here for itself during the previous frame.
    memory: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        dark = self.calibration.dark
        self.was_not_finite = self.not_finite
        self._surveyed = survey(self.pixels, dark, self.good)

    @property
    def excluded(self) -> Marks:
        return self.masked | self.invalid | self.not_finite

    @property
    def good(self) -> Marks:
        return ~(self.defective | self.was_not_finite | self.excluded)

    @property
    def data(self) -> Plane:
        """The pixels, with NaN for those without data."""
        return np.where(self.excluded, np.nan, self.pixels)

    @cached_property
    def beam(self) -> Verdict:
        verdict = self.judge(self._surveyed, self.told_beam, self.lit_by_field)
        self.stats["beam"] = verdict.lit and self.told_beam is not False
        return verdict

    def filled(self) -> Plane:
        """With NaN where a pixel stays marked."""
        invalid = np.nan if self.invalid_fill is None else self.invalid_fill
        kinds = [self.masked, self.invalid, self.not_finite]
        return np.select(kinds, [self.fill, invalid, 0], self.pixels)


def read_raw(
    raw: Image,
    calibration: Calibration,
    saturation: float | None,
    markers: Sequence[float],
    judge: Judge,
    beam: bool | None,
) -> Frame:
    finite = np.isfinite(raw)
    pixels = np.where(finite, raw, 0).astype(np.float64)
    if saturation is None:
        saturation = float((np.finfo if raw.dtype.kind == "f" else np.iinfo)(raw.dtype).max)
    marks = calibration.defective(raw.shape), calibration.masked(raw.shape)
    invalid = np.isin(pixels, markers) & finite
    return Frame(pixels, calibration, pixels >= saturation, *marks, invalid, ~finite, judge, beam)


def marker_of(output_type: str) -> int:
    return int(np.iinfo(output_type).max) if output_type.startswith("u") else -1


def to_output(pixels: Plane, output_type: str, pedestal: float, marks: bool) -> tuple[Image, int]:
    """The pixels in the output type, and how many did not fit. With `marks`, NaN is the marker."""
    marker, marked = marker_of(output_type), np.isnan(pixels)
    if output_type == "float32":
        return np.where(marked, marker, pixels).astype(np.float32), 0
    limits = np.iinfo(output_type)
    rounded = np.floor(pixels + pedestal + 0.5)
    fitted = np.clip(rounded, limits.min, limits.max)
    if marks:
        fitted[fitted == marker] = max(marker - 1, 0)
    clipped = int(np.count_nonzero((fitted != rounded) & ~marked))
    return np.where(marked, marker, fitted).astype(output_type), clipped
