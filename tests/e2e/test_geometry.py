"""The stages that interpolate or share pixels out: `rotate degrees=`, `zoom` and `gaps`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from e2e.compare import check_chain
from e2e.imaging import check_against_serial_cpu
from e2e.rig import detector, noise
from fluorod import ControlError
from reference import Calibration

pytestmark = [pytest.mark.gpu, pytest.mark.arithmetic]

SMALL_GAPS = "gaps chip=3 module_gap=2,3"
RESAMPLING = [
    "rotate degrees=31.7",
    "defect fill=-5 | rotate degrees=-100 | gaussian sigma=1",
    "zoom",
    "zoom factor=0.71 centre=10.3,40.1 | median",
    "zoom factor=3.3 | flip | rotate degrees=2 | recursive weight=0.5",
]
CHAINS = [*RESAMPLING, SMALL_GAPS, f"{SMALL_GAPS} whole=off | median | gaussian sigma=1 | rotate"]


@pytest.mark.parametrize("marked", [False, True])
def test_against_the_reference(connect, rng, marked):
    flags = {"invalid": 7} if marked else {}
    rig = connect("--output-type", "float32", *("--invalid", 7) * marked)
    for text in CHAINS:
        for shape in (3, 3), (27, 45):
            frames = [noise(rng, shape, dtype) for dtype in ("uint16", "int16", "float32")]
            frames[0][1::9, 2:20], frames[2][2::7, ::11] = 7, np.nan
            check_chain(rig, text, frames, **flags)
        check_chain(rig, text, frames, detector(rng, shape), **flags)


def test_every_way_of_running_gives_the_same_bits(connect, rng):
    check_against_serial_cpu(connect, rng, [*RESAMPLING, f"crop roi=0,0,300,75 | {SMALL_GAPS}"])


@pytest.mark.parametrize("degrees", [0, 12.5, -45, 200, 361])
def test_a_turn_is_clockwise_about_the_middle_as_scipys_is_anticlockwise(rig, rng, degrees):
    pixels = rng.uniform(1, 2, (60, 91)).astype(np.float32)
    rig.control.chain(f"rotate degrees={degrees}")
    result = rig.through(pixels).pixels
    expected = ndimage.rotate(pixels, -degrees, reshape=False, order=1)
    assert_allclose(result[expected > 0], expected[expected > 0], atol=1e-6)
    assert not result[~ndimage.binary_dilation(expected > 0, np.ones((3, 3)), 2)].any()


def test_right_angles_are_exact_and_only_turns_keep_the_type(connect, rng):
    rig, pixels = connect(), noise(rng, (24, 24))
    for turns in -1, 1, 2:
        results = []
        for text in f"rotate turns={turns}", f"rotate degrees={90 * turns}":
            rig.control.chain(text)
            results.append(rig.through(pixels).pixels)
        assert_array_equal(*results)
        assert [each.dtype for each in results] == [np.uint16, np.float32]


def test_zoom_brings_its_centre_to_the_middle(rig, rng):
    pixels = rng.uniform(1, 2, (40, 60)).astype(np.float32)
    rig.control.chain("zoom factor=2 centre=19.5,24.5")
    expected = ndimage.zoom(pixels, 2, order=1, mode="nearest", grid_mode=True)[30:70, 10:70]
    assert_allclose(rig.through(pixels).pixels, expected, atol=1e-6)


def test_a_held_picture_can_be_turned_and_magnified(connect, rng):
    rig = connect(chain="fluoro | rotate degrees=0 | zoom factor=1")
    lit = rig.through(rng.integers(1000, 9000, (32, 32), np.uint16), beam=True).pixels
    rig.control.set({"rotate.degrees": 180})
    held = rig.through(np.zeros_like(lit), beam=False)
    assert held.header["stats"]["held"]
    assert held.pixels.dtype == np.uint16
    assert_array_equal(held.pixels, lit[::-1, ::-1])


@pytest.mark.parametrize("output_type", ["float32", "uint16"])
def test_a_detector_keeps_its_photons_and_gets_its_gaps(connect, rng, output_type):
    rig = connect("--output-type", output_type, chain="gaps")
    photons = rng.poisson(0.7, (1024, 2048)).astype(np.uint16)
    result = rig.through(photons)
    assert result.pixels.shape == (514 + 36 + 514, 1030 + 8 + 1030)
    between = np.zeros(result.pixels.shape, bool)
    between[514:550] = between[:, 1030:1038] = True
    assert_array_equal(result.pixels == result.header["invalid"], between)

    # Each ordinary pixel is where it belongs, and the parts of each large one add up to it.
    def starts(side, chips, gap):
        place = np.arange(side)
        chip = place // 256
        is_second_of_seam = (place % 256 == 0) & (chip % chips > 0)
        return place + 2 * chip + (gap - 2) * (chip // chips) - is_second_of_seam

    counts = np.where(between, 0, result.pixels)
    assert (counts % 1 == 0).all()
    rows = np.add.reduceat(counts, starts(1024, 2, 36), axis=0)
    assert_array_equal(np.add.reduceat(rows, starts(2048, 4, 8), axis=1), photons)
    assert_allclose(counts[255:259, :1030].mean(axis=1), 0.35, atol=0.07)


def test_one_module_has_no_invalid_pixels_and_its_large_ones_share_a_mask(rig):
    mask = np.zeros((512, 1024), bool)
    mask[256, 511] = True
    rig.configure("gaps", Calibration(mask=mask))
    result = rig.through(np.full(mask.shape, 10.5, np.float32))
    assert "invalid" not in result.header
    assert result.pixels.shape == (514, 1030)
    assert result.pixels[0, 254:260].tolist() == [10.5, 5.25, 5.25, 5.25, 5.25, 10.5]
    assert (result.pixels[255:259, 771:775] == 10.5 / 4).all()
    assert np.argwhere(result.pixels == 0).tolist() == [
        [257, 513],
        [257, 514],
        [258, 513],
        [258, 514],
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("rotate turns=2 degrees=5", "takes the place of turns"),
        ("zoom centre=5", "two numbers"),
        ("zoom factor=0", "from 0.1 to 100"),
        ("zoom | defect", "must come before zoom"),
        ("gaps module_gap=8.5,36", "two whole numbers"),
        ("gaps", "whole chips without gaps do not make up the image of 24 x 12"),
        ("gaps chip=3", "the gaps are too large"),
    ],
)
def test_what_cannot_work_is_refused(rig, text, reason):
    rig.through(np.zeros((12, 24), np.uint16))
    with pytest.raises(ControlError, match=reason):
        rig.control.chain(text)
