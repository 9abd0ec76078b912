"""Neighbourhood stages and their borders."""

from typing import Literal

import numpy as np
from scipy import ndimage

from reference.arrays import Plane
from reference.frame import Frame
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


def weight_rows(text: str) -> Plane:
    return np.array([[float(word) for word in row.split(",")] for row in text.split("/")])


@stage(size=int, border=str)
def median(frame: Frame, size: int = 3, border: str = "replicate") -> Plane:
    if border == "renormalize":
        raise ValueError("only linear stages can renormalize")
    padded, inside = pad(frame.pixels, (size, size), border)
    result: Plane = ndimage.median_filter(padded, size)[inside]
    return result


@stage(sigma=float, radius=int, border=str)
def gaussian(
    frame: Frame, sigma: float, radius: int | None = None, border: str = "replicate"
) -> Plane:
    if radius is None:
        radius = int(4 * sigma + 0.5)
    line = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    line /= line.sum()
    # Every border separates, since the frame is a rectangle.
    along_rows = convolve_with(frame.pixels, line[np.newaxis, :], border)
    return convolve_with(along_rows, line[:, np.newaxis], border)


@stage(kernel=weight_rows, border=str)
def convolve(frame: Frame, kernel: Plane, border: str = "replicate") -> Plane:
    return convolve_with(frame.pixels, kernel, border)
