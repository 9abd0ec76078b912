"""Each dialect's frames arrive whole and the right way round, or are rejected with the reason."""

import struct

import numpy as np
import pytest
import zmq

from e2e import dialects
from e2e.dialects import V1, V2, adzmq, array, bslz4, lz4_bare, lz4_framed, odin, sls, text
from e2e.rig import noise, numbered
from fluorod import End
from harness.daemon import PATIENCE_S

# Not square, with a short last block and a tail; the larger is decoded in several shares.
SHAPES = (37, 131), (523, 611)


def padded(pixels, data):
    return data.ljust(pixels.nbytes, b"\xa5")


def big_endian(pixels):
    return pixels.astype(pixels.dtype.newbyteorder(">"))


def native(pixels, data=None, **more):
    header = text(dtype=pixels.dtype.str, shape=pixels.shape, **more)
    return [header, pixels.tobytes() if data is None else data]


FORMS = {
    "native": [
        lambda p: native(p, bslz4(p), compression="bslz4"),
        lambda p: native(p, bslz4(p, 1 << 17), compression="bslz4"),
        lambda p: native(p, lz4_framed(p), compression="lz4"),
        lambda p: native(p, compression="none", htype="mine", jsonversion=1),
        lambda p: native(p, frame=1, frame_num=1, dsize=p.nbytes),
    ],
    "imagezmq": [
        lambda p: native(p, msg="camera"),
        lambda p: [text(msg=1, dtype=p.dtype.name, shape=[*p.shape, 1]), p.tobytes()],
    ],
    "array-1.0": [
        array,
        lambda p: array(big_endian(p), endianness="big"),
        lambda p: array(big_endian(p), endianess="big"),
        lambda p: array(p, shape=[1, *p.shape]),
        lambda p: array(p, data=bslz4(p), encoding="bslz4"),
        lambda p: array(p, data=padded(p, bslz4(p)[12:]), encoding="bslz4"),
        lambda p: array(p, data=padded(p, lz4_bare(p)), encoding="lz4"),
        lambda p: array(p, data=padded(p, lz4_framed(p)), encoding="lz4hdf5"),
    ],
    "adzmq": [adzmq, lambda p: adzmq(p, htype="chunk-1.0")],
    "slsreceiver": [
        lambda p: sls(p, 1, detSpec1=2**64 - 1),
        lambda p: sls(p, 2, flipRows=1),
        lambda p: sls(p[::-1], 3, flipRows=1, detType=1),
    ],
    "odin-data": [odin, lambda p: odin(p, 1, compression="unknown", tags=["a"])],
    "dectris-v1": [
        V1.image,
        lambda p: [*V1.image(p), b"an appendix"],
        lambda p: V1.image(p, encoding="lz4<"),
        lambda p: V1.image(p, encoding="<"),
        lambda p: V1.image(big_endian(p), encoding=">"),
        lambda p: V1.image(big_endian(p), encoding="lz4>"),
    ],
    "dectris-v2": [
        V2.image,
        lambda p: [V2.image(p)[0][3:]],
        lambda p: V2.image(p, compression="lz4"),
        lambda p: V2.image(p, compression=None, user_data={"a": [[-1.5, None], {2: b"b"}]}),
        lambda p: [b"\xbf" + V2.image(p)[0][4:] + b"\x61u\x9f\x7f\x61a\xff\xff\xff"],
        # Tags 6 and 20, and the simple values 0, 19 and 100.
        lambda p: [b"\xbf\x61u\x83\xc6\xd4\xe0\xf3\xf8\x64" + V2.image(p)[0][4:] + b"\xff"],
    ],
}


