"""A short soak loses nothing, and the checks of a long one can fail."""

import pytest

from bench.workload import Workload
from reference import Calibration, Chain
from soak import run
from soak.checker import PICTURES, ROUND, Checker, extended


@pytest.fixture(scope="module")
def figures():
    with run.start_daemon("cpu") as daemon:
        return run.soak(daemon, 96, 4, 0.2)


def test_a_short_soak_loses_nothing(figures):
    assert run.losses(figures) == []
    assert min(figures[key] for key in ("sent", "changes", "bad_messages", "previews")) > 0


def test_a_loss_and_a_leak_are_named(figures):
    sent = figures["sent"]
    assert run.losses({**figures, "checked": sent - 1}) == [f"checked is {sent - 1}, not {sent}"]
    assert run.growth({"by_fifths": {"files": [9, 20, 21, 22, 23]}}) == ["files grew by 3"]
    assert run.growth({"by_fifths": {"files": [9, 20, 21, 20, 20]}}) == []


@pytest.mark.parametrize("settings", ROUND)
def test_the_checker_agrees_with_the_whole_reference_and_sees_one_wrong_pixel(settings):
    workload, history = Workload(540, PICTURES), b""
    checker, frames = Checker(workload), workload.frames()
    references = {**workload.references(), "dark": workload.enlarge(settings.dark(workload))}
    chain = Chain(settings.chain, Calibration(**references))
    for picture in (2, 6, 0):
        result, history = chain(frames[picture]).pixels, extended(history, picture, settings)
        checker.check(result, settings, history)
    with pytest.raises(ValueError, match="pixels are wrong"):
        checker.check(result, settings, extended(history, 1, settings))
    result[-1, -1] += 3
    with pytest.raises(ValueError, match=r"^1 pixels are wrong"):
        checker.check(result, settings, history)
