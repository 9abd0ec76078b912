"""The frames in DICOM files, rescaled as they ask, but not inverted or windowed for display."""

import contextlib
import itertools
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from fluorod._layout import make_layout
from fluorod._message import Header, Pixels
from fluorod._source import (
    Image,
    Role,
    Source,
    all_ones,
    count_frames,
    optional_module,
    square_pixel_mm,
)
from fluorod._spec import Spec

_PIXEL_TAG_BYTES = 8  # at least
_META = (("kv", "KVP", 1), ("ma", "XRayTubeCurrentInuA", 1000), ("ma", "XRayTubeCurrent", 1))


def is_dicom(path: Path) -> bool:
    """Old files lack the preamble, and can be told only by their name."""
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" or path.suffix.lower() == ".dcm"


def read_dataset(file: Path | IO[bytes], with_pixels: bool = False) -> Any:
    pydicom = optional_module("pydicom", "dicom")
    dataset = pydicom.dcmread(file, force=True, stop_before_pixels=not with_pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    return dataset


def place_in_study(path: Path) -> tuple[str, int]:
    """Returns words for the file's series, and its number there."""
    dataset = read_dataset(path)
    series = (dataset.get(key) for key in ("SeriesNumber", "SeriesInstanceUID"))
    words = " ".join(str(each) for each in series if each)
    return f"DICOM series {words}".strip(), int(dataset.get("InstanceNumber") or 0)


def patient_of(path: Path) -> tuple[str, ...]:
    """To compare, and never to be shown."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydicom's have the values
        dataset = read_dataset(path)
        return tuple(str(dataset.get(key) or "") for key in ("PatientID", "PatientName"))


def _times_s(dataset: Any, count: int) -> list[float] | None:
    if count > 1 and len(steps_ms := dataset.get("FrameTimeVector") or ()) == count:
        return [time_ms / 1000 for time_ms in itertools.accumulate(steps_ms)]
    step_ms = dataset.get("FrameTime")
    return [step_ms * number / 1000 for number in range(count)] if step_ms else None


def _transformation(dataset: Any, number: int) -> Any:
    """An enhanced file states it for each frame, or for all, in its functional groups."""
    own = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[number : number + 1]
    for group in (*own, *(dataset.get("SharedFunctionalGroupsSequence") or [])):
        if sequence := group.get("PixelValueTransformationSequence"):
            return sequence[0]
    return dataset


def _line(transformation: Any) -> tuple[float, float]:
    slope, intercept = (transformation.get(key) for key in ("RescaleSlope", "RescaleIntercept"))
    return float(slope or 1), float(intercept or 0)


def _changes_values(transformation: Any) -> bool:
    return bool(transformation.get("ModalityLUTSequence")) or _line(transformation) != (1, 0)


def _rescaled(pixels: Pixels, transformation: Any) -> Pixels:
    if transformation.get("ModalityLUTSequence"):
        look_up = optional_module("pydicom.pixels", "dicom").apply_modality_lut
        return np.asarray(look_up(pixels, transformation), np.float32)
    slope, intercept = _line(transformation)
    return (slope * pixels + intercept).astype(np.float32)


def _pixel_mm(dataset: Any) -> float | None:
    with contextlib.suppress(TypeError, ValueError):  # its pixels are of use without
        spacing = dataset.get("ImagerPixelSpacing") or dataset.get("PixelSpacing")
        return square_pixel_mm(*map(float, spacing))
    return None


def _meta(dataset: Any) -> Header:
    meta: Header = {}
    for key, keyword, per_unit in _META:
        with contextlib.suppress(TypeError, ValueError):
            meta.setdefault(key, float(dataset.get(keyword)) / per_unit)
    return meta


def check_whole(path: Path) -> Any:
    """Returns the file's dataset, without pixels. Of those that are compressed it knows nothing."""
    with path.open("rb") as file:
        dataset = read_dataset(file)
        left = path.stat().st_size - file.tell() - _PIXEL_TAG_BYTES
    syntax, stored = dataset.file_meta.TransferSyntaxUID, int(dataset.get("NumberOfFrames") or 1)
    if syntax.is_transfer_syntax and not syntax.is_compressed and not syntax.is_deflated:
        bits = math.prod(dataset.get(key) or 0 for key in ("Rows", "Columns", "BitsAllocated"))
        if (size := stored * bits // 8) > max(left, 0):
            raise ValueError(f"the file is truncated: its {stored} frame(s) take {size} bytes")
    return dataset


def open_dicom(spec: Spec, role: Role) -> Source:
    dataset = check_whole(spec.path)
    if "Rows" not in dataset or "Columns" not in dataset:
        raise ValueError("it holds no DICOM image")
    if dataset.get("SamplesPerPixel", 1) != 1 or "COLOR" in dataset.PhotometricInterpretation:
        raise ValueError("this is a colour image, expected greyscale")
    pixels = optional_module("pydicom.pixels", "dicom")
    syntax = dataset.file_meta.TransferSyntaxUID
    if not (decoder := pixels.get_decoder(syntax)).is_available:
        raise ValueError(f"{syntax.name} needs one of: {'; '.join(decoder.missing_dependencies)}")

    stored = int(dataset.get("NumberOfFrames") or 1)
    layout = make_layout((stored, dataset.Rows, dataset.Columns), spec, "tyx")
    times_s, meta = _times_s(dataset, stored), _meta(dataset)
    is_rescaled = any(_changes_values(_transformation(dataset, n)) for n in range(stored))
    can_stream = dataset.preamble is not None and not syntax.is_deflated

    def images() -> Iterator[Image]:
        header = read_dataset(spec.path, with_pixels=not can_stream)
        frames = pixels.iter_pixels(spec.path if can_stream else header, raw=True)
        for number in range(stored):
            try:
                frame = next(frames)
            except (StopIteration, RuntimeError, ValueError) as error:
                cause = " ".join(str(error).split()) or f"it has {number} frames"
                raise ValueError(f"the file is truncated or damaged ({cause})") from None
            if layout.c is None or number == layout.channel:
                values = _rescaled(frame, _transformation(header, number)) if is_rescaled else frame
                marks_ones = header.get("PixelPaddingValue") == all_ones(frame.dtype)
                if marks_ones and is_rescaled:
                    values[frame == all_ones(frame.dtype)] = all_ones(values.dtype)
                time_s = times_s[number] if times_s else None
                yield Image(values, time_s, meta=meta, marks_ones=marks_ones)

    return Source(
        count_frames(layout),
        images,
        is_timed=bool(times_s),
        is_rescaled=is_rescaled,
        pixel_mm=_pixel_mm(dataset),
    )
