"""`denoise` against OpenCV's filters, on moving anatomy.

OpenCV's filters are chosen and tuned for each scene, on the very frames that are scored and with
the truth in hand. fluorod's have their defaults.
"""

import contextlib
import itertools
from pathlib import Path

import cv2
import numpy as np
from scipy import optimize

from e2e.rig import Rig, start_daemon
from quality import scenes
from quality.finding import Finding
from quality.simulated import calibrate

SCORED = slice(16, None, 5)  # once the filters have settled
INNER = np.s_[:, 8:-8, 8:-8]
STAGES = ("temporal | bilateral", "denoise")
WEIGHTS = (0.05, 0.1, 0.17, 0.27, 0.4, 0.6, 1)
LEAD_DB = 2


def roots(counts):
    """Photon noise is even in square roots."""
    return np.sqrt(np.maximum(counts, 0, dtype=np.float32))


def psnr_db(results, scene):
    truth = scene.truth[SCORED][INNER]
    return 10 * np.log10(truth.max() / np.mean((roots(results[INNER]) - roots(truth)) ** 2))


def wire_kept(results, scene):
    """The share of its depth, so that both blurring and lagging cost."""
    bare = scene.bare[SCORED]
    shadow, shown = (1 - (each / bare)[INNER] for each in (scene.truth[SCORED], results))
    return np.sum(shown * shadow) / np.sum(shadow**2)


def _origins(frames):
    """Where each pixel was a frame earlier, by OpenCV's dense inverse search."""
    smooth = np.stack([cv2.GaussianBlur(each, (0, 0), 1.5) for each in roots(frames)])
    greys = np.uint8(smooth * (255 / smooth.max()))
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flows = (search.calc(now, then, None) for then, now in itertools.pairwise(greys))
    return [np.dstack([scenes.X, scenes.Y]) + cv2.GaussianBlur(each, (0, 0), 12) for each in flows]


def _averaged(frames, weight, origins):
    means = [frames[0]]
    for number, frame in enumerate(frames[1:], 1):
        mean = means[-1].copy()
        if origins:
            mean = cv2.remap(mean, origins[number - 1], None, cv2.INTER_CUBIC, None, 1)
        means.append(cv2.accumulateWeighted(frame, mean, max(weight, 1 / (number + 1))))
    return np.stack(means[SCORED])


def _gaussian(plane, sigma):
    return cv2.GaussianBlur(plane, (0, 0), sigma)


def _bilateral(plane, sigma_color, sigma_space):
    return cv2.bilateralFilter(plane, 11, sigma_color, sigma_space)


def _non_local(plane, strength):
    steps = 512
    whole = np.uint16(plane * steps + 0.5)
    return cv2.fastNlMeansDenoising(whole, [strength * steps], None, 5, 13, cv2.NORM_L1) / steps


def best_of_opencv(scene):
    """The running average that does best under a Gaussian, with or without optical flow, and then
    the best spatial filter on its roots."""
    frames = np.float32(scene.raw) - scenes.OFFSET

    def filtered(means, function, *settings):
        return np.stack([function(plane, *settings) for plane in roots(means)]) ** 2

    def tuned(means, function, start, tries):
        fit = optimize.minimize(
            lambda logs: -psnr_db(filtered(means, function, *np.exp(logs)), scene),
            np.log(start),
            method="Nelder-Mead",
            options={
                "initial_simplex": np.log(start) + np.tri(len(start) + 1, len(start), -1) / 2,
                "maxfev": tries,
            },
        )
        return filtered(means, function, *np.exp(fit.x))

    def score(results):
        return psnr_db(results, scene)

    choices = itertools.product(WEIGHTS, (None, _origins(frames)))
    averages = [_averaged(frames, weight, origins) for weight, origins in choices]
    means = max(averages, key=lambda each: score(tuned(each, _gaussian, [1], 7)))
    noise = np.std(roots(means) - roots(scene.truth[SCORED]))
    candidates = [
        tuned(means, _gaussian, [1], 12),
        tuned(means, _bilateral, [3 * noise, 1.5], 24),
        tuned(means, _non_local, [noise], 6),
    ]
    return max(candidates, key=score)


@contextlib.contextmanager
def calibrated_rig(rng):
    with start_daemon("--output-type", "float32") as daemon, Rig(daemon) as rig:
        for reference, photons in ("dark", 0), ("flat", 500):
            even = np.full((16, scenes.SIDE, scenes.SIDE), photons)
            calibrate(rig, reference, scenes.expose(rng, even))
        yield rig


def compare(rig, scene):
    """The scored frames, by the name of what has filtered them."""
    results = {"none": np.float32(scene.raw[SCORED]) - scenes.OFFSET}
    results["OpenCV"] = best_of_opencv(scene)
    for stages in STAGES:
        rig.control.chain(f"offset | {stages}")
        results[stages] = np.stack([each.pixels for each in rig.process(scene.raw)[SCORED]])
    return results


def draw(results, scene, path):
    shown = {name: results[name][-1] for name in ("none", "OpenCV", "denoise")}
    shown["truth"] = scene.truth[SCORED][-1]
    low, high = np.percentile(roots(shown["truth"]), [0.5, 99.5])
    panels = []
    for name, counts in shown.items():
        greys = np.uint8(np.clip((roots(counts) - low) / (high - low), 0, 1) * 63 + 0.5) * 4
        panel = np.pad(greys, ((20, 0), (0, 6)), constant_values=255)
        caption = "raw" if name == "none" else name
        cv2.putText(panel, caption, (2, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0,), 1, cv2.LINE_AA)
        panels.append(panel)
    cv2.imwrite(str(path), np.hstack(panels), [cv2.IMWRITE_PNG_COMPRESSION, 9])


def report(data: Path | None, pictures: Path | None):
    canvases = {"chest": scenes.simulated_chest(), **(scenes.real_anatomy(data) if data else {})}
    if not data:
        yield Finding("only the simulated chest, since FLUOROD_TEST_DATA names no real frames")
    leads = []
    with calibrated_rig(np.random.default_rng(1)) as rig:
        for (name, canvas), motion in itertools.product(canvases.items(), scenes.MOTIONS):
            scene = scenes.film(np.random.default_rng(2), canvas, motion)
            results = compare(rig, scene)
            if pictures:
                pictures.mkdir(parents=True, exist_ok=True)
                draw(results, scene, pictures / f"{name}-{motion}.png")
            scores = {by: psnr_db(each, scene) for by, each in results.items()}
            figures = [
                f"{by} {scores[by]:.1f} dB"
                + (f" (keeps {wire_kept(each, scene):.0%})" if motion == "wire" else "")
                for by, each in results.items()
            ]
            leads.append(scores["denoise"] - scores["OpenCV"])
            yield Finding(f"{name}, {motion}: {', '.join(figures)}")
    text = f"denoise leads OpenCV by {np.mean(leads):.1f} dB, and by {min(leads):.1f} dB at least"
    yield Finding(text, f"{LEAD_DB} dB in the mean", np.mean(leads) >= LEAD_DB)
