"""The frames, headers and settings in the daemon's HDF5 recordings."""

import functools
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fluorod._hdf5_objects import filters_of, open_file, text_of
from fluorod._message import decode
from fluorod._nexus_facts import read_pixel_mm
from fluorod._source import Image, Settings, Source, check_version, resent

_ROWS = 1024  # of a column, read at a time
_ENTRY = re.compile(r"entry(_[0-9]+)?")  # users may add other things to a recording


def is_recording(file: Any) -> bool:
    return text_of(file.attrs.get("format")) == "fluorod recording"


def _count(stack: Any) -> int:
    filters_of(stack)
    return len(stack)


def _rows(column: Any) -> Iterator[Any]:
    for first in range(0, len(column), _ROWS):
        yield from column[first : first + _ROWS].tolist()


def _entries(file: Any, track: str) -> list[Any]:
    names = sorted(filter(_ENTRY.fullmatch, file), key=lambda name: (len(name), name))
    return [file[name] for name in names if f"{track}/data" in file[name]]


def _read_bytes(group: Any, name: str) -> bytes:
    return bytes(group[name][()].tobytes())


def _settings_rows(entry: Any, frames: Any) -> Iterator[int]:
    """For each frame. Files of 0.1.0 have one row for each generation, and no column for this."""
    if "settings" in frames:
        return _rows(frames["settings"])
    rows = {generation: row for row, generation in enumerate(_rows(entry["settings/generation"]))}
    return (rows[generation] for generation in _rows(frames["generation"]))


def _prefix(entry: Any, track: str) -> str:
    """Beside sums, the raw frames have a table and positions of their own."""
    return "raw_" if track == "raw" and "raw_frames" in entry else ""


def _entry_images(entry: Any, track: str, first: int) -> Iterator[Image]:
    stack, table = entry[track]["data"], entry["settings"]
    frames = entry[_prefix(entry, track) + "frames"]
    if first >= len(stack):
        return
    settings = [
        Settings(
            json.loads(description),
            name.decode(),
            functools.partial(_read_bytes, entry["calibration"], name),
        )
        for description, name in zip(
            _rows(table["description"]), _rows(table["calibration"]), strict=False
        )
    ]
    raw = track == "raw"
    columns = (_rows(frames[key]) for key in ("received_ns", "raw_header" if raw else "header"))
    of_results = _rows(frames["header"]) if raw else itertools.repeat("{}")
    memories = _rows(frames["remembered"]) if "remembered" in frames else itertools.repeat(None)
    in_settings = _settings_rows(entry, frames)
    rows = zip(range(len(stack)), *columns, of_results, memories, in_settings, strict=False)
    for index, received_ns, header, of_result, memory, row in itertools.islice(rows, first, None):
        image = Image(stack[index], received_ns / 1e9, resent(header, raw), settings=settings[row])
        image.stats, image.remembered = decode(of_result).get("stats", {}), memory
        yield image


def _recorded_images(path: Path, track: str, count: int, first: int = 0) -> Iterator[Image]:
    """No more than were counted, since a recording may still be growing."""
    with open_file(path) as file:
        sent, ends = 0, set[int]()
        for entry in _entries(file, track):
            positions = entry["ends"].get(_prefix(entry, track) + "position", ())
            ends.update(sent + position for position in positions)
            skipped = min(max(first - sent, 0), len(entry[track]["data"]))
            sent += skipped
            for image in _entry_images(entry, track, skipped):
                if sent >= count:
                    return
                image.after_end = sent in ends
                yield image
                sent += 1


def _modes(file: Any) -> frozenset[str]:
    columns = (entry["settings"].get("description", ()) for entry in _entries(file, "raw"))
    modes = (json.loads(each).get("mode") for column in columns for each in _rows(column))
    return frozenset(filter(None, modes))


def _pixel_mm(file: Any, track: str) -> float | None:
    """Beside results the size is theirs, and that of raw frames only if they are as large."""
    results, wanted = (file.get(f"entry/{each}/data") for each in ("data", track))
    if results is not None and wanted is not None and results.shape[1:] != wanted.shape[1:]:
        return None
    return read_pixel_mm(file, f"/entry/{track}/data")


def open_recording(path: Path, file: Any, results: bool) -> Source:
    check_version("HDF5", int(file.attrs["format_version"]))
    if results and "data" not in file["entry"]:
        raise ValueError("the recording has only raw frames")
    track = "raw" if "raw" in file["entry"] and not results else "data"
    count = sum(_count(entry[track]["data"]) for entry in _entries(file, track))
    images = functools.partial(_recorded_images, path, track, count)
    return Source(
        count,
        images,
        seek=images,
        is_timed=True,
        has_settings=track == "raw",
        modes=_modes(file),
        has_results=track == "raw" and "data" in file["entry"],
        lacks_raw="raw" not in file["entry"],
        pixel_mm=_pixel_mm(file, track),
    )
