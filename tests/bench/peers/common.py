"""What the peers share: the prepared calibration, and the loop between two sockets."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import zmq

from bench.workload import Workload
from reference.arrays import Image

WEIGHT = 0.25
SIGMA = 1.0
RADIUS = 2
QUEUE = 2
# Results go out without a copy, from more buffers than the socket can hold on to.
RESULT_BUFFERS = QUEUE + 3


@dataclass
class Maps:
    dark: Image
    gain: Image
    defects: Image  # flat indices
    neighbours: Image  # flat indices, nine for each defect
    shares: Image  # of each neighbour in the mean; 0 for one that is bad or outside


def prepare(workload: Workload) -> Maps:
    """A 3 x 3 window is enough here, since the workload's defects lie far apart."""
    references, size = workload.references(), workload.size
    bad = references["defects"].astype(bool)
    response = references["flat"] - references["dark"]
    gain = np.float32(response.mean(where=~bad, dtype=np.float64)) / response

    defects = np.flatnonzero(bad)
    down, across = np.mgrid[-1:2, -1:2].reshape(2, 9)
    y, x = defects[:, None] // size + down, defects[:, None] % size + across
    inside = (y >= 0) & (y < size) & (x >= 0) & (x < size)
    neighbours = np.where(inside, y * size + x, 0)
    usable = inside & ~bad.ravel()[neighbours]
    shares = (usable / usable.sum(axis=1, keepdims=True)).astype(np.float32)
    return Maps(references["dark"], gain, defects, neighbours, shares)


class Cleaner(Protocol):
    def __call__(self, raw: Image, /) -> Image: ...


def serve(make: Callable[[Maps], Cleaner], source: str, destination: str) -> None:
    """Cleans frames until it is ended. Each series gets a new cleaner, for its size."""
    context = zmq.Context(io_threads=2)
    pull, push = context.socket(zmq.PULL), context.socket(zmq.PUSH)
    pull.rcvhwm = push.sndhwm = QUEUE
    pull.bind(source)
    push.bind(destination)

    # Libraries compile their kernels on first use, some only for a later frame.
    workload = Workload(512)
    warm_up = make(prepare(workload))
    for frame in workload.frames():
        warm_up(frame)
    print("ready", flush=True)

    clean = None
    while True:
        parts = pull.recv_multipart(copy=False)
        header = json.loads(parts[0].bytes)
        if "event" in header:
            clean = None
            push.send_multipart(parts)
            continue
        if clean is None:
            clean = make(prepare(Workload(header["shape"][0])))
        raw = np.frombuffer(parts[1].buffer, header["dtype"]).reshape(header["shape"])
        result = clean(raw)
        push.send_json(header, zmq.SNDMORE)
        push.send(result.data, copy=False)
