"""A frame's `mode` picks its saved set, and its `origin` a part of the sensor."""

import json
import threading

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from e2e.calibrating import Panel, await_calibrating, ctl
from e2e.compare import assert_agrees
from e2e.rig import Rig, detector, meanwhile, noise, numbered, python
from e2e.test_sets import pack, set_at, unpack, version_1
from fluorod import ControlError, Sender
from harness import find_program, wait_until
from harness.daemon import PATIENCE_S
from reference import Chain

CLEAN = "offset | gain | defect"


def stream(rig, frames):
    """Sends pairs of pixels and header keys as one series, and returns the results."""

    def send():
        for number, (pixels, keys) in enumerate(frames):
            rig.sender.send(pixels, **{"frame": number, **keys})
        rig.sender.end()

    with meanwhile(send):
        return list(rig.receiver.series(PATIENCE_S))


def save_dark(control, name, level, shape=(4, 6), **options):
    control.unload("all")
    control.load("dark", numbered(level, shape))
    return control.save_set(name, **options)


def level(rig, value, **keys):
    (only,) = np.unique(rig.through(numbered(value), **keys).pixels)
    return only


def rejection(rig, pixels, **keys):
    before = rig.control.status()["rejected_by"]["calibration"]
    rig.sender.send(pixels, **keys)
    status = wait_until(rig.control.status, lambda s: s["rejected_by"]["calibration"] > before)
    return status["last_error"]


def ready(control):
    return {each["name"]: each["ready"] for each in control.sets()}


@pytest.mark.gpu
@pytest.mark.parametrize("flags", [(), ("--set-memory", "0"), ("--mode", "frames")])
def test_modes_in_any_order_each_have_their_set_and_memory(connect, rng, flags):
    rig = connect("--output-type", "float32", *flags)
    shared = f"{CLEAN} | recursive weight=0.3"
    own = f"{CLEAN} | average frames=3"
    modes = {"low": (30, 44), "high": (30, 44), "2x2": (15, 22), None: (30, 44)}
    expected = {}
    for name, shape in modes.items():
        calibration, text = detector(rng, shape), own if name == "2x2" else shared
        rig.configure(text, calibration)
        expected[name] = text, calibration
        if name:
            rig.control.save_set(name, chain=name == "2x2")

    for _ in range(2):
        names = [list(modes)[each] for each in [0, 1] * 8 + list(rng.integers(0, 4, 30))]
        frames = [(noise(rng, modes[name]), {"mode": name, "beam": True}) for name in names]
        chains = {name: Chain(*each, "float32") for name, each in expected.items()}
        results = stream(rig, frames)
        assert [result.header.get("set") for result in results] == names
        for name, (pixels, _), result in zip(names, frames, results, strict=True):
            assert_agrees(result, chains[name](pixels, beam=True))
            assert "mode" not in result.header
    status = rig.control.status()
    assert (status["frames"]["rejected"], status["frames"]["missing"]) == (0, 0)
    assert (status["undersampled"], status["last_mode"]) == (None, names[-1])
    assert set(ready(rig.control).values()) == {"--set-memory" not in flags}


def test_modes_and_their_images_on_a_simulated_gpu(faults):
    """Its memory is out of the host's reach, and frames that queue up share a batch."""
    with faults.start(chain="offset | subtract frames=1") as daemon, Rig(daemon) as rig:
        for name, dark in ("a", 1), ("b", 2):
            rig.control.import_set(name, set_at(dark, (4, 6)))
        rig.control.load_image("subtract", numbered(5), mode="b")
        frames = [(numbered(10 + n), {"mode": "ab"[n % 2], "beam": True}) for n in range(40)]
        assert [np.unique(result.pixels).item() for result in stream(rig, frames)] == [
            n + 3 if n % 2 else n for n in range(40)
        ]
        assert [np.unique(rig.control.image("subtract", mode=name)).item() for name in "ab"] == [
            9,
            5,
        ]


def test_sources_of_several_shapes_in_turn_keep_their_plans(faults):
    with faults.start(chain="flip") as daemon, Rig(daemon) as rig:
        rig.through(numbered(1))
        before = faults["plans"]
        for height in [7, 8, 9] * 4:
            assert len(rig.through(numbered(1, (height, 6)), source=str(height)).pixels) == height
        assert faults["plans"] == before + 3


