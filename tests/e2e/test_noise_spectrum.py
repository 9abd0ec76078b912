"""The noise's spectrum: measured, kept, estimated, and what `temporal` and `bilateral` make of it.
The detector is NumPy's, with a scintillator and electronics that add noise by rows."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, signal

from e2e.compare import assert_identical
from e2e.imaging import ctl_flags
from e2e.rig import meanwhile, run
from fluorod import ControlError
from harness import wait_until

pytestmark = [pytest.mark.gpu, pytest.mark.arithmetic]

GAIN, OFFSET, READ_NOISE, ROW_NOISE = 12, 200, 4, 3
FIELD = (96, 128)


def spread(sigma):
    weights = signal.windows.gaussian(15, sigma)
    return weights / weights.sum()


def expose(rng, quanta, frames, shape=FIELD, blur=(0.7, 0.7), rows=ROW_NOISE):
    light = rng.poisson(quanta, (frames, *shape)).astype(float)
    for axis, sigma in enumerate(blur, 1):
        light = ndimage.convolve1d(light, spread(sigma), axis, mode="wrap")
    electronic = rng.normal(0, READ_NOISE, light.shape) + rng.normal(0, rows, (frames, shape[0], 1))
    return np.round(GAIN * light + OFFSET + electronic).astype(np.uint16)


def from_the_stream(rig, stacks, folder=None):
    for reference, frames in stacks.items():
        with meanwhile(rig.control.calibrate, reference, len(frames)):
            wait_until(lambda: rig.control.status()["calibrating"])
            rig.process(frames)


def from_python(rig, stacks, folder=None):
    for reference, frames in stacks.items():
        rig.control.load(reference, frames)


def from_files(rig, stacks, folder):
    for reference, frames in stacks.items():
        np.save(folder / "stack.npy", np.asfortranarray(frames))
        done = run("fluorod-ctl", *ctl_flags(rig), "load", reference, folder / "stack.npy")
        assert done.returncode == 0, done.stderr


def assert_measured(calibration, blur):
    down, across = (np.correlate(*[spread(sigma)] * 2, "full")[14:22] for sigma in blur)
    read = READ_NOISE**2 + ROW_NOISE**2 + 1 / 12
    expected = {"gain": GAIN * down[0] * across[0], "read_noise": read**0.5}
    assert calibration["noise_model"] == pytest.approx(expected, rel=0.03)
    quantum, electronic = map(calibration["noise_spectrum"].get, ("quantum", "electronic"))
    assert_allclose(quantum["across"], across / across[0], atol=0.02)
    assert_allclose(quantum["down"], down / down[0], atol=0.02)
    assert_allclose(electronic["across"], [1] + [ROW_NOISE**2 / read] * 7, atol=0.04)
    assert_allclose(electronic["down"], [1] + [0] * 7, atol=0.04)


def test_every_way_in_measures_both_spectra_through_what_disturbs_them(connect, rng, tmp_path):
    shape, blur = (70, 301), (0.6, 1.1)
    darks, flats = (expose(rng, quanta, 18, shape, blur) for quanta in (0, 300))
    flats = (OFFSET + (flats - OFFSET) * rng.normal(1, 0.01, (18, 1, 1))).astype(np.uint16)
    for stack in darks, flats:
        stack[rng.integers(0, 18, 20), rng.integers(0, 70, 20), rng.integers(0, 301, 20)] += 9000
        stack[3, 40] = 65535
    stacks = {"dark": darks + rng.integers(0, 9, shape, np.uint16), "flat": flats}

    rig = connect("--invalid", "ones")
    spectra = []
    for way in from_the_stream, from_python, from_files:
        rig.control.unload("all")
        way(rig, stacks, tmp_path)
        spectra.append(rig.control.status()["calibration"])
    for reference, frames in stacks.items():
        np.save(tmp_path / f"{reference}.npy", frames)
    files = ("--dark", tmp_path / "dark.npy", "--flat", tmp_path / "flat.npy")
    spectra.append(connect("--invalid", "ones", *files).control.status()["calibration"])

    assert spectra[1] == spectra[2] == spectra[3]
    assert_measured(spectra[1], blur)
    for term, correlations in spectra[0]["noise_spectrum"].items():
        for way, values in correlations.items():
            assert_allclose(values, spectra[1]["noise_spectrum"][term][way], atol=0.02)


def test_too_few_samples_give_no_spectrum(rig, rng):
    from_python(rig, {"dark": expose(rng, 0, 2), "flat": expose(rng, 300, 2)})
    assert rig.control.status()["calibration"]["noise_spectrum"] is None


def test_patches_that_do_not_fit_are_refused(rig):
    image = np.ones((8, 8), np.float32)
    with pytest.raises(ControlError, match="and its patches needs 768"):
        rig.control.load("dark", image, patches=np.ones((2, 8, 7)))
    with pytest.raises(ControlError, match="only a dark or a flat"):
        rig.control.load("gain", image, patches=np.ones((2, 8, 8)))


@pytest.mark.parametrize("way", [from_the_stream, from_python])
def test_a_set_keeps_the_spectrum(connect, rng, tmp_path, way):
    rig = connect(chain="offset | temporal", state_dir=tmp_path)
    way(rig, {"dark": expose(rng, 0, 4), "flat": expose(rng, 300, 4)})
    frames = expose(rng, 50, 3)
    before, results = rig.control.status()["calibration"], rig.process(frames)
    rig.control.request("sets", action="save", name="kept")
    rig.control.unload("all")
    rig.control.request("sets", action="use", name="kept")
    assert rig.control.status()["calibration"] == before
    assert_identical(rig.process(frames), results)

    (path,) = tmp_path.rglob("kept.npz")
    stored = json.loads(np.load(path)["info"].item())["references"]["flat"]["spectrum"]
    assert stored["correlation"][1][1] == pytest.approx(0.35, abs=0.03)


def noise_cut(rig, text, frames, settled=24):
    rig.control.chain(text)
    results = np.array([result.pixels for result in rig.process(frames)])
    return frames[settled:].std() / results[settled:, 4:-4, 4:-4].std()


@pytest.mark.parametrize(("sigma", "quanta"), [(0.01, 100), (0.7, 20), (0.7, 400)])
def test_temporal_cuts_still_noise_with_and_without_a_calibration(rig, rng, sigma, quanta):
    darks, flats, frames = (
        expose(rng, dose, count, blur=(sigma, sigma), rows=0)
        for dose, count in ((0, 16), (300, 16), (quanta, 40))
    )
    rig.control.load("dark", darks.mean(axis=0, dtype=np.float32))
    estimated = noise_cut(rig, "offset | temporal", frames)
    from_python(rig, {"dark": darks, "flat": flats})
    measured = noise_cut(rig, "offset | temporal", frames)
    assert measured > 2.8
    assert estimated > 2.8
