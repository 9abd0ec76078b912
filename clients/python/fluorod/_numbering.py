"""Finds the gaps in the senders' frame numbers, as the daemon does."""

import bisect
from collections.abc import Iterator

from fluorod._message import Header

_MOST_OVERTAKEN = 256  # a number further below the first starts a new count
_MOST_DUPLICATES = 64
_MOST_BEHIND_WRAP = 4096
_MOST_SPANNED = 2**24  # by one sum
# The numbers of counters that wrap, and how many frames can be lost across that.
_COUNTERS = {
    range(2**16): 2**12,
    range(-(2**15), 2**15): 2**12,
    range(2**32): 2**20,
    range(-(2**31), 2**31): 2**20,
}
_RESTART_DOUBT = 16  # so many times fewer before a 0 or a 1, where a sender may have started anew


class _Count:
    """The numbers from `first` to `last`, less the gaps, which are in order."""

    def __init__(self, number: int, wrapped: "tuple[range, _Count] | None" = None) -> None:
        """`wrapped` is the counter that has wrapped last, and the count up to then."""
        self.wrapped = wrapped
        self.first = self.last = number
        self.gaps: list[range] = []
        self.size = 1

    def take(self, number: int) -> bool:
        """Returns False for a number that has been seen, or is far too low."""
        if number > self.last:
            self.gaps += filter(None, [range(self.last + 1, number)])
            self.last = number
        elif self.first - _MOST_OVERTAKEN <= number < self.first:
            self.gaps[:0] = filter(None, [range(number + 1, self.first)])
            self.first = number
        else:
            index = bisect.bisect(self.gaps, number, key=lambda gap: gap.start) - 1
            if index < 0 or number not in (gap := self.gaps[index]):
                return False
            parts = range(gap.start, number), range(number + 1, gap.stop)
            self.gaps[index : index + 1] = filter(None, parts)
        self.size += 1
        return True

    def wrap(self, number: int) -> "_Count | None":
        """Returns the count that goes on with `number`, if a counter has wrapped before that."""
        for counter, most_lost in _COUNTERS.items():
            lost = counter.stop - 1 - self.last + number - counter.start
            weight = _RESTART_DOUBT if number in (0, 1) else 1
            if self.last in counter and number in counter and lost * weight <= most_lost:
                self.gaps += filter(None, [range(self.last + 1, counter.stop)])
                self.last = counter.stop - 1
                after = _Count(number, (counter, self))
                after.first = counter.start
                after.gaps += filter(None, [range(counter.start, number)])
                return after
        return None

    def before_wrap(self, number: int) -> "_Count | None":
        """Returns the count before the last wrap, if the number is of that."""
        if not self.wrapped:
            return None
        counter, before = self.wrapped
        behind = self.last + counter.stop - counter.start - number
        return before if number in counter and behind <= _MOST_BEHIND_WRAP else None


class Numbering:
    """Numbers are followed for each source and series."""

    def __init__(self) -> None:
        self._counts: dict[tuple[str | None, str | None], list[_Count]] = {}

    def see(self, header: Header) -> None:
        if not isinstance(number := header.get("frame"), int):
            return
        counts = self._counts.setdefault((header.get("source"), header.get("series")), [])
        # A sum with too many gaps to list leaves it to the end of the series to tell of them.
        last = min(header.get("last_frame", number), number + _MOST_SPANNED)
        for first, final in header.get("summed_frames", [(number, max(last, number))]):
            for each in range(first, final + 1):
                self._see_number(counts, each)

    def _see_number(self, counts: list[_Count], number: int) -> None:
        if counts and (before := counts[-1].before_wrap(number)):
            before.take(number)
            return
        if len(counts) > 1 and number != counts[-1].last + 1 and self._goes_back(counts, number):
            return
        if not counts:
            counts.append(_Count(number))
        elif number < counts[-1].last and (after := counts[-1].wrap(number)):
            counts.append(after)
        elif not counts[-1].take(number):
            counts.append(_Count(number, counts[-1].wrapped))

    @staticmethod
    def _goes_back(counts: list[_Count], number: int) -> bool:
        """To the count before: as a straggler, or since what seemed a new one were duplicates."""
        before, count = counts[-2:]
        if count.size > _MOST_DUPLICATES or number < before.first or not before.take(number):
            return False
        if number == before.last and count.first >= before.first:
            counts.pop()
        return True

    def gaps(self) -> Iterator[tuple[str | None, str | None, list[range]]]:
        """Yields the source and the series of each that has any."""
        for (source, series), counts in self._counts.items():
            if gaps := [gap for count in counts for gap in count.gaps]:
                yield source, series, gaps
