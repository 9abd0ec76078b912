"""`denoise`, against the NumPy reference and against its promises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from reference import Calibration, Chain

pytestmark = [pytest.mark.gpu, pytest.mark.arithmetic]

COUNTS_PER_PHOTON = 8
MODEL = f"denoise noise_gain={COUNTS_PER_PHOTON} read_noise=3 noise_blur=0"
CHAINS = [MODEL, "denoise", f"{MODEL} strength=0.6", "denoise strength=2 noise_blur=0.5 adapt=on"]
FIELD = (96, 128)
INNER = np.s_[..., 8:-8, 8:-8]


def anatomy(rng, shape, sigma=4):
    """Smooth, with a mean near 1. It goes on past its edges."""
    texture = ndimage.gaussian_filter(rng.normal(size=shape), sigma, mode="wrap")
    return np.exp(0.25 * texture / max(texture.std(), 1e-3 + 0.1 / sigma))


def moved(scene, x, y=0):
    return np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(scene), (y, x))).real


def expose(rng, photons):
    counts = COUNTS_PER_PHOTON * rng.poisson(photons) + rng.normal(0, 3, np.shape(photons))
    return counts.astype(np.float32)


def run(rig, text, frames, calibration=None):
    rig.configure(text, calibration)
    rig.forget()
    return np.stack([result.pixels for result in rig.process(frames)])


def rms(values):
    return np.sqrt(np.mean(np.square(values), dtype=float))


def error(results, photons):
    """In units of a frame's noise."""
    variance = COUNTS_PER_PHOTON**2 * photons + 9
    return rms((results - COUNTS_PER_PHOTON * photons) / np.sqrt(variance))


def assert_near_reference(rig, text, frames, mask=None):
    chain = Chain(text, Calibration(mask=mask))
    for pixels, result in zip(frames, run(rig, text, frames, chain.calibration), strict=True):
        # The stage rounds what it remembers to a few bits. The noise is some 100 counts.
        difference = result - chain(pixels).exact
        assert rms(difference) < 0.2
        assert abs(difference).max() < 3


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        *((MODEL, shape) for shape in [(1, 1), (1, 9), (7, 1), (2, 131), (129, 139)]),
        *((text, (37, 70)) for text in CHAINS),
    ],
)
def test_a_moving_scene_under_a_changing_dose(rig, rng, text, shape):
    scene, columns = anatomy(rng, shape), np.arange(shape[1])
    frames = [
        expose(rng, dose * moved(scene, 1.3 * n, -0.6 * n) * np.where(columns == 4 * n, 0.6, 1))
        for n, dose in enumerate([150, 150, 150, 200, 200, 90, 15, 150])
    ]
    assert_near_reference(rig, text, frames)


def test_a_moving_scene_with_pixels_without_data(rig, rng):
    scene, mask = anatomy(rng, (50, 77)), rng.random((50, 77)) < 0.01
    mask[:, 50:] |= np.arange(50)[:, None] > 20
    frames = [expose(rng, 150 * moved(scene, 0.8 * n)) for n in range(6)]
    frames[0][:3] = frames[3][10:40] = np.nan
    assert_near_reference(rig, MODEL, frames, mask)


def test_a_still_scene_loses_nine_tenths_of_its_noise(rig, rng):
    photons = 50 * anatomy(rng, FIELD, 6)
    results = run(rig, MODEL, [expose(rng, photons) for _ in range(24)])
    assert error(results[0], photons) < 0.3
    assert error(results[-1], photons) < 0.1


@pytest.mark.parametrize(("x", "y", "side"), [(0.4, 0.3, 128), (-3, 5, 192), (22, -9, 512)])
def test_a_pan_that_starts_at_once_costs_little(rig, rng, x, y, side):
    """The largest needs the coarsest level."""
    scene = 100 * anatomy(rng, (side, side), 2) * anatomy(rng, (side, side), side / 24)
    steps = [0] * 6 + [1, 2, 3]
    still = run(rig, MODEL, [expose(rng, scene) for _ in steps])[-1]
    views = [moved(scene, n * x, n * y) for n in steps]
    panned = run(rig, MODEL, [expose(rng, view) for view in views])[-1]
    inner = np.s_[side // 4 : -side // 4, side // 4 : -side // 4]
    assert error(panned[inner], views[-1][inner]) < 1.35 * error(still[inner], scene[inner])


@pytest.mark.parametrize("factor", [0.4, 1.05, 3])
def test_a_step_in_the_dose_is_followed_at_once_and_keeps_the_past(rig, rng, factor):
    photons = 100 * anatomy(rng, FIELD, 2)
    frames = [expose(rng, photons * each) for each in [1] * 16 + [factor]]
    *_, before, after = run(rig, MODEL, frames) / COUNTS_PER_PHOTON
    assert rms(after / factor / photons - 1) < 1.25 * rms(before / photons - 1)


def test_something_that_is_taken_away_leaves_no_trail(rig, rng):
    bar = np.ones(FIELD)
    bar[:, 60:66] = 0.5
    results = run(rig, MODEL, [expose(rng, 100 * each) for each in [bar] * 12 + [bar**0]])
    shown, left = results[-2:, :, 61:65].mean(axis=(1, 2)) / (100 * COUNTS_PER_PHOTON)
    assert (shown, left) == pytest.approx((0.5, 1), abs=0.02)


@pytest.mark.parametrize("photons", [0, 0.3, 0.4, 3, 3000])
def test_the_mean_is_kept_at_any_dose(rig, rng, photons):
    frames = np.stack([expose(rng, np.full(FIELD, photons)) for _ in range(12)])
    results = run(rig, MODEL, frames)[4:]
    assert results.mean(dtype=float) == pytest.approx(frames.mean(dtype=float), rel=2e-4, abs=0.1)
    assert results.std() < 0.15 * frames.std()


def test_a_dark_area_gets_none_of_the_noise_of_a_bright_one(rig, rng):
    photons = np.where(np.indices(FIELD)[1] < 61, 5000, 10)
    results = run(rig, MODEL, [expose(rng, photons) for _ in range(12)])
    assert error(results[-1, :, 61:69], 10) < 0.4


def test_with_adapt_a_part_that_is_noisier_than_the_rest_is_smoothed_too(rig, rng):
    """As the dark parts of a video are, whose read noise nobody has measured."""
    is_dark = np.indices(FIELD)[1] < 32
    frames = [expose(rng, np.where(is_dark, 20, 2000)) for _ in range(20)]
    frames = np.float32(frames + rng.normal(0, 80, np.shape(frames)))
    assert run(rig, "denoise adapt=on", frames)[-1, :, :20].std() < 0.15 * frames[-1, :, :20].std()


def test_a_picture_without_noise_stays_as_it_is(rig, rng):
    frames = rng.uniform(-1000, 1000, (3, *FIELD)).astype(np.float32)
    results = run(rig, "denoise noise_gain=0 read_noise=0 noise_blur=0", frames)
    assert_allclose(results, frames, rtol=0, atol=0.5)
    assert_array_equal(run(rig, "denoise strength=0", frames), frames)


def test_it_recovers_from_the_largest_pixels(rig, rng):
    largest = np.finfo(np.float32).max
    wild = rng.choice(np.float32([largest, -largest, 1e15, 1e-45, 0]), (3, *FIELD))
    frames = [*wild, *(expose(rng, np.full(FIELD, 100)) for _ in range(10))]
    rig.configure(MODEL)
    rig.forget()
    results = [rig.through(pixels, beam=True).pixels for pixels in frames]
    assert np.isfinite(results).all()
    assert error(results[-1], 100) < 0.2
