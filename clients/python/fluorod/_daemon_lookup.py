"""Finds the daemon that some inputs belong to."""

import contextlib
import os
import socket
from collections.abc import Sequence

from fluorod._control import Control
from fluorod._endpoint import Endpoint, reachable
from fluorod._errors import ControlError

_ANSWER_S = 2.0


def _host_and_port(address: str) -> tuple[str, str]:
    host, _, port = address.removeprefix("tcp://").rpartition(":")
    return host.strip("[]"), port


def _addresses(host: str) -> set[str]:
    with contextlib.suppress(OSError):
        return {str(each[4][0]) for each in socket.getaddrinfo(host, None)}
    return set()


def _is_here(host: str) -> bool:
    """Only an address of this machine can be bound."""
    with contextlib.suppress(OSError):
        socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0]).close()
        return True
    return False


def _leads_to(ours: str, bound: str, control: str) -> bool:
    """Whether our address reaches a socket of the daemon that has this control address."""
    home = _host_and_port(reachable(control))[0] if control.startswith("tcp://") else "127.0.0.1"
    if not ours.startswith("tcp://") or not bound.startswith("tcp://"):
        paths = {os.path.realpath(each.removeprefix("ipc://")) for each in (ours, bound)}
        return len(paths) == 1 and _is_here(home)

    (host, port), (bound_host, bound_port) = map(_host_and_port, (reachable(ours), bound))
    if port != bound_port:
        return False
    is_same_machine = _is_here(home) if _is_here(host) else _addresses(host) & _addresses(home)
    if reachable(bound) != bound:  # a wildcard
        return bool(is_same_machine)
    is_same_host = _addresses(host) & _addresses(bound_host)
    return bool(is_same_host and (is_same_machine or not _is_here(host)))


def find_daemon_with(inputs: Sequence[Endpoint]) -> Control | None:
    """The daemon that fluorod-ctl would find, if it is running and all these inputs are its own."""
    try:
        control = Control(timeout=_ANSWER_S)
        address = control.address.partition(",")[0]
        if address.startswith("ipc:///") and not os.path.exists(address.removeprefix("ipc://")):
            return None
        status = control.status()
    except ControlError:
        return None

    bound = [each["endpoint"].partition(",")[0].strip() for each in status["inputs"]]
    bound += [status["ring"]["path"]] if status["ring"] else []
    owns_all = all(any(_leads_to(each.address, own, address) for own in bound) for each in inputs)
    return Control(control.address) if owns_all else None
