"""Which users of the host are admitted where a socket has no permissions of its own."""

import contextlib
import ctypes
import os
import pwd
import signal
import socket
import stat
import struct
import subprocess
import sys

import pytest

from e2e.rig import numbered, receive_numbers, send_numbered
from e2e.web import HTTP, Web
from fluorod import Receiver, Sender
from harness.daemon import PATIENCE_S, private_endpoint, wait_until

NOBODY = pwd.getpwnam("nobody")
# It changes its user after the imports, since that one may be unable to read the packages.
AS_NOBODY = f"""
import encodings.idna, os, sys, numpy, zmq, zmq.utils.monitor, fluorod
os.setgroups([]), os.setgid({NOBODY.pw_gid}), os.setuid({NOBODY.pw_uid})
"""
GREETING = (b"\xff" + bytes(8) + b"\x7f\3\0NULL").ljust(64, b"\0")

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture
def as_nobody(stack):
    """Starts Python code."""

    def started(code):
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-c", AS_NOBODY + code]
        process = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    return started


@pytest.fixture
def umask():
    before = os.umask(0o022)
    yield os.umask
    os.umask(before)


@contextlib.contextmanager
def files_of_nobody():
    """This thread's new sockets are that user's, and it has just that user's rights to files."""
    libc = ctypes.CDLL(None)
    libc.setfsgid(NOBODY.pw_gid), libc.setfsuid(NOBODY.pw_uid)
    try:
        yield
    finally:
        libc.setfsuid(0), libc.setfsgid(0)


def socket_of_nobody(family=socket.AF_INET):
    with files_of_nobody():
        peer = socket.socket(family)
    peer.settimeout(PATIENCE_S)
    return peer


def port_of(endpoint):
    return int(endpoint.split(",")[0].rpartition(":")[2])


def admits_nobody(endpoint, host="127.0.0.1"):
    with socket_of_nobody(socket.AF_INET6 if ":" in host else socket.AF_INET) as peer:
        peer.connect((host, port_of(endpoint)))
        with contextlib.suppress(ConnectionError):
            peer.sendall(GREETING)
        with peer.makefile("rb") as reply:
            return {b"READY": True, b"ERROR": False}[reply.read(72)[67:]]


def status_for_nobody(web, path):
    with socket_of_nobody() as peer:
        peer.connect(web.place)
        peer.sendall(f"GET {path} HTTP/1.0\r\nHost: {web.host}\r\n\r\n".encode())
        with peer.makefile("rb") as reply:
            return int(reply.readline().split()[1])


@needs_root
def test_another_user_is_refused_on_every_socket_and_both_sides_say_why(start, as_nobody):
    control, regulation = private_endpoint("tcp", None), private_endpoint("tcp", None)
    abstract = f"ipc://@fluorod-{os.getpid()}"
    daemon = start(
        *("--regulation", regulation),
        inputs=["tcp", abstract],
        outputs=["tcp,push", "tcp,pub"],
        control=(control, control),
    )
    stranger = as_nobody(f"""
def send(endpoint):
    with fluorod.Sender(endpoint) as sender:
        sender.send(numpy.ones((4, 6), "uint16"))
for attempt in (
    lambda: fluorod.Control({control!r}).status(),
    lambda: fluorod.Regulation({regulation!r}).receive({PATIENCE_S}),
    *(lambda each=each: send(each) for each in {daemon.inputs}),
    *(lambda each=each: fluorod.Receiver(each).receive({PATIENCE_S}) for each in {daemon.outputs}),
):
    try:
        attempt()
    except (PermissionError, fluorod.ControlError, fluorod.DeliveryError) as error:
        print(error, file=sys.stderr)
""")
    told = stranger.communicate(timeout=2 * PATIENCE_S)[1]
    assert told.count("this user may not use its control socket") == 6, told
    reason = f"its user (uid {NOBODY.pw_uid}) may not use the control socket"
    wait_until(daemon.log, lambda log: log.count(reason) >= 6)

    with Sender(daemon.inputs[1]) as sender, Receiver(daemon.outputs[0]) as receiver:
        send_numbered(sender, [1, 2])
        assert receive_numbers(receiver, 2) == [1, 2]
    assert daemon.counts()["received"] == 2


@needs_root
def test_a_plain_sender_gets_in_with_its_frames_once_it_is_allowed(start, as_nobody):
    daemon = start(inputs=["tcp"], outputs=["ipc"])
    as_nobody(f"""
socket = zmq.Context().socket(zmq.PUSH)
socket.connect({daemon.inputs[0]!r})
socket.send_multipart([b'{{"dtype": "uint8", "shape": [1, 1]}}', b"1"])
socket.poll(None)
""")
    wait_until(daemon.control.status, lambda s: sum(d["refused"] for d in s["access"]) >= 5)
    daemon.folder.chmod(0o711)
    (daemon.folder / "control").chmod(0o666)
    daemon.await_counts(received=1)


@needs_root
def test_frames_that_a_stranger_has_left_behind_a_closed_socket_are_not_taken(start):
    """The kernel may list such a socket as root's."""
    daemon = start(inputs=["tcp"], outputs=["ipc"])
    ready = b"\4\x1a\5READY\x0bSocket-Type\0\0\0\4PUSH"
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
    with socket_of_nobody() as peer:
        peer.connect(("127.0.0.1", port_of(daemon.inputs[0])))
        peer.sendall(GREETING + ready + b"\0\2{}")
    daemon.process.send_signal(signal.SIGCONT)
    with Sender(daemon.inputs, control=daemon.control) as sender:
        send_numbered(sender, [1])
    assert daemon.counts()["received"] == 1


