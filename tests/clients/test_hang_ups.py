"""What both libraries' senders say when a daemon hangs up on what they hold for it."""

import contextlib
import time

import numpy as np
import pytest
import zmq
from peers import PATIENCE_S, picture, take

from fluorod import DeliveryError, Sender
from harness import private_endpoint
from harness.library import LibrarySender

LARGE = np.zeros((2048, 2048), np.uint16)  # more than the kernel's buffers take


@pytest.fixture(params=[Sender, LibrarySender], ids=["python", "c"])
def sending(request):
    with contextlib.ExitStack() as stack:
        yield lambda endpoint, timeout=PATIENCE_S: stack.enter_context(
            request.param([endpoint], timeout=timeout)
        )


@pytest.fixture
def address():
    return private_endpoint("tcp", None)


@contextlib.contextmanager
def daemon_at(address, option, kind=zmq.PULL):
    """It has hung up when the block is left."""
    with zmq.Context() as context, context.socket(kind) as source:
        source.rcvhwm, source.rcvtimeo, source.linger = 1, PATIENCE_S * 1000, 0
        (source.connect if "connect" in option else source.bind)(address)
        yield source


@pytest.mark.parametrize("option", ["share", "connect"])
def test_a_queue_that_is_discarded_while_the_sender_closes_is_reported(
    sending, address, meanwhile, option
):
    sender = sending(f"{address},{option}")
    with daemon_at(address, option):
        for number in range(8):
            sender.send(LARGE, number)
        sender.end()
        closing = meanwhile(sender.close)
        time.sleep(1)
    with pytest.raises(DeliveryError, match="may be lost"):
        closing.result()


@pytest.mark.parametrize("call", ["end", "close"])
def test_a_share_that_hung_up_within_a_series_is_reported_though_it_is_back(sending, address, call):
    sender = sending(f"{address},share")
    with daemon_at(address, "share"):
        sender.send(picture(0), 0)
    with daemon_at(address, "share") as source:
        while not source.poll(20):
            sender.send(picture(1), 1)
        with pytest.raises(DeliveryError, match="may be lost"):
            getattr(sender, call)()
        if call == "end":
            sender.close()


def test_a_share_may_leave_and_come_back_between_series(sending, address):
    sender = sending(f"{address},share")
    for _ in range(2):
        with daemon_at(address, "share") as source:
            sender.send(picture(0), 0)
            sender.end()
            assert [take(source)[0].get("event") for _ in range(2)] == [None, "end"]
        time.sleep(0.3)
    sender.close()


def test_a_request_that_got_no_reply_is_reported_after_a_later_timeout_too(sending, address):
    sender = sending(f"{address},rep,connect", timeout=1)
    with daemon_at(address, "connect", zmq.REP) as source:
        sender.send(picture(0), 0)
        take(source)
    with pytest.raises(TimeoutError):
        sender.send(picture(1), 1)
    with pytest.raises(DeliveryError, match="may be lost"):
        sender.close()
