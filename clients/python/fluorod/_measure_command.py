"""The command `fluorod-client measure`."""

import argparse
import dataclasses
import datetime
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from fluorod import __version__
from fluorod._defect_classes import Limits, classify_defects
from fluorod._exposures import Average, Corrections, Exposure, read_exposures
from fluorod._message import Header, Pixels
from fluorod._mtf import measure_mtf
from fluorod._nps import add_dqe, measure_nps
from fluorod._out_flags import PIXEL_MM, common_pixel_mm
from fluorod._reading import list_files, open_stored
from fluorod._references import read_set
from fluorod._report import as_json, as_lines, as_page
from fluorod._response import measure_response
from fluorod._source import Role, naming_in_errors
from fluorod._stacks import write_tiff
from fluorod._terminal import NUMBER, UsageError, number_within, printable, say
from fluorod._writer import check_free, whole_file

"""reference: client-command measure

`measure` gives a detector's resolution, noise, response and defects from files of its frames.
[Measuring a detector](measuring.md) has the methods and the figures.
"""

"""reference: measuring introduction

[`fluorod-client measure`](client-command.md#measure) characterises a detector in the manner of IEC
62220-1 and ASTM E2597. It needs no daemon, and reads [any files](files.md). From a recording it
takes the raw frames if there are any, and from a scan its flats or darks. The frames must be linear
in dose, so use raw ones, or those of a chain that ends after `defect`.

```sh
fluorod-client measure mtf edge.h5 --pixel-mm 0.2
fluorod-client measure nps flats.h5 --dark dark.h5 --pixel-mm 0.2 --edge edge.h5 --fluence 75000
fluorod-client measure all low.h5 middle.h5 high.h5 --dark dark.h5 --dose 1,4,16 --edge edge.h5 \\
    --pixel-mm 0.2 --report panel.html
```

`all` gives the `response` and the `nps` of the last FILE, with `--dark` the `defects`, and with
`--edge` the `mtf`. The command prints the main figures. `--json` prints one object with the keys
below and a list of `warnings`; for `all`, it has such an object for each measurement. `--report`
writes one HTML file with the figures and the plots, which has no scripts and loads nothing.

`--dark` is averaged and subtracted from all frames. `--flat` is averaged and divided out for `mtf`
and `nps`, keeping the mean level. `--mask` is an image that is not 0 at the pixels to leave out,
and `--region` limits everything to a rectangle. Pixels without data are always left out. So are,
for `mtf` and `nps`, the zeros with which the daemon fills masked areas of up to a fifth of a frame.

What cannot be measured is refused with the cause and exit status 1, and no file is written.
"""

_Results = dict[str, Header]


