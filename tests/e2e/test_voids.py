"""Pixels without data pass for no counts, and reach no other pixel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from e2e.compare import assert_identical, check_chain
from e2e.dialects import V1, V2
from e2e.imaging import check_closely
from e2e.rig import Rig, start_daemon
from reference import Calibration

pytestmark = [pytest.mark.gpu, pytest.mark.arithmetic]

SHAPE = (70, 150)
MARKERS = [65535, 7]
SPATIAL = [
    *(f"median size={size}" for size in (3, 5, 7)),
    "gaussian",
    "gaussian sigma=3 border=renormalize",
    "convolve kernel=0.25,0.5,0.25",
    "convolve kernel=0,-1,0/-1,5,-1/0,-1,0",
    "convolve kernel=-1,0,3,0,-1",
    "despeckle k=1",
    "despeckle size=5 k=1",
    "rownoise",
    "median | gaussian | median border=replicate name=again",
]
INEXACT = ["blur sigma=3", "unsharp", "bilateral", "multiscale knee=500 range=0.5"]
TEMPORAL = [
    "recursive weight=0.5",
    "average",
    "peak",
    "peak keep=min",
    "temporal",
    "denoise",
    "hold",
]


@pytest.fixture(scope="module")
def shared_rig():
    flags = [word for marker in MARKERS for word in ("--invalid", marker)]
    with start_daemon("--output-type", "float32", *flags) as daemon, Rig(daemon) as rig:
        yield rig


def gaps(rng):
    """Rows, a column, a patch and single pixels."""
    marks = rng.random(SHAPE) < 0.01
    row, column = rng.integers(SHAPE)
    marks[row : row + 2] = marks[:, column] = marks[30:41, column : column + 11] = True
    return marks


def frames_with_gaps(rng, scene, marker):
    """Of which the third has none."""
    dtype = np.uint16 if marker in MARKERS else np.float32
    frames = [np.where(gaps(rng), marker, scene()).astype(dtype) for _ in range(5)]
    frames[2] = scene().astype(dtype)
    return frames


@pytest.mark.parametrize("text", SPATIAL + INEXACT + TEMPORAL)
def test_an_even_field_stays_even(rig, rng, text):
    for marker, becomes, mask in (7, -1, None), (np.nan, 0, None), (65535, -1, gaps(rng)):
        rig.configure(text, Calibration(mask=mask))
        rig.forget()
        frames = frames_with_gaps(rng, lambda: np.full(SHAPE, 1000), marker)
        for pixels, result in zip(frames, rig.process(frames), strict=True):
            expected = np.where(pixels == 1000, 1000, becomes)
            assert_allclose(result.pixels, np.where(mask, 0, expected), rtol=2e-5)


@pytest.mark.parametrize(
    "text",
    [
        *SPATIAL,
        *TEMPORAL[:4],
        "lag a=0.5,0.1 b=0.02,0.01",
        "defect | regulate k=3 | gaussian",
        "median | defect method=median fill=9 | recursive weight=0.5",
        "subtract frames=3 dx=0.5",
        "crop roi=3,2,90,60 | rotate | gaussian",
        "bin size=3 | flip | median",
        "defect | bin method=sum | shutter central=0.9 fill=4 | average",
    ],
)
def test_against_the_reference(rig, rng, text):
    for marker, mask in (7, None), (np.inf, None), (65535, gaps(rng)):
        frames = frames_with_gaps(rng, lambda: rng.uniform(9000, 11000, SHAPE), marker)
        calibration = Calibration(mask=mask, defects=rng.random(SHAPE) < 0.01)
        check_chain(rig, text, frames, calibration, invalid=MARKERS)


@pytest.mark.parametrize(
    "text", ["multiscale knee=500 range=0.5", "log", "window", "gaussian | log"]
)
def test_more_loosely_against_the_reference(rig, rng, text):
    frames = frames_with_gaps(rng, lambda: rng.uniform(9000, 11000, SHAPE), 7)
    check_closely(rig, text, frames, Calibration(mask=gaps(rng)), invalid=MARKERS)


def test_a_gaussian_is_a_normalised_convolution(rig, rng):
    pixels, marks = rng.integers(100, 60000, SHAPE, np.uint16), gaps(rng)
    sums, weights = (
        ndimage.gaussian_filter(each * 1.0, 2, mode="nearest") for each in (pixels * ~marks, ~marks)
    )
    for text in "gaussian sigma=2", "blur sigma=2":
        rig.control.chain(text)
        result = rig.through(np.where(marks, np.uint16(7), pixels))
        assert_allclose(result.pixels[~marks], (sums / weights)[~marks], atol=4)


@pytest.mark.parametrize("text", ["fluoro", "dsa", "defect | median | gaussian | unsharp | peak"])
def test_what_a_void_holds_changes_nothing(rig, text):
    def run(marker, under_mask):
        rng = np.random.default_rng(5)
        mask = gaps(rng)
        rig.configure(text, Calibration(mask=mask))
        rig.forget()
        frames = frames_with_gaps(rng, lambda: rng.poisson(3000, SHAPE), marker)
        return rig.process([np.where(mask, np.uint16(under_mask), each) for each in frames])

    assert_identical(run(7, 0), run(65535, 60000))


def test_a_frame_without_voids_has_the_bits_that_it_would_have_without_markers(rig, connect, rng):
    plain = connect("--output-type", "float32")
    frames = [rng.poisson(3000, SHAPE).astype(np.uint16) for _ in range(3)]
    for text in *SPATIAL, *INEXACT, "fluoro":
        for each in rig, plain:
            each.configure(text)
            each.forget()
        assert_identical(rig.process(frames), plain.process(frames))


@pytest.mark.parametrize(
    ("output_type", "marker", "beside"),
    [("uint8", 255, 254), ("uint32", 2**32 - 1, 2**32 - 2), ("int16", -1, 0), ("int32", -1, 0)],
)
def test_no_count_passes_for_the_marker(connect, output_type, marker, beside):
    rig = connect("--output-type", output_type, "--invalid", 7)
    for dtype in {"uint32" if marker > 0 else "int32", output_type}:
        result = rig.through(np.array([[7, 8, marker]], dtype))
        assert result.pixels.tolist() == [[marker, 8, beside]]
        assert (result.header["invalid"], result.header["clipped"]) == (marker, 1)


def test_nor_does_a_difference(rig):
    rig.configure("offset", Calibration(np.full((1, 2), 100)))
    result = rig.through(np.uint16([[7, 99]]))
    assert result.pixels[0, 0] == result.header["invalid"] == -1
    assert -1 < result.pixels[0, 1] < -0.9999999


def test_another_daemon_reads_the_marker_of_a_result(rig, foreign):
    result = rig.through(np.uint16([[7, 99, 101]]))
    header = b'{"dtype": "float32", "shape": [1, 3], "invalid": %d}' % result.header["invalid"]
    again = foreign(chain="regulate").through([header, result.pixels.tobytes()])
    assert (again.header["stats"]["mean"], again.header["invalid"]) == (100, -1)


@pytest.mark.parametrize(
    ("text", "masked", "invalid"),
    [
        ("offset", 0, -1),
        ("defect fill=5 | convolve kernel=2", 5, 5),
        ("log", 0, 0),
        ("defect fill=5 | log", 5, 5),
        ("defect fill=5 | window invert=on", 0, 0),
        ("shutter fill=3", 3, -1),
    ],
)
def test_what_voids_become(rig, text, masked, invalid):
    rig.configure(text, Calibration(np.full((1, 4), 50), mask=np.array([[1, 0, 0, 0]], bool)))
    result = rig.through(np.float32([[100, 7, 100, 200]]))
    assert result.pixels[0, :2].tolist() == [masked, invalid]
    assert result.header.get("invalid") == (-1 if invalid == -1 else None)


def test_what_cannot_be_repaired_is_not_the_densest_thing_in_a_scan(rig):
    dead = np.zeros(SHAPE, bool)
    dead[10:30, 10:30] = True
    pixels = np.full(SHAPE, 2000, np.float32)
    pixels[40:60, 40:60] = np.nan
    rig.configure(
        "offset | gain scale=1 | defect | median | log i0=1", Calibration(flat=~dead * 8e3)
    )
    result = rig.through(pixels).pixels
    assert not result[13:27, 13:27].any()
    assert not result[43:57, 43:57].any()
    assert np.count_nonzero(np.isclose(result, np.log(4))) == result.size - 2 * 14 * 14


@pytest.mark.parametrize("stream", [V1, V2])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32"])
def test_all_ones_outside_a_detectors_mask_is_an_overflow(foreign, stream, dtype):
    ones, mask = np.iinfo(dtype).max, np.zeros((40, 100), np.uint32)
    mask[:, 50], mask[:, 60] = 1, 1 << 31
    pixels = np.full(mask.shape, 100, dtype)
    pixels[:30] = pixels[:, 50] = ones
    rig = foreign(chain="regulate target=200 max_age_ms=60000")
    result = rig.through(stream.start(1, mask=mask), stream.image(pixels))
    assert np.array_equal(result.pixels, np.where(mask == 1, ones, np.minimum(pixels, ones - 1)))
    stats = result.header["stats"]
    assert (stats["saturated"], stats["state"], stats["request"]) == (0.75, "saturated", 0.8)


@pytest.mark.parametrize("stream", [V1, V2])
def test_a_mask_that_is_switched_off_takes_no_count(foreign, stream):
    mask, pixels = np.array([[1, 2, 0]]), np.uint16([[65535, 9, 5]])
    rig = foreign(chain="defect")
    result = rig.through(stream.start(1, mask=mask, applied=False), stream.image(pixels))
    assert result.pixels.tolist() == [[-1, 9, 5]]
    rig.through(stream.end(1), stream.start(2, mask=mask), stream.image(pixels, series=2))
    assert rig.through().pixels.tolist() == [[-1, -1, 5]]
