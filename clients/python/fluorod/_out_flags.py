"""The flags about OUT, which `convert`, `receive` and `process` share."""

import argparse
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fluorod._destination import Destination, find_destination
from fluorod._dicom import is_dicom, patient_of
from fluorod._dicom_fields import parse_fields, read_template
from fluorod._dicom_writing import DicomRun
from fluorod._nexus_writing import NexusStack, TomoScan
from fluorod._source import Image, Source, lines_of, naming_in_errors
from fluorod._spec import Spec
from fluorod._terminal import UsageError, checking_usage, number_within, say
from fluorod._writer import Annotations

PIXEL_MM = number_within(1e-6, 1e3)
# The flags that only one kind of file has a place for.
_ONLY_FOR = {
    ".dcm": (DicomRun, "frame_rate window template field patient_name patient_id"),
    ".nx": (NexusStack, "angles angle_step"),
}


def _window(text: str) -> tuple[float, float]:
    ends = [number_within(-1e30, 1e30)(each) for each in text.split(",")]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise argparse.ArgumentTypeError(f"{text!r} is not LOW,HIGH with LOW below HIGH")
    return ends[0], ends[1]


def define_out(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "out", metavar="OUT", help="a .dcm, .nx, .h5, .tif or .npy file, or a folder for TIFF files"
    )
    add("--force", action="store_true", help="replace OUT if it exists")
    add("--pixel-mm", metavar="P", type=PIXEL_MM, help="the pitch of the pixels that are written")

    add = parser.add_argument_group("for a .dcm file").add_argument
    rate = number_within(1e-6, 1e9)
    add("--frame-rate", metavar="HZ", type=rate, help="in place of the frames' own times")
    add("--window", metavar="LOW,HIGH", type=_window, help="the values to show as black and white")
    add("--template", metavar="FILE", type=Path, help="the patient and study, as DICOM or text")
    add("--patient-name", metavar="NAME", help="as Family^Given")
    add("--patient-id", metavar="ID", help="the patient's identifier")
    add("--field", metavar="KEYWORD=VALUE", action="append", help="another field; may be repeated")

    add = parser.add_argument_group("for a .nx file").add_mutually_exclusive_group().add_argument
    add("--angles", metavar="FILE", type=Path, help="a line of degrees for each projection")
    step = number_within(-360, 360)
    add("--angle-step", metavar="DEGREES", type=step, help="from one projection to the next")


def _read_angles(path: Path) -> list[float]:
    with naming_in_errors(path):
        angles: list[float] = []
        for number, line in enumerate(lines_of(path.read_bytes()), 1):
            word = (
                line.replace("\u2212", "-").partition("#")[0].strip().strip('",;').removesuffix("°")
            )
            is_title = not angles and word[:1].isalpha() and word.lower() not in ("nan", "inf")
            if not word or is_title:
                if "rad" in word.lower().replace("grad", ""):
                    raise ValueError(f"line {number} speaks of radians, expected degrees")
                continue
            try:
                angles.append(float(word))
            except ValueError:
                angles.append(math.nan)
            if not math.isfinite(angles[-1]):
                raise ValueError(
                    f"line {number} is {line[:40]!r}, expected one number, with a decimal point"
                )
        if not angles:
            raise ValueError("it has no angles")
    return angles


def _fields(options: argparse.Namespace, files: Sequence[Spec]) -> dict[str, str]:
    named = {"PatientName": options.patient_name, "PatientID": options.patient_id}
    assignments = [f"{keyword}={value}" for keyword, value in named.items() if value is not None]
    with checking_usage():
        fields = parse_fields([*(options.field or []), *assignments])
    template = options.template or next((at.path for at in files[:1] if is_dicom(at.path)), None)
    return (read_template(template, fields) if template else {}) | fields


def _mixes(destination: Destination, fact: str) -> None:
    """Nothing can tell such frames apart in a file that claims to be one run."""
    if destination.kind in (DicomRun, TomoScan):
        raise ValueError(f"{fact}, and {destination.path.name} can hold only one run")
    say(f"warning: {fact}, and {destination.path.name} will hold both")


def _check_patients(destination: Destination, files: Sequence[Spec]) -> None:
    patients: dict[tuple[str, ...], Spec] = {}
    for spec in files if len(files) > 1 else ():
        with naming_in_errors(spec):
            if spec.path.is_file() and is_dicom(spec.path):
                patients.setdefault(patient_of(spec.path), spec)
    if len(patients) > 1:
        _mixes(destination, "{} and {} are of different patients".format(*patients.values()))


def checking_sources(images: Iterable[Image], destination: Destination) -> Iterator[Image]:
    names: list[str] = []
    for image in images:
        name = (image.header or {}).get("source")
        if len(names) < 2 and name is not None and name not in names:
            names.append(name)
            if len(names) == 2:
                _mixes(destination, "the frames are of the sources {!r} and {!r}".format(*names))
        yield image


def read_out(
    options: argparse.Namespace, files: Sequence[Spec] = (), references: Sequence[Spec] = ()
) -> tuple[Destination, Annotations]:
    """`files` and `references` are those to be read."""
    out = Path(options.out)
    for spec in (*files, *references):
        if out.exists() and (out.samefile(spec.path) or out.samefile(spec.path.parent)):
            raise UsageError(f"OUT is {out}, which is among what is to be read")
    with checking_usage():
        destination = find_destination(options.out, options.force)
    for suffix, (kind, names) in _ONLY_FOR.items():
        given = [name for name in names.split() if vars(options)[name] is not None]
        if given and not issubclass(destination.kind, kind):
            raise UsageError(f"--{given[0].replace('_', '-')} is for an OUT that ends in {suffix}")
    _check_patients(destination, files)
    return destination, Annotations(
        options.pixel_mm,
        options.frame_rate,
        _read_angles(options.angles) if options.angles else None,
        options.angle_step,
        options.window,
        _fields(options, files) if destination.kind is DicomRun else {},
    )


def common_pixel_mm(sources: Sequence[Source]) -> float | None:
    sizes = {source.pixel_mm for source in sources}
    return sizes.pop() if len(sizes) == 1 else None
