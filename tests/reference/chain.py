"""Reads a chain's text and runs it on one frame after another."""

import importlib
import pkgutil
import shlex
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reference import stages
from reference.arrays import Image, Plane
from reference.beam import Judge
from reference.calibration import Calibration
from reference.frame import marker_of, read_raw, to_output
from reference.registry import STAGES

REFERENCE_CHAIN = (
    "offset | gain | defect | median size=3 | recursive weight=0.25 | gaussian sigma=1 radius=2"
)
FLOAT32_MAX = float(np.finfo(np.float32).max)

for _module in pkgutil.iter_modules(stages.__path__):
    importlib.import_module(f"{stages.__name__}.{_module.name}")


@dataclass
class Step:
    stage: str
    options: dict[str, Any]
    memory: dict[str, Any] = field(default_factory=dict)


def parse_chain(text: str) -> list[Step]:
    return [_parse_step(part) for part in text.split("|")] if text.strip() else []


def _parse_step(text: str) -> Step:
    name, *words = shlex.split(text) or [""]
    if name not in STAGES:
        raise ValueError(f"the reference has no stage {name!r}")
    readers = STAGES[name].options
    options = {}
    for word in words:
        key, _, value = word.partition("=")
        if key in readers:
            options[key] = readers[key](value)
        elif key != "name" and STAGES[name].takes_numbers:
            options[key] = float(value)
        elif key != "name":
            raise ValueError(f"the reference's {name} has no option {key!r}")
    return Step(name, options)


def _fits(value: float, raw: Image) -> bool:
    return raw.dtype.kind == "f" or np.iinfo(raw.dtype).min <= value <= np.iinfo(raw.dtype).max


@dataclass
class Result:
    pixels: Image  # in the output type
    exact: Plane  # before the pedestal and rounding; -1 for a marker
    peak: float  # the largest magnitude at any stage since the restart; float32 errs by its share
    clipped: int
    non_finite: int
    calibrated: bool
    stats: dict[str, Any]
    invalid: int | None


@dataclass
class Chain:
    """The members are named after the daemon's flags. Call it with each frame in turn."""

    text: str
    calibration: Calibration = field(default_factory=Calibration)
    output_type: str = "uint16"
    pedestal: float = 0
    saturation: float | None = None
    invalid: float | list[float] | None = None

    def __post_init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        """Forgets earlier frames, as a new daemon does."""
        self._steps = parse_chain(self.text)
        self._shape: tuple[int, ...] = ()
        self._peak = 0.0
        self._judge = Judge()

    def __call__(self, raw: Image, beam: bool | None = None) -> Result:
        if raw.shape != self._shape:
            self.restart()
            self._shape = raw.shape
        markers = [] if self.invalid is None else np.ravel(self.invalid).tolist()
        frame = read_raw(raw, self.calibration, self.saturation, markers, self._judge, beam)
        self._note_peak(frame.pixels)
        for step in self._steps:
            frame.memory = step.memory
            pixels = STAGES[step.stage].run(frame, **step.options)
            frame.pixels = np.clip(pixels, -FLOAT32_MAX, FLOAT32_MAX)
            self._note_peak(frame.pixels)
        exact = frame.filled()
        can_be_invalid = frame.has_gaps or any(_fits(each, raw) for each in markers)
        marks = frame.invalid_fill is None and can_be_invalid
        scaled, pedestal = exact, self.pedestal
        if frame.for_display and self.output_type != "float32":
            scaled, pedestal = exact * np.iinfo(self.output_type).max, 0
        output, clipped = to_output(scaled, self.output_type, pedestal, marks)
        return Result(
            output,
            np.nan_to_num(exact, nan=-1),
            self._peak,
            clipped,
            int(np.count_nonzero(~np.isfinite(raw))),
            frame.calibrated,
            frame.stats,
            marker_of(self.output_type) if marks else None,
        )

    def _note_peak(self, pixels: Plane) -> None:
        self._peak = max(self._peak, float(np.abs(pixels).max()))
