import contextlib
import functools

import pytest
import zmq

from e2e.faulty import Faults
from e2e.rig import ForeignRig, Rig, start_daemon
from harness.network import Network, NoNetworkError

pytest.register_assert_rewrite("e2e.checked", "e2e.compare", "e2e.streaming")


@pytest.fixture
def stack():
    """What is entered here is closed after the test, last first."""
    with contextlib.ExitStack() as entered:
        yield entered


@pytest.fixture
def start(stack):
    """Starts a daemon for this test. The test fails unless that exits cleanly afterwards."""

    def started(*flags, **options):
        daemon = stack.enter_context(start_daemon(*flags, **options))
        stack.callback(lambda: print(daemon.log()))
        return daemon

    return started


@pytest.fixture
def connect(start, stack):
    """Starts a daemon with a sender and a receiver."""
    return lambda *flags, **options: stack.enter_context(Rig(start(*flags, **options)))


@pytest.fixture
def foreign(start, stack, plain_socket):
    """Starts a daemon with a receiver, and a plain socket that sends to it."""

    def started(*flags, options="", **more):
        daemon = start(*flags, inputs=[f"tcp{options}"], **more)
        return stack.enter_context(ForeignRig(daemon, plain_socket(zmq.PUSH, daemon.inputs[0])))

    return started


@pytest.fixture
def faults(tmp_path, monkeypatch):
    return Faults(tmp_path, monkeypatch)


@pytest.fixture(scope="module")
def shared_rig():
    with start_daemon("--output-type", "float32") as daemon, Rig(daemon) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    """The module's daemon, with float32 results, an empty chain and no references."""
    shared_rig.reset()
    return shared_rig


@pytest.fixture
def plain_socket():
    """Connects a pyzmq socket to an endpoint, for what our own client would refuse to do."""

    def opened(context, kind, endpoint, **options):
        socket = context.socket(kind)
        for name, value in {"linger": 0, "rcvtimeo": 30000, "sndtimeo": 30000, **options}.items():
            setattr(socket, name, value)
        address, *words = endpoint.split(",")
        (socket.bind if "connect" in words else socket.connect)(address)
        sockets.append(socket)
        return socket

    sockets = []
    with zmq.Context() as context:
        yield functools.partial(opened, context)
        for socket in sockets:
            socket.close()


@pytest.fixture
def network(stack):
    try:
        return stack.enter_context(Network())
    except NoNetworkError as error:
        pytest.skip(f"no network namespaces: {error}")
