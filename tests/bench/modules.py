"""A JUNGFRAU 4M: eight modules, put together and converted to 16-bit photons.

At another size than 2048, the modules are smaller in proportion.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.session import Child, Figures, Server, Session
from harness import Daemon, find_program, repeated, wait_until

ROWS, COLUMNS = 4, 2
MODULES = ROWS * COLUMNS
DETECTOR_HZ = 2000
PHOTON_KEV = 12.5
PEDESTALS, GAINS = (1000, 14500, 15000), (40, -1.6, -0.125)  # G0 as modules.c expects of a stamp
SPOT_SHARE = 0.002  # of the pixels, which are in G1
TRIAL_FRAMES = 24
TILE_QUEUE = 16  # messages of each connection; results have as many bytes


def make_frame(session: Session, size: int) -> NDArray[np.int64]:
    """Writes the tiles, and returns the photons in the whole frame."""
    rng = np.random.default_rng(size)
    in_spot = rng.random((size, size)) < SPOT_SHARE
    photons = np.where(
        in_spot, rng.integers(30, 600, in_spot.shape), rng.poisson(0.5, in_spot.shape)
    )
    gain = in_spot.astype(int)
    codes = np.take(PEDESTALS, gain) + photons * PHOTON_KEV * np.take(GAINS, gain)
    raw = (gain << 14 | np.rint(codes).astype(int)).astype(np.uint16)
    tiles = raw.reshape(ROWS, size // ROWS, COLUMNS, size // COLUMNS).swapaxes(1, 2)
    np.ascontiguousarray(tiles).tofile(session.folder / "tiles.raw")
    return photons


def drive(
    session: Session, size: int, inputs: Sequence[str], outputs: Sequence[str], *flags: object
) -> Callable[[int], Figures]:
    command: list[object] = [find_program("fluorod-bench-modules"), *flags]
    command += ["--width", size // COLUMNS, "--height", size // ROWS]
    command += ["--tiles", session.folder / "tiles.raw", "--last", session.folder / "last.raw"]
    command += repeated("--input", inputs) + repeated("--output", outputs)

    def run(count: int) -> Figures:
        with Child([*command, "--count", count]) as child:
            return child.figures()

    return run


def timed(session: Session, run: Callable[[int], Figures]) -> Figures:
    """A trial tells how many frames fill two windows."""
    count = int(2 * session.seconds * run(TRIAL_FRAMES)["frames_per_s"])
    return {**run(max(count, TRIAL_FRAMES)), "detector_hz": DETECTOR_HZ}


def through(
    session: Session, size: int, daemon: Daemon, inputs: Sequence[str], outputs: Sequence[str]
) -> Figures:
    photons = make_frame(session, size)
    for name, levels in ("jungfrau-pedestal", PEDESTALS), ("jungfrau-gain", GAINS):
        daemon.control.load(name, np.multiply.outer(levels, np.ones((size, size))))
    run = drive(session, size, inputs, outputs)
    run(TRIAL_FRAMES)
    wait_until(lambda: not (daemon.control.status()["kernels"] or {}).get("compiling"))
    figures = timed(session, run)

    # The driver has checked the stamps of every result.
    last = np.fromfile(session.folder / "last.raw", np.uint16).reshape(size, size)
    stamps = np.s_[:: size // ROWS, :: size // COLUMNS]
    photons[stamps] = last[stamps]
    if wrong := np.count_nonzero(last != photons):
        raise ValueError(f"{wrong} pixels differ from the photons that were sent")
    return figures


def new_daemon(session: Session, **options: Any) -> Daemon:
    # The modules' threads may start far apart on a busy host.
    flags = "--chain", f"jungfrau kev={PHOTON_KEV}", "--output-type", "uint16", "--tile-ms", 10000
    return Daemon(*flags, backend=session.backend, **options)


def ring(session: Session, size: int) -> Figures:
    with new_daemon(session, outputs=["ipc,pub"], ring=True) as daemon:
        return through(session, size, daemon, [daemon.ring] * MODULES, [daemon.ring])


def with_queue(endpoints: Sequence[str], queue: int = TILE_QUEUE) -> list[str]:
    return [f"{each},queue={queue}" for each in endpoints]


def tcp(session: Session, size: int) -> Figures:
    sockets = {"inputs": ["tcp"] * MODULES, "outputs": ["tcp,push,group=all"] * MODULES}
    with new_daemon(session, **sockets) as daemon:
        outputs = with_queue(daemon.outputs, TILE_QUEUE // MODULES)
        return through(session, size, daemon, with_queue(daemon.inputs), outputs)


def relays(session: Session, size: int) -> Figures:
    make_frame(session, size)
    with contextlib.ExitStack() as stack:
        command = [find_program("fluorod-bench-relay"), TILE_QUEUE]
        servers = [stack.enter_context(Server(command)) for _ in range(MODULES)]
        for server in servers:
            server.await_ready()
        inputs = with_queue([server.inputs[0] for server in servers])
        outputs = with_queue([server.outputs[0] for server in servers])
        return timed(session, drive(session, size, inputs, outputs, "--relayed"))
