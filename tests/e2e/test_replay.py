"""`fluorod-client send` on recordings, and `fluorod-client process`."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

from e2e.rig import BACKEND, detector, meanwhile, noise, numbered
from fluorod import End
from harness import find_program

h5py = pytest.importorskip("h5py")
tifffile = pytest.importorskip("tifffile")
pytest.importorskip("hdf5plugin")

SHAPE = (37, 53)
REMEMBERING = "offset | gain | defect | lag b=0.02 a=0.5 | recursive weight=0.25 | regulate"
ADDED = "seq", "timing", "results"  # and differ from one run to the next


def client(*arguments):
    command = [sys.executable, "-m", "fluorod", *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(command, capture_output=True, text=True, timeout=100, env=environment)


def process(*arguments):
    return client("process", *arguments, "--daemon", find_program("fluorod"), "--backend", BACKEND)


def essence(message):
    header = {key: value for key, value in message.header.items() if key not in ADDED}
    header["stats"] = [header.get("stats", {}).get(key) for key in ("mean", "count", "saturated")]
    return header, None if isinstance(message, End) else message.pixels.tobytes()


def eventful_stream(rig, rng):
    """With lost and late frames, ends, a change of series without an end, and another type."""
    script = [(n, "a") for n in (0, 1, 4, 5, 3, 9)] + [None, (0, "a"), (2, "a"), (7, "b")]
    script += [(8, "b"), None, (None, None), (None, None), None]
    messages = []
    for at, step in enumerate(script):
        if step:
            pixels = noise(rng, SHAPE, "float32" if at > 6 else "uint16")
            said = {"source": "é", "time_ns": at, "meta": {"kV": 70.1, "id": 2**70}}
            if at < 6:
                pixels[3] = 65535
                said.update(invalid="ones", saturated_from=50000)
            rig.sender.send(pixels, step[0], series=step[1], **said)
        else:
            rig.sender.end()
        messages.append(essence(rig.receive()))
    return messages


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "compression"), [("run.h5", "bslz4"), ("run.tif", "deflate")])
def test_a_raw_recording_gives_the_same_bits(connect, rng, tmp_path, name, compression):
    rig = connect("--record-dir", tmp_path, "--output-type", "float32")
    rig.configure(REMEMBERING, detector(rng, SHAPE))
    rig.control.record_start(name, "raw", compression=compression)
    first = eventful_stream(rig, rng)
    rig.control.record_stop()

    where = "--input", rig.daemon.inputs[0], "--control", rig.control.address
    with meanwhile(client, "send", tmp_path / name, *where, "--repeat", 2) as sending:
        assert [essence(rig.receive()) for _ in 2 * first] == 2 * first
    assert sending.result().stdout == "sent 24 frame(s), and the daemon took them all\n"


def test_results_and_pace(connect, tmp_path):
    rig = connect("--record-dir", tmp_path, chain="convolve kernel=2")
    rig.control.record_start("run", "both")
    rig.through(numbered(1), 5)
    time.sleep(0.5)
    rig.through(numbered(2), 6)
    rig.control.record_stop()

    flags = "--input", rig.daemon.inputs[0], "--results", "--rate", "recorded", "--series", "new"
    assert client("send", tmp_path / "run.h5", *flags).returncode == 0
    results = [(r.header["frame"], r.header["series"], r.pixels[0, 0]) for r in rig.receiver]
    assert results == [(5, "new", 4), (6, "new", 8)]


@pytest.mark.gpu
def test_process_as_recorded_follows_every_change(connect, rng, tmp_path):
    rig = connect("--record-dir", tmp_path, "--output-type=int32", "--pedestal=9", "--invalid=77")
    rig.configure(f"{REMEMBERING} | peak", detector(rng, SHAPE))
    rig.control.record_start("run", "both")
    changes = [
        lambda: rig.control.set({"recursive.weight": 0.5}),
        lambda: rig.control.cue("peak"),
        lambda: rig.control.load("dark", noise(rng, SHAPE, "uint8")),
        rig.control.forget,
        rig.sender.end,
        lambda: rig.control.chain("recursive weight=0.1"),
        lambda: rig.control.unload("all"),
        rig.control.record_stop,
    ]
    results = []
    for change in changes:
        for _ in range(3):
            results.append(rig.through(noise(rng, SHAPE), 3 * len(results) // 2).pixels)
        change()

    done = process(tmp_path / "run.h5", tmp_path / "again.h5", "--as-recorded")
    assert (done.returncode, "as recorded" in done.stderr) == (0, False), done.stderr
    with h5py.File(tmp_path / "again.h5") as file:
        assert np.array_equal(file["entry/data/data"], results)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["again.h5", "run.h5"]


def test_process_as_recorded_keeps_a_mode_apart_from_frames_without_one(connect, tmp_path):
    rig = connect("--record-dir", tmp_path, chain="offset | peak")
    rig.control.load("dark", numbered(1))
    rig.control.save_set("a")
    rig.control.load("dark", numbered(2))
    rig.control.record_start("run", "raw")
    cue, load = lambda: rig.control.cue("peak"), lambda: rig.control.load_list("defects", [[0, 0]])
    for step in (90, "a"), (80, None), cue, (70, "a"), (60, None), (50, "a"), load, (40, None):
        step() if callable(step) else rig.through(numbered(step[0]), mode=step[1], beam=True)
    rig.control.record_stop()
    done = process(tmp_path / "run.h5", tmp_path / "again.npy", "--as-recorded")
    assert done.returncode == 0, done.stderr
    assert list(np.load(tmp_path / "again.npy")[:, 1, 1]) == [89, 78, 69, 58, 69, 58]


def test_process_as_recorded_tells_of_a_map_that_the_recording_lacks(connect, tmp_path):
    rig = connect("--record-dir", tmp_path, chain="roadmap")
    rig.through(numbered(5), 0)
    rig.control.set({"roadmap.phase": "guide"})
    rig.control.record_start("run", "raw")
    rig.through(numbered(7), 1)
    rig.control.record_stop()
    done = process(tmp_path / "run.h5", tmp_path / "again.npy", "--as-recorded")
    assert "from result 0 on, the run is not as recorded: map_frames is 0, and was 1" in done.stderr


@pytest.mark.parametrize(
    ("chain", "before", "cause"),
    [
        ("recursive", "frame", "began within a series"),
        ("hold", "series", "held is False, and was True"),
        ("peak", "image", "as recorded"),
        ("recursive", "series", None),
    ],
)
def test_process_as_recorded_tells_of_what_came_before(connect, tmp_path, chain, before, cause):
    rig = connect("--record-dir", tmp_path, chain=chain)
    rig.through(numbered(5), 0, beam=True)
    if before != "frame":
        rig.sender.end()
        rig.receive()
    if before == "image":
        rig.control.load_image("peak", numbered(3).astype("f4"))
    rig.control.record_start("run", "raw")
    rig.through(numbered(7), 1, beam=chain != "hold")
    rig.control.record_stop()
    said = process(tmp_path / "run.h5", tmp_path / "again.npy", "--as-recorded", "--quiet").stderr
    assert cause in said if cause else said == ""


def test_process_as_recorded_follows_a_reload_of_the_pedestal(connect, tmp_path):
    config = tmp_path / "fluorod.conf"
    config.write_text("pedestal = 100")
    rig = connect("--record-dir", tmp_path, "--config", config)
    rig.control.record_start("run", "raw")
    rig.through(numbered(1), 0)
    config.write_text("pedestal = 200")
    rig.control.reload()
    rig.through(numbered(2), 1)
    rig.control.record_stop()

    done = process(tmp_path / "run.h5", tmp_path / "again.npy", "--as-recorded")
    assert done.returncode == 0, done.stderr
    assert list(np.load(tmp_path / "again.npy")[:, 0, 0]) == [101, 202]


def test_what_users_add_to_a_recording_is_passed_over(connect, tmp_path):
    rig = connect("--record-dir", tmp_path)
    rig.control.record_start("run")
    rig.through(numbered(1), 0)
    rig.control.record_stop()
    with h5py.File(tmp_path / "run.h5", "r+") as file:
        file["beam_notes"] = "80 kV"
        file["analysis/data/data"] = np.zeros((2, 4, 6))

    done = process(tmp_path / "run.h5", tmp_path / "again.npy", "--chain=")
    assert done.returncode == 0, done.stderr
    assert np.array_equal(np.load(tmp_path / "again.npy"), [numbered(1)])


@pytest.fixture
def frames(rng, tmp_path):
    stack = noise(rng, (9, *SHAPE), "uint8").astype(np.uint16) + 10
    np.save(tmp_path / "in.npy", stack)
    np.save(tmp_path / "dark.npy", numbered(10, SHAPE))
    return stack


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.tif", tifffile.imread),
        ("out.npy", np.load),
        ("out.h5", lambda path: h5py.File(path)["entry/data/data"][()]),
    ],
)
def test_process(frames, tmp_path, name, read):
    arguments = tmp_path / "in.npy", tmp_path / name, "--chain", "offset"
    done = process(*arguments)
    assert (done.returncode, done.stdout) == (0, f"wrote 9 frame(s) to {tmp_path / name}\n")
    assert "9/9" in done.stderr
    assert "9 frame(s) passed a stage that lacked its dark" in done.stderr

    refused = process(*arguments)
    assert (refused.returncode, "--force" in refused.stderr) == (1, True)
    done = process(*arguments, "--dark", tmp_path / "dark.npy", "--force", "--quiet")
    assert (done.returncode, done.stderr) == (0, "")
    assert np.array_equal(read(tmp_path / name), frames - 10)


def test_process_with_an_exported_set(rig, frames, tmp_path):
    rig.control.load("dark", numbered(7, SHAPE))
    rig.control.save_set("seven")
    (tmp_path / "set.npz").write_bytes(rig.control.export_set("seven"))
    flags = "--chain", "offset", "--set", tmp_path / "set.npz"
    assert process(tmp_path / "in.npy", tmp_path / "out.npy", *flags).returncode == 0
    assert np.array_equal(np.load(tmp_path / "out.npy"), frames - 7)


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("in.npy out.h5 --chain=sharpen", 2, "sharpen"),
        ("in.npy out.h5 --dark=absent.tif", 1, "absent.tif"),
        ("in.npy small.npy in.npy out.h5 --dark=dark.npy", 1, "6 x 4"),
        ("in.npy out.h5 --as-recorded", 2, "needs one HDF5 recording"),
        ("in.npy in.npy --force", 2, "among what is to be read"),
        ("in.npy out.png", 2, "out.png"),
    ],
)
def test_process_says_what_is_wrong(frames, tmp_path, monkeypatch, words, status, cause):
    np.save(tmp_path / "small.npy", numbered(1))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    find_program("fluorod")  # while a relative FLUOROD_BUILD still leads there
    monkeypatch.chdir(tmp_path)
    done = process(*words.split())
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)
    assert cause in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
