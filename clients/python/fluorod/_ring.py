"""Frames through the shared ring."""

import math
import mmap
import weakref
from collections import deque
from collections.abc import Collection
from typing import Any

import numpy as np

from fluorod._attachment import Attachment, Kind, Packet
from fluorod._copier import Copier
from fluorod._deadline import Deadline
from fluorod._endpoint import Endpoint
from fluorod._errors import DeliveryError
from fluorod._gpu_array import GpuArray, copy_on, empty_on, fill
from fluorod._message import (
    End,
    Frame,
    Pixels,
    Rejection,
    decode,
    decode_event,
    decode_pixels,
    pixel_type,
)

_ATTACH_S = 10.0
_AT_ONCE = Deadline(0)
_KEPT_REJECTIONS = 1024


def _key(pixels: Pixels | GpuArray) -> int:
    """What all views of a lent array have in common."""
    return pixels.address if isinstance(pixels, GpuArray) else id(pixels.base)


class _Cells:
    """A producer's cells, all of one size. Each is free, lent to the user, or with the daemon."""

    def __init__(
        self, endpoint: Endpoint, size: int, rejections: deque[Rejection], deadline: Deadline
    ) -> None:
        self._rejections = rejections
        self.ring = Attachment(endpoint, Kind.PRODUCE, size, deadline)
        self.size = size
        self.free: deque[Packet] = deque()
        self.lent: dict[int, tuple[Packet, weakref.finalize[..., Any]]] = {}  # by _key()
        self.sent: dict[int, tuple[int, bytes]] = {}  # by cell: its frame's index and header

    def _take_grant(self) -> bool:
        packet = self.ring.take()
        if packet and packet.kind == Kind.GRANT:
            if (sent := self.sent.pop(packet.cell, None)) and packet.text:
                fate, _, reason = packet.text.decode(errors="replace").partition(": ")
                number = decode(sent[1]).get("frame")
                self._rejections.append(Rejection(sent[0], number, fate == "dropped", reason))
            self.free.append(packet)
        return packet is not None

    def collect(self) -> None:
        while self._take_grant():
            pass

    def await_grant(self, deadline: Deadline) -> None:
        while not self._take_grant():
            if not self.ring.wait(deadline):
                raise self.ring.stalled(deadline)

    def lend(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], deadline: Deadline
    ) -> Pixels | GpuArray:
        while not self.free:
            self.await_grant(deadline)
        grant = self.free.popleft()
        # Every view of the result, and every tensor, keeps `owner` alive.
        owner: Pixels | GpuArray
        pixels: Pixels | GpuArray
        if self.ring.gpu:
            pixels = owner = self.ring.array_of(grant, shape, dtype)
        else:
            owner = np.frombuffer(self.ring.bytes_of(grant), dtype, math.prod(shape))
            pixels = owner.reshape(shape)
        self.lent[_key(pixels)] = grant, weakref.finalize(owner, self._unused, _key(pixels))
        return pixels

    def _unused(self, key: int) -> None:
        if loan := self.lent.pop(key, None):  # unless Ctrl-C came before it was noted
            self.free.append(loan[0])

    def holds_in_place(self, pixels: Pixels | GpuArray) -> bool:
        if isinstance(pixels, GpuArray):
            return pixels.address in self.lent
        owner = pixels.base
        return (
            isinstance(owner, np.ndarray)
            and id(owner) in self.lent
            and pixels.flags.c_contiguous
            and pixels.dtype.isnative
            and pixels.nbytes == owner.nbytes
        )

    def commit(
        self, index: int, header: bytes, pixels: Pixels | GpuArray, deadline: Deadline
    ) -> None:
        grant, finalizer = self.lent[_key(pixels)]
        frame = Packet(Kind.FRAME, grant.cell, 0, grant.ticket, pixels.nbytes, header)
        self.ring.send(frame, deadline)
        try:
            # Only now, since after a timeout the user may fill the cell again.
            self.ring.set_fence(frame)
        except BaseException:
            self.ring.hang_up()  # or the daemon would wait for it
            raise
        finalizer.detach()
        del self.lent[_key(pixels)]
        self.sent[grant.cell] = index, header
        if isinstance(pixels, GpuArray):
            pixels.is_sent = True
        else:
            pixels.flags.writeable = False


