"""Calibration sets, and the working copy that outlasts the daemon."""

import contextlib
import io
import json
import re
import resource
import signal
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from e2e.calibrating import Panel, calibrate, ctl
from e2e.compare import assert_agrees, assert_identical
from e2e.rig import meanwhile, noise, numbered
from fluorod import Control, ControlError
from reference import Calibration, Chain

CLEAN = "offset | gain | defect"
MEASURED_AT = 1_700_000_000


@pytest.fixture
def restart(connect, tmp_path):
    """Starts a daemon on the state directory of this test."""
    return lambda *flags: connect(*flags, chain=CLEAN, state_dir=tmp_path / "state")


def version_1(rng):
    """A set as docs/reference/formats.md describes it. Later versions must still read it."""
    dark = rng.normal(100, 5, (6, 9)).astype("<f4")
    arrays = {
        "dark": dark,
        "dark_variance": rng.uniform(8, 10, dark.shape).astype("<f4"),
        "flat": dark + rng.uniform(9000, 11000, dark.shape).astype("<f4"),
        "flat_variance": rng.uniform(19000, 21000, dark.shape).astype("<f4"),
        "flat_2": dark + rng.uniform(4000, 5000, dark.shape).astype("<f4"),
        "defects": (rng.random(dark.shape) < 0.1).astype("u1"),
        "mask_list": np.array([[7, 0, 1, 0], [0, 1, 2, 2]], "<i4"),
    }
    references = {
        "dark": {"time": MEASURED_AT, "frames": 64, "noise": {"level": 100, "variance": 9}},
        "flat": {
            "time": MEASURED_AT + 60,
            "frames": 32,
            "noise": {"level": 10100, "variance": 20009},
        },
        "flat_2": {"time": MEASURED_AT + 90, "frames": 16},
        "defects": {"time": MEASURED_AT + 100, "frames": 1},
        "mask": {"time": MEASURED_AT - 500, "frames": 1, "rectangles": 2},
    }
    info = {"format": "fluorod calibration set", "version": 1, "name": "old", "modified": False}
    return arrays, {**info, "time": MEASURED_AT + 200, "shape": [6, 9], "references": references}


def pack(arrays, info, save=np.savez):
    file = io.BytesIO()
    save(file, info=json.dumps(info).encode(), **arrays)
    return file.getvalue()


def unpack(contents):
    arrays = dict(np.load(io.BytesIO(contents)))
    return arrays, json.loads(arrays.pop("info").item())


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_set_of_version_1_opens_whole(restart, rng, tmp_path, save):
    arrays, info = version_1(rng)
    (tmp_path / "state").mkdir()
    (tmp_path / "state/current.npz").write_bytes(pack(arrays, info, save))
    rig = restart("--output-type", "float32")

    status = rig.control.status()
    assert (status["set"]["name"], status["set"]["modified"]) == ("old", False)
    assert status["set"]["age_s"] == pytest.approx(time.time() - MEASURED_AT, abs=60)
    assert status["calibration"]["noise_model"] == {"gain": 2, "read_noise": 3}
    assert re.search(r"(?s)64 frames, \d+ days old.*set +old, \d+ days", ctl(rig.daemon, "status"))

    mask, pixels = np.zeros((6, 9), bool), noise(rng, (6, 9))
    mask[:, 7] = mask[1:3, :2] = True
    images = {name: arrays[name] for name in ("dark", "flat", "defects")}
    calibration = Calibration(**images, mask=mask, dimmer_flats=[arrays["flat_2"]])
    assert_agrees(rig.through(pixels), Chain(CLEAN, calibration, "float32")(pixels))

    rig.control.save_set("old")
    written, described = unpack(rig.control.export_set("old"))
    assert described["version"] == 2
    assert {key: described[key] for key in info} | {"time": info["time"], "version": 1} == info
    assert written.keys() == arrays.keys()
    for name, array in arrays.items():
        assert_array_equal(written[name], array, strict=True)


