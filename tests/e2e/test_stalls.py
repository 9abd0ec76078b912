"""Readers, and daemons, that stand still."""

import contextlib
import itertools
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e import checked
from fluorod import Receiver, Sender
from harness import wait_until
from harness.daemon import PATIENCE_S

SHAPE = (512, 512)
STALL_S = 30


@pytest.mark.gpu
def test_stalled_subscribers_cost_nobody_else_and_learn_what_they_missed(start, stack):
    outputs = ["tcp,push", "tcp,pub,queue=2", "ipc,pub,queue=2"]
    daemon = start(outputs=outputs, ring=True, chain=checked.CHAIN)
    sender = stack.enter_context(Sender(daemon.inputs, control=daemon.control))
    reader = stack.enter_context(Receiver(daemon.outputs[0]))
    endpoints = [*daemon.outputs[1:] * 2, f"{daemon.ring},pub"]
    viewers = {stack.enter_context(Receiver(each)): [] for each in endpoints}
    wait_until(
        lambda: [each["readers"] for each in daemon.control.status()["outputs"]],
        [1, 2, 2, 1].__eq__,
    )
    numbers = itertools.count()

    def pass_one():
        checked.send(sender, [number := next(numbers)], SHAPE)
        assert checked.check(reader.receive(PATIENCE_S)) == number

    stalled_for = 100
    for _ in range(stalled_for):
        pass_one()
    assert all(each["skipped"] for each in daemon.control.status()["outputs"][1:])

    for viewer, seen in viewers.items():
        while not seen or seen[-1] < stalled_for:
            try:
                seen.append(checked.check(viewer.receive(0.05)))
            except TimeoutError:
                pass_one()
        assert seen == sorted(set(seen))
        assert viewer.missed == seen[-1] + 1 - len(seen) > 0
    sender.end()
    daemon.await_counts(processed=next(numbers), dropped=0, missing=0)


class Line:
    """A producer that sends until it is held back, a daemon, and a reader who has yet to begin."""

    def __init__(self, daemon, source, stack):
        self.daemon, self.sent, self.sending = daemon, 0, True
        self._sender = stack.enter_context(Sender(source, control=daemon.control, timeout=100))
        self._receiver = stack.enter_context(Receiver(daemon.outputs, gap_timeout=PATIENCE_S))

    def send(self):
        while self.sending:
            checked.send(self._sender, [self.sent], SHAPE)
            self.sent += 1
        self._sender.end()

    def receive(self):
        return [checked.check(each) for each in self._receiver.series(PATIENCE_S)]


@pytest.mark.slow
def test_half_a_minute_with_every_queue_full_loses_nothing(start, stack):
    """It outlasts TCP's keep-alive, and each wait of the daemon's. All ways share the time."""

    def line(inputs, outputs, *flags):
        daemon = start(*flags, inputs=inputs, outputs=outputs, ring=True, chain=checked.CHAIN)
        return Line(daemon, daemon.inputs if inputs != ["ipc"] else daemon.ring, stack)

    def both_ways(transport, options=""):
        return line([f"{transport},queue=4{options}"], [f"{transport},push{options}"])

    striped = ["tcp,queue=4"] * 2, ["tcp,push,group=all,queue=4"] * 2
    held = [both_ways("tcp"), both_ways("ipc"), both_ways("tcp", ",connect")]
    held += [line(["ipc"], ["ipc,push"]), line(*striped, "--reorder", 4, "--reorder-ms", 10000)]
    frozen = [both_ways("tcp"), both_ways("ipc")]
    lines = held + frozen

    with ThreadPoolExecutor(2 * len(lines)) as pool, contextlib.ExitStack() as stall:
        sending = [pool.submit(each.send) for each in lines]
        for each in lines:
            stall.callback(setattr, each, "sending", False)
            wait_until(each.daemon.control.status, lambda now: now["stuck"])
        for each in frozen:
            each.daemon.process.send_signal(signal.SIGSTOP)
            stall.callback(each.daemon.process.send_signal, signal.SIGCONT)
        before = [each.sent for each in lines]
        time.sleep(STALL_S)
        assert [each.sent for each in lines] == before
        for each in held:
            status = each.daemon.control.status()
            checked.assert_balanced(status["frames"])
            assert "whose reader does not take them" in status["stuck"]

        stall.close()
        receiving = [pool.submit(each.receive) for each in lines]
        for each, sent, numbers in zip(lines, sending, receiving, strict=True):
            sent.result()
            assert numbers.result() == list(range(each.sent))
            status = each.daemon.await_counts(processed=each.sent, received=each.sent, missing=0)
            assert not any(port["disconnects"] for port in status["inputs"] + status["outputs"])
            wait_until(each.daemon.log, lambda log: "frames are leaving again" in log)
