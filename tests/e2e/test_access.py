"""Who is admitted, what the refused are told, and what a second daemon may do."""

import contextlib
import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import types

import numpy as np
import pytest
import zmq
import zmq.auth

from e2e.rig import BACKEND, Rig, number_of, numbered, receive_numbers, run, send_numbered
from e2e.web import Web
from fluorod import Control, ControlError, DeliveryError, Receiver, Regulation, Sender
from harness import find_program, launch
from harness.daemon import PATIENCE_S, private_endpoint, wait_until
from harness.library import LibraryReceiver

FRAME = [json.dumps({"dtype": "uint16", "shape": [4, 6], "frame": 7}).encode(), numbered(7)]
SMALL = ("--size", "32x32", "--frames", 3)


@pytest.fixture
def keys(tmp_path_factory):
    """The daemon, alice who is allowed, and bob who is not. Bob's key is made by pyzmq."""
    folder = tmp_path_factory.mktemp("k")
    for name in "daemon", "alice":
        assert run("fluorod-ctl", "keygen", folder / name).returncode == 0
    zmq.auth.create_certificates(folder, "bob")
    (folder / "ok").mkdir()
    shutil.copy(folder / "alice.key", folder / "ok")

    def of(name, daemon="daemon"):
        return f",key={folder}/{name}.key_secret,daemon-key={folder}/{daemon}.key"

    def for_pyzmq(name):
        public, secret = zmq.auth.load_certificate(folder / f"{name}.key_secret")
        server, _ = zmq.auth.load_certificate(folder / "daemon.key")
        return {"curve_publickey": public, "curve_secretkey": secret, "curve_serverkey": server}

    flags, allow = ("--key", folder / "daemon.key_secret"), f",allow-keys={folder}/ok"
    return types.SimpleNamespace(folder=folder, flags=flags, allow=allow, of=of, plain=for_pyzmq)


@pytest.fixture
def remote(start, keys):
    """A daemon whose control wants a key. Returns it, and the bare address."""
    address = private_endpoint("tcp", None)
    control = address + keys.allow, address + keys.of("alice")
    return lambda **options: (start(*keys.flags, control=control, **options), address)


def bare(endpoint):
    """As a client would write it who does not know how it is guarded."""
    return re.sub(r",allow-[^,]*", "", endpoint)


def refused(daemon):
    return sum(access["refused"] for access in daemon.control.status()["access"])


def await_log(daemon, pattern):
    wait_until(daemon.log, lambda log: re.search(pattern, log))


def check(*flags, **options):
    return run("fluorod", "--check", "--backend", "cpu", *flags, **options)


def test_keygen_makes_a_pair_that_pyzmq_reads_and_keeps_the_secret(tmp_path):
    done = run("fluorod-ctl", "--json", "keygen", tmp_path / "a.key", umask=0)
    public, secret = zmq.auth.load_certificate(tmp_path / "a.key_secret")
    assert zmq.auth.load_certificate(tmp_path / "a.key") == (public, None)
    assert zmq.curve_public(secret) == public == json.loads(done.stdout)["public_key"].encode()
    assert (tmp_path / "a.key_secret").stat().st_mode & 0o777 == 0o600
    assert secret.decode() not in done.stdout + done.stderr


@pytest.mark.parametrize("name", ["a.key", "a.key_secret"])
def test_keygen_overwrites_nothing_and_leaves_no_half(tmp_path, name):
    (tmp_path / name).write_text("precious")
    done = run("fluorod-ctl", "keygen", tmp_path / "a")
    assert (done.returncode, f"{name} exists" in done.stderr) == (1, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "precious"}


@pytest.mark.parametrize(
    "host",
    [
        "*",
        "0.0.0.0",
        "[::]",
        "0",
        "eth0",
        "gpu1",
        "192.0.2.1",
        "127.0.0.1.example",
        "[::2]",
        "localhost.example",
        "127.0.0.1;0.0.0.0",
        "[::ffff:192.0.2.1]",
        "128.0.0.1",
    ],
)
def test_control_off_loopback_needs_keys_or_consent(keys, host):
    address = f"tcp://{host}:5550"
    for unguarded in address, f"{address},allow-from=192.0.2.0/24":
        done = check("--control", unguarded)
        assert done.returncode == 2
        assert re.search("not on loopback.*allow-keys=.*--insecure", done.stderr)
    done = check("--control", address, "--insecure")
    assert (done.returncode, "whoever reaches it" in done.stderr) == (0, True)
    done = check("--control", address + keys.allow, *keys.flags)
    assert (done.returncode, "warning" in done.stderr) == (0, False)