class _Bench:
    """The files of one command, and what they are corrected with."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        plain = Corrections(options.region)
        for spec in list_files(options.mask or []):
            marks = read_set(spec)
            with naming_in_errors(spec):
                if marks.dtype != bool:
                    raise ValueError("it lists coordinates; add ',size=WIDTHxHEIGHT' to its name")
                plain.mask = plain.cut(marks) | (False if plain.mask is None else plain.mask)
        self.dark = Average(read_exposures(options.dark, "dark", plain)) if options.dark else None
        self._offset = dataclasses.replace(plain, dark=self.dark.mean if self.dark else None)
        self._flattened = dataclasses.replace(self._offset)
        if options.flat:
            response = Average(self.read(options.flat, "flat")).mean
            if not (usual := np.nanmedian(response)) > 0:
                raise ValueError("--flat is no brighter than the dark")
            response[~(response > Limits.dead * usual)] = np.nan
            self._flattened = dataclasses.replace(
                self._offset, gain=np.nanmean(response) / response
            )

    def read(self, names: Sequence[str], role: Role) -> Iterator[Exposure]:
        return read_exposures(names, role, self._offset)

    def read_flattened(self, names: Sequence[str], role: Role) -> Iterator[Exposure]:
        """Unless a correction ties them, an edge and flats may differ in size."""
        return read_exposures(names, role, dataclasses.replace(self._flattened, drops_fill=True))

    def pixel_mm(self, names: Sequence[str], role: Role) -> float:
        stated = (open_stored(spec, role) for spec in list_files(names))
        if not (pixel_mm := self.options.pixel_mm or common_pixel_mm(list(stated))):
            raise UsageError("--pixel-mm is needed, since the files do not state a pixel size")
        self.options.pixel_mm = pixel_mm
        return float(pixel_mm)


def _mtf_of(bench: _Bench, names: Sequence[str]) -> _Results:
    pixel_mm = bench.pixel_mm(names, "projections")
    image = Average(bench.read_flattened(names, "projections"))
    return {"mtf": measure_mtf(image, pixel_mm, has_trend=not bench.options.flat)}


def _nps_of(bench: _Bench, names: Sequence[str]) -> _Results:
    options, pixel_mm = bench.options, bench.pixel_mm(names, "flat")
    if set(names) & set(options.flat or []):
        raise UsageError("--flat would divide the frames' own noise out; give it other frames")
    nps = measure_nps(bench.read_flattened(names, "flat"), pixel_mm)
    results = _mtf_of(bench, options.edge) if options.edge else {}
    if options.fluence:
        add_dqe(nps, results["mtf"], options.fluence)
    return results | {"nps": nps}


def _response_of(bench: _Bench, names: Sequence[str]) -> _Results:
    darks = bench.read(bench.options.dark, "dark") if bench.dark else None
    files = (bench.read([name], "flat") for name in names)
    return {"response": measure_response(files, darks, bench.options.dose or [])}


def _defects_of(bench: _Bench, names: Sequence[str]) -> _Results:
    options = bench.options
    if not bench.dark:
        raise UsageError("defects need --dark")
    flats = [Average(bench.read([name], "flat")) for name in names]
    afterglow = (
        next(bench.read([options.afterglow], "frames")).values if options.afterglow else None
    )
    limits = Limits(**{name: vars(options)[name] for name in _LIMITS if vars(options)[name]})
    counts, classes = classify_defects(bench.dark, flats, afterglow, limits)
    return {"defects": counts | {"_classes": classes}}


def _all_of(bench: _Bench, names: Sequence[str]) -> _Results:
    results = _response_of(bench, names) | _nps_of(bench, names[-1:])
    return results | (_defects_of(bench, names) if bench.dark or bench.options.map else {})


_LIMITS = [field.name for field in dataclasses.fields(Limits)]
# With the flags that only some of them take.
_MEASUREMENTS: dict[str, tuple[Callable[[_Bench, Sequence[str]], _Results], set[str]]] = {
    "mtf": (_mtf_of, {"flat"}),
    "nps": (_nps_of, {"flat", "edge", "fluence"}),
    "response": (_response_of, {"dose"}),
    "defects": (_defects_of, {"afterglow", "map", *_LIMITS}),
}
_OWN_FLAGS = {flag for _, flags in _MEASUREMENTS.values() for flag in flags}
_MEASUREMENTS["all"] = _all_of, _OWN_FLAGS


def _check_usage(options: argparse.Namespace) -> None:
    for flag in sorted(_OWN_FLAGS - _MEASUREMENTS[options.what][1]):
        if vars(options)[flag] is not None:
            raise UsageError(f"--{flag.replace('_', '-')} has no part in {options.what}")
    if options.fluence and not options.edge:
        raise UsageError("the DQE needs the MTF, so give --edge with --fluence")
    if options.map and options.region:
        raise UsageError("--map is of the whole frame, so it cannot go with --region")
    for path, suffixes in (options.report, (".html", ".htm")), (options.map, (".tif", ".tiff")):
        if path and path.suffix.lower() not in suffixes:
            raise UsageError(f"{path} is expected to end in {suffixes[0]}")
        if path:
            check_free(path, options.force)


def _facts(options: argparse.Namespace) -> dict[str, str]:
    facts = {"files": options.files}
    facts |= {key: vars(options)[key] for key in ("dark", "flat", "edge", "afterglow", "mask")}
    facts["region"] = options.region and ",".join(map(str, options.region))
    facts["pixel pitch"] = options.pixel_mm and f"{options.pixel_mm:g} mm"
    facts["made"] = f"{datetime.datetime.now():%Y-%m-%d %H:%M}, by fluorod {__version__}"
    return {
        label: printable(value if isinstance(value, str) else ", ".join(value))
        for label, value in facts.items()
        if value
    }


def _measure(options: argparse.Namespace) -> int:
    _check_usage(options)
    results = _MEASUREMENTS[options.what][0](_Bench(options), options.files)
    main = options.what if options.what in results else None
    text = as_json(results, main) if options.json else as_lines(results)
    if options.report:
        with naming_in_errors(options.report), whole_file(options.report, options.force) as draft:
            draft.write_text(as_page(results, _facts(options)), "utf-8")
    if options.map:
        classes: Pixels = results["defects"]["_classes"]
        with naming_in_errors(options.map), whole_file(options.map, options.force) as draft:
            write_tiff(draft, classes, None, options.pixel_mm)
    for result in results.values():
        for warning in result["warnings"]:
            say(f"warning: {warning}")
    print(text)
    return 0


def _region(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]+,[0-9]+(,[1-9][0-9]*){2}", text := text.replace(" ", "")):
        raise argparse.ArgumentTypeError(f"{text!r} is not X,Y,WIDTH,HEIGHT")
    return tuple(map(int, text.split(",")))


def _doses(text: str) -> list[float]:
    return list(map(number_within(0, 1e30), text.split(",")))


def define_measure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_measure)
    add = parser.add_argument
    add("what", metavar="WHAT", choices=_MEASUREMENTS, help=f"one of {', '.join(_MEASUREMENTS)}")
    add("files", metavar="FILE", nargs="+", help="frames of an edge for mtf, and else flats")
    add("--pixel-mm", metavar="P", type=PIXEL_MM, help="the pitch, unless the files state it")
    add("--dark", metavar="FILE", action="append", help="frames without beam")
    add(
        "--flat", metavar="FILE", action="append", help="mtf, nps: other flats, to correct the gain"
    )
    add("--mask", metavar="FILE", action="append", help="an image of the pixels to leave out")
    add("--region", metavar="X,Y,W,H", type=_region, help="use only this rectangle")
    add("--edge", metavar="FILE", action="append", help="nps: frames of an edge, for the DQE")
    add("--fluence", metavar="Q", type=NUMBER, help="nps: photons per mm^2 in one flat")
    add("--dose", metavar="D1,D2,...", type=_doses, help="response: the dose of each FILE")
    add("--json", action="store_true", help="print all figures and curves as JSON")
    add("--report", metavar="OUT.html", type=Path, help="write a page with the plots")
    add("--force", action="store_true", help="replace the report and the map if they exist")

    add = parser.add_argument_group("for defects").add_argument
    add("--afterglow", metavar="FILE", help="the first frame after the beam has gone off")
    add("--map", metavar="OUT.tif", type=Path, help="write the class of each pixel")
    for name in _LIMITS:
        limit = f"the limit of that class [{getattr(Limits, name)}]"
        add(f"--{name.replace('_', '-')}", metavar="X", type=NUMBER, help=limit)
