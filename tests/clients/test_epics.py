"""`fluorod-client epics` between p4p's own server and client. All of it is on loopback, on ports
that nobody else has."""

import contextlib
import math
import os
import queue
import signal
import socket
import subprocess
import sys
import time
import zlib

import bitshuffle
import imagecodecs
import lz4.block
import numpy as np
import pytest
from p4p import Value
from p4p.client.thread import Context, RemoteError
from p4p.nt import NTNDArray, NTScalar
from p4p.server import Server
from p4p.server.thread import SharedPV

from fluorod import End, Receiver, Sender
from fluorod._epics_command import client_network, server_network
from fluorod._ntndarray import to_message
from harness import Daemon, wait_until
from harness.daemon import PATIENCE_S

SHAPE = (67, 93)  # two of bitshuffle's blocks at 16 bits, and pixels that are left over
UNIONS = {"u1": (5, "ubyte"), "i1": (1, "byte"), "i2": (2, "short"), "u2": (6, "ushort")}
UNIONS |= {"i4": (3, "int"), "u4": (7, "uint"), "f4": (9, "float"), "f8": (10, "double")}
PACKERS = {
    "bslz4": lambda pixels: bitshuffle.compress_lz4(pixels).tobytes(),
    "lz4": lambda pixels: lz4.block.compress(pixels.tobytes(), store_size=False),
    "lz4hdf5": lambda pixels: imagecodecs.lz4h5_encode(pixels.tobytes(), blocksize=4096),
    "zlib": lambda pixels: zlib.compress(pixels.tobytes()),
    "blosc": lambda pixels: imagecodecs.blosc_encode(pixels),
    "jpeg": lambda pixels: imagecodecs.jpeg8_encode(pixels),
}


def area_detector(pixels, number, codec="", /, **fields):
    """As ADCore's NTNDArrayConverter fills it in."""
    scalar_type, union = UNIONS[pixels.dtype.str[1:]]
    data = np.frombuffer(PACKERS[codec](pixels), np.uint8) if codec else pixels.ravel()
    return Value(
        NTNDArray.buildType(),
        {
            "value": (f"{'ubyte' if codec else union}Value", data),
            "codec": {"name": codec, "parameters": ("i", scalar_type)},
            "compressedSize": data.nbytes,
            "uncompressedSize": pixels.nbytes,
            "uniqueId": number,
            "dimension": [{"size": side, "binning": 1} for side in pixels.shape[::-1]],
            **fields,
        },
    )


def udp_socket(host="127.0.0.1"):
    made = socket.socket(type=socket.SOCK_DGRAM)
    made.bind((host, 0))
    return made


def free_port():
    with udp_socket() as probe:
        return str(probe.getsockname()[1])


class Bridge:
    """The command, with a detector's server before it and a client behind it."""

    def __init__(self, stack, daemon, *flags, fed=True, **environment):
        self.daemon, self.control = daemon, daemon.control
        self.source = SharedPV(initial=Value(NTNDArray.buildType()))
        self.others = {"DET:Gain": SharedPV(nt=NTScalar("d"), initial=1.0)}
        self.detector = self.start_detector(stack, "0")
        self.detector_port, port = self.detector.conf()["EPICS_PVA_BROADCAST_PORT"], free_port()
        environment |= {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "EPICS_PVAS_SERVER_PORT": "0",
            "EPICS_PVAS_BROADCAST_PORT": port,
            "EPICS_PVA_BROADCAST_PORT": self.detector_port,
        }
        command = [sys.executable, "-m", "fluorod", "epics", "--prefix", "FL"]
        command += ["--control", daemon.control.address, "--output", daemon.outputs[0]]
        command += ["--from", "DET:Image", "--input", daemon.inputs[0]] * fed + list(flags)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = stack.enter_context(
            subprocess.Popen(command, env={**os.environ, **environment}, **pipes)
        )
        stack.callback(self.process.kill)
        self.greeting = self.process.stdout.readline()
        conf = {
            "EPICS_PVA_ADDR_LIST": f"127.0.0.1:{port}",
            "EPICS_PVA_AUTO_ADDR_LIST": "NO",
            "EPICS_PVA_INTF_ADDR_LIST": "127.0.0.1",
            "EPICS_PVA_BROADCAST_PORT": free_port(),
        }
        self.client = stack.enter_context(Context("pva", conf=conf, useenv=False))

    def start_detector(self, stack, port):
        conf = {
            "EPICS_PVAS_INTF_ADDR_LIST": "127.0.0.1",
            "EPICS_PVAS_BEACON_ADDR_LIST": "127.0.0.1",
            "EPICS_PVAS_AUTO_BEACON_ADDR_LIST": "NO",
            "EPICS_PVAS_SERVER_PORT": "0",
            "EPICS_PVAS_BROADCAST_PORT": port,
        }
        pvs = {"DET:Image": self.source, **self.others}
        return stack.enter_context(Server([pvs], conf=conf, useenv=False))

    def get(self, name):
        return self.client.get(f"FL:{name}", timeout=PATIENCE_S)

    def put(self, name, value):
        self.client.put(f"FL:{name}", value, timeout=PATIENCE_S)

    def await_value(self, name, value):
        wait_until(lambda: self.get(name), lambda seen: seen == value)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(PATIENCE_S), self.process.stderr.read()


