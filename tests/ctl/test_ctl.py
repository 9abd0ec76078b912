"""fluorod-ctl against a mock daemon. Every run is given a socket in the test's own folder."""

import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import zmq

CALIBRATION = {
    "shape": [135, 160],
    "dark": {"frames": 1, "mean": 98.5},
    "flat": {"frames": 50, "mean": 37000.25},
    "gain": None,
    "defects": {"pixels": None, "rectangles": 3},
    "mask": {"pixels": 12},
}
LOADED = {"ok": True, "generation": 4, "calibration": CALIBRATION}
STATUS = {
    "ok": True,
    "version": "0.1.0",
    "uptime_s": 3725.5,
    "backend": "cpu",
    "device": "2 threads",
    "mode": "auto",
    "slots": 4,
    "overload": "block",
    "chain": "offset | gain",
    "generation": 3,
    "frames": {"received": 12345678901, "processed": 12345678890, "dropped": 7, "rejected": 3}
    | {
        "in_flight": 1,
        "missing": 2,
        "late": 5,
        "repeated": 6,
        "incomplete": 4,
        "deadline_missed": 8,
    }
    | {"uncalibrated": 9},
    "dropped_by": {"overload": 7, "memory": 0, "shutdown": 0},
    "rejected_by": {"header": 1, "parts": 0, "length": 2},
    "pixels": {"clipped": 9, "non_finite": 10},
    "last_error": None,
    "last_series": {"number": 2, "series": "kné", "frames": 91, "received": 90}
    | {"dropped": 0, "rejected": 0, "missing": 1},
    "calibration": CALIBRATION,
    "calibrating": None,
    "inputs": [
        {
            "endpoint": "ipc:///é",
            "peers": 1,
            "received": 12,
            "disconnects": 0,
            "format": "dectris-v2",
            "series_started": 2,
            "series_joined": 1,
            "series_aborted": 3,
            "stragglers": 4,
            "incomplete": 0,
            "masked": 5,
        }
    ],
    "outputs": [{"endpoint": "ipc:///o", "lossless": True, "readers": 2, "sent": 9, "skipped": 1}],
    "ring": {"path": "/ring", "producers": 2, "readers": 0, "cells_held": 4},
    "memory": {"host_bytes": 3 << 19, "device_bytes": 0}
    | {"resident_bytes": 20 << 20, "budget_bytes": 64 << 20},
}


class Daemon:
    def __init__(self, program, folder, context):
        self.program, self.folder = program, folder
        (folder / "fluorod").mkdir(mode=0o700)
        self.address = f"ipc://{folder}/fluorod/control"
        self.socket = context.socket(zmq.ROUTER)
        self.socket.rcvtimeo = 20000
        self.socket.bind(self.address)

    def start(self, *arguments, stdout=subprocess.PIPE, **variables):
        own = {"FLUOROD_CONTROL": self.address, "XDG_RUNTIME_DIR": str(self.folder)}
        return subprocess.Popen(
            [self.program, *arguments],
            env=os.environ | own | variables,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, reply=None, **options):
        """Without a reply, no request may come."""
        process = self.start(*arguments, **options)
        request = parts = None
        has_file = any(isinstance(each, Path) for each in arguments)
        if has_file and arguments[:2] in (("load", "dark"), ("load", "flat")):
            peer, _, header = self.socket.recv_multipart()  # it asks for the markers first
            assert json.loads(header) == {"command": "status"}
            self.socket.send_multipart([peer, b"", json.dumps(STATUS).encode()])
        if reply is not None:
            peer, _, header, *parts = self.socket.recv_multipart()
            request = json.loads(header)
            body = reply if isinstance(reply, list) else [json.dumps(reply).encode()]
            self.socket.send_multipart([peer, b"", *body])
        out, err = process.communicate(timeout=20)
        assert not self.socket.poll(0)
        return SimpleNamespace(
            status=process.returncode, out=out, err=err, request=request, parts=parts
        )


