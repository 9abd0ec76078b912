"""Simulated frames with their truth, and a calibrated daemon to send them through."""

import contextlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from e2e.rig import Rig, meanwhile, run, start_daemon
from harness import wait_until

CORRECTION = "offset | gain | defect"

# Many photons keep the flat's own noise, which no filter could remove, out of the figures.
FLAT_DOSE = 1400
CALIBRATION_FRAMES = 32


@dataclass
class Clip:
    raw: np.ndarray  # frame, row, column
    truth: np.ndarray
    defects: np.ndarray  # an image


def simulate(size, frames, **options):
    """`options` are fluorod-sim's flags, with _ for -."""
    import tifffile

    with tempfile.TemporaryDirectory() as folder:
        options |= {"write_frames": folder, "write_references": folder}
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        done = run("fluorod-sim", "--size", size, "--frames", frames, *flags)
        assert done.returncode == 0, done.stderr

        def read(pattern):
            return np.stack([tifffile.imread(path) for path in sorted(Path(folder).glob(pattern))])

        return Clip(read("raw_*"), read("truth_*"), read("defect-classes.tif")[0])


def calibrate(rig, reference, frames):
    with meanwhile(rig.control.calibrate, reference, len(frames)):
        wait_until(lambda: rig.control.status()["calibrating"])
        rig.process(frames)


@contextlib.contextmanager
def calibrated_rig(size, output_type="float32", **options):
    """Its dark, flat and noise model are measured from the stream, as a user's would be."""
    with start_daemon("--output-type", output_type, **options) as daemon, Rig(daemon) as rig:
        dark = simulate(size, CALIBRATION_FRAMES, scene="dark", seed=101)
        flat = simulate(size, CALIBRATION_FRAMES, scene="flat", seed=102, dose=FLAT_DOSE)
        rig.control.load("defects", dark.defects)
        calibrate(rig, "dark", dark.raw)
        calibrate(rig, "flat", flat.raw)
        assert rig.control.status()["calibration"]["noise_model"]
        yield rig


def filtered(rig, clip, stages=""):
    """The clip after its correction and these stages."""
    rig.control.chain(f"{CORRECTION} | {stages}" if stages else CORRECTION)
    return np.stack([result.pixels for result in rig.process(clip.raw)])
