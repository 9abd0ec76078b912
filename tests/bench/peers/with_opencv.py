"""OpenCV on the CPU, with every buffer reused: `time SIZE SECONDS` or `serve INPUT OUTPUT`."""

import itertools
import json
import os
import statistics
import sys
import time

import cv2
import numpy as np

from bench.peers.common import RADIUS, RESULT_BUFFERS, SIGMA, WEIGHT, Maps, prepare, serve
from bench.workload import ROTATION, Workload
from reference.arrays import Image


class OpenCvCleaner:
    def __init__(self, maps: Maps) -> None:
        self.maps = maps
        self.plane = np.empty_like(maps.dark)
        self.median = np.empty_like(maps.dark)
        self.average: Image | None = None
        self.results = itertools.cycle(np.ones((RESULT_BUFFERS, *maps.dark.shape), np.uint16))

    def __call__(self, raw: Image) -> Image:
        maps, plane = self.maps, self.plane
        np.copyto(plane, raw)
        cv2.subtract(plane, maps.dark, plane)
        cv2.multiply(plane, maps.gain, plane)
        pixels = plane.ravel()
        pixels[maps.defects] = (pixels[maps.neighbours] * maps.shares).sum(axis=1)
        cv2.medianBlur(plane, 3, self.median)
        if self.average is None:
            self.average = self.median.copy()
        cv2.accumulateWeighted(self.median, self.average, WEIGHT)
        window = (2 * RADIUS + 1, 2 * RADIUS + 1)
        cv2.GaussianBlur(self.average, window, SIGMA, plane, borderType=cv2.BORDER_REPLICATE)
        result: Image = next(self.results)
        # Python has no Mat.convertTo; this is the call that rounds and saturates.
        cv2.add(plane, np.zeros(4), result, dtype=cv2.CV_16U)
        return result


def time_frames(size: int, seconds: float) -> dict[str, float]:
    workload = Workload(size)
    frames, clean = workload.frames(), OpenCvCleaner(prepare(workload))
    history, durations = [0], list[float]()
    result = clean(frames[0])
    while sum(durations) < seconds or len(durations) < 3:
        history.append(len(history) % ROTATION)
        start = time.perf_counter()
        result = clean(frames[history[-1]])
        durations.append(time.perf_counter() - start)
    workload.check(result, history)
    return {"kernel_us": statistics.median(durations) * 1e6}


if __name__ == "__main__":
    cv2.setNumThreads(len(os.sched_getaffinity(0)))
    if sys.argv[1] == "serve":
        serve(OpenCvCleaner, *sys.argv[2:4])
    else:
        print(json.dumps(time_frames(int(sys.argv[2]), float(sys.argv[3]))))