@pytest.fixture
def daemon(program):
    # pytest's own folders can be too long for a socket's path.
    with tempfile.TemporaryDirectory() as folder, zmq.Context() as context:
        mock = Daemon(program("fluorod-ctl"), Path(folder), context)
        yield mock
        mock.socket.close(0)


def test_status(daemon):
    done = daemon.run("status", reply=STATUS)
    assert (done.status, done.err, done.request) == (0, "", {"command": "status"})
    assert done.out.splitlines() == [
        "fluorod      0.1.0, up 1:02:05",
        "backend      cpu (2 threads)",
        "schedule     auto, 4 slots, block on overload",
        "chain        offset | gain",
        "generation   3",
        "calibration  160 x 135 (width x height)",
        "dark         mean 98.5, from 1 frame",
        "flat         mean 37000.25, from 50 frames",
        "gain         none",
        "defects      a list of 3 rectangles",
        "mask         12 pixels",
        "",
        "frames received    12345678901",
        "  processed        12345678890",
        "    uncalibrated             9",
        "  dropped                    7  7 overload",
        "  rejected                   3  1 header, 2 length",
        "  in flight                  1",
        "frames missing               2",
        "frames late                  5",
        "frames repeated              6",
        "deadlines missed             8",
        "frames incomplete            4",
        "pixels clipped               9",
        "pixels not finite           10",
        "",
        "input     peers  received  disconnects  format",
        "ipc:///é      1        12            0  dectris-v2",
        "",
        "input     series_started  series_joined  series_aborted  stragglers  incomplete  masked",
        "ipc:///é               2              1               3           4           0       5",
        "",
        "output    lossless  readers  sent  skipped",
        "ipc:///o  yes             2     9        1",
        "",
        "ring         /ring: 2 producers, 0 readers, 4 cells held",
        "memory       1.5 MiB host (budget 64.0), 0.0 MiB device, 20.0 MiB resident",
        "last series  kné (number 2): 91 sent, 90 received, 0 dropped, 0 rejected, 1 missing",
        "last error   -",
    ]


def test_timing(daemon):
    reply = {"ok": True, "frames": 900, "window_s": 3, "frames_per_s": 300.04, "overlap": None}
    reply |= {"compute_us": {"p50": 12.34, "p99": 100, "max": 12345.6}, "upload_us": None}
    reply |= {"upload_gb_per_s": 2.5, "modes": {"serial": 0, "frames": 900}, "note": "on the CPU"}
    done = daemon.run("--reset", "timing", reply=reply)
    assert done.request == {"command": "timing", "reset": True}
    assert done.out.splitlines() == [
        "microseconds   p50    p99      max",
        "upload           -      -        -",
        "compute       12.3  100.0  12345.6",
        "download         -      -        -",
        "waiting          -      -        -",
        "latency          -      -        -",
        "",
        "frames    900",
        "window    3.00 s",
        "rate      300.0 frames/s",
        "upload    2.500 GB/s",
        "download  -",
        "overlap   -",
        "schedule  900 frames",
        "note      on the CPU",
    ]


def test_stages(daemon):
    options = [
        {
            "name": "sigma",
            "type": "number",
            "min": 0.1,
            "max": 8,
            "required": True,
            "help": "width",
        },
        {"name": "border", "type": "choice", "choices": ["a", "b"], "default": "a", "help": "edge"},
        {"name": "roi", "type": "rect", "required": False, "default": None, "help": "where"},
    ]
    stages = [{"name": "offset", "summary": "Subtract", "options": []}]
    stages += [{"name": "gaussian", "summary": "Blur", "options": options}]
    assert daemon.run("stages", reply={"ok": True, "stages": stages}).out.splitlines() == [
        "offset: Subtract",
        "",
        "gaussian: Blur",
        "  sigma   number, 0.1 to 8  required   width",
        "  border  a|b               default a  edge",
        "  roi     rect              optional   where",
    ]


