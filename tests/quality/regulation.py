"""The exposure loop: closed through the simulator's generator, and replayed on real frames."""

import itertools
import os
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fluorod import Frame, Receiver, Sender
from harness import Daemon, find_program
from harness.daemon import PATIENCE_S
from quality.finding import Finding

BACKEND = os.environ.get("FLUOROD_TEST_BACKEND", "cpu")
# A busy host would otherwise hold the exposure, and that is not what is measured here.
NEVER_STALE = "max_age_ms=1e9"
SENSITIVITY, DOSE = 32, 400
TARGET = SENSITIVITY * DOSE
STEP_FRAME, FRAMES = 10, 60
TOLERANCE = 0.05


@dataclass
class StepResponse:
    frames: int  # from the first with the step to the first that stays within the tolerance
    overshoot: float  # past the target, as a share of it


@dataclass
class Replay:
    dark_requests: list[float]
    dark_states: set[str]
    largest_lit_request: float


@contextmanager
def simulated_panel(*flags: object) -> Iterator[tuple[list[str], Path]]:
    """Gives the simulator's command, and a folder with its references."""
    command = [find_program("fluorod-sim"), "--size", "96x96", *map(str, flags)]
    with tempfile.TemporaryDirectory(prefix="fluorod-") as folder:
        subprocess.run([*command, "--write-references", folder], check=True, capture_output=True)
        yield command, Path(folder)


def close_loop(options: str, *generator: object, frames: int = FRAMES) -> list[Frame]:
    """Runs an even field. Each result has the generator's dose in `meta`."""
    chain = f"offset | gain | defect | regulate target={TARGET} {NEVER_STALE} {options}"
    with simulated_panel("--scene", "flat", "--dose", DOSE) as (simulator, folder):
        requests = f"ipc://{folder}/requests,push"
        flags = ["--chain", chain, "--regulation", requests, "--defects", folder / "defects.txt"]
        flags += ["--dark", folder / "dark.tif", "--flat", folder / "flat.tif"]
        simulator += ["--regulation", requests, "--request-wait", "10", "--rate", "0"]
        simulator += ["--frames", str(frames), *map(str, generator)]
        with (
            Daemon(*flags, backend=BACKEND) as daemon,
            Receiver(daemon.outputs) as receiver,
            subprocess.Popen([*simulator, "--input", daemon.inputs[0]], stdout=subprocess.DEVNULL),
        ):
            return list(receiver.series(PATIENCE_S))


def step_response(factor: float, delay: int = 3) -> StepResponse:
    """Goes by the true signal, not by what the daemon measured."""
    results = close_loop("", "--delay", delay, "--step", f"{STEP_FRAME},{factor}")
    doses = np.array([result.header["meta"]["dose"] for result in results[STEP_FRAME:]])
    errors = doses * factor / DOSE - 1
    return StepResponse(
        frames=int(np.flatnonzero(np.abs(errors) > TOLERANCE)[-1]) + 1,
        overshoot=max(float((errors * -np.sign(errors[0])).max()), 0),
    )


def replay_diad(data: Path, calibrated: bool) -> Replay:
    """The target is the flats' level, so that the projections do ask for more."""
    import h5py

    with h5py.File(data / "diad-k11/k11-18014/k11-18014-imaging.h5") as file:
        frames = file["/entry/detector/detector"][:]
    with h5py.File(data / "diad-k11/k11-18014.nxs") as file:
        is_dark = file["/entry/instrument/imaging/image_key"][:] == 2

    chain = f"offset | gain | defect | regulate target=45000 {NEVER_STALE}"
    with (
        Daemon("--chain", chain, backend=BACKEND) as daemon,
        Receiver(daemon.outputs) as receiver,
        Sender(daemon.inputs, timeout=PATIENCE_S) as sender,
        ThreadPoolExecutor(1) as pool,
    ):
        if calibrated:
            daemon.control.load("dark", frames[50:100])
            daemon.control.load("flat", frames[:50])
        reading = pool.submit(lambda: [receiver.receive(PATIENCE_S).header for _ in frames])
        for number, pixels in enumerate(frames):
            sender.send(pixels, number)
        stats: Any = np.array([header["stats"] for header in reading.result()])
    return Replay(
        [each["request"] for each in stats[is_dark]],
        {each["state"] for each in stats[is_dark]},
        max(each["request"] for each in stats[~is_dark]),
    )


def report() -> Iterator[Finding]:
    for delay, factor in itertools.product((1, 3, 8), (0.5, 2)):
        response = step_response(factor, delay)
        yield Finding(
            f"delay {delay}, signal x {factor}: "
            f"within {TOLERANCE:.0%} after {response.frames} frames, "
            f"overshoot {response.overshoot:.1%}",
            f"{delay + 2} frames at most, and under 2%",
            response.frames <= delay + 2 and response.overshoot < 0.02,
        )
    data = os.environ.get("FLUOROD_TEST_DATA")
    if not data:
        yield Finding("diad-k11: skipped, since FLUOROD_TEST_DATA is not set")
        return
    for calibrated in (True, False):
        replay = replay_diad(Path(data), calibrated)
        yield Finding(
            f"diad-k11, {'calibrated' if calibrated else 'raw'}: "
            f"{len(replay.dark_requests)} beam-off frames, largest request "
            f"{max(replay.dark_requests):g} (lit frames: {replay.largest_lit_request:.3f})",
            "none above 1",
            max(replay.dark_requests) <= 1,
        )
