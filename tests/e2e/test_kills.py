"""A producer, a reader or the daemon is killed in the middle of a frame, and started again."""

import contextlib
import signal

import pytest
import zmq

from e2e import checked
from e2e.client_process import LANGUAGES, ClientError, ClientProcess
from e2e.relay import Relay
from e2e.rig import meanwhile
from fluorod import End, Receiver, Sender
from harness import wait_until
from harness.daemon import PATIENCE_S

pytestmark = pytest.mark.gpu

SHAPE = (300, 400)
HALF_A_FRAME = SHAPE[0] * SHAPE[1]

each_language = pytest.mark.parametrize("language", LANGUAGES)


@pytest.fixture
def start_client(stack, language):
    def started(*words):
        client = ClientProcess(language)
        stack.callback(client.kill)
        client.do(*words)
        return client

    return started


@pytest.fixture
def start_relay(stack):
    return lambda daemon, endpoint: stack.enter_context(
        contextlib.closing(Relay(endpoint, daemon.folder))
    )


def received(receiver, count):
    return [checked.check(receiver.receive(PATIENCE_S)) for _ in range(count)]


def kill(daemon):
    daemon.stop(signal.SIGKILL, exit_status=-signal.SIGKILL)


@each_language
@pytest.mark.parametrize("way", ["tcp", "ipc", "tcp,rep", "ring"])
def test_a_killed_producer_costs_only_the_frame_that_it_was_sending(
    start, stack, start_client, start_relay, way
):
    daemon = start(inputs=[way.replace("ring", "ipc")], ring=True, chain=checked.CHAIN)
    relay = start_relay(daemon, daemon.inputs[0])
    opening = "sender", daemon.ring if way == "ring" else relay.endpoint, daemon.control.address
    receiver = stack.enter_context(Receiver(daemon.outputs))

    def live_and_die(numbers):
        producer = start_client(*opening)
        checked.send(producer, numbers[:-1], SHAPE)
        assert received(receiver, len(numbers) - 1) == list(numbers[:-1])
        if way == "ring":
            checked.send(producer, numbers[-1:], SHAPE, verb="fill")
        else:
            relay.stop_after(HALF_A_FRAME)
            checked.send(producer, numbers[-1:], SHAPE)
            relay.await_stop()
        producer.kill()
        relay.cut()
        wait_until(
            daemon.control.status,
            lambda now: not (now["inputs"][0]["peers"] or now["ring"]["cells_held"]),
        )

    live_and_die(range(5))
    live_and_die(range(5, 8))  # it goes on after the frame that it thought it had sent
    producer = start_client(*opening)
    checked.send(producer, range(3), SHAPE)  # and this one starts over
    producer.do("end")
    assert [checked.check(each) for each in receiver.series(PATIENCE_S)] == [0, 1, 2]

    status = daemon.await_counts(received=9, processed=9, missing=1, repeated=1)
    assert status["last_series"]["received"] == 3
    assert status["inputs"][0]["disconnects"] == (0 if way == "ring" else 2)
    assert receiver.missed == 0
    wait_until(daemon.log, lambda log: "1 frames are missing" in log)


def test_a_dead_producers_frames_do_not_make_up_for_the_next_ones_loss(connect, plain_socket):
    rig = connect(chain=checked.CHAIN)
    checked.send(rig.sender, range(8))
    assert received(rig.receiver, 8) == list(range(8))
    push = plain_socket(zmq.PUSH, rig.daemon.inputs[0])
    for number in range(2):
        push.send_multipart(checked.message(number))
    push.send_json({"event": "end", "frames": 5})
    assert [checked.check(each) for each in rig.receiver.series(PATIENCE_S)] == [0, 1]
    last = rig.daemon.await_counts(processed=10, missing=3)["last_series"]
    assert (last["received"], last["missing"]) == (2, 3)


@each_language
@pytest.mark.parametrize("way", ["tcp,push", "ipc,push", "tcp,req", "ring"])
def test_a_killed_reader_is_reported_and_the_next_one_goes_on(
    start, stack, start_client, start_relay, way
):
    daemon = start(outputs=["ipc" if way == "ring" else way], ring=True, chain=checked.CHAIN)
    relay = start_relay(daemon, daemon.outputs[0])
    endpoint, index = (daemon.ring, 1) if way == "ring" else (relay.endpoint, 0)
    sender = stack.enter_context(Sender(daemon.inputs, control=daemon.control))

    def output():
        return daemon.control.status()["outputs"][index]

    reader = start_client("receiver", endpoint)
    checked.send(sender, range(3), SHAPE)
    assert [checked.check(reader.receive()) for _ in range(3)] == [0, 1, 2]
    relay.stop_after(HALF_A_FRAME)
    checked.send(sender, [3, 4], SHAPE)
    if way == "ring":
        assert checked.check(reader.receive("keep")) == 3
    else:
        relay.await_stop()
    lost = 1 if way == "tcp,req" else 2  # which waits for the reply to the one before
    wait_until(output, lambda now: now["sent"] == 3 + lost)
    reader.kill()
    relay.cut()
    wait_until(output, lambda now: (now["readers"], now["disconnects"]) == (0, 1))
    wait_until(daemon.log, lambda log: "may be lost" in log)

    reader = start_client("receiver", endpoint)
    checked.send(sender, range(5, 12), SHAPE)
    results = [reader.receive() for _ in range(3 + lost, 12)]
    assert [checked.check(each) for each in results] == list(range(3 + lost, 12))
    assert [each.header["seq"] for each in results] == list(range(3 + lost, 12))
    sender.end()
    assert reader.receive().header["results"] == 12
    daemon.await_counts(received=12, processed=12, missing=0)


