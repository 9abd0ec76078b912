"""The conventions by which an HDF5 file says where its frames are and what they are: NeXus's, Data
Exchange's and DECTRIS's. proto/files/nexus.h has the same rules."""

import enum
import posixpath
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fluorod._hdf5_objects import has_link, is_array, is_group, links_below, member, text_of
from fluorod._layout import letters_of
from fluorod._message import Pixels
from fluorod._source import Role

_MOST_NESTED = 8  # groups that point to groups
_LARGEST_MATRIX = 4  # or width of a table
_NUMBERED = re.compile(r"data_[0-9]{6}")  # the links in a DECTRIS master file
_DECTRIS_SETTINGS = "/entry/instrument/detector/detectorSpecific"
_ROLES = {
    **dict.fromkeys(("data_dark", "dark"), "dark"),
    **dict.fromkeys(("data_white", "data_flat", "flat"), "flat"),
    "gain": "gain",
    "pixel_mask": "map",
}


@dataclass
class Scan:
    """One dataset, or several that follow each other."""

    names: list[str]
    is_dectris: bool = False
    announced: int = 0  # how many frames there should be


class _Fit(enum.IntEnum):
    """How well a dataset suits the role."""

    NONE = 0
    OTHER_ROLE = 1
    IMAGE = 2
    STACK = 3
    KEYED = 4
    NAMED = 5


@dataclass
class _Search:
    fit: _Fit = _Fit.NONE
    best: dict[Any, str] = field(default_factory=dict)  # by dataset, which may have several names
    is_scan: bool = False  # something has another role, so an image without one shows the object
    # The link that leads nowhere and would have suited best, and how well.
    lost: str = ""
    lost_fit: _Fit = _Fit.NONE


def role_by_name(name: str) -> str | None:
    return _ROLES.get(posixpath.basename(name))


def _sibling(name: str, leaf: str) -> str:
    return posixpath.join(posixpath.dirname(name), leaf)


def _is_exposure(role: Role) -> bool:
    return role not in ("gain", "map")


def _fit_by_name(file: Any, name: str, role: Role) -> _Fit:
    if named := role_by_name(name):
        return _Fit.NAMED if named == role else _Fit.NONE if named == "map" else _Fit.OTHER_ROLE
    leaf = posixpath.basename(name)
    if _is_exposure(role) and ("mask" in leaf or leaf == "flatfield"):
        return _Fit.NONE
    if leaf == "data" and has_link(file, _sibling(name, "image_key")):
        return _Fit.KEYED if _is_exposure(role) else _Fit.OTHER_ROLE
    return _Fit.IMAGE


def _is_matrix(shape: tuple[int, ...]) -> bool:
    """An orientation matrix, one for each frame, or a table of positions."""
    return (min if len(shape) == 2 else max)(shape[-2:]) <= _LARGEST_MATRIX


def _search(file: Any, group: str, role: Role) -> _Search:
    search = _Search()
    for name in links_below(file, group):
        if not (fit := _fit_by_name(file, name, role)):
            continue
        if (node := file.get(name)) is None:
            if fit == _Fit.IMAGE and posixpath.basename(name).startswith("data"):
                fit = _Fit.STACK
            if fit > search.lost_fit:
                search.lost, search.lost_fit = name, fit
        if not is_array(node) or (fit == _Fit.IMAGE and _is_matrix(node.shape)):
            continue
        search.is_scan |= fit == _Fit.OTHER_ROLE
        if fit == _Fit.IMAGE and node.ndim > 2 and _is_exposure(role):
            fit = _Fit.STACK
        if fit >= _Fit.IMAGE and fit > search.fit:
            search.fit, search.best = fit, {}
        if fit == search.fit:
            search.best.setdefault(node, name)
    return search


def _follow(file: Any, group: str, depth: int = 0) -> Scan | None:
    """What a group names as its own: DECTRIS's numbered links, or NeXus's signal and default."""
    if not is_group(node := file.get(group)) or depth > _MOST_NESTED:
        return None
    if numbers := [int(name[5:]) for name in node if _NUMBERED.fullmatch(text_of(name))]:
        span = range(min(*numbers, 1), max(numbers) + 1)
        return Scan([posixpath.join(group, f"data_{number:06}") for number in span], True)
    for leaf in text_of(node.attrs.get("signal")), text_of(node.attrs.get("default")), "data":
        if not leaf or not has_link(file, name := posixpath.join(group, leaf)):
            continue
        if is_array(member(file, name)):
            return Scan([name])
        if scan := _follow(file, name, depth + 1):
            return scan
    return None


def _find_pointed(file: Any, group: str) -> Scan | None:
    places = ("/", "/entry", "/exchange") if group == "/" else (group,)
    return next(filter(None, (_follow(file, place) for place in places)), None)


