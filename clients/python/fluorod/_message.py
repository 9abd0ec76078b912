"""Frames, ends of series and their headers."""

import json
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Pixels: TypeAlias = NDArray[Any]
Header: TypeAlias = dict[str, Any]

MAX_HEADER_BYTES = 64 * 1024
MAX_RESULT_HEADER_BYTES = MAX_HEADER_BYTES + 8 * 1024
_MAX_SIDE = 16384
_MAX_NAME_BYTES = 255
_MAX_TILES = 256
_MAX_DETECTOR_BYTES = 2048
# Of `meta`: the daemon puts the same words in the place of what is deeper.
_MAX_DEPTH = 100
_TOO_DEEP = "(nested too deep)"
_DTYPES = ("uint8", "uint16", "uint32", "int16", "int32", "float32")
# NumPy takes microseconds to spell a type's name.
_DTYPE_NAMES = {np.dtype(name): name for name in _DTYPES}


class Frame:
    """A result, with its `header` as a dict and its `pixels`.

    On the ring, the pixels are a view of the daemon's memory. That memory is given back when the
    last reference to it goes, or earlier by `release()` or at the end of a `with` block. You may
    keep frames, even after the receiver is closed: when nearly all of the receiver's cells are in
    use, further frames are copies.
    """

    def __init__(
        self, header: Header, pixels: Pixels | Any, give_back: Callable[[], object] | None = None
    ) -> None:
        self.header = header
        self._pixels: Pixels | None = pixels
        self._give_back = give_back

    # Any stands for GpuArray, which by its name would make every caller rule it out.
    @property
    def pixels(self) -> Pixels | Any:
        """A read-only NumPy array; or with `gpu`, a [GpuArray](#gpuarray)."""
        if self._pixels is None:
            raise ValueError("the frame has been released")
        return self._pixels

    def release(self) -> None:
        """Gives the memory back now. No view of the pixels may be used afterwards."""
        try:
            if self._give_back:  # first, or a finalizer would do it, and swallow a Ctrl-C
                self._give_back()
        finally:
            self._pixels = None

    def __enter__(self) -> "Frame":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"Frame(header={self.header!r})"


@dataclass
class End:
    """The end of a series. It has only a `header`."""

    header: Header


@dataclass(frozen=True)
class Rejection:
    """A frame that the daemon did not process, and the `reason`.

    `index` is how many frames its sender had sent before it, or None over ZeroMQ. `frame` is its
    number or None. `dropped` is true if nothing was wrong, but the daemon had no room.
    """

    index: int | None
    frame: int | None
    dropped: bool
    reason: str

    def __str__(self) -> str:
        which = "a frame" if self.frame is None else f"frame {self.frame}"
        return f"{which} was {'dropped' if self.dropped else 'rejected'}: {self.reason}"


def is_pixel_type(dtype: np.dtype[Any]) -> bool:
    return dtype.newbyteorder("=") in _DTYPE_NAMES


def pixel_type(dtype: DTypeLike) -> np.dtype[Any]:
    """Returns the type in which such pixels travel: the same, in this machine's byte order."""
    native = np.dtype(dtype).newbyteorder("=")
    if native not in _DTYPE_NAMES:
        raise ValueError(
            f"the dtype is {np.dtype(dtype)}, expected one of {', '.join(_DTYPES)}; "
            "convert the array with astype"
        )
    return native


def frame_shape(shape: Sequence[int]) -> tuple[int, int]:
    if len(shape) != 2 or not all(1 <= side <= _MAX_SIDE for side in shape):
        raise ValueError(
            f"the shape is {tuple(shape)}, expected (height, width), each from 1 to {_MAX_SIDE}"
        )
    return operator.index(shape[0]), operator.index(shape[1])


def describe(pixels: Pixels) -> Header:
    return {"dtype": _DTYPE_NAMES[pixel_type(pixels.dtype)], "shape": frame_shape(pixels.shape)}


def packed(pixels: Pixels) -> Pixels:
    """Returns the pixels row after row in the type that `describe` names, copied if need be."""
    return np.ascontiguousarray(pixels, pixel_type(pixels.dtype))


def checked_integer(key: str, value: int) -> int:
    if not hasattr(value, "__index__") or not -(2**63) <= operator.index(value) < 2**63:
        raise ValueError(f"{key} is {value!r}, expected an integer that fits 64 bits")
    return operator.index(value)


def checked_name(key: str, value: object) -> str:
    if not isinstance(value, str) or "\0" in value or len(value.encode()) > _MAX_NAME_BYTES:
        raise ValueError(
            f"{key} is {value!r:.60}, expected a string of at most {_MAX_NAME_BYTES} bytes"
        )
    return value


