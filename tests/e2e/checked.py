"""Frames whose every pixel can be checked after a chain, whichever frames came before."""

import functools
import json
import re

import numpy as np
from scipy import ndimage

CHAIN = "median size=3 | convolve kernel=2"
SHAPE = (60, 70)
SUMMARY = re.compile(
    r"frames: (?P<received>\d+) received, (?P<processed>\d+) processed, (?P<dropped>\d+) dropped, "
    r"(?P<rejected>\d+) rejected, (?P<in_flight>\d+) in flight; (?P<missing>\d+) missing"
)


@functools.cache
def _texture(shape):
    pixels = np.random.default_rng(shape).integers(500, 3000, shape, np.uint16)
    return pixels, ndimage.median_filter(pixels, 3, mode="nearest")


def frame(number, shape=SHAPE):
    return _texture(shape)[0] + np.uint16(number % 5000)


def message(number, shape=SHAPE, **header):
    header |= {"dtype": "uint16", "shape": shape, "frame": number}
    return [json.dumps(header).encode(), frame(number, shape).tobytes()]


def send(sender, numbers, shape=SHAPE, **options):
    for number in numbers:
        sender.send(frame(number, shape), number, **options)


def check(result, factor=2, dark=0):
    """Returns the frame's number."""
    number = result.header["frame"]
    expected = (_texture(result.pixels.shape)[1] + np.uint16(number % 5000) - dark) * factor
    assert np.array_equal(result.pixels, expected), f"frame {number} has wrong pixels"
    return number


def assert_balanced(counts):
    parts = [counts[key] for key in ("processed", "dropped", "rejected", "in_flight")]
    assert min(parts) >= 0
    assert counts["received"] == sum(parts)


def last_counts(daemon):
    """As a daemon that has stopped sums them up."""
    counts = {key: int(value) for key, value in SUMMARY.search(daemon.log()).groupdict().items()}
    assert_balanced(counts)
    return counts
