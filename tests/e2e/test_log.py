"""A log whose reader stalls."""

import contextlib
import fcntl
import os
import pty
import re
import socket
import subprocess
import termios
import types

import pytest

from e2e.rig import BACKEND, number_of, numbered
from fluorod import Control, Receiver, Sender
from harness import find_program
from harness.daemon import PATIENCE_S


def fill(fd):
    """Through another opening of a pipe, so that the daemon's keeps its flags."""
    with open(f"/proc/self/fd/{fd}", "wb", buffering=0) as stream:
        os.set_blocking(stream.fileno(), False)
        while stream.write(b"\n"):
            pass


def pipe(blocking=True):
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(writer, blocking)
    return reader, writer, lambda: fill(writer)


def journal():
    reader, writer = (end.detach() for end in socket.socketpair())

    def stall():
        with socket.socket(fileno=os.dup(writer)) as end, contextlib.suppress(BlockingIOError):
            while end.send(b"\n", socket.MSG_DONTWAIT):
                pass

    return reader, writer, stall


def terminal():
    """As after Ctrl-S."""
    reader, writer = pty.openpty()
    return reader, writer, lambda: termios.tcflow(writer, termios.TCOOFF)


@pytest.fixture
def stalled(stack, tmp_path_factory):
    """Starts a daemon, and stalls its log once it is ready."""

    def started(reader, writer, stall):
        folder = tmp_path_factory.mktemp("log")
        places = {name: f"ipc://{folder}/{name}" for name in ("control", "input", "output")}
        places["output"] += ",push"
        flags = [f"--{name}={place}" for name, place in places.items()]
        flags += [f"--backend={BACKEND}", "--chain=", f"--state-dir={folder}"]
        log = stack.enter_context(open(reader))  # noqa: SIM115
        process = subprocess.Popen([find_program("fluorod"), *flags], stderr=writer)
        stack.enter_context(process)
        stack.callback(process.kill)
        assert any("ready;" in line for line in log)
        stall()
        os.close(writer)
        control = Control(places.pop("control"), timeout=PATIENCE_S)
        return types.SimpleNamespace(process=process, log=log, control=control, **places)

    return started


@pytest.mark.parametrize("stream", [pipe, journal, terminal])
def test_a_stalled_log_holds_up_neither_control_nor_frames_nor_the_exit(stalled, stream):
    daemon = stalled(*stream())
    for _ in range(10):
        daemon.control.chain("")
    with Sender(daemon.input) as sender, Receiver(daemon.output) as receiver:
        sender.send(numbered(1), 1)
        assert number_of(receiver.receive(PATIENCE_S)) == 1
    daemon.process.terminate()
    assert daemon.process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("blocking", [True, False])
def test_a_reader_that_goes_on_gets_the_queued_lines_and_a_count_of_the_rest(stalled, blocking):
    daemon = stalled(*pipe(blocking))
    for width in range(1, 201):
        daemon.control.chain(f"crop roi=0,0,{width},1")
    widths = []
    while not (count := re.search(r"(\d+) lines are missing here", line := next(daemon.log))):
        widths += map(int, re.findall(r"roi=0,0,(\d+)", line))
    assert widths == list(range(1, 201 - int(count[1])))

    daemon.process.terminate()
    assert "SIGTERM: draining" in daemon.log.read()
