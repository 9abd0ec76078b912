"""Memory, threads and signals, as the kernel sees them."""

import os
import re
import resource
import signal
import time
from pathlib import Path

import pytest
import zmq

from e2e.rig import meanwhile, number_of, numbered, receive_numbers, run, send_numbered
from fluorod import Receiver, Sender
from harness import wait_until
from harness.daemon import PATIENCE_S

MIB = 1 << 20


def proc(daemon, name):
    return Path(f"/proc/{daemon.process.pid}/{name}")


def skip_if_sanitized(daemon):
    if "san.so" in proc(daemon, "maps").read_text():
        pytest.skip("a sanitizer has its own allocator, which hoards")


def memory(daemon):
    return daemon.control.status()["memory"]


def threads(daemon):
    """Their ids by their names; of several with one name, any."""
    tasks = proc(daemon, "task").iterdir()
    return {(task / "comm").read_text().strip(): int(task.name) for task in tasks}


@pytest.mark.gpu
@pytest.mark.parametrize("way", ["sockets", "ring"])
def test_memory_stays_flat_and_within_the_logged_budget(start, way):
    daemon = start(outputs=["ipc,pub"], ring=True, chain="median | regulate | recursive")
    skip_if_sanitized(daemon)
    source = daemon.ring if way == "ring" else f"{daemon.inputs[0]},queue=8"

    def memory_after(frames):
        flags = ("--size", "16x16", "--rate", 0, "--frames", frames, "--input", source)
        sent = run("fluorod-sim", *flags, "--control", daemon.control.address)
        assert sent.returncode == 0, sent.stderr
        daemon.control.drain()
        return memory(daemon)

    memory_after(1)
    wait_until(lambda: not (daemon.control.status()["kernels"] or {}).get("compiling"))
    # The first run fills the timeline. Even one item lost a frame would take 10 MB in the second.
    warm, later = memory_after(6000), memory_after(10000)
    assert daemon.counts()["processed"] == 16001
    assert later["resident_bytes"] - warm["resident_bytes"] < MIB
    # A slot takes a few pages more when it first gets a longer batch.
    assert later["device_bytes"] - warm["device_bytes"] < MIB
    logged = re.search(r"memory budget: (\d+) MiB", daemon.log())
    assert later["resident_bytes"] <= int(logged[1]) * MIB


def test_a_sender_that_is_held_back_fills_no_more_than_the_budget(start, plain_socket):
    daemon = start("--queue-bytes", "16M", inputs=["tcp"])
    skip_if_sanitized(daemon)
    logged = int(re.search(r"memory budget: (\d+) MiB", daemon.log())[1]) * MIB
    push = plain_socket(zmq.PUSH, daemon.inputs[0], sndhwm=1)
    pixels, sent = numbered(1, (2048, 2048)), 0
    while push.poll(500, zmq.POLLOUT) or not daemon.counts()["in_flight"]:
        assert sent * pixels.nbytes < logged
        push.send_json({"dtype": "uint16", "shape": pixels.shape}, zmq.SNDMORE)
        push.send(pixels, copy=False)
        sent += 1
    assert memory(daemon)["resident_bytes"] <= logged
    with Receiver(daemon.outputs) as receiver:
        assert all(receiver.receive(PATIENCE_S).header["seq"] == seq for seq in range(sent))


