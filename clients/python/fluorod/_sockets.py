"""Frames and requests over ZeroMQ."""

import contextlib
import math
import time
import weakref
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import zmq
from zmq.utils.monitor import recv_monitor_message

from fluorod._deadline import Deadline
from fluorod._endpoint import Endpoint, reachable
from fluorod._errors import DeliveryError
from fluorod._handshake import HANDSHAKE_EVENTS, Handshake
from fluorod._message import End, Frame, Header, Pixels, decode, decode_event, decode_pixels, packed
from fluorod._subscription import LosslessSubscription

Context: TypeAlias = "zmq.Context[zmq.Socket[bytes]]"
Socket: TypeAlias = "zmq.Socket[bytes]"

# In messages. ZeroMQ's own default of 1000 would be gigabytes.
_SEND_QUEUE = 16
_RECEIVE_QUEUE = 64
_HANDSHAKE_S = 1.0
# A subscription follows the handshake, and nothing tells when it has arrived.
_SUBSCRIPTION_S = 0.05
_PADDING_BYTES = 1 << 20
# For the I/O thread to notice a peer that has just left. Padding for it would look like a loss.
_HANG_UP_MS = 10
_CHECK_S = 0.1  # how often a sender that waits looks for a refusal


def _until_check_ms(deadline: Deadline) -> int:
    return math.ceil(min(deadline.left, _CHECK_S) * 1000)


# A reader sends nothing, so only probes tell it that the daemon gave the connection up while the
# network was cut. The system's own first probe comes after two hours.
_PROBE_S, _PROBES = 5, 5


def attach(socket: Socket, address: str, bind: bool = False) -> None:
    path = Path(address.removeprefix("ipc://"))
    if bind and address.startswith("ipc://") and path.exists() and not path.is_socket():
        # libzmq would remove it.
        raise ConnectionError(f"cannot listen on {address}: it exists and is not a socket")
    socket.setsockopt(zmq.IPV6, address.startswith("tcp://["))
    socket.setsockopt(zmq.TCP_KEEPALIVE, 1)
    socket.setsockopt(zmq.TCP_KEEPALIVE_IDLE, _PROBE_S)
    socket.setsockopt(zmq.TCP_KEEPALIVE_INTVL, _PROBE_S)
    socket.setsockopt(zmq.TCP_KEEPALIVE_CNT, _PROBES)
    try:
        if bind:
            socket.bind(address)
        else:
            socket.connect(reachable(address))
    except zmq.ZMQError as error:
        verb = "listen on" if bind else "connect to"
        cause = zmq.strerror(error.errno or 0)
        raise ConnectionError(f"cannot {verb} {address}: {cause}") from None


def _close_all(context: Context, sockets: list[Socket]) -> None:
    """The first is the one that is monitored. It may be called again if it was interrupted."""
    if sockets and not sockets[0].closed:
        sockets[0].monitor(None, 0)
    for socket in sockets:
        socket.close(0)
    context.term()


