"""`defect method=directional`. An image has NaN for each pixel that is not good."""

import math
from fractions import Fraction

import numpy as np

from reference.arrays import Marks, Plane

MARGIN, REACH = 24, 16
ALONG, ACROSS = np.meshgrid(np.arange(-8, 8), np.arange(-5, 5))


def vector(heading: int) -> tuple[int, int]:
    """128 steps along two sides of a square make half a turn."""
    return (32, heading - 32) if heading < 64 else (96 - heading, 32)


def score(image: Plane, x: int, y: int, heading: int) -> float:
    """(x, y) is the pixel below and to the right of the cell's middle."""
    dx, dy = vector(heading)
    if heading >= 64:
        image, x, y, dx, dy = image.T, y, x, dy, dx
    drift = np.floor(dy / dx * (ALONG + 0.5) + 0.5).astype(int)
    lines = image[y + ACROSS + drift, x + ALONG]
    counts = np.isfinite(lines).sum(axis=1)
    places = np.flatnonzero(counts)
    if counts.sum() < 20 or len(places) < 3:
        return 0
    lines, counts = lines[places], counts[places]
    means = np.nanmean(lines, axis=1)
    between = np.polyfit(places, means, 1, w=np.sqrt(counts), full=True)[1][0]
    within = np.nansum((lines.T - means) ** 2) + 1e-5 * np.nansum(lines**2)
    return float(between * counts.sum() / within) if within else 0


def best_heading(image: Plane, x: int, y: int) -> int:
    scores = [score(image, x, y, heading) for heading in range(0, 128, 4)]
    best = int(np.argmax(scores))
    before, top, after = np.take(scores, [best - 1, best, best + 1], mode="wrap")
    bend = before - 2 * top + after
    return math.floor(4 * (best + ((before - after) / (2 * bend) if bend else 0)) + 0.5) % 128


def between(line: Plane, place: Fraction) -> float:
    whole, part = math.floor(place), float(place % 1)
    if not part:
        return float(line[whole])
    bends = np.diff(line[whole - 1 : whole + 3], 2)
    bend = min(bends, key=abs) if bends.prod() > 0 else 0
    return float((1 - part) * line[whole] + part * line[whole + 1] - part * (1 - part) / 2 * bend)


def first_good(image: Plane, x: int, y: int, dx: int, dy: int) -> tuple[float, float]:
    """The distance and the value where a ray first passes between good pixels."""
    steps = (abs(step) for step in (dx, dy))
    times = {Fraction(k, step) for step in steps for k in range(1, step * REACH // 32 + 1)}
    for time in sorted(times):
        u, v = x + time * dx, y + time * dy
        value = between(image[:, int(u)], v) if u.denominator == 1 else between(image[int(v)], u)
        if not math.isnan(value):
            return float(time), value
    return math.nan, math.nan


def repairs(image: Plane, defects: Marks) -> Plane:
    """NaN where the plain repair stays."""
    found = np.full_like(image, np.nan)
    image = np.pad(image, MARGIN, constant_values=np.nan)
    headings: dict[tuple[int, int], int] = {}
    for y, x in (np.argwhere(defects) + MARGIN).tolist():
        middle = x // 4 * 4 + 2, y // 4 * 4 + 2
        if middle not in headings:
            headings[middle] = best_heading(image, *middle)
        dx, dy = vector(headings[middle])
        (far, ahead), (near, behind) = (first_good(image, x, y, s * dx, s * dy) for s in (1, -1))
        around = image[y - 3 : y + 4, x - 3 : x + 4]
        low, high = (extreme.reduce(around, axis=None) for extreme in (np.fmin, np.fmax))
        if abs(ahead - behind) <= (high - low) / 2:
            value = (ahead * near + behind * far) / (far + near)
            found[y - MARGIN, x - MARGIN] = np.clip(value, low, high)
    return found
