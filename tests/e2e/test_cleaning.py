"""lag, rownoise, despeckle, normalize, the gain's curve, masks and markers."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from e2e.calibrating import ctl
from e2e.compare import assert_agrees, assert_identical, check_chain
from e2e.rig import BACKEND, detector, noise
from fluorod import ControlError
from reference import Calibration, Chain

pytestmark = [pytest.mark.gpu, pytest.mark.arithmetic]

SHAPES = [(1, 1), (1, 9), (7, 1), (2, 131), (33, 129), (75, 301)]
RATES, SHARES = (0.7055, 0.1141, 0.0212, 0.0033), (0.02911, 0.004454, 0.000748, 0.000042)
LAG = f"lag a={','.join(map(str, RATES))} b={','.join(map(str, SHARES))}"
CHAINS = [
    "lag a=0.5 b=0.2",
    f"offset | {LAG} | gain | defect",
    "offset | rownoise columns=0,2",
    "rownoise columns=0,3/100,140/298,400 split=120",
    "rownoise",
    "offset | gain | defect | rownoise split=70 limit=1",
    "despeckle k=1.5",
    "despeckle size=5 k=1.7 least=40000 border=zero",
    "normalize roi=0,0,40,3 level=30000",
    "offset | normalize roi=100,1,500,500 level=20000 least=10 | defect fill=-7",
    "offset | gain saturated=70000 | defect method=median",
]


def configure(rig, text, calibration):
    """Also loads the dimmer flats, in no particular order."""
    rig.configure(text, replace(calibration, dimmer_flats=None))
    dimmer = calibration.dimmer_flats or []
    for flat in dimmer[1:] + dimmer[:1]:
        rig.control.load("flat", flat, add=True)


def with_levels(rng, calibration, shares):
    signal = calibration.flat - calibration.dark
    flats = [calibration.dark + signal * rng.normal(s, 0.002, signal.shape) for s in shares]
    return replace(calibration, dimmer_flats=[flat.astype(np.float32) for flat in flats])


@pytest.mark.parametrize("text", CHAINS)
def test_a_chain_at_every_size(rig, rng, text):
    for shape in SHAPES:
        check_chain(rig, text, [noise(rng, shape) for _ in range(4)], detector(rng, shape))


@pytest.mark.parametrize("start", ["defect", "offset | gain | defect"])
@pytest.mark.parametrize(
    "move", ["rotate", "flip", "bin", "flip | rotate turns=3", "flip | flip", "rotate turns=0"]
)
@pytest.mark.parametrize("end", ["log", "median", "gaussian radius=2"])
def test_defects_are_repaired_in_a_pass_that_moves_its_pixels(rig, rng, start, move, end):
    """Only a pass without a mask moves pixels as it stores them."""
    calibration = replace(detector(rng, (40, 132), 0.01), mask=None)
    check_chain(rig, f"{start} | {move} | {end}", noise(rng, (2, 40, 132)), calibration)


def test_the_chains_with_saturated_and_invalid_pixels(connect, rng):
    rig = connect("--output-type", "float32", "--saturation", 60000, "--invalid", 65535)
    calibration = replace(detector(rng, (41, 140)), mask=None)
    for text in CHAINS:
        frames = noise(rng, (3, 41, 140))
        frames[rng.random(frames.shape) < 0.03] = frames[1, 10:22, 120:135] = 65535
        check_chain(rig, text, frames, calibration, saturation=60000, invalid=65535)


@pytest.mark.parametrize("text", CHAINS)
def test_nothing_overflows(rig, rng, text):
    values = np.float32([1, -1, 0.5, 1e-45, 0]) * np.finfo(np.float32).max
    configure(rig, text, with_levels(rng, detector(rng, (12, 110), 0.2), [0.5]))
    for result in rig.process(rng.choice(values, (3, 12, 110))):
        assert np.isfinite(result.pixels).all()


@pytest.mark.skipif(BACKEND == "cpu", reason="FLUOROD_TEST_BACKEND is not cuda")
def test_the_gpu_gives_the_bits_of_the_cpu(rig, connect, rng):
    on_cpu = connect("--output-type", "float32", backend="cpu")
    frames, single = noise(rng, (4, 75, 301)), detector(rng, (75, 301))
    for calibration in (single, with_levels(rng, single, [0.2, 0.6])):
        for text in CHAINS:
            configure(rig, text, calibration)
            configure(on_cpu, text, calibration)
            assert_identical(rig.process(frames), on_cpu.process(frames))


def lagged(light):
    """What a detector with that lag makes of a stack."""
    terms = zip(RATES, SHARES, strict=True)
    ghosts = (signal.lfilter([b], [1, -np.exp(-a)], light, axis=0) for a, b in terms)
    return (light + sum(ghosts)).astype(np.float32)


def test_lag_undoes_the_detector(rig, rng):
    light = rng.uniform(0, 30000, (150, 3, 5))
    light[100:] = 0
    rig.configure(LAG)
    assert lagged(light)[100].min() > 500
    for _ in range(2):  # the end of a series forgets the ghost
        assert_allclose([each.pixels for each in rig.process(lagged(light))], light, atol=0.02)


def test_the_ghost_fades_over_lost_frames(rig, rng):
    light, lost = rng.uniform(0, 30000, (60, 3, 5)), [10, *range(20, 23), *range(30, 55)]
    light[lost] = 0
    rig.configure(LAG)
    for number, pixels in enumerate(lagged(light)):
        if number not in lost:
            assert_allclose(rig.through(pixels, number).pixels, light[number], atol=0.02)


def test_reference_columns_remove_each_halfs_row_noise(rig, rng):
    scene = rng.integers(1000, 9000, (30, 200)).astype(np.float32)
    scene[:, :5] = scene[:, 195:] = 0
    noisy = scene + np.repeat(rng.integers(-50, 50, (30, 2)), [80, 120], axis=1)
    noisy[7, 2] = scene[7, 2] = 1e6
    rig.configure("rownoise columns=0,4/195,199 split=80")
    assert_array_equal(np.delete(rig.through(noisy.astype("f4")).pixels - scene, 2, axis=1), 0)


def test_reference_columns_outside_the_frame_are_refused(rig):
    rig.through(np.zeros((4, 6), np.uint16))
    with pytest.raises(ControlError, match="columns lie outside the image of 6 x 4"):
        rig.control.chain("rownoise columns=6,9")


@pytest.mark.parametrize(("strength", "left"), [(0.2, 0.5), (1, 0.45)])
def test_row_noise_is_found_without_columns(rig, rng, strength, left):
    """A fifth of the pixels' noise is where the eye starts to see it."""
    offsets = rng.normal(0, 10 * strength, (200, 1))
    rig.configure("rownoise")
    result = rig.through((rng.normal(5000, 10, (200, 2000)) + offsets).astype("f4")).pixels
    assert result.mean(axis=1).std() < left * offsets.std()


