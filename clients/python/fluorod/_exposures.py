"""Frames made ready for measuring: as float64, corrected, and NaN where they have no data."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fluorod._message import Pixels
from fluorod._reading import list_files, open_stored
from fluorod._source import Role, all_ones

_OUTLIER_SIGMAS = 6
_LEAST_OUTLIER_COUNTS = 8  # since a few photons are far from normal
_SAMPLES = 5000  # that give a spread well enough
_CLIPPED_SHARE = 0.02
_MOST_FILL = 0.2


class Exposure(NamedTuple):
    values: Pixels
    at_top: Pixels  # the pixels that have the frame's highest raw value
    step: float  # between raw values, or 0 if they are not whole numbers

    @property
    def is_saturated(self) -> bool:
        return bool(self.at_top.mean() > _CLIPPED_SHARE)


def _fill(values: Pixels) -> Pixels:
    """The zeros that the daemon puts for masked pixels: few, in a noisy frame, and without the ones
    that come with counting."""
    zeros, sample = values == 0, np.nan_to_num(values[::8], posinf=0, neginf=0)
    is_noisy = np.median(abs(np.diff(sample, 2))) > 1e-5 * np.median(abs(sample))
    are_fill = is_noisy and 4 * np.mean(abs(values) == 1) < zeros.mean() < _MOST_FILL
    return np.asarray(zeros & are_fill)


@dataclasses.dataclass
class Corrections:
    """All of the images have the region's size."""

    region: tuple[int, int, int, int] | None = None  # x, y, width, height
    mask: Pixels | None = None
    dark: Pixels | None = None
    gain: Pixels | None = None
    drops_fill: bool = False
    shape: tuple[int, ...] = ()  # of the first frame, which all must have

    def cut(self, pixels: Pixels) -> Pixels:
        self.shape = self.shape or pixels.shape
        height, width = pixels.shape
        if pixels.shape != self.shape:
            raise ValueError(
                f"it is {width} x {height}, and the others are {self.shape[1]} x {self.shape[0]}"
            )
        x, y, across, down = self.region or (0, 0, width, height)
        if x + across > width or y + down > height:
            raise ValueError(f"the region reaches beyond its {width} x {height} pixels")
        return pixels[y : y + down, x : x + across]

    def apply(self, pixels: Pixels, marks_ones: bool) -> Exposure:
        pixels = self.cut(pixels)
        if pixels.dtype.kind not in "biuf":
            raise ValueError(f"the dtype is {pixels.dtype}, expected real numbers")
        values = pixels.astype(float)
        lacks_data = ~np.isfinite(values) | (False if self.mask is None else self.mask)
        if marks_ones:
            lacks_data |= pixels == all_ones(pixels.dtype)
        if self.drops_fill and min(values.shape) > 2:
            lacks_data |= _fill(values)
        if lacks_data.all():
            raise ValueError("a frame has no pixel with data")
        values[lacks_data] = np.nan
        at_top = values == np.nanmax(values)
        step = float(np.array_equal(values, np.rint(values), equal_nan=True))
        if self.dark is not None:
            values -= self.dark
        if self.gain is not None:
            values *= self.gain
        return Exposure(values, at_top, step)


def read_exposures(
    names: Sequence[str], role: Role, corrections: Corrections
) -> Iterator[Exposure]:
    for spec in list_files(names):
        for image in open_stored(spec, role).images():
            try:
                exposure = corrections.apply(image.pixels, image.has_markers)
            except ValueError as error:
                raise ValueError(f"{spec}: {error}") from None
            yield exposure


class Average:
    """The mean and the variance of each pixel. It has no data if it lacks them in any frame."""

    def __init__(self, exposures: Iterable[Exposure]) -> None:
        rest = iter(exposures)
        self.first, self.count = next(rest), 1
        self.mean = self.first.values.copy()
        self._squares = np.zeros_like(self.mean)
        for exposure in rest:
            self.count += 1
            change = exposure.values - self.mean
            self.mean += change / self.count
            self._squares += change * (exposure.values - self.mean)

    def variance(self) -> Pixels:
        return self._squares / (self.count - 1)


def spread(residuals: Pixels) -> float:
    """A standard deviation that up to 5 % of outliers cannot inflate without bound."""
    flat = residuals.ravel()
    # An odd stride, so that it does not stay in one column of a frame.
    sizes = np.abs(flat[:: flat.size // _SAMPLES | 1])
    sizes = sizes[~np.isnan(sizes)]
    return float(np.quantile(sizes, 0.95)) / 1.96 if sizes.size else 0.0


def inliers(residuals: Pixels, step: float = 0) -> Pixels:
    """NaN is none."""
    limit = max(_OUTLIER_SIGMAS * spread(residuals), _LEAST_OUTLIER_COUNTS * step)
    return np.abs(residuals) <= limit


def median_along_rows(image: Pixels, size: int) -> Pixels:
    """Of `size` pixels, which is odd, with the image mirrored at its borders."""
    padded = np.pad(image, ((0, 0), (size // 2, size // 2)), "reflect")
    medians = np.empty_like(image)
    for row, values in enumerate(np.lib.stride_tricks.sliding_window_view(padded, size, 1)):
        medians[row] = np.partition(values, size // 2)[:, size // 2]
    return medians


def filled(image: Pixels) -> Pixels:
    """With the pixels that have no data interpolated along their rows, or 0 if there are none."""
    image = image.copy()
    for row in image:
        if (gaps := np.isnan(row)).any():
            known = np.flatnonzero(~gaps)
            row[gaps] = np.interp(np.flatnonzero(gaps), known, row[known]) if known.size else 0
    return image
