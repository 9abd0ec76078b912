"""Frames into a daemon's ring and results out of it, for a caller that has the daemon to itself."""

import contextlib
import select
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from fluorod._errors import DeliveryError
from fluorod._interrupts import uninterrupted
from fluorod._message import End, Frame, Header, Pixels
from fluorod._receiver import Receiver
from fluorod._sender import Sender

_READER_CELLS = 8
_TAKEN_AHEAD = 4  # few enough for the receiver to lend them all, instead of copying
_LEAST_HANDED_OVER_BYTES = 256 << 10  # less is taken sooner than a thread wakes
_POLL_MS = 200  # nothing that is polled tells of room in a full socket


class Exchange:
    """The caller's thread does all the waiting. Each result goes to `take`, in order, and a large
    one on another thread, so that copying frames in overlaps with copying results out. Its pixels
    last only for that call.

    A frame that gives no result raises DeliveryError. After any exception it can only be closed.
    """

    def __init__(self, ring: str) -> None:
        self.take: Callable[[Frame], None] = lambda _: None
        self._receiver = Receiver(f"{ring},queue={_READER_CELLS}", lossless=True)
        self._sender = Sender(ring, timeout=0)
        self._taker = ThreadPoolExecutor(1, "fluorod-take")
        self._taking: deque[Future[None]] = deque()
        self._last_end: End | None = None
        self._ends_due = 0
        self.is_in_series = False

    def _next_message(self) -> Frame | End | None:
        try:
            return self._receiver.receive(0, ends=True)
        except TimeoutError:
            return None

    def _await_taker(self, left: int) -> None:
        while len(self._taking) > left or (self._taking and self._taking[0].done()):
            self._taking.popleft().result()

    def _check_rejections(self, wait: bool) -> None:
        if rejections := self._sender.rejections(wait):
            raise DeliveryError(str(rejections[0]))

    def _hand_over(self, result: Frame) -> None:
        with result:  # in a finalizer, giving the cell back would swallow a Ctrl-C
            self.take(result)

    def _take_results(self) -> None:
        while message := self._next_message():
            if isinstance(message, End):
                self._last_end, self._ends_due = message, self._ends_due - 1
            elif self._taking or message.pixels.nbytes >= _LEAST_HANDED_OVER_BYTES:
                self._taking.append(self._taker.submit(self._hand_over, message))
            else:
                self._hand_over(message)
            self._await_taker(_TAKEN_AHEAD)

    def _wait(self) -> None:
        poller = select.poll()
        for each in self._sender, self._receiver:
            poller.register(each, select.POLLIN)
        poller.poll(_POLL_MS)
        self._check_rejections(wait=False)
        self._take_results()

    def _persist(self, attempt: Callable[[], object]) -> None:
        """The daemon has room for a frame only as long as its results are taken."""
        while True:
            # It does not wait, but may attach, and must not leave that to a traceback.
            with uninterrupted(), contextlib.suppress(TimeoutError):
                attempt()
                return
            self._wait()

    def send(self, pixels: Pixels, header: Header) -> None:
        self.is_in_series = True
        self._persist(lambda: self._sender.send(pixels, **header))
        self._check_rejections(wait=False)
        self._take_results()

    def end(self) -> None:
        if self.is_in_series:
            self._persist(self._sender.end)
            self._ends_due += 1
            self.is_in_series = False

    def settle(self) -> None:
        """Returns when all results of what was sent have been taken."""
        self._persist(lambda: self._check_rejections(wait=True))
        self._take_results()
        while self._ends_due > 0:
            self._wait()
        self._await_taker(0)

    def discard_leftovers(self) -> None:
        """Of an exchange that was cut short, and whose producer the daemon has seen off."""
        marker = uuid.uuid4().hex
        self._persist(lambda: self._sender.end(marker))
        while not (self._last_end and self._last_end.header.get("series") == marker):
            self._wait()
        self._ends_due = 0

    def close(self) -> None:
        with contextlib.suppress(OSError, DeliveryError), self._receiver, self._sender:
            self._taker.shutdown(cancel_futures=True)
            if self.is_in_series:
                self._sender.end()
