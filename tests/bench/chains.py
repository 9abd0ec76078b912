"""Chains drawn by seed from the stages that PyTorch can express, and the bytes that each must move.

Every option keeps the workload's values well inside uint16, so that a result shows an error.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass

from bench.workload import DEFECT_SHARE
from reference import REFERENCE_CHAIN
from reference.chain import parse_chain

CORRECTION = ("offset", "gain", "defect")
# Shown beside the drawn chains, and left out of their mean.
FIXED = (
    REFERENCE_CHAIN,
    "offset | gain | defect | median",
    "offset | gain | defect | log scale=10000",
)
MOST_STAGES = 4  # besides the correction


def weights(rng: random.Random) -> str:
    side = rng.choice((3, 5))
    drawn = [[rng.randint(1, 9) for _ in range(side)] for _ in range(side)]
    total = sum(map(sum, drawn))
    return "/".join(",".join(f"{weight / total:.3f}" for weight in row) for row in drawn)


def lag_terms(rng: random.Random) -> str:
    return rng.choice(("a=0.7 b=0.02", "a=1.1,0.1 b=0.03,0.002"))


@dataclass(frozen=True)
class Candidate:
    text: str
    options: Callable[[random.Random], str] = lambda _: ""
    rank: int = 3  # stages of a lower rank come first, and those of rank 0 before `gain`
    # It needs no figure of the whole frame, and so little arithmetic that memory is its limit.
    fusable: bool = True


CANDIDATES = (
    Candidate("lag", lag_terms, rank=0),
    Candidate("despeckle", lambda rng: f"k={rng.choice((1.5, 2, 2.8))}", rank=1, fusable=False),
    Candidate("normalize", lambda _: "roi=0,0,32,32 level=15000", rank=1, fusable=False),
    Candidate(
        "bilateral",
        lambda rng: f"radius={rng.randint(1, 3)} noise_gain=200 read_noise=10 noise_blur=0",
        rank=2,
        fusable=False,
    ),
    Candidate("median"),
    Candidate("median size=5", fusable=False),
    Candidate(
        "gaussian", lambda rng: f"sigma={rng.uniform(0.7, 2):.1f} radius={rng.randint(1, 3)}"
    ),
    Candidate("convolve", lambda rng: f"kernel={weights(rng)}"),
    Candidate("blur", lambda rng: f"sigma={rng.randint(2, 4)}", fusable=False),
    Candidate("unsharp", lambda rng: f"sigma={rng.randint(1, 2)} amount=0.5", fusable=False),
    Candidate("recursive", lambda rng: f"weight={rng.uniform(0.1, 0.5):.2f}"),
    Candidate("peak", lambda rng: f"keep={rng.choice(('max', 'min'))}"),
    Candidate("log", lambda _: "scale=10000"),
    Candidate("bin"),
    Candidate("flip", lambda rng: f"axis={rng.choice('xy')}"),
    Candidate("rotate", lambda rng: f"turns={rng.randint(1, 3)}"),
    Candidate(
        "window", lambda rng: f"low=2000 high=28000 gamma={rng.choice((1, 1.4, 2.2))}", rank=4
    ),
)


def draw_one(rng: random.Random, candidates: list[Candidate]) -> str:
    chosen = sorted(rng.sample(candidates, rng.randint(1, MOST_STAGES)), key=lambda it: it.rank)
    stages = list(CORRECTION)
    for each in chosen:
        stages.insert(len(stages) if each.rank else 1, f"{each.text} {each.options(rng)}".strip())
    return " | ".join(stages)


def draw(seed: int, count: int) -> list[str]:
    """Different chains. Every other one has only fusable stages."""
    rng = random.Random(seed)
    pools = [each for each in CANDIDATES if each.fusable], list(CANDIDATES)
    chains: list[str] = []
    while len(chains) < count:
        chain = draw_one(rng, pools[len(chains) % 2])
        chains += [] if chain in (*chains, *FIXED) else [chain]
    return chains


def is_fusable(chain: str) -> bool:
    return not any(f"| {each.text}" in chain for each in CANDIDATES if not each.fusable)


def least_bytes(chain: str, size: int) -> float:
    """From the chain's text alone: the uint16 frame and result, the float32 dark and gain, an index
    for each defect, and each float32 plane that a stage remembers, read once and written once."""
    pixels = float(size**2)
    total = pixels * (2 + 4 + 4 + 4 * DEFECT_SHARE)
    for step in parse_chain(chain):
        if step.stage == "lag":
            total += pixels * 8 * len(step.options["a"])
        elif step.stage in ("recursive", "peak"):
            total += pixels * 8
        elif step.stage == "bin":
            pixels /= step.options.get("size", 2) ** 2
    return total + pixels * 2
