"""What a temporal filter does to still noise, and to a wire that moves through it."""

from dataclasses import dataclass

import numpy as np

from quality.studio import calibrated_rig, filtered, simulate

# 400 photons have a standard deviation of 20, so a wire that takes 100 is 5 sigma deep.
SCENE = {"scene": "flat", "dose": 400, "wire_depth": 0.25, "wire_width": 2, "wire_speed": 4}
SIZE = "256x128"
FRAMES, SETTLING = 120, 40


@dataclass
class Figures:
    stages: str
    noise_cut: float
    contrast: float  # the share of the wire's depth that is left
    trail: float  # the same where the wire was a frame ago


def measure(rig, clip, stages):
    plain, result = (filtered(rig, clip, each)[SETTLING:] for each in ("", stages))
    level = clip.truth.max()
    shadow, last_shadow = level - clip.truth[SETTLING:], level - clip.truth[SETTLING - 1 : -1]
    still = (shadow == 0).all(axis=0)

    def noise(frames):
        return np.sqrt(np.mean(np.square(frames[:, still] - level), dtype=float))

    def share_of(pattern):
        return np.sum((level - result) * pattern, dtype=float) / np.sum(pattern**2, dtype=float)

    return Figures(
        stages,
        noise(plain) / noise(result),
        share_of(shadow),
        share_of(last_shadow * (shadow == 0)),
    )


def compare():
    """`temporal` at its defaults, and `recursive` at the weight that leaves as much noise."""
    clip = simulate(SIZE, FRAMES, **SCENE)
    with calibrated_rig(SIZE) as rig:
        adaptive = measure(rig, clip, "temporal")
        # The second try allows for the flat's noise, which stands still.
        variance = adaptive.noise_cut**-2
        for _ in range(2):
            fixed = measure(rig, clip, f"recursive weight={2 * variance / (1 + variance):.3f}")
            variance += adaptive.noise_cut**-2 - fixed.noise_cut**-2
        return adaptive, fixed


def report():
    return [
        f"{each.stages:<24} still noise cut {each.noise_cut:.2f} x, "
        f"wire keeps {each.contrast:.0%} of its contrast, trail {each.trail:.0%}"
        for each in compare()
    ]
