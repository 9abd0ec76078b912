"""`denoise`. A spectrum is indexed by block row and column, and by frequency down and across."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from reference import flow
from reference.arrays import Plane
from reference.frame import Frame
from reference.noise import Noise, noise_of
from reference.registry import stage

Spectra = NDArray[np.complex128]

PLACES = np.arange(16) - 7.5
WINDOW = np.cos(np.pi * PLACES / 16)
DOWN, ACROSS = np.meshgrid(np.arange(-7.5, 8), np.arange(0.5, 8), indexing="ij")
RADIUS = np.hypot(DOWN, ACROSS)
NEXT_TO = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]]) / 4


def _waves(frequencies: Plane, shifts: Plane | float = 0) -> Spectra:
    """Under the window, by frequency and pixel."""
    places = PLACES - np.asarray(shifts)[..., None, None]
    waves: Spectra = np.cos(np.pi * places / 16) * np.exp(-1j * np.pi / 8 * frequencies * places)
    return waves


def _forward(blocks: Plane, x: Plane | float = 0, y: Plane | float = 0) -> Spectra:
    return _waves(DOWN[:, :1], y) @ blocks @ _waves(ACROSS[:1].T, x).swapaxes(-1, -2)


def _inverse(spectra: Spectra, shape: tuple[int, ...]) -> Plane:
    blocks = np.real(_waves(DOWN[:, :1]).conj().T @ spectra @ _waves(ACROSS[:1].T).conj()) / 128
    image = np.zeros(8 * np.add(blocks.shape[:2], 1))
    for row, column in np.ndindex(blocks.shape[:2]):
        image[8 * row :, 8 * column :][:16, :16] += blocks[row, column]
    return image[8:, 8:][: shape[0], : shape[1]]


def _blocks(plane: Plane, x: Plane, y: Plane) -> Plane:
    """Mirrored at the edges, and then taken x and y further. NaN beyond the plane."""
    places = []
    for axis, (side, shifts) in enumerate(zip(plane.shape, (y, x), strict=True)):
        own = 8 * np.indices(x.shape)[axis][..., None, None] - 8 + np.indices((16, 16))[axis]
        own = np.maximum(own, -1 - own)
        own = np.maximum(np.minimum(own, 2 * side - 1 - own), 0)
        places.append(np.clip(own + shifts[..., None, None], -1, side).astype(int) + 1)
    blocks: Plane = np.pad(plane, 1, constant_values=np.nan)[tuple(places)]
    return blocks


@cache
def _rays(width: float, reach: float, at_lowest: float) -> Plane:
    angles = np.arange(16)[:, None, None] * np.pi / 16
    off = ACROSS * np.sin(angles) - DOWN * np.cos(angles)
    weights = np.exp(-((off / width) ** 2) - (RADIUS / reach) ** 2 / 2)
    weights[:, RADIUS < 1] *= at_lowest
    return np.where(weights > 0.03, weights, 0)


def _of_blocks_around(values: Plane) -> Plane:
    weights = NEXT_TO.reshape(3, 3, *[1] * (values.ndim - 2))
    around: Plane = ndimage.correlate(values, weights, mode="nearest")
    return around


def _of_bins_around(values: Plane) -> Plane:
    whole = np.concatenate([values[..., ::-1, ::-1], values], axis=-1)
    around: Plane = ndimage.correlate(whole, NEXT_TO[None, None], mode="wrap")[..., 8:]
    return around


def _noise_of_bins(noise: Noise) -> tuple[Plane, Plane]:
    """Their gains and floors."""
    lines = _waves(ACROSS[:1].T)
    bins = [[np.outer(down, across) for across in lines] for down in lines]
    at_0, at_1 = (
        np.array([[noise.variance(level, each.real, each.imag) for each in row] for row in bins])
        for level in (np.zeros(()), np.ones(()))
    )
    return np.vstack([(at_1 - at_0)[::-1], at_1 - at_0]), np.vstack([at_0[::-1], at_0])


def _mix(one: Any, other: Any, share: Any) -> Any:
    return one + (other - one) * share


def _in_steps(values: Plane, most: float, steps: int) -> Plane:
    return np.round(values * steps / most) * most / steps


def _filter(
    now: Spectra, then: Spectra, variance: Plane, fresh: Plane, past: dict[str, Any]
) -> tuple[Spectra, Spectra, dict[str, Any]]:
    """The blend, the result, and what is to be remembered."""
    factor = 1 + _mix(past["excess"], _of_blocks_around(past["excess"]), 0.6)
    variance = variance * factor
    share = np.maximum(past["share"], 0.77 * past["youth"])
    youth = _mix(past["youth"] / (1 + past["youth"]), 1, fresh)
    change, expected = now - then, variance * (1 + share)
    own = np.minimum(abs(change) ** 2 / expected, 1e6)
    surprise = np.minimum(own, 57)
    factor *= 1 + 0.7 * (np.minimum(own, 2).mean(axis=(2, 3), keepdims=True) - 0.95)

    pool = _rays(0.47, 3.4, 0.35)
    rays = np.tensordot(surprise, pool, ((2, 3), (1, 2))) / pool.sum(axis=(1, 2))
    before = _mix(past["rays"], _of_blocks_around(past["rays"]), 0.66)
    found = rays + 2.6 * (before - 1) - 0.47 * (rays.mean(axis=2, keepdims=True) - 1) - 3.9
    lines = 2.7 * np.tensordot(np.maximum(found, 0), _rays(0.49, 2.8, 0.77), 1)

    unrest = _mix(past["unrest"], _of_blocks_around(past["unrest"]), 0.74)
    nearby = _of_blocks_around(past["power"])
    excess = np.maximum(own + 19 * (unrest - 1) - 6.4 - 0.48 * RADIUS, 0)
    signal = nearby / (nearby + 5.2)
    moved = (0.069 * excess + 0.0018 * excess**2) * _mix(1, signal, 0.64) + lines

    doubt = share + moved * (1 + share)
    taken = np.maximum(np.maximum(doubt / (1 + doubt), 0.03), fresh)
    blend = then + taken * change
    left = np.clip((1 - taken) ** 2 * share + taken**2, 0.77 * youth, 1)

    power = np.minimum(abs(blend) ** 2 / (variance * left), 1e9)
    capped = np.minimum(power, 11)
    seen = _mix(_mix(1, nearby, np.minimum(6.8 * share / left, 1)), capped, fresh)
    evidence = 0.14 * power + 0.45 * seen + 0.21 * _of_bins_around(capped)
    excess = 0.82 * np.maximum(evidence - 1.6 - 0.095 * RADIUS, 0)
    signal = excess + 0.066 * excess**2 + 1.5 * lines

    surprise = _mix(_of_bins_around(surprise), own, 0.86)
    unrest = _mix(unrest, np.minimum(surprise, 16), 0.11)
    memory = {
        "share": _in_steps(left, 1, 2047),
        "youth": youth,
        "excess": np.clip(factor - 1, 0, 15),
        "rays": _mix(_mix(before, np.minimum(rays, 5.9), 0.49), 1, fresh[..., 0]),
        "unrest": _in_steps(_mix(unrest, 1, fresh), 16, 255),
        "power": _in_steps(_mix(seen, np.minimum(power, 20), 0.56), 20, 255),
    }
    return blend, np.where(RADIUS < 1, blend, blend * signal / (1 + signal)), memory


def _recalled(memory: dict[str, Any], x: Plane, y: Plane, rescale: float) -> dict[str, Any]:
    if not rescale:
        blank = dict.fromkeys(("share", "unrest", "power"), np.zeros((*x.shape, 16, 8)))
        ones = np.ones((*x.shape, 1, 1))
        return {**blank, "rays": np.zeros((*x.shape, 16)), "youth": ones, "excess": 0 * ones}
    past = memory["blocks"]
    places = np.indices(x.shape) + np.stack([y, x]) / 8
    youth = ndimage.map_coordinates(past["youth"][..., 0, 0], places, order=1, mode="nearest")
    return {**past, "share": past["share"] * rescale, "youth": youth[..., None, None]}


def _root(values: Plane) -> Plane:
    root: Plane = np.sign(values) * np.sqrt(abs(values))
    return root


@stage(strength=float, adapt=str, noise_gain=float, read_noise=float, noise_blur=float)
def denoise(
    frame: Frame,
    strength: float = 1,
    adapt: str = "off",
    noise_gain: float | None = None,
    read_noise: float | None = None,
    noise_blur: float | None = None,
) -> Plane:
    memory, data = frame.memory, frame.data
    if not strength or not frame.beam.lit:
        return frame.pixels
    noise = noise_of(data, noise_gain, read_noise, noise_blur)
    gains, floors = _noise_of_bins(noise)
    lift = 4 * noise.read_noise + sum(gain for _, gain in noise.gains)

    last = None if frame.beam.onset else memory.get("result")
    shifts, rescale = flow.find(data, last, (gains[8, 0] / 64, floors[8, 0] / 64), memory)
    shifts = np.pad(shifts, ((1, 1), (1, 1), (0, 0)), "edge")
    shifts = (shifts[1:, 1:] + shifts[1:, :-1] + shifts[:-1, 1:] + shifts[:-1, :-1]) / 4
    (x, y), (whole_x, whole_y) = (np.moveaxis(a, -1, 0) for a in (shifts, np.floor(shifts + 0.5)))
    kept = {
        name: memory[name] * rescale if rescale else np.full(data.shape, np.nan)
        for name in ("average", "result")
    }

    now, then = (
        _blocks(data, 0 * x, 0 * y) + lift,
        _blocks(kept["average"], whole_x, whole_y) + lift,
    )
    lacks_now, lacks_then = np.isnan(now), np.isnan(then)
    now, then = np.where(lacks_now, then, now), np.where(lacks_then, now, then)
    weights = np.outer(WINDOW, WINDOW) ** 2 * ~np.isnan(now)
    level, fresh, lost = (
        np.sum(weights * each, (2, 3), keepdims=True) / (weights.sum((2, 3), keepdims=True) + 1e-20)
        for each in (np.nan_to_num(abs(now)), lacks_then, lacks_now)
    )
    level += 1e-30
    variance = gains * np.maximum(level - lift, 0) + floors + 4e-9 * level**2 + 1e-28
    variance *= max(strength, 1) / (4 * level)

    now, then = (_root(np.where(np.isnan(each), level, each)) for each in (now, then))
    own, past = _forward(now), _recalled(memory, x, y, rescale)
    blend, result, blocks = _filter(
        own, _forward(then, x - whole_x, y - whole_y), variance, fresh, past
    )
    blocks["excess"] *= adapt == "on"
    memory["blocks"] = {
        name: np.where((lost > 0.5).reshape(*x.shape, *[1] * (new.ndim - 2)), old, new)
        for name, new in blocks.items()
        for old in [memory["blocks"][name] if rescale else new]
    }

    # The mean of squares is the square of the mean, and the variance.
    mean = result[..., 7:9, :1].real.mean(axis=2, keepdims=True) / 64
    removed = np.sum(abs(own - result) ** 2, axis=(2, 3), keepdims=True) / 8192
    result[..., 7:9, :1] += 64 * (np.copysign(np.sqrt(mean**2 + removed), mean) - mean)

    for name, spectra in ("average", blend), ("result", result):
        root = _inverse(spectra, data.shape)
        pixels = root * abs(root) - lift
        memory[name] = np.where(frame.excluded, kept[name], pixels)
    mixed: Plane = _mix(frame.pixels, pixels, min(strength, 1))
    return mixed
