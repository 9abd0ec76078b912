"""Kernels that are compiled for the chain while the daemon runs."""

import ctypes
import functools
import itertools
import re
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import harness.daemon
from e2e.rig import BACKEND, detector, noise
from harness.daemon import PATIENCE_S, wait_until

pytestmark = pytest.mark.gpu
on_a_gpu = pytest.mark.skipif(BACKEND != "cuda", reason="FLUOROD_TEST_BACKEND is not cuda")

SHAPE = (150, 260)
CHAIN = "offset | gain | defect | recursive | gaussian radius=2"
PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN = 65, 1


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path))
    return tmp_path / "kernels"


def kernels(rig):
    return rig.control.status()["kernels"]


def settled(rig):
    return wait_until(lambda: kernels(rig), lambda seen: seen and not seen["compiling"])


def test_the_cpu_compiles_nothing(connect, rng, cache):
    rig = connect(backend="cpu", chain="median")
    rig.through(noise(rng, SHAPE))
    assert kernels(rig) is None
    assert not cache.exists()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_compilers_signal_handlers_cannot_end_the_daemon(connect, rng, stop):
    rig = connect(chain="median")
    rig.through(noise(rng, SHAPE))
    if BACKEND == "cuda":
        assert settled(rig)["specialized"]
    for thread in Path(f"/proc/{rig.daemon.process.pid}/task").iterdir():
        blocked = int(re.search(r"SigBlk:\s*(\w+)", (thread / "status").read_text())[1], 16)
        assert all(blocked >> each - 1 & 1 for each in (stop, signal.SIGXFSZ)), thread
    rig.daemon.stop(stop)
    assert f"{stop.name}: draining" in rig.daemon.log()


@on_a_gpu
def test_frames_do_not_wait_and_do_not_show_the_switch(connect, rng):
    calibration, rigs = detector(rng, SHAPE, 0.002), [connect("--interpret"), connect()]
    for rig in rigs:
        rig.configure(CHAIN, calibration)

    deadline, states = time.monotonic() + PATIENCE_S, []
    while states.count("specialized") < 20 and time.monotonic() < deadline:
        pixels = noise(rng, SHAPE)
        assert np.array_equal(*(rig.through(pixels).pixels for rig in rigs))
        states.append(min(each["kernel"] for each in kernels(rigs[1])["passes"]))
    assert [state for state, _ in itertools.groupby(states)] == ["compiling", "specialized"]
    # The first pass finds the filter's weights around the mask.
    passes = ["gaussian"], ["offset", "gain", "defect", "recursive", "gaussian"]
    assert kernels(rigs[0])["passes"] == [{"stages": it, "kernel": "general"} for it in passes]


@on_a_gpu
def test_set_compiles_nothing(connect, rng, cache):
    rig = connect(chain="recursive | log")
    rig.through(noise(rng, SHAPE))
    assert settled(rig)["specialized"] == 1
    rig.control.set({"recursive.weight": 0.5, "log.i0": 1000})
    assert kernels(rig)["specialized"] == 1
    assert len(list(cache.iterdir())) == 1


@on_a_gpu
def test_without_the_library_it_says_so_once_and_works(connect, rng, tmp_path, monkeypatch):
    for version in (12, 13):
        (tmp_path / f"libnvrtc.so.{version}").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    rig, pixels = connect(chain="flip | crop roi=0,0,260,100"), noise(rng, SHAPE)
    assert np.array_equal(rig.through(pixels).pixels, pixels[:100, ::-1])
    assert settled(rig)["general"] == 2
    log = wait_until(rig.daemon.log, lambda text: "libnvrtc" in text)
    assert log.count("general kernels") == 1


@on_a_gpu
def test_it_needs_no_memory_that_is_writable_and_executable(connect, rng, monkeypatch):
    """As under the service's MemoryDenyWriteExecute."""

    def deny():
        if ctypes.CDLL(None).prctl(PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN, 0, 0, 0) != 0:
            raise OSError("this needs Linux 6.3")

    launch = functools.partial(harness.daemon.launch, preexec_fn=deny)
    monkeypatch.setattr(harness.daemon, "launch", launch)
    rig, pixels = connect(chain="rotate"), noise(rng, SHAPE)
    rig.through(pixels)
    assert settled(rig)["specialized"] == 1
    assert np.array_equal(rig.through(pixels).pixels, np.rot90(pixels, -1))


@on_a_gpu
def test_it_stays_within_its_budget_while_it_compiles(connect, rng):
    rig = connect()
    rig.configure("fluoro", detector(rng, SHAPE))
    rig.through(noise(rng, SHAPE))
    assert settled(rig)["general"] == 0
    with open(f"/proc/{rig.daemon.process.pid}/status") as status:
        peak_kib = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    assert peak_kib * 1024 <= rig.control.status()["memory"]["budget_bytes"]


@on_a_gpu
def test_the_exit_waits_for_no_compilation(connect, rng, cache):
    rig = connect()
    rig.configure("fluoro", detector(rng, SHAPE))
    passes = kernels(rig)["compiling"]
    rig.daemon.stop()
    assert len(list(cache.glob("*"))) < passes
