"""Requests on the control socket, the wrong ones above all."""

import json
import struct

import pytest
import zmq

from e2e.rig import BACKEND, numbered, run
from fluorod import ControlError


def request(**members):
    return json.dumps(members).encode()


def load(reference="dark", **members):
    return request(command="load", reference=reference, **members)


IMAGE = {"dtype": "uint16", "shape": [4, 6]}
WRONG_REQUESTS = {
    "empty": ([b""], "JSON"),
    "broken JSON": ([b'{"command": '], "JSON"),
    "binary": ([bytes(range(128, 256))], "JSON"),
    "array": ([b'["status"]'], "command"),
    "no command": ([b"{}"], "command"),
    "number as command": ([request(command=7)], "command"),
    "unknown command": ([request(command="reboot")], "reboot"),
    "number as chain": ([request(command="chain", chain=7)], "chain"),
    "huge chain": ([request(command="chain", chain="offset|" * 5000 + "offset")], "chain"),
    "text as timeout": ([request(command="drain", timeout_ms="soon")], "timeout_ms"),
    "negative timeout": ([request(command="drain", timeout_ms=-1)], "timeout_ms"),
    "text as reset": ([request(command="timing", reset="no")], "reset"),
    "unknown reference": ([load("ghost", **IMAGE), bytes(48)], "ghost"),
    "unknown unload": ([request(command="unload", reference="ghost")], "ghost"),
    "no pixels": ([load(**IMAGE)], "part"),
    "no shape": ([load(dtype="uint16"), bytes(48)], "shape"),
    "short pixels": ([load(**IMAGE), bytes(47)], "47"),
    "huge shape": ([load(dtype="uint16", shape=[2**31, 2**31]), bytes(48)], "shape"),
    "list as dark": ([load(list=True), bytes(16)], "list"),
    "cut list": ([load("defects", list=True), bytes(15)], "15"),
    "negative place": ([load("mask", list=True), struct.pack("<4i", -5, 0, 1, 1)], "-5"),
    "overflowing place": ([load("mask", list=True), struct.pack("<4i", *[2**31 - 1] * 4)], "214"),
}


@pytest.mark.parametrize(("parts", "named"), WRONG_REQUESTS.values(), ids=WRONG_REQUESTS)
def test_a_wrong_request_is_explained_and_changes_nothing(rig, plain_socket, parts, named):
    before = rig.control.status()
    requester = plain_socket(zmq.REQ, rig.control.address)
    requester.send_multipart(parts)
    reply = requester.recv_json()
    assert (reply["ok"], reply.get("usage")) == (False, True)
    assert named in reply["error"]
    after = rig.control.status()
    assert all(after[key] == before[key] for key in ("generation", "chain", "calibration"))


def test_peers_that_break_the_pattern_do_not_block_others(rig, plain_socket):
    dealer = plain_socket(zmq.DEALER, rig.control.address, rcvhwm=1)
    dealer.send(b"no envelope")
    dealer.send(b"")
    for _ in range(500):  # and never reads a reply
        dealer.send_multipart([b"", request(command="stages")])
    assert rig.control.status()["ok"]


def test_a_burst_of_requests_is_answered_to_the_last(rig, plain_socket):
    """ZeroMQ's descriptor signals only the first of them."""
    dealers = [plain_socket(zmq.DEALER, rig.control.address) for _ in range(10)]
    for dealer in dealers * 10:
        dealer.send_multipart([b"", request(command="chain")])
    assert all(json.loads(dealer.recv_multipart()[1])["ok"] for dealer in dealers * 10)


def test_status_is_served_while_a_drain_waits(start, plain_socket):
    daemon = start()
    push = plain_socket(zmq.PUSH, daemon.inputs[0])
    push.send_multipart([request(**IMAGE), bytes(48)])
    daemon.await_counts(in_flight=1)
    requester = plain_socket(zmq.REQ, daemon.control.address)
    requester.send(request(command="drain", timeout_ms=30000))
    assert not requester.poll(50)
    assert daemon.counts()["in_flight"] == 1

    assert plain_socket(zmq.PULL, daemon.outputs[0]).recv_json()["seq"] == 0
    assert requester.recv_json() == {"ok": True, "processed": 1}


def test_a_new_daemons_status(start):
    status = start(chain=None).control.status()
    expected = {
        "backend": BACKEND,
        "mode": "auto",
        "slots": 4,
        "overload": "block",
        "last_error": None,
        "last_series": None,
        "calibrating": None,
        "ring": None,
        "calibration": dict.fromkeys(("shape", "dark", "flat", "gain", "defects", "mask"))
        | {"flats": [], "lag": None, "noise_model": None, "noise_spectrum": None},
        "set": {"name": None, "modified": False, "age_s": None, "ages_s": {}},
    }
    assert {key: status[key] for key in expected} == expected
    stages = [part.split()[0] for part in status["chain"].split("|")]
    assert stages == ["offset", "gain", "defect", "regulate"]
    assert set(status["frames"].values()) == {0}


def test_the_ranges_that_stages_lists_are_those_enforced(rig):
    def is_out_of_range(stage, option, value):
        """A stage may also be refused for want of another option, or of another stage."""
        try:
            rig.control.chain(f"{stage} {option}={value}")
        except ControlError as refusal:
            return f"{option} is '{value}', expected" in str(refusal)
        return False

    ranged = [
        (stage["name"], option)
        for stage in rig.control.stages()["stages"]
        for option in stage["options"]
        if "max" in option and option["type"] in ("integer", "number")
    ]
    assert ranged
    wrong = [
        f"{name} {option['name']}={value}"
        for name, option in ranged
        for limit, direction in ((option["min"], -1), (option["max"], 1))
        for value in (limit, limit + direction * (abs(limit) + 1))
        if is_out_of_range(name, option["name"], value) != (value != limit)
    ]
    assert wrong == []


def test_each_change_raises_the_generation(rig):
    replies = [
        rig.control.chain("offset"),
        rig.control.load("dark", numbered(1)),
        rig.control.load("defects", numbered(1)),
        rig.control.load_list("mask", [(0, 0), (1, 1)]),
    ]
    calibration = rig.control.status()["calibration"]
    assert calibration["defects"] == {"pixels": 24}
    assert calibration["mask"] == {"pixels": None, "rectangles": 2}
    generations = [reply["generation"] for reply in (*replies, rig.control.unload("all"))]
    assert generations == sorted(set(generations))


def test_a_reference_that_the_stream_does_not_fit_brings_a_warning(connect, tmp_path):
    rig = connect()
    rig.through(numbered(1))
    (tmp_path / "list.txt").write_text("3 400")
    done = run(
        "fluorod-ctl", "--control", rig.control.address, "load", "defects", tmp_path / "list.txt"
    )
    assert done.returncode == 0
    assert "will be rejected: the frame is 6 x 4" in done.stderr
    rig.control.unload("all")
    assert "warnings" not in rig.control.load("dark", numbered(1))
    assert "7 x 5" in rig.control.load("dark", numbered(1, (5, 7)))["warnings"][0]
    assert "warnings" not in rig.control.chain("offset")
