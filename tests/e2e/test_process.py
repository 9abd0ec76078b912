"""`fluorod.process` on the back end under test, against the reference's stages."""

import numpy as np
import pytest

import fluorod
from e2e.rig import BACKEND, detector, noise
from harness import find_program
from reference import REFERENCE_CHAIN, Chain

pytestmark = pytest.mark.gpu


def process(frames, chain, **settings):
    program = find_program("fluorod")
    return fluorod.process(frames, chain, program=program, backend=BACKEND, **settings)


@pytest.mark.parametrize("shape", [(37, 53), (300, 451)])
def test_a_stack_agrees_with_the_reference(rng, shape):
    calibration, frames = detector(rng, shape, 0.01), noise(rng, (12, *shape))
    references = {name: vars(calibration)[name] for name in ("dark", "flat", "defects", "mask")}
    chain = Chain(REFERENCE_CHAIN, calibration, output_type="float32")
    expected = [chain(frame).pixels for frame in frames]
    np.testing.assert_allclose(process(frames, REFERENCE_CHAIN, **references), expected, atol=0.1)
