"""What the commands of `fluorod-client` share: argument types, usage errors and messages."""

import argparse
import contextlib
import math
import signal
import sys
from collections.abc import Callable, Iterator
from types import FrameType

from tqdm import tqdm


class UsageError(Exception):
    pass


@contextlib.contextmanager
def checking_usage() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UsageError(error) from None


def printable(text: object) -> str:
    return "".join(each if each.isprintable() else "?" for each in str(text))


def say(text: object) -> None:
    tqdm.write(f"fluorod-client: {printable(text)}", file=sys.stderr)


def _positive(kind: Callable[[str], float], noun: str) -> Callable[[str], float]:
    def read(text: str) -> float:
        with contextlib.suppress(ValueError):
            if 0 < kind(text) < math.inf:
                return kind(text)
        raise argparse.ArgumentTypeError(f"{text!r} is not {noun} above 0")

    return read


def number_within(least: float, most: float) -> Callable[[str], float]:
    def read(text: str) -> float:
        with contextlib.suppress(ValueError):
            if least <= float(text) <= most:
                return float(text)
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from {least:g} to {most:g}")

    return read


COUNT = _positive(int, "a whole number")
NUMBER = _positive(float, "a number")


def on_hang_up(handler: Callable[[int, FrameType | None], object]) -> None:
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        signal.signal(signal.SIGHUP, handler)
