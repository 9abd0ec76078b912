"""Darks, flats and defects from the running stream."""

import io
import itertools
import os
import re
import signal
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from e2e.calibrating import Panel, await_calibrating, calibrate, ctl, ctl_json, launch_ctl
from e2e.compare import assert_agrees
from e2e.rig import DTYPES, meanwhile, noise, numbered
from e2e.web import HTTP, Web
from fluorod import ControlError
from harness import wait_until
from harness.daemon import PATIENCE_S
from reference import Calibration, Chain

pytestmark = pytest.mark.gpu

CLEAN = "offset | gain | defect"
DEAD, OVER, UNDER, NOISY, LISTED, MASKED = range(1, 7)


@pytest.fixture
def panel(rng):
    return Panel(rng)


def arrays(rig):
    """The references in use."""
    rig.control.save_set("seen", force=True)
    return np.load(io.BytesIO(rig.control.export_set("seen")))


def bring_up(rig, panel, count=16):
    calibrate(rig, "dark", panel.frames(0, count))
    return calibrate(rig, "flat", panel.frames(5000, count))


@pytest.mark.parametrize("dtype", DTYPES)
def test_mean_and_variance_are_numpys(rig, rng, dtype):
    for shape in ((1, 1), (5, 1), (33, 129)):
        rig.configure("median size=3 | crop roi=0,0,1,1")
        frames = noise(rng, (9, *shape), dtype)
        calibrate(rig, "dark", frames, force=True)
        taken = arrays(rig)
        assert_array_equal(taken["dark"], frames.mean(0, np.float64).astype(np.float32))
        assert_allclose(taken["dark_variance"], frames.var(0, np.float64, ddof=1), rtol=1e-6)


@pytest.mark.parametrize("mode", ["serial", "frames", "bands", "mapped"])
def test_every_mode_sums_whole_frames(connect, rng, mode):
    rig, frames = connect("--mode", mode), rng.integers(90, 110, (6, 300, 200), np.uint16)
    calibrate(rig, "dark", frames)
    assert_array_equal(arrays(rig)["dark"], frames.mean(0).astype(np.float32))


def test_exactly_the_next_frames_are_taken(rig):
    rig.through(numbered(1000))
    with meanwhile(rig.control.calibrate, "dark", 3) as request:
        assert await_calibrating(rig.control) == {"reference": "dark", "frames": 3, "taken": 0}
        rig.process([numbered(10), numbered(10)])
        wait_until(lambda: rig.control.status()["calibrating"]["taken"] == 2)
        rig.process([numbered(13), *[numbered(900)] * 9])
    assert request.result()["calibration"]["dark"] == {"frames": 3, "mean": 11}
    assert rig.control.status()["calibrating"] is None


def test_the_report_the_noise_model_and_the_correction(rig, panel):
    rig.configure(CLEAN)
    darks, flats = panel.frames(0, 32), panel.frames(5000, 32)
    dark, flat = calibrate(rig, "dark", darks), calibrate(rig, "flat", flats)
    response = flats.mean(0) - darks.mean(0)
    for report, frames in ((dark, darks), (flat, flats)):
        assert report["level"] == pytest.approx(frames.mean())
        assert report["noise"] == pytest.approx(frames.var(0, ddof=1).mean() ** 0.5, 1e-3)
    assert dark["pattern"] == pytest.approx(darks.mean(0).std())
    assert flat["signal"] == pytest.approx(response.mean())
    assert flat["uniformity"] == pytest.approx(1 - response.std() / response.mean())
    assert flat["calibration"]["noise_model"] == pytest.approx({"gain": 4, "read_noise": 3}, 0.02)

    (pixels,) = panel.frames(2000, 1)
    chain = Chain(CLEAN, Calibration(darks.mean(0), flats.mean(0)), "float32")
    assert_agrees(rig.through(pixels), chain(pixels))


