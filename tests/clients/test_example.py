"""The example of libfluorod, against the real daemon."""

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
