"""The manual against the programs that it describes."""

import itertools
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import zmq

from e2e.rig import python, run, start_daemon
from fluorod import Receiver
from harness.daemon import PATIENCE_S

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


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


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(path):
    for name, anchor in links(path.read_text()):
        target = path.parent / name if name else path
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_pages_that_the_sources_mention_exist():
    folders = "base clients daemon debian kernels proto streams systemd tests tools"
    command = ["grep", "-rIoh", r"docs/[a-z/-]*\.md", *folders.split()]
    mentioned = set(subprocess.check_output(command, cwd=ROOT, text=True).split())
    assert [name for name in mentioned if not (ROOT / name).exists()] == []


def test_the_reference_is_up_to_date(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/man")
    python(ROOT / "tools/reference_pages.py", tmp_path)
    fresh, committed = (
        {path.name: path.read_text() for path in folder.glob("*.md")}
        for folder in (tmp_path, ROOT / "docs/reference")
    )
    assert fresh.keys() == committed.keys()
    for name, text in fresh.items():
        assert committed[name] == text, f"run tools/reference: {name} is out of date"


def test_the_flags_and_defaults_are_those_of_help():
    offered = re.findall(
        r"(?m)^  (--\S+(?: [A-Z:=]+\b)?).*?(?: \[(.*)\])?$", run("fluorod", "--help").stdout
    )
    described = {
        row[0].strip("`"): row[1].strip("`").replace("\\|", "|") * (len(row) > 2)
        for row in rows(page("reference/flags.md").split("\n## Memory")[0])
        if row[0].startswith("`--")
    }
    assert described == dict(offered) != {}


@pytest.mark.parametrize(
    ("table", "folder"),
    [("stages", "kernels/stages"), ("commands", "daemon/commands"), ("dialects", "proto/dialects")],
)
def test_every_item_of_a_table_has_a_text_for_the_reference(table, folder):
    names = {each["name"] for each in json.loads(run("fluorod", "--describe").stdout)[table]}
    sources = "".join(path.read_text() for path in (ROOT / folder).glob("*.c"))
    assert names
    assert names - set(re.findall(rf"/\*\* reference: {table} (.*)", sources)) == set()


def test_every_figure_of_timing_is_defined(control):
    section = page("reference/figures.md").split("\n## Timing")[1].split("\n## ")[0]
    named = set(re.findall(r"`(\w+)`", section))
    assert control.timing().keys() - named == {"ok"}


def test_each_promise_under_a_fault_names_a_test_that_exists():
    sources = "".join(
        path.read_text() for path in ROOT.glob("tests/*/test_*") if path.suffix in (".c", ".py")
    )
    real = re.findall(r"(?m)^def (test_\w+)", sources)
    real += re.findall(r"cmocka_unit_test\w*\(\s*(\w+)", sources)
    promises = rows(page("quality.md").split("\n## Behaviour under faults")[1].split("\n#")[0])[2:]
    assert promises
    assert {test.strip("`") for _, _, test in promises} - set(real) == set()


def test_contributing_quotes_real_code_and_names_real_files():
    text = page("contributing.md")
    sources = (
        ROOT.glob("kernels/stages/*.c"),
        ROOT.glob("daemon/*/*.c"),
        ROOT.glob("daemon/*/*.def"),
    )
    real = " ".join("".join(path.read_text() for path in itertools.chain(*sources)).split())
    quoted = [" ".join(block.split()) for block in re.findall(r"(?s)```c\n(.*?)```", text)]
    assert quoted
    assert [block for block in quoted if block not in real] == []
    paths = re.findall(r"`((?:base|clients|daemon|kernels|proto|tests|tools)/[\w/.-]*)", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []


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
