"""Every frame is accounted for: under load, under overload, and at the end."""

import json
import re
import signal
import subprocess

import pytest
import zmq

from e2e.checked import assert_balanced
from e2e.rig import meanwhile, number_of, numbered, receive_numbers, send_numbered
from fluorod import ControlError, DeliveryError, End, Receiver, Sender
from harness import wait_until
from harness.daemon import PATIENCE_S


@pytest.mark.gpu
@pytest.mark.parametrize("overload", ["block", "drop"])
def test_the_counts_add_up_at_every_moment(connect, plain_socket, overload):
    rig = connect(
        "--overload", overload, "--slots", 2, inputs=["ipc", "tcp"], chain="median size=5"
    )
    push = plain_socket(zmq.PUSH, rig.daemon.inputs[1])

    def send():
        for number in range(600):
            rig.sender.send(numbered(number, (90, 110)), number)
            if number % 3 == 0:
                push.send(b"nonsense")
        rig.daemon.await_counts(received=800)
        rig.sender.end()

    def receive():
        return [number_of(result) for result in rig.receiver.series(PATIENCE_S)]

    with meanwhile(send), meanwhile(receive) as numbers:
        earlier = rig.daemon.counts()
        while not numbers.done():
            counts = rig.daemon.counts()
            assert_balanced(counts)
            assert all(counts[key] >= earlier[key] for key in ("received", "processed", "dropped"))
            earlier = counts

    delivered = len(set(numbers.result()))
    assert delivered == len(numbers.result())
    assert overload == "drop" or delivered == 600
    rig.daemon.await_counts(processed=delivered, dropped=600 - delivered, rejected=200, in_flight=0)


def test_block_waits_for_a_reader_and_drain_says_so(start, stack):
    daemon = start(inputs=["tcp,queue=2"], outputs=["tcp,push,queue=2"])
    sender = stack.enter_context(Sender(daemon.inputs, timeout=PATIENCE_S))
    with meanwhile(send_numbered, sender, range(200), (256, 256)):
        wait_until(daemon.counts, lambda counts: counts["in_flight"] > 1)
        with pytest.raises(ControlError, match=daemon.outputs[0].split(",")[0]):
            daemon.control.drain(0.2)
        counts = daemon.counts()
        assert (counts["processed"], counts["dropped"]) == (0, 0)
        assert counts["received"] < 200
        with Receiver(daemon.outputs) as receiver:
            assert receive_numbers(receiver, 200) == list(range(200))
    assert daemon.control.drain()["processed"] == 200


def test_drop_keeps_taking_frames_and_counts_those_it_sheds(start, stack):
    daemon = start("--overload", "drop")
    sender = stack.enter_context(Sender(daemon.inputs, control=daemon.control))
    send_numbered(sender, range(200))
    daemon.await_counts(received=200)
    receiver = stack.enter_context(Receiver(daemon.outputs))
    with pytest.raises(DeliveryError, match="dropped"):
        sender.end()

    results = list(receiver.series(PATIENCE_S))
    numbers = [number_of(result) for result in results]
    assert 0 < len(numbers) < 100
    assert numbers == sorted(numbers)
    assert [result.header["seq"] for result in results] == list(range(len(results)))
    status = daemon.await_counts(processed=len(results), dropped=200 - len(results), missing=0)
    assert (
        status["dropped_by"]["overload"] == status["last_series"]["dropped"] == 200 - len(results)
    )


def test_the_end_follows_the_last_frame_once(connect):
    rig = connect(inputs=["ipc", "tcp", "ipc"])
    assert rig.control.status()["last_series"] is None
    for number, series in enumerate(["first", "second"], 1):
        send_numbered(rig.sender, range(20), series=series)
        rig.sender.end()
        assert sorted(number_of(rig.receive()) for _ in range(20)) == list(range(20))
        end = {"event": "end", "series": series, "frames": 20, "results": 20 * number}
        assert rig.receive() == End(end)
        assert rig.daemon.await_counts(received=20 * number)["last_series"] == {
            "number": number,
            "series": series,
            "frames": 20,
            "received": 20,
            "losses": [],
            "dropped": 0,
            "rejected": 0,
            "missing": 0,
        }
    rig.sender.send(numbered(7), 7)
    assert number_of(rig.receive()) == 7


def test_a_bare_end_is_passed_on(rig, plain_socket):
    before = rig.daemon.counts()["received"]
    push = plain_socket(zmq.PUSH, rig.daemon.inputs[0])
    for _ in range(2):
        push.send_json({"event": "end"})
        assert rig.receive().header.keys() == {"event", "results"}
    assert rig.daemon.counts()["received"] == before


