"""Stages that remember earlier frames."""

import numpy as np

from reference.arrays import Plane
from reference.frame import Frame
from reference.noise import Noise, noise_of, surveyed_dose_ratio
from reference.registry import stage
from reference.stages.spatial import convolve_with


@stage(weight=float)
def recursive(frame: Frame, weight: float) -> Plane:
    past = frame.memory.get("average", frame.data)
    average: Plane = np.where(np.isnan(past), frame.pixels, past + weight * (frame.pixels - past))
    frame.memory["average"] = np.where(frame.excluded, past, average)
    return average


def _cautious_variance(noise: Noise, level: Plane, weights: Plane) -> Plane:
    own = noise.variance(level) * np.sum(weights**2)
    return np.asarray(np.maximum(own + 1.3 * (noise.variance(level, weights) - own), 1e-30))


@stage(
    weight=float,
    still=float,
    moving=float,
    step=float,
    noise_gain=float,
    read_noise=float,
    noise_blur=float,
)
def temporal(
    frame: Frame,
    weight: float = 0.1,
    still: float = 2,
    moving: float = 4,
    step: float = 0.01,
    noise_gain: float | None = None,
    read_noise: float | None = None,
    noise_blur: float | None = None,
) -> Plane:
    x, voids = frame.pixels, frame.excluded
    noise = noise_of(frame.data, noise_gain, read_noise, noise_blur)
    if not frame.beam.lit:
        frame.notes["temporal"] = x, noise.variance(x)
        return x
    has_past = frame.memory and not frame.beam.onset
    ratio = surveyed_dose_ratio(frame.data, frame.memory["past"]) if has_past else 0
    kept = np.full_like(x, np.nan)
    y, share, drift = x, np.ones_like(x), np.zeros_like(x)

    if 1 / 4 <= ratio <= 4:
        ratio = ratio if abs(ratio - 1) > step else 1
        kept, share = ratio * frame.memory["past"], ratio * frame.memory["share"]
        past, is_new = np.nan_to_num(kept), np.isnan(kept)
        line = np.outer([1, 2, 1], np.ones(5))
        level, upright, broad = (
            convolve_with(np.where(voids, 0, x - past), weights, "zero")
            / np.sqrt(_cautious_variance(noise, past, weights) * (1 + share))
            for weights in (line, line.T, np.ones((5, 5)))
        )
        sudden = np.maximum(abs(level), abs(upright))
        drift = np.clip(0.75 * frame.memory["drift"] + 0.25 * broad, -4, 4)
        motion = np.interp(np.maximum(sudden, 3 * abs(drift)), (still, moving), (0, 1))
        calm = np.maximum(weight, share / (1 + share))
        taken = np.where(is_new, 1, calm + (1 - calm) * motion)
        drift = np.where(is_new, 0, drift)
        y = past + taken * (x - past)
        share = (1 - taken) ** 2 * share + taken**2

    for name, plane in ("share", share), ("drift", drift):
        frame.memory[name] = np.where(voids, frame.memory.get(name, plane), plane)
    frame.memory["past"] = np.where(voids, kept, y)
    frame.notes["temporal"] = y, noise.variance(y) * (7 * share + 1) / 8
    return y
