"""What the tests of regulation, subtraction and display share."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from e2e.compare import assert_identical
from reference import Calibration, Chain

SHAPES = [(1, 1), (7, 2), (33, 129), (150, 301)]
# So that a busy host does not change a state.
NEVER_STALE = "max_age_ms=1e9"
# The beam comes on, steps, fades within a frame, stays off, and comes back.
EXPOSURES = [0, 1, 0.97, 1.3, 1.25, 0.4, 0, 0, 0.6, 0]


def run_of(rng, shape):
    """A scene of 2000 to 20000 counts at an exposure of 1."""
    scene = rng.uniform(2000, 20000, shape)
    return [(scene * each + rng.uniform(0, 300, shape)).astype(np.uint16) for each in EXPOSURES]


def blemishes(rng, shape):
    defects, mask = rng.random((2, *shape)) < 0.05
    return Calibration(defects=defects, mask=mask)


def check_closely(rig, text, frames, calibration=None, **flags):
    """To a share of the result's own range, which for a logarithm is far below the input's."""
    rig.configure(text, calibration)
    rig.forget()
    chain = Chain(text, calibration or Calibration(), "float32", **flags)
    results = rig.process(frames)
    for pixels, result in zip(frames, results, strict=True):
        expected = chain(pixels)
        scale = expected.peak if "subtract" in text and "log" not in text else 1
        slack = 2e-5 * max(np.abs(expected.exact).max(), scale)
        assert result.pixels.shape == expected.exact.shape
        assert_allclose(result.pixels, expected.exact, rtol=0, atol=slack)
        assert result.header["stats"].keys() == expected.stats.keys()
        for key, value in expected.stats.items():
            exact = value is None or isinstance(value, str | int)
            close = value if exact else pytest.approx(value, rel=1e-5, abs=1e-5)
            assert result.header["stats"][key] == close, key
    return results


def check_at_every_size(rig, rng, text, shapes=SHAPES):
    for shape in shapes:
        check_closely(rig, text, run_of(rng, shape), blemishes(rng, shape))


def check_against_serial_cpu(connect, rng, texts):
    """Bands, and the GPU if that is under test, must give the bits of the plainest way."""
    plain = connect("--output-type", "float32", "--mode", "serial", backend="cpu")
    others = [connect("--output-type", "float32", "--mode", mode) for mode in ("bands", "mapped")]
    frames, calibration = run_of(rng, (75, 301)), blemishes(rng, (75, 301))
    for text in texts:
        plain.configure(text, calibration)
        expected = plain.process(frames)
        for other in others:
            other.configure(text, calibration)
            assert_identical(other.process(frames), expected)


def ctl_flags(rig):
    return "--control", rig.control.address
