"""Makes frames on the GPU, and looks at their results there: gpu_example.py ring://PATH,gpu."""

import sys
from typing import Any

import fluorod

try:
    from torch import from_dlpack
except ImportError:
    from numpy import asarray as from_dlpack  # which is enough for the CPU back end

with fluorod.Receiver(sys.argv[1]) as receiver, fluorod.Sender(sys.argv[1]) as sender:
    for number in range(3):
        cell = sender.acquire((480, 640), "float32")
        image: Any = from_dlpack(cell)
        image[:] = 100
        image[10 * number, 20] = 5000  # a frame grabber would write here
        sender.send(cell, number)

        frame = receiver.receive(timeout=30)
        result: Any = from_dlpack(frame.pixels)
        row, column = divmod(int(result.argmax()), result.shape[1])
        print(f"frame {frame.header['frame']} is brightest at {row}, {column}")
