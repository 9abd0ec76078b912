"""The frames in TIFF files: recordings, and what other software writes. They go page by page, and
not by tifffile's series, which sorts pages by their form and reaches into other files."""

import functools
import itertools
import logging
import math
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from fluorod._arrays import stored_in
from fluorod._layout import Layout, choose_channel
from fluorod._message import Header, Pixels, decode, frame_shape
from fluorod._source import (
    MM_PER_UNIT,
    Image,
    Role,
    Source,
    all_ones,
    check_version,
    resent,
    square_pixel_mm,
)
from fluorod._spec import Spec
from fluorod._tiff_planes import Planes, read_planes

TIFF_SUFFIXES = (".tif", ".tiff")
_RECORDED = "fluorod {"  # starts the description of a recorded page
_THUMBNAIL_OR_MASK = 0b101
_METAMORPH_PLANES_TAG = 33629  # has an entry for each plane of a .stk
_NO_DATA_TAG = 42113  # GDAL's
_SEPARATE_PLANES = 2
_PALETTE = 3
_CENTIMETRE = 3

# What matters of its complaints is raised here.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def part_path(first: Path, number: int) -> Path:
    """Where a stack goes on that is too long for one file. The first part has the number 1."""
    return first.with_stem(f"{first.stem}_part{number}") if number > 1 else first


def later_parts(first: Path) -> list[Path]:
    return list(itertools.takewhile(Path.exists, (part_path(first, n) for n in itertools.count(2))))


def _open(path: Path) -> Any:
    try:
        return tifffile.TiffFile(path, is_lsm=False, is_scanimage=False)
    except (tifffile.TiffFileError, struct.error) as error:
        raise ValueError(f"the TIFF is truncated or damaged ({error})") from None


def _pages(tiff: Any) -> Iterator[Any]:
    """Passes over thumbnails, unless there is no other page."""
    alone = len(tiff.pages) == 1
    for page in tiff.pages:
        is_thumbnail = page.subfiletype & _THUMBNAIL_OR_MASK
        if is_thumbnail and page.subifds:
            raise ValueError("the image lies in a SubIFD after a thumbnail; save it as a page")
        if alone or not is_thumbnail:
            yield page


def _check_end(tiff: Any, path: Path) -> None:
    """tifffile takes a link that leads nowhere for the end of the file."""
    form, file = tiff.tiff, tiff.filehandle
    try:
        file.seek(tiff.pages[len(tiff.pages) - 1].offset)
        (tags,) = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
        file.seek(tags * form.tagsize, 1)
        (link,) = struct.unpack(form.offsetformat, file.read(form.offsetsize))
    except (IndexError, struct.error, tifffile.TiffFileError):
        link = True
    if link and path.stat().st_size == file.size:  # or else a recording has grown meanwhile
        raise ValueError("the TIFF is truncated or damaged: its last pages are missing")


def _check_page(page: Any, planes: Planes, file_bytes: int) -> None:
    frame_shape((page.imagelength, page.imagewidth))
    if page.imagedepth > 1:
        raise ValueError(
            f"a page is a volume of {page.imagedepth} planes (ImageDepth); save them as pages"
        )
    if page.samplesperpixel != 1 and not (
        planes.samples_are_planes and page.planarconfig == _SEPARATE_PLANES
    ):
        raise ValueError(
            f"this is a colour image ({page.samplesperpixel} channels), expected greyscale"
        )
    # ImageJ's palette is only a way to show the values.
    if page.photometric == _PALETTE and not planes.is_imagej and np.ptp(page.colormap, 0).any():
        raise ValueError("this is a colour image (palette), expected grey")
    pieces = list(zip(page.dataoffsets, page.databytecounts, strict=False))
    if not pieces or any(start + count > file_bytes for start, count in pieces):
        raise ValueError("the TIFF is truncated: it ends within the pixels of a page")
    if not all(start and count for start, count in pieces):
        raise ValueError("a part of a page was never written")


def _scaled(pixels: Pixels, planes: Planes) -> Pixels:
    if not planes.scale:
        return pixels
    values = planes.offset + planes.scale * pixels.astype(np.float64)
    is_signed = (planes.offset, planes.scale, pixels.dtype.itemsize) == (-32768, 1, 2)
    return values.astype(np.int16 if is_signed and pixels.dtype.kind == "u" else np.float32)


