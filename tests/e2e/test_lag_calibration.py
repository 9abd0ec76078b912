"""`calibrate lag`, on a detector that SciPy's lfilter makes."""

import json

import numpy as np
import pytest
from scipy import signal

from e2e.calibrating import await_calibrating
from e2e.compare import assert_identical
from e2e.faulty import Faults
from e2e.imaging import ctl_flags
from e2e.rig import Rig, meanwhile, run
from fluorod import ControlError
from harness.daemon import PATIENCE_S

pytestmark = pytest.mark.gpu

SHAPE, LEVEL, READ_NOISE = (24, 32), 30000, 3
TWO = {"a": [0.7, 0.08], "b": [0.02, 0.002]}
# A real amorphous silicon panel's, from the tests of the Reconstruction Toolkit.
FOUR = {"a": [0.7055, 0.1141, 0.0212, 0.0033], "b": [2.911e-3, 4.454e-4, 7.48e-5, 4.2e-6]}
# So that a loaded host is not taken for a stream that has stopped.
LONG = 10 * PATIENCE_S


def beam(*spans):
    """From pairs of a level and a number of frames."""
    return np.repeat(spans[::2], spans[1::2]).astype(float)


def detector(rng, light, terms, shape=SHAPE, drift=0):
    """Returns its dark, and its frames."""
    k = np.arange(len(light))
    response = (k == 0) + np.exp(-np.outer(k, terms["a"])) @ terms["b"]
    exposure = LEVEL * light * rng.normal(1, 0.001, len(light))
    levels = signal.lfilter(response, 1, exposure)[:, None, None] * rng.uniform(0.8, 1.2, shape)
    dark = rng.uniform(900, 1100, shape).astype(np.float32)
    frames = levels + dark + drift + rng.normal(0, READ_NOISE, levels.shape)
    return dark, np.clip(np.round(frames), 0, 65535).astype(np.uint16)


def calibrate(rig, dark, frames, **options):
    if dark is not None:
        rig.control.load("dark", dark)
    with meanwhile(lambda: rig.control.calibrate("lag", timeout=LONG, **options)) as request:
        await_calibrating(rig.control)
        rig.process(frames)
    return request.result()


def assert_terms(found, terms):
    assert {key: found[key] for key in "ab"} == {
        key: pytest.approx(terms[key], rel=0.05) for key in "ab"
    }


@pytest.mark.parametrize(
    ("light", "skipped", "drift"),
    [
        (beam(0, 3, 1, 60, 0, 80), 0, 0),
        (beam(0, 3, 1, 4, 0, 80), 0, 0),
        (beam(1, 20, 0, 80), 0, 0),
        (beam(1, 200, 0, 80), 190, 0),
        (beam(0, 3, 1, 30, 0.15, 1, 0, 80), 0, 0),
        (beam(*[0, 2, 1, 1] * 12, 0, 80), 0, 0),
        (beam(0, 3, 1, 30, 0, 80, 1, 3), 0, 7),
        (beam(*[1, 1, 0, 80] * 2, 1, 1), 0, 0),
        (beam(*[1, 20, 0, 80] * 2, 1, 1), 20, 0),
    ],
    ids=[
        "plain",
        "short",
        "at once",
        "on before",
        "half a frame",
        "pulsed",
        "drift and back",
        "in a pulse",
        "in a ghost",
    ],
)
def test_the_terms_are_found(rig, rng, light, skipped, drift):
    dark, frames = detector(rng, light, TWO, drift=drift)
    report = calibrate(rig, dark, frames[skipped:])
    assert_terms(report, TWO)
    assert report["offset"] == pytest.approx(drift, abs=0.2)
    assert report["residual"] == pytest.approx(READ_NOISE / np.prod(SHAPE) ** 0.5, rel=0.3)


@pytest.mark.arithmetic
def test_four_faint_terms(rig, rng):
    report = calibrate(rig, *detector(rng, beam(0, 2, 1, 300, 0, 1001), FOUR, (64, 64)))
    assert_terms(report, FOUR)
    assert report["frames"] == 1000


