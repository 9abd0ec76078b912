"""Headers on their way through, and every kind of message that cannot be used."""

import json

import numpy as np
import pytest
import tifffile
import zmq

from e2e.rig import number_of, numbered, receive_numbers
from fluorod import Receiver
from fluorod._source import resent
from harness import wait_until

PIXELS = numbered(5).tobytes()


def header(**changes):
    members = {"dtype": "uint16", "shape": [4, 6], **changes}
    return json.dumps({key: value for key, value in members.items() if value is not None}).encode()


@pytest.fixture
def push(rig, plain_socket):
    return plain_socket(zmq.PUSH, rig.daemon.inputs[0])


def test_optional_keys_come_out_unchanged(rig, push):
    keys = {
        "frame": 2**63 - 1,
        "series": 'knee "left" \\ \u00e5\n\x1b[2J',
        "source": "x" * 255,
        "time_ns": -(2**63),
        "meta": {"kV": 70.1, "big": 10**30, "list": [None, True, "\u2603"]},
    }
    push.send_multipart([header(**keys, unknown=1, seq="mine"), PIXELS])
    first, second = rig.receive().header, rig.through(numbered(1)).header
    assert {key: first[key] for key in keys} == keys
    assert "unknown" not in first
    assert second["seq"] == first["seq"] + 1
    assert not keys.keys() & second.keys()


def nested(levels, innermost):
    for _ in range(levels):
        innermost = [innermost]
    return innermost


AWKWARD_META = {
    "not finite": ({"a": [float("nan"), -np.inf, 1.5]}, {"a": [None, None, 1.5]}),
    "too large": ([10**400, 10**300], [None, 10**300]),
    "no Unicode": ({"\0": "scan\udce5"}, {"\ufffd": "scan\ufffd"}),
    "deep": (nested(300, 1), nested(100, "(nested too deep)")),
    "too deep for Python": (nested(20000, 1), nested(100, "(nested too deep)")),
}


@pytest.mark.parametrize("name", AWKWARD_META)
def test_meta_costs_no_frame_and_no_reader(rig, name):
    sent, received = AWKWARD_META[name]
    assert rig.through(numbered(1), meta=sent).header["meta"] == received


def test_a_plain_senders_nesting_is_cut_for_readers_and_recordings(connect, plain_socket, tmp_path):
    rig = connect("--record-dir", tmp_path)
    rig.control.record_start("deep", format="tiff")
    deep = header(meta="here").replace(b'"here"', b"[" * 1500 + b"NaN" + b"]" * 1500)
    plain_socket(zmq.PUSH, rig.daemon.inputs[0]).send_multipart([deep, PIXELS])
    expected = nested(100, "(nested too deep)")
    assert rig.receive().header["meta"] == expected

    rig.control.record_stop()
    with tifffile.TiffFile(next(tmp_path.glob("deep*"))) as tiff:
        assert json.loads(tiff.pages[0].description.partition(" ")[2])["header"]["meta"] == expected
    assert resent(deep, raw=False) == {"meta": expected}, "as an earlier release recorded it"


def test_the_largest_header_passes(rig, push):
    meta = "x" * (64 * 1024 - len(header(meta="")))
    push.send_multipart([header(meta=meta), PIXELS])
    assert rig.receive().header["meta"] == meta


@pytest.mark.parametrize("code", ["|u1", "<u2", ">u2", ">i2", ">u4", "<i4", ">f4"])
def test_numpy_codes_and_byte_orders(rig, push, code):
    pixels = np.arange(24).reshape(4, 6).astype(code)
    push.send_multipart([header(dtype=code), pixels.tobytes()])
    assert (rig.receive().pixels == pixels).all()


BAD_MESSAGES = {
    "broken JSON": ([b'{"dtype": "uint16", "shape": [4, 6', PIXELS], "header", "JSON"),
    "empty header": ([b"", PIXELS], "header", "JSON"),
    "binary header": ([bytes(range(255, 0, -1)), PIXELS], "header", "JSON"),
    "array as header": ([b"[4, 6]", PIXELS], "header", "object"),
    "deep header": ([b'{"meta":' + b"[" * 30000, PIXELS], "header", "JSON"),
    "long header": ([header(meta="x" * 64 * 1024), PIXELS], "header", "header"),
    "no dtype": ([header(dtype=None), PIXELS], "header", "dtype"),
    "no shape": ([header(shape=None), PIXELS], "header", "shape"),
    "unknown type": ([header(dtype="float64"), PIXELS * 4], "header", "float64"),
    "three sides": ([header(shape=[2, 2, 6]), PIXELS], "header", "shape"),
    "no rows": ([header(shape=[0, 6]), b""], "header", "shape"),
    "negative sides": ([header(shape=[-4, -6]), PIXELS], "header", "-4"),
    "overflowing shape": ([header(shape=[2**32 + 4, 6]), PIXELS], "header", "16384"),
    "long side": ([header(shape=[1, 16385]), bytes(2 * 16385)], "header", "16385"),
    "text as number": ([header(frame="7"), PIXELS], "header", "frame"),
    "long series": ([header(series="x" * 256), PIXELS], "header", "series"),
    "unknown event": ([b'{"event": "begin"}'], "header", "event"),
    "no pixels": ([header()], "parts", "part"),
    "three parts": ([header(), PIXELS, PIXELS], "parts", "3"),
    "many parts": ([header(), *[PIXELS] * 200], "parts", "part"),
    "short pixels": ([header(), PIXELS[:-1]], "length", "47"),
    "long pixels": ([header(), PIXELS + b"\0"], "length", "49"),
    "empty pixels": ([header(), b""], "length", "48"),
    "oversized shape": ([header(dtype="float32", shape=[16384] * 2), PIXELS], "size", "max-frame"),
    "turned shape": ([header(shape=[6, 4]), PIXELS], "calibration", "4 x 6 (width x height)"),
    "other shape": ([header(shape=[2, 12]), PIXELS], "calibration", "6 x 4 (width x height)"),
}


