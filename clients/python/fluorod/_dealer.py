"""Deals frames out to several daemons, as one PUSH socket would, but gives each the end."""

from fluorod._deadline import Deadline
from fluorod._message import Pixels
from fluorod._sockets import SocketWriter

_LOOK_MS = 50  # between looks at whether an awaited daemon has left


def _offer(writer: SocketWriter, header: bytes, pixels: Pixels | None) -> bool:
    try:
        writer.send(header, pixels, Deadline(0))
    except TimeoutError:
        return False
    return True


class Dealer:
    def __init__(self, writers: list[SocketWriter]) -> None:
        self._writers = writers
        self._turn = 0
        self._fed: set[SocketWriter] = set()  # since the last end

    def send(self, header: bytes, pixels: Pixels | None, deadline: Deadline) -> None:
        """To the next daemon that is there and has room."""
        self._fed.add(self._deal(header, pixels, deadline))

    def _deal(self, header: bytes, pixels: Pixels | None, deadline: Deadline) -> SocketWriter:
        while True:
            for _ in self._writers:
                writer = self._writers[self._turn]
                self._turn = (self._turn + 1) % len(self._writers)
                if _offer(writer, header, pixels):
                    return writer
            if deadline.left == 0:
                raise TimeoutError(
                    f"{' and '.join(each.name for each in self._writers)} took nothing for "
                    f"{deadline.timeout:g} s: the daemons are not there, or wait for a reader"
                    + "".join({each.explanation() for each in self._writers})
                )
            SocketWriter.await_room(self._writers, deadline.left_ms)

    def announce(self, event: bytes, deadline: Deadline) -> list[str]:
        """Returns the inputs that took frames, and then not this. Only those are waited for, so a
        lost host delays no more than one end."""
        first = self._deal(event, None, deadline)
        left = [each for each in self._writers if each is not first]
        while True:
            left = [each for each in left if not _offer(each, event, None) and each in self._fed]
            if deadline.left == 0 or all(each.peer_has_left() for each in left):
                self._fed.clear()
                return [each.name for each in left]
            SocketWriter.await_room(left, _LOOK_MS)
