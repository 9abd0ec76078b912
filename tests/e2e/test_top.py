"""`fluorod-ctl top` and `trace`, on a terminal and off it."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios

import pytest

from e2e.rig import Rig, receive_numbers, run, send_numbered, start_daemon
from harness import find_program
from harness.daemon import PATIENCE_S, wait_until

GIVEN_BACK = "\033[?7h\033[?25h\033[?1049l"


def ctl(daemon, *arguments):
    return run("fluorod-ctl", "--control", daemon.control.address, *arguments)


class Terminal:
    def __init__(self, address):
        self.outside, self.inside = pty.openpty()
        self.modes = termios.tcgetattr(self.inside)
        self.bytes = b""
        self.set_size(100, 40)
        self.process = subprocess.Popen(
            [find_program("fluorod-ctl"), "--control", address, "top", "--interval", "0.1"],
            stdin=self.inside,
            stdout=self.inside,
            stderr=self.inside,
            env=os.environ | {"TERM": "xterm"},
            process_group=0,
        )

    def set_size(self, columns, rows):
        fcntl.ioctl(self.inside, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def text(self):
        while select.select([self.outside], [], [], 0)[0]:
            self.bytes += os.read(self.outside, 1 << 16)
        return self.bytes.decode(errors="replace")

    def screen(self):
        """The lines of the last picture that is surely whole."""
        pictures = self.text().split("\033[H")[1:-1] or [""]
        return re.sub(r"\033\[[?\d]*\w|\r", "", pictures[-1]).rstrip("\n").split("\n")

    def await_line(self, pattern):
        return wait_until(self.screen, lambda lines: any(re.match(pattern, s) for s in lines))

    def is_as_found(self):
        last = re.findall(r"\033\[\?1049[hl]", self.text())[-1]
        return GIVEN_BACK.endswith(last) and termios.tcgetattr(self.inside) == self.modes

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.inside)
        os.close(self.outside)


@pytest.fixture
def top(stack):
    return lambda address: stack.enter_context(contextlib.closing(Terminal(address)))


@pytest.fixture(scope="module")
def used():
    """A daemon that has had frames 100 to 111, but for one."""
    with start_daemon("--mode", "frames", chain="median size=5") as daemon, Rig(daemon) as rig:
        send_numbered(rig.sender, [n for n in range(100, 112) if n != 105], (300, 300))
        receive_numbers(rig.receiver, 11)
        daemon.await_counts(processed=11)
        yield daemon


def test_off_a_terminal_it_prints_plain_text_and_ends(used):
    done = ctl(used, "top")
    assert (done.returncode, done.stderr) == (0, "")
    assert "\033" not in done.stdout
    assert max(map(len, done.stdout.splitlines())) == 80
    assert "slots     [....] 0 in flight, 11 processed of 11 received\n" in done.stdout
    assert "lost      0 dropped, 0 rejected, 1 missing\n" in done.stdout
    p50 = used.control.timing()["latency_us"]["p50"]
    assert re.search(rf"(?m)^p50 .* {p50:.1f}$", done.stdout)
    for row in ("upload", "compute", "download"):
        assert re.search(rf"(?m)^{row} +[.\d]*0\.*$", done.stdout)

    assert ctl(used, "top", "--count", 3, "--interval", 0.1).stdout.count("\nchain ") == 3
    assert json.loads(ctl(used, "--json", "top").stdout).keys() == {
        "ok",
        "status",
        "timing",
        "trace",
    }


@pytest.mark.parametrize(
    "flags", [("--interval", 0), ("--interval", "1s"), ("--count", 0), ("--count", 2, "--json")]
)
def test_bad_flags_are_refused(used, flags):
    done = ctl(used, "top", *flags)
    assert done.returncode == 2
    assert flags[0] in done.stderr


def test_without_a_daemon_it_fails_before_it_takes_the_terminal(top, tmp_path):
    terminal = top(f"ipc://{tmp_path}/none")
    assert terminal.process.wait(PATIENCE_S) == 1
    assert terminal.text().startswith("fluorod-ctl: ")


@pytest.mark.parametrize("how", ["q", signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_it_leaves_the_terminal_as_it_found_it(used, top, how):
    terminal = top(used.control.address)
    terminal.await_line("timeline")
    assert not terminal.is_as_found()
    if how == "q":
        os.write(terminal.outside, b"q")
    else:
        terminal.process.send_signal(how)
    wait_until(lambda: terminal.text() and terminal.process.poll() is not None)
    assert terminal.process.returncode == 0
    assert terminal.is_as_found()
    assert "11 processed" in terminal.text().split(GIVEN_BACK)[1]


def test_it_gives_the_terminal_back_while_it_is_suspended(used, top):
    terminal = top(used.control.address)
    terminal.await_line("timeline")
    terminal.process.send_signal(signal.SIGTSTP)
    assert os.WIFSTOPPED(os.waitpid(terminal.process.pid, os.WUNTRACED)[1])
    assert terminal.is_as_found()
    terminal.process.send_signal(signal.SIGCONT)
    wait_until(lambda: not terminal.is_as_found())


def test_it_fits_any_size(used, top):
    terminal = top(used.control.address)
    for columns, rows in [(120, 50), (33, 7), (1, 1), (7, 3), (11, 90), (200, 30)]:
        terminal.set_size(columns, rows)
        terminal.process.send_signal(signal.SIGWINCH)
        lines = wait_until(terminal.screen, lambda lines, n=columns: max(map(len, lines)) == n)
        assert len(lines) <= rows


def test_it_flags_losses_and_a_stall_and_outlives_a_daemon(connect, top):
    rig = connect()
    terminal = top(rig.control.address)
    terminal.await_line("IDLE")
    send_numbered(rig.sender, [0, 1, 2, 9])
    receive_numbers(rig.receiver, 4)
    wait_until(terminal.text, lambda text: "LOSING    0 dropped, 0 rejected, 6 missing" in text)
    terminal.await_line("STALLED")
    terminal.await_line("rate +0.0 frames/s")

    rig.daemon.stop()
    assert not any("frames/s" in line for line in terminal.await_line("GONE"))
    successor = subprocess.Popen([*rig.daemon.process.args, "--chain", "flip"])
    try:
        terminal.await_line("chain +flip")
    finally:
        successor.terminate()
        successor.wait()


def test_a_trace_file_has_every_span_on_its_track(used, tmp_path):
    done = ctl(used, "--json", "trace", tmp_path / "trace.json")
    frames = json.loads(done.stdout)["frames"]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    slices = [event for event in events if event["ph"] == "X"]

    rows = ("receive", "upload", "compute", "download", "send")
    assert len(frames) == 11
    assert sorted(
        (names[e["tid"]], e["name"], e["ts"], round(e["ts"] + e["dur"], 3)) for e in slices
    ) == sorted((row, f"frame {f['frame']}", *f[row][0]) for f in frames for row in rows)
    assert "traced 3 frames over" in ctl(used, "trace", tmp_path / "few", "--frames", 3).stdout


def test_a_trace_that_cannot_be_made_says_why(used, start, tmp_path):
    assert "no frame has come" in ctl(start(), "trace", tmp_path / "empty").stderr
    assert "absent" in ctl(used, "trace", tmp_path / "absent/trace").stderr
    assert ctl(used, "trace", tmp_path / "large", "--frames", 5000).returncode == 2
    assert list(tmp_path.iterdir()) == []
