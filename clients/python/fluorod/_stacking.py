"""From the arrays that users have to frames, and from results to one array."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from fluorod._copier import Copier
from fluorod._flags import is_path
from fluorod._message import Frame, Header, Pixels, is_pixel_type

Headers = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

_NEAREST_TYPES = {"b": np.uint8, "i": np.int32, "u": np.uint32, "f": np.float32}


def as_frame(image: Any) -> Pixels:
    """Narrows the types that the daemon lacks, such as NumPy's defaults."""
    if isinstance(image, np.ma.MaskedArray) and np.ma.is_masked(image):
        raise ValueError("a frame has masked values: give mask=, or fill them with invalid=")
    pixels = np.asarray(image)
    if is_pixel_type(pixels.dtype):
        return pixels
    if pixels.dtype.kind not in _NEAREST_TYPES:
        raise ValueError(f"the dtype is {pixels.dtype}, expected real numbers")
    narrow: Pixels = pixels.astype(_NEAREST_TYPES[pixels.dtype.kind])
    if narrow.dtype.kind != "f" and not np.array_equal(narrow, pixels):
        raise ValueError(
            f"a frame's values, {pixels.min()} to {pixels.max()}, do not fit {narrow.dtype}; "
            "convert the array with astype"
        )
    return narrow


def is_one_image(frames: Any) -> bool:
    """Raises ValueError for what is neither an image nor a stack."""
    if is_path(frames):
        raise ValueError("frames is a file's name, expected arrays; fluorod-client reads files")
    if hasattr(frames, "shape"):
        if len(frames.shape) not in (2, 3):
            raise ValueError(
                f"the shape is {tuple(frames.shape)}, expected (height, width) or "
                "(frames, height, width)"
            )
        return len(frames.shape) == 2
    return isinstance(frames, Sequence) and len(frames) > 0 and np.ndim(frames[0]) == 1


def check_headers(headers: Headers, frames: int) -> None:
    if isinstance(headers, Sequence) and len(headers) != frames:
        raise ValueError(f"there are {len(headers)} header(s) for {frames} frame(s)")


def with_headers(frames: Any, headers: Headers, first: int) -> Iterator[tuple[Pixels, Header]]:
    """Numbers the frames from `first`, unless their headers do."""
    if isinstance(frames, Sized):
        check_headers(headers, len(frames))
    for index, image in enumerate(frames):
        if isinstance(headers, Sequence) and index == len(headers):
            raise ValueError(f"there are more frames than the {len(headers)} header(s)")
        given = headers[index] if isinstance(headers, Sequence) else headers or {}
        yield as_frame(image), {"frame": first + index, **given}


class ResultStack:
    """`frames` is how many are sent, or 0 if that is not known."""

    def __init__(self, frames: int, copier: Copier) -> None:
        self._frames, self._copier = frames, copier
        self._pixels: Pixels = np.empty((0, 0, 0), np.float32)
        self.headers: list[Header] = []

    def _make_room(self, like: Pixels, expected: int) -> None:
        count, old = len(self.headers), self._pixels
        if count and like.shape != old.shape[1:]:
            raise ValueError(
                f"result {count} has the shape {like.shape} and those before it {old.shape[1:]}, "
                "so they make no stack"
            )
        dtype = np.result_type(old.dtype, like.dtype) if count else like.dtype
        if count == len(old) or dtype != old.dtype:
            self._pixels = np.empty((max(expected, 2 * count, 1), *like.shape), dtype)
            if count:
                self._pixels[:count] = old[:count]

    def add(self, result: Frame) -> None:
        self._make_room(result.pixels, -(-self._frames // result.header.get("summed", 1)))
        self._copier.copy(self._pixels[len(self.headers)], result.pixels)
        self.headers.append(result.header)

    def array(self) -> Pixels:
        count = len(self.headers)
        return self._pixels if count == len(self._pixels) else self._pixels[:count]
