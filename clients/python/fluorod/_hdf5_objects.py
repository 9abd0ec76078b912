"""Small questions to the objects of an HDF5 file."""

import contextlib
import functools
from pathlib import Path
from typing import Any

import numpy as np

from fluorod._source import optional_module


def h5py() -> Any:
    with contextlib.suppress(ImportError):
        _register_filters()
    return optional_module("h5py", "hdf5")


@functools.cache
def _register_filters() -> None:
    import hdf5plugin  # noqa: F401


def open_file(path: Path | str) -> Any:
    """Without a cache of chunks, which would fill as a stack is read."""
    try:
        return h5py().File(path, "r", rdcc_nbytes=0)
    except OSError as error:
        raise ValueError(
            f"the HDF5 file is truncated, damaged or still being written ({error})"
        ) from None


def text_of(value: object) -> str:
    """Of an attribute or a dataset, with colons between its strings; empty for anything else."""
    if isinstance(value, np.ndarray | list):
        return ":".join(map(text_of, np.ravel(value))).rstrip(":")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else ""


def has_link(file: Any, name: str) -> bool:
    """Even if it leads nowhere."""
    with contextlib.suppress(KeyError, RuntimeError):
        return file.get(name, getlink=True) is not None
    return False


def member(file: Any, name: str) -> Any:
    if (node := file.get(name)) is not None:
        return node
    if not has_link(file, name):
        raise ValueError(f"there is no {name}")
    link = file.get(name, getlink=True)
    target = getattr(link, "filename", None) or getattr(link, "path", "something")
    raise ValueError(f"{name} links to {target}, which is missing or lacks it")


def is_group(node: Any) -> bool:
    return isinstance(node, h5py().Group)


def is_array(node: Any) -> bool:
    """Of numbers that could be images."""
    return isinstance(node, h5py().Dataset) and node.ndim >= 2 and node.dtype.kind in "biuf"


def links_below(file: Any, group: str) -> list[str]:
    names: list[str] = []
    lead, node = group.rstrip("/"), file[group]
    node.id.links.visit(lambda name: names.append(f"{lead}/{text_of(name)}"))
    return names


def filters_of(dataset: Any) -> set[int]:
    creation = dataset.id.get_create_plist()
    numbers = {creation.get_filter(index)[0] for index in range(creation.get_nfilters())}
    for number in numbers:
        if not h5py().h5z.filter_avail(number):
            raise ValueError(
                f"it needs the filter {number}; hdf5plugin, of the package's extra [hdf5], has the "
                "usual ones"
            )
    return numbers
