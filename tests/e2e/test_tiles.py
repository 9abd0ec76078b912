"""Frames that come in tiles, on several inputs and the ring, also when a module fails."""

import itertools
import json

import numpy as np
import pytest
import zmq

from e2e.dialects import bslz4, sls, sls_end
from e2e.rig import DTYPES, meanwhile, noise, python
from fluorod import DeliveryError, End, Receiver, Sender
from harness.daemon import PATIENCE_S, wait_until

NEVER = ("--tile-ms", 60000)  # so that a test which waits for it fails
SOON = ("--tile-ms", 700)
GRID = (2, 2)
ALL = range(4)
ABSENT = 65535


def picture(number, series=0):
    return (np.arange(6 * 8).reshape(6, 8) + 100 * number + 20000 * series).astype(np.uint16)


def cut(pixels, index, grid=GRID):
    row, column = divmod(index, grid[1])
    return np.ascontiguousarray(np.hsplit(np.vsplit(pixels, grid[0])[row], grid[1])[column])


def without(pixels, *indices):
    pixels = pixels.copy()
    for index in indices:
        row, column = divmod(index, GRID[1])
        pixels[3 * row : 3 * row + 3, 4 * column : 4 * column + 4] = ABSENT
    return pixels


def tile(index, number, pixels=None, data=None, grid=GRID, **more):
    part = cut(picture(number) if pixels is None else pixels, index, grid)
    header = {"dtype": part.dtype.str, "shape": part.shape, "frame": number}
    header |= {"tile": divmod(index, grid[1]), "tiles": grid, **more}
    return [json.dumps(header).encode(), part.tobytes() if data is None else data]


def end(**more):
    return [json.dumps({"event": "end", **more}).encode()]


class Detector:
    """A daemon with a socket for each of its inputs. Tile i goes to input i, in turn."""

    def __init__(self, daemon, sockets, receiver):
        self.daemon, self.sockets, self.receiver = daemon, sockets, receiver
        self.sent = 0

    def put(self, index, *messages):
        for parts in messages:
            self.sockets[index % len(self.sockets)].send_multipart(parts)
            self.sent += len(parts) > 1

    def send(self, numbers, indices=ALL, series=0, name=None, **more):
        for number in numbers:
            for index in indices:
                self.put(index, tile(index, number, picture(number, series), series=name, **more))

    def end(self, indices=ALL, **more):
        for index in indices:
            self.put(index, end(**more))

    def settle(self):
        """Until the daemon has begun to read the last tile that was sent."""
        inputs = lambda: self.daemon.control.status()["inputs"]  # noqa: E731
        wait_until(inputs, lambda each: sum(one["received"] for one in each) == self.sent)

    def receive(self):
        return self.receiver.receive(PATIENCE_S, ends=True)

    def expect(self, numbers, *absent, series=0):
        for number in numbers:
            result = self.receive()
            assert result.header.get("frame") == number
            assert np.array_equal(result.pixels, without(picture(number, series), *absent))
            named = [list(divmod(index, GRID[1])) for index in absent]
            assert result.header.get("absent_tiles", []) == named
            assert result.header.get("incomplete", False) == bool(absent)

    def expect_end(self):
        result = self.receive()
        assert isinstance(result, End)
        return result.header

    def await_troubles(self, **expected):
        def troubles():
            self.daemon.control.drain()
            status = self.daemon.control.status()
            counts = status["frames"] | status["tiles"]
            assert counts["received"] == sum(
                counts[key] for key in ("processed", "dropped", "rejected", "in_flight")
            )
            keys = (
                "missing",
                "late",
                "repeated",
                "dropped",
                "rejected",
                "incomplete",
                *status["tiles"],
            )
            return {key: counts[key] for key in keys if counts[key]}

        wait_until(troubles, lambda seen: seen == expected)

    def last_error(self):
        return self.daemon.control.status()["last_error"]


@pytest.fixture
def detector(start, stack, plain_socket):
    def started(*flags, inputs=4, **options):
        daemon = start(*flags, inputs=["tcp"] * inputs, **options)
        sockets = [plain_socket(zmq.PUSH, each) for each in daemon.inputs]
        return Detector(daemon, sockets, stack.enter_context(Receiver(daemon.outputs)))

    return started