class _Connection:
    """A socket with an I/O thread of its own, and a monitor of handshakes and `events`."""

    def __init__(self, endpoint: Endpoint, kind: int, queue: int, events: int) -> None:
        self.endpoint = endpoint
        self.last_event: int | None = None
        self.disconnects = 0
        self._context: Context = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        # For one that Ctrl-C keeps from being closed. If its context and sockets were collected
        # as garbage together, the context would wait for them for ever.
        self._sockets: list[Socket] = []
        self._finalizer = weakref.finalize(self, _close_all, self._context, self._sockets)
        self._finalizer.atexit = False
        self.socket = self._new_socket(kind)
        self.socket.set_hwm(endpoint.queue or queue)
        if kind == zmq.SUB:
            self.socket.setsockopt(zmq.SUBSCRIBE, b"")
        self.lossless_subscription = LosslessSubscription(self.socket) if kind == zmq.XSUB else None
        if kind == zmq.XPUB:
            self.socket.setsockopt(zmq.XPUB_NODROP, 1)
        if kind == zmq.REQ:  # a daemon that hangs up owes no reply
            self.socket.setsockopt(zmq.REQ_RELAXED, 1)
        if kind == zmq.PUSH and endpoint.share:  # nothing is queued for a host that is not there
            self.socket.setsockopt(zmq.IMMEDIATE, 1)

        self.monitor = self._open_monitor(events)
        try:
            self.handshake = Handshake(endpoint, self.socket)
            attach(self.socket, endpoint.address, endpoint.we_bind)
        except (OSError, ValueError):
            self.close()
            raise

    def _new_socket(self, kind: int) -> Socket:
        self._sockets.append(self._context.socket(kind))
        return self._sockets[-1]

    def _open_monitor(self, events: int) -> Socket:
        address = f"inproc://monitor-{int(events)}"
        monitor = self._new_socket(zmq.PAIR)
        monitor.set_hwm(0)  # a full monitor would block the I/O thread
        monitor.connect(address)
        self.socket.monitor(address, events | HANDSHAKE_EVENTS | zmq.EVENT_MONITOR_STOPPED)
        return monitor

    def ignore_retries(self) -> None:
        narrower = self._open_monitor(zmq.EVENT_DISCONNECTED)
        self.catch_up()
        self.monitor.close()
        self.monitor = narrower

    def next_event(self, timeout_ms: int) -> int | None:
        if not self.monitor.poll(timeout_ms):
            return None
        message = recv_monitor_message(self.monitor)
        self.last_event = int(message["event"])
        self.disconnects += self.last_event == zmq.EVENT_DISCONNECTED
        self.handshake.note(self.last_event, message["value"])
        return self.last_event

    def catch_up(self) -> None:
        while self.next_event(0):
            pass

    def check(self) -> None:
        """Raises PermissionError if the daemon has refused us."""
        self.catch_up()
        self.handshake.check()

    def await_message(self, deadline: Deadline) -> bool:
        while not self.socket.poll(_until_check_ms(deadline)):
            self.check()
            if deadline.left == 0:
                return False
        return True

    def linger(self, deadline: Deadline) -> None:
        """Closes the socket, and returns when its queue has left or been discarded.

        A refusal empties the queue just as sending does, and may come meanwhile. The monitor lasts
        as long as that, and must be read to the end: an event without a reader blocks.
        """
        self.check()
        # With a wrong key for the daemon libzmq keeps trying, and a linger cannot be cut short.
        while (
            self.endpoint.key
            and not self.handshake.ever_admitted
            and self.next_event(deadline.left_ms)
        ):
            self.check()
        self.socket.close(deadline.left_ms)
        while self.next_event(-1) != zmq.EVENT_MONITOR_STOPPED:
            pass
        self.check()

    def close(self) -> None:
        _close_all(self._context, self._sockets)
        self._finalizer.detach()