@pytest.mark.parametrize(
    "address",
    [*(f"tcp://{host}:1" for host in ("127.8.0.1", "[::1]", "localhost", "lo")), "ipc://@c"],
)
def test_control_within_the_host_is_warned_of_only_if_it_is_opened_to_every_user(address):
    done = check("--control", address)
    assert (done.returncode, "warning" in done.stderr) == (0, False)
    if address.startswith("tcp"):
        done = check("--control", f"{address},allow-from=127.0.0.1")
        assert (done.returncode, "every user of this host" in done.stderr) == (0, True)


def test_the_pages_token_stays_on_loopback_without_consent():
    done = check("--http", "0.0.0.0:8080", "--http-control")
    assert (done.returncode, "--insecure" in done.stderr) == (2, True)
    assert check("--http", "0.0.0.0:8080", "--http-control", "--insecure").returncode == 0
    assert check("--http", "[::1]:8080", "--http-control").returncode == 0
    assert check("--http", "0.0.0.0:8080").returncode == 0


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--input tcp://*:1,allow-keys=ok", 2, "needs the daemon's own --key"),
        ("--key daemon.key_secret", 2, "guards nothing"),
        ("--output tcp://*:1,key=a,daemon-key=b", 2, "are for clients"),
        ("--control tcp://127.0.0.1:1,connect", 2, "unknown option 'connect'"),
        ("--key daemon.key --input tcp://*:1,allow-keys=ok", 1, "has no secret key"),
        ("--key absent --input tcp://*:1,allow-keys=ok", 1, "absent: No such file"),
        ("--key daemon.key_secret --input tcp://*:1,allow-keys=absent", 1, "absent: No such file"),
        ("--key daemon.key_secret --input tcp://*:1,allow-keys=empty", 1, "empty has no key"),
        ("--key daemon.key_secret --input tcp://*:1,allow-keys=bob.key_secret", 1, "has a secret"),
        ("--key cut --input tcp://*:1,allow-keys=ok", 1, "cut: line 5: the key is damaged"),
        ("--key bob.key_secret --input tcp://*:1,allow-keys=ok", 0, "open to every user"),
    ],
)
def test_check_names_what_is_wrong_with_keys_and_shows_no_secret(keys, flags, status, cause):
    (keys.folder / "empty").mkdir()
    (keys.folder / "cut").write_text((keys.folder / "alice.key_secret").read_text()[:-3])
    (keys.folder / "bob.key_secret").chmod(0o644)
    done = check(*flags.split(), cwd=keys.folder)
    assert (done.returncode, cause in done.stderr) == (status, True), done.stderr
    for name in "daemon", "alice", "bob":
        assert keys.plain(name)["curve_secretkey"][:20].decode() not in done.stderr


def test_the_keys_of_a_configuration_file_are_found_beside_it(keys):
    (keys.folder / "conf").write_text("key = daemon.key_secret\ncontrol = tcp://*:1,allow-keys=ok")
    assert check("--config", keys.folder / "conf", cwd="/").returncode == 0


def test_certificates_may_be_joined_and_saved_by_any_editor(start, keys):
    alice, bob = ((keys.folder / f"{name}.key").read_text() for name in ("alice", "bob"))
    gone = "".join(f"# {line}\n" for line in (keys.folder / "daemon.key").read_text().splitlines())
    text = "\ufeff" + alice.replace("\n", "\r\n") + gone + "\ufeff" + bob.replace(" ", "\xa0")
    (keys.folder / "list").write_bytes(text.rstrip().encode())
    daemon = start(*keys.flags, outputs=[f"tcp,allow-keys={keys.folder}/list"])
    assert daemon.control.status()["access"][0]["keys"] == 2
    with Receiver(daemon.outputs[0] + keys.of("bob")):
        wait_until(lambda: daemon.control.status()["outputs"][0]["readers"])


