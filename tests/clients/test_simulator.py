"""fluorod-sim: its statistics against NumPy and SciPy, and how it sends."""

import itertools
import signal
import subprocess

import numpy as np
import pytest
import tifffile
import zmq
from peers import accountant, answering, take_series
from scipy import ndimage, stats
from scipy import signal as filters

PERFECT_PANEL = "--no-defects --offset-spread 0 --gain-spread 0 --blur 0"
DEAD, OVER, UNDER, NOISY, HALF_COLUMN, CLUSTER = range(1, 7)


@pytest.fixture
def sim(program):
    def run(options, status=0):
        command = [program("fluorod-sim"), *options.split()]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def render(sim, tmp_path):
    """Returns what the simulator writes: stacks `raw` and `truth`, and the references."""
    folders = (tmp_path / "new" / str(number) for number in itertools.count())

    def run(options, frames=1, size="160x128"):
        folder = next(folders)
        where = f"--write-frames {folder} --write-references {folder}"
        sim(f"{where} --frames {frames} --size {size} {options}")
        files = {"list": (folder / "defects.txt").read_text()}
        for name in "raw", "truth":
            paths = sorted(folder.glob(f"{name}_*.tif"))
            files[name] = np.array([tifffile.imread(path) for path in paths], float)
        for name in "dark", "flat", "defect-classes":
            files[name] = tifffile.imread(folder / f"{name}.tif")
        return files

    return run


def assert_white(noise, deviation):
    limit = 5 / np.sqrt(noise.size)
    assert abs(noise.mean() / deviation) < limit
    assert abs(noise.std() / deviation - 1) < limit
    for axis in range(3):
        assert abs((noise * np.roll(noise, 1, axis)).mean()) / deviation**2 < limit


@pytest.mark.parametrize("dose", [0.3, 5.99, 6, 8, 19, 3000])
def test_photons_are_poisson(render, dose):
    options = f"{PERFECT_PANEL} --scene flat --dose {dose} --sensitivity 1 --read-noise 0"
    counts = render(options, 25)["raw"] - 1000
    assert_white(counts - dose, np.sqrt(dose))
    edges = np.unique(stats.poisson.ppf([1e-4, 1e-2, *np.arange(0.1, 1, 0.1), 0.99, 0.9999], dose))
    seen = np.histogram(counts, [-1, *edges + 0.5, np.inf])[0]
    expected = np.diff([0, *stats.poisson.cdf(edges, dose), 1]) * counts.size
    assert stats.chisquare(seen, expected).pvalue > 1e-3


def test_read_noise_is_normal_into_its_tails(render):
    options = f"{PERFECT_PANEL} --scene dark --offset 30000 --read-noise 3000"
    noise = (render(options, 50)["raw"] - 30000) / 3000
    assert_white(noise, 1)
    edges = [-np.inf, *np.arange(-4, 4.1, 0.25), np.inf]
    expected = np.diff(stats.norm.cdf(edges)) * noise.size
    assert stats.chisquare(np.histogram(noise, edges)[0], expected).pvalue > 1e-3


def test_references_turn_raw_frames_into_the_truth(render):
    files = render("--no-defects --blur 0", 10, "512x384")
    response = files["flat"] - files["dark"]
    assert files["dark"].std() == pytest.approx(120, rel=0.2)
    assert response.std() / response.mean() == pytest.approx(0.05, rel=0.2)

    gain = response / response.mean()
    error = (files["raw"] - files["dark"]) / gain - files["truth"]
    assert_white(error / np.sqrt(32 * files["truth"] + (6**2 + 1 / 12) / gain**2), 1)


def blurred(frames, sigma=0.7):
    return ndimage.gaussian_filter(frames, sigma, radius=int(np.ceil(4 * sigma)), axes=(-2, -1))


