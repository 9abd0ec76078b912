"""Runs the tutorials as a reader would, and checks what they say will happen.

A page's `sh` and `python` blocks run in order, in one shell. Each line of a `text` block has to be
in the output of the block before it. There `...` stands for any text, and a number with a decimal
point may be off by 5 %.
"""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from harness import find_program
from harness.daemon import PATIENCE_S, SANITIZER_REPORT
from harness.network import Network, NoNetworkError

ROOT = Path(__file__).parents[1]
NEXT_BLOCK = "--- the next block ---"
DECIMAL = r"\d+\.\d+"
# A reader takes longer to type the next command than the daemon takes to start.
AWAIT_DAEMON = "until fluorod-ctl status > /dev/null 2>&1; do kill -0 $daemon; sleep 0.05; done\n"


def steps_of(page, without):
    """As (script, claimed lines), leaving out the section whose heading has `without` in it."""
    sections = (ROOT / "docs" / page).read_text().split("\n## ")
    kept = [each for each in sections if not without or without not in each.partition("\n")[0]]
    assert len(kept) == len(sections) - bool(without)
    steps = []
    for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", "\n".join(kept)):
        if language == "text":
            steps[-1][1].extend(block.splitlines())
        elif language == "python":
            steps.append((f"{sys.executable} -c {shlex.quote(block)}\n", []))
        else:
            assert language == "sh"
            steps.append((block + AWAIT_DAEMON * ("daemon=$!" in block), []))
    return steps


def is_shown(claim, output):
    claim = " ".join(claim.split())
    pieces = [re.escape(piece).replace(r"\.\.\.", ".*") for piece in re.split(DECIMAL, claim)]
    numbers = pytest.approx([float(each) for each in re.findall(DECIMAL, claim)], rel=0.05)
    lines = (" ".join(line.split()) for line in output.splitlines())
    matches = (re.fullmatch(r"(\d+\.?\d*)".join(pieces), line) for line in lines)
    return any([float(each) for each in match.groups()] == numbers for match in matches if match)


@pytest.fixture
def host():
    """The pages use fixed ports, so each run has a network of its own."""
    try:
        network = Network()
    except NoNetworkError as error:
        pytest.skip(f"no network namespaces: {error}")
    with network:
        host = network.add_host()
        host.configure("link set lo up")
        yield host


@pytest.fixture
def environment():
    # Not under tmp_path, which is too long for a Unix socket.
    with tempfile.TemporaryDirectory(prefix="fluorod-") as folder:
        for name in "fluorod", "fluorod-ctl", "fluorod-sim":
            Path(folder, "bin").mkdir(exist_ok=True)
            Path(folder, "bin", name).symlink_to(find_program(name))
        client = Path(folder, "bin/fluorod-client")
        client.write_text(f'#!/bin/sh\nexec {sys.executable} -m fluorod "$@"\n')
        client.chmod(0o755)
        yield os.environ | {
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT / "clients/python"),
            "XDG_RUNTIME_DIR": folder,
            "FLUOROD_CONTROL": "",
            "PYTHONUNBUFFERED": "",  # so that two programs' lines are not mixed
        }


@pytest.fixture
def follow(host, environment, tmp_path):
    def followed(page, without=None):
        steps = steps_of(page, without)
        script = "".join(f"{commands}echo '{NEXT_BLOCK}'\n" for commands, _ in steps)
        with tempfile.TemporaryFile("a+") as log:
            with host.entered():
                shell = subprocess.Popen(
                    ["sh", "-ec", script],
                    cwd=tmp_path,
                    env=environment,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            try:
                shell.wait(3 * PATIENCE_S)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
                log.seek(0)
                print(shown := log.read())

        *outputs, rest = shown.split(NEXT_BLOCK)
        assert (shell.returncode, len(outputs), rest) == (0, len(steps), "\n")
        assert "warning" not in shown
        assert not SANITIZER_REPORT.search(shown + (tmp_path / "fluorod.log").read_text())
        claims = [
            (line, out) for (_, lines), out in zip(steps, outputs, strict=True) for line in lines
        ]
        assert claims
        assert [line for line, output in claims if not is_shown(line, output)] == []

    return followed


def test_a_claim_that_is_wrong_is_noticed():
    assert is_shown("level  955.0 counts in ...h5", "frames 64\nlevel 960 counts in /a/b.h5\n")
    assert not is_shown("level 955.0 counts", "level 1100.2 counts")
    assert not is_shown("defects 173", "defects 174\ndefects 1730")


def test_bring_up(follow, tmp_path):
    follow("bring-up.md")
    saved = np.load(tmp_path / "full.npz")
    assert "flat_2" in saved
    assert saved["defects"][20, 100]
    assert (tmp_path / "defects.png").exists()
    raw, clean = (
        tifffile.imread(tmp_path / "look" / name)[:, 4:] for name in ("00-raw.tif", "03-defect.tif")
    )
    dead = (saved["defects"][:, 4:] != 0) & (raw < 1500)
    assert np.count_nonzero(dead) > 20
    assert clean[dead].min() > 500


def test_dsa(follow, tmp_path):
    follow("dsa.md")
    run = tifffile.imread(tmp_path / "run-1.tif")
    assert np.median(run[10]) == 128
    assert_array_equal(run[55], run[49])


def test_beamline_with_the_simulator(follow, tmp_path):
    follow("beamline.md", without="NeXus")
    assert_array_equal(*(tifffile.imread(tmp_path / name) for name in ("live.tif", "lines.tif")))


def test_beamline_with_real_scans(follow, data, tmp_path):
    for name, target in {
        "raw": "savu-pin/tiffs",
        "dark.tif": "savu-pin/dark_00001.tiff",
        "flat.tif": "savu-pin/flat_00001.tiff",
        "scan.nxs": "diad-k11/k11-18014.nxs",
        "k11-18014": "diad-k11/k11-18014",
    }.items():
        (tmp_path / name).symlink_to(data / target)
    follow("beamline.md", without="Get a scan")
    assert_array_equal(*(tifffile.imread(tmp_path / name) for name in ("live.tif", "lines.tif")))

    with h5py.File(tmp_path / "k11-18014/k11-18014-imaging.h5") as file:
        frames = file["entry/detector/detector"][:].astype(float)
    flat, dark = (frames[np.r_[at : at + 50, at + 3101 : at + 3151]].mean(0) for at in (0, 50))
    with h5py.File(tmp_path / "lines.h5") as file:
        lines = file["entry/data/data"][:]
    assert_allclose(lines, -np.log((frames[100:3101] - dark) / (flat - dark)), atol=1e-5)
