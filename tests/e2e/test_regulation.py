"""What is asked of the generator, and above all when nothing is."""

import time

import numpy as np
import pytest
import zmq

from e2e.imaging import (
    NEVER_STALE,
    check_against_serial_cpu,
    check_at_every_size,
    check_closely,
    ctl_flags,
)
from e2e.rig import Rig, run
from fluorod import ControlError, Regulation, Sender
from harness import private_endpoint, wait_until
from harness.daemon import PATIENCE_S
from quality import regulation as loop
from reference import Chain

pytestmark = pytest.mark.gpu

STEERS = f"regulate target=10000 {NEVER_STALE}"
CHAINS = [
    STEERS,
    f"{STEERS} central=0.6 gain=1 max_step=1.2 dead_band=0.2",
    f"{STEERS} circle=20.5,-3,25 statistic=percentile percentile=90",
    f"{STEERS} roi=1,1,100,20 central=1.3 statistic=kth k=40 beam_min=5000",
    f"{STEERS} lock=on",
    f"shutter central=0.8 | {STEERS} digital_gain=1.5 digital_weight=0.3 | median size=3",
    "regulate statistic=percentile percentile=0",
    "regulate statistic=percentile percentile=100 roi=5000,0,1,1",
]


def field(level, saturated=0):
    """Of 100 pixels, of which so many are saturated."""
    return np.where(np.arange(100).reshape(10, 10) < saturated, 65535, level).astype(np.uint16)


def verdict(message):
    return message["state"], pytest.approx(message["request"])


@pytest.fixture
def steered(start, stack):
    """Gives a daemon, and a function that returns its next request."""

    def started(*flags, chain=STEERS, transport="tcp,push", **options):
        endpoint = private_endpoint(transport, None)
        daemon = start("--regulation", endpoint, *flags, chain=chain, **options)
        requests = stack.enter_context(Regulation(endpoint))
        wait_until(daemon.control.status, lambda status: status["regulation"]["readers"])
        return daemon, lambda: requests.receive(PATIENCE_S)

    return started


@pytest.mark.parametrize("text", CHAINS)
def test_against_the_reference(rig, rng, text):
    check_at_every_size(rig, rng, text)


def test_every_way_of_running_gives_the_same_bits(connect, rng):
    check_against_serial_cpu(connect, rng, CHAINS)


@pytest.mark.parametrize(
    ("options", "pixels", "expected"),
    [
        ("", field(5000), ("ok", 2**0.2)),
        ("", field(20000), ("ok", 0.5**0.2)),
        ("", field(9750), ("ok", 1)),
        ("", field(9650), ("ok", (10000 / 9650) ** 0.2)),
        ("gain=1", field(1000), ("ok", 2)),
        ("gain=1 max_step=1.5", field(60000), ("ok", 1 / 1.5)),
        ("", field(499), ("no_beam", 1)),
        ("", field(0), ("no_beam", 1)),
        ("", np.full((4, 4), -30, np.int16), ("no_beam", 1)),
        ("", np.full((4, 4), np.nan, np.float32), ("empty_field", 1)),
        ("", field(0, saturated=3), ("no_beam", 1)),
        ("", field(0, saturated=30), ("saturated", 0.8)),
        ("statistic=kth", np.diag([3000] + [0] * 9).astype(np.uint16), ("no_beam", 1)),
        ("statistic=kth k=101", field(5000), ("empty_field", 1)),
        ("roi=10,0,5,5", field(5000), ("empty_field", 1)),
        ("", field(5000, saturated=2), ("ok", 2**0.2)),
        ("", field(5000, saturated=3), ("saturated", 1)),
        ("", field(20000, saturated=3), ("saturated", 0.5**0.2)),
        ("", field(5000, saturated=51), ("saturated", 0.8)),
        ("step_down=0.6", field(0, saturated=100), ("saturated", 0.6)),
        ("lock=on", field(5000), ("locked", 1)),
    ],
)
def test_the_control_law(rig, options, pixels, expected):
    (result,) = check_closely(rig, f"{STEERS} {options}", [pixels])
    assert verdict(result.header["stats"]) == expected


