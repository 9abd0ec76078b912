"""Dask arrays and `fluorod-client process --scheduler`, on two workers on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import dask.array as da
import h5py
import numpy as np
import pytest
import tifffile
from distributed import Client, LocalCluster
from test_python_process import processes_in

import fluorod
from fluorod import ControlError, DaemonWarning
from fluorod._command import main
from fluorod._worker import claim_gpu, visible_gpus
from harness import find_program, wait_until
from harness.daemon import PATIENCE_S

SHAPE = (21, 34)
CHAIN = "offset | gain | defect | regulate | median | bin size=2"


class Cluster:
    def __init__(self, stack, folder):
        self._stack, self.folder, self.workers = stack, folder, []
        local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
        scheduler = LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **local)
        self.address = stack.enter_context(scheduler).scheduler_address
        self.client = stack.enter_context(Client(self.address, set_as_default=False))

    def fill_up(self):
        """The workers keep their temporary files, and so their daemons' folders, in `folder`."""
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address, "--no-nanny"]
        command += ["--host=127.0.0.1", "--nthreads=1", "--no-dashboard"]
        command += ["--dashboard-address=127.0.0.1:0"]
        environment = {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(self.folder)}
        self.workers = [each for each in self.workers if each.poll() is None]
        while len(self.workers) < 2:
            self.workers.append(subprocess.Popen(command, env=os.environ | environment))
            self._stack.enter_context(self.workers[-1])
            self._stack.callback(self.workers[-1].kill)
        self.client.wait_for_workers(2, 3 * PATIENCE_S)

    def daemons(self):
        return sorted(self.folder.glob("fluorod-*"))

    @contextlib.contextmanager
    def losing_a_worker(self, marker):
        """The first to have done two blocks is killed before it can hand over the second."""

        def doom():
            from fluorod._worker import _Keeper

            def run(*arguments, plain=_Keeper.run, done=[]):  # noqa: B006
                done.append(plain(*arguments))
                with contextlib.suppress(FileExistsError):
                    if len(done) == 2:
                        marker.touch(exist_ok=False)
                        os.kill(os.getpid(), signal.SIGKILL)
                return done[-1]

            _Keeper.run = run

        self.client.run(doom)
        yield
        wait_until(lambda: [each.poll() for each in self.workers].count(-signal.SIGKILL) == 1)
        wait_until(self.daemons, lambda folders: len(folders) == 1)
        assert len(processes_in(self.folder / "fluorod-")) == 2  # a daemon and its watcher


@pytest.fixture(scope="module")
def shared():
    with tempfile.TemporaryDirectory(prefix="fl-") as folder, contextlib.ExitStack() as stack:
        made = Cluster(stack, Path(folder))
        yield made
        for worker in made.workers:
            worker.kill()
        wait_until(lambda: not made.daemons())


@pytest.fixture
def cluster(shared):
    shared.fill_up()
    return shared


@pytest.fixture
def means():
    return {"program": find_program("fluorod"), "backend": "cpu"}


@pytest.fixture
def frames(rng):
    return rng.integers(1000, 4000, (40, *SHAPE), np.uint16)


@pytest.fixture
def references(rng):
    return {
        "dark": rng.normal(100, 3, (4, *SHAPE)),
        "flat": rng.uniform(5000, 6000, SHAPE),
        "defects": rng.random(SHAPE) < 0.02,
    }


def process_files(*words):
    fixed = "--daemon", find_program("fluorod"), "--backend", "cpu", "--quiet"
    with (
        mock.patch.object(sys, "argv", ["fluorod-client", "process", *map(str, (*words, *fixed))]),
        mock.patch.object(signal, "signal"),
    ):
        return main()


def test_nothing_is_computed_before_it_is_asked_for(means, frames):
    read = []

    def noting(block):
        read.append(len(block))
        return block

    scan = da.from_array(frames, (7, -1, -1)).map_blocks(noting, meta=frames[:0])
    lazy = fluorod.process(scan, "crop roi=1,2,8,4", **means)
    assert (lazy.shape, lazy.dtype, lazy.chunks[0], read) == ((40, 4, 8), "u2", scan.chunks[0], [])
    assert np.array_equal(lazy[37].compute(scheduler="threads"), frames[37, 2:6, 1:9])
    assert read == [5]


