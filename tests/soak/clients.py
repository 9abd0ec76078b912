"""Usage: clients.py send INPUT CONTROL TIMEOUT SERIES SIDE NUMBER...
       clients.py receive OUTPUT OUT

They are `fluorod-client send` and `receive`, less the libraries for progress bars and for reading
files. The first prints each number that it has sent, and the second what its file lacks. A negative
number is sent as its opposite, in a shape that the daemon rejects.
"""

import contextlib
import functools
import sys
import time

import numpy as np

from fluorod import Receiver, Sender
from fluorod._destination import find_destination
from fluorod._endpoint import parse_endpoints
from fluorod._message import Pixels
from fluorod._saver import SeriesSaver
from fluorod._writer import Annotations

_PERIOD_S = 0.002


@functools.cache
def _texture(side: int) -> Pixels:
    texture = np.random.default_rng(side).integers(0, 3000, (side, side), np.uint16)
    texture[0, 0] = 0
    return texture


def picture(number: int, side: int) -> Pixels:
    """Its first pixel is the number."""
    return _texture(side) + np.uint16(number)


def send(endpoint: str, control: str, timeout: str, series: str, side: str, *numbers: str) -> int:
    with Sender(endpoint, control=control, timeout=float(timeout)) as sender:
        for number in map(int, numbers):
            sender.send(picture(abs(number), int(side) - (number < 0)), abs(number), series=series)
            print(abs(number), flush=True)
            time.sleep(_PERIOD_S)
    return 0


def receive(endpoint: str, out: str) -> int:
    faults = []
    with Receiver(endpoint, lossless=True) as receiver:
        saver = SeriesSaver(receiver, parse_endpoints(endpoint, output=True))
        try:
            with contextlib.closing(find_destination(out, False).open(Annotations())) as writer:
                saver.run(writer, None, lambda: None)
        except OSError as error:
            faults.append(f"stopped after {saver.count} frame(s): {error}")
        faults += saver.faults() if saver.count else ["no frame came"]
    print("\n".join(faults))
    return 1 if faults else 0


if __name__ == "__main__":
    _, verb, *words = sys.argv
    sys.exit(send(*words) if verb == "send" else receive(*words))
