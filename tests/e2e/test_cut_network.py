"""A producer, a daemon and a lossless reader on three hosts, whose cables are cut and mended."""

import pytest

from e2e.rig import meanwhile
from e2e.streaming import CHAIN, endpoint_on, lost_numbers, send_pictures, take, take_series
from fluorod import DeliveryError, Receiver, Sender
from harness import wait_until
from harness.daemon import PATIENCE_S
from harness.library import LibraryReceiver


class Line:
    def __init__(self, network, start, stack, receiving=Receiver, options="bind"):
        self.producer, self.server, self.reader = (network.add_host() for _ in range(3))
        listener = self.server if options == "bind" else self.producer
        with self.server.entered():
            inputs, outputs = [endpoint_on(listener, options)], [endpoint_on(self.server, "push")]
            self.daemon = start("--stuck-ms", 100, chain=CHAIN, inputs=inputs, outputs=outputs)
        with self.reader.entered():
            self.receiver = stack.enter_context(receiving(outputs, order="frame"))
        with self.producer.entered():
            sender = Sender(inputs, control=self.daemon.control, timeout=PATIENCE_S)
            self.sender = stack.enter_context(sender)
        send_pictures(self.sender, range(10))
        assert take(self.receiver, 10) == list(range(10))

    def finish(self, numbers):
        send_pictures(self.sender, numbers)
        self.sender.end()

    def assert_whole(self, total):
        assert take_series(self.receiver) == list(range(10, total))
        assert self.receiver.missed == 0
        status = self.daemon.await_counts(received=total, processed=total, missing=0)
        assert status["stuck"] is None


@pytest.mark.parametrize("options", ["bind", "connect"])
def test_a_short_cut_before_the_daemon_loses_nothing(network, start, stack, options):
    line = Line(network, start, stack, options=options)
    line.producer.cut()
    with meanwhile(line.finish, range(10, 300)):
        with pytest.raises(TimeoutError):
            line.receiver.receive(0.3)
        assert line.daemon.counts()["received"] == 10
        line.producer.mend()
        line.assert_whole(300)


def test_a_short_cut_before_the_reader_holds_the_daemon_and_loses_nothing(network, start, stack):
    line = Line(network, start, stack)
    line.reader.cut()
    with meanwhile(line.finish, range(10, 3000)):
        assert line.daemon.outputs[0] in wait_until(lambda: line.daemon.control.status()["stuck"])
        line.reader.mend()
        line.assert_whole(3000)


def test_what_a_producers_tcp_gives_up_is_reported_by_all_three(network, start, stack):
    line = Line(network, start, stack)
    line.producer.give_up_soon()
    line.producer.cut()
    send_pictures(line.sender, range(10, 15))
    wait_until(line.producer.connections, lambda count: count == 0)
    line.producer.mend()

    refusal = pytest.raises(DeliveryError, match=r"of 50 frame.* 5 missing")
    with meanwhile(take_series, line.receiver) as came, refusal:
        line.finish(range(15, 50))
    assert came.result() == list(range(15, 50))
    assert lost_numbers(line.receiver) == list(range(10, 15))
    line.daemon.await_counts(processed=45, missing=5, rejected=0)


@pytest.mark.parametrize("receiving", [Receiver, LibraryReceiver], ids=["python", "c"])
def test_a_reader_that_the_daemons_tcp_gave_up_connects_again(network, start, stack, receiving):
    """It learns that only by probing. The daemon cannot know what was in the kernel's buffer."""
    line = Line(network, start, stack, receiving)
    line.server.give_up_soon()
    line.reader.cut()
    send_pictures(line.sender, range(10, 15))
    wait_until(line.daemon.control.status, lambda status: status["outputs"][0]["readers"] == 0)
    line.reader.mend()

    with meanwhile(line.finish, range(15, 50)):
        came = take_series(line.receiver)
    assert came == list(range(15, 50))
    assert lost_numbers(line.receiver) == list(range(10, 15))
    line.daemon.await_counts(received=50, processed=50)
