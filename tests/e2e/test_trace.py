"""The last frames' spans, on the host's clock."""

import time

import numpy as np
import pytest

from e2e.rig import BACKEND, numbered
from fluorod import ControlError, Receiver, Sender
from harness.daemon import PATIENCE_S, wait_until

pytestmark = pytest.mark.gpu

ROWS = ("receive", "upload", "compute", "download", "send")


def length(spans):
    return sum(end - start for start, end in spans)


@pytest.mark.parametrize("mode", ["serial", "frames", "bands", "mapped"])
def test_a_frames_spans_follow_each_other_between_its_sending_and_its_receipt(connect, mode):
    rig = connect("--mode", mode, chain="gaussian sigma=1")
    seen = []
    for number in range(100, 110):
        sent_ns = time.monotonic_ns()
        result = rig.through(numbered(number, (256, 256)), number)
        seen.append((sent_ns, result.header, time.monotonic_ns()))

    trace = rig.control.trace()
    for frame, (sent_ns, header, received_ns) in zip(trace["frames"], seen, strict=True):
        assert (frame["seq"], frame["frame"]) == (header["seq"], header["frame"])
        assert (frame["input"], frame["mode"]) == (0, mode)
        copies = {"mapped": 0, "bands": 3}.get(mode, 1)
        assert [len(frame[row]) for row in ROWS] == [1, copies, max(copies, 1), copies, 1]
        assert length(frame["compute"]) == pytest.approx(header["timing"]["compute_us"], abs=0.2)

        sent, received = ((ns - trace["origin_ns"]) / 1e3 for ns in (sent_ns, received_ns))
        for band in (0, -1):
            *way, send = (frame[row][band] for row in ROWS if frame[row])
            times = [sent, frame["received_us"], *np.ravel(way), send[0], received]
            # CUDA events are good to half a microsecond.
            assert np.diff(times).min() > -1, times
        assert send[0] <= send[1] <= trace["now_us"]


def test_no_stream_does_two_things_at_once(connect):
    rig = connect("--mode", "frames", chain="median size=3")
    rig.process([numbered(1, (600, 1000))] * 40)
    frames = rig.control.trace()["frames"]
    for row in ROWS:
        times = np.ravel([frame[row] for frame in frames])
        assert len(times) == 80
        assert np.diff(times).min() > (-1 if BACKEND == "cpu" else -20), row


def test_the_trace_is_bounded_and_ends_with_the_newest_frame(connect):
    rig = connect()
    assert rig.control.trace()["frames"] == []
    rig.process([numbered(1)] * 4200)
    for most in (1, 64, 4096):
        frames = rig.control.trace(most)["frames"]
        assert [frame["seq"] for frame in frames] == list(range(4200 - len(frames), 4200))
        assert len(frames) == min(most, rig.control.timing()["frames"])
    timed = rig.control.trace(32, timed=True)["frames"]
    assert timed
    assert all(frame["compute"] for frame in timed)

    with pytest.raises(ControlError, match="expected a number from 1 to 4096"):
        rig.control.trace(4097)
    rig.control.timing(reset=True)
    assert rig.control.trace()["frames"] == []


def test_a_send_that_is_held_up_reaches_to_now(start, stack):
    daemon = start()
    sender = stack.enter_context(Sender(daemon.inputs))
    sender.send(numbered(1))
    trace = wait_until(daemon.control.trace, lambda trace: trace["frames"])
    (frame,) = trace["frames"]
    assert frame["frame"] is None
    assert frame["send"][0][1] == trace["now_us"]
    stack.enter_context(Receiver(daemon.outputs)).receive(PATIENCE_S)
