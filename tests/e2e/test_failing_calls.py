"""Every allocation and every call to the device fails in turn, in the whole daemon."""

import contextlib
import itertools
import json
import re
import time
from http.client import HTTPException

import numpy as np
import pytest
import zmq

from e2e import checked
from e2e.dialects import bslz4
from e2e.faulty import ALL_MEMORY, ALLOCATIONS, DEVICE_CALLS
from e2e.rig import meanwhile
from e2e.web import HTTP, Web
from fluorod import ControlError, DeliveryError, Frame, Receiver, Sender
from harness.daemon import PATIENCE_S, SANITIZER_REPORT
from reference import REFERENCE_CHAIN

DEVICE_FAULT = "the simulated device failed"
ABANDONED = re.compile(
    rf"{DEVICE_FAULT}\. Exiting: (\d+) frames in flight are lost, after (\d+) processed"
)
LARGE = (600, 800)  # for a viewer's loan, and for bands where nothing else is under way
DECODED = (800, 1000)  # large enough for the device to decode and encode


class ExitedError(Exception):
    pass


class SetbackError(Exception):
    """Something was refused or lost, which only a failed call excuses."""


class Tour:
    """Takes a daemon through its work, one frame or request at a time, and checks each outcome."""

    def __init__(self, daemon, faults, stack):
        self._failed_before = faults["failed"]
        self.daemon, self._faults = daemon, faults
        self.sent = self.processed = self._lost = 0
        self._names = (f"name{daemon.process.pid}-{number}" for number in itertools.count())
        context = stack.enter_context(zmq.Context())
        context.linger = 0
        self._control, self._waiting, self._push, self._pull, viewer = (
            stack.enter_context(context.socket(kind))
            for kind in (zmq.DEALER, zmq.DEALER, zmq.PUSH, zmq.PULL, zmq.SUB)
        )
        self._control.connect(daemon.control.address)
        self._waiting.connect(daemon.control.address)
        self._push.connect(daemon.inputs[0])
        self._pull.connect(daemon.outputs[0].split(",")[0])
        viewer.subscribe(b"")
        for output in daemon.outputs[1:]:
            viewer.connect(output.split(",")[0])
        self._factors = {0: 2}  # by generation

    def until(self, observe):
        deadline = time.monotonic() + PATIENCE_S
        while not (seen := observe()):
            if self.daemon.process.poll() is not None:
                raise ExitedError
            assert time.monotonic() < deadline, "the daemon hangs"
        return seen

    def persist(self, attempt, *arguments, **options):
        """Repeats an attempt until no call has failed in it."""
        excused = False  # by the attempt before, of whose failure a recording tells only later
        while True:
            failed, setback = self._faults["failed"], None
            try:
                outcome = attempt(*arguments, **options)
            except (
                SetbackError,
                ConnectionError,
                ControlError,
                HTTPException,
                DeliveryError,
            ) as error:
                setback = error
            if (
                self._faults["kinds"] == DEVICE_CALLS
                and self._faults["failed"] > self._failed_before
            ):
                self.until(lambda: time.sleep(0.002))
            has_failed = self._faults["failed"] > failed
            if setback and not has_failed and not excused:
                raise setback
            if not setback and not has_failed:
                return outcome
            excused = has_failed

    def _reply(self, socket):
        self.until(lambda: socket.poll(5))
        reply = json.loads(socket.recv_multipart()[0])
        if not reply["ok"]:
            raise SetbackError(reply["error"])
        return reply

    def ask(self, command, *parts, **members):
        self._control.send_multipart([json.dumps({"command": command, **members}).encode(), *parts])
        return self._reply(self._control)

    def status(self):
        return self.persist(self.ask, "status")

    def _settled_counts(self):
        counts = self.status()["frames"]
        checked.assert_balanced(counts)
        return counts["received"] == self.sent and not counts["in_flight"] and counts

    def _result(self):
        self.until(lambda: self._pull.poll(5))
        header, *pixels = self._pull.recv_multipart()
        header = json.loads(header)
        if "event" in header:
            return self._result()
        return Frame(header, np.frombuffer(pixels[0], header["dtype"]).reshape(header["shape"]))

    def frame(self, shape=checked.SHAPE, sender=None, compressed=False):
        failed = self._faults["failed"]
        if sender:
            checked.send(sender, [self.sent], shape)
        elif compressed:
            header, _ = checked.message(self.sent, shape, compression="bslz4")
            self._push.send_multipart([header, bslz4(checked.frame(self.sent, shape))])
        else:
            self._push.send_multipart(checked.message(self.sent, shape, meta={"kV": 70}))
        self.sent += 1

        counts = self.until(self._settled_counts)
        for seq in range(self.processed, counts["processed"]):
            result = self._result()
            assert result.header["seq"] == seq
            if factor := self._factors.get(result.header["generation"]):
                checked.check(result, factor)
        self.processed = counts["processed"]
        lost, self._lost = counts["dropped"] - self._lost, counts["dropped"]
        assert (counts["rejected"], counts["missing"]) == (0, 0), self.status()["last_error"]
        assert lost <= self._faults["failed"] - failed
        if lost:
            raise SetbackError(self.status()["last_error"])

    def change(self, command, *parts, factor=None, **members):
        """It is made wholly and confirmed, or refused and not made."""
        before = self.status()["generation"]
        try:
            self._factors[self.ask(command, *parts, **members)["generation"]] = factor
        except SetbackError:
            assert self.status()["generation"] == before
            raise
        assert self.status()["generation"] == before + 1

    def await_with_frames(self, command, **members):
        """For a request that is answered only once frames have come."""
        self._waiting.send_json({"command": command, **members})
        while not self._waiting.poll(5):
            self.persist(self.frame)
        self._reply(self._waiting)

    def sockets(self):
        for shape in checked.SHAPE, LARGE, checked.SHAPE:
            self.persist(self.frame, shape)
        self.persist(self._series)

    def _series(self):
        ends = (self.status()["last_series"] or {"number": 0})["number"]
        self._push.send_json({"event": "end"})
        self.until(lambda: (self.status()["last_series"] or {"number": 0})["number"] > ends)

    def ring(self):
        for endpoint in self.daemon.ring, f"{self.daemon.ring},gpu":
            self.persist(self._through_ring, endpoint)

    def _through_ring(self, endpoint):
        with Receiver(endpoint) as receiver, Sender(endpoint) as sender:
            self.frame(sender=sender)
            assert checked.check(receiver.receive(PATIENCE_S)) == self.sent - 1

    def changes(self):
        height, width = checked.SHAPE
        self.persist(self.frame)
        for reference, level in ("dark", 0), ("flat", 1000), ("defects", 0):
            image = np.full(checked.SHAPE, level, np.uint16).tobytes()
            form = {"dtype": "uint16", "shape": [height, width]}
            self.persist(self.change, "load", image, factor=2, reference=reference, **form)
        for chain, factor in (
            ("offset | gain | defect | regulate | median | convolve kernel=3", 3),
            (f"{REFERENCE_CHAIN} | average frames=3 | multiscale | gaussian sigma=9", None),
            (checked.CHAIN, 2),
        ):
            self.persist(self.change, "chain", factor=factor, chain=chain)
            self.persist(self.frame)
        self.persist(self.ask, "sets", action="save", name="kept")
        self.persist(self.change, "unload", factor=2, reference="all")
        self.persist(self.change, "sets", factor=2, action="use", name="kept")
        self.persist(self.change, "unload", factor=2, reference="all")

    def captures(self):
        self.persist(self.await_with_frames, "snapshot")
        self.persist(self.await_with_frames, "calibrate", reference="dark", frames=2, force=True)
        self.persist(self.change, "unload", factor=2, reference="all")

    def figures(self):
        self.persist(self.ask, "timing", passes=True)
        self.persist(self.frame)
        for command in "timing", "trace", "drain":
            self.persist(self.ask, command)
        self.persist(self.ask, "timing", passes=False)

    def page(self):
        self.persist(self._look)

    def _look(self):
        web = Web(self.daemon)
        web.ask("/metrics")
        with meanwhile(web.ask, "/api/preview?after=0&view=0,0,99,99") as preview:
            while not preview.done():
                self.persist(self.frame)

    def recording(self):
        self.persist(self._record)

    def _record(self, compression=None):
        if not self.status()["recording"]:
            form = {"contents": "both", "compression": compression or "none"}
            self.ask("record", action="start", name=next(self._names), **form)
        self.persist(self.frame, DECODED if compression else checked.SHAPE, None, bool(compression))
        self.ask("record", action="stop")

    def compression(self):
        for name in "bslz4", "none":
            self.persist(self._record, name)
        status = self.status()
        on_device = status["inputs"][0]["decoded_on_device"], status["downloads"]["encoded"]
        assert all(on_device) == (status["backend"] != "cpu")

    LEGS = (sockets, ring, changes, captures, figures, page, recording, compression)