def checked_origin(origin: Sequence[int]) -> list[int]:
    place = [operator.index(each) for each in origin]
    if len(place) != 2 or not all(0 <= each < _MAX_SIDE for each in place):
        raise ValueError(f"origin is {place}, expected (x, y), each from 0 to {_MAX_SIDE - 1}")
    return place


def checked_tiling(
    tile: Sequence[int] | None, tiles: Sequence[int] | None, frame: int | None
) -> Header:
    if tile is None or tiles is None or frame is None:
        raise ValueError("a tile needs all of tile, tiles and frame")
    place, grid = ([operator.index(each) for each in pair] for pair in (tile, tiles))
    if not (
        len(place) == len(grid) == 2
        and all(0 <= at < count for at, count in zip(place, grid, strict=True))
        and grid[0] * grid[1] <= _MAX_TILES
    ):
        raise ValueError(
            f"tile is {place} and tiles is {grid}, expected (row, column) from 0 within "
            f"(rows, columns), of at most {_MAX_TILES} in all"
        )
    return {"tile": place, "tiles": grid}


def checked_detector(detector: Header) -> Header:
    """The daemon would pass over one that is refused here."""
    if not isinstance(detector, dict) or len(encode(detector)) > _MAX_DETECTOR_BYTES:
        raise ValueError(f"detector is no dict of at most {_MAX_DETECTOR_BYTES} bytes as JSON")
    json.dumps(detector, allow_nan=False, default=_plain)
    return detector


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain)
_BRACKET_OR_STRING = re.compile(r'[][{}]|"(?:[^"\\]|\\.)*"')


def _pruned(value: object, levels: int) -> object:
    if not isinstance(value, dict | list | tuple):
        return value
    if levels == 0:
        return _TOO_DEEP
    if isinstance(value, dict):
        return {key: _pruned(each, levels - 1) for key, each in value.items()}
    return [_pruned(each, levels - 1) for each in value]


def _pruned_text(text: str, levels: int) -> str:
    pieces, kept_from, depth = [], 0, 0
    for token in _BRACKET_OR_STRING.finditer(text):
        if token[0] in "[{":
            if depth == levels:
                pieces += [text[kept_from : token.start()], json.dumps(_TOO_DEEP)]
            depth += 1
        elif token[0] in "]}":
            depth -= 1
            if depth == levels:
                kept_from = token.end()
    return "".join(pieces) + (text[kept_from:] if depth <= levels else "")


def encode(header: Header) -> bytes:
    try:
        written = _ENCODER.encode(header)
    except RecursionError:
        written = _ENCODER.encode(_pruned(header, 1 + _MAX_DEPTH))
    # A lone surrogate, as in a file name that is not UTF-8, becomes its JSON escape.
    text = written.encode(errors="backslashreplace")
    if len(text) > MAX_HEADER_BYTES:
        raise ValueError(f"the header has {len(text)} bytes, expected at most {MAX_HEADER_BYTES}")
    return text


def _loads(text: bytes | str) -> object:
    try:
        return json.loads(text)
    except RecursionError:
        # Recordings may hold `meta` of any depth.
        whole = text if isinstance(text, str) else text.decode()
        return json.loads(_pruned_text(whole, 1 + _MAX_DEPTH))


def decode(text: bytes | str) -> Header:
    try:
        header = _loads(text)
    except ValueError:
        header = None
    if not isinstance(header, dict):
        raise ValueError(f"the message starts with {text[:60]!r}, expected a JSON object")
    return header


def decode_event(header: Header) -> End | None:
    """Returns None for the events that readers pass over."""
    return End(header) if header.get("event") == "end" else None


def _decompress(header: Header, data: NDArray[np.uint8]) -> NDArray[np.uint8]:
    try:
        from dectris.compression import decompress
    except ImportError:
        raise ImportError(
            "the results are compressed: install dectris-compression to read them, or leave "
            "compression= out of the daemon's output"
        ) from None
    try:
        size = np.dtype(header["dtype"]).itemsize
        plain = decompress(data.tobytes(), header["compression"], elem_size=size)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"a result cannot be decompressed: {error}") from None
    return np.frombuffer(plain, np.uint8)


def decode_pixels(header: Header, data: NDArray[np.uint8]) -> Pixels:
    if "compression" in header:
        data = _decompress(header, data)
    try:
        return data.view(np.dtype(header["dtype"])).reshape(header["shape"])
    except (KeyError, TypeError, ValueError):
        raise ValueError(
            f"a result has {data.size} bytes of pixels, which does not fit its dtype "
            f"{header.get('dtype')!r} and shape {header.get('shape')!r}"
        ) from None
