"""The packaged service under a real systemd, in the machine that tools/check-service boots."""

import ctypes
import os
import pwd
import shutil
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest

from fluorod import Control, Receiver, Sender

PATIENCE_S = 120
SHAPE = (48, 64)
ETC = Path("/etc/fluorod")
PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_FOR_THREADS = 0x4206, 0x4207, 0x40000000


def shell(command, check=True):
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def eventually(holds):
    deadline = time.monotonic() + PATIENCE_S
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.5)


class Service:
    def __init__(self, instance=None, port=5555):
        self.name = f"fluorod@{instance}" if instance else "fluorod"
        self.file = ETC / f"{instance or 'fluorod'}.conf"
        self.dark = self.file.with_suffix(".npy")
        self.drop_in = Path(f"/etc/systemd/system/{self.name}.service.d")
        self.input, self.output = f"tcp://127.0.0.1:{port}", f"tcp://127.0.0.1:{port + 1},push"
        self.control = Control(instance=instance, timeout=PATIENCE_S)
        self.since = f"@{time.time():.6f}"

    def configure(self, *lines, dark=10):
        np.save(self.dark, np.full(SHAPE, dark, np.float32))
        given = [f"input = {self.input}", f"output = {self.output}", f"dark = {self.dark.name}"]
        self.file.write_text("\n".join([*given, *lines]))

    def edit(self, *lines):
        self.drop_in.mkdir()
        (self.drop_in / "override.conf").write_text("\n".join(["[Service]", *lines]))
        shell("systemctl daemon-reload")

    def do(self, verb, check=True):
        return shell(f"systemctl {verb} {self.name}", check)

    def __getitem__(self, name):
        return self.do(f"show --value --property {name}").stdout.strip()

    def journal(self, priorities="0..7"):
        command = f"journalctl -o cat -u {self.name} -p {priorities} --since {self.since}"
        return shell(f"journalctl --sync && {command}").stdout

    def correct(self, ring=None):
        """Returns what becomes of a frame of 100."""
        with Receiver(ring or self.output) as receiver, Sender(ring or self.input) as sender:
            sender.send(np.full(SHAPE, 100, np.uint16))
            (level,) = np.unique(receiver.receive(PATIENCE_S).pixels)
            return level

    def threads(self):
        tasks = Path(f"/proc/{self['MainPID']}/task").iterdir()
        return {(task / "comm").read_text().strip(): int(task.name) for task in tasks}


@pytest.fixture(scope="module", autouse=True)
def _installed():
    assert Path("/check/guest.py").exists(), "these tests change the system that they run on"
    shell("dpkg --install fluorod_*.deb")


@pytest.fixture
def make():
    made = []
    yield lambda *arguments: made.append(Service(*arguments)) or made[-1]
    for service in made:
        print(service.journal())
        service.do("stop", check=False)
        service.do("reset-failed", check=False)
        if service.drop_in.exists():
            shutil.rmtree(service.drop_in)
            shell("systemctl daemon-reload")


@pytest.fixture
def service(make):
    return make()


def test_installing_starts_nothing_and_the_sample_works(service):
    assert (service["ActiveState"], service["UnitFileState"]) == ("inactive", "disabled")
    service.do("start")
    assert service.control.status()["frames"]["received"] == 0
    assert "0 frames processed" in service["StatusText"]
    service.do("stop")
    assert (service["Result"], Path("/run/fluorod").exists()) == ("success", False)