class Requester(_Connection):
    """For one request. It is sent only to a peer that is there, and given up when that leaves.

    ZMQ_IMMEDIATE would see to both, but it discards a reply that is unread when the peer hangs up.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint, zmq.REQ, 1, zmq.EVENT_DISCONNECTED)

    def send(self, parts: Sequence[bytes | memoryview], deadline: Deadline) -> None:
        while self.next_event(deadline.left_ms) != zmq.EVENT_HANDSHAKE_SUCCEEDED:
            self.handshake.check()
            if deadline.left == 0:
                raise ConnectionError(
                    f"no daemon listens on {self.endpoint.address}{self.handshake.explanation()}"
                )
        self.socket.send_multipart(parts)

    def receive(self, deadline: Deadline) -> list[bytes] | None:
        """Returns None if no reply has come in time."""
        poller = zmq.Poller()
        poller.register(self.socket, zmq.POLLIN)
        poller.register(self.monitor, zmq.POLLIN)
        if not poller.poll(deadline.left_ms):
            return None
        if not self.socket.poll(_HANG_UP_MS):
            raise ConnectionError(f"the daemon on {self.endpoint.text} went away without a reply")
        return self.socket.recv_multipart()


class SocketWriter:
    """One connection to an input."""

    def __init__(self, endpoint: Endpoint) -> None:
        kind = zmq.REQ if endpoint.answered else zmq.PUSH if endpoint.lossless else zmq.XPUB
        self._connection = _Connection(endpoint, kind, _SEND_QUEUE, zmq.EVENT_DISCONNECTED)
        self._endpoint = endpoint
        self.name = endpoint.text
        self._used = False
        self._awaits_reply = False
        self._disconnects_at_request = 0
        self._left_unanswered = False  # the last request, by a daemon that hung up
        self.fed = False  # it has been dealt a frame since the last end
        self._disconnects_when_fed = 0

    def acquire(self, shape: tuple[int, int], dtype: np.dtype[Any], _: Deadline) -> Pixels:
        return np.empty(shape, dtype)

    def _take_reply(self, deadline: Deadline) -> bool:
        """Like PUSH, it leaves what became of the frame to the daemon's status."""
        connection = self._connection
        while self._awaits_reply:
            has_left = connection.disconnects != self._disconnects_at_request
            if connection.socket.poll(_HANG_UP_MS if has_left else _until_check_ms(deadline)):
                connection.socket.recv()
                self._awaits_reply = False
            elif has_left:
                self._awaits_reply, self._left_unanswered = False, True
            else:
                connection.check()
                if deadline.left == 0:
                    return False
        return True

    def check(self) -> None:
        """Raises PermissionError if the daemon has refused us."""
        self._connection.check()

    def explanation(self) -> str:
        """What to add to the sentence of a timeout."""
        return self._connection.handshake.explanation()

    def _send_first_part(self, part: bytes, flags: int, deadline: Deadline) -> None:
        """Only that can meet a full queue."""
        if self._connection.last_event != zmq.EVENT_HANDSHAKE_SUCCEEDED:
            self.check()
        while True:
            self._connection.socket.setsockopt(zmq.SNDTIMEO, _until_check_ms(deadline))
            try:
                self._connection.socket.send(part, flags)
                return
            except zmq.Again:
                self.check()
                if deadline.left == 0:
                    raise

    def send(self, header: bytes, pixels: Pixels | None, deadline: Deadline) -> None:
        connection = self._connection
        data = None if pixels is None else packed(pixels).data
        try:
            if not self._take_reply(deadline):
                raise zmq.Again
            # What is published before the daemon has subscribed would vanish.
            if not (self._used or self._endpoint.lossless or connection.await_message(deadline)):
                raise zmq.Again
            if self._endpoint.answered:
                self.check()
                self._disconnects_at_request = connection.disconnects
            self._send_first_part(header, 0 if data is None else zmq.SNDMORE, deadline)
            if data is not None:
                connection.socket.send(data)
        except zmq.Again:
            self.check()
            raise TimeoutError(
                f"{self._endpoint.text} took nothing for {deadline.timeout:g} s: the daemon is "
                f"not there, or it waits for a reader{self.explanation()}"
            ) from None
        self._used = True
        self._awaits_reply, self._left_unanswered = self._endpoint.answered, False

    def offer(self, header: bytes, pixels: Pixels | None) -> bool:
        """Sends if the daemon is there and has room."""
        if not self.fed:
            self.check()
            self._disconnects_when_fed = self._connection.disconnects
        try:
            self.send(header, pixels, Deadline(0))
        except TimeoutError:
            return False
        self.fed |= pixels is not None
        return True

    def broke_since_fed(self) -> bool:
        """ZeroMQ has then discarded what it had queued, even if the daemon is back."""
        self._connection.catch_up()
        return self.fed and self._connection.disconnects != self._disconnects_when_fed

    @staticmethod
    def await_room(writers: "Collection[SocketWriter]", timeout_ms: int) -> None:
        """In any of them. May return early, as it does for news of a refusal."""
        items = [(each._connection.socket, zmq.POLLOUT) for each in writers]
        items += [(each._connection.monitor, zmq.POLLIN) for each in writers]
        zmq.zmq_poll(items, timeout_ms)

    def peer_has_left(self) -> bool:
        while self._connection.next_event(_HANG_UP_MS):
            pass
        return self._connection.last_event == zmq.EVENT_DISCONNECTED

    def _flush(self, deadline: Deadline) -> bool:
        """Returns whether everything has left.

        Messages are discarded for a refusal, when the linger runs out, and with their connection
        if the socket keeps no queue for a daemon that is away.
        """
        endpoint, connection = self._endpoint, self._connection
        self._take_reply(deadline)
        in_doubt = self.broke_since_fed() or self._left_unanswered
        has_peer = not endpoint.answered and not self.peer_has_left()
        disconnects = connection.disconnects
        if has_peer and endpoint.address.startswith("ipc://"):
            with contextlib.suppress(TimeoutError):
                padding = np.zeros(_PADDING_BYTES, np.uint8)
                self.send(b'{"event":"padding"}', padding, deadline)
        connection.linger(deadline)
        if has_peer and (endpoint.share or endpoint.we_bind):
            in_doubt |= connection.disconnects != disconnects
        return not in_doubt and deadline.left >= 0.002

    def close(self, deadline: Deadline) -> None:
        # Even an empty queue takes a moment to close, which must not look like a timeout.
        deadline = Deadline(max(deadline.left, 0.25))
        try:
            is_flushed = not self._used or self._flush(deadline)
        except PermissionError as error:
            raise DeliveryError(f"frames were not delivered: {error}") from None
        finally:
            self._connection.close()

        if not is_flushed:
            raise DeliveryError(
                f"{self._endpoint.text} had not taken everything when the sender was closed: "
                f"the last frames may be lost{self.explanation()}"
            )


