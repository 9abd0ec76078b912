"""A JUNGFRAU's conversion to 16-bit photons, against its bytes and against aare."""

import os
import statistics
import time

import numpy as np

from bench.session import Figures, Session
from bench.workload import CHECKED, ROTATION

PHOTON_KEV = 12.4
PEDESTALS, GAINS = (3000, 14500, 15000), (41, -1.4, -0.11)
SWITCH_KEV = (300, 9000)
SPOT_SHARE = 0.002  # of the pixels, which lie apart, as is worst for us, and mostly leave G0


def conversion(session: Session, size: int) -> Figures:
    """With all of the stage's kernels, those that watch for unlit frames too."""
    import aare

    rng = np.random.default_rng(size)
    pedestals, gains = (
        np.multiply.outer(levels, np.ones((size, size))).astype(np.float32)
        * (0.95 + 0.1 * rng.random((3, size, size), np.float32))
        for levels in (PEDESTALS, GAINS)
    )
    raw = np.empty((ROTATION, size, size), np.uint16)
    for frame in raw:
        kev = PHOTON_KEV * rng.poisson(0.5, frame.shape)
        spots = rng.random(frame.shape) < SPOT_SHARE
        kev[spots] = 10 ** rng.uniform(2.3, 4.3, np.count_nonzero(spots))
        gain = np.digitize(kev, SWITCH_KEV)
        codes = np.clip(gain.choose(pedestals) + kev * gain.choose(gains), 1, 0x3FFE)
        frame[:] = np.take([0, 1, 3], gain) << 14 | codes.astype(int)

    raw.tofile(frames := session.folder / "jungfrau.raw")
    flags: list[object] = ["--chain", f"jungfrau kev={PHOTON_KEV}", "--frames", frames]
    for name, images in ("jungfrau-pedestal", pedestals), ("jungfrau-gain", gains):
        np.save(path := session.folder / f"{name}.npy", images)
        flags.append(f"--reference={name}={path}")
    (kernel_us,) = session.kernels(size, [[*flags, "--last", last := session.folder / "last.raw"]])

    cores = len(os.sched_getaffinity(0))
    stack = raw[np.arange(max(cores, ROTATION)) % ROTATION]  # aare shares out whole frames
    durations = []
    for _ in range(3):
        begin = time.perf_counter()
        energies = aare.apply_calibration(stack, pd=pedestals, cal=gains, n_threads=cores)
        durations.append(time.perf_counter() - begin)
    photons = energies[(CHECKED - 1) % ROTATION] / np.float32(PHOTON_KEV)
    expected = np.maximum(np.floor(photons.astype(np.float64) + 0.5), 0)
    if wrong := np.count_nonzero(np.fromfile(last, np.uint16) != expected.ravel()):
        raise ValueError(f"{wrong} pixels differ from aare's")

    # The frame and the result, and a pedestal and a gain for each pixel.
    least_bytes = size**2 * (2 + 2 + 4 + 4)
    return {
        "kernel_us": kernel_us,
        "bytes_us": 1e6 * least_bytes / session.core("memory", size)["bytes_per_s"],
        "frames_per_s": 1e6 / kernel_us,
        "aare_frames_per_s": len(stack) / statistics.median(durations),
    }
