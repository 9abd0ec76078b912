"""`record`: what the files hold, as h5py and tifffile read them."""

import io
import json
import time

import numpy as np
import pytest

from e2e.rig import DTYPES, detector, noise, numbered, run, send_numbered
from fluorod import ControlError, Sender

h5py = pytest.importorskip("h5py")
tifffile = pytest.importorskip("tifffile")
pytest.importorskip("hdf5plugin")

SHAPE = (37, 53)


@pytest.fixture
def recording_rig(connect, tmp_path):
    """Starts a daemon that records in the test's folder."""
    return lambda *flags, **options: connect("--record-dir", tmp_path, *flags, **options)


def ctl(rig, *words):
    return run("fluorod-ctl", "--control", rig.control.address, *words)


def texts(dataset):
    return [json.loads(each) for each in dataset]


def pixels_of(results):
    return np.stack([result.pixels for result in results])


def pages_of(path):
    with tifffile.TiffFile(path) as tiff:
        return [json.loads(page.description.removeprefix("fluorod ")) for page in tiff.pages]


def test_results_with_all_that_is_known_of_them(recording_rig, rng, tmp_path):
    rig = recording_rig()
    calibration = detector(rng, SHAPE)
    rig.configure("offset | gain | defect | regulate", calibration)
    rig.control.save_set("monday")
    rig.through(noise(rng, SHAPE), 0)

    before_ns = time.time_ns()
    assert ctl(rig, "record", "start", "run").stdout == f"recording to {tmp_path}/run.h5\n"
    numbers = [1, 2, 5]
    results = [rig.through(noise(rng, SHAPE), n, time_ns=7 * n, meta={"é": n}) for n in numbers]
    assert "run.h5 (results)" in ctl(rig, "status").stdout
    stopped = ctl(rig, "record", "stop")
    assert stopped.returncode == 1
    assert f"{tmp_path}/run.h5 has 3 frame(s), and lacks 2\n" in stopped.stderr
    rig.through(noise(rng, SHAPE), 6)

    with h5py.File(tmp_path / "run.h5") as file:
        data, frames = file["/entry/data/data"], file["/entry/frames"]
        assert (data.chunks, data.compression, data.dtype) == ((1, *SHAPE), None, np.float32)
        assert np.array_equal(data, pixels_of(results))
        assert texts(frames["header"]) == [result.header for result in results]
        for key in "frame", "time_ns", "seq", "generation", "clipped":
            assert list(frames[key]) == [result.header[key] for result in results]
        assert list(frames["lost"]) == [0, 0, 2]
        assert np.all(np.diff([before_ns, *frames["received_ns"], time.time_ns()]) > 0)
        for key in "mean", "kth_max", "count":
            assert list(file["entry/stats"][key]) == [r.header["stats"][key] for r in results]

        settings = file["entry/settings"]
        assert list(settings["chain"].asstr()) == ["offset | gain | defect | regulate"]
        assert texts(settings["description"])[0]["set"] == {"name": "monday", "modified": False}
        saved = file["entry/calibration"][settings["calibration"][0]][()].tobytes()
    assert np.array_equal(np.load(io.BytesIO(saved))["dark"], calibration.dark)
    rig.control.import_set("again", saved)


