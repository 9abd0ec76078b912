"""The references, and what follows from them."""

from dataclasses import dataclass, field

import numpy as np

from reference.arrays import Image, Marks, Plane

COMPRESSED_GAIN_ONE = 1 << 14


@dataclass
class Calibration:
    """Each member is an image of the frames' shape, or None."""

    dark: Image | None = None
    flat: Image | None = None
    gain: Image | None = None
    defects: Image | None = None
    mask: Image | None = None
    dimmer_flats: list[Image] | None = None  # dimmest first
    others: dict[str, Image] = field(default_factory=dict)  # by the names that `load` has for them

    def response(self) -> Plane | None:
        """The gain map, or else flat - dark. It is 0 where it is not finite and positive."""
        if self.gain is not None:
            one = COMPRESSED_GAIN_ONE if self.gain.dtype == np.uint16 else 1
            plane = self.gain.astype(np.float64) / one
        elif self.flat is not None:
            plane = self.flat.astype(np.float64) - (0 if self.dark is None else self.dark)
        else:
            return None
        return np.where(np.isfinite(plane) & (plane > 0), plane, 0.0)

    def levels(self) -> Plane:
        """A stack of zeros and then of each flat - dark, dimmest first."""
        assert self.flat is not None
        flats = np.array([*(self.dimmer_flats or []), self.flat], np.float64)
        return np.insert(flats - (0 if self.dark is None else self.dark), 0, 0, axis=0)

    def unresponsive(self, shape: tuple[int, ...]) -> Marks:
        response = self.response()
        marks = np.zeros(shape, bool) if response is None else response == 0
        return marks | ~(np.diff(self.levels(), axis=0) > 0).all(0) if self.dimmer_flats else marks

    def defective(self, shape: tuple[int, ...]) -> Marks:
        marks = _members(self.defects, shape) | self.unresponsive(shape)
        return marks if self.dark is None else marks | ~np.isfinite(self.dark)

    def masked(self, shape: tuple[int, ...]) -> Marks:
        return _members(self.mask, shape)


def _members(image: Image | None, shape: tuple[int, ...]) -> Marks:
    return np.zeros(shape, bool) if image is None else image.astype(bool)
