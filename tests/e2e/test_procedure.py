"""A day's work at a C-arm, with the programs as a user has them."""

import subprocess

import numpy as np
import pydicom
import pytest
from numpy.testing import assert_array_equal

from e2e.calibrating import await_calibrating, ctl, launch_ctl
from e2e.rig import meanwhile, python, run
from fluorod import Receiver
from handoff.test_store import storescp
from harness.daemon import PATIENCE_S

PANEL = "--size 192x144 --sensitivity 2 --dose 20000 --motion 0 --rate 0"
MODES = {"fluoro": "fluoro,bin=2,dose=5000", "dsa": "dsa"}
ROAD_MAP = "offset | gain | defect | log | roadmap | window low=-0.6 high=0.6 invert=on"
PULSED, RUN, INJECTED = 12, 36, 26


def expose(daemon, options):
    """Returns the results of one series of the simulator, which checks that none was lost."""
    where = "--input", daemon.inputs[0], "--control", daemon.control.address
    words = f"{PANEL} --timeout {PATIENCE_S} {options}".split()
    with Receiver(daemon.outputs) as receiver, meanwhile(run, "fluorod-sim", *where, *words) as sim:
        results = list(receiver.series(PATIENCE_S))
    assert "took them all" in sim.result().stdout, sim.result().stderr
    return results


def calibrate(daemon, name):
    ctl(daemon, "unload", "all")
    for reference in ("dark", "flat"):
        with launch_ctl(
            daemon, "calibrate", reference, "--frames", 16, stdout=subprocess.DEVNULL
        ) as process:
            await_calibrating(daemon.control)
            expose(daemon, f"--mode {MODES[name]} --scene {reference} --frames 16")
        assert process.returncode == 0
    ctl(daemon, "calibrate", "defects")
    ctl(daemon, "chain", name)
    ctl(daemon, "sets", "save", name, "--chain")


def shares(result):
    """Of the pixels that are much darker, and much brighter, than no change."""
    return np.mean(result.pixels < 26000), np.mean(result.pixels > 40000)


@pytest.mark.gpu
def test_a_whole_procedure(start, tmp_path):
    daemon = start("--record-dir", tmp_path, "--record-last", "64M", chain="offset")
    for name in MODES:
        calibrate(daemon, name)
    ctl(daemon, "unload", "all")

    # Pulsed fluoroscopy, and a DSA run from the very next frame.
    turns = f"--mode {MODES['fluoro']},pulse-every=2,frames={PULSED} --mode dsa,frames={RUN}"
    results = expose(daemon, f"{turns} --frames {PULSED + RUN} --inject {INJECTED} --wire-depth 0")
    fluoro, dsa = results[:PULSED], results[PULSED:]
    assert [
        (each.header["set"], each.pixels.shape, each.header["calibrated"]) for each in results
    ] == ([("fluoro", (72, 96), True)] * PULSED + [("dsa", (144, 192), True)] * RUN)
    assert [each.header["stats"]["held"] for each in fluoro] == [False, True] * (PULSED // 2)
    assert np.corrcoef(fluoro[-1].pixels.ravel(), fluoro[-2].pixels.ravel())[0, 1] > 0.99
    assert [each.header["stats"]["mask_frames"] for each in dsa[:9]] == [*range(1, 9), 8]
    assert shares(results[INJECTED - 1]) == (0, 0)
    assert shares(results[INJECTED + 15])[0] > 0.003
    ctl(daemon, "record", "last", RUN, "run")

    # The road map is made in the mode of fluoroscopy, and guides a wire.
    ctl(daemon, "sets", "use", "fluoro")
    ctl(daemon, "chain", ROAD_MAP)
    ctl(daemon, "sets", "save", "fluoro", "--chain", "--force")
    expose(daemon, f"--mode {MODES['fluoro']} --frames 24 --inject 2 --wire-depth 0")
    ctl(daemon, "image", "save", "roadmap", tmp_path / "map.tif")

    def guide():
        ctl(daemon, "set", "--mode", "fluoro", "roadmap.phase=guide")
        return expose(daemon, f"--mode {MODES['fluoro']} --frames 3 --inject 1000 --wire-width 4")

    guided = guide()
    wire, vessels = shares(guided[-1])
    assert min(wire, vessels) > 0.002
    assert daemon.counts()["rejected"] == 0

    daemon.stop()
    daemon.start()
    assert guide()[-1].header["stats"]["map_frames"] == 0
    ctl(daemon, "image", "load", "roadmap", tmp_path / "map.tif")
    assert_array_equal(*([each.pixels for each in series] for series in (guide(), guided)))
    assert daemon.counts()["rejected"] == 0

    exported = tmp_path / "run.dcm"
    python(
        "-m",
        "fluorod",
        "convert",
        tmp_path / "run.h5",
        exported,
        "--pixel-mm",
        0.2,
        "--patient-name",
        "Phantom^Chest",
    )
    with storescp(tmp_path / "archive") as to:
        python("-m", "fluorod", "store", exported, to)
    (stored,) = map(pydicom.dcmread, (tmp_path / "archive").iterdir())
    assert (stored.Modality, stored.PatientName) == ("XA", "Phantom^Chest")
    assert_array_equal(stored.pixel_array, [each.pixels for each in dsa])