def test_version_1_of_the_format(recording_rig, tmp_path):
    """Released recordings have to stay readable: nothing here may change or go."""
    rig = recording_rig("--output-type", "uint16", chain="offset | regulate")
    rig.control.load("dark", numbered(1))
    rig.control.record_start("run", "both")
    rig.process([numbered(3), numbered(4)])
    rig.control.record_stop()

    with h5py.File(tmp_path / "run.h5") as file:
        found = {}

        def note(name, node):
            is_group = isinstance(node, h5py.Group)
            found[name] = dict(node.attrs) if is_group else (node.dtype.str, node.shape)

        file.visititems(note)
        root = dict(file.attrs)
        description = texts(file["entry/settings/description"])[0]
    assert root.pop("creator_version")
    assert root == {
        "lost": 0,
        "NX_class": "NXroot",
        "default": "entry",
        "creator": "fluorod",
        "format": "fluorod recording",
        "format_version": 2,
    }
    integers = "frame time_ns received_ns seq generation lost clipped non_finite"
    collections = "frames", "stats", "ends", "settings", "calibration"
    expected = {
        "entry": {"NX_class": "NXentry", "default": "data"},
        **{f"entry/{n}": ("|O", ()) for n in ("program_name", "start_time", "end_time")},
        **{f"entry/{n}": {"NX_class": "NXdata", "signal": "data"} for n in ("data", "raw")},
        **{f"entry/{n}/data": ("<u2", (2, 4, 6)) for n in ("data", "raw")},
        **{f"entry/{n}": {"NX_class": "NXcollection"} for n in collections},
        **{f"entry/frames/{n}": ("<i8", (2,)) for n in integers.split()},
        **{f"entry/frames/{n}": ("|O", (2,)) for n in ("header", "raw_header")},
        **{f"entry/stats/{n}": ("<f8", (2,)) for n in ("mean", "min", "max", "kth_max", "count")},
        **{f"entry/settings/{n}": ("|O", (1,)) for n in ("chain", "calibration", "description")},
        "entry/settings/generation": ("<i8", (1,)),
        "entry/ends/position": ("<i8", (1,)),
        "entry/ends/header": ("|O", (1,)),
    }
    assert {name: found.get(name) for name in expected} == expected
    assert found["entry/calibration/set_1"][0] == "|u1"
    keys = "generation chain cues output_type pedestal saturation invalid set calibration"
    assert description.keys() >= set(keys.split())


@pytest.mark.parametrize("compression", ["none", "bslz4", "deflate"])
def test_each_type_and_shape_gets_an_entry(recording_rig, rng, tmp_path, compression):
    rig = recording_rig("--output-type", "float32")
    stacks = [noise(rng, (2, *SHAPE), dtype) for dtype in DTYPES]
    stacks += [noise(rng, (2, 1, 1)), np.ones((2, 300, 501), np.uint16)]
    rig.control.record_start("run", "both", compression=compression)
    rig.process([frame for stack in stacks for frame in stack])
    assert rig.control.record_stop()["frames"] == 2 * len(stacks)

    with h5py.File(tmp_path / "run.h5") as file:
        assert len(file) == len(stacks)
        for index, stack in enumerate(stacks):
            entry = file[f"entry_{index + 1}" if index else "entry"]
            raw = entry["raw/data"]
            assert raw.dtype == stack.dtype
            assert np.array_equal(raw, stack)
            assert np.array_equal(entry["data/data"], stack.astype(np.float32))
            assert list(entry["frames/frame"]) == [2 * index, 2 * index + 1]
            assert len(entry["settings/chain"]) == 1
        assert (raw.id.get_storage_size() < stack.nbytes / 20) == (compression != "none")


def test_changes_of_settings_are_noted(recording_rig, tmp_path):
    rig = recording_rig(chain="offset")
    rig.control.record_start("run")
    for change in (
        lambda: None,
        lambda: rig.control.load("dark", numbered(2)),
        lambda: rig.control.chain("offset | regulate"),
        lambda: (rig.control.load("dark", numbered(3)), rig.control.chain("offset")),
    ):
        change()
        rig.process([numbered(10)] * 130)
    rig.control.record_stop()

    with h5py.File(tmp_path / "run.h5") as file:
        entry = file["entry"]
        assert np.array_equal(entry["data/data"][:, 0, 0], np.repeat([10, 8, 8, 7], 130))
        assert np.array_equal(entry["frames/generation"], np.repeat([0, 1, 2, 4], 130))
        assert list(entry["settings/generation"]) == [0, 1, 2, 4]
        assert list(entry["settings/calibration"].asstr()) == ["", "set_1", "set_1", "set_4"]
        assert list(entry["calibration"]) == ["set_1", "set_4"]
        means = np.repeat([np.nan, np.nan, 8, np.nan], 130)
        assert np.array_equal(entry["stats/mean"], means, equal_nan=True)
        assert list(entry["ends/position"]) == [130, 260, 390, 520]


