"""The blurs, `unsharp` and `multiscale`, against the NumPy reference and against their promises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from e2e.compare import assert_identical, check_chain
from e2e.rig import noise
from fluorod import ControlError
from reference import Chain

pytestmark = [pytest.mark.gpu, pytest.mark.arithmetic]

SHAPES = [(1, 1), (1, 9), (7, 1), (2, 131), (33, 129), (75, 301)]
BORDERS = ("replicate", "zero", "renormalize")
# Of the frame's largest magnitude, as the manual says.
USUAL_BLUR_ERROR, WORST_BLUR_ERROR = 5e-5, 2e-4

BLURS = [
    *(f"blur sigma={sigma}" for sigma in (0.25, 1, 2.7, 32)),
    *(f"blur border={border}" for border in BORDERS),
]
UNSHARPS = ["unsharp", "unsharp sigma=9 amount=1 border=renormalize"]
PYRAMIDS = [
    "multiscale",
    "multiscale gains=3 knee=1e30 range=1",
    "multiscale gains=0,2,1,3,0.5,2,2,1.5 knee=2000 range=0.3",
    "median size=3 | multiscale knee=5000 | gaussian sigma=1",
]
CHAINS = BLURS + UNSHARPS + PYRAMIDS


def run(rig, text, *frames):
    rig.configure(text)
    return rig.process(frames)


@pytest.mark.parametrize("text", BLURS + UNSHARPS)
def test_a_blur_is_within_its_stated_error(rig, rng, text):
    frames = [noise(rng, shape, dtype) for shape in SHAPES for dtype in ("uint16", "float32")]
    frames += [np.where(rng.random((90, 90)) < 0.5, -1e-9, 1e-9).astype(np.float32)]
    frames += [np.tri(150, 200, dtype=np.uint16) * 60000]
    for pixels, result in zip(frames, run(rig, text, *frames), strict=True):
        slack = USUAL_BLUR_ERROR * float(np.abs(pixels).max())
        assert_allclose(result.pixels, Chain(text)(pixels).exact, rtol=0, atol=slack)


@pytest.mark.parametrize("sigma", [0.6326, 1.5416])  # where they round worst
def test_a_frame_that_adds_up_the_rounding_of_all_weights(rig, sigma):
    text, point = f"blur sigma={sigma}", np.pad(np.ones((1, 1), np.float32), 25)
    worst = np.sign(run(rig, text, point)[0].pixels - Chain(text)(point).exact).astype(np.float32)
    error = np.abs(run(rig, text, worst)[0].pixels - Chain(text)(worst).exact).max()
    assert USUAL_BLUR_ERROR < error < WORST_BLUR_ERROR


@pytest.mark.parametrize("sigma", [0.5, 3, 32])
def test_the_engines_give_the_same_bits(rig, rng, sigma):
    frames = [noise(rng, shape, "float32") for shape in SHAPES]
    tensor, plain = (
        run(rig, f"blur sigma={sigma} engine={each}", *frames) for each in ("tensor", "plain")
    )
    assert_identical(tensor, plain)


@pytest.mark.parametrize("text", ["blur sigma=32", "blur sigma=1.1", "unsharp", "multiscale"])
def test_an_even_frame_stays_exactly_as_it_is(rig, text):
    even = np.full((37, 50), 54321, np.uint16)
    assert_array_equal(run(rig, text, even)[0].pixels, even)


def test_a_bright_frame_does_not_coarsen_the_next_blur(rig, rng):
    faint = noise(rng, (20, 20), "float32") * np.float32(1e-12)
    assert_identical(run(rig, "blur", faint * 1e20, faint)[1:], run(rig, "blur", faint))


@pytest.mark.parametrize("text", PYRAMIDS)
def test_a_pyramid_at_every_size(rig, rng, text):
    for shape in SHAPES:
        check_chain(rig, text, [noise(rng, shape) for _ in range(2)])


@pytest.mark.parametrize("bands", [1, 5, 8])
def test_unit_gains_return_the_input_exactly(rig, rng, bands):
    frames = [noise(rng, shape, "float32") for shape in [*SHAPES, (64, 64), (1, 16384)]]
    results = run(rig, f"multiscale gains={','.join('1' * bands)}", *frames)
    for pixels, result in zip(frames, results, strict=True):
        assert_array_equal(result.pixels, pixels)


def test_faint_detail_is_lifted_and_strong_detail_is_not(rig):
    ripple = np.tile(np.float32([1, -1]), (32, 32))
    frames = [ripple * np.float32(depth) for depth in (0.002, 0.2, 20)]
    results = run(rig, "multiscale gains=3 knee=0.2 range=1", *frames)
    gains = [out.pixels[16, 32] / raw[16, 32] for raw, out in zip(frames, results, strict=True)]
    assert gains == pytest.approx([3, 2, 1], abs=0.03)


def test_compressing_the_range_leaves_no_halo_at_a_strong_edge(rig):
    edge = np.tile(np.repeat(np.float32([-500, 500]), 128), (8, 1))
    (result,) = run(rig, "multiscale range=0.5", edge)
    assert np.ptp(result.pixels - edge / 2) < 3


def test_a_ninth_band_is_refused(rig):
    with pytest.raises(ControlError, match="gains has 9 bands, and may have up to 8"):
        rig.control.chain("multiscale gains=1,1,1,1,1,1,1,1,1")
