"""Plain sockets that deal compressed frames out over several connections, and take results back."""

from collections.abc import Callable, Sequence
from typing import Self

import zmq

from harness import Daemon
from harness.daemon import wait_until

QUEUE = 4  # messages of each connection
MOST_WARM_UPS = 8


def daemon_flags(window: int) -> tuple[object, ...]:
    """For frames that come over several connections. The order has to outlast any stall."""
    return "--reorder", window, "--reorder-ms", 10000, "--slots", 8


def warm_up(daemon: Daemon, run: Callable[[], object]) -> None:
    """Runs until the kernels are compiled and the pools, which stall frames to grow, are grown."""
    run()
    wait_until(lambda: not (daemon.control.status()["kernels"] or {}).get("compiling"))
    pinned = None
    for _ in range(MOST_WARM_UPS):
        run()
        before, pinned = pinned, daemon.control.status()["memory"]["host_bytes"]
        if pinned == before:
            return


class Connections:
    """Each has an I/O thread of its own, as in the daemon, and they take turns."""

    def __init__(self, kind: int, endpoints: Sequence[str]) -> None:
        self._context = zmq.Context(len(endpoints))
        self._sockets = [self._context.socket(kind) for _ in endpoints]
        self.count = 0  # of messages
        for index, (socket, endpoint) in enumerate(zip(self._sockets, endpoints, strict=True)):
            socket.affinity, socket.linger = 1 << index, 0
            socket.sndhwm = socket.rcvhwm = QUEUE
            address, *options = endpoint.split(",")
            (socket.bind if "connect" in options else socket.connect)(address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._context.destroy()

    def _next(self) -> "zmq.Socket[bytes]":
        self.count += 1
        return self._sockets[(self.count - 1) % len(self._sockets)]

    def send(self, first: bytes, *rest: zmq.Frame) -> None:
        """Frames are shared with libzmq, where bytes would be copied or tracked."""
        socket = self._next()
        socket.send(first, zmq.SNDMORE)
        for part in rest[:-1]:
            socket.send(part, zmq.SNDMORE)
        socket.send(rest[-1])

    def receive(self) -> tuple[bytes, zmq.Frame]:
        socket = self._next()
        return socket.recv(), socket.recv(copy=False)
