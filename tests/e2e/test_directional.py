"""`defect method=directional`: against its reference, and on wires that cross defects."""

import re

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from e2e.compare import check_chain
from e2e.imaging import check_against_serial_cpu
from e2e.rig import detector, noise
from reference import Calibration

pytestmark = [pytest.mark.gpu, pytest.mark.arithmetic]

DIRECTIONAL = "defect method=directional"
CHAINS = [DIRECTIONAL, f"offset | gain | {DIRECTIONAL} fill=-3 | median"]


def wires(shape, degrees):
    """The share of the beam that parallel wires take, which are 2 pixels wide and 23.3 apart."""
    y, x = np.indices(shape)
    across = y * np.cos(np.radians(degrees)) - x * np.sin(np.radians(degrees))
    return 0.25 * np.exp(-0.5 * ((across % 23.3 - 11.65) / 0.85) ** 2)


def depth_kept(result, background, wire, defects):
    """On the repaired pixels at the wire's very middle."""
    middle = defects & (wire > 0.9 * wire.max())
    return np.mean((1 - result / background)[middle]) / np.mean(wire[middle])


@pytest.mark.parametrize("text", CHAINS)
def test_against_the_reference(connect, rng, text):
    rig = connect("--output-type", "float32", "--invalid", 7)
    for shape in (1, 1), (1, 9), (37, 45):
        calibration = detector(rng, shape, 0.005)
        calibration.defects[:20, 8:10] = calibration.defects[30:33, 25:] = True
        frames = [noise(rng, shape), noise(rng, shape, "float32")]
        frames[0][10:14, 10:12], frames[1][5:7, 7:8] = 7, np.nan
        check_chain(rig, text, frames, calibration, invalid=7)


def test_every_way_of_running_gives_the_same_bits(connect, rng):
    check_against_serial_cpu(connect, rng, CHAINS)


@pytest.mark.parametrize("rows", [False, True])
@pytest.mark.parametrize(("quanta", "least"), [(1e6, 0.88), (100, 0.85)])
def test_a_wire_keeps_its_depth_across_two_dead_lines(rig, rng, rows, quanta, least):
    turn = np.transpose if rows else np.asarray
    defects = np.zeros((400, 330), bool)
    defects[20:-20, 20:-20] = np.arange(290) % 29 < 2
    angles = [-78, -60, -45, -20, 0, 7, 33, 52, 70]
    shares = [wires(defects.shape, degrees) for degrees in angles]
    frames = [turn(rng.poisson(quanta * (1 - each)) * ~defects).astype(np.int32) for each in shares]

    def depths(text):
        rig.configure(text, Calibration(defects=turn(defects)))
        pairs = zip(rig.process(frames), shares, strict=True)
        return [depth_kept(turn(each.pixels), quanta, wire, defects) for each, wire in pairs]

    assert least < min(kept := depths(DIRECTIONAL)) < max(kept) < 1.08
    assert max(depths("defect")) < 0.75


def test_a_wire_no_deeper_than_the_noise_keeps_its_depth(rig, rng):
    defects = np.zeros((400, 330), bool)
    defects[20:-20, 20:-20] = np.arange(290) % 29 < 2
    shares = [wires(defects.shape, degrees) for degrees in (-70, -60, -45, 0, 52, 70)] * 2
    rig.configure(DIRECTIONAL, Calibration(defects=defects))
    results = rig.process([rng.poisson(20 * (1 - each)).astype(np.int32) for each in shares])
    pairs = zip(results, shares, strict=True)
    assert np.mean([depth_kept(each.pixels, 20, wire, defects) for each, wire in pairs]) > 0.85


@pytest.mark.parametrize("degrees", [0, 15, 40, 65])
def test_soft_and_hard_edges_get_no_specks(rig, degrees):
    y, x = np.indices((300, 300))
    across = y * np.cos(np.radians(degrees)) - x * np.sin(np.radians(degrees))
    defects = (x % 29 < 2) & (x > 20)
    rig.configure(DIRECTIONAL, Calibration(defects=defects))
    for hardness, most in (1, 10), (2, 10), (8, 150):
        truth = 1000 + 900 * np.tanh(hardness * np.sin(across / 9)).astype(np.float32)
        assert abs(rig.through(truth * ~defects).pixels - truth)[20:-20].max() < most


def test_ribs_that_cross_an_edge_beside_a_dead_column_get_no_streak(rig):
    y, x = np.indices((200, 120))
    truth = (1000 + 500 * np.tanh((x - 56 - y % 40 / 20) / 2)) * (1 + 0.15 * np.sin(y / 2 + x / 9))
    rig.configure(DIRECTIONAL, Calibration(defects=x == 60))
    result = rig.through(np.float32(truth * (x != 60))).pixels
    assert abs(result / truth - 1)[20:-20].max() < 0.06


def test_the_worst_real_map_on_real_anatomy(rig, rng, data):
    text = (data / "perkinelmer-defect-maps/PerkinElmerFull/BadPixelMap_t2.bpm.xml").read_text()
    defects = np.zeros((2000, 2000), bool)
    defects[tuple(np.array(re.findall(rf'\b{axis}="(\d+)"', text), int) for axis in "YX")] = True
    assert defects.sum() == 15879
    knee = tifffile.imread(data / "autoscoper-knee/L_Hop_Cam1_001_UND.0138.tif")[560:1208, 230:1094]
    knee = ndimage.gaussian_filter(knee / knee.mean() * 400, 1.5)
    background = np.pad(knee, [(0, 2000 - side) for side in knee.shape], "symmetric")
    wire = wires(defects.shape, 35)
    truth = background * (1 - wire)
    raw = rng.poisson(truth).astype(np.uint16)

    rig.configure(f"{DIRECTIONAL} fill=-1", Calibration(defects=defects))
    result = rig.through(raw * ~defects).pixels
    assert (result == raw)[~defects].all()
    repaired = defects & (result != -1)
    assert depth_kept(result, background, wire, repaired) > 0.85
    rig.control.set({"defect.method": "mean"})
    plain = rig.through(raw * ~defects).pixels
    assert np.std((result - truth)[repaired]) < np.std((plain - truth)[repaired])
