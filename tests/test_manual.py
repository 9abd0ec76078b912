"""The manual against the programs that it describes."""

import re
from pathlib import Path

import pytest

from e2e.rig import run, start_daemon

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / "docs" / name).read_text()


def rows(text):
    """Of all tables, as lists of cells."""
    lines = re.findall(r"(?m)^\|(.*)\|$", text)
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)] for line in lines]


@pytest.fixture(scope="module")
def control():
    with start_daemon() as daemon:
        yield daemon.control


def test_the_flags_and_defaults_are_those_of_help():
    offered = re.findall(
        r"(?m)^  (--\S+(?: [A-Z:]+\b)?).*?(?: \[(.*)\])?$", run("fluorod", "--help").stdout
    )
    described = {
        row[0].strip("`"): row[1].strip("`").replace("\\|", "|")
        for row in rows(page("daemon.md"))
        if row[0].startswith("`--")
    }
    assert described == dict(offered) != {}


def test_every_figure_of_timing_is_defined(control):
    named = set(re.findall(r"`(\w+)`", page("timing.md")))
    assert control.timing().keys() - named == {"ok"}


def test_the_tutorial_quotes_the_real_stage():
    sources = [*ROOT.glob("kernels/stages/recursive.*"), *ROOT.glob("tests/reference/stages/*.py")]
    real = "".join(path.read_text() for path in sources)
    quoted = re.findall(r"(?s)```(?:c|python)\n(.*?)```", page("adding-a-stage.md"))
    assert quoted
    assert [block for block in quoted if block not in real] == []
