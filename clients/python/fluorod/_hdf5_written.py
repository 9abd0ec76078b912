"""Whether a dataset's pixels are there. Where they are not, HDF5 quietly gives a fill value.
proto/files/hdf5_written.c has the same rules."""

import contextlib
import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from fluorod._hdf5_objects import filters_of, h5py, member, open_file

Box = Sequence[range]

_MOST_NESTED = 8


def _select(space: Any, box: Box, operation: int) -> None:
    space.select_hyperslab(
        tuple(each.start for each in box), tuple(len(each) for each in box), op=operation
    )


def _add_selection(space: Any, selection: Any) -> None:
    """Adds a mapping's selection to a dataset's space, where it may reach past the end."""
    h5s = h5py().h5s
    if (kind := selection.get_select_type()) == h5s.SEL_ALL:
        _select(space, [range(size) for size in space.shape], h5s.SELECT_OR)
    elif kind != h5s.SEL_HYPERSLABS or len(selection.shape) != len(space.shape):
        return
    elif selection.is_regular_hyperslab():
        start, stride, count, block = selection.get_regular_hyperslab()
        room = [max(size - first, 0) for size, first in zip(space.shape, start, strict=True)]
        count = tuple(
            -(-left // step) if number == h5s.UNLIMITED else number
            for number, left, step in zip(count, room, stride, strict=True)
        )
        block = tuple(
            left if size == h5s.UNLIMITED else size for size, left in zip(block, room, strict=True)
        )
        space.select_hyperslab(start, count, stride, block, op=h5s.SELECT_OR)
    else:
        for first, last in selection.get_select_hyper_blocklist().tolist():
            _select(space, _between(first, last), h5s.SELECT_OR)


def _between(first: Sequence[int], last: Sequence[int]) -> Box:
    return [range(low, high + 1) for low, high in zip(first, last, strict=True)]


def _within(dataset: Any, selection: Any) -> Any:
    """A new space, with as much of the selection as the dataset holds."""
    space = dataset.id.get_space()
    space.select_none()
    _add_selection(space, selection)
    _select(space, [range(size) for size in space.shape], h5py().h5s.SELECT_AND)
    return space


def _places(dataset: Any, name: str) -> Iterator[str]:
    """Where HDF5 will look for a source's file, in the same order."""
    if os.path.isabs(name):
        yield name
        name = os.path.basename(name)
    origin = os.path.dirname(dataset.file.filename)
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", origin or ".")
    home = os.path.dirname(os.path.realpath(dataset.file.filename))
    for folder in *filter(None, prefixes.split(":")), origin, ".", home:
        yield os.path.join(folder, name)


def _source_file(dataset: Any, name: str) -> contextlib.AbstractContextManager[Any]:
    if name == ".":
        return contextlib.nullcontext(dataset.file)
    if not (path := next(filter(os.path.exists, _places(dataset, name)), None)):
        raise ValueError(f"its pixels lie in {name}, which is missing")
    return contextlib.closing(open_file(path))


def _expand(pattern: str, block: int) -> str:
    """In a source's name, %b stands for the number of a block and %% for %."""
    return re.sub("%[b%]", lambda match: str(block) if match[0] == "%b" else "%", pattern)


def _check_raw_files(dataset: Any) -> None:
    """A dataset may lie in raw files. HDF5 gives zeros for what is past their ends."""
    prefix = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix())
    left = dataset.id.get_storage_size()
    for name, start, size in dataset.external:
        if not (needed := min(size, left)):
            continue
        left -= needed
        if not os.path.exists(path := os.path.join(prefix, name)):
            raise ValueError(f"its pixels lie in {name}, which is missing")
        if (stored := os.path.getsize(path)) < start + needed:
            raise ValueError(
                f"its pixels lie in {name}, which is truncated: "
                f"it has {stored} of {start + needed} bytes"
            )


class Storage:
    """What a dataset has stored. Making it checks all sources of a virtual one."""

    def __init__(self, dataset: Any, depth: int = 0) -> None:
        if depth > _MOST_NESTED:
            raise ValueError(f"virtual datasets are nested over {_MOST_NESTED} deep")
        self._dataset, self._depth = dataset, depth
        self.filters = filters_of(dataset)  # with those of its sources
        self.chunks: tuple[int, ...] = dataset.chunks or ()  # or those of a source
        self.mapped: Any = None  # of a virtual dataset, a selection of what its sources fill
        self._corners: set[tuple[int, ...]] | None = None  # of its chunks, unless it has all

        if dataset.is_virtual:
            self.mapped = dataset.id.get_space()
            self.mapped.select_none()
            creation = dataset.id.get_create_plist()
            for index in range(creation.get_virtual_count()):
                self._check_mapping(creation, index)
        elif dataset.external:
            _check_raw_files(dataset)
        elif self.chunks:
            grid = zip(dataset.shape, self.chunks, strict=True)
            if dataset.id.get_num_chunks() < math.prod(-(-size // chunk) for size, chunk in grid):
                self._corners = corners = set()
                dataset.id.chunk_iter(lambda chunk: corners.add(chunk.chunk_offset))

    def _check_mapping(self, creation: Any, index: int) -> None:
        stated = creation.get_virtual_vspace(index)
        _add_selection(self.mapped, stated)
        left = _within(self._dataset, stated).get_select_npoints()
        names = creation.get_virtual_filename(index), creation.get_virtual_dsetname(index)
        numbered = any("%b" in name for name in names)

        block = 0
        while left > 0:
            path, name = (_expand(each, block) for each in names)
            with _source_file(self._dataset, path) as file:
                try:
                    source = member(file, name)
                    part = _within(source, creation.get_virtual_srcspace(index))
                    self._check_part(source, part, 1 if numbered else left)
                except ValueError as error:
                    if self._depth:
                        raise
                    raise ValueError(f"its source {path}:{name}: {error}") from None
            left, block = left - part.get_select_npoints(), block + 1

    def _check_part(self, source: Any, part: Any, needed: int) -> None:
        if (points := part.get_select_npoints()) < needed:
            raise ValueError(f"it is short: it has {points} of the {needed} pixels mapped to it")
        storage, box = Storage(source, self._depth + 1), _between(*part.get_select_bounds())
        if storage.mapped is None:
            storage.check_written(box)
        elif storage.count_mapped(box) < points:
            raise ValueError("some of its own pixels are mapped to no source")
        self.filters |= storage.filters
        if len(storage.chunks) == self._dataset.ndim:
            self.chunks = storage.chunks

    def count_mapped(self, box: Box) -> int:
        part = self.mapped.copy()
        _select(part, box, h5py().h5s.SELECT_AND)
        return int(part.get_select_npoints())

    def check_written(self, box: Box) -> None:
        """For a dataset that is not virtual."""
        if self._corners is None:
            written = self._dataset.id.get_storage_size() > 0
        else:
            steps = zip(box, self.chunks, strict=True)
            corners = (range(span.start // n * n, span.stop, n) for span, n in steps)
            written = self._corners.issuperset(itertools.product(*corners))
        if not written:
            raise ValueError("a frame was never written; was the scan cut short?")
