"""The parts of a frame that options describe."""

from collections.abc import Callable
from typing import Any

import numpy as np

from reference.arrays import Marks


def numbers(text: str) -> list[float]:
    return [float(word) for word in text.split(",")]


REGION: dict[str, Callable[[str], Any]] = {"roi": numbers, "circle": numbers, "central": float}


def region(
    shape: tuple[int, ...],
    roi: list[float] | None = None,
    circle: list[float] | None = None,
    central: float | None = None,
) -> Marks:
    """The pixels that are within all that is given."""
    y, x = np.indices(shape)
    inside = np.ones(shape, bool)
    if roi:
        left, top, width, height = roi
        inside &= (left <= x) & (x < left + width) & (top <= y) & (y < top + height)
    circles = [circle] if circle else []
    if central:
        circles.append([(shape[1] - 1) / 2, (shape[0] - 1) / 2, central * min(shape) / 2])
    for centre_x, centre_y, radius in circles:
        inside &= (x - centre_x) ** 2 + (y - centre_y) ** 2 <= radius**2
    return inside