def hold_back(daemon, push, pixels, count):
    """Sends while nobody reads, and returns the resident size once that has stopped growing."""
    for number in range(count):
        push.send_json({"dtype": "uint16", "shape": pixels.shape, "frame": number}, zmq.SNDMORE)
        push.send(pixels, copy=False)
    wait_until(daemon.counts, lambda counts: counts["in_flight"] > 2)
    sizes = []

    def resident_bytes():
        time.sleep(0.1)
        sizes.append(memory(daemon)["resident_bytes"] // MIB)
        return sizes[-4:]

    return wait_until(resident_bytes, lambda last: last.count(last[0]) == 4)[0] * MIB


def test_frames_larger_than_expected_are_queued_by_their_bytes(start, plain_socket):
    daemon = start(inputs=["tcp"], chain="crop roi=0,0,4,4")
    skip_if_sanitized(daemon)
    pixels, before = numbered(1, (5000, 4000)), memory(daemon)["resident_bytes"]
    resident = hold_back(daemon, plain_socket(zmq.PUSH, daemon.inputs[0]), pixels, 40)
    assert resident - before < 10 * pixels.nbytes
    assert resident <= memory(daemon)["budget_bytes"]
    assert f"for frames of {pixels.nbytes} bytes" in daemon.log()
    with Receiver(daemon.outputs) as receiver:
        assert [receiver.receive(PATIENCE_S).header["frame"] for _ in range(40)] == [*range(40)]


def test_a_frame_for_which_libzmq_has_no_memory_is_reported(start, plain_socket):
    daemon = start(inputs=["tcp"])
    skip_if_sanitized(daemon)
    mapped = int(proc(daemon, "statm").read_text().split()[0]) * os.sysconf("SC_PAGESIZE")
    resource.prlimit(daemon.process.pid, resource.RLIMIT_AS, (mapped + 32 * MIB,) * 2)
    push = plain_socket(zmq.PUSH, daemon.inputs[0])
    push.send_json({"dtype": "uint8", "shape": [8192, 8192]}, zmq.SNDMORE)
    push.send(bytes(64 * MIB))
    assert "no memory" in wait_until(lambda: daemon.control.status()["last_error"])


def test_frames_of_32_mib_reuse_their_pages(connect):
    """By default glibc maps such a block afresh each time, which halves the rate."""
    rig = connect(inputs=["tcp"], chain="crop roi=0,0,4,4")
    skip_if_sanitized(rig.daemon)
    huge_pages = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    if huge_pages.exists() and "[always]" in huge_pages.read_text():
        pytest.skip("huge pages hide the faults")
    pixels = numbered(1, (4096, 4096))

    def faults_for_a_frame():
        def faults():
            return int(proc(rig.daemon, "stat").read_text().rpartition(")")[2].split()[7])

        before = faults()
        rig.through(pixels)
        return faults() - before

    pages = pixels.nbytes // os.sysconf("SC_PAGESIZE")
    assert min(faults_for_a_frame() for _ in range(10)) < pages / 10


def test_cpus_confines_every_thread(connect):
    cpu = max(os.sched_getaffinity(0))
    rig = connect("--cpus", cpu, "--threads", 2, outputs=["ipc,push"])
    rig.through(numbered(1))
    own = {name: number for name, number in threads(rig.daemon).items() if name != "fluorod"}
    assert {"fl-input", "fl-pump", "fl-egress", "ZMQbg/IO/1"} <= own.keys()
    for name, number in own.items():
        assert os.sched_getaffinity(number) == {cpu}, name


def test_realtime_raises_the_frame_path_and_not_control(connect):
    check = run("fluorod", "--check", "--backend", "cpu", "--realtime", 1)
    if check.returncode:
        assert "CAP_SYS_NICE" in check.stderr
        pytest.skip("this process may not use SCHED_FIFO")
    rig = connect("--realtime", 1)
    assert number_of(rig.through(numbered(1), 1)) == 1
    named = threads(rig.daemon)
    for name in ("fl-input", "fl-pump", "fl-egress"):
        assert os.sched_getscheduler(named[name]) == os.SCHED_FIFO, name
    assert os.sched_getscheduler(rig.daemon.process.pid) == os.SCHED_OTHER


@pytest.mark.gpu
def test_being_stopped_and_continued_loses_nothing(connect):
    """That interrupts the waits of all threads, whichever signals they block."""
    rig = connect(inputs=["tcp"], outputs=["tcp,push"])
    with meanwhile(send_numbered, rig.sender, range(300), (64, 64)):
        for first in range(0, 300, 10):
            rig.daemon.process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, rig.daemon.process.pid, os.WSTOPPED)
            rig.daemon.process.send_signal(signal.SIGCONT)
            assert receive_numbers(rig.receiver, 10) == list(range(first, first + 10))
    rig.daemon.await_counts(received=300, processed=300)


def test_a_stalled_viewer_does_not_hold_up_the_exit(start, plain_socket):
    daemon = start(outputs=["tcp,pub,queue=2"])
    plain_socket(zmq.SUB, daemon.outputs[0], subscribe=b"", rcvhwm=1)
    wait_until(lambda: daemon.control.status()["outputs"][0]["readers"])
    with Sender(daemon.inputs) as sender:
        send_numbered(sender, range(40), (1024, 1024))
    daemon.await_counts(processed=40)
    daemon.stop()


def test_the_budget_counts_the_preview(start):
    plain, with_page = (
        int(re.search(r"\((\d+) pinned", start(*flags).log())[1])
        for flags in ((), ("--http", "127.0.0.1:0"))
    )
    assert with_page - plain in (3, 4)  # two images of 640 x 640 floats are 3.1 MiB
