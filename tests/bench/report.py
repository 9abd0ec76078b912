"""Prints a run's JSON as tables."""

import re
from typing import Any

from bench.targets import (
    AIMS,
    ARRANGEMENTS,
    OVERLAP_CHAINS,
    RATES,
    RIVALS,
    SIZE,
    Figure,
    Results,
    kernel_us,
    rate,
)

UNITS = {"frames_per_s": "frames/s", "by_capsule": "frames/s", "us_per_megapixel": "us/Mpx"}


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def table(rows: list[list[str]], text_columns: int = 1) -> str:
    """Nothing, if there is only the heading."""
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]
    return "\n".join(lines) if len(lines) > 1 else ""


def targets_table(verdicts: list[dict[str, Any]]) -> str:
    rows = [["Aim", "Row", "Target", "Figure", "Against", "Unit", "Ratio", "Reach", "", "Push", ""]]
    for verdict in (each for each in verdicts if each["ratio"] is not None):
        row = [str(verdict["number"] or ""), verdict["row"], verdict["title"]]
        row.append(number(verdict["figure"]))
        row += [number(verdict["against"]), UNITS.get(verdict["unit"], "us")]
        row.append(number(verdict["ratio"]))
        for index, goal in enumerate(verdict["goals"]):
            outcome = ("met" if verdict["met"][index] else "MISSED") if verdict["met"] else "-"
            row += [f"{verdict['bound']} {goal:g}", outcome]
        rows.append(row)
    return table(rows, text_columns=3)


def aims_table(verdicts: list[dict[str, Any]]) -> str:
    def outcome(parts: list[list[bool] | None], goal: int) -> str:
        if any(met and not met[goal] for met in parts):
            return "MISSED"
        return "met" if parts and all(parts) else "not measured"

    rows = [["Aim", "", "Reach", "Push"]]
    for aim, title in AIMS.items():
        parts = [verdict["met"] for verdict in verdicts if verdict["number"] == aim]
        rows.append([str(aim), title, outcome(parts, 0), outcome(parts, 1)])
    return table(rows, text_columns=2)


def chains_table(results: Results) -> str:
    figures = results.get("chains", {}).get(str(SIZE), {})
    if "chains" not in figures:
        return ""
    peers_us = results.get("torch", {}).get(str(SIZE), {}).get("chains_us")
    rows = [["Chain", "", "fluorod", "torch.compile", "/ fluorod", "its bytes", "fluorod /"]]
    for index, row in enumerate(figures["chains"]):
        own_us, peer_us = row["kernel_us"], peers_us[index] if peers_us else None
        text = row["chain"].removeprefix("offset | gain | defect ")
        text = re.sub(r"kernel=(\S+)", lambda it: f"{it[1].count('/') + 1} rows", text)
        kinds = ", ".join(kind for kind in ("drawn", "fusable") if row[kind])
        ratios = peer_us and peer_us / own_us, row["bytes_us"], own_us / row["bytes_us"]
        rows.append([text, kinds, *map(number, (own_us, peer_us, *ratios))])
    late = (
        "\nPyTorch did not compile the chains with a dash in time; they are left out of its mean."
    )
    return (
        f"Kernels in us, of chains from --seed {figures['seed']}; a copy on the device moves "
        f"{figures['gb_per_s']:.0f} GB/s\n{table(rows, text_columns=2)}"
        + (late if None in (peers_us or []) else "")
    )


def rates_table(results: Results) -> str:
    sizes = sorted({int(size) for name in RATES for size in results.get(name, {})})
    rows = [["Frames/s, by side", *map(str, sizes)]]
    rows += [
        [title, *(number(rate(name, size).read(results)) for size in sizes)]
        for name, title in RATES.items()
        if name in results
    ]
    return table(rows)


def overlap_table(results: Results) -> str:
    rows = [[f"Frames/s (overlap) at {SIZE}", *(name.replace("_", " ") for name in ARRANGEMENTS)]]
    for chain in OVERLAP_CHAINS:
        names = [f"{chain}_{arrangement}" for arrangement in ARRANGEMENTS]
        cells = [
            f"{number(rate(name).read(results))} ({number(Figure(name, 'overlap').read(results))})"
            for name in names
        ]
        if any(name in results for name in names):
            rows.append([f"{chain} chain", *cells])
    return table(rows)


def rivals_table(results: Results) -> str:
    rows = [[f"Kernels at {SIZE}", "us"]]
    rows += [
        [title, number(kernel_us(name).read(results))]
        for name, (title, _) in RIVALS.items()
        if name in results
    ]
    return table(rows)


def memory_lines(results: Results) -> str:
    return "\n".join(
        f"Memory over {figures['frames']} frames of {size} x {size}: at most "
        f"{figures['peak_bytes'] / 2**20:.1f} MiB resident, against "
        f"{figures['idle_bytes'] / 2**20:.1f} idle + {figures['budget_bytes'] / 2**20:.1f} budget; "
        f"grew {figures['growth_bytes'] / 2**20:.2f} MiB after the first tenth: "
        + ("met" if figures["met"] else "MISSED")
        for size, figures in results.get("memory", {}).items()
        if "error" not in figures
    )


def failures(results: Results) -> list[str]:
    return [
        f"FAILED {name} at {size}: {figures['error']}"
        for name, by_size in results.items()
        for size, figures in by_size.items()
        if "error" in figures
    ]


def report(run: dict[str, Any]) -> str:
    results, machine = run["results"], run["machine"]
    sections = [
        "\n".join(failures(results)),
        f"Left out when the time was up: {', '.join(run['left_out'])}" if run["left_out"] else "",
        f"{machine['device']} ({machine['backend']} back end), {machine['cores']} cores of "
        f"{machine['processor']}; {run['seconds']:.0f} s",
        rates_table(results),
        overlap_table(results),
        rivals_table(results),
        memory_lines(results),
        chains_table(results),
        targets_table(run["targets"]),
        aims_table(run["targets"]),
    ]
    return "\n\n".join(section for section in sections if section)
