"""What the readers of files have in common."""

import importlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType

from fluorod._message import Header, Pixels, decode, frame_shape

RECORDING_VERSION = 1
_SENDER_KEYS = ("frame", "series", "source", "time_ns", "meta")


@dataclass
class Settings:
    """What made a recorded frame. `calibration` is the set's name in the file, or empty."""

    description: Header
    calibration: str
    read_calibration: Callable[[], bytes]


@dataclass
class Image:
    pixels: Pixels
    time_s: float | None = None  # when it was taken, on any clock
    # These are only of recordings.
    header: Header | None = None  # the keywords of Sender.send
    after_end: bool = False
    settings: Settings | None = None


@dataclass
class Source:
    """A file that has been checked as far as can be without its pixels."""

    count: int
    images: Callable[[], Iterator[Image]]
    is_timed: bool = False
    has_settings: bool = False  # and raw frames to apply them to


def count_frames(shape: tuple[int, ...]) -> int:
    """Of an array whose last two axes must be those of a frame."""
    frame_shape(shape[-2:])
    return math.prod(shape[:-2])


def optional_module(name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise ValueError(f"reading it needs {name}, of the package's extra [{extra}]") from None


def check_version(version: int) -> None:
    if version > RECORDING_VERSION:
        raise ValueError(
            f"the recording is of version {version}, from a newer fluorod; "
            f"this one reads up to {RECORDING_VERSION}"
        )


def resent(header: Header | bytes, raw: bool) -> Header:
    """What a sender had said in a recorded header."""
    members = header if isinstance(header, dict) else decode(header)
    keys = (*_SENDER_KEYS, "invalid", "saturated_from") if raw else _SENDER_KEYS
    return {key: members[key] for key in keys if key in members}
