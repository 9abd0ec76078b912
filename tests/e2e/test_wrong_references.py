"""References that cannot be right are refused, and their odd but sound neighbours are not."""

import numpy as np
import pytest

from e2e.calibrating import Panel, calibrate, ctl
from e2e.rig import run
from fluorod import ControlError
from fluorod._references import load_files
from fluorod._spec import parse_spec


@pytest.fixture
def panel(rng):
    return Panel(rng)


@pytest.fixture
def refusal_at_start(tmp_path):
    def refusal(*flags, **images):
        for name, image in images.items():
            np.save(tmp_path / f"{name}.npy", image)
            flags += (f"--{name}", tmp_path / f"{name}.npy")
        done = run("fluorod", "--check", "--backend", "cpu", "--state-dir", tmp_path, *flags)
        assert done.returncode != 0
        return done.stderr

    return refusal


def clipped(panel, top, share):
    """Flats with a heel effect, of which about this share is clipped."""
    panel.response *= np.linspace(0.8, 1.2, panel.shape[1])
    photons = (top - 500) / 4 / np.quantile(panel.response, 1 - share)
    frames = panel.frames(photons, 8, np.float32).clip(0, top).astype(np.uint16)
    frames[:, 0, :5] = 65535  # stuck pixels, above the plateau
    return frames


@pytest.mark.parametrize("share", [0.15, 0.5, 0.95])
@pytest.mark.parametrize("top", [4095, 16383, 15000, 61234])
def test_a_plateau_shows_a_clipped_flat(rig, panel, top, share):
    frames = clipped(panel, top, share)
    with pytest.raises(ControlError, match=r"flat is saturated.*--force"):
        calibrate(rig, "flat", frames)
    for loaded in frames, frames[0]:
        with pytest.raises(ControlError, match=r"flat is saturated.*--force"):
            rig.control.load("flat", loaded)
    assert rig.control.status()["calibration"]["flat"] is None
    assert "saturated" in rig.control.load("flat", frames, force=True)["warnings"][0]


@pytest.mark.parametrize("fault", ["in most frames", "at --saturation", "at their own levels"])
def test_a_stack_is_refused_for_clipping_that_its_mean_hides(
    connect, refusal_at_start, panel, tmp_path, fault
):
    frames, flags = panel.frames(2900, 8), ()
    if fault == "in most frames":
        frames = clipped(panel, 16383, 0.5)
        frames[0] = frames[0] * panel.rng.uniform(0.85, 0.95, panel.shape)
    elif fault == "at --saturation":
        flags = ("--saturation", int(frames.mean(axis=0).max()) + 1)
        frames[0, :4] = flags[1]
        frames[1, :4] -= 4000
    else:
        frames[:, :8] = panel.rng.integers(13000, 14000, frames[0, :8].shape)
    rig, path = connect(*flags), tmp_path / "stack.npy"
    np.save(path, frames)
    assert "warnings" not in rig.control.load("flat", frames.mean(axis=0))

    with pytest.raises(ControlError, match="flat is saturated"):
        calibrate(rig, "flat", frames)
    with pytest.raises(ControlError, match="flat is saturated"):
        rig.control.load("flat", frames)
    with pytest.raises(ValueError, match="flat is saturated"):
        list(load_files(rig.control, "flat", [parse_spec(str(path))], add=False))
    assert "flat is saturated" in ctl(rig.daemon, "load", "flat", path, exit_status=1)
    assert "flat is saturated" in refusal_at_start(*flags, flat=frames)
    assert "saturated" in rig.control.load("flat", frames, force=True)["warnings"][0]


@pytest.mark.parametrize("top", [255, 4095, 16383, 65520, 65535])
def test_a_wholly_white_flat_is_refused(rig, top):
    with pytest.raises(ControlError, match="saturated: 100 %"):
        rig.control.load("flat", np.full((20, 30), top, np.uint16))


def test_pixels_that_clip_at_their_own_levels_show_by_their_stillness(rig, panel):
    calibrate(rig, "dark", panel.frames(0))
    wells = panel.rng.integers(11000, 12000, panel.shape, np.uint16)
    for photons in 2900, 9000:
        with pytest.raises(ControlError, match="flat is saturated"):
            calibrate(rig, "flat", np.minimum(panel.frames(photons), wells))


