"""A run as one multi-frame X-Ray Angiographic image."""

import datetime
import math
import struct
from array import array
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

import fluorod
from fluorod._message import Header, Pixels, describe, packed
from fluorod._source import optional_module
from fluorod._spool import Spool
from fluorod._writer import Annotations, Writer, meta_number, whole_file

"""reference: formats DICOM

[`fluorod-client`](client-command.md#convert) writes a name that ends in `.dcm` as one multi-frame
X-Ray Angiographic image. Its `ImageType` is `DERIVED\\SECONDARY\\SINGLE PLANE`. The transfer syntax
is Implicit VR Little Endian, which every archive must accept. All frames must have one shape and
type, and DICOM allows just under 4 GiB of pixels. While the file is made, the frames wait in a
second file on the same disk. fluorod is not a medical device, and the file says so.

| Attribute | Comes from |
|---|---|
| `ImagerPixelSpacing`, `PixelSpacing` | `--pixel-mm`, or the input. Both are at the detector. |
| `FrameTime`, or `FrameTimeVector` for uneven times | `--frame-rate`; else the sender's `time_ns` or the input's times; else when the frames were received. Without any of these it is 30 frames a second, and the command warns. |
| `KVP`, `XRayTubeCurrent`, `XRayTubeCurrentInuA` | The means of `meta.kv` and `meta.ma` over the frames that have them above 0, or a DICOM input. |
| `PositionerPrimaryAngle` and its increments | `meta.angle_deg`, if all frames have it. |
| `WindowCenter`, `WindowWidth` | `--window LOW,HIGH`, or else the lowest and the highest value of the run. |
| `AcquisitionDate`, `AcquisitionTime` | When the first frame was received, if that is known. It is also the default for the study's date and time. |
| `PixelPaddingValue` | The value that pixels without data get, if there are any: all ones. |
| The patient and the study | [A template or flags](#patient-and-study-fields). |

This kind of image holds only unsigned integers of up to 16 bits:

| Values of the run | Are stored |
|---|---|
| Whole numbers from 0 to 65535, in any type | Unchanged. |
| Other whole numbers that lie within 65535 of each other | Exactly, with a `RescaleIntercept`. |
| Anything else | In 65535 equal steps from the lowest to the highest, with `RescaleSlope` and `RescaleIntercept`. The command prints the step. |

The window is in the run's own values. Some viewers ignore the rescaling of this kind of image, and
then need their automatic window. A chain that ends in `window` needs no rescaling.
"""  # noqa: E501

MOST_PIXEL_BYTES = 2**32 - 2
_NOMINAL_RATE = 30
_TIME_RESOLUTION_MS = 1e-3
_PIXEL_DATA = (0x7FE0, 0x0010)
_FRAME_TIME, _FRAME_TIME_VECTOR = 0x00181063, 0x00181065
_IMPLEMENTATION = "2.25.205831409417760262133906357810274612087"  # made from a UUID
# The image needs these, if only empty.
_REQUIRED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "PatientOrientation"),
    *("StudyID", "AccessionNumber", "ReferringPhysicianName", "Manufacturer", "Laterality"),
    *("KVP", "XRayTubeCurrent", "ExposureTime"),
    *("PositionerPrimaryAngle", "PositionerSecondaryAngle"),
)


def _decimal(value: float) -> str:
    """Within DICOM's 16 characters."""
    return f"{value:.10g}"


def _mean_above_zero(values: "array[float]") -> float | None:
    above = [value for value in values if value > 0]
    return math.fsum(above) / len(above) if above else None


def _has_data(pixels: Pixels, invalid: float) -> Pixels:
    has_data: Pixels = np.isfinite(pixels)
    return has_data if math.isnan(invalid) else has_data & (pixels != int(invalid))


class _Scale(NamedTuple):
    """A stored number means intercept + slope x number."""

    slope: float = 1
    intercept: float = 0
    rounds: bool = False


class _Range:
    """Of the pixels that have data."""

    def __init__(self) -> None:
        self.low, self.high = math.inf, -math.inf
        self.is_whole, self.lacks_data = True, False

    def see(self, pixels: Pixels, invalid: float) -> None:
        has_data = _has_data(pixels, invalid)
        values = pixels if has_data.all() else pixels[has_data]
        self.lacks_data |= values.size < pixels.size
        if values.size:
            self.low = min(self.low, float(values.min()))
            self.high = max(self.high, float(values.max()))
        if self.is_whole and pixels.dtype.kind == "f":
            self.is_whole = np.array_equal(values, np.rint(values))

    def scale(self, ones: int) -> _Scale:
        most = ones - self.lacks_data
        if self.is_whole and self.low >= 0 and self.high <= most:
            return _Scale()
        if self.high == self.low or (self.is_whole and self.high - self.low <= most):
            return _Scale(1, float(_decimal(self.low)))
        return _Scale(
            float(_decimal((self.high - self.low) / most)), float(_decimal(self.low)), True
        )


