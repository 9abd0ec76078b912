"""What a temporal filter does to still noise, and to a wire that moves through it."""

from dataclasses import dataclass

import numpy as np

from quality.finding import Finding
from quality.simulated import calibrated_rig, filtered, simulate

PHOTONS = 400
SCENE = {"scene": "flat", "dose": PHOTONS, "wire_width": 2, "wire_speed": 4}
SIZE = "256x128"
FRAMES, SETTLING = 120, 40


@dataclass
class Figures:
    stages: str
    noise_cut: float
    contrast: float  # the share of the wire's depth that is left
    trail: float  # the same where the wire was a frame ago

    def __str__(self):
        return (
            f"{self.stages:<24} still noise cut {self.noise_cut:.2f} x, "
            f"wire keeps {self.contrast:.0%} of its contrast, trail {self.trail:z.0%}"
        )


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


def compare(depth_in_sigmas):
    """`temporal` at its defaults, and `recursive` at the weight that leaves as much noise."""
    clip = simulate(SIZE, FRAMES, wire_depth=depth_in_sigmas / PHOTONS**0.5, **SCENE)
    with calibrated_rig(SIZE) as rig:
        adaptive = measure(rig, clip, "temporal")
        # The second try allows for the flat's noise, which stands still.
        variance = adaptive.noise_cut**-2
        for _ in range(2):
            fixed = measure(rig, clip, f"recursive weight={2 * variance / (1 + variance):.3f}")
            variance += adaptive.noise_cut**-2 - fixed.noise_cut**-2
        return adaptive, fixed


def report():
    adaptive, fixed = compare(5)
    met = adaptive.noise_cut >= 2.5 and adaptive.contrast >= 0.8
    yield Finding(f"5 sigma deep: {adaptive}", "2.5 x and 80% at least", met)
    yield Finding(f"5 sigma deep: {fixed}")
    for depth in (2, 1):
        for figures in compare(depth):
            yield Finding(f"{depth} sigma deep: {figures}")
