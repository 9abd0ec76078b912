"""`jungfrau`, for pedestals that have all three gains."""

import numpy as np

from reference.arrays import Plane
from reference.frame import Frame
from reference.registry import stage


@stage(kev=float, drift=str)
def jungfrau(frame: Frame, kev: float | None = None, drift: str = "on") -> Plane:
    raw, references = frame.pixels.astype(np.uint16), frame.calibration.others
    frame.invalid = frame.invalid | (raw >> 14 == 2) | np.isin(raw, [0xFFFF, 0x4000])
    frame.saturated = raw == 0xC000
    if not {"jungfrau-pedestal", "jungfrau-gain"} <= references.keys():
        frame.calibrated = False
        return frame.pixels

    loaded = references["jungfrau-pedestal"].astype(np.float64)
    sums = frame.memory.setdefault("sums", 128 * loaded)
    adc, gain = raw & 0x3FFF, np.minimum(raw >> 14, 2)
    energy: Plane = (adc - gain.choose(sums) / 128) / gain.choose(references["jungfrau-gain"])
    if drift == "on" and frame.told_beam is False:
        measured = ~frame.invalid & ~frame.saturated
        expected = np.bincount(gain[measured]).argmax()
        sums[expected] += np.where(measured & (gain == expected), adc - sums[expected] / 128, 0)
    return energy if kev is None else np.maximum(np.floor(energy / kev + 0.5), 0)