def test_a_set_that_is_being_read_holds_up_only_its_own_input(faults):
    flags = "--set-memory", "0", "--reorder", "4", "--reorder-ms", "500"
    with (
        faults.start(*flags, chain="offset", inputs=["ipc"] * 2) as daemon,
        Rig(daemon, daemon.inputs[0]) as rig,
        Sender(daemon.inputs[1]) as other,
    ):
        rig.control.import_set("a", set_at(3, (4, 6)))
        before, faults["disk_stalls"] = faults["set_reads"], 1
        try:
            other.send(numbered(10), 0, mode="a", source="late")
            wait_until(lambda: faults["set_reads"] > before)
            assert level(rig, 7, source="other") == 7
            for number in 1, 2:  # These wait for frame 0 for as long as the disk takes.
                rig.sender.send(numbered(number), number, source="late")
                daemon.await_counts(in_flight=1 + number)
                faults["skipped_ns"] += 10**9
        finally:
            faults["disk_stalls"] = 0
        assert [rig.receive().pixels[0, 0] for _ in range(3)] == [7, 1, 2]
        assert rig.through(numbered(5, (2, 2)), mode="a", origin=(1, 1)).pixels[0, 0] == 2
        assert faults["set_reads"] == before + 1


@pytest.mark.gpu
def test_real_projections_whole_and_in_part_from_plain_pyzmq(foreign, data):
    dark, flat = (
        tifffile.imread(data / f"savu-pin/{name}_00001.tiff") for name in ("dark", "flat")
    )
    raws = tifffile.imread(sorted((data / "savu-pin/tiffs").iterdir())[:12])
    rig = foreign(chain="offset | gain scale=1")
    views = {"whole": np.s_[:, :], "mirrored": np.s_[::-1, :], "sparse": np.s_[::2, ::2]}
    for name, view in views.items():
        rig.control.unload("all")
        rig.control.load("dark", dark[view])
        rig.control.load("flat", flat[view])
        rig.control.save_set(name)

    for number, raw in enumerate(raws):
        name = list(views)[number % 3]
        x, y = 1 + number % 2 * 30, 1 + number % 4
        pixels, below, above = (each[views[name]][y:-1, x:] for each in (raw, dark, flat))
        header = {"dtype": "uint16", "shape": pixels.shape, "mode": name, "origin": [x, y]}
        result = rig.through([json.dumps(header).encode(), pixels.tobytes()])
        assert_allclose(result.pixels, (pixels - below) / (above - below), rtol=1e-6)


def test_the_send_command_names_mode_and_origin(connect, tmp_path):
    rig = connect(chain="offset")
    rig.control.load("dark", np.arange(24, dtype="f4").reshape(4, 6), force=True)
    rig.control.save_set("a")
    rig.control.unload("all")
    np.save(tmp_path / "part.npy", numbered(100, (2, 2)))
    where = "--input", rig.daemon.inputs[0], "--mode", "a", "--origin", "3,1"
    python("-m", "fluorod", "send", tmp_path / "part.npy", *where)
    assert rig.receive().pixels.tolist() == [[91, 90], [85, 84]]
    with pytest.raises(ValueError, match="origin"):
        rig.sender.send(numbered(1), origin=(-1, 0))


def test_a_series_is_one_for_all_modes(connect):
    rig = connect(chain="offset | recursive weight=0.5")
    for name in "ab":
        save_dark(rig.control, name, 0)
    turns = [("a", 8), ("b", 80), ("a", 16), ("b", 160)]
    for start in ({"series": "one"}, {"series": "two"}, {"series": "two"}):
        seen = [
            level(rig, value, frame=n, mode=name, **start) for n, (name, value) in enumerate(turns)
        ]
        assert seen == [8, 80, 12, 120]


def test_the_memory_of_a_mode_left_long_ago_makes_room(connect):
    rig = connect(chain="recursive weight=0.5")
    for number in range(34):
        rig.control.import_set(str(number), set_at(0, (4, 6)))
        assert level(rig, 8, mode=str(number)) == 8
    assert [level(rig, 16, mode=name) for name in ("33", "2", "0")] == [12, 12, 16]


@pytest.mark.gpu
def test_a_switch_takes_no_memory_of_the_device(connect, rng, tmp_path):
    rig = connect(chain=f"{CLEAN} | recursive", state_dir=tmp_path)
    shapes = {"full": (200, 300), "same": (200, 300), "2x2": (100, 150)}
    for name, shape in shapes.items():
        rig.control.import_set(name, set_at(5, shape))
    rig.daemon.stop()

    rig = connect("--slots", "1", chain=f"{CLEAN} | recursive", state_dir=tmp_path)
    rig.through(noise(rng, shapes["full"]), mode="full")
    before = rig.control.status()["memory"]["device_bytes"]
    for name, shape in [*shapes.items()] * 2:
        assert rig.through(noise(rng, shape), mode=name).header["set"] == name
    assert rig.control.status()["memory"]["device_bytes"] == before


