"""Endpoints as users write them, always from the daemon's side."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

_LOOPBACK_FOR = {"*": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}
_LONGEST_PATH = 107
_LONGEST_QUEUE = 100_000
# What only the daemon acts on, and checks.
_INPUT_OPTIONS = ("format=NAME", "channel=NAME", "unmasked", "untiled", "share", "threads=N")
_OUTPUT_OPTIONS = (
    *("group=NAME", "tap=NAME", "dtype=TYPE", "format=NAME"),
    *("compression=NAME", "every=N", "rate=HZ", "threads=N"),
)
_ACCESS_OPTIONS = "allow-keys=PATH, allow-from=NETWORK, key=FILE or daemon-key=FILE"


@dataclass
class Endpoint:
    text: str
    address: str  # for ZeroMQ; of a ring, the socket's path
    ring: bool
    lossless: bool
    we_bind: bool = False
    answered: bool = False  # REQ and REP
    thinned: bool = False  # by `every` or `rate`
    grouped: bool = False
    share: bool = False  # its daemon is one of several
    gpu: bool = False  # a ring's cells are in device memory
    queue: int = 0
    needs_key: bool = False  # by `allow-keys`
    key: str = ""  # the paths of our secret certificate, and of the daemon's public one
    daemon_key: str = ""


def _within(text: str, least: int, most: int) -> bool:
    return text.isascii() and text.isdigit() and least <= int(text) <= most


def _check_address(address: str) -> None:
    scheme, _, place = address.partition("://")
    if scheme == "tcp":
        host, _, port = place.rpartition(":")
        if not host or not _within(port, 1, 65535):
            raise ValueError("expected tcp://HOST:PORT, with a port from 1 to 65535")
    elif scheme not in ("ipc", "ring") or not place:
        raise ValueError("expected tcp://HOST:PORT, ipc://PATH or ring://PATH")
    elif len(os.fsencode(place)) > _LONGEST_PATH:
        raise ValueError(f"a socket's path has at most {_LONGEST_PATH} bytes")


def reachable(address: str) -> str:
    """Returns the address at which to reach a socket that was bound to `address`."""
    host, _, port = address.removeprefix("tcp://").rpartition(":")
    return f"tcp://{_LOOPBACK_FOR[host]}:{port}" if host in _LOOPBACK_FOR else address


def _read_access_option(endpoint: Endpoint, option: str) -> bool:
    name, _, value = option.partition("=")
    if name not in ("allow-keys", "allow-from", "key", "daemon-key"):
        return False
    if not value:
        raise ValueError(f"{name}= has no value")
    if endpoint.ring:
        raise ValueError("the ring takes no keys: the permissions of its socket guard it")
    endpoint.needs_key |= name == "allow-keys"
    if name == "key":
        endpoint.key = value
    if name == "daemon-key":
        endpoint.daemon_key = value
    return True


def _read_option(endpoint: Endpoint, option: str, output: bool) -> None:
    types = ("pub", "push", "req") if output else ("pull", "sub", "rep")
    others = _OUTPUT_OPTIONS if output else _INPUT_OPTIONS
    if option in ("bind", "connect"):
        endpoint.we_bind = option == "connect"
    elif option in types:
        endpoint.lossless = option not in ("pub", "sub")
        endpoint.answered = option in ("req", "rep")
    elif option == "gpu":
        if not endpoint.ring:
            raise ValueError("only ring://PATH can share device memory")
        endpoint.gpu = True
    elif option.startswith("queue="):
        count = option.removeprefix("queue=")
        if not _within(count, 1, _LONGEST_QUEUE):
            raise ValueError(f"queue is {count!r}, expected 1 to {_LONGEST_QUEUE}")
        endpoint.queue = int(count)
    elif option.partition("=")[:2] not in (other.partition("=")[:2] for other in others):
        known = ", ".join(types + others)
        raise ValueError(
            f"unknown option {option!r}, expected bind, connect, {known}, queue=N, gpu, "
            + _ACCESS_OPTIONS
        )
    elif endpoint.ring:
        raise ValueError("the ring carries only the chain's result")
    elif option.startswith(("every=", "rate=")):
        endpoint.thinned = True
    elif option.startswith("group="):
        endpoint.grouped = True
    elif option == "share":
        endpoint.share = True


def _parse(text: str, output: bool = False, *, control: bool = False) -> Endpoint:
    address, *options = (part.strip() for part in text.split(","))
    ring = address.startswith("ring://")
    endpoint = Endpoint(text, address.removeprefix("ring://"), ring, lossless=ring or not output)
    try:
        _check_address(address)
        for option in options:
            if _read_access_option(endpoint, option):
                continue
            if control:
                raise ValueError(f"unknown option {option!r}, expected {_ACCESS_OPTIONS}")
            _read_option(endpoint, option, output)
        if bool(endpoint.key) != bool(endpoint.daemon_key):
            raise ValueError("a client gives both key= and daemon-key=")
    except ValueError as error:
        subject = "the control address is" if control else "endpoint"
        raise ValueError(f"{subject} {text!r}: {error}") from None
    return endpoint


def parse_control(text: str) -> Endpoint:
    """A bare path means ipc://PATH."""
    spelt = f"ipc://{text}" if "/" in text.partition(",")[0] and "://" not in text else text
    if not spelt.startswith(("ipc://", "tcp://")):
        raise ValueError(f"the control address is {text!r}, expected ipc://PATH or tcp://HOST:PORT")
    return _parse(spelt, control=True)


def parse_regulation(text: str) -> Endpoint:
    endpoint = _parse(text, output=True)
    if endpoint.ring:
        raise ValueError(f"endpoint {text!r}: the ring carries only the chain's result")
    return endpoint


def parse_endpoints(
    texts: str | Sequence[str], *, output: bool, lossless: bool = False
) -> list[Endpoint]:
    """Reads one of the daemon's inputs or outputs, or several that make one stream."""
    endpoints = [_parse(text, output) for text in ([texts] if isinstance(texts, str) else texts)]
    if not endpoints:
        raise ValueError("the list of endpoints is empty")
    for endpoint in endpoints if len(endpoints) > 1 else []:
        if endpoint.ring:
            raise ValueError(f"endpoint {endpoint.text!r}: a ring cannot be one of several")
        if output and not (endpoint.lossless or lossless):
            raise ValueError(
                f"endpoint {endpoint.text!r}: only push outputs can be merged, "
                "unless the receiver is lossless"
            )
    return endpoints
