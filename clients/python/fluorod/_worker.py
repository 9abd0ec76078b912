"""The one daemon of a Dask worker."""

import contextlib
import errno
import glob
import itertools
import os
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from fluorod._errors import ControlError
from fluorod._jobs import Job
from fluorod._private_daemon import PrivateDaemon

_IDLE_S = 5.0  # after which a daemon goes that no worker's end would take along

T = TypeVar("T")


def visible_gpus() -> list[str]:
    """Their names on this host, in the order in which the daemon numbers them."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in map(str.strip, listed.split(",")) if name]
    return [str(number) for number, _ in enumerate(glob.glob("/dev/nvidia[0-9]*"))]


def claim_gpu(names: list[str], claim: socket.socket) -> int:
    """Returns the index of the first that the fewest workers have. A claim is a socket's abstract
    name, on which nobody listens: the kernel frees it when its worker dies."""
    for sharers in itertools.count():
        for index, name in enumerate(names):
            try:
                claim.bind(f"\0fluorod-gpu-{name[:64]}-{sharers}")
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
            else:
                return index
    raise AssertionError


class _Keeper:
    """Lends its daemon to one task at a time, so the worker's other threads read ahead."""

    def __init__(self, threads: int | None) -> None:
        """`threads` is a worker's share of its host's cores, and None outside a worker."""
        self._threads = threads
        self._lock = threading.Lock()
        self._held = contextlib.ExitStack()  # the daemon and its claim
        self._daemon: PrivateDaemon | None = None
        self._job: Job | None = None  # that the daemon is set up for
        self._idle: threading.Timer | None = None
        self._is_closed = False

    def _release(self) -> None:
        self._daemon = self._job = None
        self._held.close()

    def _start(self, job: Job) -> PrivateDaemon:
        self._release()
        means: dict[str, Any] = {"threads": self._threads and min(self._threads, 256)}
        if (gpus := visible_gpus()) and job.flags.get("device") is None:
            means["device"] = claim_gpu(
                gpus, self._held.enter_context(socket.socket(socket.AF_UNIX))
            )
        given = {key: value for key, value in job.flags.items() if value is not None}
        self._daemon = PrivateDaemon({**means, **given, "chain": ""})
        self._held.callback(self._daemon.close)
        return self._daemon

    def _set_up(self, job: Job) -> PrivateDaemon:
        daemon, old = self._daemon, self._job
        if daemon and old and old.key == job.key:
            return daemon
        if not (daemon and old and old.flags == job.flags) or (
            old.calibration and not job.calibration
        ):
            daemon = self._start(job)
        self._job = None
        if job.calibration:
            daemon.control.chain("")
            daemon.use_set(job.calibration)
        daemon.control.chain(job.chain)
        daemon.take_warnings()  # on the settings, which have been given where the job was planned
        self._job = job
        return daemon

    def run(self, job: Job, work: Callable[[PrivateDaemon], T]) -> T:
        with self._lock:
            try:
                try:
                    return work(self._set_up(job))
                except ControlError:  # as when the daemon has died; a refusal will come again
                    self._release()
                    return work(self._set_up(job))
            finally:
                self._rest()

    def _rest(self) -> None:
        if self._is_closed:
            self._release()
        elif self._threads is None:
            if self._idle:
                self._idle.cancel()
            self._idle = threading.Timer(_IDLE_S, self._release_if_idle)
            self._idle.daemon = True
            self._idle.start()

    def _release_if_idle(self) -> None:
        if self._lock.acquire(blocking=False):
            try:
                self._release()
            finally:
                self._lock.release()

    def close(self) -> None:
        """The worker calls it. A task that is still running does the rest."""
        self._is_closed = True
        self._release_if_idle()


_lock = threading.Lock()
_keepers: dict[int, _Keeper] = {}  # of the schedulers without workers, by process


def current_worker() -> Any:
    with contextlib.suppress(KeyError, ValueError):
        return sys.modules["distributed"].get_worker()
    return None


def with_daemon(job: Job, work: Callable[[PrivateDaemon], T]) -> T:
    """`work` may be called twice."""
    with _lock:
        if not (worker := current_worker()):
            keeper = _keepers.setdefault(os.getpid(), _Keeper(None))
        elif not (keeper := worker.extensions.get("fluorod")):
            keeper = _Keeper(worker.state.nthreads)
            # A new dict, since the worker's own thread goes through the old one.
            worker.extensions = {**worker.extensions, "fluorod": keeper}
    return keeper.run(job, work)
