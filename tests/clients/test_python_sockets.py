"""Sender and Receiver over ZeroMQ."""

import random
import subprocess
import sys
import time

import numpy as np
import pytest
import zmq
from peers import accountant, answering, picture, publish, take, take_series

from fluorod import DeliveryError, End, Frame, Receiver, Sender
from fluorod._merge import SeqMerge

TCP = "tcp://127.0.0.1:*"


def test_listening_destroys_no_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("ipc") / "notes"
    path.write_text("kept")
    with pytest.raises(ConnectionError, match="not a socket"):
        Sender(f"ipc://{path},connect")
    assert path.read_text() == "kept"


def test_no_data_socket_has_heartbeats(monkeypatch, tmp_path_factory):
    """With a full queue they abort libzmq 4.3."""
    options = (zmq.HEARTBEAT_IVL, zmq.HEARTBEAT_TTL, zmq.HEARTBEAT_TIMEOUT)
    close, found = zmq.Socket.close, set()

    def note_and_close(socket, *arguments, **keywords):
        if not socket.closed:
            found.add((socket.type, any(socket.get(option) > 0 for option in options)))
        close(socket, *arguments, **keywords)

    monkeypatch.setattr(zmq.Socket, "close", note_and_close)
    folder = tmp_path_factory.mktemp("ipc")
    Sender(f"ipc://{folder}/a,connect").close()
    Receiver(f"ipc://{folder}/b,connect").close()
    Receiver(f"ipc://{folder}/c,connect,push").close()
    assert found >= {(zmq.PUSH, False), (zmq.SUB, False), (zmq.PULL, False)}
    assert not any(has_heartbeats for _, has_heartbeats in found)


def test_import_needs_only_numpy_and_pyzmq():
    script = "import sys; sys.modules.update(tifffile=None, tqdm=None); import fluorod"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", ">u4", "i2", ">i4", "f4", ">f4"])
def test_any_layout_arrives_row_after_row(listen, dtype):
    source, address = listen(zmq.PULL)
    whole = picture(1, dtype=dtype)
    views = [whole, whole.T, whole[::-1, 1::3], whole[:1, :1], np.broadcast_to(whole[0], (3, 10))]
    with Sender(address) as sender:
        for view in views:
            sender.send(view)
    for view in views:
        header, pixels = take(source)
        assert header == {"dtype": whole.dtype.name, "shape": list(view.shape)}
        assert np.array_equal(pixels, view)


def test_header_and_end(listen):
    source, address = listen(zmq.PULL, TCP)
    keys = {"series": 'a "é"\n', "source": "x", "time_ns": 2**62 + 1}
    with Sender(address.replace("127.0.0.1", "*")) as sender:
        for _ in range(2):
            sender.send(picture(0), frame=np.int64(17), meta={"kV": np.float32(70)}, **keys)
            sender.end()
            header = {"dtype": "uint16", "shape": [6, 10], "frame": 17, "meta": {"kV": 70}}
            assert take(source)[0] == header | keys
            assert take(source)[0] == {"event": "end", "series": keys["series"], "frames": 1}


def test_array_may_be_reused_at_once(listen):
    source, address = listen(zmq.PULL)
    with Sender(address) as sender:
        array = sender.acquire((1024, 1024), "uint16")
        for number in range(8):
            array[:] = number
            sender.send(array)
        assert all((take(source)[1] == number).all() for number in range(8))


@pytest.mark.parametrize(
    ("array", "keys", "words"),
    [
        (np.zeros((2, 2)), {}, "float64, expected one of uint8"),
        (np.zeros((2, 2, 3), "u1"), {}, r"\(2, 2, 3\), expected \(height, width\)"),
        (np.zeros((0, 2), "u1"), {}, "from 1 to 16384"),
        (np.zeros((1, 16385), "u1"), {}, "from 1 to 16384"),
        (picture(0), {"frame": 1.5}, "frame is 1.5"),
        (picture(0), {"time_ns": 2**63}, "fits 64 bits"),
        (picture(0), {"series": "é" * 128}, "255 bytes"),
        (picture(0), {"meta": "x" * 65536}, "at most 65536"),
    ],
)
def test_bad_frame_is_refused_and_costs_nothing(listen, array, keys, words):
    source, address = listen(zmq.PULL)
    with Sender(address) as sender:
        with pytest.raises(ValueError, match=words):
            sender.send(array, **keys)
        sender.end()
        assert take(source)[0] == {"event": "end", "frames": 0}


