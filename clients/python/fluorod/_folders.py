"""The files of a folder that make one series, in their order."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from fluorod._dicom import is_dicom, place_in_study
from fluorod._source import naming_in_errors

"""reference: files The order of files

Files are read in the order in which you type them, and the frames of a file in the order in which
they are stored. A shell's wildcard puts `a10` before `a2`, and `fluorod-client` warns if the order
looks like that. Each file of an OME set contributes only its own pages.

`fluorod-client` also takes a folder. The images in it must form one series, which means names that
differ only in their numbers, or one DICOM series. Otherwise the error lists the kinds of file that
it found. DICOM files are sorted by instance number. Other files are sorted by the numbers in their
names, from left to right:

| Names, in the order read | Rule |
|---|---|
| `a9`, `a10` | Numbers are compared by value. |
| `scan_0.25`, `scan_0.5`, `scan_1` | A point or a comma is a decimal sign. |
| `a_0p25`, `a_0p5` | So is a `p`, unless the number follows a letter, as in `s1p2`. |
| `tilt_-20`, `tilt_-10`, `tilt_0` | A dash is a minus sign after a separator, or if only some names have it. |
| `img-9`, `img-10` | Any other dash is only a separator. |

A folder is refused if all names have a dash after a separator and two of the numbers differ by one,
as in `scan -1` and `scan -2`. The dash could then mean either, so list the files in order yourself.
"""  # noqa: E501

# A number, with what may be its sign. Three or more parts, as in 1.2.10, are no decimal. A p is a
# point in a_0p5, but not after a letter, as in s1p2.
_DECIMAL = r"(?<![0-9][.,])[0-9]+[.,][0-9]+(?![.,]?[0-9])|(?<![0-9A-Za-z])[0-9]+p[0-9]+"
_NUMBER = re.compile(rf"([-+]?)({_DECIMAL}|[0-9]+)")


def pattern_of(path: Path) -> str:
    return _NUMBER.sub("#", path.stem).casefold() + path.suffix.lower().replace("tiff", "tif")


def numbers_in(paths: Sequence[Path]) -> list[tuple[Decimal, ...]]:
    """Of names that have one pattern. A dash is a minus sign where only some of them have it, or
    where a separator or nothing comes before it. In img-9 and img-10 it is none."""
    columns = []
    for matches in zip(*(_NUMBER.finditer(path.stem) for path in paths), strict=True):
        before = matches[0].string[: matches[0].start()][-1:]
        is_joined = before.isalnum() or before in (")", "]")
        is_sign = not is_joined or any(match[1] != "-" for match in matches)
        texts = (match[0 if is_sign else 2] for match in matches)
        columns.append([Decimal(re.sub("[,p]", ".", text)) for text in texts])
    return list(zip(*columns, strict=True)) or [()] * len(paths)


def _by_name(paths: list[Path]) -> list[Path]:
    rows = numbers_in(paths)
    all_dashed = [all(n.is_signed() for n in column) for column in zip(*rows, strict=True)]
    ordered = sorted(zip(rows, paths, strict=True))
    for (numbers, one), (following, other) in itertools.pairwise(ordered):
        steps = zip(numbers, following, all_dashed, strict=True)
        step, dashed = next(((b - a, dashed) for a, b, dashed in steps if a != b), (0, False))
        # Steps of one, as in "scan -1" and "scan -2", may as well be a counter after a dash.
        if step == 0 or (step == 1 and dashed):
            raise ValueError(
                f"the order of {one.name} and {other.name} is unclear; name the files in order"
            )
    return [path for _, path in ordered]


def _describe(kind: str, paths: list[Path]) -> str:
    return paths[0].name if len(paths) == 1 else f"{len(paths)} of {kind}, such as {paths[0].name}"


def files_in(folder: Path, suffixes: Sequence[str] | None) -> list[Path]:
    """Takes DICOM files, and those with one of these endings; or without any, all files."""
    kinds: defaultdict[str, list[Path]] = defaultdict(list)
    instances = {}
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name.upper() == "DICOMDIR" or path.is_dir():
            continue
        with naming_in_errors(path.name):
            # Their names are often identifiers without order or ending.
            if suffixes and path.is_file() and is_dicom(path):
                series, instances[path] = place_in_study(path)
                kinds[series].append(path)
            elif not suffixes or path.suffix.lower() in suffixes:
                kinds[pattern_of(path)].append(path)

    if not kinds:
        raise ValueError("the folder holds no image file")
    if len(kinds) > 1:
        listed = "; ".join(itertools.starmap(_describe, itertools.islice(kinds.items(), 8)))
        raise ValueError(
            f"the folder holds {len(kinds)} kinds of files ({listed}); name those that are meant"
        )
    (paths,) = kinds.values()
    if instances and len(set(instances.values())) == len(paths):
        return sorted(paths, key=instances.__getitem__)
    if len(set(map(pattern_of, paths))) > 1:
        raise ValueError("neither instance numbers nor names order its DICOM files; name them")
    return sorted(_by_name(paths), key=lambda path: instances.get(path, 0))
