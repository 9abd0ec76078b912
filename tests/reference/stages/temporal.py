"""Stages that remember earlier frames."""

import numpy as np

from reference.arrays import Plane
from reference.frame import Frame
from reference.noise import noise_of, surveyed_dose_ratio
from reference.registry import stage
from reference.stages.spatial import convolve_with


@stage(weight=float)
def recursive(frame: Frame, weight: float) -> Plane:
    average: Plane = frame.memory.get("average", frame.pixels)
    frame.memory["average"] = average = average + weight * (frame.pixels - average)
    return average


@stage(frames=int)
def average(frame: Frame, frames: int = 16) -> Plane:
    group = frame.memory.get("group", [])
    frame.memory["group"] = group = [*(group if len(group) < frames else []), frame.pixels]
    frame.stats["averaged"] = len(group)
    mean: Plane = np.mean(group, axis=0)
    return mean


@stage(weight=float, still=float, moving=float, step=float, noise_gain=float, read_noise=float)
def temporal(
    frame: Frame,
    weight: float = 0.1,
    still: float = 2,
    moving: float = 4,
    step: float = 0.01,
    noise_gain: float | None = None,
    read_noise: float | None = None,
) -> Plane:
    x = frame.pixels
    noise = noise_of(x, noise_gain, read_noise)
    ratio = surveyed_dose_ratio(x, frame.memory["past"]) if frame.memory else 0
    y, share, drift = x, np.ones_like(x), np.zeros_like(x)

    if 1 / 4 <= ratio <= 4:
        ratio = ratio if abs(ratio - 1) > step else 1
        past, share = ratio * frame.memory["past"], ratio * frame.memory["share"]
        sigma = np.sqrt(noise.variance(past) * (1 + share))
        line = np.outer([1, 2, 1], np.ones(5))
        level, upright, broad = (
            convolve_with(x - past, weights / np.linalg.norm(weights), "zero") / sigma
            for weights in (line, line.T, np.ones((5, 5)))
        )
        sudden = np.maximum(abs(level), abs(upright))
        drift = np.clip(0.75 * frame.memory["drift"] + 0.25 * broad, -4, 4)
        motion = np.interp(np.maximum(sudden, 3 * abs(drift)), (still, moving), (0, 1))
        calm = np.maximum(weight, share / (1 + share))
        taken = calm + (1 - calm) * motion
        y = past + taken * (x - past)
        share = (1 - taken) ** 2 * share + taken**2

    frame.memory.update(past=y, share=share, drift=drift)
    frame.notes["temporal"] = y, noise.variance(y) * (7 * share + 1) / 8
    return y
