"""Socket types and directions, viewers, and who owns a socket's path."""

import contextlib
import json
import signal
from pathlib import Path

import pytest
import zmq

from e2e.rig import (
    BACKEND,
    Rig,
    meanwhile,
    number_of,
    numbered,
    receive_numbers,
    run,
    send_numbered,
)
from fluorod import Receiver, Sender
from harness import wait_until
from harness.daemon import PATIENCE_S


def await_readers(daemon, *counts):
    wait_until(
        lambda: tuple(each["readers"] for each in daemon.control.status()["outputs"]), counts.__eq__
    )


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
@pytest.mark.parametrize(
    ("source", "destination"),
    [
        ("pull,bind", "pub"),
        ("connect", "push,connect"),
        ("sub", "pub,connect"),
        ("sub,connect", "push"),
    ],
)
def test_each_kind_of_endpoint(connect, transport, source, destination):
    rig = connect(inputs=[f"{transport},{source}"], outputs=[f"{transport},{destination}"])
    # A receiver that binds subscribes only within a call.
    with contextlib.suppress(TimeoutError):
        rig.receiver.receive(0.2 if destination == "pub,connect" else 0)
    await_readers(rig.daemon, 1)
    assert [number_of(rig.through(numbered(n), n)) for n in range(3)] == [0, 1, 2]

    status = rig.daemon.await_counts(processed=3)
    expected = {"endpoint": rig.daemon.inputs[0], "peers": 1, "received": 3, "disconnects": 0}
    assert [{key: each[key] for key in expected} for each in status["inputs"]] == [expected]
    # Viewers have a thread of their own, which counts a result once it has sent it.
    (output,) = wait_until(lambda: rig.control.status()["outputs"], lambda it: it[0]["sent"] == 3)
    assert output["endpoint"] == rig.daemon.outputs[0]
    assert output["lossless"] == ("push" in destination)


def test_a_connecting_input_finds_its_source_again(start, stack):
    daemon = start(inputs=["tcp,connect"])
    receiver = stack.enter_context(Receiver(daemon.outputs))
    for number in range(3):
        with Sender(daemon.inputs) as sender:
            send_numbered(sender, [number])
            assert receive_numbers(receiver, 1) == [number]


def test_results_leave_when_nobody_is_watching(start):
    daemon = start(outputs=["ipc,pub"])
    with Sender(daemon.inputs) as sender:
        send_numbered(sender, range(50))
        (output,) = daemon.await_counts(processed=50)["outputs"]
    assert (output["readers"], output["sent"]) == (0, 0)


def test_stalled_viewers_hold_nothing_up_and_cost_bounded_memory(start, stack, plain_socket):
    daemon = start(outputs=["tcp,push", "tcp,pub,queue=4"])
    rig = stack.enter_context(Rig(daemon, destination=daemon.outputs[0]))
    idle_bytes = daemon.control.status()["memory"]["resident_bytes"]
    viewers = []
    for count in range(1, 4):
        viewers.append(plain_socket(zmq.SUB, daemon.outputs[1], subscribe=b"", rcvhwm=1))
        await_readers(daemon, 1, count)
        for number in range(150):
            assert number_of(rig.through(numbered(number, (512, 1024)), number)) == number

    memory = daemon.await_counts(processed=450, dropped=0)["memory"]
    if "san.so" not in Path(f"/proc/{daemon.process.pid}/maps").read_text():  # sanitizers hoard
        assert memory["resident_bytes"] - idle_bytes <= memory["budget_bytes"]
    assert viewers[0].recv_json()["seq"] == 0


def test_a_stalled_viewer_costs_another_viewer_nothing(start, stack, plain_socket):
    daemon = start(outputs=["tcp,pub,queue=4"])
    stalled = plain_socket(zmq.SUB, daemon.outputs[0], subscribe=b"", rcvhwm=1)
    rig = stack.enter_context(Rig(daemon))
    await_readers(daemon, 2)
    for number in range(60):
        assert number_of(rig.through(numbered(number, (512, 1024)), number)) == number
    assert daemon.control.status()["outputs"][0]["skipped"] > 0

    seen = []
    while not seen or seen[-1] < 60:
        rig.through(numbered(0))
        if stalled.poll(10):
            seen.append(json.loads(stalled.recv_multipart()[0])["seq"])
    assert seen == sorted(set(seen))
    assert len(seen) < 60


@pytest.mark.gpu
def test_readers_that_leave_with_results_on_loan_give_them_back(start, stack, plain_socket):
    daemon = start(outputs=["tcp,push,queue=2"])
    sender = stack.enter_context(Sender(daemon.inputs, timeout=PATIENCE_S))
    # A result is larger than the kernel's buffers, so each reader leaves some unsent.
    with meanwhile(send_numbered, sender, range(40), (2048, 2048)):
        for _ in range(4):
            with plain_socket(zmq.PULL, daemon.outputs[0], rcvhwm=1, rcvbuf=4096) as reader:
                reader.recv_multipart()
            await_readers(daemon, 0)
        with Receiver(daemon.outputs) as receiver:
            while receive_numbers(receiver, 1) != [39]:
                pass
    daemon.await_counts(processed=40, in_flight=0)


@pytest.mark.parametrize("flag", ["--control", "--input", "--output", "--ring"])
def test_a_second_daemon_is_refused_and_leaves_the_first_alone(start, tmp_path_factory, flag):
    first, folder = start(ring=True), tmp_path_factory.mktemp("second")
    taken = {
        "--control": first.control.address,
        "--input": first.inputs[0],
        "--output": first.outputs[0],
        "--ring": str(first.ring_path),
    }
    own = {name: f"ipc://{folder}/{name[2:]}" for name in ("--control", "--input", "--output")}
    flags = [word for pair in {**own, flag: taken[flag]}.items() for word in pair]
    second = run("fluorod", "--backend", BACKEND, "--state-dir", folder, *flags)
    assert second.returncode == 1
    assert str(first.folder) in second.stderr

    with Rig(first) as rig, Sender(first.ring) as producer:
        assert number_of(rig.through(numbered(1), 1)) == 1
        send_numbered(producer, [2])
        assert receive_numbers(rig.receiver, 1) == [2]
    first.await_counts(processed=2)


def test_the_sockets_of_a_killed_daemon_can_be_taken_over(start, stack):
    dead = start(ring=True)
    dead.stop(signal.SIGKILL, exit_status=-signal.SIGKILL)
    flags = ("--input", dead.inputs[0], "--output", dead.outputs[0], "--ring", dead.ring_path)
    rig = stack.enter_context(Rig(start(*flags, inputs=[], outputs=[]), dead.inputs, dead.outputs))
    assert number_of(rig.through(numbered(1), 1)) == 1


@pytest.mark.parametrize("flag", ["--input", "--ring"])
def test_a_file_at_a_sockets_path_is_not_destroyed(start, tmp_path_factory, flag):
    notes = tmp_path_factory.mktemp("taken") / "notes"
    notes.write_text("precious")
    with pytest.raises(RuntimeError, match=f"(?s)exited with 1.*{notes}"):
        start(flag, notes if flag == "--ring" else f"ipc://{notes}")
    assert notes.read_text() == "precious"


def test_a_port_in_use_is_named(start):
    (taken,) = start(inputs=["tcp"]).inputs
    with pytest.raises(RuntimeError, match=f"(?s)exited with 1.*{taken}"):
        start("--input", taken)