def test_a_flickering_beam_is_not_taken_for_noise(rig, panel):
    calibrate(rig, "dark", panel.frames(0, 32))
    photons = panel.rng.normal(5000, 100, 32)
    report = calibrate(rig, "flat", panel.frames(photons, 32))
    assert report["flicker"] == pytest.approx(4 * photons.std(ddof=1), 0.05)
    assert report["calibration"]["noise_model"]["gain"] == pytest.approx(4, 0.05)


@pytest.mark.parametrize(
    ("reference", "photons", "calibrated", "cause"),
    [
        ("dark", 5000, False, "dark is lit"),
        ("dark", 500, True, "dark is lit"),
        ("dark", 20000, True, "dark is lit and saturated"),
        ("dark", [0] * 14 + [5000] * 2, False, "beam came or went"),
        ("flat", 20000, False, "flat is saturated"),
        ("flat", 15900, True, "flat is saturated"),
        ("flat", 0, False, "flat is unlit"),
        ("flat", 0, True, "flat is unlit"),
        ("flat", [5000] * 14 + [0] * 2, True, "beam came or went"),
    ],
)
def test_wrong_frames_are_refused_unless_forced(rig, panel, reference, photons, calibrated, cause):
    if calibrated:
        bring_up(rig, panel)
    before, frames = rig.control.status(), panel.frames(photons)
    with pytest.raises(ControlError, match=f"{cause}.*--force") as refusal:
        calibrate(rig, reference, frames)
    assert not refusal.value.usage
    after = rig.control.status()
    assert all(after[key] == before[key] for key in ("generation", "calibration", "calibrating"))

    forced = calibrate(rig, reference, frames, force=True)
    assert cause in forced["warnings"][0]
    assert forced["calibration"][reference]["mean"] == pytest.approx(frames.mean())


def test_saturation_is_that_of_the_detector(connect, panel):
    rig = connect("--saturation", 16383)
    with pytest.raises(ControlError, match="saturated"):
        calibrate(rig, "flat", panel.frames(5000).clip(0, 16383))


def test_a_drifted_dark_and_a_counters_zeros_are_taken(rig, panel, rng):
    bring_up(rig, panel)
    panel.offset += 150
    assert "warnings" not in calibrate(rig, "dark", panel.frames(0))

    rig.control.unload("all")
    calibrate(rig, "dark", np.zeros((8, 50, 50), np.uint32))
    report = calibrate(rig, "flat", rng.poisson(40, (32, 50, 50)).astype(np.uint32))
    assert report["calibration"]["noise_model"] == pytest.approx({"gain": 1, "read_noise": 0}, 0.03)
    assert rig.control.find_defects()["defects"] == 0


def test_a_refresh_blends_into_the_dark(rig, panel):
    with pytest.raises(ControlError, match="no dark"):
        calibrate(rig, "dark", panel.frames(0), refresh=True)
    old = panel.frames(0)
    calibrate(rig, "dark", old)
    panel.offset += 20
    new = panel.frames(0, 8)
    calibrate(rig, "dark", new, refresh=True)
    expected = old.mean(0)
    for _ in new:
        expected += (new.mean(0) - expected) / 32
    assert_allclose(arrays(rig)["dark"], expected, rtol=1e-6)
    with pytest.raises(ControlError, match="lit"):
        calibrate(rig, "dark", panel.frames(500), refresh=True)


def test_markers_and_the_mask_stay_out_of_a_calibration(connect, panel):
    rig = connect("--invalid", "ones", "--output-type", "float32", chain=CLEAN)
    mask = np.zeros(panel.shape, bool)
    mask[:10] = True
    rig.control.load("mask", mask)
    for reference, photons in (("dark", 0), ("flat", 5000)):
        frames = panel.frames(photons, dtype=np.uint32)
        frames[:, :10] = 2**31
        frames[:, :, 30:36] = frames[::2, 20, 20] = 2**32 - 1
        report = calibrate(rig, reference, frames)
        mean = np.ma.masked_equal(frames, 2**32 - 1).mean(0)
        assert_allclose(arrays(rig)[reference], mean.filled(np.nan), rtol=1e-6)
        assert report["level"] == pytest.approx(mean[10:].mean())

    assert rig.control.find_defects()["defects"] == 0
    result = rig.through(frames[1]).pixels
    assert_array_equal(result == 0, mask)
    assert_array_equal(result == -1, mean.mask & ~mask)
    assert result[result > 0].mean() == pytest.approx(report["signal"], 1e-3)


