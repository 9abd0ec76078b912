"""Control, against a socket that answers with what it was asked."""

import contextlib
import gc
import weakref

import numpy as np
import pytest
import zmq
from peers import answering, picture

from fluorod import Control, ControlError, _control
from fluorod._deadline import Deadline
from fluorod._endpoint import parse_control
from fluorod._sockets import Requester


def echo(request, parts):
    if request["command"] == "dance":
        return {"ok": False, "error": "there is no such command", "usage": True}
    return {"ok": True, "request": request, "data": [list(part) for part in parts], "invalid": []}


@pytest.fixture
def control(listen):
    server, address = listen(zmq.REP)
    with answering(server, echo), Control(address.removeprefix("ipc://")) as made:
        yield made


def test_commands(control):
    assert control.status()["request"] == {"command": "status"}
    assert control.stages()["request"] == {"command": "stages"}
    assert control.timing(reset=True)["request"] == {"command": "timing", "reset": True}
    assert control.chain()["request"] == {"command": "chain"}
    assert control.chain("")["request"] == {"command": "chain", "chain": ""}
    assert control.drain(1.5)["request"] == {"command": "drain", "timeout_ms": 1500}
    assert control.unload("all")["request"] == {"command": "unload", "reference": "all"}
    with pytest.raises(ControlError, match=r"^there is no such command$") as caught:
        control.request("dance")
    assert caught.value.usage


@pytest.mark.parametrize(
    ("reference", "array", "sent", "frames"),
    [
        ("gain", picture(0, dtype=">u2").T, picture(0).T, None),
        ("flat", np.array([[0.5, 2]]), np.array([[0.5, 2]], "f4"), None),
        ("dark", np.array([[[65535]], [[65534]]], "u2"), np.array([[65534.5]], "f4"), 2),
        ("defects", np.array([[0, 256, 0.1]]), np.array([[0, 1, 1]], "u1"), None),
        ("mask", np.array([[True, False]]), np.array([[1, 0]], "u1"), None),
    ],
)
def test_load(control, reference, array, sent, frames):
    reply = control.load(reference, array)
    assert reply["request"].pop("frames", None) == frames
    assert reply["request"].pop("patches", None) == frames
    form = {"dtype": sent.dtype.name, "shape": list(sent.shape)}
    assert reply["request"] == {"command": "load", "reference": reference, **form}
    assert bytes(reply["data"][0]) == sent.tobytes() + (
        array.astype("f4").tobytes() if frames else b""
    )


def test_load_list(control):
    reply = control.load_list("defects", [(3, 4), (5, 6)])
    assert reply["request"] == {"command": "load", "reference": "defects", "list": True}
    assert np.frombuffer(bytes(reply["data"][0]), "<i4").tolist() == [3, 4, 1, 1, 5, 6, 1, 1]
    with pytest.raises(ValueError, match="whole numbers"):
        control.load_list("defects", [(3.5, 4)])


def test_failed_request_reaches_no_later_daemon(listen, sockets):
    control = Control(sockets / "late", timeout=0.1)
    with pytest.raises(ControlError, match=r"no daemon listens on .*late"):
        control.unload("all")
    server, _ = listen(zmq.ROUTER, f"ipc://{sockets}/late")
    assert not server.poll(300)
    with pytest.raises(ControlError, match=r"did not answer in 0\.1 s|no daemon listens"):
        control.status()


@pytest.mark.parametrize("replies", [True, False])
def test_a_daemon_that_hangs_up(sockets, replies):
    """Its last reply is kept, however late it is read, and none is waited for in vain."""
    address = f"ipc://{sockets}/leaving"
    with contextlib.closing(Requester(parse_control(address))) as requester:
        with zmq.Context() as context, context.socket(zmq.REP) as server:
            server.bind(address)
            requester.send([b"ask"], Deadline(30))
            server.recv()
            if replies:
                server.send(b"last word")
        assert requester.monitor.poll(30_000)
        if replies:
            assert requester.receive(Deadline(30)) == [b"last word"]
        else:
            with pytest.raises(ConnectionError, match="went away"):
                requester.receive(Deadline(None))


def test_search_takes_the_first_private_folder_with_a_daemon(listen, sockets, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/x")
    assert _control._runtime_dirs()[:2] == ["/x/fluorod", "/run/fluorod"]

    folders = [sockets / name for name in ("absent", "stale", "public", "live")]
    monkeypatch.setattr(_control, "_runtime_dirs", lambda _: [str(each) for each in folders])
    monkeypatch.delenv("FLUOROD_CONTROL", raising=False)
    for folder in folders[1:]:
        folder.mkdir()
    (folders[1] / "control").touch()
    folders[2].chmod(0o777)
    listen(zmq.REP, f"ipc://{folders[2]}/control")
    with pytest.raises(ControlError, match="no daemon listens in"):
        Control().status()

    _, address = listen(zmq.REP, f"ipc://{folders[3]}/control")
    assert Control().address == address
    monkeypatch.setenv("FLUOROD_CONTROL", f"{sockets}/named")
    assert Control().address == f"ipc://{sockets}/named"


def test_a_request_that_ctrl_c_left_open_is_collected_without_a_hang(sockets):
    requester = Requester(parse_control(f"ipc://{sockets}/nobody"))
    requester.traceback, socket = requester, weakref.ref(requester.socket)
    del requester
    gc.collect()
    assert socket() is None or socket().closed