def test_frames_go_through_a_daemon_without_privileges(service):
    service.configure()
    service.do("start")
    assert service.correct() == 90
    status = Path(f"/proc/{service['MainPID']}/status").read_text()
    user = pwd.getpwnam("fluorod").pw_uid
    for line in (f"Uid:\t{user}\t", f"CapBnd:\t{0:016}", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status

    ask = "setpriv --reuid nobody --regid nogroup {} fluorod-ctl status"
    shell(ask.format("--groups fluorod"))
    assert shell(ask.format("--clear-groups"), check=False).returncode == 1


def test_another_user_gets_in_through_the_group_and_reads_the_metrics_without(service):
    service.configure("http = 127.0.0.1:8080")
    service.do("start")
    shell("useradd --system acquisition")
    become = "setpriv --reuid acquisition --regid acquisition --init-groups"
    send = f"{become} fluorod-sim --size 64x48 --frames 1 --input {service.input}"
    fetch = f"{become} python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])'"

    assert "may not use its control socket" in shell(send, check=False).stderr
    eventually(lambda: "may not use the control socket" in service.journal("4..4"))
    assert "403" in shell(f"{fetch} http://127.0.0.1:8080/", check=False).stderr
    shell(f"{fetch} http://127.0.0.1:8080/metrics")

    shell("usermod --append --groups fluorod acquisition")
    eventually(lambda: shell(f"{fetch} http://127.0.0.1:8080/", check=False).returncode == 0)
    with Receiver(service.output) as receiver:
        shell(send)
        assert receiver.receive(PATIENCE_S).pixels.shape == SHAPE


def test_a_reload_tells_its_outcome_wherever_control_listens(service):
    elsewhere = "control = /run/fluorod/elsewhere"
    service.configure(elsewhere)
    service.do("start")
    service.configure(elsewhere, "slots = 2", dark=20)
    assert service.do("reload", check=False).returncode == 1
    assert "it takes a restart to change slots" in service.journal("3..3")
    assert (service["ActiveState"], service.correct()) == ("active", 90)

    service.configure(elsewhere, dark=20)
    service.do("reload")
    assert "reloaded; changed: dark" in service.journal("6..6")
    assert (service["NRestarts"], service.correct()) == ("0", 80)


def test_a_wrong_key_is_not_tried_again_but_a_missing_file_is(service):
    service.configure("colour = red")
    assert service.do("start", check=False).returncode == 1
    assert (service["ActiveState"], service["ExecMainStatus"]) == ("failed", "2")

    service.configure("mask = late.npy")
    assert service.do("start", check=False).returncode == 1
    np.save(ETC / "late.npy", np.zeros(SHAPE, np.uint8))
    eventually(lambda: service["ActiveState"] == "active")


def test_after_kill_9_it_comes_back_with_its_calibration(service):
    service.configure()
    service.do("start")
    service.control.load("gain", np.full(SHAPE, 2, np.float32))
    service.control.request("sets", action="save", name="kept")
    os.kill(int(service["MainPID"]), signal.SIGKILL)
    eventually(lambda: (service["NRestarts"], service["ActiveState"]) == ("1", "active"))
    assert service.correct() == 180
    service.control.unload("all")


def test_the_watchdog_spares_a_stalled_reader_and_ends_a_hang(service):
    service.configure("stuck-ms = 500")
    service.edit("WatchdogSec=5")
    service.do("start")
    with Sender(service.input) as sender:
        for number in range(20):
            sender.send(np.full(SHAPE, 100, np.uint16), number)
        time.sleep(12)
        assert "which has no reader" in service["StatusText"]
        assert "which has no reader" in service.journal("4..4")
        with Receiver(service.output) as receiver:
            assert [receiver.receive(PATIENCE_S).header["frame"] for _ in range(20)] == [*range(20)]
        assert service["NRestarts"] == "0"

        pump, libc = service.threads()["fl-pump"], ctypes.CDLL(None)
        for request in (PTRACE_SEIZE, PTRACE_INTERRUPT):
            assert libc.ptrace(request, pump, None, None) == 0
        sender.send(np.full(SHAPE, 100, np.uint16), 20)
        while os.WIFSTOPPED(os.waitpid(pump, WAIT_FOR_THREADS)[1]):
            pass
    eventually(lambda: (service["NRestarts"], service["ActiveState"]) == ("1", "active"))
    assert "Watchdog timeout" in service.journal()
    assert service.correct() == 90


def test_the_sandbox_leaves_room_for_every_feature(service):
    ring, recordings = "/run/fluorod/ring", Path("/var/lib/fluorod/recordings")
    features = [f"ring = {ring}", f"record-dir = {recordings}", "http = 127.0.0.1:8080"]
    service.configure(*features, "realtime = 10", "cpus = 1")
    service.do("start")
    pump = service.threads()["fl-pump"]
    assert (os.sched_getscheduler(pump), os.sched_getaffinity(pump)) == (os.SCHED_FIFO, {1})

    service.control.record_start("one")
    with Receiver(service.output):
        assert service.correct(f"ring://{ring}") == 90
        assert service.control.record_stop(PATIENCE_S)["frames"] == 1
    assert (recordings / "one.h5").exists()
    assert b"fluorod_" in urllib.request.urlopen("http://127.0.0.1:8080/metrics").read()


@pytest.mark.parametrize(
    ("key", "drop_in"),
    [
        ("record-dir = /srv/frames", ["ReadWritePaths=/srv/frames"]),
        ("mask = /home/mask.npy", ["ProtectHome=read-only"]),
        (
            "http = 127.0.0.1:80",
            [
                f"{each}=CAP_NET_BIND_SERVICE"
                for each in ("CapabilityBoundingSet", "AmbientCapabilities")
            ],
        ),
    ],
)
def test_what_the_sandbox_forbids_a_drop_in_allows(service, key, drop_in):
    shell("install -d -o fluorod /srv/frames")
    np.save("/home/mask.npy", np.zeros(SHAPE, np.uint8))
    service.configure(key)
    assert service.do("start", check=False).returncode == 1
    service.do("stop")
    service.edit(*drop_in)
    service.do("start")


def test_stopping_one_service_leaves_the_others_alone(make):
    services = plain, left, right = make(), make("left", 6000), make("right", 6010)
    for dark, each in enumerate(services):
        each.configure(dark=dark)
        each.do("start")
    assert [each.correct() for each in services] == [100, 99, 98]
    left.control.request("sets", action="save", name="own")
    assert Path("/var/lib/fluorod@left/sets/own.npz").exists()

    plain.do("stop")
    left.do("stop")
    right.configure(dark=50)
    right.do("reload")
    assert right.correct() == 50
    assert "offset" in shell("fluorod-ctl --instance right chain").stdout


def test_an_upgrade_interrupts_nothing_and_a_purge_keeps_the_calibration(make):
    services = plain, left = make(), make("left", 6000)
    for each in services:
        each.configure()
        each.do("enable --now")
    left.control.request("sets", action="save", name="precious")
    before = [each["MainPID"] for each in services], plain.file.read_text()

    shell("dpkg-deb --raw-extract fluorod_*.deb next")
    shell("sed -i 's/^Version: .*/&+next/' next/DEBIAN/control && dpkg-deb -Znone --build next")
    assert "systemctl restart fluorod.service fluorod@left" in shell("dpkg -i next.deb").stdout
    assert ([each["MainPID"] for each in services], plain.file.read_text()) == before
    assert plain["UnitFileState"] == "enabled"
    plain.do("reload")
    plain.do("restart")
    assert [each.correct() for each in services] == [90, 90]

    shell("dpkg --purge fluorod")
    assert [each["ActiveState"] for each in services] == ["inactive"] * 2
    assert not plain.file.exists()
    assert shell("find /etc/systemd /var/cache /run -maxdepth 3 -name 'fluorod*'").stdout == ""
    assert Path("/var/lib/fluorod@left/sets/precious.npz").exists()
