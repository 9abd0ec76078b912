"""Arrays through a daemon of their own, for scripts and notebooks."""

import contextlib
import numbers
import os
import sys
import threading
import warnings
from collections.abc import Iterable, Mapping, Sized
from typing import Any

import numpy as np

from fluorod._control import Control
from fluorod._copier import Copier
from fluorod._dask_arrays import process_lazily
from fluorod._errors import DaemonWarning
from fluorod._message import Header, Pixels
from fluorod._private_daemon import PrivateDaemon
from fluorod._stacking import Headers, ResultStack, is_one_image, with_headers

_RESULT_THREADS = 8  # more than for a plain copy, since the kernel has to clear each new page


def _warn(sentences: Iterable[str]) -> None:
    """In the name of the nearest caller outside the package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    for sentence in sentences:
        warnings.warn(sentence, DaemonWarning, stacklevel=level)


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    """Refuses what a command line would take for something else."""
    if not isinstance(settings["chain"], str | None):
        raise ValueError(
            "chain is no text, expected stages such as 'offset | gain | median size=3'"
        )
    for name in ("dark", "flat", "gain"):
        if isinstance(settings.get(name), numbers.Number):
            raise ValueError(f"{name} is a number, expected an image; numpy.full makes one of it")
    return settings


class Daemon:
    """Starts a private daemon, and keeps it for many calls of `process`.

    ```python
    with fluorod.Daemon("ct", dark="dark.tif", flat=flats) as daemon:
        lines = daemon.process(projections)
        daemon.control.chain("ct | median size=3")
        smoother = daemon.process(projections)
    ```

    | Argument | Is |
    |---|---|
    | `chain` | the [stages](stages.md), or a preset. None is the daemon's default |
    | `dark`, `flat`, `gain`, `defects`, `mask` | an array, a [file's name](files.md), or a list of names. A stack of darks or flats is averaged. For defects or a mask, an array of two columns lists x and y |
    | `planes` | such images by name, for a formula |
    | `calibration_set` | an exported set, as bytes or a file's name |
    | `force` | takes arrays that would be [refused](calibration.md), as `,force` does for a file |
    | `program` | the daemon, which is installed apart from this package |
    | any other | the daemon's [flag](flags.md) of that name with `_` for `-`, such as `output_type="uint16"`, `backend="cpu"` or `invalid=[0, "ones"]`. An array may stand for a file |

    What the daemon refuses raises ControlError, and what it warns of becomes a DaemonWarning.

    The daemon shares nothing with any other, and listens only in a private folder. Both go with
    `close`, with the last reference to this object, or with the interpreter, even if that is
    killed. A forked process has to start a daemon of its own.
    """  # noqa: E501

    def __init__(
        self,
        chain: str | None = None,
        *,
        dark: Any = None,
        flat: Any = None,
        gain: Any = None,
        defects: Any = None,
        mask: Any = None,
        planes: Mapping[str, Any] | None = None,
        calibration_set: bytes | str | os.PathLike[str] | None = None,
        force: bool = False,
        program: str | os.PathLike[str] = "fluorod",
        **flags: Any,
    ) -> None:
        references = {"dark": dark, "flat": flat, "gain": gain, "defects": defects, "mask": mask}
        means = {"calibration_set": calibration_set, "force": force, "program": program}
        self._daemon = PrivateDaemon(
            _checked({"chain": chain, **references, "planes": planes, **means, **flags})
        )
        self._lock = threading.Lock()
        self._copier = Copier(_RESULT_THREADS)
        self._next_number = 0
        self._headers: list[Header] = []
        try:
            _warn(self._daemon.take_warnings())
        except BaseException:  # a warning that was made an error
            self.close()
            raise

    @property
    def control(self) -> Control:
        """Changes the settings between calls, and gives the daemon's status and timing."""
        return self._daemon.control

    @property
    def headers(self) -> list[Header]:
        """The [header](protocol.md#header-keys) of each result of the last call.

        It has what the stages measured in `stats`, and the value of pixels without data in
        `invalid`.
        """
        return self._headers

    def process(self, frames: Any, *, headers: Headers = None, more: bool = False) -> Pixels:
        """Returns the result of an image, or a stack of the results of several.

        `frames` is an array of two or three dimensions in any layout and byte order, an HDF5
        dataset, or any iterable of images, which is read a frame at a time. Floats become float32,
        and 64-bit integers must fit 32 bits. A chain may change the shape and the type, and may
        give fewer results than it got frames, as `sum` does.

        `headers` has further arguments of `Sender.send`, such as `{"beam": True}`: one dict for all
        frames, or a list with one for each.

        Each call starts afresh. With `more`, the series stays open instead, so that the stages
        carry their memory over to the next call. A last call may have an empty list of frames. A
        call that gives no result returns an array of the shape (0, 0, 0).

        A frame that is rejected raises DeliveryError with its number and the reason. After that or
        any other exception, Ctrl-C included, the daemon can be used again. Calls from several
        threads take turns.
        """
        is_image = is_one_image(frames)
        images = [frames] if is_image else frames
        is_empty_array = hasattr(images, "shape") and not images.shape[0]
        if is_empty_array and not more and not self._daemon.is_in_series:
            return self._no_results(images)

        stack = ResultStack(len(images) if isinstance(images, Sized) else 0, self._copier)
        with self._lock:
            first = self._next_number if self._daemon.is_in_series else 0
            with self._daemon.running(stack.add, more) as exchange:
                for pixels, header in with_headers(images, headers, first):
                    exchange.send(pixels, header)
                    self._next_number = header["frame"] + 1
            self._headers, sentences = stack.headers, self._daemon.take_warnings()
        _warn(sentences)
        results = stack.array()
        return results[0] if is_image and len(results) == 1 else results

    def _no_results(self, frames: Any) -> Pixels:
        """With the shape and the type that they would have."""
        results = self.process(np.zeros((1, *frames.shape[1:]), frames.dtype))
        self._headers = []
        return results[:0]

    def close(self) -> None:
        """Ends the daemon."""
        self._daemon.close()

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def process(
    frames: Any, chain: str | None = None, *, headers: Headers = None, **settings: Any
) -> Any:
    """Runs an image or a stack through a chain, and returns the results.

    ```python
    clean = fluorod.process(frames, "offset | gain | defect | median", dark=darks, flat="flat.tif")
    ```

    It starts a [Daemon](#daemon) with `chain` and the other settings, calls its `process` with
    `frames` and `headers`, and ends it. For many calls, keep a Daemon instead: starting one on a
    GPU takes far longer than a frame does.

    Given a [Dask array](#dask), it returns one, whose blocks are processed by the workers.
    """
    is_image = is_one_image(frames)
    if type(frames).__module__.partition(".")[0] == "dask":
        stack = frames[None] if is_image else frames
        results, sentences = process_lazily(stack, headers, _checked({"chain": chain, **settings}))
        _warn(sentences)
        return results[0] if is_image else results
    with contextlib.closing(Daemon(chain, **settings)) as daemon:
        return daemon.process(frames, headers=headers)
