"""A stream of frames across hosts, whose every result is checked against NumPy."""

import contextlib
import itertools

import numpy as np

from fluorod import End
from harness.daemon import PATIENCE_S

SHAPE = (24, 40)
CHAIN = "flip axis=x"


class ThisMachine:
    """Stands in for a host of harness.network."""

    address = None
    entered = contextlib.nullcontext


_ports = itertools.count(5000)


def endpoint_on(host, options):
    return f"tcp://{host.address}:{next(_ports)},{options}" if host.address else f"tcp,{options}"


def picture(number):
    return np.random.default_rng(number).integers(0, 65536, SHAPE, np.uint16)


def send_pictures(sender, numbers):
    for number in numbers:
        sender.send(picture(number), number)


def next_number(receiver, timeout=PATIENCE_S):
    """Returns None for an end."""
    result = receiver.receive(timeout, ends=True)
    if isinstance(result, End):
        return None
    number = result.header["frame"]
    assert np.array_equal(result.pixels, picture(number)[:, ::-1]), f"frame {number} is wrong"
    return number


def take(receiver, count):
    return [next_number(receiver) for _ in range(count)]


def take_series(receiver):
    return list(iter(lambda: next_number(receiver), None))


def lost_numbers(receiver):
    lost = [number for gap in receiver.lost for number in gap.frames]
    assert receiver.missed == len(lost)
    return lost
