"""The processes and files that measurements share, each made when it is first needed."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from bench.targets import Results
from bench.workload import Workload
from harness import Daemon, find_program, launch, private_endpoint, repeated, wait_until
from reference import REFERENCE_CHAIN

Figures = dict[str, Any]
ROOT = Path(__file__).resolve().parents[2]


class Child:
    """A process that reports in lines. What it logs is quoted if it fails."""

    def __init__(self, command: Sequence[object], cpus: Collection[int] = ()) -> None:
        paths = [ROOT / "tests", ROOT / "clients/python", os.environ.get("PYTHONPATH")]
        environment = {**os.environ, "PYTHONPATH": ":".join(str(each) for each in paths if each)}
        # A pool of compilers would take longer to start than a handful of kernels to compile.
        environment.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        self._ready = False
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self.process = launch(command, cpus, env=environment, **pipes)

    def _failure(self) -> RuntimeError:
        status = self.process.wait()
        self._log.seek(0)
        return RuntimeError(f"exit status {status}: {self._log.read()[-1500:].strip()}")

    def await_ready(self) -> None:
        assert self.process.stdout
        if not (self._ready or "ready\n" in self.process.stdout) or self.process.poll() is not None:
            raise self._failure()
        self._ready = True

    def figures(self) -> Figures:
        """Lets it run to its end, and returns the JSON of its last line."""
        output, _ = self.process.communicate("go\n")
        if self.process.returncode:
            raise self._failure()
        return dict(json.loads(output.splitlines()[-1]))

    def abandon(self) -> None:
        """Ends it, and keeps its log."""
        self.process.kill()
        self.process.wait()

    def kill(self) -> None:
        self.abandon()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class Server(Child):
    """A relay or a peer between two TCP sockets, whose addresses end its command."""

    def __init__(self, command: Sequence[object], cpus: Collection[int] = ()) -> None:
        source, destination = (private_endpoint("tcp", ROOT) for _ in range(2))
        self.inputs, self.outputs = [source], [f"{destination},push"]
        super().__init__([*command, source, destination], cpus)


def queue_for(size: int) -> int:
    """Messages that the driver and the relay hold for each connection: about 32 MiB."""
    return min(max(2**24 // size**2, 2), 32)


def peer_command(library: str, *arguments: object) -> list[object]:
    return [sys.executable, "-m", f"bench.peers.with_{library}", *arguments]


class Session:
    def __init__(self, backend: str, seconds: float, seed: int = 0, chain_count: int = 8) -> None:
        self.backend = backend
        self.seed, self.chain_count = seed, chain_count  # of the drawn chains
        self.seconds = seconds  # of each timed window
        self.results: Results = {}
        self.peers: dict[str, Child] = {}  # started early, since they compile
        self.too_slow: set[str] = set()  # those of them that did not get ready in time
        self._cleanup = contextlib.ExitStack()
        self.folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        self._workloads: dict[int, Workload] = {}
        self._daemons: dict[str, Daemon] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for peer in self.peers.values():
            peer.kill()
        self.forget_daemons()
        self._cleanup.close()

    def forget_daemons(self) -> str:
        """Kills them, since after a failure they may hold frames. Returns their last words."""
        logs = [daemon.log()[-400:] for daemon in self._daemons.values()]
        while self._daemons:
            self._daemons.popitem()[1].kill()
        return "".join(logs)

    def workload(self, size: int) -> Workload:
        if size not in self._workloads:
            workload = Workload(size)
            with (self.folder / f"{size}.raw").open("wb") as file:
                for frame in workload.frames():
                    frame.tofile(file)
            self._workloads[size] = workload
        return self._workloads[size]

    def workload_flags(self, size: int) -> list[object]:
        """Those that make fluorod-bench-core take the workload."""
        flags: list[object] = ["--frames", self.folder / f"{size}.raw"]
        for name, image in self.workload(size).references().items():
            np.save(path := self.folder / f"{size}-{name}.npy", image)
            flags += [f"--{name}", path]
        return flags

    def new_daemon(self, *flags: object, **options: Any) -> Daemon:
        flags = ("--chain", REFERENCE_CHAIN, "--output-type", "uint16", *flags)
        return Daemon(*flags, **{"backend": self.backend, **options})

    def shared_daemon(self, name: str, **options: Any) -> Daemon:
        if name not in self._daemons:
            self._daemons[name] = self.new_daemon(**options)
        return self._daemons[name]

    def calibrate(self, daemon: Daemon, size: int) -> Daemon:
        if daemon.control.status()["calibration"]["shape"] != [size, size]:
            # With no chain, the references are not prepared anew after each one.
            daemon.control.chain("")
            daemon.control.unload("all")
            for name, image in self.workload(size).references().items():
                daemon.control.load(name, image)
            daemon.control.chain(REFERENCE_CHAIN)
            wait_until(lambda: not (daemon.control.status()["kernels"] or {}).get("compiling"))
        return daemon

    def start_core(
        self, what: str, size: int, *flags: object, backend: str = "", windows: float = 1
    ) -> Child:
        command = [find_program("fluorod-bench-core"), what, "--backend", backend or self.backend]
        return Child([*command, "--size", size, "--seconds", windows * self.seconds, *flags])

    def core(self, what: str, size: int, *flags: object, **options: Any) -> Figures:
        with self.start_core(what, size, *flags, **options) as child:
            return child.figures()

    def kernels(self, size: int, runs: Sequence[Sequence[object]]) -> list[float]:
        """The microseconds for each list of flags. All get ready at once, and are timed in turn."""
        with contextlib.ExitStack() as stack:
            children = [
                stack.enter_context(self.start_core("kernels", size, *run, "--wait", windows=1 / 3))
                for run in runs
            ]
            for child in children:
                child.await_ready()
            return [child.figures()["kernel_us"] for child in children]

    def start_load(
        self,
        inputs: Sequence[str],
        outputs: Sequence[str],
        size: int,
        *flags: object,
        cpus: Collection[int] = (),
    ) -> Child:
        self.workload(size)
        command: list[object] = [find_program("fluorod-bench-load"), "--size", size]
        command += ["--frames", self.folder / f"{size}.raw", "--last", self.folder / "last.raw"]
        queue = "" if inputs[0].startswith("ring:") else f",queue={queue_for(size)}"
        command += repeated("--input", [each + queue for each in inputs])
        command += repeated("--output", [each + queue for each in outputs])
        return Child([*command, "--seconds", self.seconds, *flags], cpus)

    def finish_load(self, load: Child, size: int, *, filtered: bool = True) -> Figures:
        """The driver has checked the stamps of every result; this checks all of the last one."""
        with load:
            figures = load.figures()
        last = np.fromfile(self.folder / "last.raw", np.uint16).reshape(size, size)
        self.workload(size).check(last, figures.pop("history"), filtered=filtered)
        return figures
