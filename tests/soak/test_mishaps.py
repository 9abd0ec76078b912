"""A short run with mishaps loses nothing unnoticed, and its checks can fail."""

import pytest

from soak import mishaps
from soak.outcome import Outcome

ALL = list(range(10))


def test_a_short_run_names_all_that_it_loses():
    figures, faults = mishaps.soak("cpu", 300, 4, 3, 0.2)
    assert faults == []
    assert figures["saved"] > 0


@pytest.mark.parametrize(
    ("saved", "killed", "complaint", "unnamed"),
    [
        ([0, 1, 5, 6, 8, 9], "daemon", "never came of series s1: 2-4, 7", None),
        ([0, 1, 5, 6, 8, 9], "daemon", "never came of series s1: 2-4", [7]),
        (ALL[:7], "daemon", "the daemon was restarted meanwhile", None),
        (ALL[:7], "daemon", "", [7, 8, 9]),
        (ALL[2:], "daemon", "only 8 of 10 frames came", None),
        (ALL[:7], "reader", "", None),
        ([0, 2], "reader", "", [1]),
        (ALL[1:], "sender", "", [0]),
    ],
)
def test_a_loss_passes_only_if_a_failure_names_it(saved, killed, complaint, unnamed):
    outcome = Outcome(10, set(), {killed}, ALL, saved, False, bool(complaint), complaint)
    expected = [f"frames {unnamed} are neither saved nor named in a failure"] if unnamed else []
    assert list(outcome.faults()) == expected


def test_a_stall_may_cost_nothing_even_if_the_loss_is_named():
    outcome = Outcome(10, set(), set(), ALL, ALL[:9], False, True, "only 9 of 10 frames came")
    assert "frames were lost though nobody died" in outcome.faults()