def test_control_takes_an_allowed_key_from_every_client(remote, keys, plain_socket):
    daemon, address = remote()
    assert run("fluorod-ctl", "--control", daemon.control.address, "chain", "flip").returncode == 0
    plain = plain_socket(zmq.REQ, address, **keys.plain("alice"))
    plain.send_json({"command": "status"})
    status = plain.recv_json()
    assert status["chain"].startswith("flip")
    access = {"endpoint": address + keys.allow, "keys": 1, "networks": 0, "refused": 0}
    assert status["access"] == [access]
    assert keys.plain("daemon")["curve_secretkey"].decode() not in daemon.log() + str(status)


def test_an_interrupted_calibration_is_given_up_under_the_same_key(remote):
    daemon, _ = remote()
    command = [find_program("fluorod-ctl"), "--control", daemon.control.address]
    with launch([*command, "calibrate", "dark"], stderr=subprocess.PIPE) as program:
        wait_until(lambda: daemon.control.status()["calibrating"])
        program.send_signal(signal.SIGINT)
        try:
            assert "given up after 0 of" in program.communicate(timeout=PATIENCE_S)[1]
        finally:
            program.kill()
    assert refused(daemon) == 0


REFUSALS = [
    (("bob",), "not in its allow-keys", '127.0.0.1 on tcp.*: its key ".{40}" is not in allow-keys'),
    (("alice", "bob"), "daemon-key= is not its key", "a wrong key for this daemon"),
    (None, "key=FILE,daemon-key=FILE", "no key"),
]


@pytest.mark.parametrize(("who", "told", "logged"), REFUSALS)
def test_control_refuses_the_rest_and_both_sides_say_why(remote, keys, who, told, logged):
    daemon, address = remote()
    address += keys.of(*who) if who else ""
    done = run("fluorod-ctl", "--control", address, "chain", "flip")
    assert (done.returncode, told in done.stderr) == (1, True), done.stderr
    with pytest.raises(ControlError, match=told):
        Control(address).chain("flip")
    with (
        pytest.raises(DeliveryError, match=f"cannot be proven.*{told}"),
        Sender(daemon.inputs, control=address) as sender,
    ):
        send_numbered(sender, [1])
    done = run("fluorod-sim", *SMALL, "--input", daemon.inputs[0], "--control", address)
    assert (done.returncode, told in done.stderr) == (1, True), done.stderr

    await_log(daemon, f"refused .*{logged}")
    wait_until(lambda: refused(daemon) >= 4)
    assert daemon.control.chain()["chain"] == ""
    with Receiver(daemon.outputs):
        daemon.control.drain()


def test_a_reload_adds_and_withdraws_keys_and_a_bad_list_changes_nothing(
    remote, keys, plain_socket
):
    daemon, address = remote()
    shutil.copy(keys.folder / "bob.key", keys.folder / "ok")
    (keys.folder / "ok/broken.key").write_text("curve\n    public-key = short\n")
    with pytest.raises(ControlError, match=r"nothing has changed.*broken\.key: line 2"):
        daemon.control.reload()
    with pytest.raises(ControlError, match="refused us"):
        Control(address + keys.of("bob")).status()

    (keys.folder / "ok/broken.key").unlink()
    assert daemon.control.reload()["changed"] == ["allow-keys"]
    assert daemon.control.reload()["changed"] == []
    bob = plain_socket(zmq.REQ, address, **keys.plain("bob"))
    bob.send_json({"command": "status"})
    assert bob.recv_json()["ok"]

    (keys.folder / "ok/bob.key").unlink()
    daemon.control.reload()
    bob.send_json({"command": "status"})
    assert bob.recv_json() == {"ok": False, "error": "this key is no longer in allow-keys"}


@pytest.mark.parametrize(
    ("source", "destination"),
    [
        ("tcp", "tcp,push"),
        ("ipc", "ipc,push"),
        ("tcp,rep", "tcp,req"),
        ("tcp,sub", "tcp,pub"),
        ("tcp,connect", "tcp,push,connect"),
    ],
)
def test_frames_pass_sockets_of_every_kind_with_a_key(remote, keys, source, destination):
    daemon, _ = remote(inputs=[source + keys.allow], outputs=[destination + keys.allow])
    with Receiver(daemon.outputs[0] + keys.of("alice")) as receiver:
        wait_until(lambda: daemon.control.status()["outputs"][0]["readers"])
        with Sender(daemon.inputs[0] + keys.of("alice"), control=daemon.control) as sender:
            send_numbered(sender, [1])
            assert receive_numbers(receiver, 1) == [1]
            sender.end()
        assert list(receiver.series(PATIENCE_S)) == []

        flags = ("--input", daemon.inputs[0] + keys.of("alice"))
        done = run("fluorod-sim", *SMALL, *flags, "--control", daemon.control.address)
        assert done.returncode == 0, done.stderr
        assert len(list(receiver.series(PATIENCE_S))) == 3
    assert refused(daemon) == 0


