"""What a TIFF's first description says of its planes, as ImageJ, OME and tifffile write it.
proto/files/tiff_planes.c has the same rules."""

import contextlib
import json
import math
import re
from dataclasses import dataclass


@dataclass
class Planes:
    is_imagej: bool = False
    samples_are_planes: bool = False  # tifffile stores three or four frames as a page's colours
    announced: int = 0  # how many there should be
    may_follow_first: bool = False  # without directories of their own
    # Plane i is of the channel i // stride % channels.
    channels: int = 1
    stride: int = 1
    # A sample means offset + scale x its value, unless scale is 0.
    scale: float = 0
    offset: float = 0


def _number(text: str, key: str, otherwise: float) -> float:
    match = re.search(re.escape(key) + r"([-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?)", text)
    return float(match[1]) if match else otherwise


def _count(text: str, key: str) -> int:
    return max(int(_number(text, key, 1)), 1)


def _imagej(text: str) -> Planes:
    planes = Planes(is_imagej=True, may_follow_first=True)
    planes.announced, planes.channels = _count(text, "\nimages="), _count(text, "\nchannels=")
    # Function 0 is a straight line, which is also how signed pixels are stored.
    if _number(text, "\ncf=", -1) == 0:
        planes.offset, planes.scale = _number(text, "\nc0=", 0), _number(text, "\nc1=", 1)
    return planes


def _ome(text: str, stored: int) -> Planes:
    sizes = {axis: _count(text, f' Size{axis}="') for axis in "ZTC"}
    total, order = math.prod(sizes.values()), re.search('DimensionOrder="XY([ZT]*)', text)
    # Otherwise the series is spread over files, each of which gives its own pages.
    if not order or ("FileName=" in text and stored != total):
        return Planes()
    stride = math.prod(sizes[axis] for axis in order[1])
    return Planes(announced=total, channels=sizes["C"], stride=stride)


def _shaped(text: str, stored: int) -> Planes:
    facts = {}
    with contextlib.suppress(ValueError):
        facts = json.loads(text)
    if not isinstance(shape := facts.get("shape"), list) or not shape:
        return Planes()
    axes = facts["axes"] if len(facts.get("axes", "")) == len(shape) else ""
    while len(shape) > 2 and shape[-1] == 1 and not axes.endswith("X"):
        shape, axes = shape[:-1], axes[:-1]
    if len(axes) >= 2 and not axes.endswith(("YX", "S")):
        raise ValueError(f"its axes are {facts['axes']}, expected pages of Y and X")

    planes = Planes(samples_are_planes=True, may_follow_first=facts.get("truncated") is True)
    # Other programs copy the description to a file of fewer pages.
    if (count := math.prod(shape[:-2])) and (planes.may_follow_first or count == stored):
        planes.announced = count
        if (axis := axes[:-2].find("C")) >= 0:
            planes.channels, planes.stride = shape[axis], math.prod(shape[axis + 1 : -2])
    return planes


def read_planes(description: str, stored: int) -> Planes:
    """`stored` is how many planes the file's directories hold."""
    if description.startswith("{"):
        return _shaped(description, stored)
    planes = Planes()
    if description.startswith("ImageJ="):
        planes = _imagej(description)
    elif "<OME" in description:
        planes = _ome(description, stored)
    # Unless told otherwise, writers call the only axis of a stack its channels.
    if planes.channels == planes.announced:
        planes.channels = planes.stride = 1
    return planes