@pytest.fixture
def stack():
    with contextlib.ExitStack() as entered:
        yield entered


@pytest.fixture
def daemon(stack):
    flags = "--chain", "", "--threads", 1
    return stack.enter_context(Daemon(*flags, outputs=["ipc,pub", "ipc,push"], ring=True))


@pytest.fixture
def results(stack, daemon):
    receiver = stack.enter_context(Receiver(daemon.outputs[1]))
    return lambda: receiver.receive(PATIENCE_S, ends=True)


def fed_bridge(stack, daemon, *flags, **environment):
    bridge = Bridge(stack, daemon, *flags, **environment)
    bridge.await_value("From:Connected", True)
    return bridge


def counts(rng, dtype="u2"):
    return rng.poisson(3, SHAPE).astype(dtype)


def test_an_array_comes_back_processed_with_all_that_it_said(stack, daemon, results, rng):
    daemon.control.load("dark", np.ones(SHAPE))
    daemon.control.chain("offset | crop roi=0,0,40,30")
    bridge, images = fed_bridge(stack, daemon), queue.Queue()
    stack.enter_context(bridge.client.monitor("FL:Image", images.put))
    assert images.get(timeout=PATIENCE_S).size == 0

    said = {"ColorMode": ("i", 0), "Energy": 12.4, "Sample": 'Si "111" µ'}
    fields = {
        "dataTimeStamp": {"secondsPastEpoch": 1_700_000_000, "nanoseconds": 123_456_789},
        "timeStamp": {"secondsPastEpoch": 1_700_000_001, "nanoseconds": 5},
        "attribute": [{"name": name, "value": value} for name, value in said.items()],
    }
    for number in 7, 8, 11, 12:
        bridge.source.post(area_detector(pixels := counts(rng), number, **fields))
        image, header = images.get(timeout=PATIENCE_S), results().header
        assert (image.dtype, image.raw.uniqueId, header["frame"]) == (np.float32, number, number)
        assert np.array_equal(image, pixels[:30, :40] - 1.0)
    assert header["time_ns"] == 1_700_000_000_123_456_789
    assert image.raw_stamp == (1_700_000_001, 5)
    assert image.raw["dataTimeStamp.nanoseconds"] == 123_456_789
    assert image.attrib.items() >= {**said, "ColorMode": 0, "seq": 3, "calibrated": 1}.items()

    for name, value in {"Processed": 4, "Missing": 2, "Rejected": 0, "From:Sent": 4}.items():
        bridge.await_value(name, value)
    assert bridge.stop() == (0, "")
    assert (results().header["missing"], daemon.counts()["missing"]) == (2, 2)


@pytest.mark.parametrize("way", ["socket", "ring"])
def test_every_codec_and_type(stack, daemon, results, rng, way):
    bridge = fed_bridge(stack, daemon, *["--input", daemon.ring] * (way == "ring"))
    cases = [(codec, dtype) for codec in ("", *PACKERS) for dtype in UNIONS if codec != "jpeg"]
    for number, (codec, dtype) in enumerate([*cases, ("jpeg", "u1")]):
        pixels = counts(rng, dtype)
        bridge.source.post(area_detector(pixels, number, codec))
        if codec == "jpeg":
            pixels = imagecodecs.jpeg8_decode(PACKERS[codec](pixels))
        assert np.array_equal(results().pixels, pixels), (codec, dtype)
    assert bridge.stop() == (0, "")


