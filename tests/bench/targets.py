"""The targets: each is a ratio of two figures from one run."""

import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

SIZE = 2048  # of the frames, wherever a target names no other
SMALL = 512
LARGE = 6480
PANEL = 2000  # of the real defect map

# By measurement and then by size (as text, for JSON): its figures, or an "error".
Results = dict[str, dict[str, dict[str, Any]]]


class Figure(NamedTuple):
    measurement: str
    name: str
    size: int = SIZE

    def read(self, results: Results) -> float | None:
        value = results.get(self.measurement, {}).get(str(self.size), {}).get(self.name)
        return None if value is None else float(value)


def rate(measurement: str, size: int = SIZE) -> Figure:
    return Figure(measurement, "frames_per_s", size)


def kernels(measurement: str, size: int = SIZE) -> Figure:
    return Figure(measurement, "kernel_us", size)


def p50(measurement: str) -> Figure:
    return Figure(measurement, "p50_us")


def p99(measurement: str) -> Figure:
    return Figure(measurement, "p99_us")


def per_pixel(measurement: str, size: int) -> Figure:
    return Figure(measurement, "us_per_megapixel", size)


@dataclass(frozen=True)
class Target:
    row: str
    title: str
    figure: Figure
    against: Figure
    goals: tuple[float, float]  # to reach, then to push toward; their order tells which way
    needs_gpu: bool = True

    def judge(self, results: Results, backend: str) -> dict[str, Any]:
        """`met` is None if a figure is missing, or if the goals are not for this back end."""
        figure, against = self.figure.read(results), self.against.read(results)
        ratio = figure / against if figure is not None and against else None
        is_floor = self.goals[1] > self.goals[0]
        holds = operator.ge if is_floor else operator.le
        met = None
        if ratio is not None and (backend == "cuda" or not self.needs_gpu):
            met = [holds(ratio, goal) for goal in self.goals]
        return {
            "row": self.row,
            "title": self.title,
            "figure": figure,
            "against": against,
            "unit": self.figure.name,
            "ratio": ratio,
            "bound": ">=" if is_floor else "<=",
            "goals": self.goals,
            "met": met,
        }


# fmt: off
TARGETS = [
    Target("1", "kernels: torch.compile / fluorod", kernels("torch"), kernels("kernels"), (3, 5)),
    Target("2", "kernels: with regulate / without",
           kernels("kernels_regulate"), kernels("kernels"), (2, 1.3)),
    Target("3", "ring / bare copies", rate("ring"), rate("copies"), (0.9, 1)),
    Target("4", "ring / pyzmq + CuPy", rate("ring"), rate("cupy"), (10, 20)),
    Target("4", "TCP / pyzmq + CuPy", rate("tcp"), rate("cupy"), (1.2, 1.5)),
    Target("5", "TCP / idle relay", rate("tcp"), rate("relay"), (0.85, 1)),
    Target("6", "four TCP connections / one", rate("tcp_four"), rate("tcp"), (2, 3)),
    Target("7", "latency p50 / round trip", p50("latency"), p50("roundtrip"), (1.15, 0.85)),
    Target("7", "the same with --spin", p50("latency_spin"), p50("roundtrip"), (1.15, 0.85)),
    Target("8", "latency p99 / p50", p99("latency"), p50("latency"), (1.5, 1.2)),
    Target("8", "the same with --spin", p99("latency_spin"), p50("latency_spin"), (1.5, 1.2)),
    Target("9", f"ring / bare copies at {SMALL}",
           rate("ring", SMALL), rate("copies", SMALL), (0.4, 0.9)),
    Target("9", "the same with --spin",
           rate("ring_spin", SMALL), rate("copies", SMALL), (0.4, 0.9)),
    Target("10", "CPU: OpenCV / fluorod",
           kernels("opencv"), kernels("kernels_cpu"), (3, 10), needs_gpu=False),
    Target("10", "two cores, TCP: fluorod / OpenCV",
           rate("tcp_two_cores"), rate("opencv_two_cores"), (1.5, 2.5), needs_gpu=False),
    Target("11", f"GPU per pixel: {LARGE} / {SIZE}",
           per_pixel("kernels", LARGE), per_pixel("kernels", SIZE), (1.3, 1)),
    Target("11", f"CPU per pixel: {LARGE} / {SIZE}",
           per_pixel("kernels_cpu", LARGE), per_pixel("kernels_cpu", SIZE), (1.3, 1),
           needs_gpu=False),
    Target("12", "balanced chain: 4 slots / serial",
           rate("balanced_4_slots"), rate("balanced_serial"), (1.8, 2.2)),
    Target("fluoro", "kernels of fluoro / bare copies",
           rate("kernels_fluoro"), rate("copies"), (1, 2)),
    Target("viewers", "ring: ten viewers / none",
           rate("viewers"), Figure("viewers", "unwatched_frames_per_s"), (0.97, 1)),
    Target("defects", "kernels: worst real defect map / none",
           kernels("worst_map", PANEL), kernels("empty_map", PANEL), (1.3, 1)),
    Target("decode", "EIGER 4M, one thread: bitshuffle / fluorod",
           kernels("bitshuffle"), kernels("decode"), (1, 1.5), needs_gpu=False),
    Target("eiger", "EIGER 4M over TCP: fluorod / detector",
           rate("eiger"), Figure("eiger", "detector_hz"), (1, 2)),
]
# fmt: on

# Kernels that do the same work in different ways: their titles and the flags that choose them.
RIVALS = {
    **{
        f"blur_{sigma}_{engine}": (
            f"blur sigma={sigma} engine={engine}",
            ("--backend", "cuda", "--chain", f"blur sigma={sigma} engine={engine}"),
        )
        for sigma in (1, 4, 32)
        for engine in ("plain", "tensor")
    },
    **{
        f"isa_{isa}": (
            f"reference chain, one core, {isa}",
            ("--backend", "cpu", "--threads", "1", "--isa", isa),
        )
        for isa in ("baseline", "avx2", "avx512")
    },
}

# The rates that are compared across sizes, and how the table and the plot name them.
RATES = {
    "copies": "bare two-way copies",
    "ring": "fluorod, ring",
    "ring_copying": "fluorod, ring, copying producer",
    "relay": "idle libzmq relay",
    "tcp": "fluorod, TCP",
    "cupy": "pyzmq + CuPy, TCP",
    "kernels_cpu": "fluorod CPU kernels, no sockets",
    "opencv": "OpenCV, no sockets",
}

# The gain of overlap is shown for each of these chains in each of these arrangements.
OVERLAP_CHAINS = ("reference", "balanced")
ARRANGEMENTS = {
    "serial": ("--mode", "serial"),
    "2_slots": ("--mode", "frames", "--slots", "2"),
    "4_slots": ("--mode", "frames", "--slots", "4"),
}
