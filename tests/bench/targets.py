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


def kernel_us(measurement: str, size: int = SIZE) -> Figure:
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
    number: int = 0  # of the aim that it is, or is a part of; 0 for none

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
            "number": self.number,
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


# Each of these has to hide in the time of a frame's copies, but for `fluoro`, which has 1 ms.
HEAVY_CHAINS = {
    **{
        stages: f"offset | gain | defect | {stages}"
        for stages in (
            "regulate",
            "log | multiscale",
            "bilateral",
            "temporal",
            "median size=5",
            "rownoise",
            "despeckle | unsharp",
            "rotate degrees=30 | zoom",
            "gaps",
        )
    },
    "directional": "offset | gain | defect method=directional",
    "dsa": "dsa",
    "fluoro": "fluoro",
    "fluoro with temporal | bilateral": (
        "offset | gain | defect | regulate central=0.6 | tap name=linear | temporal | bilateral | "
        "log | multiscale range=0.5 | window central=0.7 high_percentile=99.9 min_width=0.5 "
        "invert=on saturated=white | hold"
    ),
}

# Of the workload's dark and gain. The first is `offset | gain`.
FORMULAS = {
    "correction": "(x - dark) * gain",
    "scatter": "(x - 1.2 * dark) / gain",
    "hardening": "10000 * log(65535 / x) * (1 + 0.08 * log(65535 / x))",
    "threshold": "where(x - dark > 15000, x - dark, 0)",
    "edges": "abs(x[0, 1] - x[0, -1]) + abs(x[1, 0] - x[-1, 0])",
}

# Timed on frames in which the anatomy moves.
SHIFT_CHAINS = {
    shift: f"offset | gain | defect | log | subtract frames=1 shift={shift}"
    for shift in ("off", "auto", "warp")
}

# An aim is met when all targets with its number are.
AIMS = {
    1: "kernels against torch.compile, in the mean",
    2: "kernels against torch.compile, at worst",
    3: "fusable chains against their bytes",
    4: "heavy chains against a frame's copies",
    5: "the ring against bare copies",
    6: "a producer with its own buffers",
    7: "a compressed detector stream",
    8: "sparse counts, compressed both ways",
    9: "latency against the round trip",
}

