"""`jungfrau` against aare and NumPy, PSI's files, and pedestals from the stream."""

import io
import zipfile

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from e2e.calibrating import calibrate, ctl
from e2e.dialects import sls
from e2e.test_replay import process
from fluorod import ControlError
from reference import Calibration, Chain

pytestmark = [pytest.mark.gpu, pytest.mark.arithmetic]

SHAPE, MODULE = (35, 70), (512, 1024)
PEDESTALS, GAINS = (3000, 14500, 15000, 2000), (41, -1.4, -0.11, 100)
CHAINS = ["jungfrau drift=off", "jungfrau drift=off | defect | median | recursive weight=0.5"]


def layers(rng, levels, shape=SHAPE):
    spread = rng.random((len(levels), *shape), np.float32) * 0.1 + 0.95
    return np.float32(levels)[:, None, None] * spread


def references(rng, shape=SHAPE):
    pedestals, gains = (layers(rng, levels[:3], shape) for levels in (PEDESTALS, GAINS))
    calibration = Calibration(others={"jungfrau-pedestal": pedestals, "jungfrau-gain": gains})
    return calibration, pedestals, gains


def words(codes, gain):
    return (np.take([0, 1, 3], gain) << 14 | np.round(codes).astype(int)).astype(np.uint16)


@pytest.mark.parametrize("text", CHAINS)
def test_every_word(rig, rng, text):
    calibration, *_ = references(rng, (256, 256))
    frames = [rng.permutation(65536).astype(np.uint16).reshape(256, 256) for _ in range(2)]
    rig.configure(text, calibration)
    chain = Chain(text, calibration)
    for raw, result in zip(frames, rig.process(frames), strict=True):
        assert_allclose(result.pixels, chain(raw).exact, rtol=1e-6, atol=0.02 * ("|" in text))
        assert result.header["invalid"] == -1
        assert np.count_nonzero(result.pixels == -1) == 2**14 + 2


def test_whole_photons_in_16_bits_and_saturation(connect):
    rig = connect("--output-type", "uint16", chain="jungfrau kev=2 | regulate")
    for name, levels in ("pedestal", [100, 9000, 8000]), ("gain", [8, -1, -0.125]):
        rig.control.load(f"jungfrau-{name}", np.multiply.outer(levels, np.ones((1, 9))))
    raw = words([[0, 107, 108, 124, 8001, 7000, 0, 0x3FFF, 0]], [0, 0, 0, 0, 1, 2, 2, 2, 1])
    result = rig.through(raw)
    assert result.pixels.tolist() == [[0, 0, 1, 2, 500, 4000, 32000, 65535, 65535]]
    assert result.header["stats"]["saturated"] == pytest.approx(1 / 7)


@pytest.mark.parametrize("name", ["two-modules", "packets-lost", "256-rows"])
def test_real_streams_agree_with_aare(rig, rng, data, name):
    import aare

    with zipfile.ZipFile(data / f"slsreceiver-streams/jungfrau-{name}.zip") as archive:
        tiles = [
            [
                np.frombuffer(archive.read(entry), "<u2")
                for entry in archive.namelist()
                if entry.endswith(f"/0{frame}.1")
            ]
            for frame in (0, 3 if name == "packets-lost" else 1)
        ]
    raw = np.array(tiles).reshape(2, -1, 1024)
    calibration, pedestals, gains = references(rng, raw.shape[1:])
    rig.configure("jungfrau", calibration)
    expected = aare.apply_calibration(raw, pd=np.float64(pedestals), cal=np.float64(gains))
    results = [result.pixels for result in rig.process(list(raw))]
    assert_allclose(results, np.where(raw == 0xFFFF, -1, expected), rtol=1e-6)
    assert (raw == 0xFFFF).any() == (name != "two-modules")


def exported(rig, name):
    rig.control.save_set("seen", force=True)
    saved = np.load(io.BytesIO(rig.control.export_set("seen")))[name]
    return saved.reshape(3, -1, saved.shape[1])


def test_bare_files_of_several_modules(connect, rng, tmp_path):
    import aare

    paths = [tmp_path / f"gainMaps_M{number}.bin" for number in range(2)]
    for path in paths:
        layers(rng, GAINS, MODULE).astype("<f8").tofile(path)
    rig = connect("--jungfrau-gain", paths[0], "--jungfrau-gain", paths[1])
    modules = [aare.load_calibration(path) for path in paths]
    assert_array_equal(exported(rig, "jungfrau-gain"), np.concatenate(modules, axis=1))

    ctl(rig.daemon, "load", "jungfrau-gain", f"{paths[0]},channel=hg0")
    assert_array_equal(exported(rig, "jungfrau-gain"), aare.load_calibration(paths[0], hg0=True))
    assert "swapped" in ctl(rig.daemon, "load", "jungfrau-pedestal", paths[0], exit_status=1)
    paths[1].write_bytes(paths[1].read_bytes()[:-8])
    assert "truncated" in ctl(rig.daemon, "load", "jungfrau-gain", paths[1], exit_status=1)


