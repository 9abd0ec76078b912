"""A detector's series, whole and broken, and what their starts say about their pixels."""

import itertools

import numpy as np
import pytest

from e2e.dialects import V1, V2, sls, sls_end, text
from e2e.rig import meanwhile, numbered, receive_numbers, send_numbered
from fluorod import End
from harness.daemon import PATIENCE_S

each_stream = pytest.mark.parametrize("stream", [V1, V2], ids=lambda stream: stream.name)


def images(stream, series, numbers):
    return [stream.image(numbered(number), number, series) for number in numbers]


def story(rig, count):
    """The next results as "series/frame" and "series/end"."""
    headers = [rig.receive(PATIENCE_S, ends=True).header for _ in range(count)]
    return " ".join(f"{header['series']}/{header.get('frame', 'end')}" for header in headers)


def counts(rig):
    status = rig.control.status()
    both = {key.removeprefix("series_"): value for key, value in status["inputs"][0].items()}
    both |= status["frames"]
    keys = "started", "joined", "aborted", "stragglers", "incomplete", "missing", "late", "rejected"
    return {key: both[key] for key in keys if both[key]}


@each_stream
def test_whole_series_leave_nothing_to_report(foreign, stream):
    rig = foreign()
    for series in 5, 6, 5:
        rig.send(stream.start(series, 2), *images(stream, series, [0, 1]), stream.end(series))
        assert story(rig, 3) == f"{series}/0 {series}/1 {series}/end"
    assert counts(rig) == {"started": 3}
    assert rig.control.status()["last_error"] is None


@each_stream
def test_joining_in_the_middle_misses_nothing(foreign, stream):
    rig = foreign()
    rig.send(*images(stream, 1, [70, 71]), stream.end(1))
    assert story(rig, 3) == "1/70 1/71 1/end"
    assert counts(rig) == {"joined": 1}


@each_stream
def test_frames_lost_after_a_start_are_missing(foreign, stream):
    rig = foreign()
    rig.send(stream.start(1, 6), *images(stream, 1, [2, 3, 5]), stream.end(1))
    assert story(rig, 4) == "1/2 1/3 1/5 1/end"
    assert counts(rig) == {"started": 1, "missing": 3}


@each_stream
def test_a_series_that_ends_short_shows_its_shortfall(foreign, stream):
    rig = foreign()
    rig.send(stream.start(1, 10), *images(stream, 1, [0]), stream.end(1))
    assert story(rig, 2) == "1/0 1/end"
    assert counts(rig) == {"started": 1, "aborted": 1, "missing": 9}
    last = rig.control.status()["last_series"]
    assert (last["frames"], last["received"], last["missing"]) == (10, 1, 9)
    assert "ended after 1 of 10 frames" in rig.control.status()["last_error"]


@each_stream
def test_a_series_without_an_end_gets_one_and_only_one(foreign, stream):
    rig = foreign()
    rig.send(stream.start(1), *images(stream, 1, [0]), stream.start(2), *images(stream, 2, [0]))
    rig.send(*images(stream, 1, [1]), stream.end(1), *images(stream, 2, [1]))
    rig.send(*images(stream, 3, [0]), stream.end(3))
    assert story(rig, 8) == "1/0 1/end 2/0 1/1 2/1 2/end 3/0 3/end"
    assert counts(rig) == {"started": 2, "joined": 1, "aborted": 2, "stragglers": 1, "late": 1}


@each_stream
@pytest.mark.parametrize("how", ["started", "joined"])
def test_a_series_before_our_time_leaves_the_present_one_open(foreign, stream, how):
    rig = foreign()
    if how == "started":
        rig.send(stream.start(9, 2))
    rig.send(*images(stream, 9, [0]), *images(stream, 8, [40]), stream.end(8))
    rig.send(*images(stream, 9, [1]), stream.end(9))
    assert story(rig, 4) == "9/0 8/40 9/1 9/end"
    assert counts(rig) == {how: 1, "stragglers": 1, "late": 1}


@each_stream
def test_a_series_of_which_only_the_end_comes_is_ended_once(foreign, stream):
    rig = foreign()
    rig.send(stream.end(1), stream.end(1), *images(stream, 2, [0]))
    assert story(rig, 2) == "1/end 2/0"


@each_stream
def test_messages_that_are_sent_as_one_and_an_end_that_is_sent_twice(foreign, stream):
    """As the EIGER simulator of tickit-devices does."""
    rig = foreign()
    first, second = images(stream, 1, [0, 1])
    rig.send(stream.start(1, 2, np.zeros((4, 6))) + first, second + stream.end(1), stream.end(1))
    rig.send(stream.start(2), stream.end(2))
    assert story(rig, 4) == "1/0 1/1 1/end 2/end"
    assert counts(rig) == {"started": 2}


@each_stream
def test_frames_that_come_after_all_has_ended_can_be_ended_again(foreign, stream):
    rig = foreign()
    rig.send(*[*images(stream, 1, [0]), stream.end(1)] * 2)
    assert story(rig, 4) == "1/0 1/end 1/0 1/end"


def test_a_message_of_an_unknown_type_is_passed_over(foreign):
    rig = foreign()
    assert rig.through(V2.message(type="calibration"), V2.image(numbered(3), 3)).pixels[0, 0] == 3
    assert rig.daemon.counts()["received"] == 1


def test_slsreceivers_acquisitions(foreign):
    rig = foreign()
    rig.send(sls(numbered(0), 4), sls_end(), sls_end(), sls(numbered(0), 0), sls(numbered(0), 0))
    rig.send(sls(numbered(0), 2, completeImage=0), sls_end())
    assert story(rig, 7).replace("run_2/", "") == "4 end 0 end 0 2 end"
    assert counts(rig) == {"joined": 1, "started": 2, "aborted": 1, "incomplete": 1, "missing": 1}


