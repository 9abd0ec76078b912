"""Every way in gives the same pixels of each file of the corpus, or the same refusal."""

import re

import numpy as np
import pytest
from corpus import CASES

every_case = pytest.mark.parametrize("name", CASES)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    names = {}

    def make(name):
        if name not in names:
            names[name] = str(CASES[name].make(tmp_path_factory.mktemp("case")))
        return CASES[name], names[name]

    return make


def check(case, outcome, expected):
    """`outcome` is pixels, or the words of a refusal."""
    if case.cause:
        assert isinstance(outcome, str)
        assert re.search(case.cause, outcome), outcome
    else:
        assert not isinstance(outcome, str), outcome
        np.testing.assert_array_equal(outcome, expected())


def check_dark(case, outcome):
    darks = case.frames if case.darks is None else case.darks
    check(case, outcome, lambda: darks.mean(0, dtype="f8").astype("f4"))


@every_case
def test_send(ways, made, name):
    case, typed = made(name)
    check(case, ways.send(typed), lambda: case.frames)


@every_case
def test_process(ways, made, name):
    case, typed = made(name)
    frames = case.frames if case.projections is None else case.projections
    check(case, ways.process(typed, "--chain", "", "--output-type", "float32"), lambda: frames)


@every_case
def test_a_flag_of_process(ways, made, name):
    """It hands to the daemon's own flag whatever the daemon can read."""
    case, typed = made(name)
    check_dark(case, ways.dark_by_flag(typed))


@every_case
def test_the_clients_load(ways, made, name):
    case, typed = made(name)
    check_dark(case, ways.client_load("dark", typed))


@every_case
def test_load(ways, made, name):
    case, typed = made(name)
    if case.only_python:
        assert "fluorod-client load" in ways.ctl_load("dark", typed)
    else:
        check_dark(case, ways.ctl_load("dark", typed))
