"""`sum`: exact results, and books that balance with fewer results than frames."""

import json

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import fluorod
from e2e.rig import Rig, detector, meanwhile, noise, numbered, python, send_numbered
from fluorod import ControlError, Receiver, Sender
from harness import find_program
from harness.daemon import PATIENCE_S
from reference import Chain

pytestmark = pytest.mark.gpu

CHAINS = [
    "sum frames=3",
    "offset | gain | defect fill=5 | sum frames=3 | flip axis=x",
    "median size=3 | sum frames=3 | median size=3",
    "crop roi=0,0,64,32 | gaps chip=4 module_gap=1,2 whole=off | sum frames=3",
]


def sums_of(rig, frames, **header):
    def send():
        for number, pixels in enumerate(frames):
            rig.sender.send(pixels, number, **header)
        rig.sender.end()

    with meanwhile(send):
        return list(rig.receiver.series(PATIENCE_S))


def in_groups(frames, size):
    return [np.sum(frames[at : at + size], 0, np.int64) for at in range(0, len(frames), size)]


def holdings(results):
    return [result.header["summed_frames"] for result in results]


@pytest.mark.parametrize("text", CHAINS)
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_against_the_reference(rig, rng, text, dtype):
    calibration = detector(rng, shape := (33, 70))
    frames = [noise(rng, shape, dtype) for _ in range(7)]
    marker = 65535 if dtype == "uint16" else -1
    frames[0][5:9, 10:14] = frames[4][20] = marker
    frames[2][1, 1] = 0 if dtype == "uint16" else np.nan
    rig.configure(text, calibration)
    chain = Chain(text, calibration, "float32", invalid=marker)
    expected = [chain(frame) for frame in frames]
    results = sums_of(rig, frames, invalid="ones")
    assert holdings(results) == [[[0, 2]], [[3, 5]], [[6, 6]]]
    for result, last in zip(results, (2, 5, 6), strict=True):
        assert_allclose(result.pixels, expected[last].pixels, atol=1e-6 * expected[last].peak)


def test_counts_beyond_float32_are_exact(connect, rng):
    rig = connect(chain="flip axis=y | sum frames=300 | crop roi=1,0,9,9 | rotate")
    for dtype, low, high, result_type in [
        ("uint16", 60000, 65536, "uint32"),
        ("int16", -32768, -30000, "int32"),
        ("uint32", 0, 2**23, "uint32"),
    ]:
        frames = rng.integers(low, high, (601, 3, 5), dtype)
        frames[0, 0] += (2**30 + 1) * (dtype == "uint32")
        results = [result.pixels for result in sums_of(rig, frames)]
        assert {each.dtype.name for each in results} == {result_type}
        expected = np.rot90(np.array(in_groups(frames, 300))[:, ::-1, 1:], -1, (1, 2))
        assert_array_equal(results, expected)


def test_an_integer_output_is_exact_after_arithmetic_too(connect):
    rig = connect("--output-type", "int32", chain="convolve kernel=-255 | sum frames=5")
    (result,) = sums_of(rig, [numbered(65533 - number % 2) for number in range(5)])
    assert_array_equal(result.pixels, numbered(1).astype(int) * -255 * (5 * 65533 - 2))


def test_what_does_not_fit_is_clipped_and_counted(connect):
    frames = np.array([[[2**31, 2**31 - 1, 2**32 - 1]], [[2**31, 2**31 - 1, 1]]], np.uint32)
    (result,) = sums_of(connect(chain="sum frames=2"), frames, invalid="ones")
    assert result.pixels.tolist() == [[2**32 - 2, 2**32 - 2, 2**32 - 1]]
    assert (result.header["clipped"], result.header["invalid"]) == (1, 2**32 - 1)


def test_a_pixel_that_saturates_once_is_saturated_in_the_sum(connect):
    rig = connect(chain="offset | defect | flip axis=x | sum frames=3")
    frames = np.full((4, 3, 6), 110, np.uint16)
    frames[0, 0, 0] = frames[1, 0, 1] = frames[3, 0, 2] = frames[:, 2, 5] = 1000
    frames[:, 0, 3] = 999
    rig.control.load("dark", np.full((3, 6), 100, np.float32))
    rig.control.load("defects", (frames == 1000).all(0))
    whole, rest = (each.pixels[:, ::-1] for each in sums_of(rig, frames, saturated_from=1000))
    assert whole[0].tolist() == [3000, 3000, 30, 3 * 899, 30, 30]
    assert rest[0].tolist() == [10, 10, 3000, 899, 10, 10]
    assert (whole[2, 5], rest[2, 5]) == (30, 10)  # a hot pixel stays repaired


