"""The `fluoro` preset's denoising against OpenCV's, on the moving phantom.

Both start from the same corrected frames. OpenCV's settings are fitted to the very frames that
are scored, with the truth in hand; fluorod's are the preset's.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from quality.finding import Finding
from quality.simulated import calibrated_rig, filtered, simulate

FRAMES = 55
SCORED = slice(30, FRAMES, 5)  # one heartbeat, once the filters have settled
DIAMETERS = (3, 5, 7, 9, 11, 15)


@dataclass
class Score:
    what: str
    psnr_db: float


def psnr_db(frames, clip):
    error = np.mean(np.square(frames - clip.truth[SCORED]), dtype=float)
    return 10 * np.log10(float(clip.truth.max()) ** 2 / error)


def denoising_stages(rig):
    """Those of the preset, between its linear tap and its logarithm."""
    rig.control.chain("fluoro")
    return rig.control.chain()["chain"].split("tap name=linear |")[1].split("| log")[0].strip()


def with_opencv(frames, diameter, alpha, sigma_color, sigma_space):
    import cv2

    mean, results = frames[0].copy(), []
    for number, frame in enumerate(frames):
        cv2.accumulateWeighted(frame, mean, alpha)
        if number in range(FRAMES)[SCORED]:
            results.append(cv2.bilateralFilter(mean, diameter, sigma_color, sigma_space))
    return np.stack(results)


def best_of_opencv(frames, clip, restore=np.asarray):
    """Fits each diameter in turn, until a larger one gains nothing. `restore` gives counts."""
    noise = np.std(np.diff(frames[:2], axis=0))
    bounds = np.log([(0.02, 1), (noise / 20, noise * 50), (0.3, 30)])
    start, best = np.log([0.6, noise, 1.5]), Score("", -np.inf)

    def loss(logarithms, diameter):
        return -psnr_db(restore(with_opencv(frames, diameter, *np.exp(logarithms))), clip)

    for diameter in DIAMETERS:
        simplex = start - np.vstack([np.zeros(3), 0.4 * np.eye(3)])
        options = {"initial_simplex": simplex, "xatol": 0.05, "fatol": 0.005}
        fit = optimize.minimize(
            loss, start, (diameter,), "Nelder-Mead", bounds=bounds, options=options
        )
        gain, start = -fit.fun - best.psnr_db, fit.x
        if gain > 0:
            settings = "d={} alpha={:.2f} sigmaColor={:.4g} sigmaSpace={:.2f}"
            best = Score(settings.format(diameter, *np.exp(fit.x)), -fit.fun)
        if gain < 0.01:
            break
    return best


def denoise(size, dose):
    """Returns the clip, its corrected frames, and the preset's score."""
    clip = simulate(size, FRAMES, dose=dose)
    with calibrated_rig(size) as rig:
        stages = denoising_stages(rig)
        score = Score(stages, psnr_db(filtered(rig, clip, stages)[SCORED], clip))
        return clip, filtered(rig, clip), score


def report(size, dose):
    clip, frames, ours = denoise(size, dose)
    yield Finding(f"{'unfiltered':<24} {psnr_db(frames[SCORED], clip):.2f} dB")
    yield Finding(f"{ours.what:<24} {ours.psnr_db:.2f} dB")
    # Photon noise is even in square roots, which suits a filter with one sigmaColor.
    for name, given, restore in (
        ("OpenCV", frames, np.asarray),
        ("OpenCV on square roots", np.sqrt(np.maximum(frames, 0)), np.square),
    ):
        peer = best_of_opencv(given, clip, restore)
        lead_db = ours.psnr_db - peer.psnr_db
        yield Finding(
            f"{name:<24} {peer.psnr_db:.2f} dB, {lead_db:+.2f} dB for fluorod ({peer.what})",
            "+2 dB at least",
            lead_db >= 2,
        )
