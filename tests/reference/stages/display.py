"""Tones and geometry for a screen."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage, special

from reference.arrays import Image, Marks, Plane
from reference.frame import Frame
from reference.regions import REGION, numbers, region
from reference.registry import stage

GRID = 128


def grid_lines(used: Any) -> Image:
    """The middles of equal parts of the span that is used."""
    (lines,) = np.nonzero(used)
    first, side = (lines[0], lines[-1] + 1 - lines[0]) if lines.size else (0, 1)
    parts = min(side, GRID)
    middles: Image = first + (2 * np.arange(parts) + 1) * side // (2 * parts)
    return middles


def saturated_areas(frame: Frame) -> Marks:
    """A defect is in one if most of the good pixels that are nearest to it are."""
    areas, good = frame.saturated.copy(), frame.good
    for y, x in np.argwhere(frame.defective):
        windows = (np.s_[max(y - r, 0) : y + r + 1, max(x - r, 0) : x + r + 1] for r in (1, 2, 3))
        votes = (frame.saturated[each][good[each]] for each in windows)
        areas[y, x] = next((vote.mean() > 0.5 for vote in votes if vote.size), False)
    return areas


def follow(
    frame: Frame, inside: Marks, percentiles: list[float], weight: float, reach: float
) -> Plane:
    grid = np.ix_(grid_lines(inside.any(axis=1)), grid_lines(inside.any(axis=0)))
    samples = frame.pixels[grid][(inside & ~frame.excluded)[grid]]
    ends: Plane = np.percentile(
        samples if samples.size else [0.0], percentiles, method="inverted_cdf"
    )
    if not frame.beam.onset and "ends" in frame.memory:
        last = frame.memory["ends"]
        if samples.size and max(ends[0] - last[1], last[0] - ends[1]) > reach:
            weight = 1
        ends = last + weight * (ends - last) if frame.beam.lit else last
    if frame.beam.lit:
        frame.memory["ends"] = ends
    return ends


@stage(
    low=float,
    high=float,
    low_percentile=float,
    high_percentile=float,
    weight=float,
    min_width=float,
    invert=str,
    saturated=str,
    gamma=float,
    table=numbers,
    **REGION,
)
def window(
    frame: Frame,
    low: float = np.nan,
    high: float = np.nan,
    low_percentile: float = 0.5,
    high_percentile: float = 99.5,
    weight: float = 0.1,
    min_width: float = 0.001,
    invert: str = "off",
    saturated: str = "keep",
    gamma: float = 1,
    table: list[float] | None = None,
    **measured: Any,
) -> Plane:
    free = np.isnan([low, high])
    if free.any():
        inside = region(frame.pixels.shape, **measured)
        reach = min_width if free.all() else np.inf
        followed = follow(frame, inside, [low_percentile, high_percentile], weight, reach)
        ends = np.where(free, followed, [low, high])
        lack = max(min_width - (ends[1] - ends[0]), 0)
        low, high = ends + np.array([-lack, lack]) * free / free.sum()
        frame.stats |= {"window_low": low, "window_high": high}

    tones = np.clip((frame.pixels - low) / (high - low), 0, 1)
    tones = (1 - tones if invert == "on" else tones) ** (1 / gamma)
    if saturated == "white":
        tones[saturated_areas(frame)] = 1
    if table:
        tones = np.interp(tones, np.linspace(0, 1, len(table)), table) / max(table)
    frame.for_display = True
    frame.fill = frame.invalid_fill = 0
    shares: Plane = tones
    return shares


@stage(fill=float, **REGION)
def shutter(frame: Frame, fill: float = 0, **opening: Any) -> Plane:
    frame.masked = frame.masked | ~region(frame.pixels.shape, **opening)
    frame.fill = fill
    return frame.pixels


def rearranged(frame: Frame, rearrange: Callable[[Any], Any]) -> Plane:
    """Of the marks, only those of the pixels without data follow."""
    frame.masked, frame.invalid, frame.not_finite = map(
        rearrange, (frame.masked, frame.invalid, frame.not_finite)
    )
    frame.saturated = frame.defective = frame.was_not_finite = np.zeros_like(frame.masked)
    pixels: Plane = rearrange(frame.pixels)
    return pixels


@stage(size=int, method=str)
def bin(frame: Frame, size: int = 2, method: str = "mean") -> Plane:
    rows, columns = (side // size for side in frame.pixels.shape)

    def sums(image: Image) -> Any:
        blocks = image[: rows * size, : columns * size].reshape(rows, size, columns, size)
        return blocks.sum(axis=(1, 3))

    total, count = sums(np.nan_to_num(frame.data)), sums(~frame.excluded)
    masked = sums(~frame.masked) == 0
    rearranged(frame, lambda image: (sums(image) > 0) & (count == 0))
    frame.masked = masked
    mean: Plane = total / np.maximum(count, 1)
    return mean * (1 if method == "mean" else size * size)


@stage(roi=numbers)
def crop(frame: Frame, roi: list[float]) -> Plane:
    x, y, width, height = map(int, roi)
    return rearranged(frame, lambda image: image[y : y + height, x : x + width])


@stage(axis=str)
def flip(frame: Frame, axis: str = "x") -> Plane:
    return rearranged(frame, np.fliplr if axis == "x" else np.flipud)


def resampled(frame: Frame, matrix: Any, centre: Any) -> Plane:
    """The matrix and the centre are for rows and then columns."""
    shape = frame.pixels.shape
    offset = centre - matrix @ (np.array(shape) - 1) / 2
    values, weights = (
        ndimage.affine_transform(each, matrix, offset, order=1, mode="nearest")
        for each in (np.nan_to_num(frame.data), ~frame.excluded * 1.0)
    )

    def nearest(image: Image) -> Any:
        return ndimage.affine_transform(image, matrix, offset, order=0, mode="grid-constant")

    rearranged(frame, nearest)
    frame.masked |= ~nearest(np.ones(shape, bool))
    interpolated: Plane = np.where(frame.excluded, 0, values / np.maximum(weights, 1e-9))
    return interpolated


@stage(factor=float, centre=numbers)
def zoom(frame: Frame, factor: float = 2, centre: list[float] | None = None) -> Plane:
    place = centre[::-1] if centre else (np.array(frame.pixels.shape) - 1) / 2
    return resampled(frame, np.eye(2) / factor, place)


@stage(turns=int, degrees=float)
def rotate(frame: Frame, turns: int = 1, degrees: float | None = None) -> Plane:
    if degrees is not None:
        cos, sin = special.cosdg(degrees), special.sindg(degrees)
        middle = (np.array(frame.pixels.shape) - 1) / 2
        return resampled(frame, np.array([[cos, -sin], [sin, cos]]), middle)
    return rearranged(frame, lambda image: np.rot90(image, -turns)) if turns else frame.pixels


@stage()
def tap(frame: Frame) -> Plane:
    return frame.pixels