def test_each_worker_keeps_one_daemon_for_any_settings(cluster, means, frames, references):
    scan = da.from_array(frames.astype(">u2"), ((0, *[5] * 8), 10, -1))
    beams = [{"beam": bool(number % 2)} for number in range(40)]
    others = {**references, "dark": references["dark"] + 50, "defects": None}
    cases = [(CHAIN, references), ("offset | gain", others), ("", {**others, "headers": beams})]
    lazy = [fluorod.process(scan.rechunk({1: -1}), chain, **more, **means) for chain, more in cases]
    lazy.append(fluorod.process(scan[3], CHAIN, **references, **means))
    *stacks, image = cluster.client.compute(lazy, sync=True)
    for (chain, more), results in zip(cases, stacks, strict=True):
        expected = fluorod.process(frames, chain, **more, **means)
        assert (results.dtype, results.tobytes()) == (expected.dtype, expected.tobytes())
    assert np.array_equal(image, stacks[0][3])

    daemons = cluster.daemons()
    assert len(daemons) == 2
    for folder in daemons:
        assert "1 thread" in fluorod.Control(folder / "control").status()["device"]
    cluster.client.compute(lazy[0], sync=True)
    assert cluster.daemons() == daemons


def test_a_daemon_that_has_died_is_replaced(cluster, means, frames):
    lazy = fluorod.process(da.from_array(frames, (5, -1, -1)), "", **means)
    cluster.client.compute(lazy, sync=True)
    for folder in cluster.daemons():
        for process in processes_in(folder / "ring"):
            os.kill(process, signal.SIGKILL)
    assert np.array_equal(cluster.client.compute(lazy[::-1], sync=True), frames[::-1])


def test_errors_and_warnings_reach_the_caller(cluster, means, frames, recwarn):
    scan = da.from_array(frames, (20, -1, -1))
    with pytest.raises(ControlError, match="sharpen"):
        fluorod.process(scan, "sharpen", **means)
    with pytest.raises(fluorod.DeliveryError, match="6 x 4"):
        fluorod.process(scan, "offset", dark=np.ones((4, 6)), **means)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        fluorod.process(scan[scan[:, 0, 0] > 0], "", **means)
    cluster.client.compute(fluorod.process(scan, "offset", **means), sync=True)
    wait_until(lambda: [each for each in recwarn if each.category is DaemonWarning])
    assert "20 frame(s) passed a stage" in str(recwarn.pop(DaemonWarning).message)


def test_the_daemon_knows_which_stages_remember(means, frames):
    """If it names none, a frame gives the same alone as after others, lit or not."""
    cases = {
        "offset | gain | defect | despeckle | rownoise | bilateral | multiscale | regulate": [],
        "normalize roi=0,0,8,8 least=1 | window low=0 high=2": [],
        "normalize roi=0,0,8,8 | window": ["normalize", "window"],
        "regulate target=2000 digital_gain=2": ["regulate"],
        "lag b=0.02 a=0.5 | temporal | median | subtract | hold": [
            "lag",
            "temporal",
            "subtract",
            "hold",
        ],
    }
    series = frames[:6] // np.array([1, 1, 500, 2, 1, 500], "u2")[:, None, None]
    with fluorod.Daemon(dark=np.ones(SHAPE), flat=np.full(SHAPE, 5000), **means) as daemon:
        for chain, names in cases.items():
            daemon.control.chain(chain)
            together, alone = daemon.process(series), [daemon.process(each) for each in series]
            assert daemon.control.status()["remembering"] == names
            assert np.array_equal(together, alone) == (not names), chain


def test_planes_and_a_jungfraus_references_travel_in_the_set(means, frames, rng):
    settings = {
        "jungfrau_pedestal": rng.normal([[[900]], [[14000]], [[15000]]], 9, (3, *SHAPE)),
        "jungfrau_gain": rng.uniform(0.9, 1.1, (3, *SHAPE)) * [[[41]], [[-1.4]], [[-0.11]]],
        "planes": {"s": rng.random(SHAPE)},
    }
    chain, scan = 'jungfrau drift=off | formula y="x - s"', da.from_array(frames, (20, -1, -1))
    results = fluorod.process(scan, chain, **settings, **means).compute(scheduler="sync")
    assert np.array_equal(results, fluorod.process(frames, chain, **settings, **means))
    kev = (frames - settings["jungfrau_pedestal"][0]) / settings["jungfrau_gain"][0]
    np.testing.assert_allclose(results, kev - settings["planes"]["s"], atol=1e-4)
    lazy = fluorod.process(scan, 'formula y="s"', planes=settings["planes"], **means)
    assert np.array_equal(lazy[39].compute(scheduler="sync"), settings["planes"]["s"].astype("f4"))
    with pytest.raises(ValueError, match="'formula' depend on earlier frames"):
        fluorod.process(scan, 'formula y="x + previous"', **means)


def test_a_chain_that_remembers_needs_one_block(means, frames):
    chain = "median | recursive name=calm | regulate | peak"
    with pytest.raises(ValueError, match="'calm' and 'peak' depend on earlier frames"):
        fluorod.process(da.from_array(frames, (20, -1, -1)), chain, **means)
    lazy = fluorod.process(da.from_array(frames, (-1, 8, 8)), chain, **means)
    assert np.array_equal(lazy.compute(scheduler="sync"), fluorod.process(frames, chain, **means))


