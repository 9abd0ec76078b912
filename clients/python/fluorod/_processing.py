"""Files through a daemon of their own, for `fluorod-client process`."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from fluorod._control import Control
from fluorod._errors import ControlError, DeliveryError
from fluorod._message import Frame
from fluorod._playback import send_image
from fluorod._receiver import Receiver
from fluorod._sender import Sender
from fluorod._source import Image, Settings
from fluorod._spec import Spec

_AHEAD = 4  # frames in flight: enough to overlap reading, computing and writing
_POLL_S = 0.2
_PR_SET_PDEATHSIG = 1
_USAGE_STATUS = 2
_FIXED = ("output_type", "saturation", "invalid")


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class PrivateDaemon:
    """Shares no socket and no saved calibration with any other."""

    def __init__(self, program: str, flags: Sequence[str], folder: Path) -> None:
        self.input, self.output = f"ipc://{folder}/in", f"ipc://{folder}/out,push"
        self.control = Control(folder / "control", timeout=None)
        self._folder = folder
        self._config = folder / "fluorod.conf"
        self._config.touch()
        command = [program, "--input", self.input, "--output", self.output, *flags]
        command += ["--control", self.control.address, "--state-dir", str(folder / "state")]
        with (folder / "log").open("w") as log:
            # In a session of its own, so that Ctrl-C reaches only us.
            self._process = subprocess.Popen(
                [*command, "--config", str(self._config), "--max-frame-bytes", "1G"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=_die_with_parent,
            )

    def logged(self, level: str) -> list[str]:
        lead = f"fluorod: {level}: "
        lines = (self._folder / "log").read_text(errors="replace").splitlines()
        return [line.removeprefix(lead) for line in lines if line.startswith(lead)]

    def check_alive(self) -> None:
        if (status := self._process.poll()) is not None:
            cause = "; ".join(self.logged("error")) or f"fluorod exited with {status}"
            raise ControlError(cause, usage=status == _USAGE_STATUS)

    def await_start(self) -> None:
        while "fluorod: ready;" not in (self._folder / "log").read_text(errors="replace"):
            self.check_alive()
            time.sleep(0.01)

    def set_pedestal(self, pedestal: int) -> None:
        """Only a reload changes it, and only if no flag has set it."""
        self._config.write_text(f"pedestal = {pedestal}\n")
        self.control.reload()

    def stop(self) -> None:
        """Lets it say what it has held back, as it logs no more than once in a while."""
        self._process.terminate()
        self._process.wait()

    def close(self) -> None:
        self._process.kill()  # it has nothing to save
        self._process.wait()


@contextlib.contextmanager
def private_daemon(program: str, flags: Sequence[str]) -> Iterator[PrivateDaemon]:
    if not (found := shutil.which(program)):
        raise OSError(f"there is no program {program}; put it on PATH, or name it with --daemon")
    # A socket's path has little over 100 bytes.
    short = None if len(os.fsencode(tempfile.gettempdir())) < 60 else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="fluorod-", dir=short) as folder,
        contextlib.closing(PrivateDaemon(found, flags, Path(folder))) as daemon,
    ):
        daemon.await_start()
        yield daemon


def use_set(control: Control, contents: bytes, name: str = "given") -> None:
    control.import_set(name, contents, force=True)
    control.use_set(name)


def fixed_flags(settings: Settings) -> list[str]:
    """For the settings that a running daemon cannot change."""
    flags = []
    for key in _FIXED:
        value = settings.description[key]
        values = value if isinstance(value, list) else [] if value is None else [value]
        flags += [f"--{key.replace('_', '-')}={each}" for each in values]
    return flags


def _adopt(daemon: PrivateDaemon, new: Settings, old: Settings | None) -> None:
    """Changes only what was changed, since a stage restarts when its input is made anew."""
    control = daemon.control
    if (pedestal := new.description["pedestal"]) != (old.description["pedestal"] if old else 0):
        daemon.set_pedestal(pedestal)
    if new.calibration != (old.calibration if old else ""):
        if new.calibration:
            use_set(control, new.read_calibration(), new.description["set"]["name"] or "recorded")
        else:
            control.unload("all")
    control.chain(new.description["chain"])
    for stage, cues in new.description["cues"].items():
        if old and cues != old.description["cues"].get(stage, cues):
            control.cue(stage)


class _InFlight:
    """Counts the frames whose results have not come, and hands those to `take`."""

    def __init__(self, daemon: PrivateDaemon, receiver: Receiver, take: Callable[[Frame], None]):
        self._daemon, self._receiver, self._take = daemon, receiver, take
        self.count = 0

    def drain_to(self, count: int) -> None:
        while self.count > count:
            try:
                result = self._receiver.receive(_POLL_S)
            except TimeoutError:
                self._daemon.check_alive()
                status = self._daemon.control.status()
                if status["frames"]["dropped"] or status["frames"]["rejected"]:
                    raise DeliveryError(status["last_error"]) from None
                continue
            self._take(result)
            self.count -= 1


def run_through(
    daemon: PrivateDaemon,
    images: Iterable[Image],
    take: Callable[[Frame], None],
    as_recorded: bool,
    load_own: Callable[[Control, dict[str, Spec]], None],
) -> None:
    """Hands each result to `take`, and a scan's references to `load_own` before its frames go.
    Raises DeliveryError if a frame gives no result."""
    settings = None
    references: dict[str, Spec] = {}
    with Receiver(daemon.output) as receiver, Sender(daemon.input) as sender:
        in_flight = _InFlight(daemon, receiver, take)
        for number, image in enumerate(images):
            if as_recorded and image.settings and image.settings is not settings:
                in_flight.drain_to(0)
                _adopt(daemon, image.settings, settings)
                settings = image.settings
            if image.references != references:
                in_flight.drain_to(0)
                load_own(daemon.control, references := image.references)
            send_image(sender, image, number == 0)
            in_flight.count += 1
            in_flight.drain_to(_AHEAD - 1)
        sender.end()
        in_flight.drain_to(0)
