"""Finds a straight edge in an image, and takes the profile across it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fluorod._exposures import filled, inliers, median_along_rows, spread
from fluorod._message import Pixels

_LEAST_ROWS = 24
_MOST_REACH = 256  # pixels to each side of the edge
_STEP_WIDTH = 5  # of the two boxes whose difference finds it
_ON_LINE = 2.5  # pixels
_BIN = 1 / 8  # pixels
_WIDEST_GAP = 0.3  # between the distances at which pixels lie from it
_MOST_WOBBLE = 0.2  # pixels
_SIGNIFICANT = 3  # standard errors
_MOST_FITTED = 100_000  # pixels
_NO_EDGE = "no straight edge is found; --region X,Y,WIDTH,HEIGHT can single it out"


class _Line(NamedTuple):
    """Where an image rises along its rows."""

    strength: float
    rows: range
    x: Pixels  # for each of the rows
    contrast: float


@dataclass
class Profile:
    """From 0 on one side to 1 on the other. Lengths are in pixels."""

    distance: Pixels
    value: Pixels
    blur: float = 0  # the variance of the distances within a bin

    def at(self, distances: Pixels) -> Pixels:
        return np.asarray(np.interp(distances, self.distance, self.value))

    def rise(self) -> float:
        """From 20 % to 80 %, which neither noise nor long tails move much."""
        widths = np.gradient(self.distance)
        return max(float(widths[(self.value > 0.2) & (self.value < 0.8)].sum()), 0.5)


@dataclass
class Edge:
    profile: Profile
    direction: str  # in which the profile runs
    angle_deg: float  # from the nearer axis
    rows: int
    noise: float  # of a pixel, as a share of the contrast
    contrast: float
    outliers: int


def _longest_run(marks: Pixels) -> range:
    """Where most are set, so that defects and noise do not cut it."""
    totals = np.concatenate([[0], np.cumsum(np.where(marks, 1, -1))])
    stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
    return range(int(np.argmin(totals[: stop + 1])), stop)


def _find_line(steps: Pixels) -> _Line | None:
    """`steps` is the rise at each border between columns, from _STEP_WIDTH on."""
    height, y = len(steps), np.arange(len(steps))
    x = steps.argmax(1) + _STEP_WIDTH - 0.5
    ends = np.unique(np.linspace(0, height - 1, 48).astype(int))
    first, last = (ends[each] for each in np.triu_indices(len(ends), 2))
    slopes = (x[last] - x[first]) / (last - first)
    on_lines = abs(x[first, None] + slopes[:, None] * (y - first[:, None]) - x) < _ON_LINE
    heights = steps.max(1)
    on_line = on_lines[np.argmax(on_lines @ heights)]
    contrast = float(np.median(heights[on_line]))
    rows = _longest_run(on_line & (heights > contrast / 3))
    if len(rows) < _LEAST_ROWS or contrast <= 0:
        return None
    # Away from the corners of a plate, if it ends within the image.
    margin = len(rows) // 8
    rows = range(
        rows.start + margin * (rows.start > 2), rows.stop - margin * (rows.stop < height - 2)
    )
    on_line &= (y >= rows.start) & (y < rows.stop)
    slope, start = np.polyfit(y[on_line], x[on_line], 1)
    strength = contrast * len(rows) / math.hypot(1, slope)
    return _Line(strength, rows, start + slope * np.array(rows), contrast)


def _orient(image: Pixels) -> tuple[bool, int, _Line, Pixels]:
    """Returns whether to transpose it, the sign with which it then rises along its rows, the line,
    and the medians along those."""
    found = []
    for transposed in False, True:
        medians = median_along_rows(filled(image.T if transposed else image), 5)
        sums, n = np.pad(np.cumsum(medians, 1), ((0, 0), (1, 0))), _STEP_WIDTH
        steps = (sums[:, 2 * n :] - 2 * sums[:, n:-n] + sums[:, : -2 * n]) / n
        for sign in 1, -1:
            if line := _find_line(sign * steps):
                found.append((transposed, sign, line, sign * medians))
    if not found:
        raise ValueError(_NO_EDGE)
    return max(found, key=lambda each: each[2].strength)


def _profile(distance: Pixels, values: Pixels, width: float = _BIN) -> Profile:
    has_data = ~np.isnan(values)
    distance, values = distance[has_data], values[has_data]
    bins = np.floor((distance - distance.min()) / width).astype(int)
    counts = np.bincount(bins)
    centres, means = (
        np.bincount(bins, each) / np.maximum(counts, 1) for each in (distance, values)
    )
    # A bin with few pixels would bring their noise in with a full bin's weight.
    is_full = counts > counts[bins].mean() / 4
    return Profile(centres[is_full], means[is_full], float(np.var(distance - centres[bins])))


def _clear_reach(distance: Pixels, values: Pixels, contrast: float) -> float:
    """Halfway to the next thing on either side, such as a plate's other edge, or to the border."""
    reach = min(-distance[:, 0].max(), distance[:, -1].min())
    # A steep edge leaves the image at its sides, so not all rows reach so far.
    reach = min(max(reach, 0.8 * min(-distance[:, 0].mean(), distance[:, -1].mean())), _MOST_REACH)
    coarse = _profile(distance, values, 4)
    steps = abs(coarse.value[2:] - coarse.value[:-2]) > contrast / 4
    where = abs(coarse.distance[1:-1])
    own_end = where[~steps].min(initial=math.inf) + 8
    return float(min(reach, where[steps & (where > own_end)].min(initial=math.inf) / 2))


