"""What the stages remember belongs to one source and one run, and lasts while it means the same."""

import numpy as np
import pytest

from e2e.rig import numbered
from reference import Calibration

pytestmark = pytest.mark.gpu

MOST_SOURCES = 32
SHAPE = (4, 6)


def level(rig, value, frame=None, shape=SHAPE, **header):
    return rig.through(numbered(value, shape), frame, **header).pixels[0, 0]


@pytest.mark.parametrize(
    ("text", "second"),
    [
        ("recursive weight=0.5", [1500, 8000]),
        ("average", [1500, 8000]),
        ("peak", [2000, 9000]),
        ("subtract frames=1", [1000, -2000]),
    ],
)
@pytest.mark.parametrize("shapes", [[SHAPE, SHAPE], [SHAPE, (5, 3)]])
def test_each_source_has_its_own(rig, text, second, shapes):
    rig.control.chain(text)
    first = [
        level(rig, value, 0, shapes[n], source="ab"[n]) for n, value in enumerate((1000, 9000))
    ]
    assert first == ([0, 0] if "subtract" in text else [1000, 9000])
    rig.control.chain(f"{text} | tap")
    assert [
        level(rig, x, 1, shapes[n], source="ab"[n]) for n, x in enumerate((2000, 7000))
    ] == second


def test_one_sources_series_does_not_restart_anothers(rig):
    rig.control.chain("recursive weight=0.5")
    level(rig, 1000, source="a", series="1")
    level(rig, 1000, source="b", series="2")
    rig.sender.end("1")
    assert level(rig, 3000, source="a", series="1") == 3000
    assert level(rig, 3000, source="b", series="2") == 2000


@pytest.mark.parametrize("count", [3, 100])
def test_a_count_that_starts_over_is_a_new_series(rig, count):
    rig.control.chain("recursive")
    for number in range(count):
        level(rig, 40000, number)
    assert [level(rig, 1000, number) for number in range(3)] == [1000] * 3


def test_a_source_past_the_limit_is_refused_only_while_it_would_cost_anothers_memory(connect):
    rig = connect(chain="recursive weight=0.5")
    for turn in 1000, 3000:
        seen = [level(rig, turn + n, source=f"s{n}") - n for n in range(MOST_SOURCES)]
    assert seen == [2000] * MOST_SOURCES

    rig.sender.send(numbered(5), source="one more")
    status = rig.daemon.await_counts(rejected=1)
    assert f"'recursive' remembers frames of up to {MOST_SOURCES} sources" in status["last_error"]
    rig.sender.end()
    assert [level(rig, value, source="one more") for value in (10, 20)] == [10, 15]

    rig.control.chain("regulate")
    assert all(level(rig, n, source=f"t{n}") == n for n in range(2 * MOST_SOURCES))


def with_map(rig):
    calibration = Calibration(np.zeros(SHAPE), np.full(SHAPE, 8000.0))
    rig.configure("offset | gain | defect | temporal | log | roadmap", calibration)
    level(rig, 1000)
    rig.sender.end()
    rig.control.set({"roadmap.phase": "guide"})


@pytest.mark.parametrize(
    "change",
    [
        lambda control: control.set({"temporal.weight": 0.3, "defect.method": "median"}),
        lambda control: control.load("defects", np.eye(*SHAPE, dtype=bool)),
        lambda control: control.load("mask", ~np.eye(*SHAPE, dtype=bool)),
        lambda control: control.chain(
            "offset | gain | regulate | median | tap | log | gaussian | roadmap phase=guide"
        ),
    ],
)
def test_a_map_survives_what_leaves_its_meaning_alone(rig, change):
    with_map(rig)
    change(rig.control)
    assert level(rig, 4000) == pytest.approx(-np.log(4), abs=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        lambda control: control.set({"log.scale": 2}),
        lambda control: control.set({"gain.scale": 2}),
        lambda control: control.load("flat", np.full(SHAPE, 9000.0)),
        lambda control: control.load("dark", np.full(SHAPE, 100.0)),
        lambda control: control.chain("offset | gain | log | flip | roadmap phase=guide"),
    ],
)
def test_and_nothing_else(rig, change):
    with_map(rig)
    change(rig.control)
    assert rig.through(numbered(4000)).header["stats"]["map_frames"] == 0
