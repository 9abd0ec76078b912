"""The stages of bench/chains.py as PyTorch's compiler likes them: sums and networks of shifted
slices, which it fuses, and not conv2d() or median(), which it leaves to general routines.

A stage takes the plane and its options. One with a memory also takes and returns that, which is
None for the first frame.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

Tensor = Any
Rows = list[list[float]]


def shifts(plane: Tensor, across: int, down: int) -> list[Tensor]:
    """The plane as seen from each place of a window, row after row."""
    height, width = plane.shape
    padded = torch.nn.functional.pad(plane[None], (across, across, down, down), "replicate")[0]
    places = itertools.product(range(2 * down + 1), range(2 * across + 1))
    return [padded[y : y + height, x : x + width] for y, x in places]


def sort3(a: Tensor, b: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    a, b = torch.minimum(a, b), torch.maximum(a, b)
    b, c = torch.minimum(b, c), torch.maximum(b, c)
    return torch.minimum(a, b), torch.maximum(a, b), c


def median_of_9(values: list[Tensor]) -> Tensor:
    """With each column sorted, it is the median of the top low, middle middle and bottom high."""
    left, centre, right = (sort3(*values[x::3]) for x in range(3))
    low = torch.maximum(torch.maximum(left[0], centre[0]), right[0])
    high = torch.minimum(torch.minimum(left[2], centre[2]), right[2])
    return sort3(low, sort3(left[1], centre[1], right[1])[1], high)[1]


def merge_exchanges(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort."""
    for run in (1 << bit for bit in range((count - 1).bit_length())):
        for gap in (run >> bit for bit in range(run.bit_length())):
            for start in range(gap % run, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap


SORT_25 = list(merge_exchanges(25))


def median(plane: Tensor, size: int = 3) -> Tensor:
    values = shifts(plane, size // 2, size // 2)
    if size == 3:
        return median_of_9(values)
    # The compiler drops what the middle value does not depend on.
    for low, high in SORT_25:
        a, b = values[low], values[high]
        values[low], values[high] = torch.minimum(a, b), torch.maximum(a, b)
    return values[12]


def despeckle(plane: Tensor, k: float) -> Tensor:
    values = shifts(plane, 1, 1)
    middle, mean = median_of_9(values), sum(values) / 9
    variance = sum((value - mean) ** 2 for value in values) / 9
    return torch.where((plane - middle) ** 2 > k * k * variance, middle, plane)


def convolve(plane: Tensor, kernel: Rows) -> Tensor:
    turned = [weight for row in kernel for weight in row][::-1]
    values = shifts(plane, len(kernel[0]) // 2, len(kernel) // 2)
    return sum(weight * values[place] for place, weight in enumerate(turned))


def gaussian(plane: Tensor, sigma: float, radius: int = 0) -> Tensor:
    radius = radius or int(4 * sigma + 0.5)
    bell = [math.exp(-0.5 * (tap / sigma) ** 2) for tap in range(-radius, radius + 1)]
    taps = [value / sum(bell) for value in bell]
    return convolve(convolve(plane, [taps]), [[tap] for tap in taps])


def unsharp(plane: Tensor, sigma: float, amount: float) -> Tensor:
    return plane + amount * (plane - gaussian(plane, sigma))


def bilateral(
    plane: Tensor, radius: int, noise_gain: float, read_noise: float, noise_blur: float
) -> Tensor:
    assert noise_blur == 0
    guide = plane / 4 + sum(shifts(plane, 1, 1)) / 12
    scale = 1 / (8 * (noise_gain * guide.clamp(min=0) + read_noise**2))
    values, side = shifts(plane, radius, radius), 2 * radius + 1
    total, weights = plane / 4, 1 / 4
    for place in range(len(values) // 2):
        if (place // side - radius) ** 2 + (place % side - radius) ** 2 <= radius**2 + 1:
            a, b = values[place], values[-1 - place]
            weight = (1 - ((a - guide) ** 2 + (b - guide) ** 2) * scale).clamp(min=0) ** 2
            total, weights = total + weight * (a + b), weights + 2 * weight
    return total / weights


def log(plane: Tensor, scale: float = 1) -> Tensor:
    return scale * torch.log(65535 / plane.clamp(min=0.5))


def window(plane: Tensor, low: float, high: float, gamma: float) -> Tensor:
    tones = ((plane - low) / (high - low)).clamp(0, 1)
    return 65535 * (tones if gamma == 1 else tones ** (1 / gamma))


def recursive(plane: Tensor, past: Tensor, weight: float) -> tuple[Tensor, Tensor]:
    average = plane if past is None else past + weight * (plane - past)
    return average, average


def peak(plane: Tensor, past: Tensor, keep: str) -> tuple[Tensor, Tensor]:
    if past is not None:
        plane = torch.maximum(plane, past) if keep == "max" else torch.minimum(plane, past)
    return plane, plane


def lag(plane: Tensor, ghosts: Any, a: list[float], b: list[float]) -> tuple[Tensor, list[Tensor]]:
    terms = range(len(a))
    ghosts = [torch.zeros_like(plane) for _ in terms] if ghosts is None else ghosts
    light = (plane - sum(b[term] * ghosts[term] for term in terms)) / (1 + sum(b))
    return light, [(ghosts[term] + light) * math.exp(-a[term]) for term in terms]


def defect(plane: Tensor, maps: dict[str, Tensor]) -> Tensor:
    """Not through a flat view, whose divisions would end up in every later index."""
    around = plane[maps["neighbours_y"], maps["neighbours_x"]]
    plane[maps["defects_y"], maps["defects_x"]] = (around * maps["shares"]).sum(dim=1)
    return plane


def normalize(plane: Tensor, maps: dict[str, Tensor], roi: list[float], level: float) -> Tensor:
    x, y, width, height = (int(each) for each in roi)
    good = maps["good"][y : y + height, x : x + width]
    return plane * (level * good.sum() / (plane[y : y + height, x : x + width] * good).sum())


def as_function(y: str) -> Callable[..., Tensor]:
    """A formula of the pixel, its nearest neighbours, the dark and the gain, as Python's own."""
    text = re.sub(
        r"x\[(-?[01]), (-?[01])\]",
        lambda tap: f"shifts(x, 1, 1)[{4 + 3 * int(tap[1]) + int(tap[2])}]",
        y,
    )
    text = re.sub(r"\b(abs|log|where)\(", r"torch.\1(", text)
    function: Callable[..., Tensor] = eval(f"lambda x, dark, gain: {text}")
    return function


def formula(plane: Tensor, maps: dict[str, Tensor], y: Callable[..., Tensor]) -> Tensor:
    return torch.nan_to_num(y(plane, maps["dark"], maps["gain"]), 0, 0, 0)


WITH_MAPS: dict[str, Callable[..., Tensor]] = {
    "formula": formula,
    "offset": lambda plane, maps: plane - maps["dark"],
    "gain": lambda plane, maps: plane * maps["gain"],
    "defect": defect,
    "normalize": normalize,
}
WITH_MEMORY: dict[str, Callable[..., Any]] = {"recursive": recursive, "peak": peak, "lag": lag}
PLAIN: dict[str, Callable[..., Tensor]] = {
    "median": median,
    "despeckle": despeckle,
    "convolve": convolve,
    "gaussian": gaussian,
    "blur": gaussian,
    "unsharp": unsharp,
    "bilateral": bilateral,
    "log": log,
    "window": window,
    "bin": lambda plane: torch.nn.functional.avg_pool2d(plane[None], 2)[0],
    "flip": lambda plane, axis: plane.flip(1 if axis == "x" else 0),
    "rotate": lambda plane, turns: plane.rot90(-turns),
}
