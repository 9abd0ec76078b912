"""Gain, read noise, linearity and SNR, from flats at several doses."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fluorod._exposures import Exposure, inliers
from fluorod._message import Header, Pixels

"""reference: measuring response

Give flats at three or more doses, with at least two frames of each. Each FILE or folder is one
dose. Files of one frame that follow each other at one level count as one dose, and within a file a
step of more than a tenth, or one that changes the noise, starts another.

The signal is the mean above the dark. The variance is half that of the difference between
successive frames, so no fixed pattern adds to it, and a change of the whole frame's level is taken
out. Outliers are left out of both. A dose at which pixels are saturated, or the variance has begun
to fall, is left out of the fits.

| Key | Meaning |
|---|---|
| `gain` | The slope of the variance over the signal, in counts per detected quantum. Where light or charge spreads to neighbours, it is less than a quantum's whole signal. |
| `read_noise` | The standard deviation without dose, in counts, or null if it cannot be known. |
| `linearity`, `nonlinearity` | R^2 of a straight line, and the largest distance from it as a share of the largest value. |
| `linearity_of` | `signal` over the doses of `--dose D1,D2,...`, which may be in any unit. Without them, `variance` over the signal. |
| `sensitivity` | Counts per unit of `--dose`, or null. |
| `signal`, `variance`, `snr`, `dose`, `frames`, `saturated` | Lists with an entry for each dose, in the order given. The SNR is that of one pixel in one frame. |

