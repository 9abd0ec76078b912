"""PATH[:DATASET][,OPTION...], as the daemon's flags and fluorod-ctl take it too."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fluorod._message import frame_shape

ALL_KEYS = -1
_TYPE = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|[<>=|]?(b1|[ui][1248]|f[248])")


@dataclass(frozen=True)
class Spec:
    path: Path
    suffix: str = ""  # all that was typed after the path
    dataset: str = ""

    size: tuple[int, int] | None = None  # height, width
    type: np.dtype[Any] | None = None
    endian: str = ""
    skip: int = 0

    axes: str = ""
    channel: str = ""
    key: int | None = None
    gaps: bool = False

    invert: bool = False
    force: bool = False
    bits: int = 0
    base: str = ""
    order: str = ""
    encoding: str = ""

    def __str__(self) -> str:
        return f"{self.path}{self.suffix}"


def _matching(pattern: str | re.Pattern[str]) -> Callable[[str], str]:
    def read(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(text)
        return text

    return read


def _size(text: str) -> tuple[int, int]:
    return frame_shape([int(side) for side in reversed(text.lower().split("x"))])


def _bytes(text: str) -> int:
    if not (match := re.fullmatch(r"([0-9]+) ?(?:([KMG])i?)?B?", text, re.IGNORECASE)):
        raise ValueError(text)
    return int(match[1]) << 10 * " KMG".index((match[2] or " ").upper())


def _axes(text: str) -> str:
    return text if _matching("c?t*xy")("".join(sorted(text))) else ""


def _bits(text: str) -> int:
    if not 0 < (bits := int(text, 16 if "x" in text.lower() else 10)) < 2**32:
        raise ValueError(text)
    return bits


def _switch(text: str) -> bool:
    return not _matching("")(text)


_OPTIONS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "size": ("WIDTHxHEIGHT, each from 1 to 16384", _size),
    "type": (
        "uint8 to uint64, int8 to int64, or float16 to float64",
        lambda text: np.dtype(_matching(_TYPE)(text)),
    ),
    "endian": ("little or big", _matching("little|big")),
    "skip": ("a number of bytes", _bytes),
    "axes": ("a letter for each axis: y, x, t for frames, c for channels", _axes),
    "channel": ("a name or a number", _matching(".+")),
    "key": ("0, 1, 2, 3 or all", lambda text: ("all", *"0123").index(text) + ALL_KEYS),
    "gaps": ("no value", _switch),
    "invert": ("no value", _switch),
    "force": ("no value", _switch),
    "bits": ("a number from 1 to 0xffffffff", _bits),
    "base": ("0 or 1", _matching("0|1")),
    "order": ("xy or yx", _matching("xy|yx")),
    "encoding": ("a name such as windows-1252", _matching(".+")),
}


def _with_options(path: str, suffix: str) -> Spec:
    dataset, *options = suffix.split(",")
    values = {}
    for option in options:
        name, _, value = (part.strip() for part in option.partition("="))
        if name not in _OPTIONS:
            raise ValueError(f"unknown option {name!r}, expected {', '.join(_OPTIONS)}")
        expected, read = _OPTIONS[name]
        try:
            values[name] = read(value)
        except ValueError:
            raise ValueError(f"{name} is {value!r}, expected {expected}") from None

    spec = Spec(Path(path), suffix, dataset[1:], **values)
    if spec.skip or spec.endian == "big" if spec.type is None else not spec.size:
        raise ValueError("a raw file needs both size=WIDTHxHEIGHT and type=TYPE")
    if spec.type is not None and spec.endian == "big":
        return replace(spec, type=spec.type.newbyteorder(">"))
    return spec


def parse_spec(name: str | os.PathLike[str] | Spec) -> Spec:
    """The path is the longest start of the name that exists, so it may hold ',' and ':'."""
    if isinstance(name, Spec):
        return name
    text = os.fspath(name)
    cuts = [len(text), *(at for at in reversed(range(len(text))) if text[at] in ",:")]
    cut = next((at for at in cuts if os.path.exists(text[:at])), len(text))
    return _with_options(text[:cut], text[cut:])
