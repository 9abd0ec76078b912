"""A peer's socket to the shared ring, and the memory that comes over it."""

import contextlib
import enum
import mmap
import os
import select
import socket
import struct
from typing import Any, NamedTuple

import numpy as np

from fluorod._deadline import Deadline
from fluorod._endpoint import Endpoint
from fluorod._gpu import Block, Gpu, gpu_named
from fluorod._gpu_array import GpuArray, array_in
from fluorod._message import MAX_RESULT_HEADER_BYTES

_MAGIC = b"FLR1"
_DESCRIPTOR = struct.Struct("<4sIIIQQ")
_FD = struct.Struct("i")
_ROOM = _DESCRIPTOR.size + MAX_RESULT_HEADER_BYTES, socket.CMSG_LEN(_FD.size)
_ON_DEVICE = 1  # as the offset of a first packet and of its welcome


class Kind(enum.IntEnum):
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


class Packet(NamedTuple):
    kind: int
    cell: int = 0
    offset: int = 0
    ticket: int = 0
    size: int = 0
    text: bytes = b""


class Attachment:
    """The socket to the daemon, and the memory of the cells that came over it."""

    def __init__(self, endpoint: Endpoint, kind: Kind, size: int, deadline: Deadline) -> None:
        self._name, self._process = endpoint.text, os.getpid()
        # A private mapping shows the daemon's writes until we write, which RingReader.close uses.
        self._access = mmap.ACCESS_WRITE if kind == Kind.PRODUCE else mmap.ACCESS_COPY
        self._memory: dict[int, mmap.mmap | Block] = {}
        self.on_device = False  # the cells are ours alone, and have fences
        self.gpu: Gpu | None = None  # that they are on, unless the daemon's device is the CPU
        self._fences: tuple[memoryview, Block | None] | None = None  # for us, and for the GPU
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.setblocking(False)
        try:
            request = Packet(kind, endpoint.queue, _ON_DEVICE * endpoint.gpu, size=size)
            self.cells = self._greet(endpoint, request, deadline)
        except BaseException:
            self.close()
            raise

    def _greet(self, endpoint: Endpoint, request: Packet, deadline: Deadline) -> int:
        try:
            self._socket.connect(endpoint.address)
        except OSError as error:
            raise ConnectionError(f"cannot attach to {self._name}: {error.strerror}") from None
        with contextlib.suppress(ConnectionError):  # the reason for a hang-up is still to be read
            self.send(request, deadline)
        self.wait(deadline)
        answer = self.take()
        if answer is None or answer.kind != Kind.WELCOME:
            raise TimeoutError(f"{self._name} sent no welcome in {deadline.timeout:g} s")
        return answer.cell

    def fileno(self) -> int:
        return self._socket.fileno()

    def wait(self, deadline: Deadline, event: int = select.POLLIN) -> bool:
        poller = select.poll()
        poller.register(self._socket, event)
        return bool(poller.poll(deadline.left_ms))

    def send(self, packet: Packet, deadline: Deadline) -> None:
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

    def take(self) -> Packet | None:
        """Returns the next packet, if one is there."""
        try:
            data, passed, _, _ = self._socket.recvmsg(*_ROOM, socket.MSG_CMSG_CLOEXEC)
        except BlockingIOError:
            return None
        except ConnectionResetError:  # comes once, ahead of what the daemon had still sent
            return self.take()

        if not passed:
            return self._parse(data)
        with contextlib.ExitStack() as cleanup:
            fds = [_FD.unpack(fd)[0] for _, _, fd in passed]
            for fd in fds:
                cleanup.callback(os.close, fd)
            packet = self._parse(data)
            for fd in fds:
                self._map(packet, fd)
        return packet

    def _map(self, packet: Packet, fd: int) -> None:
        if packet.kind == Kind.WELCOME:
            self.on_device, self._access = True, mmap.ACCESS_WRITE
            self.gpu = gpu_named(packet.text.decode()) if packet.text else None
            fences = mmap.mmap(fd, 0)
            self._fences = memoryview(fences).cast("Q"), self.gpu.pin(fences) if self.gpu else None
        elif self.gpu:
            self._memory[packet.cell] = self.gpu.map(fd, packet.size)
        else:
            self._memory[packet.cell] = mmap.mmap(fd, 0, access=self._access)

    def set_fence(self, cell: Packet) -> None:
        """Lets the daemon act on a FRAME or RELEASE after our work on the GPU. Any thread."""
        if not (fences := self._fences):
            return
        words, pinned = fences
        offset = cell.cell * words.itemsize
        # A write by a GPU that has no work of ours would cost the daemon its turn there.
        if not (pinned and self.gpu and self.gpu.write_later(pinned.address + offset, cell.ticket)):
            words[cell.cell] = cell.ticket

    def _parse(self, data: bytes) -> Packet:
        if not data:
            raise ConnectionError(f"the daemon has closed {self._name}")
        if len(data) < _DESCRIPTOR.size or not data.startswith(_MAGIC):
            raise ConnectionError(f"{self._name} does not speak the ring's protocol")
        _, kind, cell, offset, ticket, size = _DESCRIPTOR.unpack_from(data)
        text = data[_DESCRIPTOR.size :]
        if kind == Kind.REFUSE:
            raise ConnectionError(f"{self._name} refused: {text.decode(errors='replace')}")
        return Packet(kind, cell, offset, ticket, size, text)

    def _memory_of(self, packet: Packet) -> Any:
        memory = self._memory.get(packet.cell)
        if memory is None or packet.offset + packet.size > len(memory):
            raise ConnectionError(f"{self._name} named memory that it has not shared")
        return memory

    def bytes_of(self, packet: Packet) -> memoryview:
        """For a cell on the host."""
        return memoryview(self._memory_of(packet))[packet.offset : packet.offset + packet.size]

    def array_of(self, packet: Packet, shape: tuple[int, ...], dtype: np.dtype[Any]) -> GpuArray:
        """For a cell on a GPU."""
        assert self.gpu
        array = array_in(self.gpu, self._memory_of(packet), shape, dtype)
        if array.nbytes > packet.size:
            raise ValueError(f"a cell has {packet.size} bytes, too few for {shape} of {dtype}")
        return array

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if os.getpid() == self._process:  # a forked child would keep the connection open
            if self.gpu:  # after the hang-up, the daemon waits for no fence
                with contextlib.suppress(RuntimeError):
                    self.gpu.await_writes()
            self.hang_up()
        self._socket.close()
        self._memory, self._fences = {}, None  # each mapping goes with its last view