@pytest.mark.parametrize(
    ("members", "named"),
    [
        ({"reference": "gain"}, "dark, flat, defects"),
        ({"reference": "dark", "frames": 0}, "frames"),
        ({"reference": "dark", "frames": 2.5}, "whole"),
        ({"reference": "dark", "frames": 10**7}, "1000000"),
        ({"reference": "dark", "add": True}, "added"),
        ({"reference": "flat", "refresh": True}, "only a dark"),
        ({"reference": "defects", "over": 0.5}, "over"),
    ],
)
def test_a_wrong_request_is_refused_at_once(rig, members, named):
    with pytest.raises(ControlError, match=named) as refusal:
        rig.control.request("calibrate", **members)
    assert refusal.value.usage


def test_a_calibration_that_cannot_end_says_why(rig):
    with pytest.raises(ControlError, match=r"0 of 5 frames: no frame came for 0\.05 s"):
        rig.control.calibrate("dark", 5, timeout=0.05)
    with pytest.raises(ControlError, match=r"changed from 6 x 4.* to 7 x 5"):
        calibrate(rig, "dark", [numbered(1), numbered(1, (5, 7)), numbered(1)])

    rig.control.load("dark", numbered(1))
    with launch_ctl(rig.daemon, "calibrate", "dark", stderr=subprocess.PIPE) as program:
        await_calibrating(rig.control)
        rig.sender.send(numbered(1, (5, 7)))
        assert re.search("7 x 5.*6 x 4.*unload", program.communicate(timeout=PATIENCE_S)[1])
    assert calibrate(rig, "dark", [numbered(3)])["calibration"]["dark"]["mean"] == 3


def test_ctl_draws_a_bar_on_a_terminal_and_reports(rig, stack):
    screen, terminal = os.openpty()
    stack.callback(os.close, screen)
    stack.callback(os.close, terminal)
    streams = {"stdout": subprocess.PIPE, "stderr": terminal}
    with launch_ctl(rig.daemon, "calibrate", "dark", "--frames", 4, **streams) as program:
        await_calibrating(rig.control)
        rig.process([numbered(77)])
        shown = b""
        while b"] 1 of 4 frames" not in shown:
            shown += os.read(screen, 1000)
        assert b"[##########    " in shown
        assert "dark: 1 of 4 frames" in ctl(rig.daemon, "status")
        rig.process([numbered(77)] * 3)
        report = program.communicate(timeout=PATIENCE_S)[0]
    assert program.returncode == 0
    assert all(word in report for word in ("level", "77 counts", "noise", "uniformity"))


@pytest.mark.parametrize("way", ["interrupt", "cancel", "stop"])
def test_a_calibration_can_be_given_up(start, way):
    daemon = start()
    with launch_ctl(daemon, "calibrate", "flat", stderr=subprocess.PIPE) as program:
        await_calibrating(daemon.control)
        assert "in progress" in ctl(daemon, "calibrate", "dark", exit_status=1)
        {
            "interrupt": lambda: program.send_signal(signal.SIGINT),
            "cancel": lambda: ctl(daemon, "cancel"),
            "stop": daemon.stop,
        }[way]()
        assert "given up after 0 of 64 frames" in program.communicate(timeout=PATIENCE_S)[1]
    assert program.returncode == 1
    assert way == "stop" or daemon.control.status()["calibrating"] is None


