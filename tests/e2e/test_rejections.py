"""What a sender learns of the frames that the daemon did not process, in Python and in C."""

import pytest

from e2e.rig import numbered
from fluorod import DeliveryError, Receiver, Sender
from harness.daemon import PATIENCE_S
from harness.library import LibrarySender

pytestmark = pytest.mark.parametrize("make_sender", [Sender, LibrarySender])


@pytest.fixture
def daemon(start):
    daemon = start(chain="offset", outputs=["ipc,pub"], ring=True)
    daemon.control.load("dark", numbered(1))
    return daemon


def test_the_ring_names_each_rejected_frame_and_its_reason(daemon, make_sender):
    # The second size makes the sender attach anew, and there are more misfits than cells.
    misfits = {3: (2, 5), 4: (40, 60), **dict.fromkeys(range(9, 50), (6, 4))}
    with make_sender([daemon.ring], timeout=PATIENCE_S) as sender:
        assert sender.rejections() == []
        for index in range(60):
            sender.send(numbered(7, misfits.get(index, (4, 6))), 100 + index)
        rejections = sorted(sender.rejections(), key=lambda each: each.index)
        assert [(each.index, each.frame, each.dropped) for each in rejections] == [
            (index, 100 + index, False) for index in misfits
        ]
        for each in rejections:
            assert "{1} x {0}".format(*misfits[each.index]) in each.reason

        for index in range(60, 80):
            sender.send(numbered(7), 100 + index)
        assert sender.rejections() == []
    assert daemon.counts()["rejected"] == len(misfits)


def test_dropped_frames_are_told_from_rejected_ones(start, make_sender):
    daemon = start("--overload=drop", "--slots=1", outputs=["ipc,pub"], ring=True)
    with make_sender([f"{daemon.ring},queue=16"], timeout=PATIENCE_S) as sender:
        with Receiver(f"{daemon.ring},queue=1", lossless=True):  # which takes nothing
            for number in range(10):
                sender.send(numbered(number), number)
            dropped = daemon.await_counts(received=10)["frames"]["dropped"]
        rejections = sender.rejections()
    assert len(rejections) == daemon.counts()["dropped"] >= dropped > 0
    assert all(each.dropped and "--overload" in each.reason for each in rejections)


def test_over_zeromq_the_end_brings_each_frame_and_its_own_reason(daemon, make_sender):
    with make_sender(daemon.inputs, control=[daemon.control.address], timeout=PATIENCE_S) as sender:
        for misfits in {3: (2, 5), 7: (3, 9)}, dict.fromkeys(range(40), (6, 4)), {1: (1, 1)}:
            for number in range(45):
                sender.send(numbered(7, misfits.get(number, (4, 6))), number)
            assert sender.rejections() == []
            with pytest.raises(DeliveryError, match=f"frame {max(misfits)} was rejected: "):
                sender.end()
            rejections = sender.rejections()
            assert [(each.index, each.frame, each.dropped) for each in rejections] == [
                (None, number, False) for number in list(misfits)[-32:]
            ]
            for each in rejections:
                assert "{1} x {0}".format(*misfits[each.frame]) in each.reason


def test_over_zeromq_it_takes_a_control_address(daemon, make_sender):
    with make_sender(daemon.inputs) as sender, pytest.raises(ValueError, match="control"):
        sender.rejections()
