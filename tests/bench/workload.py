"""The frames and references that everything is timed on, and the check of what comes out.

A large frame repeats one noisy tile between its margins. Its result repeats in the same way, so
the NumPy reference of a small frame gives every pixel of the large one in a fraction of a second.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from reference import REFERENCE_CHAIN, Calibration, Chain
from reference.arrays import Image

ROTATION = 4  # frames that take turns
CHECKED = 6  # frames up to the one whose result fluorod-bench-core checks
HISTORY = 48  # frames after which the recursive filter has forgotten all but 1e-6 of one
PERIOD = 251  # a prime, so that the pattern lines up with nobody's tiles
MARGIN = 16  # wider than a stamp and the reach of the chain together
DEFECT_SHARE = 0.001
# The driver stamps a square in two corners. The references leave it unchanged there.
STAMP_SIDE = 4
MIN_SIZE = 2 * MARGIN


def corners(side: int) -> list[tuple[slice, slice]]:
    return [np.s_[:side, :side], np.s_[-side:, -side:]]


class Workload:
    """Square uint16 frames of a given side. The same in every process."""

    def __init__(self, size: int, rotation: int = ROTATION) -> None:
        self.size = size
        small = min(size, PERIOD + 2 * MARGIN + (size - 2 * MARGIN) % PERIOD)
        # Where each row or column of the large frame lies in the small one.
        self._index = np.arange(size)
        self._index[MARGIN:-MARGIN] = MARGIN + np.arange(size - 2 * MARGIN) % PERIOD
        self._index[-MARGIN:] = np.arange(small - MARGIN, small)

        rng = np.random.default_rng(size)
        tile = (PERIOD, PERIOD)
        repeat = np.ix_(np.arange(small) % PERIOD, np.arange(small) % PERIOD)
        dark = rng.normal(1000, 50, tile)[repeat]
        response = rng.normal(30000, 1500, tile)[repeat]
        defects = (rng.random(tile) < DEFECT_SHARE)[repeat]
        self.small_frames = [
            (dark + response * rng.uniform(0.3, 0.7, tile)[repeat]).astype(np.uint16)
            for _ in range(rotation)
        ]

        copies = np.outer(np.bincount(self._index), np.bincount(self._index)) * ~defects
        for corner in corners(STAMP_SIDE):
            copies[corner] = 0
        self._mean_response = float(np.average(response, weights=copies))
        for corner in corners(STAMP_SIDE):
            dark[corner], response[corner], defects[corner] = 0, self._mean_response, False
        self._dark, self._flat = dark.astype(np.float32), (dark + response).astype(np.float32)
        self._defects = defects.astype(np.uint8)

    def enlarge(self, small: Image) -> Image:
        return small.take(self._index, axis=1).take(self._index, axis=0)

    def frames(self) -> list[Image]:
        return [self.enlarge(frame) for frame in self.small_frames]

    def small_references(self) -> dict[str, Image]:
        return {"dark": self._dark, "flat": self._flat, "defects": self._defects}

    def references(self) -> dict[str, Image]:
        return {name: self.enlarge(image) for name, image in self.small_references().items()}

    @cached_property
    def _split_chain(self) -> tuple[list[Image], str, str]:
        """Each frame as it reaches the recursive filter, that filter, and the stages behind it."""
        *head, recursive, tail = REFERENCE_CHAIN.split("|")
        text = "|".join(head).replace("gain", f"gain scale={self._mean_response!r}")
        chain = Chain(text, Calibration(self._dark, self._flat, defects=self._defects))
        return [chain(frame).exact for frame in self.small_frames], recursive, tail

    def check(self, result: Image, history: Sequence[int], *, filtered: bool = True) -> None:
        """Raises ValueError unless `result` is within one count of the reference.

        `history` lists which frames went in, the one that gave `result` last. Without `filtered`
        that frame must come back as it was. What a stamp reaches is left to the driver.
        """
        if filtered:
            medians, recursive, tail = self._split_chain
            average = Chain(recursive, output_type="float32")
            planes = [average(medians[which]).exact for which in history[-HISTORY:]]
            expected = Chain(tail)(planes[-1]).pixels
        else:
            expected = self.small_frames[history[-1]]
        expected = self.enlarge(expected)
        error = np.maximum(result, expected) - np.minimum(result, expected)
        for corner in corners(MARGIN // 2 + STAMP_SIDE):
            error[corner] = 0
        if wrong := np.count_nonzero(error > int(filtered)):
            raise ValueError(f"{wrong} pixels differ from the reference, by up to {error.max()}")
