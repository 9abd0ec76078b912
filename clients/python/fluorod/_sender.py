"""Sending frames."""

import contextlib
import logging
import time
import weakref
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from fluorod._control import Control
from fluorod._deadline import Deadline
from fluorod._endpoint import parse_endpoints
from fluorod._errors import ControlError, DeliveryError
from fluorod._message import (
    Header,
    Pixels,
    checked_integer,
    checked_name,
    describe,
    encode,
    frame_shape,
    pixel_type,
)
from fluorod._ring import RingWriter
from fluorod._sockets import SocketWriter

_CLOSE_AFTER_FAILURE_S = 1.0
_POLL_S = 0.005
# The daemon itself waits a second for frames that are missing.
_LEAST_PROOF_S = 2.0


def _close_writers(writers: list[SocketWriter | RingWriter], timeout: float | None) -> None:
    deadline = Deadline(timeout)
    with contextlib.ExitStack() as each_in_any_case:
        while writers:
            each_in_any_case.callback(writers.pop().close, deadline)


def _await_end(control: Control, end: Header, ends_before: int, deadline: Deadline) -> Header:
    """Returns the first status that accounts for the series which `end` ended."""
    while True:
        status = control.status()
        last = status["last_series"]
        if (
            last
            and last["number"] > ends_before
            and (last["series"], last["frames"]) == (end.get("series"), end["frames"])
        ):
            return status
        if deadline.left == 0:
            raise DeliveryError(
                f"the daemon at {control.address} did not confirm the series of {end['frames']} "
                f"frame(s) in {deadline.timeout:g} s"
            )
        time.sleep(_POLL_S)


def _check_account(status: Header, frames: int) -> None:
    last = status["last_series"]
    losses = {key: last[key] for key in ("missing", "dropped", "rejected")}
    losses["missing"] = max(frames - last["received"], 0)
    if any(losses.values()):
        counts = ", ".join(f"{count} {cause}" for cause, count in losses.items() if count)
        reason = f" (last error: {status['last_error']})" if last["rejected"] else ""
        raise DeliveryError(f"of {frames} frame(s) sent, the daemon counts {counts}{reason}")


class Sender:
    """Sends frames to one of the daemon's inputs. For one thread at a time.

    `endpoint` is written as the daemon was given it; a list of inputs is used in turn. Each wait
    ends after `timeout` seconds. With `control`, the daemon's control address or a Control,
    `end` and `close` prove that every frame was taken.
    """

    def __init__(
        self,
        endpoint: str | Sequence[str] = "tcp://127.0.0.1:5555",
        *,
        control: str | Control | None = None,
        timeout: float | None = 10.0,
    ) -> None:
        endpoints = parse_endpoints(endpoint, output=False)
        self._timeout = Deadline(timeout).timeout
        self._control = Control(control) if isinstance(control, str) else control
        self._turn = 0
        self._series: str | None = None
        self._count = 0  # of the frames in that series
        self._next_number = 0
        self._writers: list[SocketWriter | RingWriter] = []
        # A sender that is never closed still empties its queues, at exit at the latest.
        self._finalizer = weakref.finalize(self, _close_writers, self._writers, timeout)
        for each in endpoints:
            self._writers.append(RingWriter(each) if each.ring else SocketWriter(each))

    def _writer(self) -> SocketWriter | RingWriter:
        if not self._writers:
            raise ValueError("the sender is closed")
        return self._writers[self._turn]

    def acquire(self, shape: Sequence[int], dtype: DTypeLike) -> Pixels:
        """Returns an array to fill and pass to `send`, once.

        On a ring it lies in the daemon's memory, and is not copied.
        """
        deadline = Deadline(self._timeout)
        return self._writer().acquire(frame_shape(shape), pixel_type(dtype), deadline)

    def send(
        self,
        array: Pixels,
        frame: int | None = None,
        *,
        series: str | None = None,
        source: str | None = None,
        time_ns: int | None = None,
        meta: object = None,
        invalid: Literal["ones"] | None = None,
        saturated_from: int | None = None,
    ) -> None:
        """Sends a two-dimensional array, which may then be reused unless `acquire` made it.

        `invalid` and `saturated_from` stand in for the daemon's flags where it has none.
        After a TimeoutError nothing has been sent, and the call may be repeated.
        """
        pixels = np.asarray(array)
        header = describe(pixels)
        same_series = series == self._series
        if frame is None and len(self._writers) > 1:
            frame = self._next_number if same_series else 0
        integers = {"frame": frame, "time_ns": time_ns, "saturated_from": saturated_from}
        for key, integer in integers.items():
            if integer is not None:
                header[key] = checked_integer(key, integer)
        for key, name in ("series", series), ("source", source):
            if name is not None:
                header[key] = checked_name(key, name)
        if meta is not None:
            header["meta"] = meta
        if invalid not in (None, "ones"):
            raise ValueError(f"invalid is {invalid!r}, expected 'ones' or None")
        if invalid:
            header["invalid"] = invalid

        self._writer().send(encode(header), pixels, Deadline(self._timeout))
        self._turn = (self._turn + 1) % len(self._writers)
        self._count = self._count + 1 if same_series else 1
        self._series = series
        self._next_number = header.get("frame", 0) + 1

    def end(self, series: str | None = None) -> None:
        """Ends the series, by default under the name of its last frame.

        With `control`, waits for the daemon's account of the series, and raises DeliveryError
        unless every frame was taken.
        """
        self._writer()
        end: Header = {"event": "end", "frames": self._count}
        series = self._series if series is None else series
        if series is not None:
            end["series"] = checked_name("series", series)
        if not self._control:
            self._send_end(end)
            return

        try:
            try:
                before = self._control.status()["last_series"] or {"number": 0}
            finally:  # readers wait for the end, proven or not
                self._send_end(end)
            deadline = Deadline(max(self._timeout, _LEAST_PROOF_S))
            status = _await_end(self._control, end, before["number"], deadline)
        except ControlError as error:
            raise DeliveryError(f"delivery cannot be proven: {error}") from error
        _check_account(status, end["frames"])

    def _send_end(self, end: Header) -> None:
        deadline = Deadline(self._timeout)
        for writer in self._writers:
            writer.send(encode(end), None, deadline)
        self._series, self._count, self._next_number = None, 0, 0

    def close(self) -> None:
        """Waits for queued frames to leave, and raises DeliveryError if they do not.

        With `control`, it first ends a series that is still open.
        """
        if self._writers and self._control and self._count:
            try:
                self.end()
            except BaseException:
                self._abandon()
                raise
        self._finalizer()

    def _abandon(self) -> None:
        """Closes while an exception is on its way, which a second one should not hide."""
        try:
            _close_writers(self._writers, min(self._timeout, _CLOSE_AFTER_FAILURE_S))
        except DeliveryError as error:
            logging.getLogger("fluorod").warning("%s", error)

    def __enter__(self) -> "Sender":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self._abandon()
        else:
            self.close()
