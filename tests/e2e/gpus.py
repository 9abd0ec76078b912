"""What a client of `ring://PATH,gpu` can do on its device: the CPU, a simulated GPU or a real one.

Each starts daemons on that device. `copy_later` queues a copy between arrays as a user's kernel,
which stays unfinished for a while, or until `finish`.
"""

import ctypes
import gc
import subprocess
from pathlib import Path

import numpy as np
import pytest

from e2e.rig import start_daemon
from fluorod import _gpu


def build_fake_driver(folder):
    """Not with the rest, since a sanitizer's build cannot be loaded into Python."""
    source, library = Path(__file__).with_name("fake_driver.c"), folder / "libcuda.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return library


class Cpu:
    start = staticmethod(start_daemon)

    def copy_later(self, to, source):
        to[:] = source

    def finish(self):
        pass

    def view(self, array):
        """Another library's array of the same memory."""
        return np.from_dlpack(array)

    def close(self):
        pass


class Foreign:
    """Takes an array by DLPack, and gives it once."""

    def __init__(self, array):
        self._capsule, self._device = array.__dlpack__(), array.__dlpack_device__()

    def __dlpack__(self):
        return self._capsule

    def __dlpack_device__(self):
        return self._device


class SimulatedGpu:
    view = Foreign

    def __init__(self, library, faults, monkeypatch):
        self.driver, self.start = ctypes.CDLL(library), faults.start
        monkeypatch.setattr(_gpu, "_driver", lambda: self.driver)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(library.parent), prepend=":")
        monkeypatch.setenv("FLUOROD_FAKE_GPU", "1")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def copy_later(self, to, source):
        self.driver.fakeLaunch(*map(ctypes.c_uint64, (to.address, source.address, to.nbytes)))

    def finish(self):
        self.driver.fakeFinish()

    def close(self):
        gc.collect()
        _gpu.gpu_numbered.cache_clear()


class RealGpu(Cpu):
    def __init__(self):
        self._torch = pytest.importorskip("torch")
        self._stream, self.view = self._torch.cuda.Stream(), self._torch.from_dlpack
        self.finish = self._torch.cuda.synchronize

    def copy_later(self, to, source):
        """On a stream that DLPack is not told of."""
        to, source = self.view(to), self.view(source)
        with self._torch.cuda.stream(self._stream):
            self._torch.cuda._sleep(200_000_000)
            to.copy_(source)