@pytest.mark.parametrize(("parts", "cause", "named"), BAD_MESSAGES.values(), ids=BAD_MESSAGES)
def test_a_bad_message_is_counted_and_explained_and_costs_no_other(rig, push, parts, cause, named):
    rig.control.load("dark", numbered(0))
    rig.control.chain("offset")
    before = rig.daemon.await_counts(in_flight=0)
    for message in ([header(frame=5), PIXELS], parts, [header(frame=6), numbered(6).tobytes()]):
        push.send_multipart(message)
    assert [number_of(rig.receive()), number_of(rig.receive())] == [5, 6]

    counts = before["frames"]
    after = rig.daemon.await_counts(
        received=counts["received"] + 3,
        processed=counts["processed"] + 2,
        rejected=counts["rejected"] + 1,
    )
    assert after["rejected_by"] == {
        **before["rejected_by"],
        cause: before["rejected_by"].get(cause, 0) + 1,
    }
    assert named in after["last_error"]
    assert after["last_error"].isprintable()


def test_a_list_of_defects_rejects_a_frame_that_does_not_hold_it(rig):
    rig.control.load_list("defects", [(9, 2)])
    rig.control.chain("defect")
    before = rig.control.status()["rejected_by"].get("calibration", 0)
    rig.sender.send(numbered(1), 1)
    assert number_of(rig.through(numbered(2, (3, 10)), 2)) == 2
    assert rig.control.status()["rejected_by"]["calibration"] == before + 1


def test_a_flood_of_bad_messages_leaves_a_short_log(connect, plain_socket):
    rig = connect()
    push = plain_socket(zmq.PUSH, rig.daemon.inputs[0])
    for _ in range(3000):
        push.send_multipart([header(dtype="\x1b[31mcomplex"), PIXELS])
    rig.daemon.await_counts(rejected=3000)
    log = wait_until(rig.daemon.log, lambda text: "complex" in text)
    assert log.count("complex") < 30
    assert "\x1b" not in log


def test_the_limit_on_a_frames_bytes_is_exact(connect):
    rig = connect("--max-frame-bytes", 4096)
    rig.sender.send(numbered(1, (1, 2049)), 1)
    assert number_of(rig.through(numbered(2, (1, 2048)), 2)) == 2
    assert rig.control.status()["rejected_by"]["size"] == 1


def await_cut(daemon):
    status = wait_until(daemon.control.status, lambda now: now["inputs"][0]["cut_off"])
    assert status["inputs"][0]["cut_off"] == 1
    return status["last_error"]


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
def test_a_sender_that_leaves_in_peace_is_not_reported(start, plain_socket, transport):
    daemon = start(inputs=[transport], outputs=["ipc"])
    push = plain_socket(zmq.PUSH, daemon.inputs[0], linger=30000)
    push.send_multipart([header(), PIXELS])
    push.close()
    status = wait_until(daemon.control.status, lambda now: now["inputs"][0]["disconnects"])
    assert (status["last_error"], status["inputs"][0]["cut_off"]) == (None, 0)


def test_a_sender_that_closes_over_a_full_queue_is_reported(start, plain_socket):
    daemon = start(inputs=["ipc,queue=2"], outputs=["ipc,push,queue=1"])
    with zmq.Context() as context, context.socket(zmq.PUSH) as push:
        push.connect(daemon.inputs[0].partition(",")[0])
        for _ in range(30):
            push.send_multipart([header(shape=[32, 32]), bytes(range(256)) * 8])
        wait_until(daemon.counts, lambda counts: counts["in_flight"] > 3)
    plain_socket(zmq.PULL, daemon.outputs[0])
    assert "closed its socket while the input's queue was full" in await_cut(daemon)
    daemon.stop()  # while it has a reader for the frames that are still in flight


@pytest.mark.parametrize("endpoint", ["tcp", "ipc", "tcp,connect"])
def test_a_part_too_large_to_read_is_reported_and_the_input_recovers(
    start, stack, plain_socket, endpoint
):
    daemon = start("--max-frame-bytes", "1M", inputs=[endpoint])
    receiver = stack.enter_context(Receiver(daemon.outputs))
    push = plain_socket(zmq.PUSH, daemon.inputs[0])
    push.send_multipart([header(), bytes(65 << 20)])
    assert "more than 64 MiB; raise --max-frame-bytes" in await_cut(daemon)
    wait_until(lambda: daemon.control.status()["inputs"][0]["peers"])
    push.send_multipart([header(frame=5), PIXELS])
    assert receive_numbers(receiver, 1) == [5]


def test_persistent_clipping_is_logged(connect):
    rig = connect("--output-type", "uint16")
    negative = np.full((4, 6), -3, np.int16)

    def log_after_a_frame():
        assert rig.through(negative).header["clipped"] == negative.size
        return rig.daemon.log()

    assert "100 % of" in wait_until(log_after_a_frame, lambda log: "were clipped" in log)
    status = rig.daemon.await_counts(in_flight=0)
    assert status["pixels"]["clipped"] == status["frames"]["processed"] * negative.size
