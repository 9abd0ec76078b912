"""The limit on peers, and a daemon that has run out of descriptors."""

import json
import os
import re
import resource
import socket
import subprocess
from pathlib import Path

import pytest
import zmq

from e2e.rig import Rig, meanwhile, number_of, numbered, run
from e2e.web import HTTP, Web
from fluorod import Control, Receiver, Sender
from harness import find_program
from harness.daemon import PATIENCE_S, wait_until

MAX_PEERS = 256


@pytest.fixture(autouse=True)
def _many_descriptors():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.fixture
def idle(stack):
    """Opens connections that say nothing, and returns those that the daemon keeps."""

    def opened(endpoint, count):
        transport, place = endpoint.split(",")[0].split("://")
        kept = []
        for _ in range(count):
            peer = stack.enter_context(
                socket.socket(socket.AF_INET if transport == "tcp" else socket.AF_UNIX)
            )
            peer.settimeout(PATIENCE_S)
            peer.connect(("127.0.0.1", int(place.split(":")[1])) if transport == "tcp" else place)
            if peer.recv(10):
                kept.append(peer)
        return kept

    return opened


def descriptors(daemon):
    return set(map(int, os.listdir(f"/proc/{daemon.process.pid}/fd")))


def limit(daemon, count):
    """The hard limit stays, since it takes a privilege to raise that again."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (count, hard))


def refused(daemon):
    return sum(access["refused"] for access in daemon.control.status()["access"])


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
def test_a_socket_takes_256_connections_and_a_sender_beyond_waits_its_turn(start, idle, transport):
    daemon = start(inputs=[transport])
    kept = idle(daemon.inputs[0], MAX_PEERS + 20)
    assert (len(kept), refused(daemon)) == (MAX_PEERS, 20)
    wait_until(daemon.log, lambda log: "has 256 connections, and takes no more" in log)

    with Sender(daemon.inputs, timeout=PATIENCE_S) as sender, Receiver(daemon.outputs) as receiver:
        with meanwhile(sender.send, numbered(1), 1):
            wait_until(lambda: refused(daemon) > 20)
            kept[100].close()
        assert number_of(receiver.receive(PATIENCE_S)) == 1


@pytest.mark.parametrize("most", [128, 300])
def test_peers_leave_descriptors_for_control_and_a_recording(start, idle, tmp_path, most):
    daemon = start("--record-dir", tmp_path, inputs=["tcp", "ipc"], outputs=["tcp,push", "ipc"])
    with Rig(daemon, daemon.inputs[0], daemon.outputs[0]) as rig:
        rig.through(numbered(0), 0)
        limit(daemon, most)
        for endpoint in *daemon.inputs, *daemon.outputs:
            assert len(idle(endpoint, 250)) < 250
        assert most * 7 // 8 - 4 <= len(descriptors(daemon)) <= most * 7 // 8 + 4
        wait_until(daemon.log, lambda log: "near its limit on open files" in log)

        daemon.control.record_start("scan")
        assert number_of(rig.through(numbered(1), 1)) == 1
        assert daemon.control.record_stop(PATIENCE_S)["frames"] == 1


@pytest.mark.parametrize("most", [128, 4096])
def test_idle_connections_to_control_lock_nobody_out(start, idle, plain_socket, most):
    daemon = start(outputs=["ipc"])
    limit(daemon, most)
    waiting = plain_socket(zmq.REQ, daemon.control.address)
    waiting.send_json({"command": "calibrate", "reference": "dark", "frames": 4})
    wait_until(lambda: daemon.control.status()["calibrating"])
    idle(daemon.control.address, 600)
    wait_until(lambda: len(descriptors(daemon)) < min(MAX_PEERS + 100, most - 4))

    assert run("fluorod-ctl", "--control", daemon.control.address, "cancel").returncode == 0
    assert "error" in waiting.recv_json()


def test_a_program_that_leaks_control_sockets_cuts_off_no_other(start, plain_socket, stack):
    """Its sockets connect again when they are cut off, so the flood has no end."""
    daemon = start(outputs=["ipc"])
    limit(daemon, 100)
    for _ in range(120):
        plain_socket(zmq.REQ, daemon.control.address)
    wait_until(daemon.log, lambda log: "cut off to make room" in log)

    ctl = ("--control", daemon.control.address)
    command = [find_program("fluorod-ctl"), *ctl, "calibrate", "dark", "--frames", "4"]
    waiting = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    stack.callback(waiting.kill)

    def status():
        return json.loads(run("fluorod-ctl", *ctl, "--json", "status").stdout)

    before = wait_until(status, lambda status: status["calibrating"])["access"][0]["refused"]
    wait_until(status, lambda status: status["access"][0]["refused"] > before + 200)
    assert waiting.poll() is None
    wait_until(lambda: len(descriptors(daemon)) <= 96)


def test_with_no_descriptor_left_peers_are_refused_and_control_answers(start, idle):
    daemon = start(*HTTP, inputs=["ipc", "tcp"], ring=True)
    web = Web(daemon)
    # A connection to the control socket that closed later would leave a descriptor free.
    wait_until(lambda: Path("/proc/net/unix").read_text().count(f"{daemon.folder}/control\n") == 1)
    limit(daemon, min(set(range(1024)) - descriptors(daemon)))
    for endpoint in *daemon.inputs, f"tcp://{web.host}":
        assert idle(endpoint, 5) == []
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as peer:
        peer.settimeout(PATIENCE_S)
        peer.connect(str(daemon.ring_path))
        assert peer.recv(100) == b""
    for _ in range(3):
        assert Control(daemon.control.address, timeout=PATIENCE_S).status()["access"]

    limit(daemon, 1024)
    assert refused(daemon) == 16
    assert web.ask("/healthz").status == 200
    with Rig(daemon, daemon.inputs[0]) as rig:
        assert number_of(rig.through(numbered(1), 1)) == 1


def test_the_soft_limit_is_raised(start):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
    assert resource.prlimit(start().process.pid, resource.RLIMIT_NOFILE) == (hard, hard)


def test_a_start_with_too_few_descriptors_names_a_limit_that_is_enough(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    flags = [f"--{name}=ipc://{folder}/{name}" for name in ("control", "input")]
    flags += [f"--output=ipc://{folder}/{number}" for number in range(16)]
    flags += ["--backend=cpu", f"--state-dir={folder}", f"--ring={folder}/ring", *HTTP]

    def start_with(most):
        command = ["prlimit", f"--nofile={most}", find_program("fluorod"), *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            last = next(line for line in process.stderr if re.search("ready;|error:", line))
            if "ready;" in last:
                process.terminate()
            return last, process.wait(PATIENCE_S)

    for most in 16, 40, 100:
        line, status = start_with(most)
        assert (status, f"the limit on open files is {most}" in line) == (1, True)
    assert start_with(re.search(r"at least (\d+)", line)[1])[1] == 0
