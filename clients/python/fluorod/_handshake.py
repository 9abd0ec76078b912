"""A client's side of access: its keys, and what a socket's monitor tells of a refusal."""

import os

import zmq
from zmq.auth.certs import load_certificate

from fluorod._endpoint import Endpoint

HANDSHAKE_EVENTS = (
    zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)
# A daemon hangs up without a word on a client that has the wrong key for it. One that is stopping
# does so too, but not again and again.
_TELLING_HANG_UPS = 4
_ADD_KEYS = "key=FILE,daemon-key=FILE"


def _set_key(socket: "zmq.Socket[bytes]", option: int, path: str) -> bytes:
    """No error quotes the file, which may hold a secret."""
    path = os.path.expanduser(path)
    if not os.path.isfile(path):
        raise FileNotFoundError(f"cannot read {path}: there is no such file")
    try:
        public, secret = load_certificate(path)
    except IndexError:
        raise ValueError(f"{path} is no certificate") from None
    if option == zmq.CURVE_SECRETKEY and not secret:
        raise ValueError(f"{path} has no secret key, expected a .key_secret file")
    if option == zmq.CURVE_SERVERKEY and secret:
        raise ValueError(f"{path} has a secret key, which stays with its owner; expected a .key")

    key = secret or public
    try:
        # libzmq would take 32 characters for a key in binary.
        socket.setsockopt(option, key if len(key) == 40 else b"")
    except zmq.ZMQError:
        raise ValueError(f"{path}: the key is damaged, expected 40 characters of Z85") from None
    return key


class Handshake:
    """Gives a socket the endpoint's keys, before it connects or binds."""

    def __init__(self, endpoint: Endpoint, socket: "zmq.Socket[bytes]") -> None:
        self._endpoint = endpoint
        self.ever_admitted = False
        # Since the last handshake that succeeded.
        self._denied = self._mismatched = False
        self._hang_ups = 0

        # With a domain, libzmq refuses ZMTP 1.0, for which any stream of bytes would pass.
        socket.setsockopt(zmq.ZAP_DOMAIN, b"fluorod")
        if endpoint.key:
            _set_key(socket, zmq.CURVE_SERVERKEY, endpoint.daemon_key)
            secret = _set_key(socket, zmq.CURVE_SECRETKEY, endpoint.key)
            socket.setsockopt(zmq.CURVE_PUBLICKEY, zmq.curve_public(secret))
        elif endpoint.needs_key:
            raise PermissionError(f"{endpoint.address} admits only keys: add {_ADD_KEYS} to it")

    def note(self, event: int, value: int) -> None:
        if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
            self.ever_admitted = True
            self._denied = self._mismatched = False
            self._hang_ups = 0
        elif event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
            self._denied = True
        elif event == zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL:
            self._mismatched |= value == zmq.PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH
        elif event == zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL:
            self._hang_ups += 1

    def _cause(self) -> str | None:
        has_key = bool(self._endpoint.key)
        if self._denied and has_key:
            return "this key is not in its allow-keys, or this address not in its allow-from"
        if self._denied:
            return (
                "this address is not in its allow-from or, if it has none, this user may not use "
                "its control socket"
            )
        if self._mismatched and has_key:
            return "it takes no keys, so leave out key= and daemon-key="
        if self._mismatched:
            return f"it admits only keys, so add {_ADD_KEYS}"
        if self._hang_ups and has_key:
            return "it hangs up, as it does if daemon-key= is not its key, or it takes no keys"
        if self._hang_ups:
            return (
                "it hangs up, as it does if it has too many peers, is another kind of socket, or "
                f"needs {_ADD_KEYS}"
            )
        return None

    def check(self) -> None:
        """Raises PermissionError if we have been refused, so that waiting is of no use.

        After a denial or a mismatch, libzmq as a rule gives up. Where it is we who listen,
        though, any stranger can fail a handshake, and a tunnel hangs up for an absent daemon.
        """
        endpoint = self._endpoint
        wrong_daemon = (
            endpoint.key and not self.ever_admitted and self._hang_ups >= _TELLING_HANG_UPS
        )
        if self._denied or (not endpoint.we_bind and (self._mismatched or wrong_daemon)):
            raise PermissionError(f"the daemon at {endpoint.address} refused us: {self._cause()}")

    def explanation(self) -> str:
        """What to add to the sentence of a timeout."""
        cause = self._cause()
        return f"; a handshake failed: {cause}" if cause else ""
