"""Frames as a NeXus file, and a scan as NXtomo."""

import contextlib
import datetime
import itertools
import json
import math
import os
from array import array
from pathlib import Path
from typing import Any

import numpy as np

from fluorod._hdf5_objects import h5py
from fluorod._message import Header, Pixels, describe, packed
from fluorod._nexus_facts import FRAMES_FORMAT
from fluorod._source import naming_in_errors
from fluorod._spool import Spool
from fluorod._writer import (
    Annotations,
    Writer,
    check_alike,
    draft_for,
    meta_number,
    put_in_place,
    sync_file,
)

"""reference: formats NXtomo and plain HDF5

[`fluorod-client`](client-command.md#convert) writes a name that ends in `.nx` as NXtomo, which
tomography programs read. A `.h5` file from `convert` or `receive` has the same layout without the
`definition`. It has keys and angles only if some are known, and it is no recording: it has no
settings. All frames must have one shape and type, and their pixels are stored unchanged.

| Path in `/entry` | Contents |
|---|---|
| `instrument/detector/data` | The frames, with one chunk each. The attribute `invalid` is the value of pixels without data, if there can be any. |
| `instrument/detector/image_key` | For each frame: 0 for a projection, 1 for a flat, 2 for a dark, 3 for one to ignore. It is the frame's `meta.image_key`, or its key in a scan that was read, or else 0. |
| `instrument/detector/x_pixel_size`, `y_pixel_size` | In mm, if known. |
| `sample/rotation_angle` | For each frame, in degrees. |
| `data/` | Links to the frames, keys and angles. |
| `frames/header` | Each frame's header, as JSON. |

The angles come from the first of these that is given:

1. `--angles FILE`: text with one number on each line, for each projection or for each frame.
2. `--angle-step DEGREES`: the first projection is at 0.
3. The frames' `meta.angle_deg`, or the `rotation_angle` or `theta` of a scan that was read.

A dark or flat without an angle gets that of the projection before it, or of the first. A projection
without one gets NaN, and the command warns.
"""  # noqa: E501

_PROJECTION = 0
_KEYS = (0, 1, 2, 3)
_NXTOMO_VERSION = 1.4  # of the ESRF's layout, which its programs choose their paths by
_HEADERS_IN_CHUNK = 256
# Room for all that finishing the file adds: so much, and so much more for each frame.
_SPARE_BYTES, _SPARE_BYTES_PER_FRAME = 256 << 10, 32


def _group(parent: Any, name: str, nexus_class: str) -> Any:
    group = parent.create_group(name)
    group.attrs["NX_class"] = nexus_class
    return group


def _link(dataset: Any, group: Any) -> None:
    dataset.attrs["target"] = dataset.name
    group[dataset.name.rpartition("/")[2]] = dataset


def _now() -> str:
    return datetime.datetime.now().astimezone().isoformat()


def _image_key(header: Header, number: int) -> float:
    if not (math.isnan(key := meta_number(header, "image_key")) or key in _KEYS):
        raise ValueError(f"the image_key of frame {number} is {key:g}, expected 0, 1, 2 or 3")
    return key


