"""The command `fluorod-client send`."""

import argparse
import itertools

from tqdm import tqdm

from fluorod._control import Control
from fluorod._daemon_lookup import find_daemon_with
from fluorod._endpoint import parse_endpoints
from fluorod._folders import numbers_in, pattern_of
from fluorod._message import checked_name, checked_origin
from fluorod._playback import paced, play, send_image
from fluorod._reading import list_files, open_sources
from fluorod._sender import Sender
from fluorod._spec import Spec
from fluorod._terminal import COUNT, NUMBER, checking_usage, say
from fluorod._tiff import TIFF_SUFFIXES, later_parts

"""reference: client-command send

`send` sends images, stacks and folders as one series. [Files](files.md) describes the formats,
their options and their order. Every file is opened before the first frame is sent, so a wrong name
does not leave half a series.

```sh
fluorod-client send raw/ --rate 30
```

Without `--control` or `--instance`, it looks for a local daemon as `fluorod-ctl` does. If the
inputs belong to that daemon, it asks for [proof of delivery](python.md#delivery), and fails if
frames were lost or rejected. `--rate recorded` keeps the pace of a recording or a DICOM run.

From a recording it sends the raw frames if there are any, and otherwise the results. They keep
their numbers, series, sources, times and `meta`, and each series ends where it did. Raw frames also
keep their `beam`, `mode` and `origin`. Gaps in the numbers are kept too,
 so the `lag` stage sees the same lost frames.

With the same settings, a raw recording gives exactly the same results again. Stages that remember
earlier frames must start afresh both times, so start the recording before its series begins, and
replay it after a series has ended.
"""

_INPUT = "tcp://127.0.0.1:5555"
_RECORDED = "recorded"
FILE_KINDS = "a recording, a file of images as PATH[:DATASET][,OPTION...], or a folder"


def typed_files(names: list[str]) -> list[Spec]:
    """They stay in the order typed, also where that looks like a shell's: 1, 10, 2."""
    specs = list_files(names)
    for _, run in itertools.groupby((spec.path for spec in specs), pattern_of):
        paths = list(run)
        numbers, names = numbers_in(paths), [path.name for path in paths]
        if names == sorted(names) and numbers != sorted(numbers):
            at = next(n for n in range(len(paths)) if numbers[n] > numbers[n + 1])
            say(f"warning: {names[at]} goes before {names[at + 1]}; a folder is sorted by number")
    listed = {spec.path for spec in specs}
    for first in (spec.path for spec in specs if spec.path.suffix.lower() in TIFF_SUFFIXES):
        if left_out := [part for part in later_parts(first) if part not in listed]:
            say(f"warning: {first} goes on in {left_out[0].name}, which is not among the files")
    return specs


def define_files(parser: argparse.ArgumentParser, name: str) -> None:
    parser.add_argument("files", metavar=name, nargs="+", help=FILE_KINDS)
    parser.add_argument(
        "--results", action="store_true", help="take a recording's results, not its raw frames"
    )


def _send(options: argparse.Namespace) -> int:
    inputs = options.input or [_INPUT]
    with checking_usage():
        endpoints = parse_endpoints(inputs, output=False)
        checked_name("--series", options.series or "")
        given = {key: vars(options)[key] for key in ("series", "mode", "origin")}
        instead = {key: value for key, value in given.items() if value is not None}
        if options.mode is not None:
            instead["mode"] = checked_name("--mode", options.mode) or None
        controls = [Control(address) for address in options.control or []]
        controls += [Control(instance=name) for name in options.instance or []]
    files = typed_files(options.files)
    sources = open_sources(files, "results" if options.results else "frames")
    total = sum(source.count for source in sources) * options.repeat

    images = play(source for _ in range(options.repeat) for source in sources)
    if options.rate == _RECORDED:
        for spec, source in zip(files, sources, strict=True):
            if not source.is_timed:
                raise ValueError(f"{spec}: it has no times, so --rate needs a number")
    if options.rate:
        images = paced(images, None if options.rate == _RECORDED else options.rate)
    if not controls and (owner := find_daemon_with(endpoints)):
        controls = [owner]
    with Sender(inputs, control=controls, timeout=options.timeout) as sender:
        with tqdm(total=total, unit=" frames", disable=options.quiet) as progress:
            for number, image in enumerate(images):
                send_image(sender, image, number == 0, **instead)
                progress.update()
        sender.end()
    takers = "daemons" if len(controls) > 1 else "daemon"
    print(f"sent {total} frame(s)" + (f", and the {takers} took them all" if controls else ""))
    return 0


def _rate(text: str) -> float | str:
    return text if text == _RECORDED else NUMBER(text)


def _origin(text: str) -> list[int]:
    try:
        return checked_origin([int(word) for word in text.split(",")])
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a column and a row, as in 512,0"
        ) from None


def define_send(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_send)
    define_files(parser, "FILE")
    add = parser.add_argument
    where = f"the daemon's input; may be repeated [{_INPUT}]"
    add("--input", metavar="ENDPOINT", action="append", help=where)
    proof = "ask the daemon at this address for proof of delivery; may be repeated"
    add("--control", metavar="ADDRESS", action="append", help=proof)
    add("--instance", metavar="NAME", action="append", help="the same, by the daemon's --instance")
    add("--rate", metavar="HZ", type=_rate, help="frames/s or 'recorded'; by default no limit")
    add("--series", metavar="NAME", help="the name of the series")
    add("--mode", metavar="NAME", help="the saved set that is to correct them; '' for none")
    add("--origin", metavar="X,Y", type=_origin, help="where on the sensor they begin")
    add("--repeat", metavar="N", type=COUNT, default=1, help="send everything N times")
    add("--timeout", metavar="SECONDS", type=NUMBER, default=10, help="the longest wait [10]")
    add("--quiet", action="store_true", help="show no progress")
