"""Where `fluorod-client` puts frames. Nothing is touched before the first one comes."""

import os
import re
import tempfile
from pathlib import Path
from typing import TypeAlias

from fluorod._control import Control
from fluorod._message import Pixels
from fluorod._stacks import NpyStack, TiffStack, check_free, write_tiff

_LONGEST_WAIT_S = 86400
_NUMBERED = re.compile(r"frame_[0-9]{6,}\.tif")


class Folder:
    def __init__(self, path: Path, force: bool) -> None:
        self._path = path
        self._count = 0
        names = os.listdir(path) if path.exists() else []
        self._stale = [path / name for name in names if _NUMBERED.fullmatch(name)]
        if self._stale and not force:
            raise FileExistsError(f"{path} already holds frames; --force replaces them")

    def add(self, pixels: Pixels, invalid: int | None = None) -> None:
        self._path.mkdir(exist_ok=True)
        while self._stale:  # or a shorter series would be followed by the old one's tail
            self._stale.pop().unlink()
        write_tiff(self._path / f"frame_{self._count:06}.tif", pixels, invalid)
        self._count += 1

    def close(self) -> None:
        pass


class Recording:
    """The daemon writes it beside `path`, which it gets once it is whole."""

    def __init__(self, path: Path, force: bool, compression: str) -> None:
        _check_home(path.parent)
        check_free(path, force)
        self._path, self._force, self._compression = path, force, compression
        self._folder = tempfile.TemporaryDirectory(prefix=".fluorod-", dir=path.parent)
        self.daemon_flags = ["--record-dir", self._folder.name]

    def start(self, control: Control) -> None:
        control.record_start("out", compression=self._compression)

    def add(self, pixels: Pixels, invalid: int | None = None) -> None:
        pass

    def finish(self, control: Control) -> None:
        control.record_stop(_LONGEST_WAIT_S)
        check_free(self._path, self._force)
        Path(self._folder.name, "out.h5").replace(self._path)

    def close(self) -> None:
        self._folder.cleanup()


def _check_home(folder: Path) -> None:
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise OSError(f"{folder} is not a folder that can be written to")


Store: TypeAlias = TiffStack | NpyStack | Folder


def open_store(name: str, force: bool, frames: int | None) -> Store:
    """Raises ValueError for a name of no known kind, and OSError for one that cannot be used."""
    path = Path(name)
    suffix = path.suffix.lower()
    is_folder = path.is_dir() or name.endswith("/") or not suffix
    if not is_folder and suffix not in (".tif", ".tiff", ".npy"):
        raise ValueError(f"OUT is {name!r}, expected .tif, .tiff, .npy, or a folder ending in /")
    _check_home(path if path.is_dir() else path.parent)

    if is_folder:
        return Folder(path, force)
    check_free(path, force)
    return NpyStack(path, force) if suffix == ".npy" else TiffStack(path, force, frames)
