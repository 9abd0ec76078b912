"""The command `fluorod-client convert`."""

import argparse
import contextlib
import dataclasses
from collections.abc import Iterator

from tqdm import tqdm

from fluorod._dicom_writing import DicomRun, check_room
from fluorod._message import Header
from fluorod._nexus_writing import NexusStack
from fluorod._out_flags import checking_sources, common_pixel_mm, define_out, read_out
from fluorod._playback import play, timed
from fluorod._reading import list_files, open_alike, open_stored
from fluorod._send_command import FILE_KINDS, typed_files
from fluorod._source import IMAGE_KEYS, Image, Role, Source, all_ones
from fluorod._spec import Spec
from fluorod._terminal import UsageError, printable, say

"""reference: client-command convert

`convert` writes the frames of [any files](files.md) as one file of another kind. It needs no
daemon, and holds one frame in memory at a time. OUT appears only when it is whole.

```sh
fluorod-client convert run.h5 run.dcm --pixel-mm 0.2 --template patient.txt
fluorod-client convert raw/ scan.nx --dark dark.tif --flat flat.tif --angle-step 0.5
```

| OUT | Is | For |
|---|---|---|
| `.dcm` | [Multi-frame XA](formats.md#dicom), with times, kV, mA and [the patient](formats.md#patient-and-study-fields). It needs the package's extra `[dicom]`. | DICOM viewers, and [`store`](#store) |
| `.nx` | [NXtomo](formats.md#nxtomo-and-plain-hdf5), with darks, flats and angles. It needs `[hdf5]`. | Reconstruction |
| `.h5` | The same layout for any run, with each frame's header. | NeXus viewers, h5py |
| `.tif` | A stack with the pixel size. Before it would pass 4 GiB or 1,048,576 pages, it continues in `NAME_part2.tif`, and so on. | ImageJ |
| a folder | `frame_000000.tif` and so on. | |
| `.npy` | The pixels alone. | NumPy |

Each TIFF page gives the value of pixels without data in its tag `GDAL_NODATA`, and the pixel size
as a resolution in pixels per centimetre.

A `.dcm` or `.nx` file is one run, so it is refused frames of two `source`s, or files of two
patients. Any other OUT takes them with a warning.

Of a recording it takes the results, unless there are none or `--raw` is given. Without
`--pixel-mm`, it keeps the pixel size that a DICOM, NeXus or TIFF input states. In a `.nx` or `.h5`
file, the frames of `--dark` and `--flat` come first, with their keys. So do the darks and flats
that lie beside a scan's projections, as in Data Exchange. If their type is not that of the projections, all
become float32.
"""  # noqa: E501

_REFERENCES: tuple[Role, ...] = ("dark", "flat")


def _role(spec: Spec, wants_raw: bool) -> Role:
    source = open_stored(spec, "frames")
    if wants_raw and source.lacks_raw:
        raise ValueError(f"{spec}: --raw is given, and this file has only results")
    return "results" if not wants_raw and source.has_results else "frames"


def _type(wanted: tuple[Spec, Role]) -> str:
    return next(open_stored(*wanted).images()).pixels.dtype.name


def _keyed(source: Source, key: int) -> Source:
    def images() -> Iterator[Image]:
        return (
            Image(each.pixels, key=key, marks_ones=each.has_markers) for each in source.images()
        )

    return dataclasses.replace(source, images=images)


def _references(options: argparse.Namespace, first: Spec) -> list[tuple[Spec, Role]]:
    """Those that are given, or else those of the scan that are not among its frames."""
    has_keys = next(open_stored(first, "frames").images()).key is not None
    own = {} if has_keys else open_stored(first, "projections").references
    return [
        (spec, role)
        for role in _REFERENCES
        for spec in list_files(vars(options)[role] or ([own[role]] if role in own else []))
    ]


def _dated(source: Source) -> Source:
    """A recording's times are those at which the daemon received its frames."""

    def images() -> Iterator[Image]:
        for image in source.images():
            if image.header is not None and image.time_s is not None:
                image.header["received_ns"], image.time_s = round(image.time_s * 1e9), None
            yield image

    return dataclasses.replace(source, images=images)


def _header(image: Image) -> Header:
    """As a result would have it."""
    header = image.header or {}
    return header | {"invalid": all_ones(image.pixels.dtype)} if "invalid" in header else header


def _convert(options: argparse.Namespace) -> int:
    files = typed_files(options.files)
    given = list_files([*(options.dark or []), *(options.flat or [])])
    destination, annotations = read_out(options, files, given)
    takes_keys = issubclass(destination.kind, NexusStack)
    if given and not takes_keys:
        raise UsageError(
            "--dark and --flat are for an OUT that ends in .nx; `process` applies them"
        )
    references = _references(options, files[0]) if takes_keys else []
    wanted = [*references, *((spec, _role(spec, options.raw)) for spec in files)]
    sources = open_alike(wanted, as_floats=bool(references) and len(set(map(_type, wanted))) > 1)
    for index, (_, role) in enumerate(references):
        sources[index] = _keyed(sources[index], IMAGE_KEYS[role])
    annotations.pixel_mm = annotations.pixel_mm or common_pixel_mm(sources[len(references) :])
    total = sum(source.count for source in sources)
    if destination.kind is DicomRun:
        check_room(total, next(sources[0].images()).pixels)

    with (
        destination.draft() as draft,
        contextlib.closing(destination.kind(draft, False, annotations)) as writer,
    ):
        images = checking_sources(timed(play(map(_dated, sources))), destination)
        for image in tqdm(images, total=total, unit=" frames", disable=options.quiet):
            writer.add(image.pixels, _header(image))
        warnings = writer.finish()
    for warning in warnings:
        say(f"warning: {warning}")
    print(f"wrote {total} frame(s) to {printable(options.out)}")
    return 0


def define_convert(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_convert)
    add = parser.add_argument
    add("files", metavar="IN", nargs="+", help=FILE_KINDS)
    define_out(parser)
    add("--raw", action="store_true", help="take a recording's raw frames, not its results")
    for name in _REFERENCES:
        add(f"--{name}", metavar="FILE", action="append", help=f"{name}s to put into a .nx file")
    add("--quiet", action="store_true", help="show no progress")