def test_an_array_survives_a_killed_worker(cluster, means, frames, references, tmp_path):
    lazy = fluorod.process(da.from_array(frames, (3, -1, -1)), CHAIN, **references, **means)
    with cluster.losing_a_worker(tmp_path / "killed"):
        results = cluster.client.compute(lazy, sync=True)
    assert np.array_equal(results, fluorod.process(frames, CHAIN, **references, **means))


def test_files_of_several_kinds_and_scans(cluster, frames, tmp_path, capsys):
    floats = frames[:9].astype(np.float32)
    floats[[0, 8], 0, 0] = np.nan
    np.save(tmp_path / "a.npy", floats)
    tifffile.imwrite(tmp_path / "b.tif", frames[9:20], photometric="minisblack")
    for name, level in ("c.nx", 100), ("d.nx", 200):
        with h5py.File(tmp_path / name, "w") as file:
            ends = np.multiply.outer([level, 6000], np.ones(SHAPE)).astype("u2")
            file["data"] = np.concatenate([ends[:1], frames[20:30], ends[1:], frames[30:]])
            file["image_key"] = [2, *[0] * 10, 1, *[0] * 10]
    assert process_files(tmp_path / "b.tif", tmp_path / "e.h5", "--chain=") == 0
    names = [tmp_path / name for name in ("a.npy", "b.tif", "c.nx", "d.nx", "e.h5")]
    flags = "--chain", "offset | gain | median"
    assert process_files(*names, tmp_path / "here.npy", *flags) == 0
    said = capsys.readouterr().err
    assert process_files(*names, tmp_path / "there.h5", *flags, "--scheduler", cluster.address) == 0
    with h5py.File(tmp_path / "there.h5") as file:
        assert np.array_equal(file["entry/data/data"], np.load(tmp_path / "here.npy"))
    assert "31 frame(s) passed a stage" in said
    assert "31 frame(s) passed a stage" in (said := capsys.readouterr().err)
    assert "2 input pixels were NaN" in said

    flags = "--chain", "average frames=2", "--scheduler", cluster.address
    assert process_files(names[0], tmp_path / "never.npy", *flags) == 1
    assert "'average' depend on earlier frames" in capsys.readouterr().err
    assert not (tmp_path / "never.npy").exists()


def test_sums_are_not_split(cluster, means, frames, tmp_path, capsys):
    expected = np.add.reduceat(frames, range(0, 40, 3), dtype=np.uint32)
    scan = da.from_array(frames, (7, -1, -1))
    lazy = fluorod.process(scan, "sum frames=3", **means)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert np.array_equal(lazy.compute(scheduler="sync"), expected)
    with pytest.raises(ValueError, match="'peak' depend on earlier frames"):
        fluorod.process(scan, "sum frames=3 | peak", **means)

    np.save(tmp_path / "a.npy", frames[:11])
    np.save(tmp_path / "b.npy", frames[11:])
    np.save(tmp_path / "turned.npy", frames.swapaxes(1, 2))
    flags = "--chain", "sum frames=3", "--scheduler", cluster.address
    assert process_files(*(tmp_path / n for n in ("a.npy", "b.npy", "out.npy")), *flags) == 0
    assert np.array_equal(np.load(tmp_path / "out.npy"), expected)
    assert process_files(*(tmp_path / n for n in ("a.npy", "turned.npy", "out.tif")), *flags) == 1
    assert "would not be those of one machine" in capsys.readouterr().err


def test_a_real_scan_survives_a_killed_worker(cluster, data, tmp_path):
    scan = data / "diad-k11/k11-18014.nxs"
    with cluster.losing_a_worker(tmp_path / "killed"):
        flags = "--chain", "ct", "--scheduler", cluster.address
        assert process_files(scan, tmp_path / "there.npy", *flags) == 0
    assert process_files(scan, tmp_path / "here.npy", "--chain", "ct") == 0
    assert np.array_equal(np.load(tmp_path / "there.npy"), np.load(tmp_path / "here.npy"))


def test_workers_spread_over_the_gpus(monkeypatch):
    a, b, c = (f"GPU-{os.getpid()}{letter}" for letter in "abc")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", f"{a}, {b},{c}")
    assert visible_gpus() == [a, b, c]
    with contextlib.ExitStack() as stack:
        claims = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(6)]
        assert [claim_gpu([a, b, c], claim) for claim in claims[:4]] == [0, 1, 2, 0]
        claims[2].close()  # its worker has died
        assert claim_gpu([a, b, c], claims[4]) == 2
        assert claim_gpu([c, a, b], claims[5]) == 0  # as dask-cuda turns the list for each worker
