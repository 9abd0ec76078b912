"""The kinds of file that `fluorod-client` writes, and when they get their names."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fluorod._control import Control
from fluorod._dicom_writing import DicomRun
from fluorod._message import Header, Pixels
from fluorod._nexus_writing import NexusStack, SpooledNexus, TomoScan
from fluorod._stacks import NpyStack, TiffStack, write_tiff
from fluorod._tiff import later_parts
from fluorod._writer import Annotations, Writer, check_free, naming_a_full_disk, put_in_place

_LONGEST_WAIT_S = 86400
_NUMBERED = re.compile(r"frame_[0-9]{6,}\.tif")


def _numbered_files(folder: Path) -> list[Path]:
    names = os.listdir(folder) if folder.exists() else []
    return [folder / name for name in names if _NUMBERED.fullmatch(name)]


class Folder(Writer):
    _count = 0

    def add(self, pixels: Pixels, header: Header) -> None:
        if not self._count:
            self._path.mkdir(exist_ok=True)
            for stale in _numbered_files(self._path):  # or their tail would follow a shorter series
                stale.unlink()
        path = self._path / f"frame_{self._count:06}.tif"
        write_tiff(path, pixels, header.get("invalid"), self._annotations.pixel_mm)
        self._count += 1

    def close(self) -> None:
        pass


class Recording(Writer):
    """A daemon writes it, in a folder that is its alone."""

    def start(self, control: Control, compression: str) -> None:
        self._control = control
        control.record_start("out", compression=compression, pixel_mm=self._annotations.pixel_mm)

    def add(self, pixels: Pixels, header: Header) -> None:
        pass

    def finish(self) -> list[str]:
        self._control.record_stop(_LONGEST_WAIT_S)
        self._path.with_name("out.h5").replace(self._path)
        return []

    def close(self) -> None:
        pass


_KINDS: dict[str, type[Writer]] = {
    ".dcm": DicomRun,
    ".nx": TomoScan,
    **dict.fromkeys((".h5", ".hdf5", ".nxs"), NexusStack),
    **dict.fromkeys((".tif", ".tiff"), TiffStack),
    ".npy": NpyStack,
}


@dataclass
class Destination:
    path: Path
    kind: type[Writer]
    force: bool

    def _others(self) -> list[Path]:
        """The files of an earlier run that are not at `path` itself."""
        if self.kind is Folder:
            return _numbered_files(self.path)
        return later_parts(self.path) if self.kind is TiffStack else []

    def _home(self) -> Path:
        return self.path if self.path.is_dir() else self.path.resolve().parent

    def check(self) -> None:
        if not self._home().is_dir() or not os.access(self._home(), os.W_OK):
            raise OSError(f"{self._home()} is not a folder that can be written to")
        if self.kind is not Folder:
            check_free(self.path, self.force)
        if (others := self._others()) and not self.force:
            raise FileExistsError(f"{min(others)} exists; --force replaces it")

    def open(self, annotations: Annotations) -> Writer:
        """For frames that cannot be had again: the file appears as early as its format allows."""
        kind, arguments = self.kind, (self.path, self.force, annotations)
        writer = (
            SpooledNexus(kind, *arguments) if issubclass(kind, NexusStack) else kind(*arguments)
        )
        if writer.unfinished:
            check_free(writer.unfinished, self.force)
        return writer

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """A path in a hidden folder. What is written there takes its place if nothing is raised."""
        with (
            naming_a_full_disk(self.path),
            tempfile.TemporaryDirectory(prefix=".fluorod-", dir=self._home()) as folder,
        ):
            draft = Path(folder, "frames" if self.kind is Folder else self.path.name)
            yield draft
            self.check()
            for stale in self._others():
                stale.unlink()
            if self.kind is Folder:
                self.path.mkdir(exist_ok=True)
            source, home = (
                (draft, self.path) if draft.is_dir() else (draft.parent, self.path.parent)
            )
            for file in source.iterdir():
                put_in_place(file, home / file.name, self.force)


def find_destination(name: str, force: bool) -> Destination:
    """Raises ValueError for a name of no known kind, and OSError for one that cannot be used."""
    path = Path(name)
    suffix = path.suffix.lower()
    kind = Folder if path.is_dir() or name.endswith("/") or not suffix else _KINDS.get(suffix)
    if not kind:
        raise ValueError(f"OUT is {name!r}, expected {', '.join(_KINDS)}, or a folder ending in /")
    destination = Destination(path, kind, force)
    destination.check()
    return destination
