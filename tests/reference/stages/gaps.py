"""The real geometry of PSI's detectors."""

from typing import Any

import numpy as np

from reference.arrays import Image, Plane
from reference.frame import Frame
from reference.regions import numbers
from reference.registry import stage
from reference.stages.display import rearranged


def widths(side: int, chip: int, module: int) -> Any:
    """Of each column or row, in ordinary pixels."""
    found = np.ones(side, int)
    for seam in set(range(chip, side, chip)) - set(range(0, side, module)):
        found[seam - 1 : seam + 1] = 2
    return found


@stage(module_gap=numbers, chip=int, whole=str)
def gaps(
    frame: Frame, module_gap: tuple[float, ...] = (8, 36), chip: int = 256, whole: str = "on"
) -> Plane:
    shape, modules = frame.pixels.shape, (2 * chip, 4 * chip)
    down, across = (widths(side, chip, module) for side, module in zip(shape, modules, strict=True))

    def enlarged(image: Image) -> Any:
        return image.repeat(down, axis=0).repeat(across, axis=1)

    def spaced(image: Image) -> Any:
        for axis, sizes in enumerate((down, across)):
            starts = np.cumsum(sizes)[modules[axis] - 1 : -1 : modules[axis]]
            image = np.insert(image, starts.repeat(int(module_gap[1 - axis])), 0, axis=axis)
        return image

    values, parts = enlarged(frame.pixels), enlarged(np.outer(down, across))
    shares = values / parts
    if whole == "on":
        lower, right = (np.concatenate([np.arange(n) for n in each]) for each in (down, across))
        place = lower[:, np.newaxis] * across.repeat(across) + right
        turn = (place + enlarged(np.indices(shape).sum(axis=0))) % parts
        handed_out = values // parts + (turn >= parts - values % parts)
        shares = np.where((values % 1 == 0) & (abs(values) < 2**24), handed_out, shares)

    rearranged(frame, lambda image: spaced(enlarged(image)))
    frame.invalid |= (between := spaced(parts) == 0)
    frame.has_gaps |= bool(between.any())
    laid_out: Plane = spaced(shares)
    return laid_out
