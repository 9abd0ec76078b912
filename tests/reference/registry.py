"""The table of stages, which the files of stages/ fill."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from reference.arrays import Plane

StageFunction = Callable[..., Plane]


@dataclass(frozen=True)
class Stage:
    run: StageFunction  # takes the frame and its options, and returns the new pixels
    options: dict[str, Callable[[str], Any]]  # how each is read from its text


STAGES: dict[str, Stage] = {}


def stage(**options: Callable[[str], Any]) -> Callable[[StageFunction], StageFunction]:
    """Registers a function as the stage of the same name."""

    def register(function: StageFunction) -> StageFunction:
        STAGES[function.__name__] = Stage(function, options)
        return function

    return register