@pytest.mark.parametrize(("flags", "sigma"), [("", 0.7), ("--blur 2.2", 2.2)])
def test_the_scintillator_spreads_signal_and_quanta_alike(render, flags, sigma):
    panel = "--no-defects --offset-spread 0 --gain-spread 0 --read-noise 0"
    sharp, soft = render(f"{panel} --blur 0"), render(f"{panel} {flags}")
    assert np.abs(soft["raw"] - blurred(sharp["raw"], sigma)).max() < 0.51
    assert np.allclose(soft["truth"], blurred(sharp["truth"], sigma), rtol=1e-5)


def transfer(frequencies):
    """W of the reference, for the default blur."""
    weights = filters.windows.gaussian(7, 0.7)
    return np.cos(2 * np.pi * np.outer(frequencies, range(-3, 4))) @ weights / weights.sum()


def test_the_noise_power_spectrum_is_as_stated(render):
    raw = render("--no-defects --gain-spread 0 --scene flat --dose 20", 41, "72x72")["raw"]
    taper = np.outer(*[filters.windows.hann(64)] * 2)
    noise = np.diff(raw[:, 4:-4, 4:-4], axis=0) * taper
    power = np.mean(np.abs(np.fft.fft2(noise)) ** 2, axis=0) / (2 * np.sum(taper**2))
    line = transfer(np.fft.fftfreq(64)) ** 2
    ratio = power / (32**2 * 20 * np.outer(line, line) + 6**2 + 1 / 12)
    assert ratio.reshape(4, 16, 4, 16).mean(axis=(1, 3)) == pytest.approx(np.ones((4, 4)), abs=0.1)


@pytest.mark.parametrize("degrees", [2.5, -30, 94])
def test_the_edge_has_the_stated_mtf(render, degrees):
    truth = render(f"--scene edge --edge-angle {degrees}", 1, "96x96")["truth"][0, 8:-8, 8:-8]
    y, x = np.indices(truth.shape) - 39.5
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    distance = (x * cos + y * sin).ravel()
    order = np.argsort(distance)
    spread, distance = truth.ravel()[order] / (500 * 32), distance[order]
    assert spread[[0, -1]] == pytest.approx([0.01, 1])

    f = np.array([0.1, 0.247, 0.4, 0.5])
    mtf = np.cos(np.pi * np.outer(f, distance[1:] + distance[:-1])) @ np.diff(spread) / 0.99
    stated = np.sinc(f * cos) * transfer(f * cos) * np.sinc(f * sin) * transfer(f * sin)
    assert mtf == pytest.approx(stated, abs=0.003)
    assert mtf[1] == pytest.approx(0.5, abs=0.005)


def test_the_table_carries_body_and_wire_there_and_back(render):
    truth = render("--blur 0 --motion 0 --wire-speed 0 --pan 8,-6", 18)["truth"]
    for frame, steps in zip(
        truth, [0, 1, 2, 3, 4, *range(3, -5, -1), -3, -2, -1, 0, 1], strict=True
    ):
        moved = ndimage.shift(truth[0], (-6 * steps, 8 * steps), order=0, cval=np.nan)
        assert np.nanmax(np.abs(frame / moved - 1)) < 1e-3


