"""Puts the results of one daemon's connections back in `seq` order, and counts the gaps."""

from fluorod._deadline import Deadline
from fluorod._message import End, Frame

"""reference: python Several connections

This section applies to the C library too.

One TCP connection is limited by one core. To go faster, give the daemon several inputs and a group
of outputs, and give the clients lists of endpoints. Each connection gets its own I/O thread.

```ini
input = tcp://127.0.0.1:5555
input = tcp://127.0.0.1:5557
reorder = 8
output = tcp://127.0.0.1:5556,push,group=a
output = tcp://127.0.0.1:5558,push,group=a
```

A sender uses the inputs in turn, numbers any frames that have no number, and sends the end of a
series on every input.

A receiver merges the outputs by `seq`, and holds one result from each. To merge `pub` outputs it
must be lossless. If a later result is waiting and the next one has not come within the gap timeout,
that one counts as `missed`. If it comes after all, it is delivered then and no longer counts. A
receiver that joins a running daemon may wait for one gap timeout before its first result.
"""


def place_of(message: Frame | End) -> int | None:
    """Returns how many results the daemon made before this message, if it says so."""
    place = message.header.get("results" if isinstance(message, End) else "seq")
    return place if isinstance(place, int) else None


class SeqMerge:
    """Each lane is in order by itself, so holding one message of each is enough."""

    def __init__(self, lanes: int, patience: float, is_viewer: bool = False) -> None:
        """A viewer has also missed what its first series had before it came."""
        self.missed = 0
        self.late = 0
        self.restarts = 0
        self.give_up: Deadline | None = None  # set while a gap is being waited for
        self._patience = Deadline(patience).timeout
        self._lanes = range(lanes)
        self._heads: dict[int, Frame | End] = {}
        self._reached: dict[int, int] = {}  # the least place that each lane can still bring
        self._restarted: set[int] = set()  # lanes whose head is of a daemon that has started since
        self._is_viewer = is_viewer
        self._first = 0
        self._next: int | None = None

    def empty_lanes(self) -> list[int]:
        return [lane for lane in self._lanes if lane not in self._heads]

    def put(self, lane: int, message: Frame | End) -> None:
        self._heads[lane] = message
        place = place_of(message)
        if place is None:
            return
        if place < self._reached.get(lane, 0):
            self._restarted.add(lane)
        self._reached[lane] = place + isinstance(message, Frame)

    def pop(self) -> Frame | End | None:
        """Returns the next message, or None while an earlier one may still come."""
        if not self._heads:
            return None
        lane = min(self._heads, key=self._rank if len(self._heads) > 1 else None)
        if lane in self._restarted:
            self._follow_restart()
        place = place_of(self._heads[lane])
        if (place or 0) > (self._next or 0) and self.empty_lanes():
            self.give_up = self.give_up or Deadline(self._patience)
            if self.give_up.left > 0:
                return None

        self.give_up = None
        message = self._heads.pop(lane)
        if place is not None:
            self._count(place, message)
        return message

    def _rank(self, lane: int) -> tuple[bool, int, bool]:
        head = self._heads[lane]
        return lane in self._restarted, place_of(head) or 0, isinstance(head, Frame)

    def _follow_restart(self) -> None:
        """Once no lane has anything left of the daemon before."""
        self._reached = {lane: self._reached[lane] for lane in self._restarted}
        self._restarted.clear()
        self.restarts += 1
        self._first = self._next = 0

    def _count(self, place: int, message: Frame | End) -> None:
        is_frame = isinstance(message, Frame)
        if self._next is None:
            start = message.header.get("first_seq", place) if self._is_viewer else place
            self._first = self._next = int(start)
        if place >= self._next:
            self.missed += place - self._next
            self._next = place + is_frame
        elif is_frame and place >= self._first and self.missed:  # it came after all
            self.missed -= 1
            self.late += 1
