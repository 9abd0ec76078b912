"""The XA files of `convert`, `receive` and `process`, as dciodvfy, pydicom and DCMTK see them."""

import datetime
import subprocess
import tracemalloc

import numpy as np
import pydicom
import pytest
import tifffile
from pydicom.pixels import apply_modality_lut, apply_windowing

from fluorod import Sender, _dicom_writing
from harness import Daemon

STACK = (np.arange(3 * 5 * 7).reshape(3, 5, 7) * 600).astype(np.uint16)


@pytest.fixture
def convert(client, valid_dicom):
    def run(*flags, stack=STACK):
        np.save("in.npy", stack)
        run.said = client("convert", "in.npy", "out.dcm", "--force", *flags).err
        return valid_dicom("out.dcm")

    return run


def test_a_recorded_run_keeps_its_times_and_exposure(tmp_path, client, valid_dicom):
    today = f"{datetime.date.today():%Y%m%d}"
    with Daemon("--chain", "flip", "--record-dir", tmp_path, outputs=["ipc,pub"]) as daemon:
        daemon.control.record_start("run", "both")
        with Sender(daemon.inputs, control=daemon.control) as sender:
            for n, (ms, kv, ma) in enumerate([(0, 70, 2), (40, 80, 3.2), (100, 0, "off")]):
                meta = {"kv": kv, "ma": ma, "angle_deg": 350 + 2.5 * n}
                sender.send(STACK[n], n, time_ns=2**60 + ms * 10**6, meta=meta)
        daemon.control.record_stop()
    assert client("convert", "run.h5", "run.dcm", "--pixel-mm", 0.154).err == ""
    run = valid_dicom("run.dcm")
    assert (run.SOPClassUID.name, run.Modality) == ("X-Ray Angiographic Image Storage", "XA")
    assert run.ImageType[0] == "DERIVED"
    assert run.ImagerPixelSpacing == [0.154, 0.154]
    assert run.FrameTimeVector == [0, 40, 60]
    assert (run.KVP, run.XRayTubeCurrent, run.XRayTubeCurrentInuA) == (75, 3, 2600)
    assert (run.PositionerPrimaryAngle, run.PositionerPrimaryAngleIncrement) == (-10, [0, 2.5, 5])
    assert run.AcquisitionDate == run.StudyDate >= today
    assert np.array_equal(run.pixel_array, STACK[:, :, ::-1])

    client("convert", "run.h5", "raw.dcm", "--raw")
    assert np.array_equal(valid_dicom("raw.dcm").pixel_array, STACK)

    # And by way of a file that is no recording.
    client("convert", "run.dcm", "plain.h5")
    client("convert", "plain.h5", "again.dcm")
    again = valid_dicom("again.dcm")
    for key in "ImagerPixelSpacing", "FrameTimeVector", "KVP", "XRayTubeCurrentInuA", "PixelData":
        assert again[key] == run[key]


