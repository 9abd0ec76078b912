"""Checks every pixel of every result, as fast as a GPU makes them.

A few pictures take turns, so results recur. Each is compared with the NumPy reference when it is
first seen, and from then on known by its hash.
"""

from dataclasses import dataclass, replace

import numpy as np
import xxhash

from bench.workload import HISTORY, Workload
from reference import Calibration, Chain
from reference.arrays import Image

PICTURES = 7  # a prime above --slots, so that a stale buffer seldom holds the right one
CORRECTION = "offset | gain scale=30000 | defect"


@dataclass(frozen=True)
class Settings:
    head: str
    weight: float = 1  # of the recursive filter after it; 1 if there is none
    tail: str = ""
    dark_shift: int = 0

    @property
    def chain(self) -> str:
        recursive = f"recursive weight={self.weight}" if self.weight < 1 else ""
        return " | ".join(filter(None, (self.head, recursive, self.tail)))

    def dark(self, workload: Workload) -> Image:
        return workload.small_references()["dark"] + np.float32(self.dark_shift)


_REFERENCE = Settings(f"{CORRECTION} | median size=3", 0.25, "gaussian sigma=1 radius=2")
_REGULATED = Settings(f"{CORRECTION} | regulate k=8")
# Each differs from the one before in its chain or its dark, which restarts the recursive filter.
ROUND = (
    _REFERENCE,
    replace(_REFERENCE, dark_shift=300),
    replace(_REGULATED, dark_shift=300),
    _REGULATED,
    Settings(f"{CORRECTION} | gaussian sigma=1.5"),
)


def digest(pixels: Image) -> int:
    state = xxhash.xxh3_64()
    state.update(pixels.data)  # unlike the one-call form, it lets other threads run
    return state.intdigest()


def extended(history: bytes, picture: int, settings: Settings) -> bytes:
    """The pictures that bear on the next result, oldest first."""
    return (history + bytes([picture]))[-HISTORY if settings.weight < 1 else -1 :]


class Checker:
    """For any number of threads."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._heads = {settings: self._run_head(settings) for settings in ROUND}
        self.known: set[tuple[Settings, bytes, int]] = set()

    def _run_head(self, settings: Settings) -> Image:
        small, dark = self._workload.small_references(), settings.dark(self._workload)
        chain = Chain(settings.head, Calibration(dark, small["flat"], defects=small["defects"]))
        return np.stack([chain(picture).exact for picture in self._workload.small_frames])

    def _expect(self, settings: Settings, history: bytes) -> Image:
        shares = np.eye(PICTURES)[history[0]]
        for picture in history[1:]:
            shares *= 1 - settings.weight
            shares[picture] += settings.weight
        average = np.einsum("i,ijk", shares, self._heads[settings])
        return self._workload.enlarge(Chain(settings.tail)(average).pixels)

    def check(self, pixels: Image, settings: Settings, history: bytes) -> int:
        """Returns their hash, or raises ValueError unless all are within one count."""
        case = (settings, history, digest(pixels))
        if case not in self.known:
            expected = self._expect(settings, history)
            error = np.maximum(pixels, expected) - np.minimum(pixels, expected)
            if wrong := np.count_nonzero(error > 1):
                raise ValueError(f"{wrong} pixels are wrong, by up to {error.max()}, in {settings}")
            self.known.add(case)
        return case[-1]
