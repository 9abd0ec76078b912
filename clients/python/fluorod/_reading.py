"""Finds the files for `fluorod-client`, and opens each as its format needs."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fluorod._dicom import is_dicom, open_dicom, place_in_study
from fluorod._hdf5 import open_hdf5
from fluorod._message import Pixels, is_pixel_type
from fluorod._source import Image, Source, count_frames
from fluorod._tiff import TIFF_SUFFIXES, open_tiff

HDF5_SUFFIXES = (".h5", ".hdf5", ".nxs")
_SUFFIXES = (*TIFF_SUFFIXES, ".npy")
_NUMBER = re.compile(r"([0-9]+)")


def _natural(path: Path) -> list[str | int]:
    parts = _NUMBER.split(str(path))
    return [int(part) if at % 2 else part.casefold() for at, part in enumerate(parts)]


def _images_in(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir(), key=_natural)
    files = [path for path in paths if not path.name.startswith(".") and path.is_file()]
    if found := [path for path in files if path.suffix.lower() in _SUFFIXES]:
        return found
    # Their names are often identifiers without order or ending.
    places = {}
    for path in files:
        with _blaming(path):
            if path.name.upper() != "DICOMDIR" and is_dicom(path):
                places[path] = place_in_study(path)
    if not places:
        raise ValueError(f"{folder}: the folder holds no .tif, .tiff, .npy or DICOM file")
    return sorted(places, key=places.__getitem__)


def list_files(paths: list[Path]) -> list[Path]:
    """Opens up folders. Neighbours that differ only in numbers are put in order: 9 before 10."""
    files: list[Path] = []
    for _, run in itertools.groupby(paths, lambda path: _NUMBER.sub("0", str(path))):
        for path in sorted(run, key=_natural):
            files += _images_in(path) if path.is_dir() else [path]
    return files


@contextlib.contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror or error}") from None
    except Exception as error:  # every decoder has exceptions of its own
        raise ValueError(f"{path}: {error}") from None


def _npy_stack(path: Path) -> Pixels:
    array: Pixels = np.load(path, mmap_mode="r")
    if array.ndim not in (2, 3):
        raise ValueError(f"the shape is {array.shape}, expected an image or a stack of images")
    return array[np.newaxis] if array.ndim == 2 else array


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


def split_place(name: Path) -> tuple[Path, str | None]:
    """Tells the file from the dataset in FILE:/PATH."""
    file, colon, place = str(name).rpartition(":/")
    return (Path(file), f"/{place}") if colon and not name.exists() else (name, None)


def _open(path: Path, place: str | None, results: bool) -> Source:
    with path.open("rb") as file:
        start = file.read(8)
    if start == b"\x89HDF\r\n\x1a\n" or place or path.suffix.lower() in HDF5_SUFFIXES:
        return open_hdf5(path, place, results)
    if start.startswith(b"\x93NUMPY"):
        return Source(count_frames(_npy_stack(path).shape), lambda: map(Image, _npy_stack(path)))
    if is_dicom(path):  # first, since its preamble may be a TIFF header
        return open_dicom(path)
    if start.startswith((b"II", b"MM")):
        return open_tiff(path, results)
    raise ValueError("it is no TIFF, .npy, HDF5 or DICOM file")


def open_source(name: Path, results: bool = False) -> Source:
    """Of a recording with both, `results` takes those in place of the raw frames."""
    with _blaming(name):
        source = _open(*split_place(name), results)
        if not source.count:
            raise ValueError("it holds no frame")

    def images() -> Iterator[Image]:
        with _blaming(name):
            for image in source.images():
                yield dataclasses.replace(image, pixels=_sendable(image.pixels))

    return dataclasses.replace(source, images=images)
