"""Streams that end abruptly: a sender that closes, a message that breaks the link, and SIGTERM."""

import contextlib
import re

import pytest
import zmq

from e2e import checked
from e2e.client_process import LANGUAGES, ClientProcess
from e2e.rig import meanwhile
from fluorod import DeliveryError, Receiver, Sender
from harness import wait_until
from harness.daemon import PATIENCE_S

SMALL = (4, 8)


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("way", ["tcp", "ipc", "ring"])
def test_a_sender_that_closes_right_after_its_last_frame_loses_nothing(start, stack, language, way):
    """The daemon's queue is full when it closes, which over ipc costs a plain socket the rest."""
    daemon = start(inputs=[f"{way.replace('ring', 'ipc')},queue=2"], ring=True, chain=checked.CHAIN)
    count = 5 if way == "ring" else 150
    producer = ClientProcess(language)
    stack.callback(producer.kill)
    producer.do("sender", daemon.ring if way == "ring" else daemon.inputs[0].replace("=2", "=1000"))
    checked.send(producer, range(count), SMALL)
    producer.do("end")
    wait_until(daemon.counts, lambda counts: counts["in_flight"] > 4)

    def close_and_die():
        producer.do("close")
        producer.kill()

    with meanwhile(close_and_die) as closing:
        with contextlib.suppress(TimeoutError):  # over ipc it waits for the daemon
            closing.result(0.3)
        receiver = stack.enter_context(Receiver(daemon.outputs))
        assert [checked.check(each) for each in receiver.series(PATIENCE_S)] == list(range(count))
    daemon.await_counts(received=count, processed=count, missing=0)


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
@pytest.mark.parametrize("options", ["connect", "sub,connect", "bind"])
def test_an_oversized_message_costs_only_itself(start, stack, plain_socket, transport, options):
    daemon = start(
        "--max-frame-bytes", "1M", inputs=[f"{transport},{options}"], chain=checked.CHAIN
    )
    receiver = stack.enter_context(Receiver(daemon.outputs))
    kind = zmq.XPUB if "sub" in options else zmq.PUSH
    source = plain_socket(kind, daemon.inputs[0], **{"xpub_verbose": 1} if kind == zmq.XPUB else {})

    def await_link(disconnects):
        wait_until(
            lambda: daemon.control.status()["inputs"][0],
            lambda now: (now["peers"], now["disconnects"]) == (1, disconnects),
        )
        while kind == zmq.XPUB and source.recv() != b"\1":
            pass

    for breaks, first in enumerate([0, 4]):
        await_link(breaks)
        for number in range(first, first + 3):
            source.send_multipart(checked.message(number))
        source.send_multipart([checked.message(first + 3)[0], bytes(65 << 20)], copy=False)
        numbers = [checked.check(receiver.receive(PATIENCE_S)) for _ in range(3)]
        assert numbers == list(range(first, first + 3))
    await_link(2)
    source.send_json({"event": "end", "frames": 8})
    assert list(receiver.series(PATIENCE_S)) == []

    status = daemon.await_counts(received=6, processed=6, missing=2)
    assert "raise --max-frame-bytes" in status["last_error"]


@pytest.mark.gpu
@pytest.mark.parametrize("way", ["tcp", "ipc", "ring"])
def test_sigterm_under_load_delivers_every_frame_that_was_taken(start, stack, way):
    transport = way.replace("ring", "ipc")
    daemon = start(
        inputs=[f"{transport},queue=8"],
        outputs=[f"{transport},push"],
        ring=True,
        chain=checked.CHAIN,
    )
    receiver = stack.enter_context(Receiver(daemon.outputs))
    source = daemon.ring if way == "ring" else daemon.inputs
    sender = Sender(source, control=daemon.control, timeout=0.5)
    numbers, sent = [], 0

    def send():
        nonlocal sent
        with contextlib.suppress(ConnectionError):
            while daemon.process.poll() is None:
                with contextlib.suppress(TimeoutError):
                    checked.send(sender, [sent], (200, 300))
                    sent += 1
        with pytest.raises((DeliveryError, TimeoutError, ConnectionError)):
            sender.close()

    with meanwhile(send):
        while len(numbers) < 100:
            numbers.append(checked.check(receiver.receive(PATIENCE_S)))
        daemon.process.terminate()
        while daemon.process.poll() is None:
            with contextlib.suppress(TimeoutError):
                numbers.append(checked.check(receiver.receive(0.05)))
    daemon.stop()

    counts = checked.last_counts(daemon)
    numbers += [
        checked.check(receiver.receive(PATIENCE_S))
        for _ in range(len(numbers), counts["processed"])
    ]
    assert numbers == list(range(counts["received"]))
    assert counts["missing"] == 0
    untaken = re.search(r"(\d+) more messages were waiting", daemon.log())
    assert len(numbers) + (int(untaken[1]) if untaken else 0) <= sent
    assert way != "ring" or len(numbers) == sent