def test_sets_beyond_the_limit_are_read_when_they_are_needed(connect):
    rig = connect("--set-memory", "400K", chain="offset")
    budget = rig.control.status()["memory"]["budget_bytes"]
    replies = [rig.control.import_set(f"m{n}", set_at(n, (100, 128))) for n in range(5)]
    assert ["warnings" in reply for reply in replies] == [False, False, True, True, True]
    assert list(ready(rig.control).values()) == [True, True, False, False, False]
    assert ctl(rig.daemon, "sets").count("(not ready)") == 3
    assert rig.control.status()["memory"]["budget_bytes"] != budget
    for n in [*range(5)] * 2:
        assert_array_equal(rig.through(numbered(10, (100, 128)), mode=f"m{n}").pixels, 10 - n)
    assert "calibration is 128 x 100" in rejection(rig, numbered(1), mode="m4")
    rig.control.delete_set("m0")
    assert sum(ready(rig.control).values()) == 2


def test_a_frame_that_no_set_is_for_is_rejected_alone(connect, tmp_path):
    (tmp_path / "sets").mkdir()
    (tmp_path / "sets/rotten.npz").write_bytes(set_at(1, (4, 6))[:-30])
    rig = connect(chain="offset", state_dir=tmp_path)
    save_dark(rig.control, "a", 3)
    for name in ("b", "A", "", "../sets/a"):
        assert f"'{name}', but no set" in rejection(rig, numbered(9), mode=name)
    assert "damaged" in rejection(rig, numbered(9), mode="rotten")
    assert "mode 'a', the frame is 3 x 2" in rejection(rig, numbered(9, (2, 3)), mode="a")
    assert level(rig, 9, mode="a") == 6

    (tmp_path / "sets/copied.npz").write_bytes(set_at(7, (4, 6)))
    rig.control.reload()
    assert level(rig, 9, mode="copied") == 2


def test_a_mode_keeps_its_set_as_it_was_saved(connect):
    rig = connect(chain="offset")
    save_dark(rig.control, "a", 3)
    first = rig.through(numbered(9), mode="a").header
    assert "keep its saved set" in rig.control.load("dark", numbered(5))["warnings"][0]
    with_mode, without = (rig.through(numbered(9), mode=name) for name in ("a", None))
    assert (with_mode.pixels[0, 0], with_mode.header.get("set_modified")) == (6, None)
    assert (without.pixels[0, 0], without.header["set"], without.header["set_modified"]) == (
        4,
        "a",
        True,
    )
    assert with_mode.header["generation"] == without.header["generation"] > first["generation"]


@pytest.mark.gpu
def test_sets_come_and_go_while_frames_flow(connect):
    rig, stop = connect(chain="offset"), threading.Event()
    rig.control.import_set("steady", set_at(50, (4, 6)))
    rig.control.import_set("changing", set_at(0, (4, 6)))

    def send():
        number = 0
        while not stop.is_set():
            rig.sender.send(numbered(100), number, mode=("steady", "changing")[number % 2])
            number += 1
        rig.sender.end()
        return number

    def receive():
        return [(r.header, r.pixels[0, 0]) for r in rig.receiver.series(PATIENCE_S)]

    darks = {0: 0}
    with meanwhile(send) as sent, meanwhile(receive) as received:
        try:
            for dark in range(1, 9):
                rig.control.import_set("passing", set_at(dark, (2, 2)))
                darks[
                    rig.control.import_set("changing", set_at(dark, (4, 6)), force=True)[
                        "generation"
                    ]
                ] = dark
                darks[rig.control.delete_set("passing")["generation"]] = dark
            processed = rig.daemon.counts()["processed"]
            wait_until(rig.daemon.counts, lambda counts: counts["processed"] > processed + 20)
        finally:
            stop.set()
    assert len(received.result()) == sent.result()
    for header, pixel in received.result():
        dark = darks[header["generation"]] if header["frame"] % 2 else 50
        assert (header["set"], pixel) == (("steady", "changing")[header["frame"] % 2], 100 - dark)
    assert received.result()[-1][0]["generation"] == max(darks)

    rig.control.delete_set("changing")
    assert "no set" in rejection(rig, numbered(100), mode="changing")