def test_a_scan_reconstructs_to_the_stated_phantom(sim, listen):
    source, address = listen(zmq.PULL)
    scan = "--scene tomo --darks 2 --flats 3 --projections 90 --tell-beam"
    sim(f"{PERFECT_PANEL} {scan} --dose 1500 --size 96x40 --rate 0 --input {address}")
    headers, frames = zip(*take_series(source)[0], strict=True)
    keys, angles = (
        np.array([h["meta"][key] for h in headers]) for key in ("image_key", "angle_deg")
    )
    assert keys.tolist() == [2] * 2 + [1] * 3 + [0] * 90
    assert angles.tolist() == [0] * 5 + list(range(0, 180, 2))
    assert [header["beam"] for header in headers] == list(keys != 2)

    dark, flat = (np.mean(np.array(frames)[keys == key]) for key in (2, 1))
    paths = -np.log((np.array(frames)[keys == 0] - dark) / (flat - dark))
    k = np.arange(-95, 96)
    ramp = np.where(k == 0, 0.25, -(k % 2) / (np.pi * np.maximum(abs(k), 1)) ** 2)
    ramp = ndimage.gaussian_filter1d(ramp, 1.5)

    def attenuation(x, z, rows):
        filtered = filters.convolve(paths[:, rows].mean(axis=1), ramp[None], "same")
        places = 47.5 + 48 * (
            x * np.cos(np.radians(angles[5:])) + z * np.sin(np.radians(angles[5:]))
        )
        return 48 * np.pi * ndimage.map_coordinates(filtered, [range(90), places], order=1).mean()

    parts = {(0, 0): 0.6, (0.4, 0): 1.8, (0, 0.45): 0, (-0.35, -0.25): 0.72, (0.15, -0.45): 0.6}
    found = {place: attenuation(*place, slice(20, 40)) for place in parts}
    assert found == pytest.approx(parts, abs=0.03)
    assert attenuation(0.15, -0.45, slice(7, 13)) == pytest.approx(1.2, abs=0.1)


def test_seeds(render):
    first, again, other = render("", 2), render("", 2), render("--seed 2", 2)
    assert np.array_equal(first["raw"], again["raw"])
    assert (first["raw"] == other["raw"]).mean() < 0.05
    assert all(np.array_equal(first[key], other[key]) for key in ("truth", "flat", "list"))
    panel = render("--panel-seed 2")
    assert not any(np.array_equal(first[key], panel[key]) for key in ("dark", "flat", "list"))


def test_defects_are_as_listed_and_behave_as_their_class(render):
    planted = "--dead 11 --over 12 --under 13 --noisy 14 --half-columns 3 --cluster 40"
    files, dark = render(f"--scene flat {planted}", 8), render(f"--scene dark {planted}", 60)
    classes = files["defect-classes"]
    assert [(classes == kind).sum() for kind in (DEAD, OVER, UNDER, NOISY)] == [11, 12, 13, 14]
    assert np.array_equal(np.loadtxt(files["list"].splitlines()), np.argwhere(classes)[:, ::-1])
    assert (classes == CLUSTER).sum() == 40
    assert ndimage.label(classes == CLUSTER)[1] == 1
    lines = np.isin(classes, (HALF_COLUMN, CLUSTER)).reshape(2, 64, 160)
    assert lines.all(axis=1).sum() == 3

    response = files["raw"].mean(axis=0) - files["dark"]
    response /= ndimage.median_filter(response, 21)
    deviation = dark["raw"].std(axis=0)
    assert np.array_equal(response < 0.05, np.isin(classes, (DEAD, HALF_COLUMN, CLUSTER)))
    assert np.array_equal(response > 1.3, classes == OVER)
    assert np.array_equal((response > 0.05) & (response < 0.6), classes == UNDER)
    assert np.array_equal(deviation > 6 * np.median(deviation), classes == NOISY)


def test_wire_has_its_width_depth_and_speed(render):
    options = "--blur 0 --scene flat --wire-width 3 --wire-depth 0.25 --wire-speed 2.5"
    shadow = 1 - render(options, 40, "100x400")["truth"][:, 50:] / (500 * 32)
    assert shadow.max() == pytest.approx(0.25)
    assert shadow.sum(axis=2) == pytest.approx(3 * 0.25, rel=0.01)
    place = (shadow * np.arange(100)).sum(axis=(1, 2)) / shadow.sum(axis=(1, 2))
    assert np.diff(place) == pytest.approx([2.5] * 16 + [-2.5] * 16 + [2.5] * 7, abs=0.01)


def test_phantom_moves_unless_told(render):
    moving = render("--wire-depth 0", 2)["truth"]
    still = render("--motion 0 --wire-speed 0", 2)["truth"]
    assert (moving[0] != moving[1]).mean() > 0.5
    assert np.array_equal(still[0], still[1])