def test_every_source_is_followed_while_its_counter_wraps(connect):
    rig = connect()
    numbers, sources = (65533, 65534, 1, 2), 100

    def send():
        for number, source in itertools.product(numbers, range(sources)):
            rig.sender.send(numbered(0), number, source=str(source))

    with meanwhile(send):
        seen = [rig.receive().header["frame"] for _ in range(len(numbers) * sources)]
    assert seen == sorted(numbers * sources, key=numbers.index)
    assert counts(rig) == {"joined": sources, "missing": 2 * sources}


def test_frames_are_put_in_order_across_a_wrap(connect):
    rig = connect("--reorder", 4, "--reorder-ms", 60000)
    send_numbered(rig.sender, [65534, 1, 65535, 0, 2])
    assert receive_numbers(rig.receiver, 5) == [65534, 65535, 0, 1, 2]
    assert counts(rig) == {"joined": 1}


def test_our_own_format_has_stragglers_too(foreign):
    def own(series, frame):
        return [text(dtype="uint8", shape=[1, 1], series=series, frame=frame), b"\0"]

    rig = foreign()
    rig.send(own("a", 70), [text(event="end", series="a")], own("b", 0), own("a", 71), own("b", 1))
    assert story(rig, 5) == "a/70 a/end b/0 a/71 b/1"
    assert counts(rig) == {"started": 1, "joined": 1, "stragglers": 1, "late": 1}


def marked_frame(rng, dtype, shape=(301, 517)):
    """Returns pixels with all ones in some, and a mask of others."""
    pixels = rng.integers(10, 200, shape).astype(dtype)
    pixels[rng.random(shape) < 0.01] = np.iinfo(dtype).max
    mask = (rng.random(shape) < 0.01) << rng.integers(0, 31, shape)
    mask[100:103] = mask[:, 62:70] = mask[-1, -1] = 1
    return pixels, mask


@each_stream
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32"])
def test_marked_and_masked_pixels_are_no_data(foreign, rng, stream, dtype):
    rig = foreign(chain="regulate | defect fill=3")
    pixels, mask = marked_frame(rng, dtype)
    marked = pixels == np.iinfo(dtype).max

    result = rig.through(stream.start(1, mask=mask, highest=150), stream.image(pixels))
    good = pixels[mask == 0]
    assert np.array_equal(result.pixels, np.where(mask, 3, np.float32(pixels - marked)))
    assert result.header["stats"]["max"] == 150
    assert result.header["stats"]["saturated"] == pytest.approx(np.mean(good > 150))
    assert (result.header["generation"], rig.input_status()["masked"]) == (0, (mask != 0).sum())

    rig.control.chain("regulate | defect fill=4")
    assert rig.through(stream.image(pixels, 1)).pixels[100, 0] == 4

    assert isinstance(rig.through(stream.end(1)), End)
    result = rig.through(stream.start(2), stream.image(pixels, series=2))
    assert np.array_equal(result.pixels, np.where(marked, 4, pixels))
    assert result.header["stats"]["max"] == 199


def test_a_mask_reaches_pixels_in_every_framing(foreign, rng):
    rig = foreign(options=",threads=2")
    pixels, mask = marked_frame(rng, "uint16")
    rig.send(V1.start(1, mask=mask))
    plain = V1.image(pixels, 0, encoding="<")
    for message in plain, V1.image(pixels, 1, encoding="lz4<"), V2.image(pixels, 2, 1, "lz4"):
        assert np.array_equal(
            rig.through(message).pixels, np.where(mask, 65535, np.minimum(pixels, 65534))
        )


def test_levels_go_with_the_frame_and_yield_to_the_user(foreign):
    pixels = np.array([[1, 7, 100, 65535]], np.uint16)
    image = V2.start(1, mask=np.array([[1, 0, 0, 0]]), highest=50), V2.image(pixels)

    def own(**levels):
        return [text(dtype="uint16", shape=[1, 4], **levels), pixels.tobytes()]

    def seen(rig, *messages):
        result = rig.through(*messages)
        return result.pixels[0].tolist(), result.header["stats"]["max"]

    chain = {"chain": "regulate | defect"}
    rig = foreign(**chain)
    assert seen(rig, *image) == ([-1, 7, 100, 65534], 7)
    assert seen(rig, own()) == ([1, 7, 100, 65535], 100)
    assert seen(rig, own(invalid="ones", saturated_from=51)) == ([1, 7, 100, -1], 7)
    assert seen(foreign(options=",unmasked", **chain), *image) == ([1, 7, 100, 65535], 100)
    assert seen(foreign("--saturation", 200, **chain), *image) == ([-1, 7, 100, 65534], 100)


def test_a_snapshot_heeds_the_marker(foreign):
    rig = foreign(chain="defect fill=5")
    pixels = np.array([[1, 65535]], np.uint16)
    rig.through(V2.image(pixels))
    with meanwhile(rig.control.snapshot) as request:
        while not request.done():
            rig.through(V2.image(pixels))
    assert request.result()["stages"][-1]["pixels"].tolist() == [[1, 5]]


@each_stream
def test_a_mask_that_does_not_fit_is_reported_and_left_out(foreign, stream):
    rig = foreign()
    result = rig.through(stream.start(1, mask=np.ones((6, 4))), stream.image(numbered(1)))
    assert (result.pixels == 1).all()
    assert "mask of series 1" in rig.control.status()["last_error"]
