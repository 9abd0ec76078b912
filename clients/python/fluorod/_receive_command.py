"""The command `fluorod-client receive`."""

import argparse
import contextlib
import itertools
from collections.abc import Callable

from tqdm import tqdm

from fluorod._endpoint import parse_endpoints
from fluorod._frame_merge import Gap
from fluorod._message import End, Pixels
from fluorod._receiver import Receiver
from fluorod._terminal import COUNT, NUMBER, checking_usage, printable, say
from fluorod._writing import open_store

_GAP_S = 5.0  # in a file, order matters more than delay
_OUTPUT = "tcp://127.0.0.1:5556"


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
            say(error)
        except KeyboardInterrupt:
            say("interrupted")
    return count, options.frames


def _say_lost(gaps: list[Gap]) -> None:
    for series, its_gaps in itertools.groupby(gaps, lambda gap: gap.series):
        spans = (f"{r[0]}" if r[0] == r[-1] else f"{r[0]}-{r[-1]}" for _, r in its_gaps)
        say(f"never came{'' if series is None else f' of series {series}'}: {', '.join(spans)}")


def _receive(options: argparse.Namespace) -> int:
    outputs = options.output or [_OUTPUT]
    with checking_usage():
        first, *others = parse_endpoints(outputs, output=True)
        store = open_store(options.out, options.force, options.frames)
    with (
        contextlib.closing(store),
        Receiver(outputs, gap_timeout=options.gap_timeout, order=options.order) as receiver,
    ):
        count, expected = _collect(receiver, store.add, options)

    if not count:
        say("no frame came, and nothing was written")
        return 1
    print(f"wrote {count} frame(s) to {printable(options.out)}")
    missed = receiver.missed
    if first.thinned and first.lossless and not others:  # its only gaps were asked for
        expected, missed = options.frames, 0
    short = expected is not None and count < expected
    if short:
        say(f"only {count} of {expected} frames came")
    if missed and receiver.order == "frame":
        say(f"{missed} frame(s) are lost")
        _say_lost(receiver.lost)
    elif missed:
        say(f"{missed} result(s) were missed; a push output waits for its reader")
    if receiver.late:
        say(f"{receiver.late} frame(s) came late and are stored out of order; raise --gap-timeout")
    if receiver.restarts:
        say("the daemon was restarted meanwhile, and what it held is lost")
    return 1 if short or missed or receiver.late or receiver.restarts else 0


def define_receive(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_receive)
    add = parser.add_argument
    add("out", metavar="OUT", help="a .tif or .npy stack, or a folder for numbered TIFF files")
    add("--output", metavar="ENDPOINT", action="append", help=f"may be repeated ({_OUTPUT})")
    add("--order", choices=("seq", "frame"), help="merge by this (frame, if of several daemons)")
    add("--gap-timeout", metavar="SECONDS", type=NUMBER, default=_GAP_S, help="for a frame (5)")
    add("--frames", metavar="N", type=COUNT, help="stop after N frames")
    add("--timeout", metavar="SECONDS", type=NUMBER, help="stop when nothing comes for so long")
    add("--force", action="store_true", help="replace OUT if it exists")
    add("--quiet", action="store_true", help="show no progress")
