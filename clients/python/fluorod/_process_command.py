"""The command `fluorod-client process`."""

import argparse
import contextlib
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fluorod._dask_files import Cluster, Reading
from fluorod._destination import Destination, Recording
from fluorod._dicom_writing import DicomRun
from fluorod._message import Frame
from fluorod._nexus_writing import NexusStack
from fluorod._out_flags import checking_sources, define_out, read_out
from fluorod._playback import play, timed
from fluorod._private_daemon import PrivateDaemon, added_up
from fluorod._processing import each_in_a_mode, fixed_settings, run_through
from fluorod._reading import open_sources
from fluorod._references import ROLES
from fluorod._send_command import define_files, typed_files
from fluorod._source import Role, Source
from fluorod._spec import Spec
from fluorod._terminal import UsageError, printable, say
from fluorod._writer import Writer

"""reference: client-command process

`process` starts a temporary daemon, runs the files through it, and stops it again. That daemon
shares no socket and no saved calibration with any other.

```sh
fluorod-client process raw/ clean.h5 --dark dark.tif --flat flat.tif --chain fluoro
```

The frames and the references may be in [any format](files.md#formats). A scan is corrected with
[its own darks and flats](files.md#scans), and only its projections are written. The output is one
of those of [`convert`](#convert), or a [recording](formats.md#recordings-in-hdf5) if its name
ends in `.h5`. The results keep the type that the daemon gives them.

`--as-recorded` takes all settings from an HDF5 recording with raw frames, and applies each change,
cue and `forget` at the frame where it was made. A recording lacks what the stages remembered when
it began, and the images of `image load`. The command warns from which result on that may show. If
only some frames have a `mode`, the others get the mode `no-mode`.

If a frame gives no result, the command stops with the cause and exit status 1. OUT appears only
when it is complete. A chain may change the size of a pixel, so only `--pixel-mm` states it. The
command prints the daemon's warnings, and also warns of clipped pixels and missing references.

With `--scheduler tcp://HOST:8786`, the workers of that [Dask](python.md#dask) cluster process the
frames in blocks, each in its own daemon. They must see the frames' files under the same paths. The
references are read here, and the results come back here to be written, in order and with the same
bits. A worker that is lost costs only time. A chain that remembers frames is refused. A `.h5` file
is then [plain HDF5](formats.md#nxtomo-and-plain-hdf5), since no one daemon could record it.
"""

# The daemon's flags that are passed on: those that decide the results, and the others.
_SETTINGS = {
    "chain": "TEXT",
    **dict.fromkeys((*ROLES, "jungfrau-pedestal", "jungfrau-gain"), "FILE"),
    "plane": "NAME=FILE",
    **dict.fromkeys(("saturation", "invalid", "pedestal"), "N"),
    "output-type": "TYPE",
}
_MEANS = {"backend": "WHICH", "device": "N", "threads": "N"}


def _daemon_settings(options: argparse.Namespace, sources: list[Source]) -> dict[str, Any]:
    given = {name: vars(options)[name] for name in (*_SETTINGS, *_MEANS) if vars(options)[name]}
    references = [name for name in ROLES if name in given]
    if options.set and references:
        raise UsageError(f"--set and --{references[0]} are both given, expected only one")
    if options.flat and options.gain:
        raise UsageError("--flat and --gain are both given, expected only one")
    settings = {**given, "program": options.daemon, "calibration_set": options.set}
    if not options.as_recorded:
        return settings
    if options.set or given.keys() & _SETTINGS:
        raise UsageError("--as-recorded takes all settings from the recording, and none beside")
    first = next(sources[0].images())
    if len(sources) > 1 or not sources[0].has_settings or not first.settings:
        raise UsageError("--as-recorded needs one HDF5 recording with raw frames")
    return {**settings, "chain": "", **fixed_settings(first.settings)}


def _left_to_scans(options: argparse.Namespace) -> list[str]:
    """The references that are not given, so that each scan's own are used."""
    given = {"dark": options.dark, "flat": options.flat or options.gain}
    return [name for name in given if not given[name] and not options.set]


