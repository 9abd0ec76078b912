"""What `fluorod --describe` says is what the daemon does, for every command and figure."""

import json
import re

import pytest
import zmq

from e2e.rig import numbered, run
from e2e.web import HTTP, Web


@pytest.fixture(scope="module")
def described():
    return json.loads(run("fluorod", "--describe").stdout)


def wrong_values(member):
    """Of another type, and just out of range."""
    yield {}
    if "min" in member:
        yield member["min"] - 1
        yield member["max"] + 1
    if member["type"] == "integer":
        yield member.get("min", 0) + 0.5
    if member["type"] == "choice":
        yield "none of them"
    if member["required"]:
        yield None


def some_value(member):
    values = {"text": "a", "list": ["a"], "boolean": False, "choice": member.get("choices", [0])[0]}
    return values.get(member["type"], member.get("min", 0))


def test_every_member_is_checked(rig, plain_socket, described):
    requester = plain_socket(zmq.REQ, rig.control.address)
    cases = [
        (command, member["name"], value)
        for command in described["commands"]
        for member in command["members"]
        for value in wrong_values(member)
    ]
    assert len(cases) > 50
    for command, name, value in cases:
        needed = {each["name"]: some_value(each) for each in command["members"] if each["required"]}
        requester.send_json({"command": command["name"], **needed, name: value})
        reply = requester.recv_json()
        assert (reply["ok"], reply.get("usage")) == (False, True)
        assert re.match(f'"{name}" is .*, expected', reply["error"])


def test_the_page_may_call_only_what_is_described(start, described):
    web = Web(start(*HTTP, "--http-control"))
    token = {"Authorization": f"Bearer {web.token}"}
    for command in described["commands"]:
        name = command["name"]
        assert web.ask(f"/api/{name}").status == (200 if command["http_get"] else 404)
        assert not (command["http_get"] and command["waits"])
        posted = web.ask("/api/command", json.dumps({"command": name, "action": "use"}), **token)
        assert posted.status == (200 if command["http_post"] else 400)


def test_the_status_and_the_metrics_are_those_described(connect, described):
    rig = connect(*HTTP)
    rig.through(numbered(1))
    status = rig.control.status()
    groups = {}
    for figure in described["figures"]:
        groups.setdefault(figure["group"], set()).add(figure["key"])

    assert set(status) - {"ok"} == groups.pop(None)
    found = {group: status[group] for group in groups if status[group]}
    assert {"frames", "inputs", "calibration", "set"} <= set(found)
    for group, value in found.items():
        assert set(value[0] if isinstance(value, list) else value) == groups[group]

    text = Web(rig.daemon).ask("/metrics").body.decode()
    declared = re.findall(r"^# TYPE (\S+) (\S+)$", text, re.MULTILINE)
    assert declared == [(metric["name"], metric["type"]) for metric in described["metrics"]]


def test_every_key_that_the_daemon_writes_is_described(start, plain_socket, described):
    daemon = start(chain="tap name=t", outputs=["ipc,push,tap=t,compression=lz4"])
    sender = plain_socket(zmq.PUSH, daemon.inputs[0])
    reader = plain_socket(zmq.PULL, daemon.outputs[0].split(",")[0])
    header = {"dtype": "uint16", "shape": [4, 6], "frame": 0, "invalid": "ones", "beam": True}
    sender.send_multipart([json.dumps(header).encode(), numbered(1).tobytes()])
    sender.send_multipart([json.dumps(header | {"frame": 2}).encode(), numbered(1).tobytes()])
    sender.send_json({"event": "end"})
    written = {key for _ in range(3) for key in json.loads(reader.recv_multipart()[0])}
    assert written > {"tap", "compression", "invalid", "timing", "results", "missing"}
    assert written <= {key["name"] for key in described["header_keys"]}


def test_every_dialect_is_in_the_help_and_can_be_named(described):
    shown = run("fluorod", "--help").stdout
    assert len(described["dialects"]) >= 8
    for dialect in described["dialects"]:
        assert re.search(rf"(?m)^  {dialect['name']} +{re.escape(dialect['summary'])}$", shown)
        for flag, is_spoken in ("--input", True), ("--output", dialect["output"]):
            # --version comes after the flags are read, and opens nothing.
            done = run("fluorod", flag, f"ipc://a,format={dialect['name']}", "--version")
            assert done.returncode == (0 if is_spoken else 2)
