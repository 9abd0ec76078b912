"""Finds the files for `fluorod-client`, and opens each as its format needs."""

import dataclasses
import functools
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from fluorod._arrays import HIS_MAGIC, open_his, open_npz, open_raw
from fluorod._dicom import is_dicom, open_dicom
from fluorod._fabio import FABIO_SUFFIXES, has_fabio_magic, open_fabio
from fluorod._folders import files_in
from fluorod._hdf5 import open_hdf5
from fluorod._message import Pixels, is_pixel_type
from fluorod._mrc import MRC_SUFFIXES, open_mrc
from fluorod._pillow import has_picture_magic, open_picture
from fluorod._source import Image, Role, Source, all_ones, naming_in_errors
from fluorod._spec import Spec, parse_spec
from fluorod._spool import open_npy_or_spool
from fluorod._tiff import TIFF_SUFFIXES, open_tiff

Name = str | os.PathLike[str] | Spec
Opener = Callable[[Spec, Role], Source]

HDF5_SUFFIXES = (".h5", ".hdf5", ".nxs")
_SUFFIXES = (
    *(*TIFF_SUFFIXES, *HDF5_SUFFIXES, *FABIO_SUFFIXES, *MRC_SUFFIXES),
    *(".hdf", ".nx", ".npy", ".npz", ".his", ".png", ".pgm", ".dcm"),
)
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_MAGICS: dict[tuple[bytes, ...], Opener] = {
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): open_tiff,
    (b"\x93NUMPY",): open_npy_or_spool,
    (b"PK\3\4", b"PK\5\6"): open_npz,
    (HIS_MAGIC,): open_his,
}


def list_files(names: Iterable[Name]) -> list[Spec]:
    """Opens up folders, whose options then hold for each of their files."""
    specs: list[Spec] = []
    for name in names:
        with naming_in_errors(name):
            spec = parse_spec(name)
            if not spec.path.is_dir():
                specs.append(spec)
                continue
            paths = files_in(spec.path, _SUFFIXES if spec.type is None else None)
        specs += [dataclasses.replace(spec, path=path) for path in paths]
    return specs


def _is_hdf5(path: Path) -> bool:
    """It may start after a user block, as in MATLAB's files."""
    with path.open("rb") as file:
        offset = 0
        while magic := os.pread(file.fileno(), len(_HDF5_MAGIC), offset):
            if magic == _HDF5_MAGIC:
                return True
            offset = 2 * offset or 512
    return path.suffix.lower() in HDF5_SUFFIXES


def recognise(spec: Spec) -> Opener | None:
    """Returns None for a file in no format of images."""
    if not stat.S_ISREG(spec.path.stat().st_mode):
        raise ValueError("this is a pipe, a device or a directory, expected a regular file")
    if spec.type is not None:
        return open_raw
    if is_dicom(spec.path):  # first, since its preamble may be a TIFF header
        return open_dicom
    with spec.path.open("rb") as file:
        start = file.read(1024)
    for magics, opener in _MAGICS.items():
        if start.startswith(magics):
            return opener
    if _is_hdf5(spec.path):
        return open_hdf5
    if has_picture_magic(start):
        return open_picture
    if spec.path.suffix.lower() in MRC_SUFFIXES:
        return open_mrc
    is_fabio = has_fabio_magic(start) or spec.path.suffix.lower() in FABIO_SUFFIXES
    return open_fabio if is_fabio else None


def _check_options(spec: Spec, opener: Opener, role: Role) -> None:
    """Refuses those that would be ignored, since the user expects something of them."""
    if spec.dataset and opener not in (open_hdf5, open_npz):
        raise ValueError("only HDF5 and .npz files hold named arrays")
    if spec.axes and opener not in (open_hdf5, open_npy_or_spool, open_npz, open_his, open_raw):
        raise ValueError("axes is for HDF5, .npy, .npz, .his and raw files")
    if (spec.key is not None or spec.gaps) and opener is not open_hdf5:
        raise ValueError("key and gaps are for HDF5 files")
    if (spec.invert or spec.bits) and role != "map":
        raise ValueError("invert and bits are for defects and masks")


def _checked(source: Source, spec: Spec, first: int) -> Iterator[Image]:
    with naming_in_errors(spec):
        count = first
        for image in source.images_from(first):
            height, width = image.pixels.shape
            if spec.size not in (None, (height, width)) and spec.type is None:
                raise ValueError(f"it is {width} x {height} (width x height), unlike its size")
            count += 1
            yield image
        if count < source.count:
            raise ValueError(f"the file is truncated: it has {count} of its {source.count} frames")


def open_stored(spec: Spec, role: Role) -> Source:
    """Its images have the types of the file."""
    with naming_in_errors(spec):
        if not (opener := recognise(spec)):
            raise ValueError(
                "it is no TIFF, .npy, HDF5 or DICOM file, nor in another known format of images. "
                "If it is raw pixels, add their form, as in FILE,size=2048x2048,type=uint16"
            )
        _check_options(spec, opener, role)
        source = opener(spec, role)
        if not source.count:
            raise ValueError("it holds no frame")
        if source.are_pairs:
            return source
        if spec.base or spec.order or spec.encoding:
            raise ValueError("base, order and encoding are for lists, and this is an image")
    seek = functools.partial(_checked, source, spec)
    return dataclasses.replace(source, images=lambda: seek(0), seek=seek)


def needs_python(spec: Spec, role: Role) -> bool:
    """Whether it is a reference that the daemon could not read by itself."""
    try:
        opener = recognise(spec)
        if opener is open_hdf5:
            return open_hdf5(spec, role).needs_python
    except (OSError, ValueError):
        return False  # the daemon says what is wrong, and needs no h5py
    return opener in (open_dicom, open_fabio, open_mrc, open_picture)


def _sendable(image: Pixels) -> Pixels:
    """Narrows the types that the daemon lacks, such as NumPy's defaults."""
    if is_pixel_type(image.dtype):
        return image
    if image.dtype.kind == "f":
        return image.astype(np.float32)
    if image.dtype.kind not in "biu":
        raise ValueError(f"the dtype is {image.dtype}, expected real numbers")
    for dtype in np.int32, np.uint32:
        if np.array_equal(narrow := image.astype(dtype), image):
            return narrow
    raise ValueError(f"its values, {image.min()} to {image.max()}, do not fit 32 bits")


def _converted(source: Source, spec: Spec, convert: Callable[[Pixels], Pixels]) -> Source:
    def seek(first: int) -> Iterator[Image]:
        for image in source.images_from(first):
            with naming_in_errors(spec):
                stored, image.pixels = image.pixels, convert(image.pixels)
            if image.has_markers and image.pixels.dtype != stored.dtype:
                image.pixels[stored == all_ones(stored.dtype)] = all_ones(image.pixels.dtype)
            yield image

    return dataclasses.replace(source, images=lambda: seek(0), seek=seek)


def open_alike(wanted: list[tuple[Spec, Role]], as_floats: bool = False) -> list[Source]:
    """Their images can be sent. If any is rescaled all are float32, to be of one type."""
    sources = [open_stored(spec, role) for spec, role in wanted]
    as_floats |= any(source.is_rescaled for source in sources)

    def convert(pixels: Pixels) -> Pixels:
        return pixels.astype(np.float32, copy=False) if as_floats else _sendable(pixels)

    return [
        _converted(each, spec, convert) for each, (spec, _) in zip(sources, wanted, strict=True)
    ]


def open_sources(specs: list[Spec], role: Role = "frames") -> list[Source]:
    return open_alike([(spec, role) for spec in specs])
