"""Formulas against the stages that do the same, and against torch.compile."""

from pathlib import Path

import numpy as np

from bench.kernels import compare
from bench.peers.common import prepare
from bench.session import Child, Figures, Session, peer_command
from bench.targets import FORMULAS, SIZE
from bench.workload import CHECKED, ROTATION
from reference.stages.formula import evaluate


def chain_of(name: str) -> str:
    return f'formula y="{FORMULAS[name]}"'


def result_path(session: Session, maker: str, name: str) -> Path:
    return session.folder / f"{maker}-{name}.raw"


def own(session: Session, size: int) -> Figures:
    """Microseconds by name. `built_in` is `offset | gain` with the same two images."""
    workload = session.workload(size)
    maps = prepare(workload)
    planes = {"dark": maps.dark, "gain": maps.gain}
    frames = ("--frames", session.folder / f"{size}.raw")
    as_planes, as_references = [], []
    for name, image in planes.items():
        np.save(path := session.folder / f"plane-{name}.npy", image)
        as_planes.append(f"--reference=plane:{name}={path}")
        as_references.append(f"--reference={name}={path}")

    runs = {name: ("--chain", chain_of(name), *as_planes) for name in FORMULAS}
    runs["built_in"] = ("--chain", "offset | gain", *as_references)
    times_us = session.kernels(
        size,
        [
            (*run, *frames, "--last", result_path(session, "fluorod", name))
            for name, run in runs.items()
        ],
    )
    x = workload.frames()[(CHECKED - 1) % ROTATION].astype(np.float32)
    for name in runs:
        expected = evaluate(FORMULAS.get(name, FORMULAS["correction"]), x, planes)
        result = np.fromfile(result_path(session, "fluorod", name), np.uint16)
        compare(result, np.clip(expected, 0, 65535).ravel())
    return dict(zip(runs, times_us, strict=True))


def start_torch(session: Session, size: int = SIZE) -> None:
    for name in FORMULAS:
        arguments = chain_of(name), size, session.seconds / 3, result_path(session, "torch", name)
        session.peers[chain_of(name)] = Child(peer_command("torch", *arguments))


def torch(session: Session, size: int) -> Figures:
    times_us = {}
    for name in FORMULAS:
        if chain_of(name) in session.too_slow:
            continue
        peer = session.peers[chain_of(name)]
        peer.await_ready()
        figures = peer.figures()
        if figures["device"] != session.backend:
            raise RuntimeError(f"PyTorch ran on {figures['device']}, and not on {session.backend}")
        paths = (result_path(session, maker, name) for maker in ("torch", "fluorod"))
        compare(*(np.fromfile(path, np.uint16) for path in paths))
        times_us[name] = figures["kernel_us"]
    return times_us
