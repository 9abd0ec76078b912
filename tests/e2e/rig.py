"""A daemon with its clients, and frames to feed it."""

import contextlib
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fluorod import DeliveryError, End, Receiver, Sender
from harness import Daemon, find_program
from harness.daemon import PATIENCE_S, SANITIZER_REPORT
from reference import Calibration

BACKEND = os.environ.get("FLUOROD_TEST_BACKEND", "cpu")
DTYPES = ("uint8", "uint16", "uint32", "int16", "int32", "float32")
_source_numbers = itertools.count()


def start_daemon(*flags, backend=BACKEND, chain="", **options):
    """A `chain` of None leaves that flag out."""
    flags += () if chain is None else ("--chain", chain)
    return Daemon(*flags, backend=backend, **options)


def run(name, *arguments, **options):
    """Runs a built program to its end."""
    command = [find_program(name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)
    assert not SANITIZER_REPORT.search(done.stderr), done.stderr
    return done


def python(*arguments):
    """Runs Python with this process's packages, and returns what it printed."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=100)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextlib.contextmanager
def meanwhile(work, *arguments):
    """Runs `work` on a thread, and waits for it at the end of the block."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work, *arguments)
        yield future
        future.result()


def numbered(number, shape=(4, 6)):
    """A frame that tells its number in every pixel."""
    return np.full(shape, number, np.uint16)


def send_numbered(sender, numbers, shape=(4, 6), **header):
    for number in numbers:
        sender.send(numbered(number, shape), number, **header)


def number_of(result):
    number = result.header["frame"]
    assert (result.pixels == number).all(), f"frame {number} has another's pixels"
    return number


def receive_numbers(receiver, count):
    return [number_of(receiver.receive(PATIENCE_S)) for _ in range(count)]


def noise(rng, shape, dtype="uint16"):
    """Spans the type's range, or for the wide types the part that float32 holds exactly."""
    if dtype == "float32":
        return rng.normal(0, 20000, shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -(2**24)), min(limits.max, 2**24), shape, dtype, True)


def detector(rng, shape, defect_share=0.05):
    """References with every kind of bad pixel: listed, masked, and without response."""
    dark = rng.normal(100, 10, shape).astype(np.float32)
    flat = dark + rng.uniform(20000, 40000, shape).astype(np.float32)
    flat[rng.random(shape) < defect_share / 2] = 50
    defects, mask = rng.random((2, *shape)) < defect_share
    return Calibration(dark, flat, defects=defects, mask=mask)


class Rig:
    """Sends to all inputs and reads all outputs, unless other endpoints are named."""

    def __init__(self, daemon, source=None, destination=None):
        self.daemon, self.control, self.source = daemon, daemon.control, None
        self.receiver = Receiver(destination or daemon.outputs, gap_timeout=PATIENCE_S)
        self.sender = Sender(source or daemon.inputs, timeout=PATIENCE_S)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        # A sender that has not yet heard of the daemon's end takes its own padding for lost.
        excused = () if self.daemon.process.poll() is None else (DeliveryError,)
        with self.receiver, contextlib.suppress(*excused):
            self.sender.__exit__(*failure)

    def reset(self):
        """Also discards whatever an earlier test left on its way."""
        self.configure("")
        self.source = None
        self.sender.end("reset")
        while not (isinstance(end := self.receive(), End) and end.header.get("series") == "reset"):
            pass

    def configure(self, chain, calibration=None):
        self.control.chain("")
        self.control.unload("all")
        references = dict(vars(calibration or Calibration()))
        for name, image in (references.pop("others") | references).items():
            if image is not None:
                self.control.load(name, image, force=True)
        self.control.chain(chain)

    def forget(self):
        """Makes `process` send as another source, of which the stages remember nothing."""
        self.source = f"source {next(_source_numbers)}"

    def receive(self):
        return self.receiver.receive(PATIENCE_S, ends=True)

    def through(self, pixels, frame=None, **header):
        self.sender.send(pixels, frame, **header)
        return self.receiver.receive(PATIENCE_S)

    def process(self, frames):
        """Sends a series as fast as it is taken, and returns its results."""

        def send():
            for number, pixels in enumerate(frames):
                self.sender.send(pixels, number, source=self.source)
            self.sender.end()

        with meanwhile(send):
            results = list(self.receiver.series(PATIENCE_S))
        assert [result.header["frame"] for result in results] == list(range(len(frames)))
        return results


class ForeignRig(Receiver):
    """Sends messages that are given as lists of parts."""

    def __init__(self, daemon, socket):
        super().__init__(daemon.outputs)
        self.daemon, self.control, self._socket = daemon, daemon.control, socket

    def send(self, *messages):
        for parts in messages:
            self._socket.send_multipart(parts)

    def through(self, *messages):
        """Returns the next result or end."""
        self.send(*messages)
        return self.receive(PATIENCE_S, ends=True)

    def rejection_of(self, message):
        """Returns the cause under which it is counted, and the sentence."""
        before = self.control.status()
        self.send(message)
        after = self.daemon.await_counts(rejected=before["frames"]["rejected"] + 1)
        (cause,) = dict(after["rejected_by"].items() - before["rejected_by"].items())
        return cause, after["last_error"]

    def input_status(self):
        return self.control.status()["inputs"][0]
