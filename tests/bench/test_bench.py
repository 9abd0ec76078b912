"""The benchmark's checks can fail, and its verdicts follow from its figures. Nothing is timed."""

import json
import subprocess
import sys

import pytest

from bench import eiger, measurements, run
from bench.session import Server, Session
from bench.targets import TARGETS
from bench.workload import Workload
from reference import REFERENCE_CHAIN, Calibration, Chain


@pytest.mark.parametrize("size", [32, 283, 600])
def test_the_quick_check_agrees_with_the_whole_reference(size):
    workload, history = Workload(size), [0, 3, 1]
    chain, frames = Chain(REFERENCE_CHAIN, Calibration(**workload.references())), workload.frames()
    result = [chain(frames[which]) for which in history][-1].pixels
    workload.check(result, history)
    with pytest.raises(ValueError, match="pixels differ"):
        workload.check(result, [3, 0, 1])
    result[-1, size // 2] += 3
    with pytest.raises(ValueError, match=r"^1 pixels differ"):
        workload.check(result, history)


def test_the_driver_notices_frames_that_were_not_filtered(program):
    with Session("cpu", 0.05) as session, Server([program("fluorod-bench-relay"), 4]) as relay:
        relay.await_ready()
        with pytest.raises(RuntimeError, match="frame 1 has the stamps"):
            measurements.through_tcp(session, relay, 64)


def test_the_viewers_are_given_pictures():
    with Session("cpu", 0.3) as session:
        figures = measurements.viewers(session, 64)
    assert len(figures["previews"]) == 3 * measurements.VIEWERS
    assert min(figures["previews"]) > 0


def test_verdicts_know_which_way_is_better():
    times = {"torch": 160, "kernels": 40, "kernels_regulate": 60}
    results = {name: {"2048": {"kernel_us": time}} for name, time in times.items()}
    faster, cheaper, unmeasured = (target.judge(results, "cuda") for target in TARGETS[:3])
    assert (faster["ratio"], faster["bound"], faster["met"]) == (4, ">=", [True, False])
    assert (cheaper["ratio"], cheaper["bound"], cheaper["met"]) == (1.5, "<=", [True, False])
    assert unmeasured["met"] is None
    assert TARGETS[0].judge(results, "cpu")["met"] is None


def test_a_whole_run_on_a_gpu_measures_everything(monkeypatch):
    monkeypatch.setenv("FLUOROD_TEST_DATA", "somewhere")
    jobs = run.plan([], list(run.SIZES), "cuda")
    assert {name for name, _ in jobs} == measurements.MEASUREMENTS.keys()
    assert {target.row for target in TARGETS} >= {str(row) for row in range(1, 13)}


def test_the_balanced_chain_is_the_nearest_to_the_copies(monkeypatch):
    def kernel_time(session, size, chain):
        return {"kernel_us": 40 + 50 * chain.count("size=5") ** 1.1}

    monkeypatch.setattr(measurements, "kernel_time", kernel_time)
    with Session("cuda", 1) as session:
        session.results["copies"] = {"2048": {"frames_per_s": 1e6 / 400}}
        session.results["kernels"] = {"2048": {"kernel_us": 40}}
        assert measurements.balance(session, 2048)["chain"].count("size=5") == 6


def test_the_recorded_frames_are_measured_and_checked(data, monkeypatch):
    with Session("cpu", 0.01) as session:
        assert eiger.bitshuffle(session, 0)["kernel_us"] > 0
        assert eiger.stream(session, 0)["frames_per_s"] > 0
        assert eiger.decode(session, 0)["kernel_us"] > 0
        monkeypatch.setattr(eiger, "FIRST_PARTS", (10, 18, 14))
        with pytest.raises(ValueError, match="not the recorded ones"):
            eiger.decode(session, 0)


def test_a_hang_becomes_an_error(monkeypatch):
    def hang(*_):
        subprocess.run(["sleep", "100"])

    monkeypatch.setitem(run.MEASUREMENTS, "ring", hang)
    monkeypatch.setattr(run, "HANG_S", 0)
    with Session("cpu", 0.01) as session:
        assert "given up" in run.measure(session, "ring", 64)["error"]


def test_a_short_run_and_its_plot(tmp_path):
    def bench(*flags):
        command = [sys.executable, run.__file__, "--json", tmp_path / "run.json", *flags]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    report = bench("--backend", "cpu", "--rows", "rates", "--sizes", "64,300", "--seconds", "0.02")
    results = json.loads((tmp_path / "run.json").read_text())["results"]
    assert results.keys() == {"ring", "ring_copying", "relay", "tcp", "kernels_cpu", "opencv"}
    assert bench("--plot", tmp_path / "run.png") == report
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
