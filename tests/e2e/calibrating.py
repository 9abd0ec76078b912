"""Streams to calibrate from."""

import json
import subprocess

import numpy as np

from e2e.rig import meanwhile, run
from harness import find_program, wait_until
from harness.daemon import PATIENCE_S


def ctl(daemon, *arguments, exit_status=0):
    """Returns what fluorod-ctl printed: its complaint, if that is expected."""
    done = run("fluorod-ctl", "--control", daemon.control.address, *arguments)
    assert done.returncode == exit_status, done.stderr
    return done.stderr if exit_status else done.stdout


def ctl_json(daemon, *arguments):
    return json.loads(ctl(daemon, "--json", *arguments))


def launch_ctl(daemon, *arguments, **options):
    command = [find_program("fluorod-ctl"), "--control", daemon.control.address, *arguments]
    return subprocess.Popen([str(word) for word in command], text=True, **options)


def await_calibrating(control):
    return wait_until(lambda: control.status()["calibrating"])


def calibrate(rig, reference, frames, **options):
    """Calibrates from exactly these frames, and returns the report."""
    options = {"timeout": PATIENCE_S, **options}
    with meanwhile(lambda: rig.control.calibrate(reference, len(frames), **options)) as request:
        wait_until(lambda: request.done() or rig.control.status()["calibrating"])
        if not request.done():
            rig.process(frames)
    return request.result()


class Panel:
    """Counts are offset + 4 * response * photons + a read noise of 3."""

    def __init__(self, rng, shape=(48, 72)):
        self.rng, self.shape = rng, shape
        self.offset = rng.normal(500, 40, shape)
        self.response = rng.normal(1, 0.03, shape)
        self.read_noise = np.full(shape, 3.0)

    def frames(self, photons, count=16, dtype=np.uint16):
        """`photons` is one number, or one for each frame."""
        shape = (count, *self.shape)
        light = 4 * self.response * self.rng.poisson(np.reshape(photons, (-1, 1, 1)), shape)
        counts = self.offset + light + self.rng.normal(0, self.read_noise, shape)
        return counts.round().clip(0, 65535).astype(dtype)
