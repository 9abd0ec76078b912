"""What fluorod-client makes of files beyond their pixels, which tests/files checks."""

import subprocess
import sys

import h5py
import numpy as np
import pydicom
import pytest
from pydicom import uid

from fluorod import _playback
from fluorod._reading import list_files, open_sources
from fluorod._source import Image
from fluorod._spec import parse_spec

STACK = np.arange(4 * 5 * 7, dtype=np.uint16).reshape(4, 5, 7) * 400


def open_source(path):
    return open_sources([parse_spec(path)])[0]


def read(path):
    source = open_source(path)
    frames = [image.pixels for image in source.images()]
    assert len(frames) == source.count
    return np.array(frames)


def test_a_newer_recording_is_refused(tmp_path):
    with h5py.File(tmp_path / "new.h5", "w") as file:
        file.attrs.update(format="fluorod recording", format_version=3)
    with pytest.raises(ValueError, match="version 3, from a newer fluorod"):
        open_source(tmp_path / "new.h5")


def test_a_real_scan(data):
    frames = read(data / "diad-k11/k11-18014/k11-18014-imaging.h5")
    assert frames.shape == (3201, 22, 26)
    assert frames[:50].mean() == pytest.approx(44974.6, abs=0.05)


def save_dicom(path, pixels, syntax=uid.ExplicitVRLittleEndian, preamble=True, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.XRayAngiographicImageStorage
    dataset.set_pixel_data(
        pixels, "RGB" if pixels.ndim == 4 else "MONOCHROME2", 8 * pixels.itemsize
    )
    dataset.update(tags)
    if syntax.is_compressed:
        dataset.compress(syntax)
    dataset.file_meta.TransferSyntaxUID = syntax
    if not preamble:
        del dataset.file_meta
    dataset.save_as(path, enforce_file_format=preamble, implicit_vr=syntax.is_implicit_VR)


@pytest.mark.parametrize(
    ("syntax", "preamble"),
    [
        (uid.ExplicitVRLittleEndian, True),
        (uid.DeflatedExplicitVRLittleEndian, True),
        (uid.RLELossless, True),
        (uid.ImplicitVRLittleEndian, False),
    ],
)
def test_dicom_runs(tmp_path, syntax, preamble):
    path, signed = tmp_path / "run.dcm", STACK.view(np.int16)
    save_dicom(path, signed, syntax, preamble, FrameTime=40, RescaleSlope=2)
    assert np.array_equal(read(path), 2.0 * signed)
    assert [image.time_s for image in open_source(path).images()] == [0, 0.04, 0.08, 0.12]


def test_a_dicom_folder_goes_by_instance(tmp_path):
    for name, number in ("1.2.9", 3), ("1.2.10", 1), ("IM0", 4), ("x.dcm", 2):
        save_dicom(tmp_path / name, STACK[number - 1], InstanceNumber=number)
    (tmp_path / "README").write_text("no image")
    assert np.array_equal([read(path)[0] for path in list_files([tmp_path])], STACK)


def test_dicom_refusals(tmp_path):
    save_dicom(tmp_path / "colour.dcm", np.zeros((2, 5, 7, 3), np.uint8))
    (tmp_path / "text.dcm").write_text("no image")
    for name, cause in ("colour.dcm", "expected greyscale"), ("text.dcm", "no DICOM image"):
        with pytest.raises(ValueError, match=cause):
            open_source(tmp_path / name)


@pytest.mark.parametrize(
    ("rate", "expected"), [(4, [0, 0.25, 0.5, 0.75]), (None, [0, 0.5, 0.5, 2.5])]
)
def test_pace(monkeypatch, rate, expected):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(_playback, "time", clock := Clock())
    images = [Image(STACK[0], time_s) for time_s in (7, 7.5, 1, 3)]
    assert [clock.now for _ in _playback.paced(images, rate)] == expected


@pytest.mark.parametrize(
    ("name", "extra"),
    [("a.h5", "[hdf5]"), ("a.dcm", "[dicom]"), ("a.edf", "[formats]"), ("a.mrc", "[formats]")],
)
def test_the_extras_are_optional(tmp_path, name, extra):
    (tmp_path / name).touch()
    script = (
        f"import sys; sys.path = {sys.path}; "
        "sys.modules.update(h5py=None, hdf5plugin=None, pydicom=None, fabio=None, PIL=None); "
        "sys.modules.update(mrcfile=None); "
        "from fluorod._command import main; sys.exit(main())"
    )
    command = [
        sys.executable,
        "-c",
        script,
        "send",
        tmp_path / name,
        "--input",
        f"ipc://{tmp_path}/in",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, extra in done.stderr) == (1, True)
