"""Measurements of many kernels: drawn chains with their peer and their floor, and heavy chains."""

import statistics
from pathlib import Path

import numpy as np
from scipy import ndimage

from bench import chains
from bench.session import Child, Figures, Session, peer_command
from bench.targets import HEAVY_CHAINS, SHIFT_CHAINS, SIZE
from bench.workload import ROTATION
from reference.arrays import Image

# `blur` may be 3 counts off, which `window` widens; and at a threshold, rounding picks the side.
TOLERANCE = 12
STRAY_SHARE = 1e-4
LEAST_COMPARED = 8  # drawn chains, for a mean that counts


def all_chains(session: Session) -> list[str]:
    return [*chains.FIXED, *chains.draw(session.seed, session.chain_count)]


def result_path(session: Session, maker: str, index: int) -> Path:
    return session.folder / f"{maker}-{index}.raw"


def heavy(session: Session, size: int) -> Figures:
    timed = session.kernels(size, [("--chain", chain) for chain in HEAVY_CHAINS.values()])
    return dict(zip(HEAVY_CHAINS, timed, strict=True))


def shift(session: Session, size: int) -> Figures:
    """The first frame is the mask, and each of the others has moved by some pixels and a part."""
    rng, references = np.random.default_rng(size), session.workload(size).references()
    anatomy = ndimage.gaussian_filter(rng.normal(0.5, 1, (size, size)), 4, mode="wrap")
    with (path := session.folder / "moving.raw").open("wb") as file:
        for number in range(ROTATION):
            view = ndimage.shift(anatomy, (1.3 * number, -0.7 * number), order=1, mode="grid-wrap")
            signal = (references["flat"] - references["dark"]) * view
            rng.normal(references["dark"] + signal, 100).astype(np.uint16).tofile(file)
    flags = *session.workload_flags(size), "--frames", path
    timed = session.kernels(size, [("--chain", chain, *flags) for chain in SHIFT_CHAINS.values()])
    return dict(zip(SHIFT_CHAINS, timed, strict=True))


def drawn(session: Session, size: int) -> Figures:
    """fluorod-bench-core holds each result to that of the CPU back end, bit for bit."""
    texts, workload = all_chains(session), session.workload_flags(size)
    runs = [
        ("--chain", chain, *workload, "--last", result_path(session, "fluorod", index))
        for index, chain in enumerate(texts)
    ]
    times_us = session.kernels(size, runs)
    bytes_per_us = session.core("memory", size, *workload)["bytes_per_s"] / 1e6
    rows: list[Figures] = [
        {
            "chain": chain,
            "drawn": chain not in chains.FIXED,
            "fusable": chains.is_fusable(chain),
            "kernel_us": time_us,
            "bytes_us": chains.least_bytes(chain, size) / bytes_per_us,
        }
        for chain, time_us in zip(texts, times_us, strict=True)
    ]
    worst = max(
        (it for it in rows if it["fusable"]), key=lambda it: it["kernel_us"] / it["bytes_us"]
    )
    return {
        "seed": session.seed,
        "gb_per_s": bytes_per_us / 1e3,
        "chains": rows,
        "worst_us": worst["kernel_us"],
        "worst_bytes_us": worst["bytes_us"],
    }


def start_torch(session: Session, size: int = SIZE) -> None:
    for index, chain in enumerate(all_chains(session)):
        path = result_path(session, "torch", index)
        session.peers[chain] = Child(peer_command("torch", chain, size, session.seconds / 3, path))


def compare(result: Image, expected: Image) -> None:
    if result.size != expected.size:
        raise ValueError(f"it has {result.size} pixels, and fluorod's has {expected.size}")
    strays = np.count_nonzero(abs(result.astype(np.int32) - expected) > TOLERANCE)
    if strays > STRAY_SHARE * result.size:
        raise ValueError(f"{strays} pixels differ from fluorod's")


def torch(session: Session, size: int) -> Figures:
    rows = session.results["chains"][str(size)].get("chains")
    if not rows:
        raise RuntimeError("fluorod's kernels have to be measured first")
    times_us: list[float | None] = []
    for index, row in enumerate(rows):
        if row["chain"] in session.too_slow:
            times_us.append(None)
            continue
        try:
            session.peers[row["chain"]].await_ready()
            figures = session.peers[row["chain"]].figures()
            paths = (result_path(session, maker, index) for maker in ("torch", "fluorod"))
            compare(*(np.fromfile(path, np.uint16) for path in paths))
        except (RuntimeError, ValueError) as error:
            error.add_note(f"That is PyTorch's {row['chain']}")
            raise
        if figures["device"] != session.backend:
            raise RuntimeError(f"PyTorch ran on {figures['device']}, and not on {session.backend}")
        times_us.append(figures["kernel_us"])
    return {"chains_us": times_us, "reference_us": times_us[0], **summary(rows, times_us)}


def summary(rows: list[Figures], times_us: list[float | None]) -> Figures:
    """Of the drawn chains that PyTorch has a time for. Nothing, if too few are left."""
    each = [(us, row["kernel_us"]) for us, row in zip(times_us, rows, strict=True) if row["drawn"]]
    pairs = [(peer_us, own_us) for peer_us, own_us in each if peer_us]
    if len(pairs) < min(LEAST_COMPARED, len(each)):
        return {}
    means = map(statistics.geometric_mean, zip(*pairs, strict=True))
    worst = min(pairs, key=lambda pair: pair[0] / pair[1])
    names = "mean_us", "mean_fluorod_us", "worst_us", "worst_fluorod_us"
    return dict(zip(names, (*means, *worst), strict=True))
