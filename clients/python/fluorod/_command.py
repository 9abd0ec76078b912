"""The command `fluorod-client`."""

import argparse
import contextlib
import math
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tqdm import tqdm

from fluorod import __version__
from fluorod._control import Control
from fluorod._endpoint import parse_endpoints
from fluorod._errors import DeliveryError
from fluorod._message import End, Pixels, checked_name
from fluorod._reading import count_frames, list_files, read_frames
from fluorod._receiver import Receiver
from fluorod._sender import Sender
from fluorod._writing import open_store

_INPUT = "tcp://127.0.0.1:5555"
_GAP_S = 5.0  # in a file, order matters more than delay
_OUTPUT = "tcp://127.0.0.1:5556"


class _UsageError(Exception):
    pass


@contextlib.contextmanager
def _checking_usage() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise _UsageError(error) from None


def _printable(text: object) -> str:
    return "".join(each if each.isprintable() else "?" for each in str(text))


def _say(text: object) -> None:
    tqdm.write(f"fluorod-client: {_printable(text)}", file=sys.stderr)


def _paced(frames: Iterator[Pixels], rate: float) -> Iterator[Pixels]:
    due = time.monotonic()
    for pixels in frames:
        # Oversleeping is made up for, but a stall is not followed by a burst.
        due = max(due, time.monotonic() - 0.1)
        time.sleep(max(due - time.monotonic(), 0))
        yield pixels
        due += 1 / rate


def _send(options: argparse.Namespace) -> int:
    inputs = options.input or [_INPUT]
    with _checking_usage():
        parse_endpoints(inputs, output=False)
        checked_name("--series", options.series or "")
        control = Control(options.control) if options.control else None
    files = list_files(options.files)
    total = sum(count_frames(path) for path in files) * options.repeat

    frames: Iterator[Pixels] = (
        pixels for _ in range(options.repeat) for path in files for pixels in read_frames(path)
    )
    if options.rate:
        frames = _paced(frames, options.rate)
    with Sender(inputs, control=control, timeout=options.timeout) as sender:
        with tqdm(total=total, unit=" frames", disable=options.quiet) as progress:
            for number, pixels in enumerate(frames):
                sender.send(pixels, number, series=options.series)
                progress.update()
        sender.end()
    print(f"sent {total} frame(s)" + (", and the daemon took them all" if control else ""))
    return 0


def _collect(
    receiver: Receiver, add: Callable[[Pixels], None], options: argparse.Namespace
) -> tuple[int, int | None]:
    """Returns how many frames were stored, and how many should have been, if that is known."""
    count = 0
    with tqdm(total=options.frames, unit=" frames", disable=options.quiet) as progress:
        try:
            while count != options.frames:
                message = receiver.receive(options.timeout, ends=True)
                if isinstance(message, End):
                    return count, options.frames or message.header.get("frames")
                with message:
                    add(message.pixels)
                count += 1
                progress.update()
        except TimeoutError as error:
            _say(error)
        except KeyboardInterrupt:
            _say("interrupted")
    return count, options.frames


def _receive(options: argparse.Namespace) -> int:
    outputs = options.output or [_OUTPUT]
    with _checking_usage():
        parse_endpoints(outputs, output=True)
        store = open_store(options.out, options.force, options.frames)
    with contextlib.closing(store), Receiver(outputs, gap_timeout=_GAP_S) as receiver:
        count, expected = _collect(receiver, store.add, options)

    if not count:
        _say("no frame came, and nothing was written")
        return 1
    print(f"wrote {count} frame(s) to {_printable(options.out)}")
    short = expected is not None and count < expected
    if short:
        _say(f"only {count} of {expected} frames came")
    if receiver.missed:
        _say(f"{receiver.missed} result(s) were missed; a push output waits for its reader")
    return 1 if short or receiver.missed else 0


def _positive(kind: Callable[[str], float], noun: str) -> Callable[[str], float]:
    def read(text: str) -> float:
        with contextlib.suppress(ValueError):
            if 0 < kind(text) < math.inf:
                return kind(text)
        raise argparse.ArgumentTypeError(f"{text!r} is not {noun} above 0")

    return read


_COUNT = _positive(int, "a whole number")
_NUMBER = _positive(float, "a number")


def _define_send(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_send)
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", type=Path, help="TIFF, .npy, or a folder of them")
    add("--input", metavar="ENDPOINT", action="append", help=f"may be repeated ({_INPUT})")
    add("--control", metavar="ADDRESS", help="ask the daemon there for proof of delivery")
    add("--rate", metavar="HZ", type=_NUMBER, help="frames per second (as fast as they are taken)")
    add("--series", metavar="NAME", help="the name of the series")
    add("--repeat", metavar="N", type=_COUNT, default=1, help="send everything N times")
    add("--timeout", metavar="SECONDS", type=_NUMBER, default=10, help="for each wait (10)")
    add("--quiet", action="store_true", help="show no progress")


def _define_receive(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_receive)
    add = parser.add_argument
    add("out", metavar="OUT", help="a .tif or .npy stack, or a folder for numbered TIFF files")
    add("--output", metavar="ENDPOINT", action="append", help=f"may be repeated ({_OUTPUT})")
    add("--frames", metavar="N", type=_COUNT, help="stop after N frames")
    add("--timeout", metavar="SECONDS", type=_NUMBER, help="stop when nothing comes for so long")
    add("--force", action="store_true", help="replace OUT if it exists")
    add("--quiet", action="store_true", help="show no progress")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fluorod-client",
        description="Send image files to fluorod, and save its results. "
        "Endpoints are written as the daemon was given them.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, define, summary in (
        ("send", _define_send, "send files as one series"),
        ("receive", _define_receive, "save results, up to the end of a series"),
    ):
        define(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    return parser


def main() -> int:
    options = _parser().parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(options.run(options))
    except _UsageError as error:
        _say(error)
        return 2
    except (DeliveryError, OSError, ValueError) as error:
        _say(error)
    except KeyboardInterrupt:
        _say("interrupted")
    return 1
