"""Lossless readers lose nothing on any output, and viewers learn all that they have missed."""

import json
import time

import numpy as np
import pytest
import zmq

from e2e.rig import meanwhile, number_of, send_numbered
from fluorod import End, Receiver, Sender
from harness.daemon import PATIENCE_S, wait_until
from harness.library import LibraryReceiver

SHAPE = (384, 384)  # too large to be copied at once
BURST = 100  # more than all queues on the way to a reader hold


@pytest.fixture(params=[Receiver, LibraryReceiver], ids=["python", "c"])
def open_receiver(request, stack):
    return lambda *endpoints, **options: stack.enter_context(request.param(endpoints, **options))


def output(daemon, index=0):
    return daemon.control.status()["outputs"][index]


def await_readers(daemon, count, index=0):
    wait_until(lambda: output(daemon, index)["readers"], count.__eq__)


def send_series(daemon, numbers, shape=SHAPE):
    with Sender(daemon.inputs, timeout=PATIENCE_S) as sender:
        send_numbered(sender, numbers, shape)
        sender.end()


def read_series(receiver):
    numbers = []
    while not isinstance(message := receiver.receive(PATIENCE_S, ends=True), End):
        numbers.append(number_of(message))
    return numbers


def read_plainly(socket):
    """Returns the headers up to the next end."""
    headers = [json.loads(socket.recv_multipart()[0])]
    while "event" not in headers[-1]:
        headers.append(json.loads(socket.recv_multipart()[0]))
    return headers


def await_stall(daemon, cause=""):
    wait_until(lambda: daemon.control.status()["stuck"], lambda why: why and cause in why)


@pytest.mark.parametrize("way", ["tcp,pub,queue=4", "ipc,pub,queue=1", "tcp,pub,connect", "ring"])
def test_a_lossless_reader_that_pauses_loses_nothing(start, open_receiver, way):
    is_ring = way == "ring"
    daemon = start("--stuck-ms", 300, outputs=["ipc,pub" if is_ring else way], ring=is_ring)
    endpoint = f"{daemon.ring},pub" if is_ring else f"{daemon.outputs[0]},queue=1"
    reader = open_receiver(endpoint, lossless=True)
    if "connect" in way:  # a socket that binds subscribes only within a call
        while not output(daemon)["lossless"]:
            with pytest.raises(TimeoutError):
                reader.receive(0.02, ends=True)
    wait_until(lambda: output(daemon, -1)["lossless"])
    with meanwhile(send_series, daemon, range(40)):
        await_stall(daemon)
        assert read_series(reader) == list(range(40))
    assert (reader.missed, output(daemon, -1)["skipped"]) == (0, 0)


def test_a_plain_reader_of_the_ring_is_waited_for_however_long(start, stack):
    daemon = start("--stuck-ms", 1200, outputs=["ipc,pub"], ring=True)
    reader = stack.enter_context(Receiver(daemon.ring))
    with meanwhile(send_series, daemon, range(20)):
        await_stall(daemon)
        assert read_series(reader) == list(range(20))


@pytest.mark.parametrize("lossless", [False, True])
def test_under_drop_only_a_lossless_reader_holds_the_ring(start, stack, lossless):
    daemon = start("--overload", "drop", outputs=["ipc,pub"], ring=True)
    stack.enter_context(Receiver(daemon.ring, lossless=lossless))
    assert output(daemon, -1)["lossless"] == lossless


@pytest.mark.parametrize("way", ["tcp,pub,queue=2", "ipc,pub,queue=2", "tcp,pub,queue=2,connect"])
def test_the_pipeline_is_held_only_while_the_reader_is_connected(start, plain_socket, way):
    daemon = start("--stuck-ms", 100, outputs=[way])
    reader = plain_socket(zmq.XSUB, daemon.outputs[0])
    reader.send(b"\1")
    reader.send(b"\1lossless me")
    wait_until(lambda: not reader.poll(1) and output(daemon)["lossless"])
    with meanwhile(send_series, daemon, range(30)):
        await_stall(daemon, "a lossless reader of the output")
        assert json.loads(reader.recv_multipart()[0])["frame"] == 0
        reader.close()
        daemon.await_counts(processed=30)
    wait_until(lambda: not output(daemon)["lossless"])
    assert "left in the middle of a series" in daemon.log()


