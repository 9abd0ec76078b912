"""The mean of darks, flats or gains, and whether they may be averaged. The reference lists the
rules, and proto/files/stack.c and stack_check.c have the same."""

import math
from collections.abc import Sequence

import numpy as np

from fluorod._message import Pixels
from fluorod._source import all_ones

_FEWEST_PIXELS = 16  # that tell a level from noise
_LIT_COUNTS = 0.005 * 65535
_PATCH_SIDE, _PATCHES_A_SIDE, _PATCH_FRAMES = 64, 4, 16


def _patch_places(side: int) -> Pixels:
    """The rows or columns in which the daemon measures the noise, as in base/patches.h."""
    stride = max(side // _PATCHES_A_SIDE, _PATCH_SIDE)
    patch, offset = np.divmod(np.arange(min(side, _PATCHES_A_SIDE * _PATCH_SIDE)), _PATCH_SIDE)
    return np.asarray(patch * stride + (stride - _PATCH_SIDE) // 2 + offset)


class Mean:
    """Of each pixel, over the frames in which it has data. `markers` is the daemon's `invalid`."""

    def __init__(self, reference: str, markers: Sequence[float | str] = ()) -> None:
        self._reference = reference
        self._markers = () if reference == "gain" else markers
        self._sums: Pixels = np.empty(0)
        self._counts: Pixels = np.empty(0)
        self._highest: Pixels = np.empty(0)
        self._patches: list[Pixels] = []
        self._squares = 0.0  # of all samples
        self._levels: list[tuple[float, int]] = []  # each frame's sum, and its pixels with data
        self._is_uint16 = True

    @property
    def frames(self) -> int:
        return len(self._levels)

    def _has_data(self, pixels: Pixels, marks_ones: bool) -> Pixels:
        has_data: Pixels = np.isfinite(pixels)
        ones = all_ones(pixels.dtype)
        # No detector counts as far as 32 bits reach, so those are a marker whatever was said.
        marks_ones |= "ones" in self._markers or ones == 2**32 - 1
        if marks_ones and self._reference != "gain":
            has_data &= pixels != ones
        for marker in self._markers:
            if not isinstance(marker, str):
                has_data &= pixels.astype(np.float32) != np.float32(marker)
        return has_data

    def add(self, pixels: Pixels, marks_ones: bool = False) -> None:
        if not self._levels:
            self._sums, self._counts = np.zeros(pixels.shape), np.zeros(pixels.shape, np.uint32)
            self._highest = np.full(pixels.shape, np.nan)
        if pixels.shape != self._sums.shape:
            raise ValueError(
                "a frame is {1} x {0} (width x height), but those before it are {3} x {2}".format(
                    *pixels.shape, *self._sums.shape
                )
            )
        has_data = self._has_data(pixels, marks_ones)
        values = np.where(has_data, pixels, 0).astype(np.float64)
        if self._reference in ("dark", "flat") and self.frames < _PATCH_FRAMES:
            places = np.ix_(*map(_patch_places, pixels.shape))
            self._patches.append(np.where(has_data[places], values[places], np.nan))
        self._sums += values
        self._counts += has_data
        np.fmax(self._highest, values, out=self._highest, where=has_data)
        self._squares += float(np.square(values).sum())
        self._levels.append((float(values.sum()), int(np.count_nonzero(has_data))))
        self._is_uint16 &= pixels.dtype.str[1:] == "u2"

    def _noise(self) -> float:
        """Of a pixel, beyond what all do together."""
        total, samples = (math.fsum(each) for each in zip(*self._levels, strict=True))
        pixels = np.count_nonzero(self._counts)
        squares = self._squares + total**2 / samples
        squares -= float((np.square(self._sums) / np.maximum(self._counts, 1)).sum())
        squares -= math.fsum(part**2 / count for part, count in self._levels if count)
        # Less than that is left by rounding.
        is_noisy = squares > 1e-12 * self._squares and samples > pixels
        return math.sqrt(squares / (samples - pixels)) if is_noisy else 0

    def _objection(self, levels: list[float], pixels: int) -> str | None:
        low, mean, noise = min(levels), math.fsum(levels) / len(levels), self._noise()
        if (rise := max(levels) - low) <= 10 * noise / math.sqrt(pixels):
            return None
        if self._reference == "gain":
            return "these are different gains" if rise > 0.25 * abs(mean) else None
        if self._reference == "flat":
            return "a frame among the flats is unlit" if low < 0.4 * mean else None
        is_lit = rise > max(_LIT_COUNTS, 0.05 * abs(low)) or (
            noise > 0 and rise > max(3 * noise, 0.5 * abs(low))
        )
        return "a frame among the darks is lit" if is_lit else None

    def check(self, remedy: str) -> None:
        """Refuses frames that cannot be of one thing. `remedy` says how to force them."""
        pixels = max(count for _, count in self._levels)
        if self.frames < 2 or pixels < _FEWEST_PIXELS:
            return
        numbered = enumerate(self._levels)
        levels = {n: total / count for n, (total, count) in numbered if count >= pixels / 2}
        if not (verdict := self._objection(list(levels.values()), pixels)):
            return
        high, low = (pick(levels, key=levels.__getitem__) for pick in (max, min))
        stages = (
            "A JUNGFRAU's planes G0, G1 and G2 are gain stages and no stack: load them as "
            "jungfrau-pedestal or jungfrau-gain. "
        )
        raise ValueError(
            f"{verdict}: of {self.frames} frames counted from 0, frame {high} has a level of "
            f"{levels[high]:.5g} and frame {low} of {levels[low]:.5g}. "
            f"{stages if self.frames in (3, 4) else ''}{remedy} to average them all the same"
        )

    def image(self) -> Pixels:
        """NaN where no frame has data. A uint16 gain is a compressed one, and keeps its type."""
        if self._reference == "gain" and self._is_uint16:
            if self.frames > 1:  # a mean would blur the zeros that mark defects
                raise ValueError(
                    "a uint16 gain is a compressed one, and has one frame; are these flats?"
                )
            return self._sums.astype(np.uint16)
        with np.errstate(invalid="ignore"):
            return np.asarray(self._sums / self._counts, np.float32)

    def highest(self) -> Pixels | None:
        """Each pixel's highest value in several flats. It shows clipping that the mean hides."""
        is_needed = self._reference == "flat" and self.frames > 1
        return self._highest.astype(np.float32) if is_needed else None

    def patches(self) -> Pixels | None:
        """Pieces of the first of several darks or flats, from which the daemon learns the noise."""
        return np.array(self._patches, "<f4") if len(self._patches) > 1 else None
