"""The command `fluorod-client receive`."""

import argparse
import contextlib
import signal

from tqdm import tqdm

from fluorod._endpoint import parse_endpoints
from fluorod._receiver import Receiver
from fluorod._saving import Saving
from fluorod._terminal import COUNT, NUMBER, checking_usage, printable, say
from fluorod._writing import Store, open_store

_GAP_S = 5.0  # in a file, order matters more than delay
_OUTPUT = "tcp://127.0.0.1:5556"


def _fail_on_hang_up() -> None:
    def hang_up(*_: object) -> None:
        raise OSError("the terminal has hung up")

    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        signal.signal(signal.SIGHUP, hang_up)


def _save(saving: Saving, store: Store, options: argparse.Namespace) -> list[str]:
    """Returns the failure that ended it, if one did."""
    try:
        with (
            contextlib.closing(store),
            tqdm(total=options.frames, unit=" frames", disable=options.quiet) as progress,
        ):
            saving.run(store, options.timeout, progress.update)
    except KeyboardInterrupt:
        say("interrupted")
    except (OSError, ValueError) as error:
        return [f"stopped after {saving.count} frame(s): {error}"]
    if saving.silence:
        say(saving.silence)
    return []


def _receive(options: argparse.Namespace) -> int:
    outputs, order = options.output or [_OUTPUT], options.order
    with checking_usage():
        endpoints = parse_endpoints(outputs, output=True, lossless=True)
        store = open_store(options.out, options.force, options.frames)
    _fail_on_hang_up()
    with Receiver(outputs, gap_timeout=options.gap_timeout, order=order, lossless=True) as receiver:
        saving = Saving(receiver, endpoints, options.frames, follows_numbers=order != "seq")
        faults = _save(saving, store, options)
        faults += saving.faults() if saving.count else ["no frame came, and nothing was written"]

    if saving.count:
        marks = "" if saving.invalid is None else f"; pixels without data are {saving.invalid}"
        print(f"wrote {saving.count} frame(s) to {printable(options.out)}{marks}")
    for fault in faults:
        say(fault)
    return 1 if faults else 0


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
