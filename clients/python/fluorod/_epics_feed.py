"""Sends the arrays of another server's NTNDArray to the daemon."""

import contextlib
import math
import threading
import time
from typing import Any

from fluorod._deadline import Deadline
from fluorod._endpoint import Endpoint
from fluorod._message import Header, Pixels, encode
from fluorod._ntndarray import identity_of, to_message
from fluorod._ring import RingWriter
from fluorod._sockets import SocketWriter
from fluorod._terminal import say

_LOOK_S = 0.2  # between looks at whether to stop
_LAST_S = 5.0  # for what is still queued then
_REPORT_S = 1.0


class Feed:
    """`run` has a thread of its own. Others may read `figures`."""

    def __init__(self, name: str, endpoint: Endpoint, end_after_s: float | None) -> None:
        self.figures: Header = {"Connected": False, "Sent": 0, "Refused": 0, "LastError": ""}
        self._name, self._endpoint, self._end_after_s = name, endpoint, end_after_s or math.inf
        self._writer = RingWriter(endpoint) if endpoint.ring else SocketWriter(endpoint)
        self._in_series = 0  # frames
        self._number: int | None = None  # of the last frame that was sent
        self._skipped = 0  # numbers, since the last end
        self._began_with_gap = False
        self._last: tuple[int, int, int] | None = None
        self._last_s = self._reported_s = -math.inf

    def _send(self, header: bytes, pixels: Pixels | None, stop: threading.Event) -> None:
        """While the daemon is full or away, the arrays queue up in their server."""
        while not stop.is_set():
            with contextlib.suppress(TimeoutError):
                return self._writer.send(header, pixels, Deadline(_LOOK_S))
        return self._writer.send(header, pixels, Deadline(_LAST_S))

    def _end(self, stop: threading.Event) -> None:
        if self._in_series:
            # The daemon finds the gaps within a series. Of one before it, only this can tell.
            frames = self._in_series + (self._skipped if self._began_with_gap else 0)
            self._send(encode({"event": "end", "frames": frames}), None, stop)
            self._in_series = self._skipped = 0

    def _count(self, number: int) -> None:
        self._skipped += 0 if self._number is None else max(number - self._number - 1, 0)
        if not self._in_series:
            self._began_with_gap = self._skipped > 0
        self._in_series, self._number, self._last_s = self._in_series + 1, number, time.monotonic()

    def _refuse(self, number: int, cause: ValueError) -> None:
        self.figures["Refused"] += 1
        self.figures["LastError"] = f"array {number} of {self._name} is no frame: {cause}"
        if time.monotonic() - self._reported_s >= _REPORT_S:
            self._reported_s = time.monotonic()
            say(f"warning: {self.figures['LastError']} ({self.figures['Refused']} so far)")

    def _take(self, array: Any, stop: threading.Event) -> None:
        try:
            identity, is_empty = identity_of(array), not array["dimension"]
        except KeyError:
            raise ValueError(f"{self._name} is an {array.getID()}, expected an NTNDArray") from None
        # A server begins with the array that it has, even if that was sent before.
        is_known = identity == self._last and not self.figures["Connected"]
        self.figures["Connected"] = True
        if is_known or is_empty or not array.changed("value"):
            return

        # Some servers leave the number at 0, which would begin a series with every frame.
        is_numbered = not self._last or not identity[0] == self._last[0] == 0
        self._last = identity
        try:
            header, pixels = to_message(array, is_numbered, not self._endpoint.ring)
        except ValueError as cause:
            self._refuse(identity[0], cause)
            return
        self._send(header, pixels, stop)
        self._count(identity[0])
        self.figures["Sent"] += 1

    def _follow(self, monitor: Any, has_news: threading.Event, stop: threading.Event) -> None:
        from p4p.client.raw import Disconnected

        while not stop.is_set():
            has_news.clear()
            if (update := monitor.pop()) is None:
                if time.monotonic() - self._last_s >= self._end_after_s:
                    self._end(stop)
                has_news.wait(min(_LOOK_S, self._end_after_s))
            elif isinstance(update, Disconnected):
                if self.figures["Connected"]:
                    say(f"warning: {self._name} has gone; waiting for it")
                self.figures["Connected"] = False
            elif isinstance(update, Exception):
                raise ValueError(f"{self._name}: {update}")
            else:
                self._take(update, stop)

    def run(self, context: Any, queue: int, stop: threading.Event) -> None:
        has_news = threading.Event()
        request = f"record[pipeline=true,queueSize={queue}]field()"
        try:
            with context.monitor(self._name, has_news.set, request) as monitor:
                self._follow(monitor, has_news, stop)
            self._end(stop)
        finally:
            self._writer.close(Deadline(_LAST_S))
