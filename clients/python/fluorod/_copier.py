"""Copying a large frame on several threads, which NumPy allows by freeing the GIL."""

import contextlib
import itertools
import os
import threading
import weakref
from queue import Empty, SimpleQueue

import numpy as np

from fluorod._message import Pixels

# Less is copied in the time that a thread takes to wake and get the GIL.
_LEAST_SHARE_BYTES = 1 << 20
# More of them lose in waiting for the GIL what they gain in copying.
_USUAL_THREADS = 4

# Where to, where from, and who is told of the outcome.
_Share = tuple[Pixels, Pixels, SimpleQueue[BaseException | None]]


def _copy_share(share: _Share | None) -> bool:
    if share is None:
        return False
    to, pixels, outcomes = share
    try:
        np.copyto(to, pixels)
    except BaseException as error:
        outcomes.put(error)
    else:
        outcomes.put(None)
    return True


def _help(shares: SimpleQueue[_Share | None]) -> None:
    # No variable holds a share while it waits, since that would keep the cell from being reused.
    while _copy_share(shares.get()):
        pass
    shares.put(None)  # for the next helper


class Copier:
    """Its threads start with the first large frame, and end when it is dropped."""

    def __init__(self, most_threads: int = _USUAL_THREADS) -> None:
        self._most_threads = most_threads
        self._process = 0  # that has the threads: a forked child needs its own
        self._threads = 1  # with the caller's
        self._shares: SimpleQueue[_Share | None] = SimpleQueue()

    def _start(self) -> None:
        self._process, self._threads, self._shares = os.getpid(), 1, SimpleQueue()
        weakref.finalize(self, self._shares.put, None)
        # Half of the cores are left to the daemon, but even of two both are worth having.
        cores = len(os.sched_getaffinity(0))
        with contextlib.suppress(RuntimeError):  # no more threads are to be had
            while self._threads < min(max(cores // 2, min(cores, 2)), self._most_threads):
                name = "fluorod-copy"
                threading.Thread(target=_help, args=[self._shares], name=name, daemon=True).start()
                self._threads += 1

    def copy(self, to: Pixels, pixels: Pixels) -> None:
        most = min(pixels.nbytes // _LEAST_SHARE_BYTES, len(pixels))
        if most < 2:
            np.copyto(to, pixels)
            return
        if self._process != os.getpid():
            self._start()

        count = min(most, self._threads)
        rows = [len(pixels) * share // count for share in range(count + 1)]
        outcomes: SimpleQueue[BaseException | None] = SimpleQueue()
        for first, end in itertools.pairwise(rows[1:]):
            self._shares.put((to[first:end], pixels[first:end], outcomes))
        np.copyto(to[: rows[1]], pixels[: rows[1]])
        with contextlib.suppress(Empty):  # what no helper has woken for yet
            while _copy_share(self._shares.get_nowait()):
                pass
        for failure in [outcomes.get() for _ in range(count - 1)]:
            if failure:
                raise failure
