"""The shared ring: its results, and peers that die, stall or lie."""

import contextlib
import mmap
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from e2e import ring_peer
from e2e.compare import check_chain
from e2e.rig import (
    Rig,
    detector,
    noise,
    number_of,
    numbered,
    receive_numbers,
    send_numbered,
    start_daemon,
)
from e2e.ring_peer import GRANT, PRODUCE, READ, REFUSE, RELEASE, RESULT, VIEW, WELCOME, Packet
from fluorod import Receiver, Sender
from harness import wait_until
from reference import REFERENCE_CHAIN

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def shared_daemon():
    with start_daemon(outputs=["ipc,pub"], ring=True) as daemon:
        yield daemon


def await_no_peers(daemon):
    idle = {"path": str(daemon.ring_path), "producers": 0, "readers": 0, "cells_held": 0}
    wait_until(lambda: daemon.control.status()["ring"], idle.__eq__)
    return daemon.await_counts(in_flight=0)


@pytest.fixture
def daemon(shared_daemon):
    """Every test ends with the check that all cells have come back."""
    shared_daemon.control.unload("all")
    shared_daemon.control.chain("")
    yield shared_daemon
    await_no_peers(shared_daemon)


@pytest.fixture
def rig(daemon):
    with Rig(daemon, daemon.ring, daemon.ring) as rig:
        yield rig


@pytest.fixture
def new_peer(daemon):
    with contextlib.ExitStack() as peers:
        yield lambda: peers.enter_context(contextlib.closing(ring_peer.Peer(daemon.ring_path)))


def granted(peer, cells):
    assert peer.attach(PRODUCE, cells)[:2] == (WELCOME, cells)
    grants = [peer.receive() for _ in range(cells)]
    assert {grant.kind for grant in grants} == {GRANT}
    return grants


def test_the_reference_chain_through_the_ring(rig, rng):
    frames = [noise(rng, (203, 310)) for _ in range(20)]
    check_chain(rig, REFERENCE_CHAIN, frames, detector(rng, (203, 310), 0.002))


def test_frames_grow_while_a_result_is_held(rig, rng):
    held = rig.through(numbered(77), 77)
    rig.reset()
    shapes = [(1, 1), (300, 400), (5, 5), (900, 800), (300, 400)]
    check_chain(rig, "", [noise(rng, shape) for shape in shapes * 2], output_type="uint16")
    assert number_of(held) == 77


def test_a_frame_written_in_place(rig):
    for number in range(40):
        cell = rig.sender.acquire((30, 40), np.uint16)
        assert not cell.flags.owndata
        cell[:] = number
        assert number_of(rig.through(cell, number)) == number


def test_sockets_and_the_ring_mix(daemon, rig):
    with Receiver(daemon.outputs) as viewer, Sender(daemon.inputs) as sender:
        wait_until(lambda: daemon.control.status()["outputs"][0]["readers"])
        for number, source in enumerate([sender, rig.sender] * 3):
            send_numbered(source, [number])
            assert receive_numbers(rig.receiver, 1) == receive_numbers(viewer, 1) == [number]


def test_no_peer_can_resize_a_cell_or_write_to_a_result(new_peer):
    reader, producer = new_peer(), new_peer()
    reader.attach(READ)
    (grant,) = granted(producer, 1)
    producer.send(producer.fill(grant, 3))
    result = reader.receive()
    for file in (producer.files[grant.cell], reader.files[result.cell]):
        for size in (0, 1 << 30):
            with pytest.raises(PermissionError):
                os.ftruncate(file, size)
    with pytest.raises(PermissionError):
        mmap.mmap(reader.files[result.cell], 0)
    with pytest.raises(PermissionError):
        os.pwrite(reader.files[result.cell], b"x", 0)
    assert os.pread(reader.files[result.cell], result.bytes, result.offset) == numbered(3).tobytes()


def test_a_producer_that_punches_out_its_cell_harms_only_its_own_pixels(rig, new_peer):
    """No seal forbids that in memory that the peer may write."""
    peer = new_peer()
    (grant,) = granted(peer, 1)
    packet = peer.fill(grant, 1)
    with mmap.mmap(peer.files[grant.cell], 0) as memory:
        memory.madvise(mmap.MADV_REMOVE)
    peer.send(packet)
    assert rig.receive().header["frame"] == 1
    assert number_of(rig.through(numbered(2), 2)) == 2


LIES = {
    "unknown cell": (lambda packet: packet._replace(cell=31), "descriptor"),
    "huge cell": (lambda packet: packet._replace(cell=2**32 - 1), "descriptor"),
    "wrong ticket": (lambda packet: packet._replace(ticket=packet.ticket + 1000), "descriptor"),
    "past the cell": (lambda packet: packet._replace(bytes=2**63), "descriptor"),
    "wrong length": (lambda packet: packet._replace(bytes=46), "length"),
    "broken header": (lambda packet: packet._replace(text=b"{"), "header"),
    "long header": (lambda packet: packet._replace(text=packet.text.ljust(70000)), "header"),
    "large shape": (
        lambda packet: packet._replace(text=packet.text.replace(b"[4, 6]", b"[4000, 6000]")),
        "length",
    ),
}


@pytest.mark.parametrize(("distort", "cause"), LIES.values(), ids=LIES)
def test_a_lying_producer_loses_only_that_frame(daemon, rig, new_peer, distort, cause):
    before = daemon.control.status()["rejected_by"].get(cause, 0)
    liar = new_peer()
    first, second = granted(liar, 2)
    liar.send(distort(liar.fill(first, 1)))
    liar.send(liar.fill(second, 2))
    assert receive_numbers(rig.receiver, 1) == [2]
    assert daemon.control.status()["rejected_by"][cause] == before + 1
    assert number_of(rig.through(numbered(3), 3)) == 3