def test_a_stalled_viewer_neither_holds_up_nor_costs_lossless_readers(
    start, open_receiver, plain_socket
):
    daemon = start(outputs=["ipc,pub,queue=4"])
    plain_socket(zmq.SUB, daemon.outputs[0], rcvhwm=1, subscribe=b"")
    readers = [open_receiver(daemon.outputs[0], lossless=True) for _ in range(2)]
    await_readers(daemon, 3)
    with meanwhile(send_series, daemon, range(40)), meanwhile(read_series, readers[0]) as other:
        assert read_series(readers[1]) == other.result() == list(range(40))
    assert output(daemon)["skipped"] > 0


def test_lossless_readers_merge_a_group_of_pub_outputs(start, open_receiver):
    daemon = start(outputs=["ipc,pub,group=a,queue=2"] * 2)
    reader = open_receiver(*daemon.outputs, lossless=True, gap_timeout=PATIENCE_S)
    wait_until(lambda: output(daemon, 0)["lossless"] and output(daemon, 1)["lossless"])
    with meanwhile(send_series, daemon, range(300), (4, 6)):
        assert read_series(reader) == list(range(300))


def test_the_exit_waits_for_a_lossless_reader(start, stack):
    daemon = start(outputs=["ipc,pub,queue=2"])
    reader = stack.enter_context(Receiver(daemon.outputs, lossless=True))
    wait_until(lambda: output(daemon)["lossless"])
    send_series(daemon, range(50), (4, 6))
    daemon.await_counts(processed=50)
    with meanwhile(daemon.stop):
        assert read_series(reader) == list(range(50))


def test_results_that_a_lossless_reader_never_takes_fail_the_exit(start, stack):
    daemon = start(outputs=["ipc,pub,queue=2"])
    stack.enter_context(Receiver(daemon.outputs, lossless=True))
    wait_until(lambda: output(daemon)["lossless"])
    send_series(daemon, range(5), (4, 6))
    daemon.await_counts(processed=5)
    daemon.stop(exit_status=1)
    assert "a lossless reader of the output" in daemon.log()


@pytest.mark.parametrize("topics", [[b""], [b"", b"lossless me"]], ids=["viewer", "lossless"])
def test_results_larger_than_expected_do_not_outgrow_the_queues_bytes(
    start, plain_socket, tmp_path, topics
):
    np.save(tmp_path / "dark.npy", np.zeros((4, 6), "u2"))  # for which the queue is 1000 long
    daemon = start(
        "--dark",
        tmp_path / "dark.npy",
        "--queue-bytes",
        "1M",
        "--stuck-ms",
        300,
        outputs=["ipc,pub"],
    )
    daemon.control.unload("all")
    reader = plain_socket(zmq.XSUB, daemon.outputs[0], rcvhwm=1)
    for topic in topics:
        reader.send(b"\1" + topic)
    wait_until(lambda: output(daemon), lambda o: o["readers"] + o["lossless"] == len(topics))
    with meanwhile(send_series, daemon, range(40)):
        wait_until(daemon.control.status, lambda s: s["stuck"] or s["frames"]["processed"] == 40)
        sent = output(daemon)["sent"]
        reader.close()
    assert sent < 10  # four make 1M, and a few are in the kernel and with the reader


def test_a_plain_viewer_that_stalls_gets_every_end_once(start, plain_socket):
    daemon = start(outputs=["ipc,pub,queue=2"])
    viewer = plain_socket(zmq.SUB, daemon.outputs[0], rcvhwm=1, subscribe=b"")
    await_readers(daemon, 1)
    for first in (0, 20, 40):
        send_series(daemon, range(first, first + 20))
        daemon.await_counts(processed=first + 20)
    assert [read_plainly(viewer)[-1]["results"] for _ in range(3)] == [20, 40, 60]
    send_series(daemon, [60])
    assert read_plainly(viewer)[0]["frame"] == 60


