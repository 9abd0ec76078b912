"""The stages that keep an image, and the commands that steer them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from e2e.imaging import (
    check_against_serial_cpu,
    check_at_every_size,
    check_closely,
    ctl_flags,
    run_of,
)
from e2e.rig import meanwhile, numbered, run

pytestmark = [pytest.mark.gpu, pytest.mark.arithmetic]

BEAM = "regulate beam_min=500"
CHAINS = [
    "log",
    "log i0=3000 floor=100 scale=-2.5",
    "subtract frames=3",
    "subtract take=command",
    f"{BEAM} | log | subtract frames=2 landmark=0.2 dx=0.3 dy=-1.75",
    f"{BEAM} | subtract frames=4 dx=-2 | gaussian sigma=1",
    f"{BEAM} | subtract frames=3 steady=0.1 dx=1",
    "regulate | log | subtract frames=1 steady=0.1",
    "median size=3 | subtract frames=1 dy=500 | median size=3",
    "peak",
    f"{BEAM} | peak keep=min",
    f"{BEAM} | log | subtract frames=1 | peak",
    f"{BEAM} | roadmap keep=min",
    "roadmap phase=guide landmark=0.5 dx=1 dy=1",
    f"{BEAM} | hold",
    f"{BEAM} central=0.5 | recursive weight=0.5 | hold full=0.2",
]


def levels(rig, *numbers):
    return [rig.through(numbered(number), source=rig.source).pixels[0, 0] for number in numbers]


@pytest.mark.parametrize("text", CHAINS)
def test_against_the_reference(rig, rng, text):
    check_at_every_size(rig, rng, text)


def test_every_way_of_running_gives_the_same_bits(connect, rng):
    check_against_serial_cpu(connect, rng, CHAINS)


def test_the_logarithm_is_exact_to_a_few_units_in_the_last_place(rig):
    pixels = np.append(np.geomspace(1e-18, 3e38, 50000), np.linspace(0.5, 2, 50000))
    pixels = pixels.astype(np.float32).reshape(100, 1000)
    rig.control.chain("log i0=1 floor=1e-18")
    assert_allclose(rig.through(pixels).pixels, -np.log(pixels.astype(float)), rtol=3e-7)


@pytest.mark.parametrize("text", CHAINS)
def test_nothing_overflows(rig, rng, text):
    largest = np.finfo(np.float32).max
    values = np.array([largest, -largest, largest / 2, 1e-45, 0], np.float32)
    rig.configure(text)
    for result in rig.process([rng.choice(values, (9, 11)) for _ in range(6)]):
        assert np.isfinite(result.pixels).all()


def test_dsa_leaves_the_vessel_and_nothing_of_the_anatomy(rig, rng):
    anatomy, iodine = rng.uniform(300, 30000, (20, 30)), np.zeros((20, 30))
    iodine[5:8] = 0.25
    frames = [(anatomy * np.exp(-iodine * filled)).astype(np.float32) for filled in (0, 0, 1)]
    assert_allclose(
        check_closely(rig, "log | subtract frames=2", frames)[2].pixels, iodine, 0, 1e-5
    )


@pytest.mark.parametrize(
    "lead",
    [[0] * 12, [1e-4, -1e-4] * 6, [0.01] * 12, [0, 0.01, 0.3, 0.7], [1.3], [1, 1, 0.5, 0]],
    ids=str,
)
def test_the_dsa_preset_takes_its_mask_from_fully_lit_frames(rig, rng, lead):
    anatomy, iodine = rng.uniform(300, 30000, (20, 30)), np.zeros((20, 30))
    iodine[5:12] = 0.45
    frames = [anatomy * exposure for exposure in [*lead, *[1] * 8]] + [anatomy * np.exp(-iodine)]
    rig.configure("dsa")
    last = rig.process([each.astype(np.float32) for each in frames])[-1]
    assert last.header["stats"]["mask_frames"] == 8
    assert_allclose(last.pixels, 0.5 - iodine / 1.2, atol=1e-5)


def test_a_mask_is_taken_on_command_and_outlasts_the_series(rig):
    rig.control.chain("subtract frames=2 take=command")
    assert levels(rig, 5, 6) == [5, 6]
    assert run("fluorod-ctl", *ctl_flags(rig), "cue", "subtract").returncode == 0
    assert levels(rig, 10, 20, 100) == [0, 5, 85]
    rig.sender.end()
    assert levels(rig, 100) == [85]

    generation = rig.control.cue("subtract")["generation"]
    header = rig.through(numbered(40)).header
    assert (header["generation"], header["stats"]["mask_frames"]) == (generation, 1)
    assert levels(rig, 60, 100) == [10, 50]


def test_each_series_takes_its_own_mask(rig):
    rig.control.chain("subtract frames=1")
    assert levels(rig, 10, 30) == [0, 20]
    rig.sender.end()
    assert levels(rig, 50, 60) == [0, 10]


def test_a_cue_acts_once_and_on_the_stage_it_names(rig):
    rig.forget()
    rig.control.chain("peak name=top | peak keep=min name=bottom")
    assert levels(rig, 5, 9, 7) == [5, 5, 5]
    rig.control.cue("bottom")
    assert levels(rig, 1, 20) == [9, 9]
    rig.control.chain("tap | peak name=top | peak keep=min name=bottom")
    assert levels(rig, 1) == [9]
    with meanwhile(rig.control.snapshot) as snapshot:
        while not snapshot.done():
            assert levels(rig, 1) == [9]
    assert levels(rig, 1) == [9]


def test_the_mask_is_shifted_live_and_forgotten_when_its_meaning_changes(rig, rng):
    mask, live = rng.uniform(1000, 9000, (2, 21, 140)).astype(np.float32)
    rig.control.chain("log | subtract frames=1 take=command")
    rig.control.cue("subtract")
    rig.through(mask)
    for dx, dy, landmark in ((0.25, -3.5, 0), (-1, 0, 0.3), (0, 0, 0)):
        rig.control.set({"subtract.dx": dx, "subtract.dy": dy, "subtract.landmark": landmark})
        moved = ndimage.shift(np.log(65535 / mask), (dy, dx), order=1, mode="nearest")
        expected = np.log(65535 / live) - (1 - landmark) * moved
        assert_allclose(rig.through(live).pixels, expected, atol=1e-5)
    rig.control.set({"log.scale": 2})
    assert rig.through(live).header["stats"]["mask_frames"] == 0


def test_a_roadmap_is_collected_in_one_run_and_guides_the_next(rig, rng):
    *filling, live = rng.uniform(0, 9000, (4, 21, 140)).astype(np.float32)
    rig.control.chain("roadmap")
    rig.process(filling)
    rig.control.set({"roadmap.phase": "guide", "roadmap.landmark": 0.25, "roadmap.dx": 0.5})
    moved = ndimage.shift(np.max(filling, axis=0), (0, 0.5), order=1, mode="nearest")
    for result in rig.process([live, live]):
        assert_allclose(result.pixels, live - 0.75 * moved, atol=0.01)
        assert result.header["stats"]["map_frames"] == 3
    rig.control.cue("roadmap")
    assert_array_equal(rig.through(live).pixels, live)


def test_hold_keeps_the_last_fully_lit_frame_and_says_so(rig, rng):
    frames = run_of(rng, (9, 11))
    results = check_closely(rig, f"{BEAM} | hold", frames)
    assert [number for number, each in enumerate(results) if each.header["stats"]["held"]] == [
        6,
        7,
        9,
    ]
    # Frame 5 is the half-lit one, and 8 a flash that is weaker than what was kept.
    for number, shown in enumerate([0, 1, 2, 3, 4, 5, 4, 4, 8, 4]):
        assert_array_equal(results[number].pixels, frames[shown])


def test_hold_follows_a_lower_dose_and_outlasts_its_series(rig):
    rig.control.chain(f"{BEAM} | hold")
    assert levels(rig, 9000, 3000, 3001, 0) == [9000, 3000, 3001, 3001]
    rig.sender.end()
    assert levels(rig, 7) == [3001]


def test_what_cannot_work_is_refused(rig):
    rig.control.chain("log | peak | peak")
    reasons = {"log": "nothing to do on a cue", "peak": "twice", "mask": "only log, peak, peak"}
    for name, reason in reasons.items():
        done = run("fluorod-ctl", *ctl_flags(rig), "cue", name)
        assert done.returncode == 2
        assert reason in done.stderr
