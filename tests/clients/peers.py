"""Scripted stand-ins for the daemon's sockets, written from docs/reference/."""

import contextlib
import fcntl
import json
import mmap
import os
import socket
import struct
import threading

import numpy as np
import zmq

PRODUCE, READ, VIEW, WELCOME, REFUSE, GRANT, FRAME, RESULT, RELEASE, EVENT = range(1, 11)
F_SEAL_FUTURE_WRITE = 0x10
PATIENCE_S = 10


def picture(number, shape=(6, 10), dtype="uint16"):
    return np.random.default_rng(number).integers(0, 200, shape).astype(dtype)


def result_header(pixels, seq):
    return {"dtype": pixels.dtype.name, "shape": list(pixels.shape), "seq": seq}


def publish(output, seq, pixels=None):
    pixels = picture(seq) if pixels is None else pixels
    output.send_multipart([json.dumps(result_header(pixels, seq)).encode(), pixels])


def take(source):
    """Returns the header of the next message but padding, and its pixels or None."""
    parts = source.recv_multipart()
    header = json.loads(parts[0])
    if header.get("event") == "padding":
        return take(source)
    if "event" in header:
        assert len(parts) == 1
        return header, None
    assert len(parts) == 2
    return header, np.frombuffer(parts[1], header["dtype"]).reshape(header["shape"])


def take_series(source):
    """Returns the frames as (header, pixels), and the end's header."""
    frames = []
    while (message := take(source))[1] is not None:
        frames.append(message)
    return frames, message[0]


@contextlib.contextmanager
def answering(server, answer):
    """Serves a REP socket with `answer(request, parts)`."""
    done = threading.Event()

    def serve():
        while not done.is_set():
            if server.poll(10):
                first, *rest = server.recv_multipart()
                server.send_json(answer(json.loads(first), rest))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def accountant(source, **losses):
    """Returns an answer to `status`. Until an end comes, it tells of an earlier, equal series."""
    last = {"number": 7, "series": "s", "frames": 3, "received": 3}
    last |= {"missing": 0, "dropped": 0, "rejected": 0}
    received = 0

    def answer(request, parts):
        nonlocal received
        assert request == {"command": "status"}
        if source.poll(0):  # one message at a time, so that the client has to ask again
            header, pixels = take(source)
            received += pixels is not None
            if pixels is None:
                last.update(losses, number=last["number"] + 1, frames=header["frames"])
                last.update(series=header.get("series"), received=received - last["missing"])
        named = [{"frame": None, "dropped": False, "reason": "the shape is wrong"}]
        return {"ok": True, "last_series": last | {"losses": named * bool(last["rejected"])}}

    return answer


class RingPeer:
    """The daemon's end of one attachment."""

    def __init__(self, listener, cells):
        self.socket = listener.accept()[0]
        self.socket.settimeout(PATIENCE_S)
        self.memory, self.held, self.tickets = {}, {}, 100
        self.kind, asked, _, self.size, _ = self.receive()
        self.cells = asked or cells
        self.send(WELCOME, self.cells)
        for cell in range(self.cells if self.kind == PRODUCE else 0):
            self.lend(GRANT, cell, self.size)

    def send(self, kind, cell=0, offset=0, ticket=0, size=0, text=b"", fds=()):
        packet = struct.pack("<4sIIIQQ", b"FLR1", kind, cell, offset, ticket, size) + text
        socket.send_fds(self.socket, [packet], fds)

    def receive(self):
        try:
            packet = self.socket.recv(1 << 17)
        except ConnectionResetError:  # comes once, ahead of what the client had still sent
            packet = self.socket.recv(1 << 17)
        magic, kind, cell, _, ticket, size = struct.unpack_from("<4sIIIQQ", packet)
        assert magic == b"FLR1"
        return kind, cell, ticket, size, packet[32:]

    def lend(self, kind, cell, size, offset=0, text=b"", data=b""):
        fds = []
        if len(self.memory.get(cell, b"")) < offset + size:
            fds = [os.memfd_create("cell", os.MFD_ALLOW_SEALING)]
            os.ftruncate(fds[0], offset + size)
            self.memory[cell] = mmap.mmap(fds[0], 0)
            fcntl.fcntl(fds[0], fcntl.F_ADD_SEALS, F_SEAL_FUTURE_WRITE if kind == RESULT else 0)
        self.memory[cell][offset : offset + len(data)] = data
        self.tickets += 1
        self.held[cell] = self.tickets
        self.send(kind, cell, offset, self.tickets, size, text, fds)
        for fd in fds:
            os.close(fd)

    def take(self, grant=True):
        kind, cell, ticket, size, text = self.receive()
        header = json.loads(text)
        if kind == EVENT:
            return header, None
        assert (kind, ticket) == (FRAME, self.held.pop(cell))
        pixels = np.frombuffer(self.memory[cell][:size], header["dtype"]).reshape(header["shape"])
        if grant:
            with contextlib.suppress(ConnectionError):
                self.lend(GRANT, cell, self.size)
        return header, pixels

    def await_release(self):
        kind, cell, ticket, _, _ = self.receive()
        assert (kind, ticket) == (RELEASE, self.held.pop(cell))

    def is_quiet(self):
        return not zmq.select([self.socket], [], [], 0)[0]

    def publish(self, seq, pixels=None):
        pixels = picture(seq) if pixels is None else pixels
        while len(self.held) == self.cells:
            self.await_release()
        cell = next(cell for cell in range(1000, 1024) if cell not in self.held)
        text = json.dumps(result_header(pixels, seq)).encode()
        self.lend(RESULT, cell, pixels.nbytes, 64, text, pixels.tobytes())


class Ring:
    def __init__(self, path):
        self.endpoint = f"ring://{path}"
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.settimeout(PATIENCE_S)
        self.listener.bind(str(path))
        self.listener.listen()
        self.peers = []

    def accept(self, cells=4):
        self.peers.append(RingPeer(self.listener, cells))
        return self.peers[-1]

    def close(self):
        self.listener.close()
        for peer in self.peers:
            peer.socket.close()