def levels_seen(rig, **keys):
    """The saturation level and the markers, as far as a ramp shows them."""
    result = rig.through(np.arange(24, dtype="u2").reshape(4, 6), **keys).pixels.ravel()
    return min(np.flatnonzero(result == 9999), default=None), np.flatnonzero(result == -1).tolist()


def test_a_set_brings_its_levels(connect, tmp_path):
    def restart(*flags):
        return connect(*flags, chain="gain saturated=9999", state_dir=tmp_path)

    rig = restart("--saturation", "20", "--invalid", "3")
    rig.control.load("gain", np.ones((4, 6), "f4"))
    rig.control.save_set("flags")
    ctl(rig.daemon, "sets", "save", "own", "--saturation", "10", "--invalid", "1, 2")
    assert [levels_seen(rig, mode=name) for name in ("flags", "own", None)] == [
        (20, [3]),
        (10, [1, 2]),
        (10, [1, 2]),
    ]
    assert rig.control.status()["invalid"] == [1, 2]
    assert "--force" in ctl(rig.daemon, "sets", "save", "own", "--saturation", "9", exit_status=1)
    assert "'x'" in ctl(rig.daemon, "sets", "save", "bad", "--invalid", "1,x", exit_status=2)
    rig.daemon.stop()

    rig = restart("--saturation", "20", "--invalid", "3")
    assert levels_seen(rig) == (10, [1, 2])
    rig.daemon.stop()

    rig = restart("--saturation", "15")
    assert (levels_seen(rig), rig.control.status()["set"]["modified"]) == ((15, [1, 2]), True)
    assert levels_seen(rig, mode="flags") == (20, [3])
    rig.control.use_set("flags")
    assert levels_seen(rig) == (20, [3])
    rig.control.unload("all")
    rig.control.load("gain", np.ones((4, 6), "f4"))
    assert levels_seen(rig) == (15, [])


def test_a_set_comes_back_whatever_references_it_has(connect, tmp_path):
    def restart():
        rig.daemon.stop()
        return connect(chain="flip", state_dir=tmp_path)

    rig = connect(chain="flip", state_dir=tmp_path)
    rig.control.chain("convolve kernel=2")
    rig.control.save_set("doubled", chain=True)
    rig = restart()
    assert (level(rig, 10), rig.control.status()["set"]["name"]) == (20, "doubled")

    rig.control.load("plane:scatter", numbered(3))
    rig.control.chain('formula y="x - scatter"')
    rig.control.save_set("scatter", chain=True)
    rig.control.load("dark", numbered(1))
    rig.control.unload("plane:scatter")
    rig = restart()
    assert not rig.through(numbered(10)).header["calibrated"]
    rig.control.load("plane:scatter", numbered(4))
    assert level(rig, 10) == 6


def test_a_set_of_version_1_is_a_mode(connect, rng):
    rig = connect(chain="offset")
    arrays, info = version_1(rng)
    rig.control.import_set("old", pack(arrays, info))
    pixels = noise(rng, (6, 9))
    assert_allclose(
        rig.through(pixels, mode="old").pixels[3:, :7], (pixels - arrays["dark"])[3:, :7], rtol=1e-6
    )


def test_which_chain_a_command_changes(connect, tmp_path):
    rig = connect(chain="offset | recursive name=r weight=1", state_dir=tmp_path)
    control = rig.control
    save_dark(control, "follows", 1)
    control.chain("offset | recursive name=r weight=1 | subtract frames=1")
    save_dark(control, "own", 2, chain=True)
    assert "--force" in ctl(rig.daemon, "sets", "save", "own", exit_status=1)

    def chains():
        return [
            control.chain(mode=name)["chain"].split(" | ")[1:] for name in (None, "follows", "own")
        ]

    control.chain("offset | recursive name=r weight=0.5")
    assert level(rig, 12, mode="own", beam=True) == 0
    assert "--mode own" in control.set({"r.weight": 0.25})["warnings"][0]
    control.set({"subtract.landmark": 0.5})
    shared, own = (
        ["recursive name=r weight=0.25"],
        ["recursive name=r weight=1", "subtract frames=1 landmark=0.5"],
    )
    assert chains() == [shared, shared, own]
    assert level(rig, 22, mode="own", beam=True) == 15
    generation = control.cue("subtract")["generation"]
    assert level(rig, 42, mode="own", beam=True) == 20
    assert rig.through(numbered(5), mode="follows").header["generation"] == generation

    ctl(rig.daemon, "set", "--mode", "follows", "r.weight=0.75")
    control.chain("offset")
    assert chains() == [[], ["recursive name=r weight=0.75"], own]
    with pytest.raises(ControlError, match="--mode picks one"):
        control.set({"r.weight": 1})
    with pytest.raises(ControlError, match="no set"):
        control.cue("subtract", mode="absent")
    with pytest.raises(ControlError, match=r"in the mode 'own'.*outside"):
        control.chain("crop roi=9,9,9,9", mode="own")

    saved = control.use_set("own")["chain"]
    assert saved.endswith("subtract frames=1")
    rig.daemon.stop()
    for flag, expected in ("offset | recursive name=r weight=1", saved), ("offset", "offset"):
        rig = connect(chain=flag, state_dir=tmp_path)
        assert (rig.control.chain()["chain"], rig.control.chain(mode="own")["chain"]) == (
            expected,
            saved,
        )
        rig.daemon.stop()


