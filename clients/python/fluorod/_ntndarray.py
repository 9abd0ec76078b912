"""Between frames and EPICS's NTNDArray, as areaDetector fills it in."""

import math
import struct
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fluorod._message import (
    Frame,
    Header,
    Pixels,
    decode_pixels,
    describe,
    encode,
    frame_shape,
    is_pixel_type,
)
from fluorod._source import optional_module
from fluorod._stacking import as_frame

# In the order of pvData's ScalarType, by which `codec.parameters` names a compressed array's type.
_SCALAR_TYPES = {
    np.dtype(code): f"{name}Value"
    for code, name in zip(
        ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"),
        "boolean byte short int long ubyte ushort uint ulong float double".split(),  # noqa: SIM905
        strict=True,
    )
}
_LARGEST_BYTES = 1 << 30
_BITSHUFFLE_BLOCK_BYTES = 8192  # that library's default, which areaDetector leaves alone
_BLOSC_LENGTH_AT = 12
_FRAMING = struct.Struct(">QI")  # the plain bytes of the whole, and of a block
_OWN_KEYS = ("dtype", "shape", "time_ns", "timing", "first_seq", "ticket", "compression")


def _stamp_ns(stamp: Any) -> int:
    return int(stamp["secondsPastEpoch"] * 10**9 + stamp["nanoseconds"])


def identity_of(array: Any) -> tuple[int, int, int]:
    return array["uniqueId"], _stamp_ns(array["dataTimeStamp"]), _stamp_ns(array["timeStamp"])


def _shape_of(array: Any) -> tuple[int, int]:
    sides = [dimension["size"] for dimension in array["dimension"]][::-1]
    while len(sides) > 2 and 1 in sides:
        sides.remove(1)
    if len(sides) > 2:
        sizes = " x ".join(map(str, sides[::-1]))
        raise ValueError(f"its dimensions are {sizes}, expected a greyscale image")
    return frame_shape([1, *sides][-2:])


def _plain_type(array: Any, pixels: int) -> np.dtype[Any]:
    number, announced = array["codec.parameters"], array["uncompressedSize"]
    if not isinstance(number, int) or not 0 < number < len(_SCALAR_TYPES):
        raise ValueError(f"codec.parameters is {number!r:.40}, expected the number of a pixel type")
    dtype = list(_SCALAR_TYPES)[number]
    if pixels * dtype.itemsize > _LARGEST_BYTES:
        raise ValueError(f"it has more than {_LARGEST_BYTES} bytes")
    if announced not in (0, pixels * dtype.itemsize):
        raise ValueError(f"its uncompressedSize, {announced}, is not that of {pixels} {dtype}")
    return dtype


def _framed(codec: str, data: Pixels, size: int) -> tuple[str, Pixels] | None:
    """As the daemon takes it, if it has that codec. areaDetector leaves the framing out."""
    if codec == "bslz4":
        compression, lead = "bslz4", _FRAMING.pack(size, _BITSHUFFLE_BLOCK_BYTES)
    elif codec == "lz4hdf5":
        compression, lead = "lz4", b""
    elif codec == "lz4" and data.size != size:  # or the block would pass for a plain one
        compression, lead = "lz4", _FRAMING.pack(size, size) + struct.pack(">I", data.size)
    else:
        return None
    return compression, np.concatenate([np.frombuffer(lead, np.uint8), data])


def _codecs() -> Any:
    return optional_module("imagecodecs", "codecs")


def _decode_blosc(data: Pixels, like: Pixels) -> Any:
    """That library believes its header, and would read past the end."""
    if struct.unpack_from("<I", data.data, _BLOSC_LENGTH_AT)[0] > data.size:
        raise ValueError("it is truncated")
    return _codecs().blosc_decode(data, out=like.nbytes)


# None of them makes more than `like` has, or a byte more to show that there is too much.
_DECODERS: dict[str, Callable[[Pixels, Pixels], Any]] = {
    "zlib": lambda data, like: zlib.decompressobj().decompress(data.data, like.nbytes + 1),
    "lz4": lambda data, like: _codecs().lz4_decode(data, out=like.nbytes),
    "lz4hdf5": lambda data, like: _codecs().lz4h5_decode(data, out=like.nbytes),
    "blosc": _decode_blosc,
    "jpeg": lambda data, like: _codecs().jpeg8_decode(data, out=like),
}