@pytest.mark.parametrize("kind", ["tcp", "ipc", "tcp,rep", "tcp,sub", "tcp,connect", "tcp,share"])
@pytest.mark.parametrize("proven", [False, True])
def test_a_refused_sender_never_takes_its_frames_for_delivered(start, keys, kind, proven):
    daemon = start(*keys.flags, inputs=[kind + keys.allow])
    endpoint = daemon.inputs[0] + keys.of("bob")
    with (
        pytest.raises((PermissionError, DeliveryError), match="not in its allow-keys"),
        Sender(endpoint, control=daemon.control if proven else None, timeout=None) as sender,
    ):
        send_numbered(sender, [1])
    proof = ("--control", daemon.control.address) if proven else ()
    done = run("fluorod-sim", *SMALL, "--input", endpoint, *proof)
    assert (done.returncode, "not in its allow-keys" in done.stderr) == (1, True), done.stderr

    status = wait_until(daemon.control.status, lambda status: status["access"][0]["refused"] >= 2)
    assert status["frames"]["received"] == 0
    assert (status["inputs"][0]["peers"], status["inputs"][0]["disconnects"]) == (0, 0)


@pytest.mark.parametrize(("who", "told", "logged"), REFUSALS)
def test_a_refusal_that_comes_while_the_sender_closes_is_not_missed(start, keys, who, told, logged):
    daemon = start(*keys.flags, inputs=["tcp" + keys.allow])
    endpoint = bare(daemon.inputs[0]) + (keys.of(*who) if who else "")
    daemon.process.send_signal(signal.SIGSTOP)
    sender = Sender(endpoint, timeout=3)
    send_numbered(sender, [1])
    with (
        subprocess.Popen(["sh", "-c", f"sleep 0.2; kill -CONT {daemon.process.pid}"]),
        pytest.raises(DeliveryError, match=told),
    ):
        sender.close()
    await_log(daemon, f"refused .*{logged}")


