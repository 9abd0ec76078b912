"""Both libraries' merge of several daemons, which are scripted here."""

import contextlib
import json
import random
import time

import numpy as np
import pytest
import zmq
from peers import PATIENCE_S, picture, publish, result_header

from fluorod import End, Gap, Receiver
from harness.library import LibraryReceiver

NEVER = 1000  # as a gap timeout: any wait for it fails the test
SOON = 0.2


class Farm:
    def __init__(self, outputs, receiver):
        self.outputs, self.receiver = outputs, receiver
        self.seqs = [1000 * lane for lane in range(len(outputs))]  # each counts by itself

    def give(self, lane, *numbers, **more):
        for number in numbers:
            header = result_header(picture(abs(number)), self.seqs[lane]) | {"frame": number} | more
            self.outputs[lane].send_multipart([json.dumps(header).encode(), picture(abs(number))])
            self.seqs[lane] += 1

    def end(self, *lanes, **more):
        for lane in lanes:
            self.outputs[lane].send_json({"event": "end", "results": self.seqs[lane]} | more)

    def take(self, count):
        """Returns frames' numbers, and "end"."""
        taken = [self.receiver.receive(PATIENCE_S, ends=True) for _ in range(count)]
        for each in taken:
            if not isinstance(each, End) and each.header["frame"] is not None:
                assert np.array_equal(each.pixels, picture(abs(each.header["frame"])))
        return ["end" if isinstance(each, End) else each.header["frame"] for each in taken]

    def expect(self, *messages):
        assert self.take(len(messages)) == list(messages)

    def expect_nothing(self):
        with pytest.raises(TimeoutError):
            self.receiver.receive(0.05, ends=True)

    def lost(self):
        lost = [(gap.series, number) for gap in self.receiver.lost for number in gap.frames]
        assert self.receiver.missed == len(lost)
        return [number if series is None else (series, number) for series, number in lost]


@pytest.fixture(params=[Receiver, LibraryReceiver], ids=["python", "c"])
def farm(request, listen):
    def opened(lanes, gap_timeout, options="", **more):
        outputs, addresses = zip(*(listen(zmq.PUSH, queue=0) for _ in range(lanes)), strict=True)
        endpoints = [f"{address},push{options}" for address in addresses]
        receiver = request.param(endpoints, gap_timeout=gap_timeout, **more)
        return Farm(outputs, stack.enter_context(receiver))

    with contextlib.ExitStack() as stack:
        yield opened


@pytest.mark.parametrize("ends", ["on all", "on one"])
@pytest.mark.parametrize("numbers", ["named", "anew", "running on"])
@pytest.mark.parametrize("seed", range(3))
def test_uneven_shares_of_many_series_come_in_order(farm, seed, numbers, ends):
    """One daemon's whole share is sent before the next one's, so each wait is needed."""
    rng, farm = random.Random(seed), farm(3, NEVER)
    shares, expected, start = [[], [], []], [], 0
    for series in range(5):
        label = {"series": f"s{series}"} if numbers == "named" else {}
        lanes = [0, 1, 2, *rng.choices(range(3), [1, 3, 9], k=rng.randrange(20)), 0, 1, 2]
        for number, lane in enumerate(lanes, start):
            shares[lane].append((number, label))
        for lane in range(3) if ends == "on all" else [rng.randrange(3)]:
            shares[lane].append((None, label | {"frames": len(lanes)}))
        expected += [*range(start, start + len(lanes)), "end"]
        start += len(lanes) * (numbers == "running on")

    for lane in rng.sample(range(3), 3):
        for number, more in shares[lane]:
            farm.end(lane, **more) if number is None else farm.give(lane, number, **more)
    if (numbers, ends) == ("running on", "on one"):  # nothing tells frames to wait for the end
        taken = farm.take(len(expected))
        assert sorted(taken, key=lambda each: each == "end") == [*range(start), *["end"] * 5]
    else:
        farm.expect(*expected)
    farm.expect_nothing()
    assert (farm.lost(), farm.receiver.late) == ([], 0)


@pytest.mark.parametrize("seed", range(5))
def test_every_loss_is_named_without_a_wait_while_all_hosts_live(farm, seed):
    rng, farm = random.Random(seed), farm(3, NEVER)
    expected, lost = [], []
    for series in "abcd":
        kept = [number for number in range(30) if rng.random() < 0.6]
        for number in kept:
            farm.give(rng.randrange(3), number, series=series)
        farm.end(0, 1, 2, series=series, frames=30)
        expected += [*kept, "end"]
        lost += [(series, number) for number in range(30) if number not in kept]
    farm.expect(*expected)
    assert farm.lost() == lost


