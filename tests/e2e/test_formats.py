"""What an output's options make of the results."""

import json
import sys
import time

import numpy as np
import pytest
import zmq

from e2e.rig import Rig, noise, number_of, numbered, send_numbered
from fluorod import Receiver, Sender
from harness.daemon import PATIENCE_S, wait_until


def await_readers(daemon):
    wait_until(lambda: all(each["readers"] for each in daemon.control.status()["outputs"]))


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["push", "pub"])
@pytest.mark.parametrize("compression", ["bslz4", "lz4"])
def test_one_daemon_reads_what_another_compresses(start, stack, rng, compression, kind):
    first = start(outputs=[f"tcp,{kind},compression={compression},threads=3"])
    link = f"{first.outputs[0].split(',')[0]},connect,{'pull' if kind == 'push' else 'sub'}"
    second = start("--input", link, inputs=[])
    rig = stack.enter_context(Rig(second, source=first.inputs))
    await_readers(first)
    for shape, bits in ((1, 1), 16), ((3, 7), 16), ((701, 903), 3), ((512, 1024), 16):
        pixels = noise(rng, shape) >> 16 - bits
        assert np.array_equal(rig.through(pixels).pixels, pixels)


def test_our_receiver_reads_compressed_results_or_says_what_it_needs(connect, rng, monkeypatch):
    pytest.importorskip("dectris.compression")
    rig, pixels = connect(outputs=["ipc,push,compression=bslz4"]), noise(rng, (31, 200))
    assert np.array_equal(rig.process([pixels])[0].pixels, pixels)
    monkeypatch.setitem(sys.modules, "dectris.compression", None)
    with pytest.raises(ImportError, match="install dectris-compression"):
        rig.through(pixels)


@pytest.mark.parametrize("kind", ["push", "pub"])
def test_every_nth_result_and_every_end(connect, kind):
    rig = connect(outputs=[f"ipc,{kind},every=4"])
    await_readers(rig.daemon)
    send_numbered(rig.sender, range(10))
    rig.sender.end()
    assert [number_of(each) for each in rig.receiver.series(PATIENCE_S)] == [0, 4, 8]
    assert rig.control.status()["outputs"][0]["skipped"] == 0


def test_a_largest_rate_thins_only_its_own_output(start, stack):
    daemon = start(outputs=["ipc,pub,rate=20", "ipc,push"])
    viewer = stack.enter_context(Receiver(daemon.outputs[0]))
    rig = stack.enter_context(Rig(daemon, destination=daemon.outputs[1]))
    await_readers(daemon)

    began = time.monotonic()
    for number in range(300):
        assert number_of(rig.through(numbered(number), number)) == number
    seconds = time.monotonic() - began
    time.sleep(0.06)
    rig.through(numbered(300), 300)
    rig.sender.end()
    seen = [number_of(each) for each in viewer.series(PATIENCE_S)]
    assert (seen[0], seen[-1]) == (0, 300)
    assert len(seen) - 1 <= 20 * seconds + 2


def test_an_array_header_suits_adzmqs_driver(start, stack, plain_socket):
    daemon = start(outputs=["ipc,push,format=array-1.0"])
    reader = plain_socket(zmq.PULL, daemon.outputs[0])
    sender = stack.enter_context(Sender(daemon.inputs))
    sender.send(numbered(1, (2, 3)), 17, series="s", meta="m" * 5000)
    sender.end()
    sender.send(numbered(2, (2, 3)), series="\1" * 255, source="\2" * 255)

    (first, pixels), (second, _) = reader.recv_multipart(), reader.recv_multipart()
    form = {"htype": "array-1.0", "type": "uint16", "dtype": "uint16", "shape": [2, 3]}
    assert json.loads(first) == {**form, "frame": 17, "seq": 0, "series": "s"}
    assert json.loads(second) == {**form, "frame": 1, "seq": 1}
    assert pixels == numbered(1, (2, 3)).tobytes()


def test_our_clients_speak_req_and_rep(connect):
    rig = connect(inputs=["ipc,rep"], outputs=["tcp,req"])
    assert [number_of(each) for each in rig.process([*map(numbered, range(20))])] == [*range(20)]


def test_a_req_output_waits_for_a_reply_but_not_from_the_dead(start, stack, plain_socket):
    daemon = start(outputs=["tcp,req,format=imagezmq"])
    silent = plain_socket(zmq.REP, daemon.outputs[0])
    send_numbered(stack.enter_context(Sender(daemon.inputs)), range(2))
    assert json.loads(silent.recv_multipart()[0])["frame"] == 0
    daemon.await_counts(processed=1, in_flight=1)
    silent.close()
    assert json.loads(plain_socket(zmq.REP, daemon.outputs[0]).recv_multipart()[0])["frame"] == 1
