"""Holds the denoising to its promises, on frames small enough to be quick."""

import numpy as np
import pytest

from quality import anatomy, scenes, speed, wire

pytest.importorskip("tifffile")


def test_temporal_cuts_still_noise_and_keeps_a_moving_wire():
    adaptive, fixed = wire.compare(5)
    assert adaptive.noise_cut >= 2.5
    assert adaptive.contrast >= 0.8
    assert abs(adaptive.trail) < 0.2
    assert fixed.noise_cut == pytest.approx(adaptive.noise_cut, rel=0.05)
    assert fixed.contrast < 0.3


def test_a_faint_moving_wire_is_kept_too():
    assert wire.compare(2)[0].contrast >= 0.9


def test_denoise_beats_opencv_at_its_best_on_a_panned_knee(data, rng):
    scene = scenes.film(rng, scenes.real_anatomy(data)["knee"], "pan")
    with anatomy.calibrated_rig(rng) as rig:
        results = anatomy.compare(rig, scene)
    ours, theirs = (anatomy.psnr_db(results[by], scene) for by in ("denoise", "OpenCV"))
    assert ours >= theirs + anatomy.LEAD_DB


def test_denoise_keeps_a_whipping_wire(rng):
    scene = scenes.film(rng, scenes.simulated_chest(), "wire")
    with anatomy.calibrated_rig(rng) as rig:
        rig.control.chain("offset | denoise")
        results = np.stack([each.pixels for each in rig.process(scene.raw)[anatomy.SCORED]])
    assert anatomy.wire_kept(results, scene) >= 0.7


def test_the_rate_can_be_measured():
    figures = speed.measure("256x256", 50)
    assert figures.frames_per_s > 0
    assert figures.processor_ms > 0