def _without_defects(values: Pixels, contrast: float) -> Pixels:
    """Takes out what stands out on both sides along its row, which no edge does. A bad column goes
    whole, since the edge hides a part of it, and would seem to lie where the column does."""
    noises = np.quantile(abs(np.diff(filled(values.T))), 0.8, 1)
    values = np.where(noises < median_along_rows(noises[None], 7) / 100, np.nan, values)
    padded = np.pad(filled(values), ((0, 0), (1, 1)), "edge")
    left, right = padded[:, :-2], padded[:, 2:]
    excess = np.maximum(values - np.maximum(left, right), np.minimum(left, right) - values)
    is_bad = excess > max(3.5 * np.quantile(noises, 0.75), contrast / 4)
    return np.where(is_bad | (is_bad.mean(0) > 0.1), np.nan, values)


def _fit_plateaus(distance: Pixels, values: Pixels, has_trend: bool) -> tuple[Pixels, Pixels]:
    """Fits the outer two thirds of both sides, where `distance` ends at -1 and 1. Returns the fit
    at each pixel, and at the edge in each row on both sides.

    A trend scales both sides, so they share its curvature. Across the edge, the fit has only the
    orders that the data demand, since each brings more of their noise to the edge."""
    y = np.broadcast_to(np.linspace(-1, 1, len(values))[:, None], values.shape)
    outer = (abs(distance) > 1 / 3) & ~np.isnan(values)
    sides = [values[outer & (side * distance > 0)] for side in (-1, 1)]
    if min(map(len, sides)) < _LEAST_ROWS:
        raise ValueError("too few pixels beside the edge have data")
    low, high = (np.median(side) for side in sides)

    def terms(d: Pixels, y: Pixels) -> Pixels:
        own = [term * (side * d > 0) for term in (d**0, y, y * y, y * d, d) for side in (-1, 1)]
        scale = np.where(d > 0, high, low) / (high - low or 1)
        return np.stack([*own, scale * d**2, scale * d**3], -1)

    # These are enough.
    chosen = np.flatnonzero(outer)[:: np.count_nonzero(outer) // _MOST_FITTED + 1]
    design, wanted = terms(distance.flat[chosen], y.flat[chosen]), values.flat[chosen]
    is_high = distance.flat[chosen] > 0
    residuals = wanted - np.where(is_high, high, low)
    for count, newest in ((12, 1), (11, 1), (10, 2), (8, 0))[0 if has_trend else -1 :]:
        for _ in range(2):
            good = abs(residuals) < 1e-9 * abs(high - low)
            for side in is_high, ~is_high:
                good[side] |= inliers(residuals[side])
            used = design[good, :count]
            inverse = np.linalg.pinv(used.T @ used)
            weights = inverse @ (used.T @ wanted[good])
            residuals = wanted - design[:, :count] @ weights
        errors = residuals[good].std() * np.sqrt(inverse.diagonal())
        if (abs(weights) > _SIGNIFICANT * errors)[count - newest :].any():
            break
    fit = np.array([terms(*row)[:, :count] @ weights for row in zip(distance, y, strict=True)])
    at_edge = terms(*np.meshgrid([-1e-9, 1e-9], y[:, 0]))[..., :count] @ weights
    return fit, at_edge


def _check_sampling(profile: Profile, angle_deg: float) -> None:
    is_near = np.minimum(abs(profile.distance[:-1]), abs(profile.distance[1:])) < 2 * profile.rise()
    if not is_near.any() or np.diff(profile.distance)[is_near].max() > _WIDEST_GAP:
        raise ValueError(
            f"at {angle_deg:.2f} degrees, the good pixels do not sample the edge finely enough; "
            "set it 1.5 to 3 degrees from the rows or columns, and away from bad ones"
        )


def _row_shifts(distance: Pixels, values: Pixels, profile: Profile) -> Pixels:
    """How far beyond the line the edge lies in each row, by least squares."""
    half = profile.rise() / 2
    slopes = (profile.at(distance + half) - profile.at(distance - half)) / (2 * half)
    residuals = values - profile.at(distance)
    slopes[np.isnan(residuals) | (abs(distance) > 4 * half + 1)] = 0
    weights = (slopes * slopes).sum(1)
    weights[weights < np.median(weights) / 4] = np.nan
    return np.asarray(-(slopes * np.nan_to_num(residuals)).sum(1) / weights)


def _check_straight(residuals: Pixels) -> None:
    """The rows' shifts from the fitted curve, in groups so that noise averages out."""
    groups = np.array_split(residuals, min(len(residuals) // 6, 24))
    noise = np.var(np.diff(residuals)) / 2 / len(groups[-1])
    wobble = math.sqrt(max(np.var([group.mean() for group in groups]) - 3 * noise, 0))
    if wobble > _MOST_WOBBLE:
        raise ValueError(f"the edge is not straight: it strays by {wobble:.2f} pixels (rms)")


def _without_outliers(distance: Pixels, values: Pixels, noise: float) -> Pixels:
    kept = values
    for least in 0.2, 0.05, 0.01:
        profile = _profile(distance, kept, 2 * _BIN)
        leeway = abs(profile.at(distance + 0.25) - profile.at(distance - 0.25))
        is_near = abs(values - profile.at(distance)) <= max(5 * noise, least) + leeway
        kept = np.where(is_near, values, np.nan)
    return kept


def _straighten(distance: Pixels, values: Pixels, noise: float) -> Pixels:
    """Returns how far the edge lies beyond the line in each row, as a parabola."""
    y, curve = np.linspace(-1, 1, len(values)), np.zeros(len(values))
    for _ in range(10):
        shifted = distance - curve[:, None]
        kept = _without_outliers(shifted, values, noise)
        shifts = _row_shifts(shifted, kept, _profile(shifted, kept, 2 * _BIN))
        good = inliers(shifts - np.nanmedian(shifts))
        if np.count_nonzero(good) < _LEAST_ROWS // 2:
            raise ValueError(_NO_EDGE)
        change = np.polyval(np.polyfit(y[good], shifts[good], 2), y)
        curve += change
        if np.ptp(change) < 0.02:
            break
    _check_straight((shifts - change)[good])
    return curve


def find_edge(image: Pixels, at_top: Pixels, has_trend: bool) -> Edge:
    """`at_top` are the pixels that may be saturated. With a trend, the widest tails go too."""
    if min(image.shape) < _LEAST_ROWS:
        raise ValueError(f"the image is too small, expected {_LEAST_ROWS} pixels each way")
    transposed, sign, line, medians = _orient(image)
    rows = slice(line.rows.start, line.rows.stop)
    slope = (line.x[-1] - line.x[0]) / (len(line.x) - 1)
    cosine = 1 / math.hypot(1, slope)
    distance = (np.arange(medians.shape[1]) - line.x[:, None]) * cosine
    reach = _clear_reach(distance, medians[rows], line.contrast)

    area = rows, (abs(distance) <= reach).any(0)
    given, at_top = ((each.T if transposed else each)[area] for each in (sign * image, at_top))
    distance = distance[:, area[1]]
    within = abs(distance) <= reach
    values = np.where(within, _without_defects(given, line.contrast), np.nan)
    trend, at_edge = _fit_plateaus(distance / reach, values, has_trend)
    if (contrasts := np.diff(at_edge)).min() < line.contrast / 3:
        raise ValueError(_NO_EDGE)
    values = (values - trend) / contrasts + (distance > 0)

    dark, bright = (spread(values[at * distance > reach / 3] - (at > 0)) for at in (-sign, sign))
    if at_top[sign * distance > 0].mean() > 0.1 and dark > 1e-3:
        raise ValueError("the bright side of the edge is saturated")
    if (noise := max(dark, bright)) > 0.5:
        raise ValueError(_NO_EDGE)

    near = (abs(distance) < 12 * _profile(distance, values, 1).rise()).any(0)
    curve = _straighten(distance[:, near], values[:, near], noise)
    distance = distance - curve[:, None]
    slope += (curve[-1] - curve[0]) / cosine / (len(curve) - 1)
    angle_deg = math.degrees(math.atan(abs(slope)))

    values = _without_outliers(distance, values, noise)
    profile = _profile(distance, values)
    if reach < 6 * profile.rise():
        raise ValueError(f"the edge has {reach:.0f} clear pixels to a side, too few for its blur")
    _check_sampling(profile, angle_deg)
    return Edge(
        profile,
        "vertical" if transposed else "horizontal",
        angle_deg,
        len(values),
        noise=math.hypot(dark, bright) / math.sqrt(2),
        contrast=float(contrasts.mean()),
        outliers=int(np.count_nonzero(within & np.isnan(values) & ~np.isnan(given))),
    )
