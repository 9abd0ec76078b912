"""libfluorod under the Python package's names, so that one test serves both.

It runs in a program of its own, since a sanitizer's build cannot be loaded into Python.
"""

import errno
import json
import subprocess
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fluorod import DeliveryError, End, Frame, Gap, Rejection
from harness.programs import find_program

_ORDER_FLAGS = {None: 0, "seq": 2, "frame": 4}
_LOSSLESS_FLAG = 8


def _ms(seconds: float) -> int:
    return round(seconds * 1000)


class _Driven:
    def __init__(self, *arguments: object) -> None:
        command = [find_program("fluorod-drive"), *map(str, arguments)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        try:
            self._ask("")
        except (PermissionError, ConnectionError):
            self._process.communicate()
            raise

    def _ask(self, line: str, data: bytes = b"") -> dict[str, Any]:
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write(line.encode() + data)
        self._process.stdin.flush()
        reply: dict[str, Any] = json.loads(self._process.stdout.readline())
        if reply["rc"] == -errno.ETIMEDOUT:
            raise TimeoutError(reply["error"])
        if reply["rc"] == -errno.EACCES:
            raise PermissionError(reply["error"])
        if reply["rc"] in (-errno.EIO, -errno.ECOMM):
            raise DeliveryError(reply["error"])
        if reply["rc"] == -errno.ENODEV:
            raise ConnectionError(reply["error"])
        if reply["rc"] == -errno.ENOTSUP:
            raise ValueError(reply["error"])
        assert reply["rc"] == 0, reply["error"]
        return reply

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()
        assert self._process.returncode == 0


class LibraryReceiver(_Driven):
    def __init__(
        self,
        endpoints: Sequence[str],
        *,
        gap_timeout: float = 0.5,
        order: str | None = None,
        lossless: bool = False,
    ) -> None:
        super().__init__(
            "receive", _ORDER_FLAGS[order] | _LOSSLESS_FLAG * lossless, _ms(gap_timeout), *endpoints
        )

    def receive(self, timeout: float, *, ends: bool) -> Frame | End:
        assert ends
        reply = self._ask(f"receive {_ms(timeout)}\n")
        header = reply["header"]
        if "event" in header:
            return End(header)
        pixels = np.frombuffer(bytes.fromhex(reply["pixels"]), header["dtype"])
        return Frame(header, pixels.reshape(header["shape"]))

    @property
    def missed(self) -> int:
        return int(self._ask("account\n")["missed"])

    @property
    def late(self) -> int:
        return int(self._ask("account\n")["late"])

    @property
    def restarts(self) -> int:
        return int(self._ask("account\n")["restarts"])

    @property
    def disconnects(self) -> int:
        return int(self._ask("account\n")["disconnects"])

    @property
    def lost(self) -> list[Gap]:
        gaps = self._ask("account\n")["lost"]
        return [Gap(series or None, range(first, first + count)) for series, first, count in gaps]


class LibrarySender(_Driven):
    def __init__(
        self, endpoints: Sequence[str], *, control: Sequence[str] = (), timeout: float = 10
    ) -> None:
        super().__init__("send", *endpoints)
        self._timeout_ms = _ms(timeout)
        for address in control:
            self._ask(f"control {address}\n")

    def send(self, pixels: NDArray[np.uint16], frame: int) -> None:
        height, width = pixels.shape
        self._ask(f"send {self._timeout_ms} {frame} {width} {height}\n", pixels.tobytes())

    def rejections(self) -> list[Rejection]:
        replies = iter(lambda: self._ask(f"rejection {self._timeout_ms}\n").get("rejection"), None)
        return [Rejection(index if index >= 0 else None, *rest) for index, *rest in replies]

    def end(self) -> None:
        self._ask(f"end {self._timeout_ms}\n")

    def close(self) -> None:
        self._ask(f"close {self._timeout_ms}\n")
