"""Saves a series of results, and says what the file lacks."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from fluorod._endpoint import Endpoint
from fluorod._message import End, Frame, Header
from fluorod._numbering import Numbering
from fluorod._receiver import Receiver
from fluorod._writer import Writer

_SECOND_LOOK_S = 0.25


def _whose(source: str | None, series: str | None) -> str:
    whose = "" if source is None else f" from {source}"
    return whose + ("" if series is None else f" of series {series}")


def _never_came(source: str | None, series: str | None, gaps: Sequence[range]) -> str:
    spans = (f"{gap[0]}" if gap[0] == gap[-1] else f"{gap[0]}-{gap[-1]}" for gap in gaps)
    return f"never came{_whose(source, series)}: {', '.join(spans)}"


class SeriesSaver:
    """`frames` is how many are wanted, if not a whole series."""

    def __init__(
        self,
        receiver: Receiver,
        outputs: Sequence[Endpoint],
        frames: int | None = None,
        follows_numbers: bool = True,
    ) -> None:
        self._receiver, self._wanted = receiver, frames
        self._is_thinned = len(outputs) == 1 and outputs[0].thinned  # its gaps were asked for
        self._follows_numbers = follows_numbers
        # What one of several daemons misses, another may have had.
        self._minds_missing = follows_numbers and (len(outputs) == 1 or receiver.order == "seq")
        self._numbering = Numbering()
        self._first: Header = {}
        self._last: Header = {}
        self._open: Counter[tuple[str | None, str | None]] = Counter()  # by source and series
        self._ends_faults: list[str] = []
        self._has_ended = False
        self.count = 0
        self.sources: set[str | None] = set()
        self.incomplete = 0  # of those, the ones that lack tiles or packets
        self.silence = ""  # a sentence, if it has stopped because nothing came
        self.invalid: int | None = None  # the value of pixels without data, if results named one

    def run(self, writer: Writer, timeout: float | None, progress: Callable[[], object]) -> None:
        """Whatever it raises, the writer has `count` frames."""
        while self.count != self._wanted and not self._has_ended:
            try:
                message = self._receive(timeout)
            except TimeoutError as error:
                self.silence = str(error)
                return
            if isinstance(message, End):
                self._note_end(message.header)
                self._has_ended = not self._open
                continue
            with message:
                header = message.header | {"received_ns": time.time_ns()}
                writer.add(np.asarray(message.pixels), header)
                self._note(message)
            progress()

    def _receive(self, timeout: float | None) -> Frame | End:
        """A process that was suspended wakes up with its time spent, and its sockets unread."""
        began = time.monotonic()
        try:
            return self._receiver.receive(timeout, ends=True)
        except TimeoutError as silence:
            overslept = time.monotonic() - began - (timeout or 0)
            patience = max(min(overslept, timeout or 0), _SECOND_LOOK_S)
            try:
                return self._receiver.receive(patience, ends=True)
            except TimeoutError:
                raise silence from None

    def _note(self, frame: Frame) -> None:
        self.count += 1
        self.sources.add(frame.header.get("source"))
        self.incomplete += frame.header.get("incomplete") is True
        self._open[frame.header.get("source"), frame.header.get("series")] += frame.header.get(
            "summed", 1
        )
        self._first, self._last = self._first or frame.header, frame.header
        self.invalid = frame.header.get("invalid", self.invalid)
        self._numbering.see(frame.header)

    def _note_end(self, end: Header) -> None:
        """It is for the source that it names, or else for all."""
        came = 0
        for source, series in list(self._open):
            if end.get("source", source) == source:
                count = self._open.pop((source, series))
                came += count if series in (None, end.get("series", series)) else 0
        if not (self._wanted or self._is_thinned):
            self._ends_faults += self._shortfall(came, self._expected(end, came))
        self._ends_faults += self._daemons_losses(end)

    def _expected(self, end: Header, came: int) -> int:
        if "frames" in end:
            return int(end["frames"])
        # With what the daemon had of the series before we came, unless it seems to begin anew.
        if "first_seq" in end and self._first.get("frame", 0) > 1:
            return came + int(self._first["seq"] - end["first_seq"])
        return came

    def _shortfall(self, came: int, expected: int) -> list[str]:
        if came >= expected:
            return []
        first, last = self._first.get("frame"), self._last.get("frame")
        has_span = came == self.count and None not in (first, last)
        span = f"; the first is {first} and the last {last}" if has_span else ""
        return [f"only {came} of {expected} frames came{span}"]

    def _daemons_losses(self, end: Header) -> list[str]:
        kinds = ["missing"] * self._minds_missing + ["dropped", "rejected"]
        losses = ", ".join(f"{end[kind]} {kind}" for kind in kinds if end.get(kind))
        whose = _whose(end.get("source"), end.get("series"))
        return [f"the daemon lost frames{whose}: {losses}"] if losses else []

    def _gaps(self) -> list[str]:
        receiver = self._receiver
        if self._is_thinned:
            return []
        if receiver.order == "frame":
            by_series = itertools.groupby(receiver.lost, lambda gap: gap.series)
            gaps = [(None, series, [gap.frames for gap in its]) for series, its in by_series]
            summary = [f"{receiver.missed} frame(s) are lost"] if receiver.missed else []
            return summary + [_never_came(*each) for each in gaps]

        found = list(self._numbering.gaps()) if self._follows_numbers else []
        lost = sum(gap.stop - gap.start for _, _, its in found for gap in its)
        summary = [f"{receiver.missed} result(s) were missed"] if receiver.missed else []
        summary += [f"{lost} frame(s) are lost"] if lost else []
        return summary + [_never_came(*each) for each in found]

    def faults(self) -> list[str]:
        """Sentences. The receiver must still be open."""
        receiver = self._receiver
        faults = self._shortfall(self.count, self._wanted or 0) + self._ends_faults + self._gaps()
        if receiver.late:
            faults.append(
                f"{receiver.late} frame(s) came late and are stored out of order; "
                "raise --gap-timeout"
            )
        if receiver.restarts:
            faults.append("the daemon was restarted meanwhile, and what it held is lost")
        elif receiver.disconnects and not self._has_ended and self.count != self._wanted:
            faults.append(
                "the connection broke before the series' end; its last frames may be lost"
            )
        return faults
