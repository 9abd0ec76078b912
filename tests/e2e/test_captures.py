"""Bytes that real detectors and the bitshuffle library wrote."""

import hashlib

import numpy as np
import pytest

from bench import eiger
from e2e.dialects import V1, V2
from e2e.rig import meanwhile, python
from fluorod import End
from harness.daemon import PATIENCE_S

pytestmark = pytest.mark.gpu

EIGER2_16M_V2 = "cf12323dbcdb88976a6e32f27a352d8a55b8561fc43409d87dab725dc98c0387"
EIGER2_16M_V1 = "14a1f573dc4f84c94011dec7c3d3ca6672dab2834b4b8ff9600672540c27ea86"


def digest(result):
    return hashlib.sha256(result.pixels).hexdigest()


def eiger_4m(data):
    """The recording lacks the flat field and the mask, which are zeros here."""

    def part(number):
        path = data / "eiger4m-stream-v1" / f"streamfile_{number}"
        return bytes(2070 * 2167 * 4) if number in (4, 6) else path.read_bytes()

    spans = (1, 10), (10, 14), (14, 18), (18, 22), (22, 23)
    return [list(map(part, range(*span))) for span in spans]


def test_a_series_of_an_eiger_4m(foreign, data):
    rig = foreign()
    rig.send(*eiger_4m(data))
    results = list(rig.series(PATIENCE_S))
    assert tuple(map(digest, results)) == eiger.DIGESTS
    assert [(each.header["series"], each.header["frame"]) for each in results] == [
        ("6", number) for number in range(3)
    ]
    assert results[0].pixels.shape == (2167, 2070)
    assert results[0].header["time_ns"] == 143051295370
    assert "ended after 3 of 10 frames" in rig.control.status()["last_error"]


def test_it_gives_the_same_bits_from_a_recording(foreign, data, tmp_path):
    pytest.importorskip("hdf5plugin")
    rig = foreign("--record-dir", tmp_path, chain="defect | recursive weight=0.5")
    rig.control.record_start("eiger", "raw", compression="bslz4")
    rig.send(*eiger_4m(data))
    first = list(map(digest, rig.series(PATIENCE_S)))
    assert rig.control.record_stop()["frames"] == 3

    where = rig.daemon.inputs[0]
    with meanwhile(python, "-m", "fluorod", "send", tmp_path / "eiger.h5", "--input", where):
        assert list(map(digest, rig.series(PATIENCE_S))) == first


def test_its_gaps_stay_marked_through_the_default_chain(foreign, data):
    result = foreign(chain=None).through(*eiger_4m(data)[:2])
    stats = result.header["stats"]
    gaps = result.pixels == result.header["invalid"]
    assert (result.header["invalid"], gaps.sum()) == (-1, 251297)
    assert (result.pixels[~gaps].sum(), result.pixels.max()) == (4609824, 12322)
    assert (stats["count"], stats["max"], stats["saturated"]) == (2070 * 2167 - 251297, 12322, 0)


def test_an_eiger2_16m_in_both_streams(foreign, data):
    rig, folder = foreign(), data / "eiger2-16m-stream-v2"
    start, image, end = ([(folder / f"{n}.cbor").read_bytes()] for n in ("start", "image", "end"))
    result = rig.through(start, image)
    assert (digest(result), result.pixels.shape) == (EIGER2_16M_V2, (4362, 4148))
    assert (result.header["series"], result.header["meta"]["channel"]) == ("15614", "threshold_1")
    assert result.header["time_ns"] // 10**9 == 1696348069
    assert isinstance(rig.through(end), End)

    message = V1.image(result.pixels, data=(folder / "frame_sample").read_bytes())
    assert digest(rig.through(message)) == EIGER2_16M_V1


def test_the_arrays_by_which_bitshuffle_keeps_its_format(foreign, data):
    """Only Stream V2 can state their odd element sizes."""
    h5py = pytest.importorskip("h5py")
    rig, decoded = foreign("--output-type", "uint8"), 0
    for path in sorted((data / "bitshuffle-regression").glob("*.h5")):
        with h5py.File(path) as file:
            for name, original in file["original"].items():
                plain = np.frombuffer(original[...].tobytes(), np.uint8)
                _, chunk = file["compressed"][name].id.read_direct_chunk((0,))
                packed = V2.tag(56500, ["bslz4", original.dtype.itemsize, chunk])
                shape = [original.dtype.itemsize, original.size]
                image = V2.tag(40, [shape, V2.tag(64, packed)])
                result = rig.through(V2.message(type="image", data={"t": image}))
                assert result.pixels.tobytes() == plain.tobytes(), name
                decoded += 1
    assert decoded == 42
