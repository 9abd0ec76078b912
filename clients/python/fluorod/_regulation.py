"""Receiving what the daemon asks of the X-ray generator."""

import weakref

from fluorod._deadline import Deadline
from fluorod._endpoint import parse_regulation
from fluorod._message import Header
from fluorod._sockets import SocketReader


class Regulation:
    """Receives the exposure request for every frame from the daemon's `--regulation` endpoint.

    Read without pause, because a message's `age_us` does not include the time that it has waited
    for its reader. If no message comes, hold the exposure.
    """

    def __init__(self, endpoint: str) -> None:
        self._name = endpoint
        self._reader = SocketReader([parse_regulation(endpoint)])
        self._close = weakref.finalize(self, self._reader.close)

    def receive(self, timeout: float | None = None) -> Header:
        """Returns the next message as a dict, or raises TimeoutError after `timeout` seconds."""
        if not self._close.alive:
            raise ValueError("the reader of requests is closed")
        deadline = Deadline(timeout)
        while (message := self._reader.take_header(0)) is None:
            if deadline.left == 0:
                raise TimeoutError(
                    f"no request came from {self._name} in {deadline.timeout:g} s"
                    + self._reader.explanation()
                )
            self._reader.wait([0], deadline)
        if "request" not in message:
            raise ValueError(f"{self._name} sends no requests: is it the --regulation endpoint?")
        return message

    def close(self) -> None:
        """Disconnects."""
        self._close()

    def __enter__(self) -> "Regulation":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