@pytest.mark.gpu
def test_each_mode_has_its_set_and_the_last_comes_back(restart, rng):
    rig, modes = restart(), {"full": Panel(rng, (20, 30)), "2x2": Panel(rng, (10, 15))}
    frames, results = {name: panel.frames(2000, 2) for name, panel in modes.items()}, {}
    for name, panel in modes.items():
        rig.control.unload("all")
        calibrate(rig, "dark", panel.frames(0))
        calibrate(rig, "flat", panel.frames(5000))
        calibrate(rig, "flat", panel.frames(1000), add=True)
        rig.control.find_defects()
        ctl(rig.daemon, "sets", "save", name)
        results[name] = rig.process(frames[name])

    ctl(rig.daemon, "sets", "use", "full")
    assert_identical(rig.process(frames["full"]), results["full"])
    assert re.search(r"\n +2x2 +15 x 10 .*flat_2\n\* +full +30 x 20", ctl(rig.daemon, "sets"))

    before = rig.control.status()["calibration"]
    rig.daemon.stop(signal.SIGKILL, -signal.SIGKILL)
    rig = restart()
    assert rig.control.status()["calibration"] == before
    assert rig.control.status()["set"]["name"] == "full"
    assert_identical(rig.process(frames["full"]), results["full"])
    rig.control.use_set("2x2")
    assert_identical(rig.process(frames["2x2"]), results["2x2"])


def test_changes_to_a_set_come_back_but_leave_it_as_saved(restart):
    rig = restart()
    calibrate(rig, "dark", [numbered(10)])
    rig.control.save_set("a")
    assert rig.control.load("dark", numbered(20))["set"]["modified"]
    rig.daemon.stop()

    rig = restart()
    assert "a (modified)" in ctl(rig.daemon, "status")
    assert_array_equal(rig.through(numbered(100)).pixels, 80)
    assert not rig.control.use_set("a")["set"]["modified"]
    assert rig.control.delete_set("a")["set"]["name"] is None
    assert_array_equal(rig.through(numbered(100)).pixels, 90)

    rig.control.save_set("b")
    assert rig.control.unload("all")["set"]["name"] is None
    rig.daemon.stop()
    assert restart().control.status()["calibration"]["dark"] is None


@pytest.fixture
def flags(tmp_path):
    """Writes even references of these levels, and returns the flags that name them."""

    def written(**levels):
        for name, level in levels.items():
            np.save(tmp_path / f"{name}.npy", numbered(level))
        return [word for name in levels for word in (f"--{name}", tmp_path / f"{name}.npy")]

    return written


def levels_in(rig):
    calibration = rig.control.status()["calibration"]
    return tuple(calibration[name] and calibration[name]["mean"] for name in ("dark", "flat"))


def test_loaded_references_survive_a_kill(restart):
    rig = restart()
    rig.control.load("dark", numbered(10))
    rig.control.load("flat", numbered(5000))
    before = rig.control.load_list("defects", [[1, 2]])["calibration"]
    rig.daemon.stop(signal.SIGKILL, -signal.SIGKILL)
    assert restart().control.status()["calibration"] == before


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({}, {"dark": 30}, (30, None)),
        ({}, {"flat": 7000}, (None, 7000)),
        ({}, {"mask": 0}, (None, None)),
        ({"dark": 10}, {"dark": 30}, (30, None)),
        ({"dark": 10, "flat": 5000}, {"dark": 10}, (10, None)),
    ],
)
def test_flags_are_never_mixed_with_a_saved_calibration(restart, flags, first, second, expected):
    rig = restart(*flags(**first))
    rig.control.load("dark", numbered(10))
    rig.control.load("flat", numbered(5000))
    rig.daemon.stop()

    rig = restart(*flags(**second))
    assert levels_in(rig) == expected
    assert "saved calibration is not used" in rig.control.status()["last_error"]
    rig.control.load("dark", numbered(1))
    rig.control.use_set("unused-1")
    assert levels_in(rig) == (10, 5000)


def test_a_restart_with_the_same_flags_changes_nothing(restart, flags):
    rig = restart(*flags(dark=10))
    calibrate(rig, "flat", [numbered(5000)])
    flags(dark=20)
    rig.control.reload()
    rig.daemon.stop()

    rig = restart(*flags(dark=20))
    assert levels_in(rig) == (20, 5000)
    calibrate(rig, "dark", [numbered(25)])
    flags(dark=25)
    rig.control.reload()
    rig.control.load("dark", numbered(27))
    rig.daemon.stop()

    rig = restart(*flags(dark=25))
    assert levels_in(rig) == (27, 5000)
    rig.control.unload("all")
    rig.daemon.stop()
    assert levels_in(restart(*flags(dark=25))) == (25, None)