def _page_planes(path: Path, planes: Planes, channel: int, first: int = 0) -> Iterator[Image]:
    with _open(path) as tiff:
        numbers = itertools.count()
        for page in _pages(tiff):
            samples = range(page.samplesperpixel)
            wanted = [next(numbers) // planes.stride % planes.channels == channel for _ in samples]
            if sum(wanted) > first:
                stack = page.asarray().reshape(len(samples), page.imagelength, page.imagewidth)
                marks_ones = page.tags.valueof(_NO_DATA_TAG) == str(all_ones(stack.dtype))
                for pixels in [*itertools.compress(stack, wanted)][first:]:
                    yield Image(pixels, marks_ones=marks_ones)
            first = max(first - sum(wanted), 0)


def _following_planes(tiff: Any, spec: Spec, planes: Planes, channel: int) -> Source:
    """A large stack may have one directory, with all planes after the first."""
    page, rounds = tiff.pages[0], planes.announced // planes.channels // planes.stride
    shape = rounds, planes.channels, planes.stride, page.imagelength, page.imagewidth
    dtype = page.dtype.newbyteorder(tiff.byteorder)
    layout = Layout(shape, y=3, x=4, c=1, channel=channel)
    return stored_in(spec, page.dataoffsets[0], dtype, layout).source("frames")


def _pixel_mm(page: Any) -> float | None:
    """Not from inches, which programs write who know no size."""
    unit = "cm" if page.tags.valueof("ResolutionUnit") == _CENTIMETRE else ""
    if page.description.startswith("ImageJ="):
        named = re.search(r"(?m)^unit=(.*)", page.description.replace(r"\u00B5", "u"))
        unit = named[1] if named and not unit else unit
    ratios = (page.tags.valueof(f"{axis}Resolution") for axis in "XY")
    sides = (at[1] / at[0] if isinstance(at, tuple) and at[0] else math.nan for at in ratios)
    return square_pixel_mm(*(side * MM_PER_UNIT.get(unit, math.nan) for side in sides))


def _open_foreign(tiff: Any, spec: Spec) -> Source:
    if not (stored := sum(page.samplesperpixel for page in _pages(tiff))):
        raise ValueError("the TIFF holds only thumbnails")
    first = tiff.pages[0]
    planes = read_planes(first.description, stored)
    if tag := first.tags.get(_METAMORPH_PLANES_TAG):
        planes.announced, planes.may_follow_first = tag.count, True
    for page in _pages(tiff):
        _check_page(page, planes, tiff.filehandle.size)
    follow = planes.may_follow_first and len(tiff.pages) == 1 and first.is_final
    if stored < planes.announced and not follow:
        raise ValueError(
            f"the file is truncated: its description states {planes.announced} images, "
            f"and it has {stored}"
        )

    if planes.channels == 1 and spec.channel:
        planes.channels, planes.stride = max(stored, planes.announced), 1
    channel = choose_channel(planes.channels, (), spec)
    if stored < planes.announced:
        source = _following_planes(tiff, spec, planes, channel)
    else:
        count = sum(n // planes.stride % planes.channels == channel for n in range(stored))
        pages = functools.partial(_page_planes, spec.path, planes, channel)
        source = Source(count, pages, seek=pages)

    def scaled(start: int = 0) -> Iterator[Image]:
        for image in source.images_from(start):
            yield Image(_scaled(image.pixels, planes)) if planes.scale else image

    return Source(source.count, scaled, pixel_mm=_pixel_mm(first), seek=scaled)


def _recorded_page(page: Any) -> Header:
    return decode(page.description.partition(" ")[2])


def _recorded_pages(path: Path, count: int, first: int = 0) -> Iterator[Image]:
    with _open(path) as tiff:
        for page in itertools.islice(tiff.pages, first, count):
            facts = _recorded_page(page)
            raw = "raw_header" in facts
            header = resent(facts["raw_header" if raw else "header"], raw)
            pixels = page.asarray().reshape(page.imagelength, -1)
            yield Image(pixels, facts["received_ns"] / 1e9, header, "after_end" in facts)


def open_tiff(spec: Spec, role: Role) -> Source:
    with _open(spec.path) as tiff:
        _check_end(tiff, spec.path)
        if spec.channel or not tiff.pages[0].description.startswith(_RECORDED):
            return _open_foreign(tiff, spec)
        facts, count = _recorded_page(tiff.pages[0]), len(tiff.pages)
        pixel_mm = _pixel_mm(tiff.pages[0])
    check_version("TIFF", facts["format_version"])
    if role == "results" and "raw_header" in facts:
        raise ValueError("the recording has only raw frames")
    pages = functools.partial(_recorded_pages, spec.path, count)
    lacks_raw = "raw_header" not in facts
    return Source(count, pages, is_timed=True, lacks_raw=lacks_raw, pixel_mm=pixel_mm, seek=pages)
