"""What an HDF5 file says of its frames beside their pixels: their size, angles and times."""

import itertools
import math
import posixpath
from collections.abc import Iterator
from typing import Any

import numpy as np

from fluorod._hdf5_objects import h5py, text_of
from fluorod._message import Header, decode
from fluorod._source import MM_PER_UNIT, square_pixel_mm

FRAMES_FORMAT = "fluorod frames"  # marks the files of _nexus_writing.py


def _numbers(node: Any) -> Any:
    is_numbers = isinstance(node, h5py().Dataset) and node.shape is not None and node.ndim <= 1
    return np.ravel(node[()]) if is_numbers and node.dtype.kind in "iuf" else np.empty(0)


def _entry_of(name: str) -> str:
    return "/" + name.lstrip("/").partition("/")[0]


def _length_mm(node: Any) -> float:
    if not len(numbers := _numbers(node)):
        return math.nan
    return float(numbers[0]) * MM_PER_UNIT.get(text_of(node.attrs.get("units")).lower(), math.nan)


def read_pixel_mm(file: Any, name: str) -> float | None:
    """Of the dataset `name`, if the file says so with a unit."""
    for group in posixpath.dirname(name), f"{_entry_of(name)}/instrument/detector":
        sides = (_length_mm(file.get(posixpath.join(group, f"{at}_pixel_size"))) for at in "xy")
        if pixel_mm := square_pixel_mm(*sides):
            return pixel_mm
    return None


def _angles_deg(file: Any, name: str, frames: int) -> list[float]:
    group = posixpath.dirname(name)
    beside = (posixpath.join(group, leaf) for leaf in ("rotation_angle", "theta"))
    for node in map(file.get, (*beside, f"{_entry_of(name)}/sample/rotation_angle")):
        if len(angles := _numbers(node)) == frames:
            is_radians = text_of(node.attrs.get("units")).lower().startswith("rad")
            return [math.degrees(each) if is_radians else float(each) for each in angles]
    return []


def read_facts(file: Any, name: str, frames: int) -> Iterator[tuple[float | None, Header]]:
    """The time in seconds and the `meta` of each of a dataset's frames, as far as known."""
    is_ours = text_of(file.attrs.get("format")) == FRAMES_FORMAT
    headers = iter(file.get(f"{_entry_of(name)}/frames/header", ()) if is_ours else ())
    angles = itertools.chain(_angles_deg(file, name, frames), itertools.repeat(math.nan))
    for angle in itertools.islice(angles, frames):
        header = decode(next(headers, "{}"))
        meta = dict(header["meta"]) if isinstance(header.get("meta"), dict) else {}
        meta |= {"angle_deg": angle} if math.isfinite(angle) else {}
        time_ns = header.get("time_ns", header.get("received_ns"))
        yield None if time_ns is None else time_ns / 1e9, meta
