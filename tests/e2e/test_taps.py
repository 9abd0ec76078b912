"""Outputs that take their own image from the chain."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from e2e.rig import noise, numbered, run
from fluorod import ControlError, End, Receiver, Sender
from harness import wait_until
from harness.daemon import PATIENCE_S

pytestmark = pytest.mark.gpu

CHAIN = "tap name=raw | convolve kernel=2 name=doubled | rotate | window low=0 high=255"


def receive(receivers):
    return [receiver.receive(PATIENCE_S, ends=True) for receiver in receivers]


@pytest.mark.parametrize("mode", ["serial", "frames", "bands", "mapped"])
def test_each_output_gets_its_own_point_and_type(start, stack, rng, mode):
    taps = [
        "tap=raw",
        "tap=doubled,dtype=uint8",
        "tap=doubled,dtype=float32",
        "dtype=uint8",
        "bind",
    ]
    outputs = [f"ipc,push,{each}" for each in taps]
    daemon = start("--mode", mode, "--pedestal", 1, chain=CHAIN, outputs=outputs, ring=True)
    receivers = [stack.enter_context(Receiver(each)) for each in (*daemon.outputs, daemon.ring)]
    sender = stack.enter_context(Sender(daemon.inputs))

    for number, shape in enumerate([(37, 150)] * 6 + [(1, 1), (64, 300), (5, 3)]):
        pixels = noise(rng, shape, "uint8")
        sender.send(pixels, number)
        doubled = 2 * pixels.astype(np.uint16)
        screen = np.rot90(np.minimum(doubled, 255), -1)
        expected = [
            (np.minimum(pixels, 254) + 1, "raw", (pixels == 255).sum()),
            (np.minimum(doubled + 1, 255).astype(np.uint8), "doubled", (pixels > 127).sum()),
            (doubled.astype(np.float32), "doubled", 0),
            (screen.astype(np.uint8), None, 0),
            *[(screen * np.uint16(257), None, 0)] * 2,
        ]
        for result, (image, tap, clipped) in zip(receive(receivers), expected, strict=True):
            assert_array_equal(result.pixels, image, strict=True)
            assert result.header.get("tap") == tap
            assert (result.header["seq"], result.header["clipped"]) == (number, clipped)
    sender.end()
    assert all(isinstance(each, End) for each in receive(receivers))


@pytest.mark.parametrize("shape", [(4, 6), (400, 400)])
def test_viewers_get_their_own_pictures(start, stack, shape):
    outputs = [f"ipc,tap=raw,dtype={dtype}" for dtype in ("uint16", "int16", "int32", "float32")]
    daemon = start(chain=CHAIN, outputs=[*outputs, "ipc,tap=doubled"])
    receivers = [stack.enter_context(Receiver(each)) for each in daemon.outputs]
    wait_until(daemon.control.status, lambda s: all(each["readers"] for each in s["outputs"]))
    sender = stack.enter_context(Sender(daemon.inputs))
    for number in range(1, 9):
        sender.send(numbered(number, shape))
        seen = [np.unique(each.pixels).tolist() for each in receive(receivers)]
        assert seen == [[number]] * 4 + [[2 * number]]


def test_a_chain_without_the_tap_is_refused(connect):
    rig = connect(chain="tap name=linear | log", outputs=["ipc,push,tap=linear"])
    with pytest.raises(ControlError, match=r"an output has tap=linear, but .* only log"):
        rig.control.chain("log")
    rig.control.chain("convolve kernel=3 name=linear | log")
    result = rig.through(numbered(5))
    assert (result.pixels == 15).all()


def test_a_picture_that_no_output_carries_does_not_count_as_clipped(connect):
    rig = connect(chain="convolve kernel=-1", outputs=["ipc,push,dtype=float32"])
    assert rig.through(numbered(5)).pixels[0, 0] == -5
    assert rig.daemon.await_counts(processed=1)["pixels"]["clipped"] == 0


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["tap=linear"], "nothing named 'linear'"),
        (["tap="], "1 to 31 bytes"),
        (["dtype=float64"], "expected uint8"),
        (["push,group=a", "push,group=a,tap=raw"], "differ in tap or dtype"),
        (
            [
                f"tap={tap},dtype=uint{bits}"
                for tap in ("raw", "doubled", "rotate")
                for bits in (8, 16, 32)
            ],
            "more than 7 images",
        ),
    ],
)
def test_outputs_that_cannot_be_served_are_wrong_usage(options, reason):
    flags = [f"--output=ipc://{number},{each}" for number, each in enumerate(options)]
    done = run("fluorod", "--check", "--chain", CHAIN, *flags)
    assert done.returncode == 2
    assert reason in done.stderr
