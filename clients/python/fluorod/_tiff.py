"""The frames in TIFF files: recordings, and what other software writes."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

import tifffile

from fluorod._message import Header, Pixels, decode
from fluorod._source import Image, Source, check_version, count_frames, resent

TIFF_SUFFIXES = (".tif", ".tiff")
_RECORDED = "fluorod {"  # starts the description of a recorded page


def _stack_shape(series: tifffile.TiffPageSeries) -> tuple[int, int, int]:
    page = series.keyframe
    # tifffile writes a stack of three or four frames as separate colour planes.
    planes_are_frames = series.kind == "shaped" and page.planarconfig == 2
    if page.samplesperpixel != 1 and not planes_are_frames:
        raise ValueError(f"it has {page.samplesperpixel} samples per pixel, expected greyscale")
    return series.size // (page.imagelength * page.imagewidth), page.imagelength, page.imagewidth


def _frames(path: Path) -> Iterator[Pixels]:
    with tifffile.TiffFile(path) as tiff:
        for series in tiff.series:
            shape = _stack_shape(series)
            if len(series) != shape[0]:  # large ImageJ stacks have one directory for all frames
                yield from series.asarray(out="memmap").reshape(shape)
                continue
            for page in series:
                if page is None:
                    raise ValueError("a page is missing")
                yield page.asarray().reshape(shape[1:])


def _recorded_page(page: tifffile.TiffPage | tifffile.TiffFrame) -> Header:
    return decode(page.aspage().description.partition(" ")[2])


def _recorded_pages(path: Path, count: int) -> Iterator[Image]:
    with tifffile.TiffFile(path) as tiff:
        for page in itertools.islice(tiff.pages, count):
            facts = _recorded_page(page)
            raw = "raw_header" in facts
            header = resent(facts["raw_header" if raw else "header"], raw)
            pixels = page.asarray().reshape(page.aspage().imagelength, -1)
            yield Image(pixels, facts["received_ns"] / 1e9, header, "after_end" in facts)


def open_tiff(path: Path, results: bool) -> Source:
    with tifffile.TiffFile(path) as tiff:
        if not tiff.pages or not tiff.pages.first.description.startswith(_RECORDED):
            count = sum(count_frames(_stack_shape(series)) for series in tiff.series)
            return Source(count, lambda: map(Image, _frames(path)))
        facts, count = _recorded_page(tiff.pages.first), len(tiff.pages)
    check_version(facts["format_version"])
    if results and "raw_header" in facts:
        raise ValueError("the recording has only raw frames")
    return Source(count, functools.partial(_recorded_pages, path, count), is_timed=True)
