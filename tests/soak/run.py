"""Runs frames through the shared ring as fast as they go, among changes of settings, viewers and
bad messages. Prints its figures as JSON, and fails if a frame is lost or wrong, or memory grows."""

import argparse
import collections
import contextlib
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from bench.session import Child, Figures
from bench.workload import MIN_SIZE, Workload
from fluorod import Frame, Receiver
from harness import Daemon
from harness.daemon import PATIENCE_S
from soak.background import BadSender, Gauge, Reconfigurer, Viewer
from soak.checker import PICTURES, ROUND, Checker, extended

CELLS, CELLS_IN_CHECK = 32, 20
OTHER_CORES = 3  # hashing needs all the rest to keep up with the link
PAGE_VIEWERS = 3
VIEWED_EVERY = 100
FIFTHS = 5
# From the second fifth of the run to the last. The first one fills the pools.
MOST_GROWTH = {
    "resident_bytes": 4 << 20,
    "host_bytes": 0,
    "device_bytes": 0,
    "files": 2,  # of peers who happen to be there
    "threads": 0,
}


@contextlib.contextmanager
def repeating(pauses_s: Mapping[Callable[[], None], float]) -> Iterator[None]:
    done = threading.Event()

    def repeat(step: Callable[[], None]) -> None:
        step()
        while not done.wait(pauses_s[step]):
            step()

    with ThreadPoolExecutor(len(pauses_s)) as pool:
        outcomes = pool.map(repeat, pauses_s)
        try:
            yield
        finally:
            done.set()
        list(outcomes)  # raises what they raised


def check_results(receiver: Receiver, checker: Checker, first_generation: int) -> list[int]:
    """Returns the hash of each."""
    digests: list[int] = []
    in_check: collections.deque[tuple[Frame, Future[int]]] = collections.deque()

    def settle(keep: int) -> None:
        while len(in_check) > keep:
            frame, verdict = in_check.popleft()
            with frame:
                digests.append(verdict.result())

    generation, history = first_generation, b""
    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) - OTHER_CORES, 1)) as pool:
        for number, frame in enumerate(receiver.series(PATIENCE_S)):
            header = frame.header
            if {header["frame"], header["seq"]} != {number} or header["generation"] < generation:
                raise ValueError(f"expected frame {number} from generation {generation}: {header}")
            if header["generation"] > generation:
                generation, history = header["generation"], b""
            settings = ROUND[(generation - first_generation) % len(ROUND)]
            history = extended(history, header["meta"], settings)
            in_check.append((frame, pool.submit(checker.check, frame.pixels, settings, history)))
            settle(CELLS_IN_CHECK)
        settle(0)
    return digests


def soak(daemon: Daemon, size: int, seconds: float, change_s: float) -> Figures:
    workload = Workload(size, PICTURES)
    checker, reconfigurer = Checker(workload), Reconfigurer(daemon, workload)
    bad_sender, viewer, gauge = (
        BadSender(daemon.inputs[0]),
        Viewer(daemon.outputs[0]),
        Gauge(daemon),
    )
    pauses_s = {
        reconfigurer.step: change_s,
        bad_sender.step: 0.2,
        viewer.step: 0.5,
        gauge.step: 0.25,
    }
    page = daemon.control.request("page")["address"]
    with (
        Receiver(f"{daemon.ring},queue={CELLS}") as receiver,
        Child([sys.executable, "-m", "bench.viewers", page, PAGE_VIEWERS]) as page_viewers,
        Child([sys.executable, "-m", "soak.producer", daemon.ring, size, seconds]) as producer,
    ):
        page_viewers.await_ready()
        producer.await_ready()
        with repeating(pauses_s), ThreadPoolExecutor(1) as waiter:
            produced = waiter.submit(producer.figures)
            try:
                digests = check_results(receiver, checker, reconfigurer.first_generation)
            except BaseException:
                producer.process.kill()
                raise
        previews = page_viewers.figures()["previews"]

    sent = produced.result()["sent"]
    return {
        "sent": sent,
        "frames_per_s": round(sent / seconds, 1),
        "median_frames_per_s": gauge.medians("rate", 1)[0],
        "limited_by": gauge.limits,
        "checked": len(digests),
        "compared_with_numpy": len(checker.known),
        "changes": len(reconfigurer.times_ms),
        "longest_change_ms": max(reconfigurer.times_ms),
        "bad_messages": bad_sender.sent,
        "viewed": len(viewer.digests),
        "viewed_wrong": sum(digests[seq] != seen for seq, seen in viewer.digests.items()),
        "previews": sum(previews),
        "frames": daemon.await_counts(received=sent + bad_sender.sent, in_flight=0)["frames"],
        "by_fifths": {name: gauge.medians(name, FIFTHS) for name in MOST_GROWTH},
    }


def losses(figures: Figures) -> list[str]:
    found = {**figures, **figures["frames"]}
    expected = dict.fromkeys(("dropped", "missing", "late", "repeated", "viewed_wrong"), 0)
    expected["checked"] = expected["processed"] = figures["sent"]
    expected["rejected"] = figures["bad_messages"]
    return [
        f"{key} is {found[key]}, not {due}" for key, due in expected.items() if found[key] != due
    ]


def growth(figures: Figures) -> list[str]:
    grown = {name: fifths[-1] - fifths[1] for name, fifths in figures["by_fifths"].items()}
    return [f"{name} grew by {by}" for name, by in grown.items() if by > MOST_GROWTH[name]]


def start_daemon(backend: str) -> Daemon:
    outputs = [f"tcp,pub,every={VIEWED_EVERY}"]
    flags = "--http", "127.0.0.1:0", "--output-type", "uint16"
    return Daemon(*flags, backend=backend, inputs=["tcp"], outputs=outputs, ring=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/soak", description=__doc__)
    parser.add_argument("--backend", choices=("auto", "cuda", "cpu"), default="auto")
    parser.add_argument("--size", type=int, default=2048, help="of a frame's side (%(default)s)")
    parser.add_argument("--seconds", type=float, default=300, help="to run (%(default)s)")
    parser.add_argument("--change", type=float, default=1, help="seconds between changes (1)")
    options = parser.parse_args()
    if options.size < MIN_SIZE or not options.seconds > 0:
        parser.error(f"expected a size from {MIN_SIZE}, and a time above 0")

    with start_daemon(options.backend) as daemon:
        figures = soak(daemon, options.size, options.seconds, options.change)
        print(json.dumps({"device": daemon.control.status()["device"], **figures}))
    faults = losses(figures) + growth(figures)
    print("\n".join(faults) or "Nothing was lost or wrong, and nothing grew.", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
