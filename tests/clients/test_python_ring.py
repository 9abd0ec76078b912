"""Sender and Receiver on the shared ring."""

import numpy as np
import peers
import pytest
from peers import picture

from fluorod import DeliveryError, Receiver, Sender


@pytest.fixture
def producer(ring, meanwhile):
    """A sender with four cells of 120 bytes, and the daemon's end of it."""
    accepting = meanwhile(ring.accept)
    with Sender(ring.endpoint, timeout=2) as sender:
        sender.acquire((6, 10), "uint16")
        yield sender, accepting.result()


@pytest.fixture
def reader(ring, meanwhile):
    accepting = meanwhile(ring.accept)
    with Receiver(ring.endpoint) as receiver:
        yield receiver, accepting.result()


def test_acquired_array_is_the_daemons_memory(producer):
    sender, peer = producer
    for number in range(10):
        array = sender.acquire((6, 10), "uint16")
        array[:] = picture(number)
        assert [bytes(cell) for cell in peer.memory.values()].count(array.tobytes()) == 1
        sender.send(array, frame=number)
        assert [bytes(cell) for cell in peer.memory.values()].count(array.tobytes()) == 1
        assert not array.flags.writeable
        header, pixels = peer.take()
        assert header["frame"] == number
        assert np.array_equal(pixels, picture(number))
    sender.end()
    assert peer.take()[0] == {"event": "end", "frames": 10}


def test_other_arrays_are_copied(producer):
    sender, peer = producer
    acquired = sender.acquire((6, 10), "uint16")
    acquired[:] = picture(1)
    for array in picture(0, dtype=">u2"), acquired.T, acquired[1:], acquired[::-1], acquired:
        sender.send(array)
        assert np.array_equal(peer.take()[1], array)


def test_unsent_arrays_take_no_cell_for_good(producer):
    sender, peer = producer
    for _ in range(10):
        sender.acquire((6, 10), "uint16")
    arrays = [sender.acquire((6, 10), "uint16") for _ in range(10)]
    assert sum(array.base is not None for array in arrays) == 3
    for number, array in reversed(list(enumerate(arrays))):
        array[:] = picture(number)
        sender.send(array)
        assert np.array_equal(peer.take()[1], picture(number))


def test_full_ring_times_out_and_recovers(producer):
    sender, peer = producer
    for number in range(4):
        sender.send(picture(number))
    with pytest.raises(TimeoutError, match="took nothing"):
        sender.send(picture(4))
    peer.take()
    sender.send(picture(4))
    assert all(np.array_equal(peer.take()[1], picture(number)) for number in range(1, 5))


def test_larger_frame_waits_and_attaches_anew(producer, ring, meanwhile):
    sender, peer = producer
    sender.send(picture(0))
    with pytest.raises(TimeoutError):
        sender.send(picture(1, (50, 50)))
    peer.take()
    accepting = meanwhile(ring.accept)
    sender.send(picture(1, (50, 50)))
    assert np.array_equal(accepting.result().take()[1], picture(1, (50, 50)))


def test_daemon_that_dies_with_frames_is_noticed(producer):
    sender, peer = producer
    sender.send(picture(0))
    peer.socket.close()
    with pytest.raises(DeliveryError, match="last 1 frame"):
        sender.close()


def test_refusal_and_absence_are_explained(ring, meanwhile):
    def refuse():
        with ring.listener.accept()[0] as connection:
            connection.send(b"FLR1\5" + bytes(27) + b"16 peers are attached")

    meanwhile(refuse)
    with pytest.raises(ConnectionError, match="refused: 16 peers are attached"):
        Receiver(ring.endpoint)
    with pytest.raises(ConnectionError, match=r"cannot attach to .*none: No such file"):
        Receiver(f"{ring.endpoint}-none")


def test_viewer_asks_as_one(ring, meanwhile):
    accepting = meanwhile(ring.accept)
    with Receiver(f"{ring.endpoint},pub,queue=7"):
        assert (accepting.result().kind, accepting.result().cells) == (peers.VIEW, 7)


def test_cell_goes_back_with_the_last_view(reader):
    receiver, peer = reader
    peer.publish(0)
    row = receiver.receive(5).pixels[2]
    assert np.array_equal(row, picture(0)[2])
    with pytest.raises(ValueError, match="WRITEABLE"):
        row.flags.writeable = True
    peer.memory[1000][:] = bytes(len(peer.memory[1000]))
    assert not row.any()  # so it is no copy
    assert peer.is_quiet()
    del row
    peer.await_release()


def test_explicit_release_happens_once(reader):
    receiver, peer = reader
    peer.publish(0)
    with receiver.receive(5) as frame:
        pixels = frame.pixels
    peer.await_release()
    with pytest.raises(ValueError, match="released"):
        frame.pixels.sum()
    frame.release()
    del pixels, frame
    assert peer.is_quiet()


def test_kept_frames_neither_stall_nor_change(reader, meanwhile):
    receiver, peer = reader
    pictures = [picture(seq, (70 + seq // 10, 90)) for seq in range(30)]

    def publish():
        for seq, pixels in enumerate(pictures):
            peer.publish(seq, pixels)
        peer.send(peers.EVENT, text=b'{"event": "end", "results": 31}')

    meanwhile(publish)
    frames = list(receiver.series(5))
    receiver.close()
    for memory in peer.memory.values():  # the daemon reuses the cells
        memory[:] = bytes(len(memory))
    assert all(np.array_equal(f.pixels, p) for f, p in zip(frames, pictures, strict=True))
    assert receiver.missed == 1


def test_results_outlast_the_daemon(reader):
    receiver, peer = reader
    peer.publish(0)
    peer.publish(1)
    receiver.receive(5)  # its release stays unread
    peer.socket.close()
    assert np.array_equal(receiver.receive(5).pixels, picture(1))
    with pytest.raises(ConnectionError, match="the daemon has closed"):
        receiver.receive(5)