def test_a_client_is_told_of_keys_that_it_lacks_or_need_not_have(start, keys):
    daemon = start(*keys.flags, inputs=["tcp"], outputs=["tcp" + keys.allow])
    with pytest.raises(PermissionError, match="admits only keys: add key="):
        Receiver(daemon.outputs)
    with pytest.raises(FileNotFoundError, match="nobody"):
        Receiver(daemon.outputs[0] + keys.of("nobody"))
    with (
        pytest.raises((PermissionError, DeliveryError), match="takes no keys"),
        Sender(daemon.inputs[0] + keys.of("alice")) as sender,
    ):
        send_numbered(sender, [1])
    for endpoint, told in (
        (daemon.inputs[0] + keys.of("alice"), "takes no keys"),
        (daemon.inputs[0] + keys.of("nobody"), "nobody.key_secret: No such file"),
        (daemon.inputs[0] + keys.allow, "admits only keys: add key="),
    ):
        done = run("fluorod-sim", *SMALL, "--input", endpoint)
        assert (done.returncode, told in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize("kind", ["tcp,push", "tcp,pub", "tcp,push,connect"])
def test_a_refused_reader_is_told_and_takes_nothing_from_the_rightful_one(start, keys, kind):
    daemon = start(*keys.flags, outputs=[kind + keys.allow])
    # A pub output keeps nothing for a later reader, who would get the frame only if it is slow.
    waiting = [1] if "push" in kind else []
    with Sender(daemon.inputs) as sender:
        send_numbered(sender, waiting)
        with (
            pytest.raises(PermissionError, match="not in its allow-keys"),
            Receiver(daemon.outputs[0] + keys.of("bob")) as receiver,
        ):
            receiver.receive(PATIENCE_S)
        assert daemon.control.status()["outputs"][0]["readers"] == 0

        with Receiver(daemon.outputs[0] + keys.of("alice")) as receiver:
            wait_until(lambda: daemon.control.status()["outputs"][0]["readers"])
            send_numbered(sender, [2])
            assert receive_numbers(receiver, len(waiting) + 1) == [*waiting, 2]


@pytest.mark.parametrize("kind", ["tcp", "tcp,push,connect"])
def test_regulation_is_guarded_too(start, keys, kind):
    endpoint = private_endpoint(kind + keys.allow, None)
    daemon = start(*keys.flags, "--regulation", endpoint, outputs=["ipc"], chain="regulate")
    with pytest.raises(PermissionError), Regulation(endpoint + keys.of("bob")) as requests:
        requests.receive(PATIENCE_S)
    with Regulation(endpoint + keys.of("alice")) as requests, Sender(daemon.inputs) as sender:
        wait_until(lambda: daemon.control.status()["regulation"]["readers"])
        send_numbered(sender, [5])
        assert requests.receive(PATIENCE_S)["frame"] == 5

    flags = ("--input", daemon.inputs[0], "--regulation", endpoint + keys.of("bob"))
    done = run("fluorod-sim", "--size", "32x32", "--frames", 20, *flags)
    assert (done.returncode, "not in its allow-keys" in done.stderr) == (1, True), done.stderr


def test_the_librarys_receiver_is_refused_or_admitted_like_pythons(start, keys):
    daemon = start(*keys.flags, outputs=["tcp,push" + keys.allow])
    with Sender(daemon.inputs) as sender:
        send_numbered(sender, [1])
    for who, told, _ in REFUSALS[:2]:
        endpoint = daemon.outputs[0] + keys.of(*who)
        with pytest.raises(PermissionError, match=told), LibraryReceiver([endpoint]) as receiver:
            receiver.receive(PATIENCE_S, ends=True)
    with LibraryReceiver([daemon.outputs[0] + keys.of("alice")]) as receiver:
        assert number_of(receiver.receive(PATIENCE_S, ends=True)) == 1


def test_a_guarded_input_that_connects_does_so_again_and_loses_nothing(start, keys):
    daemon = start(*keys.flags, inputs=["tcp,connect" + keys.allow])
    for first in 0, 10, 20:
        with Sender(daemon.inputs[0] + keys.of("alice")) as sender:
            send_numbered(sender, range(first, first + 10))
        with Receiver(daemon.outputs) as receiver:
            assert receive_numbers(receiver, 10) == list(range(first, first + 10))
        wait_until(lambda: daemon.control.status()["outputs"][0]["readers"] == 0)
    assert daemon.control.status()["last_error"] is None


def test_only_listed_addresses_are_admitted_and_refusals_are_counted(start, plain_socket):
    options = ",allow-from=127.0.0.2,allow-from=127.1.0.0/16"
    daemon = start("--http", "127.0.0.1:0", inputs=["tcp" + options])
    place = bare(daemon.inputs[0]).removeprefix("tcp://")
    for _ in range(20):
        with (
            pytest.raises((PermissionError, DeliveryError), match="not in its allow-from"),
            Sender(daemon.inputs) as sender,
        ):
            send_numbered(sender, [1])
    with Receiver(daemon.outputs) as receiver:
        for source in "127.0.0.2", "127.1.2.3":
            plain_socket(zmq.PUSH, f"tcp://{source}:0;{place}").send_multipart(FRAME)
            assert receive_numbers(receiver, 1) == [7]

    count = refused(daemon)
    assert count >= 20  # libzmq now and then tries twice
    assert daemon.counts()["received"] == 2
    metrics = Web(daemon).ask("/metrics").body.decode()
    assert re.search(rf"fluorod_access_refused_total.* {count}\n", metrics)
    shown = run("fluorod-ctl", "--control", daemon.control.address, "status").stdout
    assert re.search(rf"guarded.*\n.* 0 +2 +{count}", shown)
    daemon.stop()
    lines = re.findall(r"refused 127\.0\.0\.1 .*allow-from(?: \(and (\d+) more)?", daemon.log())
    assert len(lines) < 10
    assert sum(1 + int(more or 0) for more in lines) == count


def test_an_allowed_key_from_another_address_is_refused(start, keys):
    daemon = start(*keys.flags, outputs=[f"tcp,allow-from=192.0.2.0/24{keys.allow}"])
    with pytest.raises(PermissionError), Receiver(daemon.outputs[0] + keys.of("alice")) as receiver:
        receiver.receive(PATIENCE_S)
    await_log(daemon, "refused 127.0.0.1 .*not in allow-from")


@pytest.mark.parametrize(("network", "admitted"), [("::1", True), ("fd00::/8", False)])
def test_addresses_of_ipv6(start, plain_socket, network, admitted):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this host has no IPv6")
    address = private_endpoint("tcp", None).replace("127.0.0.1", "[::1]")
    daemon = start("--input", f"{address},allow-from={network}", outputs=["ipc"])
    plain_socket(zmq.PUSH, address, ipv6=1).send_multipart(FRAME)
    wait_until(lambda: daemon.counts()["received"] + refused(daemon))
    assert daemon.counts()["received"] == admitted


def tcp_place(endpoint):
    return "127.0.0.1", int(endpoint.split(",")[0].rpartition(":")[2])


def read_to_end(peer):
    data = b""
    with contextlib.suppress(ConnectionError):
        while more := peer.recv(65536):
            data += more
    return data


def framed(*parts):
    """A message of ZMTP 1.0."""
    last = len(parts) - 1
    return b"".join(bytes([len(part) + 1, i < last]) + part for i, part in enumerate(parts))


OLD_MESSAGE = framed(FRAME[0], FRAME[1].tobytes())
NOT_ZMTP_3 = {
    # To ZMTP 1.0, the P announces an identity that takes up the first 81 bytes.
    "http": b"POST / HTTP/1.1\r\nHost: localhost\r\nPadding: ".ljust(77, b"x")
    + b"\r\n\r\n"
    + OLD_MESSAGE,
    "1.0": framed(b"") + OLD_MESSAGE,
    "2.0": b"\xff" + bytes(8) + b"\x7f\x01\x08" + b"\0\0" + b"\0\x02{}",
}


@pytest.mark.parametrize("protocol", NOT_ZMTP_3)
def test_only_zmtp_3_is_spoken_on_any_socket(start, stack, protocol):
    control, regulation = private_endpoint("tcp", None), private_endpoint("tcp", None)
    options = {"inputs": ["tcp"], "outputs": ["tcp,push", "tcp,pub"], "control": (control,) * 2}
    daemon = start("--regulation", regulation, **options)
    endpoints = [control, *daemon.inputs, *daemon.outputs, regulation]
    sender = stack.enter_context(Sender(daemon.inputs))
    send_numbered(sender, range(4))
    daemon.await_counts(received=4)  # libzmq does not say which of two handshakes has failed
    for endpoint in endpoints:
        with socket.create_connection(tcp_place(endpoint), PATIENCE_S) as peer:
            peer.recv(10, socket.MSG_WAITALL)
            peer.sendall(NOT_ZMTP_3[protocol])
            assert len(read_to_end(peer)) <= 2  # the rest of a greeting
        await_log(daemon, f"refused .* on {endpoint.split(',')[0]}: it does not speak ZeroMQ 4")

    with Receiver(daemon.outputs[0]) as receiver:
        assert receive_numbers(receiver, 4) == [0, 1, 2, 3]
    status = daemon.control.status()
    assert {access["endpoint"]: access["refused"] for access in status["access"]} == dict.fromkeys(
        endpoints, 1
    )
    assert status["frames"]["received"] == 4


def test_an_input_that_connects_to_a_web_server_takes_nothing_from_it(start):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE_S)
        daemon = start(inputs=[f"tcp://127.0.0.1:{server.getsockname()[1]},connect"])
        for _ in range(2):
            with server.accept()[0] as peer:
                peer.sendall(NOT_ZMTP_3["http"])
                read_to_end(peer)
    await_log(daemon, "refused .*does not speak ZeroMQ 4")
    assert daemon.counts()["received"] == 0


