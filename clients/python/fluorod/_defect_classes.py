"""The classes of bad pixels of ASTM E2597."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fluorod._exposures import Average, filled, median_along_rows, spread
from fluorod._message import Header, Pixels

"""reference: measuring defects

This puts each pixel into the first class of ASTM E2597 whose test it fails. It needs `--dark`.
Each FILE or folder holds the flats of one dose, and the response is the brightest flat that is not
saturated, less the dark. [`fluorod-ctl calibrate defects`](calibration.md#classes-of-defects) finds
the first four classes from the daemon's own references.

| Class | Number | Flag | Default | A pixel whose | Needs |
|---|---|---|---|---|---|
| `dead` | 1 | `--dead` | 0.1 | response is at most this times the usual one | |
| `over` | 2 | `--over` | 1.3 | response is more than this times the usual one | |
| `under` | 3 | `--under` | 0.6 | response is less than this times the usual one | |
| `noisy` | 4 | `--noisy` | 6 | standard deviation in the dark is more than this times the median | 8 darks, and better 30 |
| `non_uniform` | 7 | `--non-uniform` | 0.01 | value in another flat, divided by its response, differs by more than this share from the median of 9 x 9 | a second dose |
| `lag` | 8 | `--lagging` | 2 | value after the beam has gone off, divided by its response, is more than this times the median of 9 x 9 | `--afterglow FILE`, which starts with the first frame without beam |
| `bad_neighbourhood` | 9 | | | eight neighbours are all bad | |

The usual response is the median of 21 x 21 pixels, or of about 300 x 300 where a cluster fills
those. Each of these medians is taken along the rows and then along the columns. A pixel is
`non_uniform` or has `lag` only if it also differs by six standard deviations of the noise.

| Key | Meaning |
|---|---|
| The names of the classes | How many pixels each has, or null if its frames were not given. |
| `defects`, `pixels` | How many pixels are in any class, and how many have data. |
| `cluster_kernel` | How many defects have fewer than five good neighbours, and so cannot be repaired well. Beyond the border all count as good. |
| `non_uniform_limit` | The share that was applied. If noise has raised it, the command warns. |

`--map OUT.tif` saves the numbers of the classes as an image, for `fluorod-ctl load defects`.
"""  # noqa: E501

# The numbers between are the daemon's, for pixels that are listed or masked.
CLASSES = {
    "dead": 1,
    "over": 2,
    "under": 3,
    "noisy": 4,
    "non_uniform": 7,
    "lag": 8,
    "bad_neighbourhood": 9,
}
_LEAST_DARKS = 8
_SIGMAS = 6
_COARSE = 8  # pixels between the samples of the wide median


@dataclass
class Limits:
    dead: float = 0.1
    over: float = 1.3
    under: float = 0.6
    noisy: float = 6
    non_uniform: float = 0.01
    lagging: float = 2


def _median(image: Pixels, size: int) -> Pixels:
    return median_along_rows(median_along_rows(image, size).T, size).T


def _without_gaps(image: Pixels) -> Pixels:
    """So that a whole row without data takes after the rows around it."""
    rows = np.where(np.isnan(image).all(1, keepdims=True), np.nan, filled(image))
    return filled(rows.T).T


def _usual_response(response: Pixels, limits: Limits) -> Pixels:
    overall = np.nanmedian(response)
    alive = _without_gaps(np.where(response > limits.dead * overall, response, np.nan))
    near, (height, width) = _median(alive, 21), response.shape
    wide = _median(near[::_COARSE, ::_COARSE], 39)
    wide = wide.repeat(_COARSE, 0).repeat(_COARSE, 1)[:height, :width]
    return np.where((near < limits.under * wide) | (near > limits.over * wide), wide, near)


def _against_neighbours(image: Pixels, response: Pixels) -> tuple[Pixels, Pixels, float]:
    """With its gain corrected: its excess over the median around, that, and the noise."""
    corrected = image / response
    usual = _median(_without_gaps(corrected), 9)
    return corrected - usual, usual, spread(corrected - usual)


def _bad_neighbours(is_bad: Pixels) -> Pixels:
    padded, (height, width) = np.pad(is_bad, 1).astype(np.uint8), is_bad.shape
    around = sum(padded[y : y + height, x : x + width] for y in range(3) for x in range(3))
    return np.asarray(around - is_bad)


def classify_defects(
    dark: Average, flats: Sequence[Average], afterglow: Pixels | None, limits: Limits
) -> tuple[Header, Pixels]:
    """The dark has been taken from the others. Returns the counts, and the class of each pixel."""
    usable = [flat.mean for flat in flats if not flat.first.is_saturated]
    dark_noise = np.sqrt(dark.variance()) if dark.count >= _LEAST_DARKS else None
    least = _SIGMAS * (0 if dark_noise is None else np.nanmedian(dark_noise))
    lit = sorted((mean for mean in usable if np.nanmedian(mean) > least), key=np.nanmedian)
    if not lit:
        raise ValueError("no flat is both well above the dark and free of saturation")
    response, warnings = lit[-1], []
    relative = response / _usual_response(response, limits)
    if _SIGMAS * spread(relative - 1) > 2 * (limits.over - 1):
        raise ValueError(
            "the brightest flat is too noisy or uneven to tell defects; give more frames"
        )

    tests = {
        "dead": relative <= limits.dead,
        "over": relative > limits.over,
        "under": relative < limits.under,
    }
    sound = np.where(np.logical_or.reduce(list(tests.values())), np.nan, response)
    if dark_noise is not None:
        # A photon counter's dark is all zeros: take what rounding to whole counts would leave.
        tests["noisy"] = dark_noise > limits.noisy * (np.nanmedian(dark_noise) or 12**-0.5)
    shares = []
    for other in lit[:-1]:
        excess, usual, noise = _against_neighbours(other, sound)
        shares.append(max(limits.non_uniform, _SIGMAS * noise / np.median(usual)))
        tests["non_uniform"] = tests.get("non_uniform", False) | (abs(excess) > shares[-1] * usual)
    if shares and min(shares) > limits.non_uniform:
        warnings.append(f"noise hides a non-uniformity below {min(shares):.1%}; give more frames")
    if afterglow is not None:
        excess, usual, noise = _against_neighbours(afterglow, sound)
        if np.median(usual) > 0.5:
            raise ValueError("--afterglow starts with an exposed frame, expected the first without")
        tests["lag"] = excess > np.maximum((limits.lagging - 1) * abs(usual), _SIGMAS * noise)

    has_data = ~np.isnan(response)
    tests["bad_neighbourhood"] = _bad_neighbours(np.logical_or.reduce(list(tests.values()))) == 8
    classes = np.select(list(tests.values()), [CLASSES[name] for name in tests]) * has_data
    counts = {
        name: int(np.count_nonzero(classes == number)) if name in tests else None
        for name, number in CLASSES.items()
    }
    is_bad = classes > 0
    return {
        "pixels": int(np.count_nonzero(has_data)),
        "defects": int(np.count_nonzero(is_bad)),
        **counts,
        "cluster_kernel": int(np.count_nonzero(is_bad & (_bad_neighbours(is_bad) > 3))),
        "non_uniform_limit": float(min(shares)) if shares else None,
        "warnings": warnings,
    }, classes.astype(np.uint8)