def start_despite_faults(faults, backend="cuda"):
    """A start that fails says why, exits with 1 and leaks nothing."""
    outputs = ["ipc,push", "ipc,pub", "ipc,pub,compression=bslz4"]
    flags = ("--slots", 2, "--threads", 2, "--record-dir", faults.folder, *HTTP)
    while True:
        failed = faults["failed"]
        try:
            return faults.start(
                *flags, backend=backend, chain=checked.CHAIN, outputs=outputs, ring=True
            )
        except RuntimeError as failure:
            report = str(failure)
        assert faults["failed"] > failed, report
        assert re.match(f"(?s).* with 1:.*error: .*(memory|{DEVICE_FAULT}|cannot start)", report)
        assert not SANITIZER_REPORT.search(report), report


@pytest.mark.parametrize("kind", [ALLOCATIONS, DEVICE_CALLS], ids=["allocations", "device"])
def test_a_start_in_which_a_call_fails_ends_cleanly(faults, kind):
    faults["kinds"] = kind
    with start_despite_faults(faults) as daemon:
        faults["kinds"] = 0
        assert daemon.counts()["received"] == 0
    assert faults["failed"] > 20


@pytest.mark.parametrize("backend", ["cuda", "cpu"], ids=["simulated", "cpu"])
def test_a_failed_allocation_costs_only_its_own_frame_or_request(faults, stack, backend):
    daemon = stack.enter_context(start_despite_faults(faults, backend))
    tour = Tour(daemon, faults, stack)
    faults["kinds"] = ALLOCATIONS
    for leg in Tour.LEGS:
        leg(tour)
    status = tour.status()
    assert status["dropped_by"]["memory"] == tour.sent - tour.processed > 10
    assert faults["failed"] > 500


