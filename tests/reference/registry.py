"""The table of stages, which the files of stages/ fill."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from reference.arrays import Plane

StageFunction = Callable[..., Plane]


@dataclass(frozen=True)
class Stage:
    run: StageFunction  # takes the frame and its options, and returns the new pixels
    options: dict[str, Callable[[str], Any]]  # how each is read from its text

    @property
    def takes_numbers(self) -> bool:
        """Whether further options of any name are passed on."""
        return inspect.getfullargspec(self.run).varkw is not None


STAGES: dict[str, Stage] = {}


def stage(**options: Callable[[str], Any]) -> Callable[[StageFunction], StageFunction]:
    """Registers a function as the stage of the same name."""

    def register(function: StageFunction) -> StageFunction:
        STAGES[function.__name__] = Stage(function, options)
        return function

    return register
