"""`measure mtf` against edges whose MTF is a formula."""

import numpy as np
import pytest
from panels import PITCH, edge, spoil, trend, true_mtf, true_mtf50

SHARP, USUAL, SOFT = (((1, sigma),) for sigma in (0.25, 0.8, 2.5))
WITH_GLARE = (0.85, 0.6), (0.15, 5)


def exposed(transmission, rng, counts=30000):
    return (counts * transmission + rng.normal(0, 0.003 * counts, transmission.shape)).round()


def check(result, angle, blurs):
    assert result["mtf50"] == pytest.approx(true_mtf50(angle, blurs), rel=0.02)
    frequency = np.array(result["frequency"])
    error = (result["mtf"] - true_mtf(frequency, angle, blurs))[frequency <= 0.5 / PITCH]
    assert abs(error).max() < 0.02
    assert result["angle_deg"] == pytest.approx(abs(angle), abs=0.05)


@pytest.mark.parametrize(
    ("angle", "blurs", "turns"),
    [
        (1.5, USUAL, 0),
        (-2.5, SHARP, 1),
        (3, SOFT, 2),
        (-5, WITH_GLARE, 3),
        (np.degrees(np.arctan(1 / 4)), SHARP, 2),
        (-38, USUAL, 1),
    ],
)
@pytest.mark.parametrize("is_rough", [False, True], ids=["clean", "trend-and-defects"])
def test_any_angle_and_side(measure, rng, angle, blurs, turns, is_rough):
    image = 0.1 + 0.9 * edge(angle, blurs)
    image = (
        spoil(exposed(image * trend(image.shape), rng), rng) if is_rough else exposed(image, rng)
    )
    result = measure("mtf", np.rot90(image, turns).astype(np.uint16))
    check(result, angle, blurs)
    assert (result["direction"], result["warnings"]) == (("horizontal", "vertical")[turns % 2], [])


def test_an_edge_without_noise_is_exact(measure):
    result = measure("mtf", edge(2.7, SHARP).astype(np.float32))
    assert result["mtf50"] == pytest.approx(true_mtf50(2.7, SHARP), rel=0.003)


def test_a_plate_within_the_field_and_a_bent_edge(measure, rng):
    shape = 260, 300
    plate = edge(3, USUAL, shape, -70, bend=1) * (1 - edge(3, USUAL, shape, 60, bend=1))
    plate[:40] = plate[230:] = 0
    check(measure("mtf", exposed(1 - 0.95 * plate, rng)), 3, USUAL)


def test_a_flat_lets_it_measure_wide_glare_on_a_raw_panel(measure, rng):
    blurs = (0.8, 0.7), (0.2, 25)
    dark, gain = rng.normal(1000, 100, (160, 400)), rng.normal(1, 0.05, (160, 400))
    raw = dark + gain * exposed(edge(2, blurs, dark.shape), rng)
    check(measure("mtf", raw, "--dark", dark, "--flat", dark + 20000 * gain), 2, blurs)


def test_the_stated_uncertainty_is_the_scatter(measure, rng):
    clean = edge(3, shape=(64, 80))
    results = [measure("mtf", clean + rng.normal(0, 0.02, clean.shape)) for _ in range(12)]
    errors = np.array([result["mtf50"] for result in results]) - true_mtf50(3)
    assert 0.5 < np.sqrt(np.mean(errors**2)) / results[0]["mtf50_uncertainty"] < 1.6
    assert "uncertain" in results[0]["warnings"][0]


Y, X = np.indices((160, 200))


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.ones(X.shape), "no straight edge"),
        (trend(X.shape), "no straight edge"),
        (np.hypot(X - 100, Y - 80) < 30, "edge"),
        (edge(0), "finely enough"),
        (edge(45), "finely enough"),
        (edge(np.degrees(np.arctan(1 / 2))), "finely enough"),
        (np.clip((X - 100 - Y / 20 - 0.7 * np.sin(Y / 6)) / 3, 0, 1), "not straight"),
        (edge(2, SOFT, offset=85), "edge"),
        (0.06 * edge(3) / 5, "uncertain|no straight"),
        (edge(3)[:20], "too small"),
    ],
)
def test_what_is_no_measurable_edge_is_refused(measure, rng, image, cause):
    said = measure("mtf", exposed(image, rng), status=1)
    assert any(words in said for words in cause.split("|"))


def test_a_masked_area_is_no_edge(measure, rng):
    image = exposed(0.3 + 0.7 * edge(3), rng)
    image[:, 180:] = 0
    check(measure("mtf", image), 3, USUAL)


def test_a_saturated_edge_is_refused(measure, rng):
    image = exposed(0.1 + edge(3), rng).clip(0, 16383)
    assert "saturated" in measure("mtf", image, status=1)