@pytest.mark.slow
def test_a_fault_of_the_device_is_reported_with_the_frames_that_it_cost(faults):
    legs, lost = list(Tour.LEGS), []
    while legs:
        faults["kinds"] = 0
        with start_despite_faults(faults) as daemon, contextlib.ExitStack() as stack:
            faults["kinds"] = DEVICE_CALLS
            tour, failed = Tour(daemon, faults, stack), faults["failed"]
            try:
                while legs:
                    legs[0](tour)
                    del legs[0]
                assert faults["failed"] == failed
            except ExitedError:
                daemon.stop(exit_status=1)
                in_flight, processed = map(int, ABANDONED.search(daemon.log()).groups())
                assert tour.processed <= processed <= processed + in_flight <= tour.sent
                counts = checked.last_counts(daemon)
                assert (counts["in_flight"], counts["processed"]) == (in_flight, processed)
                lost.append(in_flight)
    assert len(lost) > 100
    assert sum(lost) > 20


def test_a_daemon_left_without_any_memory_says_what_it_loses(faults, stack, plain_socket):
    daemon = stack.enter_context(faults.start())
    push = plain_socket(zmq.PUSH, daemon.inputs[0])
    push.send(b"not a header")
    for number in range(3):
        push.send_multipart(checked.message(number))
    daemon.await_counts(rejected=1, in_flight=3)
    faults["kinds"] = ALL_MEMORY
    push.send_multipart(checked.message(3))
    daemon.process.wait(PATIENCE_S)
    daemon.stop(exit_status=1)
    counts = checked.last_counts(daemon)
    # A frame is in flight before it has its buffers, so the want of memory may still drop it.
    assert counts["in_flight"] + counts["dropped"] == 3
    assert (counts["received"], counts["rejected"]) == (4, 1)
    assert re.search(f"no memory.* {counts['in_flight']} frames in flight are lost", daemon.log())
