"""The logarithm, and the stages that keep an image. The reference knows no commands."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

from reference.arrays import Plane
from reference.frame import Frame
from reference.registry import stage

EXTREMES = {"max": np.fmax, "min": np.fmin}


def frames_so_far(
    frame: Frame, starts_over: Callable[[list[Plane]], bool] = lambda _: False
) -> tuple[list[Plane], bool]:
    """The frames in the stage's image, and whether this one may join them."""
    taken, beam = frame.memory.setdefault("taken", []), frame.beam
    states = frame.memory.setdefault("states", set())
    if beam.state == "off" and "faint" in states:
        states.add("on")
    may_join = beam.lit and (beam.state != "never" or states <= {"never"})
    if may_join and taken and ((beam.onset and "on" not in states) or starts_over(taken)):
        taken.clear()
        states.clear()
    return taken, may_join


def take(frame: Frame) -> None:
    if not frame.memory["taken"]:
        frame.memory["first level"] = frame.beam.level
    frame.memory["taken"].append(frame.data)
    frame.memory["states"].add(frame.beam.state)


def mean_of(taken: list[Plane]) -> Plane:
    """NaN where no frame had data."""
    mean: Plane = np.ma.masked_invalid(taken).mean(axis=0).filled(np.nan)
    return mean


def or_live(frame: Frame, kept: Plane) -> Plane:
    return np.where(np.isnan(kept), frame.pixels, kept)


def shifted(kept: Plane, dx: float = 0, dy: float = 0, shift: str = "off") -> Plane:
    assert shift == "off", "a shift that is found is held against the one that a test has made"
    values, weights = (
        ndimage.shift(each, (dy, dx), order=1, mode="nearest")
        for each in (np.nan_to_num(kept), np.isfinite(kept) * 1.0)
    )
    moved: Plane = np.divide(values, weights, out=np.full_like(kept, np.nan), where=weights > 1e-12)
    return moved


@stage(i0=float, floor=float, scale=float)
def log(frame: Frame, i0: float = 65535, floor: float | None = None, scale: float = 1) -> Plane:
    frame.invalid_fill = frame.invalid_fill or 0
    return scale * np.log(i0 / np.maximum(frame.pixels, floor or i0 / 131070))


@stage(frames=int)
def average(frame: Frame, frames: int = 16) -> Plane:
    group, may_join = frames_so_far(frame, lambda taken: len(taken) == frames)
    if may_join:
        take(frame)
    frame.stats["averaged"] = len(group)
    return or_live(frame, mean_of(group)) if group else frame.pixels


@stage(frames=int, take=str, steady=float, landmark=float, dx=float, dy=float, shift=str)
def subtract(
    frame: Frame, frames: int = 8, steady: float = 0, landmark: float = 0, **options: Any
) -> Plane:
    def is_unsettled(taken: list[Plane]) -> bool:
        level, first = frame.beam.level, frame.memory["first level"]
        if not steady or frame.beam.state == "never":
            return False
        return bool(
            level > 2 * first if len(taken) == frames else abs(level - first) > steady * first
        )

    taken, may_join = frames_so_far(frame, is_unsettled)
    if options.pop("take", "series") == "series" and may_join and len(taken) < frames:
        take(frame)
        options = {}
    frame.stats["mask_frames"] = len(taken)
    if not taken:
        return frame.pixels
    return frame.pixels - (1 - landmark) * or_live(frame, shifted(mean_of(taken), **options))


def collect(frame: Frame, keep: str, figure: str) -> Plane:
    taken, may_join = frames_so_far(frame)
    if may_join:
        take(frame)
    frame.stats[figure] = len(taken)
    return or_live(frame, EXTREMES[keep].reduce(taken)) if taken else frame.pixels


@stage(keep=str)
def peak(frame: Frame, keep: str = "max") -> Plane:
    return collect(frame, keep, "peak_frames")


@stage(phase=str, keep=str, landmark=float, dx=float, dy=float, shift=str)
def roadmap(frame: Frame, phase: str = "collect", keep: str = "max", **overlay: float) -> Plane:
    if phase == "collect":
        return collect(frame, keep, "map_frames")
    frames_so_far(frame)
    frame.stats["map_frames"] = 0  # only a change of phase brings a map here
    return frame.pixels


@stage(full=float)
def hold(frame: Frame, full: float = 0.9) -> Plane:
    """After a `window` it keeps tones, which is the same as long as nobody changes them."""
    kept, lit = frames_so_far(frame)
    lit &= frame.beam.state != "never"
    level, memory = frame.beam.level, frame.memory
    if lit:
        last = memory.get("last level", 0)
        confirmed = min(level, last) >= full * max(level, last)
        if not kept or level >= full * memory["kept level"] or confirmed:
            kept[:] = [np.where(frame.excluded, kept[0] if kept else np.nan, frame.pixels)]
            memory["kept level"] = level
            memory["tones"] = {k: v for k, v in frame.stats.items() if k.startswith("window_")}
            memory["states"].add(frame.beam.state)
        memory["last level"] = level
    frame.stats["held"] = not lit and bool(kept)
    if not frame.stats["held"]:
        return frame.pixels
    frame.stats |= memory["tones"]
    return or_live(frame, kept[0])