def test_a_real_eiger_frame_as_adeiger_passes_it_on(stack, daemon, results, data):
    """That driver only takes the first 12 bytes off what the detector has compressed."""
    blob = np.fromfile(data / "eiger4m-stream-v1/streamfile_12", np.uint8)
    pixels = bitshuffle.decompress_lz4(blob[12:], (2167, 2070), np.dtype("u2"))
    array = area_detector(pixels, 1)
    array["value"], array["codec.name"] = ("ubyteValue", blob[12:]), "bslz4"
    array["compressedSize"] = blob.size - 12
    fed_bridge(stack, daemon).source.post(array)
    assert np.array_equal(results().pixels, pixels)


def test_what_is_no_frame_is_counted_and_costs_nothing_else(stack, daemon, results, rng):
    bridge, pixels = fed_bridge(stack, daemon), counts(rng)
    cut = {"compressedSize": 100}
    arrays = [
        area_detector(pixels, 1),
        area_detector(np.ones((4, 6, 3), "u1"), 2),
        area_detector(pixels, 3, "bslz4", **cut),
        area_detector(pixels, 4, "zlib", **cut),
        area_detector(pixels[None], 5, attribute=[{"name": "Log", "value": "x" * 70_000}]),
    ]
    for array in arrays:
        bridge.source.post(array)
    assert [results().header["frame"] for _ in range(2)] == [1, 5]
    for name, value in {"From:Refused": 2, "Rejected": 1, "Missing": 2}.items():
        bridge.await_value(name, value)
    status, said = bridge.stop()
    assert status == 1
    assert "array 2 of DET:Image is no frame: its dimensions are 3 x 6 x 4" in said
    assert "2 array(s) were refused: array 4 of DET:Image is no frame: its zlib" in said


@pytest.mark.parametrize(
    ("codec", "fields", "words"),
    [
        ("", {"dimension": [{"size": 5}, {"size": 4}]}, "6231 pixels for 5 x 4"),
        ("", {"dimension": [{"size": -5}, {"size": 4}]}, "each from 1 to 16384"),
        ("lz4", {"codec": {"name": "zstd", "parameters": ("i", 6)}}, "'zstd', expected bslz4"),
        ("lz4", {"codec": {"name": "lz4"}}, "codec.parameters is None"),
        ("lz4", {"codec": {"name": "lz4", "parameters": ("i", 7)}}, "uncompressedSize"),
        *[(codec, {"compressedSize": 50}, "cannot be decoded") for codec in list(PACKERS)[:-1]],
        *[
            (codec, {"dimension": [{"size": side}], "uncompressedSize": 0}, "cannot be decoded")
            for codec in PACKERS
            for side in (64, 16000)
        ],
    ],
)
def test_an_array_that_contradicts_itself(rng, codec, fields, words):
    array = area_detector(counts(rng, "u1" if codec == "jpeg" else "u2"), 0, codec, **fields)
    with pytest.raises(ValueError, match=words):
        to_message(array, numbered=True, may_stay_compressed=False)


def test_a_server_that_numbers_nothing_and_restarts(stack, daemon, results):
    daemon.control.chain("recursive weight=0.5")
    bridge, wrap = fed_bridge(stack, daemon), NTNDArray().wrap
    for level in 8, 16, 32:
        bridge.source.post(wrap(np.full((4, 6), level, "u2")))
    assert [results().pixels[0, 0] for _ in range(3)] == [8, 12, 22]

    bridge.detector.stop()
    bridge.await_value("From:Connected", False)
    bridge.start_detector(stack, bridge.detector_port)
    bridge.await_value("From:Connected", True)
    bridge.source.post(wrap(np.full((4, 6), 2, "u2")))
    assert results().pixels[0, 0] == 12  # and the array that was there is not sent again


def test_single_images_keep_their_number_when_the_counter_is_reset(stack, daemon, results, rng):
    bridge = fed_bridge(stack, daemon)
    for number in 1, 1, 1, 2:
        bridge.source.post(area_detector(counts(rng), number))
        assert results().header["frame"] == number
    assert daemon.counts()["missing"] == 0


def test_a_pause_ends_the_series_if_asked(stack, daemon, results, rng):
    fed_bridge(stack, daemon, "--end-after", "0.01").source.post(area_detector(counts(rng), 3))
    assert results().header["frame"] == 3
    assert isinstance(end := results(), End)
    assert end.header["frames"] == 1


