"""Puts the results of several daemons in `frame` order, and notes the frames that never came.

libfluorod's frame_merge.c follows the same rules.
"""

import bisect
import enum
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from fluorod._deadline import Deadline
from fluorod._merge import place_of
from fluorod._message import End, Frame

"""reference: python Several daemons

This section applies to the C library too.

When several daemons [share one stream](../service.md#several-gpus-or-hosts), a sender deals its
frames to all inputs that have the option `share`, and sends the end of a series to each. A lost
host delays one end by at most the sender's timeout. Asking that host's control address for proof
adds up to 1.5 s to every later end.

A receiver takes outputs that name no `group` to belong to different daemons. It merges them by
`frame`, one series after another, provided that the first result has a number. You can choose the
order yourself instead. On a single output, the order `frame` also finds frames that were lost
before they reached the daemon.

The receiver holds one result from each daemon. It delivers the end of a series once, whether one
daemon or all of them passed it on.

| Situation | What the receiver does |
|---|---|
| The next frame has not come, and every daemon has sent a later one. | It counts the frame as lost at once. |
| A daemon sends nothing. | It waits for the gap timeout, and then goes on without that daemon. |
| That daemon stays away. | It waits for it once more when a series ends with frames missing, and otherwise only after 64, 512, 4096, ... frames without a gap. |
| That daemon comes back. | It waits for it again. The daemon's first frames may be late. |
| A lost frame comes after all. | It delivers the frame then, and counts it as `late` instead of `missed`. |
| An end comes after the next series has begun. | It counts the losses that the end shows, but does not deliver it. |
| An end has no `frames`. | It waits up to the gap timeout for daemons that have neither ended the series nor begun the next. |

`Receiver.lost`, `fluorod_receiver_lost` in C, and the last lines that `fluorod-client receive`
prints name the frames that never came. When a host is killed, those are the frames that it held or
that were queued for it. A host that is cut off is also dealt more frames until the sender's queue
for it is full.

The merge relies on these rules:

- The frames come from one source, and their numbers rise by one. A frame without a number is
  delivered as it arrives, and so is a [sum](stages.md#sum), whose losses only the end shows.
- Each series has a name of its own. If numbers start again without a new name, a host that was away
  during an end can bring old frames that look like new ones, and a loss can go uncounted. A series
  that is lost entirely, and has the same name and count as the last one, looks like a repeated end.
  Only an end with a name may be sent more than once.
- Every daemon gets the end. If one daemon passes on nothing of a series, two series may change
  places, and `lost` may name frames that did come.
- The end gives the number of `frames`, because nothing else shows losses before the first or after
  the last frame that came. The series is then assumed to start where the previous one started,
  where it stopped, or at 0, whichever fits first.
"""  # noqa: E501

_MOST_GAPS = 4096
_REMEMBERED_RUNS = 16
# A lane that was awaited in vain is awaited again only after so many frames without a gap, when
# a new gap suggests that it is back. Each further wait in vain multiplies the number.
_FIRST_BACKOFF = 64
_BACKOFF_GROWTH = 8


class Gap(NamedTuple):
    """Consecutive frames that have not come: the name of their `series`, and their `frames`."""

    series: str | None
    frames: range


@dataclass
class _Run:
    """A series, or as much of one as is numbered in one count."""

    index: int
    series: str | None = None
    first: int = 0
    next: int = 0
    count: int = 0  # of the numbered frames that were handed out
    unnumbered: int = 0
    end: End | None = None

    @property
    def announced(self) -> int | None:
        return _integer(self.end, "frames") if self.end else None

    @property
    def limit(self) -> int | None:
        """Where the next series begins, if numbers run on and only the count can tell."""
        if self.series is not None or not self.count or not self.announced:
            return None
        return self.first + self.announced


@dataclass
class _Lane:
    head: Frame | End | None = None
    run: int = 0  # the earliest that it can still bring something of
    fed: int = -1  # the latest that it has brought a frame of in time
    last: int = 0  # that frame's number
    reached: int = 0  # the least `seq` that it can still bring
    is_new: bool = False  # its daemon has been restarted, and has brought no frame since
    backoff: int = 0


class _Timeliness(enum.Enum):
    CONSUMED = enum.auto()
    OVERDUE = enum.auto()
    CURRENT = enum.auto()
    AHEAD = enum.auto()


def _integer(message: Frame | End, key: str) -> int | None:
    value = message.header.get(key)
    return value if isinstance(value, int) else None


def _may_match(series: str | None, other: str | None) -> bool:
    return series is None or other is None or series == other