@pytest.mark.parametrize("kind", [Receiver, lambda endpoint: LibraryReceiver([endpoint])])
def test_a_client_that_listens_takes_nothing_from_a_web_client(start, kind):
    endpoint = private_endpoint("tcp,push,connect", None)
    with kind(endpoint) as receiver:
        with socket.create_connection(tcp_place(endpoint), PATIENCE_S) as peer:
            peer.sendall(NOT_ZMTP_3["http"])
            read_to_end(peer)
        with Sender(start(outputs=[endpoint]).inputs) as sender:
            send_numbered(sender, [1])
        assert number_of(receiver.receive(PATIENCE_S, ends=True)) == 1


def test_a_peer_is_seen_to_leave_while_idle_connections_wait(start, stack):
    daemon = start(outputs=["tcp,push"])

    def output():
        return daemon.control.status()["outputs"][0]

    with Receiver(daemon.outputs):
        wait_until(lambda: output()["readers"])
        idle = [socket.create_connection(tcp_place(daemon.outputs[0])) for _ in range(3)]
        assert all(stack.enter_context(peer).recv(10) for peer in idle)
    assert wait_until(output, lambda output: output["disconnects"])["readers"] == 0
    assert select.select(idle, [], [], 0)[0] == []


def test_a_probe_of_the_port_is_neither_a_peer_nor_a_refusal(start):
    daemon = start(inputs=["tcp"], outputs=["ipc"])
    for waits in False, True:
        with socket.create_connection(tcp_place(daemon.inputs[0]), PATIENCE_S) as probe:
            assert not waits or probe.recv(10)
            assert daemon.control.status()["inputs"][0]["peers"] == 0
    with Sender(daemon.inputs, control=daemon.control) as sender:
        send_numbered(sender, [1])
    daemon.stop()
    assert "refused" not in daemon.log()


