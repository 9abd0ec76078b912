"""The command `fluorod-client receive`."""

import argparse
import contextlib
from pathlib import Path

from tqdm import tqdm

from fluorod._endpoint import parse_endpoints
from fluorod._out_flags import define_out, read_out
from fluorod._receiver import Receiver
from fluorod._saver import SeriesSaver
from fluorod._terminal import COUNT, NUMBER, checking_usage, on_hang_up, printable, say
from fluorod._writer import Writer, naming_a_full_disk

"""reference: client-command receive

`receive` saves results until the series ends. While it is connected, the daemon waits for it on any
kind of output. Only a `push` output also keeps the results that were ready before it connected.

```sh
fluorod-client receive clean.tif --output tcp://127.0.0.1:5556,push
```

OUT is of any kind that [`convert`](#convert) writes. A `.tif` or `.npy` stack and a folder are
valid at all times, even after `kill -9` or on a full disk. A `.dcm`, `.nx` or `.h5` file appears
when the command ends, and needs room for a second copy of the frames then. Until then they are in
`OUT.unfinished.npy`, and their headers in `OUT.unfinished.jsonl`. Both stay after `kill -9` or a
failure, and `fluorod-client convert OUT.unfinished.npy OUT` finishes the work.
`--force` replaces an existing output only when there is a new one. A `.npy` file has no place for
the value of pixels without data, so the command prints it.

With several sources, it goes on until each source that it has seen has ended its series. An end
that names no `source` counts for all. When `--timeout` has passed, it looks for results once more,
for 0.25 s, or longer if the process had been suspended.

It always keeps what it has received, also after Ctrl-C. In these cases it says what the file lacks
and exits with status 1:

- No frames came, or fewer than `--frames` or the end of the series announced.
- There are gaps in `seq`, or in the `frame` numbers of a source and series. If your sender skips
  numbers on purpose, give `--order seq`.
- The end of the series says that the daemon lost frames.
- Frames from several outputs came too late to be put in order.
- The daemon was restarted, or the connection broke before the end.
- It could not write, or its terminal hung up.

Results that a single output leaves out because of `every` or `rate` are not an error. Frames
that are [`incomplete`](protocol.md#tiles) give a warning.
"""

_GAP_S = 5.0  # in a file, order matters more than delay
_OUTPUT = "tcp://127.0.0.1:5556"


def _fail_for_hang_up(*_: object) -> None:
    raise OSError("the terminal has hung up")


def _save(saver: SeriesSaver, writer: Writer, options: argparse.Namespace) -> list[str]:
    """Returns the failure that ended it, if one did."""
    try:
        with (
            naming_a_full_disk(Path(options.out)),
            tqdm(total=options.frames, unit=" frames", disable=options.quiet) as progress,
        ):
            saver.run(writer, options.timeout, progress.update)
    except KeyboardInterrupt:
        say("interrupted")
    except (OSError, ValueError) as error:
        return [f"stopped after {saver.count} frame(s): {error}"]
    if saver.silence:
        say(saver.silence)
    return []


def _receive(options: argparse.Namespace) -> int:
    outputs, order = options.output or [_OUTPUT], options.order
    with checking_usage():
        endpoints = parse_endpoints(outputs, output=True, lossless=True)
    destination, annotations = read_out(options)
    on_hang_up(_fail_for_hang_up)
    with (
        naming_a_full_disk(destination.path),
        contextlib.closing(destination.open(annotations)) as writer,
    ):
        with Receiver(
            outputs, gap_timeout=options.gap_timeout, order=order, lossless=True
        ) as receiver:
            saver = SeriesSaver(receiver, endpoints, options.frames, follows_numbers=order != "seq")
            faults = _save(saver, writer, options)
            faults += saver.faults() if saver.count else ["no frame came, and nothing was written"]
        for fault in faults:
            say(fault)
        if saver.incomplete:
            say(f"warning: {saver.incomplete} frame(s) lack tiles or packets of the detector")
        if len(saver.sources) > 1:
            say(f"warning: the file mixes the frames of {len(saver.sources)} sources")
        # Without the receiver, so that the daemon does not wait for the file.
        try:
            for warning in writer.finish():
                say(f"warning: {warning}")
        finally:
            if saver.count and writer.unfinished and writer.unfinished.exists():
                say(f"the frames are kept in {printable(str(writer.unfinished))}")

    if saver.count:
        marks = "" if saver.invalid is None else f"; pixels without data are {saver.invalid}"
        print(f"wrote {saver.count} frame(s) to {printable(options.out)}{marks}")
    return 1 if faults else 0


def define_receive(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_receive)
    add = parser.add_argument
    define_out(parser)
    where = f"the daemon's output; may be repeated [{_OUTPUT}]"
    add("--output", metavar="ENDPOINT", action="append", help=where)
    order = "the number to order results by; by default seq, or frame for several daemons"
    add("--order", choices=("seq", "frame"), help=order)
    gap = f"how long to wait for the next result when later ones have come [{_GAP_S:g}]"
    add("--gap-timeout", metavar="SECONDS", type=NUMBER, default=_GAP_S, help=gap)
    add("--frames", metavar="N", type=COUNT, help="stop after N frames")
    add("--timeout", metavar="SECONDS", type=NUMBER, help="stop when nothing comes for so long")
    add("--quiet", action="store_true", help="show no progress")
