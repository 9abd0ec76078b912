"""Proof of delivery, from the accounts that the daemons give of a series."""

import time
from collections.abc import Callable

from fluorod._control import Control
from fluorod._deadline import Deadline
from fluorod._errors import ControlError, DeliveryError
from fluorod._message import Header, Rejection

"""reference: python Delivery

This section applies to the C library too.

When a sender closes, that only shows that the frames have left its process. Frames that were in
transit when a connection broke are lost, and only the daemon's `missing` count shows it.

For proof of delivery, give the sender the daemon's control address. Ending a series then waits for
the daemon's counts, and fails if a frame was missing, dropped or rejected. Closing the sender ends
a series that is still open. The counts are those of the daemon's latest series, so only one sender
at a time can have proof.

After such a failure, `rejections` in Python and `fluorod_sender_rejection` in C name the last 32
frames that were rejected or dropped, and why. On the ring they name each one as it happens, and
need no control address.

For several daemons, give a list of addresses, and their counts are added up. A daemon whose input
has `share` counts nothing as missing, so the proof also fails if the daemons took more frames than
were sent. With or without proof, ending and closing fail if such a daemon hung up after it had
taken frames of the open series.

| Situation | Over ZeroMQ | Over the ring |
|---|---|---|
| The daemon has not started yet | Senders queue their frames, and receivers wait. | Opening a receiver fails, and so does a sender's first frame. |
| The daemon restarts | Both connect again, and a receiver counts it in `restarts`. | Both fail, and must be opened again. |
| The network is cut | Both wait. If TCP gives up, they connect again within 5 s after the network returns. | |
| Messages that a client buffers | 16 for each input and 64 for each output, or `queue=N`. | Its cells. |

If the daemon is running, a receiver on a `pub` output is subscribed as soon as it has been opened.
A sender to a `sub` input waits for the subscription and for room in the queue, so it drops no
frames.
"""  # noqa: E501

_POLL_S = 0.005


class DeliveryCheck:
    """Made before the end is sent, to tell its account from that of an earlier, equal series."""

    def __init__(self, controls: list[Control], of_share: bool) -> None:
        self._doubts: list[str] = []
        self._statuses: list[Header] = []  # with an account of the series
        self._ends_before: dict[Control, int] = {}  # of the daemons that are still to give one
        for control in controls:
            status = self._ask(control)
            if status and all(control.address != each.address for each in self._ends_before):
                self._ends_before[control] = (status["last_series"] or {"number": 0})["number"]
        # Only a daemon that gets the whole stream can tell an earlier series' frames from these.
        self._may_hold_others = of_share or len(self._ends_before) + len(self._doubts) > 1

    def _ask(self, control: Control) -> Header | None:
        try:
            return control.status()
        except ControlError as error:
            self._doubts.append(f"delivery cannot be proven: {error}")
            self._ends_before.pop(control, None)
            return None

    def _collect(self, end: Header) -> None:
        for control, ends_before in list(self._ends_before.items()):
            status = self._ask(control) or {}
            last = status.get("last_series")
            if (
                last
                and last["number"] > ends_before
                and (last["series"], last["frames"]) == (end.get("series"), end["frames"])
            ):
                self._statuses.append(status)
                del self._ends_before[control]

    def _total(self, key: str) -> int:
        return sum(status["last_series"][key] for status in self._statuses)

    def _covers(self, frames: int) -> bool:
        """If so, a daemon that gives no account took none of them."""
        return bool(self._statuses) and self._total("received") >= frames

    def demand(self, end: Header, deadline: Deadline, meanwhile: Callable[[], None]) -> None:
        """Raises DeliveryError unless the daemons together took every frame."""
        frames = end["frames"]
        self._collect(end)
        while self._ends_before and not self._covers(frames) and deadline.left:
            meanwhile()
            time.sleep(_POLL_S)
            self._collect(end)

        self._doubts += [
            f"the daemon at {control.address} did not confirm the series of {frames} frame(s) in "
            f"{deadline.timeout:g} s"
            for control in self._ends_before
        ]
        if faults := self._losses(frames) + ([] if self._covers(frames) else self._doubts):
            raise DeliveryError("; ".join(faults))
        if self._may_hold_others and (taken := self._total("received")) > frames:
            raise DeliveryError(
                f"delivery cannot be proven: {taken} frame(s) were taken for the {frames} sent, "
                "as after a series without an end"
            )

    def rejections(self) -> list[Rejection]:
        return [
            Rejection(None, each["frame"], each["dropped"], each["reason"])
            for status in self._statuses
            for each in status["last_series"].get("losses", ())
        ]

    def _losses(self, frames: int) -> list[str]:
        losses = {"missing": max(frames - self._total("received"), 0)}
        losses |= {cause: self._total(cause) for cause in ("dropped", "rejected")}
        if not (self._statuses and any(losses.values())):
            return []
        counts = ", ".join(f"{count} {cause}" for cause, count in losses.items() if count)
        reason = f"; {named[-1]}" if (named := self.rejections()) else ""
        who = "daemons count" if len(self._statuses) + len(self._doubts) > 1 else "daemon counts"
        return [f"of {frames} frame(s) sent, the {who} {counts}{reason}"]