@pytest.mark.parametrize(
    ("client", "endpoint", "words"),
    [
        (Sender, "localhost:5555", "expected tcp://HOST:PORT"),
        (Sender, "tcp://127.0.0.1:0", "port from 1"),
        (Sender, "ipc:///none/a,push", "unknown option 'push'"),
        (Sender, "ipc:///none/a,queue=0", "queue is '0'"),
        (Sender, [], "empty"),
        (Sender, ["ring:///none/a", "ipc:///none/b"], "one of several"),
        (Receiver, ["ipc:///none/a", "ipc:///none/b"], "only push outputs"),
    ],
)
def test_bad_endpoint(client, endpoint, words):
    with pytest.raises(ValueError, match=words):
        client(endpoint)


def test_sender_listens_for_a_subscribing_daemon(sockets):
    address = f"ipc://{sockets}/in"
    with (
        zmq.Context() as context,
        context.socket(zmq.SUB) as source,
        Sender(f"{address}, sub, connect") as sender,
    ):
        source.subscribe(b"")
        source.connect(address)
        sender.send(picture(3))
        assert np.array_equal(take(source)[1], picture(3))


def test_absent_daemon_is_noticed(sockets):
    sender = Sender(f"ipc://{sockets}/none,queue=1", timeout=0.05)
    sender.send(picture(0))
    with pytest.raises(TimeoutError, match="none"):
        sender.send(picture(1))
    with pytest.raises(DeliveryError, match="may be lost"):
        sender.close()
    with pytest.raises(ValueError, match="closed"):
        sender.send(picture(2))


def test_daemon_may_leave_first(sockets):
    address = f"ipc://{sockets}/in"
    with Sender(address) as sender, zmq.Context() as context, context.socket(zmq.PULL) as source:
        source.bind(address)
        sender.send(picture(0))
        assert np.array_equal(take(source)[1], picture(0))


def test_closing_over_ipc_loses_nothing_to_a_full_queue(listen, meanwhile):
    source, address = listen(zmq.PULL, queue=4)

    def send():
        with Sender(address) as sender:
            for number in range(200):
                sender.send(picture(number))
            sender.end()

    sending = meanwhile(send)
    for number in range(200):
        assert np.array_equal(take(source)[1], picture(number))
        time.sleep(0.001)
    assert take(source)[0]["frames"] == 200
    sending.result()