def test_stages_needs_no_daemon(daemon, program):
    described = json.loads(subprocess.check_output([program("fluorod"), "--describe"]))
    done = daemon.run("stages", "--json", FLUOROD_CONTROL=f"{daemon.folder}/other")
    reply = json.loads(done.out)
    assert done.status == 0
    assert (reply["stages"], reply["presets"]) == (described["stages"], described["presets"])
    assert "no daemon answers" in done.err


@pytest.fixture
def extended(daemon, program):
    """The same code, built with description.json, which has another command and other counters."""
    daemon.program = program("fluorod-ctl-extended")
    return daemon


def test_a_described_command_needs_no_code(extended):
    reply = {"ok": True, "moved": 2.5, "axes": ["x", "y"], "warnings": ["slow"]}
    reply |= {"limits": {"low": None, "stops": [{"at": 3}, {"at": "\x1b"}]}}
    line = "--quick move y a b --steps 3 --settle 0.25 --gear-ratio=0.5 --count"
    done = extended.run(*line.split(), reply=reply)
    assert done.request == {"command": "move", "axis": "y", "tags": ["a", "b"]} | {
        "quick": True,
        "steps": 3,
        "settle_ms": 250,
        "gear_ratio": 0.5,
        "count": True,  # top has a --count that takes a value
    }
    assert done.out.splitlines() == [
        "moved               2.5",
        "axes                x, y",
        "limits.low          -",
        "limits.stops[0].at  3",
        "limits.stops[1].at  ?",
    ]
    assert done.err == "fluorod-ctl: warning: slow\n"
    assert extended.run("move", "x", reply={"ok": True}).out == "ok\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("move", "expected move x|y [TAG...]"),
        ("move z", "the axis is 'z', expected x or y"),
        ("move x --steps 1.5", "--steps is '1.5', expected a whole number from 1 to 9"),
        ("move x --steps 10", "from 1 to 9"),
        ("move x --quick", "move x has no option --quick"),
    ],
)
def test_a_described_command_is_checked_before_it_is_sent(extended, arguments, cause):
    done = extended.run(*arguments.split())
    assert done.status == 2
    assert cause in done.err


def test_a_described_command_has_help(extended):
    assert re.search(r"\n  move +Move the table\n", extended.run("--help").out)
    assert re.search(r"--settle SECONDS +pause \[1.5\]", extended.run("move", "--help").out)


def test_a_described_counter_needs_no_code(extended):
    inputs = [{"endpoint": "a", "hiccups": 0}, {"endpoint": "b", "hiccups": 4}]
    reply = {"ok": True, "frames": {"odd": 7}, "inputs": inputs}
    lines = extended.run("status", reply=reply).out.splitlines()
    assert "odd frames  7" in lines
    assert lines[lines.index("input  hiccups") + 1].split() == ["b", "4"]


@pytest.mark.parametrize(
    ("arguments", "members"),
    [
        (["chain"], {}),
        (["chain", ""], {"chain": ""}),
        (["chain", "median", "size=3"], {"chain": "median size=3"}),
        (["chain", "--", "--json"], {"chain": "--json"}),
        (["timing"], {}),
        (["drain"], {"timeout_ms": 10000}),
        (["drain", "--timeout", "0.25"], {"timeout_ms": 250}),
        (["drain", "--timeout=0"], {"timeout_ms": 0}),
        (["unload", "all"], {"reference": "all"}),
        (["status"], {}),
        (["stages"], {}),
    ],
)
def test_requests_and_a_reply_that_lacks_everything(daemon, arguments, members):
    done = daemon.run(*arguments, reply={"ok": True})
    assert (done.status, done.err, done.parts) == (0, "", [])
    assert done.request == {"command": arguments[0], **members}


def test_a_long_chain_is_printed_whole(daemon):
    chain = " | ".join(["median size=3"] * 200)
    assert daemon.run("chain", reply={"ok": True, "chain": chain}).out == chain + "\n"