def _search_group(file: Any, group: str, role: Role) -> Scan:
    search = _search(file, group, role)
    is_scan, is_keyed = search.is_scan and role in _ROLES.values(), search.fit == _Fit.KEYED
    # A scan may point to a plot of something else, whose file may well have been left behind.
    is_only_keyed = is_keyed and len(search.best) == 1
    is_open = max(search.fit, search.lost_fit) < _Fit.NAMED and (is_keyed or not is_scan)
    may_point = _is_exposure(role) and is_open and not is_only_keyed
    if may_point and (scan := _find_pointed(file, group)):
        return scan

    if search.lost_fit >= max(_Fit.IMAGE, search.fit + (search.fit > _Fit.STACK)):
        member(file, search.lost)
    if not search.best or (search.fit < _Fit.KEYED and is_scan):
        raise ValueError("no dataset holds images for this purpose; name one, as in FILE:/PATH")
    if len(names := list(search.best.values())) > 1:
        raise ValueError(f"name one of its datasets, as in FILE:/PATH: {', '.join(names[:8])}")
    return Scan(names)


def _count(file: Any, name: str, otherwise: int) -> int:
    node = file.get(f"{_DECTRIS_SETTINGS}/{name}")
    is_count = node is not None and not is_group(node) and node.dtype.kind in "iuf"
    return int(np.ravel(node[()])[0]) if is_count and node.size == 1 else otherwise


def find_scan(file: Any, place: str, role: Role) -> Scan:
    """`place` is a dataset, or a group to search."""
    name = posixpath.join("/", place)
    scan = _search_group(file, name, role) if is_group(member(file, name)) else Scan([name])
    if scan.is_dectris or scan.names == ["/entry/data/data"]:
        scan.announced = _count(file, "nimages", 0) * _count(file, "ntrigger", 1)
    return scan


def own_references(file: Any, name: str) -> dict[str, str]:
    """The darks and flats that lie beside a dataset, as in Data Exchange."""
    names = (_sibling(name, leaf) for leaf in _ROLES)
    beside = {str(role_by_name(each)): each for each in names if is_array(file.get(each))}
    return {role: beside[role] for role in ("dark", "flat") if role in beside}


def _links_in_scope(file: Any, name: str, leaf: str) -> list[str]:
    """Of that name, in the entry that the dataset lies in, or else in the whole file."""
    top, slash, _ = name.lstrip("/").partition("/")
    is_entry = top.startswith("entry") or text_of(file[top].attrs.get("NX_class")) == "NXentry"
    links = links_below(file, f"/{top}" if slash and is_entry else "/")
    return [each for each in links if posixpath.basename(each) == leaf]


def _axes_at(file: Any, name: str) -> tuple[str, list[str]] | None:
    dataset, group, leaf = file[name], file[posixpath.dirname(name)], posixpath.basename(name)
    names = text_of(dataset.attrs.get("axes")) or text_of(dataset.attrs.get("DIMENSION_LABELS"))
    if leaf.startswith("data") or leaf == text_of(group.attrs.get("signal")):
        names = names or text_of(group.attrs.get("axes"))
    letters = letters_of(names).ljust(dataset.ndim, ".")

    # DECTRIS's thresholds are the second of four axes.
    is_dectris = leaf.startswith("data_0") or "image_nr_low" in dataset.attrs
    if dataset.ndim == 4 and "c" not in letters and (is_dectris or has_link(group, "channel")):
        letters = f"{letters[0]}c{letters[2:]}"
    elif not names:
        return None
    listed = group.get("channel")
    channels = "" if listed is None or is_group(listed) else text_of(listed[()])
    return letters, channels.split(":") if channels else []


def name_axes(file: Any, name: str) -> tuple[str, list[str]]:
    """Returns the letters of the axes, and the names of the channels. NeXus links a dataset to
    several places, and may say these at any."""
    dataset = file[name]
    if dataset.ndim <= 2:
        return "", []
    if axes := _axes_at(file, name):
        return axes
    others = (each for each in _links_in_scope(file, name, "data") if file.get(each) == dataset)
    return next(filter(None, (_axes_at(file, each) for each in others)), ("", []))


def _misfit(place: str, entries: int, frames: int) -> ValueError:
    return ValueError(f"{place} has {entries} entries, expected one for each of {frames} frames")


def read_keys(file: Any, name: str, frames: int) -> Pixels | None:
    """Takes the image_key beside any of the dataset's names, or else one of the right length."""
    beside, fitting, stray = _sibling(name, "image_key"), [], None
    for place in [beside] * has_link(file, beside) + _links_in_scope(file, name, "image_key"):
        stored, own = member(file, place), file.get(_sibling(place, "data")) == file[name]
        if stored.size == frames:
            fitting.append(np.ravel(stored[()]).astype(int))
            if own or place == beside:
                return fitting[-1]
        elif own:
            raise _misfit(place, stored.size, frames)
        elif not has_link(file, _sibling(place, "data")):
            stray = _misfit(place, stored.size, frames)
    # If none fit, keys without data beside them can only be meant for the entry's data.
    if stray and not fitting and name.rpartition("/")[2] == "data":
        raise stray
    if any((keys != fitting[0]).any() for keys in fitting):
        raise ValueError("several image_key fit its frames, and differ; ',key=all' ignores them")
    return fitting[0] if fitting else None