def test_the_command_of_the_python_package_takes_keys(remote, keys, tmp_path):
    daemon, _ = remote(inputs=["tcp" + keys.allow], outputs=["ipc"])
    np.save(tmp_path / "frame.npy", numbered(3))
    command = [sys.executable, "-m", "fluorod", "send", tmp_path / "frame.npy"]
    command += ["--control", daemon.control.address, "--input"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    for name, status, told in ("bob", 1, "not in its allow-keys"), ("alice", 0, "took them all"):
        done = subprocess.run(
            [*command, daemon.inputs[0] + keys.of(name)],
            capture_output=True,
            text=True,
            env=environment,
        )
        assert (done.returncode, told in done.stdout + done.stderr) == (status, True), done.stderr
    daemon.await_counts(received=1, processed=1)


def second_daemon(folder, *flags):
    own = [f"--{name}=ipc://{folder}/{name}" for name in ("control", "input", "output")]
    return ("--backend", BACKEND, *own, *flags)


def test_a_second_daemon_on_a_state_directory_is_refused_and_touches_nothing(
    start, tmp_path_factory
):
    folder = tmp_path_factory.mktemp("second")
    state = folder / "state"
    first = start(state_dir=state)
    first.control.load("dark", numbered(1))
    first.control.save_set("kept")
    (folder / "alias").symlink_to(state)

    def contents():
        return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}

    before = contents()
    done = run("fluorod", *second_daemon(folder, "--state-dir", folder / "alias"))
    assert (done.returncode, "alias is in use by another fluorod" in done.stderr) == (1, True)
    assert check(*second_daemon(folder, "--state-dir", state)).returncode == 0
    assert contents() == before
    with Rig(first) as rig:
        assert number_of(rig.through(numbered(1), 1)) == 1

    first.stop(signal.SIGKILL, exit_status=-signal.SIGKILL)
    assert [each["name"] for each in start(state_dir=state).control.sets()] == ["kept"]


def test_a_state_directory_that_could_not_be_made_is_locked_once_it_is_written_to(start, tmp_path):
    (tmp_path / "home").write_text("in the way")
    state = tmp_path / "home/state"
    first, second = start(state_dir=state), start(state_dir=state)
    for daemon in first, second:
        daemon.control.load("dark", numbered(1))
    with pytest.raises(ControlError, match="Not a directory"):
        first.control.save_set("a")

    (tmp_path / "home").unlink()
    first.control.save_set("a")
    for change in second.control.save_set, second.control.delete_set:
        with pytest.raises(ControlError, match="in use by another fluorod"):
            change("a")


def test_a_daemon_without_a_home_runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("homeless")
    environment = {k: v for k, v in os.environ.items() if k not in ("HOME", "XDG_STATE_HOME")}
    command = [find_program("fluorod"), *second_daemon(folder)]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        ready = any("ready;" in line for line in process.stderr)
        process.terminate()
        assert (ready, process.wait(PATIENCE_S)) == (True, 0)
