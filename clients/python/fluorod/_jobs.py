"""What a Dask worker has to be told to give the same bits as a daemon here."""

import contextlib
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from fluorod._message import Frame, Header, Pixels
from fluorod._private_daemon import PrivateDaemon

# The settings that reach a worker in the calibration set or in the chain.
_RESOLVED = (
    "chain",
    "dark",
    "flat",
    "gain",
    "defects",
    "mask",
    "plane",
    "planes",
    "force",
    "jungfrau_pedestal",
    "jungfrau_gain",
    "calibration_set",
)


@dataclass(frozen=True)
class Job:
    key: str
    flags: dict[str, Any]
    chain: str
    calibration: bytes | None

    result_shape: tuple[int, ...]
    result_dtype: str
    remembering: list[str]  # the stages that need all earlier frames of a series
    frames_per_result: int  # which a block must not split

    def whole_results(self, frames: int) -> int:
        """Rounds a block's frames down to those of whole results, but not to none."""
        return max(frames // self.frames_per_result, 1) * self.frames_per_result

    def check_divisible(self, remedy: str) -> None:
        if self.remembering:
            names = " and ".join(f"'{name}'" for name in self.remembering)
            raise ValueError(
                f"the pixels of {names} depend on earlier frames, so a series that is shared out "
                f"among workers would not give the bits that it gives on one machine. {remedy}"
            )


@contextlib.contextmanager
def planning_daemon(settings: Mapping[str, Any]) -> Iterator[PrivateDaemon]:
    """On the CPU, which gives the same bits and leaves the GPUs to the workers."""
    with contextlib.closing(PrivateDaemon({**settings, "backend": "cpu"})) as daemon:
        yield daemon


def plan_job(
    daemon: PrivateDaemon, settings: Mapping[str, Any], pixels: Pixels, header: Header
) -> Job:
    """Tries the daemon's present settings on one frame, so that it finds any mistake now."""
    calibration = daemon.export_set()
    results: list[Frame] = []
    with daemon.running(results.append) as exchange:
        exchange.send(pixels, {key: header[key] for key in header.keys() - {"mode"}})
    status, form = daemon.control.status(), results[0].header
    # The stage that sums remembers too, but only within one result.
    only_sums = status["frames_per_sum"] and len(status["remembering"]) == 1
    flags = {
        key: value for key, value in settings.items() if key.replace("-", "_") not in _RESOLVED
    }
    return Job(
        f"fluorod-job-{uuid.uuid4().hex}",
        flags,
        status["chain"],
        calibration,
        tuple(form["shape"]),
        form["dtype"],
        [] if only_sums else status["remembering"],
        status["frames_per_sum"] or 1,
    )
