"""One stream over two daemons, merged by the client: on two hosts, and on loopback."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import zmq

from e2e.dialects import V1
from e2e.rig import meanwhile, receive_numbers, run, send_numbered
from e2e.streaming import (
    CHAIN,
    ThisMachine,
    endpoint_on,
    lost_numbers,
    next_number,
    picture,
    send_pictures,
    take,
    take_series,
)
from fluorod import DeliveryError, End, Receiver, Sender
from harness import private_endpoint, repeated, wait_until
from harness.daemon import PATIENCE_S
from harness.library import LibraryReceiver, LibrarySender

GAP_S = 1.0
RECEIVERS = pytest.mark.parametrize("receiving", [Receiver, LibraryReceiver], ids=["python", "c"])
SENDERS = pytest.mark.parametrize("sending", [Sender, LibrarySender], ids=["python", "c"])


class Detector:
    """A plain PUSH socket, to which the daemons connect."""

    def __init__(self, socket):
        self.socket = socket

    def send(self, pixels, frame):
        header = {"dtype": "uint16", "shape": pixels.shape, "frame": frame, "series": "run"}
        self.socket.send_json(header, zmq.SNDMORE)
        self.socket.send(pixels)

    def end(self, frames):
        self.socket.send_json({"event": "end", "series": "run", "frames": frames})


class Farm:
    """Two daemons, each on a host of its own, and the clients on a third."""

    def __init__(self, request, place):
        self.stack, self._start = map(request.getfixturevalue, ("stack", "start"))
        self._plain_socket = request.getfixturevalue("plain_socket")
        add_host = request.getfixturevalue("network").add_host if place == "hosts" else ThisMachine
        self.desk, *self.hosts = (add_host() for _ in range(3))

    def start(self, inputs=None):
        self.daemons = []
        for host in self.hosts:
            with host.entered():
                endpoints = inputs or [endpoint_on(host, "share")]
                outputs = [endpoint_on(host, "push")]
                self.daemons.append(self._start(chain=CHAIN, inputs=endpoints, outputs=outputs))
        self.inputs = [daemon.inputs[0] for daemon in self.daemons]
        self.outputs = [daemon.outputs[0] for daemon in self.daemons]
        self.controls = [daemon.control.address for daemon in self.daemons]

    def restart(self, index):
        old = self.daemons[index]
        with self.hosts[index].entered():
            self.daemons[index] = self._start(chain=CHAIN, inputs=old.inputs, outputs=old.outputs)

    def kill(self, index):
        self.daemons[index].stop(signal.SIGKILL, -signal.SIGKILL)

    def with_detector(self, options="connect,share"):
        endpoint = private_endpoint(endpoint_on(self.desk, options), None)
        with self.desk.entered():
            detector = Detector(self._plain_socket(zmq.PUSH, endpoint))
        self.start([endpoint])
        self.greet(detector)
        return detector

    def open(self, client, *arguments, **options):
        with self.desk.entered():
            return self.stack.enter_context(client(*arguments, **options))

    def greet(self, detector):
        """Returns once it deals to both daemons, as shown by messages that they refuse."""

        def refused():
            detector.socket.send(b"hello")
            return [daemon.counts()["rejected"] for daemon in self.daemons]

        wait_until(refused, all)

    def feed_both(self, sender, receiver, first=0):
        """Sends until each daemon has had frames, and returns the next number."""
        before, number = self.processed(), first
        while any(now < then + 5 for now, then in zip(self.processed(), before, strict=True)):
            assert number < first + 5000
            send_pictures(sender, [number])
            assert next_number(receiver) == number
            number += 1
        return number

    def processed(self, *indices):
        for index in indices or (0, 1):
            self.daemons[index].control.drain()
        return [self.daemons[index].counts()["processed"] for index in indices or (0, 1)]


@pytest.fixture(params=["hosts", "loopback"])
def farm(request, stack, start, plain_socket):
    return Farm(request, request.param)


@pytest.fixture
def hosts(request, stack, start, plain_socket):
    return Farm(request, "hosts")


@pytest.fixture
def loopback(request, stack, start, plain_socket):
    return Farm(request, "loopback")


@RECEIVERS
def test_two_hosts_share_a_plain_push_and_nothing_is_missing(farm, receiving):
    detector = farm.with_detector()
    receiver = farm.open(receiving, farm.outputs, gap_timeout=10 * PATIENCE_S)
    send_pictures(detector, range(300))
    detector.end(300)
    assert take_series(receiver) == list(range(300))
    assert receiver.missed == 0
    assert sum(farm.processed()) == 300
    for daemon in farm.daemons:
        status = daemon.control.status()
        assert status["frames"]["processed"] > 100
        assert (status["frames"]["missing"], status["undersampled"]) == (0, None)
        assert "missing" not in daemon.log()


def test_a_daemon_that_is_not_told_of_its_share_counts_the_rest_as_missing(loopback):
    detector = loopback.with_detector("connect")
    receiver = loopback.open(Receiver, loopback.outputs, gap_timeout=PATIENCE_S)
    send_pictures(detector, range(40))
    assert take(receiver, 40) == list(range(40))
    assert [daemon.counts()["missing"] for daemon in loopback.daemons] == [19, 19]


@RECEIVERS
def test_a_killed_host_costs_exactly_the_frames_it_held_and_rejoins(farm, receiving):
    detector = farm.with_detector()
    receiver = farm.open(receiving, farm.outputs, gap_timeout=GAP_S)
    start = farm.feed_both(detector, receiver)
    (before,) = farm.processed(0)

    farm.daemons[1].process.send_signal(signal.SIGSTOP)  # so that it dies with frames
    os.waitpid(farm.daemons[1].process.pid, os.WUNTRACED)
    send_pictures(detector, range(start, start + 40))
    farm.daemons[0].await_counts(processed=before + 20)
    survivors = take(receiver, 20)
    farm.kill(1)
    assert survivors in (list(range(start + each, start + 40, 2)) for each in (0, 1))

    farm.restart(1)
    farm.greet(detector)
    total = start + 60
    send_pictures(detector, range(start + 40, total))
    detector.end(total)
    farm.daemons[1].await_counts(processed=10)
    farm.daemons[0].await_counts(processed=before + 30)
    assert sorted(take_series(receiver)) == list(range(start + 40, total))
    assert lost_numbers(receiver) == sorted({*range(start, start + 40)} - {*survivors})


@RECEIVERS
@pytest.mark.parametrize("returns", [False, True], ids=["for good", "for a while"])
def test_a_host_that_is_cut_off_costs_exactly_the_frames_dealt_to_it(hosts, receiving, returns):
    detector = hosts.with_detector()
    receiver = hosts.open(receiving, hosts.outputs, gap_timeout=GAP_S)
    start = hosts.feed_both(detector, receiver)
    hosts.hosts[1].cut()
    total = start + 200
    send_pictures(detector, range(start, total))
    for _ in hosts.daemons:
        detector.end(total)

    survivors = take_series(receiver)
    assert survivors in (list(range(start + each, total, 2)) for each in (0, 1))
    dealt_to_it = sorted({*range(start, total)} - {*survivors})
    assert lost_numbers(receiver) == dealt_to_it
    assert sum(hosts.processed()) == total - len(dealt_to_it)
    if returns:
        hosts.hosts[1].mend()
        assert take(receiver, 100) == dealt_to_it
        assert (lost_numbers(receiver), receiver.late) == ([], 100)
        hosts.feed_both(detector, receiver)


@SENDERS
def test_our_sender_proves_delivery_to_all_hosts_together(farm, sending):
    farm.start()
    receiver = farm.open(Receiver, farm.outputs, gap_timeout=PATIENCE_S)
    sender = farm.open(sending, farm.inputs, control=farm.controls, timeout=PATIENCE_S)
    total = farm.feed_both(sender, receiver)
    sender.end()
    assert take_series(receiver) == []
    accounts = [daemon.control.status()["last_series"] for daemon in farm.daemons]
    assert sum(each["received"] for each in accounts) == total
    assert [each["missing"] for each in accounts] == [0, 0]

    farm.daemons[1].control.load("dark", np.zeros((2, 2), np.float32))
    send_pictures(sender, range(4))
    with pytest.raises(DeliveryError, match=r"the daemons count .*2 rejected"):
        sender.end()
    came = take_series(receiver)
    assert came in ([0, 2], [1, 3])
    assert sorted(came + lost_numbers(receiver)) == [0, 1, 2, 3]


@SENDERS
@pytest.mark.parametrize("proof", [False, True])
def test_our_sender_goes_on_without_a_killed_host_and_says_so(loopback, sending, proof):
    farm = loopback
    farm.start()
    receiver = farm.open(Receiver, farm.outputs, gap_timeout=GAP_S)
    controls = farm.controls if proof else []
    sender = farm.open(sending, farm.inputs, control=controls, timeout=10 * PATIENCE_S)
    start = farm.feed_both(sender, receiver)
    farm.kill(1)

    with meanwhile(take_series, receiver) as came:
        send_pictures(sender, range(start, start + 100))
        with pytest.raises(DeliveryError, match="cannot be proven" if proof else "not the end"):
            sender.end()
    assert len(came.result()) > 50
    assert sorted(came.result() + lost_numbers(receiver)) == list(range(start, start + 100))

    send_pictures(sender, range(10))
    sender.end()
    assert take_series(receiver) == list(range(10))
    if not proof:
        farm.restart(1)
        farm.feed_both(sender, receiver)
        sender.end()


@SENDERS
def test_our_sender_cannot_prove_what_it_dealt_to_a_host_that_is_cut_off(hosts, sending):
    hosts.start()
    receiver = hosts.open(Receiver, hosts.outputs, gap_timeout=GAP_S)
    sender = hosts.open(sending, hosts.inputs, control=hosts.controls, timeout=3)
    start = hosts.feed_both(sender, receiver)
    hosts.hosts[1].cut()

    with meanwhile(take_series, receiver) as came:
        send_pictures(sender, range(start, start + 20))
        with pytest.raises(DeliveryError, match=f"{hosts.controls[1]} did not confirm"):
            sender.end()
    assert len(came.result()) == 10
    assert sorted(came.result() + lost_numbers(receiver)) == list(range(start, start + 20))


def leave_a_series_unended(farm, receiver, count):
    """With so many frames on the first daemon."""
    with Sender(farm.inputs[0]) as earlier:
        send_pictures(earlier, range(count))
    take(receiver, count)


@SENDERS
def test_an_earlier_senders_frames_prove_nothing(loopback, sending):
    farm = loopback
    farm.start()
    leave_a_series_unended(farm, farm.open(Receiver, farm.outputs[:1]), 3)
    sender = farm.open(sending, farm.inputs[:1], control=farm.controls[:1], timeout=PATIENCE_S)
    send_pictures(sender, range(2))
    with pytest.raises(DeliveryError, match=r"cannot be proven: 5 frame.* for the 2 "):
        sender.end()
    send_pictures(sender, range(2))
    sender.end()


@SENDERS
def test_an_earlier_senders_frames_do_not_make_up_for_a_killed_hosts(loopback, sending):
    farm = loopback
    farm.start()
    receiver = farm.open(Receiver, farm.outputs, gap_timeout=GAP_S)
    sender = farm.open(sending, farm.inputs, control=farm.controls, timeout=PATIENCE_S)
    farm.feed_both(sender, receiver)
    (taken,) = farm.processed(1)
    farm.kill(1)
    leave_a_series_unended(farm, receiver, taken)
    with pytest.raises(DeliveryError, match="not the end"):
        sender.end()


@SENDERS
def test_a_daemon_that_is_named_twice_counts_once(loopback, sending):
    farm = loopback
    farm.start()
    receiver = farm.open(Receiver, farm.outputs, gap_timeout=GAP_S)
    sender = farm.open(sending, farm.inputs, control=farm.controls[:1] * 2, timeout=PATIENCE_S)
    farm.feed_both(sender, receiver)
    with pytest.raises(DeliveryError, match=f"the daemon counts {farm.processed(1)[0]} missing"):
        sender.end()


@SENDERS
def test_our_sender_times_out_when_no_host_is_there(sending, tmp_path):
    inputs = [private_endpoint("tcp,share", tmp_path) for _ in range(2)]
    with sending(inputs, timeout=0.05) as sender, pytest.raises(TimeoutError, match="took nothing"):
        sender.send(picture(0), 0)


def test_the_command_stores_the_merge_and_names_what_never_came(loopback, tmp_path):
    pytest.importorskip("tqdm")
    pytest.importorskip("tifffile")
    detector = loopback.with_detector()
    numbers = [number for number in range(20) if number not in (0, 7, 8, 9, 19)]
    send_pictures(detector, numbers)
    for _ in loopback.daemons:
        detector.end(20)

    command = [sys.executable, "-m", "fluorod", "receive", tmp_path / "out.npy", "--quiet"]
    command += repeated("--output", loopback.outputs)
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 1
    assert "never came of series run: 0, 7-9, 19\n" in done.stderr
    assert np.array_equal(np.load(tmp_path / "out.npy"), [picture(n)[:, ::-1] for n in numbers])


def test_a_dectris_stream_gives_the_same_on_the_host_that_got_no_start(loopback):
    detector = loopback.with_detector()
    receiver = loopback.open(Receiver, loopback.outputs, gap_timeout=GAP_S)
    for series in 1, 2:
        detector.socket.send_multipart(V1.start(series, 6, np.ones(picture(0).shape)))
        for number in range(6):
            detector.socket.send_multipart(V1.image(picture(number), number, series, "<"))
        detector.socket.send_multipart(V1.end(series))
    wait_until(lambda: sum(loopback.processed()) == 12)
    assert take_series(receiver) == take_series(receiver) == list(range(6))
    assert receiver.missed == 0
    for daemon in loopback.daemons:
        status = daemon.control.status()
        assert (status["frames"]["missing"], status["inputs"][0]["series_aborted"]) == (0, 0)


def test_a_share_cannot_be_reordered():
    done = run("fluorod", "--check", "--input", "tcp://127.0.0.1:5555,share", "--reorder", 4)
    assert done.returncode == 2
    assert "only a share" in done.stderr


def warning_after(rig, numbers):
    with meanwhile(send_numbered, rig.sender, numbers):
        receive_numbers(rig.receiver, len(numbers))
    return rig.control.status()["undersampled"]


@pytest.mark.parametrize("options", ["", ",share"])
@pytest.mark.parametrize(
    ("numbers", "percent"),
    [
        (range(0, 200, 2), range(50, 54)),
        (range(1, 400, 4), range(25, 28)),
        ([n for n in range(700) if n % 70 < 7 + n // 70], range(18, 26)),
    ],
    ids=["every second", "every fourth", "in bursts"],
)
def test_a_temporal_stage_that_sees_a_share_warns_once(connect, numbers, percent, options):
    rig = connect(chain="median size=3 | recursive weight=1 name=smooth", inputs=[f"ipc{options}"])
    warning = warning_after(rig, numbers)
    assert "'smooth'" in warning
    assert int(warning.split(" %")[0].split()[-1]) in percent
    assert warning in run("fluorod-ctl", "--control", rig.control.address, "status").stdout
    wait_until(rig.daemon.log, lambda log: "'smooth'" in log)
    assert warning_after(rig, range(1000, 1100, 2))
    assert rig.daemon.log().count("'smooth'") == 1

    assert warning_after(rig, range(1100, 1300)) is None


@pytest.mark.parametrize(
    ("chain", "numbers"),
    [
        ("recursive weight=1", [0, 2, 3, 4]),
        ("recursive weight=1", [*range(10), *range(5000, 5010)]),
        ("recursive weight=1", [n for n in range(400) if n % 20 != 1] + [9000]),
        ("median size=3 | regulate", range(0, 100, 2)),
    ],
    ids=["one lost", "one outage", "occasional loss", "no state"],
)
def test_nothing_else_sets_the_warning_off(connect, chain, numbers):
    rig = connect(chain=chain)
    assert warning_after(rig, numbers) is None


def test_every_stage_with_a_memory_is_named(rig):
    chains = ["recursive", "average", "temporal", "lag a=1 b=0.01", "subtract", "peak"]
    for chain in [*chains, "window", "regulate target=100 digital_gain=2"]:
        rig.control.chain(chain)
        send_numbered(rig.sender, range(0, 20, 2))
        rig.sender.end()
        while not isinstance(rig.receive(), End):
            pass
        assert f"'{chain.split()[0]}'" in rig.control.status()["undersampled"]


def test_a_share_whose_numbers_start_anew_without_an_end_still_warns(connect):
    rig = connect(chain="recursive weight=1", inputs=["ipc,share"])
    assert warning_after(rig, range(1000, 1020)) is None
    assert warning_after(rig, range(0, 40, 2))
