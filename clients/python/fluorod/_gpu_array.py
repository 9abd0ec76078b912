"""Arrays in device memory, on their way to and from other libraries."""

import ctypes
import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fluorod._gpu import Block, Gpu, gpu_numbered
from fluorod._message import Pixels

"""reference: python Device memory
With the endpoint `ring://PATH,gpu`, `frame.pixels` and the arrays of `Sender.acquire` lie in
[device memory](ring.md#device-memory). They are [GpuArrays](#gpuarray), which PyTorch and CuPy
take without a copy. The package needs neither, and no CUDA toolkit.

```python
with fluorod.Receiver("ring:///run/fluorod/ring,gpu") as receiver:
    for frame in receiver:
        found = model(torch.from_dlpack(frame.pixels))
```

At such rates as a GPU allows, Python is the limit. PyTorch spends less if it is given
`frame.pixels.__dlpack__()`, which is as safe, since no stream has to wait for a result.

A cell goes back to the daemon when the frame and the last tensor that was made of it are gone, and
the work that was queued on them is done. `release()` only drops the frame's own share, so a tensor
stays valid as long as you keep it, even after the receiver is closed or the daemon has died. While
you keep three frames, or N - 1 with `queue=N`, further ones are copies on the GPU, which is slower.

```python
with fluorod.Sender("ring:///run/fluorod/ring,gpu") as sender:
    cell = sender.acquire((2048, 2048), "float32")
    torch.mul(counts, 0.5, out=torch.from_dlpack(cell))
    sender.send(cell)
```

That neither copies nor waits. `send` also takes any contiguous array on a GPU that has
`__dlpack__`, and any array on the host. It then waits until the pixels are copied. Those from
another GPU than the daemon's pass through the host.

On the CPU back end, the arrays are writable NumPy arrays, which have `__dlpack__` too. Attaching
raises ConnectionError if your program cannot use the daemon's GPU.
"""

# DLPack's kinds of device and of number.
_HOST, _CUDA = 1, 2
_KINDS = {0: "int", 1: "uint", 2: "float"}


class _Tensor(ctypes.Structure):
    """The start of what a capsule of DLPack points to."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _tensor_in(capsule: object) -> _Tensor:
    return _Tensor.from_address(_pointer_in(capsule, b"dltensor"))


class GpuArray:
    """Pixels in device memory, with a `shape` and a NumPy `dtype`.

    It has `__dlpack__` and `__cuda_array_interface__`, so `torch.from_dlpack` and `cupy.asarray`
    copy nothing. `numpy.asarray` brings a read-only copy to the host.
    """

    def __init__(
        self, gpu: Gpu, address: int, shape: tuple[int, ...], dtype: np.dtype[Any], owner: object
    ) -> None:
        self.gpu, self.address, self.shape, self.dtype = gpu, address, shape, dtype
        self.nbytes = math.prod(shape) * dtype.itemsize
        self.is_sent = False
        self._owner = owner  # of the memory

    def __repr__(self) -> str:
        return f"GpuArray(shape={self.shape}, dtype={self.dtype}, gpu={self.gpu.number})"

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.is_sent:
            raise ValueError("the array has been sent, and is the daemon's")
        data = self.address, False
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": data}

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Pixels:
        if copy is False:
            raise ValueError("pixels in device memory reach the host only as a copy")
        pixels = np.empty(self.shape, self.dtype)
        self.gpu.copy(pixels.ctypes.data, self.address, self.nbytes)
        pixels = pixels.astype(dtype or self.dtype, copy=False)
        pixels.flags.writeable = bool(copy)  # or a write would be lost unnoticed
        return pixels

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self.gpu.number

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: object = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """No stream has to wait, since the daemon is done with a cell before it hands it over."""
        if dl_device == (_HOST, 0) and copy is not False:
            return self.__array__(copy=True).__dlpack__()
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"the pixels are on GPU {self.gpu.number}, and cannot go there")
        array = copy_on(self.gpu, self) if copy else self
        # NumPy makes the capsule, with a deleter in C that lets go of `array`. It reads no pixel.
        holder = SimpleNamespace(__array_interface__=array.__cuda_array_interface__, array=array)
        capsule = np.asarray(holder).__dlpack__()
        tensor = _tensor_in(capsule)
        tensor.device_type, tensor.device_id = _CUDA, self.gpu.number
        return capsule


def array_in(gpu: Gpu, block: Block, shape: tuple[int, ...], dtype: np.dtype[Any]) -> GpuArray:
    return GpuArray(gpu, block.address, shape, dtype, block)


def empty_on(gpu: Gpu, shape: tuple[int, ...], dtype: np.dtype[Any]) -> GpuArray:
    return array_in(gpu, gpu.allocate(math.prod(shape) * dtype.itemsize), shape, dtype)


def fill(to: GpuArray, pixels: GpuArray | Pixels) -> None:
    if not (isinstance(pixels, GpuArray) and pixels.gpu is to.gpu):
        pixels = np.ascontiguousarray(pixels, to.dtype)
    source = pixels.address if isinstance(pixels, GpuArray) else pixels.ctypes.data
    to.gpu.copy(to.address, source, to.nbytes)


def copy_on(gpu: Gpu, pixels: GpuArray) -> GpuArray:
    copy = empty_on(gpu, pixels.shape, pixels.dtype)
    fill(copy, pixels)
    return copy


def as_array(array: Any) -> GpuArray | Pixels:
    """Returns any library's array as one of these two, and leaves its pixels where they are."""
    if isinstance(array, GpuArray):
        if array.is_sent:
            raise ValueError("the array has been sent already; acquire another")
        return array
    if not hasattr(array, "__dlpack_device__") or array.__dlpack_device__()[0] != _CUDA:
        return np.asarray(array)

    capsule = array.__dlpack__()
    tensor = _tensor_in(capsule)
    shape = tuple(tensor.shape[: tensor.ndim])
    if tensor.code not in _KINDS or tensor.lanes != 1:
        raise ValueError(f"the dtype is {array.dtype}, expected integers or float32")
    for axis, stride in enumerate(tensor.strides[: tensor.ndim] if tensor.strides else []):
        if shape[axis] > 1 and stride != math.prod(shape[axis + 1 :]):
            raise ValueError("an array on a GPU has to be contiguous, row after row")
    dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits}")
    address = tensor.data + tensor.byte_offset
    return GpuArray(gpu_numbered(tensor.device_id), address, shape, dtype, capsule)
