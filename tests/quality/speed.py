"""The rate of the whole `fluoro` preset on two CPU cores, from sender to receiver."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from e2e.rig import meanwhile
from harness.daemon import PATIENCE_S
from quality.finding import Finding
from quality.simulated import calibrated_rig, simulate

CORES = 2
FRAMES = 500
HEARTBEAT_FRAMES = 25


@dataclass
class Speed:
    frames_per_s: float
    processor_ms: float  # of all the daemon's threads, for a frame


def processor_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(size: str, frames: int) -> Speed:
    clip = simulate(size, HEARTBEAT_FRAMES)
    cpus = sorted(os.sched_getaffinity(0))[:CORES]
    with calibrated_rig(size, "uint8", backend="cpu", cpus=cpus) as rig:
        rig.control.chain("fluoro")
        rig.process(clip.raw)

        def send() -> None:
            for number in range(frames):
                rig.sender.send(clip.raw[number % HEARTBEAT_FRAMES], number)
            rig.sender.end()

        pid = rig.daemon.process.pid
        started, used = time.monotonic(), processor_s(pid)
        with meanwhile(send):
            count = sum(1 for _ in rig.receiver.series(PATIENCE_S))
        return Speed(count / (time.monotonic() - started), 1e3 * (processor_s(pid) - used) / count)


def report(size: str, frames: int = FRAMES) -> list[Finding]:
    speed = measure(size, frames)
    text = (
        f"{speed.frames_per_s:.1f} frames/s, "
        f"{speed.processor_ms:.1f} ms of the daemon's processor time for a frame"
    )
    return [Finding(text, "30 frames/s at least", speed.frames_per_s >= 30)]