def test_rownoise_keeps_a_wire_and_the_rows_along_a_gap(rig, rng):
    pixels = rng.normal(5000, 10, (300, 2000)) + rng.normal(0, 2, (300, 1))
    mask = np.zeros(pixels.shape, bool)
    mask[:170] = mask[240:250] = True
    pixels[200] -= 500
    rig.configure("defect | rownoise", Calibration(mask=mask))
    change = (rig.through(pixels.astype("f4")).pixels - pixels).mean(axis=1)
    assert 1 < change[200] < 10
    assert_allclose(change[[*range(236, 240), *range(250, 254)]], 0, atol=1e-3)


@pytest.mark.parametrize("size", [3, 5])
def test_despeckle_takes_specks_and_leaves_edges_and_wires(rig, rng, size):
    clean = rng.normal(5000, 20, (60, 140)).astype(np.float32)
    clean[:, 100:] += 3000
    clean[30] -= 1000
    pixels = clean.copy()
    pixels[5:25:6, 5:95:6] += rng.choice([-2000, 9000], (4, 15))
    rig.configure(f"despeckle size={size} least=150")
    result = rig.through(pixels).pixels
    assert_array_equal(result != pixels, clean != pixels)
    assert_allclose(result, clean, atol=100)


def test_normalize_steadies_a_beam_and_passes_a_dark_frame(rig, rng):
    scene = rng.uniform(0.1, 1, (20, 30))
    scene[:6, :8] = 1
    rig.configure("normalize roi=0,0,8,6 least=50")
    *lit, dark = rig.process([(scene * beam).astype("f4") for beam in (9000, 9500, 400, 20)])
    assert_allclose([each.pixels for each in lit], [scene] * 3, rtol=1e-6)
    assert [each.header["stats"]["air"] for each in (*lit, dark)] == [9000, 9500, 400, 20]
    assert_allclose(dark.pixels, scene * 20, rtol=1e-6)


