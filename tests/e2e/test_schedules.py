"""Whatever overlaps, the results are the same, and `timing` tells what did."""

import time

import numpy as np
import pytest

from e2e.compare import assert_identical, check_chain
from e2e.rig import BACKEND, Rig, detector, noise, numbered, start_daemon
from harness import wait_until
from reference import REFERENCE_CHAIN

pytestmark = pytest.mark.gpu

CHAINS = (
    "offset | gain",
    "offset | gain | defect | regulate k=100 | recursive weight=0.5",
    REFERENCE_CHAIN,
    "median size=5 border=zero | defect | gaussian sigma=3 border=renormalize",
)
# Bands and the CPU's threads divide the rows. Only a GPU needs width, for copies that take a while.
SHAPE = (1031, 523 if BACKEND == "cuda" else 43)
TIMES = ("upload_us", "compute_us", "download_us", "waiting_us", "latency_us")


@pytest.fixture(scope="module")
def workload():
    rng = np.random.default_rng(5)
    return [noise(rng, SHAPE) for _ in range(9)], detector(rng, SHAPE, 0.002)


@pytest.fixture(scope="module")
def serial_results(workload):
    """From the CPU back end, so that a GPU is held to that as well."""
    frames, calibration = workload
    flags = ("--mode", "serial", "--output-type", "float32")
    with start_daemon(*flags, backend="cpu") as daemon, Rig(daemon) as rig:
        results = {}
        for text in CHAINS:
            check_chain(rig, text, frames[:1], calibration)
            results[text] = rig.process(frames)
        return results


@pytest.mark.parametrize(
    ("mode", "slots"),
    [("serial", 4), ("frames", 1), ("frames", 2), ("bands", 4), ("mapped", 4), ("auto", 4)],
)
def test_a_mode_gives_the_same_bits(connect, workload, serial_results, mode, slots):
    frames, calibration = workload
    rig = connect("--mode", mode, "--slots", slots, "--output-type", "float32")
    for text in CHAINS:
        rig.configure(text, calibration)
        assert_identical(rig.process(frames), serial_results[text])
        one_at_a_time = [rig.through(pixels) for pixels in frames[:3]]
        assert_identical(one_at_a_time, serial_results[text][:3])
        rig.reset()

    status, timing = rig.control.status(), rig.control.timing()
    assert (status["backend"], status["mode"], status["slots"]) == (BACKEND, mode, slots)
    if BACKEND == "cpu":
        assert timing["overlap"] is None
    elif mode == "serial":
        assert timing["overlap"] == 0
    elif mode == "mapped":
        assert timing["modes"]["mapped"] > 0
    else:
        assert 0 <= timing["overlap"] <= 1
    assert timing["overlap"] or timing["note"]


@pytest.mark.parametrize("mode", ["serial", "frames", "bands", "mapped"])
def test_a_forced_mode_is_the_one_that_runs(connect, mode):
    rig = connect("--mode", mode, chain="median size=3")
    rig.process([numbered(1, (64, 64))] * 5)
    assert {name: count for name, count in rig.control.timing()["modes"].items() if count} == {
        mode: 5
    }


def test_timing_covers_the_frames_since_its_reset(connect, workload):
    frames, calibration = workload
    rig = connect("--mode", "frames", "--spin", "--threads", 3)
    rig.configure(REFERENCE_CHAIN, calibration)
    results = rig.process(frames)
    timing = wait_until(rig.control.timing, lambda reply: reply["frames"] == len(frames))
    assert sum(timing["modes"].values()) == len(frames)

    measured = TIMES if BACKEND == "cuda" else ("compute_us", "waiting_us", "latency_us")
    for name in measured:
        assert 0 <= timing[name]["p50"] <= timing[name]["p99"] <= timing[name]["max"], name
    own = [result.header["timing"] for result in results]
    assert all(each.keys() == set(TIMES) for each in own)
    computed = [each for each in own if each["compute_us"] is not None]
    assert all(0 < each["compute_us"] <= each["latency_us"] for each in computed)
    slowest = max(each["compute_us"] for each in computed)
    assert timing["compute_us"]["max"] == pytest.approx(slowest, rel=0.1)

    assert rig.control.timing(reset=True)["frames"] == len(frames)
    afresh = rig.control.timing()
    assert (afresh["frames"], afresh["latency_us"]) == (0, None)


def test_warming_up_for_a_steady_detector_leaves_no_trace(connect, rng):
    frames = [noise(rng, (64, 64)) for _ in range(16)]
    rig = connect(chain="regulate | recursive")
    hurried, paced, start = rig.process(frames), [], time.monotonic()
    for number, frame in enumerate(frames, 1):
        time.sleep(max(start + number / 25 - time.monotonic(), 0))
        paced.append(rig.through(frame))
    for one, other in zip(hurried, paced, strict=True):
        assert (one.pixels == other.pixels).all()
        assert one.header["stats"] == other.header["stats"]
    assert rig.daemon.await_counts(processed=32)["frames"]["received"] == 32
    assert rig.control.timing()["frames"] == 32


@pytest.mark.parametrize(("deadline_ms", "missed"), [(1, 2), (60000, 0)])
def test_missed_deadlines_are_counted(connect, deadline_ms, missed):
    # No device takes these 49-pixel medians in a millisecond.
    rig = connect("--deadline-ms", deadline_ms, chain=" | ".join(["median size=7"] * 12))
    rig.process([numbered(1, (2048, 2048) if BACKEND == "cuda" else (200, 200))] * 2)
    assert rig.daemon.await_counts(processed=2)["frames"]["deadline_missed"] == missed
