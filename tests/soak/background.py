"""What goes on beside the stream. Each has a thread, on which `step` is called again and again."""

import collections
import contextlib
import itertools
import json
import statistics
import time
from pathlib import Path

import zmq

from bench.workload import Workload
from fluorod import ControlError, Receiver
from harness import Daemon
from soak.checker import ROUND, digest


class Reconfigurer:
    """Goes round the settings, with a refused change before each."""

    def __init__(self, daemon: Daemon, workload: Workload) -> None:
        self._control, self._workload = daemon.control, workload
        for name, image in workload.references().items():
            self._control.load(name, image)
        self._control.chain(ROUND[0].chain)
        self.first_generation: int = self._control.status()["generation"]
        self.times_ms: list[int] = []  # of each change

    def step(self) -> None:
        with contextlib.suppress(ControlError):
            self._control.chain("median size=4")
            raise RuntimeError("a bad chain was taken")
        old, new = (ROUND[(len(self.times_ms) + ahead) % len(ROUND)] for ahead in (0, 1))
        started = time.monotonic()
        if new.chain == old.chain:
            self._control.load("dark", self._workload.enlarge(new.dark(self._workload)))
        else:
            self._control.chain(new.chain)
        self.times_ms.append(round(1e3 * (time.monotonic() - started)))


def _header(**members: object) -> bytes:
    return json.dumps({"dtype": "uint16", "shape": [4, 4], **members}).encode()


class BadSender:
    """Sends messages that must be rejected, each round on a new connection."""

    MESSAGES = (
        (b"hello",),
        (b'{"dtype": "uint16", "shape": [4,', bytes(32)),
        (_header(dtype="complex64"), bytes(128)),
        (_header(shape=[20000, 4]), bytes(32)),
        (_header(), bytes(31)),
        (_header(), bytes(32)),  # sound, but for its shape
    )

    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        self.sent = 0

    def step(self) -> None:
        with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
            socket.connect(self._endpoint)
            for parts in self.MESSAGES:
                socket.send_multipart(parts)
        self.sent += len(self.MESSAGES)


class Viewer:
    """Subscribes, takes a few results, and leaves with more on their way."""

    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        self.digests: dict[int, int] = {}  # by seq

    def step(self) -> None:
        with Receiver(self._endpoint) as receiver, contextlib.suppress(TimeoutError):
            for frame in itertools.islice(receiver.series(1.0), 10):
                self.digests[frame.header["seq"]] = digest(frame.pixels)


class Gauge:
    """Samples what the daemon holds, its rate, and what limits that."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self.samples: list[dict[str, int]] = []
        self.limits: collections.Counter[str] = collections.Counter()

    def step(self) -> None:
        status, timing = self._daemon.control.status(), self._daemon.control.timing()
        process = Path(f"/proc/{self._daemon.process.pid}")
        files, threads = (len(list((process / name).iterdir())) for name in ("fd", "task"))
        rate = round(timing["frames_per_s"] or 0)
        self.samples.append({**status["memory"], "files": files, "threads": threads, "rate": rate})
        if timing["bottleneck"]:
            self.limits[timing["bottleneck"]["name"]] += 1

    def medians(self, name: str, parts: int) -> list[int]:
        """Of each of so many parts of the run."""
        values = [sample[name] for sample in self.samples]
        cuts = [len(values) * part // parts for part in range(parts + 1)]
        return [statistics.median_low(values[a : b + 1]) for a, b in itertools.pairwise(cuts)]