def test_without_a_dark_and_beyond_the_patches(rig, rng):
    one = {"a": [0.3], "b": [0.01]}
    _, frames = detector(rng, beam(0, 2, 1, 10, 0, 40), one, (3, 300))
    assert_terms(calibrate(rig, None, frames), one)


def test_lost_frames_keep_their_place(rig, rng):
    dark, frames = detector(rng, beam(0, 2, 1, 30, 0, 60), TWO)
    rig.control.load("dark", dark)
    with meanwhile(lambda: rig.control.calibrate("lag", 60, timeout=LONG)) as request:
        await_calibrating(rig.control)
        for number in sorted(set(range(len(frames))) - {20, 21, 34, 40, 41}):
            rig.through(frames[number], number)
    assert_terms(request.result(), TWO)


def test_the_level_is_not_taken_for_a_count_of_clipped_pixels(connect, rng):
    rig = connect(chain="tap name=raw | offset", outputs=["ipc,push,tap=raw"])
    dark, frames = detector(rng, beam(0, 2, 1, 30, 0, 60), TWO)
    assert_terms(calibrate(rig, dark, frames), TWO)
    assert rig.daemon.await_counts(processed=len(frames))["pixels"]["clipped"] == 0


def test_the_terms_go_into_the_set_and_the_stage(connect, rng, tmp_path):
    rig = connect(chain="offset | lag", state_dir=tmp_path)
    dark, frames = detector(rng, beam(0, 2, 1, 20, 0, 60), TWO)
    rig.control.load("dark", dark)
    assert not rig.process(frames[:1])[0].header["calibrated"]
    with meanwhile(
        run, "fluorod-ctl", *ctl_flags(rig), "calibrate", "lag", "--timeout", LONG
    ) as ctl:
        await_calibrating(rig.control)
        rig.process(frames)
    terms = rig.control.status()["calibration"]["lag"]
    options = " ".join(f"{key}={terms[key][0]:.4g},{terms[key][1]:.4g}" for key in "ab")
    assert options in ctl.result().stdout

    results = rig.process(frames[:26])
    assert results[-1].header["calibrated"]
    assert [result.pixels.mean() for result in results[22:]] == pytest.approx([0] * 4, abs=0.5)

    rig.control.request("sets", action="save", name="kept")
    (path,) = tmp_path.rglob("kept.npz")
    assert_terms(json.loads(np.load(path)["info"].item())["lag"], TWO)
    assert rig.control.unload("lag")["calibration"]["lag"] is None
    rig.control.request("sets", action="use", name="kept")
    assert_identical(rig.process(frames[:26]), results)
    assert rig.control.unload("all")["calibration"]["lag"] is None


@pytest.mark.parametrize(
    ("light", "terms", "reason"),
    [
        (beam(0, 2, 1, 10, 0, 30), {"a": [1], "b": [0]}, "show no lag"),
        (beam(0, 2, 2, 10, 0, 30), TWO, "exposure is saturated"),
        (beam(0, 2, 1, 10, 0.1, 30), TWO, "beam is not off"),
    ],
)
def test_a_decay_that_cannot_be_right_is_refused(rig, rng, light, terms, reason):
    with pytest.raises(ControlError, match=reason):
        calibrate(rig, *detector(rng, light, terms))
    assert rig.control.status()["calibration"]["lag"] is None


def test_too_few_frames_are_refused(rig):
    with pytest.raises(ControlError, match="between 8 and 10000 frames"):
        rig.control.calibrate("lag", 3)


def test_frames_may_just_stop_and_the_host_never_touches_device_memory(tmp_path, monkeypatch, rng):
    dark, frames = detector(rng, beam(0, 1, 1, 5, 0, 8), {"a": [0.5], "b": [0.02]})
    with Faults(tmp_path, monkeypatch).start() as daemon, Rig(daemon) as rig:
        rig.control.load("dark", dark)
        with meanwhile(lambda: rig.control.calibrate("lag", timeout=20)) as request:
            await_calibrating(rig.control)
            for pixels in frames:
                rig.through(pixels)
    assert_terms(request.result(), {"a": [0.5], "b": [0.02]})
