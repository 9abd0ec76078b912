"""The bottleneck is named rightly. Each is made far narrower than a loaded machine could."""

import contextlib
import threading
import time

import numpy as np
import pytest

from e2e.rig import BACKEND, meanwhile, numbered, run
from fluorod import Receiver, Sender
from harness.daemon import PATIENCE_S, wait_until

HEAVY = " | ".join(["median size=7"] * (6 if BACKEND == "cpu" else 24) + ["crop roi=0,0,8,8"])


@contextlib.contextmanager
def streaming(rig, pixels, send_pause_s=0, read_pause_s=0):
    stop = threading.Event()

    def send():
        while not stop.wait(send_pause_s):
            rig.sender.send(pixels)
        rig.sender.end()

    def read():
        for _ in rig.receiver.series(PATIENCE_S):
            stop.wait(read_pause_s)

    with meanwhile(send), meanwhile(read):
        try:
            yield
        finally:
            stop.set()


def settled(rig):
    """The first verdict on a second of frames, after those that only fill the queues."""
    wait_until(rig.daemon.counts, lambda counts: counts["processed"] >= 12)
    rig.control.timing(reset=True)
    timing = wait_until(
        lambda: time.sleep(0.05) or rig.control.timing(),
        lambda timing: timing["window_s"] > 1 and timing["frames"] > 4,
    )
    return timing["bottleneck"]


def await_verdict(rig, name):
    """On a busy host, any thread may be the bottleneck for a second."""
    return wait_until(lambda: settled(rig), lambda verdict: verdict["name"] == name)


@pytest.mark.gpu
def test_a_slow_sender(connect):
    rig = connect()
    assert rig.control.timing()["bottleneck"] is None
    with streaming(rig, numbered(1), send_pause_s=0.04):
        verdict = await_verdict(rig, "sender")
    assert verdict["starved"] > 0.5
    said = run("fluorod-ctl", "--control", rig.control.address, "timing").stdout
    assert "\nThe sender sets the pace, at " in said
    assert verdict["advice"] in said


@pytest.mark.gpu
def test_a_heavy_chain(connect):
    rig = connect("--threads", 1, chain=HEAVY, inputs=["ipc,queue=2"])
    side = 256 if BACKEND == "cpu" else 2048
    with streaming(rig, np.ones((side, side), np.uint8)):
        verdict = await_verdict(rig, "kernels")
    assert max(verdict["busy"], key=lambda part: verdict["busy"][part] or 0) == "kernels"
    assert "--passes on" in verdict["advice"]


@pytest.mark.gpu
@pytest.mark.parametrize("overload", ["block", "drop"])
def test_a_slow_lossless_reader(connect, overload):
    rig = connect("--overload", overload, inputs=["ipc,queue=2"], outputs=["ipc,push,queue=2"])
    with streaming(rig, numbered(1, (512, 512)), send_pause_s=0.002, read_pause_s=0.1):
        verdict = await_verdict(rig, "output")
    assert f"{rig.daemon.outputs[0]}, whose reader is slow" in verdict["sentence"]


def test_the_time_that_zeromq_takes_to_read_a_frame_counts_for_the_socket(connect):
    rig = connect(chain="crop roi=0,0,8,8", inputs=["ipc,queue=2"])
    pixels = np.ones((2048, 2048), np.float32)
    with streaming(rig, pixels, send_pause_s=0.02):
        settled(rig)
        timing = rig.control.timing()
    # The CPU back end copies nothing itself, and no core reads a socket at 50 GB/s.
    assert timing["bottleneck"]["busy"]["socket"] > timing["upload_gb_per_s"] / 50


def test_the_output_that_has_no_reader_is_named_though_no_frame_ends(start, stack):
    daemon = start(outputs=["ipc,push", "ipc,push"])
    stack.enter_context(Receiver(daemon.outputs[0]))
    wait_until(daemon.control.status, lambda status: status["outputs"][0]["readers"])
    stack.enter_context(Sender(daemon.inputs)).send(numbered(1))
    verdict = wait_until(lambda: daemon.control.timing()["bottleneck"])
    stack.enter_context(Receiver(daemon.outputs[1])).receive(PATIENCE_S)
    assert verdict["name"] == "output"
    assert f"{daemon.outputs[1]}, which has no reader" in verdict["sentence"]
