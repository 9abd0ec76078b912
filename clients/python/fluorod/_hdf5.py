"""The frames of an HDF5 file, once _nexus.py has said where they are."""

import dataclasses
import itertools
import math
import posixpath
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from fluorod._hdf5_objects import is_array, member, open_file
from fluorod._hdf5_recording import is_recording, open_recording
from fluorod._hdf5_written import Storage
from fluorod._layout import Index, Layout, make_layout
from fluorod._message import Pixels
from fluorod._nexus import Scan, find_scan, name_axes, own_references, read_keys, role_by_name
from fluorod._nexus_facts import read_facts, read_pixel_mm
from fluorod._source import IMAGE_KEYS, Image, Role, Source, all_ones, count_frames
from fluorod._spec import ALL_KEYS, Spec

_BATCH_BYTES = 4 << 20
_LARGEST_BATCH_BYTES = 256 << 20  # so that a chunk of several frames is unpacked once
_NEXUS_BAD_BITS = 0xFFFF  # in a pixel_mask, the upper bits only tag pixels that are good
# Deflate, shuffle, Fletcher-32, N-bit, scale-offset and bitshuffle.
_FILTERS_OF_THE_DAEMON = {1, 2, 3, 5, 6, 32008}
_Item = TypeVar("_Item")


@dataclasses.dataclass
class _Part:
    """One dataset."""

    name: str
    layout: Layout
    marks_ones: bool
    keys: Pixels | None = None
    wanted_key: int | None = None
    at_once: int = 1  # frames to read

    def select(self, for_each_frame: Iterable[_Item]) -> Iterator[_Item]:
        if self.keys is None or self.wanted_key is None:
            return iter(for_each_frame)
        return itertools.compress(for_each_frame, self.keys == self.wanted_key)

    def wanted(self) -> Iterator[int]:
        return self.select(range(self.layout.frames))

    def count(self) -> int:
        if self.keys is None or self.wanted_key is None:
            return self.layout.frames
        return int(np.count_nonzero(self.keys == self.wanted_key))


def _find_parts(file: Any, scan: Scan, spec: Spec) -> list[_Part]:
    parts, frames = [], 0
    for name in scan.names:
        # A master file may link to more files than its series needed.
        if 0 < scan.announced <= frames and file.get(name) is None:
            break
        if not is_array(dataset := member(file, name)):
            raise ValueError(f"{name} is no image or stack of images")
        layout = make_layout(dataset.shape, spec, *name_axes(file, name))
        parts.append(_Part(name, layout, scan.is_dectris or "invalid" in dataset.attrs))
        frames += layout.frames
    if frames < scan.announced:
        raise ValueError(
            f"it announces {scan.announced} frames, and has {frames}; was the scan cut short?"
        )
    return parts


def _deal_keys(file: Any, parts: list[_Part], spec: Spec, role: Role) -> Pixels | None:
    name, counts = parts[0].name, [part.layout.frames for part in parts]
    by_role = role not in ("gain", "map") and not role_by_name(name)
    if spec.key == ALL_KEYS or (spec.key is None and not by_role):
        return None
    if (keys := read_keys(file, name, sum(counts))) is None:
        if spec.key is not None:
            raise ValueError(f"{name} has no image_key")
        return None

    wanted = IMAGE_KEYS.get(role) if spec.key is None else spec.key
    if wanted is not None and wanted not in keys:
        noun = role.removesuffix("s") if spec.key is None else "asked"
        raise ValueError(f"image_key marks no frame as {noun} ({wanted})")
    for part, own in zip(parts, np.split(keys, np.cumsum(counts)[:-1]), strict=True):
        part.keys, part.wanted_key = own, wanted
    return keys


def _boxes(part: _Part) -> Iterator[list[range]]:
    for index in part.layout.indices(part.wanted()):
        places = zip(index, part.layout.shape, strict=True)
        yield [range(at, at + 1) if isinstance(at, int) else range(size) for at, size in places]


def _check_mapped(dataset: Any, storage: Storage, part: _Part, spec: Spec) -> None:
    """Gaps between modules pass if the file fills them with a marker, or the user says so."""
    is_all_ones = bool(dataset.fillvalue == all_ones(dataset.dtype))
    part.marks_ones |= is_all_ones
    if storage.count_mapped([range(size) for size in dataset.shape]) == dataset.size:
        return
    counts = {storage.count_mapped(box) for box in _boxes(part)}
    if 0 in counts or len(counts) > 1:
        raise ValueError("a frame, or a part that other frames have, is mapped to no source")
    may_have_gaps = spec.gaps or is_all_ones or np.isnan(dataset.fillvalue)
    if counts != {math.prod(part.layout.image_shape)} and not may_have_gaps:
        raise ValueError(
            "some pixels are mapped to no source; if those are gaps between modules, add ',gaps' "
            "and mask them"
        )