@pytest.mark.parametrize("compression", ["none", "deflate"])
def test_tiff(recording_rig, rng, tmp_path, compression):
    rig = recording_rig("--output-type", "float32", chain="median size=3")
    frames = noise(rng, (6, *SHAPE), "int16")
    done = ctl(rig, "record", "start", "run", "--both", "--format=tiff", "--compress", compression)
    assert done.returncode == 0, done.stderr
    results = rig.process(frames[:4]) + rig.process(frames[4:])
    rig.control.record_stop()

    assert np.array_equal(tifffile.imread(tmp_path / "run.tif"), pixels_of(results))
    assert np.array_equal(tifffile.imread(tmp_path / "run.raw.tif"), frames)
    pages = pages_of(tmp_path / "run.raw.tif")
    assert [page["header"] for page in pages] == [result.header for result in results]
    assert pages[5]["raw_header"] == {"dtype": "int16", "shape": list(SHAPE), "frame": 1}
    assert (pages[0]["format_version"], pages[0]["settings"]["chain"]) == (1, "median size=3")
    assert [number for number, page in enumerate(pages) if "after_end" in page] == [4]


def test_a_recording_without_frames(recording_rig, tmp_path):
    rig = recording_rig()
    for name in "empty", "empty.tif":
        rig.control.record_start(name)
        assert "no frame came" in rig.control.record_stop()["warnings"][0]
    assert [path.name for path in tmp_path.iterdir()] == ["empty.h5"]
    with h5py.File(tmp_path / "empty.h5") as file:
        assert list(file["entry/data"]) == []


def test_stop_takes_what_has_been_sent_and_a_count_ends_by_itself(start, tmp_path):
    daemon = start("--record-dir", tmp_path / "made" / "anew", outputs=["ipc"])
    for name, limit, expected in ("all", None, 200), ("some", 7, 7):
        daemon.control.record_start(name, frames=limit)
        with Sender(daemon.inputs, control=daemon.control) as sender:
            send_numbered(sender, range(200))
        reply = daemon.control.record_stop()
        with h5py.File(reply["path"]) as file:
            assert list(file["entry/data/data"][:, 0, 0]) == list(range(expected))
        assert daemon.control.status()["last_recording"]["frames"] == reply["frames"] == expected
    with pytest.raises(ControlError, match="nothing is being recorded"):
        daemon.control.record_stop()


def test_sigterm_leaves_a_whole_file(recording_rig, tmp_path):
    rig = recording_rig()
    rig.control.record_start("run", "raw")
    rig.process([numbered(number) for number in range(5)])
    rig.daemon.stop()
    with h5py.File(tmp_path / "run.h5") as file:
        assert list(file["entry/raw/data"][:, 0, 0]) == list(range(5))
        assert (file["entry"].attrs["default"], "end_time" in file["entry"]) == ("raw", True)