@pytest.mark.parametrize("arguments", [["--json", "status"], ["status", "--json"]])
@pytest.mark.parametrize("number", [0.1, 1 / 3])
def test_json_is_the_reply(daemon, arguments, number):
    reply = STATUS | {"new": number}
    done = daemon.run(*arguments, reply=[json.dumps(reply).encode(), b"a binary part"])
    assert json.loads(done.out) == reply
    assert number != 0.1 or done.out.endswith('"new": 0.1}\n')


@pytest.mark.parametrize(("members", "status"), [({}, 1), ({"usage": True}, 2)])
def test_refusals(daemon, members, status):
    reply = {"ok": False, "error": "no such stage", **members}
    done = daemon.run("chain", "blur", reply=reply)
    assert (done.status, done.out, done.err) == (status, "", "fluorod-ctl: no such stage\n")
    done = daemon.run("chain", "blur", "--json", reply=reply)
    assert (done.status, json.loads(done.out)) == (status, reply)


def poisoned(value):
    hostile = "\x1b]0;title\x07\x9b2J\r\n%n"
    if isinstance(value, dict):
        return {key: poisoned(item) for key, item in value.items()} | {hostile: 1}
    return [poisoned(item) for item in value] if isinstance(value, list) else hostile


@pytest.mark.parametrize("command", ["status", "timing", "stages", "chain", "drain"])
@pytest.mark.parametrize("flags", [[], ["--json"]])
@pytest.mark.parametrize("ok", [True, False])
def test_the_daemon_cannot_write_escapes(daemon, command, flags, ok):
    option = {"name": 0, "help": 0, "default": 0, "choices": [0]}
    more = {"stages": [{"name": 0, "summary": 0, "options": [option]}], "modes": {}}
    reply = poisoned(STATUS | more | {"error": 0, "note": 0, "processed": 0}) | {"ok": ok}
    done = daemon.run(command, *flags, reply=reply)
    assert done.status == (0 if ok else 1)
    assert "title" in done.out + done.err
    assert all(line.isprintable() for line in (done.out + done.err).split("\n"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "expected a command"),
        (["statsu"], "'statsu', expected status, timing"),
        (["status", "now"], "'now' is one argument too many"),
        (["status", "--reset"], "status has no option --reset"),
        (["status", "--jso"], "unknown option '--jso'"),
        (["status", "-x"], "unknown option '-x'"),
        (["timing", "--reset=1"], "takes no value"),
        (["drain", "--timeout"], "needs its SECONDS"),
        (["drain", "--timeout", "-1"], "--timeout is '-1'"),
        (["drain", "--timeout", "nan"], "--timeout is 'nan'"),
        (["load", "dark"], "FILE..."),
        (["load", "all", "a.tif"], "expected dark, flat, gain, defects, mask, jungfrau"),
        (["chain", b"\xff"], "UTF-8"),
        (["status", "--control", "nonsense"], "--control: "),
    ],
)
def test_wrong_usage(daemon, arguments, cause):
    done = daemon.run(*arguments, "--json")
    assert done.status == 2
    assert cause in done.err
    error = done.err.removeprefix("fluorod-ctl: ").strip()
    assert json.loads(done.out) == {"ok": False, "error": error, "usage": True}


def test_help_and_version(daemon):
    overview = daemon.run("--help").out
    for command in ("status", "timing", "chain", "stages", "drain", "load", "unload"):
        assert f"\n  {command} " in overview
        done = daemon.run(command, "-h")
        assert done.status == 0
        assert done.out.startswith(f"Usage: fluorod-ctl [OPTION...] {command}")
        assert ("--timeout SECONDS" in done.out) == (command == "drain")
    assert daemon.run("--version").out.startswith("fluorod-ctl 0.")