def test_lag_is_the_sum_of_its_exponentials(render):
    options = f"{PERFECT_PANEL} --scene flat --read-noise 0 --beam-off-after 9"
    clean, lagging = render(options, 20), render(f"{options} --lag 0.7,0.05 --lag 0.1,0.01", 20)
    assert clean["truth"].any(axis=(1, 2)).tolist() == [True] * 10 + [False] * 10
    k = np.arange(20)
    response = (k == 0) + 0.05 * np.exp(-0.7 * k) + 0.01 * np.exp(-0.1 * k)
    expected = filters.lfilter(response, 1, clean["raw"] - 1000, axis=0)
    assert np.abs(lagging["raw"] - 1000 - expected).max() < 0.51


def test_pulses_and_the_pedal_leave_only_afterglow(render):
    options = f"{PERFECT_PANEL} --read-noise 0 --pulse-every 2 --pedal 3,8 --pedal 12,13"
    files, steady = render(options, 16), render(PERFECT_PANEL, 16)
    lit = np.isin(np.arange(16), (0, 2, 8, 10, 14))
    assert np.array_equal(files["truth"], steady["truth"] * lit[:, None, None])
    assert (files["raw"][~lit] == 1000).all()

    glowing = render(f"{options} --lag 0.5,0.04", 16)["raw"] - 1000
    expected = filters.lfilter([0.04], [1, -np.exp(-0.5)], files["raw"] - 1000, axis=0)
    assert np.abs(glowing - expected)[~lit].max() < 0.51


def test_collimator_shades_the_border_and_not_the_references(render):
    files, whole = render("--blur 0 --collimator 0.25 --blade-leak 0.03"), render("--blur 0")
    passed = np.full((128, 160), 0.03)
    passed[48:80, 60:100] = 1
    assert files["truth"][0] == pytest.approx(whole["truth"][0] * passed)
    assert np.array_equal(files["flat"], whole["flat"])


def test_nonlinearity_is_quadratic_with_the_given_spread(render):
    bends = []
    for dose in 400, 1200:
        files = render(f"{PERFECT_PANEL} --scene flat --nonlinearity 0.05 --dose {dose}")
        level = dose * 32
        bends.append(((files["flat"] - 1000) / level - 1) * 65535 / level)
        assert (files["raw"] - files["flat"]).std() == pytest.approx(32 * dose**0.5, rel=0.03)
    assert bends[0].std() == pytest.approx(0.05, rel=0.03)
    assert np.abs(bends[0] - bends[1]).max() < 1e-4


@pytest.mark.parametrize("size", ["1x1", "700x2", "3x301"])
def test_any_size(render, size):
    width, height = map(int, size.split("x"))
    assert render("--motion 4 --pan -7,3 --blur 3", 8, size)["raw"].shape == (8, height, width)


def test_sends_what_it_would_write(sim, render, listen):
    expected = render("", 3)["raw"]
    (first, one), (second, two) = listen(zmq.PULL), listen(zmq.PULL)
    sim(f"--size 160x128 --input {one} --input={two} --frames 7 --loop 3 --rate 500 --series s")
    for lane, source in enumerate((first, second)):
        frames, end = take_series(source)
        assert [header["frame"] for header, _ in frames] == list(range(lane, 7, 2))
        assert all(np.array_equal(p, expected[h["frame"] % 3]) for h, p in frames)
        assert end == {"event": "end", "series": "s", "frames": 7}


@pytest.mark.parametrize(
    ("options", "beams"),
    [
        ("", [None] * 5),
        ("--tell-beam", [True, False, False, False, True]),
        ("--tell-beam --loop 3", [True, False, False, True, False]),
        ("--tell-beam --scene dark", [False] * 5),
    ],
)
def test_headers_tell_the_beam_if_asked(sim, listen, options, beams):
    source, address = listen(zmq.PULL)
    sim(f"--size 8x8 --input {address} --frames 5 --rate 0 --pulse-every 2 --pedal 2,3 {options}")
    assert [header.get("beam") for header, _ in take_series(source)[0]] == beams


