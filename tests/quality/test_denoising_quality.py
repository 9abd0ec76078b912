"""Holds the denoising to its promises, on frames small enough to be quick."""

import pytest

from quality import phantom, wire

pytest.importorskip("tifffile")


def test_temporal_cuts_still_noise_and_keeps_a_moving_wire():
    adaptive, fixed = wire.compare()
    assert adaptive.noise_cut >= 2.5
    assert adaptive.contrast >= 0.8
    assert abs(adaptive.trail) < 0.2
    assert fixed.noise_cut == pytest.approx(adaptive.noise_cut, rel=0.05)
    assert fixed.contrast < 0.3


def test_the_preset_beats_opencv_at_its_best():
    pytest.importorskip("cv2")
    clip, frames, ours = phantom.denoise("256x256", 500)
    assert ours.psnr_db >= phantom.best_of_opencv(frames, clip).psnr_db + 2
