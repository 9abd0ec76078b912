"""Holds the daemon's results against the reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from reference import Calibration, Chain

# Of the largest value on the way. float32 rounds by 6e-8 of it in each of some tens of steps.
TOLERANCE = 4e-6


def assert_agrees(result, expected):
    slack = TOLERANCE * expected.peak
    assert result.pixels.dtype == expected.pixels.dtype
    assert result.pixels.shape == expected.pixels.shape
    if result.pixels.dtype.kind == "f":
        assert_allclose(result.pixels, expected.exact, rtol=0, atol=slack)
    else:
        assert_allclose(result.pixels.astype(np.int64), expected.pixels, rtol=0, atol=1)
    assert result.header["calibrated"] == expected.calibrated
    assert result.header["non_finite"] == expected.non_finite
    assert result.header.get("invalid") == expected.invalid

    stats = result.header["stats"]
    assert stats.keys() == expected.stats.keys()
    for key, value in expected.stats.items():
        margin = {"count": 0, "saturated": 1e-6}.get(key, slack)
        assert stats[key] == pytest.approx(value, abs=margin), key


def check_chain(rig, text, frames, calibration=None, output_type="float32", **flags):
    """`output_type` and `flags` say how the daemon was started. Returns its results."""
    rig.configure(text, calibration)
    rig.forget()
    chain = Chain(text, calibration or Calibration(), output_type, **flags)
    results = rig.process(frames)
    for pixels, result in zip(frames, results, strict=True):
        assert_agrees(result, chain(pixels))
    return results


def essence(results):
    """What must be the same to the bit, whichever way it was computed."""
    keys = ("dtype", "shape", "clipped", "non_finite", "stats")
    return [([each.header[key] for key in keys], each.pixels.tobytes()) for each in results]


def assert_identical(results, others):
    pairs = enumerate(zip(essence(results), essence(others), strict=True))
    differing = [(number, one[0], other[0]) for number, (one, other) in pairs if one != other]
    assert differing == []