def test_a_frame_that_is_due_is_waited_for_and_so_is_the_end(farm):
    farm = farm(2, NEVER)
    farm.give(0, 1, 3)
    farm.end(0, frames=5)
    farm.expect_nothing()
    farm.give(1, 0, 2)
    farm.expect(0, 1, 2, 3)
    farm.expect_nothing()
    farm.give(1, 4)
    farm.expect(4, "end")


def test_a_lost_host_is_not_waited_for_again_and_rejoins(farm):
    farm = farm(2, SOON)
    farm.give(1, 1)
    farm.give(0, *range(0, 1000, 2))
    began = time.monotonic()
    farm.expect(0, 1, *range(2, 1000, 2))
    assert time.monotonic() - began < 500 * SOON / 5
    assert farm.lost() == list(range(3, 999, 2))

    farm.seqs[1] = 0
    farm.give(1, 999)
    farm.expect(999)
    farm.give(0, 1001)
    with pytest.raises(TimeoutError):
        farm.receiver.receive(0, ends=True)
    farm.give(1, 1000)
    assert sorted(farm.take(2)) == [1000, 1001]
    assert farm.receiver.missed == 498


def test_a_lost_host_is_waited_for_ever_more_rarely_amid_other_losses(farm):
    farm = farm(2, SOON)
    numbers = [number for number in range(7000) if number % 70 != 1]
    farm.give(0, *numbers)
    began = time.monotonic()
    farm.expect(*numbers)
    assert time.monotonic() - began < 100 * SOON * 0.75
    assert farm.lost() == list(range(1, 7000, 70))


def test_short_series_do_not_each_wait_for_a_lost_host(farm):
    farm = farm(2, SOON)
    for series in range(200):
        farm.give(0, 0, series=str(series))
        farm.end(0, series=str(series), frames=2)
    began = time.monotonic()
    farm.expect(*[0, "end"] * 200)
    assert time.monotonic() - began < 200 * SOON / 2
    assert farm.lost() == [(str(series), 1) for series in range(200)]


def test_what_comes_after_all_is_handed_out_and_taken_back(farm):
    farm = farm(2, SOON)
    farm.give(0, 0, 4, series="a")
    farm.end(0, series="a", frames=6)
    farm.give(0, 0, series="b")
    farm.expect(0, 4, "end", 0)
    assert farm.lost() == [("a", 1), ("a", 2), ("a", 3), ("a", 5)]

    farm.give(1, 2, 5, series="a")
    farm.end(1, series="a", frames=6)
    farm.give(1, 1, series="b")
    farm.expect(2, 5, 1)
    assert (farm.lost(), farm.receiver.late) == ([("a", 1), ("a", 3)], 2)


@pytest.mark.parametrize("copies", [1, 2])
def test_an_end_that_comes_after_all_tells_what_its_series_lost_at_the_edges(farm, copies):
    farm = farm(3, SOON)
    farm.give(0, 1, 2, series="a")
    farm.give(0, 0, series="b")
    farm.expect(1, 2, 0)
    farm.end(*range(1, 1 + copies), series="a", frames=5)
    farm.give(1, 1, series="b")
    farm.give(2, 2, series="b")
    assert sorted(farm.take(2)) == [1, 2]
    assert farm.lost() == [("a", 0), ("a", 3), ("a", 4)]


def test_a_restart_is_counted_once_even_if_only_an_end_shows_it(farm):
    farm = farm(1, NEVER, order="frame")
    farm.give(0, 0, 1)
    farm.seqs[0] = 0
    farm.end(0)
    farm.expect(0, 1, "end")
    assert farm.receiver.restarts == 1
    farm.give(0, 0)
    farm.expect(0)
    assert farm.receiver.restarts == 1


def test_stragglers_beyond_what_was_seen_do_not_split_a_series(farm):
    farm = farm(3, SOON)
    farm.give(0, 3, series="a")
    farm.expect(3)
    farm.give(1, 1, series="a")
    farm.expect(1)
    farm.give(0, 0, series="b")
    farm.expect(0)
    farm.give(2, 5, series="a")
    farm.expect(5)
    farm.give(0, 2, series="b")
    farm.expect(2)
    assert farm.lost() == [("a", 2), ("a", 4), ("b", 1)]


