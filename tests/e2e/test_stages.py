"""Every stage against the NumPy reference."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from e2e.compare import assert_identical, check_chain
from e2e.rig import BACKEND, DTYPES, detector, noise
from reference import REFERENCE_CHAIN, STAGES, Calibration, Chain, parse_chain

pytestmark = pytest.mark.gpu

# Beside the degenerate ones: just past a tile, and several tiles that do not divide the frame.
SHAPES = [(1, 1), (1, 9), (7, 1), (2, 131), (33, 129), (75, 301)]
BORDERS = ("replicate", "zero", "renormalize")
CHAINS = [
    "",
    "offset",
    "gain",
    "offset | gain scale=1",
    "defect",
    "defect method=median",
    "offset | gain | defect fill=-7.5",
    "regulate",
    "offset | gain | defect | regulate k=32",
    "regulate k=1000",
    *(f"median size={size} border={border}" for size in (3, 5, 7) for border in BORDERS[:2]),
    *(f"gaussian sigma=1.3 border={border}" for border in BORDERS),
    "gaussian sigma=0.1",
    "gaussian sigma=3 radius=1",
    "gaussian sigma=6 border=renormalize",
    *(f"convolve kernel=1,0,2,5,3/2,4,1,0,0/7,1,1,3,2 border={border}" for border in BORDERS),
    "convolve kernel=-1/0/2",
    "convolve kernel=2.5",
    "recursive weight=0.25",
    "recursive weight=1",
    REFERENCE_CHAIN,
    "median size=3 | defect | gaussian sigma=1 border=zero | offset | regulate k=3",
    "recursive weight=0.5 name=a | median size=5 | recursive weight=0.1 name=b | median size=7",
]


def test_no_stage_lacks_a_reference_or_a_case(rig):
    offered = {each["name"]: each["options"] for each in rig.control.stages()["stages"]}
    assert offered.keys() == STAGES.keys()
    modules = (import_module(f"e2e.{path.stem}") for path in Path(__file__).parent.glob("test_*"))
    texts = [text for module in modules for text in getattr(module, "CHAINS", ())]
    assert offered.keys() == {step.stage for text in texts for step in parse_chain(text)}
    for name, options in offered.items():
        assert {option["name"] for option in options} - {"name"} == STAGES[name].options.keys()


@pytest.mark.parametrize("text", CHAINS)
def test_a_chain_at_every_size(rig, rng, text):
    for shape in SHAPES:
        check_chain(rig, text, [noise(rng, shape) for _ in range(3)], detector(rng, shape))


def test_the_type_may_change_between_frames(rig, rng):
    frames = [noise(rng, (19, 37), dtype) for dtype in DTYPES]
    check_chain(rig, REFERENCE_CHAIN + " | regulate k=5", frames, detector(rng, (19, 37)))
    for pixels, result in zip(frames, check_chain(rig, "", frames), strict=True):
        assert (result.pixels == pixels).all()


@pytest.mark.parametrize("shape", [(1, 16384), (16384, 1), (2, 16384)])
def test_the_longest_sides(rig, rng, shape):
    frames = [noise(rng, shape) for _ in range(2)]
    check_chain(rig, REFERENCE_CHAIN, frames, detector(rng, shape, 0.01))


@pytest.mark.parametrize("given", [(), ("dark",), ("flat",)])
def test_a_stage_without_its_reference_passes_the_frame_on(rig, rng, given):
    full = detector(rng, (5, 8))
    partial = Calibration(**{name: getattr(full, name) for name in given})
    (result,) = check_chain(rig, "offset | gain | defect", [noise(rng, (5, 8))], partial)
    assert result.header["calibrated"] is False


@pytest.mark.parametrize("compressed", [False, True])
def test_a_gain_map_and_its_defects(rig, rng, compressed):
    if compressed:
        gain = rng.integers(1, 65535, (20, 30), np.uint16)
        gain[3, :5] = [0, 1, 65535, 16384, 0]
    else:
        gain = rng.uniform(0.5, 2, (20, 30)).astype(np.float32)
        gain[3, :5] = [0, -1, np.nan, np.inf, -np.inf]
    for text in ("gain", "gain | defect | regulate"):
        check_chain(rig, text, [noise(rng, gain.shape)], Calibration(gain=gain))


def test_a_flat_that_is_not_finite_marks_defects(rig, rng):
    calibration = detector(rng, (9, 9))
    calibration.flat[4, :4] = [np.nan, np.inf, -np.inf, calibration.dark[4, 3]]
    for text in ("offset | gain", "offset | gain | defect | regulate"):
        check_chain(rig, text, [noise(rng, (9, 9))], calibration)


def test_clusters_of_defects_take_wider_windows_and_then_the_fill(rig, rng):
    defects = np.zeros((40, 150), bool)
    defects[:9, :9] = defects[26:37, 122:133] = defects[:20, 64] = True
    frames = [noise(rng, defects.shape)]
    (result,) = check_chain(rig, "defect fill=-3", frames, Calibration(defects=defects))
    assert np.count_nonzero(result.pixels == -3) == 6 * 6 + 5 * 5
    check_chain(rig, "defect fill=5 | regulate", frames, Calibration(defects=defects | True))


def test_a_list_of_defects_fits_frames_of_several_sizes(rig, rng):
    rig.control.load_list("defects", [(2, 1, 1, 1), (5, 3, 1, 0)])
    rig.control.chain("defect")
    for shape in ((6, 7), (40, 9)):
        defects, pixels = np.zeros(shape, bool), noise(rng, shape)
        defects[1, 2] = defects[3:, 5] = True
        expected = Chain("defect", Calibration(defects=defects))(pixels).exact
        assert rig.through(pixels).pixels == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("k", [1, 2, 32, 33, 1000, 199 * 331, 199 * 331 + 1])
def test_the_kth_largest_is_exact(rig, rng, k):
    shape = (199, 331)
    frames = [
        noise(rng, shape, "float32"),
        rng.integers(-2, 3, shape, np.int16),
        np.full(shape, 7, np.uint8),
        (1 + rng.integers(0, 4096, shape) * 2.0**-23).astype(np.float32),
        (rng.choice([-1, 1], shape) * 10 ** rng.uniform(-30, 30, shape)).astype(np.float32),
    ]
    chain = Chain(f"regulate k={k}")
    for pixels, result in zip(frames, check_chain(rig, chain.text, frames), strict=True):
        for key, value in chain(pixels).stats.items():
            if key in ("min", "max", "kth_max", "largest") and value is not None:
                assert np.array_equal(np.float32(result.header["stats"][key]), value), key


@pytest.mark.parametrize("roi", ["0,0,1,1", "3,5,130,20", "149,39,1,1", "0,0,150,40"])
def test_the_field_of_regulate(rig, rng, roi):
    frames = [noise(rng, (40, 150), "uint8"), np.full((40, 150), 255, np.uint8)]
    check_chain(rig, f"offset | regulate k=4 roi={roi}", frames, detector(rng, (40, 150)))


def test_saturated_and_invalid_pixels(connect, rng):
    rig = connect("--output-type", "float32", "--saturation", 200, "--invalid", 7)
    frames = [noise(rng, (41, 140), "uint8") for _ in range(3)]
    frames[1][10:22, 120:135] = 7
    for text in ("defect fill=9 | regulate k=3", "regulate | defect", REFERENCE_CHAIN):
        check_chain(rig, text, frames, detector(rng, (41, 140), 0.2), saturation=200, invalid=7)


@pytest.mark.parametrize("dtype", DTYPES[:-1])
def test_the_ends_of_each_integer_type(rig, rng, dtype):
    limits = np.iinfo(dtype)
    frames = [rng.choice([limits.min, 0, limits.max], (9, 11)).astype(dtype) for _ in range(2)]
    check_chain(rig, REFERENCE_CHAIN + " | regulate", frames, detector(rng, (9, 11)))


def test_pixels_that_are_not_finite_count_as_zero(rig, rng):
    frames = [noise(rng, (9, 11), "float32") for _ in range(2)]
    frames[0][0, :3] = [np.nan, np.inf, -np.inf]
    before = rig.control.status()["pixels"]["non_finite"]
    results = check_chain(rig, "regulate | recursive weight=0.5 | median size=3", frames)
    assert [result.header["non_finite"] for result in results] == [3, 0]
    rig.control.drain()
    assert rig.control.status()["pixels"]["non_finite"] == before + 3


@pytest.mark.parametrize("text", [*CHAINS, "gain scale=1e6 | convolve kernel=1000,-1000,1000"])
def test_nothing_overflows(rig, rng, text):
    largest = np.finfo(np.float32).max
    values = np.array([largest, -largest, largest / 2, 1e-45, 0], np.float32)
    rig.configure(text, detector(rng, (9, 11), 0.2))
    for result in rig.process([rng.choice(values, (9, 11)) for _ in range(3)]):
        assert np.isfinite(result.pixels).all()
        if stats := result.header["stats"]:
            assert stats["min"] <= stats["mean"] <= stats["max"] <= float(largest) * (1 + 1e-7)


@pytest.mark.parametrize("output_type", DTYPES[:-1])
def test_integer_results_round_halves_up_and_saturate(connect, output_type):
    rig = connect("--output-type", output_type, "--pedestal", 10)
    limits = np.iinfo(output_type)
    centres = [0, 10, 101, limits.min, limits.max, 2**23 + 11]
    near = np.add.outer(centres, [-1, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1]) - 10
    pixels = np.vstack([near, np.geomspace(1e3, 3e38, 9), -np.geomspace(1e3, 3e38, 9)])
    pixels = pixels.astype(np.float32)
    # Past 2^24, float32 cannot hold the pedestal's sum, so only the saturation is checked there.
    exact = (np.abs(pixels) < 2**24) | (np.abs(pixels) > 2**33)
    pixels[~exact] = 0
    expected, result = Chain("", output_type=output_type, pedestal=10)(pixels), rig.through(pixels)
    assert result.pixels.dtype == output_type
    assert result.pixels.tolist() == expected.pixels.tolist()
    assert result.header["clipped"] == expected.clipped


def test_real_frames_through_the_reference_chain(connect, data):
    folder = data / "savu-pin"
    dark, flat = folder / "dark_00001.tiff", folder / "flat_00001.tiff"
    frames = [tifffile.imread(path) for path in sorted(folder.glob("tiffs/*.tiff"))]
    assert len(frames) == 91
    calibration = Calibration(tifffile.imread(dark), tifffile.imread(flat))
    as_counts = "--output-type", "uint16"
    rig = connect(*as_counts)
    assert rig.control.status()["backend"] == BACKEND
    results = check_chain(rig, REFERENCE_CHAIN, frames, calibration, "uint16")

    # Where the tests run on the CPU, this still holds the daemon's file readers to tifffile.
    on_cpu = connect(
        *as_counts, "--dark", dark, "--flat", flat, chain=REFERENCE_CHAIN, backend="cpu"
    )
    assert_identical(results, on_cpu.process(frames))

    # Rounding to counts could hide a difference in the last bits.
    both = [connect("--output-type", "float32", backend=each) for each in (BACKEND, "cpu")]
    assert_identical(*(check_chain(each, REFERENCE_CHAIN, frames, calibration) for each in both))


def weight_rows(height, width):
    row = st.lists(st.integers(-4, 4).map(lambda n: str(n / 8)), min_size=width, max_size=width)
    return st.lists(row.map(",".join), min_size=height, max_size=height).map("/".join)


sides = st.sampled_from([1, 3, 5])
borders = st.sampled_from(BORDERS[:2])
any_stage = st.one_of(
    st.sampled_from(["offset", "gain", "gain scale=20000", "defect", "defect method=median"]),
    st.builds("median size={} border={}".format, st.sampled_from([3, 5, 7]), borders),
    st.builds(
        "gaussian sigma={} radius={} border={}".format,
        st.sampled_from([0.4, 1, 2.5]),
        st.integers(1, 9),
        st.sampled_from(BORDERS),
    ),
    st.builds(
        "convolve kernel={} border={}".format,
        st.tuples(sides, sides).flatmap(lambda shape: weight_rows(*shape)),
        borders,
    ),
    st.builds("recursive weight={}".format, st.sampled_from([0.05, 0.5, 1])),
)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(
    stages=st.lists(any_stage, max_size=6),
    regulate=st.tuples(st.integers(0, 9), st.integers(1, 40)),
    shape=st.tuples(st.integers(1, 70), st.integers(1, 270)),
    dtype=st.sampled_from(DTYPES),
    seed=st.integers(0, 2**32),
)
def test_random_chains(shared_rig, stages, regulate, shape, dtype, seed):
    place, k = regulate
    if place <= len(stages):
        stages = [*stages[:place], f"regulate k={k}", *stages[place:]]
    rng = np.random.default_rng(seed)
    frames = [noise(rng, shape, dtype) for _ in range(2)]
    check_chain(shared_rig, " | ".join(stages), frames, detector(rng, shape, 0.02))


@pytest.mark.skipif(BACKEND == "cpu", reason="FLUOROD_TEST_BACKEND is not cuda")
def test_the_gpu_gives_the_bits_of_the_cpu(rig, connect, rng):
    on_cpu = connect("--output-type", "float32", backend="cpu")
    assert [each.control.status()["backend"] for each in (rig, on_cpu)] == ["cuda", "cpu"]
    frames = [noise(rng, (75, 301), dtype) for dtype in DTYPES]
    calibration = detector(rng, (75, 301))
    for text in CHAINS:
        rig.configure(text, calibration)
        on_cpu.configure(text, calibration)
        assert_identical(rig.process(frames), on_cpu.process(frames))
