"""What the axes of an array stand for. proto/files/layout.c has the same rules."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from fluorod._spec import Spec

Index = tuple[int | slice, ...]

_MOST_AXES = 8
_MOST_COLOURS = 4
_LETTERS = {
    name: names[0]
    for names in (
        "x col cols column columns width",
        "y row rows height",
        "c channel channels threshold thresholds",
        "t time frame frames image_id theta omega angle angles rotation_angle projection "
        "projections",
    )
    for name in names.split()
}


@dataclass(frozen=True)
class Layout:
    """`y`, `x` and `c` are the numbers of those axes, and the others count frames."""

    shape: tuple[int, ...]
    y: int
    x: int
    c: int | None = None
    channel: int = 0

    @property
    def frame_axes(self) -> list[int]:
        return [axis for axis in range(len(self.shape)) if axis not in (self.y, self.x, self.c)]

    @property
    def frames(self) -> int:
        has_channel = self.c is None or self.shape[self.c] > 0
        return math.prod(self.shape[axis] for axis in self.frame_axes) * has_channel

    @property
    def image_shape(self) -> tuple[int, int]:
        return self.shape[self.y], self.shape[self.x]

    def indices(self, frames: Iterable[int]) -> Iterator[Index]:
        """What to index the array with for each of these frames."""
        axes = self.frame_axes[::-1]
        for frame in frames:
            index: list[int | slice] = [self.channel] * len(self.shape)
            index[self.y] = index[self.x] = slice(None)
            rest = frame
            for axis in axes:
                rest, index[axis] = divmod(rest, self.shape[axis])
            yield tuple(index)


def letters_of(names: str) -> str:
    """From names such as "theta:y:x": y, x, c for channels, t for frames, and a dot for others."""
    words = (name.strip().partition(" ")[0].lower() for name in re.split("[:,]", names))
    return "".join(_LETTERS.get(word, ".") for word in words)


def choose_channel(count: int, names: Sequence[str], spec: Spec) -> int:
    if not spec.channel and count <= 1:
        return 0
    if spec.channel and spec.channel in names[:count]:
        return names.index(spec.channel)
    if spec.channel.isdecimal() and int(spec.channel) < count:
        return int(spec.channel)
    listed = f" ({':'.join(names)})" if names else ""
    raise ValueError(
        f"it has {count} channel(s), such as colours or thresholds{listed}: choose one by its "
        "name or its number from 0, as in FILE,channel=0"
    )


def _image_axes(letters: str) -> tuple[int, int] | None:
    """The last two axes that count neither frames nor channels. Those named y and x come first,
    unless two more follow them: they are then the steps of a raster scan."""
    free = [axis for axis, letter in enumerate(letters) if letter not in "tc"]
    if len(free) < 2:
        return None
    y, x = letters.find("y"), letters.find("x")
    return (y, x) if min(y, x) >= 0 and max(y, x) >= free[-2] else (free[-2], free[-1])


def make_layout(
    shape: Sequence[int], spec: Spec, letters: str = "", channels: Sequence[str] = ()
) -> Layout:
    rank = len(shape)
    if not 2 <= rank <= _MOST_AXES:
        raise ValueError(f"the shape is {tuple(shape)}, expected an image or a stack of images")
    if spec.axes and len(spec.axes) != rank:
        raise ValueError(f"the array has {rank} axes, but axes={spec.axes} names {len(spec.axes)}")

    letters = (spec.axes or letters)[:rank].ljust(rank, ".")
    # A short last axis behind two long ones holds channels.
    is_short = rank >= 3 and shape[-1] <= _MOST_COLOURS < min(shape[-3:-1])
    if is_short and letters[-1] == "." and "c" not in letters:
        letters = letters[:-1] + "c"
    if not (image := _image_axes(letters)):
        image, letters = (rank - 2, rank - 1), ""

    c = letters.index("c") if "c" in letters else None
    if c is None and spec.channel:
        c = max((axis for axis in range(rank) if axis not in image), default=None)
    channel = choose_channel(1 if c is None else shape[c], channels, spec)
    return Layout(tuple(shape), *image, c, channel)
