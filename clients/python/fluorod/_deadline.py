"""The time by which a call has to return."""

import math
import time

_LONGEST_MS = 2**31 - 1


class Deadline:
    def __init__(self, timeout: float | None) -> None:
        """`timeout` is in seconds from now; None means never."""
        self.timeout = math.inf if timeout is None else timeout
        if not self.timeout >= 0:
            raise ValueError(f"the timeout is {timeout}, expected seconds from 0 up, or None")
        self._at = time.monotonic() + self.timeout

    @property
    def left(self) -> float:
        return max(self._at - time.monotonic(), 0.0)

    @property
    def left_ms(self) -> int:
        """What is left, as poll and ZeroMQ take it: rounded up, and -1 for never."""
        left = self.left
        return -1 if math.isinf(left) else min(math.ceil(left * 1000), _LONGEST_MS)