def test_tiles_of_any_type_and_form_land_in_their_places(detector, rng):
    rig = detector(*NEVER, inputs=3)
    forms = [(dtype, grid) for dtype in (*DTYPES, ">u2") for grid in ((3, 1), (2, 3))]
    frames = [
        noise(rng, (12, 15), dtype.replace(">u2", "uint16")).astype(dtype) for dtype, _ in forms
    ]
    for number, (pixels, (_, grid)) in enumerate(zip(frames, forms, strict=True)):
        for index in rng.permutation(grid[0] * grid[1]).tolist():
            packed = {"data": bslz4(cut(pixels, index, grid)), "compression": "bslz4"}
            more = packed if index % 2 else {}
            rig.put(index + number, tile(index, number, pixels, grid=grid, meta=index, **more))
        result = rig.receive()
        assert np.array_equal(result.pixels, pixels)
        assert result.header["meta"] == 0
        assert not {"tile", "tiles", "invalid", "incomplete"} & result.header.keys()
    rig.await_troubles()


@pytest.mark.parametrize("inputs", [1, 3])
def test_tiles_in_any_order(detector, rng, inputs):
    rig = detector(*NEVER, inputs=inputs)
    for turn, each in enumerate(rng.permutation(40 * 4).tolist()):
        rig.put(turn, tile(each % 4, each // 4))
    results = {(result := rig.receive()).header["frame"]: result.pixels.copy() for _ in range(40)}
    assert all(np.array_equal(results[number], picture(number)) for number in range(40))
    assert not any(rig.daemon.control.status()["tiles"].values())


def test_sockets_and_the_ring_make_one_series_with_one_end(start, stack):
    daemon = start(*NEVER, "--queue-bytes", 200, inputs=["ipc", "tcp"], ring=True)
    receiver = stack.enter_context(Receiver(daemon.outputs))

    def module(index, endpoint):
        with Sender(endpoint, timeout=PATIENCE_S) as sender:
            for series in range(3):
                for number in range(50):
                    part = cut(picture(number, series), index)
                    sender.send(part, number, tile=divmod(index, 2), tiles=GRID)
                sender.end()
            daemon.await_counts(processed=150)

    for index, endpoint in enumerate([*daemon.inputs, daemon.ring, daemon.ring]):
        stack.enter_context(meanwhile(module, index, endpoint))
    rig = Detector(daemon, [], receiver)
    for series in range(3):
        rig.expect(range(50), series=series)
        assert rig.expect_end() == {"event": "end", "frames": 50, "results": 50 * (series + 1)}
    rig.await_troubles()


def test_a_module_may_start_after_another_has_ended_and_left(start, stack):
    """It then gets the descriptor of that one's connection."""
    daemon = start(*NEVER, ring=True)
    rig = Detector(daemon, [], stack.enter_context(Receiver(daemon.outputs)))

    def send(sender, index):
        for number in range(2):
            sender.send(cut(picture(number), index), number, tile=divmod(index, 2), tiles=GRID)

    with Sender(daemon.ring) as first:
        send(first, 0)
        for index in 1, 2, 3:
            with Sender(daemon.ring) as sender:
                send(sender, index)
                sender.end()
            wait_until(lambda: daemon.control.status()["ring"]["producers"] == 1)
        first.end()
        rig.expect(range(2))
    rig.await_troubles()


def test_one_sender_of_all_tiles_has_its_proof(start, stack):
    daemon = start(*NEVER)
    stack.enter_context(Receiver(daemon.outputs))
    with Sender(daemon.inputs, control=daemon.control, timeout=PATIENCE_S) as sender:
        for number, index in np.ndindex(3, 4):
            sender.send(cut(picture(number), index), number, tile=divmod(index, 2), tiles=GRID)
        with pytest.raises(ValueError, match="within"):
            sender.send(picture(0), 3, tile=(2, 0), tiles=GRID)
    assert daemon.control.status()["last_series"]["received"] == 3


def test_a_module_that_dies_midway_loses_nothing_else(detector):
    # With room for two frames, a wait for each would outlast the test's patience.
    rig = detector("--tile-ms", 1000, "--queue-bytes", 200)
    rig.send(range(5))
    rig.expect(range(5))
    with meanwhile(rig.send, range(5, 150), (0, 1, 3)):
        rig.expect(range(5, 150), 2)
    rig.end((0, 1, 3), frames=150)
    assert rig.expect_end() == {"event": "end", "frames": 150, "results": 150}
    rig.await_troubles(incomplete=145, absent=145)
    assert rig.last_error() == f"frame 149 lacks tile [1, 0] from {rig.daemon.inputs[2]}"
    inputs = rig.daemon.control.status()["inputs"]
    assert [each["incomplete"] for each in inputs] == [0, 0, 145, 0]

    rig.send(range(3), series=1)
    rig.expect(range(3), series=1)


def test_an_absent_tile_has_no_data_for_the_chain(detector):
    rig = detector(*SOON, chain="median size=3")
    for index in range(3):
        rig.put(index, tile(index, 0, np.full((6, 8), 5, np.float32)))
    result = rig.receive()
    assert result.header["invalid"] == -1
    assert np.array_equal(result.pixels, np.where(without(picture(0), 3) == ABSENT, -1, 5))


def test_a_late_module_is_discarded_and_comes_back(detector):
    rig = detector(*SOON, inputs=1)
    rig.send(range(3), (0, 1, 2))
    rig.expect(range(3), 3)
    rig.send(range(3), (3,))
    rig.send((3,), (3, 0, 1, 2))
    rig.expect((3,))
    rig.await_troubles(incomplete=3, absent=3, discarded=3)
    assert "tile [1, 1] of frame 2" in rig.last_error()
    assert "too late" in rig.last_error()

    rig.send((4,))
    rig.expect((4,))


@pytest.mark.parametrize("name", [None, "same"])
def test_a_module_that_missed_a_series_does_not_shift_the_next(detector, name):
    rig = detector(*SOON, inputs=1)
    rig.send(range(2), (1, 2, 3), name=name)
    rig.end((0,))
    rig.send(range(2), series=1, name=name)
    rig.end((0,))
    rig.expect(range(2), 0)
    rig.expect_end()
    rig.expect(range(2), series=1)
    rig.expect_end()
    rig.await_troubles(incomplete=2, absent=2)


def test_tiles_that_come_after_the_end_make_no_frames(detector):
    rig = detector(*SOON, inputs=2)
    for number, index in np.ndindex(3, 3):
        rig.put(0, tile(index, number))
    rig.end((0,), frames=3)
    rig.expect(range(3), 3)
    rig.expect_end()
    rig.send(range(3), (3,))
    rig.end((1,), frames=3)
    rig.await_troubles(incomplete=3, absent=3, discarded=3)
    assert rig.daemon.counts()["received"] == 3
    assert rig.daemon.control.status()["last_series"]["number"] == 1


def test_tiles_that_come_twice_are_discarded(detector):
    rig = detector(*NEVER, inputs=1)
    rig.send((0,), (0, 0, 1, 2, 3, 3))
    rig.send((1, 2))
    rig.put(0, tile(1, 0, picture(9)))
    rig.send((3,))
    rig.put(0, tile(2, 1, picture(9)), end(frames=4))
    rig.expect(range(4))
    assert "missing" not in rig.expect_end()
    rig.await_troubles(discarded=4)


def test_numbers_that_start_over_without_an_end_are_a_new_series(detector):
    rig = detector(*NEVER, inputs=1)
    for series in range(3):
        rig.send(range(3), series=series)
        rig.expect(range(3), series=series)
    assert not any(rig.daemon.control.status()["tiles"].values())


def test_a_module_that_runs_ahead_and_skips_a_frame(detector):
    rig = detector(*NEVER, "--queue-bytes", 200)
    rig.send(range(1, 4), (0,))
    rig.settle()
    rig.send(range(4), (1, 2, 3))
    rig.expect((0,), 0)
    rig.expect(range(1, 4))


def test_one_large_frame_does_not_narrow_the_window_for_good(detector):
    rig = detector(*NEVER, "--queue-bytes", 2000)
    for index in ALL:
        rig.put(index, tile(index, 0, np.zeros((60, 80), np.uint16)))
    assert rig.receive().pixels.shape == (60, 80)
    rig.send(range(1, 19), (0,))
    rig.settle()
    rig.send(range(1, 19), (1, 2, 3))
    rig.expect(range(1, 19))


def test_a_frame_of_which_no_tile_comes_is_missing(detector):
    rig = detector(*NEVER)
    rig.send((0, 2))
    rig.expect((0, 2))
    rig.await_troubles(missing=1)


@pytest.mark.parametrize("order", [(1, 0, 2, 3), (0, 2, 1, 3)])
def test_a_bad_tile_costs_only_itself_and_no_wait(detector, order):
    rig = detector(*NEVER, inputs=1)
    faults = {
        "unlike the others": {"pixels": np.zeros((6, 8), np.uint32)},
        "5 x 3": {"pixels": np.zeros((6, 10), np.uint16)},
        "length": {"data": b"short"},
        "": {"data": b"damaged" * 9, "compression": "bslz4"},
    }
    for number, (words, fault) in enumerate(faults.items()):
        rig.put(0, *(tile(index, number, **(fault if index == 1 else {})) for index in order))
        rig.expect((number,), 1)
        assert f"frame {number} lacks tile [0, 1] from" in rig.last_error()
        assert words in rig.last_error()
    rig.await_troubles(incomplete=4, absent=4, discarded=4)


def test_unusable_tiles_and_frames_are_rejected(detector):
    rig = detector(*NEVER, "--max-frame-bytes", 100, inputs=1)
    cases = [
        ([tile(0, 0, tile=[2, 0])], "header", "within"),
        ([tile(0, 0, tiles=[17, 16])], "header", "at most 256"),
        ([tile(0, 0, frame=None)], "header", 'no "frame"'),
        ([[*end(frame=0, tile=[0, 0], tiles=GRID), b""]], "parts", "an end of series"),
        ([[*end(frame=0, tile=[-1, 999], tiles=GRID), b""]], "parts", "an end of series"),
        ([tile(i, 0, np.zeros((6, 8), np.uint32)) for i in ALL], "size", "192 bytes"),
        ([tile(i, 1, data=b"") for i in ALL], "length", "0 bytes"),
    ]
    for count, (messages, cause, words) in enumerate(cases, 1):
        before = rig.daemon.control.status()["rejected_by"][cause]
        rig.put(0, *messages)
        status = rig.daemon.await_counts(rejected=count)
        assert status["rejected_by"][cause] == before + 1
        assert words in status["last_error"]
    rig.send((2,))
    rig.expect((2,))
    rig.await_troubles(rejected=len(cases))


def test_sources_are_put_together_apart(detector):
    rig = detector(*NEVER, inputs=1)
    for index in ALL:
        for series, source in enumerate("ab"):
            rig.send((0,), (index,), series, source=source)
    rig.expect((0,), series=0)
    rig.expect((0,), series=1)


def test_overload_drops_whole_frames(start, plain_socket):
    daemon = start(*NEVER, "--overload", "drop", "--slots", 2, outputs=["ipc,push,queue=1"])
    socket = plain_socket(zmq.PUSH, daemon.inputs[0])
    for number, index in np.ndindex(30, 4):
        socket.send_multipart(tile(index, number))
    counts = daemon.await_counts(received=30)["frames"]
    assert counts["dropped"] > 0
    with Receiver(daemon.outputs) as receiver:
        for _ in range(30 - counts["dropped"]):
            result = receiver.receive(PATIENCE_S)
            assert np.array_equal(result.pixels, picture(result.header["frame"]))
    assert daemon.counts()["incomplete"] == 0


def test_a_stopping_daemon_sends_the_frame_that_waits(detector):
    rig = detector(*NEVER)
    rig.send((0,), (0, 1, 2))
    rig.settle()
    with meanwhile(rig.daemon.stop):
        rig.expect((0,), 3)


def test_slsreceiver_modules_that_end_early_or_lose_packets(detector):
    def module(index, number, **more):
        place = {"detshape": [2, 2], "row": index // 2, "column": index % 2}
        return sls(cut(picture(number), index), number, progress=25 * (number + 1), **place, **more)

    rig = detector("--tile-ms", 1000)
    for index in ALL:
        rig.put(index, module(index, 0, completeImage=int(index != 2)))
    assert rig.receive().header["incomplete"]
    assert f"tile [1, 0] of frame 0 on {rig.daemon.inputs[2]} lacks packets" in rig.last_error()

    rig.put(1, sls_end())
    for number in 1, 2, 3:
        for index in 0, 2, 3:
            rig.put(index, module(index, number))
        rig.expect((number,), 1)
    for index in 0, 2, 3:
        rig.put(index, sls_end())
    assert rig.expect_end() == {"event": "end", "series": "run_2", "frames": 4, "results": 4}
    rig.await_troubles(incomplete=4, absent=3)


def port(index, number, frames, series=0, lost=0, counter=100):
    """slsReceiver counts from the first frame that reached the port, and names series alike."""
    place = {"detshape": [2, 2], "row": index // 2, "column": index % 2}
    place |= {"progress": 100 * (number - lost + 1) / frames}
    place |= {"frameNumber": counter + frames * series + number}
    return sls(cut(picture(number, series), index), number - lost, **place)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0)])
def test_a_port_that_lost_the_first_frames_is_lined_up_with_the_others(detector, order):
    rig = detector(*SOON, inputs=1)
    for series in 0, 1:
        for index in order:
            lost = 2 * (index == 0)
            rig.put(0, *(port(index, number, 5, series, lost) for number in range(lost, 5)))
        rig.put(0, *[sls_end()] * 4)
        rig.expect((0, 1), 0, series=series)
        rig.expect((2, 3, 4), series=series)
        assert rig.expect_end()["frames"] == 5
    rig.await_troubles(incomplete=4, absent=4)


def test_a_port_that_missed_an_acquisition_fills_it_with_nothing_of_the_next(detector):
    rig = detector(*SOON, inputs=1)
    rig.put(0, *(port(index, 0, 1) for index in (0, 1, 2)))
    rig.put(0, *(port(index, 0, 1, series=1) for index in (3, 2, 1, 0)), *[sls_end()] * 4)
    rig.expect((0,), 3)
    rig.expect_end()
    rig.expect((0,), series=1)
    rig.await_troubles(incomplete=1, absent=1)


def test_an_abort_casts_no_doubt_on_a_port_that_lost_the_first_frames(detector):
    rig = detector(*SOON, inputs=1)
    for index in ALL:
        lost = 2 * (index == 1)
        rig.put(0, *(port(index, number, 9, lost=lost) for number in range(lost, 5)))
    rig.put(0, *[sls_end()] * 4)
    rig.expect((0, 1), 1)
    rig.expect((2, 3, 4))
    rig.expect_end()
    rig.await_troubles(incomplete=2, absent=2, missing=4)


def test_a_reset_counter_leads_no_port_back_into_an_acquisition_that_it_missed(detector):
    rig = detector(*SOON, inputs=1)
    rig.put(0, *(port(index, 0, 1) for index in (1, 2, 3)))
    rig.put(0, *(port(index, 0, 1, series=1) for index in (1, 2, 3, 0)))
    rig.put(0, *(port(index, 0, 1, series=2, counter=98) for index in ALL))
    rig.expect((0,), 0)
    for series in 1, 2:
        rig.expect_end()
        rig.expect((0,), series=series)
    assert rig.daemon.control.status()["tiles"] == {"absent": 1, "discarded": 0, "doubtful": 0}


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0)])
def test_a_module_that_is_rebooted_after_few_frames_splits_no_acquisition(detector, order):
    rig = detector(*NEVER, inputs=1)
    for series in range(3):
        for number, index in itertools.product(range(2), order):
            rig.put(0, port(index, number, 2, series, counter=1 if series and not index else 100))
        rig.put(0, *[sls_end()] * 4)
        rig.expect(range(2), series=series)
        rig.expect_end()


