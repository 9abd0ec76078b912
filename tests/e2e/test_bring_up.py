"""Whole detectors, real and simulated. With -s, it prints the figures of docs/quality.md."""

from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from e2e.calibrating import await_calibrating, calibrate, ctl
from e2e.compare import assert_agrees
from e2e.rig import detector, meanwhile, noise, run
from fluorod import ControlError
from harness.daemon import PATIENCE_S
from reference import Calibration, Chain

pytestmark = [pytest.mark.gpu, pytest.mark.arithmetic]

CLEAN = "offset | gain | defect"


def test_diad_k11_calibrates_itself(rig, data):
    h5py = pytest.importorskip("h5py")
    with h5py.File(data / "diad-k11/k11-18014/k11-18014-imaging.h5") as file:
        frames = file["entry/detector/detector"][:]
    flats, darks, projections = frames[:50], frames[50:100], frames[100:3101]
    text = "offset | gain scale=1"
    rig.configure(text)
    calibrate(rig, "flat", flats)
    calibrate(rig, "dark", darks)

    results = np.array([result.pixels for result in rig.process(projections)])
    expected = (projections - darks.mean(0)) / (flats.mean(0) - darks.mean(0))
    print(f"\ndiad-k11: at most {np.abs(results - expected).max():.2g} from NumPy")
    assert np.abs(results - expected).max() < 3e-7
    published = (0.364213, 1.318095, 0.851549)
    assert (results.min(), results.max(), results.mean()) == pytest.approx(published, abs=1e-6)

    report, sigma = rig.control.find_defects(), darks.std(0)
    assert (report["defects"], report["classes"]["noisy"]) == (2, 2)
    assert_array_equal(report["map"] != 0, sigma > 6 * np.median(sigma))

    for reference, block in (("dark", frames[3151:]), ("flat", frames[3101:3151])):
        assert "warnings" not in calibrate(rig, reference, block)
    for reference, block in (("dark", projections[:50]), ("flat", frames[3151:])):
        with pytest.raises(ControlError, match=f"{reference} is (un)?lit"):
            calibrate(rig, reference, block)


@pytest.mark.parametrize(
    ("name", "count", "method"),
    [
        ("Full/*t1", 9451, "mean"),
        ("Full/*t2", 15879, "mean"),
        ("Full/*t2", 15879, "median"),
        ("Cropped/*t1", 8537, "mean"),
    ],
)
def test_the_perkinelmer_maps(rig, rng, data, name, count, method):
    (path,) = data.glob(f"perkinelmer-defect-maps/PerkinElmer{name}.bpm.xml")
    root = ElementTree.parse(path).getroot()

    def number(element, key):
        return int(element.get(key) or element.findtext(key))

    defects = np.zeros((number(root, "SizeY"), number(root, "SizeX")), bool)
    for pixel in root.iter("BadPixel"):
        defects[number(pixel, "Y"), number(pixel, "X")] = True
    assert np.count_nonzero(defects) == count

    calibration, pixels = detector(rng, defects.shape, 0), noise(rng, defects.shape)
    rig.configure("", calibration)
    ctl(rig.daemon, "load", "defects", path)
    calibration.defects = defects
    text = f"{CLEAN} method={method}"
    rig.control.chain(text)
    assert_agrees(rig.through(pixels), Chain(text, calibration, "float32")(pixels))


def test_the_eiger_mask(connect, rng, data):
    path = data / "eiger-mask/chess-eiger-stream-v2.npz"
    rig, mask = connect(chain="defect fill=3 | regulate"), ~np.load(path)["panel_buffer"]
    assert "invert" in ctl(rig.daemon, "load", "mask", path, exit_status=1)
    assert "1285192 pixels" in ctl(rig.daemon, "load", "mask", f"{path},invert").replace(",", "")

    defects = np.zeros_like(mask)
    defects[::300] = defects[:, 1027] = True  # across the gaps, and along one
    rig.control.load("defects", defects)
    pixels = np.where(mask, 65000, rng.integers(0, 1000, mask.shape, np.uint16))
    result = rig.through(pixels)
    expected = Chain("defect fill=3", Calibration(defects=defects, mask=mask), "float32")(pixels)
    assert_array_equal(result.pixels, expected.pixels)
    stats = result.header["stats"]
    assert (stats["count"], stats["max"]) == (np.count_nonzero(~mask & ~defects), 999)


