"""Curves as SVG and maps as PNG, to stand within a page."""

import base64
import html
import math
import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fluorod._message import Pixels

_WIDTH, _HEIGHT = 480, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 78, 452, 28, 274  # of the area within the axes
_COLOURS = ("#0072b2", "#d55e00", "#009e73")  # apart also for the colour-blind
_MOST_MAP_SIDE = 512


class Curve(NamedTuple):
    label: str
    x: Pixels
    y: Pixels
    as_points: bool = False


def _ticks(values: Pixels) -> list[float]:
    """Round numbers that enclose the values and 0, but not what noise puts just beyond."""
    low, high = min(float(values.min()), 0), max(float(values.max()), 0)
    span = high - low or 1
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 6.2)
    first, last = math.floor(low / step + 0.1), math.ceil(high / step - 0.1)
    return [number * step for number in range(first, max(last, first + 1) + 1)]


def _text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{more}>{html.escape(words)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="#ddd"/>'


def _scaled(values: Pixels, ticks: list[float], start: float, end: float) -> Pixels:
    return start + (values - ticks[0]) / (ticks[-1] - ticks[0]) * (end - start)


def plot(x_label: str, y_label: str, curves: Sequence[Curve]) -> str:
    x_ticks = _ticks(np.concatenate([curve.x for curve in curves]))
    y_ticks = _ticks(np.concatenate([curve.y for curve in curves]))
    parts = [
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, x_label),
        _text(-(_TOP + _BOTTOM) / 2, 14, y_label, more=' transform="rotate(-90)"'),
    ]
    for tick, x in zip(x_ticks, np.linspace(_LEFT, _RIGHT, len(x_ticks)), strict=True):
        parts += _line(x, _TOP, x, _BOTTOM), _text(x, _BOTTOM + 18, f"{tick:g}")
    for tick, y in zip(y_ticks, np.linspace(_BOTTOM, _TOP, len(y_ticks)), strict=True):
        parts += _line(_LEFT, y, _RIGHT, y), _text(_LEFT - 6, y + 4, f"{tick:g}", "end")

    for index, (curve, colour) in enumerate(zip(curves, _COLOURS, strict=False)):
        xs, ys = _scaled(curve.x, x_ticks, _LEFT, _RIGHT), _scaled(curve.y, y_ticks, _BOTTOM, _TOP)
        places = [(f"{x:.1f}", f"{y:.1f}") for x, y in zip(xs, ys, strict=True)]
        if curve.as_points:
            parts += (f'<circle cx="{x}" cy="{y}" r="4" fill="{colour}"/>' for x, y in places)
        else:
            points = " ".join(map(",".join, places))
            parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}"/>')
        if len(curves) > 1:
            parts.append(_text(_LEFT + 125 * index, 16, curve.label, "start", f' fill="{colour}"'))
    name = html.escape(f"{y_label} over {x_label}")
    box = f"0 0 {_WIDTH} {_HEIGHT}"
    return f'<svg viewBox="{box}" role="img" aria-label="{name}">{"".join(parts)}</svg>'


def picture(numbers: Pixels, colours: Sequence[str], name: str) -> str:
    """`colours` has "#rrggbb" for each number. A large image shrinks so that no mark is lost."""
    factor = -(-max(numbers.shape) // _MOST_MAP_SIDE)
    for axis, side in enumerate(numbers.shape):
        numbers = np.maximum.reduceat(numbers, np.arange(0, side, factor), axis)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", *numbers.shape[::-1], 8, 3, 0, 0, 0),
        b"PLTE": bytes.fromhex("".join(colours).replace("#", "")),
        b"IDAT": zlib.compress(np.pad(numbers, ((0, 0), (1, 0))).astype(np.uint8).tobytes()),
        b"IEND": b"",
    }
    png = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img src="{source}" alt="{html.escape(name)}">'
