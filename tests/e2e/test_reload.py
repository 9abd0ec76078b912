"""Reading the configuration again: on SIGHUP, and by the command."""

import os
import signal

import numpy as np
import pytest

from e2e.rig import meanwhile, numbered, run
from fluorod import ControlError
from harness.daemon import PATIENCE_S, wait_until

SHAPE = (4, 6)


class Folder:
    """A configuration file, with references beside it."""

    def __init__(self, path):
        self.path, self.file = path, path / "fluorod.conf"

    def write(self, *lines, shape=SHAPE, **levels):
        for name, level in levels.items():
            np.save(self.path / f"{name}.npy", np.full(shape, level, np.float32))
        references = [f"{name} = {name}.npy" for name in levels]
        self.file.write_text("\n".join([*references, *lines]))


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def configured(connect, folder):
    def started(*lines, flags=(), state_dir=None, **levels):
        folder.write(*lines, **levels)
        return connect("--config", folder.file, *flags, chain=None, state_dir=state_dir)

    return started


def level_of(rig, raw=100, shape=SHAPE):
    (level,) = np.unique(rig.through(numbered(raw, shape)).pixels)
    return level


@pytest.mark.gpu
def test_sighup_applies_the_chain_the_references_and_the_pedestal(configured, folder):
    rig = configured("chain =", dark=10)
    assert level_of(rig) == 100
    folder.write("chain = offset | gain", "pedestal = 7", dark=20, gain=2)
    rig.daemon.process.send_signal(signal.SIGHUP)
    wait_until(rig.daemon.log, lambda log: "changed: dark, gain, chain, pedestal" in log)
    assert level_of(rig) == (100 - 20) * 2 + 7

    folder.write("chain = offset | gain", "pedestal = 7", dark=20)
    assert rig.control.reload()["changed"] == ["gain"]
    assert level_of(rig) == 100 - 20 + 7


def test_the_limits_of_time_change_without_a_new_generation(configured, folder):
    rig = configured("chain =")
    folder.write("chain =", "deadline-ms = 1e-6", "stuck-ms = 100")
    assert rig.control.reload() == {
        "ok": True,
        "changed": ["deadline-ms", "stuck-ms"],
        "set": rig.control.status()["set"],
    }
    level_of(rig)
    assert rig.daemon.await_counts(deadline_missed=1)["generation"] == 0


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("colour = red", "fluorod.conf:3: unknown key 'colour'"),
        ("chain = offset | nonesuch", "nonesuch"),
        ("flat = absent.tif", "absent.tif"),
        ("mask = fluorod.conf", "--mask"),
        ("chain = crop x=0 y=0 width=100 height=100", "crop"),
        ("config-version = 2", "a later fluorod"),
        ("slots = 2\nspin = yes\nhttp = 127.0.0.1:0", "a restart to change http, slots, spin"),
    ],
)
def test_a_bad_file_changes_nothing_and_the_next_good_one_all(configured, folder, line, named):
    rig = configured(dark=10)
    folder.write("deadline-ms = 1e-6", line, dark=20)
    with pytest.raises(ControlError, match=f"nothing has changed: .*{named}"):
        rig.control.reload()
    assert level_of(rig) == 90
    status = rig.daemon.await_counts(processed=1)
    assert (status["generation"], status["frames"]["deadline_missed"]) == (0, 0)

    folder.write("deadline-ms = 1e-6", dark=20)
    assert rig.control.reload()["changed"] == ["dark", "deadline-ms"]
    assert level_of(rig) == 80


@pytest.mark.parametrize(("make", "named"), [(bool, "No such file"), (os.mkfifo, "regular")])
def test_a_file_that_is_gone_is_not_taken_for_an_empty_one(configured, folder, make, named):
    rig = configured(dark=10)
    folder.file.unlink()
    make(folder.file)
    with pytest.raises(ControlError, match=named):
        rig.control.reload()
    assert level_of(rig) == 90