def test_a_closed_shutter_holds(rig):
    rig.control.chain(f"shutter roi=50,50,1,1 | {STEERS}")
    assert verdict(rig.through(field(5000)).header["stats"]) == ("empty_field", 1)


def test_digital_gain_steadies_the_picture_and_never_feeds_back(rig):
    frames = [field(level) for level in (5000, 5000, 100, 1000, 20000)]
    plain = check_closely(rig, STEERS, frames)
    steadied = check_closely(rig, f"{STEERS} digital_gain=4 digital_weight=1", frames)
    assert [each.pixels[0, 0] for each in steadied] == [10000, 10000, 200, 4000, 10000]
    for one, other in zip(plain, steadied, strict=True):
        assert one.header["stats"].items() < other.header["stats"].items()


def test_every_frame_has_a_message_that_agrees_with_its_result(steered, stack):
    daemon, next_request = steered()
    rig = stack.enter_context(Rig(daemon))
    for number, level in enumerate((5000, 0, 30000)):
        names = {"series": 'a "run"', "source": "left", "time_ns": 77 + number}
        result = rig.through(field(level), number, **names)
        message = next_request()
        assert message.items() >= {"frame": number, "seq": number, "target": 10000, **names}.items()
        for key in ("state", "request", "level", "count", "saturated"):
            assert message[key] == result.header["stats"][key]
        assert 0 < message["age_us"] < PATIENCE_S * 1e6

    assert "3 messages, the last ok" in run("fluorod-ctl", *ctl_flags(rig), "status").stdout
    rig.control.chain("regulate")
    rig.through(field(5000))
    assert verdict(next_request()) == ("no_target", 1)


def test_a_plain_subscriber_gets_one_small_part(connect, plain_socket):
    endpoint = private_endpoint("tcp", None)
    rig = connect("--regulation", endpoint, chain=STEERS)
    subscriber = plain_socket(zmq.SUB, endpoint, subscribe=b"")
    wait_until(lambda: rig.through(field(5000)) and subscriber.poll(20))
    (part,) = subscriber.recv_multipart()
    assert len(part) < 400
    assert b'"state":"ok"' in part


def test_requests_do_not_wait_for_a_reader_of_pictures(steered, stack):
    daemon, next_request = steered()
    sender = stack.enter_context(Sender(daemon.inputs))
    for number in range(4):
        sender.send(field(5000), number)
        assert next_request().items() >= {"frame": number, "state": "ok"}.items()
    assert daemon.counts()["processed"] == 0
    rig = stack.enter_context(Rig(daemon))
    assert [rig.receive().header["frame"] for _ in range(4)] == [0, 1, 2, 3]


@pytest.mark.parametrize("transport", ["ipc", "tcp"])
def test_frames_that_waited_in_the_socket_are_stale(steered, stack, transport):
    def stall():
        chain = "regulate target=10000 max_age_ms=100"
        daemon, next_request = steered(chain=chain, inputs=[transport])
        sender = stack.enter_context(Sender(daemon.inputs))
        for number in range(30):
            sender.send(field(5000), number)
        # Without a reader, the daemon runs out of buffers and leaves the rest where they are.
        daemon.await_counts(received=6)
        time.sleep(0.15)
        rig = stack.enter_context(Rig(daemon))
        results = [rig.receive().header["stats"] for _ in range(30)]
        messages = [next_request() for _ in range(30)]
        assert [each["state"] for each in results] == [each["state"] for each in messages]
        assert verdict(messages[5]) == ("stale", 1)
        return rig, messages[5:]

    # The daemon takes a queue that stays empty for 10 ms as having caught up, and a busy host can
    # keep libzmq from refilling it for that long.
    rig, waited = wait_until(stall, lambda seen: all(it["age_us"] > 150e3 for it in seen[1]))
    assert [verdict(each) for each in waited] == [("stale", 1)] * 25
    wait_until(lambda: rig.through(field(5000)).header["stats"]["state"] == "ok")


