"""A daemon as a child process, which does not outlive this one."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
import weakref
from collections.abc import Sequence
from pathlib import Path

from fluorod._errors import ControlError
from fluorod._interrupts import uninterrupted

_USAGE_STATUS = 2
_POLL_S = 0.002
# Its input ends when we die, however we do. PR_SET_PDEATHSIG would also fire when the thread that
# started the daemon ends, and would leave the folder.
_WATCHER = 'read daemon; read never; kill -KILL "$daemon"; rm -rf -- "$1"'

_children: "weakref.WeakSet[Child]" = weakref.WeakSet()


def _private_folder() -> Path:
    """A socket's path has little over 100 bytes, and in an endpoint a comma ends it."""
    usual = tempfile.gettempdir()
    fits = len(os.fsencode(usual)) < 60 and "," not in usual
    return Path(tempfile.mkdtemp(prefix="fluorod-", dir=usual if fits else "/tmp"))


def _end(processes: list[subprocess.Popen[bytes]], folder: Path) -> None:
    for process in reversed(processes):
        with process:
            process.kill()  # the daemon has nothing to save
    shutil.rmtree(folder, ignore_errors=True)


class Child:
    """Its sockets, its log and whatever is put in `folder` go with it."""

    def __init__(self) -> None:
        self.folder = _private_folder()
        self._processes: list[subprocess.Popen[bytes]] = []  # the watcher, then the daemon
        self._log = self.folder / "log"
        self._log_bytes = 0  # that have been searched for warnings
        self.close = weakref.finalize(self, _end, self._processes, self.folder)
        _children.add(self)
        try:
            self._spawn(
                ["/bin/sh", "-c", _WATCHER, "fluorod-watcher", self.folder], subprocess.PIPE
            )
        except BaseException:
            self.close()
            raise

    def _spawn(self, command: Sequence[str | Path], stdin: int) -> subprocess.Popen[bytes]:
        # Or a service would take the daemon's word for its own.
        environment = {key: value for key, value in os.environ.items() if key != "NOTIFY_SOCKET"}
        with self._log.open("ab") as log:
            self._processes.append(
                subprocess.Popen(
                    command,
                    bufsize=0,
                    stdin=stdin,
                    stdout=log,
                    stderr=log,
                    env=environment,
                    start_new_session=True,  # so that Ctrl-C reaches only us
                )
            )
        return self._processes[-1]

    def start(self, command: Sequence[str]) -> None:
        """Returns when it takes frames."""
        watcher = self._processes[0]
        assert watcher.stdin
        with uninterrupted():
            watcher.stdin.write(b"%d\n" % self._spawn(command, subprocess.DEVNULL).pid)
        while b"fluorod: ready;" not in self._log.read_bytes():
            self.check_alive()
            time.sleep(_POLL_S)

    def disown(self) -> None:
        """In a forked process, which must neither end the daemon nor keep it alive."""
        self.close.detach()
        if self._processes and self._processes[0].stdin:
            self._processes[0].stdin.close()

    def _lines(self, log: bytes, level: str) -> list[str]:
        lead = f"fluorod: {level}: "
        lines = log.decode(errors="replace").replace(f"{self.folder}/", "").splitlines()
        return [line.removeprefix(lead) for line in lines if line.startswith(lead)]

    def new_warnings(self) -> list[str]:
        with self._log.open("rb") as log:
            log.seek(self._log_bytes)
            whole_lines, end, _ = log.read().rpartition(b"\n")
        self._log_bytes += len(whole_lines + end)
        return self._lines(whole_lines, "warning")

    def check_alive(self, patience_s: float = 0) -> None:
        """Raises ControlError with its last words if it has exited, or does so in that time."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = self._processes[-1].wait(patience_s)
            log = self._log.read_bytes()
            how = f"exited with {status}" if status >= 0 else f"was ended by signal {-status}"
            last = log.decode(errors="replace").strip().rpartition("\n")[2]
            foreign = f": {last}" if last and not last.startswith("fluorod: ") else ""
            cause = "; ".join(self._lines(log, "error")) or f"fluorod {how}{foreign}"
            raise ControlError(cause, usage=status == _USAGE_STATUS) from None


def _disown_all() -> None:
    for child in _children:
        child.disown()


os.register_at_fork(after_in_child=_disown_all)
