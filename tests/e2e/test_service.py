"""The daemon as systemd sees it, with the test in systemd's place."""

import contextlib
import ctypes
import os
import queue
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
import zmq

from e2e.faulty import Faults
from e2e.rig import BACKEND, Rig, numbered, python, receive_numbers, run, send_numbered
from fluorod import Control, ControlError, Receiver, Sender
from harness.daemon import PATIENCE_S, wait_until
from harness.programs import find_program, launch

LOOK_S = 0.05  # between two chances to feed the watchdog
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_FOR_THREADS = 17, 0x4206, 0x4207, 0x40000000


class Manager:
    """Reads on a thread, since a daemon that nobody listens to waits for room in the socket."""

    def __init__(self, path):
        self._path, self._heard = str(path), queue.SimpleQueue()
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(self._path)
        self._thread = threading.Thread(target=self._listen)
        self._thread.start()

    def _listen(self):
        while (text := self._socket.recv(4096).decode()) != "END=1":
            self._heard.put(dict(line.split("=", 1) for line in text.splitlines()))

    def close(self):
        self._socket.sendto(b"END=1", self._path)
        self._thread.join()
        self._socket.close()

    def hear(self):
        return self._heard.get(timeout=PATIENCE_S)

    def await_key(self, key, holding=""):
        return wait_until(self.hear, lambda said: key in said and holding in said[key])

    def backlog(self):
        """All that was said until now."""
        self._socket.sendto(b"NOW=1", self._path)
        return list(iter(self.hear, {"NOW": "1"}))

    def await_feeding(self):
        self.backlog()
        for _ in range(5):
            self.await_key("WATCHDOG")

    def await_starving(self, control):
        """The daemon must answer meanwhile: it is the verdict that is tested, not a dead timer."""

        def fed():
            until_s = control.status()["uptime_s"] + 10 * LOOK_S
            wait_until(control.status, lambda status: status["uptime_s"] > until_s)
            return any("WATCHDOG" in said for said in self.backlog())

        wait_until(fed, lambda was: not was)


@pytest.fixture
def runtime(stack, monkeypatch):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
    return folder


