"""Decoding and encoding on the device, and pixels that stay there.

Without a GPU, `--codec device` has the CPU run the same kernels and the same host code.
"""

import numpy as np
import pytest
import zmq

from e2e.dialects import V1, V2, array, bslz4, lz4_bare, lz4_framed, text
from e2e.rig import BACKEND, DTYPES, meanwhile, noise
from fluorod import Receiver, Sender
from harness.daemon import PATIENCE_S, wait_until

pytestmark = pytest.mark.gpu

SHAPE = (131, 259)  # several blocks, and pixels left over
DEVICE = ("--codec", "device")


def counts(rng, shape=SHAPE, dtype="uint16"):
    return rng.poisson(0.05, shape).astype(dtype)


def native(pixels, data, compression, frame=0):
    header = {"dtype": pixels.dtype.str, "shape": pixels.shape, "frame": frame}
    return [text(**header, compression=compression), data]


def decoded(rig):
    return rig.input_status()["decoded_on_device"]


def downloads(daemon):
    return daemon.control.status()["downloads"]


def await_downloads(daemon, **expected):
    return wait_until(lambda: downloads(daemon), lambda seen: expected.items() <= seen.items())


def viewer(stack, daemon, index=0):
    receiver = stack.enter_context(Receiver([daemon.outputs[index]]))
    wait_until(lambda: daemon.control.status()["outputs"][index]["readers"])
    return receiver


@pytest.mark.parametrize("mode", ["auto", "serial", "bands", "mapped"])
def test_every_framing_width_and_block_size(foreign, rng, mode):
    rig, sent = foreign(*DEVICE, "--mode", mode, "--output-type", "float32"), 0
    for dtype in (*DTYPES, ">u2", ">i4") if mode == "auto" else ["uint16"]:
        pixels = counts(rng, dtype=dtype)
        pixels[40:90] = noise(rng, (50, SHAPE[1]), pixels.dtype.name)
        messages = [
            *(native(pixels, bslz4(pixels, n), "bslz4") for n in (64, 8192, 1 << 16)),
            *(native(pixels, lz4_framed(pixels, n), "lz4") for n in (333, 1 << 16, 1 << 30)),
        ]
        if dtype == "uint16":
            messages.append(array(pixels, data=bslz4(pixels)[12:] + b"padding", encoding="bslz4"))
            messages.append(array(pixels, 1, lz4_bare(pixels) + b"padding", encoding="lz4"))
        for message in messages:
            rig.send(message)
            assert np.array_equal(rig.receive(PATIENCE_S).pixels, pixels)
        sent += len(messages)
    assert decoded(rig) == sent


def test_each_series_gets_its_own_mask(foreign, rng):
    rigs = [foreign("--codec", side, "--output-type", "uint16") for side in ("host", "device")]
    for series, applied in enumerate([True, False, True]):
        pixels, mask = counts(rng), rng.random(SHAPE) < 0.1
        pixels[rng.random(SHAPE) < 0.1] = 65535
        messages = V2.start(series, mask=mask, applied=applied), V2.image(pixels, series=series)
        host, device = (rig.through(*messages).pixels for rig in rigs)
        assert np.array_equal(device, host)
        assert not np.array_equal(device, pixels)
        for rig in rigs:
            rig.through(V2.end(series))
    assert [decoded(rig) for rig in rigs] == [0, 3]


def test_damage_has_the_hosts_verdict_and_changes_no_memory(foreign, rng):
    rigs = [foreign("--codec", side, chain="recursive") for side in ("host", "device")]
    for frame in range(60):
        pixels = counts(rng)
        data = bytearray(bslz4(pixels))
        if frame % 3:
            at = rng.integers(16, len(data) - 2)
            data[at : at + 2] = rng.bytes(2) if frame % 3 == 1 else bytes(2)
        for rig in rigs:
            rig.send(native(pixels, bytes(data), "bslz4", frame))
    for rig in rigs:
        rig.send([text(event="end")])
    host, device = (list(rig.series(PATIENCE_S)) for rig in rigs)

    assert 20 <= len(host) <= 50
    for ours, theirs in zip(device, host, strict=True):
        assert ours.header["frame"] == theirs.header["frame"]
        assert np.array_equal(ours.pixels, theirs.pixels)
    host, device = (rig.control.status() for rig in rigs)
    assert device["rejected_by"] == host["rejected_by"]
    assert device["rejected_by"]["compression"] == 60 - device["frames"]["processed"]
    assert device["last_error"] == host["last_error"]
    assert decoded(rigs[1]) >= 20


