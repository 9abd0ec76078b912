"""Where `fluorod-client` puts frames. Nothing is touched before the first one comes."""

import os
import re
import struct
import tempfile
from pathlib import Path
from typing import BinaryIO, Literal

import tifffile

from fluorod._control import Control
from fluorod._message import Header, Pixels, describe
from fluorod._tiff import TIFF_SUFFIXES

_CLASSIC_TIFF_BYTES = 2**32 - 2**26
_NPY_HEADER_BYTES = 128
_LONGEST_WAIT_S = 86400
_NUMBERED = re.compile(r"frame_[0-9]{6,}\.tif")


class TiffStack:
    def __init__(self, path: Path, force: bool, frames: int | None) -> None:
        self._path, self._frames = path, frames
        self._mode: Literal["w", "x"] = "w" if force else "x"
        self._writer: tifffile.TiffWriter | None = None

    def add(self, pixels: Pixels) -> None:
        if not self._writer:
            big = not self._frames or self._frames * (pixels.nbytes + 512) > _CLASSIC_TIFF_BYTES
            self._writer = tifffile.TiffWriter(self._path, mode=self._mode, bigtiff=big)
        self._writer.write(pixels, photometric="minisblack", contiguous=True)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


class NpyStack:
    """The header is rewritten behind each frame, so the file is whole whenever we are stopped."""

    def __init__(self, path: Path, force: bool) -> None:
        self._path, self._force = path, force
        self._file: BinaryIO | None = None
        self._form: Header = {}
        self._count = 0

    def add(self, pixels: Pixels) -> None:
        if not self._file:
            self._file = self._path.open("wb" if self._force else "xb")
            self._form = describe(pixels)
        if describe(pixels) != self._form:
            raise ValueError(
                f"{self._path} holds frames of {self._form}, and the next is {describe(pixels)}; "
                "a TIFF file or a folder can hold both"
            )
        self._file.seek(_NPY_HEADER_BYTES + self._count * pixels.nbytes)
        self._file.write(pixels.data)
        self._count += 1

        shape = (self._count, *pixels.shape)
        fields = repr({"descr": pixels.dtype.str, "fortran_order": False, "shape": shape})
        start = b"\x93NUMPY\x01\x00" + struct.pack("<H", _NPY_HEADER_BYTES - 10)
        self._file.seek(0)
        self._file.write((start + fields.encode()).ljust(_NPY_HEADER_BYTES - 1) + b"\n")

    def close(self) -> None:
        if self._file:
            self._file.close()


class Folder:
    def __init__(self, path: Path, force: bool) -> None:
        self._path = path
        self._count = 0
        names = os.listdir(path) if path.exists() else []
        self._stale = [path / name for name in names if _NUMBERED.fullmatch(name)]
        if self._stale and not force:
            raise FileExistsError(f"{path} already holds frames; --force replaces them")

    def add(self, pixels: Pixels) -> None:
        self._path.mkdir(exist_ok=True)
        while self._stale:  # or a shorter series would be followed by the old one's tail
            self._stale.pop().unlink()
        path = self._path / f"frame_{self._count:06}.tif"
        tifffile.imwrite(path, pixels, mode="x", photometric="minisblack")
        self._count += 1

    def close(self) -> None:
        pass


class Recording:
    """The daemon writes it beside `path`, which it gets once it is whole."""

    def __init__(self, path: Path, force: bool, compression: str) -> None:
        _check_home(path.parent)
        _check_free(path, force)
        self._path, self._force, self._compression = path, force, compression
        self._folder = tempfile.TemporaryDirectory(prefix=".fluorod-", dir=path.parent)
        self.daemon_flags = ["--record-dir", self._folder.name]

    def start(self, control: Control) -> None:
        control.record_start("out", compression=self._compression)

    def add(self, pixels: Pixels) -> None:
        pass

    def finish(self, control: Control) -> None:
        control.record_stop(_LONGEST_WAIT_S)
        _check_free(self._path, self._force)
        Path(self._folder.name, "out.h5").replace(self._path)

    def close(self) -> None:
        self._folder.cleanup()


def _check_home(folder: Path) -> None:
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise OSError(f"{folder} is not a folder that can be written to")


def _check_free(path: Path, force: bool) -> None:
    if os.path.lexists(path) and not force:
        raise FileExistsError(f"{path} exists; --force replaces it")


def open_store(name: str, force: bool, frames: int | None) -> TiffStack | NpyStack | Folder:
    """Raises ValueError for a name of no known kind, and OSError for one that cannot be used."""
    path = Path(name)
    suffix = path.suffix.lower()
    is_folder = path.is_dir() or name.endswith("/") or not suffix
    if not is_folder and suffix not in (*TIFF_SUFFIXES, ".npy"):
        raise ValueError(f"OUT is {name!r}, expected .tif, .tiff, .npy, or a folder ending in /")
    _check_home(path if path.is_dir() else path.parent)

    if is_folder:
        return Folder(path, force)
    _check_free(path, force)
    return NpyStack(path, force) if suffix == ".npy" else TiffStack(path, force, frames)
