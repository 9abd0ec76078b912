"""A recording says what it lacks, in frames and in pixels, and is private."""

import json
import signal
import stat

import numpy as np
import pytest
import zmq

from e2e.rig import numbered, python, run, send_numbered
from fluorod import Sender
from harness import find_program
from harness.daemon import wait_until

h5py = pytest.importorskip("h5py")
tifffile = pytest.importorskip("tifffile")
pytest.importorskip("tqdm")


@pytest.fixture
def daemon(start, tmp_path):
    flags = ("--record-dir", tmp_path / "new", "--record-last", "1M", "--output-type", "uint16")
    daemon = start(*flags, outputs=["ipc,pub"])
    daemon.control.load("dark", np.zeros((4, 6), "f4"))
    daemon.control.chain("offset")
    return daemon


@pytest.fixture
def sender(daemon, stack):
    return stack.enter_context(Sender(daemon.inputs))


def lost_in(path):
    if path.endswith(".h5"):
        with h5py.File(path) as file:
            return file.attrs["lost"]
    with tifffile.TiffFile(path) as tiff:
        return json.loads(tiff.pages[0].description.removeprefix("fluorod "))["lost"]


def send_flawed(sender, numbers):
    """Of each ten, the first is missing and the last is rejected."""
    for number in numbers:
        if number % 10:
            sender.send(numbered(number, (2, 2) if number % 10 == 9 else (4, 6)), number)


@pytest.mark.parametrize("name", ["run.h5", "run.tif"])
def test_stop_counts_the_losses_of_its_time_and_fails(daemon, sender, name):
    send_flawed(sender, range(1, 12))
    daemon.await_counts(received=10, in_flight=0)
    daemon.control.record_start(name)
    send_flawed(sender, range(12, 30))
    daemon.await_counts(received=27)

    done = run("fluorod-ctl", "--control", daemon.control.address, "--json", "record", "stop")
    reply = json.loads(done.stdout)
    assert (done.returncode, reply["frames"], reply["lost"]) == (1, 15, 3)
    assert lost_in(reply["path"]) == daemon.control.status()["last_recording"]["lost"] == 3
    assert (
        "15 frames, 3 lost"
        in run("fluorod-ctl", "--control", daemon.control.address, "status").stdout
    )


def test_a_late_frame_is_not_lost_and_a_short_series_is(daemon, sender, plain_socket):
    daemon.control.record_start("late")
    send_numbered(sender, [0, 2, 1])
    sender.end()
    daemon.await_counts(received=3)
    assert daemon.control.record_stop()["lost"] == 0

    daemon.control.record_start("short")
    send_numbered(sender, range(3))
    daemon.await_counts(received=6)
    plain_socket(zmq.PUSH, daemon.inputs[0]).send_json({"event": "end", "frames": 5})
    daemon.await_counts(missing=2)
    assert daemon.control.record_stop()["lost"] == 2


@pytest.mark.parametrize("numbers", [[2, 4, 5, 7], [4, 5, 7, 2], [5, 4, 8, 2, 6]])
def test_a_frame_that_was_missing_before_makes_up_for_no_loss(daemon, sender, numbers):
    send_numbered(sender, [0, 1, 3])
    daemon.await_counts(received=3, in_flight=0)
    daemon.control.record_start("run")
    send_numbered(sender, numbers)
    daemon.await_counts(received=3 + len(numbers))
    assert daemon.control.record_stop()["lost"] == 1
    assert daemon.control.record_last(len(numbers) + 1)["lost"] == 1


def test_what_is_lost_after_its_last_frame_is_not_a_recordings(daemon, sender):
    daemon.control.record_start("counted", frames=12)
    send_flawed(sender, range(1, 100))
    reply = wait_until(lambda: daemon.control.status()["last_recording"])
    assert (reply["frames"], reply["lost"], lost_in(reply["path"])) == (12, 2, 2)

    daemon.await_counts(received=90, in_flight=0)
    reply = daemon.control.record_last(12)  # from 85 to 98
    assert (reply["frames"], reply["lost"], lost_in(reply["path"])) == (12, 2, 2)


@pytest.mark.parametrize("name", ["run.h5", "run.tif"])
def test_a_killed_daemons_file_knows_the_losses_before_its_last_frame(daemon, sender, name):
    path = daemon.control.record_start(name)["path"]
    send_flawed(sender, range(1, 12))
    wait_until(lambda: daemon.control.status()["recording"]["safe_frames"], (9).__eq__)
    sender.close()
    daemon.stop(signal.SIGKILL, -signal.SIGKILL)
    assert lost_in(path) == 2


def test_others_can_read_neither_a_recording_nor_its_folder(daemon, tmp_path):
    daemon.control.record_start("run")
    modes = [(tmp_path / name).stat().st_mode for name in ("new", "new/run.h5")]
    assert [mode & stat.S_IRWXO for mode in modes] == [0, 0]


@pytest.mark.parametrize(("dtype", "invalid"), [("uint16", 65535), ("int32", -1)])
def test_every_file_names_the_value_of_pixels_without_data(start, tmp_path, dtype, invalid):
    frames = np.ones((2, 4, 6), dtype)
    frames[:, 1, 2] = invalid
    np.save(tmp_path / "in.npy", frames)
    chain = ("--chain", "median size=3", "--invalid", "ones", "--output-type", "float32")
    process = ("-m", "fluorod", "process", tmp_path / "in.npy")
    for name in ("out.tif", "out.h5"):
        python(*process, tmp_path / name, "--daemon", find_program("fluorod"), *chain)
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff, h5py.File(tmp_path / "out.h5") as file:
        data = file["entry/data/data"]
        assert (tiff.pages[1].nodata, data.attrs["invalid"]) == (-1, -1)
        assert tiff.asarray()[1, 1, 2] == data[1, 1, 2] == -1

    daemon = start("--record-dir", tmp_path, outputs=["ipc,pub"])
    for name in ("run.h5", "run.tif"):
        daemon.control.record_start(name, "both")
        with Sender(daemon.inputs, control=daemon.control) as sender:
            sender.send(frames[0], invalid="ones")
        daemon.control.record_stop()
    with h5py.File(tmp_path / "run.h5") as file:
        assert [file[f"entry/{each}/data"].attrs["invalid"] for each in ("data", "raw")] == [
            invalid
        ] * 2
    with tifffile.TiffFile(tmp_path / "run.tif") as tiff:
        facts = json.loads(tiff.pages[0].description.removeprefix("fluorod "))
        assert facts["header"]["invalid"] == tiff.asarray()[1, 2] == invalid
