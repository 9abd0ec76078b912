"""Gaps, reordering, and one stream over several connections."""

import pytest
import zmq

from e2e.compare import check_chain
from e2e.rig import meanwhile, noise, number_of, numbered, receive_numbers, send_numbered
from fluorod import End, Receiver, Sender
from harness import wait_until
from harness.daemon import PATIENCE_S

NEVER_MS = 60000


def test_gaps_are_counted_for_each_source_and_series(connect):
    rig = connect()

    def counts_after(numbers, **names):
        send_numbered(rig.sender, numbers, **names)
        assert receive_numbers(rig.receiver, len(numbers)) == numbers
        counts = rig.daemon.counts()
        return counts["missing"], counts["late"], counts["repeated"]

    assert counts_after([10, 11, 15], source="a") == (3, 0, 0)
    assert counts_after([500, 501], source="b") == (3, 0, 0)
    assert counts_after([16, 13], source="a") == (2, 1, 0)
    assert counts_after([500, 501, 502], source="b") == (2, 1, 1)
    assert counts_after([900], source="b", series="next") == (2, 1, 1)


def test_reorder_restores_the_order(connect, rng):
    rig = connect("--reorder", 8, "--reorder-ms", NEVER_MS)
    shuffled = [int(n) for block in range(0, 200, 8) for n in block + rng.permutation(8)]
    with meanwhile(send_numbered, rig.sender, shuffled):
        assert receive_numbers(rig.receiver, 200) == list(range(200))
    rig.daemon.await_counts(processed=200, missing=0, late=0)


def test_reorder_gives_up_after_its_time_and_still_takes_the_late_frame(connect):
    rig = connect("--reorder", 8, "--reorder-ms", 50)
    send_numbered(rig.sender, [0, 2, 3])
    assert receive_numbers(rig.receiver, 3) == [0, 2, 3]
    rig.daemon.await_counts(missing=1, late=0)
    assert number_of(rig.through(numbered(1), 1)) == 1
    rig.daemon.await_counts(missing=0, late=1)
    wait_until(rig.daemon.log, lambda log: "1 frames came late" in log)


def test_reorder_gives_up_when_its_window_is_full(connect):
    rig = connect("--reorder", 3, "--reorder-ms", NEVER_MS)
    send_numbered(rig.sender, [0, 4, 3, 2])
    assert receive_numbers(rig.receiver, 1) == [0]
    rig.daemon.await_counts(received=4, in_flight=3)
    send_numbered(rig.sender, [5])
    assert receive_numbers(rig.receiver, 4) == [2, 3, 4, 5]
    rig.daemon.await_counts(missing=1)


def test_an_end_releases_the_frames_that_wait(connect):
    rig = connect("--reorder", 8, "--reorder-ms", NEVER_MS)
    send_numbered(rig.sender, [3, 0, 2])
    rig.sender.end()
    assert [number_of(result) for result in rig.receiver.series(PATIENCE_S)] == [0, 2, 3]


def test_frames_without_numbers_do_not_wait(connect):
    rig = connect("--reorder", 8, "--reorder-ms", NEVER_MS)
    assert (rig.through(numbered(9)).pixels == 9).all()


def test_an_input_that_runs_ahead_is_held_back(start, stack):
    daemon = start("--reorder", 2, "--reorder-ms", NEVER_MS, inputs=["tcp", "tcp"])
    receiver = stack.enter_context(Receiver(daemon.outputs))
    even, odd = (stack.enter_context(Sender(each)) for each in daemon.inputs)
    wait_until(daemon.control.status, lambda it: all(each["peers"] for each in it["inputs"]))
    send_numbered(even, range(0, 30, 2))
    wait_until(daemon.counts, lambda counts: counts["in_flight"] >= 2)
    send_numbered(odd, range(1, 30, 2))
    assert receive_numbers(receiver, 30) == list(range(30))


