"""Device memory that is shared with the daemon, through NVIDIA's driver and nothing else."""

import contextlib
import ctypes
import functools
import mmap
import uuid
import weakref
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

# The driver's own constants.
_OUT_OF_MEMORY = 2
_PINNED = _FILE_DESCRIPTOR = _ON_DEVICE = _NON_BLOCKING = 1
_WITHOUT_TIME = _MAPPED_FOR_DEVICE = 2
_READ_AND_WRITE = 3

_NONE = c_uint64(0)  # as any argument of 64 bits


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise RuntimeError(f"device memory needs NVIDIA's driver: {error}") from None
    if not hasattr(driver, "cuCtxRecordEvent"):
        raise RuntimeError("device memory needs NVIDIA's driver 555 or later")
    return driver


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_driver(), name)(*arguments):
        text = c_char_p(b"an unknown error")
        _driver().cuGetErrorString(status, byref(text))
        kind = MemoryError if status == _OUT_OF_MEMORY else RuntimeError
        raise kind(f"the GPU failed in {name}: {(text.value or b'').decode()}")


def _made_by(name: str, *arguments: object) -> c_uint64:
    """Returns the handle, address or size that the call leaves in its first argument."""
    made = c_uint64()
    _call(name, byref(made), *arguments)
    return made


def _when_dropped(owner: object, gpu: "Gpu", undo: Callable[[], object]) -> None:
    """Has `undo` called after all work that may use what it frees."""

    def finish() -> None:
        # It fails only after a fault or a fork, when there is nothing left to free.
        with contextlib.suppress(RuntimeError), gpu:
            _call("cuCtxSynchronize")
            undo()

    weakref.finalize(owner, finish).atexit = False


class Block:
    """Device memory, which lasts as long as this object."""

    def __init__(self, address: int, size: int) -> None:
        self.address, self._size = address, size

    def __len__(self) -> int:
        return self._size


class Gpu:
    """A GPU's primary context, which PyTorch and CuPy use too. Within `with`, it is current."""

    def __init__(self, number: int) -> None:
        self.number = number
        _call("cuInit", 0)
        self._context = _made_by("cuDevicePrimaryCtxRetain", number)
        with self:
            self._stream = _made_by("cuStreamCreate", _NON_BLOCKING)
            self._event = _made_by("cuEventCreate", _WITHOUT_TIME)

    def __enter__(self) -> None:
        _call("cuCtxPushCurrent_v2", self._context)

    def __exit__(self, *_: object) -> None:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def map(self, fd: int, least_size: int) -> Block:
        kind = (c_int * 8)(_PINNED, _FILE_DESCRIPTOR, _ON_DEVICE, self.number)
        access = (c_int * 3)(_ON_DEVICE, self.number, _READ_AND_WRITE)
        with self, contextlib.ExitStack() as undo:
            unit = _made_by("cuMemGetAllocationGranularity", kind, 0).value
            size = c_size_t(-(-least_size // unit) * unit)
            handle = _made_by("cuMemImportFromShareableHandle", c_void_p(fd), _FILE_DESCRIPTOR)
            undo.callback(_call, "cuMemRelease", handle)
            address = _made_by("cuMemAddressReserve", size, _NONE, _NONE, _NONE)
            undo.callback(_call, "cuMemAddressFree", address, size)
            _call("cuMemMap", address, size, _NONE, handle, _NONE)
            undo.callback(_call, "cuMemUnmap", address, size)
            _call("cuMemSetAccess", address, size, access, c_size_t(1))
            block = Block(address.value, size.value)
            _when_dropped(block, self, undo.pop_all().close)
        return block

    def allocate(self, size: int) -> Block:
        with self:
            address = _made_by("cuMemAlloc_v2", c_size_t(size))
        block = Block(address.value, size)
        _when_dropped(block, self, functools.partial(_call, "cuMemFree_v2", address))
        return block

    def pin(self, memory: mmap.mmap) -> Block:
        """Returns the same memory as the GPU sees it."""
        start: Any = byref(ctypes.c_char.from_buffer(memory))  # which keeps it mapped
        with self:
            _call("cuMemHostRegister_v2", start, c_size_t(len(memory)), _MAPPED_FOR_DEVICE)
            block = Block(_made_by("cuMemHostGetDevicePointer_v2", start, 0).value, len(memory))
        _when_dropped(block, self, functools.partial(_call, "cuMemHostUnregister", start))
        return block

    def _follow_all_work(self) -> bool:
        """Has our stream wait for all the work that the program has queued, if there is any.

        Should another thread record the event in between, that only takes in more.
        """
        _call("cuCtxRecordEvent", self._context, self._event)
        if is_busy := bool(_driver().cuEventQuery(self._event)):
            _call("cuStreamWaitEvent", self._stream, self._event, 0)
        return is_busy

    def write_later(self, address: int, value: int) -> bool:
        """Has 64 bits written after that work, and does not wait. Without work, returns False."""
        with self:
            if is_busy := self._follow_all_work():
                place = c_uint64(address)
                _call("cuStreamWriteValue64_v2", self._stream, place, c_uint64(value), 0)
        return is_busy

    def copy(self, to: int, source: int, size: int) -> None:
        """Likewise comes after that work, but waits. Either address may be the host's."""
        with self:
            self._follow_all_work()
            _call("cuMemcpyAsync", c_uint64(to), c_uint64(source), c_size_t(size), self._stream)
            _call("cuStreamSynchronize", self._stream)

    def await_writes(self) -> None:
        with self:
            _call("cuStreamSynchronize", self._stream)


@functools.cache
def gpu_numbered(number: int) -> Gpu:
    return Gpu(number)


def gpu_named(name: str) -> Gpu:
    """Finds the daemon's GPU by its UUID, which unlike its number is the same in every process."""
    count, found = c_int(), ctypes.create_string_buffer(16)
    try:
        _call("cuInit", 0)
        _call("cuDeviceGetCount", byref(count))
    except RuntimeError as error:
        raise ConnectionError(f"the daemon works on {name}, but {error}") from None
    for number in range(count.value):
        _call("cuDeviceGetUuid_v2", found, number)
        if name == f"GPU-{uuid.UUID(bytes=found.raw)}":
            return gpu_numbered(number)
    raise ConnectionError(
        f"the daemon works on {name}, which this program cannot see: "
        "add it to CUDA_VISIBLE_DEVICES, or leave gpu out of the endpoint"
    )
