"""A client in a process of its own, which a test can kill.

As a program it obeys the commands of tests/clients/client_process.c, with the Python package.
"""

import json
import os
import subprocess
import sys

import numpy as np

from fluorod import DeliveryError, End, Frame, Receiver, Sender
from harness import find_program
from harness.daemon import PATIENCE_S

LANGUAGES = ("python", "c")


class ClientError(Exception):
    pass


class ClientProcess:
    def __init__(self, language):
        command = (
            [find_program("fluorod-client-process")]
            if language == "c"
            else [sys.executable, "-m", "e2e.client_process"]
        )
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        )
        self.missed = self.restarts = 0

    def do(self, *words, data=b""):
        self._process.stdin.write(" ".join(map(str, words)).encode() + b"\n" + data)
        self._process.stdin.flush()
        answer = self._process.stdout.readline().decode()
        assert answer, "the client has crashed"
        if not answer.startswith("ok"):
            raise ClientError(answer)
        return [int(word) for word in answer.split()[1:]]

    def send(self, pixels, number, verb="send"):
        self.do(verb, number, *pixels.shape, data=pixels.tobytes())

    def receive(self, verb="receive"):
        self.missed, self.restarts, size = self.do(verb)
        header = json.loads(self._process.stdout.readline())
        if not size:
            return End(header)
        pixels = np.frombuffer(self._process.stdout.read(size), header["dtype"])
        return Frame(header, pixels.reshape(header["shape"]))

    def kill(self):
        with self._process:
            self._process.kill()


class _Client:
    def sender(self, endpoint, control=None):
        self._end = Sender(endpoint, control=control, timeout=PATIENCE_S)

    def receiver(self, endpoint):
        self._end = Receiver(endpoint)

    def _pixels(self, height, width):
        data = sys.stdin.buffer.read(2 * int(height) * int(width))
        return np.frombuffer(data, np.uint16).reshape(int(height), int(width))

    def send(self, number, *shape):
        self._end.send(self._pixels(*shape), int(number))

    def fill(self, _, *shape):
        pixels = self._pixels(*shape)
        self._kept = self._end.acquire(pixels.shape, pixels.dtype)
        self._kept[: len(pixels) // 2] = pixels[: len(pixels) // 2]

    def keep(self):
        self._kept = message = self._end.receive(PATIENCE_S, ends=True)
        data = message.pixels.tobytes() if isinstance(message, Frame) else b""
        counts = f"{self._end.missed} {self._end.restarts} {len(data)}"
        return f"ok {counts}\n{json.dumps(message.header)}\n".encode() + data

    def receive(self):
        answer, self._kept = self.keep(), None
        return answer

    def end(self):
        self._end.end()

    def close(self):
        self._end.close()


if __name__ == "__main__":
    client = _Client()
    for line in sys.stdin.buffer:
        verb, *words = line.decode().split()
        try:
            sys.stdout.buffer.write(getattr(client, verb)(*words) or b"ok\n")
        except (OSError, DeliveryError) as error:
            sys.stdout.buffer.write(f"{error}\n".encode())
        sys.stdout.buffer.flush()
