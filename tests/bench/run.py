"""Measures the bare ceilings, the peers and fluorod in one run, and holds them to the targets.

The programs are taken from the build folder that FLUOROD_BUILD names, else from PATH. The exit
status is 1 if a measurement failed or gave wrong pixels; a missed target is only reported. The rows
`decode` and `eiger` need the recordings in the folder that FLUOROD_TEST_DATA names.
"""

import argparse
import contextlib
import json
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# So that this runs from a bare checkout, with nothing installed.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "clients/python"))

from bench import eiger, measurements, targets
from bench.measurements import MEASUREMENTS
from bench.report import failures, report
from bench.session import Figures, Session
from bench.targets import SIZE, TARGETS
from bench.workload import MIN_SIZE
from harness import Daemon

SIZES = (512, 1024, 2048, 3072, 6480)
ROWS = (*dict.fromkeys(target.row for target in TARGETS), "overlap", "rivals", "rates", "memory")
MAX_SIZE = 11585  # the daemon's default limit of 256 MiB
HANG_S = 20  # plus ten timed windows
LONG_HANG_S = 120  # for a million frames, and for many windows
LONG_JOBS = {"memory", "viewers", "heavy", "shift", "chains", "torch", "stack_cupy"}
LONG_JOBS |= {"ring_gpu", "formulas", "formulas_torch", "jungfrau", "modules_ring", "modules_tcp"}

Job = tuple[str, int]  # a measurement and a size


def plan(rows: list[str], sizes: list[int], backend: str) -> list[Job]:
    """With no rows named, those that the back end is for. The targets' jobs come first."""
    chosen = [
        target
        for target in TARGETS
        if target.row in rows or (not rows and (backend == "cuda" or not target.needs_gpu))
    ]
    first = {(it.measurement, it.size) for each in chosen for it in (each.figure, each.against)}
    if ("torch", SIZE) in first:
        first.add(("chains", SIZE))
    jobs = set(first)
    if "overlap" in rows or (not rows and backend == "cuda"):
        chains, arrangements = targets.OVERLAP_CHAINS, targets.ARRANGEMENTS
        jobs |= {(f"{chain}_{each}", SIZE) for chain in chains for each in arrangements}
    if any(name.startswith("balanced") for name, _ in jobs):
        needed = {("copies", SIZE), ("kernels", SIZE), ("balance", SIZE)}
        first, jobs = first | needed, jobs | needed
    if "rivals" in rows or not rows:
        jobs |= {(name, SIZE) for name in targets.RIVALS}
    if not rows and not eiger.is_available():
        jobs -= {(name, SIZE) for name in measurements.NEED_RECORDINGS}
    if "rates" in rows or not rows:
        jobs |= {(name, size) for name in targets.RATES for size in sizes}
        # A copying producer runs at the speed of memcpy, which one size is enough to show.
        shown = SIZE if SIZE in sizes else sizes[0]
        jobs -= {("ring_copying", size) for size in sizes if size != shown}

    def urgency(job: Job) -> tuple[bool, bool, int, int]:
        return job[1] != SIZE, job not in first, job[1], list(MEASUREMENTS).index(job[0])

    possible = [
        (name, size)
        for name, size in jobs
        if size in (*sizes, targets.PANEL)
        and (backend == "cuda" or name not in measurements.ONLY_ON_GPU)
    ]
    memory = [("memory", measurements.MEMORY_SIZE)] if "memory" in rows or not rows else []
    return memory + sorted(possible, key=urgency)


class HangError(Exception):
    """No TimeoutError, which code on the way might catch as one of its own."""


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise HangError(f"given up after {seconds:.0f} s")

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def await_compilers(session: Session, deadline: float) -> None:
    """Nothing is timed beside a compiler. One that fails is reported by its own measurement."""
    for name, peer in session.peers.items():
        try:
            with time_limit(max(deadline - time.monotonic(), 0.1)):
                peer.await_ready()
        except HangError:
            session.too_slow.add(name)
            peer.abandon()
        except RuntimeError:
            peer.abandon()