class NexusStack(Writer):
    _is_tomo = False

    def __init__(self, path: Path, force: bool, annotations: Annotations) -> None:
        super().__init__(path, force, annotations)
        self._h5py = h5py()
        self._draft = draft_for(path)
        self._file: Any = None
        self._keys, self._angles_deg = array("d"), array("d")

    def _reserve(self, size: int) -> None:
        """libhdf5 does not survive a write that fails, so a full disk must show before."""
        end = self._file.id.get_filesize() if self._file else 0
        spare = _SPARE_BYTES + _SPARE_BYTES_PER_FRAME * len(self._keys)
        with self._draft.open("ab") as file:
            os.posix_fallocate(file.fileno(), end, size + spare)

    def _create(self, like: Pixels) -> None:
        self._form = describe(like)
        file = self._file = self._h5py.File(self._draft, "w")
        file.attrs.update(default="entry", format=FRAMES_FORMAT, file_time=_now())
        entry = _group(file, "entry", "NXentry")
        entry.attrs["default"] = "data"
        entry["title"] = _group(entry, "sample", "NXsample")["name"] = self._path.stem.encode(
            errors="replace"
        ).decode()
        detector = _group(_group(entry, "instrument", "NXinstrument"), "detector", "NXdetector")
        self._stack = detector.create_dataset(
            "data",
            (0, *like.shape),
            like.dtype,
            maxshape=(None, *like.shape),
            chunks=(1, *like.shape),
        )
        self._stack.attrs["interpretation"] = "image"
        _link(self._stack, _group(entry, "data", "NXdata"))
        entry["data"].attrs["signal"] = "data"
        self._header_column = _group(entry, "frames", "NXcollection").create_dataset(
            "header", (0,), self._h5py.string_dtype(), maxshape=(None,), chunks=(_HEADERS_IN_CHUNK,)
        )
        if self._annotations.pixel_mm:
            for name in "x_pixel_size", "y_pixel_size":
                detector[name] = self._annotations.pixel_mm
                detector[name].attrs["units"] = "mm"

    def add(self, pixels: Pixels, header: Header) -> None:
        pixels, count = packed(pixels), len(self._keys)
        if self._file:
            check_alike(self._path, self._form, pixels)
        key, text = _image_key(header, count), json.dumps(header)
        with naming_in_errors(self._path.name):
            self._reserve(pixels.nbytes + 2 * len(text))
            if not self._file:
                self._create(pixels)
            if "invalid" in header and "invalid" not in self._stack.attrs:
                self._stack.attrs["invalid"] = pixels.dtype.type(header["invalid"])
            self._stack.resize(count + 1, 0)
            self._stack.id.write_direct_chunk((count, 0, 0), pixels.data.cast("B"))
            self._header_column.resize(count + 1, 0)
            self._header_column[count] = text
        self._angles_deg.append(meta_number(header, "angle_deg"))
        self._keys.append(key)

    def _angles(self, is_projection: Pixels) -> Pixels:
        given, step = self._annotations.angles_deg, self._annotations.angle_step_deg
        frames, projections = len(is_projection), np.flatnonzero(is_projection)
        if given is not None and len(given) == frames:
            return np.array(given, float)
        angles = np.array(self._angles_deg[:frames])
        if step is not None or (given is not None and len(given) == len(projections)):
            angles[:] = np.nan
            angles[projections] = given if step is None else step * np.arange(len(projections))
        if len(projections):
            before = projections[np.maximum(np.cumsum(is_projection) - 1, 0)]
            angles = np.where(np.isnan(angles), angles[before], angles)
        return angles

    def _describe_scan(self, keys: Pixels, angles: Pixels) -> None:
        entry = self._file["entry"]
        if self._is_tomo:
            entry["definition"] = "NXtomo"
            entry.attrs.update(definition="NXtomo", version=_NXTOMO_VERSION)
            _group(entry["instrument"], "source", "NXsource")["probe"] = "x-ray"
        if self._is_tomo or not np.isnan(self._keys).all():
            for name in "image_key", "image_key_control":  # the ESRF's programs read the second
                _link(entry["instrument/detector"].create_dataset(name, data=keys), entry["data"])
        if self._is_tomo or not np.isnan(angles).all():
            dataset = entry["sample"].create_dataset("rotation_angle", data=angles)
            dataset.attrs["units"] = "degree"
            _link(dataset, entry["data"])

    def finish(self) -> list[str]:
        """Raises ValueError for a list of angles that does not fit, but only with the file made."""
        if not self._keys:
            return []
        keys = np.nan_to_num(self._keys, nan=_PROJECTION).astype(np.int32)
        is_projection = keys == _PROJECTION
        angles, projections = self._angles(is_projection), np.count_nonzero(is_projection)
        with naming_in_errors(self._path.name):
            self._describe_scan(keys, angles)
            self._file.flush()
            size = self._file.id.get_filesize()
            self._file.close()
            os.truncate(self._draft, size)
            sync_file(self._draft)
        put_in_place(self._draft, self._path, self._force)

        given = self._annotations.angles_deg
        if given is not None and len(given) not in (len(keys), projections):
            raise ValueError(
                f"--angles has {len(given)} numbers, expected one for each of the {projections} "
                f"projections, or for each of the {len(keys)} frames"
            )
        if self._is_tomo and (unknown := np.count_nonzero(np.isnan(angles[is_projection]))):
            return [f"{unknown} projection(s) have NaN for an angle; give --angles or --angle-step"]
        return []

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._draft.unlink(missing_ok=True)


class TomoScan(NexusStack):
    _is_tomo = True


class SpooledNexus(Writer):
    """For frames that cannot be had again. A kill while libhdf5 splits a node of its index would
    cost frames that were written long before, so it gets them only at the end."""

    def __init__(
        self, kind: type[NexusStack], path: Path, force: bool, annotations: Annotations
    ) -> None:
        super().__init__(path, force, annotations)
        self._stack, self._spool = kind(path, force, annotations), Spool(path, force, annotations)
        self.unfinished = self._spool.path
        self._count = 0

    def add(self, pixels: Pixels, header: Header) -> None:
        _image_key(header, self._count)
        self._spool.add(pixels, header)
        self._count += 1

    def finish(self) -> list[str]:
        if not self._count:
            return []
        for pixels, header in itertools.islice(self._spool.frames(), self._count):
            self._stack.add(pixels, header)
        warnings = self._stack.finish()
        self._spool.close(keep=False)
        return warnings

    def close(self) -> None:
        with contextlib.closing(self._spool):
            self._stack.close()
