"""Other people's programs, as published on PyPI, against the daemon on loopback."""

import itertools
import json

import numpy as np
import pytest
import zmq

from e2e.rig import meanwhile, noise
from fluorod import Receiver, Sender
from harness.daemon import PATIENCE_S, wait_until

PATIENCE_MS = int(PATIENCE_S * 1000)


@pytest.fixture
def frames(rng):
    return [noise(rng, (48, 70)) for _ in range(3)]


def address(endpoint):
    return endpoint.split(",")[0]


def send_when_read(daemon, frames, **header):
    wait_until(lambda: daemon.control.status()["outputs"][0]["readers"])
    with Sender(daemon.inputs) as sender:
        for number, pixels in enumerate(frames):
            sender.send(pixels, number, **header)
            sender.end()


def test_imagezmq_sends_requests(start, stack, frames):
    daemon = start(inputs=["tcp,rep"])
    receiver = stack.enter_context(Receiver(daemon.outputs))
    sender = pytest.importorskip("imagezmq").ImageSender(address(daemon.inputs[0]))
    stack.callback(sender.close)
    for pixels in frames:
        assert sender.send_image("camera", pixels) == b"OK"
        result = receiver.receive(PATIENCE_S)
        assert np.array_equal(result.pixels, pixels)
        assert result.header["source"] == "camera"
    assert b"send_image" in sender.send_jpg("camera", b"\xff\xd8")


def test_imagezmq_publishes(start, stack, frames):
    daemon = start(inputs=["tcp,sub,connect"])
    receiver = stack.enter_context(Receiver(daemon.outputs))
    sender = pytest.importorskip("imagezmq").ImageSender(address(daemon.inputs[0]), REQ_REP=False)
    stack.callback(sender.close)
    # Nothing tells a publisher that it is heard.
    wait_until(lambda: sender.send_image("camera", frames[0]) or daemon.counts()["received"])
    assert np.array_equal(receiver.receive(PATIENCE_S).pixels, frames[0])


@pytest.mark.parametrize(("options", "replies"), [("pub", False), ("req,connect", True)])
def test_imagezmq_receives(start, stack, frames, options, replies):
    daemon = start(outputs=[f"tcp,{options},format=imagezmq"])
    hub = pytest.importorskip("imagezmq").ImageHub(address(daemon.outputs[0]), REQ_REP=replies)
    stack.callback(hub.close)
    hub.zmq_socket.rcvtimeo = PATIENCE_MS
    with meanwhile(lambda: send_when_read(daemon, frames, source="panel")):
        for pixels in frames:
            name, image = hub.recv_image()
            if replies:
                hub.send_reply(b"OK")
            assert (name, image.tolist()) == ("panel", pixels.tolist())


def test_mflow_sends_and_receives(start, stack, frames):
    mflow = pytest.importorskip("mflow")
    daemon = start(inputs=["tcp,connect"], outputs=["tcp,push,format=array-1.0"])
    source = mflow.connect(address(daemon.inputs[0]), "bind", mflow.PUSH)
    stack.callback(source.disconnect)
    sink = mflow.connect(address(daemon.outputs[0]), receive_timeout=PATIENCE_MS)
    stack.callback(sink.disconnect)

    for number, pixels in enumerate(frames, 5):
        header = {"htype": "array-1.0", "type": "uint16", "shape": pixels.shape, "frame": number}
        source.forward({"header": header, "data": [pixels]})
        message = sink.receive().data
        assert message["header"]["frame"] == number
        assert np.array_equal(message["data"], [pixels])


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_dectris_compression_reads_our_results(start, stack, plain_socket, rng, dtype):
    decompress = pytest.importorskip("dectris.compression").decompress
    names = "bslz4", "lz4"
    daemon = start(outputs=[f"tcp,push,compression={name},dtype={dtype}" for name in names])
    readers = [plain_socket(zmq.PULL, output) for output in daemon.outputs]
    sender = stack.enter_context(Sender(daemon.inputs))

    for shape, top in itertools.product([(1, 3), (64, 64), (801, 1003)], [2, 256]):
        pixels = rng.integers(0, top, shape).astype(dtype)
        sender.send(pixels)
        for name, reader in zip(names, readers, strict=True):
            header, data = reader.recv_multipart()
            assert json.loads(header)["compression"] == name
            assert decompress(data, name, elem_size=pixels.itemsize) == pixels.tobytes()
            assert top > 2 or pixels.size < 100 or len(data) < 0.7 * pixels.nbytes
