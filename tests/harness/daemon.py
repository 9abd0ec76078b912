"""A real daemon on private sockets."""

import functools
import itertools
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from fluorod import Control
from harness.programs import find_program, launch, repeated

PATIENCE_S = 30.0  # for what should take a moment; only a failure waits this long
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")

T = TypeVar("T")
_socket_numbers = itertools.count()


def wait_until(observe: Callable[[], T], accept: Callable[[T], object] = bool) -> T:
    """Returns the first observation that is accepted."""
    deadline = time.monotonic() + PATIENCE_S
    while not accept(seen := observe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"after {PATIENCE_S:g} s it is still {seen}")
        time.sleep(0.005)
    return seen


def private_endpoint(pattern: str, folder: Path) -> str:
    """Completes "ipc" or "tcp", with any options after it, to an endpoint that nobody uses.

    One that has an address stays as it is.
    """
    if "://" in pattern:
        return pattern
    transport, comma, options = pattern.partition(",")
    if transport == "ipc":
        return f"ipc://{folder}/{next(_socket_numbers)}{comma}{options}"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        # Connecting leaves the port in TIME_WAIT, where the kernel hands it to nobody else.
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}{comma}{options}"


class Daemon:
    """Leaving the `with` block stops it, and raises unless it exits cleanly."""

    def __init__(
        self,
        *flags: object,
        backend: str = "cpu",
        inputs: Sequence[str] = ("ipc",),
        outputs: Sequence[str] = ("ipc,push",),
        ring: bool = False,
        cpus: Collection[int] = (),
        state_dir: Path | None = None,
        name: str = "fluorod",
        control: tuple[str, str] | None = None,
    ) -> None:
        """`control` is an address as the daemon is given it, and as its client is."""
        program = find_program(name)
        # Not pytest's tmp_path, which is too long for a Unix socket.
        self.folder = Path(tempfile.mkdtemp(prefix="fluorod-"))
        self.inputs = [private_endpoint(each, self.folder) for each in inputs]
        self.outputs = [private_endpoint(each, self.folder) for each in outputs]
        self.ring_path = self.folder / "ring"
        self.ring = f"ring://{self.ring_path}"
        bound, reached = control or [f"ipc://{self.folder}/control"] * 2
        self.control = Control(reached, timeout=PATIENCE_S)

        command = [program, "--backend", backend, "--control", bound, *flags]
        command += ["--state-dir", state_dir or self.folder / "state"]
        command += repeated("--input", self.inputs) + repeated("--output", self.outputs)
        command += ["--ring", self.ring_path] if ring else []
        self._launch = functools.partial(launch, command, cpus, stdin=subprocess.DEVNULL)
        self.start()

    def start(self) -> None:
        """Also anew, on the same endpoints, once it has been stopped."""
        self._stopped = False
        with (self.folder / "log").open("w") as log:
            self.process = self._launch(stdout=log, stderr=log)
        try:
            wait_until(self._is_ready)
        except BaseException:
            self.kill()
            raise

    def _is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"fluorod exited with {self.process.returncode}:\n{self.log()}")
        # A request that was given up half way would count as a refused peer.
        return "ready; control on" in self.log()

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def counts(self) -> dict[str, Any]:
        return dict(self.control.status()["frames"])

    def await_counts(self, **expected: int) -> dict[str, Any]:
        """Returns the first status whose `frames` has these values."""
        return wait_until(self.control.status, lambda s: expected.items() <= s["frames"].items())

    def stop(self, signal_number: int = signal.SIGTERM, exit_status: int = 0) -> None:
        self._stopped = True
        self.process.send_signal(signal_number)
        if self.process.wait(PATIENCE_S) != exit_status or SANITIZER_REPORT.search(self.log()):
            raise RuntimeError(f"fluorod exited with {self.process.returncode}:\n{self.log()}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, failure: BaseException | None, __: object) -> None:
        try:
            if failure:
                failure.add_note(f"fluorod's log:\n{self.log()}")
            elif not self._stopped:
                self.stop()
        finally:
            self.kill()
