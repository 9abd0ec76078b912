"""Sending frames."""

import contextlib
import logging
import weakref
from collections.abc import Sequence
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import DTypeLike

from fluorod._control import Control
from fluorod._deadline import Deadline
from fluorod._delivery import DeliveryCheck
from fluorod._endpoint import parse_endpoints
from fluorod._errors import DeliveryError
from fluorod._gpu_array import as_array
from fluorod._message import (
    Header,
    Pixels,
    Rejection,
    checked_detector,
    checked_integer,
    checked_name,
    checked_origin,
    checked_tiling,
    describe,
    encode,
    frame_shape,
    pixel_type,
)
from fluorod._ring import RingWriter
from fluorod._round_robin import RoundRobin
from fluorod._sockets import SocketWriter

_CLOSE_AFTER_FAILURE_S = 1.0
# The daemon itself waits a second for frames that are missing.
_LEAST_PROOF_S = 2.0


def _close_writers(writers: list[SocketWriter | RingWriter], timeout: float | None) -> None:
    deadline = Deadline(timeout)
    with contextlib.ExitStack() as each_in_any_case:
        while writers:
            each_in_any_case.callback(writers.pop().close, deadline)


class Sender:
    """Sends frames to one of the daemon's inputs. Use it from one thread at a time.

    Given a list of endpoints, it uses them in turn. If all of them have the option `share`, it
    skips any that is full or unreachable. No wait lasts longer than `timeout` seconds.

    `control` is the daemon's control address or a Control, or a list of them for several daemons.
    With it, `end` and `close` [prove](#delivery) that every frame was taken.
    """

    def __init__(
        self,
        endpoint: str | Sequence[str] = "tcp://127.0.0.1:5555",
        *,
        control: str | Control | Sequence[str | Control] | None = None,
        timeout: float | None = 10.0,
    ) -> None:
        endpoints = parse_endpoints(endpoint, output=False)
        self._timeout = Deadline(timeout).timeout
        controls = [control] if isinstance(control, str | Control) else control or []
        self._controls = [Control(each) if isinstance(each, str) else each for each in controls]
        self._shares = any(each.share for each in endpoints)
        self._on_device = endpoints[0].gpu
        self._turn = 0
        self._proof: DeliveryCheck | None = None  # of the last series
        self._series: str | None = None
        self._count = 0  # of the frames in that series
        self._sends_tiles = False
        self._next_number = 0
        self._writers: list[SocketWriter | RingWriter] = []
        # A sender that is never closed still empties its queues, at exit at the latest.
        self._finalizer = weakref.finalize(self, _close_writers, self._writers, timeout)
        for each in endpoints:
            self._writers.append(RingWriter(each) if each.ring else SocketWriter(each))
        deals = all(each.share and each.lossless and not each.answered for each in endpoints)
        sockets = [each for each in self._writers if isinstance(each, SocketWriter)]
        self._round_robin = RoundRobin(sockets) if deals else None

    def _writer(self) -> SocketWriter | RingWriter:
        if not self._writers:
            raise ValueError("the sender is closed")
        return self._writers[self._turn]

    def acquire(self, shape: Sequence[int], dtype: DTypeLike) -> Pixels | Any:
        """Returns an array to fill and pass to `send`, once.

        On the ring, the array is in the daemon's memory, so sending it copies nothing. With `gpu`,
        that is [device memory](#device-memory).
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
        beam: bool | None = None,
        invalid: Literal["ones"] | int | None = None,
        saturated_from: int | None = None,
        gain_bits: bool = False,
        incomplete: bool = False,
        mode: str | None = None,
        origin: Sequence[int] | None = None,
        tile: Sequence[int] | None = None,
        tiles: Sequence[int] | None = None,
        detector: Header | None = None,
    ) -> None:
        """Sends a two-dimensional array, in any layout and byte order.

        You may reuse the array at once, unless it came from `acquire`. The other arguments become
        the [header keys](protocol.md) of the same names.
        After a TimeoutError nothing has been sent, and the call may be repeated.
        """
        pixels = cast("Pixels", as_array(array)) if self._on_device else np.asarray(array)
        header = describe(pixels)
        same_series = series == self._series
        if tile is not None or tiles is not None:
            header |= checked_tiling(tile, tiles, frame)
        if detector is not None:
            header["detector"] = checked_detector(detector)
        if frame is None and (len(self._writers) > 1 or self._shares):
            frame = self._next_number if same_series else 0
        if gain_bits:
            header["gain_bits"] = True
        if incomplete:
            header["incomplete"] = True
        integers = {"frame": frame, "time_ns": time_ns, "saturated_from": saturated_from}
        for key, integer in integers.items():
            if integer is not None:
                header[key] = checked_integer(key, integer)
        for key, name in ("series", series), ("source", source), ("mode", mode):
            if name is not None:
                header[key] = checked_name(key, name)
        if origin is not None:
            header["origin"] = checked_origin(origin)
        if meta is not None:
            header["meta"] = meta
        if beam is not None:
            header["beam"] = bool(beam)
        if invalid is not None:
            ones = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else -1
            if invalid not in ("ones", ones):
                raise ValueError(f"invalid is {invalid!r}, expected 'ones', {ones} or None")
            header["invalid"] = "ones"

        writer = self._writer()
        (self._round_robin or writer).send(encode(header), pixels, Deadline(self._timeout))
        self._turn = (self._turn + 1) % len(self._writers)
        before = self._count if same_series else 0
        self._sends_tiles = "tile" in header
        if before and self._sends_tiles and header["frame"] < self._next_number:
            return  # a further tile of a frame that is counted
        self._count = before + 1
        self._series = series
        self._next_number = header.get("frame", 0) + 1

    def rejections(self, wait: bool = True) -> list[Rejection]:
        """Returns the frames that were rejected or dropped since the last call.

        On the ring it first waits until the daemon is done with all frames, unless `wait` is false,
        and the sender keeps the latest 1024. ZeroMQ carries nothing back, so there it needs
        `control`, and tells of the series that was [ended](#delivery) last. So it does for frames
        that are sent in tiles, since a tile's cell comes back before its frame is judged.
        """
        of_cells = []
        if isinstance(writer := self._writer(), RingWriter):
            of_cells = writer.rejections(Deadline(self._timeout) if wait else None)
            if not self._sends_tiles:
                return of_cells
        elif not self._controls:
            raise ValueError("ZeroMQ carries nothing back; give the sender control=")
        proof, self._proof = self._proof, None
        return of_cells + (proof.rejections() if proof else [])

    def fileno(self) -> int:
        """On the ring, a descriptor that gets readable when a cell returns. It may change."""
        if not isinstance(writer := self._writer(), RingWriter):
            raise ValueError("only a sender on the ring has a descriptor")
        return writer.fileno()

    def end(self, series: str | None = None) -> None:
        """Ends the series, and tells the daemon how many frames it had.

        The name defaults to the `series` of the last frame. With `control`, this waits for each
        daemon's counts, and raises DeliveryError unless every frame was taken. Even without
        `control` it raises if a `share` input took frames but not the end.
        """
        self._writer()
        end: Header = {"event": "end", "frames": self._count}
        series = self._series if series is None else series
        if series is not None:
            end["series"] = checked_name("series", series)
        proof = DeliveryCheck(self._controls, self._shares) if self._controls else None
        self._proof = proof
        deadline = Deadline(self._timeout)
        unreached: list[str] = []
        if self._round_robin:
            unreached = self._round_robin.announce(encode(end), deadline)
        else:
            for writer in self._writers:
                writer.send(encode(end), None, deadline)
        self._series, self._count, self._next_number = None, 0, 0

        if proof:
            proof.demand(end, Deadline(max(self._timeout, _LEAST_PROOF_S)), self._check_handshake)
        # Accounts that add up without the frames of a lost input hold those of an earlier series.
        if unreached:
            raise DeliveryError(
                f"{' and '.join(unreached)} took frames but not the end: they may be lost"
            )

    def _check_handshake(self) -> None:
        try:
            for writer in self._writers:
                if isinstance(writer, SocketWriter):
                    writer.check()
        except PermissionError as error:
            raise DeliveryError(f"frames were not delivered: {error}") from None

    def close(self) -> None:
        """Waits for queued frames to leave, and raises DeliveryError if they do not.

        With `control`, it first ends a series that is still open.
        """
        if self._writers and self._controls and self._count:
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
