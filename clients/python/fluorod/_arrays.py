"""Arrays that lie in a file as in memory: .npy, .npz, .his and raw. Only a few frames are held at
a time, and nothing is mapped, since mapped pages would pile up."""

import contextlib
import itertools
import math
import struct
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from fluorod._layout import Index, Layout, make_layout
from fluorod._message import Pixels
from fluorod._source import Image, Role, Source, count_frames
from fluorod._spec import Spec

HIS_MAGIC = b"\x00\x70\x44\x00"
# The image header's length, the corners, the frames and the number type.
_HIS_HEADER = struct.Struct("<10x6H10xH34x")
_HIS_TYPES = {2: "<f8", 10: "<f8", 4: "<u2", 12: "<i2", 32: "<u4", 40: "<i4"}
_BATCH_BYTES = 16 << 20


@dataclass
class StoredArray:
    open: Callable[[], contextlib.AbstractContextManager[IO[bytes]]]
    file_bytes: int
    offset: int
    dtype: np.dtype[Any]
    layout: Layout
    fortran_order: bool = False

    def source(self, role: Role) -> Source:
        if self.dtype.kind not in "biuf":
            raise ValueError(f"the dtype is {self.dtype}, expected real numbers")
        are_pairs = role == "map" and len(self.layout.shape) == 2 and 2 in self.layout.shape
        count = 1 if are_pairs else count_frames(self.layout)
        needed = self.offset + math.prod(self.layout.shape) * self.dtype.itemsize
        if needed > self.file_bytes:
            raise ValueError(
                f"the file is truncated: it has {self.file_bytes} bytes, and needs {needed}"
            )
        return Source(count, lambda: self._images(0), are_pairs=are_pairs, seek=self._images)

    def _read(self, file: IO[bytes], first: int, shape: tuple[int, ...]) -> Pixels:
        file.seek(self.offset + first * self.dtype.itemsize)
        count = math.prod(shape) * self.dtype.itemsize
        if len(data := file.read(count)) < count:
            raise ValueError("the file is truncated")
        return np.frombuffer(data, self.dtype).reshape(shape)

    def _gather(
        self, file: IO[bytes], first: int, shape: tuple[int, ...], indices: list[Index]
    ) -> Pixels:
        """Takes frames that are interleaved from a block whose first axis is one of theirs."""
        other = indices[0].index(slice(None), 1)
        picks = tuple(zip(*(index[1:other] + index[other + 1 :] for index in indices), strict=True))
        frames = np.empty((len(indices), shape[0], shape[other]), self.dtype)
        for line in range(shape[0]):
            slab = self._read(file, first + line * math.prod(shape[1:]), shape[1:])
            frames[:, line] = np.moveaxis(slab, other - 1, -1)[picks]
        return frames

    def _images(self, start: int) -> Iterator[Image]:
        layout, order = self.layout, -1 if self.fortran_order else 1
        shape = layout.shape[::order]
        y, x = (range(len(shape))[::order].index(axis) for axis in (layout.y, layout.x))
        lead = min(y, x)
        block = shape[lead:]
        at_once = max(_BATCH_BYTES // max(shape[y] * shape[x] * self.dtype.itemsize, 1), 1)

        indices = (index[::order] for index in layout.indices(range(start, layout.frames)))
        with self.open() as file:
            for place, group in itertools.groupby(indices, lambda index: index[:lead]):
                number = int(np.ravel_multi_index(np.array(place), shape[:lead])) if lead else 0
                first, inner = number * math.prod(block), (index[lead:] for index in group)
                while batch := list(itertools.islice(inner, at_once)):
                    if math.prod(block) == shape[y] * shape[x]:
                        frames = self._read(file, first, (1, shape[lead], shape[max(y, x)]))
                    else:
                        frames = self._gather(file, first, block, batch)
                    yield from map(Image, frames if y < x else frames.transpose(0, 2, 1))


def stored_in(spec: Spec, offset: int, dtype: np.dtype[Any], layout: Layout) -> StoredArray:
    return StoredArray(
        lambda: spec.path.open("rb"), spec.path.stat().st_size, offset, dtype, layout
    )


def _npy_source(
    opener: Callable[[], contextlib.AbstractContextManager[IO[bytes]]],
    file_bytes: int,
    spec: Spec,
    role: Role,
) -> Source:
    npy: Any = np.lib.format
    with opener() as file:
        version = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
        offset = file.tell()
    layout = make_layout(shape, spec)
    return StoredArray(opener, file_bytes, offset, dtype, layout, fortran_order).source(role)


def open_npy(spec: Spec, role: Role) -> Source:
    return _npy_source(lambda: spec.path.open("rb"), spec.path.stat().st_size, spec, role)


def open_npz(spec: Spec, role: Role) -> Source:
    """Takes the array that is asked for, else the one named after the role, else the only one."""
    try:
        with zipfile.ZipFile(spec.path) as archive:
            members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
    except zipfile.BadZipFile:
        raise ValueError("the archive is truncated or damaged") from None
    arrays = {each.filename.removesuffix(".npy"): each for each in members}
    if not arrays:
        raise ValueError("this ZIP archive holds no .npy arrays; save a spreadsheet as CSV")
    member = arrays.get(spec.dataset.removesuffix(".npy") or role)
    if not member and spec.dataset:
        raise ValueError(f"there is no array {spec.dataset!r}, only {', '.join(arrays)}")
    if not member and len(arrays) > 1:
        raise ValueError(f"name one of its arrays, as in FILE:NAME: {', '.join(arrays)}")
    chosen = member or members[0]

    @contextlib.contextmanager
    def opener() -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(spec.path) as archive, archive.open(chosen) as file:
            yield file

    return _npy_source(opener, chosen.file_size, spec, role)


def open_his(spec: Spec, role: Role) -> Source:
    """PerkinElmer's, Varex's and Elekta's: two headers, then the frames."""
    with spec.path.open("rb") as file:
        header = file.read(_HIS_HEADER.size)
    if len(header) < _HIS_HEADER.size:
        raise ValueError("the file is truncated")
    skipped, left, top, right, bottom, count, number_type = _HIS_HEADER.unpack(header)
    if number_type not in _HIS_TYPES:
        raise ValueError(f"the .his number type is {number_type}, expected 2, 4, 12, 32 or 40")
    layout = make_layout((count, bottom - top + 1, right - left + 1), spec, "tyx")
    dtype = np.dtype(_HIS_TYPES[number_type])
    return stored_in(spec, len(header) + skipped, dtype, layout).source(role)


def open_raw(spec: Spec, role: Role) -> Source:
    assert spec.size
    assert spec.type is not None
    frame_bytes = math.prod(spec.size) * spec.type.itemsize
    left = max(spec.path.stat().st_size - spec.skip, 0)
    if not left or left % frame_bytes:
        raise ValueError(
            f"a frame takes {frame_bytes} bytes, but the file has {left} after skip={spec.skip}: "
            "it is truncated, or size, type or skip is wrong"
        )
    layout = make_layout((left // frame_bytes, *spec.size), spec, "tyx")
    return stored_in(spec, spec.skip, spec.type, layout).source(role)
