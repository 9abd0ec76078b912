"""The formats of diffraction and microscopy, through fabio: EDF, CBF, SMV, SPE and Fit2D."""

import contextlib
import logging
import logging.handlers
from collections.abc import Iterator
from typing import Any

from fluorod._layout import Layout, make_layout
from fluorod._message import Pixels
from fluorod._source import Image, Role, Source, count_frames, optional_module
from fluorod._spec import Spec

FABIO_SUFFIXES = (".edf", ".cbf", ".img", ".smv", ".spe", ".msk")
_SPE_HEADER_BYTES = 4100
_CBF_END = b"--CIF-BINARY-FORMAT-SECTION----"


def has_fabio_magic(start: bytes) -> bool:
    is_header = start.lstrip().startswith(b"{") and (b"Dim_1" in start or b"HEADER_BYTES" in start)
    return is_header or start.startswith((b"###CBF", b"M\0\0\0A\0\0\0"))


@contextlib.contextmanager
def _strictly() -> Iterator[None]:
    """fabio only logs that a file is cut short or fails its checksum, and makes up the pixels."""
    logger, errors = logging.getLogger("fabio"), logging.handlers.BufferingHandler(1 << 20)
    errors.setLevel(logging.ERROR)
    logger.addHandler(errors)
    logger.propagate, propagated = False, logger.propagate
    try:
        yield
        if errors.buffer:
            raise ValueError(errors.buffer[0].getMessage())
    except Exception as error:  # every decoder has exceptions of its own
        cause = str(error) or "it ends early"
        raise ValueError(f"the file is truncated or damaged ({cause})") from None
    finally:
        logger.propagate = propagated
        logger.removeHandler(errors)


def _frames(spec: Spec, reader: Any, count: int) -> Iterator[Pixels]:
    if hasattr(reader, "lazy_iterator"):  # of EDF, whose frames would otherwise all be kept
        return (frame.data for frame in reader.lazy_iterator(str(spec.path)))
    return (reader().read(str(spec.path), number).data for number in range(count))


def _images(spec: Spec, reader: Any, layout: Layout) -> Iterator[Image]:
    frames = _frames(spec, reader, layout.shape[0])
    for number in range(layout.shape[0]):
        with _strictly():
            pixels = next(frames)
        if layout.c is None or number == layout.channel:
            yield Image(pixels)


def _open(fabio: Any, spec: Spec) -> Any:
    # SPE has no magic, and fabio takes the zeros at its start for another format's.
    if spec.path.suffix.lower() == ".spe":
        return fabio.factory("speimage").read(str(spec.path))
    return fabio.open(str(spec.path))


def _count_spe(file: Any) -> int:
    count = int(file.header["num_frames"])
    if count > 1 and file.xml_offset not in (0, _SPE_HEADER_BYTES + count * file.data.nbytes):
        raise ValueError("it has other data between its frames, which fabio would take for pixels")
    return count


def open_fabio(spec: Spec, role: Role) -> Source:
    fabio = optional_module("fabio", "formats")
    with _strictly(), _open(fabio, spec) as file:
        reader, shape = type(file), file.data.shape
        count = _count_spe(file) if file.classname == "SpeImage" else int(file.nframes)
        is_cut_cbf = file.classname == "CbfImage" and _CBF_END not in spec.path.read_bytes()
        if file.incomplete_file or is_cut_cbf:
            raise EOFError
        if count > 1 and not hasattr(reader, "lazy_iterator"):
            reader().read(str(spec.path), count - 1)
    if len(shape) != 2:
        raise ValueError(f"the shape is {shape}, expected an image")
    layout = make_layout((count, *shape), spec, "tyx")
    return Source(count_frames(layout), lambda: _images(spec, reader, layout))