@pytest.mark.parametrize("memory", ["0", "1G"])
def test_a_modes_formula_is_checked_against_its_own_planes(connect, memory):
    rig = connect("--set-memory", memory)
    rig.control.load("plane:own", numbered(3))
    rig.control.save_set("a")
    rig.control.unload("all")
    rig.control.load("plane:other", numbered(5))
    rig.control.chain('formula y="x - own"', mode="a")
    with pytest.raises(ControlError, match=r"»other.*unknown name"):
        rig.control.chain('formula y="x - other"', mode="a")
    assert level(rig, 10, mode="a") == 7


def test_a_cue_reaches_each_mode_with_its_next_frame(connect):
    rig = connect(chain="offset | subtract frames=1")
    for name in "ab":
        save_dark(rig.control, name, 0)

    def both(value):
        return [level(rig, value, mode=name, beam=True) for name in "ab"]

    assert [both(10), both(15)] == [[0, 0], [5, 5]]
    rig.control.cue("subtract", mode="b")
    assert both(20) == [10, 0]
    rig.control.cue("subtract")
    assert [both(30), both(31)] == [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"chain": "offset | absent"}, "chain.*absent"),
        ({"chain": 1}, "damaged"),
        ({"saturation": -1}, "damaged"),
        ({"invalid": [1, 2, 3, 4, 5]}, "damaged"),
        ({"frames": {"dtype": "float64"}}, "damaged"),
    ],
)
def test_faulty_settings_are_refused(rig, rng, settings, cause):
    arrays, info = version_1(rng)
    with pytest.raises(ControlError, match=cause):
        rig.control.import_set("faulty", pack(arrays, info | {"version": 2, "settings": settings}))
    assert rig.control.sets() == []


@pytest.mark.gpu
def test_a_mode_is_calibrated_from_frames_that_name_it_already(connect, rng):
    rig, panel = connect(chain="offset"), Panel(rng, (12, 16))
    save_dark(rig.control, "known", 7)
    rig.control.unload("all")
    darks = panel.frames(0, 4)
    turns = [
        turn
        for dark in darks
        for turn in ((numbered(9), {"mode": "known"}), (dark, {"mode": "new"}))
    ]

    with meanwhile(lambda: rig.control.calibrate("dark", 4, mode="new")):
        await_calibrating(rig.control)
        results = stream(rig, turns)
    assert [(r.header.get("set"), r.header["calibrated"]) for r in results] == [
        ("known", True),
        (None, False),
    ] * 4
    rig.control.save_set("new")
    assert_allclose(rig.through(darks[0], mode="new").pixels, darks[0] - darks.mean(0))

    def refusal(frames):
        with meanwhile(pytest.raises, ControlError, rig.control.calibrate, "dark", 4) as failure:
            await_calibrating(rig.control)
            stream(rig, frames)
        return str(failure.result().value)

    assert "several modes" in refusal(turns)
    assert "part of the sensor" in refusal([(darks[0, 2:, 4:], {"origin": (4, 2)})])


