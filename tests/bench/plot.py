"""Draws the manual's plot from a run's JSON: frame rate against frame size."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bench.targets import RATES, rate

# Ceilings are grey, fluorod is blue and the peers are orange. A marker links those that compete.
STYLES = {
    "copies": ("#555555", "--", "o"),
    "ring": ("#0b4f9e", "-", "o"),
    "ring_copying": ("#0b4f9e", "", "D"),
    "relay": ("#999999", "--", "s"),
    "tcp": ("#3d8fd9", "-", "s"),
    "cupy": ("#d95f02", "-", "s"),
    "kernels_cpu": ("#7fc1e8", "-", "^"),
    "opencv": ("#f2a65a", "-", "^"),
}


def draw(run: dict[str, Any], path: Path) -> None:
    results = run["results"]
    figure = Figure(figsize=(9, 4.8), layout="constrained")
    axes = figure.subplots()
    all_sizes: set[int] = set()
    for name, title in RATES.items():
        rates = {int(size): rate(name, int(size)).read(results) for size in results.get(name, {})}
        points = sorted((size, value) for size, value in rates.items() if value)
        if points:
            colour, line, marker = STYLES[name]
            sizes, values = zip(*points, strict=True)
            axes.loglog(sizes, values, color=colour, linestyle=line, marker=marker, label=title)
            all_sizes.update(sizes)
    if not all_sizes:
        raise ValueError("the run has no frame rates to draw")

    axes.set_xticks(sorted(all_sizes), [str(size) for size in sorted(all_sizes)])
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel("side of a square uint16 frame, in pixels")
    axes.set_ylabel("frames per second")
    device = run["machine"]["device"].split(",")[0]
    axes.set_title(f"The reference chain on {device}", loc="left")
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)
