"""The stages that undo what the detector did."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.interpolate import make_interp_spline

from reference import directional
from reference.arrays import Marks, Plane
from reference.frame import Frame
from reference.registry import stage
from reference.stages.spatial import windows_with_data

AVERAGES: dict[str, Callable[[Plane], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "directional": np.mean,
}


@stage()
def offset(frame: Frame) -> Plane:
    dark = frame.calibration.dark
    if dark is None:
        frame.lacks_dark = True
        frame.calibrated = False
        return frame.pixels
    return frame.pixels - np.where(np.isfinite(dark), dark, 0)


def numbers(text: str) -> list[float]:
    return [float(word) for word in text.split(",")]


def spans(text: str) -> list[int]:
    """The columns of FIRST,LAST/FIRST,LAST."""
    pairs = (map(int, span.split(",")) for span in text.split("/"))
    return [column for first, last in pairs for column in range(first, last + 1)]


def row_medians(values: Plane, usable: Marks) -> Plane:
    rows = zip(values, usable, strict=True)
    return np.array([np.median(row[kept]) if kept.any() else 0 for row, kept in rows])


@stage(columns=spans, split=int, limit=float)
def rownoise(
    frame: Frame, columns: list[int] | None = None, split: int | None = None, limit: float = 3
) -> Plane:
    height, width = frame.pixels.shape
    masked = frame.masked
    if columns:
        samples = frame.pixels  # masked ones too, since shielded columns are masked
        usable = np.isin(np.arange(width), columns) & ~(
            frame.invalid | frame.was_not_finite | frame.saturated
        )
    else:
        around = sliding_window_view(np.pad(frame.pixels, ((4, 4), (0, 0)), "edge"), 9, axis=0)
        samples = frame.pixels - np.median(np.delete(around, 4, axis=-1), axis=-1)
        usable = (
            frame.good
            & ~frame.saturated
            & ~ndimage.binary_dilation(frame.excluded, np.ones((9, 1)))
        )

    lit_rows = np.flatnonzero(~masked.all(axis=1))
    field = np.s_[lit_rows[0] : lit_rows[-1] + 1] if lit_rows.size else np.s_[:height]
    corrected = frame.pixels.copy()
    for half in (np.s_[:, : split or width], np.s_[:, split or width :]):
        offsets = row_medians(samples[half], usable[half])
        most = np.inf if columns else limit * 1.4826 * np.median(np.abs(offsets[field]))
        corrected[half] -= np.clip(offsets, -most, most)[:, np.newaxis]
    return corrected


@stage(a=numbers, b=numbers)
def lag(frame: Frame, a: list[float] | None = None, b: list[float] | None = None) -> Plane:
    """Solves the detector's convolution for its newest input, from all the earlier ones."""
    if a is None or b is None:  # the reference's calibration has no terms
        frame.calibrated = False
        return frame.pixels
    earlier = frame.memory.setdefault("earlier", [])
    # A pixel's time stands still while it has no data.
    ghost, age = np.zeros_like(frame.pixels), np.zeros_like(frame.pixels)
    for light in reversed(earlier):
        age += np.isfinite(light)
        ghost += np.nan_to_num(light) * (np.exp(-np.multiply.outer(age, a)) @ b)
    earlier.append((frame.data - ghost) / (1 + sum(b)))
    return (frame.pixels - ghost) / (1 + sum(b))


def along_curves(frame: Frame, good: Marks, scale: float | None) -> Plane:
    """Each pixel's own levels lead to the levels' means, and the end segments go on."""
    levels = frame.calibration.levels()
    means = levels[:, good].mean(axis=1) if good.any() else np.zeros(len(levels))
    if scale is not None and good.any():
        means *= scale / means[-1]
    corrected = np.zeros_like(frame.pixels)
    for y, x in np.argwhere(~frame.calibration.unresponsive(good.shape)):
        corrected[y, x] = make_interp_spline(levels[:, y, x], means, k=1)(frame.pixels[y, x])
    return corrected


@stage(scale=float, saturated=float)
def gain(frame: Frame, scale: float | None = None, saturated: float | None = None) -> Plane:
    response = frame.calibration.response()
    if response is None:
        frame.calibrated = False
        return frame.pixels
    # Invalid pixels belong to one frame, so they have no say in the flat's mean.
    good = ~(frame.defective | frame.masked)
    if frame.calibration.gain is not None:
        corrected = frame.pixels * response * (scale or 1)
    elif frame.calibration.dimmer_flats:
        corrected = along_curves(frame, good, scale)
    else:
        scale = scale or (float(response[good].mean()) if good.any() else 1.0)
        corrected = np.zeros_like(response)
        np.divide(frame.pixels * scale, response, out=corrected, where=response > 0)
    if saturated is not None:
        corrected[frame.saturated] = saturated
    return corrected


@stage(fill=float, method=str)
def defect(frame: Frame, fill: float | None = None, method: str = "mean") -> Plane:
    if fill is not None:
        frame.fill = frame.invalid_fill = fill
    good, repaired = frame.good, frame.pixels.copy()
    for y, x in np.argwhere((frame.defective | frame.was_not_finite) & ~frame.masked):
        repaired[y, x] = frame.fill
        for reach in (1, 2, 3):
            window = np.s_[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
            if good[window].any():
                repaired[y, x] = AVERAGES[method](frame.pixels[window][good[window]])
                break
    if method == "directional":
        along = directional.repairs(np.where(good, frame.pixels, np.nan), frame.defective, repaired)
        repaired = np.where(np.isnan(along), repaired, along)

    reach7 = np.ones((7, 7))
    frame.not_finite = frame.not_finite & ~ndimage.binary_dilation(good, reach7)
    reachable = ndimage.binary_dilation(~(frame.defective | frame.masked), reach7)
    frame.masked = frame.masked | (frame.defective & ~reachable)
    return repaired


@stage(size=int, k=float, least=float, border=str)
def despeckle(
    frame: Frame, size: int = 3, k: float = 2.8, least: float = 0, border: str = "replicate"
) -> Plane:
    windows = windows_with_data(frame, (size, size), border)
    median = np.nanmedian(windows, axis=(2, 3))
    is_speck = np.abs(frame.pixels - median) > np.maximum(k * np.nanstd(windows, (2, 3)), least)
    return np.where(is_speck, median, frame.pixels)


@stage(roi=numbers, level=float, least=float)
def normalize(frame: Frame, roi: list[float], level: float = 1, least: float = 0) -> Plane:
    x, y, width, height = map(int, roi)
    window = np.s_[y : y + height, x : x + width]
    values = frame.pixels[window][(frame.good & ~frame.saturated)[window]]
    air = frame.stats["air"] = float(values.mean()) if values.size else None
    if not (frame.beam.lit or least) or air is None or air <= least:
        return frame.pixels
    return frame.pixels * (level / air)
