"""The daemon on a simulated GPU, with calls that fail: the other side of tests/daemon/faulty.c."""

import numpy as np
import pytest

from e2e.rig import start_daemon
from harness import find_program

ALLOCATIONS, DEVICE_CALLS, ALL_MEMORY, SHARED_MEMORY = 1, 2, 4, 8


class Faults:
    """The kinds of call named fail once for each call stack, over all daemons started from here."""

    def __init__(self, folder, monkeypatch):
        try:
            find_program("fluorod-faulty")
        except FileNotFoundError as absence:
            pytest.skip(str(absence))
        self.folder, path = folder, folder / "faults"
        names = "kinds failed skipped_ns first_count plans set_reads disk_stalls"
        fields = [(name, np.int64) for name in names.split()]
        self._shared = np.memmap(path, fields, "w+", shape=1)
        monkeypatch.setenv("FLUOROD_FAULTS", str(path))

    def __getitem__(self, name):
        return int(self._shared[name][0])

    def __setitem__(self, name, value):
        self._shared[name] = value

    @staticmethod
    def start(*flags, backend="cuda", **options):
        return start_daemon(*flags, backend=backend, name="fluorod-faulty", **options)
