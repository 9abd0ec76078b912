"""Measurements on three recorded frames of an EIGER 4M, which have a size of their own."""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import zmq

from bench.connections import Connections, daemon_flags, warm_up
from bench.session import Child, Figures, Session, peer_command
from bench.workload import HISTORY, MARGIN
from fluorod import Receiver
from harness import Daemon, find_program
from harness.daemon import PATIENCE_S, wait_until
from reference import REFERENCE_CHAIN, Chain
from reference.arrays import Image

PLAIN_BYTES = 2070 * 2167 * 2
FIRST_PARTS = (10, 14, 18)  # of the recording's files, four to a frame
DIGESTS = (
    "fa504f12f9042b142374ba82fe7579b96544c2fadb4c1a7ef16f6b332b4cb142",
    "685636ee73380e3a340175ec8bb341509efd9378e2bd2d39b5506be907f47bba",
    "6d03204b2b134ec40a6b5e0ad7a17c54edb59afe64e40431af22056afab7d11a",
)
DETECTOR_HZ = 500
WINDOWS = 4
# No spatial filter: beside the gaps between the modules, those take longer than the decoding.
COUNTING_CHAIN = "recursive weight=0.25"
CONNECTIONS = 8
HOST_CORES, HOST_CONNECTIONS = 16, 4
TILE = np.s_[1250:1350, 900:1000]  # with many counts, and no pixel without data


def is_available() -> bool:
    return bool(os.environ.get("FLUOROD_TEST_DATA"))


def part(number: int) -> Path:
    if not is_available():
        raise RuntimeError("FLUOROD_TEST_DATA does not name a folder of real detector data")
    return Path(os.environ["FLUOROD_TEST_DATA"], "eiger4m-stream-v1", f"streamfile_{number}")


def pixel_files() -> list[Path]:
    return [part(first + 2) for first in FIRST_PARTS]


def check(frames: Iterable[Image]) -> None:
    if tuple(hashlib.sha256(frame.data).hexdigest() for frame in frames) != DIGESTS:
        raise ValueError("the decoded pixels are not the recorded ones")


def decode(session: Session, _: int) -> Figures:
    with tempfile.NamedTemporaryFile() as out:
        command = [find_program("fluorod-bench-decode"), session.seconds, PLAIN_BYTES, out.name]
        with Child([*command, *pixel_files()]) as child:
            figures = child.figures()
        check(np.fromfile(out.name, np.uint8).reshape(-1, PLAIN_BYTES))
    return figures


def bitshuffle(session: Session, _: int) -> Figures:
    with Child(peer_command("bitshuffle", session.seconds)) as child:
        return child.figures()


class Detector:
    """Sends the recorded frames over and over, with numbers that go on rising."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._frames = [
            [zmq.Frame(part(first + n).read_bytes()) for n in (1, 2, 3)] for first in FIRST_PARTS
        ]

    @property
    def sent(self) -> int:
        return self._connections.count

    def send(self) -> None:
        first = b'{"frame":%d,"htype":"dimage-1.0","series":6}' % self.sent
        self._connections.send(first, *self._frames[self.sent % len(self._frames)])


def flood(daemon: Daemon, detector: Detector, seconds: float) -> float:
    """Returns the frames a second, from an idle daemon to an idle one."""
    start, first = time.monotonic(), detector.sent
    while time.monotonic() < start + seconds:
        detector.send()
    daemon.await_counts(processed=detector.sent)
    return (detector.sent - first) / (time.monotonic() - start)


def watch(daemon: Daemon, detector: Detector, count: int) -> list[Image]:
    """Sends frames one by one, to a viewer that then leaves."""
    with Receiver(daemon.outputs) as receiver:
        wait_until(lambda: daemon.control.status()["outputs"][0]["readers"])
        results = []
        for _ in range(count):
            detector.send()
            results.append(receiver.receive(PATIENCE_S).pixels)
    wait_until(lambda: not daemon.control.status()["outputs"][0]["readers"])
    return results


def check_filtered(result: Image, text: str, frames: Sequence[Image], sent: int) -> None:
    """The recursive filter carries the timed frames into `result`. NumPy follows one tile of it."""
    chain = Chain(text)
    for number in range(max(sent - HISTORY, len(frames)), sent):
        expected = chain(frames[number % len(frames)][TILE]).pixels
    error = np.abs(result[TILE].astype(int) - expected)[MARGIN:-MARGIN, MARGIN:-MARGIN]
    if error.max() > 1:
        raise ValueError(f"the result differs from the reference by up to {error.max()}")


def stream(
    session: Session,
    _: int,
    chain: str = REFERENCE_CHAIN,
    connections: int = 1,
    options: str = "",
    flags: Sequence[object] = (),
) -> Figures:
    """Nobody reads the timed results: no socket could carry so many."""
    if connections > 1:
        flags = (*daemon_flags(connections), *flags)
    sockets = {"inputs": [f"tcp,connect{options}"] * connections, "outputs": ["ipc,pub"]}
    with (
        session.new_daemon(*flags, **sockets) as daemon,
        Connections(zmq.PUSH, daemon.inputs) as sender,
    ):
        detector = Detector(sender)
        daemon.control.chain("")
        check(frames := watch(daemon, detector, len(FIRST_PARTS)))

        daemon.control.chain(chain)
        warm_up(daemon, lambda: flood(daemon, detector, session.seconds / 2))
        rate = flood(daemon, detector, WINDOWS * session.seconds)
        timing = daemon.control.timing()
        check_filtered(watch(daemon, detector, 1)[0], chain, frames, detector.sent)
        return {"frames_per_s": rate, "detector_hz": DETECTOR_HZ, "timing": timing}


def on_the_gpu(session: Session, size: int, chain: str) -> Figures:
    return stream(session, size, chain, CONNECTIONS)


def on_the_host(session: Session, size: int, chain: str) -> Figures:
    """The same daemon, but for `--codec host`, with the cores shared among its inputs."""
    options = f",threads={HOST_CORES // HOST_CONNECTIONS}"
    return stream(session, size, chain, HOST_CONNECTIONS, options, ("--codec", "host"))