def test_a_gap_across_a_pause_is_missing(stack, daemon, results, rng):
    bridge = fed_bridge(stack, daemon, "--end-after", "0.01")
    for number, missing in (3, 0), (4, 0), (7, 2), (1, 0):
        bridge.source.post(area_detector(counts(rng), number))
        assert results().header["frame"] == number
        assert results().header.get("missing", 0) == missing
    assert daemon.counts()["missing"] == 2


def test_a_pv_of_another_kind_is_refused(stack, daemon):
    bridge = Bridge(stack, daemon, "--from", "DET:Gain")
    assert bridge.process.wait(PATIENCE_S) == 1
    assert "DET:Gain is an epics:nt/NTScalar:1.0, expected" in bridge.process.stderr.read()


def test_by_default_nothing_is_writable_or_leaves_loopback(stack, daemon, results):
    elsewhere = stack.enter_context(udp_socket("127.0.0.2"))
    place = "{}:{}".format(*elsewhere.getsockname())
    lists = {"EPICS_PVA_ADDR_LIST": place, "EPICS_PVAS_BEACON_ADDR_LIST": place}
    bridge = fed_bridge(stack, daemon, **lists, EPICS_PVAS_INTF_ADDR_LIST="127.0.0.2")
    assert " on 127.0.0.1" in bridge.greeting
    daemon.control.chain("median")
    for name, value in {"Chain": "", "median:size": 5, "Cue": "median", "Processed": 9}.items():
        with pytest.raises(RemoteError, match=f"FL:{name} is read-only"):
            bridge.put(name, value)
    with pytest.raises(RemoteError, match="read-only"):
        bridge.put("Image", {"uniqueId": 1})
    assert daemon.control.status()["chain"] == "median"
    elsewhere.setblocking(False)
    with pytest.raises(BlockingIOError):
        elsewhere.recv(1)
    server, client = server_network(["127.0.0.1"]), client_network(["127.0.0.1"])
    assert server["conf"]["EPICS_PVAS_AUTO_BEACON_ADDR_LIST"] == "NO"
    assert client["conf"]["EPICS_PVA_AUTO_ADDR_LIST"] == "NO"


def test_settings_are_read_and_written(stack, daemon, results):
    bridge, control = Bridge(stack, daemon, "--writable", fed=False), daemon.control
    bridge.put("Chain", "recursive name=calm | median | peak")
    assert (bridge.get("calm:weight"), bridge.get("median:border")) == (0.25, "replicate")
    assert bridge.get("calm:weight").raw["display.limitHigh"] == 1
    for name, value in {"calm:weight": 0.1, "median:size": 5, "Cue": "peak"}.items():
        bridge.put(name, value)
    chain = "recursive name=calm weight=0.1 | median size=5 | peak"
    assert control.status()["chain"] == bridge.get("Chain") == chain
    for name, value, words in ("Chain", "sharpen", "sharpen"), ("calm:weight", 7, "weight"):
        with pytest.raises(RemoteError, match=words):
            bridge.put(name, value)
    assert (bridge.get("Chain"), bridge.get("Generation")) == (chain, 4)
    bridge.put("calm:weight", math.nan)
    assert bridge.get("calm:weight") == 0.25

    bridge.put("Chain", 'formula y="a * x" a=2')
    assert (bridge.get("formula:y"), bridge.get("formula:a")) == ("a * x", 2)
    bridge.put("formula:y", "x - a")
    bridge.put("formula:a", 1e-7)
    assert (bridge.get("formula:y"), bridge.get("formula:a")) == ("x - a", 1e-7)

    control.chain("offset")
    control.load("dark", np.full((4, 6), 3))
    control.save_set("three")
    control.unload("all")
    bridge.put("CalibrationSet", "three")
    before = time.time()
    with Sender(daemon.inputs) as sender:
        sender.send(np.full((4, 6), 5, "u1"), 2**32 - 2, meta={"kv": 70, "huge": 2**70})
    image = wait_until(lambda: bridge.get("Image"), np.size)
    assert (image[0, 0], image.raw.uniqueId, image.attrib["meta.kv"]) == (2, -2, 70)
    assert image.timestamp >= before
    results()

    daemon.stop()
    bridge.await_value("Connected", False)
    assert bridge.get("Processed").severity == 3
    daemon.start()
    bridge.await_value("Connected", True)
    assert (bridge.get("Processed"), bridge.get("Processed").severity) == (0, 0)