@pytest.mark.parametrize("transport", ["ipc", "tcp"])
def test_each_of_several_stalled_viewers_gets_the_end(
    start, open_receiver, plain_socket, transport
):
    daemon = start(outputs=[f"{transport},pub,queue=2"])
    plain = plain_socket(zmq.SUB, daemon.outputs[0], rcvhwm=1, subscribe=b"")
    viewers = [open_receiver(f"{daemon.outputs[0]},queue=1") for _ in range(2)]
    await_readers(daemon, 3)
    send_series(daemon, range(BURST))
    daemon.await_counts(processed=BURST)

    for viewer in viewers:  # while the others are still stalled
        assert len(read_series(viewer)) == BURST - viewer.missed < BURST
    newcomer = open_receiver(daemon.outputs[0])
    await_readers(daemon, 4)
    assert read_plainly(plain)[-1]["results"] == BURST
    send_series(daemon, [BURST], (4, 6))
    assert read_series(newcomer) == [BURST]
    assert newcomer.missed == 0
    for viewer in viewers:  # no end comes twice
        before = viewer.missed
        assert len(read_series(viewer)) + viewer.missed - before == 1


def test_a_viewer_that_wakes_in_the_next_series_gets_the_end_between(start, stack, open_receiver):
    daemon = start(outputs=["ipc,pub,queue=2"])
    viewer = open_receiver(f"{daemon.outputs[0]},queue=1")
    stack.enter_context(Receiver(f"{daemon.outputs[0]},queue=1"))
    await_readers(daemon, 2)
    sender = stack.enter_context(Sender(daemon.inputs, timeout=PATIENCE_S))
    send_numbered(sender, range(20), SHAPE, series="first")
    sender.end()
    send_numbered(sender, range(20, 25), series="second")
    daemon.await_counts(processed=25)
    time.sleep(0.1)  # or it may get the end itself, which is no less right

    seen, numbers = [], iter(range(25, 10**6))
    while not seen or not isinstance(seen[-1], End):
        try:
            seen.append(viewer.receive(0.05, ends=True))
        except TimeoutError:
            send_numbered(sender, [next(numbers)], series="second")
    assert {each.header["series"] for each in seen} == {"first"}
    assert (seen[-1].header["results"], viewer.missed) == (20, 20 - len(seen[:-1]))
    send_numbered(sender, [next(numbers)], series="second")
    assert viewer.receive(PATIENCE_S, ends=True).header["series"] == "second"


@pytest.mark.parametrize(("lossless", "missed"), [(False, 7), (True, 0)])
def test_a_viewer_has_missed_the_start_of_its_series(start, stack, open_receiver, lossless, missed):
    daemon = start(outputs=["ipc,pub"])
    sender = stack.enter_context(Sender(daemon.inputs, control=daemon.control))
    send_numbered(sender, range(5))
    sender.end()
    send_numbered(sender, range(7))
    daemon.await_counts(processed=12)
    reader = open_receiver(daemon.outputs[0], lossless=lossless)
    await_readers(daemon, 1)
    send_numbered(sender, range(7, 10))
    sender.end()
    assert (read_series(reader), reader.missed) == ([7, 8, 9], missed)


def test_a_receiver_counts_broken_connections(start, open_receiver):
    daemon = start(outputs=["tcp,pub"])
    reader = open_receiver(daemon.outputs[0], lossless=True)
    await_readers(daemon, 1)
    assert reader.disconnects == 0
    daemon.stop()
    wait_until(lambda: reader.disconnects, (1).__eq__)


def test_an_end_tells_whose_it_is_and_what_was_lost(start, stack, plain_socket):
    daemon = start()
    reader = stack.enter_context(Receiver(daemon.outputs))
    left, right = (plain_socket(zmq.PUSH, daemon.inputs[0]) for _ in range(2))

    def send(socket, source, number, pixels=b"x"):
        header = {"dtype": "uint8", "shape": [1, 1], "source": source, "frame": number}
        socket.send_multipart([json.dumps(header).encode(), pixels])

    def end(socket):
        socket.send_json({"event": "end"})
        return reader.receive(PATIENCE_S, ends=True).header

    send(left, "left", 0)
    send(left, "left", 3, b"too long")
    send(right, "right", 0)
    daemon.await_counts(received=3)
    for _ in range(2):
        reader.receive(PATIENCE_S)
    plain = {"event": "end", "results": 2}
    assert end(left) == plain | {"source": "left", "missing": 2, "rejected": 1}
    assert end(right) == plain
