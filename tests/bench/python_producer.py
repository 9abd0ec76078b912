"""Sends frames from arrays of its own with the Python client: `RING SIZE SECONDS`."""

import json
import sys
import time

from bench.workload import HISTORY, ROTATION, Workload
from fluorod import Receiver, Sender
from harness.daemon import PATIENCE_S


def send_frames(ring: str, size: int, seconds: float) -> dict[str, float]:
    """Only the last result is read, so that no reader takes the GIL meanwhile."""
    workload = Workload(size)
    frames = workload.frames()
    with Sender(ring) as sender:
        for sent in range(HISTORY):
            sender.send(frames[sent % ROTATION], sent)
        start, first = time.monotonic(), sent
        while (took := time.monotonic() - start) < seconds or sent == first:
            sent += 1
            sender.send(frames[sent % ROTATION], sent)

        with Receiver(ring) as receiver:
            sender.send(frames[(sent + 1) % ROTATION], sent + 1)
            while (result := receiver.receive(PATIENCE_S)).header.get("frame") != sent + 1:
                continue
            workload.check(result.pixels, [number % ROTATION for number in range(sent + 2)])
        sender.end()
    return {"frames_per_s": (sent - first) / took}


if __name__ == "__main__":
    print(json.dumps(send_frames(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))))
