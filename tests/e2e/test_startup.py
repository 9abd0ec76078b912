"""Flags, the configuration file, --check and exit statuses."""

import tempfile
from pathlib import Path

import numpy as np
import pytest

from e2e.compare import assert_agrees
from e2e.rig import detector, noise, numbered, run
from harness.daemon import PATIENCE_S
from harness.programs import find_program, launch
from reference import Chain


def check(*flags):
    return run("fluorod", "--check", "--backend", "cpu", *flags)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--colour"], ["--colour"]),
        (["stray"], ["stray"]),
        (["--slot", "2"], ["--slot"]),
        (["--slots"], ["--slots"]),
        (["--slots", "0"], ["slots", "0"]),
        (["--slots", "4x"], ["slots", "4x"]),
        (["--reorder", "-1"], ["reorder", "-1"]),
        (["--mode", "fast"], ["fast", "serial", "mapped"]),
        (["--overload", "panic"], ["panic", "block", "drop"]),
        (["--output-type", "float64"], ["float64", "uint16"]),
        (["--max-frame-bytes", "lots"], ["lots"]),
        (["--deadline-ms", "nan"], ["nan"]),
        (["--cpus", "0-x"], ["0-x"]),
        (["--cpus", "0,4000"], ["4000"]),
        (["--isa", "mmx"], ["mmx", "avx2"]),
        (["--input", f"ipc:///{'x' * 107}"], ["107"]),
        (["--chain", "offset | nonesuch"], ["nonesuch", "gaussian"]),
        (["--chain", "median size=4"], ["4", "3", "7"]),
        (["--input", "localhost:5555"], ["localhost:5555", "tcp://"]),
        (["--input", "tcp://127.0.0.1:5555,push"], ["push"]),
        (["--output=ipc://a,group=g", "--output=ipc://b,push,group=g"], ["group g", "push"]),
        (["--flat", "flat.npy", "--gain", "gain.npy"], ["flat", "gain"]),
    ],
    ids=" ".join,
)
def test_wrong_usage_is_named(flags, named):
    done = check(*flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert [word for word in named if word not in done.stderr] == []


def test_help_and_version_go_to_standard_output(rig):
    for flag, expected in (
        ("--help", "--output-type"),
        ("--version", rig.control.status()["version"]),
    ):
        done = run("fluorod", flag)
        assert (done.returncode, done.stderr) == (0, "")
        assert expected in done.stdout


def test_check_binds_and_locks_nothing(rig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    running = ("--control", rig.control.address, "--input", rig.daemon.inputs[0])
    done = check(*running, "--output", f"ipc://{folder}/out", "--ring", folder / "ring")
    assert done.returncode == 0, done.stderr
    assert list(folder.iterdir()) == []
    assert rig.control.status()["ok"]


@pytest.mark.parametrize("flag", ["--ring=", "--control=", "--input=ipc://", "--output=ipc://"])
@pytest.mark.parametrize("path", ["absent/socket", "file", "file/socket"])
def test_check_finds_where_no_socket_can_be_made(tmp_path_factory, flag, path):
    folder = tmp_path_factory.mktemp("check")
    (folder / "file").touch()
    done = check(f"{flag}{folder / path}")
    assert done.returncode == 1
    assert str(folder / path) in done.stderr


def test_references_that_cannot_be_used_are_named(tmp_path):
    np.save(tmp_path / "dark.npy", numbered(1))
    np.save(tmp_path / "flat.npy", numbered(9, (5, 7)))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "dark.npy").read_bytes()[:-1])
    for flags, named in (
        (["--dark", tmp_path / "absent.tif"], ["absent.tif"]),
        (["--dark", tmp_path / "cut.npy"], ["cut.npy"]),
        (["--dark", tmp_path / "dark.npy", "--flat", tmp_path / "flat.npy"], ["6 x 4", "7 x 5"]),
    ):
        done = check(*flags)
        assert done.returncode == 1
        assert [word for word in named if word not in done.stderr] == []


def test_references_come_from_files(connect, rng, tmp_path):
    calibration, pixels = detector(rng, (9, 12)), noise(rng, (9, 12))
    np.save(tmp_path / "dark.npy", np.stack([calibration.dark - 4, calibration.dark + 4]))
    np.save(tmp_path / "flat.npy", calibration.flat)
    np.save(tmp_path / "mask.npy", calibration.mask)
    places = np.argwhere(calibration.defects)
    (tmp_path / "defects.txt").write_text("".join(f"{x} {y}\n" for y, x in places))
    flags = [word for path in tmp_path.iterdir() for word in (f"--{path.stem}", path)]
    result = connect(*flags, chain=None).through(pixels)
    assert_agrees(
        result, Chain("offset | gain | defect | regulate", calibration, "float32")(pixels)
    )


@pytest.mark.parametrize(("prefix", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_flags_win_over_the_file(connect, tmp_path, prefix, newline):
    kernel = ",".join(["0.000000000"] * 3 + ["2"] + ["0.000000000"] * 3)
    lines = [
        "[device] ; a heading",
        "slots = 2",
        "# a comment",
        "--Reorder_MS: '20' ; another",
        "overload\u00a0=\u00a0Drop",
        "config-version = 1",
        "",
        "  output-type = int32",
        f"chain = convolve kernel={kernel}/{kernel}/{kernel}",  # a long line
        f"input = ipc://{tmp_path}/unused",
    ]
    path = tmp_path / "fluorod.conf"
    path.write_text(prefix + newline.join(lines), newline="")
    rig = connect("--slots", 3, "--config", path, chain=None)
    status = rig.control.status()
    assert (status["slots"], status["overload"]) == (3, "drop")
    assert [each["endpoint"] for each in status["inputs"]] == rig.daemon.inputs
    pixels = rig.through(numbered(5)).pixels
    assert (pixels.dtype, pixels[0, 0]) == (np.int32, 30)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("slotz = 2", "slotz"),
        ("slots = many", "many"),
        ("just words", "KEY = VALUE"),
        ("[frames", "KEY = VALUE"),
        ("instance = a", "unknown key"),
        ("chain = offset | median size=4", "3, 5 or 7"),
        ("isa = mmx", "avx2"),
        ("config-version = 2", "a later fluorod"),
    ],
)
def test_a_wrong_line_of_the_file_is_named(tmp_path, line, named):
    path = tmp_path / "fluorod.conf"
    path.write_text("\n" * 76 + line + "\n")
    done = check("--config", path)
    assert done.returncode == 2
    assert named in done.stderr
    assert "77" in done.stderr.split(str(path))[1]


def test_cuda_is_never_replaced_silently(start, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(RuntimeError, match=r"(?s)exited with 1.*(CUDA|NVIDIA|GPU)"):
        start(backend="cuda")
    daemon = start(backend="auto")
    assert daemon.control.status()["backend"] == "cpu"
    assert any(word in daemon.log() for word in ("CUDA", "NVIDIA", "GPU"))


def test_a_signal_drains_as_soon_as_there_is_a_socket(stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    sockets = [f"--{name}=ipc://{folder}/{name}" for name in ("control", "input", "output")]
    process = launch([find_program("fluorod"), "--backend=cpu", f"--state-dir={folder}", *sockets])
    stack.callback(process.kill)
    while not (folder / "control").exists() and process.poll() is None:
        pass  # a sleep would miss the moment
    process.terminate()
    assert process.wait(PATIENCE_S) == 0
    assert list(folder.iterdir()) == []