def test_swaps_at_full_rate_lose_no_frame_and_mix_none(rig):
    shape, swaps = (200, 300), []
    darks = {rig.control.chain("offset")["generation"]: 0}
    before = rig.daemon.counts()

    def stream():
        seen = set()
        while len(swaps) < 12:
            for result in rig.process([numbered(1000, shape)] * 50):
                seen.add((result.header["generation"], result.pixels.min(), result.pixels.max()))
        return seen

    with meanwhile(stream) as streaming:
        try:
            for step in range(4):
                swaps.append(rig.control.calibrate("dark", 20, force=True))
                swaps.append(rig.control.load("dark", numbered(step + 1, shape)))
                rig.control.save_set(f"swap-{step}", force=True)
                swaps.append(rig.control.use_set("swap-0"))
        finally:
            darks |= {each["generation"]: each["calibration"]["dark"]["mean"] for each in swaps}
            swaps.extend([None] * 12)

    assert len(streaming.result()) > 4
    assert all(low == high == 1000 - darks[which] for which, low, high in streaming.result())
    after = rig.daemon.counts()
    assert all(after[key] == before[key] for key in ("dropped", "rejected", "missing"))


def damage(panel):
    """Returns the classes that are then to be found."""
    classes = np.zeros(panel.shape, np.uint8)
    classes[100:, 20] = classes[:100, 21] = classes[:, 250] = classes[7, 40:90] = DEAD
    classes[120:180, 100:170] = classes[0, 0] = DEAD
    classes[30, 30] = classes[31, 31] = classes[50, 299] = OVER
    classes[40:75, 160:195] = classes[199, 60] = UNDER
    classes[90, 90:93] = NOISY
    panel.response *= np.choose(classes, [1, 0, 1.6, 0.4, 1])
    panel.read_noise[classes == NOISY] = 50
    return classes


def test_defects_are_classed_counted_and_repaired(rig, rng):
    panel = Panel(rng, (200, 300))
    panel.response *= np.linspace(0.75, 1.25, 300)  # a heel effect, which is no defect
    classes = damage(panel)
    bring_up(rig, panel)
    report = rig.control.find_defects()
    assert_array_equal(report["map"], classes)
    assert list(report["classes"].values()) == list(np.bincount(classes.flat, minlength=7)[1:])
    layout = ("defects", "columns", "rows", "clusters", "largest_cluster", "isolated")
    assert [report[key] for key in layout] == [np.count_nonzero(classes), 3, 1, 4, 4200, 3]

    taken, (pixels,) = arrays(rig), panel.frames(2000, 1)
    calibration = Calibration(taken["dark"], taken["flat"], defects=classes)
    for text in (CLEAN, CLEAN + " method=median"):
        rig.control.chain(text)
        assert_agrees(rig.through(pixels), Chain(text, calibration, "float32")(pixels))


def test_thresholds_the_mask_and_known_defects(rig, panel):
    panel.response[5, 5:8], panel.read_noise[9, 9] = [0.7, 1.2, 0], 14
    mask = np.zeros(panel.shape, bool)
    mask[:, 30:] = True
    panel.response[mask] = 0
    rig.control.load("mask", mask)
    bring_up(rig, panel, 32)

    def found(**options):
        classes = rig.control.find_defects(**options)["map"]
        assert_array_equal(classes == MASKED, mask)
        return {(y, x): classes[y, x] for y, x in np.argwhere((classes > 0) & ~mask)}

    strict = found(under=0.8, over=1.15, noisy=3)
    assert strict == {(5, 5): UNDER, (5, 6): OVER, (5, 7): DEAD, (9, 9): NOISY}
    assert found(add=True) == dict.fromkeys(strict, LISTED) | {(5, 7): DEAD}
    assert rig.control.find_defects()["warnings"][0].startswith("3 of the earlier defects")
    assert found() == {(5, 7): DEAD}
    assert "warnings" not in rig.control.find_defects()