@pytest.mark.parametrize("shares", [[0.5], [0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8]])
def test_several_flats_give_a_curve(rig, rng, shares):
    calibration = with_levels(rng, detector(rng, (9, 131)), shares)
    calibration.dimmer_flats[0][4, :3] = [np.nan, calibration.flat[4, 1], 0]
    pixels = noise(rng, (9, 131))
    pixels[5] = 0
    for text in ("offset | gain", "offset | gain scale=1000 saturated=5 | defect | regulate"):
        configure(rig, text, calibration)
        assert_agrees(rig.through(pixels), Chain(text, calibration, "float32")(pixels))


def test_a_flat_replaces_its_own_level_and_a_ninth_is_refused(rig):
    def means(level, **options):
        reply = rig.control.load("flat", np.full((4, 6), level, np.uint16), **options)
        return [flat["mean"] for flat in reply["calibration"]["flats"]]

    for level in (1000, 4000, 250, 2000, 8000, 500, 16000, 32000):
        means(level, add=True)
    assert means(1050, add=True) == [250, 500, 1050, 2000, 4000, 8000, 16000, 32000]
    with pytest.raises(ControlError, match="8 flats"):
        means(64000, add=True)
    assert means(64000) == [64000]


def test_saturated_pixels_show_no_inverse_gain(rig, rng):
    calibration = replace(detector(rng, (9, 20), 0), mask=None)
    white = np.full((9, 20), 65535, np.uint16)
    rig.configure("offset | gain", calibration)
    assert rig.through(white).pixels.std() > 5000
    rig.control.chain("offset | gain saturated=60000")
    assert_array_equal(rig.through(white).pixels, 60000)


def test_what_lies_under_a_mask_changes_nothing(rig, rng):
    calibration = detector(rng, (40, 150))
    text = f"offset | {LAG} | gain | defect fill=-7 | rownoise | despeckle"
    text += " | normalize roi=0,0,50,9 level=9 | regulate k=3"
    frames, others = noise(rng, (2, 3, 40, 150))
    rig.configure(text, calibration)
    results = rig.process(frames)
    assert_array_equal(results[-1].pixels[calibration.mask], -7)

    calibration.dark[calibration.mask], calibration.flat[calibration.mask] = 1e9, 3e9
    rig.configure(text, calibration)
    assert_identical(results, rig.process(np.where(calibration.mask, others, frames)))


@pytest.mark.parametrize("marker", ["ones", 2**32 - 1])
def test_a_marker_is_told_from_counts_that_are_the_same_float(connect, marker):
    rig = connect("--output-type", "float32", "--invalid", marker, chain="defect fill=-1")
    pixels = np.uint32([[2**32 - 1, 2**32 - 2, 5]])
    assert rig.through(pixels).pixels.tolist() == [[-1, 2**32, 5]]


@pytest.mark.parametrize("marker", ["ones", 2**32 - 1])
def test_markers_in_a_flats_file_stay_out_of_its_mean(connect, rng, tmp_path, marker):
    flat = rng.integers(900, 1100, (9, 20), np.uint32)
    expected = np.full(flat.shape, np.delete(flat, 7, axis=1).mean())
    flat[:, 7], expected[:, 7] = 2**32 - 1, -1
    np.save(tmp_path / "flat.npy", [flat, flat, flat])
    flags = ("--output-type", "float32", "--invalid", marker, "--flat", tmp_path / "flat.npy")
    rig = connect(*flags, chain="gain | defect")
    assert_allclose(rig.through(flat).pixels, expected, rtol=1e-6)
    ctl(rig.daemon, "load", "flat", tmp_path / "flat.npy")
    assert_allclose(rig.through(flat).pixels, expected, rtol=1e-6)
