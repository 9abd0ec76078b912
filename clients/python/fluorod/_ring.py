"""Frames through the shared ring."""

import contextlib
import enum
import math
import mmap
import os
import select
import socket
import struct
import weakref
from collections import deque
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from fluorod._copier import Copier
from fluorod._deadline import Deadline
from fluorod._endpoint import Endpoint
from fluorod._errors import DeliveryError
from fluorod._message import (
    MAX_RESULT_HEADER_BYTES,
    End,
    Frame,
    Pixels,
    Rejection,
    decode,
    decode_event,
    decode_pixels,
    pixel_type,
)

_MAGIC = b"FLR1"
_DESCRIPTOR = struct.Struct("<4sIIIQQ")
_FD = struct.Struct("i")
_ATTACH_S = 10.0
_KEPT_REJECTIONS = 1024


class _Kind(enum.IntEnum):
    PRODUCE = 1
    READ = 2
    VIEW = 3
    WELCOME = 4
    REFUSE = 5
    GRANT = 6
    FRAME = 7
    RESULT = 8
    RELEASE = 9
    EVENT = 10
    HOLD = 11


class _Packet(NamedTuple):
    kind: int
    cell: int = 0
    offset: int = 0
    ticket: int = 0
    size: int = 0
    text: bytes = b""


class _Attachment:
    """The socket to the daemon, and the memory of the cells that came over it."""

    def __init__(self, endpoint: Endpoint, kind: _Kind, size: int, deadline: Deadline) -> None:
        self._name, self._process = endpoint.text, os.getpid()
        # A private mapping shows the daemon's writes until we write, which RingReader.close uses.
        self._access = mmap.ACCESS_WRITE if kind == _Kind.PRODUCE else mmap.ACCESS_COPY
        self.memory: dict[int, mmap.mmap] = {}
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.setblocking(False)
        try:
            self.cells = self._greet(endpoint, _Packet(kind, endpoint.queue, size=size), deadline)
        except BaseException:
            self.close()
            raise

    def _greet(self, endpoint: Endpoint, request: _Packet, deadline: Deadline) -> int:
        try:
            self._socket.connect(endpoint.address)
        except OSError as error:
            raise ConnectionError(f"cannot attach to {self._name}: {error.strerror}") from None
        with contextlib.suppress(ConnectionError):  # the reason for a hang-up is still to be read
            self.send(request, deadline)
        self.wait(deadline)
        answer = self.take()
        if answer is None or answer.kind != _Kind.WELCOME:
            raise TimeoutError(f"{self._name} sent no welcome in {deadline.timeout:g} s")
        return answer.cell

    def fileno(self) -> int:
        return self._socket.fileno()

    def wait(self, deadline: Deadline, event: int = select.POLLIN) -> bool:
        poller = select.poll()
        poller.register(self._socket, event)
        return bool(poller.poll(deadline.left_ms))

    def send(self, packet: _Packet, deadline: Deadline) -> None:
        data = _DESCRIPTOR.pack(_MAGIC, *packet[:-1]) + packet.text
        while True:
            try:
                self._socket.send(data, socket.MSG_NOSIGNAL)
                return
            except BlockingIOError:
                if not self.wait(deadline, select.POLLOUT):
                    raise self.stalled(deadline) from None
            except ConnectionError:
                raise ConnectionError(f"the daemon has closed {self._name}") from None

    def stalled(self, deadline: Deadline) -> TimeoutError:
        return TimeoutError(
            f"{self._name} took nothing for {deadline.timeout:g} s: "
            "the daemon may be waiting for a reader"
        )

    def take(self) -> _Packet | None:
        """Returns the next packet, if one is there."""
        try:
            data, passed, _, _ = self._socket.recvmsg(
                _DESCRIPTOR.size + MAX_RESULT_HEADER_BYTES,
                socket.CMSG_LEN(_FD.size),
                socket.MSG_CMSG_CLOEXEC,
            )
        except BlockingIOError:
            return None
        except ConnectionResetError:  # comes once, ahead of what the daemon had still sent
            return self.take()

        with contextlib.ExitStack() as cleanup:
            fds = [_FD.unpack(fd)[0] for _, _, fd in passed]
            for fd in fds:
                cleanup.callback(os.close, fd)
            packet = self._parse(data)
            for fd in fds:
                self.memory[packet.cell] = mmap.mmap(fd, 0, access=self._access)
        return packet

    def _parse(self, data: bytes) -> _Packet:
        if not data:
            raise ConnectionError(f"the daemon has closed {self._name}")
        if len(data) < _DESCRIPTOR.size or not data.startswith(_MAGIC):
            raise ConnectionError(f"{self._name} does not speak the ring's protocol")
        _, kind, cell, offset, ticket, size = _DESCRIPTOR.unpack_from(data)
        text = data[_DESCRIPTOR.size :]
        if kind == _Kind.REFUSE:
            raise ConnectionError(f"{self._name} refused: {text.decode(errors='replace')}")
        return _Packet(kind, cell, offset, ticket, size, text)

    def bytes_of(self, packet: _Packet) -> memoryview:
        memory = self.memory.get(packet.cell)
        if memory is None or packet.offset + packet.size > len(memory):
            raise ConnectionError(f"{self._name} named memory that it has not shared")
        return memoryview(memory)[packet.offset : packet.offset + packet.size]

    def close(self) -> None:
        if os.getpid() == self._process:  # a forked child would keep the connection open
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        self.memory = {}  # each mapping goes with its last view


