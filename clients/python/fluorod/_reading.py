"""The frames in TIFF and .npy files, for `fluorod-client send`."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from fluorod._message import Pixels, frame_shape, is_pixel_type

TIFF_SUFFIXES = (".tif", ".tiff")
_SUFFIXES = (*TIFF_SUFFIXES, ".npy")
_NUMBER = re.compile(r"([0-9]+)")


def _natural(path: Path) -> list[str | int]:
    parts = _NUMBER.split(str(path))
    return [int(part) if at % 2 else part.casefold() for at, part in enumerate(parts)]


def _images_in(folder: Path) -> list[Path]:
    found = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and path.is_file()
    ]
    if not found:
        raise ValueError(f"{folder}: the folder holds no .tif, .tiff or .npy file")
    return sorted(found, key=_natural)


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


def _is_npy(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(6)
    if not start.startswith((b"\x93NUMPY", b"II", b"MM")):
        raise ValueError("it is neither a TIFF nor a .npy file")
    return start == b"\x93NUMPY"


def _count(shape: tuple[int, ...]) -> int:
    frame_shape(shape[-2:])
    return math.prod(shape[:-2])


def _npy_stack(path: Path) -> Pixels:
    array: Pixels = np.load(path, mmap_mode="r")
    if array.ndim not in (2, 3):
        raise ValueError(f"the shape is {array.shape}, expected an image or a stack of images")
    return array[np.newaxis] if array.ndim == 2 else array


def _stack_shape(series: tifffile.TiffPageSeries) -> tuple[int, int, int]:
    page = series.keyframe
    # tifffile writes a stack of three or four frames as separate colour planes.
    planes_are_frames = series.kind == "shaped" and page.planarconfig == 2
    if page.samplesperpixel != 1 and not planes_are_frames:
        raise ValueError(f"it has {page.samplesperpixel} samples per pixel, expected greyscale")
    return series.size // (page.imagelength * page.imagewidth), page.imagelength, page.imagewidth


def count_frames(path: Path) -> int:
    """Also checks what can be checked without reading the pixels."""
    with _blaming(path):
        if _is_npy(path):
            count = _count(_npy_stack(path).shape)
        else:
            with tifffile.TiffFile(path) as tiff:
                count = sum(_count(_stack_shape(series)) for series in tiff.series)
        if not count:
            raise ValueError("it holds no frame")
        return count


def _tiff_frames(path: Path) -> Iterator[Pixels]:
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


def read_frames(path: Path) -> Iterator[Pixels]:
    with _blaming(path):
        yield from map(_sendable, _npy_stack(path) if _is_npy(path) else _tiff_frames(path))
