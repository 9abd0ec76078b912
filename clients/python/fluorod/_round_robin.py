"""Deals frames out to several daemons, as one PUSH socket would, but gives each the end."""

from fluorod._deadline import Deadline
from fluorod._message import Pixels
from fluorod._sockets import SocketWriter

_LOOK_MS = 50  # between looks at whether an awaited daemon has left


class RoundRobin:
    def __init__(self, writers: list[SocketWriter]) -> None:
        self._writers = writers
        self._turn = 0

    def send(self, header: bytes, pixels: Pixels | None, deadline: Deadline) -> None:
        """To the next daemon that is there and has room."""
        self._deal(header, pixels, deadline)

    def _deal(self, header: bytes, pixels: Pixels | None, deadline: Deadline) -> SocketWriter:
        while True:
            for _ in self._writers:
                writer = self._writers[self._turn]
                self._turn = (self._turn + 1) % len(self._writers)
                if writer.offer(header, pixels):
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
        broken = [each for each in self._writers if each.broke_since_fed()]
        first = self._deal(event, None, deadline)
        left = [each for each in self._writers if each is not first]
        while True:
            left = [each for each in left if not each.offer(event, None) and each.fed]
            if deadline.left == 0 or all(each.peer_has_left() for each in left):
                for each in self._writers:
                    each.fed = False
                return [each.name for each in self._writers if each in broken + left]
            SocketWriter.await_room(left, _LOOK_MS)