def _run(
    daemon: PrivateDaemon,
    sources: list[Source],
    destination: Destination,
    writer: Writer,
    options: argparse.Namespace,
) -> int:
    """Returns the number of results."""
    written, total = 0, sum(source.count for source in sources)

    def take(result: Frame) -> None:
        nonlocal written
        writer.add(result.pixels, result.header)
        written += 1

    if isinstance(writer, Recording):
        writer.start(daemon.control, options.compress or "none")
    images = timed(play(sources)) if isinstance(writer, DicomRun) else play(sources)
    if not isinstance(writer, Recording):
        images = checking_sources(images, destination)
    if options.as_recorded:
        images = each_in_a_mode(images, sources[0].modes)
    with tqdm(images, total=total, unit=" frames", disable=options.quiet) as counted:
        warnings = run_through(daemon, counted, take, options.as_recorded, _left_to_scans(options))
    for warning in warnings + writer.finish() + daemon.take_warnings():
        say(f"warning: {warning}")
    return written


def _run_on_cluster(
    files: list[tuple[Spec, Source]],
    settings: dict[str, Any],
    writer: Writer,
    options: argparse.Namespace,
) -> int:
    as_floats = any(source.is_rescaled for _, source in files)
    reading = Reading(_role(options), as_floats, with_times=isinstance(writer, DicomRun))
    cluster, written = Cluster(options.scheduler, settings, reading), 0
    total = sum(source.count for _, source in files)
    with (
        contextlib.closing(cluster.results(files, _left_to_scans(options))) as results,
        tqdm(total=total, unit=" frames", disable=options.quiet) as progress,
    ):
        for result in results:
            writer.add(result.pixels, result.header)
            written += 1
            progress.update(result.header.get("summed", 1))
    for warning in writer.finish() + added_up(cluster.warnings):
        say(f"warning: {warning}")
    return written


def _role(options: argparse.Namespace) -> Role:
    return "results" if options.results else "projections"


def _process(options: argparse.Namespace) -> int:
    if options.scheduler and (options.as_recorded or options.compress):
        raise UsageError("--as-recorded and --compress need one daemon, and so no --scheduler")
    files = typed_files(options.files)
    sources = open_sources(files, _role(options))
    settings = _daemon_settings(options, sources)
    destination, annotations = read_out(options, files)
    is_recorded = destination.kind is NexusStack and not options.scheduler
    kind = Recording if is_recorded else destination.kind
    if options.compress and kind is not Recording:
        raise UsageError("--compress is for an OUT that ends in .h5")
    if kind is Recording and (options.angles or options.angle_step is not None):
        raise UsageError("angles are for an OUT that ends in .nx")

    with destination.draft() as draft:
        if kind is Recording:
            settings["record_dir"] = str(draft.parent)
        with contextlib.closing(kind(draft, False, annotations)) as writer:
            if options.scheduler:
                opened = list(zip(files, sources, strict=True))
                written = _run_on_cluster(opened, settings, writer, options)
            else:
                with contextlib.closing(PrivateDaemon(settings)) as daemon:
                    written = _run(daemon, sources, destination, writer, options)
    print(f"wrote {written} frame(s) to {printable(options.out)}")
    return 0


def define_process(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_process)
    define_files(parser, "IN")
    add = parser.add_argument
    define_out(parser)
    add("--set", metavar="FILE", type=Path, help="an exported calibration set")
    add("--as-recorded", action="store_true", help="use the settings that are in the recording")
    add(
        "--compress", choices=("none", "bslz4", "deflate"), help="how to compress a .h5 file [none]"
    )
    add("--scheduler", metavar="ADDRESS", help="share the frames among this Dask cluster's workers")
    add("--daemon", metavar="PROGRAM", default="fluorod", help="the daemon to run [fluorod]")
    add("--quiet", action="store_true", help="show no progress")
    passed = parser.add_argument_group("flags of fluorod, which its --help explains")
    for name, kind in {**_SETTINGS, **_MEANS}.items():
        passed.add_argument(
            f"--{name}", dest=name, metavar=kind, action="append", help="passed on to the daemon"
        )
