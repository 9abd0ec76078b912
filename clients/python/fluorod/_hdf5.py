"""The frames in HDF5 files: recordings, and what other software writes."""

import contextlib
import functools
import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fluorod._message import Pixels
from fluorod._source import (
    Image,
    Settings,
    Source,
    check_version,
    count_frames,
    optional_module,
    resent,
)

_CHUNK_CACHE_BYTES = 256 << 20  # so that a chunk of several frames is unpacked once
_ROWS = 1024  # of a column, read at a time
_USUAL_PLACES = ("/entry/data", "/exchange/data")
_NUMBERED = re.compile(r"data_[0-9]{6}")  # the links in a DECTRIS master file
_ENTRY = re.compile(r"entry(_[0-9]+)?")  # users may add other things to a recording


def _h5py() -> Any:
    with contextlib.suppress(ImportError):
        import hdf5plugin  # noqa: F401  (registers the filters)
    return optional_module("h5py", "hdf5")


def _open(path: Path) -> Any:
    return _h5py().File(path, "r", rdcc_nbytes=_CHUNK_CACHE_BYTES)


def _text(value: object) -> str:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _member(group: Any, name: str) -> Any:
    if (node := group.get(name)) is not None:
        return node
    place = posixpath.join(group.name, name)
    if target := getattr(group.get(name, getlink=True), "filename", None):
        raise ValueError(f"{place} links to {target}, which is missing or lacks it")
    raise ValueError(f"there is no {place}")


def _is_stack(node: Any) -> bool:
    return isinstance(node, _h5py().Dataset) and node.ndim >= 2 and node.dtype.kind in "biuf"


def _named_stacks(group: Any) -> list[str]:
    """The stacks that a group names as its own, relative to it."""
    if numbered := sorted(filter(_NUMBERED.fullmatch, group)):
        # A master file also links to files that an acquisition cut short never wrote.
        while len(numbered) > 1 and group.get(numbered[-1]) is None:
            numbered.pop()
        return numbered
    for name in map(_text, (group.attrs.get("signal"), group.attrs.get("default"), "data")):
        if group.get(name, getlink=True) is None:
            continue
        node = _member(group, name)
        if _is_stack(node):
            return [name]
        if isinstance(node, _h5py().Group) and node != group and (inner := _named_stacks(node)):
            return [f"{name}/{each}" for each in inner]
    return []


def _search(group: Any) -> list[str]:
    found: dict[Any, str] = {}  # by dataset, since NeXus links one to several places

    def look(name: str, _: object) -> None:
        if _is_stack(node := group.get(name)):
            found.setdefault(node, name)

    group.visititems_links(look)
    names = [name for node, name in found.items() if node.ndim > 2] or list(found.values())
    if len(names) != 1:
        choice = ", ".join(posixpath.join(group.name, name) for name in names[:8])
        raise ValueError(
            f"several datasets may hold the frames; name one as FILE:/PATH: {choice}"
            if names
            else f"there is no image in {group.name}"
        )
    return names


def _find_stacks(file: Any, place: str | None) -> list[str]:
    for candidate in [place] if place else ["/", *filter(file.__contains__, _USUAL_PLACES)]:
        node = _member(file, candidate)
        if not isinstance(node, _h5py().Group):
            return [candidate]
        if names := _named_stacks(node):
            return [posixpath.join(candidate, name) for name in names]
    return [posixpath.join(place or "/", name) for name in _search(file[place or "/"])]


def _count(stack: Any) -> int:
    if not _is_stack(stack):
        raise ValueError(f"{stack.name} is no image or stack of images")
    count = count_frames(stack.shape)
    filters = stack.id.get_create_plist()
    for index in range(filters.get_nfilters()):
        if not _h5py().h5z.filter_avail(number := filters.get_filter(index)[0]):
            raise ValueError(
                f"{stack.name} needs the filter {number}; hdf5plugin, of the package's extra "
                "[hdf5], has the usual ones"
            )
    return count


def _frames(stack: Any) -> Iterator[Pixels]:
    return (stack[index] for index in np.ndindex(stack.shape[:-2]))


def _rows(column: Any) -> Iterator[Any]:
    for first in range(0, len(column), _ROWS):
        yield from column[first : first + _ROWS].tolist()


def _entries(file: Any, track: str) -> list[Any]:
    names = sorted(filter(_ENTRY.fullmatch, file), key=lambda name: (len(name), name))
    return [file[name] for name in names if f"{track}/data" in file[name]]


def _read_bytes(group: Any, name: str) -> bytes:
    return bytes(group[name][()].tobytes())


def _entry_images(entry: Any, track: str) -> Iterator[Image]:
    stack, frames, table = entry[track]["data"], entry["frames"], entry["settings"]
    if not len(stack):
        return
    settings = {
        generation: Settings(
            json.loads(description),
            name.decode(),
            functools.partial(_read_bytes, entry["calibration"], name),
        )
        for generation, description, name in zip(
            *(_rows(table[key]) for key in ("generation", "description", "calibration")),
            strict=False,
        )
    }
    raw = track == "raw"
    columns = "received_ns", "raw_header" if raw else "header", "generation"
    for pixels, received_ns, header, generation in zip(
        _frames(stack), *(_rows(frames[key]) for key in columns), strict=False
    ):
        yield Image(pixels, received_ns / 1e9, resent(header, raw), settings=settings[generation])


def _recorded_images(path: Path, track: str, count: int) -> Iterator[Image]:
    """No more than were counted, since a recording may still be growing."""
    with _open(path) as file:
        sent, ends = 0, set[int]()
        for entry in _entries(file, track):
            ends.update(sent + position for position in entry["ends"].get("position", ()))
            for image in _entry_images(entry, track):
                if sent == count:
                    return
                image.after_end = sent in ends
                yield image
                sent += 1


def _open_recording(path: Path, file: Any, results: bool) -> Source:
    check_version(int(file.attrs["format_version"]))
    if results and "data" not in file["entry"]:
        raise ValueError("the recording has only raw frames")
    track = "raw" if "raw" in file["entry"] and not results else "data"
    count = sum(_count(entry[track]["data"]) for entry in _entries(file, track))
    images = functools.partial(_recorded_images, path, track, count)
    return Source(count, images, is_timed=True, has_settings=track == "raw")


def open_hdf5(path: Path, place: str | None, results: bool) -> Source:
    """`place` is a dataset, or a group to search."""
    with _open(path) as file:
        if not place and _text(file.attrs.get("format")) == "fluorod recording":
            return _open_recording(path, file, results)
        names = _find_stacks(file, place)
        count = sum(_count(_member(file, name)) for name in names)

    def images() -> Iterator[Image]:
        with _open(path) as file:
            for name in names:
                yield from map(Image, _frames(file[name]))

    return Source(count, images)
