"""Stages that remember earlier frames."""

from reference.arrays import Plane
from reference.frame import Frame
from reference.registry import stage


@stage(weight=float)
def recursive(frame: Frame, weight: float) -> Plane:
    average: Plane = frame.memory.get("average", frame.pixels)
    frame.memory["average"] = average = average + weight * (frame.pixels - average)
    return average