@pytest.fixture
def manager(stack, runtime, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", str(runtime / "notify"))
    return stack.enter_context(contextlib.closing(Manager(runtime / "notify")))


@pytest.fixture
def watched(start, manager, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", str(round(8 * LOOK_S * 1e6)))
    return start


@pytest.fixture
def bare(stack, runtime):
    """Starts a daemon, and does not wait for it."""

    def started(name, *flags, **options):
        sockets = ["--input", f"ipc://{runtime}/{name}.in", "--output", f"ipc://{runtime}/{name}"]
        command = [find_program("fluorod"), "--backend", BACKEND, "--instance", name]
        process = stack.enter_context(launch([*command, *sockets, *flags], **options))
        stack.callback(process.kill)
        return process

    return started


@contextlib.contextmanager
def frozen(daemon, name):
    """Holds one thread where it is, as a device or a disk that never answers would."""
    tasks = Path(f"/proc/{daemon.process.pid}/task")
    (thread,) = wait_until(
        lambda: [int(t.name) for t in tasks.iterdir() if (t / "comm").read_text().strip() == name]
    )
    libc = ctypes.CDLL(None, use_errno=True)

    def stop_in_a_wait():
        """Anywhere else it may hold a lock that the test's own requests need."""
        if libc.ptrace(PTRACE_SEIZE, thread, None, None) < 0:
            pytest.skip(f"a thread cannot be stopped here: {os.strerror(ctypes.get_errno())}")
        asleep = ") S " in (tasks / f"{thread}/stat").read_text()
        libc.ptrace(PTRACE_INTERRUPT, thread, None, None)
        os.waitpid(thread, WAIT_FOR_THREADS)
        if asleep and not (tasks / f"{thread}/syscall").read_text().startswith("-1"):
            return True
        libc.ptrace(PTRACE_DETACH, thread, None, None)
        return False

    wait_until(stop_in_a_wait)
    try:
        yield
    finally:
        libc.ptrace(PTRACE_DETACH, thread, None, None)


@pytest.mark.gpu
def test_ready_means_that_the_sockets_are_open(bare, manager, runtime):
    process = bare("a", "--ring", runtime / "ring")
    said = manager.hear()
    for path in ("a.in", "a", "ring", "fluorod@a/control"):
        assert (runtime / path).is_socket()
    assert said["READY"] == "1"
    assert said["STATUS"].endswith(Control(instance="a").status()["device"])

    with Sender(f"ipc://{runtime}/a.in") as sender:
        send_numbered(sender, [0, 1, 3])
    manager.await_key("STATUS", "3 frames processed, 0 dropped, 0 rejected, 1 missing")
    process.terminate()
    assert manager.await_key("STOPPING")["STATUS"].startswith("draining")
    assert process.wait(PATIENCE_S) == 0


def test_a_start_that_fails_is_never_ready(bare, manager, runtime):
    (runtime / "a.in").write_text("in the way")
    assert bare("a").wait(PATIENCE_S) == 1
    assert manager.backlog() == []


def test_a_reload_is_announced_and_ends_in_ready_however_it_went(start, manager, tmp_path):
    file = tmp_path / "fluorod.conf"
    file.write_text("")
    daemon = start("--config", file)
    for text, failed in (("pedestal = many", True), ("pedestal = 1", False)):
        file.write_text(text)
        daemon.process.send_signal(signal.SIGHUP)
        assert int(manager.await_key("RELOADING")["MONOTONIC_USEC"]) > 0
        assert ("the last reload failed" in manager.await_key("READY")["STATUS"]) == failed


def test_a_sighup_during_the_start_waits_for_it(bare, manager, runtime):
    os.mkfifo(runtime / "slow.conf")
    process = bare("a", "--config", runtime / "slow.conf")
    with (runtime / "slow.conf").open("w"):
        process.send_signal(signal.SIGHUP)
    assert "READY" in manager.hear()
    manager.await_key("RELOADING")


def test_the_watchdog_is_fed_while_idle_and_while_a_reader_stalls(watched, manager):
    daemon = watched("--stuck-ms", 100)
    manager.await_feeding()
    with Sender(daemon.inputs) as sender:
        send_numbered(sender, range(20))
        manager.await_key("STATUS", "which has no reader")
        manager.await_feeding()
        with Receiver(daemon.outputs) as receiver:
            assert receive_numbers(receiver, 20) == list(range(20))


def test_the_watchdog_is_fed_while_many_readers_of_one_output_stall(watched, manager, stack):
    """Their queues take all result buffers, so it is the pump that waits for them."""
    daemon, context = watched("--stuck-ms", 100), stack.enter_context(zmq.Context())
    readers = [stack.enter_context(context.socket(zmq.PULL)) for _ in range(4)]
    for reader in readers:
        reader.rcvhwm = 1
        reader.connect(daemon.outputs[0].split(",")[0])
    wait_until(lambda: daemon.control.status()["outputs"][0]["readers"] == 4)
    with Sender(daemon.inputs) as sender:
        send_numbered(sender, range(24), (512, 512))
        manager.await_key("STATUS", "whose reader does not take them")
        manager.await_feeding()
        for _ in range(24):
            ready, _, _ = zmq.select(readers, [], [], PATIENCE_S)
            ready[0].recv_multipart()


@pytest.mark.usefixtures("watched")
def test_the_watchdog_is_fed_while_a_reader_of_the_ring_holds_batches(
    manager, tmp_path, monkeypatch
):
    """The frames are too large for batches, so the pool is small, but their results are not."""
    options = {"chain": "crop roi=0,0,8,8", "outputs": ["ipc,pub"], "ring": True}
    with (
        Faults(tmp_path, monkeypatch).start("--stuck-ms", 1000, **options) as daemon,
        Receiver(daemon.ring) as receiver,
        Sender(daemon.ring) as sender,
    ):
        send_numbered(sender, range(16), (1600, 1600))
        daemon.await_counts(processed=13)
        manager.backlog()
        manager.await_key("STATUS", "a reader of the ring")
        manager.await_feeding()
        assert receive_numbers(receiver, 16) == list(range(16))


def test_the_watchdog_is_fed_while_the_disk_stalls(watched, manager, tmp_path):
    daemon = watched("--stuck-ms", 100, "--record-dir", tmp_path, "--record-backlog", 1)
    with Rig(daemon) as rig:
        rig.control.record_start("slow")
        with frozen(daemon, "fl-record"):
            send_numbered(rig.sender, range(5))
            manager.await_key("STATUS", "wait to be written")
            manager.await_feeding()
        assert receive_numbers(rig.receiver, 5) == list(range(5))
        assert rig.control.record_stop()["frames"] == 5


def test_a_stop_asks_for_time_to_finish_a_recording(watched, manager, tmp_path):
    daemon = watched("--record-dir", tmp_path)
    with Rig(daemon) as rig:
        rig.control.record_start("slow")
        with frozen(daemon, "fl-record"):
            rig.through(numbered(0))
            daemon.process.terminate()
            assert int(manager.await_key("EXTEND_TIMEOUT_USEC")["EXTEND_TIMEOUT_USEC"]) > 60e6
        assert daemon.process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("thread", ["fl-input", "fl-pump", "fl-egress"])
def test_a_thread_that_hangs_starves_the_watchdog(watched, manager, thread):
    daemon = watched()
    with Rig(daemon) as rig:
        manager.await_feeding()
        with frozen(daemon, thread):
            rig.sender.send(numbered(0), 0)
            manager.await_starving(rig.control)
        manager.await_feeding()
        assert receive_numbers(rig.receiver, 1) == [0]


def test_the_journal_gets_priorities_and_a_file_gets_words(bare, runtime, monkeypatch):
    def log_of(is_journal):
        with (runtime / "log").open("w") as log:
            status = os.fstat(log.fileno())
            monkeypatch.setenv(
                "JOURNAL_STREAM", f"{status.st_dev}:{status.st_ino + (not is_journal)}"
            )
            (runtime / "a.in").write_text("in the way")
            bare("a", stderr=log).wait(PATIENCE_S)
        first, *_, last = (runtime / "log").read_text().splitlines()
        return first, last

    for is_journal, labels in (
        (True, ("<6>back end", "<3>")),
        (False, ("fluorod: back", "fluorod: error: ")),
    ):
        assert all(map(str.startswith, log_of(is_journal), labels))


def test_instances_keep_apart_and_are_found_by_name(bare, runtime, monkeypatch):
    monkeypatch.setenv("FLUOROD_CONTROL", f"{runtime}/nobody")
    processes = {
        name: bare(name, "--chain", name, stderr=subprocess.PIPE) for name in ("log", "gain")
    }
    for name, process in processes.items():
        assert any("ready" in line for line in process.stderr)
        assert name in run("fluorod-ctl", "--instance", name, "chain").stdout
        assert Control(instance=name).chain()["chain"].startswith(name)

    Control(instance="log").load("dark", np.ones((4, 6)))
    Control(instance="log").request("sets", action="save", name="mine")
    assert (runtime / "state/fluorod@log/sets/mine.npz").exists()
    assert Control(instance="gain").request("sets", action="list")["sets"] == []

    processes["log"].terminate()
    assert processes["log"].wait(PATIENCE_S) == 0
    with pytest.raises(ControlError, match="fluorod@log"):
        Control(instance="log").status()
    np.save(runtime / "frame.npy", numbered(1))
    send = ["send", runtime / "frame.npy", "--input", f"ipc://{runtime}/gain.in"]
    assert "took them all" in python("-m", "fluorod", *send, "--instance", "gain")


@pytest.mark.parametrize("name", ["", "a/b", "../x", "a b", "a:b", "a\n", "é", "x" * 41])
def test_a_name_that_is_unfit_for_a_path_is_refused(name):
    for command in (["fluorod", "--check"], ["fluorod-ctl", "status"]):
        done = run(*command, f"--instance={name}")
        assert (done.returncode, "up to 40 letters" in done.stderr) == (2, True)
    with pytest.raises(ValueError, match="up to 40 letters"):
        Control(instance=name)
