"""Pulses, a pedal and a thick patient, with no option to say so."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

from e2e.imaging import NEVER_STALE
from reference import Calibration

pytestmark = [pytest.mark.gpu, pytest.mark.arithmetic]

SHAPE = (96, 128)
PANEL = Calibration(np.full(SHAPE, 500.0), np.full(SHAPE, 8500.0))
SCENE = np.tile(np.linspace(1500, 4000, SHAPE[1]), (SHAPE[0], 1))
CLEAN = "offset | gain | defect"
# A panel of amorphous silicon after a long exposure, as in the example of `lag`.
RATES = np.array([0.7055, 0.1141, 0.0212, 0.0033])
SHARES = np.array([2.911e-3, 4.454e-4, 7.48e-5, 4.2e-6]) / (1 - np.exp(-RATES))
GHOST = np.exp(-np.outer(np.arange(1, 201), RATES)) @ SHARES


def expose(rng, signal, offset=500):
    counts = 4 * rng.poisson(np.broadcast_to(signal, SHAPE) / 4) + rng.normal(offset, 3, SHAPE)
    return counts.round().clip(0, 65535).astype(np.uint16)


def run(rig, text, frames, calibration=PANEL):
    rig.configure(text, calibration)
    rig.forget()
    return rig.process(frames)


def figures(results, name):
    return [each.header["stats"][name] for each in results]


@pytest.mark.parametrize(
    "text",
    [
        f"{CLEAN} | temporal",
        f"{CLEAN} | denoise",
        f"{CLEAN} | average frames=4",
        f"{CLEAN} | log | subtract frames=4",
        f"{CLEAN} | peak keep=min",
        f"{CLEAN} | log | roadmap",
        f"{CLEAN} | window",
        "fluoro",
        "dsa",
    ],
)
@pytest.mark.parametrize("drift", [0, 6, 30])
def test_dark_frames_before_and_between_pulses_change_nothing(rig, rng, text, drift):
    lit = [expose(rng, SCENE, 500 + drift) for _ in range(10)]
    darks = [expose(rng, 0, 500 + drift) for _ in range(20)]
    pulsed = [each for n in range(10) for each in (darks[2 * n], darks[2 * n + 1], lit[n])]
    steady, results = run(rig, text, lit), run(rig, text, pulsed)
    assert figures(results, "beam")[2:] == [True, *[False, False, True] * 9]
    for one, other in zip(steady, results[2::3], strict=True):
        assert np.array_equal(one.pixels, other.pixels)


@pytest.mark.parametrize(
    "afterglow", [GHOST, 0.04 / np.arange(1, 60), 0.03 * np.exp(-np.arange(60) / 15)]
)
@pytest.mark.parametrize("preset", ["fluoro", "dsa"])
def test_the_last_full_picture_is_held_when_the_pedal_is_lifted(rig, rng, preset, afterglow):
    exposures = [*[1] * 12, 0.4, *afterglow, 1]
    results = run(rig, preset, [expose(rng, 5 * SCENE * each) for each in exposures])
    assert figures(results, "held") == [*[False] * 13, *[True] * len(afterglow), False]
    assert all(np.array_equal(each.pixels, results[13].pixels) for each in results[13:-1])
    assert np.array_equal(results[13].pixels, results[11].pixels)


@pytest.mark.parametrize("share", [0.3, 0.08, 0.03, 0.01])
@pytest.mark.parametrize("gaps", [0, 1])
def test_a_thick_patient_is_not_the_beam_going_off(rig, rng, share, gaps):
    exposures = [each for level in [1] * 4 + [share] * 8 for each in (*[0] * gaps, level)]
    results = run(rig, "fluoro", [expose(rng, SCENE * each) for each in exposures])
    pulses = results[gaps :: gaps + 1]
    assert all(figures(pulses, "beam")[4 if gaps or share > 1 / 16 else 6 :])
    if gaps:
        assert not any(figures(results[2::2], "beam"))
        assert np.abs(results[-2].pixels - results[-3].pixels).max() == 0


def test_nor_is_one_so_thick_that_the_afterglow_is_brighter(rig, rng):
    exposures = [1] * 4 + list(0.002 + 0.02 / np.arange(1, 161) ** 2)
    results = run(rig, "fluoro", [expose(rng, 15 * SCENE * each) for each in exposures])
    assert all(figures(results, "beam")[70:])


def test_nor_is_a_pan_onto_one(rig, rng):
    exposures = [1] * 4 + [0.04] + [0.02] * 16
    results = run(rig, "fluoro", [expose(rng, 2 * SCENE * each) for each in exposures])
    assert all(figures(results, "beam")[12:])


@pytest.mark.parametrize("fall", [[0.5, 0.25], [0.07]])
def test_a_slow_fall_does_not_make_the_afterglow_lit(rig, rng, fall):
    exposures = [*[1] * 8, *fall, *0.05 * 0.8 ** np.arange(30)]
    results = run(rig, "fluoro", [expose(rng, SCENE * each) for each in exposures])
    assert all(np.array_equal(each.pixels, results[7].pixels) for each in results[-30:])


@pytest.mark.parametrize("background", [0.02, 0.1, 2])
def test_a_photon_counters_frames_are_lit_behind_a_spot(rig, rng, background):
    frames = rng.poisson(background, (12, *SHAPE)).astype(np.uint32)
    frames[2, 40:44, 40:44] = frames[7, 10:14, 90:94] = 10**5
    results = run(rig, "peak", [*frames, 0 * frames[0]], None)
    assert figures(results, "beam") == [True] * 12 + [False]
    assert np.array_equal(results[-1].pixels, frames.max(axis=0))


@pytest.mark.parametrize("rates", [[100] * 4 + [0.3] * 12, [3e-4] * 16])
def test_and_behind_an_attenuator(rig, rng, rates):
    frames = [rng.poisson(rate, SHAPE).astype(np.uint32) for rate in rates]
    results = run(rig, "average frames=16", frames, None)
    assert_allclose(results[-1].pixels, np.mean(frames, axis=0), atol=1e-4)


def test_a_mask_outlasts_the_same_dark_but_not_another(rig, rng):
    rig.configure(f"{CLEAN} | log | subtract frames=4", PANEL)
    rig.forget()
    taken = [rig.through(expose(rng, SCENE)) for _ in range(4)]
    for dark in PANEL.dark, PANEL.dark + 1:
        rig.control.load("dark", dark.astype(np.float32))
        taken.append(rig.through(expose(rng, SCENE)))
    assert figures(taken, "mask_frames") == [1, 2, 3, 4, 4, 1]


def test_darks_can_be_averaged_even_after_a_lit_series(rig, rng):
    run(rig, "offset | average frames=8", [expose(rng, SCENE) for _ in range(3)])
    darks = [expose(rng, 0) for _ in range(8)]
    results = rig.process(darks)
    assert figures(results, "averaged") == list(range(1, 9))
    assert all(figures(results, "beam"))
    assert_allclose(results[-1].pixels, np.mean(darks, axis=0) - 500, atol=1e-4)


def test_sparse_counts_are_never_taken_for_no_beam(rig, rng):
    frames = [rng.poisson(rate, SHAPE).astype(np.uint16) for rate in rng.uniform(0.7, 1.3, 32)]
    results = run(rig, "average frames=32", frames, None)
    assert all(figures(results, "beam"))
    assert_allclose(results[-1].pixels, np.mean(frames, axis=0), atol=1e-5)


def test_the_header_has_the_last_word(rig):
    rig.control.chain("average")
    said = [(1000, True), (9000, False), (10, True), (3, None)]
    results = [rig.through(np.full(SHAPE, level, np.uint16), beam=beam) for level, beam in said]
    assert figures(results, "beam") == [True, False, True, True]
    assert [each.header.get("beam") for each in results] == [True, False, True, None]
    assert [each.pixels[0, 0] for each in results[:3]] == [1000, 1000, 505]


def test_a_real_scans_darks_are_unlit_and_all_else_is_lit(rig, data):
    with h5py.File(data / "diad-k11/k11-18014/k11-18014-imaging.h5") as file:
        frames = file["/entry/detector/detector"][:]
    with h5py.File(data / "diad-k11/k11-18014.nxs") as file:
        keys = file["/entry/instrument/imaging/image_key"][:]
    results = run(rig, "offset | regulate", frames, Calibration(frames[50:100].mean(axis=0)))
    assert figures(results, "beam") == (keys != 2).tolist()


def test_the_held_picture_takes_new_tones_and_outlasts_its_series(rig, rng):
    lit = run(rig, "fluoro", [expose(rng, SCENE) for _ in range(6)])[-1].pixels

    def held():
        (result,) = rig.process([expose(rng, 0)])
        assert (result.header["stats"]["held"], result.header["stats"]["beam"]) == (True, False)
        return result.pixels

    assert np.array_equal(held(), lit)
    rig.control.set({"window.gamma": 2})
    assert_allclose(held(), np.sqrt(lit), atol=1e-5)
    rig.control.set({"window.gamma": 1, "window.low": 0, "window.high": 100})
    assert held().min() > 0.9
    rig.control.set({"window.low": None, "window.high": None, "denoise.strength": 1.2})
    assert np.abs(held() - lit).mean() < 0.02

    rig.control.cue("hold")
    assert figures(rig.process([expose(rng, 0)]), "held") == [False]


@pytest.mark.parametrize("preset", ["fluoro", "dsa"])
def test_saturated_areas_are_evenly_white(rig, rng, preset):
    response, defects = rng.uniform(0.8, 1.2, SHAPE), rng.random(SHAPE) < 0.02
    defects[:, 38:42] = False
    scene = np.where(np.arange(SHAPE[1]) < 40, 1e5, SCENE) * response
    frames = [np.where(defects, np.uint16(stuck), expose(rng, scene)) for stuck in [0, 65535] * 5]
    calibration = Calibration(PANEL.dark, 500 + 8000 * response, defects=defects)
    for result in run(rig, preset, [*frames, expose(rng, 0)], calibration)[-3:]:
        assert (result.pixels[:, :40] == 1).all()
        assert (result.pixels[:, 50:][defects[:, 50:]] < 1).all()


def regulated(rig, frames, options="", calibration=PANEL, before=CLEAN + " | "):
    results = run(rig, f"{before}regulate target=3000 {NEVER_STALE} {options}", frames, calibration)
    return figures(results, "state"), np.array(figures(results, "request"))


def test_no_more_is_asked_without_a_dark_but_less_is(rig, rng):
    frames = [expose(rng, 0), expose(rng, 1000), expose(rng, 9000)]
    states, requests = regulated(rig, frames, calibration=None)
    assert states == ["no_dark"] * 3
    assert requests[0] == requests[1] == 1 > requests[2]


def test_a_dark_tells_the_beam_even_if_it_is_not_subtracted(rig, rng):
    states, _ = regulated(rig, [expose(rng, each) for each in (0, 1000, 0)], before="")
    assert states == ["no_beam", "ok", "no_beam"]


def test_no_more_is_asked_on_the_afterglow_of_a_bright_field(rig, rng):
    exposures = [60000, *(60000 * 0.03 / np.arange(1, 9))]
    states, _ = regulated(rig, [expose(rng, each) for each in exposures])
    assert states[1:] == ["no_beam"] * 8


def test_nor_on_a_strong_one_between_pulses(rig, rng):
    states, requests = regulated(rig, [expose(rng, each) for each in [3000, 300, 210] * 5])
    assert states[3:] == ["ok", "no_beam", "no_beam"] * 4
    assert (requests[3:] == 1).all()


@pytest.mark.parametrize(
    "options", ["", "gain=1 max_step=100", "gain=0.05", "statistic=percentile"]
)
def test_requests_stop_when_the_level_does_not_follow(rig, rng, options):
    def stuck(count):
        return [expose(rng, 300 * rng.uniform(0.97, 1.03) * (n % 3 > 0)) for n in range(count)]

    states, requests = regulated(rig, stuck(60), options)
    later = np.array(figures(rig.process(stuck(30)), "request"))
    assert 4 < requests.prod() * later.prod() <= 8
    assert states[-1] == "no_response"

    assert figures(rig.process([expose(rng, 2000)]), "state") == ["ok"]
    assert figures(rig.process([expose(rng, 2000)] * 200), "state")[-1] == "no_response"
    rig.control.cue("regulate")
    assert figures(rig.process([expose(rng, 2000)]), "state") == ["ok"]


@pytest.mark.parametrize("statistic", ["mean", "percentile"])
def test_a_collimators_blades_are_not_part_of_the_level(rig, rng, statistic):
    opening = np.zeros(SHAPE, bool)
    opening[40:60, 50:70] = True
    frames = [expose(rng, np.where(opening, level, 30)) for level in (3000, 1500, 1e5, 0)]
    states, requests = regulated(rig, frames, f"statistic={statistic}")
    assert states == ["ok", "ok", "saturated", "no_beam"]
    assert requests == pytest.approx([1, 2**0.2, 0.8, 1], abs=0.005)


def test_no_more_is_asked_while_pixels_of_the_field_are_gone(connect, rng):
    frames = [expose(rng, 1000) for _ in range(4)]
    for pixels, rows in zip(frames, (60, 5, 15, 5), strict=True):
        pixels[:rows] = 65535
    states, requests = regulated(connect("--invalid", "ones"), frames)
    assert states == ["no_data", "ok", "no_data", "ok"]
    assert (requests > 1).tolist() == [False, True, False, True]


def test_a_level_below_a_20th_is_steered_up_if_the_sender_says_that_the_beam_is_on(rig, rng):
    rig.configure(f"{CLEAN} | regulate target=3000 {NEVER_STALE}", PANEL)
    results = [rig.through(expose(rng, 100), beam=beam) for beam in (None, True, False)]
    assert figures(results, "state") == ["no_beam", "ok", "no_beam"]