def test_unclosed_sender_delivers_at_exit(listen):
    source, address = listen(zmq.PULL)
    script = f"""import fluorod, numpy
sender = fluorod.Sender({address!r})
for _ in range(10): sender.send(numpy.ones((1000, 1000), 'u2'))"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert sum(take(source)[1].sum() for _ in range(10)) == 10**7


def test_stripes_are_numbered_and_each_ends(listen):
    sources, addresses = zip(*(listen(zmq.PULL) for _ in range(3)), strict=True)
    with Sender(addresses) as sender:
        for number in range(7):
            sender.send(picture(number))
        sender.end("s")
    for lane, source in enumerate(sources):
        frames, end = take_series(source)
        assert [header["frame"] for header, _ in frames] == list(range(lane, 7, 3))
        assert end == {"event": "end", "series": "s", "frames": 7}


@pytest.mark.parametrize("loss", [None, "missing", "dropped", "rejected"])
def test_close_proves_delivery(listen, loss):
    source, address = listen(zmq.PULL)
    server, control = listen(zmq.REP)
    with answering(server, accountant(source, **({loss: 2} if loss else {}))):
        sender = Sender(address, control=control)
        for number in range(3):
            sender.send(picture(number), series="s")
        if loss:
            with pytest.raises(DeliveryError, match=f"of 3 .* counts 2 {loss}"):
                sender.close()
        else:
            sender.close()
    assert not source.poll(0) or source.recv_multipart()[0] == b'{"event":"padding"}'


def test_end_is_sent_even_without_proof(listen, sockets):
    source, address = listen(zmq.PULL)
    with Sender(address, control=f"{sockets}/none") as sender:
        with pytest.raises(DeliveryError, match="cannot be proven: no daemon"):
            sender.end()
        assert take(source)[0]["event"] == "end"


def test_viewer_is_subscribed_at_once(listen):
    output, address = listen(zmq.PUB, TCP)
    with Receiver(address) as receiver:
        publish(output, 0)
        assert np.array_equal(receiver.receive(timeout=5).pixels, picture(0))
        with pytest.raises(TimeoutError, match="no result came"):
            receiver.receive(timeout=0.01)


def test_ends_gaps_and_restarts(listen):
    output, address = listen(zmq.PUSH)
    with Receiver(f"{address},push") as receiver:
        for seq in 5, 6, None, 9, None, None, 0, 2:
            output.send_json({"event": "end"}) if seq is None else publish(output, seq)
        assert [frame.header["seq"] for frame in receiver] == [5, 6]
        assert receiver.receive(5).header["seq"] == 9
        assert receiver.receive(5, ends=True) == End({"event": "end"})
        assert [receiver.receive(5).header["seq"] for _ in range(2)] == [0, 2]
        assert (receiver.missed, receiver.restarts) == (3, 1)


def test_broken_result_costs_only_itself(listen):
    output, address = listen(zmq.PUSH)
    with Receiver(f"{address},push") as receiver:
        output.send_multipart([b'{"dtype": "uint16", "shape": [2, 2]}', b"abc"])
        publish(output, 1)
        with pytest.raises(ValueError, match="3 bytes"):
            receiver.receive(5)
        assert receiver.receive(5).header["seq"] == 1


def group(listen):
    outputs, addresses = zip(*(listen(zmq.PUSH) for _ in range(3)), strict=True)
    return outputs, [f"{address},push,group=g" for address in addresses]


def test_merge_hands_out_the_rest_of_a_dead_daemon_before_it_follows_the_new_one():
    merge, order = SeqMerge(2, 0), []
    lanes = [[100, 0, 2], [101, 103, 1]]
    for _ in range(6):
        for lane in merge.empty_lanes():
            if lanes[lane]:
                merge.put(lane, Frame({"seq": lanes[lane].pop(0)}, np.zeros((1, 1))))
        order.append(merge.pop().header["seq"])
    assert order == [100, 101, 103, 0, 1, 2]
    assert (merge.missed, merge.restarts) == (1, 1)


@pytest.mark.parametrize("seed", range(3))
def test_merge_restores_order(listen, seed):
    outputs, endpoints = group(listen)
    lanes = random.Random(seed).choices(range(3), k=61)
    with Receiver(endpoints, gap_timeout=5) as receiver:
        for lane in 2, 1, 0:  # one connection after the other
            for seq in (seq for seq in range(60) if lanes[seq] == lane):
                publish(outputs[lane], seq)
            if lanes[60] == lane:
                outputs[lane].send_json({"event": "end", "results": 60})
        assert [frame.header["seq"] for frame in receiver.series(5)] == list(range(60))
        assert receiver.missed == 0


def test_merge_gives_up_and_takes_back(listen):
    outputs, endpoints = group(listen)
    with Receiver(endpoints, gap_timeout=0.05) as receiver:
        publish(outputs[0], 0)
        publish(outputs[0], 3)
        assert [receiver.receive(5).header["seq"] for _ in range(2)] == [0, 3]
        assert receiver.missed == 2
        publish(outputs[1], 1)
        assert receiver.receive(5).header["seq"] == 1
        outputs[2].send_json({"event": "end", "results": 5})
        assert list(receiver) == []
        assert receiver.missed == 2  # 2 and 4