@needs_root
@pytest.mark.parametrize("address", ["tcp", f"ipc://@fluorod-{os.getpid()}"], ids=["tcp", "ipc"])
def test_the_daemon_does_not_connect_to_another_users_socket(start, as_nobody, address):
    endpoint = private_endpoint(f"{address},connect", None)
    daemon = start(inputs=[endpoint], outputs=["ipc"])
    as_nobody(f"""
socket = zmq.Context().socket(zmq.PUSH)
socket.bind({endpoint.split(",")[0]!r})
socket.send_multipart([b'{{"dtype": "uint8", "shape": [1, 1]}}', b"1"])
socket.poll(None)
""")
    wait_until(daemon.log, lambda log: "may not use the control socket" in log)
    assert daemon.counts()["received"] == 0

    daemon.folder.chmod(0o711)
    (daemon.folder / "control").chmod(0o666)
    daemon.await_counts(received=1)


def acl(user=None, group=None, own_group=0, mask=7, others=0):
    """With entries for `nobody` and for that user's group."""
    entries = [(1, 7, 0), (2, user, NOBODY.pw_uid), (4, own_group, 0), (8, group, NOBODY.pw_gid)]
    entries += [(0x10, mask, 0), (0x20, others, 0)]
    packed = (struct.pack("<HHI", *entry) for entry in entries if entry[1] is not None)
    return struct.pack("<I", 2) + b"".join(packed)


@needs_root
def test_exactly_those_whom_the_kernel_lets_use_control_are_admitted(start, rng):
    daemon = start(*HTTP, inputs=["tcp"])
    web, control = Web(daemon), daemon.folder / "control"
    try:
        os.setxattr(control, "system.posix_acl_access", acl())
    except OSError:
        pytest.skip("this file system has no ACLs")

    def kernel_admits():
        with socket.socket(socket.AF_UNIX) as peer, files_of_nobody():
            return peer.connect_ex(str(control)) == 0

    def bits():
        return int(rng.choice([0, 1, 2, 3, 7]))

    verdicts = []
    for _ in range(150):
        for path in daemon.folder, control:
            owner = NOBODY.pw_uid if rng.random() < 0.2 else 1
            os.chown(path, owner, int(rng.choice([1, NOBODY.pw_gid])))
            os.removexattr(path, "system.posix_acl_access") if os.listxattr(path) else None
            path.chmod(bits() << 6 | bits() << 3 | bits())
            if rng.random() < 0.4:
                named = [bits() if rng.random() < 0.5 else None for _ in range(2)]
                os.setxattr(path, "system.posix_acl_access", acl(*named, bits(), bits(), bits()))
        verdicts.append(kernel_admits())
        assert admits_nobody(daemon.inputs[0]) == verdicts[-1]
        assert status_for_nobody(web, "/api/access") == (200 if verdicts[-1] else 403)
    assert 20 < sum(verdicts) < 130


@needs_root
@pytest.mark.parametrize(("mask", "admitted"), [(0o022, False), (0o007, True), (0, True)])
def test_without_a_socket_file_the_umask_decides_on_the_daemons_group(start, umask, mask, admitted):
    umask(mask)
    control = private_endpoint("tcp", None)
    assert not admits_nobody(start(control=(control, control)).control.address)
    control = private_endpoint("tcp", None)
    os.setegid(NOBODY.pw_gid)
    try:
        os.setregid(NOBODY.pw_gid, -1)
        start(control=(control, control))
    finally:
        os.setregid(0, 0)
    assert admits_nobody(control) == admitted


@needs_root
@pytest.mark.parametrize(
    ("bound", "host"),
    [
        ("localhost", "127.0.0.1"),
        ("127.3.2.1", "127.3.2.1"),
        ("127.0.0.1", "::ffff:127.0.0.1"),
        ("[::1]", "::1"),
    ],
)
def test_loopback_by_any_address_is_closed_until_allow_from_opens_it(start, bound, host):
    if ":" in host and not os.path.exists("/proc/net/tcp6"):
        pytest.skip("this host has no IPv6")
    closed, opened = (private_endpoint("tcp", None).replace("127.0.0.1", bound) for _ in range(2))
    daemon = start(inputs=[closed, f"{opened},allow-from=127.0.0.0/8,allow-from=::1"])
    assert (admits_nobody(closed, host), admits_nobody(opened, host)) == (False, True)
    wait_until(daemon.log, lambda log: "may not use the control socket" in log)


@needs_root
def test_another_user_reads_the_metrics_but_not_the_page(start):
    web = Web(start(*HTTP))
    for path in "/", "/api/status", "/api/trace", "/api/preview?after=0":
        assert status_for_nobody(web, path) == 403
    for path in "/metrics", "/healthz":
        assert status_for_nobody(web, path) == 200


@pytest.mark.parametrize("mask", [0, 0o022])
def test_nothing_that_the_daemon_makes_is_open_to_everyone(connect, tmp_path, umask, mask):
    umask(mask)
    rig = connect("--record-dir", tmp_path / "recordings", state_dir=tmp_path, ring=True)
    rig.control.load("dark", numbered(1))
    rig.control.save_set("kept")
    rig.control.record_start("scan")
    rig.through(numbered(2))
    rig.control.record_stop(PATIENCE_S)
    made = [*tmp_path.rglob("*"), *(p for p in rig.daemon.folder.iterdir() if p.name != "log")]
    assert {"current.npz", "kept.npz", "scan.h5", "control", "ring"} <= {p.name for p in made}
    assert [path for path in made if path.stat().st_mode & stat.S_IRWXO] == []