def test_another_spelling_or_a_key_that_a_flag_overrides_is_no_change(configured, folder):
    cpus = f"cpus = {min(os.sched_getaffinity(0))}"
    rig = configured("queue-bytes = 1M", cpus, flags=["--pedestal", 1, "--slots", 3], dark=10)
    same = ["queue_bytes = 1024K", "spin = no", "overload = BLOCK", cpus]
    folder.write(*same, "pedestal = 5", "slots = 9", dark=10)
    assert rig.control.reload()["changed"] == []
    assert (level_of(rig), rig.control.status()["generation"]) == (91, 0)


def test_what_control_has_set_stays_until_its_own_key_changes(configured, folder):
    rig = configured("chain = offset", dark=10)
    rig.control.load("dark", np.full(SHAPE, 30.0))
    rig.control.chain("offset | gain")
    folder.write("chain = offset", dark=10, gain=2)
    assert rig.control.reload()["changed"] == ["gain"]
    assert level_of(rig) == (100 - 30) * 2

    folder.write("chain = offset", gain=2)
    assert rig.control.reload()["changed"] == ["dark"]
    assert level_of(rig) == (100 - 30) * 2

    folder.write("chain = offset | defect", dark=11, gain=2)
    assert rig.control.reload()["changed"] == ["dark", "chain"]
    assert level_of(rig) == 100 - 11


def test_references_change_their_shape_together_or_not_at_all(configured, folder):
    rig = configured(dark=10, gain=2)
    rig.control.load("mask", np.zeros(SHAPE))
    folder.write(shape=(8, 8), dark=20, gain=3)
    with pytest.raises(ControlError, match=r"nothing has changed: dark: .*mask"):
        rig.control.reload()
    assert level_of(rig) == 180
    rig.control.unload("mask")
    rig.control.reload()
    assert level_of(rig, shape=(8, 8)) == 240


def test_a_restart_comes_back_to_the_reloaded_calibration(configured, folder):
    state = folder.path / "state"
    rig = configured(dark=10, gain=2, state_dir=state)
    rig.control.request("sets", action="save", name="monday")
    folder.write(dark=20)
    assert rig.control.reload()["set"]["modified"]
    rig.daemon.stop()

    rig = configured(dark=20, state_dir=state)
    assert level_of(rig) == 80
    rig.control.request("sets", action="use", name="monday")
    assert level_of(rig) == 180


@pytest.mark.gpu
def test_no_frame_is_lost_or_half_changed(configured, folder):
    rig = configured("pedestal = 0", dark=0)
    reloads = 20

    def reload():
        for generation in range(1, reloads + 1):
            folder.write(f"pedestal = {100 * generation}", dark=generation)
            rig.control.reload()

    sent = generation = 0
    with meanwhile(reload) as reloading:
        while generation < reloads and not (reloading.done() and reloading.exception()):
            for number in range(sent, sent + 3):
                rig.sender.send(numbered(50), number)
            for number in range(sent, sent + 3):
                result = rig.receiver.receive(PATIENCE_S)
                generation = result.header["generation"]
                assert result.header["frame"] == number
                assert (result.pixels == 50 + 99 * generation).all()
            sent += 3
    rig.daemon.await_counts(received=sent, processed=sent)


def test_the_exit_status_tells_the_outcome_by_socket_and_by_signal(configured, folder):
    rig = configured(dark=10)
    ways = {"--control": rig.control.address, "--pid": rig.daemon.process.pid}
    for level, way in enumerate(ways.items()):
        folder.write("slots = 9", dark=level)
        done = run("fluorod-ctl", "reload", *way)
        assert (done.returncode, done.stdout) == (1, "")
        said = done.stderr if "--control" in way else rig.daemon.log()
        assert "it takes a restart to change slots" in said

        folder.write(dark=level)
        done = run("fluorod-ctl", "reload", *way)
        assert (done.returncode, done.stdout[:8]) == (0, "reloaded")
        assert level_of(rig) == 100 - level


@pytest.mark.parametrize("pid", ["0", "-1", "", "4294967297", "me"])
def test_only_one_process_can_be_named(pid):
    assert run("fluorod-ctl", "reload", f"--pid={pid}").returncode == 2