def test_the_books_show_what_each_result_holds(start, stack):
    daemon = start(chain="sum frames=4")
    receiver = stack.enter_context(Receiver(daemon.outputs))
    with Sender(daemon.inputs, control=daemon.control, timeout=PATIENCE_S) as sender:
        for number in 0, 1, 3, 4, 5, 6:
            sender.send(numbered(number), number, time_ns=number, meta=number)
    first, rest, end = (receiver.receive(PATIENCE_S, ends=True) for _ in range(3))
    keys = "seq", "frame", "last_frame", "time_ns", "meta", "summed", "summed_frames"
    assert [first.header[key] for key in keys] == [0, 0, 4, 0, 0, 4, [[0, 1], [3, 4]]]
    assert [rest.header[key] for key in keys] == [1, 5, 6, 5, 5, 2, [[5, 6]]]
    assert (first.pixels[0, 0], rest.pixels[0, 0]) == (8, 11)
    assert end.header == {"event": "end", "frames": 6, "results": 2, "missing": 1}
    daemon.await_counts(received=6, processed=6, in_flight=0, summed=6, sums=2, missing=1)


def test_too_many_runs_or_no_numbers_are_not_listed(connect):
    rig = connect(chain="sum frames=40")
    send_numbered(rig.sender, range(0, 80, 2))
    header = rig.receive().header
    assert (header["summed"], header["last_frame"], "summed_frames" in header) == (40, 78, False)
    rig.sender.send(numbered(1))
    rig.sender.end()
    assert not {"last_frame", "summed_frames"} & rig.receive().header.keys()


def test_a_sum_is_never_of_two_settings_shapes_or_series(connect):
    rig = connect(chain="sum frames=5")
    send_numbered(rig.sender, (1, 2))
    rig.daemon.await_counts(processed=2)
    rig.control.chain("sum frames=3")
    send_numbered(rig.sender, (3, 4, 5, 6))
    send_numbered(rig.sender, (7, 8), (2, 2))
    send_numbered(rig.sender, (9,), (2, 2), series="next")
    rig.daemon.await_counts(processed=9)
    rig.control.chain("")
    send_numbered(rig.sender, (10,), (2, 2), series="next")
    results = [rig.receive() for _ in range(6)]
    assert [each.pixels[0, 0] for each in results] == [3, 12, 6, 15, 9, 10]
    assert [each.header["seq"] for each in results] == list(range(6))
    assert [each.header["generation"] for each in results] == [0, 1, 1, 1, 1, 2]


def test_each_source_has_its_sum_and_holds_no_buffer_of_another(start, stack):
    daemon = start("--slots", 1, chain="sum frames=3", ring=True)
    rig = stack.enter_context(Rig(daemon, f"{daemon.ring},queue=1"))

    def send():
        for number, source in np.ndindex(4, 8):
            rig.sender.send(numbered(10 * source + number), number, source=str(source))
        rig.sender.end()

    with meanwhile(send):
        seen = [(int(each.header["source"]), each.pixels[0, 0]) for each in rig.receiver.series(30)]
    assert seen == [(n, 30 * n + 3) for n in range(8)] + [(n, 10 * n + 3) for n in range(8)]


def test_later_stages_see_only_whole_sums(connect):
    rig = connect(chain="sum frames=2 | recursive weight=0.5")
    results = sums_of(rig, [numbered(level) for level in (1, 3, 10, 10, 50)])
    assert [each.pixels[0, 0] for each in results] == [4, 12, 31]
    with pytest.raises(ControlError, match="must come before sum"):
        rig.control.chain("sum | offset")


def test_a_module_that_dies_within_a_sum(connect):
    rig = connect("--tile-ms", 700, chain="sum frames=3")
    for number, column in (0, 0), (0, 1), (1, 0), (2, 0):
        rig.sender.send(numbered(7, (1, 2)), number, tile=(0, column), tiles=(1, 2))
    result = rig.receive()
    assert result.pixels.tolist() == [[21, 21, 2**32 - 1, 2**32 - 1]]
    assert (result.header["incomplete"], result.header["absent_tiles"]) == (True, [[0, 1]])


def test_a_stopping_daemon_sends_the_rest(connect):
    rig = connect(chain="sum frames=10")
    send_numbered(rig.sender, range(3))
    rig.daemon.await_counts(processed=3)
    with meanwhile(rig.daemon.stop):
        assert holdings([rig.receive()]) == [[[0, 2]]]


def test_the_rest_comes_down_late_from_a_gpu(faults, stack, rng):
    rig = stack.enter_context(Rig(stack.enter_context(faults.start(chain="sum frames=4"))))
    frames = [noise(rng, (40, 50)) for _ in range(10)]
    assert_array_equal([each.pixels for each in sums_of(rig, frames)], in_groups(frames, 4))
    rig.control.drain()
    assert rig.control.status()["downloads"]["late"] == 1


