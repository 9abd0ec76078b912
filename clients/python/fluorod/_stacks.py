"""Image files that grow, and are whole whenever their writer dies or the disk fills.

A file gets its name once it has its first frame. Each further frame is written after the end,
where nothing refers to it, and is then published by one small write.
"""

import os
import struct
from fractions import Fraction
from pathlib import Path

from fluorod._message import Header, Pixels, describe, packed
from fluorod._tiff import later_parts, part_path
from fluorod._writer import Annotations, Writer, check_alike, draft_for, put_in_place

MOST_TIFF_PAGES = 2**20  # that libtiff reads
MOST_TIFF_BYTES = 2**32  # without BigTIFF, which ImageJ does not read
_TIFF_DIRECTORY_BYTES = 512  # at most, with the padding around it
NPY_HEADER_BYTES = 128


class _File:
    """One that is to be at `path`, which may be a link to it."""

    def __init__(self, path: Path, force: bool) -> None:
        self.path, self._force = path, force
        self._draft: Path | None = draft_for(path)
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
            put_in_place(self._draft, self.path, self._force)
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


class NpyStack(Writer):
    """The format has no place for `invalid`, which follows from the type."""

    _file: _File | None = None
    _count = 0

    def add(self, pixels: Pixels, header: Header) -> None:
        pixels = packed(pixels)
        if not self._file:
            self._file, self._form = _File(self._path, self._force), describe(pixels)
        check_alike(self._path, self._form, pixels)
        offset = NPY_HEADER_BYTES + self._count * pixels.nbytes
        self._file.write(offset, pixels.data)

        shape = (self._count + 1, *pixels.shape)
        fields = repr({"descr": pixels.dtype.str, "fortran_order": False, "shape": shape})
        start = b"\x93NUMPY\x01\x00" + struct.pack("<H", NPY_HEADER_BYTES - 10)
        preamble = (start + fields.encode()).ljust(NPY_HEADER_BYTES - 1) + b"\n"
        self._file.publish(0, preamble, offset + pixels.nbytes)
        self._count += 1

    def close(self, sync: bool = True) -> None:
        file, self._file = self._file, None
        if file:
            file.close(sync)


_ASCII, _SHORT, _LONG, _RATIONAL = 2, 3, 4, 5
_SIGNATURE = b"II*\0"
_WORD = 4  # the bytes of an offset, and of a value that lies in its entry
_SAMPLE_FORMATS = {"u": 1, "i": 2, "f": 3}
_NO_UNIT, _CENTIMETRE = 1, 3


def _tags(
    pixels: Pixels, offset: int, invalid: int | None, pixel_mm: float | None
) -> dict[int, tuple[int, bytes]]:
    def short(value: int) -> tuple[int, bytes]:
        return _SHORT, struct.pack("<H", value)

    per_cm = 10 / pixel_mm if pixel_mm else 1
    ratio = Fraction(per_cm).limit_denominator(int((2**32 - 1) / max(per_cm, 1)))
    resolution = _RATIONAL, struct.pack("<II", ratio.numerator, ratio.denominator)
    height, width = pixels.shape
    tags = {
        256: short(width),
        257: short(height),
        258: short(8 * pixels.itemsize),  # BitsPerSample
        259: short(1),  # Compression: none
        262: short(1),  # PhotometricInterpretation: 0 is black
        273: (_LONG, struct.pack("<I", offset)),  # StripOffsets
        277: short(1),  # SamplesPerPixel
        278: short(height),  # RowsPerStrip
        279: (_LONG, struct.pack("<I", pixels.nbytes)),  # StripByteCounts
        282: resolution,
        283: resolution,
        296: short(_CENTIMETRE if pixel_mm else _NO_UNIT),
        339: short(_SAMPLE_FORMATS[pixels.dtype.kind]),
    }
    if invalid is not None:
        tags[42113] = (_ASCII, b"%d\0" % invalid)  # GDAL_NODATA
    return tags


def _directory(tags: dict[int, tuple[int, bytes]], start: int) -> tuple[int, int, bytes]:
    """Returns its offset, that of its link, and the bytes from `start` on."""
    entries, long_values = struct.pack("<H", len(tags)), b""
    for tag, (kind, value) in tags.items():
        entries += struct.pack("<HHI", tag, kind, len(value) if kind == _ASCII else 1)
        if len(value) > _WORD:
            entries += struct.pack("<I", start + len(long_values))
            long_values += value + bytes(len(value) % 2)
        else:
            entries += value.ljust(_WORD, b"\0")
    # The link is aligned, so that it lies within one page.
    before = long_values + bytes(-(start + len(long_values) + len(entries)) % _WORD)
    place = start + len(before)
    return place, place + len(entries), before + entries + bytes(_WORD)


class _TiffFile:
    def __init__(self, path: Path, force: bool, pixel_mm: float | None) -> None:
        self.file, self._pixel_mm = _File(path, force), pixel_mm
        self._pages = 0
        self._link = len(_SIGNATURE)  # where the offset of the next directory goes

    def has_room(self, pixels: Pixels) -> bool:
        end = self.file.end + pixels.nbytes + _TIFF_DIRECTORY_BYTES
        return self._pages < MOST_TIFF_PAGES and end < MOST_TIFF_BYTES

    def add(self, pixels: Pixels, invalid: int | None) -> None:
        pixels = packed(pixels).astype(pixels.dtype.newbyteorder("<"), copy=False)
        offset = -(-max(self.file.end, 16) // 16) * 16
        start = offset + pixels.nbytes + pixels.nbytes % 2
        place, link, directory = _directory(_tags(pixels, offset, invalid, self._pixel_mm), start)
        if not self._pages:
            self.file.write(0, _SIGNATURE)
        self.file.write(offset, pixels.data)
        self.file.write(start, directory)
        self.file.publish(self._link, struct.pack("<I", place), start + len(directory))
        self._link = link
        self._pages += 1


def write_tiff(path: Path, pixels: Pixels, invalid: int | None, pixel_mm: float | None) -> None:
    """A new file of one page."""
    tiff = _TiffFile(path, False, pixel_mm)
    try:
        tiff.add(pixels, invalid)
    finally:
        tiff.file.close(sync=False)


class TiffStack(Writer):
    """Goes on in a next part each time that a file is full."""

    def __init__(self, path: Path, force: bool, annotations: Annotations) -> None:
        super().__init__(path, force, annotations)
        self._stale = later_parts(path)
        self._tiff: _TiffFile | None = None
        self._parts = 0

    def add(self, pixels: Pixels, header: Header) -> None:
        if not self._tiff or not self._tiff.has_room(pixels):
            self.close()
            self._parts += 1
            path = part_path(self._path, self._parts)
            self._tiff = _TiffFile(path, self._force, self._annotations.pixel_mm)
        self._tiff.add(pixels, header.get("invalid"))
        while self._stale:  # or they would pass for the rest of this stack
            self._stale.pop().unlink()

    def finish(self) -> list[str]:
        if self._parts <= 1:
            return []
        last = part_path(self._path, self._parts).name
        return [f"a TIFF file is limited, so the stack is in {self._parts} parts, up to {last}"]

    def close(self) -> None:
        tiff, self._tiff = self._tiff, None
        if tiff:
            tiff.file.close()
