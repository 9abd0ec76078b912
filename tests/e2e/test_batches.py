"""Small frames that queue up, on a simulated GPU."""

import contextlib
import json

import numpy as np
import pytest

from e2e.faulty import Faults
from e2e.ring_peer import PRODUCE, READ, RESULT, VIEW, Peer
from fluorod import Receiver, Sender
from harness import wait_until
from reference import Chain

CHAIN = "recursive weight=0.5"  # exact in float32 for these few frames


@pytest.fixture
def daemon(tmp_path, monkeypatch):
    faults = Faults(tmp_path, monkeypatch)
    with faults.start(chain=CHAIN, outputs=["ipc,pub"], ring=True) as daemon:
        yield daemon


@pytest.fixture
def attach(daemon):
    with contextlib.ExitStack() as peers:

        def attach(*request):
            peer = peers.enter_context(contextlib.closing(Peer(daemon.ring_path)))
            return peer, peer.attach(*request).cell

        yield attach


def test_a_producer_has_more_cells_the_smaller_they_are(attach):
    requests = (0, 1 << 20), (0, 4 << 20), (0, 5 << 20), (3, 48)
    assert [attach(PRODUCE, *request)[1] for request in requests] == [32, 12, 6, 3]


def test_only_a_reader_that_is_waited_for_gets_more_results(daemon, attach):
    (reader, agreed), (viewer, _) = attach(READ), attach(VIEW)
    with Sender(daemon.ring) as sender:
        for number in range(40):
            sender.send(np.zeros((4, 6), np.uint16), number)
        daemon.await_counts(processed=32)
        packets = [reader.receive() for _ in range(32)]
        assert agreed == 4
        assert [(it.kind, json.loads(it.text)["frame"]) for it in packets] == [
            (RESULT, number) for number in range(32)
        ]
        reader.close()
        daemon.await_counts(processed=40)
    wait_until(lambda: daemon.control.status()["ring"]["cells_held"] == 4)
    assert json.loads(viewer.receive().text)["frame"] == 0


def test_a_backlog_keeps_its_order_through_series_and_shapes(daemon):
    """Nothing is read until all is sent, so the slots fill and frames wait for the pump."""
    rng = np.random.default_rng(1)
    shapes = [(4, 6)] * 2 + [(3, 5)]
    series = [rng.integers(0, 4000, (10, *shape), np.uint16) for shape in shapes]
    with Receiver(f"{daemon.ring},queue=2") as receiver, Sender(daemon.ring) as sender:
        for frames in series:
            for frame in frames:
                sender.send(frame)
            sender.end()
        for frames in series:
            chain = Chain(CHAIN, output_type="float32")
            for frame in frames:
                assert np.array_equal(receiver.receive(30).pixels, chain(frame).pixels)
    daemon.await_counts(processed=30)
