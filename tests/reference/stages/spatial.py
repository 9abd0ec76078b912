"""Neighbourhood stages and their borders."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from reference.arrays import Plane
from reference.frame import Frame
from reference.noise import noise_of
from reference.registry import stage

PADDING: dict[str, Literal["edge", "constant"]] = {
    "replicate": "edge",
    "zero": "constant",
    "renormalize": "constant",
}


def pad(pixels: Plane, window: tuple[int, ...], border: str) -> tuple[Plane, tuple[slice, ...]]:
    """The frame with an apron for the window, and the slices that cut the apron off again."""
    reach = [side // 2 for side in window]
    padded = np.pad(pixels, [(r, r) for r in reach], PADDING[border])
    return padded, tuple(slice(r, r + side) for r, side in zip(reach, pixels.shape, strict=True))


def convolve_with(pixels: Plane, weights: Plane, border: str) -> Plane:
    padded, inside = pad(pixels, weights.shape, border)
    result: Plane = ndimage.convolve(padded, weights)[inside]
    if border == "renormalize":
        return result * float(weights.sum()) / convolve_with(np.ones_like(pixels), weights, "zero")
    return result


def windows_with_data(frame: Frame, window: tuple[int, int], border: str) -> Plane:
    """Each pixel's window, with NaN for the pixels without data. Their own windows are all 0."""
    windows = sliding_window_view(pad(frame.data, window, border)[0], window)
    return np.where(frame.excluded[..., None, None], 0, windows)


def renormalized(frame: Frame, weighted_sum: Callable[[Plane], Plane]) -> Plane:
    """Of a sum whose weights add up to 1: that over the pixels with data."""
    lost = weighted_sum(frame.excluded.astype(np.float64))
    return weighted_sum(np.nan_to_num(frame.data)) / np.where(frame.excluded, 1, 1 - lost)


def weight_rows(text: str) -> Plane:
    return np.array([[float(word) for word in row.split(",")] for row in text.split("/")])


@stage(size=int, border=str)
def median(frame: Frame, size: int = 3, border: str = "replicate") -> Plane:
    if border == "renormalize":
        raise ValueError("only linear stages can renormalize")
    if frame.excluded.any():
        sparse: Plane = np.nanmedian(windows_with_data(frame, (size, size), border), axis=(2, 3))
        return sparse
    padded, inside = pad(frame.pixels, (size, size), border)
    result: Plane = ndimage.median_filter(padded, size)[inside]
    return result


@stage(sigma=float, radius=int, border=str)
def gaussian(
    frame: Frame, sigma: float = 1, radius: int | None = None, border: str = "replicate"
) -> Plane:
    if radius is None:
        radius = int(4 * sigma + 0.5)
    line = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    line /= line.sum()

    # Every border separates, since the frame is a rectangle.
    def smooth(pixels: Plane) -> Plane:
        along_rows = convolve_with(pixels, line[np.newaxis, :], border)
        return convolve_with(along_rows, line[:, np.newaxis], border)

    return renormalized(frame, smooth)


@stage(kernel=weight_rows, border=str)
def convolve(frame: Frame, kernel: Plane, border: str = "replicate") -> Plane:
    if kernel.min() >= 0 and kernel.flat[kernel.size // 2] > 0:
        total = float(kernel.sum())
        return total * renormalized(frame, lambda x: convolve_with(x, kernel / total, border))
    lost = convolve_with(frame.excluded.astype(np.float64), kernel, border)
    return convolve_with(np.nan_to_num(frame.data), kernel, border) + lost * frame.pixels


@stage(sigma=float, border=str, engine=str)
def blur(frame: Frame, sigma: float = 8, border: str = "replicate", engine: str = "auto") -> Plane:
    return gaussian(frame, sigma, border=border)


@stage(sigma=float, amount=float, border=str)
def unsharp(
    frame: Frame, sigma: float = 2, amount: float = 0.7, border: str = "replicate"
) -> Plane:
    return frame.pixels + amount * (frame.pixels - gaussian(frame, sigma, border=border))


def _differences_from_guide(radius: int) -> Plane:
    """The weights that give each neighbour's, scaled to a total power of 1."""
    dy, dx = np.indices((7, 7)) - 3
    squares = dx**2 + dy**2
    guide = (squares == 0) / 4 + (squares <= 2) / 12
    differences = np.eye(49).reshape(7, 7, 7, 7)[(squares > 0) & (squares <= radius**2 + 1)] - guide
    return np.asarray(differences / np.linalg.norm(differences))


@stage(range=float, radius=int, noise_gain=float, read_noise=float, noise_blur=float, border=str)
def bilateral(
    frame: Frame,
    range: float = 2,
    radius: int = 3,
    noise_gain: float | None = None,
    read_noise: float | None = None,
    noise_blur: float | None = None,
    border: str = "replicate",
) -> Plane:
    x = frame.pixels
    near = windows_with_data(frame, (3, 3), border)
    guide = x / 4 + 3 / 4 * np.where(np.isnan(near), x[..., None, None], near).mean(axis=(2, 3))
    left_by_temporal, variance = frame.notes.get("temporal", (None, None))
    given = noise_gain, read_noise, noise_blur
    if given != (None, None, None) or not np.array_equal(x, left_by_temporal):
        variance = noise_of(frame.data, *given).variance(guide, *_differences_from_guide(radius))

    side = 2 * radius + 1
    neighbours = windows_with_data(frame, (side, side), border)
    squares = (neighbours - guide[..., None, None]) ** 2
    pairs = (squares + squares[..., ::-1, ::-1]) / (2 * range**2 * variance[..., None, None])
    dy, dx = np.indices((side, side)) - radius
    weights = np.fmax(1 - pairs, 0) ** 2 * (dx**2 + dy**2 <= radius**2 + 1)
    weights[..., radius, radius] = 1 / 4
    result: Plane = np.average(np.nan_to_num(neighbours), (2, 3), weights)
    return result
