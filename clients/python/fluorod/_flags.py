"""From the keywords of a private daemon to its command line."""

import numbers
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

# The private daemon's own, and those with which it would take no frames.
_RESERVED = (
    "input",
    "ring",
    "control",
    "state-dir",
    "config",
    "instance",
    "check",
    "describe",
    "help",
    "version",
)


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def values_of(value: Any) -> Sequence[Any]:
    """A list of names or numbers repeats a flag. Any other list is one array."""
    if isinstance(value, list | tuple) and all(is_path(v) or np.isscalar(v) for v in value):
        return value
    return [] if value is None else [value]


class Flags:
    """An array is saved in `folder`, so that the daemon judges it just as it would a file."""

    def __init__(self, folder: Path, force: bool) -> None:
        self.words: list[str] = []
        self._folder, self._force = folder, force
        self._has_arrays = False

    def _save(self, name: str, value: Any) -> str:
        if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
            raise ValueError(f"{name} has masked values: give mask=, or fill them")
        array = np.asarray(value)
        if array.ndim < 2 or array.dtype.kind not in "buif":
            raise ValueError(
                f"{name} is an array of {array.dtype} with the shape {array.shape}, expected "
                "an image or a stack of real numbers, or a file's name"
            )
        np.save(path := self._folder / f"{name}.npy", array)
        self._has_arrays = True
        return f"{path},force" if self._force else str(path)

    def _text(self, name: str, value: Any) -> str:
        if is_path(value):
            return os.fsdecode(value)
        if isinstance(value, np.ndarray) and not value.ndim:
            value = value.item()
        if isinstance(value, bool | np.bool_):
            return "true" if value else "false"
        if isinstance(value, numbers.Real):
            return str(value)
        if isinstance(value, np.dtype | type):
            return np.dtype(value).name
        return self._save(name, value)

    def add(self, keyword: str, value: Any) -> None:
        if (flag := keyword.replace("_", "-")) in _RESERVED:
            raise ValueError(f"{keyword} cannot be given to a private daemon")
        self.words += [f"--{flag}={self._text(flag, each)}" for each in values_of(value)]

    def reworded(self, refusal: str) -> str:
        """An array has no name to put an option after."""
        advice = re.compile(r"',force'( after [\w' ]*name)?")
        return (
            advice.sub(r"force=True (for a file, \g<0>)", refusal) if self._has_arrays else refusal
        )

    def add_planes(self, planes: Mapping[str, Any]) -> None:
        for name, value in planes.items():
            if not re.fullmatch(r"\w+", name):
                raise ValueError(f"a plane is named {name!r}, expected letters, digits and '_'")
            self.words += [
                f"--plane={name}={self._text(f'plane-{name}', each)}" for each in values_of(value)
            ]
