"""The command `fluorod-client process`."""

import argparse
import contextlib
from collections.abc import Callable
from pathlib import Path

from tqdm import tqdm

from fluorod._control import Control
from fluorod._message import Frame, Pixels
from fluorod._playback import play
from fluorod._processing import PrivateDaemon, fixed_flags, private_daemon, run_through, use_set
from fluorod._reading import HDF5_SUFFIXES, list_files, needs_python, open_sources
from fluorod._references import ROLES, load_files
from fluorod._send_command import define_files, typed_files
from fluorod._source import Source
from fluorod._spec import Spec
from fluorod._terminal import UsageError, checking_usage, printable, say
from fluorod._writing import Recording, open_store

"""reference: client-command process

`process` starts a temporary daemon, runs the files through it, and stops it again. That daemon
shares no socket and no saved calibration with any other.

```sh
fluorod-client process raw/ clean.h5 --dark dark.tif --flat flat.tif --chain fluoro
```

The frames and the references may be in [any format](files.md#formats). A scan is corrected with
[its own darks and flats](files.md#scans), and only its projections are written. The output is one
of those of `receive`, or a [recording](formats.md#recordings-in-hdf5) if its name ends in `.h5`.
The results keep the type that the daemon gives them.

`--as-recorded` takes all settings from an HDF5 recording with raw frames, and applies each change
and cue at the frame where it was made.

If a frame gives no result, the command stops with the cause and exit status 1. A `.h5` file appears
only when it is complete, while the other kinds of output keep what was processed. The command
prints the daemon's warnings, and also warns of clipped pixels and missing references.
"""

# The daemon's flags that are passed on: those that decide the results, and the others.
_SETTINGS = {
    "chain": "TEXT",
    **dict.fromkeys(ROLES, "FILE"),
    **dict.fromkeys(("saturation", "invalid", "pedestal"), "N"),
    "output-type": "TYPE",
}
_MEANS = {"backend": "WHICH", "device": "N", "threads": "N"}