def measure(session: Session, name: str, size: int) -> Figures:
    start = time.monotonic()
    try:
        with time_limit(LONG_HANG_S if name in LONG_JOBS else HANG_S + 10 * session.seconds):
            figures = MEASUREMENTS[name](session, size)
    except Exception as error:
        details = [str(error), *getattr(error, "__notes__", []), session.forget_daemons()]
        figures = {"error": "\n".join(filter(None, details))}
    return {**figures, "took_s": round(time.monotonic() - start, 2)}


def describe_machine(backend: str) -> dict[str, Any]:
    with Daemon(backend=backend) as daemon:
        status = daemon.control.status()
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        **{key: status[key] for key in ("version", "backend", "device")},
        "processor": model[1] if model else os.uname().machine,
        "cores": len(os.sched_getaffinity(0)),
    }


def benchmark(options: argparse.Namespace) -> dict[str, Any]:
    start = time.monotonic()
    machine = describe_machine(options.backend)
    backend = machine["backend"]
    jobs = plan(options.rows, options.sizes, backend)
    if not jobs:
        raise ValueError(f"those rows have nothing to measure at those sizes on {backend}")

    with Session(backend, options.seconds, options.seed, options.chains) as session:
        run = {"machine": machine, "window_s": options.seconds, "results": session.results}
        measurements.start_compiling(session, {name for name, _ in jobs})
        for done, (name, size) in enumerate(jobs, 1):
            if name != "memory":
                await_compilers(session, start + options.compile_limit)
            figures = measure(session, name, size)
            session.results.setdefault(name, {})[str(size)] = figures
            run["targets"] = [target.judge(session.results, backend) for target in TARGETS]
            run["seconds"] = seconds = time.monotonic() - start
            run["left_out"] = [f"{name} at {size}" for name, size in jobs[done:]]
            options.json.write_text(json.dumps(run, indent=1) + "\n")
            outcome = "FAILED" if "error" in figures else "done"
            print(
                f"[{done}/{len(jobs)}, {seconds:.0f} s] {name} at {size}: {outcome}",
                file=sys.stderr,
            )
            if seconds > options.limit:
                break
    return run


def row_list(text: str) -> list[str]:
    """An aim's number stands for its row."""
    aims = {str(target.number): target.row for target in TARGETS if target.number}
    rows = [aims.get(word, word) for word in text.split(",")]
    if not set(rows) <= set(ROWS):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of {', '.join([*ROWS, *aims])}")
    return rows


def chain_count(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def size_list(text: str) -> list[int]:
    if not all(word.isdigit() and MIN_SIZE <= int(word) <= MAX_SIZE for word in text.split(",")):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a list of sides from {MIN_SIZE} to {MAX_SIZE}"
        )
    return [int(word) for word in text.split(",")]


def duration(text: str) -> float:
    if not float(text) > 0:
        raise ValueError
    return float(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add(
        "--rows",
        type=row_list,
        default=[],
        help=f"some of {','.join(ROWS)}, or aims' numbers (all)",
    )
    add("--seed", type=int, default=0, help="from which the chains are drawn (%(default)s)")
    add("--chains", type=chain_count, default=12, help="how many are drawn (%(default)s)")
    add(
        "--compile-limit",
        type=duration,
        default=100,
        help="leave out a chain that PyTorch has not compiled after so many seconds (%(default)s)",
    )
    add("--sizes", type=size_list, default=SIZES, help="sides of the frames (%(default)s)")
    add("--backend", choices=("auto", "cuda", "cpu"), default="auto")
    add("--seconds", type=duration, default=0.5, help="of each timed window (%(default)s)")
    add(
        "--limit",
        type=duration,
        default=300,
        help="start nothing after so many seconds (%(default)s)",
    )
    add("--json", type=Path, default=Path("bench.json"), help="the run's figures (%(default)s)")
    add("--plot", type=Path, metavar="PICTURE", help="measure nothing; draw the run in --json")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if options.plot:
            from bench.plot import draw  # matplotlib takes a second to load

            run = json.loads(options.json.read_text())
            draw(run, options.plot)
        else:
            run = benchmark(options)
    except (OSError, RuntimeError, ValueError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    print(report(run))
    return 1 if failures(run["results"]) else 0


if __name__ == "__main__":
    sys.exit(main())
