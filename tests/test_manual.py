"""The manual against the programs that it describes."""

import re
from pathlib import Path

import numpy as np
import pytest
import zmq

from e2e.rig import run, start_daemon
from fluorod import Receiver
from harness.daemon import PATIENCE_S

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def page(name):
    return (ROOT / "docs" / name).read_text()


def rows(text):
    """Of all tables, as lists of cells."""
    lines = re.findall(r"(?m)^\|(.*)\|$", text)
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)] for line in lines]


def links(text):
    """As (path, anchor), either of which may be empty."""
    return re.findall(r"\]\(([^):#]*)#?([^):]*)\)", re.sub(r"(?s)```.*?```", "", text))


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.fixture(scope="module")
def control():
    with start_daemon() as daemon:
        yield daemon.control


@pytest.fixture(scope="module")
def stage_rows():
    return {
        row[0].strip("`"): row
        for row in rows(page("stages.md").split("\n## All stages")[1].split("\n## ")[0])[2:]
    }


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for name, anchor in links(path.read_text()):
        target = path.parent / name if name else path
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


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


def test_every_stage_is_listed_and_described_where_the_list_says(control, stage_rows):
    assert stage_rows.keys() == {stage["name"] for stage in control.stages()["stages"]}
    for name, row in stage_rows.items():
        assert links(row[-1]), name
        for target, anchor in links(row[-1]):
            assert anchor == name or re.search(rf"(?m)(`|^#+ ){name}\b", page(target)), name


def test_every_figure_of_timing_is_defined(control):
    named = set(re.findall(r"`(\w+)`", page("timing.md")))
    assert control.timing().keys() - named == {"ok"}


def test_each_promise_under_a_fault_names_tests_that_exist():
    sources = "".join(
        path.read_text() for path in ROOT.glob("tests/*/test_*.[cp]*") if path.is_file()
    )
    real = re.findall(r"(?m)^def (test_\w+)", sources)
    real += re.findall(r"cmocka_unit_test\w*\(\s*(\w+)", sources)
    promises = rows(page("faults.md"))[2:]
    assert promises
    for fault, _, tests in promises:
        named = re.findall(r"`(\w+)`", tests)
        assert named, fault
        assert set(named) - set(real) == set()


def test_the_tutorial_quotes_the_real_stage():
    sources = [*ROOT.glob("kernels/stages/recursive.*"), *ROOT.glob("tests/reference/stages/*.py")]
    real = "".join(path.read_text() for path in sources)
    quoted = re.findall(r"(?s)```(?:c|python)\n(.*?)```", page("adding-a-stage.md"))
    assert quoted
    assert [block for block in quoted if block not in real] == []


def test_every_pyzmq_example_sends_an_array_of_any_layout_as_it_reads():
    blocks = [re.findall(r"(?s)```python\n(.*?)```", path.read_text()) for path in PAGES]
    examples = [block for found in blocks for block in found if "socket.send(" in block]
    assert len(examples) >= 2
    whole = np.arange(300, 360, dtype=np.uint16).reshape(6, 10)
    images = [whole, whole.T, np.asfortranarray(whole), whole[::-1, 1::3], whole.astype(">u2")]
    with (
        start_daemon("--output-type", "float32") as daemon,
        Receiver(daemon.outputs) as receiver,
        zmq.Context() as context,
        context.socket(zmq.PUSH) as socket,
    ):
        socket.connect(daemon.inputs[0])
        for example in examples:
            for image in *images, whole.T / np.float32(8):
                exec(example, {"numpy": np, "zmq": zmq, "socket": socket, "image": image})
                np.testing.assert_array_equal(receiver.receive(PATIENCE_S).pixels, image)