def test_a_stale_descriptor_is_not_processed_again(daemon, rig, new_peer):
    before = daemon.control.status()["rejected_by"].get("descriptor", 0)
    peer = new_peer()
    packet = peer.fill(*granted(peer, 1), 1)
    peer.send(packet)
    peer.send(packet)
    again = peer.receive()
    peer.send(packet)
    wait_until(lambda: daemon.control.status()["rejected_by"].get("descriptor") == before + 2)
    peer.send(peer.fill(again, 2))
    assert receive_numbers(rig.receiver, 2) == [1, 2]


@pytest.mark.parametrize("data", [b"GET / HTTP/1.0\r\n\r\n", b"FLR2" + bytes(28), b"FLR1" * 8])
def test_a_stranger_is_turned_away(rig, new_peer, data):
    stranger = new_peer()
    stranger.socket.send(data)
    assert stranger.receive().kind == REFUSE
    assert stranger.receive() is None
    assert number_of(rig.through(numbered(3), 3)) == 3


@pytest.mark.parametrize(("cells", "size"), [(33, 48), (1, 0), (1, 2**40), (32, 2**64 - 1)])
def test_an_impossible_request_is_refused_in_words(new_peer, cells, size):
    answer = new_peer().attach(PRODUCE, cells, size)
    assert answer.kind == REFUSE
    assert str(cells if cells > 32 else size) in answer.text.decode()


def test_the_seventeenth_peer_is_refused(new_peer):
    assert {new_peer().attach(VIEW).kind for _ in range(16)} == {WELCOME}
    last = new_peer()
    with contextlib.suppress(BrokenPipeError):
        last.send(Packet(VIEW))
    try:
        answer = last.receive()
    except ConnectionResetError:  # comes once, ahead of the answer, if the request was not read
        answer = last.receive()
    assert answer.kind == REFUSE


def test_stalled_producers_hold_up_nobody(daemon, rig, new_peer):
    new_peer()  # does not even ask
    granted(new_peer(), 32)
    assert daemon.control.status()["ring"]["cells_held"] == 32
    assert len(rig.process([numbered(1)] * 50)) == 50


def test_a_stalled_viewer_is_skipped_until_it_releases(daemon, rig, new_peer):
    def skipped():
        return daemon.control.status()["outputs"][-1]["skipped"]

    before, stalled = skipped(), new_peer()
    assert stalled.attach(VIEW, 2)[:2] == (WELCOME, 2)
    assert [number_of(rig.through(numbered(n), n)) for n in range(30)] == list(range(30))
    wait_until(skipped, (before + 28).__eq__)

    held = [stalled.receive(), stalled.receive()]
    for number, result in enumerate(held):
        pixels = os.pread(stalled.files[result.cell], result.bytes, result.offset)
        assert (result.kind, pixels) == (RESULT, numbered(number).tobytes())
    for cell, ticket in ((2**32 - 1, 0), (held[0].cell, held[0].ticket + 1000)):
        stalled.send(Packet(RELEASE, cell, ticket=ticket))
    for _ in range(2):
        stalled.send(Packet(RELEASE, held[1].cell, ticket=held[1].ticket))
    rig.sender.close()
    wait_until(lambda: daemon.control.status()["ring"]["cells_held"], (1).__eq__)
    with Sender(daemon.ring) as sender:
        send_numbered(sender, [30])
    assert b'"frame":30' in stalled.receive().text


def test_a_reader_is_waited_for_when_long_headers_fill_its_socket(daemon, new_peer):
    reader, first = new_peer(), daemon.counts()["received"]
    reader.attach(READ, 32)
    with Sender(daemon.inputs) as sender:
        send_numbered(sender, range(8), meta="x" * 60000)
        sender.end()
        daemon.await_counts(received=first + 8)
        assert [reader.receive().kind for _ in range(9)] == [RESULT] * 8 + [ring_peer.EVENT]


def test_frames_sent_before_a_hang_up_are_processed(rig, new_peer):
    peer = new_peer()
    for number, grant in enumerate(granted(peer, 8)):
        peer.send(peer.fill(grant, number))
    peer.close()
    assert receive_numbers(rig.receiver, 8) == list(range(8))


def test_fifty_killed_producers_leave_every_cell_free(daemon, rng):
    def footprint_after_killing(count):
        for _ in range(count):
            command = [sys.executable, "-I", "-S", ring_peer.__file__, daemon.ring_path]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as producer:
                try:
                    line = producer.stdout.readline()
                    wait_until(lambda: daemon.counts()["received"] > before["received"])
                    time.sleep(rng.uniform(0, 0.005))
                finally:
                    producer.kill()
            assert line == b"attached\n"
        memory = await_no_peers(daemon)["memory"]
        return memory["host_bytes"], len(os.listdir(f"/proc/{daemon.process.pid}/fd"))

    before = daemon.counts()
    host_bytes, files = footprint_after_killing(2)
    footprint_after_killing(48)
    wait_until(
        lambda: footprint_after_killing(0), lambda now: now[0] <= host_bytes and now[1] <= files + 2
    )
    after = daemon.counts()
    assert after["processed"] - before["processed"] == after["received"] - before["received"] > 0
    with Rig(daemon, daemon.ring, daemon.ring) as rig:
        assert len(rig.process([numbered(1)] * 20)) == 20