class _References:
    """The daemon reads what it can by itself. The rest is read here, as are each scan's own."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.flags: list[str] = []
        self.warnings: list[str] = []
        self._ours: dict[str, list[Spec]] = {}
        self._in_use: dict[str, Spec] = {}  # of the last scan
        for name, role in ROLES.items():
            specs = list_files(name for name in vars(options)[name] or [] if name)
            ours = [spec for spec in specs if needs_python(spec, role)]
            # Maps are united, but a mean has to be taken in one place.
            self._ours[name] = specs if ours and role != "map" else ours
            self.flags += [f"--{name}={spec}" for spec in specs if spec not in self._ours[name]]
        given = {"dark": options.dark, "flat": options.flat or options.gain}
        self._open = [name for name in given if not given[name] and not options.set]

    def _load(self, control: Control, name: str, specs: list[Spec]) -> None:
        try:
            for reply in load_files(control, name, specs, add=ROLES[name] == "map"):
                self.warnings += reply.get("warnings", [])
        except ValueError as error:  # our own --force is about OUT
            cause = str(error).replace("--force", "',force' after the file's name")
            raise ValueError(cause) from None

    def load_given(self, control: Control) -> None:
        # Maps first, since they say which pixels count when the others are judged.
        for name in sorted(self._ours, key=lambda name: ROLES[name] != "map"):
            if self._ours[name]:
                self._load(control, name, self._ours[name])

    def load_own(self, control: Control, own: dict[str, Spec]) -> None:
        for name in self._in_use:
            control.unload(name)
        self._in_use = {name: own[name] for name in self._open if name in own}
        for name, spec in self._in_use.items():
            self._load(control, name, [spec])


def _daemon_flags(options: argparse.Namespace, sources: list[Source]) -> list[str]:
    given = {name: vars(options)[name] or [] for name in (*_SETTINGS, *_MEANS)}
    references = [name for name in ROLES if given[name]]
    flags = [f"--{name}={value}" for name in given if name not in ROLES for value in given[name]]
    if options.set and references:
        raise UsageError(f"--set and --{references[0]} are both given, expected only one")
    if options.flat and options.gain:
        raise UsageError("--flat and --gain are both given, expected only one")
    if not options.as_recorded:
        return flags
    if options.set or any(given[name] for name in _SETTINGS):
        raise UsageError("--as-recorded takes all settings from the recording, and none beside")
    first = next(sources[0].images())
    if len(sources) > 1 or not sources[0].has_settings or not first.settings:
        raise UsageError("--as-recorded needs one HDF5 recording with raw frames")
    return [*flags, "--chain=", *fixed_flags(first.settings)]


def _refuse_own_input(files: list[Spec], out: Path) -> None:
    for spec in files:
        if out.exists() and (out.samefile(spec.path) or out.samefile(spec.path.parent)):
            raise UsageError(f"OUT is {out}, which is among what is to be read")


def _run_sources(
    daemon: PrivateDaemon,
    sources: list[Source],
    references: _References,
    add: Callable[[Pixels, int | None], None],
    options: argparse.Namespace,
) -> list[str]:
    """Returns warnings."""
    total, uncalibrated = sum(source.count for source in sources), 0
    with tqdm(total=total, unit=" frames", disable=options.quiet) as progress:

        def take(result: Frame) -> None:
            nonlocal uncalibrated
            uncalibrated += not result.header["calibrated"]
            add(result.pixels, result.header.get("invalid"))
            progress.update()

        run_through(daemon, play(sources), take, options.as_recorded, references.load_own)

    status, warnings = daemon.control.status(), []
    if uncalibrated:
        warnings.append(f"{uncalibrated} frame(s) passed a stage that lacked its dark or flat")
    if clipped := status["pixels"]["clipped"]:
        warnings.append(
            f"{clipped} pixel(s) did not fit the type; --output-type float32 keeps them"
        )
    return warnings


def _process(options: argparse.Namespace) -> int:
    out, files = Path(options.out), typed_files(options.files)
    sources = open_sources(files, "results" if options.results else "projections")
    total, flags = sum(source.count for source in sources), _daemon_flags(options, sources)
    references = _References(options)
    calibration = options.set.read_bytes() if options.set else None
    _refuse_own_input(files, out)
    is_hdf5 = out.suffix.lower() in HDF5_SUFFIXES
    if options.compress and not is_hdf5:
        raise UsageError("--compress is for an OUT that ends in .h5")
    with checking_usage():
        store = (
            Recording(out, options.force, options.compress or "none")
            if is_hdf5
            else open_store(options.out, options.force, total)
        )
    recording = store if isinstance(store, Recording) else None
    flags += references.flags + (recording.daemon_flags if recording else [])

    with contextlib.closing(store), private_daemon(options.daemon, flags) as daemon:
        if calibration is not None:
            use_set(daemon.control, calibration)
        references.load_given(daemon.control)
        if recording:
            recording.start(daemon.control)
        warnings = _run_sources(daemon, sources, references, store.add, options)
        if recording:
            recording.finish(daemon.control)
        daemon.stop()
        for warning in dict.fromkeys([*daemon.logged("warning"), *references.warnings, *warnings]):
            say(f"warning: {warning}")
    print(f"wrote {total} frame(s) to {printable(options.out)}")
    return 0


def define_process(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_process)
    define_files(parser, "IN")
    add = parser.add_argument
    add("out", metavar="OUT", help="a .h5 recording, a .tif or .npy stack, or a folder")
    add("--set", metavar="FILE", type=Path, help="an exported calibration set")
    add("--as-recorded", action="store_true", help="use the settings that are in the recording")
    add(
        "--compress", choices=("none", "bslz4", "deflate"), help="how to compress a .h5 file [none]"
    )
    add("--daemon", metavar="PROGRAM", default="fluorod", help="the daemon to run [fluorod]")
    add("--force", action="store_true", help="replace OUT if it exists")
    add("--quiet", action="store_true", help="show no progress")
    passed = parser.add_argument_group("flags of fluorod, which its --help explains")
    for name, kind in {**_SETTINGS, **_MEANS}.items():
        passed.add_argument(
            f"--{name}", dest=name, metavar=kind, action="append", help="passed on to the daemon"
        )