def test_an_end_that_overtakes_its_frames_waits_for_them(rig, plain_socket):
    plain_socket(zmq.PUSH, rig.daemon.inputs[0]).send_json({"event": "end", "frames": 2})
    with pytest.raises(TimeoutError):
        rig.receiver.receive(0.05, ends=True)
    with Sender(rig.daemon.inputs) as sender:
        send_numbered(sender, [0, 1])
    assert [number_of(rig.receive()), number_of(rig.receive())] == [0, 1]
    assert isinstance(rig.receive(), End)


def test_a_strangers_nonsense_does_not_stand_in_for_a_frame(connect, plain_socket):
    rig = connect()
    stranger, ender = (plain_socket(zmq.PUSH, rig.daemon.inputs[0]) for _ in range(2))
    assert number_of(rig.through(numbered(0), 0)) == 0
    stranger.send(b"nonsense")
    rig.daemon.await_counts(rejected=1)
    ender.send_json({"event": "end", "frames": 2})
    with pytest.raises(TimeoutError):
        rig.receiver.receive(0.05, ends=True)
    rig.sender.send(numbered(1), 1)
    assert number_of(rig.receive()) == 1
    assert isinstance(rig.receive(), End)


def test_an_end_that_nobody_reads_holds_up_neither_drain_nor_exit(start):
    daemon = start()
    with Sender(daemon.inputs, control=daemon.control) as sender:
        sender.end()
    assert daemon.control.drain()["processed"] == 0
    daemon.stop()


def test_frames_that_never_come_are_missing_once(connect, plain_socket):
    rig = connect()
    assert [number_of(rig.through(numbered(n), n, series="s")) for n in (0, 2)] == [0, 2]
    push = plain_socket(zmq.PUSH, rig.daemon.inputs[0])
    push.send_json({"event": "end", "series": "s", "frames": 5})
    assert isinstance(rig.receive(), End)
    last = rig.daemon.await_counts(missing=3)["last_series"]
    assert (last["received"], last["missing"]) == (2, 3)


def test_a_sender_gets_proof_of_delivery_or_the_reason(rig):
    rig.control.load("dark", numbered(0))
    with Sender(rig.daemon.inputs, control=rig.control) as sender:
        send_numbered(sender, range(3), series="good")
        sender.end()
        sender.send(numbered(0, (9, 9)), series="bad")
        with pytest.raises(DeliveryError, match=r"1 rejected.*9 x 9"):
            sender.end()
    assert receive_numbers(rig.receiver, 3) == [0, 1, 2]


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_frames_in_flight_leave(start, stack, signal_number):
    daemon = start(outputs=["tcp,push"])
    send_numbered(stack.enter_context(Sender(daemon.inputs)), range(3))
    daemon.await_counts(in_flight=3)
    daemon.process.send_signal(signal_number)
    with Receiver(daemon.outputs) as receiver:
        assert receive_numbers(receiver, 3) == [0, 1, 2]
    daemon.process.wait(PATIENCE_S)
    daemon.stop()


def test_frames_that_cannot_leave_are_reported_as_lost(start, stack):
    daemon = start()
    send_numbered(stack.enter_context(Sender(daemon.inputs)), range(3))
    daemon.await_counts(in_flight=3)
    daemon.stop(exit_status=1)
    assert re.search(f"3 frames.*{daemon.outputs[0]}", daemon.log())


@pytest.fixture
def reader_far_behind(start, plain_socket):
    """Its results have all left libzmq in the daemon, and most wait in the kernel."""
    daemon = start()
    pull = plain_socket(zmq.PULL, daemon.outputs[0], rcvhwm=2)
    with Sender(daemon.inputs) as sender:
        send_numbered(sender, range(100))
        sender.end()
        wait_until(lambda: daemon.control.status()["last_series"])
    daemon.control.drain()
    return daemon, pull


def test_the_exit_waits_for_a_reader_over_ipc(reader_far_behind):
    daemon, pull = reader_far_behind
    daemon.process.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        daemon.process.wait(0.3)
    headers = [json.loads(pull.recv_multipart()[0]) for _ in range(101)]
    assert [header.get("frame", "end") for header in headers] == [*range(100), "end"]
    daemon.process.wait(PATIENCE_S)
    daemon.stop()


def test_results_that_a_reader_never_takes_fail_the_exit(reader_far_behind):
    daemon, _ = reader_far_behind
    daemon.stop(exit_status=1)
    assert f"{daemon.outputs[0]} has not taken its last results" in daemon.log()
