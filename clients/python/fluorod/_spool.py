"""Frames that wait for a file which cannot be whole at all times.

They lie in a .npy stack. A file of JSON lines beside it has the pixel size, and then each frame's
header. Both only grow, and a header comes before its frame, so a kill can cost no other frame.
"""

import dataclasses
import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path

from fluorod._arrays import open_npy
from fluorod._message import Header, Pixels, describe
from fluorod._source import Image, Role, Source, naming_in_errors, resent
from fluorod._spec import Spec
from fluorod._stacks import NpyStack
from fluorod._writer import Annotations, check_alike

_SUFFIX = ".unfinished.npy"
_LONGEST_NAME = 236  # bytes, to which the suffixes can be added


def _headers_path(stack: Path) -> Path:
    return stack.with_suffix(".jsonl")


def _lines(stack: Path) -> Iterator[Header]:
    with _headers_path(stack).open("rb") as file:
        yield from map(json.loads, file)


class Spool:
    """For the file `out`. Nothing is touched before the first frame."""

    def __init__(self, out: Path, force: bool, annotations: Annotations) -> None:
        name = os.fsdecode(os.fsencode(out.name)[:_LONGEST_NAME])
        self.path = out.resolve().with_name(name + _SUFFIX)
        self._out, self._force, self._pixel_mm = out, force, annotations.pixel_mm
        self._stack = NpyStack(self.path, force, annotations)
        self._form: Header = {}

    def _append(self, line: Header, mode: str = "a") -> None:
        with _headers_path(self.path).open(mode) as file:
            file.write(json.dumps(line) + "\n")

    def add(self, pixels: Pixels, header: Header) -> None:
        if not self._form:
            self._form = describe(pixels)
            if self._force:  # or older frames would have these headers
                self.path.unlink(missing_ok=True)
            self._append({"pixel_mm": self._pixel_mm}, "w")
        check_alike(self._out, self._form, pixels)
        self._append(header)
        self._stack.add(pixels, header)

    def frames(self) -> Iterator[tuple[Pixels, Header]]:
        """No more can be added then."""
        self._stack.close(sync=False)
        with naming_in_errors(self.path):
            images = open_npy(Spec(self.path, axes="tyx"), "frames").images()
            headers = itertools.islice(_lines(self.path), 1, None)
            yield from zip((image.pixels for image in images), headers, strict=False)

    def close(self, keep: bool = True) -> None:
        self._stack.close(sync=keep)
        if not keep:
            self.path.unlink()
        if self._form and not self.path.exists():
            _headers_path(self.path).unlink(missing_ok=True)


def open_npy_or_spool(spec: Spec, role: Role) -> Source:
    if not spec.path.name.endswith(_SUFFIX) or not _headers_path(spec.path).exists():
        return open_npy(spec, role)
    stack = open_npy(dataclasses.replace(spec, axes="tyx"), role)

    def seek(first: int) -> Iterator[Image]:
        headers = itertools.islice(_lines(spec.path), 1 + first, None)
        for image, header in zip(stack.images_from(first), headers, strict=False):
            time_s = header["received_ns"] / 1e9 if "received_ns" in header else None
            yield Image(image.pixels, time_s, resent(header, raw=False))

    pixel_mm = next(_lines(spec.path))["pixel_mm"]
    return dataclasses.replace(stack, images=lambda: seek(0), seek=seek, pixel_mm=pixel_mm)