class RingWriter:
    """A producer. It attaches with the first frame, whose size the daemon has to know."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._cells: _Cells | None = None
        self._copier = Copier()
        self._count = 0
        self._rejections: deque[Rejection] = deque(maxlen=_KEPT_REJECTIONS)

    def fileno(self) -> int:
        return self._cells_for(1, _AT_ONCE).ring.fileno()

    def _cells_for(self, size: int, deadline: Deadline) -> _Cells:
        if self._cells and size > self._cells.size:
            while self._cells.sent:  # or later frames could overtake these
                self._cells.await_grant(deadline)
            self._cells.ring.close()
            self._cells = None
        if not self._cells:
            patience = Deadline(max(deadline.left, _ATTACH_S))
            self._cells = _Cells(self._endpoint, size, self._rejections, patience)
        return self._cells

    def acquire(
        self, shape: tuple[int, int], dtype: np.dtype[Any], deadline: Deadline
    ) -> Pixels | Any:
        cells = self._cells_for(math.prod(shape) * dtype.itemsize, deadline)
        if len(cells.lent) < max(cells.ring.cells - 1, 1):  # keep a cell to copy into
            return cells.lend(shape, dtype, deadline)
        gpu = cells.ring.gpu
        return empty_on(gpu, shape, dtype) if gpu else np.empty(shape, dtype)

    def send(self, header: bytes, pixels: Pixels | GpuArray | None, deadline: Deadline) -> None:
        cells = self._cells_for(1 if pixels is None else pixels.nbytes, deadline)
        if pixels is None:
            cells.ring.send(Packet(Kind.EVENT, text=header), deadline)
            return
        in_cell = pixels
        if not cells.holds_in_place(pixels):
            in_cell = cells.lend(pixels.shape, pixel_type(pixels.dtype), deadline)
            if isinstance(in_cell, GpuArray):
                fill(in_cell, pixels)
            else:
                self._copier.copy(in_cell, np.asarray(pixels))
        cells.commit(self._count, header, in_cell, deadline)
        self._count += 1

    def rejections(self, deadline: Deadline | None) -> list[Rejection]:
        """With a deadline, it first waits for all cells."""
        try:
            if self._cells:
                self._cells.collect()
            while self._cells and self._cells.sent and deadline:
                self._cells.await_grant(deadline)
        except ConnectionError:
            # What the daemon said before it left comes first.
            if self._cells and self._cells.sent and not self._rejections:
                raise
        return [self._rejections.popleft() for _ in range(len(self._rejections))]

    def close(self, _: Deadline) -> None:
        """Does not wait: a daemon that is still there processes what was sent."""
        cells, self._cells, self._copier = self._cells, None, Copier()
        if not cells:
            return
        try:
            cells.collect()
        except ConnectionError as error:
            if cells.sent:
                raise DeliveryError(
                    f"{error}: the last {len(cells.sent)} frame(s) may be lost"
                ) from None
        finally:
            cells.ring.close()


class RingReader:
    def __init__(self, endpoint: Endpoint, lossless: bool) -> None:
        kind = Kind.HOLD if lossless else Kind.READ if endpoint.lossless else Kind.VIEW
        self._ring = Attachment(endpoint, kind, 0, Deadline(_ATTACH_S))
        # The rest stay in circulation, however many frames the user keeps.
        self._lendable = self._ring.cells - (2 if self._ring.cells > 3 else 1)
        self._lent: dict[Packet, memoryview | None] = {}  # None if the cell is ours alone
        self._fault: RuntimeError | None = None

    def fileno(self) -> int:
        return self._ring.fileno()

    def wait(self, _: Collection[int], deadline: Deadline) -> None:
        self._ring.wait(deadline)

    def take(self, lane: int) -> Frame | End | None:
        if self._fault:
            raise ConnectionError(f"a result could not be released: {self._fault}")
        packet = self._ring.take()
        if packet is None:
            return None
        if packet.kind == Kind.RESULT:
            return self._own_frame(packet) if self._ring.on_device else self._frame(packet)
        end = decode_event(decode(packet.text)) if packet.kind == Kind.EVENT else None
        return end or self.take(lane)

    def _frame(self, result: Packet) -> Frame:
        receipt = Packet(Kind.RELEASE, result.cell, ticket=result.ticket)
        memory = self._lent[receipt] = self._ring.bytes_of(result)
        # Every view of the pixels has `owner` as its base, and so keeps it alive.
        owner = np.frombuffer(memory.toreadonly(), np.uint8)
        release = weakref.finalize(owner, self._release, receipt)
        header = decode(result.text)
        if len(self._lent) <= self._lendable:
            return Frame(header, decode_pixels(header, owner), release)

        copy = owner.copy()
        copy.flags.writeable = False
        release()
        return Frame(header, decode_pixels(header, copy))

    def _own_frame(self, result: Packet) -> Frame:
        """Its cell goes back only with the last reference, which may be a tensor's."""
        receipt = Packet(Kind.RELEASE, result.cell, ticket=result.ticket)
        header = decode(result.text)
        owner: Pixels | GpuArray
        pixels: Pixels | GpuArray
        if self._ring.gpu:
            shape, dtype = tuple(header["shape"]), np.dtype(header["dtype"])
            pixels = owner = self._ring.array_of(result, shape, dtype)
        else:
            owner = np.frombuffer(self._ring.bytes_of(result), np.uint8)
            pixels = decode_pixels(header, owner)
        self._lent[receipt] = None
        weakref.finalize(owner, self._release, receipt).atexit = False
        if len(self._lent) >= self._ring.cells:  # one stays in circulation
            pixels = copy_on(pixels.gpu, pixels) if isinstance(pixels, GpuArray) else pixels.copy()
        return Frame(header, pixels)

    def _release(self, receipt: Packet) -> None:
        """Runs on whichever thread drops the last reference."""
        self._lent.pop(receipt, None)
        try:
            self._ring.set_fence(receipt)
            self._ring.send(receipt, _AT_ONCE)
        except OSError:
            pass  # a hang-up has released everything
        except RuntimeError as error:
            self._fault = error

    def close(self) -> None:
        # Hanging up lets the daemon reuse cells that the user may still look at. A write to each
        # of their pages makes the kernel copy it, at the same address.
        for memory in filter(None, list(self._lent.values())):
            data = np.frombuffer(memory, np.uint8)
            data[:: mmap.PAGESIZE] |= 0
            data[-1:] |= 0
        self._ring.close()