def simulate(rig, frames, *flags):
    """Returns the results."""
    aim = ("--input", rig.daemon.inputs[0], "--control", rig.control.address, "--rate", 0)
    with meanwhile(run, "fluorod-sim", *aim, "--frames", frames, *flags) as sending:
        results = np.array([result.pixels for result in rig.receiver.series(PATIENCE_S)])
    assert sending.result().returncode == 0, sending.result().stderr
    return results


def take(rig, reference, frames, *flags, **options):
    with meanwhile(lambda: rig.control.calibrate(reference, frames, **options)) as request:
        await_calibrating(rig.control)
        simulate(rig, frames, "--scene", reference, *flags)
    return request.result()


def test_the_simulators_defects_and_noise_are_found(rig, tmp_path):
    tifffile = pytest.importorskip("tifffile")
    panel = ["--size", "512x384", "--half-columns", 3, "--cluster", 3000]
    panel += [word for kind in ("dead", "over", "under", "noisy") for word in (f"--{kind}", 300)]
    assert run("fluorod-sim", *panel, "--write-references", tmp_path).returncode == 0
    planted = tifffile.imread(tmp_path / "defect-classes.tif")
    take(rig, "dark", 32, *panel)
    model = take(rig, "flat", 32, *panel, "--seed", 2)["calibration"]["noise_model"]
    found = rig.control.find_defects()["map"]

    missed, false = (found == 0)[planted != 0], (found != 0)[planted == 0]
    print(f"\ndefects: {missed.sum()} of {missed.size} missed, {false.sum()} of {false.size} false")
    print(f"noise model: {model}")
    assert false.mean() < 1e-4
    for kind, expected in enumerate([1, 2, 3, 4, 1, 1], 1):
        assert (found[planted == kind] == expected).mean() >= 0.99
    # The scintillator leaves 0.168 of a pixel's quantum variance.
    assert model == pytest.approx({"gain": 32 * 0.168, "read_noise": 6}, 0.05)


def test_several_flats_straighten_a_bent_panel(rig):
    panel = ("--size", "64x48", "--no-defects", "--nonlinearity", 0.1)

    def pattern(dose):
        """What the means of two halves of a run have in common: not their noise."""
        results = simulate(rig, 400, *panel, "--scene", "flat", "--dose", dose, "--seed", dose)
        return np.cov(results.reshape(2, 200, -1).mean(axis=1))[0, 1] ** 0.5

    rig.configure(CLEAN)
    take(rig, "dark", 64, *panel)
    take(rig, "flat", 1024, *panel, "--dose", 900, "--seed", 900)
    one = {dose: pattern(dose) for dose in (150, 450, 1250)}
    for dose in (100, 300, 600, 1400):
        take(rig, "flat", 1024, *panel, "--dose", dose, "--seed", dose, add=True)
    several = {dose: pattern(dose) for dose in one}
    print("\npattern:", *(f"dose {d}: {one[d]:.0f} -> {several[d]:.1f};" for d in one))
    assert all(several[dose] < one[dose] / 5 for dose in one)


def test_lag_takes_the_ghost_from_the_first_dark_frame(rig):
    panel = ("--size", "64x48", "--lag", "0.7,0.02", "--lag", "0.1,0.002")

    def ghost(text):
        rig.control.chain(text)
        results = simulate(rig, 62, *panel, "--scene", "flat", "--beam-off-after", 59)
        return results[60].mean(), results[60].std()

    take(rig, "dark", 64, *panel, "--seed", 2)
    take(rig, "flat", 64, *panel, "--seed", 3)
    rig.control.find_defects()
    with meanwhile(lambda: rig.control.calibrate("lag", timeout=10 * PATIENCE_S)) as request:
        await_calibrating(rig.control)
        simulate(rig, 160, *panel, "--scene", "flat", "--beam-off-after", 59, "--seed", 4)
    terms = [*request.result()["a"], *request.result()["b"]]
    print("\nlag:", *(f"{each:.4g}" for each in terms))
    assert terms == pytest.approx([0.7, 0.1, 0.02, 0.002], rel=0.05)
    before, after = ghost(CLEAN), ghost("offset | lag | gain | defect")
    print("\nghost: {:.1f} +- {:.1f} -> {:.2f} +- {:.1f}".format(*before, *after))
    assert np.hypot(*after) < np.hypot(*before) / 10
