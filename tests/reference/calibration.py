"""The references, and what follows from them."""

from dataclasses import dataclass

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

    def defective(self, shape: tuple[int, ...]) -> Marks:
        response = self.response()
        listed = _members(self.defects, shape)
        return listed if response is None else listed | (response == 0)

    def masked(self, shape: tuple[int, ...]) -> Marks:
        return _members(self.mask, shape)


def _members(image: Image | None, shape: tuple[int, ...]) -> Marks:
    return np.zeros(shape, bool) if image is None else image.astype(bool)
