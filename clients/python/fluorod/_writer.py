"""What the writers of files have in common."""

import abc
import contextlib
import errno
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fluorod._message import Header, Pixels, describe


@dataclass
class Annotations:
    """What a file is to say of its run, beside what the frames' headers say or in place of it."""

    pixel_mm: float | None = None
    frame_rate: float | None = None
    angles_deg: Sequence[float] | None = None
    angle_step_deg: float | None = None
    window: tuple[float, float] | None = None
    fields: dict[str, str] = field(default_factory=dict, repr=False)  # DICOM's, by keyword


class Writer(abc.ABC):
    """Where frames go. Nothing is touched before the first one comes."""

    unfinished: Path | None = None  # the file that has the frames until `finish`, if another does

    def __init__(self, path: Path, force: bool, annotations: Annotations) -> None:
        self._path, self._force, self._annotations = path, force, annotations

    @abc.abstractmethod
    def add(self, pixels: Pixels, header: Header) -> None:
        """The header is like a result's. The pixels last only for this call."""

    def finish(self) -> list[str]:
        """Makes a whole file of the frames that it has taken. Returns warnings."""
        return []

    @abc.abstractmethod
    def close(self) -> None:
        """Without `finish`, the frames stay in the unfinished file."""


def meta_number(header: Header, key: str) -> float:
    """NaN if the sender gave none, since its `meta` may be anything."""
    value = meta.get(key) if isinstance(meta := header.get("meta"), dict) else None
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if value is not None and is_number and abs(value) < 1e30 else math.nan


def check_alike(path: Path, first: Header, pixels: Pixels) -> None:
    """For a file of one shape and type, which `first` describes."""
    if describe(pixels) != first:
        was, now = (
            "{1} x {0} ".format(*form["shape"]) + form["dtype"]
            for form in (first, describe(pixels))
        )
        raise ValueError(
            f"{path.name} holds frames of {was}, and the next is {now}; "
            "a TIFF file or a folder can hold both"
        )


def check_free(path: Path, force: bool) -> None:
    if os.path.lexists(path) and not force:
        raise FileExistsError(f"{path} exists; --force replaces it")
    if path.exists() and not path.is_file():
        raise FileExistsError(f"{path} exists, and is no regular file")


def draft_for(path: Path) -> Path:
    """A hidden name on the same file system. `path` may be a link to where the file is to be."""
    return path.resolve().with_name(f".fluorod-{os.urandom(6).hex()}")


def put_in_place(draft: Path, path: Path, force: bool) -> None:
    path = path.resolve()
    check_free(path, force)
    if path.exists():
        draft.chmod(path.stat().st_mode)
    draft.replace(path)


@contextlib.contextmanager
def naming_a_full_disk(out: Path) -> Iterator[None]:
    """A write that fails names no file, and a draft's name would mean nothing to the user."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(f"cannot write {out}: {error.strerror}") from None


def sync_file(path: Path) -> None:
    """A network file system tells of a full disk only now."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextlib.contextmanager
def whole_file(path: Path, force: bool) -> Iterator[Path]:
    """A hidden name to write to. That file becomes `path` if nothing is raised."""
    draft = draft_for(path)
    try:
        yield draft
        sync_file(draft)
        put_in_place(draft, path, force)
    finally:
        draft.unlink(missing_ok=True)