def test_flats_with_a_common_top_need_not_be_clipped(connect, rng):
    rig, shape, across = connect(), (40, 32), np.linspace(-1, 1, 32)
    flats = [
        np.full(shape, 8500),
        np.where(rng.random(shape) < 0.05, rng.integers(1, 7000, shape), 8500),
        np.where(across < 0, 10100, 20100),
        9000 + 200 * across,
        1000 - 30 * across**2,
        rng.poisson(3, shape) + 1,
        rng.normal(252.5, 1.2, shape),
    ]
    for flat in flats:
        image = np.broadcast_to(flat, shape).round().astype(np.uint16)
        assert rig.control.load("flat", image)["calibration"]["flat"]
    for mean in 3, 30, 240:
        frames = rng.poisson(mean, (16, *shape)).astype(np.uint32)
        assert calibrate(rig, "flat", frames)["saturated"] == 0
        assert "warnings" not in rig.control.load("flat", frames)


def test_masked_gaps_are_no_plateau(rig, panel):
    flat = panel.frames(5000)
    flat[:, :, 30:36] = 65535
    with pytest.raises(ControlError, match="if those are gaps, load a mask"):
        rig.control.load("flat", flat)
    rig.control.load_list("mask", [[30, 0, 6, 0]])
    assert "warnings" not in rig.control.load("flat", flat)


def test_a_dark_and_a_flat_must_differ_by_light(rig, panel, tmp_path):
    dark, flat = panel.frames(0), panel.frames(5000)
    rig.control.load("dark", flat)
    with pytest.raises(ControlError, match=r"swapped.*--force"):
        rig.control.load("flat", dark)
    rig.control.load("dark", dark)
    for drift in 0, 2:
        with pytest.raises(ControlError, match="unlit"):
            rig.control.load("flat", panel.frames(0) + drift)
    before = rig.control.load("flat", flat)["calibration"]
    with pytest.raises(ControlError, match="dark is lit"):
        rig.control.load("dark", panel.frames(5000))
    with pytest.raises(ControlError, match="unlit"):
        rig.control.load("flat", panel.frames(0), add=True)
    with pytest.raises(ControlError, match="gain is not positive"):
        rig.control.load("gain", np.zeros(panel.shape, np.float32))
    assert rig.control.status()["calibration"] == before

    assert "warnings" not in rig.control.load("flat", panel.frames(1000), add=True)
    assert "levels were replaced" in rig.control.load("flat", flat)["warnings"][0]
    np.save(tmp_path / "dark.npy", dark)
    ctl(rig.daemon, "load", "flat", tmp_path / "dark.npy", exit_status=1)
    ctl(rig.daemon, "load", "flat", tmp_path / "dark.npy", "--force")


def test_a_flat_that_is_lit_in_a_small_field_is_taken_with_advice(rig, panel):
    rig.control.load("dark", panel.frames(0))
    panel.response[:, 6:] = 0
    assert "mask what lies outside" in rig.control.load("flat", panel.frames(5000))["warnings"][0]


def test_wrong_files_stop_the_start(refusal_at_start, panel):
    dark, flat = panel.frames(0), panel.frames(5000)
    assert "swapped" in refusal_at_start(dark=flat, flat=dark)
    assert "saturated" in refusal_at_start("--saturation", 20000, dark=dark, flat=flat)
    assert "saturated" in refusal_at_start(dark=dark, flat=clipped(panel, 16383, 0.5))


def test_a_gain_map_gives_no_transmission(rig, refusal_at_start):
    factors, pixels = np.full((4, 6), 2, np.float32), np.full((4, 6), 1000, np.uint16)
    assert "open beam" in refusal_at_start("--chain", "ct", gain=factors)
    rig.control.chain("ct")
    with pytest.raises(ControlError, match="open beam"):
        rig.control.load("gain", factors)
    rig.control.chain("offset | gain | defect | log i0=8000")
    rig.control.load("gain", factors)
    with pytest.raises(ControlError, match="open beam"):
        rig.control.chain("gain scale=1 | median | log i0=1")
    assert rig.through(pixels).pixels == pytest.approx(np.log(4))


def test_a_counters_gaps_in_a_file_are_no_counts(rig):
    flat = np.full((4, 6), 500, np.uint32)
    flat[:, 2] = 2**32 - 1
    assert rig.control.load("flat", flat)["calibration"]["flat"]["mean"] == 500
