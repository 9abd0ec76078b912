"""Recordings of a described detector, as the nxmx package and pyFAI read them."""

import contextlib
import json

import cbor2
import h5py
import hdf5plugin  # noqa: F401  (registers the filters)
import numpy as np
import nxmx
import pyFAI
import pytest
import zmq
from numpy.testing import assert_allclose, assert_array_equal
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

from e2e.dialects import V1, V2
from e2e.rig import start_daemon
from harness.daemon import wait_until

pytestmark = pytest.mark.gpu

SHAPE = (12, 20)
GEOMETRY = {"beam_center_x": 7.25, "beam_center_y": 4.5, "distance_m": 0.1, "energy_ev": 12398.42}
GEOMETRY |= {"pixel_size_x_m": 1e-4, "pixel_size_y_m": 2e-4}


@pytest.fixture
def record(tmp_path):
    """Sends messages that are given as lists of parts, and opens their recording."""

    def recorded(messages, *flags, chain="", masked=None, **options):
        flags = "--record-dir", tmp_path, *flags
        with (
            start_daemon(*flags, chain=chain, outputs=["ipc,pub"]) as daemon,
            zmq.Context() as context,
            context.socket(zmq.PUSH) as socket,
        ):
            if masked is not None:
                daemon.control.load("mask", masked)
            daemon.control.record_start("run", **options)
            socket.connect(daemon.inputs[0])
            for parts in [*messages, native(event="end", series="last")]:
                socket.send_multipart(parts)
            last = lambda: daemon.control.status()["last_series"] or {}  # noqa: E731
            wait_until(last, lambda series: series.get("series") == "last")
            daemon.control.record_stop()
        return files.enter_context(h5py.File(tmp_path / "run.h5"))

    with contextlib.ExitStack() as files:
        yield recorded


def native(pixels=None, **header):
    if pixels is None:
        return [json.dumps(header).encode()]
    header |= {"dtype": pixels.dtype.name, "shape": pixels.shape}
    return [json.dumps(header).encode(), pixels.tobytes()]


def detector_of(file, index=0):
    return nxmx.NXmx(file).entries[index].instruments[0].detectors[0]


def position_mm(detector, x, y):
    """Of a place in the image, by the chain of transformations alone."""
    (module,) = detector.modules
    fast, slow = module.fast_pixel_direction, module.slow_pixel_direction
    matrix = nxmx.get_cumulative_transformation(nxmx.get_dependency_chain(fast.depends_on))[0]
    step_x, step_y = (each[0].to("mm").magnitude * each.vector for each in (fast, slow))
    return (matrix @ [*(x * step_x + y * step_y), 1])[:3]


def angles_of(entry):
    chain = nxmx.get_dependency_chain(entry.samples[0].depends_on)
    return {axis.path.rpartition("/")[2]: axis[()].to("deg").magnitude.tolist() for axis in chain}


def test_nxmx_reads_what_an_eiger2_announced(record, data):
    folder = data / "eiger2-16m-stream-v2"
    messages = [[(folder / f"{name}.cbor").read_bytes()] for name in ("start", "image", "end")]
    said, file = cbor2.loads(messages[0][0]), record(messages, compression="bslz4")
    (entry,) = nxmx.NXmx(file).entries
    (instrument,), detector = entry.instruments, detector_of(file)

    assert entry.start_time < entry.end_time_estimated
    assert (entry.source.name, instrument.name, entry.samples[0].name) == ("unknown",) * 3
    wavelength = instrument.beams[0].incident_wavelength.to("angstrom").magnitude
    assert wavelength == said["incident_wavelength"]
    assert detector.distance.to("m").magnitude == -said["detector_translation"][2]
    centre = detector.beam_center_x.magnitude, detector.beam_center_y.magnitude
    assert centre == (said["beam_center_x"], said["beam_center_y"])
    assert_allclose(position_mm(detector, *centre), [0, 0, 237.1592], atol=1e-4)
    assert_allclose(position_mm(detector, 0, 0) / 1e3, np.abs(said["detector_translation"]))
    assert (detector.saturation_value, detector.underload_value) == (21517, 0)
    assert (detector.sensor_material, detector.serial_number) == ("Si", "E-32-0117")
    assert detector.sensor_thickness.to("um").magnitude == pytest.approx(450)
    assert detector.count_time.to("s").magnitude == said["count_time"]
    assert list(detector.modules[0].data_size) == [4362, 4148]
    assert angles_of(entry) == {"chi": [30], "omega": [0]}
    assert np.count_nonzero(detector.pixel_mask) == 1_253_075