class FrameMerge:
    """Each lane is in order by itself, so holding one message of each is enough."""

    def __init__(self, lanes: int, patience: float) -> None:
        self.missed = 0
        self.late = 0
        self.restarts = 0
        self.give_up: Deadline | None = None  # set while something is being waited for
        self._patience = Deadline(patience).timeout
        self._lanes = [_Lane() for _ in range(lanes)]
        self._run = _Run(0)
        self._past: deque[_Run] = deque(maxlen=_REMEMBERED_RUNS)
        self._gaps: list[tuple[int, int, int, str | None]] = []  # run, start, stop and series
        self._streak = 0  # frames since the last gap

    @property
    def lost(self) -> list[Gap]:
        return [Gap(series, range(start, stop)) for _, start, stop, series in self._gaps]

    def empty_lanes(self) -> list[int]:
        return [index for index, lane in enumerate(self._lanes) if not lane.head]

    def put(self, index: int, message: Frame | End) -> None:
        lane = self._lanes[index]
        lane.head, lane.backoff = message, 0
        place, is_frame = place_of(message), isinstance(message, Frame)
        if place is not None:
            if place < lane.reached:
                self.restarts += 1
                lane.is_new = True
            lane.reached = place + is_frame
        if lane.is_new and is_frame:  # such a daemon holds no old frame
            lane.run, lane.is_new = max(lane.run, self._run.index), False

    def pop(self) -> Frame | End | None:
        """Returns the next message, or None while an earlier one may still come.

        It also returns None when it has taken an end off a lane, which may have more.
        """
        while True:
            current: list[tuple[int, int]] = []
            for index, lane in enumerate(self._lanes):
                if not (head := lane.head):
                    continue
                if isinstance(head, End):
                    timeliness = self._classify_end(lane, head)
                else:
                    timeliness = self._classify_frame(lane, head)
                if timeliness is _Timeliness.CURRENT:
                    current.append((head.header["frame"], index))
                elif timeliness is _Timeliness.AHEAD:
                    lane.run = self._run.index + 1
                elif timeliness is _Timeliness.OVERDUE:
                    lane.head = self.give_up = None
                    return head
                else:
                    lane.head = None
                    return None
            if current:
                return self._advance(*min(current))
            if not self._close_run():
                return None
            if end := self._past[-1].end:
                return end

    def _classify_end(self, lane: _Lane, end: End) -> _Timeliness:
        run, series = self._run, end.header.get("series")
        for past in self._past:
            is_its_end = not past.end or past.announced == _integer(end, "frames")
            if past.index >= lane.run and _may_match(past.series, series) and is_its_end:
                if not past.end:  # it is too late to be handed out, but its count still tells
                    past.end = end
                    self._note_edges(past)
                lane.run = past.index + 1
                return _Timeliness.CONSUMED
        if self._repeats(lane, end):
            return _Timeliness.CONSUMED
        if lane.run > run.index or not _may_match(run.series, series):
            return _Timeliness.AHEAD
        run.end = run.end or end
        lane.run = run.index + 1
        return _Timeliness.CONSUMED

    def _repeats(self, lane: _Lane, end: End) -> bool:
        """Whether it is the lane's last end again. A plain PUSH that sends one for each daemon
        gives them all to those that are left."""
        series = end.header.get("series")
        return (
            series is not None
            and series != self._run.series
            and any(
                (past.index, past.series, past.announced)
                == (lane.run - 1, series, _integer(end, "frames"))
                for past in self._past
                if past.count
            )
        )

    def _classify_frame(self, lane: _Lane, frame: Frame) -> _Timeliness:
        run, number, series = self._run, _integer(frame, "frame"), frame.header.get("series")
        if lane.run > run.index:
            return _Timeliness.AHEAD
        if number is None or "summed" in frame.header:
            run.unnumbered += _integer(frame, "summed") or 1
            return _Timeliness.OVERDUE

        goes_on = series == run.series and number >= run.next if run.count else True
        if goes_on and run.limit is not None and number >= run.limit:
            return _Timeliness.AHEAD
        if goes_on and lane.run == run.index:
            return _Timeliness.CURRENT
        if self._take_back(lane, series, number) or self._straggles(lane, series, number):
            self.late += 1
            return _Timeliness.OVERDUE
        return _Timeliness.CURRENT if goes_on else _Timeliness.AHEAD

    def _take_back(self, lane: _Lane, series: str | None, number: int) -> bool:
        for place in range(bisect.bisect(self._gaps, (lane.run,)), len(self._gaps)):
            index, start, stop, name = self._gaps[place]
            has_passed = index == lane.fed < self._run.index and number < lane.last
            if start <= number < stop and name == series and not has_passed:
                del self._gaps[place]
                self.missed -= stop - start
                self._note_gap(index, series, start, number)
                self._note_gap(index, series, number + 1, stop)
                self._run.count += index == self._run.index
                return True
        return False

    def _straggles(self, lane: _Lane, series: str | None, number: int) -> bool:
        """Whether the frame lies just outside what was seen of its run, which then grows."""
        run = self._run
        if not run.count:
            return False
        if series == run.series:
            if number >= run.first or lane.fed == run.index:
                return False
            self._note_gap(run.index, series, number + 1, run.first)
            run.first = number
            run.count += 1
            return True
        for past in self._past:
            if past.index >= lane.run and past.series == series and number >= past.next:
                self._note_gap(past.index, series, past.next, number)
                past.next = number + 1
                return True
        return False

    def _note_gap(self, index: int, series: str | None, start: int, stop: int) -> None:
        if start < stop:
            self.missed += stop - start
            bisect.insort(self._gaps, (index, start, stop, series), key=lambda gap: gap[:2])
            del self._gaps[:-_MOST_GAPS]

    def _waits(self, backs_off: bool, is_short: bool = False) -> bool:
        """For the lanes that may still bring something of this run, while patience lasts.

        Before a series ends short, a lane that has failed only once gets another chance.
        """
        credit = max(self._streak, _FIRST_BACKOFF if is_short else 0)
        awaited = [
            lane
            for lane in self._lanes
            if not lane.head and lane.run <= self._run.index and lane.backoff <= credit
        ]
        if awaited:
            self.give_up = self.give_up or Deadline(self._patience)
            if self.give_up.left > 0:
                return True
        for lane in awaited if backs_off else []:
            lane.backoff = lane.backoff * _BACKOFF_GROWTH or _FIRST_BACKOFF
        return False

    def _usual_starts(self, run: _Run) -> tuple[int, ...]:
        last = next((past for past in self._past if past.index == run.index - 1), None)
        return (last.first, last.next, 0) if last else (0,)

    def _advance(self, number: int, index: int) -> Frame | End | None:
        run, lane = self._run, self._lanes[index]
        is_due = number == run.next if run.count else number in self._usual_starts(run)
        if not is_due and self._waits(backs_off=run.count > 0):
            return None

        frame, lane.head, self.give_up = lane.head, None, None
        assert frame
        if not run.count:
            run.series, run.first, run.next = frame.header.get("series"), number, number
        self._streak = self._streak + 1 if number == run.next else 0
        self._note_gap(run.index, run.series, run.next, number)
        run.next = number + 1
        run.count += 1
        lane.run, lane.fed, lane.last = run.index, run.index, number
        return frame

    def _close_run(self) -> bool:
        run, announced = self._run, self._run.announced
        next_has_begun = any(lane.head for lane in self._lanes)
        if not (run.end or next_has_begun):
            return False
        is_whole = announced is not None and run.count + run.unnumbered >= announced
        # An end alone says nothing against a lane: a plain PUSH sends it on only one.
        is_short = announced is not None and not is_whole
        if not is_whole and self._waits(next_has_begun or is_short, is_short):
            return False

        if run.end and not run.count:
            run.series = run.end.header.get("series")
        self._note_edges(run)
        if is_short:
            self._streak = 0
        self.give_up = None
        self._past.append(run)
        self._run = _Run(run.index + 1)
        self._carry_over(run)
        return True

    def _carry_over(self, last: _Run) -> None:
        """The frames of this run that overtook the end of the last on other lanes."""
        if last.limit is None or last.next <= last.limit:
            return
        run = self._run
        run.first, run.next, run.count = last.limit, last.next, last.next - last.limit
        for lane in self._lanes:
            lane.fed = run.index

    def _note_edges(self, run: _Run) -> None:
        """What is missing before the first frame that came, and after the last."""
        if not (announced := run.announced):
            return
        if run.unnumbered:
            self.missed += max(announced - run.count - run.unnumbered, 0)
            return
        fitting = range(run.next - announced, run.first + 1)
        start = next((each for each in self._usual_starts(run) if each in fitting), run.first)
        self._note_gap(run.index, run.series, start, run.first)
        self._note_gap(run.index, run.series, run.next, start + announced)
        run.first, run.next = start, max(run.next, start + announced)
