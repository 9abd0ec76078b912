"""What `fluorod-client measure` has found: as lines, as JSON, and as a page that needs no other."""

import html
import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fluorod._defect_classes import CLASSES
from fluorod._message import Header, Pixels
from fluorod._plots import Curve, picture, plot

_PER_MM = "cycles/mm"
_CLASS_COLOURS = {
    "dead": "#ffffff",
    "over": "#ff4040",
    "under": "#4090ff",
    "noisy": "#ffff00",
    "non_uniform": "#ff60ff",
    "lag": "#00e0e0",
    "bad_neighbourhood": "#ff9000",
}
_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem;
       color: #222; background: #fff; overflow-wrap: anywhere }
h2 { border-bottom: 1px solid #ccc; margin-top: 2rem }
section { break-inside: avoid }
section > div { display: grid; gap: 1rem 2rem; align-items: start;
                grid-template-columns: repeat(auto-fill, minmax(min(22rem, 100%), 1fr)) }
table { grid-column: 1 / -1; justify-self: start }
th { text-align: left; font-weight: normal; color: #555; padding-right: 1.5rem; vertical-align: top;
     overflow-wrap: normal }
svg { font-size: 13px } polyline { stroke-width: 1.8 }
img { width: 100%; max-height: 40rem; object-fit: contain; image-rendering: pixelated }
i { display: inline-block; width: .7em; height: .7em; margin-right: .4em; border: 1px solid #222 }
.warning { background: #fff3cd; padding: .4rem .8rem }
footer { margin-top: 2rem; color: #555 }
"""


class _Figure(NamedTuple):
    key: str
    label: str
    unit: str = ""


def _mtf_plots(mtf: Header) -> Iterator[str]:
    yield plot(
        "distance (mm)", "edge profile", [Curve("", mtf["distance_mm"], mtf["edge_profile"])]
    )
    within, beyond = mtf["frequency"] <= mtf["nyquist"], mtf["frequency"] >= mtf["nyquist"]
    parts = {"up to Nyquist": within, "beyond": beyond}
    curves = [Curve(label, mtf["frequency"][at], mtf["mtf"][at]) for label, at in parts.items()]
    yield plot(f"frequency ({_PER_MM})", "MTF", curves)


def _nps_plots(nps: Header) -> Iterator[str]:
    x_label, frequency = f"frequency ({_PER_MM})", nps["frequency"]
    parts = {"horizontal": "nps_horizontal", "vertical": "nps_vertical", "temporal": "nps_temporal"}
    curves = [
        Curve(name, frequency, nps[key]) for name, key in parts.items() if nps[key] is not None
    ]
    yield plot(x_label, "NPS (counts² mm²)", curves)
    for key, label in ("nnps", "NNPS (mm²)"), ("dqe", "DQE"):
        if nps.get(key) is not None:
            yield plot(x_label, label, [Curve("", frequency, nps[key])])


def _points_and_line(x: Pixels, y: Pixels, saturated: Pixels, slope: float) -> list[Curve]:
    used = ~saturated
    ends = np.array([x[used].min(), x[used].max()])
    line = y[used][x[used].argmin()] + slope * (ends - ends[0])
    curves = [Curve("measured", x[used], y[used], True), Curve("fitted slope", ends, line)]
    return curves + [Curve("saturated", x[saturated], y[saturated], True)] * bool(saturated.any())


def _response_plots(response: Header) -> Iterator[str]:
    signal, saturated = response["signal"], response["saturated"]
    curves = _points_and_line(signal, response["variance"], saturated, response["gain"])
    yield plot("signal (counts)", "variance (counts²)", curves)
    if response["dose"] is not None:
        curves = _points_and_line(response["dose"], signal, saturated, response["sensitivity"])
        yield plot("dose", "signal (counts)", curves)
    if response["snr"] is not None:
        points = Curve("", signal[~saturated], response["snr"][~saturated], True)
        yield plot("signal (counts)", "SNR", [points])


def _defect_plots(defects: Header) -> Iterator[str]:
    by_number = {number: _CLASS_COLOURS[name] for name, number in CLASSES.items()}
    colours = [by_number.get(number, "#000000") for number in range(max(by_number) + 1)]
    yield picture(defects["_classes"], colours, "map of the defects")


class _Section(NamedTuple):
    title: str
    plots: Callable[[Header], Iterator[str]]
    figures: list[_Figure]


_SECTIONS = {
    "response": _Section(
        "Response",
        _response_plots,
        [
            _Figure("gain", "gain", "counts per quantum"),
            _Figure("read_noise", "read noise", "counts"),
            _Figure("sensitivity", "sensitivity", "counts per unit of dose"),
            _Figure("linearity_of", "linearity of"),
            _Figure("linearity", "R^2"),
            _Figure("nonlinearity", "nonlinearity", "%"),
            _Figure("signal", "signals", "counts"),
            _Figure("snr", "SNR"),
        ],
    ),
    "mtf": _Section(
        "Resolution",
        _mtf_plots,
        [
            _Figure("mtf50", "MTF50", _PER_MM),
            _Figure("mtf10", "MTF10", _PER_MM),
            _Figure("nyquist", "Nyquist", _PER_MM),
            _Figure("mtf_at_nyquist", "MTF at Nyquist"),
            _Figure("direction", "direction"),
            _Figure("angle_deg", "edge angle", "degrees"),
            _Figure("contrast", "edge contrast", "counts"),
        ],
    ),
    "nps": _Section(
        "Noise",
        _nps_plots,
        [
            _Figure("signal", "signal", "counts"),
            _Figure("noise", "noise", "counts"),
            _Figure("temporal_noise", "temporal noise", "counts"),
            _Figure("squares", "squares"),
            _Figure("square_size", "their size", "pixels"),
            _Figure("fluence", "fluence", "photons/mm^2"),
            _Figure("dqe_peak", "peak DQE"),
        ],
    ),
    "defects": _Section(
        "Defects",
        _defect_plots,
        [
            _Figure(key, key.replace("_", " "))
            for key in ("pixels", "defects", *CLASSES, "cluster_kernel")
        ],
    ),
}


def _number(value: float) -> str:
    digits = 6 if 0.999 < value < 1 else 4  # for R^2
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.{digits}g}"


def _rows(name: str, result: Header) -> Iterator[tuple[_Figure, str]]:
    """Those that the result has no key for were not asked for."""
    for figure in _SECTIONS[name].figures:
        value = result.get(figure.key)
        if isinstance(value, str):
            yield figure, value
        elif value is not None:
            numbers = np.ravel(value) * (100 if figure.unit == "%" else 1)
            yield figure, f"{', '.join(map(_number, numbers))} {figure.unit}".rstrip()
        elif figure.key in result:
            yield figure, "not measured"


def as_lines(results: dict[str, Header]) -> str:
    blocks = (
        "\n".join(f"{figure.label:<19}{text}" for figure, text in _rows(name, result))
        for name, result in results.items()
    )
    return "\n\n".join(blocks)


def as_json(results: dict[str, Header], main: str | None) -> str:
    """The keys of `main` are at the top, and each other result is an object beside them."""
    public = {
        name: {key: value for key, value in result.items() if not key.startswith("_")}
        for name, result in results.items()
    }
    top = public.pop(main) if main else {}
    return json.dumps(top | public, default=lambda array: array.tolist(), allow_nan=False)


def _table(rows: list[tuple[str, str]]) -> str:
    """The labels are markup."""
    cells = (f"<tr><th>{label}</th><td>{html.escape(text)}</td></tr>" for label, text in rows)
    return f"<table>{''.join(cells)}</table>"


def _section(name: str, result: Header) -> str:
    def label(figure: _Figure) -> str:
        colour = _CLASS_COLOURS.get(figure.key)
        return (f'<i style="background:{colour}"></i>' if colour else "") + figure.label

    table = _table([(label(figure), text) for figure, text in _rows(name, result)])
    warnings = "".join(f'<p class="warning">{html.escape(each)}</p>' for each in result["warnings"])
    title, plots, _ = _SECTIONS[name]
    body = table.replace("^2", "²") + "\n".join(plots(result))
    return f"<section><h2>{title}</h2>{warnings}<div>{body}</div></section>"


def as_page(results: dict[str, Header], facts: dict[str, str]) -> str:
    """`facts` say what was measured."""
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width">',
            f"<title>Detector report</title><style>{_STYLE}</style></head><body>",
            "<h1>Detector report</h1>",
            _table(list(facts.items())),
            *(_section(name, result) for name, result in results.items()),
            "<footer>Measured in the manner of IEC 62220-1 and ASTM E2597. This is no certificate "
            "of conformity, and fluorod is not a medical device.</footer></body></html>\n",
        ]
    )
