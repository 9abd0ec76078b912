"""Holds what was saved of one series against what was sent, and against what the programs said."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fluorod._message import Pixels
from soak.clients import picture


def _tiff_pages(path: Path, side: int) -> Iterator[Pixels]:
    """Follows the chain of directories, as any reader does."""
    data = path.read_bytes()
    count, word, start = ("<Q", "Q", 8) if data[2] == ord("+") else ("<H", "I", 4)
    entry = struct.Struct(f"<HH{word}{word}")
    while place := struct.unpack_from(f"<{word}", data, start)[0]:
        first = place + struct.calcsize(count)
        start = first + struct.unpack_from(count, data, place)[0] * entry.size
        tags = {tag: value for tag, _, _, value in entry.iter_unpack(data[first:start])}
        yield np.frombuffer(data, "<u2", side * side, tags[273]).reshape(side, side)


def _frames(path: Path, side: int) -> Iterator[Pixels]:
    if path.suffix == ".npy":
        yield from np.load(path, mmap_mode="r")
    elif path.suffix == ".h5":
        import h5py

        with h5py.File(path) as file:
            yield from file["entry/data"].get("data", [])
    else:
        for each in sorted(path.glob("*.tif")) if path.is_dir() else [path]:
            yield from _tiff_pages(each, side)


def numbers_in(path: Path, side: int) -> list[int]:
    """Raises ValueError for a frame with a wrong pixel."""
    numbers = []
    for pixels in _frames(path, side) if path.exists() else []:
        numbers.append(int(pixels[0, 0]))
        if not np.array_equal(pixels, picture(numbers[-1], side)):
            raise ValueError(f"frame {numbers[-1]} in {path.name} has wrong pixels")
    return numbers


@dataclass
class Outcome:
    planned: int  # frames, numbered from 0
    flawed: set[int]  # the sender leaves the even ones out, and sends the odd in a wrong shape
    killed: set[str] = field(default_factory=set)  # of "sender", "reader" and "daemon"
    sent: list[int] = field(default_factory=list, repr=False)
    saved: list[int] = field(default_factory=list, repr=False)
    sender_failed: bool = False
    reader_failed: bool = False
    complaint: str = ""  # the reader's
    recorded: list[int] | None = field(default=None, repr=False)  # by the daemon, if it has lived
    lost: int = 0  # as the reply to `record stop` has it

    def _named(self) -> set[int]:
        """The frames that a failure names: by number, or as all before or after the file's."""
        named: set[int] = set()
        for spans in re.findall(r"^never came.*: (.*)$", self.complaint, re.MULTILINE):
            for first, last in re.findall(r"(\d+)(?:-(\d+))?", spans):
                named.update(range(int(first), int(last or first) + 1))
        if "reader" in self.killed:  # it could not tell, and only the daemon's death costs others
            named.update(range(self.planned) if "daemon" in self.killed else self.flawed)

        head = range(self.saved[0] if self.saved else self.planned)
        tail = range(self.saved[-1] + 1 if self.saved else 0, self.planned)
        is_short = re.search(r"only \d+ of \d+ frames|no frame came", self.complaint)
        if is_short or ("daemon" in self.killed and self.sender_failed):
            named.update(head, tail)
        is_cut_off = re.search("stopped after|connection broke|was restarted", self.complaint)
        if is_cut_off or self.killed & {"sender", "reader"}:
            named.update(tail)
        return named

    @property
    def unsaved(self) -> set[int]:
        return set(self.sent) - set(self.saved)

    def faults(self) -> Iterator[str]:
        whole = sorted(set(range(self.planned)) - self.flawed)
        if self.saved != sorted(set(self.saved)):
            yield "the saved frames are out of order, or repeated"
        if unnamed := self.unsaved - self._named():
            yield f"frames {sorted(unnamed)} are neither saved nor named in a failure"
        if self.complaint and not self.reader_failed:
            yield "the reader complained, but did not fail"
        if not self.killed and self.saved != whole:
            yield "frames were lost though nobody died"
        if not self.killed and self.reader_failed != bool(self.flawed):
            yield "the reader's exit status does not agree with its file"
        if not self.killed and self.sender_failed != bool(self.unsaved):
            yield "the sender's exit status does not agree with what it delivered"

        if self.recorded is None:
            return
        if not set(self.saved) <= set(self.recorded):
            yield "the recording lacks frames that the reader has"
        if "sender" not in self.killed and (self.recorded, self.lost) != (whole, len(self.flawed)):
            yield f"the recording has {len(self.recorded)} frames, and says {self.lost} are lost"
