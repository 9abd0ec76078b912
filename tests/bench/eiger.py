"""Measurements on three recorded frames of an EIGER 4M, which have a size of their own."""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import zmq

from bench.session import Child, Figures, Session, peer_command
from fluorod import Receiver
from harness import Daemon, find_program
from harness.daemon import PATIENCE_S
from reference import REFERENCE_CHAIN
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

    def __init__(self, socket: "zmq.Socket[bytes]") -> None:
        self._socket = socket
        self._frames = [[part(first + n).read_bytes() for n in (1, 2, 3)] for first in FIRST_PARTS]
        self.sent = 0

    def send(self) -> None:
        first = b'{"frame":%d,"htype":"dimage-1.0","series":6}' % self.sent
        parts = [first, *self._frames[self.sent % len(self._frames)]]
        self._socket.send_multipart(parts, copy=False)
        self.sent += 1


def flood(daemon: Daemon, detector: Detector, seconds: float) -> float:
    """Returns the frames a second, from an idle daemon to an idle one."""
    start, first = time.monotonic(), detector.sent
    while time.monotonic() < start + seconds:
        detector.send()
    daemon.await_counts(processed=detector.sent)
    return (detector.sent - first) / (time.monotonic() - start)


def stream(session: Session, _: int) -> Figures:
    """Results come back to the host but go no further: one socket cannot carry so many."""
    sockets = {"inputs": ["tcp,connect"], "outputs": ["ipc,pub"]}
    with (
        session.new_daemon(**sockets) as daemon,
        zmq.Context() as context,
        context.socket(zmq.PUSH) as socket,
    ):
        socket.linger, socket.sndhwm = 0, 16
        socket.bind(daemon.inputs[0].removesuffix(",connect"))
        detector = Detector(socket)

        daemon.control.chain("")
        with Receiver(daemon.outputs) as receiver:
            for _ in FIRST_PARTS:
                detector.send()
            check(receiver.receive(PATIENCE_S).pixels for _ in FIRST_PARTS)

        daemon.control.chain(REFERENCE_CHAIN)
        flood(daemon, detector, session.seconds / 2)
        rate = flood(daemon, detector, WINDOWS * session.seconds)
        return {"frames_per_s": rate, "detector_hz": DETECTOR_HZ, "timing": daemon.control.timing()}
