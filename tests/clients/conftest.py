"""Private sockets for the stand-ins of peers.py."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import zmq
from peers import PATIENCE_S, Ring


@pytest.fixture
def sockets():
    """A folder whose path is short enough for Unix sockets."""
    with tempfile.TemporaryDirectory(prefix="fl-") as folder:
        yield Path(folder)


@pytest.fixture
def listen(sockets):
    """Returns a socket of the given type, and the address at which it listens."""
    context = zmq.Context()
    made = []

    def bind(kind, address=None, queue=1000):
        made.append(context.socket(kind))
        made[-1].rcvtimeo = made[-1].sndtimeo = PATIENCE_S * 1000
        made[-1].hwm = queue
        made[-1].bind(address or f"ipc://{sockets}/{len(made)}")
        return made[-1], made[-1].last_endpoint.decode()

    yield bind
    context.destroy(linger=0)


@pytest.fixture
def ring(sockets):
    made = Ring(sockets / "ring")
    yield made
    made.close()


@pytest.fixture
def meanwhile():
    """Runs a call on another thread, and returns its future."""
    with ThreadPoolExecutor() as pool:
        yield pool.submit