The read noise and the SNR depend on the level without dose. That is the dark's, from `--dark` or
from a dose of 0. Otherwise it is extrapolated from `--dose`. Without either, the command warns of
what it assumes: that the frames are corrected for their offset, or, if the variances rule that out,
that the lowest level is the dark.
"""  # noqa: E501

_SAME_DOSE, _OTHER_DOSE = 0.02, 0.1


@dataclass
class _Dose:
    levels: list[float] = field(default_factory=list)
    variances: list[float] = field(default_factory=list)  # of each frame with the one before
    saturated: bool = False

    def takes(self, level: float, variance: float, is_same_file: bool) -> bool:
        """Above a high offset, a small step of the level can be a large one of the noise."""
        step, noise = abs(level - self.levels[0]), math.sqrt(min(self.variances, default=variance))
        share = _OTHER_DOSE if is_same_file and variance < 1.5 * noise**2 else _SAME_DOSE
        return step <= max(share * abs(level), noise / 2)


def _typical(exposure: Exposure) -> Pixels:
    return inliers(exposure.values - np.nanmedian(exposure.values), exposure.step)


def _variance(a: Exposure, b: Exposure) -> float:
    good = _typical(a) & _typical(b)
    change, pattern = (b.values - a.values)[good], (a.values + b.values)[good]
    if len(change) < 64:
        raise ValueError("the frames have too few pixels with data")
    for _ in range(2):
        # The generator's jitter scales the whole pattern.
        change, pattern = change - change.mean(), pattern - pattern.mean()
        change = change - pattern * (change @ pattern / (pattern @ pattern or 1))
        good = inliers(change, b.step)
        change, pattern = change[good], pattern[good]
    return float(change.var(ddof=2)) / 2


def _sort_by_dose(files: Iterable[Iterable[Exposure]]) -> list[_Dose]:
    doses: list[_Dose] = []
    last = None
    for exposures in files:
        count = 0
        for count, exposure in enumerate(exposures, 1):
            level = float(exposure.values[_typical(exposure)].mean())
            if last and doses[-1].takes(level, variance := _variance(last, exposure), count > 1):
                doses[-1].variances.append(variance)
            else:
                doses.append(_Dose())
            doses[-1].levels.append(level)
            doses[-1].saturated |= exposure.is_saturated
            last = exposure
        last = last if count == 1 else None
    return doses


def _fit(x: Pixels, y: Pixels, weights: Pixels | None = None) -> tuple[float, float]:
    slope, intercept = np.polyfit(x, y, 1, w=weights)
    return float(slope), float(intercept)


def _linearity(x: Pixels, y: Pixels) -> tuple[float | None, float | None]:
    if len(x) < 3:
        return None, None
    residuals = y - np.polyval(_fit(x, y), x)
    return float(1 - residuals.var() / y.var()), float(abs(residuals).max() / abs(y).max())


def _guess_dark(levels: Pixels, variances: Pixels, intercept: float) -> tuple[float | None, str]:
    lowest, second = np.argsort(levels)[:2]
    if intercept > -0.05 * variances[lowest]:
        return 0, "without --dark or --dose, the frames are taken to have no offset"
    if variances[lowest] < variances[second] / 4:
        return levels[
            lowest
        ], f"without --dark, the level {levels[lowest]:.6g} is taken as the dark"
    return None, "the frames have an offset, so the read noise and the SNR need --dark or --dose"


def measure_response(
    files: Iterable[Iterable[Exposure]], darks: Iterable[Exposure] | None, given: Sequence[float]
) -> Header:
    """If there are `darks`, their mean has been taken from all frames."""
    doses = _sort_by_dose(files)
    for dose in doses:
        if not dose.variances:
            raise ValueError(
                f"there is one frame at the level {dose.levels[0]:.6g}, and it takes two to tell "
                "noise from a pattern"
            )
    if given and len(given) != len(doses):
        raise ValueError(
            f"--dose has {len(given)} numbers, and the frames are of {len(doses)} doses"
        )
    levels = np.array([np.mean(dose.levels) for dose in doses])
    variances = np.array([np.mean(dose.variances) for dose in doses])
    before = np.array([variances[levels < level].max(initial=0) for level in levels])
    # A photon counter's dark is all at one value too.
    is_clipped = np.array([dose.saturated for dose in doses]) & (levels > levels.min())
    used = ~is_clipped & (variances >= 0.9 * before)

    x, y, amounts = levels[used], variances[used], np.array(given)[used] if given else None
    dark_variances = [each for dose in _sort_by_dose([darks or []]) for each in dose.variances]
    if darks is not None and dark_variances:
        x, y = np.append(x, 0), np.append(y, np.mean(dark_variances))
    if len(x) < 2 or y.max() <= 1.1 * y.min():
        raise ValueError(
            "the noise does not grow with the signal; give unsaturated flats at several doses"
        )
    gain, intercept = _fit(x, y, 1 / np.maximum(y, 1e-3 * y.max()))
    if gain <= 0:
        raise ValueError("the noise does not grow with the signal, so these are no raw flats")

    sensitivity, warnings = None, []
    dark: float | None = 0
    if amounts is not None:
        doses_x, doses_y = amounts, levels[used]
        if darks is not None:
            doses_x, doses_y = np.append(doses_x, 0), np.append(doses_y, 0)
        if np.ptp(doses_x) == 0 or (line := _fit(doses_x, doses_y))[0] <= 0:
            raise ValueError("the signal does not grow with --dose; is that in the files' order?")
        sensitivity, dark = line[0], doses_y[doses_x == 0].mean() if 0 in doses_x else line[1]
        linearity, nonlinearity = _linearity(doses_x, doses_y - dark)
    else:
        linearity, nonlinearity = _linearity(x, y)
        if darks is None:
            dark, guess = _guess_dark(x, y, intercept)
            warnings.append(guess)

    read_noise = None
    if dark is not None:
        at_dark = y[x == dark]
        read_variance = at_dark.mean() if at_dark.size else intercept + gain * dark
        read_noise = math.sqrt(read_variance) if read_variance >= 0 else None
        if not at_dark.size and read_variance < 0.1 * y.min():
            warnings.append("the read noise is too small to be extrapolated well; give --dark")
    if not used.all():
        warnings.append(
            f"{np.count_nonzero(~used)} dose(s) are saturated, and left out of the fits"
        )
    signals = levels - (dark or 0)
    return {
        "gain": gain,
        "read_noise": read_noise,
        "linearity": linearity,
        "nonlinearity": nonlinearity,
        "linearity_of": "signal" if given else "variance",
        "sensitivity": sensitivity,
        "dose": np.array(given) if given else None,
        "signal": signals,
        "variance": variances,
        "snr": None if dark is None else signals / np.sqrt(np.where(variances, variances, np.inf)),
        "frames": np.array([len(dose.levels) for dose in doses]),
        "saturated": ~used,
        "warnings": warnings,
    }