# fmt: off
TARGETS = [
    Target("torch", "drawn chains, geometric mean: torch.compile / fluorod",
           Figure("torch", "mean_us"), Figure("torch", "mean_fluorod_us"), (3, 5), number=1),
    Target("torch", "the worst of them",
           Figure("torch", "worst_us"), Figure("torch", "worst_fluorod_us"), (2, 3), number=2),
    Target("bytes", "the worst fusable chain / its bytes",
           Figure("chains", "worst_us"), Figure("chains", "worst_bytes_us"), (1.4, 1.1), number=3),
    *(Target("heavy", f"{name} / a two-way copy",
             Figure("heavy", name), Figure("copies", "copy_us"), (1, 0.5), number=4)
      for name in HEAVY_CHAINS if name != "fluoro"),
    *(Target("ring", f"ring / bare copies at {size}",
             rate("ring", size), rate("copies", size), (goal, 1), number=5)
      for size, goal in ((SIZE, 0.95), (1024, 0.85), (SMALL, 0.75))),
    Target("send", "fluorod_sender_send / bare copies",
           rate("ring_copying"), rate("copies"), (0.5, 0.9), number=6),
    Target("latency", "latency p50 / round trip",
           p50("latency"), p50("roundtrip"), (0.95, 0.7), number=9),

    Target("send", "Python's send / bare copies", rate("ring_python"), rate("copies"), (0.5, 0.9)),
    Target("latency", "latency p99 / p50", p99("latency"), p50("latency"), (1.5, 1.2)),
    Target("spin", "latency p50 / round trip, with --spin",
           p50("latency_spin"), p50("roundtrip"), (1.15, 0.85)),
    Target("spin", "latency p99 / p50, with --spin",
           p99("latency_spin"), p50("latency_spin"), (1.5, 1.2)),
    Target("spin", f"ring / bare copies at {SMALL}, with --spin",
           rate("ring_spin", SMALL), rate("copies", SMALL), (0.4, 0.9)),
    Target("torch", "reference chain: torch.compile / fluorod",
           Figure("torch", "reference_us"), kernel_us("kernels"), (3, 5)),
    Target("formula", "offset | gain: as a formula / as stages",
           Figure("formulas", "correction"), Figure("formulas", "built_in"), (1.1, 1)),
    *(Target("formula", f"the formula for {name}: torch.compile / fluorod",
             Figure("formulas_torch", name), Figure("formulas", name), (1, 1.5))
      for name in FORMULAS),
    Target("jungfrau", "JUNGFRAU 4M to photons: kernels / their bytes",
           kernel_us("jungfrau"), Figure("jungfrau", "bytes_us"), (1.4, 1.1)),
    Target("jungfrau", "the same: fluorod / aare on all cores",
           rate("jungfrau"), Figure("jungfrau", "aare_frames_per_s"), (1, 100)),
    Target("modules", "JUNGFRAU 4M, 8 modules through the ring / detector",
           rate("modules_ring"), Figure("modules_ring", "detector_hz"), (1, 1.2)),
    Target("modules", "the same over TCP / idle relays",
           rate("modules_tcp"), rate("modules_relays"), (0.85, 1)),
    Target("regulate", "kernels: with regulate / without",
           kernel_us("kernels_regulate"), kernel_us("kernels"), (2, 1.3)),
    Target("cupy", "ring / pyzmq + CuPy", rate("ring"), rate("cupy"), (10, 20)),
    Target("cupy", "TCP / pyzmq + CuPy", rate("tcp"), rate("cupy"), (1.2, 1.5)),
    Target("process", "a stack in host memory: Daemon.process / CuPy",
           rate("stack_python"), rate("stack_cupy"), (3, 5)),
    Target("gpu", "device to device, checked by PyTorch / bare copies",
           rate("ring_gpu"), rate("copies"), (2, 3)),
    Target("gpu", "the same, handing PyTorch the capsule",
           Figure("ring_gpu", "by_capsule"), rate("copies"), (2, 3)),
    Target("tcp", "TCP / idle relay", rate("tcp"), rate("relay"), (0.85, 1)),
    Target("tcp", "four TCP connections / one", rate("tcp_four"), rate("tcp"), (2, 3)),
    Target("cpu", "CPU: OpenCV / fluorod",
           kernel_us("opencv"), kernel_us("kernels_cpu"), (3, 10), needs_gpu=False),
    Target("cpu", "two cores, TCP: fluorod / OpenCV",
           rate("tcp_two_cores"), rate("opencv_two_cores"), (1.5, 2.5), needs_gpu=False),
    Target("large", f"GPU per pixel: {LARGE} / {SIZE}",
           per_pixel("kernels", LARGE), per_pixel("kernels", SIZE), (1.3, 1)),
    Target("large", f"CPU per pixel: {LARGE} / {SIZE}",
           per_pixel("kernels_cpu", LARGE), per_pixel("kernels_cpu", SIZE), (1.3, 1),
           needs_gpu=False),
    Target("balanced", "balanced chain: 4 slots / serial",
           rate("balanced_4_slots"), rate("balanced_serial"), (1.8, 2.2)),
    Target("fluoro", "kernels of fluoro / 1 ms",
           kernel_us("kernels_fluoro"), Figure("kernels_fluoro", "budget_us"), (1, 0.4)),
    Target("fluoro", "kernels of fluoro / a two-way copy",
           kernel_us("kernels_fluoro"), Figure("copies", "copy_us"), (3, 1)),
    Target("viewers", "ring: ten viewers / none",
           rate("viewers"), Figure("viewers", "unwatched_frames_per_s"), (0.97, 1)),
    Target("modes", "ring: two modes in turn / one",
           rate("two_modes"), rate("one_mode"), (0.9, 1), needs_gpu=False),
    *(Target("shift", f"subtract shift={name} / a two-way copy",
             Figure("shift", name), Figure("copies", "copy_us"), (1, 0.5))
      for name in SHIFT_CHAINS),
    Target("defects", "kernels: worst real defect map / none",
           kernel_us("worst_map", PANEL), kernel_us("empty_map", PANEL), (1.3, 1)),
    Target("decode", "EIGER 4M, one thread: bitshuffle / fluorod",
           kernel_us("bitshuffle"), kernel_us("decode"), (1, 1.5), needs_gpu=False),
    Target("eiger", "EIGER 4M over TCP: fluorod / detector",
           rate("eiger"), Figure("eiger", "detector_hz"), (1, 2)),
    Target("eiger", "EIGER 4M: decoded on the GPU / on 16 cores",
           rate("eiger_gpu"), rate("eiger_host"), (3, 10), number=7),
    Target("eiger", "the same with the reference chain",
           rate("eiger_filtered_gpu"), rate("eiger_filtered_host"), (3, 10), number=7),
    Target("sparse", "sparse counts as bslz4 / bare copies",
           rate("sparse"), rate("copies"), (1.5, 4), number=8),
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
