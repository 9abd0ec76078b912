"""The noise power spectrum of flats, and the detective quantum efficiency."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from fluorod._exposures import Average, Exposure, inliers, spread
from fluorod._message import Header, Pixels

"""reference: measuring nps

All frames must be flats of one dose. IEC 62220-1 asks for four million pixels in all, which gives
each point of the curve to about 2 %.

1. Each frame is cut into squares of 256 pixels that overlap by about half. In a smaller frame they
   are the largest power of two that fits, down to 16.
2. A polynomial of the fourth order is taken out of each square, or of the second below 64 pixels.
   Pixels that are more than six standard deviations from it count as defects. Like those without
   data, they get what their neighbours predict. A square that lacks more than a tenth is not used.
3. The spectrum is pitch^2 / N^2 x |FFT|^2, averaged over all squares of N x N pixels. It is
   corrected for the share of white noise that the polynomial takes with it, and for the leakage at
   the squares' borders.
4. Each direction's curve is the mean of the seven lines to each side of its axis, by their distance
   from the origin, in bins of 0.01 / pitch. Smaller squares have fewer lines and wider bins. The
   axes themselves are left out, and with them the noise of whole rows and columns.

| Key | Meaning |
|---|---|
| `frequency` | In cycles/mm, up to the Nyquist frequency. |
| `nps` | In counts^2 mm^2: the mean of `nps_horizontal` and `nps_vertical`. White noise gives variance x pitch^2. |
| `nnps` | `nps` / `signal`^2, in mm^2. It is null if there is no signal, as in darks. |
| `nps_temporal` | `nps` without the pattern that all frames share. It is null for one frame. |
| `signal`, `noise`, `temporal_noise` | The mean, and the standard deviations with and without that pattern, in counts. These include the axes. |
| `frames`, `squares`, `square_size`, `outliers` | What was used, and the share of its pixels that was left out. |

As in the standard, `nps` includes the fixed pattern. To measure raw frames as the daemon would
correct them, give `--dark` and `--flat`, from many other frames. Frames that are saturated, that
differ in level by more than a tenth, or that show an object are refused.

### DQE

