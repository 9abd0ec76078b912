"""Presets, `set`, and the timing of passes."""

import json

import numpy as np
import pytest

from e2e.imaging import ctl_flags
from e2e.rig import detector, noise, numbered, run
from fluorod import ControlError


def ctl(rig, *arguments):
    done = run("fluorod-ctl", *ctl_flags(rig), *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.gpu
def test_the_presets_are_shown_in_full_and_run(rig, rng):
    presets = {each["name"]: each["chain"] for each in rig.control.stages()["presets"]}
    assert presets.keys() == {"fluoro", "dsa", "ct"}
    shown = ctl(rig, "stages")
    for name, text in presets.items():
        assert text in shown
        rig.configure(name, detector(rng, (40, 50)))
        assert rig.control.chain()["chain"] == text
        for result in rig.process([noise(rng, (40, 50)) for _ in range(3)]):
            assert np.isfinite(result.pixels).all()
        assert result.pixels.std() > 0
    assert rig.control.chain("ct\u00a0|\u00a0flip")["chain"] == presets["ct"] + " | flip"


def test_set_changes_one_value_and_keeps_the_state(rig):
    rig.control.chain("recursive weight=0.5 | convolve kernel=1 name=last border=zero")
    rig.through(numbered(100))
    reply = json.loads(ctl(rig, "--json", "set", "recursive.weight=0.25"))
    assert reply["chain"] == "recursive weight=0.25 | convolve kernel=1 name=last border=zero"
    result = rig.through(numbered(200))
    assert (result.pixels[0, 0], result.header["generation"]) == (125, reply["generation"])


def test_set_adds_replaces_and_removes_together(rig):
    rig.control.chain("convolve kernel=1 | window high=2 low=1 gamma=3 | flip")
    values = {"window.low": 5, "window.high": 6.5, "window.gamma": None, "window.invert": True}
    values |= {"flip.axis": "y", "convolve.kernel": [[1], [2], [1]], "window.table": [0, 1e6]}
    assert rig.control.set(values)["chain"] == (
        "convolve kernel=1/2/1 | window high=6.5 low=5 invert=on table=0,1000000 | flip axis=y"
    )


@pytest.mark.parametrize(
    ("assignment", "reason"),
    [
        ("median.size=4", "size is '4'"),
        ("crop.roi=", "roi= is needed"),
        ("gaussian.width=1", "unknown option 'width', expected sigma"),
        ("gaussian.width=", "unknown option 'width'"),
        ("window.low=1", "nothing named 'window', only gaussian, median, flip, flip, crop"),
        ("flip.axis=y", "tell them apart with name="),
        ("median.name=x", "renamed only"),
        ("median.size=5 | log", "is not STAGE.OPTION=VALUE"),
        ("size=5", "is not STAGE.OPTION=VALUE"),
        ("median.size", "is not STAGE.OPTION=VALUE"),
    ],
)
def test_a_bad_value_changes_nothing(rig, assignment, reason):
    before = rig.control.chain("gaussian sigma=1 | median size=3 | flip | flip | crop roi=0,0,1,1")
    done = run("fluorod-ctl", *ctl_flags(rig), "set", "gaussian.border=zero", assignment)
    assert done.returncode == 2
    assert reason in done.stderr
    assert rig.control.chain().items() <= before.items()


@pytest.mark.parametrize("values", [None, [], "flip.axis=y", [1]])
def test_set_needs_a_list_of_texts(rig, values):
    with pytest.raises(ControlError, match="a list of"):
        rig.control.request("set", values=values)


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["frames", "bands", "mapped"])
def test_the_passes_account_for_the_compute_time(connect, rng, mode):
    rig = connect("--mode", mode, chain="log | median size=3 | crop name=part roi=1,1,150,50")
    frames = [noise(rng, (60, 200))] * 5
    rig.process(frames)
    assert rig.control.timing(reset=True)["passes"] is None
    assert "from the next frame on" in ctl(rig, "timing", "--passes", "on")

    rig.process(frames[:1])
    timing = rig.control.timing()
    assert [each["stages"] for each in timing["passes"]] == [["log", "median"], ["part"], []]
    times = [each["compute_us"]["max"] for each in timing["passes"]]
    assert min(times) > 0
    assert sum(times) <= timing["compute_us"]["max"] + 1
    assert "log | median" in ctl(rig, "timing")

    rig.control.chain("log")
    assert rig.control.timing()["passes"] == []
    rig.process(frames)
    assert [(each["kernel"], each["frames"]) for each in rig.control.timing()["passes"]] == [
        ("pass", 5)
    ]
    assert rig.control.timing(passes=False)["passes"] is None
