"""Receiving results."""

import weakref
from collections.abc import Iterator, Sequence
from typing import Literal, overload

from fluorod._deadline import Deadline
from fluorod._endpoint import parse_endpoints
from fluorod._frame_merge import FrameMerge, Gap
from fluorod._merge import SeqMerge
from fluorod._message import End, Frame
from fluorod._ring import RingReader
from fluorod._sockets import SocketReader
from fluorod._subscription import Ends


class Receiver:
    """Receives results from one of the daemon's outputs. Use it from one thread at a time.

    Given a list of endpoints, it merges [the outputs of a group](#several-connections) by `seq`,
    and [the outputs of several daemons](#several-daemons) by `frame`, unless you choose the
    `order`. It waits up to `gap_timeout` seconds for the result that is next in that order.

    With `lossless`, the daemon waits for this receiver on any kind of output, as long as it is
    connected. Iterating over a receiver is the same as calling `series()`.
    """

    def __init__(
        self,
        endpoint: str | Sequence[str] = "tcp://127.0.0.1:5556",
        *,
        gap_timeout: float = 0.5,
        order: Literal["seq", "frame"] | None = None,
        lossless: bool = False,
    ) -> None:
        endpoints = parse_endpoints(endpoint, output=True, lossless=lossless)
        if order not in (None, "seq", "frame"):
            raise ValueError(f"order is {order!r}, expected 'seq', 'frame' or None")
        of_one_daemon = len(endpoints) == 1 or any(each.grouped for each in endpoints)
        self.order = order or ("seq" if of_one_daemon else "frame")
        self._name = " or ".join(each.text for each in endpoints)
        is_viewer = not lossless and not endpoints[0].lossless
        self._ends = [Ends() for _ in endpoints]
        self._is_viewer = is_viewer
        self._deferred: Frame | End | None = None  # a viewer's, after an end that it had missed
        self._merge: SeqMerge | FrameMerge = SeqMerge(len(endpoints), gap_timeout, is_viewer)
        # An order that was only inferred gives way to this if the first frame has no number.
        self._fallback = None if order else self._merge
        if self.order == "frame":
            self._merge = FrameMerge(len(endpoints), gap_timeout)
        self._reader = (
            RingReader(endpoints[0], lossless)
            if endpoints[0].ring
            else SocketReader(endpoints, lossless)
        )
        self._close = weakref.finalize(self, self._reader.close)

    @property
    def missed(self) -> int:
        """How many results this receiver did not get, judging by the gaps in its order.

        A viewer counts from the start of its first series. Other receivers count from their first
        result.
        """
        return self._merge.missed

    @property
    def late(self) -> int:
        """How many results were delivered after later ones. They do not count as missed."""
        return self._merge.late

    @property
    def lost(self) -> list[Gap]:
        """The latest 4096 gaps among those that `missed` counts. It needs the order `frame`."""
        if isinstance(self._merge, SeqMerge):
            raise ValueError("only a receiver with order='frame' knows which frames are lost")
        return self._merge.lost

    @property
    def restarts(self) -> int:
        """How often the daemon has restarted. The frames lost with it are not in `missed`."""
        return self._merge.restarts

    @property
    def disconnects(self) -> int:
        """How often a connection has broken. Results that were in transit then are lost."""
        return self._reader.count_disconnects() if isinstance(self._reader, SocketReader) else 0

    @overload
    def receive(self, timeout: float | None = None, *, ends: Literal[False] = False) -> Frame: ...

    @overload
    def receive(self, timeout: float | None = None, *, ends: bool) -> Frame | End: ...

    def receive(self, timeout: float | None = None, *, ends: bool = False) -> Frame | End:
        """Returns the next frame, or raises TimeoutError after `timeout` seconds.

        The end of a series is skipped, unless `ends` is true.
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

    def fileno(self) -> int:
        """On the ring, a descriptor to wait for, once `receive` has timed out."""
        if not isinstance(self._reader, RingReader):
            raise ValueError("only a receiver on the ring has a descriptor")
        return self._reader.fileno()

    def _take(self, lane: int) -> Frame | End | None:
        ends = self._ends[lane]
        message, self._deferred = self._deferred or self._reader.take(lane), None
        while isinstance(message, End) and ends.is_repeated(message):
            message = self._reader.take(lane)
        if message and self._is_viewer and (end := ends.missed_before(message)):
            message, self._deferred = end, message
        if message:
            ends.note(message)
        return message

    def _put(self, lane: int, message: Frame | End) -> None:
        if self._fallback and isinstance(message, Frame) and "frame" not in message.header:
            self._merge, self.order = self._fallback, "seq"
        self._fallback = None
        self._merge.put(lane, message)

    def _next(self, deadline: Deadline) -> Frame | End:
        while True:
            for lane in self._merge.empty_lanes():
                if message := self._take(lane):
                    self._put(lane, message)
            empty = self._merge.empty_lanes()
            if message := self._merge.pop():
                return message
            if self._merge.empty_lanes() != empty:
                continue
            if deadline.left == 0:
                why = self._reader.explanation() if isinstance(self._reader, SocketReader) else ""
                raise TimeoutError(
                    f"no result came from {self._name} in {deadline.timeout:g} s{why}"
                )
            sooner = min(deadline, self._merge.give_up or deadline, key=lambda each: each.left)
            self._reader.wait(empty, sooner)

    def close(self) -> None:
        """Disconnects. Frames that were received stay valid."""
        self._close()

    def __enter__(self) -> "Receiver":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