@pytest.mark.gpu
def test_four_connections_each_way_make_one_stream(connect, rng):
    flags = ("--reorder", 8, "--reorder-ms", NEVER_MS, "--output-type", "float32")
    rig = connect(*flags, inputs=["tcp"] * 4, outputs=["tcp,push,group=all"] * 4)
    frames = [noise(rng, (120, 130)) for _ in range(100)]
    for _ in range(2):
        check_chain(rig, "recursive weight=0.5", frames)
    status = rig.daemon.await_counts(processed=200, missing=0, late=0, repeated=0)
    assert [each["received"] for each in status["inputs"]] == [50] * 4
    assert [each["sent"] for each in status["outputs"]] == [50] * 4
    assert rig.receiver.missed == 0


def test_a_group_shares_what_each_other_output_gets_whole(start, stack):
    daemon = start(outputs=["ipc,push,group=pair", "ipc,push", "ipc,push,group=pair"])
    first, whole, second = (stack.enter_context(Receiver(each)) for each in daemon.outputs)
    sender = stack.enter_context(Sender(daemon.inputs))
    send_numbered(sender, range(6))
    sender.end()
    assert receive_numbers(whole, 6) == list(range(6))
    assert isinstance(whole.receive(PATIENCE_S, ends=True), End)
    assert sorted([receive_numbers(first, 3), receive_numbers(second, 3)]) == [[0, 2, 4], [1, 3, 5]]


def test_the_viewers_of_a_group_take_turns(start, stack):
    daemon = start(outputs=["ipc,group=pair", "ipc", "ipc,group=pair"])
    first, whole, second = (stack.enter_context(Receiver(each)) for each in daemon.outputs)
    wait_until(daemon.control.status, lambda now: all(each["readers"] for each in now["outputs"]))
    sender = stack.enter_context(Sender(daemon.inputs))
    send_numbered(sender, range(3))
    sender.end()
    send_numbered(sender, [3])
    assert receive_numbers(whole, 4) == [0, 1, 2, 3]
    assert receive_numbers(first, 2) == [0, 2]
    assert isinstance(first.receive(PATIENCE_S, ends=True), End)
    one, end, three = (second.receive(PATIENCE_S, ends=True) for _ in range(3))
    assert (number_of(one), type(end), number_of(three)) == (1, End, 3)


def test_a_short_series_that_overtakes_a_longer_one_ends_once(start, stack, plain_socket):
    daemon = start(inputs=["ipc"] * 3)
    receiver = stack.enter_context(Receiver(daemon.outputs))
    sockets = [plain_socket(zmq.PUSH, each) for each in daemon.inputs]
    lengths, sent = [3, 1, 3], 0
    for lane, socket in enumerate(sockets):
        for length in lengths:
            if lane < length:
                socket.send_json({"dtype": "uint8", "shape": [1, 1], "frame": lane}, zmq.SNDMORE)
                socket.send(b"\0")
                sent += 1
            socket.send_json({"event": "end", "frames": length})
        daemon.await_counts(received=sent)
    messages = [receiver.receive(PATIENCE_S, ends=True) for _ in range(sent + len(lengths))]
    assert [each.header["frames"] for each in messages if isinstance(each, End)] == lengths
    assert daemon.control.drain()["processed"] == sent
    assert daemon.control.status()["last_series"]["number"] == len(lengths)
    assert daemon.counts()["missing"] == 0


def test_each_series_gets_the_rejections_that_are_its_own(start, stack):
    daemon = start(chain="offset", outputs=["ipc"])
    daemon.control.load("dark", numbered(0))
    senders = {name: stack.enter_context(Sender(daemon.inputs)) for name in ("a", "b", None)}
    for name, bad in ("a", 1), ("b", 2), (None, 0):
        send_numbered(senders[name], range(bad), (5, 5), series=name)
        send_numbered(senders[name], [bad], series=name)
    daemon.await_counts(processed=3, rejected=3)
    for number, (name, bad) in enumerate([(None, 0), ("a", 1), ("b", 2)], 1):
        senders[name].end()
        last = wait_until(
            lambda: daemon.control.status()["last_series"],
            lambda last, number=number: last and last["number"] == number,
        )
        assert (last["received"], last["rejected"], last["missing"]) == (bad + 1, bad, 0)
