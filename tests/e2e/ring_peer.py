"""A peer of the ring that will say anything, written from docs/reference/ring.md.

As a program it sends frames to the ring at the path given, until it is killed.
"""

import json
import mmap
import os
import socket
import struct
import sys
from collections import namedtuple

PRODUCE, READ, VIEW, WELCOME, REFUSE, GRANT, FRAME, RESULT, RELEASE, EVENT = range(1, 11)
DESCRIPTOR = struct.Struct("<4sIIIQQ")
HEADER = {"dtype": "uint16", "shape": [4, 6]}
FRAME_BYTES = 48

Packet = namedtuple("Packet", "kind cell offset ticket bytes text", defaults=(0, 0, 0, 0, b""))


class Peer:
    def __init__(self, path):
        self.files = {}  # by cell
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(30)
        self.socket.connect(str(path))

    def close(self):
        self.socket.close()
        while self.files:
            os.close(self.files.popitem()[1])

    def send(self, packet):
        self.socket.send(DESCRIPTOR.pack(b"FLR1", *packet[:-1]) + packet.text)

    def receive(self):
        """Returns None after the hang-up."""
        data, files, _, _ = socket.recv_fds(self.socket, 1 << 17, 1)
        if not data:
            return None
        packet = Packet(*DESCRIPTOR.unpack_from(data)[1:], data[DESCRIPTOR.size :])
        for file in files:
            if packet.cell in self.files:
                os.close(self.files[packet.cell])
            self.files[packet.cell] = file
        return packet

    def attach(self, kind, cells=0, size=FRAME_BYTES, on_device=False):
        self.send(Packet(kind, cells, int(on_device), bytes=size if kind == PRODUCE else 0))
        welcome = self.receive()
        if on_device:
            self.fences = memoryview(mmap.mmap(self.files[welcome.cell], 0)).cast("Q")
        return welcome

    def fill(self, grant, number):
        """Writes a numbered frame into the cell, and returns the packet that would send it."""
        with mmap.mmap(self.files[grant.cell], 0) as memory:
            memory[:FRAME_BYTES] = struct.pack("<H", number) * (FRAME_BYTES // 2)
        text = json.dumps({**HEADER, "frame": number}).encode()
        return Packet(FRAME, grant.cell, 0, grant.ticket, FRAME_BYTES, text)


if __name__ == "__main__":
    peer = Peer(sys.argv[1])
    peer.attach(PRODUCE, size=1 << 20)
    print("attached", flush=True)
    while True:
        peer.send(peer.fill(peer.receive(), 1))
