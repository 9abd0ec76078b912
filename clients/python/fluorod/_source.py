"""What the readers of files have in common."""

import codecs
import contextlib
import importlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, Literal

import numpy as np

from fluorod._layout import Layout
from fluorod._message import Header, Pixels, decode, frame_shape
from fluorod._spec import Spec

# What a file is wanted for, which picks among what it holds. "frames" are all of a scan and the raw
# ones of a recording, "results" a recording's others, and "map" is for defects or a mask.
Role = Literal["frames", "projections", "results", "dark", "flat", "gain", "map"]

RECORDING_VERSIONS = {"HDF5": 2, "TIFF": 1}
IMAGE_KEYS = {"projections": 0, "flat": 1, "dark": 2}  # NeXus's
MM_PER_UNIT = (
    {"m": 1e3, "cm": 10, "mm": 1, "nm": 1e-6}
    | dict.fromkeys(
        ("um", "\u00b5m", "\u03bcm", "micron", "microns", "micrometer", "micrometre"), 1e-3
    )
    | dict.fromkeys(("millimeter", "millimetre"), 1)
    | dict.fromkeys(("meter", "metre"), 1e3)
)
_SENDER_KEYS = ("frame", "series", "source", "time_ns", "meta", "detector", "incomplete")


@dataclass
class Settings:
    """What made a recorded frame. `calibration` is the set's name in the file, or empty."""

    description: Header
    calibration: str
    read_calibration: Callable[[], bytes] = field(compare=False)


@dataclass
class Image:
    pixels: Pixels
    time_s: float | None = None  # when it was taken, on any clock
    # These five are only of recordings.
    header: Header | None = None  # the keywords of Sender.send
    after_end: bool = False
    settings: Settings | None = None
    stats: Header = field(default_factory=dict)  # of the result that a raw frame gave
    remembered: int | None = None  # as in the column of that name
    key: int | None = None  # NeXus's image_key
    meta: Header = field(default_factory=dict)  # what else its file says, as a sender would
    marks_ones: bool = False  # a pixel with all bits set has no data
    references: dict[str, Spec] = field(default_factory=dict)  # those of its source

    @property
    def has_markers(self) -> bool:
        """Whether all ones mean no data, by its file or by its recorded header."""
        return self.marks_ones or "invalid" in (self.header or {})


@dataclass
class Source:
    """A file that has been checked as far as can be without its pixels."""

    count: int
    images: Callable[[], Iterator[Image]]
    is_timed: bool = False
    has_settings: bool = False  # and raw frames to apply them to
    modes: frozenset[str] = frozenset()  # that those settings name
    has_results: bool = False  # of a recording, beside the raw frames that it gives
    lacks_raw: bool = False  # of a recording, which then gives its results
    is_rescaled: bool = False
    pixel_mm: float | None = None
    references: dict[str, Spec] = field(default_factory=dict)  # a scan's own darks and flats
    needs_python: bool = False  # for a filter that the daemon lacks
    # These are only of maps.
    are_pairs: bool = False  # its one image is an array of coordinates
    bad_bits: int = 0  # those that count, or 0 for all
    # Gives the images from that one on, if the format need not read those before it.
    seek: Callable[[int], Iterator[Image]] | None = None

    def images_from(self, first: int) -> Iterator[Image]:
        return self.seek(first) if self.seek else itertools.islice(self.images(), first, None)

    def part(self, first: int, count: int) -> "Source":
        def images() -> Iterator[Image]:
            return itertools.islice(self.images_from(first), count)

        return replace(self, count=count, images=images, seek=None)


def count_frames(layout: Layout) -> int:
    """Of an array whose images must fit a frame."""
    frame_shape(layout.image_shape)
    return layout.frames


def square_pixel_mm(width_mm: float, height_mm: float) -> float | None:
    """None for what can be no pixel, or is not square."""
    is_square = 1e-6 <= width_mm <= 1e3 and math.isclose(width_mm, height_mm, rel_tol=1e-4)
    return float(f"{width_mm:.6g}") if is_square else None


def all_ones(dtype: np.dtype[Any]) -> int:
    return int(np.iinfo(dtype).max) if dtype.kind == "u" else -1


@contextlib.contextmanager
def naming_in_errors(name: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ValueError(f"{name}: {error.strerror or error}") from None
    except Exception as error:  # every decoder has exceptions of its own
        raise ValueError(f"{name}: {error}") from None


def lines_of(contents: bytes) -> list[str]:
    """Of a text that a user has typed."""
    is_utf16 = contents.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return contents.decode("utf-16" if is_utf16 else "utf-8-sig").splitlines()
    except UnicodeError:
        raise ValueError("it is not text in UTF-8") from None


def optional_module(name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise ValueError(
            f"this needs {name.partition('.')[0]}, of the package's extra [{extra}]"
        ) from None


def check_version(form: str, version: int) -> None:
    if version > RECORDING_VERSIONS[form]:
        raise ValueError(
            f"the recording is of version {version}, from a newer fluorod; "
            f"this one reads up to {RECORDING_VERSIONS[form]}"
        )


def resent(header: Header | bytes, raw: bool) -> Header:
    """What a sender had said in a recorded header."""
    members = header if isinstance(header, dict) else decode(header)
    keys = (
        (*_SENDER_KEYS, "beam", "saturated_from", "gain_bits", "mode", "origin")
        if raw
        else _SENDER_KEYS
    )
    marker = {"invalid": "ones"} if members.get("invalid") else {}
    return {key: members[key] for key in keys if key in members} | marker
