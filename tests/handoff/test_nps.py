"""`measure nps` against noise whose spectrum is a formula, and against real flats."""

import h5py
import numpy as np
import pytest
from panels import PITCH, coloured_noise, edge, spoil, trend

SHAPE = 6, 384, 512


def check(result, key, truth):
    ratios = np.array(result[key]) / truth(np.array(result["frequency"]) * PITCH)
    assert [band.mean() for band in np.array_split(ratios, 4)] == pytest.approx([1] * 4, abs=0.04)
    assert abs(ratios - 1).max() < 0.25


@pytest.mark.parametrize("is_rough", [False, True], ids=["clean", "trend-and-defects"])
def test_each_direction_of_coloured_noise(measure, rng, is_rough):
    frames = 100 * coloured_noise(rng, SHAPE, (0.9, 0.3)) + rng.normal(0, 8, SHAPE)
    frames += 20000 * (trend(SHAPE[1:]) if is_rough else 1)
    result = measure("nps", (spoil(frames, rng) if is_rough else frames).round().astype(np.uint16))

    def truth(sigma):
        return lambda f: PITCH**2 * (100**2 * np.exp(-((2 * np.pi * sigma * f) ** 2)) + 8**2)

    check(result, "nps_vertical", truth(0.9))
    check(result, "nps_horizontal", truth(0.3))
    check(result, "nps", lambda f: (truth(0.9)(f) + truth(0.3)(f)) / 2)
    assert result["nnps"] == pytest.approx(np.array(result["nps"]) / result["signal"] ** 2)
    assert (result["frequency"][-1] > 0.49 / PITCH, result["warnings"]) == (True, [])


@pytest.mark.parametrize(("mean", "shape"), [(0.2, (50, 64, 160)), (1000, (200, 20, 64))])
def test_few_photons_and_small_frames(measure, rng, mean, shape):
    result = measure("nps", rng.poisson(mean, shape).astype(np.uint16))
    check(result, "nps", lambda _: mean * PITCH**2)
    assert (result["signal"], result["noise"] ** 2) == pytest.approx((mean, mean), rel=0.01)


def test_the_fixed_pattern_counts_until_it_is_corrected(measure, rng):
    dark, gain = rng.normal(500, 30, (256, 384)), rng.normal(1, 0.01, (256, 384))
    frames = dark + gain * rng.normal(4000, 50, (16, *dark.shape))
    result = measure("nps", frames)
    check(result, "nps", lambda _: (50**2 + 30**2 + 40**2) * PITCH**2)
    check(result, "nps_temporal", lambda _: 50**2 * PITCH**2)
    assert "50% of the NPS is a fixed pattern" in result["warnings"][0]
    corrected = measure("nps", frames, "--dark", dark, "--flat", dark + 9000 * gain)
    check(corrected, "nnps", lambda _: (50 / 4000 * PITCH) ** 2)


def test_a_detector_that_only_absorbs_and_blurs_has_the_dqe_of_its_aperture(measure, rng):
    photons, absorbed = 5000, 0.6  # for each pixel
    flats = absorbed * photons + np.sqrt(absorbed * photons) * coloured_noise(
        rng, SHAPE, (0.4, 0.4)
    )
    flags = "--edge", 1000 * edge(2, ((1, 0.4),)), "--fluence", photons / PITCH**2
    result = measure("nps", 7 * flats, *flags)
    check(result, "dqe", lambda f: absorbed * np.sinc(f) ** 2)
    assert result["mtf"]["direction"] == "horizontal"
    assert "above 1" in measure("nps", flats[:1], *flags[:3], photons)["warnings"][0]


def test_what_is_no_flat_is_refused(measure, rng):
    noise = rng.normal(0, 50, (2, 160, 200))
    for frames, cause in (
        (noise + 1000 + 4000 * edge(3), "not flat"),
        ((noise + 4080).clip(0, 4095), "saturated"),
        (np.add(noise, [[[1000]], [[2000]]]), "one dose"),
        (0 * noise + 7, "no noise"),
        (noise[:, :15] + 1000, "too small"),
        (noise * np.nan, "no pixel with data"),
    ):
        assert cause in measure("nps", frames, status=1)
    assert "beyond" in measure("nps", noise, "--region=0,0,201,9", status=1)
    assert "the others are" in measure("nps", noise, "--dark", noise[:, :99], status=1)
    assert measure("nps", noise)["nnps"] is None


def test_real_flats_and_darks(data, measure):
    """By Parseval's theorem, the spectrum's mean is the variance."""
    scan = data / "diad-k11/k11-18014.nxs"
    with h5py.File(scan) as file:
        frames = file["entry/imaging/data"][:100].astype(float)
    darks = measure("nps", frames[50:])
    assert darks["temporal_noise"] == pytest.approx(frames[50:].std(0, ddof=1).mean(), rel=0.1)

    flats = measure("nps", frames[:50], "--dark", scan)
    changes = np.diff(frames[:50], axis=0)
    variance = changes.var((1, 2)).mean() / 2
    assert flats["signal"] == pytest.approx(44974.6 - 99.2, rel=0.02)
    assert flats["temporal_noise"] ** 2 == pytest.approx(variance, rel=0.1)
    assert np.mean(flats["nps_temporal"]) == pytest.approx(variance * PITCH**2, rel=0.1)