def test_what_only_liblz4_overlooks_is_decoded_by_it(foreign):
    """A match that is 0 bytes back breaks a rule, but liblz4 takes it for zeros."""
    block, pixels = b"\x1f\x07\x00\x00\x27\x50abcde", np.zeros((8, 8), np.uint8)
    rigs = [foreign("--codec", side) for side in ("host", "device")]
    for rig in rigs:
        rig.send(V1.image(pixels, encoding="lz4<", data=block), V1.end(1))
    host, device = ([each.pixels.tobytes() for each in rig.series(PATIENCE_S)] for rig in rigs)
    assert device == host
    assert decoded(rigs[1]) == 0


def test_a_gpu_takes_many_blocks_and_leaves_a_huge_one(foreign, rng):
    rig, pixels = foreign("--output-type", "uint16"), counts(rng, (1024, 1024))
    for frame, encoding in enumerate(["bs16-lz4<", "lz4<"]):
        assert np.array_equal(rig.through(V1.image(pixels, frame, 1, encoding)).pixels, pixels)
        assert decoded(rig) == (BACKEND == "cuda")


def test_references_and_snapshots_are_made_of_decoded_frames(foreign, rng):
    rig, pixels = foreign(*DEVICE, "--output-type", "float32"), counts(rng) + 100
    message = native(pixels, bslz4(pixels), "bslz4")

    def fed(request):
        with meanwhile(request) as reply:
            while not reply.done():
                rig.through(message)
        return reply.result()

    fed(lambda: rig.control.calibrate("dark", 3, force=True))
    rig.control.chain("offset")
    first, *_, last = fed(rig.control.snapshot)["stages"]
    assert np.array_equal(first["pixels"], pixels)
    assert not last["pixels"].any()
    assert decoded(rig) == rig.daemon.counts()["processed"]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_others_read_what_the_device_encodes(start, stack, plain_socket, rng, dtype):
    bitshuffle, block = pytest.importorskip("bitshuffle"), pytest.importorskip("lz4.block")
    outputs = [f"ipc,push,compression={name}" for name in ("bslz4", "lz4")]
    daemon = start(*DEVICE, "--output-type", dtype, outputs=outputs)
    readers = [plain_socket(zmq.PULL, each) for each in daemon.outputs]
    pixels = counts(rng, dtype=dtype)
    pixels[:70] = noise(rng, (70, SHAPE[1]), dtype)
    stack.enter_context(Sender(daemon.inputs)).send(pixels)
    shuffled, framed = (reader.recv_multipart()[1] for reader in readers)

    stream = np.frombuffer(shuffled[12:], np.uint8)
    assert np.array_equal(bitshuffle.decompress_lz4(stream, SHAPE, pixels.dtype), pixels)
    assert len(stream) < 1.02 * bitshuffle.compress_lz4(pixels).size

    plain, at, block_bytes = b"", 12, int.from_bytes(framed[8:12])
    while at < len(framed):
        length, size = (
            int.from_bytes(framed[at : at + 4]),
            min(block_bytes, pixels.nbytes - len(plain)),
        )
        data = framed[at + 4 : at + 4 + length]
        plain += data if length == size else block.decompress(data, size)
        at += 4 + length
    assert plain == pixels.tobytes()
    assert len(framed) < 1.02 * len(lz4_framed(pixels, 1 << 16))
    await_downloads(daemon, encoded=2, plain_bytes=0, compressed_bytes=len(shuffled + framed))


@pytest.mark.parametrize(("codec", "name"), [("bslz4", "Bitshuffle"), ("lz4", "LZ4")])
def test_its_streams_are_chunks_of_hdf5(start, stack, plain_socket, rng, tmp_path, codec, name):
    h5py, plugin = pytest.importorskip("h5py"), getattr(pytest.importorskip("hdf5plugin"), name)
    daemon = start(*DEVICE, "--output-type", "uint16", outputs=[f"ipc,push,compression={codec}"])
    reader, pixels = plain_socket(zmq.PULL, daemon.outputs[0]), counts(rng)
    pixels[:70] = noise(rng, (70, SHAPE[1]))
    stack.enter_context(Sender(daemon.inputs)).send(pixels)
    with h5py.File(tmp_path / "chunk.h5", "w") as file:
        data = file.create_dataset("data", SHAPE, pixels.dtype, chunks=SHAPE, **plugin())
        data.id.write_direct_chunk((0, 0), reader.recv_multipart()[1])
    with h5py.File(tmp_path / "chunk.h5") as file:
        assert np.array_equal(file["data"], pixels)
    await_downloads(daemon, encoded=1)


