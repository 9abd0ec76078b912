"""The advice for a chain whose fractions an integer type would ruin."""

import re
import subprocess
import sys
import time

import numpy as np
import pytest

from e2e.rig import run
from harness import find_program, wait_until

ADVICE = "gives small fractions"
FLAT = np.full((4, 6), 1000, np.float32)


@pytest.mark.parametrize(
    ("chain", "output", "words"),
    [
        ("ct", "ipc", "'log' gives small fractions, which uint16 rounds"),
        ("gain scale=1 | median size=3", "ipc", "'gain' .* Use --output-type float32"),
        ("ct | window", "ipc,tap=transmission,dtype=uint8", "'gain' .* uint8 .* dtype=float32"),
    ],
)
def test_fractions_into_integers_are_warned_of_once(start, tmp_path, chain, output, words):
    np.save(tmp_path / "flat.npy", FLAT)
    daemon = start("--flat", tmp_path / "flat.npy", chain=chain, outputs=[output])
    assert re.search(words, wait_until(daemon.log, lambda log: ADVICE in log))
    daemon.control.chain(f"{chain} | flip")
    time.sleep(0.15)
    assert daemon.log().count(ADVICE) == 1
    assert re.search(
        words, run("fluorod-ctl", "--control", daemon.control.address, "status").stdout
    )


def test_only_they_are(start):
    daemon = start(outputs=["ipc"])
    as_floats = start("--output-type", "float32", chain="ct")
    daemon.control.load("flat", FLAT)
    for chain in "gain", "gain scale=1000", "fluoro", "dsa", "gain scale=1 | log i0=1 scale=5000":
        daemon.control.chain(chain)
        assert daemon.control.status()["rounding"] is None
    assert as_floats.control.status()["rounding"] is None
    assert ADVICE not in daemon.log()

    daemon.control.chain("gain scale=1")
    wait_until(daemon.log, lambda log: ADVICE in log)


def test_processing_files_passes_the_advice_on(tmp_path):
    pytest.importorskip("tqdm")
    pytest.importorskip("tifffile")
    flat = tmp_path / "flat.npy"
    np.save(flat, FLAT)
    command = [sys.executable, "-m", "fluorod", "process", flat, tmp_path / "out.npy"]
    command += ["--chain=ct", "--flat", flat, "--backend=cpu", "--daemon", find_program("fluorod")]
    assert ADVICE in subprocess.run(command, capture_output=True, text=True, check=True).stderr