@pytest.mark.parametrize("loop", ["", "--loop 3"])
def test_modes_take_turns_with_their_own_panels(sim, listen, tmp_path, loop):
    source, address = listen(zmq.PULL)
    modes = "--mode a,dose=100 --mode b,pulse-every=99 --mode 2x2,bin=2,frames=2"
    where = f"--input {address} --write-references {tmp_path}"
    sim(f"--size 64x48 --scene flat --dose 400 {modes} {where} --frames 6 --rate 0 {loop}")
    frames = take_series(source)[0]
    names = ["a", "b", "2x2", *(["2x2"] if not loop else []), "a", "b", "2x2"][:6]
    assert [(header["frame"], header["mode"]) for header, _ in frames] == list(enumerate(names))

    def read(name, file):
        return tifffile.imread(tmp_path / name / f"{file}.tif")

    for header, pixels in frames:
        name = header["mode"]
        good = read(name, "defect-classes") == 0
        assert pixels.shape == ((24, 32) if name == "2x2" else (48, 64))
        signal_counts = (pixels - read(name, "dark"))[good]
        assert signal_counts.mean() == pytest.approx(
            {"a": 3200, "b": 0, "2x2": 12800}[name], rel=0.02, abs=1
        )
        assert name != "b" or signal_counts.std() < 7
    assert np.array_equal(read("a", "defect-classes"), read("b", "defect-classes"))
    assert (read("a", "dark") - read("b", "dark")).std() > 50


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--mode ../a", "a name"),
        ("--mode a,bin=1.5", "whole number from 1 to 16"),
        ("--mode a,binning=2", "'binning', expected"),
        ("--mode a --mode b --regulation tcp://127.0.0.1:1", "one --mode"),
    ],
)
def test_a_wrong_mode_is_refused(sim, options, cause):
    assert cause in sim(options, status=2).stderr


def test_signal_ends_the_series(program, render, ring):
    expected = render("", 6)["raw"]
    command = [program("fluorod-sim"), "--size=160x128", "--rate=200", "--input", ring.endpoint]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        peer = ring.accept()
        assert all(np.array_equal(peer.take()[1], pixels) for pixels in expected)
        process.send_signal(signal.SIGINT)
        count = 6
        while "event" not in (header := peer.take()[0]):
            count += 1
        assert header == {"event": "end", "frames": count}
        assert process.communicate()[0].startswith(f"sent {count} frame(s)")
    assert process.returncode == 0


def test_losses_fail_the_run(sim, listen, sockets):
    source, address = listen(zmq.PULL)
    server, control = listen(zmq.REP)
    with answering(server, accountant(source, dropped=1)):
        done = sim(f"--size 8x8 --frames 3 --series s --input {address} --control {control}", 1)
    assert "1 dropped" in done.stderr
    done = sim(f"--size 8x8 --rate 0 --timeout 0.1 --input ipc://{sockets}/none", 1)
    assert "took nothing" in done.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--size 100", "--size: the value is '100', expected WIDTHxHEIGHT"),
        ("--dose -1", "expected a number from 0"),
        ("--scene cat", "phantom, flat, dark, edge or tomo"),
        ("--pan 3", "expected X,Y"),
        ("--blur 4", "from 0 to 3"),
        ("--lag 0.1", "expected A,B"),
        ("--lag=1,0 " * 5, "at most 4"),
        ("--pedal 9,4", "DOWN the later one"),
        ("--pulse-every 0", "expected a whole number from 1"),
        ("--size 4x4 --dead 9", "more than half"),
        ("--write-frames /none", "needs --frames"),
        ("--input 5555", "expected tcp://"),
        ("--frames", "needs its N"),
        ("--frame 3", "unknown option '--frame'"),
    ],
)
def test_wrong_usage(sim, options, words):
    assert words in sim(options, 2).stderr