With `--edge FILE` and `--fluence Q`, the result also has the object `mtf` with [the edge's
figures](#mtf), and:

| Key | Meaning |
|---|---|
| `dqe` | At each `frequency`: MTF^2 / (Q x NNPS), with the NNPS of the edge's direction. |
| `dqe_peak` | Its highest mean over five neighbouring points. |

Q is the number of photons per mm^2 in one flat. It is the air kerma times the value that the
standard tabulates for your radiation quality. The signal must be 0 without dose, so give `--dark`
unless the frames are corrected and have no pedestal. Lag averages the noise of successive frames,
and makes the DQE look better than it is.
"""  # noqa: E501

_LARGEST_SQUARE, _SMALLEST_SQUARE = 256, 16
_LINES = 7
_BIN = 0.01  # cycles a pixel
_MOST_LEFT_OUT = 0.1
_MOST_DRIFT = 0.1
_MOST_STRUCTURE = 0.25  # of the level
_BLOCK = 8
_LONGEST_LAG = 12  # pixels


def _polynomials(height: int, width: int, order: int) -> Pixels:
    """An orthonormal basis, with a row for each pixel."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    powers = [(m, n) for m in range(order + 1) for n in range(order + 1 - m)]
    terms = np.stack([x**m * y**n for m, n in powers], -1)
    return np.asarray(np.linalg.qr(terms.reshape(height * width, -1))[0])


def _detrended(values: Pixels, basis: Pixels, step: float) -> tuple[Pixels, Pixels]:
    """Returns the residuals, which are 0 for the pixels that are left out, and the others."""
    values = values.ravel()
    trend = np.full_like(values, np.nanmedian(values[:: len(values) // 256 | 1]))
    good = np.zeros(len(values), bool)
    for _ in range(3):
        good, before = inliers(values - trend, step), good
        if good.all() and before.all():
            break
        trend = basis @ (np.where(good, values, trend) @ basis)
    return np.where(good, values - trend, 0), good


def _predicted(residuals: Pixels, good: Pixels) -> Pixels:
    """With what their neighbours predict for the pixels that are left out. In blurred noise, a 0
    there would be a spike, and add to the high frequencies."""
    if good.all():
        return residuals
    around = np.array(
        [np.roll(residuals, 1, axis) + np.roll(residuals, -1, axis) for axis in (0, 1)]
    )
    known = around[:, good]
    weights = np.linalg.lstsq(known @ known.T, known @ residuals[good], rcond=None)[0]
    return np.where(good, residuals, np.tensordot(weights, around, 1))


def _without_leakage(lines: Pixels) -> Pixels:
    """The borders of a square of N pixels cut k of the N pairs that are k apart. That weakens the
    correlations, and spreads the power of a steep spectrum to where it has little."""
    correlations = np.fft.irfft(np.hstack([lines[:, 1:2], lines[:, 1:]]))  # without the other axis
    size = correlations.shape[1]
    lags = abs(np.fft.fftfreq(size, 1 / size))
    correlations /= 1 - np.where(lags <= min(_LONGEST_LAG, size // 8), lags, 0) / size
    return np.fft.rfft(correlations).real


def _check_flat(exposure: Exposure) -> None:
    values = exposure.values
    if not (noise := spread(values[4:, 4:] - values[:-4, :-4]) / math.sqrt(2)):
        raise ValueError("a frame has no noise: it is saturated, or made up")
    if exposure.is_saturated:
        raise ValueError("a frame is saturated; --mask or --region can leave out a part of it")
    down, across = (side // _BLOCK for side in values.shape)
    blocks = values[: down * _BLOCK, : across * _BLOCK].reshape(down, _BLOCK, across, _BLOCK)
    levels = np.median(blocks, (1, 3)).ravel()
    if (has_data := ~np.isnan(levels)).any():
        basis, levels = _polynomials(down, across, 2)[has_data], levels[has_data]
        residuals = levels - basis @ np.linalg.lstsq(basis, levels, rcond=None)[0]
        structure = np.ptp(np.quantile(residuals, [0.01, 0.99]))
        if structure > max(_MOST_STRUCTURE * abs(levels.mean()), 4 * noise):
            raise ValueError(
                "the frames are not flat; --dark and --flat correct a pattern, and --region can "
                "leave out an object or a collimator"
            )


class _Spectrum:
    """The mean power of squares, for a pitch of 1."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        if min(shape) < _SMALLEST_SQUARE:
            raise ValueError(
                f"the frames are too small, expected {_SMALLEST_SQUARE} pixels each way"
            )
        size = self.size = min(1 << min(shape).bit_length() - 1, _LARGEST_SQUARE)
        counts = (round(2 * (side - size) / size) + 1 for side in shape)
        starts = map(np.linspace, (0, 0), (side - size for side in shape), counts)
        self._corners = list(itertools.product(*(each.astype(int) for each in starts)))
        self._basis = _polynomials(size, size, 4 if size >= 64 else 2)
        self._sum = np.zeros((size, size // 2 + 1))
        self.squares, self.pixels = 0, 0
        self._level_sum = self._variance_sum = 0.0

    def add(self, values: Pixels, step: float) -> None:
        size = self.size
        for y, x in self._corners:
            square = values[y : y + size, x : x + size]
            if np.isnan(square).mean() > _MOST_LEFT_OUT:
                continue
            residuals, good = _detrended(square, self._basis, step)
            whole = _predicted(residuals.reshape(size, size), good.reshape(size, size))
            self._sum += abs(np.fft.rfft2(whole)) ** 2
            self._level_sum += square.ravel()[good].sum()
            self._variance_sum += residuals @ residuals * size**2 / (size**2 - self._basis.shape[1])
            self.squares += 1
            self.pixels += int(np.count_nonzero(good))
        if not self.squares:
            raise ValueError(f"no square of {size} pixels has enough data; --region can choose one")

    def level(self) -> float:
        return self._level_sum / self.pixels

    def variance(self) -> float:
        return self._variance_sum / self.pixels

    def curves(self) -> tuple[Pixels, Pixels]:
        """Returns the frequencies, and the horizontal and the vertical power at each."""
        size = self.size
        # The polynomial has taken its share of the noise with it.
        taken = (abs(np.fft.rfft2(self._basis.T.reshape(-1, size, size))) ** 2).sum(0) / size**2
        power = self._sum / self.pixels / np.maximum(1 - taken, 1e-9)
        axis = np.arange(size // 2 + 1)
        quadrant, lines = (power[axis] + power[-axis]) / 2, axis[1 : min(_LINES, size // 16) + 1]
        radius = np.hypot(lines[:, None], axis) / size
        is_used = (axis > 0) & (radius <= 0.5)
        bins = np.rint(radius[is_used] / max(_BIN, 1 / size)).astype(int)
        counts = np.bincount(bins)
        frequencies, *curves = (
            np.bincount(bins, each[is_used])[counts > 0] / counts[counts > 0]
            for each in (radius, *(_without_leakage(at[lines]) for at in (quadrant, quadrant.T)))
        )
        return frequencies, np.maximum(curves, 1e-9 * np.max(curves))


def _counted(exposures: Iterable[Exposure], spectrum: _Spectrum) -> Iterator[Exposure]:
    """Adds each to the spectrum as it passes."""
    first_level = None
    for exposure in exposures:
        level = float(np.nanmedian(exposure.values[::3, ::3]))
        if first_level is None or exposure.is_saturated:
            _check_flat(exposure)
        spectrum.add(exposure.values, exposure.step)
        first_level = level if first_level is None else first_level
        if abs(level - first_level) > max(_MOST_DRIFT * abs(level), 2 * spectrum.variance() ** 0.5):
            raise ValueError(
                f"the frames' level goes from {first_level:.6g} to {level:.6g}, expected one dose"
            )
        yield exposure


def measure_nps(exposures: Iterator[Exposure], pixel_mm: float) -> Header:
    first = next(exposures)
    total, shared = _Spectrum(first.values.shape), _Spectrum(first.values.shape)
    average = Average(_counted(itertools.chain([first], exposures), total))
    frequencies, curves = total.curves()
    nps, signal, noise = curves.mean(0) * pixel_mm**2, total.level(), math.sqrt(total.variance())

    temporal, temporal_noise, warnings = None, None, []
    if average.count > 1:
        # The mean of n frames has the pattern, and 1 / n of the rest.
        shared.add(average.mean, first.step)
        scale = average.count / (average.count - 1)
        temporal = np.maximum(nps - shared.curves()[1].mean(0) * pixel_mm**2, 0) * scale
        temporal_noise = math.sqrt(max(total.variance() - shared.variance(), 0) * scale)
        if (share := 1 - temporal.sum() / nps.sum()) > 0.2:
            warnings.append(f"{share:.0%} of the NPS is a fixed pattern; see --dark and --flat")
    has_signal = signal > 6 * noise / total.size
    return {
        "signal": signal,
        "noise": noise,
        "temporal_noise": temporal_noise,
        "frames": average.count,
        "squares": total.squares,
        "square_size": total.size,
        "outliers": 1 - total.pixels / total.squares / total.size**2,
        "frequency": frequencies / pixel_mm,
        "nps": nps,
        "nnps": nps / signal**2 if has_signal else None,
        "nps_horizontal": curves[0] * pixel_mm**2,
        "nps_vertical": curves[1] * pixel_mm**2,
        "nps_temporal": temporal,
        "warnings": warnings,
    }


def add_dqe(nps: Header, mtf: Header, fluence: float) -> None:
    if nps["nnps"] is None:
        raise ValueError("the flats have no signal, so there is no DQE")
    transfer = np.interp(nps["frequency"], mtf["frequency"], mtf["mtf"])
    dqe = (transfer * nps["signal"]) ** 2 / (fluence * nps[f"nps_{mtf['direction']}"])
    peak = float(np.convolve(dqe, np.ones(5) / 5, "valid").max())
    nps.update(fluence=fluence, dqe_peak=peak, dqe=dqe)
    if peak > 1.1:
        nps["warnings"].append(
            "the DQE is above 1, which cannot be: the fluence is not per mm^2 and frame, the "
            "flats have an offset, or they were filtered over time"
        )