class DicomRun(Writer):
    """The scale, the times and their count come before the pixels, and are known only after."""

    def __init__(self, path: Path, force: bool, annotations: Annotations) -> None:
        super().__init__(path, force, annotations)
        self._pydicom = optional_module("pydicom", "dicom")
        self._spool = Spool(path, force, annotations)
        self.unfinished = self._spool.path
        self._range = _Range()
        self._invalid = array("d")  # this and the rest are for each frame
        self._meta = {key: array("d") for key in ("kv", "ma", "angle_deg")}
        self._clocks: dict[str, list[int | None]] = {"time_ns": [], "received_ns": []}

    def add(self, pixels: Pixels, header: Header) -> None:
        pixels, count = packed(pixels), len(self._invalid)
        if not count:
            self._form = describe(pixels)
        check_room(count + 1, pixels)
        self._spool.add(pixels, header)

        invalid = header.get("invalid", math.nan)
        self._range.see(pixels, invalid)
        for key, values in self._meta.items():
            values.append(meta_number(header, key))
        for key, times in self._clocks.items():
            times.append(header.get(key))
        self._invalid.append(invalid)

    def _steps_ms(self) -> Pixels | None:
        """From each frame to the next, by the first clock that all frames have and that runs."""
        if self._annotations.frame_rate:
            return np.array([1000 / self._annotations.frame_rate])
        for times in self._clocks.values():
            if None not in times:
                steps: Pixels = (
                    np.diff(np.array(times[: len(self._invalid)], object)).astype(float) / 1e6
                )
                if (steps >= 0).all() and steps.any():
                    return steps
        return None

    def _describe_times(self, dataset: Any) -> list[str]:
        known = self._steps_ms()
        steps = np.array([1000 / _NOMINAL_RATE]) if known is None else known
        if np.ptp(steps) <= _TIME_RESOLUTION_MS:
            dataset.FrameIncrementPointer, dataset.FrameTime = _FRAME_TIME, _decimal(steps.mean())
        else:
            dataset.FrameIncrementPointer = _FRAME_TIME_VECTOR
            dataset.FrameTimeVector = ["0", *map(_decimal, steps)]
        rate = min(max(round(1000 / steps.mean()), 1), 2**31 - 1)
        dataset.CineRate = dataset.RecommendedDisplayFrameRate = rate
        if known is None and len(self._invalid) > 1:
            return [f"the frames have no times, so {_NOMINAL_RATE}/s is assumed; give --frame-rate"]
        return []

    def _describe_exposure(self, dataset: Any) -> None:
        if kv := _mean_above_zero(self._meta["kv"]):
            dataset.KVP = _decimal(kv)
        ma = _mean_above_zero(self._meta["ma"])
        if ma and ma < 2**31 - 1 and "XRayTubeCurrent" not in self._annotations.fields:
            dataset.XRayTubeCurrent = math.floor(ma + 0.5) or None  # in whole mA
            dataset.XRayTubeCurrentInuA = _decimal(1000 * ma)

        angles = np.array(self._meta["angle_deg"][: len(self._invalid)])
        are_known = not np.isnan(angles).any()
        if are_known:
            dataset.PositionerPrimaryAngle = _decimal(math.remainder(angles[0], 360))
        if len(angles) > 1:
            dataset.PositionerMotion = ("DYNAMIC" if np.ptp(angles) else "STATIC") * are_known
        if are_known and np.ptp(angles):
            dataset.PositionerPrimaryAngleIncrement = list(map(_decimal, angles - angles[0]))
            dataset.PositionerSecondaryAngleIncrement = None

    def _describe_pixels(self, dataset: Any, bits: int, scale: _Scale) -> None:
        dataset.Rows, dataset.Columns = self._form["shape"]
        dataset.NumberOfFrames = len(self._invalid)
        dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
        dataset.BitsAllocated = dataset.BitsStored = bits
        dataset.HighBit, dataset.PixelRepresentation = bits - 1, 0
        dataset.PixelIntensityRelationship = "DISP"  # of which nothing more is promised
        if self._annotations.pixel_mm:
            spacing = [_decimal(self._annotations.pixel_mm)] * 2
            dataset.ImagerPixelSpacing = dataset.PixelSpacing = spacing
        if self._range.lacks_data:
            dataset.add_new("PixelPaddingValue", "US", 2**bits - 1)
        if scale != _Scale():
            dataset.RescaleSlope, dataset.RescaleIntercept = map(_decimal, scale[:2])
            dataset.RescaleType = "US"

        seen = (
            (self._range.low, self._range.high) if self._range.low <= self._range.high else (0, 1)
        )
        low, high = self._annotations.window or seen
        # DICOM's window reaches from c - w / 2 to c + w / 2 - 1.
        dataset.WindowCenter = _decimal((low + high + 1) / 2)
        dataset.WindowWidth = _decimal(high - low + 1)

    def _identify(self, dataset: Any) -> None:
        uid, now = self._pydicom.uid, datetime.datetime.now()
        dataset.file_meta = self._pydicom.dataset.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
        dataset.file_meta.ImplementationClassUID = _IMPLEMENTATION
        dataset.file_meta.ImplementationVersionName = f"fluorod {fluorod.__version__}"[:16]
        dataset.SpecificCharacterSet = "ISO_IR 192"
        dataset.SOPClassUID, dataset.Modality = uid.XRayAngiographicImageStorage, "XA"
        for keyword in "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID":
            setattr(dataset, keyword, uid.generate_uid(None))
        dataset.SeriesNumber = dataset.InstanceNumber = 1
        dataset.ImageType = ["DERIVED", "SECONDARY", "SINGLE PLANE"]
        dataset.DerivationDescription = "Written by fluorod, which is not a medical device"
        dataset.SoftwareVersions = f"fluorod {fluorod.__version__}"
        dataset.RadiationSetting = "SC"

        times = {"Content": now, "Study": now}
        if received_ns := self._clocks["received_ns"][0]:
            times["Study"] = times["Acquisition"] = now.fromtimestamp(received_ns / 1e9)
        # A study that exists has a date of its own, which must not be contradicted.
        if {"StudyInstanceUID", "StudyDate"} & self._annotations.fields.keys():
            del times["Study"]
            dataset.StudyDate = dataset.StudyTime = None
        for what, time in times.items():
            dataset.update({f"{what}Date": f"{time:%Y%m%d}", f"{what}Time": f"{time:%H%M%S}"})

    def _write_pixels(self, file: IO[bytes], bits: int, scale: _Scale) -> None:
        size = len(self._invalid) * math.prod(self._form["shape"]) * bits // 8
        file.write(struct.pack("<HHI", *_PIXEL_DATA, size + size % 2))
        for invalid, (pixels, _) in zip(self._invalid, self._spool.frames(), strict=False):
            values = pixels
            if scale != _Scale():
                values = np.rint((pixels.astype(float) - scale.intercept) / scale.slope)
                values = values.clip(0, 2**bits - 1 - self._range.lacks_data)
            if self._range.lacks_data:
                values = np.where(_has_data(pixels, invalid), values, np.uint16(2**bits - 1))
            file.write(values.astype(f"<u{bits // 8}").data)
        file.write(bytes(size % 2))

    def finish(self) -> list[str]:
        if not self._invalid:
            return []
        bits = 8 if self._form["dtype"] == "uint8" else 16
        # An 8-bit run may mark pixels in some frames, and use 255 in others.
        scale = _Scale() if bits == 8 else self._range.scale(2**bits - 1)
        fields = {key: value for key, value in self._annotations.fields.items() if value}

        dataset = self._pydicom.Dataset()
        dataset.update(dict.fromkeys(_REQUIRED))
        if "BodyPartExamined" in fields:
            # Laterality must be there for a paired part and only then, unless this one stands in.
            del dataset.Laterality
            dataset.ImageLaterality = fields.pop("Laterality", None)
        self._identify(dataset)
        self._describe_pixels(dataset, bits, scale)
        self._describe_exposure(dataset)
        warnings = self._describe_times(dataset)
        dataset.update(fields)

        with whole_file(self._path, self._force) as draft, draft.open("xb") as file:
            dataset.save_as(file, enforce_file_format=True)
            self._write_pixels(file, bits, scale)
        self._spool.close(keep=False)
        if scale.rounds:
            warnings.append(
                f"DICOM has 16 bits, so values are rounded to steps of {scale.slope:.3g}"
            )
        return warnings

    def close(self) -> None:
        self._spool.close()


def check_room(frames: int, like: Pixels) -> None:
    most = MOST_PIXEL_BYTES // (like.size * min(like.itemsize, 2))
    if frames > most:
        raise ValueError(f"a DICOM file holds 4 GiB of pixels, which is {most} of these frames")
