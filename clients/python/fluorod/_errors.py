"""The package's own exceptions.

It also raises TimeoutError, ConnectionError, ValueError and, when refused, PermissionError.
"""


class ControlError(Exception):
    """The daemon refused a request, or did not answer. `usage` is true for a wrong request."""

    def __init__(self, sentence: str, usage: bool = False) -> None:
        super().__init__(sentence)
        self.usage = usage


class DeliveryError(Exception):
    """Frames that `send` had accepted were lost, or may have been."""


class DaemonWarning(UserWarning):
    """What a private daemon warns of, such as a stage without its dark, or clipped pixels."""
