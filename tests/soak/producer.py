"""Usage: producer.py RING SIZE SECONDS

Sends frames as fast as they are taken, once a line comes on standard input. Like a frame grabber's
DMA it spends no time on pixels: each cell keeps the picture that it got first, which `meta` names.
"""

import json
import sys
import time

from bench.workload import Workload
from fluorod import Sender
from harness.daemon import PATIENCE_S
from soak.checker import PICTURES


def produce(ring: str, size: int, seconds: float) -> int:
    pictures = Workload(size, PICTURES).frames()
    held: dict[int, int] = {}  # the picture, by the cell's address
    sent = 0
    with Sender(f"{ring},queue={PICTURES}", timeout=PATIENCE_S) as sender:
        print("ready", flush=True)
        sys.stdin.readline()
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            cell = sender.acquire((size, size), "uint16")
            if (address := cell.ctypes.data) not in held:
                cell[...] = pictures[held.setdefault(address, len(held))]
            sender.send(cell, sent, meta=held[address])
            sent += 1
        sender.end()
    return sent


if __name__ == "__main__":
    print(json.dumps({"sent": produce(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))}))
