"""MRC stacks, in both byte orders."""

import struct

import numpy as np

from fluorod._arrays import stored_in
from fluorod._layout import make_layout
from fluorod._source import Role, Source
from fluorod._spec import Spec

MRC_SUFFIXES = (".mrc", ".mrcs")
_HEADER_BYTES = 1024
_TYPES = {0: "i1", 1: "i2", 2: "f4", 6: "u2", 12: "f2"}  # by mode


def open_mrc(spec: Spec, role: Role) -> Source:
    with spec.path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if len(header) < _HEADER_BYTES:
        raise ValueError("the file is truncated: it ends within its header")
    # Old writers leave out the stamp that tells the byte order, but a width fits in two bytes.
    order = "<" if any(header[:2]) else ">"
    width, height, count, mode, extended = struct.unpack_from(f"{order}4I76xI", header)
    if mode not in _TYPES:
        raise ValueError(f"its MRC mode is {mode}, expected 0, 1, 2, 6 or 12")
    layout = make_layout((count, height, width), spec, "tyx")
    dtype = np.dtype(order + _TYPES[mode])
    return stored_in(spec, _HEADER_BYTES + extended, dtype, layout).source("frames")