def test_pyfai_integrates_an_eiger_4m_as_with_its_own_model(record, data):
    def parts(*numbers):
        return [(data / f"eiger4m-stream-v1/streamfile_{each}").read_bytes() for each in numbers]

    # The detector was never told where it stood, and its own mask is not among the files.
    first, settings = (json.loads(part) for part in parts(1, 2))
    settings |= {"detector_distance": 0.15, "beam_center_x": 1020.5, "beam_center_y": 1111.25}
    start = [json.dumps(each).encode() for each in (first | {"header_detail": "basic"}, settings)]
    images = [parts(*range(number, number + 4)) for number in (10, 14, 18)]
    file = record([start, *images, parts(22)])

    detector, frames = detector_of(file), file["entry/data/data"]
    mask = detector.pixel_mask[()]
    size = [detector[f"{axis}_pixel_size"][()] for axis in "yx"]
    beam = nxmx.NXmx(file).entries[0].instruments[0].beams[0]
    corner = position_mm(detector, 0, 0) / 1e3
    from_file = AzimuthalIntegrator(
        dist=corner[2],
        poni1=corner[1],
        poni2=corner[0],
        detector=pyFAI.detectors.Detector(*size, max_shape=mask.shape),
        wavelength=beam.incident_wavelength.to("m").magnitude,
    )
    # The detector announces 75 um as a float32, which puts a few pixels into the next ring.
    assert size == [float(np.float32(75e-6))] * 2
    model = pyFAI.detectors.Eiger4M(*size)
    own = AzimuthalIntegrator(detector=model, wavelength=settings["wavelength"] * 1e-10)
    own.setFit2D(150, 1020.5, 1111.25)
    assert_array_equal(mask == 1, model.mask != 0)

    options = {"unit": "q_A^-1", "method": ("no", "histogram", "cython"), "radial_range": (0, 2.5)}
    for frame in frames[:2]:
        expected = own.integrate1d(frame, 200, mask=model.dynamic_mask(frame), **options)
        pattern = from_file.integrate1d(frame, 200, mask=mask != 0, **options)
        assert 0 < expected.intensity.max() < 1000
        assert_array_equal(pattern.count, expected.count)
        assert_array_equal(pattern.intensity, expected.intensity)


@pytest.mark.parametrize(
    "chain",
    [
        "",
        "crop roi=2,1,15,9 | flip axis=x",
        "rotate | flip axis=y | crop roi=1,3,9,14",
        "bin size=3",
        "crop roi=8,2,9,9 | rotate degrees=90 | zoom factor=3",
    ],
)
def test_a_spot_keeps_its_place_in_the_laboratory(record, chain):
    pixels = np.zeros(SHAPE, np.uint16)
    pixels[7, 13] = 900
    file = record([native(pixels, detector=GEOMETRY)], chain=chain)
    detector, result = detector_of(file), file["entry/data/data"][0]
    y, x = np.unravel_index(result.argmax(), result.shape)
    expected = [(7.25 - 13.5) * 0.1, (4.5 - 7.5) * 0.2, 100]
    assert_allclose(position_mm(detector, x + 0.5, y + 0.5), expected, atol=1e-9)
    centre = detector.beam_center_x.magnitude, detector.beam_center_y.magnitude
    assert_allclose(position_mm(detector, *centre), [0, 0, 100], atol=1e-9)
    assert file["entry/instrument/beam/incident_wavelength"][()] == pytest.approx(1)


@pytest.mark.parametrize("dialect", [V1, V2], ids=lambda each: each.name)
@pytest.mark.parametrize("contents", ["results", "raw"])
def test_the_mask_is_the_detectors_and_the_users(record, rng, dialect, contents):
    words = (1 << rng.integers(0, 32, SHAPE)) * (rng.random(SHAPE) < 0.3)
    by_user = np.zeros(SHAPE, bool)
    by_user[3] = True
    messages = [dialect.start(1, mask=words), dialect.image(np.ones(SHAPE, np.uint16))]
    file = record(messages, chain="flip axis=y", masked=by_user, contents=contents)
    expected = np.where(by_user & (words % 2**31 == 0), words | 256, words)[::-1]
    written = file["entry/instrument/detector/pixel_mask"]
    assert_array_equal(written, expected if contents == "results" else words)
    assert "definition" not in file["entry"]


