"""Receiving results."""

import weakref
from collections.abc import Iterator, Sequence
from typing import Literal, overload

from fluorod._deadline import Deadline
from fluorod._endpoint import parse_endpoints
from fluorod._merge import Merge
from fluorod._message import End, Frame
from fluorod._ring import RingReader
from fluorod._sockets import SocketReader


class Receiver:
    """Receives results from one of the daemon's outputs. For one thread at a time.

    `endpoint` is written as the daemon was given it. A list of the outputs of a group is merged
    by `seq`, and a result that is due is waited for up to `gap_timeout` seconds.
    """

    def __init__(
        self, endpoint: str | Sequence[str] = "tcp://127.0.0.1:5556", *, gap_timeout: float = 0.5
    ) -> None:
        endpoints = parse_endpoints(endpoint, output=True)
        self._name = " or ".join(each.text for each in endpoints)
        self._merge = Merge(len(endpoints), gap_timeout)
        self._reader = RingReader(endpoints[0]) if endpoints[0].ring else SocketReader(endpoints)
        self._close = weakref.finalize(self, self._reader.close)

    @property
    def missed(self) -> int:
        """How many results have passed this receiver by since its first, as `seq` tells."""
        return self._merge.missed

    @overload
    def receive(self, timeout: float | None = None, *, ends: Literal[False] = False) -> Frame: ...

    @overload
    def receive(self, timeout: float | None = None, *, ends: bool) -> Frame | End: ...

    def receive(self, timeout: float | None = None, *, ends: bool = False) -> Frame | End:
        """Returns the next frame, or raises TimeoutError after `timeout` seconds.

        The end of a series is passed over, unless `ends` is true.
        """
        if not self._close.alive:
            raise ValueError("the receiver is closed")
        deadline = Deadline(timeout)
        while True:
            message = self._next(deadline)
            if ends or isinstance(message, Frame):
                return message

    def series(self, timeout: float | None = None) -> Iterator[Frame]:
        """Yields frames up to the end of a series, waiting up to `timeout` seconds for each."""
        while isinstance(message := self.receive(timeout, ends=True), Frame):
            yield message

    def __iter__(self) -> Iterator[Frame]:
        return self.series()

    def _next(self, deadline: Deadline) -> Frame | End:
        while True:
            for lane in self._merge.empty_lanes():
                if message := self._reader.take(lane):
                    self._merge.put(lane, message)
            if message := self._merge.pop():
                return message
            if deadline.left == 0:
                raise TimeoutError(f"no result came from {self._name} in {deadline.timeout:g} s")
            sooner = min(deadline, self._merge.give_up or deadline, key=lambda each: each.left)
            self._reader.wait(self._merge.empty_lanes(), sooner)

    def close(self) -> None:
        """Frames that were received stay valid."""
        self._close()

    def __enter__(self) -> "Receiver":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