@pytest.mark.parametrize("reference", ["defects", "mask"])
@pytest.mark.parametrize("forms", [*itertools.product(["map", "list"], repeat=2)], ids="+".join)
def test_defects_and_masks_are_added_to(rig, rng, reference, forms):
    def add(form, pixels):
        if form == "map":
            return rig.control.load(reference, pixels, add=True)
        return rig.control.load_list(reference, np.argwhere(pixels.T), add=True)

    rig.control.chain("defect fill=-1")
    parts, pixels = rng.random((2, 20, 30)) < 0.2, noise(rng, (20, 30))
    for form, part in zip(forms, parts, strict=True):
        add(form, part)
    chain = Chain("defect fill=-1", Calibration(**{reference: parts.any(0)}), "float32")
    assert_agrees(rig.through(pixels), chain(pixels))

    rig.control.load("dark", numbered(0, (20, 30)))
    for form, cause in {"map": "31 x 21.* 30 x 20|30 x 20.* 31 x 21", "list": "x 30, y 20"}.items():
        with pytest.raises(ControlError, match=cause):
            add(form, np.pad([[True]], ((20, 0), (30, 0))))
    assert_agrees(rig.through(pixels), chain(pixels))


def test_loaded_defects_outlast_a_search_unless_it_is_forced(connect, panel, tmp_path):
    def listed():
        return {(x, y) for y, x in np.argwhere(arrays(rig)["defects"])}

    rig = connect(state_dir=tmp_path)
    panel.response[5, 5:7] = 0, 0.7
    bring_up(rig, panel)
    rig.control.load_list("defects", [[1, 2], [60, 40]])
    rig.control.load_list("mask", [[60, 40]])
    report = rig.control.find_defects(under=0.8)
    assert (report["defects"], report["map"][2, 1]) == (3, LISTED)
    assert "warnings" not in report
    rig.control.load_list("defects", [[3, 4]], add=True)
    rig.daemon.stop()

    rig = connect(state_dir=tmp_path)
    rig.control.find_defects()
    assert listed() == {(1, 2), (60, 40), (3, 4), (5, 5)}
    assert rig.control.find_defects(force=True)["warnings"][0].startswith("3 of the earlier")
    assert listed() == {(5, 5)}


def test_defects_need_evidence(rig, panel):
    with pytest.raises(ControlError, match="calibrate those first"):
        rig.control.find_defects()
    calibrate(rig, "dark", panel.frames(0))
    assert "no flat" in rig.control.find_defects()["warnings"][0]
    rig.control.load("flat", panel.frames(0), force=True)
    with pytest.raises(ControlError, match="most pixels"):
        rig.control.find_defects()


def test_ctl_reports_defects_and_draws_them(rig, rng, tmp_path):
    imread = pytest.importorskip("matplotlib.image").imread
    panel = Panel(rng, (200, 300))
    classes = damage(panel)
    bring_up(rig, panel, 8)
    report = ctl(rig.daemon, "calibrate", "defects", "--picture", tmp_path / "map.png")
    assert ["over-responding", "3"] in [line.split() for line in report.splitlines()]
    colours = [(0, 0, 0), (255, 255, 255), (255, 64, 64), (64, 160, 255), (255, 224, 0)]
    assert_allclose(imread(tmp_path / "map.png") * 255, np.array(colours)[classes], atol=0.01)
    ctl(rig.daemon, "calibrate", "defects", "--picture", tmp_path / "map.TIFF")
    assert_array_equal(imread(tmp_path / "map.TIFF"), classes)
    assert ctl_json(rig.daemon, "calibrate", "defects", "--over", 3)["classes"]["over"] == 0
    assert "--frames" in ctl(rig.daemon, "calibrate", "defects", "--frames", 3, exit_status=2)


def test_gaps_that_only_a_flat_has_marked_are_no_defects(connect, rng):
    rig = connect("--invalid", "ones")
    frames = rng.poisson(500, (4, 48, 64)).astype(np.uint32)
    frames[:, :, 20:32], frames[:, 5, 5] = 2**32 - 1, 0
    calibrate(rig, "flat", list(frames))
    found = rig.control.find_defects()
    assert (found["defects"], found["classes"]["masked"]) == (1, 48 * 12)


