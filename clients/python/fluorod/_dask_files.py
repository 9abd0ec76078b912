"""`fluorod-client process --scheduler`: the workers read the files, and the results come here."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections import deque
from collections.abc import Collection, Generator, Iterator, Mapping
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

from fluorod._jobs import Job, plan_job, planning_daemon
from fluorod._message import Frame, Header, Pixels
from fluorod._playback import play, timed
from fluorod._private_daemon import PrivateDaemon
from fluorod._processing import replace_references, run_through
from fluorod._reading import open_alike
from fluorod._source import Image, Role, Source, optional_module
from fluorod._spec import Spec
from fluorod._terminal import say
from fluorod._worker import with_daemon

_BLOCK_BYTES = 128 << 20  # of a task's results
_BLOCKS_PER_WORKER = 4  # at least, so that none waits long for the last
_AHEAD_PER_WORKER = 2  # tasks
_CONNECT_S = 10


class Reading(NamedTuple):
    """How all files are opened."""

    role: Role
    as_floats: bool
    with_times: bool


class _Piece(NamedTuple):
    spec: Spec
    first: int
    frames: int


class _Block(NamedTuple):
    number: int  # of its first frame
    pieces: list[_Piece]
    is_last: bool = False  # of its job


@functools.lru_cache(maxsize=8)
def _opened(job_key: str, spec: Spec, reading: Reading) -> Source:
    """Opening a large scan checks all of it. The file may have changed by the next job."""
    del job_key
    return open_alike([(spec, reading.role)], reading.as_floats)[0]


def _process_block(
    job: Job, reading: Reading, block: _Block
) -> tuple[list[tuple[Header, Pixels]], list[str]]:
    sources = [
        _opened(job.key, piece.spec, reading).part(piece.first, piece.frames)
        for piece in block.pieces
    ]

    def images() -> Iterator[Image]:
        played = play(sources, block.number)
        return timed(played) if reading.with_times else played

    # They are read while another task has the daemon, unless a long sum makes them too many.
    ahead = list(images()) if job.frames_per_result == 1 else None

    def work(daemon: PrivateDaemon) -> tuple[list[tuple[Header, Pixels]], list[str]]:
        results: list[tuple[Header, Pixels]] = []
        run_through(
            daemon,
            ahead or images(),
            lambda each: results.append((each.header, each.pixels.copy())),
        )
        if results[-1][0].get("summed", 1) != job.frames_per_result and not block.is_last:
            raise ValueError(
                f"a series ends, or the shape changes, within a sum near frame {block.number}, "
                "so the workers' sums would not be those of one machine. Leave --scheduler out"
            )
        return results, daemon.take_warnings()

    return with_daemon(job, work)


def _blocks(files: list[tuple[Spec, Source]], number: int, size: int) -> Iterator[_Block]:
    block, room = _Block(number, []), size
    for spec, source in files:
        absolute, first = dataclasses.replace(spec, path=spec.path.absolute()), 0
        while first < source.count:
            if not room:
                yield block
                block, room = _Block(block.number + size, []), size
            frames = min(source.count - first, room)
            block.pieces.append(_Piece(absolute, first, frames))
            first, room = first + frames, room - frames
    yield block._replace(is_last=True)


def _itself(job: Job) -> Job:
    return job


class Cluster:
    """`warnings` is complete once all results have been taken."""

    def __init__(self, address: str, settings: Mapping[str, Any], reading: Reading) -> None:
        self.warnings: list[str] = []
        self._address, self._settings, self._reading = address, settings, reading

    def _plan(
        self, files: list[tuple[Spec, Source]], own: Collection[str]
    ) -> Iterator[tuple[Job, int, list[tuple[Spec, Source]]]]:
        """A job for each run of files with the same references, with the bytes of its frames."""

        def references_of(file: tuple[Spec, Source]) -> dict[str, Spec]:
            return {name: spec for name, spec in file[1].references.items() if name in own}

        in_use: dict[str, Spec] = {}
        with planning_daemon(self._settings) as daemon:
            for references, group in itertools.groupby(files, references_of):
                replace_references(daemon, in_use, in_use := references)
                self.warnings += daemon.take_warnings()
                image = next(play([(run := list(group))[0][1]]))
                job = plan_job(daemon, self._settings, image.pixels, image.header or {})
                daemon.take_warnings()  # which that frame will cause again
                job.check_divisible("Leave --scheduler out, or change the chain")
                yield job, max(image.pixels.nbytes, 4 * math.prod(job.result_shape)), run

    def _submitted(
        self, client: Any, files: list[tuple[Spec, Source]], own: Collection[str]
    ) -> Generator[Any, None, None]:
        number, total = 0, sum(source.count for _, source in files)
        for job, frame_bytes, run in self._plan(files, own):
            # A task and not scattered data, so that it can be had again after a worker is lost.
            shared = client.submit(_itself, job, key=job.key)
            share = math.ceil(total / (_BLOCKS_PER_WORKER * max(len(client.nthreads()), 1)))
            size = job.whole_results(min(_BLOCK_BYTES // frame_bytes, share))
            for block in _blocks(run, number, size):
                work = functools.partial(_process_block, reading=self._reading, block=block)
                # Or all would first queue up where the job is. Idle workers may still take them.
                workers = sorted(client.nthreads())
                turn = workers[block.number // size % len(workers)] if workers else None
                key = f"fluorod-block-{job.key[-32:]}{block.number}"
                yield client.submit(
                    work, shared, key=key, workers=turn, allow_other_workers=bool(turn)
                )
            number += sum(source.count for _, source in run)

    def results(
        self, files: list[tuple[Spec, Source]], own: Collection[str]
    ) -> Generator[Frame, None, None]:
        """In order. `own` names the references that are each scan's to give."""
        distributed = optional_module("distributed", "dask")
        distributed.comm.get_address_host(self._address)  # a Client would take long to refuse it
        connect = functools.partial(distributed.Client, timeout=_CONNECT_S, set_as_default=False)
        with (
            connect(self._address, direct_to_workers=False) as client,
            contextlib.closing(self._submitted(client, files, own)) as tasks,
        ):
            if not client.nthreads():
                say(f"{self._address} has no workers yet; waiting for one")
            ahead: deque[Any] = deque()
            seq = itertools.count()
            while True:
                room = _AHEAD_PER_WORKER * max(len(client.nthreads()), 1) + 1 - len(ahead)
                ahead.extend(itertools.islice(tasks, max(room, 0)))
                if not ahead:
                    return
                try:
                    results, sentences = ahead.popleft().result()
                except (distributed.KilledWorker, CancelledError, ImportError) as error:
                    raise OSError(f"the cluster at {self._address} failed: {error}") from None
                self.warnings += sentences
                for header, pixels in results:
                    yield Frame({**header, "seq": next(seq)}, pixels)
