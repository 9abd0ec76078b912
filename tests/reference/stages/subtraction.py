"""The logarithm, and the stages that keep an image. The reference knows no commands."""

import numpy as np
from scipy import ndimage

from reference.arrays import Plane
from reference.frame import Frame
from reference.registry import stage

EXTREMES = {"max": np.maximum, "min": np.minimum}


def is_lit(frame: Frame) -> bool:
    return bool(frame.notes.get("beam", [True])[0])


def overlaid(live: Plane, kept: Plane, landmark: float = 0, dx: float = 0, dy: float = 0) -> Plane:
    moved: Plane = ndimage.shift(kept, (dy, dx), order=1, mode="nearest")
    return live - (1 - landmark) * moved


@stage(i0=float, floor=float, scale=float)
def log(frame: Frame, i0: float = 65535, floor: float | None = None, scale: float = 1) -> Plane:
    return scale * np.log(i0 / np.maximum(frame.pixels, floor or i0 / 131070))


def is_unsettled(level: float, first: float, steady: float, finished: bool) -> bool:
    return level > 2 * first if finished else abs(level - first) > steady * first


@stage(frames=int, take=str, steady=float, landmark=float, dx=float, dy=float)
def subtract(
    frame: Frame,
    frames: int = 8,
    take: str = "series",
    steady: float = 0,
    landmark: float = 0,
    **shift: float,
) -> Plane:
    taken = frame.memory.setdefault("taken", [])
    lit, level = frame.notes.get("beam", (True, 0))
    if not taken or (
        steady
        and lit
        and is_unsettled(level, frame.memory["first level"], steady, len(taken) == frames)
    ):
        taken.clear()
        frame.memory["first level"] = level
    if take == "series" and lit and len(taken) < frames:
        taken.append(frame.pixels)
        shift = {}
    frame.stats["mask_frames"] = len(taken)
    if not taken:
        return frame.pixels
    return overlaid(frame.pixels, np.mean(taken, axis=0), landmark, **shift)


def collect(frame: Frame, keep: str, figure: str) -> Plane:
    taken = frame.memory.setdefault("taken", [])
    if is_lit(frame):
        taken.append(frame.pixels)
    frame.stats[figure] = len(taken)
    extreme: Plane = EXTREMES[keep].reduce(taken or [frame.pixels])
    return extreme


@stage(keep=str)
def peak(frame: Frame, keep: str = "max") -> Plane:
    return collect(frame, keep, "peak_frames")


@stage(phase=str, keep=str, landmark=float, dx=float, dy=float)
def roadmap(frame: Frame, phase: str = "collect", keep: str = "max", **overlay: float) -> Plane:
    if phase == "collect":
        return collect(frame, keep, "map_frames")
    frame.stats["map_frames"] = 0  # only a change of phase brings a map here
    return frame.pixels


@stage(full=float)
def hold(frame: Frame, full: float = 0.9) -> Plane:
    lit, level = frame.notes.get("beam", (True, 0))
    memory = frame.memory
    if lit and level >= full * memory.get("level before", 0):
        memory["kept"], memory["kept level"] = frame.pixels, level
    memory["level before"] = level if lit else memory.get("kept level", 0)
    frame.stats["held"] = not lit and "kept" in memory
    shown: Plane = memory["kept"] if frame.stats["held"] else frame.pixels
    return shown
