"""The command `fluorod-client`."""

import argparse
import contextlib
import signal
from collections.abc import Callable
from pathlib import Path

from tqdm import tqdm

from fluorod import __version__
from fluorod._control import Control
from fluorod._endpoint import parse_endpoints
from fluorod._errors import ControlError, DeliveryError
from fluorod._message import Frame, Pixels, checked_name
from fluorod._playing import paced, play, send_image
from fluorod._processing import PrivateDaemon, fixed_flags, private_daemon, run_through, use_set
from fluorod._reading import HDF5_SUFFIXES, list_files, open_source, split_place
from fluorod._receive_command import define_receive
from fluorod._sender import Sender
from fluorod._source import Source
from fluorod._terminal import COUNT, NUMBER, UsageError, checking_usage, printable, say
from fluorod._writing import Recording, open_store

_INPUT = "tcp://127.0.0.1:5555"
_RECORDED = "recorded"
# The daemon's flags that `process` passes on: those that decide the results, and the others.
_SETTINGS = {
    "chain": "TEXT",
    **dict.fromkeys(("dark", "flat", "gain", "defects", "mask"), "FILE"),
    **dict.fromkeys(("saturation", "invalid", "pedestal"), "N"),
    "output-type": "TYPE",
}
_MEANS = {"backend": "WHICH", "device": "N", "threads": "N"}


def _send(options: argparse.Namespace) -> int:
    inputs = options.input or [_INPUT]
    with checking_usage():
        parse_endpoints(inputs, output=False)
        checked_name("--series", options.series or "")
        controls = [Control(address) for address in options.control or []]
        controls += [Control(instance=name) for name in options.instance or []]
    files = list_files(options.files)
    sources = [open_source(path, options.results) for path in files]
    total = sum(source.count for source in sources) * options.repeat

    images = play(source for _ in range(options.repeat) for source in sources)
    if options.rate == _RECORDED:
        for path, source in zip(files, sources, strict=True):
            if not source.is_timed:
                raise ValueError(f"{path}: it has no times, so --rate needs a number")
    if options.rate:
        images = paced(images, None if options.rate == _RECORDED else options.rate)
    with Sender(inputs, control=controls, timeout=options.timeout) as sender:
        with tqdm(total=total, unit=" frames", disable=options.quiet) as progress:
            for number, image in enumerate(images):
                send_image(sender, image, number == 0, options.series)
                progress.update()
        sender.end()
    takers = "daemons" if len(controls) > 1 else "daemon"
    print(f"sent {total} frame(s)" + (f", and the {takers} took them all" if controls else ""))
    return 0


def _daemon_flags(options: argparse.Namespace, sources: list[Source]) -> list[str]:
    given = {name: vars(options)[name] or [] for name in (*_SETTINGS, *_MEANS)}
    flags = [f"--{name}={value}" for name, values in given.items() for value in values]
    references = [name for name, kind in _SETTINGS.items() if kind == "FILE" and given[name]]
    if options.set and references:
        raise UsageError(f"--set and --{references[0]} are both given, expected only one")
    if not options.as_recorded:
        return flags
    if options.set or any(given[name] for name in _SETTINGS):
        raise UsageError("--as-recorded takes all settings from the recording, and none beside")
    first = next(sources[0].images())
    if len(sources) > 1 or not sources[0].has_settings or not first.settings:
        raise UsageError("--as-recorded needs one HDF5 recording with raw frames")
    return [*flags, "--chain=", *fixed_flags(first.settings)]


def _refuse_own_input(files: list[Path], out: Path) -> None:
    for path, _ in map(split_place, files):
        if out.exists() and (out.samefile(path) or out.samefile(path.parent)):
            raise UsageError(f"OUT is {out}, which is among what is to be read")


def _run_sources(
    daemon: PrivateDaemon,
    sources: list[Source],
    add: Callable[[Pixels], None],
    options: argparse.Namespace,
) -> int:
    total, uncalibrated = sum(source.count for source in sources), 0
    with tqdm(total=total, unit=" frames", disable=options.quiet) as progress:

        def take(result: Frame) -> None:
            nonlocal uncalibrated
            uncalibrated += not result.header["calibrated"]
            add(result.pixels)
            progress.update()

        run_through(daemon, play(sources), take, options.as_recorded)
    if uncalibrated:
        say(f"warning: {uncalibrated} frame(s) passed a stage that lacked its dark or flat")
    status = daemon.control.status()
    if advice := status.get("rounding"):
        say(f"warning: {advice}")
    if clipped := status["pixels"]["clipped"]:
        say(f"warning: {clipped} pixel(s) did not fit the type; --output-type float32 keeps them")
    return total


