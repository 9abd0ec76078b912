"""The built programs: in the folder that FLUOROD_BUILD names, else on PATH."""

import functools
import os
import shutil
import subprocess
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any


@functools.cache
def find_program(name: str) -> str:
    build = os.environ.get("FLUOROD_BUILD")
    found: Path | str | None
    if build:
        found = next((path for path in Path(build).rglob(name) if path.is_file()), None)
    else:
        found = shutil.which(name)
    if not found:
        raise FileNotFoundError(f"{name} is not in {build or 'PATH, and FLUOROD_BUILD is unset'}")
    return str(Path(found).absolute())


def repeated(flag: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def launch(
    command: Sequence[object], cpus: Collection[int] = (), **options: Any
) -> subprocess.Popen[str]:
    """Starts a command, confined to `cpus` if any are given."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus or allowed)  # a child inherits it from the calling thread
    try:
        return subprocess.Popen([str(word) for word in command], text=True, **options)
    finally:
        os.sched_setaffinity(0, allowed)