class SocketReader:
    """One connection to each of several outputs."""

    def __init__(self, endpoints: list[Endpoint], lossless: bool = False) -> None:
        self._connections: list[_Connection] = []
        events, subscriber = zmq.EVENT_CONNECT_RETRIED, zmq.XSUB if lossless else zmq.SUB
        try:
            for endpoint in endpoints:
                kind = (
                    zmq.REP if endpoint.answered else zmq.PULL if endpoint.lossless else subscriber
                )
                self._connections.append(_Connection(endpoint, kind, _RECEIVE_QUEUE, events))
            self._await_handshakes()
        except (OSError, ValueError):
            self.close()
            raise

    def _await_handshakes(self) -> None:
        deadline = Deadline(_HANDSHAKE_S)
        for connection in self._connections:
            event = connection.next_event(deadline.left_ms)
            # Retries would pile up unread for as long as the daemon is away.
            connection.ignore_retries()
            connection.check()
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED and not connection.endpoint.lossless:
                connection.socket.poll(0)  # a socket that binds subscribes only within a call
                time.sleep(_SUBSCRIPTION_S)

    def wait(self, lanes: Collection[int], deadline: Deadline) -> None:
        poller = zmq.Poller()
        for lane in lanes:
            self._connections[lane].handshake.check()
            poller.register(self._connections[lane].socket, zmq.POLLIN)
            poller.register(self._connections[lane].monitor, zmq.POLLIN)
        ready = dict(poller.poll(deadline.left_ms))
        for connection in (self._connections[lane] for lane in lanes):
            if connection.socket not in ready and connection.monitor in ready:
                connection.check()

    def explanation(self) -> str:
        """What to add to the sentence of a timeout. Raises PermissionError after a refusal."""
        for connection in self._connections:
            connection.check()
        return "".join({each.handshake.explanation() for each in self._connections})

    def count_disconnects(self) -> int:
        for connection in self._connections:
            connection.catch_up()
        return sum(connection.disconnects for connection in self._connections)

    def take_header(self, lane: int) -> Header | None:
        try:
            return decode(self._connections[lane].socket.recv_multipart(zmq.DONTWAIT)[0])
        except zmq.Again:
            return None

    def take(self, lane: int) -> Frame | End | None:
        try:
            parts = self._connections[lane].socket.recv_multipart(zmq.DONTWAIT, copy=False)
        except zmq.Again:
            return None
        if self._connections[lane].endpoint.answered:
            self._connections[lane].socket.send(b"OK")
        header = decode(parts[0].bytes)
        if hold := self._connections[lane].lossless_subscription:
            hold.confirm(header)
        if "event" in header:
            return decode_event(header) or self.take(lane)
        if len(parts) != 2:
            raise ValueError(f"a result has {len(parts)} parts, expected a header and pixels")
        data = np.frombuffer(parts[1].buffer.toreadonly(), np.uint8)
        return Frame(header, decode_pixels(header, data))

    def close(self) -> None:
        while self._connections:
            self._connections.pop().close()