def test_a_receiver_that_goes_by_frame_misses_nothing(start, stack):
    daemon = start(chain="sum frames=3")
    receiver = stack.enter_context(Receiver(daemon.outputs, order="frame"))
    with Sender(daemon.inputs, timeout=PATIENCE_S) as sender:
        send_numbered(sender, range(7))
        sender.end()
    assert len(list(receiver.series(PATIENCE_S))) == 3
    assert (receiver.missed, receiver.lost) == (0, [])


def client(*arguments):
    return python("-m", "fluorod", *arguments, "--quiet")


def test_the_clients_take_fewer_results_than_frames(start, rng, tmp_path):
    np.save(tmp_path / "in.npy", frames := rng.integers(0, 65536, (7, 3, 5), np.uint16))
    expected, program = in_groups(frames, 3), find_program("fluorod")
    assert_array_equal(fluorod.process(frames, "sum frames=3", program=program), expected)

    flags = "--chain", "sum frames=3", "--daemon", program, "--backend", "cpu"
    assert "wrote 3 frame(s)" in client("process", tmp_path / "in.npy", tmp_path / "out.h5", *flags)
    with h5py.File(tmp_path / "out.h5") as file:
        assert_array_equal(file["entry/data/data"], expected)

    daemon = start(chain="sum frames=3")
    with Sender(daemon.inputs, timeout=PATIENCE_S) as sender:
        send_numbered(sender, range(7))
        sender.end()
    assert "wrote 3" in client("receive", tmp_path / "out.npy", "--output", daemon.outputs[0])


def test_recordings_have_every_raw_frame_and_every_sum(connect, rng, tmp_path):
    flags = "--record-dir", tmp_path, "--record-last", "1M", "--record-last-keeps", "both"
    rig = connect(*flags, chain="sum frames=3")
    frames = rng.integers(0, 65536, (2, 4, 3, 5), np.uint16)
    raw, sums = np.concatenate(frames), in_groups(frames[0], 3) + in_groups(frames[1], 3)
    rig.control.record_start("both", contents="both")
    for series in frames:
        sums_of(rig, series)
    rig.control.record_stop()
    with h5py.File(tmp_path / "both.h5") as file:
        entry = file["entry"]
        assert_array_equal(entry["raw/data"], raw)
        assert_array_equal(entry["data/data"], sums)
        columns = [list(entry["frames"][name]) for name in ("frame", "last_frame", "summed")]
        assert columns == [[0, 3] * 2, [2, 3] * 2, [3, 1] * 2]
        assert list(entry["raw_frames/frame"]) == [0, 1, 2, 3] * 2
        assert json.loads(entry["frames/header"][0])["summed_frames"] == [[0, 2]]

    again = "--as-recorded", "--daemon", find_program("fluorod"), "--backend", "cpu"
    client("process", tmp_path / "both.h5", tmp_path / "again.npy", *again)
    assert_array_equal(np.load(tmp_path / "again.npy"), sums)

    assert rig.control.record_last(3, "sums.tif")["frames"] == 3
    assert_array_equal(tifffile.imread(tmp_path / "sums.tif", key=slice(None)), sums[1:])
    rig.control.record_last(99, "pair.tif", contents="both")
    assert_array_equal(tifffile.imread(tmp_path / "pair.tif", key=slice(None)), sums)
    assert_array_equal(tifffile.imread(tmp_path / "pair.raw.tif", key=slice(None)), raw)


def test_rests_leave_in_the_order_of_their_frames_whichever_source_came_first(connect):
    """Or a replay, whose daemon has another past, would give them in another order."""
    rig = connect(chain="sum frames=9")
    for order in "ab", "ba", "aba":
        for source in order:
            rig.sender.send(numbered(1), source=source)
        rig.sender.end()
        results = list(rig.receiver.series(PATIENCE_S))
        assert "".join(each.header["source"] for each in results) == order[-2:]


def test_a_recording_that_stops_has_the_open_sum_and_the_outputs_the_whole(faults, stack, tmp_path):
    flags = "--record-dir", tmp_path, "--record-last", "1M"
    rig = stack.enter_context(Rig(stack.enter_context(faults.start(*flags, chain="sum frames=3"))))
    rig.control.record_start("run")
    for number in range(5):
        rig.sender.send(numbered(10**number), number)
    rig.daemon.await_counts(processed=5)
    reply = rig.control.record_stop()
    assert (reply["frames"], reply["lost"]) == (2, 0)
    with h5py.File(tmp_path / "run.h5") as file:
        assert list(file["entry/data/data"][:, 0, 0]) == [111, 11000]
        assert list(file["entry/frames/summed"]) == [3, 2]

    rig.control.record_start("none")
    assert rig.control.record_stop()["frames"] == 0
    rig.sender.send(numbered(7), 5)
    assert [rig.receive().pixels[0, 0] for _ in range(2)] == [111, 11007]
    rig.control.drain()
    assert rig.control.record_last(9, "last")["frames"] == 2
