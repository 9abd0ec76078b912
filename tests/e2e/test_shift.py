"""`subtract` and `roadmap` find shifts that SciPy has made."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from e2e.compare import assert_identical
from e2e.rig import noise
from reference import Calibration

pytestmark = [pytest.mark.gpu, pytest.mark.arithmetic]

SHAPE, RIM = (250, 300), 40
Y, X = np.indices(SHAPE)
INNER = np.s_[RIM:-RIM, RIM:-RIM]
AUTO = "log | subtract frames=2 shift=auto"
WARP = "log | subtract frames=2 shift=warp"
# Their attenuation. They branch, and cover a fifth of the frame.
VESSELS = sum(
    0.5 * np.exp(-(((X - start - slope * Y - 9 * np.sin(Y / 23)) / width) ** 4))
    for start, slope, width in [(140, 0, 7), (140, 0.5, 4), (140, -0.4, 3), (20, 0.9, 2)]
)
BLADES = ndimage.gaussian_filter(
    np.where((abs(X - 150) < 125) & (abs(Y - 120) < 100), 1, 0.02), 1.5
)


@pytest.fixture(params=["clouds", "knee"])
def anatomy(request, rng):
    """Its transmission, with a rim beyond the frame."""
    shape = np.add(SHAPE, 2 * RIM)
    if request.param == "clouds":
        layers = (ndimage.gaussian_filter(rng.normal(0, size, shape), size) for size in (2, 5, 12))
        return np.exp(0.4 * sum(layers))
    path = request.getfixturevalue("data") / "autoscoper-knee/L_Hop_Cam1_001_UND.0138.tif"
    knee = tifffile.imread(path)[560:, 280:][: 2 * shape[0], : 2 * shape[1]].astype(float)
    return ndimage.gaussian_filter(knee, 1.5)[::2, ::2] / knee.mean()


def moved(anatomy, dx=0, dy=0):
    """Each may differ from pixel to pixel."""
    return ndimage.map_coordinates(anatomy, [Y + RIM - dy, X + RIM - dx])


def exposed(rng, views, quanta):
    return [rng.poisson(quanta * each).astype(np.uint16) for each in views]


def shifts_of(results):
    return [(each.header["stats"]["shift_x"], each.header["stats"]["shift_y"]) for each in results]


@pytest.mark.parametrize(
    ("quanta", "blades", "error"), [(1500, 1, 0.1), (1500, BLADES, 0.1), (100, 1, 0.3)]
)
def test_the_shift_is_found_while_vessels_fill(rig, rng, anatomy, quanta, blades, error):
    shifts = [(0, 0), (0, 0), (0, 0), (0.5, -0.35), (-2.25, 1.4), (7.7, 5.5), (-21.3, 12.6)]
    fillings = [0, 0, 1, 0.3, 0.6, 1, 1]
    views = [
        moved(anatomy, *shift) * blades * np.exp(-filled * (VESSELS + 0.05))
        for shift, filled in zip(shifts, fillings, strict=True)
    ]
    rig.configure(AUTO)
    assert_allclose(shifts_of(rig.process(exposed(rng, views, quanta))), shifts, atol=error)


def test_blades_do_not_hold_a_small_shift_back_at_a_low_dose(rig, rng, anatomy):
    views = [moved(anatomy)] * 2 + [moved(anatomy, 0.7, -0.6)] * 8
    rig.configure(AUTO)
    found = shifts_of(rig.process(exposed(rng, np.array(views) * BLADES, 100)))
    assert_allclose(np.mean(found[2:], axis=0), (0.7, -0.6), atol=0.15)


def test_the_result_is_that_of_dx_and_dy_which_take_over(rig, rng, anatomy):
    frames = exposed(rng, [moved(anatomy)] * 2 + [moved(anatomy, 3.3, -1.6)], 3000)
    rig.configure(AUTO)
    found = rig.process(frames)[-1]
    ((dx, dy),) = shifts_of([found])
    rig.control.set({"subtract.dx": dx, "subtract.dy": dy})
    assert_allclose(found.pixels[INNER], rig.process(frames)[-1].pixels[INNER], atol=1e-5)

    rig.control.set({"subtract.dx": 1, "subtract.dy": 0})
    by_hand = rig.process(frames)[-1]
    assert shifts_of([by_hand]) == [(1, 0)]
    rig.control.set({"subtract.shift": "off"})
    assert_array_equal(by_hand.pixels, rig.process(frames)[-1].pixels)


def test_blades_leave_no_band(rig, rng, anatomy):
    frames = exposed(rng, np.array([moved(anatomy)] * 2 + [moved(anatomy, 4, 3)]) * BLADES, 10000)
    rig.configure(AUTO)
    at_edges = (BLADES > 0.2) & ~ndimage.binary_erosion(BLADES > 0.2, iterations=8)
    found = abs(rig.process(frames)[-1].pixels[at_edges]).max()
    rig.control.set({"subtract.dx": 4, "subtract.dy": 3})
    assert found < 0.4 * abs(rig.process(frames)[-1].pixels[at_edges]).max()


@pytest.mark.parametrize("text", [AUTO, WARP, "subtract frames=1 shift=auto"])
@pytest.mark.parametrize("quanta", [20, 3000])
def test_a_featureless_field_is_subtracted_plainly(rig, rng, text, quanta):
    views = [np.exp(-filled * VESSELS + X / 900) for filled in (0, 0, 0, 0, 0.5, 1)]
    frames = exposed(rng, views, quanta)
    rig.configure(text)
    results = rig.process(frames)
    assert set(shifts_of(results)) == {(0, 0)}
    rig.control.set({"subtract.shift": "off"})
    for result, plain in zip(results, rig.process(frames), strict=True):
        assert_array_equal(result.pixels, plain.pixels)


@pytest.mark.parametrize(
    "field", [(2 + (Y - 125) / 50, (150 - X) / 50), (2.5 * np.sin(Y / 50), 2 * np.cos(X / 60))]
)
def test_a_field_follows_a_turn_or_a_bend_and_keeps_the_vessels(rig, rng, anatomy, field):
    views = [moved(anatomy)] * 2 + [moved(anatomy, *field) * np.exp(-VESSELS)]
    frames = exposed(rng, views, 10000)

    def remnant(text):
        rig.configure(text)
        return ndimage.gaussian_filter(rig.process(frames)[-1].pixels - VESSELS, 1)[INNER]

    warped = remnant(WARP)
    assert warped.std() < 0.4 * remnant(AUTO).std()
    assert abs(np.average(warped, weights=VESSELS[INNER])) < 0.005


def test_a_field_follows_a_real_jaw_in_a_saturated_and_black_surround(rig, data):
    cv2 = pytest.importorskip("cv2")
    video = cv2.VideoCapture(str(data / "xromm-pig-cine/20061229susD_Trial01_cam2_reduced.avi"))
    mask, *_, live = (video.read()[1][..., 0] + np.uint16(2) for _ in range(10))

    def remnant(shift):
        rig.configure(f"log | subtract frames=1 shift={shift} | gaussian sigma=1.5")
        return abs(rig.process([mask, live])[-1].pixels[(live > 30) & (live < 240)]).mean()

    assert remnant("warp") < 0.8 * remnant("off")


def test_a_road_map_follows_the_patient(rig, rng, anatomy):
    rig.configure("log | roadmap shift=auto")
    filling = [moved(anatomy) * np.exp(-filled * VESSELS) for filled in (0.5, 1, 0.7)]
    assert "shift_x" not in rig.process(exposed(rng, filling, 3000))[-1].header["stats"]
    rig.control.set({"roadmap.phase": "guide"})
    wire = 1 - 0.25 * np.exp(-0.5 * ((X - 100 - Y / 3) / 0.85) ** 2)
    shifts = [(1.3, 0.6), (-6.5, 9.2)]
    live = exposed(rng, [moved(anatomy, *each) * wire for each in shifts], 1000)
    assert_allclose(shifts_of(rig.process(live)), shifts, atol=0.1)


def test_dsa_follows_a_mask_that_was_loaded(rig, rng, anatomy):
    frames = exposed(rng, [moved(anatomy)] * 8 + [moved(anatomy, -3.4, 2.2)] * 3, 3000)
    rig.configure("dsa")
    taken = rig.process(frames)[8:]
    assert_allclose(shifts_of(taken), [(-3.4, 2.2)] * 3, atol=0.1)
    mask = rig.control.image("subtract")
    rig.configure("dsa")
    rig.control.load_image("subtract", mask)
    assert shifts_of(rig.process(frames[8:])) == shifts_of(taken)


def test_pixels_without_data_have_no_say(connect, rng, anatomy):
    rig = connect("--output-type", "float32", "--invalid", "ones")
    mask = (rng.random(SHAPE) < 0.03) | (np.hypot(X - 150, Y - 125) > 130) | (abs(X - 90) < 4)
    frames = exposed(rng, [moved(anatomy)] * 2 + [moved(anatomy, 2.5, -4.2)], 3000)
    frames[-1][100:120] = 65535
    rig.configure(WARP, Calibration(mask=mask))
    results = rig.process(frames)
    assert_allclose(shifts_of(results)[-1], (2.5, -4.2), atol=0.1)
    others = [np.where(mask & (each < 65535), each // 3, each) for each in frames]
    assert_identical(results, rig.process(others))


def test_a_large_frame_gives_the_same_bits_every_way(connect, rng):
    clouds = ndimage.zoom(ndimage.gaussian_filter(rng.random((200, 200)), 1), 7, order=1)
    frames = exposed(rng, [clouds[:1283, :1301]] * 2 + [clouds[61:1344, 30:1331]], 3000)
    plain = connect("--output-type", "float32", "--mode", "serial", backend="cpu", chain=WARP)
    expected = plain.process(frames)
    assert_allclose(shifts_of(expected)[-1], (-30, -61), atol=0.1)
    for schedule in "bands", "mapped":
        rig = connect("--output-type", "float32", "--mode", schedule, chain=WARP)
        assert_identical(rig.process(frames), expected)


def test_any_size_and_any_value_give_finite_results(rig, rng):
    extremes = np.array([3e38, -3e38, 1e14, 1e-20, 1e-45, 0], np.float32)
    rig.configure("subtract frames=1 shift=warp")
    for shape in (1, 1), (2, 16384), (16384, 2), (9, 11), (33, 129):
        for frames in [noise(rng, shape) for _ in "ab"], rng.choice(extremes, (2, *shape)):
            result = rig.process(frames)[-1]
            assert np.isfinite(result.pixels).all()
            assert np.isfinite(shifts_of([result])).all()
