"""Names for the arrays that the reference passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Image = NDArray[Any]  # in whichever type it was given
Plane = NDArray[np.float64]
Marks = NDArray[np.bool_]