def test_a_working_copy_of_version_1_goes_on_beside_its_own_flags(restart, flags, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/current.npz").write_bytes(set_at(10, (4, 6)))
    assert levels_in(restart(*flags(dark=10))) == (10, 5010)


def test_switching_sets_keeps_a_calibration_that_is_in_none(restart):
    rig = restart()
    rig.control.import_set("a", set_at(1, (4, 6)))
    calibrate(rig, "dark", [numbered(10)])
    with pytest.raises(ControlError, match="no set"):
        rig.control.use_set("absent")
    rig.control.load("flat", numbered(5000))
    for _ in range(2):
        rig.control.use_set("a")
    assert [each["name"] for each in rig.control.sets()] == ["a", "unused-1"]
    rig.control.use_set("unused-1")
    assert levels_in(rig) == (10, 5000)


def test_saving_over_a_set_takes_force(restart):
    rig = restart()
    rig.control.load("dark", numbered(10))
    for _ in range(2):
        ctl(rig.daemon, "sets", "save", "a")
    rig.control.load("dark", numbered(20))
    assert "--force" in ctl(rig.daemon, "sets", "save", "a", exit_status=1)
    assert rig.control.status()["set"]["modified"]
    assert_array_equal(unpack(rig.control.export_set("a"))[0]["dark"], 10)
    ctl(rig.daemon, "sets", "save", "a", "--force")
    assert_array_equal(unpack(rig.control.export_set("a"))[0]["dark"], 20)


def test_a_damaged_working_copy_is_reported_and_kept(restart, rng, tmp_path):
    damaged = pack(*version_1(rng))[:-30]
    (tmp_path / "state").mkdir()
    (tmp_path / "state/current.npz").write_bytes(damaged)
    rig = restart()
    assert "current.npz" in rig.control.status()["last_error"]
    calibrate(rig, "dark", [numbered(10)])
    assert rig.control.export_set("unused-1") == damaged
    assert "damaged" in ctl(rig.daemon, "sets", "list")


def test_ctl_exports_and_imports(start, rng, tmp_path):
    daemon, (arrays, info) = start(), version_1(rng)
    (tmp_path / "in.npz").write_bytes(pack(arrays, info))
    ctl(daemon, "sets", "import", "b", tmp_path / "in.npz")
    assert daemon.control.status()["calibration"]["dark"] is None
    assert "--force" in ctl(daemon, "sets", "import", "b", tmp_path / "in.npz", exit_status=1)
    ctl(daemon, "sets", "import", "b", tmp_path / "in.npz", "--force")
    ctl(daemon, "sets", "export", "b", tmp_path / "out.npz")
    assert_array_equal(np.load(tmp_path / "out.npz")["flat_2"], arrays["flat_2"])

    ctl(daemon, "load", "dark", tmp_path / "out.npz")
    mean = daemon.control.status()["calibration"]["dark"]["mean"]
    assert mean == pytest.approx(arrays["dark"].mean())


@pytest.mark.parametrize(
    ("in_arrays", "in_info", "cause"),
    [
        ({}, {"version": 3}, "version 3, from a newer"),
        ({}, {"format": "other"}, "no calibration set"),
        ({}, {"shape": [9, 6]}, "9 rows of 6"),
        ({}, {"shape": [16384, 16384]}, "16384 rows"),
        ({}, {"shape": None}, "damaged"),
        ({}, {"references": {"flat_2": {"time": 0, "frames": 1}}}, "damaged"),
        ({}, {"references": {"gain": {"time": 0, "frames": 1}}}, "gain"),
        ({"dark": np.zeros((6, 9), "<i4")}, {}, "dark: .*<f4"),
        ({"dark": np.zeros((6, 9), "<f4", order="F")}, {}, "dark: "),
        ({"mask_list": np.full((2, 4), 50, "<i4")}, {}, "mask list"),
    ],
)
def test_a_faulty_set_is_refused(rig, rng, in_arrays, in_info, cause):
    arrays, info = version_1(rng)
    with pytest.raises(ControlError, match=cause):
        rig.control.import_set("faulty", pack(arrays | in_arrays, info | in_info))
    assert rig.control.sets() == []


def test_a_set_that_has_rotted_is_not_used(start, rng):
    control = start().control
    control.load("dark", noise(rng, (50, 50)))
    control.save_set("a")
    contents = bytearray(control.export_set("a"))
    contents[len(contents) // 2] ^= 1
    with pytest.raises(ControlError, match="damaged"):
        control.import_set("b", bytes(contents))


@pytest.mark.parametrize("name", ["", "../a", "a/b", ".a", "-a", "a b", "ü", "a" * 65])
def test_a_name_must_be_plain(rig, name):
    rig.control.load("dark", numbered(1))
    with pytest.raises(ControlError, match="name") as refusal:
        rig.control.save_set(name)
    assert refusal.value.usage


def test_what_is_not_there_is_named(rig):
    for action in (rig.control.use_set, rig.control.delete_set, rig.control.export_set):
        with pytest.raises(ControlError, match="no set 'absent'"):
            action("absent")
    with pytest.raises(ControlError, match="no calibration"):
        rig.control.save_set("empty")


def level_of(path):
    """Of a set whose dark and flat were made from one number."""
    arrays, _ = unpack(path.read_bytes())
    (level,) = np.unique([arrays["dark"], arrays["flat"] - 5000])
    return level


def set_at(level, shape):
    images = {"dark": numbered(level, shape), "flat": numbered(level + 5000, shape)}
    references = {name: {"time": 0, "frames": 1} for name in images}
    info = {"format": "fluorod calibration set", "version": 1, "shape": shape}
    arrays = {name: image.astype("<f4") for name, image in images.items()}
    return pack(arrays, {**info, "references": references})


def test_a_full_disk_at_any_byte_leaves_the_old_set(restart, tmp_path):
    """A limit on the size of files stands in for the disk: the write fails in the same way."""
    rig, state = restart(), tmp_path / "state"
    for level in (1, 2):
        rig.control.import_set(f"level-{level}", set_at(level, (40, 50)))
    rig.control.use_set("level-1")
    rig.control.save_set("mode", force=True)
    size = min((state / name).stat().st_size for name in ("current.npz", "sets/mode.npz"))

    for room in [*range(0, size, 499), *range(size - 100, size, 9)]:
        resource.prlimit(rig.daemon.process.pid, resource.RLIMIT_FSIZE, (room, 1 << 40))
        assert "will not come back" in rig.control.use_set("level-2")["warnings"][0]
        with pytest.raises(ControlError, match=r"cannot write .*mode\.npz"):
            rig.control.save_set("mode", force=True)
        assert level_of(state / "current.npz") == level_of(state / "sets/mode.npz") == 1
    assert list(state.rglob(".*")) == []
    assert_array_equal(rig.through(numbered(10, (40, 50))).pixels, 8)

    resource.prlimit(rig.daemon.process.pid, resource.RLIMIT_FSIZE, (1 << 40, 1 << 40))
    rig.control.save_set("mode", force=True)
    assert level_of(state / "current.npz") == level_of(state / "sets/mode.npz") == 2


def test_a_kill_at_any_moment_leaves_whole_sets(start, rng, tmp_path):
    state = tmp_path / "state"
    (state / "sets").mkdir(parents=True)
    for name, level in {"sets/1": 1, "sets/2": 2, "sets/mode": 1, "current": 1}.items():
        (state / f"{name}.npz").write_bytes(set_at(level, (500, 500)))

    def keep_saving(control):
        with contextlib.suppress(ControlError):
            for turn in range(10**6):
                control.use_set(str(2 - turn % 2))
                control.save_set("mode", force=True)

    interrupted = 0
    for attempt in range(100):
        daemon = start(state_dir=state)
        assert list(state.rglob(".*")) == []
        in_use = daemon.control.status()["calibration"]["dark"]["mean"]
        assert in_use == level_of(state / "current.npz")

        with meanwhile(keep_saving, Control(daemon.control.address, timeout=0.3)) as saving:
            folder = (state, state / "sets")[attempt % 2]
            while not (any(folder.glob(".*")) or saving.done()):
                pass
            time.sleep(rng.uniform(0, 0.004))
            daemon.stop(signal.SIGKILL, -signal.SIGKILL)
        assert {level_of(state / "current.npz"), level_of(state / "sets/mode.npz")} <= {1, 2}
        interrupted += any(state.rglob(".*"))
        if interrupted == 6:
            return
    pytest.fail(f"only {interrupted} kills came during a write")


def test_ctl_names_the_set_that_it_acted_on(rig, tmp_path):
    rig.control.load("dark", numbered(1))
    for name in "spare", "used":
        rig.control.save_set(name)
    file = tmp_path / "spare.npz"
    assert ctl(rig.daemon, "sets", "export", "spare", file) == "exported the set spare\n"
    assert ctl(rig.daemon, "sets", "delete", "spare") == "deleted the set spare\n"
    assert ctl(rig.daemon, "sets", "import", "back", file) == "imported the set back\n"
