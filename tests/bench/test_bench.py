"""The benchmark's checks can fail, and its verdicts follow from its figures. Nothing is timed."""

import json
import subprocess
import sys

import numpy as np
import pytest

from bench import chains, device_ring, eiger, kernels, measurements, modules, report, run, sparse
from bench.session import Child, Server, Session
from bench.targets import AIMS, TARGETS
from bench.workload import CHECKED, Workload
from harness import Daemon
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
    results = {
        "torch": {"2048": {"mean_us": 160, "mean_fluorod_us": 40}},
        "chains": {"2048": {"worst_us": 26, "worst_bytes_us": 20}},
    }
    faster, unmeasured, cheaper = (target.judge(results, "cuda") for target in TARGETS[:3])
    assert (faster["ratio"], faster["bound"], faster["met"]) == (4, ">=", [True, False])
    assert (cheaper["ratio"], cheaper["bound"], cheaper["met"]) == (1.3, "<=", [True, False])
    assert unmeasured["met"] is None
    assert TARGETS[0].judge(results, "cpu")["met"] is None


@pytest.mark.parametrize(
    ("shares", "outcome"),
    [((0.96, 0.9, 0.8), "met"), ((0.96, 0.8), "MISSED"), ((0.96, 0.9), "not measured")],
)
def test_an_aim_is_met_only_with_all_its_targets(shares, outcome):
    sizes = ("2048", "1024", "512")
    results = {
        "copies": {size: {"frames_per_s": 1} for size in sizes},
        "ring": {size: {"frames_per_s": share} for size, share in zip(sizes, shares, strict=False)},
    }
    lines = report.aims_table([target.judge(results, "cuda") for target in TARGETS]).splitlines()
    assert len(lines) == 1 + len(AIMS)
    assert lines[5].partition(AIMS[5])[2].strip().startswith(outcome)


def test_a_seed_draws_the_same_chains_and_all_stages_get_their_turn():
    assert chains.draw(1, 8) == chains.draw(1, 8) != chains.draw(2, 8)
    assert all(map(chains.is_fusable, chains.draw(1, 8)[::2]))
    drawn = "".join(chains.draw(1, 100))
    assert all(f"| {each.text}" in drawn for each in chains.CANDIDATES)


def test_the_daemon_takes_the_drawn_chains():
    with Daemon() as daemon:
        for chain in chains.draw(3, 200):
            daemon.control.chain(chain)


@pytest.mark.parametrize(
    ("chain", "per_pixel"),
    [
        ("offset | gain | defect | median | gaussian", 12),
        ("offset | gain | defect | recursive", 20),
        ("offset | gain | defect | bin | peak", 12.5),
        ("offset | lag a=1,2 b=0.1,0.1 | gain | defect", 28),
    ],
)
def test_the_least_bytes(chain, per_pixel):
    assert chains.least_bytes(chain, 100) == pytest.approx(per_pixel * 100**2, rel=1e-3)


def test_the_drawn_chains_run_on_the_workload_and_a_wrong_peer_is_noticed():
    with Session("cpu", 0.001, seed=4, chain_count=2) as session:
        for index, row in enumerate(kernels.drawn(session, 64)["chains"]):
            workload = session.workload(64)
            chain = Chain(row["chain"], Calibration(**workload.references()))
            frames = (workload.frames() * 2)[:CHECKED]
            *_, before, last = (chain(frame).pixels.ravel() for frame in frames)
            result = np.fromfile(kernels.result_path(session, "fluorod", index), np.uint16)
            kernels.compare(last, result)
            if index == 0:
                with pytest.raises(ValueError, match="pixels differ"):
                    kernels.compare(before, result)


def test_a_chain_that_compiles_too_long_is_left_out_of_both_means():
    with Session("cpu", 0.01) as session:
        session.peers = {
            "slow": Child(["sleep", 100]),
            "quick": Child(["sh", "-c", "echo ready; read go"]),
        }
        session.peers["quick"].await_ready()
        for _ in range(2):
            run.await_compilers(session, 0)
        assert session.too_slow == {"slow"}
        session.peers["quick"].await_ready()

    rows = [{"drawn": True, "kernel_us": own_us} for own_us in [1000, *[10, 40] * 4]]
    expected = {"mean_us": 80, "mean_fluorod_us": 20, "worst_us": 80, "worst_fluorod_us": 40}
    assert kernels.summary(rows, [None, *[80] * 8]) == pytest.approx(expected)
    assert kernels.summary(rows, [None, None, *[80] * 7]) == {}


def test_a_whole_run_on_a_gpu_measures_everything(monkeypatch):
    monkeypatch.setenv("FLUOROD_TEST_DATA", "somewhere")
    jobs = run.plan([], list(run.SIZES), "cuda")
    assert {name for name, _ in jobs} == measurements.MEASUREMENTS.keys()
    assert [name for name, _ in run.plan(["torch"], [2048], "cuda")][-2:] == ["chains", "torch"]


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


def test_sparse_frames_are_measured_and_checked(monkeypatch):
    with Session("cpu", 0.01) as session:
        assert sparse.stream(session, 256, 2)["frames_per_s"] > 0
        monkeypatch.setattr(sparse, "Chain", lambda *_: Chain("flip"))
        with pytest.raises(ValueError, match="not the reference's"):
            sparse.stream(session, 256, 2)


@pytest.mark.parametrize("measure", [modules.ring, modules.tcp, modules.relays])
def test_modules_are_measured_and_checked(measure):
    with Session("cpu", 0.01) as session:
        assert measure(session, 128)["frames_per_s"] > 0


def test_the_reader_on_the_device_notices_one_wrong_pixel_in_one_frame():
    with Session("cpu", 0.01) as session:
        assert measurements.ring_gpu(session, 40)["frames_per_s"] > 0
    first = np.arange(60000, 60006, dtype=np.uint16).view(np.int16)
    total = np.sum([first] * 7, axis=0, dtype=np.int16)
    device_ring.check_sum(total, first, 7)
    total[2] += 1
    with pytest.raises(ValueError, match=r"^1 pixels"):
        device_ring.check_sum(total, first, 7)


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
