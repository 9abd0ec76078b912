"""Holds the denoising to its promises, on frames small enough to be quick."""

import pytest

from quality import phantom, speed, wire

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


def test_the_preset_beats_opencv_at_its_best():
    pytest.importorskip("cv2")
    clip, frames, ours = phantom.denoise("256x256", 500)
    assert ours.psnr_db >= phantom.best_of_opencv(frames, clip).psnr_db + 2


def test_the_rate_can_be_measured():
    figures = speed.measure("256x256", 50)
    assert figures.frames_per_s > 0
    assert figures.processor_ms > 0
