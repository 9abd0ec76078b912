"""Grey PNG and PGM, through Pillow."""

import re
from typing import Any

import numpy as np

from fluorod._arrays import stored_in
from fluorod._layout import make_layout
from fluorod._message import Pixels
from fluorod._source import Image, Role, Source, count_frames, optional_module
from fluorod._spec import Spec

_TYPES = {"1": "u1", "L": "u1", "P": "u1", "I": ">u2", "I;16": ">u2"}
_STRETCH = {"L;2": 85, "L;4": 17}  # by which Pillow brings a PNG's few bits to 8
_SEVERAL = "the PGM holds several images, expected one; pamsplit makes a file of each"


def has_picture_magic(start: bytes) -> bool:
    return bool(re.match(rb"\x89PNG|P[25]\s+[#0-9]", start))


def _open(spec: Spec) -> Any:
    return optional_module("PIL.Image", "formats").open(spec.path, formats=["PNG", "PPM"])


def _png_pixels(spec: Spec) -> Pixels:
    with _open(spec) as picture:
        if picture.mode != "P":
            stretch = _STRETCH.get(picture.tile[0][3], 1)
            pixels: Pixels = np.asarray(picture) // stretch
            return pixels.astype(_TYPES[picture.mode])
        colours = np.asarray(picture.convert("RGB"))
    if np.ptp(colours, 2).any():
        raise ValueError("this is a colour image (palette), expected grey")
    return colours[..., 0]


def _check_alone(spec: Spec, start: int) -> None:
    """After a PGM's pixels, the header of another image may follow."""
    with spec.path.open("rb") as file:
        file.seek(start)
        if has_picture_magic(file.read(64).lstrip()):
            raise ValueError(_SEVERAL)


def open_picture(spec: Spec, role: Role) -> Source:
    with _open(spec) as picture:
        if picture.mode not in _TYPES:
            raise ValueError(f"this is a colour image ({picture.mode}), expected grey")
        if getattr(picture, "n_frames", 1) > 1:
            raise ValueError("this is an animated PNG, expected one image")
        is_png, dtype = picture.format == "PNG", np.dtype(_TYPES[picture.mode])
        layout = make_layout((1, picture.height, picture.width), spec, "tyx")
        decoder, _, offset, _ = picture.tile[0]
    count = count_frames(layout)
    if is_png:
        return Source(count, lambda: iter([Image(_png_pixels(spec))]))

    # Pillow would stretch a PGM's values from its largest to the type's.
    if decoder != "ppm_plain":
        _check_alone(spec, offset + picture.height * picture.width * dtype.itemsize)
        return stored_in(spec, offset, dtype, layout).source(role)
    words = spec.path.read_bytes()[offset:].split()
    if b"P2" in words:
        raise ValueError(_SEVERAL)
    numbers = np.array(words).astype(dtype)
    if numbers.size < picture.height * picture.width:
        raise ValueError("the file is truncated")
    return Source(count, lambda: iter([Image(numbers.reshape(layout.image_shape))]))