@pytest.mark.parametrize(
    ("reference", "stored", "sent"),
    [("dark", "u2", "float32"), ("gain", "f8", "float32"), ("gain", ">u2", "uint16")],
)
def test_load_an_image(daemon, reference, stored, sent):
    frame = (np.arange(15).reshape(3, 5) * 4681).clip(0, 65535).astype(stored)
    np.save(daemon.folder / "a.npy", frame)
    done = daemon.run("load", reference, daemon.folder / "a.npy", reply=LOADED)
    assert done.request == {"command": "load", "reference": reference, "frames": 1} | {
        "dtype": sent,
        "shape": [3, 5],
    }
    assert done.parts == [frame.astype(sent).tobytes()]
    assert done.out.startswith("generation   4\ncalibration  160 x 135")


def test_load_averages_files(daemon):
    np.save(daemon.folder / "a.npy", np.ones((3, 2, 2)))
    np.save(daemon.folder / "b.npy", np.zeros((2, 2)))
    done = daemon.run("load", "flat", *daemon.folder.glob("*.npy"), reply=LOADED)
    assert (done.request["frames"], done.request["highest"]) == (4, True)
    mean, highest, *patches = np.frombuffer(done.parts[0], "f4").reshape(-1, 4).tolist()
    assert (mean, highest, done.request["patches"]) == ([0.75] * 4, [1] * 4, 4)
    assert sorted(patches) == [[0] * 4] + [[1] * 4] * 3


def test_load_a_map(daemon):
    np.save(daemon.folder / "a.npy", 1 - np.eye(3, 4))
    done = daemon.run("load", "mask", f"{daemon.folder}/a.npy,invert", reply=LOADED)
    assert (done.request["dtype"], done.request["shape"]) == ("uint8", [3, 4])
    assert done.parts == [np.eye(3, 4, dtype="u1").tobytes()]


@pytest.mark.parametrize(("text", "rects"), [("3 4\nrow 7", [3, 4, 1, 1, 0, 7, 0, 1]), ("x,y", [])])
def test_load_a_list(daemon, text, rects):
    (daemon.folder / "a.txt").write_text(text)
    done = daemon.run("load", "defects", daemon.folder / "a.txt", reply=LOADED)
    assert done.request == {"command": "load", "reference": "defects", "list": True}
    assert done.parts == [np.array(rects, "<i4").tobytes()]


def test_a_bad_file_is_named_and_nothing_is_sent(daemon):
    done = daemon.run("load", "dark", daemon.folder / "absent.tif")
    assert done.status == 1
    assert "absent.tif: No such file" in done.err


def test_a_refused_file_is_named(daemon):
    path = daemon.folder / "a.npy"
    np.save(path, np.ones((2, 2)))
    done = daemon.run("load", "dark", path, "--json", reply={"ok": False, "error": "wrong size"})
    assert (done.status, done.err) == (1, f"fluorod-ctl: {path}: wrong size\n")
    assert json.loads(done.out) == {"ok": False, "error": f"{path}: wrong size"}


def test_the_flag_wins_and_may_be_a_path(daemon):
    path, other = daemon.address.removeprefix("ipc://"), f"{daemon.folder}/other"
    assert daemon.run("status", "--control", path, reply=STATUS, FLUOROD_CONTROL=other).status == 0


def test_the_runtime_directory_is_searched(daemon):
    assert daemon.run("status", reply=STATUS, FLUOROD_CONTROL="").status == 0


def test_tcp(daemon):
    port = daemon.socket.bind_to_random_port("tcp://127.0.0.1")
    assert daemon.run(f"--control=tcp://127.0.0.1:{port}", "status", reply=STATUS).status == 0


@pytest.mark.parametrize("cause", ["no socket", "nobody listens", "timed out"])
def test_no_daemon(daemon, cause):
    path = f"{daemon.folder}/other"
    with socket.socket(socket.AF_UNIX) as silent:
        if cause != "no socket":
            silent.bind(path)
        if cause == "timed out":
            silent.listen()
        done = daemon.run("--json", "status", FLUOROD_CONTROL=path)
    assert done.status == 1
    error = f"no daemon answers at ipc://{path} ({cause})"
    assert json.loads(done.out) == {"ok": False, "error": error}


