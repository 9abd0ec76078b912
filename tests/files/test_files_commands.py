"""What `send` and `process` do with files beyond reading their pixels."""

import os
import subprocess
import sys

import corpus
import fabio.edfimage
import h5py
import numpy as np
import pytest
import tifffile
import zmq
from corpus import GREY, KEYS, STACK, write

from fluorod import Receiver, Sender
from harness import Daemon


def test_send_tells_the_keys(ways, tmp_path):
    ways.send(corpus.linked(tmp_path))
    assert [header["meta"] for header in ways.headers] == [{"image_key": key} for key in KEYS]


def test_files_go_in_the_order_typed(ways, tmp_path):
    names = [tmp_path / f"a{number}.npy" for number in (1, 10, 2)]
    for name, frame in zip(names, STACK, strict=False):
        np.save(name, frame)
    assert np.array_equal(ways.send(*names[::-1]), STACK[2::-1])
    assert ways.said == ""
    assert np.array_equal(ways.send(*names), STACK[:3])
    assert "warning: a10.npy goes before a2.npy" in ways.said


def level(*values):
    return np.multiply.outer(values, np.ones((6, 8))).astype("u2")


def test_each_scan_is_corrected_with_its_own_darks_and_flats(ways, tmp_path):
    keyed = {"data": level(500, 8500, 2500, 9, 4500), "image_key": [2, 1, 0, 3, 0]}
    exchange = {"data": level(1100), "data_dark": level(100, 100), "data_white": level(8100)}
    scans = write(tmp_path / "a.nx", keyed), write(tmp_path / "b.h5", exchange)
    lines = ways.process(*scans, "--chain", "ct", "--output-type", "float32")
    np.testing.assert_allclose(lines.mean((1, 2)), np.log([4, 2, 8]), atol=1e-4)

    np.save(tmp_path / "dark.npy", level(1500))
    lines = ways.process(scans[0], "--dark", tmp_path / "dark.npy", "--chain", "offset")
    assert lines.mean((1, 2)).tolist() == [1000, 3000]


def test_a_scan_whose_flat_is_refused(ways, tmp_path):
    def scan(flat):
        datasets = {"data": level(20, flat, 520), "image_key": [2, 1, 0]}
        return write(tmp_path / f"{flat}.nx", datasets)

    flags = "--chain", "offset", "--output-type", "float32"
    assert ways.process(scan(1020), *flags).mean() == 500
    refusal = ways.process(clipped := scan(4095), *flags)
    assert "4095.nx: the flat is saturated" in refusal
    assert "',force' after the file's name" in refusal
    assert ways.process(f"{clipped},force", *flags).mean() == 500


def test_a_real_scan_needs_no_flag(ways, data):
    path = data / "diad-k11/k11-18014.nxs"
    with h5py.File(path) as file:
        frames, keys = (file[f"entry/instrument/imaging/{n}"][()] for n in ("data", "image_key"))
    dark, flat = (frames[keys == key].mean(0) for key in (2, 1))
    lines = ways.process(path, "--chain", "ct", "--output-type", "float32")
    expected = -np.log((frames[keys == 0] - dark) / (flat - dark))
    np.testing.assert_allclose(lines, expected, atol=1e-4)


def test_process_passes_on_the_daemons_warnings(ways, tmp_path):
    frames = STACK.astype("f4")
    frames[3, 0, :5] = np.nan
    np.save(tmp_path / "a.npy", frames)
    ways.process(tmp_path / "a.npy", "--chain", "median")
    assert "warning: 5 input pixels were NaN" in ways.said


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "f4"])
def test_process_leaves_the_type_to_the_daemon(ways, tmp_path, dtype):
    frames = (STACK * 100_001.0 % 127.5).astype(dtype)
    np.save(tmp_path / "a.npy", frames)
    with Receiver(ways.daemon.outputs[0]) as receiver, Sender(ways.daemon.inputs[0]) as sender:
        sender.send(frames[0])
        expected = receiver.receive(30).pixels
    results = ways.process(tmp_path / "a.npy", "--chain", "")
    assert results.dtype == expected.dtype
    assert np.array_equal(results[0], expected)


@pytest.mark.parametrize("way", ["ipc", "tcp", "localhost", "ring"])
def test_send_finds_the_daemon_that_rejects_its_frames(ways, tmp_path, monkeypatch, way):
    np.save(tmp_path / "dark.npy", STACK[0])
    np.save(tmp_path / "turned.npy", STACK.swapaxes(1, 2))
    flags = "--chain", "offset", "--dark", tmp_path / "dark.npy"
    with Daemon(*flags, inputs=["ipc", "tcp"], outputs=["ipc"], ring=True) as daemon:
        monkeypatch.setenv("FLUOROD_CONTROL", daemon.control.address)
        ipc, tcp = daemon.inputs
        inputs = {"ipc": ipc, "tcp": tcp, "ring": daemon.ring}
        flags = "--input", inputs.get(way, tcp.replace("127.0.0.1", "localhost")), "--quiet"
        assert ways.client("send", tmp_path / "dark.npy", *flags) == 0
        assert ways.client("send", tmp_path / "turned.npy", *flags) == 1
        assert "4 rejected" in ways.said


def test_send_does_not_wait_for_the_reader_of_a_short_series(ways, tmp_path, monkeypatch, capsys):
    np.save(tmp_path / "a.npy", STACK)
    with Daemon("--chain", "") as daemon:
        monkeypatch.setenv("FLUOROD_CONTROL", daemon.control.address)
        assert ways.client("send", tmp_path / "a.npy", "--input", daemon.inputs[0]) == 0
        with Receiver(daemon.outputs[0]) as receiver:
            assert len(list(receiver.series(30))) == 4
    assert "took them all" in capsys.readouterr().out


def save_hdf5(path, frames):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=frames, chunks=(2, *frames.shape[1:]))


def save_edf(path, frames):
    file = fabio.edfimage.EdfImage(frames[0])
    for frame in frames[1:]:
        file.append_frame(data=frame)
    file.write(str(path))


SAVERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, frames: np.save(path, np.asfortranarray(frames)),
    "a.npz": np.savez,
    "a.h5": save_hdf5,
    "a.tif": lambda path, frames: tifffile.imwrite(path, frames, **GREY),
    "imagej.tif": lambda path, frames: tifffile.imwrite(path, frames, imagej=True, truncate=True),
    "a.dcm": corpus.save_dicom,
    "a.edf": save_edf,
}
# getrusage would count what this process had when it forked.
SEND_AND_MEASURE = """
import re, sys
from fluorod._command import main
assert main() == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.parametrize("name", SAVERS)
def test_ten_times_the_frames_take_no_more_memory(ways, tmp_path, name):
    def peak_mib(count):
        SAVERS[name](tmp_path / name, np.ones((count, 512, 1024), "u2"))
        with zmq.Context() as context, context.socket(zmq.PULL) as sink:
            sink.rcvtimeo = 60_000
            sink.bind(address := f"ipc://{ways.folder}/sink")
            command = [sys.executable, "-c", SEND_AND_MEASURE, "send", tmp_path / name, "--quiet"]
            with subprocess.Popen(
                [*command, "--input", address],
                stdout=subprocess.PIPE,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            ) as sender:
                while len(sink.recv_multipart(copy=False)) == 2:
                    count -= 1
                said = sender.communicate()[0]
        (tmp_path / name).unlink()
        assert count == 0
        return int(said.split()[-1]) / 1024

    usual = peak_mib(20)
    assert peak_mib(200) < usual + 60  # of the 180 MiB more; the sender's queue may fill or not
