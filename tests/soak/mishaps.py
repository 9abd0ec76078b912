"""Saves series after series while senders, readers and the daemon stall and die at random. Prints
its figures as JSON, and fails if a frame that was sent is neither saved nor named in a failure."""

import argparse
import collections
import contextlib
import json
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import zmq

from harness import Daemon, launch
from harness.daemon import PATIENCE_S, wait_until
from soak.outcome import Outcome, numbers_in

SERIES_FOR_A_DAEMON = 10  # the next has another size of frame
MOST_FRAMES, MOST_SERIES_BYTES = 300, 256 << 20
LEAST_FRAMES = 20
MISHAPS = {
    ("stall", "sender"): 3,
    ("stall", "reader"): 6,
    ("stall", "daemon"): 1,
    ("kill", "sender"): 2,
    ("kill", "reader"): 2,
    ("kill", "daemon"): 1,
}
Mishap = tuple[str, str]


@contextlib.contextmanager
def _party(*words: object) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, "-m", "soak.clients", *words]
    tests = Path(__file__).parents[1]
    with launch(command, cwd=tests, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


class Series:
    """One series on its way from a sender to a file, with its mishaps drawn beforehand."""

    def __init__(
        self, daemon: Daemon, side: int, dice: random.Random, longest_stall_s: float
    ) -> None:
        self._daemon, self._side, self._dice = daemon, side, dice
        self._longest_stall_s = longest_stall_s
        most = max(min(MOST_FRAMES, MOST_SERIES_BYTES // (2 * side * side)), LEAST_FRAMES)
        planned = dice.randint(LEAST_FRAMES, most)
        flawed = dice.sample(range(1, planned - 1), dice.choice((0, 0, 0, 1, 4)))
        self.outcome = Outcome(planned, set(flawed))
        drawn = dice.choices(list(MISHAPS), list(MISHAPS.values()), k=dice.randint(0, 3))
        self.mishaps = sorted((dice.randrange(planned - 1), each) for each in drawn)
        self.way_in = dice.choice([*daemon.inputs, daemon.ring])
        self.way_out = dice.randrange(len(daemon.outputs) + 1)
        self.file_name = dice.choice(("out.npy", "out.tif", "out"))
        self._stalls: list[threading.Timer] = []

    def __str__(self) -> str:
        way = f"from {self.way_in} through output {self.way_out} to {self.file_name}"
        return f"{way}, with {self.mishaps}: {self.outcome}"

    def _numbers(self) -> list[int]:
        numbers = (-n if n in self.outcome.flawed else n for n in range(self.outcome.planned))
        return [number for number in numbers if number >= 0 or number % 2]

    def _strike(self, mishap: Mishap, process: subprocess.Popen[str]) -> None:
        what, whom = mishap
        if what == "stall":
            process.send_signal(signal.SIGSTOP)
            seconds = self._dice.uniform(0, self._longest_stall_s)
            self._stalls.append(threading.Timer(seconds, process.send_signal, [signal.SIGCONT]))
            self._stalls[-1].start()
            return
        process.kill()
        if process.wait() == -signal.SIGKILL:
            self.outcome.killed.add(whom)
        if whom == "daemon":
            self._daemon.start()

    def _send(self, name: str, reader: subprocess.Popen[str]) -> None:
        daemon, due = self._daemon, collections.deque(self.mishaps)
        # The sender waits for all of that when a new daemon cannot prove anything.
        dies = any(each == ("kill", "daemon") for _, each in due)
        timeout_s = 3 * self._longest_stall_s + (2 if dies else PATIENCE_S)
        words = (self.way_in, daemon.control.address, timeout_s, name, self._side, *self._numbers())
        with _party("send", *words) as sender:
            assert sender.stdout
            for number in map(int, sender.stdout):
                self.outcome.sent.append(number)
                while due and due[0][0] <= number:
                    mishap = due.popleft()[1]
                    victims = {"sender": sender, "reader": reader, "daemon": daemon.process}
                    self._strike(mishap, victims[mishap[1]])
            self.outcome.sender_failed = sender.wait(PATIENCE_S) != 0
        for stall in self._stalls:
            stall.join()

    def _end_for_the_dead(self, name: str, reader: subprocess.Popen[str]) -> None:
        """A bare end says nothing of what is lost. A reader may still be connecting anew."""
        with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
            socket.connect(self._daemon.inputs[0])
            while True:
                self._daemon.control.drain(PATIENCE_S)
                socket.send_json({"event": "end", "series": name})
                with contextlib.suppress(subprocess.TimeoutExpired):
                    reader.wait(0.5)
                    return

    def run(self, name: str, folder: Path) -> Outcome:
        daemon, outcome, path = self._daemon, self.outcome, folder / self.file_name
        control = daemon.control

        def holds() -> list[bool]:
            return [output["lossless"] for output in control.status()["outputs"]]

        control.drain(PATIENCE_S)
        wait_until(lambda: not any(holds()))
        recording = Path(control.record_start(name)["path"])
        with _party("receive", [*daemon.outputs, daemon.ring][self.way_out], path) as reader:
            wait_until(lambda: holds()[self.way_out])
            self._send(name, reader)
            if outcome.killed & {"sender", "daemon"}:
                self._end_for_the_dead(name, reader)
            outcome.complaint = reader.communicate(timeout=PATIENCE_S)[0].strip()
            outcome.reader_failed = reader.returncode != 0

        outcome.saved = numbers_in(path, self._side)
        if "daemon" not in outcome.killed:
            outcome.lost = control.record_stop(PATIENCE_S)["lost"]
        recorded = numbers_in(recording, self._side)  # it opens, and is right, in any case
        outcome.recorded = None if "daemon" in outcome.killed else recorded
        recording.unlink()
        return outcome


@contextlib.contextmanager
def _daemon_with_stalled_viewers(backend: str, side: int, folder: Path) -> Iterator[Daemon]:
    np.save(folder / "dark.npy", np.zeros((side, side), np.uint16))
    flags = ["--chain", "offset", "--dark", folder / "dark.npy", "--output-type", "uint16"]
    flags += ["--record-dir", folder]
    inputs, outputs = ["tcp", "ipc"], ["tcp,pub,queue=16", "ipc,pub,queue=4"]
    with (
        Daemon(*flags, backend=backend, inputs=inputs, outputs=outputs, ring=True) as daemon,
        zmq.Context() as context,
        context.socket(zmq.SUB) as viewer,
    ):
        viewer.setsockopt(zmq.LINGER, 0)
        viewer.setsockopt(zmq.RCVHWM, 1)
        viewer.subscribe(b"")
        for output in daemon.outputs:
            viewer.connect(output.partition(",")[0])
        yield daemon


def soak(
    backend: str, size: int, seconds: float, seed: int, longest_stall_s: float
) -> tuple[collections.Counter[str], list[str]]:
    """Returns the figures and the faults."""
    dice, end = random.Random(seed), time.monotonic() + seconds
    figures: collections.Counter[str] = collections.Counter()
    faults: list[str] = []

    def goes_on() -> bool:
        """A run that has saved nothing has shown nothing."""
        return time.monotonic() < end or not (figures["saved"] or faults)

    while goes_on():
        side = dice.choice((min(48, size), min(300, size), size))
        with (
            tempfile.TemporaryDirectory() as home,
            _daemon_with_stalled_viewers(backend, side, Path(home)) as daemon,
        ):
            for _ in range(SERIES_FOR_A_DAEMON):
                series, name = Series(daemon, side, dice, longest_stall_s), f"s{figures['series']}"
                with tempfile.TemporaryDirectory(dir=home) as folder:
                    outcome = series.run(name, Path(folder))
                faults += [f"{each}: {series}" for each in outcome.faults()]
                figures.update(series=1, sent=len(outcome.sent), saved=len(outcome.saved))
                figures.update(unsaved=len(outcome.unsaved))
                figures.update(f"{whom}_{what}s" for _, (what, whom) in series.mishaps)
                if not goes_on():
                    break
    return figures, faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/soak mishaps", description=__doc__)
    parser.add_argument("--backend", choices=("auto", "cuda", "cpu"), default="auto")
    parser.add_argument("--size", type=int, default=2048, help="the largest side (%(default)s)")
    parser.add_argument("--seconds", type=float, default=300, help="to run (%(default)s)")
    parser.add_argument("--stall", type=float, default=2, help="the longest, in seconds (2)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="(a new one)")
    options = parser.parse_args()
    if options.size < 2 or not options.seconds > 0 or not options.stall >= 0:
        parser.error("expected a size from 2, and times above 0")

    figures, faults = soak(
        options.backend, options.size, options.seconds, options.seed, options.stall
    )
    print(
        json.dumps({"seed": options.seed, **dict(sorted(figures.items())), "faults": len(faults)})
    )
    print("\n".join(faults) or "Every frame sent is saved or named in a failure.", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
