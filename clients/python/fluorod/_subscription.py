"""A reader's side of a `pub` output. docs/reference/protocol.md has the exchange."""

import secrets

import zmq

from fluorod._message import End, Frame, Header

# A sender that waits for the same daemon tries every 100 ms, and should not come first.
_RETRY_MS = 10


class LosslessSubscription:
    """Makes the daemon wait for an XSUB socket, for as long as that is connected."""

    def __init__(self, socket: "zmq.Socket[bytes]") -> None:
        self._socket, self._name = socket, secrets.token_hex(8).encode()
        socket.setsockopt(zmq.SNDHWM, 0)  # a receipt that is dropped might be the last
        socket.setsockopt(zmq.RECONNECT_IVL, _RETRY_MS)
        socket.send(b"\1")
        socket.send(b"\1lossless " + self._name)

    def confirm(self, header: Header) -> None:
        if isinstance(ticket := header.get("ticket"), int):
            self._socket.send(b"took %d %s" % (ticket, self._name))


class Ends:
    """Gives a subscriber each end of series once, whether it comes twice or was passed over."""

    def __init__(self) -> None:
        self._next: int | None = None  # the `seq` after the last message
        self._series: str | None = None  # of the last result
        self._is_open = False  # that was a result

    def is_repeated(self, end: End) -> bool:
        results = end.header.get("results", 0)
        is_new = self._next is not None and results + self._is_open > self._next
        return bool(end.header.get("again")) and not is_new

    def missed_before(self, message: Frame | End) -> End | None:
        first_seq = message.header.get("first_seq", -1)
        if not self._is_open or self._next is None or first_seq < self._next:
            return None
        name = {} if self._series is None else {"series": self._series}
        return End({"event": "end", **name, "results": first_seq})

    def note(self, message: Frame | End) -> None:
        self._is_open = isinstance(message, Frame)
        self._series = message.header.get("series")
        place = message.header.get("seq" if self._is_open else "results")
        self._next = place + self._is_open if isinstance(place, int) else None
