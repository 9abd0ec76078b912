"""Times the bitshuffle library on one thread. Usage: with_bitshuffle.py SECONDS

Its C function is called directly, since the Python one would be charged for a new array each time.
"""

import ctypes
import importlib.util
import json
import os
import sys
import time
from pathlib import Path

import numpy as np

from bench import eiger

PREAMBLE_BYTES = 12


def load_library() -> ctypes.CDLL:
    os.environ["OMP_NUM_THREADS"] = "1"
    package = importlib.util.find_spec("bitshuffle")
    if not (package and package.origin):
        raise SystemExit("the bitshuffle package is not installed")
    return ctypes.CDLL(str(next(Path(package.origin).parent.glob("ext.*.so"))))


def time_frames(seconds: float) -> dict[str, float]:
    library = load_library()
    decompress = library.bshuf_decompress_lz4
    decompress.argtypes = [ctypes.c_char_p, ctypes.c_void_p, *[ctypes.c_size_t] * 3]
    frames = [path.read_bytes()[PREAMBLE_BYTES:] for path in eiger.pixel_files()]
    plain = np.zeros((len(frames), eiger.PLAIN_BYTES // 2), np.uint16)

    durations = list[float]()
    while sum(durations) < seconds or len(durations) < 3 * len(frames):
        turn = len(durations) % len(frames)
        start = time.perf_counter()
        decompress(frames[turn], plain[turn].ctypes.data, plain.shape[1], plain.itemsize, 0)
        durations.append(time.perf_counter() - start)
    eiger.check(plain)
    return {"kernel_us": min(durations) * 1e6, "avx2": library.bshuf_using_AVX2()}


if __name__ == "__main__":
    print(json.dumps(time_frames(float(sys.argv[1]))))
