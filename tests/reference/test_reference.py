"""The reference itself, against values worked out on paper and against other oracles."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal

from reference import Calibration, Chain, parse_chain


def run(text, pixels, dtype="float32", **settings):
    return Chain(text, **settings)(np.array(pixels, dtype))


def test_chain_text():
    steps = parse_chain(" median size=5 name=first|recursive weight=0.5 ")
    assert [(step.stage, step.options) for step in steps] == [
        ("median", {"size": 5}),
        ("recursive", {"weight": 0.5}),
    ]
    assert parse_chain(" ") == []
    for text in ("nonesuch", "median radius=1", "offset ||"):
        with pytest.raises(ValueError, match="has no"):
            parse_chain(text)


def test_output_rounds_halves_up_and_saturates():
    pixels = [[-2.6, -2.5, -0.5, 0.5, 253.4, 253.5, np.nan]]
    result = run("", pixels, output_type="uint8", pedestal=2)
    assert result.pixels.tolist() == [[0, 0, 2, 3, 255, 255, 2]]
    assert (result.clipped, result.non_finite) == (2, 1)


def test_gain_scales_to_the_mean_of_the_good_pixels():
    calibration = Calibration(
        dark=np.full((1, 5), 10),
        flat=np.array([[20, 40, 10, 110, 1010]]),
        defects=np.array([[0, 0, 0, 1, 0]]),
        mask=np.array([[0, 0, 0, 0, 1]]),
    )
    result = run("offset | gain", [[5, 40, 70, 60, 110]], calibration=calibration)
    assert_allclose(result.exact, [[-10, 20, 0, 10, 0]])
    assert result.calibrated
    assert not run("offset", [[1]]).calibrated


def test_compressed_gain_marks_defects():
    calibration = Calibration(gain=np.array([[8192, 0, 32768]], np.uint16))
    assert run("gain | defect", [[8, 8, 8]], calibration=calibration).exact.tolist() == [
        [4, 10, 16]
    ]


def test_defect_windows_grow_and_then_fill():
    calibration = Calibration(defects=np.array([[0, 1, 1, 1, 1, 0]]), mask=np.eye(1, 6, 5))
    result = run("defect fill=-1", [[7, 1, 2, 3, 4, 5]], calibration=calibration)
    assert result.exact.tolist() == [[7, 7, 7, 7, -1, -1]]


def test_regulate_leaves_out_what_is_not_good():
    calibration = Calibration(defects=np.eye(1, 7))
    pixels = [[200, 255, 4, 9, 2, 77, 100]]
    result = run("regulate k=2 roi=0,0,6,1", pixels, "uint8", calibration=calibration, invalid=77)
    assert result.stats == {
        "beam": True,
        "count": 3,
        "mean": 5,
        "min": 2,
        "max": 9,
        "kth_max": 4,
        "largest": [9, 4],
        "saturated": 0.25,
    }
    assert run("regulate k=2", [[1]]).stats["largest"] is None
    assert "largest" not in run("regulate k=33", [[1]]).stats


@pytest.mark.parametrize(
    ("border", "expected"),
    [("replicate", [16, 46, 106]), ("zero", [12, 46, 84]), ("renormalize", [28, 46, 98])],
)
def test_convolve_flips_its_kernel(border, expected):
    # The weight 1 meets the right neighbour, and the weight 4 the left one.
    pixels = [[1, 10, 22]]
    assert_allclose(run(f"convolve kernel=1,2,4 border={border}", pixels).exact, [expected])


def test_filters_match_scipy(rng):
    pixels = rng.normal(size=(9, 14)).astype(np.float32).astype(np.float64)
    for border, mode in (("replicate", "nearest"), ("zero", "constant")):
        blurred = run(f"gaussian sigma=1.3 border={border}", pixels).exact
        assert_allclose(blurred, ndimage.gaussian_filter(pixels, 1.3, mode=mode))
        ranked = run(f"median size=5 border={border}", pixels).exact
        assert_array_equal(ranked, ndimage.median_filter(pixels, 5, mode=mode))
    assert_allclose(run("gaussian sigma=2 border=renormalize", np.full((2, 3), 7)).exact, 7)


def test_recursive_is_a_first_order_filter(rng):
    values = rng.normal(size=6)
    chain = Chain("recursive weight=0.25")
    expected, _ = signal.lfilter([0.25], [1, -0.75], values, zi=[0.75 * values[0]])
    assert_allclose([chain(np.array([[value]])).exact.item() for value in values], expected)
    assert chain(np.full((1, 2), 9.0)).exact.tolist() == [[9, 9]]


def test_transmission_of_a_real_frame(data):
    folder = data / "savu-pin"
    dark, flat, raw = (
        tifffile.imread(folder / name)
        for name in ("dark_00001.tiff", "flat_00001.tiff", "tiffs/raw_00000.tiff")
    )
    result = Chain("offset | gain scale=1 | regulate", Calibration(dark, flat))(raw)
    assert result.stats["count"] == raw.size - 1
    assert result.stats["mean"] == pytest.approx(0.606087, abs=1e-6)