def test_a_gap_and_a_late_frame_hold(rig):
    rig.control.chain(STEERS)
    stats = [rig.through(field(5000), number).header["stats"] for number in (0, 1, 3, 2, 4, 0, 1)]
    assert [each["state"] for each in stats] == ["ok", "ok", "lost", "stale", "ok", "ok", "ok"]
    assert [each["request"] for each in stats[2:4]] == [1, 1]
    assert rig.through(field(5000), 90, series="next").header["stats"]["state"] == "ok"


def test_a_frame_that_gives_no_result_still_gets_a_hold(steered, stack, plain_socket):
    daemon, next_request = steered("--overload", "drop", "--slots", 1)
    daemon.control.load("dark", field(0))
    raw = plain_socket(zmq.PUSH, daemon.inputs[0])
    raw.send(b"no header")
    assert verdict(next_request()) == ("lost", 1)

    sender = stack.enter_context(Sender(daemon.inputs))
    # Of the wrong shape; held up for want of a reader; and so without a slot.
    for number, state in enumerate(("lost", "ok", "lost")):
        wait_until(daemon.counts, lambda counts, n=number: counts["in_flight"] == (n == 2))
        sender.send(field(5000)[: 10 if number else 3], number)
        assert next_request().items() >= {"frame": number, "state": state}.items()
    stack.enter_context(Rig(daemon)).receive()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("recursive weight=0.5 | regulate target=9", "must come before recursive"),
        ("temporal | regulate target=9", "must come before temporal"),
        ("log | regulate target=9", "proportional to the dose"),
        ("flip | regulate", "where the sensor has them"),
        ("regulate target=9 beam_min=9", "less than the target"),
        ("regulate digital_gain=2", "needs a target"),
        ("regulate target=0", "target is '0'"),
        ("regulate circle=1,1,0", "R above 0"),
    ],
)
def test_a_loop_that_cannot_work_is_refused(rig, text, reason):
    before = rig.control.chain(STEERS)["generation"]
    with pytest.raises(ControlError, match=reason):
        rig.control.chain(text)
    assert rig.through(field(5000)).header["generation"] == before


@pytest.mark.parametrize(
    ("endpoint", "reason"),
    [
        ("ring://requests", "the ring carries only"),
        ("ipc://requests,tap=a", "unknown option"),
        ("ipc://results", "bound twice"),
    ],
)
def test_a_bad_endpoint_is_wrong_usage(endpoint, reason):
    done = run("fluorod", "--check", "--output", "ipc://results", "--regulation", endpoint)
    assert done.returncode == 2
    assert reason in done.stderr


@pytest.mark.parametrize("factor", [0.5, 2])
def test_the_loop_settles_after_a_step(factor):
    response = loop.step_response(factor)
    assert response.frames == 4
    assert response.overshoot < 0.01


def close(rig, signals, delay, ramp=1.0, options="", lit=lambda n: True):
    """A generator that shows the request on frame n from frame n + delay(n) on, and goes the share
    `ramp` of the way in each frame. Returns the true levels over the target."""
    rig.control.chain(f"{STEERS} {options}")
    rig.forget()
    rng, reference = np.random.default_rng(5), Chain(f"{STEERS} {options}")
    due, exposure, levels = np.ones(len(signals) + 64), 1, []
    for n, signal in enumerate(signals):
        exposure *= (due[: n + 1].prod() / exposure) ** ramp
        levels.append(signal * exposure)
        pixels = field(10000 * levels[-1] * rng.normal(1, 0.003) * lit(n))
        stats = rig.through(pixels, n, source=rig.source).header["stats"]
        expected = reference(pixels).stats
        assert (expected["state"], expected["request"]) == verdict(stats)
        due[n + delay(n)] *= stats["request"]
    return np.array(levels)


