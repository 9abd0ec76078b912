"""The examples of libfluorod, against the real daemon."""

import json
import subprocess

import numpy as np
import pytest

from fluorod import Receiver
from harness import Daemon


@pytest.mark.parametrize("way", ["push", "pub", "ring"])
def test_example_gets_its_frame_back(program, way):
    output = "tcp,push" if way == "push" else "tcp"
    with (
        Daemon("--chain", "", outputs=[output], ring=True) as daemon,
        Receiver(daemon.ring) as witness,
    ):
        endpoints = [daemon.ring] * 2 if way == "ring" else daemon.inputs + daemon.outputs
        command = [program("fluorod-example"), *endpoints]
        shown = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        size, header = shown.split(" bytes: ")
        result = witness.receive(10)
        assert (int(size), json.loads(header)["shape"]) == (640 * 480 * 2, [480, 640])
        assert (result.pixels == np.arange(640)).all()


def test_control_example_sets_the_chain_or_tells_why_not(program):
    with Daemon("--chain", "") as daemon:

        def ask(chain):
            command = [program("fluorod-control-example"), chain, daemon.control.address]
            return subprocess.run(command, capture_output=True, text=True, check=False)

        reply = json.loads(ask("median\tsize=5").stdout)
        assert "median size=5" in reply["chain"]
        refused = ask('nonesuch y="a\\b"')
        assert (refused.returncode, "nonesuch" in refused.stderr) == (1, True)
        assert daemon.control.chain()["chain"] == reply["chain"]