def test_a_new_count_is_not_taken_for_frames_that_the_last_one_lost(farm):
    farm = farm(2, NEVER)
    farm.give(0, 0, 2, 4)
    farm.give(1, 3, 5)
    farm.expect(0, 2, 3, 4, 5)
    farm.end(0, frames=6)
    farm.end(1, frames=6)
    farm.give(0, 0)
    farm.give(1, 1)
    farm.expect("end", 0, 1)
    assert farm.lost() == [1]


@pytest.mark.parametrize("names", ["ab", "aa"])
def test_an_end_that_comes_twice_from_one_host_ends_one_series(farm, names):
    farm = farm(2, NEVER)
    for series in names:
        farm.give(0, 0, 1, series=series)
        farm.end(0, 0, series=series, frames=2)
    farm.expect(0, 1, "end", 0, 1, "end")
    farm.expect_nothing()
    assert farm.lost() == []


def test_frames_that_overtake_an_end_count_for_their_own_series(farm):
    farm = farm(2, NEVER)
    farm.give(0, 0, 1, 2, 3)
    farm.expect(0, 1, 2, 3)
    farm.end(1, frames=3)
    farm.expect("end")
    farm.give(1, 4)
    farm.end(1, frames=3)
    farm.expect(4)
    farm.expect_nothing()
    farm.give(0, 6)
    farm.expect("end", 6)
    assert farm.lost() == [5]


def test_an_end_without_a_count_on_one_host_costs_the_others_nothing(farm):
    farm = farm(2, SOON)
    farm.give(0, 0)
    farm.give(1, 1)
    farm.end(0)
    farm.expect(0, 1, "end")
    farm.give(0, 0, 2)
    farm.expect(0)
    with pytest.raises(TimeoutError):  # it still waits for the other host
        farm.receiver.receive(0, ends=True)


@pytest.mark.parametrize(
    ("came", "lost"), [([2, 3], [0, 1, 4]), ([101, 102], [103, 104, 105]), ([], [0, 1, 2, 3, 4])]
)
def test_the_count_in_the_end_tells_of_the_first_and_last_frames(farm, came, lost):
    farm = farm(1, NEVER, order="frame")
    farm.give(0, *came)
    farm.end(0, frames=5)
    farm.expect(*came, "end")
    assert farm.lost() == lost


def test_a_series_is_taken_to_start_as_the_last_did_or_where_it_stopped(farm):
    farm = farm(1, NEVER, order="frame")
    for came in [1, 2, 3], [2], [5]:
        farm.give(0, *came)
        farm.end(0, frames=3)
        farm.expect(*came, "end")
    assert farm.lost() == [1, 3, 4, 6]


def test_only_the_latest_gaps_are_kept_and_all_are_counted(farm):
    farm = farm(1, NEVER, order="frame")
    farm.give(0, *range(0, 8400, 2))
    farm.take(4200)
    assert farm.receiver.missed == 4199
    assert farm.receiver.lost == [Gap(None, range(n, n + 1)) for n in range(1, 8398, 2)][-4096:]


def test_frames_without_numbers_pass_as_they_come_and_are_counted(farm):
    farm = farm(2, NEVER, order="frame")
    farm.give(1, 7, 8, frame=None)
    farm.end(0, 1, frames=3)
    farm.expect(None, None, "end")
    assert (farm.receiver.missed, farm.receiver.lost) == (1, [])


def test_a_stream_without_numbers_goes_by_seq_even_if_no_group_is_named(farm):
    farm = farm(2, NEVER)
    publish(farm.outputs[0], 1)
    farm.expect_nothing()
    publish(farm.outputs[1], 0)
    assert [farm.receiver.receive(PATIENCE_S, ends=True).header["seq"] for _ in range(2)] == [0, 1]


def test_wild_numbers_do_no_harm(farm):
    farm = farm(1, NEVER, order="frame")
    numbers = [-(2**63) + 1, -(2**60), 2**60, 2**63 - 1] * 10
    farm.give(0, *numbers)
    farm.end(0, frames=2**63 - 1)
    farm.expect(*numbers, "end")
    assert farm.receiver.missed > 2**60


@pytest.mark.parametrize(
    ("options", "order", "expected"),
    [(",group=g", None, [1, 0]), (",group=g", "frame", [0, 1]), ("", "seq", [1, 0])],
)
def test_a_group_goes_by_seq_unless_told_otherwise(farm, options, order, expected):
    farm = farm(2, NEVER, options, order=order)
    farm.seqs = [0, 1]
    farm.give(0, 1)
    farm.give(1, 0)
    farm.expect(*expected)