@pytest.mark.parametrize(
    "stack",
    [
        STACK,
        STACK[:1],
        (STACK // 256).astype(np.uint8),
        STACK.astype(np.float32),
        STACK.view(np.int16),
        STACK.astype(np.uint32) + 4_000_000_000,
        np.full((2, 1, 1), -7.25, np.float32),
        STACK.astype(">u2").transpose(0, 2, 1),
    ],
    ids=lambda stack: f"{stack.dtype}-{len(stack)}",
)
def test_what_fits_sixteen_bits_is_exact(convert, stack):
    run = convert("--frame-rate", 12.5, stack=stack)
    assert (convert.said, run.FrameTime, run.NumberOfFrames) == ("", 80, len(stack))
    values = apply_modality_lut(run.pixel_array, run)
    assert np.array_equal(values.reshape(stack.shape), stack)
    assert ("RescaleSlope" in run) == (stack.min() < 0 or stack.max() > 65535)


@pytest.mark.parametrize("spread", [1e-3, 1e6])
def test_other_values_are_rounded_to_the_finest_step(convert, rng, spread):
    stack = rng.normal(0, spread, (4, 9, 11)).astype(np.float32)
    stack[1, 2, 3], stack[2, 0, 0] = np.nan, np.inf
    run, has_data = convert(stack=stack), np.isfinite(stack)
    assert "rounded to steps" in convert.said
    assert "--frame-rate" in convert.said
    assert np.array_equal(run.pixel_array == run.PixelPaddingValue, ~has_data)
    error = (apply_modality_lut(run.pixel_array, run) - stack)[has_data]
    assert abs(error).max() < 0.501 * np.ptp(stack[has_data]) / 65534


def test_the_window_spans_the_values_or_what_is_asked(convert):
    for flags, low, high in ((), 0, STACK.max()), (("--window", "600,1800"), 600, 1800):
        run = convert(*flags)
        shown = apply_windowing(np.array([low, (low + high) / 2, high]), run)
        assert shown == pytest.approx([0, 32767.5, 65535])
    subprocess.run(["dcm2pnm", "+Wi", "1", "+op", "out.dcm", "shown.pgm"], check=True)
    with open("shown.pgm", "rb") as file:
        assert list(file.read()[-35:][:5]) == pytest.approx([0, 0, 127, 255, 255], abs=1)


def test_process_marks_pixels_without_data_and_keeps_the_patient(
    daemon_flag, convert, client, valid_dicom
):
    stack = STACK.copy()
    stack[1, 2, 3] = 65535
    first = convert("--patient-name=Doe^Jane", "--frame-rate=25", "--field=KVP=66", stack=stack)
    flags = "--chain=offset", "--invalid=ones", "--dark=dark.npy", daemon_flag
    np.save("dark.npy", np.full((5, 7), 100, np.uint16))
    client("process", "out.dcm", "clean.dcm", *flags)
    run = valid_dicom("clean.dcm")
    assert (run.PatientName, run.StudyInstanceUID) == ("Doe^Jane", first.StudyInstanceUID)
    assert (run.FrameTime, run.KVP, run.RescaleIntercept) == (40, 66, -100)
    assert run.SeriesInstanceUID != first.SeriesInstanceUID
    assert np.array_equal(run.pixel_array, stack)


@pytest.mark.parametrize(("ma", "whole"), [(0.2, None), (0.5, 1), (2.5, 3)])
def test_a_small_current(tmp_path, valid_dicom, ma, whole):
    writer = _dicom_writing.DicomRun(tmp_path / "run.dcm", False, _dicom_writing.Annotations())
    writer.add(STACK[0], {"meta": {"ma": ma}})
    writer.finish()
    run = valid_dicom(tmp_path / "run.dcm")
    assert (run.XRayTubeCurrent, run.XRayTubeCurrentInuA) == (whole, 1000 * ma)


def test_a_window_may_begin_below_zero(convert):
    assert convert("--window", "-0.5,0.5").WindowCenter == 0.5


@pytest.mark.parametrize("part", ["KNEE", "CHEST"])
def test_a_body_part_is_valid_with_and_without_a_side(convert, part):
    assert convert("--field", f"BodyPartExamined={part}").BodyPartExamined == part
    assert (
        convert(f"--field=BodyPartExamined={part}", "--field=Laterality=l").ImageLaterality == "L"
    )


@pytest.mark.parametrize(("typed", "stored"), [("9:30", "0930"), ("1:15:3", "011503")])
def test_a_time_without_its_zeros(convert, typed, stored):
    assert convert("--field", f"StudyTime={typed}").StudyTime == stored


def test_a_long_run_has_all_its_times(tmp_path, valid_dicom, rng):
    times_ns = np.cumsum(rng.integers(30_000_000, 40_000_000, 8000)).tolist()
    writer = _dicom_writing.DicomRun(tmp_path / "long.dcm", False, _dicom_writing.Annotations())
    for time_ns in times_ns:
        writer.add(STACK[0], {"time_ns": time_ns})
    writer.finish()
    writer.close()
    steps_ms = valid_dicom(tmp_path / "long.dcm").FrameTimeVector
    assert np.allclose(steps_ms[1:], np.diff(times_ns) / 1e6, rtol=1e-9)


@pytest.mark.parametrize("name", ["out.dcm", "out.nx", "out.tif"])
def test_memory_holds_a_few_frames_however_many_there_are(client, name):
    np.save("in.npy", np.full((200, 256, 256), 0.5, np.float32))
    tracemalloc.start()
    try:
        client("convert", "in.npy", name)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20 << 20  # of 50 MiB


@pytest.mark.parametrize(
    "name",
    ["Müller^Jürgen", "Yamada^Tarou=山田^太郎=やまだ^たろう", "قباني^لنزار", "<b>%s$(x) O'Hara"],
)
def test_patients_stay_text(convert, name):
    run = convert("--patient-name", name, "--patient-id", "007=1e3", "--frame-rate", 1)
    assert (str(run.PatientName), run.PatientID, convert.said) == (name, "007=1e3", "")


TEMPLATE = """# knee

Patient's Name = "Müller^Jürgen"
patient_id: 0047
PatientBirthDate = 1970-01-31
PatientSex = m
StudyTime = 09:30:00
StudyDescription = Knee #2, left: a = b
BodyPartExamined = knee
Laterality = L
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_template_of_text(convert, tmp_path, encoding):
    (tmp_path / "t.txt").write_text(TEMPLATE, encoding, newline="\r\n")
    run = convert("--template", "t.txt", "--field", "PatientSex=O")
    assert (run.PatientName, run.PatientID) == ("Müller^Jürgen", "0047")
    assert (run.PatientBirthDate, run.PatientSex, run.StudyTime) == ("19700131", "O", "093000")
    assert (run.StudyDescription, run.BodyPartExamined) == ("Knee #2, left: a = b", "KNEE")


def test_a_remark_does_not_become_part_of_a_name(convert, refused, tmp_path):
    (tmp_path / "t.txt").write_text('StudyDescription = "Room # 3"\n')
    assert convert("--template", "t.txt").StudyDescription == "Room # 3"
    (tmp_path / "t.txt").write_text("PatientName = Secret  # checked\n")
    said = refused("convert", "in.npy", "new.dcm", "--template", "t.txt")
    assert ("line 1: a comment needs a line" in said, "Secret" in said) == (True, False)


@pytest.mark.parametrize("name", ["chrFren.dcm", "chrH31.dcm", "chrRuss.dcm", "chrX2.dcm"])
def test_a_template_in_another_character_set(convert, name):
    """These come with pydicom."""
    (path,) = pydicom.data.get_charset_files(name)
    run, template = convert("--template", path), pydicom.dcmread(path)
    assert str(run.PatientName) == str(template.PatientName)
    assert run.StudyInstanceUID == template.StudyInstanceUID


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ("PatientName=Secret\\Other", "without \\"),
        ("PatientName=Secret\nOther", "control character"),
        ("PatientName=Secret\udcff", "not UTF-8"),
        ("PatientName=Secret^b^c^d^e^f", "Family^Given"),
        ("PatientID=Secret" + "山" * 20, "66 bytes"),
        ("PatientBirthDate=Secret", "YYYY-MM-DD"),
        ("PatientBirthDate=01/02/1970", "YYYY-MM-DD"),
        ("PatientBirthDate=1970-02-30", "YYYY-MM-DD"),
        ("PatientSex=Secret", "M or F or O"),
        ("PatientWeight=70,5", "decimal point"),
        ("PatientNmae=Secret", "such as PatientName"),
        ("Secret=1", "not among"),
        ("Rows=1", "not among"),
        ("Secret", "Keyword=value"),
    ],
)
def test_a_bad_field_is_refused_and_not_repeated(refused, tmp_path, field, cause):
    np.save("in.npy", STACK)
    message = refused("convert", "in.npy", "out.dcm", "--field", field, status=2)
    assert (cause in message, "secret" in message.lower()) == (True, False)
    if field.isprintable():
        (tmp_path / "t.txt").write_text(f"\n{field}")
        message = refused("convert", "in.npy", "out.dcm", "--template", "t.txt")
        assert ("line 2" in message, "secret" in message.lower()) == (True, False)


def test_what_no_file_can_hold_is_refused(refused, monkeypatch, tmp_path):
    np.save("in.npy", STACK)
    np.save("small.npy", STACK[:, :2])
    (tmp_path / "out.dcm").write_text("precious")
    assert "7 x 2" in refused("convert", "in.npy", "small.npy", "out.dcm", "--force")
    assert ".dcm" in refused("convert", "in.npy", "out.tif", "--patient-id=1", status=2)
    monkeypatch.setattr(_dicom_writing, "MOST_PIXEL_BYTES", STACK.nbytes - 1)
    assert "2 of these frames" in refused("convert", "in.npy", "out.dcm", "--force")


def test_real_fluoroscopy(data, client, valid_dicom):
    client("convert", data / "autoscoper-knee", "knee.dcm")
    frames = [tifffile.imread(path) for path in sorted(data.glob("autoscoper-knee/*.tif"))]
    assert np.array_equal(valid_dicom("knee.dcm").pixel_array, frames)