def assert_settles(levels, frames):
    assert np.abs(levels[frames:] - 1).max() < 0.05
    assert np.max((1 - levels) * np.sign(levels[0] - 1)) < 0.02


@pytest.mark.parametrize("delay", [1, 2, 4, 7, 16])
def test_any_delay_settles_one_frame_after_it(rig, delay):
    span = delay + 6
    levels = close(rig, np.repeat([1, 0.5, 1, 1.1], span), lambda n: delay).reshape(4, span)
    assert_settles(levels[1], delay + 1)
    assert_settles(levels[2], delay + 1)
    assert_settles(levels[3], delay + 1)


@pytest.mark.parametrize(
    ("generator", "frames"),
    [
        ({"delay": lambda n: 2 if n < 24 else 9}, 10),
        ({"delay": lambda n: 9 if n < 24 else 2}, 3),
        ({"delay": lambda n: 3 + n % 3}, 6),
        ({"delay": lambda n: 3, "ramp": 0.5}, 8),
        ({"delay": lambda n: 3, "lit": lambda n: n % 2 == 0}, 5),
        ({"delay": lambda n: 20, "options": "max_delay=20"}, 21),
    ],
    ids=["slower", "faster", "jitter", "ramping", "pulsed", "very slow"],
)
def test_an_awkward_generator_does_not_overshoot(rig, generator, frames):
    levels = close(rig, np.repeat([2, 1], 24), **generator)
    assert_settles(levels[24:], frames)


@pytest.mark.parametrize(("delay", "step", "ramp"), [(5, 0.5, 1), (7, 2, 1), (6, 0.8, 0.5)])
def test_a_generator_slower_than_max_delay_overshoots_once_and_then_never(rig, delay, step, ramp):
    levels = close(rig, np.repeat([step, 1], 36), lambda n: delay, ramp, "max_delay=3")
    assert np.abs(levels[26:36] - 1).max() < 0.05
    assert_settles(levels[36:], delay + 1 if ramp == 1 else 2 * delay + 2)


def test_one_odd_frame_moves_the_exposure_little(rig):
    assert close(rig, [1, 1, 0.5] + [1] * 20, lambda n: 3).max() < 1.16


def test_a_drift_is_followed(rig):
    assert np.abs(close(rig, 0.99 ** np.arange(70), lambda n: 3)[35:] - 1).max() < 0.1


@pytest.mark.parametrize("delay", [1, 5])
def test_the_generator_obeys_after_its_delay_and_within_its_limits(delay):
    results = loop.close_loop("", "--delay", delay, "--step", "2,0.25", "--max-dose", 1000)
    expected = [loop.DOSE] * delay
    for result in results[:-delay]:
        expected.append(min(expected[-1] * result.header["stats"]["request"], 1000))
    assert [result.header["meta"]["dose"] for result in results] == pytest.approx(expected)
    assert expected[-1] == 1000


def test_the_loop_leaves_saturation_and_holds_in_the_dark():
    results = loop.close_loop("", "--step", "0,12", "--beam-off-after", 44)
    stats = [result.header["stats"] for result in results]
    assert verdict(stats[0]) == ("saturated", 0.8)
    assert stats[44]["level"] == pytest.approx(loop.TARGET, rel=0.05)
    assert {(each["state"], each["request"]) for each in stats[45:]} == {("no_beam", 1)}


@pytest.mark.parametrize("calibrated", [True, False])
def test_real_beam_off_blocks_never_get_more_dose(data, calibrated):
    pytest.importorskip("h5py")
    replay = loop.replay_diad(data, calibrated)
    assert replay.dark_requests == [1] * 100
    assert replay.dark_states == {"no_beam"}
    assert (replay.largest_lit_request > 1) == calibrated