@pytest.mark.parametrize("compression", ["none", "bslz4"])
def test_without_a_mask_only_pixels_that_never_have_data_are_masked(record, compression):
    frames = np.ones((3, *SHAPE), np.uint16)
    frames[:, 5] = frames[:, 2, 2] = frames[0, :, 9] = frames[1, 8, 8] = 65535
    messages = [native(frame, invalid="ones", detector=GEOMETRY) for frame in frames]
    expected = np.zeros(SHAPE)
    expected[5], expected[2, 2] = 1, 2
    file = record(messages, "--codec", "device", chain="gaussian", compression=compression)
    assert_array_equal(detector_of(file).pixel_mask, expected)


def test_angles_go_by_frame_numbers_and_each_series_has_its_entry(record):
    axes = {"phi": {"start": 10, "increment": 0, "vector": [0, 1, 0]}, "../x": {"start": 1}}
    axes |= {"omega": {"start": -5, "increment": 0.5}, "two_theta": {"start": 90}}
    said = GEOMETRY | {"goniometer": axes, "count_time_s": 0.01, "sample": "lysozyme"}
    frame = np.ones(SHAPE, np.uint8)
    messages = [native(frame, frame=n, series="a", detector=said) for n in (0, 1, 4, 5, 6)]
    messages += [native(frame, frame=0, series="last", detector=said)]
    file = record(messages, chain="sum frames=2", contents="both")

    first, second = nxmx.NXmx(file).entries
    assert angles_of(first) == {"phi": [10], "omega": [-5, -3, -2]}
    assert angles_of(second) == {"phi": [10], "omega": [-5]}
    phi = first.samples[0].depends_on
    assert (list(phi.vector), first.samples[0].name) == ([0, 1, 0], "lysozyme")
    assert phi.depends_on.end[()].magnitude.tolist() == [-4, -2, -1.5]
    assert phi.depends_on.increment_set.magnitude == 1
    detector = detector_of(file, 1)
    assert (detector.count_time.magnitude, detector.saturation_value) == (0.02, 2 * 254)
    assert_allclose(position_mm(detector, 7.25, 4.5), [0, 100, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("flags", "highest"),
    [((), 1000), (("--saturation", 901), 900), (("--output-type", "uint8"), 1000)],
)
def test_a_pixel_that_saturated_once_lies_above_the_range_of_a_sum(record, flags, highest):
    frames = np.full((4, *SHAPE), 7, np.uint16)
    frames[0, 0, 1] = frames[2, 0, 2] = frames[3, 0, 3] = highest + 1
    header = {"detector": GEOMETRY | {"saturation_value": 1000}, "saturated_from": 1001}
    messages = [native(frame, invalid="ones", **header) for frame in frames]
    file = record(messages, *flags, chain="sum frames=3")
    above = file["entry/data/data"][()] > detector_of(file).saturation_value
    assert np.argwhere(above).tolist() == [[0, 0, 1], [0, 0, 2], [1, 0, 3]]


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(("chain", "lowest"), [("jungfrau kev=12.4", 0), ("jungfrau", None)])
def test_the_trusted_range_has_all_values_and_no_marker(record, tmp_path, chain, lowest, dtype):
    flags = ["--output-type", dtype]
    for name, levels in ("pedestal", [3000, 14500, 15000]), ("gain", [41, -1.4, -0.11]):
        np.save(tmp_path / f"{name}.npy", np.multiply.outer(levels, np.ones(SHAPE)))
        flags += [f"--jungfrau-{name}", tmp_path / f"{name}.npy"]
    raw = np.full(SHAPE, 3000, np.uint16)
    raw[0, :3] = 3000 - 2 * 41, 0xC000 + 4000, 0xFFFF  # -2 keV, 100,000 keV, and a lost packet
    file = record([native(raw, detector=GEOMETRY)], *flags, chain=chain, compression="bslz4")
    detector = detector_of(file)
    assert detector.underload_value == lowest
    assert file["entry/data/data"][0].max() < (detector.saturation_value or np.inf)


def test_a_description_that_makes_no_sense_costs_no_frame(record):
    odd = [{}, {"goniometer": [1], "distance_m": "far"}, GEOMETRY | {"pixel_size_x_m": 0}]
    odd += [{"saturation_value": 1e300, "description": "a\0b", "goniometer": {"omega": 3}}]
    file = record([native(np.ones(SHAPE, np.int16), detector=said) for said in odd])
    assert [len(entry["data/data"]) for entry in file.values()] == [1] * len(odd)
    assert nxmx.NXmx(file).entries == []