def test_samples_without_data_are_left_out_one_by_one(connect, panel):
    rig = connect("--invalid", 7)
    frames = panel.frames(0, dtype=np.float32)
    holes = panel.rng.random(frames.shape) < 0.2
    holes[3], holes[:, 9, :36], holes[1:, 0, 0], holes[0, 0, 0] = True, True, True, False
    kept = np.ma.array(frames.astype(float), mask=holes)
    frames[holes] = panel.rng.choice([7, np.nan, np.inf, -np.inf], holes.sum())

    report, taken = calibrate(rig, "dark", frames), arrays(rig)
    assert_allclose(taken["dark"], kept.mean(0).filled(np.nan), rtol=1e-6)
    assert_allclose(taken["dark_variance"], kept.var(0, ddof=1).filled(np.nan), rtol=1e-5)
    assert report["no_data"] == pytest.approx(36 / frames[0].size)
    assert report["noise"] == pytest.approx(3, 0.03)


def test_an_overflow_is_no_count_and_a_clipped_pixel_no_gain(rig, panel, rng):
    frames = rng.poisson(500, (8, *panel.shape)).astype(np.uint32)
    frames[2, 1, 1] = frames[:, 2, 2] = 2**32 - 1
    assert calibrate(rig, "flat", frames)["saturated"] == pytest.approx(2 / frames[0].size)
    assert arrays(rig)["flat"][1, 1] == pytest.approx(np.delete(frames[:, 1, 1], 2).mean())
    assert np.argwhere(rig.control.find_defects()["map"] == OVER).tolist() == [[2, 2]]

    # Twice the response, which the top of 14 bits cuts to a harmless 1.15.
    rig.configure(CLEAN)
    panel.response[7, 7] = 2
    calibrate(rig, "dark", panel.frames(0))
    calibrate(rig, "flat", panel.frames(3450).clip(0, 16383))
    assert rig.through(panel.frames(1000, 1)[0]).pixels[7, 7] == pytest.approx(4000, 0.05)
    assert np.argwhere(rig.control.find_defects()["map"] == OVER).tolist() == [[7, 7]]


def test_two_sources_are_not_averaged(rig):
    with launch_ctl(rig.daemon, "calibrate", "dark", stderr=subprocess.PIPE) as program:
        await_calibrating(rig.control)
        for source in "ab":
            rig.through(numbered(1), source=source)
        assert "several sources, 'a' and 'b'" in program.communicate(timeout=PATIENCE_S)[1]


def test_frames_that_tell_the_beam_are_taken_at_their_word(rig):
    def take(reference, beams, **options):
        with meanwhile(lambda: rig.control.calibrate(reference, 2, **options)) as request:
            await_calibrating(rig.control)
            for beam in beams:
                rig.through(numbered(5000 if beam else 100), beam=beam)
        return request.result()

    assert take("flat", [False, True, False, False, True])["level"] == 5000
    with pytest.raises(ControlError, match="no frame came with the beam on"):
        take("flat", [False] * 3, timeout=1)
    with pytest.raises(ControlError, match="says that the beam is on"):
        take("dark", [False, True])
    assert take("dark", [False, False])["level"] == 100


def test_a_marker_that_only_one_frame_declares_stays_out_of_a_dark(rig):
    padded = numbered(106)
    padded[2] = 65535
    with meanwhile(rig.control.calibrate, "dark", 3) as request:
        await_calibrating(rig.control)
        rig.through(numbered(100))
        rig.through(padded, invalid="ones")
        rig.through(numbered(100))
    assert_array_equal(arrays(rig)["dark"][:, 0], [102, 102, 100, 102])
    assert request.result()["saturated"] == 0


def test_uncalibrated_results_are_counted(connect):
    rig = connect(*HTTP, chain=CLEAN)
    for reference, level in ("dark", 10), ("flat", 5000):
        rig.through(numbered(100))
        rig.control.load(reference, numbered(level))
    assert rig.through(numbered(100)).header["calibrated"]
    assert rig.daemon.await_counts(processed=3)["frames"]["uncalibrated"] == 2
    assert b"\nfluorod_frames_uncalibrated_total 2\n" in Web(rig.daemon).ask("/metrics").body
    assert re.search(r"uncalibrated +2\n", ctl(rig.daemon, "status"))