@each_language
@pytest.mark.parametrize(
    ("source", "destination"), [("tcp", "tcp,push"), ("ipc", "ipc,push"), ("tcp,rep", "tcp,req")]
)
def test_clients_outlive_a_killed_daemon_and_tell_of_it(
    start, start_client, start_relay, source, destination
):
    daemon = start(inputs=[source], outputs=[destination], chain=checked.CHAIN)
    inward, outward = start_relay(daemon, daemon.inputs[0]), start_relay(daemon, daemon.outputs[0])
    producer = start_client("sender", inward.endpoint, daemon.control.address)
    reader = start_client("receiver", outward.endpoint)
    checked.send(producer, range(3), SHAPE)
    assert [checked.check(reader.receive()) for _ in range(3)] == [0, 1, 2]

    for relay, number in (outward, 3), (inward, 4):
        relay.stop_after(HALF_A_FRAME)
        checked.send(producer, [number], SHAPE)
        relay.await_stop()
    kill(daemon)
    daemon.start()
    inward.cut()
    outward.cut()
    wait_until(daemon.control.status, lambda now: now["inputs"][0]["peers"])

    checked.send(producer, range(5, 8), SHAPE)
    assert [checked.check(reader.receive()) for _ in range(3)] == [5, 6, 7]
    with pytest.raises(ClientError, match=r"of 8 frame.* 5 missing"):
        producer.do("end")
    assert isinstance(reader.receive(), End)
    assert (reader.restarts, reader.missed) == (1, 0)

    checked.send(producer, range(2), SHAPE)
    assert [checked.check(reader.receive()) for _ in range(2)] == [0, 1]
    producer.do("end")
    daemon.await_counts(received=5, processed=5, missing=5)


@each_language
def test_peers_of_the_ring_are_told_of_a_killed_daemon_and_attach_anew(start, stack, start_client):
    daemon = start(ring=True, chain=checked.CHAIN)
    producer, reader = start_client("sender", daemon.ring), start_client("receiver", daemon.ring)
    # Nobody reads the socket output, so the daemon keeps these cells.
    checked.send(producer, range(2), SHAPE)
    assert checked.check(reader.receive("keep")) == 0
    daemon.await_counts(in_flight=2)
    kill(daemon)
    daemon.start()

    with pytest.raises(ClientError, match="has closed"):
        reader.receive()
    with pytest.raises(ClientError, match="has closed"):
        checked.send(producer, [2], SHAPE)
    with pytest.raises(ClientError, match="may be lost"):
        producer.do("close")
    reader.do("close")

    stack.enter_context(Receiver(daemon.outputs))
    producer.do("sender", daemon.ring, daemon.control.address)
    reader.do("receiver", daemon.ring)
    checked.send(producer, range(3), SHAPE)
    assert [checked.check(reader.receive()) for _ in range(3)] == [0, 1, 2]
    producer.do("end")
    daemon.await_counts(received=3, processed=3, missing=0)


@each_language
def test_a_sender_whose_last_request_dies_with_the_daemon_says_so(start, start_client, start_relay):
    daemon = start(inputs=["tcp,rep"])
    relay = start_relay(daemon, daemon.inputs[0])
    producer = start_client("sender", relay.endpoint)
    relay.stop_after(HALF_A_FRAME)
    checked.send(producer, [0], SHAPE)
    relay.await_stop()
    kill(daemon)
    relay.cut()
    with pytest.raises(ClientError, match="may be lost"):
        producer.do("close")


@each_language
def test_proof_counts_from_a_daemon_that_hangs_up_after_each_reply(start, start_client):
    daemon = start()
    path = daemon.folder / "fleeting"
    address = f"ipc://{path}"
    producer = start_client("sender", daemon.inputs[0], address)
    account = {
        "series": None,
        "frames": 0,
        "received": 0,
        "dropped": 0,
        "rejected": 0,
        "missing": 0,
    }

    def answer(count):
        for number in range(count):
            with zmq.Context() as context, context.socket(zmq.REP) as control:
                control.bind(address)
                assert control.poll(PATIENCE_S * 1000)
                control.recv()
                path.unlink()  # or the next request could still find this socket
                control.send_json({"ok": True, "last_series": account | {"number": number}})

    with meanwhile(answer, 20):
        for _ in range(10):
            producer.do("end")
