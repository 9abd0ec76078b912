"""fluorod-ctl, fluorod-sim and fluorod-client against the real daemon."""

import json
import re
import subprocess

import numpy as np
import pytest
import tifffile

from e2e.compare import assert_agrees
from e2e.rig import BACKEND, detector, meanwhile, noise, numbered, python, run, send_numbered
from fluorod import Control, Receiver, Sender
from harness import repeated, wait_until
from harness.daemon import PATIENCE_S
from reference import REFERENCE_CHAIN, STAGES, Calibration, Chain

IN_ORDER = ("--reorder", 4, "--reorder-ms", 60000)  # however busy the machine is


def ctl(daemon, *arguments, exit_status=0):
    done = run("fluorod-ctl", "--control", daemon.control.address, *arguments)
    assert done.returncode == exit_status, done.stderr
    return done.stderr if exit_status else done.stdout


def test_ctl_shows_status_timing_and_stages(connect):
    rig = connect(chain="median size=3")
    rig.sender.send(numbered(0, (1, 1)), 0)
    rig.through(numbered(5), 5)
    assert "2" in ctl(rig.daemon, "drain")

    status = ctl(rig.daemon, "status")
    for line in (f"backend +{BACKEND}", "chain +median", "processed +2", "missing +4"):
        assert re.search(line, status)
    assert rig.daemon.outputs[0] in status
    assert re.search(r"(?m)^latency( +[\d.,]+){3}", ctl(rig.daemon, "timing"))
    assert set(STAGES) <= set(re.findall(r"(?m)^\w+", ctl(rig.daemon, "stages")))
    assert json.loads(ctl(rig.daemon, "--json", "status"))["frames"] == rig.daemon.counts()


def test_ctl_replaces_the_chain_and_the_references(rig, rng, tmp_path):
    calibration, pixels = detector(rng, (9, 12)), noise(rng, (9, 12))
    tifffile.imwrite(tmp_path / "dark1.tif", calibration.dark - 2)
    tifffile.imwrite(tmp_path / "dark2.tif", calibration.dark + 2)
    np.save(tmp_path / "flat.npy", calibration.flat)
    np.save(tmp_path / "mask.npy", calibration.mask)
    np.savetxt(tmp_path / "defects.txt", np.argwhere(calibration.defects)[:, ::-1], "%d")
    for reference in ("dark", "flat", "mask", "defects"):
        ctl(rig.daemon, "load", reference, *tmp_path.glob(f"{reference}*"))
    ctl(rig.daemon, "chain", REFERENCE_CHAIN)

    assert "nonesuch" in ctl(rig.daemon, "chain", "nonesuch", exit_status=2)
    assert "absent" in ctl(rig.daemon, "load", "dark", tmp_path / "absent.tif", exit_status=1)
    expected = Chain(REFERENCE_CHAIN, calibration)(pixels).exact
    assert rig.through(pixels).pixels == pytest.approx(expected, abs=0.1)
    ctl(rig.daemon, "unload", "all")
    assert rig.control.status()["calibration"]["dark"] is None


def test_ctl_names_what_holds_a_drain(start):
    daemon = start()
    with Sender(daemon.inputs) as sender:
        send_numbered(sender, [0])
        daemon.await_counts(in_flight=1)
    assert str(daemon.folder) in ctl(daemon, "drain", "--timeout", 0.1, exit_status=1)
    with Receiver(daemon.outputs):
        ctl(daemon, "drain")


def test_the_daemon_and_its_clients_agree_on_the_runtime_directory(
    program, stack, tmp_path_factory, monkeypatch
):
    folder = tmp_path_factory.mktemp("run")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
    monkeypatch.delenv("FLUOROD_CONTROL", raising=False)
    flags = ["--input", f"ipc://{folder}/in", "--output", f"ipc://{folder}/out"]
    command = [program("fluorod"), "--backend", "cpu", "--state-dir", folder, *flags]
    daemon = stack.enter_context(subprocess.Popen(command))
    stack.callback(daemon.kill)
    wait_until((folder / "fluorod/control").exists)
    for status in (json.loads(run("fluorod-ctl", "--json", "status").stdout), Control().status()):
        assert status["inputs"][0]["endpoint"] == flags[1]
    daemon.terminate()
    assert daemon.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("lanes", [1, 3])
def test_the_client_sends_files_and_saves_the_results(start, rng, tmp_path, lanes):
    outputs = ["tcp,push,group=all"] * lanes
    daemon = start(*IN_ORDER, inputs=["tcp"] * lanes, outputs=outputs, chain="median size=3")
    frames = noise(rng, (12, 20, 30))
    tifffile.imwrite(tmp_path / "in.tif", frames)
    sending = ["send", tmp_path / "in.tif", "--control", daemon.control.address]
    with meanwhile(python, "-m", "fluorod", *sending, *repeated("--input", daemon.inputs)):
        python(
            "-m", "fluorod", "receive", tmp_path / "out.npy", *repeated("--output", daemon.outputs)
        )
    chain = Chain("median size=3")
    assert np.array_equal(np.load(tmp_path / "out.npy"), [chain(each).pixels for each in frames])


@pytest.mark.parametrize("way", ["sockets", "ring"])
def test_the_simulator_and_its_references(start, stack, tmp_path, way):
    panel = ("--size", "150x90", "--frames", 6)
    written = run("fluorod-sim", *panel, "--write-references", tmp_path, "--write-frames", tmp_path)
    assert written.returncode == 0, written.stderr
    dark, flat, defects = (tmp_path / name for name in ("dark.tif", "flat.tif", "defects.txt"))
    flags = ("--dark", dark, "--flat", flat, "--defects", defects, *IN_ORDER)
    daemon = start(*flags, chain=REFERENCE_CHAIN, inputs=["tcp", "ipc"], ring=True)
    receiver = stack.enter_context(Receiver(daemon.outputs))

    inputs = repeated("--input", [daemon.ring] if way == "ring" else daemon.inputs)
    sent = run("fluorod-sim", *panel, *inputs, "--rate", 0, "--control", daemon.control.address)
    assert sent.returncode == 0, sent.stderr
    images = (tifffile.imread(path) for path in (dark, flat))
    planted = tifffile.imread(tmp_path / "defect-classes.tif")
    chain = Chain(REFERENCE_CHAIN, Calibration(*images, defects=planted), "float32")
    for path, result in zip(
        sorted(tmp_path.glob("raw_*")), receiver.series(PATIENCE_S), strict=True
    ):
        assert_agrees(result, chain(tifffile.imread(path)))


def test_the_simulator_fails_when_its_frames_are_rejected(rig):
    rig.control.load("dark", numbered(0))
    addresses = ("--input", rig.daemon.inputs[0], "--control", rig.control.address)
    sent = run("fluorod-sim", "--size", "64x48", "--frames", 2, "--rate", 0, *addresses)
    assert sent.returncode == 1
    assert "64 x 48" in sent.stderr
