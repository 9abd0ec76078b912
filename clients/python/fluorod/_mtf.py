"""The presampled modulation transfer function, from a slanted edge."""

import math

import numpy as np

from fluorod._edge import Edge, Profile, find_edge
from fluorod._exposures import Average
from fluorod._message import Header, Pixels

"""reference: measuring mtf

Lay a plate with a straight, polished edge on the panel, 1.5 to 3 degrees from its rows or columns.
Larger angles work too, except those like 45 degrees at which few distances from the edge occur.
Either side may be the bright one. All frames are averaged.

1. The edge is found as the straight line with the largest product of contrast and length. The area
   that is used stays clear of a plate's corners and other edges, and reaches up to 256 pixels to
   each side.
2. A smooth trend is fitted to the outer two thirds of each side, and taken out. This also takes out
   glare that reaches so far. With `--flat`, no trend across the edge is fitted, and all of the drop
   at low frequencies is measured.
3. The edge's place is refined row by row, and may bend as a parabola. Pixels that do not fit the
   profile, such as defects, are left out.
4. The pixels are sorted by their distance from the edge into bins of 1/8 pixel. The MTF is the
   Fourier transform of the differences between the bins, corrected for the bins and the differences.
   At each frequency, the profile fades out from three periods beyond the edge, where it is all
   noise.

| Key | Meaning |
|---|---|
| `frequency`, `mtf` | The curve, in cycles/mm, from 0 to twice the Nyquist frequency. It includes the pixel's aperture. |
| `mtf50`, `mtf10` | Where it first falls to 0.5 and 0.1, or null. |
| `nyquist`, `mtf_at_nyquist` | Half of 1 / pitch, and the MTF there. |
| `mtf50_uncertainty` | What the image's noise adds to `mtf50`, as a standard deviation in cycles/mm. Above 1.5 % the command warns, and above 6 % it refuses. |
| `direction` | `horizontal` for an edge along the columns, and else `vertical`. |
| `angle_deg`, `contrast`, `length`, `frames`, `outliers` | The edge's angle, its step in counts, its length in rows or columns, the frames averaged, and the pixels left out. |
| `distance_mm`, `edge_profile` | The profile near the edge, from 0 to 1. |

An edge that is saturated, not straight, or too close to the border for its blur is refused.
"""  # noqa: E501

_NYQUIST = 0.5  # cycles a pixel
_PERIODS = 3
_NOISY, _TOO_NOISY = 0.015, 0.06


def _clear_width(profile: Profile, frequency: float) -> float:
    """To each side. The profile fades out over as much again."""
    return max(_PERIODS / frequency, 4 * profile.rise())


def _transfer(profile: Profile, frequency: float) -> float:
    gaps, steps = np.diff(profile.distance), np.diff(profile.value)
    middles = profile.distance[:-1] + gaps / 2
    reach = abs(middles).max()
    clear = min(_clear_width(profile, frequency), reach / 2)
    weights = np.cos(np.pi / 2 * np.clip(abs(middles) / clear - 1, 0, 1)) ** 2
    # Far out, pixels that were left out may leave a gap that is too wide to be made up for.
    weights /= np.sinc(frequency * np.minimum(gaps, 0.5))
    total = np.sum(weights * steps * np.exp(-2j * np.pi * frequency * middles))
    return float(abs(total)) * math.exp(2 * math.pi**2 * frequency**2 * profile.blur)


def _falls_to(level: float, frequencies: Pixels, mtf: Pixels) -> float | None:
    if not (at := int(np.argmax(mtf <= level))):
        return None
    return float(np.interp(level, mtf[[at, at - 1]], frequencies[[at, at - 1]]))


def _uncertainty(edge: Edge, mtf50: float) -> float:
    """As a share of it, for white noise and a curve that falls like a Gaussian."""
    width = min(_clear_width(edge.profile, mtf50), edge.profile.distance[-1] / 2)
    of_mtf = 2 * math.pi * mtf50 * edge.noise * math.sqrt(1.375 * width / edge.rows)
    return of_mtf / math.log(2)


def measure_mtf(image: Average, pixel_mm: float, has_trend: bool) -> Header:
    edge = find_edge(image.mean, image.first.at_top, has_trend)
    profile, frequencies = edge.profile, np.linspace(0, 2 * _NYQUIST, 201)
    mtf = np.array([1, *(_transfer(profile, each) for each in frequencies[1:])])
    mtf50, mtf10 = (_falls_to(level, frequencies, mtf) for level in (0.5, 0.1))

    uncertainty, warnings = _uncertainty(edge, mtf50 or frequencies[-1]), []
    if uncertainty > _NOISY:
        words = f"noise makes MTF50 uncertain by {uncertainty:.1%}; take more frames or more dose"
        if uncertainty > _TOO_NOISY:
            raise ValueError(words)
        warnings.append(words)
    shown = abs(profile.distance) <= 6 * profile.rise()
    return {
        "mtf50": mtf50 and mtf50 / pixel_mm,
        "mtf50_uncertainty": mtf50 and uncertainty * mtf50 / pixel_mm,
        "mtf10": mtf10 and mtf10 / pixel_mm,
        "nyquist": _NYQUIST / pixel_mm,
        "mtf_at_nyquist": float(np.interp(_NYQUIST, frequencies, mtf)),
        "direction": edge.direction,
        "angle_deg": edge.angle_deg,
        "contrast": edge.contrast,
        "length": edge.rows,
        "frames": image.count,
        "outliers": edge.outliers,
        "frequency": frequencies / pixel_mm,
        "mtf": mtf,
        "distance_mm": profile.distance[shown] * pixel_mm,
        "edge_profile": profile.value[shown],
        "warnings": warnings,
    }