def _check_part(dataset: Any, part: _Part, spec: Spec, may_be_blank: bool) -> Storage:
    storage, layout = Storage(dataset), part.layout
    if storage.mapped is not None:
        _check_mapped(dataset, storage, part, spec)
    elif not may_be_blank:
        for box in _boxes(part):
            storage.check_written(box)

    if layout.frame_axes:
        frame_bytes = math.prod(layout.image_shape) * dataset.dtype.itemsize
        depth = storage.chunks[layout.frame_axes[-1]] if storage.chunks else 1
        whole_chunks = max(_BATCH_BYTES // frame_bytes // depth, 1) * depth
        part.at_once = max(min(whole_chunks, _LARGEST_BATCH_BYTES // frame_bytes), 1)
    return storage


def _frames(dataset: Any, part: _Part, skipped: int) -> Iterator[Pixels]:
    """Reads neighbours along the last axis of frames together."""
    layout = part.layout
    if not layout.frame_axes:
        pixels = dataset[next(layout.indices([0]))]
        yield pixels if layout.y < layout.x else pixels.T
        return

    axis = layout.frame_axes[-1]
    kept = sorted((axis, layout.y, layout.x))
    order = [kept.index(each) for each in (axis, layout.y, layout.x)]

    def batch_of(pair: tuple[int, int]) -> tuple[int, ...]:
        outer, inner = divmod(pair[1], layout.shape[axis])
        return pair[1] - pair[0], outer, inner // part.at_once

    wanted = itertools.islice(part.wanted(), skipped, None)
    for _, batch in itertools.groupby(enumerate(wanted), batch_of):
        numbers = [number for _, number in batch]
        first, start = next(layout.indices(numbers)), numbers[0] % layout.shape[axis]
        index: Index = (*first[:axis], slice(start, start + len(numbers)), *first[axis + 1 :])
        yield from dataset[index].transpose(order)


def _images(spec: Spec, parts: list[_Part], first: int) -> Iterator[Image]:
    with open_file(spec.path) as file:
        for part in parts:
            skipped, first = first, max(first - part.count(), 0)
            if skipped >= part.count():
                continue
            facts = part.select(enumerate(read_facts(file, part.name, part.layout.frames)))
            facts = itertools.islice(facts, skipped, None)
            frames = _frames(file[part.name], part, skipped)
            for (number, (time_s, meta)), pixels in zip(facts, frames, strict=True):
                key = None if part.keys is None else int(part.keys[number])
                yield Image(pixels, time_s, key=key, meta=meta, marks_ones=part.marks_ones)


def _references(file: Any, spec: Spec, name: str, keys: Pixels | None) -> dict[str, Spec]:
    if keys is not None:
        own = dataclasses.replace(spec, key=None)
        return {role: own for role in ("dark", "flat") if IMAGE_KEYS[role] in keys}
    places = {} if role_by_name(name) else own_references(file, name)
    return {
        role: dataclasses.replace(spec, dataset=place, suffix=f":{place}", key=None)
        for role, place in places.items()
    }


def open_hdf5(spec: Spec, role: Role) -> Source:
    with open_file(spec.path) as file:
        if not spec.dataset and is_recording(file):
            return open_recording(spec.path, file, role == "results")
        parts = _find_parts(file, find_scan(file, spec.dataset, role), spec)
        name, shape = parts[0].name, parts[0].layout.shape
        are_pairs = role == "map" and len(shape) == 2 and 2 in shape
        for part in [] if are_pairs else parts:
            count_frames(part.layout)
        keys = _deal_keys(file, parts, spec, role)

        parts, filters = [part for part in parts if part.count()], set[int]()
        for part in parts:
            try:
                # A map is often written only where it marks something.
                may_be_blank = role == "map" and not are_pairs
                filters |= _check_part(file[part.name], part, spec, may_be_blank).filters
            except ValueError as error:
                raise ValueError(f"{part.name}: {error}") from None
        references = _references(file, spec, name, keys) if role == "projections" else {}
        pixel_mm = read_pixel_mm(file, name)

    return Source(
        sum(part.count() for part in parts),
        lambda: _images(spec, parts, 0),
        seek=lambda first: _images(spec, parts, first),
        are_pairs=are_pairs,
        bad_bits=_NEXUS_BAD_BITS if posixpath.basename(name) == "pixel_mask" else 0,
        needs_python=not filters <= _FILTERS_OF_THE_DAEMON,
        references=references,
        pixel_mm=pixel_mm,
    )