def test_six_bare_images_of_float32_and_gains_without_their_sign(rig, rng, tmp_path):
    for name, levels in ("jungfrau-gain", GAINS), ("jungfrau-pedestal", PEDESTALS):
        images = np.float32(layers(rng, [*levels[:3], *levels[:3]], MODULE))
        images.tofile(tmp_path / "six.bin")
        ctl(rig.daemon, "load", name, tmp_path / "six.bin")
    assert_array_equal(exported(rig, "jungfrau-pedestal"), images[:3])

    np.save(tmp_path / "abs.npy", abs(layers(rng, GAINS[:3], MODULE)))
    refusal = ctl(rig.daemon, "load", "jungfrau-gain", tmp_path / "abs.npy", exit_status=1)
    assert "most gains of G1 have the sign of G0's" in refusal


def test_hdf5_files_with_a_mask_and_two_columns_of_modules(rig, rng, tmp_path):
    pedestals, mask = layers(rng, PEDESTALS, (4 * 5, 8)), np.zeros((4 * 5, 8), np.int64)
    mask[12, 3] = 1 << 20
    with h5py.File(tmp_path / "pedestal.h5", "w") as file:
        file.update(gains=pedestals, gainsRMS=pedestals / 99, pixel_mask=mask)
    np.save(tmp_path / "gains.npy", gains := layers(rng, GAINS[:3], (10, 16)))
    ctl(rig.daemon, "load", "jungfrau-pedestal", f"{tmp_path}/pedestal.h5,size=16x10")
    ctl(rig.daemon, "load", "jungfrau-gain", tmp_path / "gains.npy")
    rig.control.chain("jungfrau")
    expected = (9000 - np.hstack(np.split(pedestals[1], 2))) / gains[1]
    expected[2, 11] = 0
    assert_array_equal(rig.through(words(np.full((10, 16), 9000), 1)).pixels, expected)

    np.save(tmp_path / "one.npy", gains[0])
    refusal = ctl(rig.daemon, "load", "jungfrau-gain", tmp_path / "one.npy", exit_status=1)
    assert "expected G0, G1 and G2" in refusal


