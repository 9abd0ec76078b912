"""Tones and geometry for a screen."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from e2e.imaging import SHAPES, check_against_serial_cpu, check_at_every_size, ctl_flags
from e2e.rig import DTYPES, noise, numbered, run
from fluorod import ControlError

pytestmark = [pytest.mark.gpu, pytest.mark.arithmetic]

ANY_SIZE = [
    "window low=1000 high=15000",
    "window low=-5 high=9000 invert=on gamma=0.6",
    "window low=0 high=20000 gamma=2.2 table=5,0,90,255,200",
    "window min_width=100",
    "window min_width=100 central=0.95",
    "window min_width=100 roi=40,3,250,140 circle=100,60,110.5",
    "window low=100 high_percentile=80 weight=0.5 min_width=3000",
    "window high=9000 low_percentile=30 weight=1 min_width=100",
    "regulate beam_min=500 | shutter central=0.9 | window min_width=1000 invert=on",
    "shutter",
    "shutter roi=1,1,100,20 fill=-4 | regulate | shutter circle=30,10.5,12",
    "crop roi=0,0,100,30",
    "flip",
    "gaussian sigma=1 | flip axis=y | median size=3",
    *(f"rotate turns={turns}" for turns in (-1, 0, 1, 2)),
    "shutter circle=0,0,40 | rotate | flip | window min_width=100",
    "tap name=first | offset | tap",
]
LARGER = [
    "bin",
    "bin size=5 method=sum",
    "crop roi=17,3,500,9 | gaussian sigma=1",
    "shutter central=1 | bin size=3 | crop roi=2,1,30,30 | window min_width=100",
]
CHAINS = ANY_SIZE + LARGER


@pytest.mark.parametrize("text", CHAINS)
def test_against_the_reference(rig, rng, text):
    check_at_every_size(rig, rng, text, SHAPES if text in ANY_SIZE else SHAPES[2:])


def test_every_way_of_running_gives_the_same_bits(connect, rng):
    check_against_serial_cpu(connect, rng, CHAINS)


@pytest.mark.parametrize("text", [*CHAINS, "window", "window low=-1e38 high=1e38"])
def test_nothing_overflows(rig, rng, text):
    largest = np.finfo(np.float32).max
    values = np.array([largest, -largest, largest / 2, 1e-45, 0], np.float32)
    rig.configure(text)
    frames = [rng.choice(values, (33, 40)), *(np.full((33, 40), each) for each in values)]
    for result in rig.process(frames):
        assert np.isfinite(result.pixels).all()


def test_moving_pixels_is_exact(rig, rng):
    pixels = noise(rng, (37, 150), "float32")
    rig.control.chain("rotate | flip | crop roi=3,4,20,100")
    assert_array_equal(rig.through(pixels).pixels, pixels.T[4:104, 3:23])


@pytest.mark.parametrize("dtype", DTYPES)
def test_white_is_the_top_of_the_output_type(connect, dtype):
    rig = connect("--output-type", dtype, "--pedestal", 100, chain="window low=10 high=20")
    result = rig.through(np.array([[0, 10, 15, 20, 99]], np.uint8))
    white = 1 if dtype == "float32" else np.iinfo(dtype).max
    half = 0.5 if dtype == "float32" else (white + 1) // 2
    assert result.pixels[0] == pytest.approx([0, 0, half, white, white], rel=2e-7)
    assert result.header["clipped"] == 0


def test_an_automatic_window_is_smoothed_and_stands_still_in_the_dark(rig):
    rig.control.chain("regulate beam_min=50 | window low=0 weight=0.25")
    highs = [
        rig.through(numbered(level)).header["stats"]["window_high"]
        for level in (3, 1000, 2000, 0, 0, 2050)
    ]
    assert highs == [3, 1000, 1250, 1250, 1250, 1450]


def test_the_fluoro_preset_shows_the_picture_as_soon_as_the_beam_comes_on(rig, rng):
    scene = rng.uniform(500, 5000, (8, 8)).repeat(8, axis=0).repeat(8, axis=1)
    rig.configure("fluoro")
    results = rig.process(
        [rng.poisson(scene * lit + 0.5).astype("u2") for lit in [0] * 3 + [1] * 40]
    )
    assert np.abs(results[3].pixels - results[-1].pixels).mean() < 0.05


def load_table(rig, path, contents):
    path.write_bytes(contents)
    rig.control.chain("window low=0 high=4")
    return run("fluorod-ctl", *ctl_flags(rig), "set", f"window.table=@{path}")


@pytest.mark.parametrize(
    "contents",
    [
        b"0\n2.5\n10\n",
        b"\xef\xbb\xbf# a monitor\r\n0\r\n\r\n2.5 # the middle\r\n1e1",
        b"0\r2.5\r10\r",
        b"[0, 2.5, 10]",
        b"0,2.5,10",
        b'Monitor 2\n"in","out"\n"0","0"\n"128","2.5"\n"255","10"\n,\n',
        b"in;out\n1;0\n2;2.5\n3;10\n",
        "0\t0\n0.5\t2.5\n1\t10\n".encode("utf-16"),
    ],
)
def test_a_table_is_loaded_from_a_file(rig, tmp_path, contents):
    assert load_table(rig, tmp_path / "table.txt", contents).returncode == 0
    tones = rig.through(np.arange(5, dtype=np.uint8)[None]).pixels
    assert tones.tolist() == [[0, 0.125, 0.25, 0.625, 1]]


@pytest.mark.parametrize(
    ("contents", "reason"),
    [
        (b"", "the file is empty"),
        (b"# none\n", "no numbers"),
        (b"\0\1\2\3", "no text"),
        (b"0\n1\ntwo\n", "line 3: 'two' is not a number"),
        (b"1O\n11\n12\n", "line 1"),
        (b"0\n2,5\n10\n", "line 2: it has 2 number(s)"),
        (b"0,0\n2,5\n10,0\n", "Write 0.5, not 0,5"),
        (b"0;2,5;10", "decimal mark"),
        (b"0 0 0\n9 9 9\n", "3 columns"),
        (b"7\n", "2 to 4096 numbers"),
        (b"1\n" * 4097, "2 to 4096 numbers"),
        (b"1\n" * 9000, "more than 8192"),
        (b"0\n-1\n", "from 0 to"),
        (b"0\n0\n", "all 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_table_is_refused(rig, tmp_path, contents, reason):
    done = load_table(rig, tmp_path / "table.txt", contents)
    assert done.returncode != 0
    assert reason in done.stderr
    assert rig.control.chain()["chain"] == "window low=0 high=4"


def test_the_longest_table_survives_a_round_trip_through_the_shell(rig, rng):
    table = rng.random(4096)
    rig.control.chain("window low=0 high=4095")
    rig.control.set({"window.table": table})
    text = run("fluorod-ctl", *ctl_flags(rig), "chain").stdout
    assert run("fluorod-ctl", *ctl_flags(rig), "chain", text).returncode == 0
    tones = rig.through(np.arange(4096, dtype=np.uint16)[None]).pixels[0]
    assert tones == pytest.approx(table / table.max(), abs=1e-3)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("window low=5 high=5", "less than high"),
        ("window low_percentile=99.5", "less than 99.5"),
        ("window gamma=0", "from 0.1 to 10"),
        ("crop roi=6,0,1,1", "crop: roi lies outside the image of 6 x 4"),
        ("rotate | bin size=5", "bin: size exceeds the image of 4 x 6"),
        ("bin | offset", "must come before bin"),
        ("rotate turns=90", "from -3 to 3"),
    ],
)
def test_a_chain_that_cannot_work_is_refused(rig, text, reason):
    before = rig.through(numbered(1)).header["generation"]
    with pytest.raises(ControlError, match=reason):
        rig.control.chain(text)
    assert rig.through(numbered(1)).header["generation"] == before


def test_a_frame_too_small_for_the_chain_is_rejected_alone(connect):
    rig = connect(chain="bin size=3")
    rig.sender.send(numbered(1, (2, 9)))
    assert rig.through(numbered(2)).pixels.tolist() == [[2, 2]]
    assert "size exceeds" in rig.daemon.await_counts(rejected=1)["last_error"]
