"""Hosts in network namespaces, joined by a switch whose cables can be cut.

The namespaces have no names. They last only while a descriptor, socket or process holds them, so
nothing is left however a test ends, and tests that run at once cannot meet. The machine's own
network is not touched.
"""

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Self

_CLONE_NEWNET = 0x40000000
_OF_THIS_THREAD = "/proc/thread-self/ns/net"
_libc = ctypes.CDLL(None, use_errno=True)


class NoNetworkError(Exception):
    """This machine or user cannot make one."""


def _check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def _coming_back() -> Iterator[None]:
    with open(_OF_THIS_THREAD) as home:
        identity = os.fstat(home.fileno())
        try:
            yield
        finally:
            if not os.path.samestat(os.stat(_OF_THIS_THREAD), identity):
                _check(_libc.setns(home.fileno(), _CLONE_NEWNET))


class _Namespace:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        with _coming_back():
            _check(_libc.unshare(_CLONE_NEWNET))
            self._descriptor = os.open(_OF_THIS_THREAD, os.O_RDONLY)
        stack.callback(os.close, self._descriptor)
        self.path = f"/proc/{os.getpid()}/fd/{self._descriptor}"

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """The sockets, threads and programs that are started in this block stay in it."""
        with _coming_back():
            _check(_libc.setns(self._descriptor, _CLONE_NEWNET))
            yield

    def configure(self, *lines: str) -> None:
        with self.entered():
            subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)


class Host(_Namespace):
    def __init__(self, stack: contextlib.ExitStack, switch: _Namespace, number: int) -> None:
        super().__init__(stack)
        self.address = f"192.0.2.{number}"
        self._switch, self._port = switch, f"port{number}"
        switch.configure(
            f"link add name {self._port} type veth peer name eth0 netns {self.path}",
            f"link set {self._port} master switch up",
        )
        self.configure(f"address add {self.address}/24 dev eth0", "link set eth0 up")

    def cut(self) -> None:
        """Its packets vanish at the switch, and nobody is told."""
        self._switch.configure(f"link set {self._port} nomaster")

    def mend(self) -> None:
        self._switch.configure(f"link set {self._port} master switch")

    def give_up_soon(self) -> None:
        """Its TCP then drops a connection whose data goes unanswered for a second, not for 15
        minutes."""
        with self.entered():
            Path("/proc/sys/net/ipv4/tcp_retries2").write_text("1")

    def connections(self) -> int:
        """How many its TCP takes for established."""
        with self.entered():
            rows = Path("/proc/thread-self/net/tcp").read_text().splitlines()[1:]
        return sum(row.split()[3] == "01" for row in rows)


class Network:
    def __init__(self) -> None:
        self._stack = contextlib.ExitStack()
        self._hosts = 0
        try:
            self._switch = _Namespace(self._stack)
            self._switch.configure(
                "link add name switch up type bridge", "link add name spare type veth"
            )
        except (OSError, subprocess.CalledProcessError) as error:
            self._stack.close()
            raise NoNetworkError(
                f"it takes root, iproute2 and a kernel with veth and bridges: {error}"
            ) from error

    def add_host(self) -> Host:
        self._hosts += 1
        return Host(self._stack, self._switch, self._hosts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