def test_pedestals_follow_unlit_frames_in_their_own_gain(rig, rng):
    calibration, pedestals, gains = references(rng)
    rig.configure("jungfrau", calibration)
    chain = Chain("jungfrau", calibration)
    for number in range(40):
        gain = np.where(rng.random(SHAPE) < 0.03, (number + 1) % 3, number % 3)
        raw = words(gain.choose(pedestals) + rng.normal(300, 3, SHAPE), gain)
        raw[number % 35] = 0xFFFF
        beam = number % 5 == 0
        result = rig.through(raw, beam=beam, series=str(number // 10))
        in_counts = (result.pixels - chain(raw, beam).exact) * gain.choose(gains)
        assert abs(in_counts).max() < 0.01
    assert (chain(raw).exact * gain.choose(gains)).mean() < 285

    fresh = Chain("jungfrau", calibration)(raw).exact
    rig.control.cue("jungfrau")
    assert_allclose(rig.through(raw, beam=False).pixels, fresh, rtol=1e-6)
    rig.control.load("jungfrau-pedestal", pedestals + 1)
    rig.control.load("jungfrau-pedestal", pedestals + 2)
    expected = np.where(raw == 0xFFFF, -1, fresh - 2 / gain.choose(gains))
    assert_allclose(rig.through(raw, beam=True).pixels, expected, rtol=1e-5)


def test_a_frame_that_only_looks_unlit_keeps_its_photons_out(rig, rng):
    calibration, pedestals, gains = references(rng)
    rig.configure("jungfrau", calibration)
    lit, dim = (words(pedestals[0] + counts, 0) for counts in (12000, 32))
    dim[3, 3] += 500
    first, second, third = (rig.through(raw) for raw in (lit, dim, dim))
    assert [each.header["stats"]["beam"] for each in (first, second, third)] == [True, False, False]
    expected = (dim - pedestals[0]) * np.where(dim - pedestals[0] < 99, 127 / 128, 1)
    assert_allclose(third.pixels * gains[0], expected, atol=1e-3)


def test_it_needs_the_raw_words_and_both_references(rig, rng):
    with pytest.raises(ControlError, match="before offset: it needs the detector's raw words"):
        rig.control.chain("offset | jungfrau")
    raw = words(np.full(SHAPE, 5), 1)
    rig.through(raw)
    rig.control.chain("tap | jungfrau")
    result = rig.through(raw)
    assert (result.pixels == raw).all()
    assert not result.header["calibrated"]
    before = rig.daemon.counts()["rejected"]
    rig.sender.send(raw.astype(np.float32))
    assert (
        "expected the detector's raw" in rig.daemon.await_counts(rejected=before + 1)["last_error"]
    )


def forced(rng, pedestals, gains):
    """A frame in each of these gains, with noise."""
    return np.array([words(pedestals[each] + rng.normal(0, 3, SHAPE), each) for each in gains])


def test_pedestals_from_one_run_agree_with_aare(rig, rng):
    import aare

    raw = forced(rng, references(rng)[1], [0, 0, 1] * 4 + [0, 0, 2] * 3)
    rig.control.chain("jungfrau")
    report = calibrate(rig, "jungfrau-pedestal", list(raw))
    assert [each["frames"] for each in report["gains"]] == [14, 4, 3]
    assert_allclose(exported(rig, "jungfrau-pedestal"), aare.calculate_pedestal(raw), rtol=1e-7)


def test_pedestals_gain_by_gain_take_only_samples_in_that_gain(rig, rng):
    _, pedestals, gains = references(rng)
    rig.configure("jungfrau", Calibration(others={"jungfrau-gain": gains}))
    runs = [forced(rng, pedestals, [gain] * 4) for gain in range(3)]
    expected = np.array([(raw & 0x3FFF).mean(0) for raw in runs])
    runs[0][0, 1, 1], runs[0][0, 2] = 0x4000 | 99, 0xFFFF  # a cosmic ray, and a lost packet
    for lost in np.s_[1, 1], np.s_[2]:
        expected[0][lost] = runs[0][1:].mean(0)[lost]
    runs[2][:, 5, 5], expected[2, 5, 5] = 3000, np.nan  # it fails to switch

    assert "not all three" in calibrate(rig, "jungfrau-pedestal", list(runs[0]))["warnings"][0]
    assert (rig.through(runs[1][0]).pixels == -1).all()
    for raw in runs[1:]:
        report = calibrate(rig, "jungfrau-pedestal", list(raw))
    assert [each["lacking"] for each in report["gains"]] == [0, 0, 1]
    assert_allclose(exported(rig, "jungfrau-pedestal"), expected, rtol=1e-7)
    converted = (runs[1][0] - 0x4000 - expected[1]) / gains[1] * np.isfinite(expected[2])
    assert_allclose(rig.through(runs[1][0]).pixels, converted, atol=1e-3)

    lit = [words(np.full(SHAPE, 5000), rng.integers(0, 3, SHAPE)) for _ in range(4)]
    with pytest.raises(ControlError, match="is the beam on"):
        calibrate(rig, "jungfrau-pedestal", lit)


@pytest.mark.parametrize("chain", [None, "gain"])
def test_raw_words_through_offset_or_gain_are_rejected_with_advice(foreign, rng, chain):
    rig, raw = foreign(chain=chain), words(np.full(SHAPE, 9000), 1)
    assert "Start the chain with jungfrau" in rig.rejection_of(sls(raw, detType=3))[1]
    assert (rig.through(sls(raw, 1, detType=1)).pixels == raw).all()
    assert "Start the chain with jungfrau" in rig.rejection_of(sls(raw, 2, detType=3))[1]
    rig.control.chain("jungfrau | offset")
    assert "gain_bits" not in rig.through(sls(raw, 3, detType=3)).header


def test_arithmetic_on_raw_words_is_not_called_calibrated(rig, rng):
    raw = words(np.full((8, 16), 9000), 1)
    rig.control.load("jungfrau-pedestal", layers(rng, PEDESTALS[:3], raw.shape))
    rig.control.load("jungfrau-gain", layers(rng, GAINS[:3], raw.shape))
    computing = "sum frames=1", "gaps chip=4 module_gap=1,2 whole=off", "bin", "flip | median"
    for chain in *computing, "", "flip", "tap name=raw | jungfrau | median":
        rig.control.chain(chain)
        assert rig.through(raw, gain_bits=True).header["calibrated"] == (chain not in computing)
        assert rig.through(raw).header["calibrated"]


def test_a_recording_says_that_its_raw_frames_have_gain_bits(connect, rng, tmp_path):
    rig = connect("--record-dir", tmp_path)
    rig.configure("jungfrau kev=9", references(rng)[0])
    rig.control.record_start("run.h5", "raw")
    frames = forced(rng, [3900, 9000], [0, 1, 0])
    results = [rig.through(raw, gain_bits=True, beam=False).pixels.copy() for raw in frames]
    rig.control.record_stop()
    assert process(tmp_path / "run.h5", tmp_path / "a.npy", "--as-recorded").returncode == 0
    assert_array_equal(np.load(tmp_path / "a.npy"), results)
    assert "Start the chain with" in process(tmp_path / "run.h5", tmp_path / "b.npy").stderr