def _process(options: argparse.Namespace) -> int:
    out, files = Path(options.out), list_files(options.files)
    sources = [open_source(path, options.results) for path in files]
    flags = _daemon_flags(options, sources)
    calibration = options.set.read_bytes() if options.set else None
    _refuse_own_input(files, out)
    is_hdf5 = out.suffix.lower() in HDF5_SUFFIXES
    if options.compress and not is_hdf5:
        raise UsageError("--compress is for an OUT that ends in .h5")
    with checking_usage():
        store = (
            Recording(out, options.force, options.compress or "none")
            if is_hdf5
            else open_store(options.out, options.force, sum(each.count for each in sources))
        )
    recording = store if isinstance(store, Recording) else None
    flags += recording.daemon_flags if recording else []

    with contextlib.closing(store), private_daemon(options.daemon, flags) as daemon:
        if calibration is not None:
            use_set(daemon.control, calibration)
        if recording:
            recording.start(daemon.control)
        total = _run_sources(daemon, sources, store.add, options)
        if recording:
            recording.finish(daemon.control)
    print(f"wrote {total} frame(s) to {printable(options.out)}")
    return 0


def _rate(text: str) -> float | str:
    return text if text == _RECORDED else NUMBER(text)


def _define_files(parser: argparse.ArgumentParser, name: str) -> None:
    kinds = "a recording; TIFF, .npy, HDF5 (FILE or FILE:/PATH) or DICOM; or a folder"
    parser.add_argument("files", metavar=name, nargs="+", type=Path, help=kinds)
    parser.add_argument(
        "--results", action="store_true", help="of a recording, take these and not the raw frames"
    )


def _define_send(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_send)
    _define_files(parser, "FILE")
    add = parser.add_argument
    add("--input", metavar="ENDPOINT", action="append", help=f"may be repeated ({_INPUT})")
    add("--control", metavar="ADDRESS", action="append", help="ask each daemon there for proof")
    add("--instance", metavar="NAME", action="append", help="likewise each with this --instance")
    add("--rate", metavar="HZ", type=_rate, help="frames a second, or 'recorded' (no limit)")
    add("--series", metavar="NAME", help="the name of the series")
    add("--repeat", metavar="N", type=COUNT, default=1, help="send everything N times")
    add("--timeout", metavar="SECONDS", type=NUMBER, default=10, help="for each wait (10)")
    add("--quiet", action="store_true", help="show no progress")


def _define_process(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_process)
    _define_files(parser, "IN")
    add = parser.add_argument
    add("out", metavar="OUT", help="a .h5 recording, a .tif or .npy stack, or a folder")
    add("--set", metavar="FILE", type=Path, help="an exported calibration set")
    add("--as-recorded", action="store_true", help="use the settings that are in the recording")
    add("--compress", choices=("none", "bslz4", "deflate"), help="for a .h5 file (none)")
    add("--daemon", metavar="PROGRAM", default="fluorod", help="the daemon to run (fluorod)")
    add("--force", action="store_true", help="replace OUT if it exists")
    add("--quiet", action="store_true", help="show no progress")
    passed = parser.add_argument_group("flags of fluorod, which its --help explains")
    for name, kind in {**_SETTINGS, **_MEANS}.items():
        passed.add_argument(f"--{name}", dest=name, metavar=kind, action="append")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fluorod-client",
        description="Send image files to fluorod, and save its results. "
        "Endpoints are written as the daemon was given them.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, define, summary in (
        ("send", _define_send, "send files as one series, or replay recordings"),
        ("receive", define_receive, "save results, up to the end of a series"),
        ("process", _define_process, "run files through a daemon of their own"),
    ):
        define(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    return parser


def main() -> int:
    options = _parser().parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(options.run(options))
    except UsageError as error:
        say(error)
        return 2
    except ControlError as error:
        say(error)
        return 2 if error.usage else 1
    except (DeliveryError, OSError, ValueError) as error:
        say(error)
    except KeyboardInterrupt:
        say("interrupted")
    return 1
