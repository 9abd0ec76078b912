"""The HTTP server's commands, guards and limits."""

import contextlib
import http.client
import json
import select
import socket
import time

import pytest
import zmq

from e2e.rig import Rig, meanwhile, numbered, run, start_daemon
from e2e.web import HTTP, Web
from fluorod import ControlError, Receiver, Sender
from harness.daemon import PATIENCE_S, wait_until

CHANGE = json.dumps({"command": "chain", "chain": "flip"})


@pytest.fixture(scope="module")
def web():
    with start_daemon(*HTTP, "--http-control", "--http-name", "panel.example") as daemon:
        yield Web(daemon)


def is_closed(connection):
    with contextlib.suppress(ConnectionError):
        return bool(select.select([connection], [], [], 0)[0]) and not connection.recv(4096)
    return True


def test_commands_are_those_of_the_control_socket(web):
    assert web.json("/api/stages") == web.daemon.control.stages()
    assert web.command("chain", chain="gaussian sigma=1")["ok"]
    assert web.json("/api/status")["chain"] == "gaussian sigma=1"
    changed = web.command("set", values=["gaussian.sigma=2"])
    assert changed["chain"] == web.json("/api/status")["chain"] == "gaussian sigma=2"

    with pytest.raises(ControlError) as refusal:
        web.daemon.control.set({"gaussian.sigma": -1})
    assert web.command("set", values=["gaussian.sigma=-1"])["error"] in str(refusal.value)


@pytest.mark.parametrize(
    "body",
    ["", "{", "[]", '{"command": "page"}', '{"command": "sets"}']
    + [json.dumps({"command": "sets", "action": it, "name": "a"}) for it in ("delete", "export")],
)
def test_other_commands_are_not_offered(web, body):
    assert web.ask("/api/command", body, Authorization=f"Bearer {web.token}").status == 400


def test_a_change_needs_the_token_our_host_and_our_origin(web):
    right = {"Authorization": f"Bearer {web.token}", "Origin": f"http://{web.host}"}
    generation = web.daemon.control.status()["generation"]
    for wrong, words in [
        ({"Authorization": ""}, b"token"),
        ({"Authorization": f"Bearer {web.token[:-1]}x"}, b"token"),
        ({"Authorization": f"Bearer {web.token}0"}, b"token"),
        ({"Origin": "null"}, b"own page"),
        ({"Origin": "http://127.0.0.1:1"}, b"own page"),
        ({"Origin": f"http://{web.host}.other.example"}, b"own page"),
        ({"Host": "other.example", "Origin": "http://other.example"}, b"--http-name"),
    ]:
        reply = web.ask("/api/command", CHANGE, **right | wrong)
        assert reply.status == 403
        assert words in reply.body
    assert web.json("/api/command", body=CHANGE, **right)["generation"] == generation + 1
    assert web.json("/api/access", **right) == {"access": "control"}
    assert web.json("/api/access") == {"access": "needs_token"}


def test_only_the_control_socket_tells_the_token(web):
    shown = run("fluorod-ctl", "--control", web.daemon.control.address, "page").stdout
    assert shown == f"http://{web.host}/#token={web.token}\n"
    assert web.token not in web.daemon.log() + str(web.json("/api/status"))


def test_looking_needs_a_name_of_ours(web):
    for host in ("localhost:80", "[::1]:8", "PANEL.example", socket.gethostname(), "127.0.0.2"):
        assert web.ask("/api/status", Host=host).status == 200
    for host in ("", "other.example", "localhost.other.example", "127.0.0.1.example", "[::1"):
        assert web.ask("/api/status", Host=host).status == 403


def test_without_the_flag_nothing_can_be_changed(start):
    web = Web(start(*HTTP))
    assert web.token is None
    assert web.json("/api/access") == {"access": "read_only"}
    reply = web.ask("/api/command", CHANGE, Authorization="Bearer ")
    assert (reply.status, web.daemon.control.status()["chain"]) == (403, "")
    assert b"--http-control" in reply.body


def test_wrong_paths_and_methods_are_named(web):
    missing = web.ask("/<b>%0d%0a")
    assert (missing.status, missing.body) == (404, b"there is nothing at /<b>??\n")
    assert missing.headers["Content-Type"].startswith("text/plain")
    assert web.ask("/api/command").status == web.ask("/api/status", "{}").status == 405
    assert web.ask("/api/status", method="HEAD").status == 200


@pytest.mark.parametrize(
    ("head", "status"),
    [
        (b"GET /" + b"a" * 33000, b"414"),
        (b"GET /api/status HTTP/1.1\r\nCookie: " + b"a" * 33000, b"431"),
        (
            b"POST /api/command HTTP/1.1\r\nHost: localhost\r\nContent-Length: 131073\r\n\r\n",
            b"413",
        ),
    ],
    ids=["path", "header", "body"],
)
def test_an_over_long_request_is_refused_before_its_end(web, head, status):
    with web.connect() as connection:
        connection.sendall(head)
        assert connection.recv(4096).split()[1] == status


