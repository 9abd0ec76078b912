"""`temporal`, `average` and `bilateral`, against the NumPy reference and against their promises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from e2e.compare import assert_identical, check_chain
from e2e.rig import meanwhile, noise
from fluorod import ControlError
from harness import wait_until
from reference import Chain

pytestmark = [pytest.mark.gpu, pytest.mark.arithmetic]

SHAPES = [(1, 1), (1, 9), (7, 1), (2, 131), (33, 70)]
FIELD = (64, 96)
COUNTS_PER_PHOTON = 8
MODEL = f"noise_gain={COUNTS_PER_PHOTON} read_noise=3"

DENOISERS = [
    "temporal",
    f"temporal {MODEL}",
    f"temporal weight=0.3 still=1 moving=8 step=0.5 {MODEL}",
    f"temporal {MODEL} noise_blur=0.8",
    "bilateral",
    "bilateral radius=1 noise_blur=0.6",
    f"bilateral radius=1 range=4 border=zero {MODEL}",
    f"bilateral radius=2 {MODEL}",
    f"temporal {MODEL} | bilateral",
    "temporal | regulate | bilateral",
    f"temporal {MODEL} | bilateral noise_gain=2",
    f"temporal {MODEL} | convolve kernel=2 | bilateral",
]
AVERAGES = ["average", "average frames=1", "average frames=3"]
CHAINS = DENOISERS + AVERAGES


def expose(rng, photons, shape=FIELD):
    counts = COUNTS_PER_PHOTON * rng.poisson(photons, shape) + rng.normal(0, 3, shape)
    return counts.astype(np.float32)


def run(rig, text, frames):
    rig.configure(text)
    return np.stack([result.pixels for result in rig.process(frames)])


@pytest.mark.parametrize("text", DENOISERS)
def test_a_moving_bar_under_a_changing_dose(rig, rng, text):
    for shape in SHAPES:
        columns = np.arange(shape[1])
        frames = [
            expose(
                rng, dose * (500 + 3 * columns) * np.where(abs(columns - 3 * n) < 3, 0.8, 1), shape
            )
            for n, dose in enumerate([1, 1, 1, 1.3, 1.3, 0.6, 0.05, 1, 1])
        ]
        chain = Chain(text)
        for pixels, result in zip(frames, run(rig, text, frames), strict=True):
            # `temporal` keeps its weights in 16 bits. The noise is some 200 counts.
            assert_allclose(result, chain(pixels).exact, rtol=0, atol=0.5)


@pytest.mark.parametrize("text", AVERAGES)
def test_an_average_at_every_size(rig, rng, text):
    for shape in SHAPES:
        check_chain(rig, text, [noise(rng, shape) for _ in range(7)])


def test_the_longest_average_errs_by_less_than_a_count(rig, rng):
    frames = rng.integers(60000, 65536, (4096, 1, 16), np.uint16)
    assert_allclose(run(rig, "average frames=4096", frames)[-1], frames.mean(axis=0), 0, 0.5)


def test_a_new_length_starts_a_new_average(rig):
    def averaged(level):
        result = rig.through(np.full((2, 2), level, np.uint16))
        return result.header["stats"]["averaged"], result.pixels[0, 0]

    rig.configure("average frames=4")
    assert [averaged(level) for level in (10, 20, 30)] == [(1, 10), (2, 15), (3, 20)]
    rig.control.chain("average frames=2")
    assert [averaged(level) for level in (50, 70, 5)] == [(1, 50), (2, 60), (1, 5)]


@pytest.mark.parametrize("factor", [0.5, 0.95, 2])
def test_a_step_in_dose_neither_lags_nor_brings_the_noise_back(rig, rng, factor):
    frames = [expose(rng, 400) for _ in range(20)] + [expose(rng, 400 * factor)]
    result = run(rig, f"temporal {MODEL}", frames)[-1]
    assert result.mean() == pytest.approx(frames[-1].mean(), rel=0.003)
    assert result.std() < 0.5 * frames[-1].std()


def test_the_beam_going_on_or_off_leaves_no_trace(rig, rng):
    frames = [expose(rng, photons) for photons in [0] * 4 + [400] * 4 + [0]]
    results = run(rig, f"temporal {MODEL}", frames)
    passed = [number for number, pixels in enumerate(frames) if (results[number] == pixels).all()]
    assert passed == [0, 4, 8]


def test_the_past_outlives_a_change_of_options(rig, rng):
    rig.configure("temporal")
    for _ in range(12):
        rig.through(expose(rng, 400))
    rig.control.chain("temporal moving=6")
    pixels = expose(rng, 400)
    assert rig.through(pixels).pixels.std() < 0.5 * pixels.std()


@pytest.mark.parametrize("photons", [50, 5000])
def test_bilateral_smooths_at_any_dose_and_keeps_an_edge(rig, rng, photons):
    truth = np.where(np.arange(FIELD[1]) < 48, photons, photons + 10 * np.sqrt(photons))
    pixels = expose(rng, truth)
    error, raw_error = (
        each - COUNTS_PER_PHOTON * truth for each in (run(rig, "bilateral", [pixels])[0], pixels)
    )
    assert error.std() < 0.4 * raw_error.std()
    assert abs(error[:, 47:49].mean(axis=0)).max() < 0.1 * COUNTS_PER_PHOTON * np.ptp(truth)


@pytest.mark.parametrize("text", ["temporal", "bilateral", "temporal | bilateral"])
def test_frames_without_noise_pass(rig, text):
    frames = [np.roll(np.tri(40, dtype=np.uint16) * 1000, 3 * n, axis=1) for n in range(3)]
    frames += [np.zeros((40, 40), np.uint16)] * 2
    assert_allclose(run(rig, text, frames), frames, rtol=0, atol=0.01)


def calibrate(rig, rng):
    """Returns the noise model as options."""
    for reference, photons in (("dark", 0), ("flat", 1000)):
        with meanwhile(rig.control.calibrate, reference, 16):
            wait_until(lambda: rig.control.status()["calibrating"])
            rig.process([expose(rng, photons) + 100 for _ in range(16)])
    model = rig.control.status()["calibration"]["noise_model"]
    assert model == pytest.approx({"gain": COUNTS_PER_PHOTON, "read_noise": 3}, rel=0.05)
    return f"noise_gain={model['gain']!r} read_noise={model['read_noise']!r}"


@pytest.mark.parametrize("stage", ["temporal", "bilateral"])
def test_the_calibrated_noise_model_is_used_while_pixels_are_counts(rig, rng, stage):
    def results(text):
        rig.control.chain(text)
        return rig.process(frames)

    model = calibrate(rig, rng)
    frames = [expose(rng, 400) + 100 for _ in range(4)]
    counts = f"offset | gain | defect | regulate | {stage}"
    assert_identical(results(counts), results(f"{counts} {model}"))

    for rescaling in (
        "gain scale=1",
        "convolve kernel=0.01",
        "regulate target=9e4 digital_gain=30",
    ):
        plain = [result.pixels for result in results(f"offset | {rescaling}")]
        surveying = Chain(stage)
        for pixels, result in zip(plain, results(f"offset | {rescaling} | {stage}"), strict=True):
            assert_allclose(result.pixels, surveying(pixels).exact, rtol=1e-4)


def test_surveying_the_noise_does_not_make_a_result_uncalibrated(rig, rng):
    rig.configure("temporal | bilateral")
    assert rig.through(expose(rng, 400)).header["calibrated"]


def test_the_first_frame_of_a_series_passes(rig, rng):
    rig.configure("temporal")
    for _ in range(2):
        frames = [expose(rng, 400) for _ in range(3)]
        assert_array_equal(rig.process(frames)[0].pixels, frames[0])


def test_thresholds_in_the_wrong_order_are_refused(rig):
    with pytest.raises(ControlError, match="moving=3 is not above still=3"):
        rig.control.chain("temporal still=3 moving=3")
