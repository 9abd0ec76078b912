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


def test_sums_are_fewer_than_frames(rng):
    frames = noise(rng, (23, 9, 11))
    expected = np.add.reduceat(frames, range(0, 23, 10), dtype=np.uint32)
    with fluorod.Daemon(
        "sum frames=10", program=find_program("fluorod"), backend=BACKEND
    ) as daemon:
        assert np.array_equal(daemon.process(frames), expected)
        assert [header["summed"] for header in daemon.headers] == [10, 10, 3]
        with pytest.raises(ValueError, match="expected real numbers"):
            daemon.process([*frames[:4], frames[4] * 1j])
        assert len(daemon.process(frames[:7], more=True)) == 0
        assert np.array_equal(daemon.process(frames[7:], more=True), expected[:2])
        assert np.array_equal(daemon.process([]), expected[2:])


def test_a_formula_reads_planes_from_arrays_and_files(rng, tmp_path):
    frames, scatter = noise(rng, (3, 9, 11)), rng.uniform(0, 50, (9, 11)).astype(">f4")
    np.save(tmp_path / "w.npy", weight := rng.integers(1, 4, (9, 11)))
    chain, planes = 'formula y="w * (x - s)"', {"s": scatter, "w": tmp_path / "w.npy"}
    expected = weight.astype(np.float32) * (frames - scatter)
    assert np.array_equal(process(frames, chain, planes=planes), expected)
    with pytest.raises(fluorod.ControlError, match="unknown name; give w="):
        process(frames, chain, planes={"s": scatter})
