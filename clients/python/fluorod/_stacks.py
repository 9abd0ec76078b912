"""Image files that grow, and are whole whenever their writer dies or the disk fills.

A file gets its name once it has its first frame. Each further frame is written after the end,
where nothing refers to it, and is then published by one small write.
"""

import itertools
import os
import struct
from pathlib import Path
from typing import NamedTuple

from fluorod._message import Header, Pixels, describe, packed

MOST_TIFF_PAGES = 2**20  # that libtiff reads
_CLASSIC_TIFF_BYTES = 2**32
_TIFF_DIRECTORY_BYTES = 512  # at most, with the padding around it
_NPY_HEADER_BYTES = 128


class _File:
    """One that is to be at `path`, which may be a link to it."""

    def __init__(self, path: Path, force: bool) -> None:
        self.path, self._force = Path(os.path.realpath(path)), force
        self._draft: Path | None = self.path.with_name(f".fluorod-{os.urandom(6).hex()}")
        self._fd = os.open(self._draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        self.end = 0  # of what is published

    def write(self, offset: int, data: bytes | memoryview) -> None:
        rest = memoryview(data).cast("B")
        while rest:
            written = os.pwrite(self._fd, rest, offset)
            offset, rest = offset + written, rest[written:]

    def publish(self, offset: int, data: bytes, end: int) -> None:
        """`data` lies within one page of memory, so a dying process cannot write half of it."""
        self.end = end
        self.write(offset, data)
        if self._draft:
            check_free(self.path, self._force)
            if self.path.exists():
                self._draft.chmod(self.path.stat().st_mode)
            self._draft.replace(self.path)
            self._draft = None

    def close(self, sync: bool = True) -> None:
        """A network file system tells of a full disk only now."""
        try:
            if self._draft:
                self._draft.unlink(missing_ok=True)
            elif os.fstat(self._fd).st_nlink == 0:
                raise FileNotFoundError(f"{self.path} was deleted while it was being written")
            else:
                os.ftruncate(self._fd, self.end)
                if sync:
                    os.fsync(self._fd)
        finally:
            os.close(self._fd)


def check_free(path: Path, force: bool) -> None:
    if os.path.lexists(path) and not force:
        raise FileExistsError(f"{path} exists; --force replaces it")
    if path.exists() and not path.is_file():
        raise FileExistsError(f"{path} exists, and is no regular file")


class NpyStack:
    def __init__(self, path: Path, force: bool) -> None:
        self._path, self._force = path, force
        self._file: _File | None = None
        self._form: Header = {}
        self._count = 0

    def add(self, pixels: Pixels, invalid: int | None = None) -> None:
        """The format has no place for `invalid`, which follows from the type."""
        pixels = packed(pixels)
        if not self._file:
            self._file, self._form = _File(self._path, self._force), describe(pixels)
        if describe(pixels) != self._form:
            raise ValueError(
                f"{self._path} holds frames of {self._form}, and the next is {describe(pixels)}; "
                "a TIFF file or a folder can hold both"
            )
        offset = _NPY_HEADER_BYTES + self._count * pixels.nbytes
        self._file.write(offset, pixels.data)

        shape = (self._count + 1, *pixels.shape)
        fields = repr({"descr": pixels.dtype.str, "fortran_order": False, "shape": shape})
        start = b"\x93NUMPY\x01\x00" + struct.pack("<H", _NPY_HEADER_BYTES - 10)
        header = (start + fields.encode()).ljust(_NPY_HEADER_BYTES - 1) + b"\n"
        self._file.publish(0, header, offset + pixels.nbytes)
        self._count += 1

    def close(self) -> None:
        if self._file:
            self._file.close()


class _Layout(NamedTuple):
    """Of classic TIFF or BigTIFF."""

    signature: bytes
    tag_count: str  # struct's code for the number of a directory's entries
    offset: str  # and for an offset
    offset_type: int  # TIFF's


_ASCII, _SHORT, _LONG, _RATIONAL, _LONG8 = 2, 3, 4, 5, 16
_CLASSIC = _Layout(b"II*\0", "<H", "<I", _LONG)
_BIG = _Layout(b"II+\0\x08\0\0\0", "<Q", "<Q", _LONG8)
_SAMPLE_FORMATS = {"u": 1, "i": 2, "f": 3}


def _tags(
    layout: _Layout, pixels: Pixels, offset: int, invalid: int | None
) -> list[tuple[int, int, bytes]]:
    def short(value: int) -> tuple[int, bytes]:
        return _SHORT, struct.pack("<H", value)

    height, width = pixels.shape
    tags = {
        256: short(width),
        257: short(height),
        258: short(8 * pixels.itemsize),  # BitsPerSample
        259: short(1),  # Compression: none
        262: short(1),  # PhotometricInterpretation: 0 is black
        273: (layout.offset_type, struct.pack(layout.offset, offset)),  # StripOffsets
        277: short(1),  # SamplesPerPixel
        278: short(height),  # RowsPerStrip
        279: (_LONG, struct.pack("<I", pixels.nbytes)),  # StripByteCounts
        282: (_RATIONAL, struct.pack("<II", 1, 1)),  # XResolution
        283: (_RATIONAL, struct.pack("<II", 1, 1)),
        296: short(1),  # ResolutionUnit: none
        339: short(_SAMPLE_FORMATS[pixels.dtype.kind]),
    }
    if invalid is not None:
        tags[42113] = (_ASCII, b"%d\0" % invalid)  # GDAL_NODATA
    return [(tag, kind, value) for tag, (kind, value) in tags.items()]


class _TiffFile:
    def __init__(self, path: Path, force: bool, layout: _Layout) -> None:
        self.file, self._layout = _File(path, force), layout
        self.pages = 0
        self._link = len(layout.signature)  # where the offset of the next directory goes

    def _directory(self, tags: list[tuple[int, int, bytes]], start: int) -> tuple[int, int, bytes]:
        """Returns its offset, that of its link, and the bytes from `start` on."""
        count, offset = self._layout.tag_count, self._layout.offset
        word = struct.calcsize(offset)
        entries, long_values = struct.pack(count, len(tags)), b""
        for tag, kind, value in tags:
            entries += struct.pack("<HH", tag, kind)
            entries += struct.pack(offset, len(value) if kind == _ASCII else 1)
            if len(value) > word:
                entries += struct.pack(offset, start + len(long_values))
                long_values += value + bytes(len(value) % 2)
            else:
                entries += value.ljust(word, b"\0")
        # The link is aligned, so that it lies within one page.
        before = long_values + bytes(-(start + len(long_values) + len(entries)) % word)
        place = start + len(before)
        return place, place + len(entries), before + entries + bytes(word)

    def add(self, pixels: Pixels, invalid: int | None) -> None:
        layout, pixels = (
            self._layout,
            packed(pixels).astype(pixels.dtype.newbyteorder("<"), copy=False),
        )
        offset = -(-max(self.file.end, 16) // 16) * 16
        start = offset + pixels.nbytes + pixels.nbytes % 2
        if layout is _CLASSIC and start + _TIFF_DIRECTORY_BYTES > _CLASSIC_TIFF_BYTES:
            raise ValueError(f"{self.file.path} is full: the frames grew, and it is no BigTIFF")
        place, link, directory = self._directory(_tags(layout, pixels, offset, invalid), start)
        if not self.pages:
            self.file.write(0, layout.signature)
        self.file.write(offset, pixels.data)
        self.file.write(start, directory)
        self.file.publish(self._link, struct.pack(layout.offset, place), start + len(directory))
        self._link = link
        self.pages += 1


def write_tiff(path: Path, pixels: Pixels, invalid: int | None) -> None:
    """A new file of one page."""
    tiff = _TiffFile(path, False, _CLASSIC)
    try:
        tiff.add(pixels, invalid)
    finally:
        tiff.file.close(sync=False)


class TiffStack:
    """Goes on in NAME_part2.tif and so on, each time that a file has all the pages it can."""

    def __init__(self, path: Path, force: bool, frames: int | None) -> None:
        self._force, self._frames = force, frames
        self._later = (path.with_stem(f"{path.stem}_part{n}") for n in itertools.count(2))
        self._path = path
        self._tiff: _TiffFile | None = None

    def add(self, pixels: Pixels, invalid: int | None = None) -> None:
        if self._tiff and self._tiff.pages == MOST_TIFF_PAGES:
            self.close()
            self._path = next(self._later)
        if not self._tiff:
            page_bytes = pixels.nbytes + _TIFF_DIRECTORY_BYTES
            is_small = self._frames and (self._frames + 1) * page_bytes < _CLASSIC_TIFF_BYTES
            self._tiff = _TiffFile(self._path, self._force, _CLASSIC if is_small else _BIG)
        self._tiff.add(pixels, invalid)

    def close(self) -> None:
        tiff, self._tiff = self._tiff, None
        if tiff:
            tiff.file.close()
