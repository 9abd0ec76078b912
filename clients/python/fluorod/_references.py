"""From files to the references of a daemon, for `fluorod-client load` and private daemons."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from fluorod._averaging import Mean
from fluorod._control import Control
from fluorod._flags import is_path, values_of
from fluorod._message import Header, Pixels
from fluorod._reading import list_files, needs_python, open_stored
from fluorod._source import Source, naming_in_errors
from fluorod._spec import Spec

ROLES: dict[str, Literal["dark", "flat", "gain", "map"]] = {
    "dark": "dark",
    "flat": "flat",
    "gain": "gain",
    "defects": "map",
    "mask": "map",
}


def _load_mean(
    control: Control, reference: str, specs: list[Spec], add: bool, force: bool
) -> Header:
    force = force or any(spec.force for spec in specs)
    mean = Mean(reference, control.status()["invalid"])
    for spec in specs:
        for image in open_stored(spec, ROLES[reference]).images():
            with naming_in_errors(spec):
                mean.add(image.pixels, image.has_markers)
    with naming_in_errors(f"{specs[-1]}{': with the files before it' if len(specs) > 1 else ''}"):
        pixels = mean.image()
        if not force:
            mean.check("Add ',force'")
        return control.load(
            reference,
            pixels,
            frames=mean.frames,
            highest=mean.highest(),
            patches=mean.patches(),
            add=add,
            force=force,
        )


def _places(pairs: Pixels, spec: Spec) -> Pixels:
    """From an array of two columns, or of two rows as numpy.nonzero gives them."""
    if pairs.shape[1] != 2 and not spec.order:
        raise ValueError(
            "which of its two rows is x? Add ',order=xy' or ',order=yx' after the file's name"
        )
    rows = pairs if pairs.shape[1] == 2 else pairs.T
    places = rows[:, :: -1 if spec.order == "yx" else 1].astype(np.float64) - int(spec.base or 0)
    if (places != np.floor(places)).any() or (places < 0).any():
        raise ValueError(f"expected whole numbers from {spec.base or 0} as coordinates")
    return places


def _drawn(places: Pixels, spec: Spec) -> Pixels:
    if not spec.size:
        raise ValueError("to invert a list, give size=WIDTHxHEIGHT too")
    if (places[:, ::-1] >= spec.size).any():
        raise ValueError("an entry lies outside its size")
    image = np.zeros(spec.size, bool)
    image[tuple(places.astype(int).T[::-1])] = True
    return image ^ spec.invert


def _marks(source: Source, spec: Spec) -> Pixels:
    bits, union = spec.bits or source.bad_bits, np.zeros((), bool)
    for image in source.images():
        is_nan = np.isnan(image.pixels)
        values = np.where(is_nan, 0, image.pixels)
        is_set = values.astype(np.int64) & bits != 0 if bits else values != 0
        union = union | is_nan | (is_set ^ spec.invert)
    return union


def _check_polarity(marks: Pixels, spec: Spec) -> None:
    if (share := marks.mean()) > 0.5 and not spec.force:
        raise ValueError(
            f"the map marks {100 * share:.1f} % of the pixels as bad, so its polarity may be "
            f"inverted: {'remove' if spec.invert else 'add'} ',invert' after the file's name, or "
            "add ',force' if that is meant"
        )


def read_set(spec: Spec) -> Pixels:
    """Returns a map of booleans, or rows of x and y."""
    source = open_stored(spec, "map")
    pixels = next(source.images()).pixels if source.are_pairs else _marks(source, spec)
    with naming_in_errors(spec):
        if source.are_pairs:
            pixels = _places(pixels, spec)
            if not spec.size and not spec.invert:
                return pixels
            pixels = _drawn(pixels, spec)
        _check_polarity(pixels, spec)
    return pixels


def load_files(
    control: Control, reference: str, specs: list[Spec], add: bool, force: bool = False
) -> Iterator[Header]:
    """Yields the daemon's replies. Nothing is sent before all files have been read."""
    if ROLES[reference] != "map":
        yield _load_mean(control, reference, specs, add, force)
        return

    union, lists = None, []
    for spec in specs:
        if (pixels := read_set(spec)).dtype != bool:
            lists.append(pixels)
        elif union is None or union.shape == pixels.shape:
            union = pixels if union is None else union | pixels
        else:
            raise ValueError(f"{spec}: the map is of another size than those before it")
    if union is not None:
        yield control.load(reference, union, add=add)
    if lists:
        yield control.load_list(reference, np.concatenate(lists), add=add or union is not None)


def share_out(settings: dict[str, Any]) -> dict[str, list[Spec]]:
    """Leaves the files in `settings` that the daemon can read by itself, and returns the others.
    Maps come first, since they say which pixels count when the rest is judged."""
    foreign = {}
    for name, role in sorted(ROLES.items(), key=lambda item: item[1] != "map"):
        values = values_of(settings.get(name))
        if not all(map(is_path, values)):
            continue
        specs = list_files(filter(None, values))
        ours = [spec for spec in specs if needs_python(spec, role)]
        if ours:  # maps are united, but a mean has to be taken in one place
            foreign[name] = ours if role == "map" else specs
        settings[name] = [str(spec) for spec in specs if spec not in foreign.get(name, ())]
    return foreign