@pytest.mark.gpu
@pytest.mark.parametrize("flats", [1, 2])
def test_a_part_has_the_values_that_it_has_in_the_whole(connect, rng, flats):
    rig, shape = connect("--output-type", "float32"), (40, 70)
    calibration = detector(rng, shape)
    rig.configure("offset | gain", calibration)
    if flats == 2:
        rig.control.load("flat", (calibration.dark + calibration.flat) / 2, add=True, force=True)
    rig.control.load_list("mask", [[3, 0, 2, 0], [0, 20, 0, 1], [60, 30, 8, 5]])
    rig.control.save_set("a")
    pixels = noise(rng, shape)
    whole = rig.through(pixels).pixels

    parts = [(0, 0, 70, 40), (0, 0, 4, 3), (4, 19, 33, 7), (64, 31, 6, 9), (69, 39, 1, 1)]
    for mode in ("a", None):
        for x, y, width, height in parts * 2:
            part = np.s_[y : y + height, x : x + width]
            result = rig.through(pixels[part], mode=mode, origin=(x, y))
            assert_array_equal(result.pixels, whole[part])
            assert (result.header["calibrated"], result.header["set"]) == (True, "a")
    assert "beyond the calibration" in rejection(rig, pixels[:8, :8], origin=(63, 0))
    assert "frame is 8 x 8" in rejection(rig, pixels[:8, :8])


def test_a_part_repairs_its_defects_and_remembers_only_its_own_pixels(connect):
    rig = connect(chain="offset | defect | recursive weight=0.5")
    rig.control.load("dark", numbered(2, (9, 9)))
    rig.control.load_list("defects", [[4, 5]])
    faulty = numbered(10)
    faulty[2, 1] = 999
    assert_array_equal(rig.through(faulty, origin=(3, 3)).pixels, 8)
    assert [level(rig, 18, origin=place) for place in ((3, 3), (2, 3))] == [12, 16]


def test_a_snapshot_and_the_timing_are_of_one_mode(connect):
    rig = connect(chain="offset | flip")
    save_dark(rig.control, "a", 1, chain=True)
    rig.control.chain("offset")
    save_dark(rig.control, "b", 2)
    rig.control.timing(passes=True)
    with meanwhile(lambda: rig.control.snapshot(mode="a")) as snapshot:
        while not snapshot.done():
            assert [level(rig, 9, mode=name) for name in "ba"] == [7, 8]
    stages = snapshot.result()["stages"]
    assert [(each["name"], each["pixels"][0, 0]) for each in stages] == [
        ("raw", 9),
        ("offset", 8),
        ("flip", 8),
    ]
    for name in "baba":
        level(rig, 9, mode=name)
    (timed,) = rig.control.timing()["passes"]
    assert timed["stages"] == ["offset"]
    assert timed["frames"] >= 3


@pytest.fixture
def recording(connect, rng, tmp_path):
    """Three modes in turn, of which one has another shape, chain and saturation."""
    rig = connect(
        "--record-dir",
        tmp_path,
        "--record-last",
        "1M",
        chain="offset | gain saturated=1 | recursive",
    )
    shapes = {"a": (100, 120), "b": (100, 120), "small": (6, 8)}
    for dark, (name, shape) in enumerate(shapes.items()):
        rig.control.import_set(name, set_at(dark, shape))
    rig.control.use_set("small")
    rig.control.save_set("small", saturation=9000, force=True)
    rig.control.chain("offset | gain saturated=1 | peak", mode="small")
    names = ["a", "b", "a", "b", "small", "a", "small"]
    return rig, names, [(noise(rng, shapes[name]), {"mode": name, "beam": True}) for name in names]


def test_a_recording_holds_each_set_once_and_gives_the_same_results_again(recording, tmp_path):
    rig, names, frames = recording
    rig.control.record_start("run", contents="both")
    results = stream(rig, frames)
    rig.control.record_stop()
    assert rig.control.record_last(99, "last")["frames"] == len(frames)

    with h5py.File(tmp_path / "run.h5") as file:
        seen, stored = [], 0
        for entry in file.values():
            settings, sets = entry["settings"], entry["calibration"]
            stored += sum(isinstance(sets.get(name, getlink=True), h5py.HardLink) for name in sets)
            for name, row in zip(
                entry["frames/set"].asstr(), entry["frames/settings"], strict=True
            ):
                arrays, info = unpack(sets[settings["calibration"][row]][()].tobytes())
                assert (
                    json.loads(settings["description"][row])["set"]["name"] == info["name"] == name
                )
                seen.append((name, arrays["dark"][0, 0]))
        assert seen == [(name, ["a", "b", "small"].index(name)) for name in names]
        assert (stored, len(file["entry/settings/set"])) == (3, 2)

    again = "--as-recorded", tmp_path / "run.h5", tmp_path / "again.tif"
    python("-m", "fluorod", "process", "--daemon", find_program("fluorod"), *again)
    with tifffile.TiffFile(tmp_path / "again.tif") as again:
        for page, result in zip(again.pages, results, strict=True):
            assert_array_equal(page.asarray(), result.pixels)
