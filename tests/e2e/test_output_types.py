"""Nothing is rounded or clipped unless the user asks."""

import json

import h5py
import numpy as np
import pytest
import zmq
from numpy.testing import assert_allclose

from e2e.rig import DTYPES, detector
from fluorod import Receiver
from harness.daemon import PATIENCE_S

pytestmark = pytest.mark.gpu

MOVES = {
    "": lambda x: x,
    "regulate k=3 | tap": lambda x: x,
    "regulate | crop roi=2,1,9,5 | flip | rotate": lambda x: np.rot90(x[1:6, 2:11][:, ::-1], -1),
    "rotate turns=-1 | flip axis=y | crop roi=1,3,5,7": lambda x: np.rot90(x)[::-1][3:10, 1:6],
}


def whole_range(rng, dtype, shape=(8, 37)):
    if dtype == "float32":
        return (rng.normal(size=shape) * 10 ** rng.uniform(-30, 30, shape)).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)


def test_a_chain_that_only_moves_or_measures_keeps_every_bit(connect, rng):
    rig = connect()
    for text, move in MOVES.items():
        rig.control.chain(text)
        for dtype in DTYPES:
            pixels = whole_range(rng, dtype)
            result = rig.through(pixels)
            assert (result.pixels.dtype, result.header["clipped"]) == (dtype, 0)
            assert np.array_equal(result.pixels, move(pixels)), (text, dtype)


def test_the_type_follows_the_chain_and_not_the_references(connect, rng):
    rig, pixels = connect(), whole_range(rng, "uint16")
    types = {
        "float32": ["offset", "gain", "defect", "median", "bin", "hold", "shutter", "ct"],
        "uint16": ["fluoro", "dsa", "window", "window | flip | shutter", "regulate target=5"],
    }
    types["float32"] += ["regulate target=5 digital_gain=2", "window | log"]
    for calibration in None, detector(rng, pixels.shape):
        for dtype, texts in types.items():
            for text in texts:
                rig.configure(text, calibration)
                assert rig.through(pixels).pixels.dtype == dtype, text


def test_a_pedestal_asks_for_counts(connect):
    result = connect("--pedestal", 100, chain="convolve kernel=-0.5").through(np.uint16([[61]]))
    assert (result.pixels.dtype, result.pixels[0, 0]) == ("uint16", 70)


def test_each_tap_has_the_type_of_its_point(connect, stack, rng):
    outputs = ["ipc,push", *(f"ipc,push,tap={name}" for name in ("raw", "flip", "log"))]
    rig = connect(chain="tap name=raw | flip | log | window", outputs=outputs)
    rig.receiver.close()
    readers = [stack.enter_context(Receiver(each)) for each in rig.daemon.outputs]
    pixels = whole_range(rng, "int32")
    rig.sender.send(pixels)
    shown, raw, flipped, logged = (each.receive(PATIENCE_S).pixels for each in readers)
    assert [each.dtype for each in (shown, raw, logged)] == ["uint16", "int32", "float32"]
    assert np.array_equal(raw, pixels)
    assert np.array_equal(flipped, pixels[:, ::-1])


def test_a_format_without_floats_takes_the_nearest_integers(start, plain_socket):
    daemon = start(chain="convolve kernel=-1.5", outputs=["ipc,push,format=array-1.0"])
    sender = plain_socket(zmq.PUSH, daemon.inputs[0])
    reader = plain_socket(zmq.PULL, daemon.outputs[0])
    for dtype in "int32", "uint16":
        sender.send_multipart([b'{"dtype": "uint16", "shape": [1, 1]}', np.uint16([60000])])
        header, pixels = reader.recv_multipart()
        assert json.loads(header)["type"] == dtype
        assert np.frombuffer(pixels, dtype) == (-90000 if dtype == "int32" else 60000)
        daemon.control.chain("")


def test_a_real_scan_through_ct(connect, data, tmp_path):
    with h5py.File(data / "diad-k11/k11-18014/k11-18014-imaging.h5") as file:
        frames = file["/entry/detector/detector"][:3101]
    flats, darks, projections = np.split(frames, [50, 100])
    np.save(tmp_path / "dark.npy", darks)
    np.save(tmp_path / "flat.npy", flats)
    rig = connect("--dark", tmp_path / "dark.npy", "--flat", tmp_path / "flat.npy", chain="ct")

    dark, flat = darks.mean(axis=0), flats.mean(axis=0)
    expected = -np.log((projections - dark) / (flat - dark))
    assert_allclose([each.pixels for each in rig.process(projections)], expected, rtol=0, atol=1e-6)
    assert expected.min() < -0.2 < 1 < expected.max()