@pytest.mark.parametrize(
    ("compression", "flags", "encoded", "plain"),
    [("bslz4", (), 2, 0), ("none", (), 0, 2), ("bslz4", ("--record-last", "1M"), 1, 1)],
)
def test_recordings_of_decoded_frames(
    start, plain_socket, rng, tmp_path, compression, flags, encoded, plain
):
    h5py = pytest.importorskip("h5py")
    pytest.importorskip("hdf5plugin")
    flags += ("--record-dir", tmp_path, "--record-last-keeps", "raw", "--output-type", "uint16")
    daemon = start(*DEVICE, *flags, chain="flip", outputs=["ipc,pub"])
    sender, frames = plain_socket(zmq.PUSH, daemon.inputs[0]), counts(rng, (9, *SHAPE))
    daemon.control.record_start("run", "both", compression=compression)
    for number, pixels in enumerate(frames):
        sender.send_multipart(native(pixels, bslz4(pixels), "bslz4", number))
    daemon.await_counts(processed=9)
    daemon.control.record_stop()

    with h5py.File(tmp_path / "run.h5") as file:
        assert np.array_equal(file["/entry/raw/data"], frames)
        assert np.array_equal(file["/entry/data/data"], frames[..., ::-1])
    await_downloads(daemon, encoded=9 * encoded, plain_bytes=plain * frames.nbytes, late=0)


def test_only_what_is_read_comes_down(start, stack, rng):
    outputs = ["ipc,pub", "ipc,pub,every=3", "ipc,pub,compression=bslz4"]
    daemon = start(*DEVICE, "--output-type", "uint16", outputs=outputs, ring=True)
    sender, frames = stack.enter_context(Sender(daemon.inputs)), counts(rng, (12, *SHAPE))
    for pixels in frames[:6]:
        sender.send(pixels)
    daemon.await_counts(processed=6)

    every_third, compressed = viewer(stack, daemon, 1), viewer(stack, daemon, 2)
    for pixels in frames[6:]:
        sender.send(pixels)
        assert np.array_equal(compressed.receive(PATIENCE_S).pixels, pixels)
    for pixels in frames[6::3]:
        assert np.array_equal(every_third.receive(PATIENCE_S).pixels, pixels)
    await_downloads(daemon, plain_bytes=2 * frames[0].nbytes, encoded=6, late=0)


def test_a_tap_comes_down_without_the_result(start, stack, rng):
    outputs = ["ipc,pub", "ipc,push,tap=early", "ipc,push,tap=early,compression=bslz4"]
    daemon = start(
        *DEVICE, "--output-type", "uint16", chain="tap name=early | flip", outputs=outputs
    )
    pixels = counts(rng)
    readers = [stack.enter_context(Receiver([each])) for each in daemon.outputs[1:]]
    stack.enter_context(Sender(daemon.inputs)).send(pixels)
    for reader in readers:
        assert np.array_equal(reader.receive(PATIENCE_S).pixels, pixels)
    await_downloads(daemon, plain_bytes=pixels.nbytes, encoded=1, late=0)


def test_who_comes_while_frames_are_under_way_gets_them(start, stack, rng):
    """The lossless output takes only the first, and holds up the rest till its reader comes."""
    outputs = ["ipc,push,every=1000", "ipc,pub", "ipc,pub,compression=lz4"]
    daemon = start(*DEVICE, "--output-type", "uint16", outputs=outputs, ring=True)
    sender, frames = stack.enter_context(Sender(daemon.inputs)), counts(rng, (4, *SHAPE))
    for pixels in frames:
        sender.send(pixels)
    daemon.await_counts(received=4)
    wait_until(lambda: daemon.control.timing()["frames"])

    late = [viewer(stack, daemon, 1), viewer(stack, daemon, 2)]
    late.append(stack.enter_context(Receiver(daemon.ring)))
    with Receiver(daemon.outputs[:1]) as reader:
        assert np.array_equal(reader.receive(PATIENCE_S).pixels, frames[0])
    for receiver in late:
        for pixels in frames[1:]:
            assert np.array_equal(receiver.receive(PATIENCE_S).pixels, pixels)
    assert downloads(daemon)["late"] > 0
