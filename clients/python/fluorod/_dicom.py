"""The frames in DICOM files, with their values as stored."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fluorod._message import frame_shape
from fluorod._source import Image, Source, optional_module


def is_dicom(path: Path) -> bool:
    """Old files lack the preamble, and can be told only by their name."""
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" or path.suffix.lower() == ".dcm"


def _read(path: Path, with_pixels: bool = False) -> Any:
    pydicom = optional_module("pydicom", "dicom")
    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=not with_pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    return dataset


def place_in_study(path: Path) -> tuple[int, int]:
    dataset = _read(path)
    return int(dataset.get("SeriesNumber") or 0), int(dataset.get("InstanceNumber") or 0)


def _times_s(dataset: Any, count: int) -> list[float] | None:
    if count > 1 and len(steps_ms := dataset.get("FrameTimeVector") or ()) == count:
        return [time_ms / 1000 for time_ms in itertools.accumulate(steps_ms)]
    step_ms = dataset.get("FrameTime")
    return [step_ms * number / 1000 for number in range(count)] if step_ms else None


def open_dicom(path: Path) -> Source:
    dataset = _read(path)
    if "Rows" not in dataset or "Columns" not in dataset:
        raise ValueError("it holds no DICOM image")
    if (samples := dataset.get("SamplesPerPixel", 1)) != 1:
        raise ValueError(f"it has {samples} samples per pixel, expected greyscale")
    frame_shape((dataset.Rows, dataset.Columns))
    pixels = optional_module("pydicom.pixels", "dicom")
    syntax = dataset.file_meta.TransferSyntaxUID
    if not (decoder := pixels.get_decoder(syntax)).is_available:
        raise ValueError(f"{syntax.name} needs one of: {'; '.join(decoder.missing_dependencies)}")
    count = int(dataset.get("NumberOfFrames") or 1)
    times_s = _times_s(dataset, count)

    def images() -> Iterator[Image]:
        frames = pixels.iter_pixels(_read(path, with_pixels=True), raw=True)
        for number, frame in zip(range(count), frames, strict=False):
            yield Image(frame, times_s[number] if times_s else None)

    return Source(count, images, is_timed=bool(times_s))