def test_doubt_names_the_input_of_a_module_that_came_last(detector):
    rig = detector(*SOON, inputs=1)
    for series in range(2):
        rig.send(range(2), (0, 1, 2), series)
    rig.send(range(2), (3,))
    rig.end((0,))
    wait_until(rig.last_error, lambda words: "wrong series" in (words or ""))
    assert f"2 tile(s) [1, 1] on {rig.daemon.inputs[0]} " in rig.last_error()


def test_a_module_whose_counter_is_out_of_step_goes_by_its_index(detector):
    rig = detector(*NEVER)
    for number in range(3):
        for index, counter in enumerate((5000, 1, 5000, 90000)):
            rig.put(index, port(index, number, 3, counter=counter))
    rig.expect(range(3))
    rig.await_troubles()


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0)])
def test_so_does_one_that_is_out_of_step_by_less_than_a_long_acquisition(detector, order):
    rig = detector(*NEVER, inputs=1)
    for number in range(3):
        rig.put(0, *(port(index, number, 9999, counter=5000 if index else 1) for index in order))
    rig.expect(range(3))
    rig.await_troubles()


@pytest.mark.parametrize("lead", [1, -2])
def test_a_counter_that_is_a_little_out_of_step_spoils_no_short_series(detector, lead):
    rig = detector(*NEVER, inputs=1)
    for series in range(3):
        for index in 1, 0, 2, 3:
            counter = 9 + lead * (index == 0)
            rig.put(0, *(port(index, number, 4, series, counter=counter) for number in range(4)))
        rig.put(0, *[sls_end()] * 4)
        rig.expect(range(4), series=series)
        rig.expect_end()


