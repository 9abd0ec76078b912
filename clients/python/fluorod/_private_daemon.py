"""A daemon that shares no socket and no saved calibration with any other. `Daemon`, the Dask
workers and `fluorod-client process` are built on it."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from fluorod._child import Child
from fluorod._control import Control
from fluorod._errors import ControlError
from fluorod._exchange import Exchange
from fluorod._flags import Flags, is_path, values_of
from fluorod._interrupts import uninterrupted
from fluorod._message import Frame

_DYING_S = 2.0  # from closing its sockets to having an exit status
_POLL_S = 0.02
_SET_NAME = "given"
_READ_HERE = ("dark", "flat", "gain", "defects", "mask")  # if the daemon lacks their format


def _find(program: str | os.PathLike[str]) -> str:
    if not (found := shutil.which(os.fspath(program))):
        raise FileNotFoundError(
            f"there is no program {program}. The Python package does not contain the daemon: "
            "install that, and put it on PATH or give its place"
        )
    return os.path.abspath(found)


def added_up(warnings: list[str]) -> list[str]:
    """The log warns once a second. Sentences that differ only in their leading count become one."""
    totals: dict[str, int] = {}
    for sentence in warnings:
        counted = re.fullmatch(r"([0-9]+) ([a-z].*)", sentence)
        key, more = (counted[2], int(counted[1])) if counted else (sentence, 0)
        totals[key] = totals.get(key, 0) + more
    return [f"{total} {rest}" if total else rest for rest, total in totals.items()]


class PrivateDaemon:
    """`settings` are the keywords of Daemon. For one thread at a time."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        flags = dict(settings)
        program = _find(flags.pop("program", "fluorod"))
        self._exchange: Exchange | None = None
        self._has_leftovers = self._is_running = False
        self._warnings: list[str] = []
        self._child = Child()
        try:
            self.control = Control(self._child.folder / "control", timeout=None)
            self._start(program, flags)
        except BaseException:
            self.close()
            raise

    def _start(self, program: str, settings: dict[str, Any]) -> None:
        folder = self._child.folder
        calibration = settings.pop("calibration_set", None)
        if is_path(calibration):
            calibration = Path(calibration).read_bytes()
        # A chain cannot name the set's planes before they are there.
        chain = settings.get("chain") if calibration is not None else None
        settings |= {"chain": ""} if chain else {}
        flags = Flags(folder, settings.pop("force", False))
        flags.add_planes(settings.pop("planes", None) or {})
        foreign = self._take_foreign_files(settings)
        for keyword, value in ({"max_frame_bytes": "1G"} | settings).items():
            flags.add(keyword, value)

        (folder / "fluorod.conf").touch()
        own = {
            "input": f"ipc://{folder}/in",  # or it would listen on the usual ports
            "output": f"ipc://{folder}/out,pub",
            "ring": folder / "ring",
            "control": self.control.address,
            "state-dir": folder / "state",
            "config": folder / "fluorod.conf",
        }
        try:
            self._child.start([program, *(f"--{key}={own[key]}" for key in own), *flags.words])
        except ControlError as error:
            raise ControlError(flags.reworded(str(error)), error.usage) from None
        if calibration is not None:
            if foreign or any(self.control.status()["calibration"].values()):
                raise ValueError("a calibration set and references are both given, expected one")
            self.use_set(calibration)
        if chain is not None:
            self.control.chain(" ".join(values_of(chain)[-1:]))
        for reference, specs in foreign.items():
            self.load_files(reference, specs)

    @staticmethod
    def _take_foreign_files(settings: dict[str, Any]) -> dict[str, Any]:
        """Takes the references out that only Python can read."""
        if not any(is_path(each) for name in _READ_HERE for each in values_of(settings.get(name))):
            return {}
        from fluorod._references import share_out  # which imports the readers' libraries

        return share_out(settings)

    def load_files(self, reference: str, specs: list[Any]) -> None:
        from fluorod._references import ROLES, load_files

        try:
            for reply in load_files(self.control, reference, specs, add=ROLES[reference] == "map"):
                self._warnings += reply.get("warnings", [])
        except ValueError as error:  # it means the flag of `load`
            cause = str(error).replace("--force", "',force' after the file's name")
            raise ValueError(cause) from None

    def use_set(self, contents: bytes, name: str = _SET_NAME) -> None:
        self.control.import_set(name, contents, force=True)
        self._warnings += self.control.use_set(name).get("warnings", [])

    def export_set(self) -> bytes | None:
        """Of the calibration in use, if there is any."""
        if not any(self.control.status()["calibration"].values()):
            return None
        self.control.save_set(_SET_NAME, force=True)
        return self.control.export_set(_SET_NAME)

    def set_pedestal(self, pedestal: int) -> None:
        """Only a reload changes it, and only if no flag has set it."""
        (self._child.folder / "fluorod.conf").write_text(f"pedestal = {pedestal}\n")
        self.control.reload()

    def take_warnings(self) -> list[str]:
        """Those since the last call, each once."""
        logged, own, self._warnings = self._child.new_warnings(), self._warnings, []
        return added_up(logged + [each for each in own if each not in logged])

    def _attach(self) -> Exchange:
        if self._exchange:
            return self._exchange
        while self._has_leftovers and self.control.status()["ring"]["producers"]:
            time.sleep(_POLL_S)
        with uninterrupted():  # a reader that only a traceback holds would stall the daemon
            self._exchange = Exchange(f"ring://{self._child.folder}/ring")
        if self._has_leftovers:
            self._exchange.discard_leftovers()
            self.control.forget()
            self.control.drain()
            self._child.new_warnings()  # of what has been raised already
            self._has_leftovers = False
        return self._exchange

    def _detach(self) -> None:
        with uninterrupted():
            exchange, self._exchange, self._has_leftovers = self._exchange, None, True
            if exchange:
                exchange.close()

    @property
    def is_in_series(self) -> bool:
        return bool(self._exchange and self._exchange.is_in_series and not self._is_running)

    def _warn_of(self, uncalibrated: int, clipped: int) -> None:
        if uncalibrated:
            self._warnings.append(
                f"{uncalibrated} frame(s) passed a stage that lacked its dark or flat, "
                "or a JUNGFRAU's conversion"
            )
        if clipped:
            self._warnings.append(
                f"{clipped} pixel(s) did not fit the type; the output type float32 keeps them"
            )

    @contextlib.contextmanager
    def running(self, take: Callable[[Frame], None], more: bool = False) -> Iterator[Exchange]:
        """For sending frames. When the block is left, `take` has had all results, and the stages
        have forgotten the frames unless `more` are to follow. It stays usable after a failure."""
        if not self._child.close.alive:
            raise ValueError("the daemon is closed, or belongs to the process that forked this one")
        uncalibrated = clipped = 0

        def count_and_take(result: Frame) -> None:
            nonlocal uncalibrated, clipped
            uncalibrated += not result.header["calibrated"]
            clipped += result.header["clipped"]
            take(result)

        try:
            if self._is_running:  # Ctrl-C came between a caller's block and this code
                self._detach()
            self._is_running = True
            self._child.check_alive()
            exchange = self._attach()
            exchange.take = count_and_take
            yield exchange
            if not more:
                exchange.end()
            exchange.settle()
            exchange.take = lambda _: None  # which lets go of the caller's results
            if not more:
                self.control.forget()
            self.control.request("drain", counted=True)  # for the warnings that the log holds back
            self._is_running = False
        except GeneratorExit:  # of such a call, perhaps during a later one
            raise
        except BaseException as failure:
            self._detach()
            if isinstance(failure, ConnectionError | ControlError):
                self._child.check_alive(_DYING_S if isinstance(failure, ConnectionError) else 0)
            raise
        self._warn_of(uncalibrated, clipped)

    def close(self) -> None:
        try:
            if self._child.close.alive:
                self._detach()
        finally:
            self._child.close()