def test_a_daemon_that_dies_is_noticed(daemon):
    process = daemon.start("drain", "--timeout", "3600")
    daemon.socket.recv_multipart()
    daemon.socket.close(0)
    _, err = process.communicate(timeout=20)
    assert process.returncode == 1
    assert f"{daemon.address} went away" in err


def test_a_reply_just_before_the_daemon_exits_counts(daemon):
    process = daemon.start("drain")
    peer, *_ = daemon.socket.recv_multipart()
    process.send_signal(signal.SIGSTOP)  # so that it finds the reply and the hang-up together
    daemon.socket.send_multipart([peer, b"", b'{"ok": true, "processed": 5}'])
    daemon.socket.close(5000)
    time.sleep(0.05)
    process.send_signal(signal.SIGCONT)
    assert process.communicate(timeout=20) == ("drained: 5 processed\n", "")


@pytest.mark.parametrize("body", [b"", b"hello", b"[]", b'{"ok": 1}'])
def test_a_reply_of_another_program(daemon, body):
    done = daemon.run("status", reply=[body])
    assert done.status == 1
    assert "is not fluorod's" in done.err


def test_output_that_cannot_be_written(daemon):
    with open(__file__) as read_only:
        done = daemon.run("status", reply=STATUS, stdout=read_only)
    assert done.status == 1
    assert "cannot write" in done.err


def traced(seq, **rows):
    empty = dict.fromkeys(("receive", "upload", "compute", "download", "send"), ())
    return {"seq": seq, "frame": None} | empty | {row: [span] for row, span in rows.items()}


def test_spans_that_overlap_get_tracks_of_their_own(daemon, tmp_path):
    frames = [traced(seq, receive=span) for seq, span in enumerate([(0, 10), (5, 15), (10, 20)])]
    done = daemon.run("trace", tmp_path / "trace", reply={"ok": True, "frames": frames})
    assert (done.status, done.request) == (0, {"command": "trace", "frames": 4096})
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    tracks = {event["name"]: event["tid"] for event in events if event["ph"] == "X"}
    assert tracks["result 0"] == tracks["result 2"] != tracks["result 1"]
    assert {event["tid"] for event in events if event["name"] == "thread_name"} == {
        *tracks.values()
    }


def test_top_draws_the_frames_that_meet_and_shows_no_control_codes(daemon):
    def frame(seq, at):
        spans = [(0, 5), (10, 30), (30, 35), (35, 55), (55, 55.01)]
        rows = ("receive", "upload", "compute", "download", "send")
        return traced(seq, **{r: (at + a, at + b) for r, (a, b) in zip(rows, spans, strict=True)})

    replies = {
        "status": STATUS | {"chain": "\033[2Jgain"},
        "timing": {"ok": True, "frames": 3, "age_s": 0, "frames_per_s": 50, "overlap": 0.5},
        "trace": {"ok": True, "frames": [frame(18, 0), frame(19, 1000), frame(20, 1025)]},
    }
    process = daemon.start("top")
    for _ in replies:
        peer, _, header = daemon.socket.recv_multipart()
        reply = replies[json.loads(header)["command"]]
        daemon.socket.send_multipart([peer, b"", json.dumps(reply).encode()])
    lines = process.communicate(timeout=20)[0].splitlines()

    assert "chain     ?[2Jgain" in lines
    assert "slots     [#...] 1 in flight, 12345678890 processed of 12345678901 received" in lines
    assert "lost      7 dropped (7 overload), 3 rejected (1 header, 2 length), 2 missing" in lines
    assert lines[-5:] == [
        "receive   ...............00000..................................................",
        "upload    99999999999999999999.....00000000000000000000.........................",
        "compute   ....................99999....................00000....................",
        "download  .........................99999999999999999999.....00000000000000000000",
        "send      .............................................9.......................0",
    ]