def test_names_stay_inside_and_replace_nothing(connect, tmp_path):
    folder = tmp_path / "records"
    rig = connect("--record-dir", folder)
    bad = "", ".", "..", "../out", "a/b", f"{tmp_path}/out", "a\\b", ".hidden", "a\nb", "x" * 201
    for name in bad:
        with pytest.raises(ControlError, match="the recording's name") as refusal:
            rig.control.record_start(name)
        assert refusal.value.usage

    (folder / "old.h5").write_text("precious")
    (folder / "pair.raw.tif").write_text("precious")
    (folder / "link.h5").symlink_to(tmp_path / "out.h5")
    for words in ["old"], ["old.h5"], ["link"], ["pair.tif", "--both"]:
        done = ctl(rig, "record", "start", *words)
        assert (done.returncode, "exists" in done.stderr) == (1, True)
    assert (folder / "old.h5").read_text() == (folder / "pair.raw.tif").read_text() == "precious"
    found = {path.name for path in tmp_path.rglob("*")}
    assert found == {"records", "old.h5", "pair.raw.tif", "link.h5"}

    assert rig.control.record_start("Knie März 2.5%s")["name"] == "Knie März 2.5%s.h5"
    with pytest.raises(ControlError, match="is being recorded"):
        rig.control.record_start("second")


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("start", 2, "expected record start NAME"),
        ("stop now", 2, "expected record stop"),
        ("stop --raw", 2, "no option --raw"),
        ("start a --compress zip", 2, "none, bslz4 or deflate"),
        ("start a.tif --compress bslz4", 2, "TIFF has no bslz4"),
        ("start a.tif --format hdf5", 2, "ends in .tif"),
        ("start run.dcm", 2, "fluorod-client convert"),
        ("start a --tap absent", 2, "absent"),
        ("start a --tap flip --raw", 2, "raw frames have no tap"),
        ("start a --frames 1.5", 2, "whole number"),
        ("last few", 2, "number of frames"),
        ("last 5", 1, "--record-last"),
    ],
)
def test_refusals(recording_rig, tmp_path, words, status, cause):
    done = ctl(recording_rig(), "record", *words.split())
    assert (done.returncode, list(tmp_path.iterdir())) == (status, [])
    assert cause in done.stderr


def test_the_record_directory_is_needed_and_checked(rig, tmp_path):
    with pytest.raises(ControlError, match="--record-dir"):
        rig.control.record_start("run")
    (tmp_path / "file").touch()
    check = "fluorod", "--check", "--backend", "cpu", "--state-dir", tmp_path, "--record-dir"
    assert run(*check, tmp_path / "new" / "er").returncode == 0
    assert not (tmp_path / "new").exists()
    done = run(*check, tmp_path / "file")
    assert (done.returncode, "is no directory" in done.stderr) == (1, True)


def test_last_saves_from_a_bounded_memory_beside_a_recording(recording_rig, tmp_path):
    rig = recording_rig("--record-last", "1M")
    with pytest.raises(ControlError, match="no frame has passed"):
        rig.control.record_last(5)
    rig.control.record_start("live")
    rig.process([numbered(number, (100, 120)) for number in range(60)])
    rig.control.drain()
    memory = rig.control.status()["recorder"]
    kept = memory["last_frames"]
    assert memory["last_bytes"] <= 2**20
    assert kept == 2**20 // (2 * 2 * 100 * 120)

    assert ctl(rig, "record", "last", "5", "five", "--raw").returncode == 0
    reply = rig.control.record_last(1000)
    assert reply["warnings"] == [f"only {kept} of the 1000 frames were in memory"]
    assert rig.control.record_stop()["frames"] == 60
    with h5py.File(tmp_path / "five.h5") as five, h5py.File(reply["path"]) as rest:
        assert list(five["entry/raw/data"][:, 0, 0]) == list(range(55, 60))
        assert list(rest["entry/data/data"][:, 0, 0]) == list(range(60 - kept, 60))


def test_last_has_only_what_is_kept(recording_rig):
    rig = recording_rig("--record-last", "1", "--record-last-keeps", "raw")
    rig.process([numbered(1), numbered(2)])
    rig.control.drain()
    with pytest.raises(ControlError, match="keeps only raw"):
        rig.control.record_last(1, contents="both")
    assert np.array_equal(tifffile.imread(rig.control.record_last(1, "a.tif")["path"]), numbered(2))


def test_the_daemon_reads_its_compressed_recordings_as_references(recording_rig, tmp_path):
    rig = recording_rig(chain="offset")
    rig.control.record_start("darks", "raw", compression="bslz4")
    rig.process([numbered(10, SHAPE), numbered(20, SHAPE)])
    rig.control.record_stop()
    done = ctl(rig, "load", "dark", tmp_path / "darks.h5")
    assert done.returncode == 0, done.stderr
    assert np.array_equal(rig.through(numbered(100, SHAPE)).pixels, numbered(85, SHAPE))
