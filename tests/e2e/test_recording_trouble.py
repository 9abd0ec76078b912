"""Recordings on a disk that is slow or full, and in a daemon that is killed."""

import contextlib
import io
import itertools
import json
import re
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from e2e.rig import meanwhile, noise, numbered
from fluorod import ControlError, Receiver, Sender
from harness.daemon import PATIENCE_S, wait_until

h5py = pytest.importorskip("h5py")
tifffile = pytest.importorskip("tifffile")

SHAPE = (128, 200)
NAMES = ["run.h5", "run.tif"]


def numbers_in(path):
    if path.suffix == ".tif":
        pixels = tifffile.imread(io.BytesIO(path.read_bytes())).reshape(-1, *SHAPE)
    else:
        with h5py.File(path) as file:
            pixels = file["entry/data/data"][()]
            assert np.array_equal(file["entry/frames/frame"][: len(pixels)], pixels[:, 0, 0])
    assert (pixels == pixels[:, :1, :1]).all()
    return list(pixels[:, 0, 0])


@pytest.mark.parametrize("name", NAMES)
def test_what_is_called_safe_survives_a_kill_in_full_flow(start, tmp_path, name):
    daemon = start("--record-dir", tmp_path, outputs=["ipc"])
    daemon.control.record_start(name)

    def flood():
        with contextlib.suppress(TimeoutError), Sender(daemon.inputs, timeout=1) as sender:
            for number in itertools.count():
                sender.send(numbered(number, SHAPE), number)

    with meanwhile(flood):
        try:
            safe = wait_until(lambda: daemon.control.status()["recording"]["safe_frames"])
        finally:
            daemon.stop(signal.SIGKILL, -signal.SIGKILL)
    numbers = numbers_in(tmp_path / name)
    assert numbers == list(range(max(safe, len(numbers))))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("drains", [True, False])
def test_all_becomes_safe_by_a_drain_or_by_waiting(connect, tmp_path, name, drains):
    rig = connect("--record-dir", tmp_path)
    rig.control.record_start(name)
    rig.process([numbered(number, SHAPE) for number in range(9)])
    if drains:
        rig.control.drain()
    else:
        wait_until(lambda: rig.control.status()["recording"]["safe_frames"] == 9)
    rig.daemon.stop(signal.SIGKILL, -signal.SIGKILL)
    assert numbers_in(tmp_path / name) == list(range(9))


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 2 MiB, in a namespace that goes with the test."""
    script = 'mount -t tmpfs -o size=2m none "$0" && echo mounted && read _'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        folder = Path(f"/proc/{holder.pid}/root{tmp_path}")
        if not holder.stdout.readline() or folder.stat().st_dev == tmp_path.stat().st_dev:
            pytest.skip("this user cannot mount a small file system")
        yield folder


def check_full_disk(rig, folder, name, cause):
    rig.control.record_start(name)
    frames = [numbered(number, SHAPE) for number in range(100)]
    assert len(rig.process(frames)) == 100
    status = wait_until(rig.control.status, lambda status: not status["recording"])
    count = status["last_recording"]["frames"]
    words = f"the recording {name} stopped, and has {count} frames: .*{cause}"
    assert re.match(words, status["last_error"])
    with pytest.raises(ControlError, match=words):
        rig.control.record_stop()

    assert count >= 1_500_000 // frames[0].nbytes
    assert numbers_in(folder / name) == list(range(count))
    assert len(rig.process(frames)) == 100

    (folder / name).unlink()
    rig.control.record_start(name)
    rig.process(frames[:3])
    assert rig.control.record_stop()["frames"] == 3


@pytest.mark.parametrize("name", NAMES)
def test_a_full_disk_stops_only_the_recording(small_disk, connect, name):
    rig = connect("--record-dir", small_disk)
    check_full_disk(rig, small_disk, name, "the disk is full")

    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(3 << 20))
    with pytest.raises(ControlError, match="the disk is full"):
        rig.control.record_start("late" + name)
    assert not (small_disk / f"late{name}").exists()


@pytest.mark.parametrize("name", NAMES)
def test_so_does_a_limit_on_file_size(connect, tmp_path, name):
    rig = connect("--record-dir", tmp_path)
    resource.prlimit(rig.daemon.process.pid, resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))
    check_full_disk(rig, tmp_path, name, "File too large")


@pytest.mark.parametrize("name", NAMES)
def test_a_file_that_is_deleted_is_not_called_recorded(connect, tmp_path, name):
    rig = connect("--record-dir", tmp_path)
    rig.control.record_start(name)
    (tmp_path / name).unlink()
    (tmp_path / name).write_text("another's")
    rig.through(numbered(0, SHAPE))
    with pytest.raises(ControlError, match=r"has 0 frames: .* was deleted"):
        rig.control.record_stop()
    assert (tmp_path / name).read_text() == "another's"


def test_a_slow_recording_holds_the_stream_back_and_loses_nothing(start, rng, tmp_path):
    plain = start().control.status()["memory"]["budget_bytes"]
    daemon = start("--record-dir", tmp_path, "--record-backlog", "9M", outputs=["ipc"])
    assert daemon.control.status()["memory"]["budget_bytes"] > plain + (9 << 20)
    assert re.search(r"memory budget: .* [1-9]\d* for recording", daemon.log())

    frame, backlogs, obstacles = noise(rng, (1000, 1000)), [], []
    daemon.control.record_start("run", "both", compression="deflate")
    with Sender(daemon.inputs) as sender:
        for number in range(12):
            sender.send(frame, number)
        while daemon.counts()["processed"] < 12 or not backlogs:
            backlogs.append(daemon.control.status()["recording"]["backlog_bytes"])
            try:
                daemon.control.drain(0)
            except ControlError as error:
                obstacles.append(str(error))
    assert 0 < max(backlogs) <= 9 << 20
    assert any("wait to be written to the recording run.h5" in each for each in obstacles)
    assert daemon.control.record_stop()["frames"] == 12


def test_stop_tells_of_frames_that_another_output_holds_up(start, tmp_path):
    daemon = start("--record-dir", tmp_path)
    daemon.control.record_start("run")
    with Sender(daemon.inputs) as sender:
        sender.send(numbered(1))
        daemon.await_counts(in_flight=1)
    reply = daemon.control.record_stop(0.1)
    assert "which has no reader" in reply["warnings"][0]
    assert reply["lost"] == 1
    daemon.stop(signal.SIGKILL, -signal.SIGKILL)


def test_a_frame_that_is_held_up_through_many_changes_keeps_the_name_of_its_set(start, tmp_path):
    daemon = start("--record-dir", tmp_path)
    daemon.control.load("dark", numbered(0))
    daemon.control.save_set("monday")
    daemon.control.record_start("run")
    with Sender(daemon.inputs) as sender:
        sender.send(numbered(1))
        wait_until(lambda: daemon.control.timing()["frames"], bool)
    for _ in range(40):
        daemon.control.chain("offset")
    with Receiver(daemon.outputs[0]) as receiver:
        receiver.receive(PATIENCE_S)
        daemon.control.record_stop()
    with h5py.File(tmp_path / "run.h5") as file:
        (description,) = file["entry/settings/description"]
    assert json.loads(description)["set"] == {"name": "monday", "modified": False}