def test_tiles_that_have_left_before_that_shows_are_counted(detector):
    rig = detector(*SOON, inputs=1)

    def send(numbers, indices):
        for number in numbers:
            rig.put(0, *(port(index, number, 9, counter=1 + (index == 2)) for index in indices))

    send(range(3), (0, 1, 3))
    send(range(2), (2,))
    results = [rig.receive().header for _ in range(3)]
    assert [each.get("absent_tiles") for each in results] == [[[1, 0]], None, None]
    send(range(2, 9), (2,))
    rig.settle()
    send(range(3, 9), (0, 1, 3))
    rig.expect(range(3, 9))
    rig.await_troubles(incomplete=1, absent=1, discarded=1, doubtful=2)


def test_a_replay_keeps_which_frames_were_incomplete(detector, tmp_path):
    rig = detector(*SOON, "--record-dir", tmp_path, inputs=1)
    rig.daemon.control.record_start("run", "raw")
    rig.send([0])
    rig.send([1], (0, 1, 2))
    rig.end([0])
    rig.expect([0])
    rig.expect([1], 3)
    rig.expect_end()
    rig.daemon.control.record_stop()
    python(
        "-m",
        "fluorod",
        "send",
        tmp_path / "run.h5",
        "--input",
        rig.daemon.inputs[0],
        "--control",
        rig.daemon.control.address,
    )
    assert [rig.receive().header.get("incomplete") for _ in range(2)] == [None, True]
    rig.daemon.await_counts(incomplete=2)


def test_a_sender_on_the_ring_learns_of_a_whole_frame_that_is_rejected(start):
    daemon = start(*NEVER, chain="offset", outputs=["ipc,pub"], ring=True)
    daemon.control.load("dark", picture(0)[1:])
    with Sender(daemon.ring, control=daemon.control.address, timeout=PATIENCE_S) as sender:
        for index in ALL:
            sender.send(cut(picture(0), index), 7, tile=divmod(index, 2), tiles=GRID)
        with pytest.raises(DeliveryError):
            sender.end()
        assert [(each.frame, "8 x 6" in each.reason) for each in sender.rejections()] == [(7, True)]


def test_an_end_before_a_ports_first_tile_does_not_split_the_series(detector):
    """That of an acquisition without frames may come after a faster port has begun the next."""
    rig = detector(*NEVER)
    rig.put(0, port(0, 0, 3))
    rig.settle()
    rig.put(3, sls_end(), *(port(3, number, 3) for number in range(3)))
    rig.settle()
    for index in ALL:
        rig.put(index, *(port(index, n, 3) for n in range(index == 0, 3) if index != 3), sls_end())
    rig.expect(range(3))
    assert rig.expect_end()["frames"] == 3
    rig.await_troubles()