@pytest.mark.parametrize("forced", [False, True])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_dialect(foreign, rng, name, forced):
    rig = foreign("--output-type", "uint32", options=",threads=3" + f",format={name}" * forced)
    for shape, dtype in (SHAPES[0], "uint8"), (SHAPES[0], "uint32"), (SHAPES[1], "uint16"):
        for number, form in enumerate(FORMS[name]):
            pixels = noise(rng, shape, dtype)
            pixels[: shape[0] // 2] &= 3
            pixels[pixels == np.iinfo(dtype).max] = 0  # which marks no data
            assert np.array_equal(rig.through(form(pixels)).pixels, pixels), (dtype, number)
            assert rig.input_status()["format"] == name


def test_signed_and_float_pixels(foreign, rng):
    rig = foreign("--output-type", "float32")
    for dtype in "<i2", "<i4", "<f4", ">u2":
        pixels = noise(rng, SHAPES[0], np.dtype(dtype).name).astype(dtype)
        assert np.array_equal(rig.through(V2.image(pixels)).pixels, pixels)
    pixels = noise(rng, SHAPES[0], "float32")
    assert np.array_equal(rig.through(odin(pixels)).pixels, pixels)


def test_a_forced_format_decides_the_order_of_the_shape(foreign):
    pixels = numbered(1, (3, 5))
    assert foreign(options=",format=adzmq").through(array(pixels)).pixels.shape == (5, 3)
    assert foreign(options=",format=array-1.0").through(adzmq(pixels)).pixels.shape == (5, 3)
    cause, reason = foreign(options=",format=dectris-v2").rejection_of(array(pixels))
    assert (cause, "dectris-v2: the CBOR" in reason) == ("header", True)


def test_labels_carry_over(foreign):
    rig, pixels = foreign(), numbered(1)

    def labels(message):
        while isinstance(result := rig.through(*message), End):
            message = []
        keys = ("frame", "series", "source", "time_ns", "meta")
        return {key: result.header[key] for key in keys if key in result.header}

    assert labels([native(pixels, msg="camera")]) == {"source": "camera"}
    assert labels([native(pixels, msg=[1])]) == {"meta": {"msg": [1]}}
    assert labels([native(pixels, msg="ours", frame=2)]) == {"frame": 2}
    assert labels([adzmq(pixels, 17, timeStamp=1040000000.25, ndattr={"Gain": 2})]) == {
        "frame": 17,
        "time_ns": 1040000000250000000,
        "meta": {"ndattr": {"Gain": 2}},
    }
    assert labels([V1.image(pixels, 4, 6)]) == {
        "frame": 4,
        "series": "6",
        "time_ns": 3964989369387284,
        "meta": {"exposure_ns": 99},
    }
    date = V2.tag(0, "2001-09-09T03:46:40.434+02:00")
    times = {"series_date": date, "start_time": [3 << 40, 2 << 40], "real_time": [5, 50_000_000]}
    assert labels([V2.image(pixels, 5, 7, series_unique_id="u", **times)]) == {
        "frame": 5,
        "series": "7",
        "time_ns": 1_000_000_001_934_000_000,
        "meta": {"channel": "t", "series_unique_id": "u", "exposure_ns": 100},
    }
    view = labels([odin(pixels, 8, acquisition_id="scan")])
    assert view == {"frame": 8, "series": "scan", "source": "data"}
    tile = labels([sls(pixels, 3, timestamp=12, column=1, row=2)])
    assert tile.pop("meta")["frameNumber"] == 103
    assert tile == {"frame": 3, "series": "run_2", "source": "tile 1,2", "time_ns": 1200}


def test_attributes_that_are_not_json_cost_only_themselves(foreign):
    header, data = adzmq(numbered(7, (2, 3)), 7)
    result = foreign().through([header[:-2] + b', "ndattr":{"File":"C:\\x"y", "Byte":\xf0}}', data])
    assert (result.header["frame"], result.pixels.tolist()) == (7, [[7] * 3] * 2)


def test_slsreceivers_own_keys_that_are_not_json_cost_only_themselves(foreign):
    header, data = sls(numbered(7), 7)
    result = foreign().through([header[:-2] + b', "addJsonHeader": {"a":"5" disk"} }', data])
    assert result.header["meta"]["frameNumber"] == 107


def test_numbers_that_are_not_finite_cost_no_frame(foreign):
    rig = foreign()
    header, data = adzmq(numbered(7), 7, ndattr={"Gain": 2, "Heat": float("nan")})
    for spelling in b"NaN", b"-nan", b"inf":
        result = rig.through([header.replace(b"NaN", spelling), data])
        assert result.header["meta"] == {"ndattr": {"Gain": 2, "Heat": None}}
    assert rig.through(native(numbered(1), msg=[float("inf")])).header["meta"] == {"msg": [None]}


def test_a_strip_is_one_row(foreign):
    assert foreign().through(array(np.arange(5, dtype="u2"))).pixels.tolist() == [[0, 1, 2, 3, 4]]


def test_pixels_of_four_bits(foreign):
    form = np.empty((3, 3), np.uint8)
    message = sls(form, data=bytes.fromhex("123456789f"), bitmode=4, flipRows=1, detType=1)
    assert foreign().through(message).pixels.tolist() == [[7, 8, 9], [4, 5, 6], [1, 2, 3]]


def test_the_choice_of_channel(foreign):
    channels = {"threshold_1": V2.array(numbered(1)), "threshold_2": V2.array(numbered(2))}
    message = V2.image(numbered(0), data=channels)
    assert foreign().through(message).pixels[0, 0] == 1
    assert foreign(options=",channel=threshold_2").through(message).pixels[0, 0] == 2
    _, reason = foreign(options=",channel=difference").rejection_of(message)
    assert "no channel 'difference', only 'threshold_1', 'threshold_2'" in reason


def bad_messages():
    pixels = numbered(1, SHAPES[1])
    good = bslz4(pixels)
    huge = np.broadcast_to(np.uint16(0), (16384, 16384))
    large = np.broadcast_to(np.uint16(0), (8192, 8192))
    bomb = struct.pack(">QI", large.nbytes, large.nbytes) + dialects.with_length(b"\0")
    deep = V2.image(pixels)[0].replace(b"\xa4", b"\xa5\x61u" + b"\x81" * 40 + b"\0", 1)

    def v1(data):
        return V1.image(pixels, data=data)

    return [
        (v1(good[:-1]), "compression", "end within block"),
        (v1(good + b"\0"), "compression", "1 bytes follow"),
        (v1(b"\1" + good[1:]), "compression", "claim to hold"),
        (v1(good[:8] + bytes(4) + good[12:]), "compression", "blocks hold 0 bytes"),
        (v1(good[:16] + b"\xff" * 8 + good[24:]), "compression", "block 0 is damaged"),
        (V1.image(large, data=bomb), "compression", "1 bytes cannot hold 134217728"),
        (V1.image(huge, data=good), "size", "more than --max-frame-bytes"),
        (V1.image(pixels, encoding="<", data=good), "length", "needs 639106"),
        (V1.image(pixels, encoding="zstd<"), "header", 'dectris-v1: "encoding" is "zstd<"'),
        ([*v1(good)[:2], good[:-1], b"{}"], "length", '"size" is'),
        (v1(good)[:3], "parts", "3 parts, expected 4 or 5"),
        (v1(good) * 5, "parts", "20 parts"),
        ([v1(good)[0], b"[", good, b"{}"], "header", "the second part is not valid JSON"),
        ([text(htype="dother-1.0")], "header", "expected dheader-1.0"),
        ([V2.image(pixels)[0][:-1]], "header", "cut short"),
        ([V2.image(pixels)[0] + b"\0"], "header", "more follows"),
        ([deep], "header", "nested more than 32 deep"),
        (V2.image(pixels, user_data=[0] * 100_000), "header", "more than 100000 values"),
        ([*V2.image(pixels), b""], "parts", "expected 1"),
        (V2.image(pixels, compression="zstd"), "header", "compression is 'zstd'"),
        (V2.image(pixels, data={}), "header", "no channel"),
        (V2.image(pixels, data={"t": V2.array(pixels[None])}), "header", "[height, width]"),
        (V2.message(kind="image"), "header", 'no map with a "type"'),
        (array(pixels.astype("f8")), "header", '"type" is "float64"'),
        (array(pixels, encoding="jpeg"), "header", '"encoding" is "jpeg"'),
        (array(pixels, htype="bsr_m-1.0"), "header", '"htype" is "bsr_m-1.0"'),
        (array(pixels, data=b""), "length", "0 bytes"),
        (odin(pixels, shape=pixels.shape[::-1]), "header", 'expected ["HEIGHT", "WIDTH"]'),
        (odin(pixels, shape=["1", "2", "3"]), "header", 'odin-data: "shape"'),
        (odin(pixels, compression="BSLZ4"), "header", '"compression" is "BSLZ4"'),
        (odin(pixels.astype("u8")), "header", '"dtype" is "uint64"'),
        (sls(pixels, bitmode=10), "header", '"bitmode" is 10'),
        ([text(msg="a"), b"\xff\xd8"], "header", "not send_jpg"),
        (native(np.zeros((2, 4, 3), "u1"), msg="a"), "header", "a grey image"),
    ]


def test_a_bad_message_is_rejected_with_its_reason_and_costs_no_other(foreign):
    rig = foreign(options=",threads=3")
    for number, (message, cause, words) in enumerate(bad_messages()):
        counted_as, reason = rig.rejection_of(message)
        assert (counted_as, words in reason) == (cause, True), reason
        rig.send(array(numbered(number), number))
        assert rig.receive(PATIENCE_S).header["frame"] == number
    assert rig.control.status()["memory"]["host_bytes"] < 64 << 20


def test_a_rep_input_answers_every_request(start, plain_socket):
    daemon = start(inputs=["tcp,rep"], outputs=["ipc,pub"])
    socket = plain_socket(zmq.REQ, daemon.inputs[0])
    replies = []
    for message in native(numbered(1)), [b"{"], [b'{"event":"end"}'], native(numbered(2)):
        socket.send_multipart(message)
        replies.append(socket.recv()[:40])
    assert replies == [b"OK", b"not taken: the header is not valid JSON:", b"OK", b"OK"]
    daemon.await_counts(processed=2, rejected=1)
