"""Sparse photon counts that come and go as bslz4, so that the link carries no plain frame."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import zmq

from bench.connections import Connections, daemon_flags, warm_up
from bench.session import Child, Figures, Session
from bench.workload import DEFECT_SHARE, ROTATION
from fluorod import Sender
from harness import Daemon, find_program
from reference import Calibration, Chain
from reference.arrays import Image

PHOTONS = 0.01  # a pixel
CHAIN = "defect"  # a counting detector has no dark, and a filter would leave nothing sparse
CONNECTIONS = 4
UNDER_WAY = 48  # frames
COMPARED_EVERY = 17  # results; of the others only the length is
WINDOWS = 4


def compress(frames: Sequence[Image]) -> list[zmq.Frame]:
    """With liblz4, by way of a daemon on the CPU."""
    flags = ("--chain", "", "--output-type", "uint16")
    with (
        Daemon(*flags, outputs=["ipc,push,compression=bslz4"]) as daemon,
        Connections(zmq.PULL, daemon.outputs) as results,
        Sender(daemon.inputs) as sender,
    ):
        packed = []
        for frame in frames:
            sender.send(frame)
            packed.append(results.receive()[1])
        return packed


def check(results: Sequence[bytes], expected: Sequence[Image]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        out, *paths = (Path(folder, str(name)) for name in range(1 + len(results)))
        for path, result in zip(paths, results, strict=True):
            path.write_bytes(result)
        command = [find_program("fluorod-bench-decode"), 0, expected[0].nbytes, out, *paths]
        with Child(command) as child:
            child.figures()
        if not np.array_equal(np.fromfile(out, np.uint16), np.ravel(expected)):
            raise ValueError("the results are not the reference's")


class Loop:
    """Keeps some frames under way. Each result has to be the same as the first of its frame."""

    def __init__(
        self, inputs: Connections, outputs: Connections, frames: list[zmq.Frame], size: int
    ) -> None:
        self._inputs, self._outputs, self._frames = inputs, outputs, frames
        self._header = b'{"dtype":"uint16","shape":[%d,%d],"compression":"bslz4"' % (size, size)
        self.results: list[bytes] = []

    def _receive(self) -> None:
        number = self._outputs.count
        header, pixels = self._outputs.receive()
        if b'"frame":%d,' % number not in header:
            raise ValueError(f"result {number} is out of order: {header[:200]!r}")
        if number < ROTATION:
            self.results.append(pixels.bytes)
        first = self.results[number % ROTATION]
        if len(pixels) != len(first) or (number % COMPARED_EVERY == 0 and pixels.bytes != first):
            raise ValueError(f"result {number} is not that of its frame")

    def run(self, seconds: float) -> float:
        """Returns the frames a second, from an idle daemon to an idle one."""
        start, first = time.monotonic(), self._inputs.count
        while time.monotonic() < start + seconds or self._inputs.count < ROTATION:
            number = self._inputs.count
            header = self._header + b',"frame":%d}' % number
            self._inputs.send(header, self._frames[number % ROTATION])
            if number - self._outputs.count >= UNDER_WAY:
                self._receive()
        while self._outputs.count < self._inputs.count:
            self._receive()
        return (self._inputs.count - first) / (time.monotonic() - start)


def stream(
    session: Session, size: int, connections: int = CONNECTIONS, flags: Sequence[object] = ()
) -> Figures:
    rng = np.random.default_rng(size)
    frames = [rng.poisson(PHOTONS, (size, size)).astype(np.uint16) for _ in range(ROTATION)]
    defects = rng.random((size, size)) < DEFECT_SHARE
    packed = compress(frames)
    with (
        session.new_daemon(
            *daemon_flags(2 * connections),
            *flags,
            inputs=["tcp"] * connections,
            outputs=["tcp,push,group=a,compression=bslz4"] * connections,
        ) as daemon,
        Connections(zmq.PUSH, daemon.inputs) as inputs,
        Connections(zmq.PULL, daemon.outputs) as outputs,
    ):
        daemon.control.chain(CHAIN)
        daemon.control.load("defects", defects)
        loop = Loop(inputs, outputs, packed, size)
        warm_up(daemon, lambda: loop.run(session.seconds / 2))
        rate = loop.run(WINDOWS * session.seconds)
        figures = {"frames_per_s": rate, "timing": daemon.control.timing()}
    chain = Chain(CHAIN, Calibration(defects=defects))
    check(loop.results, [chain(frame).pixels for frame in frames])
    return {**figures, "bytes_in": len(packed[0]), "bytes_out": len(loop.results[0])}
