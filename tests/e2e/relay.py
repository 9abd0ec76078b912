"""A relay in front of one of the daemon's sockets, which can stop in the middle of a message."""

import contextlib
import math
import socket
import threading

from harness import private_endpoint
from harness.daemon import PATIENCE_S


def _place(address):
    transport, _, rest = address.partition("://")
    host, _, port = rest.rpartition(":")
    return (socket.AF_UNIX, rest) if transport == "ipc" else (socket.AF_INET, (host, int(port)))


class Relay:
    """Clients use `endpoint` in place of the daemon's. One connects at a time."""

    def __init__(self, endpoint, folder):
        address, comma, options = endpoint.partition(",")
        own = private_endpoint(address[:3], folder)
        self.endpoint = own + comma + options
        self._family, self._daemon = _place(address)
        self._listener = socket.create_server(_place(own)[1], family=self._family)
        self._allowed = math.inf
        self._ends = ()
        self._counting = threading.Lock()
        self._stopped, self._was_cut = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _serve(self):
        with contextlib.suppress(OSError):  # once the listener is shut down
            while True:
                with self._listener.accept()[0] as client, socket.socket(self._family) as daemon:
                    if daemon.connect_ex(self._daemon) == 0:
                        self._relay(client, daemon)

    def _relay(self, client, daemon):
        self._was_cut.clear()
        self._ends = client, daemon
        back = threading.Thread(target=self._pass, args=(daemon, client))
        back.start()
        self._pass(client, daemon)
        back.join()

    def _pass(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                with self._counting:
                    passing = min(len(data), self._allowed)
                    self._allowed -= passing
                sink.sendall(data[:passing])
                if passing < len(data):
                    self._stopped.set()
                    self._was_cut.wait()
                    return
        self._hang_up()

    def _hang_up(self):
        for end in self._ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def stop_after(self, count):
        """Of bytes, in whichever direction."""
        self._stopped.clear()
        with self._counting:
            self._allowed = count

    def await_stop(self):
        assert self._stopped.wait(PATIENCE_S)

    def cut(self):
        """Does for the relay what the kernel does when a process dies, and is open to the next."""
        self._hang_up()
        self.stop_after(math.inf)
        self._was_cut.set()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        while self._thread.is_alive():
            self.cut()
            self._thread.join(0.05)
        self._listener.close()
