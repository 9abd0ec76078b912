"""`defect method=directional`. An image has NaN for each pixel that is not good."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np

from reference.arrays import Marks, Plane

MARGIN, NEAR, FAR = 24, 8, 16


def vector(heading: int) -> tuple[int, int]:
    """128 steps along two sides of a square make half a turn."""
    return (32, heading - 32) if heading < 64 else (96 - heading, 32)


def score(image: Plane, x: int, y: int, heading: int, reach: int) -> float:
    """(x, y) is the pixel below and to the right of the cell's middle."""
    dx, dy = vector(heading)
    if heading >= 64:
        image, x, y, dx, dy = image.T, y, x, dy, dx
    along, across = np.meshgrid(np.arange(-reach, reach), np.arange(-5, 5))
    drift = np.floor(dy / dx * (along + 0.5) + 0.5).astype(int)
    lines = image[y + across + drift, x + along]
    counts = np.isfinite(lines).sum(axis=1)
    places = np.flatnonzero(counts)
    if counts.sum() < 2 * reach + 4 or len(places) < 3:
        return 0
    lines, counts = lines[places], counts[places]
    means = np.nanmean(lines, axis=1)
    between = np.polyfit(places, means, 1, w=np.sqrt(counts), full=True)[1][0]
    within = np.nansum((lines.T - means) ** 2) + 1e-4 * counts.sum() * np.nanvar(lines)
    return float(between * counts.sum() / within) if within else 0


def best_heading(image: Plane, x: int, y: int, reach: int) -> int | None:
    scores = [
        sum(score(image, x, y, heading, length) for length in {NEAR, reach})
        for heading in range(0, 128, 4)
    ]
    if not max(scores) > 0:
        return None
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


def first_good(image: Plane, x: int, y: int, dx: int, dy: int, reach: int) -> tuple[float, float]:
    """The distance and the value where a ray first passes between good pixels."""
    steps = (abs(step) for step in (dx, dy))
    times = {Fraction(k, step) for step in steps for k in range(1, step * reach // 32 + 1)}
    for time in sorted(times):
        u, v = x + time * dx, y + time * dy
        value = between(image[:, int(u)], v) if u.denominator == 1 else between(image[int(v)], u)
        if not math.isnan(value):
            return float(time), value
    return math.nan, math.nan


def trial(image: Plane, x: int, y: int, heading: int, distance: int) -> float:
    """The mean square error of interpolating the pixels around a cell's middle from that far."""
    dx, dy = vector(heading)
    if heading >= 64:
        image, x, y, dx, dy = image.T, y, x, dy, dx
    drift = math.floor(dy / dx * distance + 0.5)
    behind, own, ahead = (
        image[y - 5 + side * drift :, x - 2 + side * distance :][:10, :4] for side in (-1, 0, 1)
    )
    squares = (own - (behind + ahead) / 2) ** 2
    return float(np.nansum(squares) / max(np.isfinite(squares).sum(), 1))


def repairs(image: Plane, defects: Marks, plain: Plane) -> Plane:
    """NaN where the plain repair stays."""
    found = np.full_like(image, np.nan)
    image = np.pad(image, MARGIN, constant_values=np.nan)
    headings: dict[tuple[int, int], int | None] = {}
    places = (np.argwhere(defects) + MARGIN).tolist()
    counts = Counter((x // 4, y // 4) for y, x in places)
    for y, x in places:
        cell = x // 4, y // 4
        reach = FAR if counts[cell] > 2 else NEAR
        middle = 4 * cell[0] + 2, 4 * cell[1] + 2
        if cell not in headings:
            headings[cell] = best_heading(image, *middle, reach)
        if (heading := headings[cell]) is None:
            continue
        dx, dy = vector(heading)
        (far, ahead), (near, behind) = (
            first_good(image, x, y, s * dx, s * dy, reach) for s in (1, -1)
        )
        around = image[y - 3 : y + 4, x - 3 : x + 4]
        low, high = (extreme.reduce(around, axis=None) for extreme in (np.fmin, np.fmax))
        if abs(ahead - behind) <= (high - low) / 2:
            value = (ahead * near + behind * far) / (far + near)
            distance = min(math.floor(32 * (far + near) / 2 + 0.5), reach - 2)
            distances = distance, max(distance // 2, 1), 1
            *long, short = (trial(image, *middle, heading, each) for each in distances)
            if (value - plain[y - MARGIN, x - MARGIN]) ** 2 >= 4 * (max(long) - 2 * short):
                found[y - MARGIN, x - MARGIN] = np.clip(value, low, high)
    return found
