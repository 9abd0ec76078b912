"""Frames and results in device memory."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from e2e import gpus, ring_peer
from e2e.faulty import SHARED_MEMORY
from e2e.rig import BACKEND, DTYPES, Rig, detector, meanwhile, noise, numbered, python
from e2e.ring_peer import PRODUCE, READ, RELEASE, Packet
from fluorod import End, GpuArray, Receiver, Sender
from fluorod._gpu_array import as_array
from harness import wait_until
from harness.daemon import PATIENCE_S
from harness.library import LibraryReceiver, LibrarySender
from reference import REFERENCE_CHAIN

pytestmark = pytest.mark.gpu

DEVICES = ["cuda"] if BACKEND == "cuda" else ["cpu", "simulated"]
on_gpus = pytest.mark.parametrize("device", DEVICES[-1:], indirect=True)
simulated = pytest.mark.parametrize("device", DEVICES[1:], indirect=True)
once = pytest.mark.parametrize("device", DEVICES[:1], indirect=True)
everywhere = pytest.mark.parametrize("device", DEVICES, indirect=True)


@pytest.fixture(scope="module")
def fake_driver(tmp_path_factory):
    return gpus.build_fake_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def device(request, monkeypatch):
    if request.param == "simulated":
        needs = map(request.getfixturevalue, ("fake_driver", "faults"))
        made = gpus.SimulatedGpu(*needs, monkeypatch)
    else:
        made = gpus.Cpu() if request.param == "cpu" else gpus.RealGpu()
    with contextlib.closing(made):
        yield made


@pytest.fixture
def daemon(device, tmp_path):
    with device.start("--record-dir", tmp_path, outputs=["ipc,pub"], ring=True) as daemon:
        daemon.gpu = f"{daemon.ring},gpu"
        yield daemon


@pytest.fixture
def rig(daemon):
    with Rig(daemon, daemon.gpu, daemon.gpu) as rig:
        yield rig


def number_in(pixels):
    (number,) = np.unique(np.asarray(pixels))
    return number


def await_ring(daemon, **figures):
    wait_until(lambda: daemon.control.status()["ring"].items(), lambda it: figures.items() <= it)


@everywhere
def test_results_have_the_same_bits_as_on_the_host(daemon, rig, rng):
    frames = [noise(rng, (67, 131)) for _ in range(40)]
    rig.configure(REFERENCE_CHAIN, detector(rng, (67, 131)))
    results = rig.process(frames)
    downloads = daemon.control.status()["downloads"]
    if daemon.control.status()["backend"] != "cpu":
        assert isinstance(results[0].pixels, GpuArray)
        assert not any(downloads.values())

    rig.receiver.close()
    with Rig(daemon, daemon.ring, daemon.ring) as on_host:
        for result, expected in zip(results, on_host.process(frames), strict=True):
            assert np.asarray(result.pixels).tobytes() == expected.pixels.tobytes()


@everywhere
def test_any_type_and_growing_frames(rig, rng):
    for side, dtype in zip((1, 7, 90, 30, 750, 5), DTYPES, strict=True):
        frame = noise(rng, (side, side + 2), dtype)
        for pixels in frame, frame.astype(frame.dtype.newbyteorder(">")).T:
            result = np.asarray(rig.through(pixels).pixels)
            assert result.dtype == dtype
            assert np.array_equal(result, pixels)


@everywhere
def test_those_on_the_host_get_their_pixels_too(daemon, rig, stack, tmp_path):
    others = [stack.enter_context(Receiver(each)) for each in (daemon.ring, daemon.gpu)]
    others.append(stack.enter_context(Receiver(daemon.outputs, lossless=True)))
    daemon.control.chain("formula y=x+1")
    daemon.control.record_start("run", "raw")
    for number in range(3):
        results = [rig.through(numbered(number)), *(it.receive(PATIENCE_S) for it in others)]
        assert [number_in(result.pixels) for result in results] == [number + 1] * 4
    daemon.control.record_stop()
    with h5py.File(next(tmp_path.glob("run*.h5"))) as file:
        assert file["entry/raw/data"][:, 0, 0].tolist() == [0, 1, 2]


@on_gpus
def test_tiles_sums_and_calibration(daemon, rig):
    for column in 0, 1:
        rig.sender.send(numbered(column), 0, tile=(0, column), tiles=(1, 2))
    assert np.asarray(rig.receive().pixels)[0].tolist() == [0] * 6 + [1] * 6
    rig.sender.end()
    assert isinstance(rig.receive(), End)

    daemon.control.chain("sum frames=2")
    for number in 1, 2, 7:
        rig.sender.send(numbered(number))
    rig.sender.end()
    assert [number_in(it.pixels) for it in rig.receiver.series(PATIENCE_S)] == [3, 7]

    daemon.control.chain("offset")
    with meanwhile(daemon.control.calibrate, "dark", 4) as calibration:
        while not calibration.done():
            rig.through(numbered(100))
    assert number_in(rig.through(numbered(130)).pixels) == 30


@everywhere
def test_a_reader_may_change_its_pixels(daemon, rig, device):
    with Receiver(daemon.gpu) as other:
        first, second = rig.through(numbered(1)), rig.through(numbered(2))
        device.copy_later(first.pixels, second.pixels)
        device.finish()
        assert number_in(first.pixels) == 2
        assert number_in(other.receive(PATIENCE_S).pixels) == 1


@on_gpus
def test_a_cell_waits_for_the_work_of_its_reader(daemon, device):
    with Rig(daemon, daemon.ring, f"{daemon.gpu},queue=3") as rig:
        kept = rig.through(numbered(0))
        frame = rig.through(numbered(1))
        device.copy_later(kept.pixels, frame.pixels)
        frame.release()
        for number in 2, 3:
            rig.sender.send(numbered(number))
        wait_until(lambda: daemon.counts()["processed"] >= 3)
        daemon.control.status()  # time enough for a daemon that would not wait
        device.finish()
        assert number_in(kept.pixels) == 1
        assert [number_in(rig.receive().pixels) for _ in range(2)] == [2, 3]


@on_gpus
def test_a_frame_waits_for_the_work_of_its_sender(daemon, rig, device):
    source = rig.through(numbered(7)).pixels
    for closes in False, True:
        cell = rig.sender.acquire((4, 6), "uint16")
        device.copy_later(cell, source)
        rig.sender.send(cell)
        with pytest.raises(ValueError, match="has been sent"):
            cell.__dlpack__()
        daemon.control.status()  # time enough for a daemon that would not wait
        (rig.sender.close if closes else device.finish)()
        assert number_in(rig.receive().pixels) == 7


@everywhere
def test_other_libraries_arrays_are_sent(rig, device):
    result = rig.through(numbered(3))
    assert number_in(rig.through(device.view(result.pixels)).pixels) == 3
    cell = rig.sender.acquire((4, 6), "uint16")
    device.copy_later(cell, result.pixels)
    rig.sender.send(device.view(cell))
    device.finish()
    assert number_in(rig.receive().pixels) == 3


@everywhere
def test_a_tensor_outlives_its_frame_the_receiver_and_the_daemon(daemon, rig, device):
    with rig.through(numbered(5)) as frame:
        tensor = device.view(frame.pixels)
    kept = [rig.through(numbered(number)) for number in range(40)]
    rig.sender.rejections()
    rig.receiver.close()
    daemon.stop(signal.SIGKILL, -signal.SIGKILL)
    assert [number_in(frame.pixels) for frame in kept] == list(range(40))
    assert number_in(as_array(tensor)) == 5


@simulated
def test_all_memory_is_given_back(daemon, device):
    blocks = device.driver.fakeBlocks()
    with Rig(daemon, daemon.gpu, daemon.gpu) as rig:
        rig.through(numbered(0))
        await_ring(daemon, producers=1, readers=1)
        used = daemon.control.status()["memory"]["device_bytes"]
        assert device.driver.fakeBlocks() > blocks
    await_ring(daemon, producers=0, readers=0, cells_held=0)
    assert daemon.control.status()["memory"]["device_bytes"] < used
    assert device.driver.fakeBlocks() <= blocks


@everywhere
def test_the_c_library(daemon):
    with LibraryReceiver([daemon.gpu]) as receiver, LibrarySender([daemon.gpu]) as sender:
        for number in range(40):
            frame = numbered(number, (4, 6) if number < 36 else (50, 60))
            sender.send(frame, number)
            assert np.array_equal(receiver.receive(PATIENCE_S, ends=True).pixels, frame)
        sender.end()
        assert isinstance(receiver.receive(PATIENCE_S, ends=True), End)
        sender.close()


@simulated
def test_the_c_library_leaves_its_fence_to_a_busy_gpu(daemon, monkeypatch):
    monkeypatch.setenv("FAKE_DRIVER_BUSY", "1")
    with LibrarySender([daemon.gpu]) as sender:
        sender.send(numbered(0), 0)
        assert daemon.counts()["received"] == 0
        sender.close()
    daemon.await_counts(processed=1)


@on_gpus
def test_a_viewer_is_skipped_and_a_reader_has_all_when_the_daemon_stops(daemon, rig):
    with Receiver(f"{daemon.gpu},pub,queue=2") as viewer:
        for number in range(6):
            rig.sender.send(numbered(number))
        rig.sender.end()
        daemon.stop()
        assert [number_in(it.pixels) for it in viewer.series(PATIENCE_S)] == [0, 1]
    assert [number_in(it.pixels) for it in rig.receiver.series(PATIENCE_S)] == list(range(6))


@once
def test_the_example(daemon):
    daemon.control.chain("flip axis=x")
    shown = python(Path(__file__).parents[2] / "clients/python/gpu_example.py", daemon.gpu)
    assert shown.splitlines() == [f"frame {n} is brightest at {10 * n}, 619" for n in range(3)]


@simulated
@pytest.mark.parametrize("receiver", [Receiver, LibraryReceiver])
def test_a_client_that_cannot_see_the_gpu_is_told(daemon, receiver, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with pytest.raises(ConnectionError, match=r"GPU-30313233-3435-3637-3839-616263646566, which"):
        receiver([daemon.gpu])


@simulated
def test_a_fault_in_a_release_is_raised(rig, device):
    frame = rig.through(numbered(0))
    device.driver.fakeBreak(1)
    frame.release()
    device.driver.fakeBreak(0)
    with pytest.raises(ConnectionError, match=r"could not be released: .* the fake driver refuses"):
        rig.receive()


@simulated
def test_without_memory_a_peer_is_refused(daemon, device, faults):
    with Rig(daemon, daemon.ring, daemon.gpu) as rig:
        rig.through(numbered(0))
        faults["kinds"] = SHARED_MEMORY
        rig.sender.send(numbered(1))
        with pytest.raises(ConnectionError, match="refused: cell 1 of 48 bytes cannot be had"):
            rig.receive()
        with pytest.raises(ConnectionError, match="refused: cell 0"), Sender(daemon.gpu) as sender:
            sender.send(numbered(2))
        daemon.await_counts(processed=2)


def test_only_the_ring_has_the_option():
    with pytest.raises(ValueError, match="only ring://PATH can share device memory"):
        Receiver("tcp://127.0.0.1:1,gpu")


@once
def test_a_producer_that_never_fills_its_cell_holds_up_nobody(daemon, rig):
    with contextlib.closing(ring_peer.Peer(daemon.ring_path)) as peer:
        peer.attach(PRODUCE, 1, on_device=True)
        grant = peer.receive()
        header = b'{"dtype": "uint16", "shape": [4, 6]}'
        peer.send(Packet(ring_peer.FRAME, grant.cell, 0, grant.ticket, 48, header))
        assert number_in(rig.through(numbered(4)).pixels) == 4
    status = daemon.await_counts(rejected=1, processed=1)
    assert "before its cell was filled" in status["last_error"]


@once
def test_a_reader_that_never_finishes_holds_the_pipeline_until_it_leaves(daemon):
    with Sender(daemon.ring) as sender:
        with contextlib.closing(ring_peer.Peer(daemon.ring_path)) as peer:
            peer.attach(READ, 1, on_device=True)
            for number in range(3):
                sender.send(numbered(number))
            for sets_fence in True, False:
                result = peer.receive()
                peer.send(Packet(RELEASE, result.cell, 0, result.ticket))
                peer.fences[result.cell] = result.ticket * sets_fence
            daemon.await_counts(processed=2, in_flight=1)
        daemon.await_counts(processed=3)


@once
def test_killed_peers_give_their_cells_back(daemon):
    program = (
        "import fluorod, sys\n"
        "receiver, sender = fluorod.Receiver(sys.argv[1]), fluorod.Sender(sys.argv[1])\n"
        "while True:\n"
        "    sender.send(sender.acquire((64, 64), 'uint16'))\n"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", program, daemon.gpu], env=environment) as process:
        wait_until(lambda: daemon.counts()["in_flight"] and daemon.counts()["processed"] >= 32)
        process.kill()
    await_ring(daemon, producers=0, readers=0, cells_held=0)
    with Rig(daemon, daemon.gpu, daemon.gpu) as rig:
        assert number_in(rig.through(numbered(9)).pixels) == 9