def test_an_over_long_body_in_chunks_is_cut_off(web):
    chunks = iter([b" " * 65536] * 3 + [CHANGE.encode()])
    with pytest.raises(ConnectionError):
        web.ask("/api/command", chunks, Authorization=f"Bearer {web.token}")


def test_slow_and_surplus_connections_are_closed_and_hold_nothing_up(connect, stack):
    rig = connect(*HTTP)
    web = Web(rig.daemon)
    began = time.monotonic()
    slow = [stack.enter_context(web.connect()) for _ in range(64)]
    surplus = stack.enter_context(web.connect())
    with contextlib.suppress(ConnectionError):
        surplus.sendall(b"GET /api/status HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert not surplus.recv(4096) or time.monotonic() - began > 5

    for connection in slow[::2]:
        connection.sendall(b"GET /api/status HTTP/1.1\r\nHost: localhost\r\nTrickle: ")
    while slow := [each for each in slow if not is_closed(each)]:
        assert time.monotonic() - began < PATIENCE_S
        assert rig.through(numbered(1)).pixels.all()
        assert rig.control.status()["ok"]
        for connection in slow:
            with contextlib.suppress(ConnectionError):
                connection.sendall(b"a")
        time.sleep(0.2)
    assert time.monotonic() - began > 5
    assert web.json("/api/status")["ok"]


def test_connections_from_all_addresses_together_are_limited(start, stack):
    web = Web(start(*HTTP))

    def is_served(number):
        source = (f"127.0.0.{1 + number % 4}", 0)
        connection = stack.enter_context(socket.create_connection(web.place, PATIENCE_S, source))
        with contextlib.suppress(ConnectionError):
            connection.sendall(b"GET /api/access HTTP/1.1\r\nHost: localhost\r\n\r\n")
            return bool(connection.recv(4096))
        return False

    began = time.monotonic()
    assert all(map(is_served, range(192)))
    assert not is_served(192) or time.monotonic() - began > 5


def test_the_command_that_would_be_the_33rd_to_wait_is_refused(start, plain_socket):
    web = Web(start(*HTTP, "--http-control"))
    with Sender(web.daemon.inputs) as sender:
        sender.send(numbered(1))  # which has no reader, so no drain ends
    web.daemon.await_counts(in_flight=1)
    control = plain_socket(zmq.DEALER, web.daemon.control.address)

    def leave_waiting(count):
        for request in [{"command": "drain", "timeout_ms": 99000}] * count + [
            {"command": "status"}
        ]:
            control.send_multipart([b"", json.dumps(request).encode()])
        assert "frames" in json.loads(control.recv_multipart()[1])

    leave_waiting(31)
    assert web.command("chain", chain="flip")["ok"]
    leave_waiting(1)
    assert "too many requests are waiting" in web.command("chain", chain="rotate")["error"]
    assert web.daemon.control.chain("")["ok"]
    with Receiver(web.daemon.outputs) as receiver:
        receiver.receive(PATIENCE_S)
    wait_until(lambda: web.command("chain", chain="flip")["ok"])


def test_too_many_requests_are_refused_for_a_second(start, stack):
    web = Web(start(*HTTP))
    connections = [http.client.HTTPConnection(*web.place, timeout=PATIENCE_S) for _ in range(50)]

    def burst():
        for connection in connections:
            connection.request("GET", "/api/access")
        replies = [connection.getresponse() for connection in connections]
        return {reply.status: reply.read() for reply in replies}

    for connection in connections:
        stack.callback(connection.close)
    assert b"400 requests a second" in wait_until(burst, lambda seen: 429 in seen)[429]
    wait_until(lambda: web.ask("/api/access").status == 200)


def test_a_calibration_is_answered_when_it_ends(start):
    web = Web(start(*HTTP, "--http-control"))
    with Rig(web.daemon) as rig:
        with meanwhile(lambda: web.command("calibrate", reference="dark", frames=2)) as reply:
            wait_until(lambda: rig.control.status()["calibrating"])
            while not reply.done():
                rig.through(numbered(100))
        assert reply.result()["calibration"]["dark"] == {"frames": 2, "mean": 100}


def test_the_daemon_stops_while_a_request_waits(start, stack):
    web = Web(start(*HTTP, "--http-control"))
    connection = stack.enter_context(contextlib.closing(http.client.HTTPConnection(*web.place)))
    body = json.dumps({"command": "calibrate", "reference": "dark"})
    connection.request("POST", "/api/command", body, {"Authorization": f"Bearer {web.token}"})
    wait_until(lambda: web.daemon.control.status()["calibrating"])
    web.daemon.stop()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--http", "8080"), "expected HOST:PORT"),
        (("--http", "127.0.0.1:65536"), "expected HOST:PORT"),
        (("--http", "http://127.0.0.1:80"), "expected HOST:PORT"),
        (("--http-control",), "need --http"),
        ((*HTTP, "--http-name", "panel:80"), "without a port"),
    ],
)
def test_wrong_flags_are_named(flags, words):
    done = run("fluorod", "--check", *flags)
    assert done.returncode == 2
    assert words in done.stderr


def test_a_port_that_is_taken_stops_the_start(web):
    with pytest.raises(RuntimeError, match=r"--http: cannot listen.*in use"):
        start_daemon("--http", web.host)