def _decoded(codec: str, data: Pixels, shape: tuple[int, int], dtype: np.dtype[Any]) -> Pixels:
    like = np.empty(shape, dtype)
    if codec not in (*_DECODERS, "bslz4"):
        raise ValueError(f"its codec is {codec!r:.40}, expected bslz4, {', '.join(_DECODERS)}")
    try:
        if codec in _DECODERS:
            return np.frombuffer(_DECODERS[codec](data, like), dtype).reshape(shape)
        framed = _framed(codec, data, like.nbytes)
        assert framed
        return decode_pixels({"dtype": dtype, "shape": shape, "compression": codec}, framed[1])
    except Exception as error:  # every decoder has exceptions of its own
        raise ValueError(f"its {codec} cannot be decoded: {error}") from None


def _pixels_of(array: Any, may_stay_compressed: bool) -> tuple[Header, Pixels]:
    shape, codec, data = _shape_of(array), array["codec.name"], array["value"]
    data = np.empty(0, np.uint8) if data is None else data
    if codec:
        dtype = _plain_type(array, math.prod(shape))
        data = data.view(np.uint8)[: array["compressedSize"] or None]
        size = math.prod(shape) * dtype.itemsize
        if may_stay_compressed and is_pixel_type(dtype) and (framed := _framed(codec, data, size)):
            return {"dtype": dtype.name, "shape": shape, "compression": framed[0]}, framed[1]
        data = _decoded(codec, data, shape, dtype)
    if data.size != math.prod(shape):
        raise ValueError(f"it has {data.size} pixels for {shape[1]} x {shape[0]}")
    pixels = as_frame(data.reshape(shape))
    return describe(pixels), pixels


def _attributes_of(array: Any) -> Iterator[tuple[str, object]]:
    for attribute in array["attribute"] or ():
        try:
            name, value = attribute["name"], attribute["value"]
        except UnicodeDecodeError:
            continue
        if isinstance(value, str | int | float):
            yield name, value


def to_message(array: Any, numbered: bool, may_stay_compressed: bool) -> tuple[bytes, Pixels]:
    """Returns a frame's header and its bytes. Raises ValueError for what can be no frame."""
    header, pixels = _pixels_of(array, may_stay_compressed)
    number, data_ns, stamp_ns = identity_of(array)
    if numbered:
        header["frame"] = number
    if 0 < (data_ns or stamp_ns) < 2**63:
        header["time_ns"] = data_ns or stamp_ns
    meta = {"timeStamp_ns": stamp_ns} if stamp_ns else {}
    try:
        return encode({**header, "meta": {**meta, "ndattr": dict(_attributes_of(array))}}), pixels
    except ValueError:
        return encode({**header, "meta": {**meta, "ndattr": "(too long)"}}), pixels


def _flattened(members: Header, lead: str = "") -> Iterator[tuple[str, object]]:
    for key, value in members.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{lead}{key}.")
        elif isinstance(value, str | int | float):
            yield f"{lead}{key}".removeprefix("meta.ndattr."), value


def _typed(value: object) -> tuple[str, object]:
    """areaDetector takes no booleans, and wants 32 bits in such attributes as ColorMode."""
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return "i" if -(2**31) <= value < 2**31 else "l", int(value)
    if isinstance(value, float):
        return "d", value
    return "s", str(value).encode(errors="replace").decode()


def _stamp(time_ns: int) -> Header:
    return dict(zip(("secondsPastEpoch", "nanoseconds"), divmod(time_ns, 10**9), strict=True))


def to_fields(result: Frame) -> Header:
    """Those of the NTNDArray that shows a result."""
    header, pixels = result.header, np.asarray(result.pixels)
    own = {key: value for key, value in header.items() if key not in _OWN_KEYS}
    attributes = dict(_flattened(own)) | {"ColorMode": 0}
    data_ns = header.get("time_ns", time.time_ns())
    stamp_ns = attributes.pop("meta.timeStamp_ns", None)
    if not isinstance(stamp_ns, int) or not 0 < stamp_ns < 2**63:
        stamp_ns = int(data_ns)
    return {
        "value": (_SCALAR_TYPES[pixels.dtype], pixels.ravel()),
        "codec": {"name": "", "parameters": ("i", list(_SCALAR_TYPES).index(pixels.dtype))},
        "compressedSize": pixels.nbytes,
        "uncompressedSize": pixels.nbytes,
        "uniqueId": (header["frame" if "frame" in header else "seq"] + 2**31) % 2**32 - 2**31,
        "dataTimeStamp": _stamp(data_ns),
        "timeStamp": _stamp(stamp_ns),
        "dimension": [
            {"size": side, "fullSize": side, "binning": 1} for side in pixels.shape[::-1]
        ],
        "attribute": [{"name": name, "value": _typed(value)} for name, value in attributes.items()],
    }