class _Cells:
    """A producer's cells, all of one size. Each is free, lent to the user, or with the daemon."""

    def __init__(
        self, endpoint: Endpoint, size: int, rejections: deque[Rejection], deadline: Deadline
    ) -> None:
        self._rejections = rejections
        self.ring = _Attachment(endpoint, _Kind.PRODUCE, size, deadline)
        self.size = size
        self.free: deque[_Packet] = deque()
        self.lent: dict[int, tuple[_Packet, weakref.finalize[..., Any]]] = {}  # by id of the array
        self.sent: dict[int, tuple[int, bytes]] = {}  # by cell: its frame's index and header

    def _take_grant(self) -> bool:
        packet = self.ring.take()
        if packet and packet.kind == _Kind.GRANT:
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

    def lend(self, shape: tuple[int, ...], dtype: np.dtype[Any], deadline: Deadline) -> Pixels:
        while not self.free:
            self.await_grant(deadline)
        grant = self.free.popleft()
        # Every view of the result has `owner` as its base, and so keeps it alive.
        owner = np.frombuffer(self.ring.bytes_of(grant), dtype, math.prod(shape))
        self.lent[id(owner)] = grant, weakref.finalize(owner, self._unused, id(owner))
        return owner.reshape(shape)

    def _unused(self, key: int) -> None:
        if loan := self.lent.pop(key, None):  # unless Ctrl-C came before it was noted
            self.free.append(loan[0])

    def holds_in_place(self, pixels: Pixels) -> bool:
        owner = pixels.base
        return (
            isinstance(owner, np.ndarray)
            and id(owner) in self.lent
            and pixels.flags.c_contiguous
            and pixels.dtype.isnative
            and pixels.nbytes == owner.nbytes
        )

    def commit(self, index: int, header: bytes, pixels: Pixels, deadline: Deadline) -> None:
        grant, finalizer = self.lent[id(pixels.base)]
        frame = _Packet(_Kind.FRAME, grant.cell, 0, grant.ticket, pixels.nbytes, header)
        self.ring.send(frame, deadline)
        finalizer.detach()
        del self.lent[id(pixels.base)]
        self.sent[grant.cell] = index, header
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
        return self._cells_for(1, Deadline(0)).ring.fileno()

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

    def acquire(self, shape: tuple[int, int], dtype: np.dtype[Any], deadline: Deadline) -> Pixels:
        cells = self._cells_for(math.prod(shape) * dtype.itemsize, deadline)
        if len(cells.lent) >= max(cells.ring.cells - 1, 1):  # keep a cell to copy into
            return np.empty(shape, dtype)
        return cells.lend(shape, dtype, deadline)

    def send(self, header: bytes, pixels: Pixels | None, deadline: Deadline) -> None:
        cells = self._cells_for(1 if pixels is None else pixels.nbytes, deadline)
        if pixels is None:
            cells.ring.send(_Packet(_Kind.EVENT, text=header), deadline)
            return
        in_cell = pixels
        if not cells.holds_in_place(pixels):
            in_cell = cells.lend(pixels.shape, pixel_type(pixels.dtype), deadline)
            self._copier.copy(in_cell, pixels)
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
        kind = _Kind.HOLD if lossless else _Kind.READ if endpoint.lossless else _Kind.VIEW
        self._ring = _Attachment(endpoint, kind, 0, Deadline(_ATTACH_S))
        # The rest stay in circulation, however many frames the user keeps.
        self._lendable = self._ring.cells - (2 if self._ring.cells > 3 else 1)
        self._lent: dict[_Packet, memoryview] = {}

    def fileno(self) -> int:
        return self._ring.fileno()

    def wait(self, _: Collection[int], deadline: Deadline) -> None:
        self._ring.wait(deadline)

    def take(self, lane: int) -> Frame | End | None:
        packet = self._ring.take()
        if packet is None:
            return None
        if packet.kind == _Kind.RESULT:
            return self._frame(packet)
        end = decode_event(decode(packet.text)) if packet.kind == _Kind.EVENT else None
        return end or self.take(lane)

    def _frame(self, result: _Packet) -> Frame:
        receipt = _Packet(_Kind.RELEASE, result.cell, ticket=result.ticket)
        self._lent[receipt] = self._ring.bytes_of(result)
        # Every view of the pixels has `owner` as its base, and so keeps it alive.
        owner = np.frombuffer(self._lent[receipt].toreadonly(), np.uint8)
        release = weakref.finalize(owner, self._release, receipt)
        header = decode(result.text)
        if len(self._lent) <= self._lendable:
            return Frame(header, decode_pixels(header, owner), release)

        copy = owner.copy()
        copy.flags.writeable = False
        release()
        return Frame(header, decode_pixels(header, copy))

    def _release(self, receipt: _Packet) -> None:
        """Runs on whichever thread drops the last reference."""
        self._lent.pop(receipt, None)
        with contextlib.suppress(OSError):  # a hang-up has released everything
            self._ring.send(receipt, Deadline(0))

    def close(self) -> None:
        # Hanging up lets the daemon reuse cells that the user may still look at. A write to each
        # of their pages makes the kernel copy it, at the same address.
        for memory in list(self._lent.values()):
            data = np.frombuffer(memory, np.uint8)
            data[:: mmap.PAGESIZE] |= 0
            data[-1:] |= 0
        self._ring.close()
