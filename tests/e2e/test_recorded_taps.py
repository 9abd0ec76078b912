"""`record start --tap`."""

import h5py
import hdf5plugin  # noqa: F401  (registers the filters)
import numpy as np
import pytest

from e2e.rig import noise, numbered, run
from fluorod import ControlError
from harness.daemon import wait_until

pytestmark = pytest.mark.gpu

CHAIN = "flip | tap name=turned | recursive weight=0.5 | crop roi=0,0,3,2"


def recorded(path, track="data"):
    with h5py.File(path) as file:
        return file[f"entry/{track}/data"][()]


@pytest.mark.parametrize("flags", [(), ("--record-last", "1M"), ("--codec", "device")], ids=str)
def test_a_tap_is_recorded_while_the_stream_goes_on(connect, rng, tmp_path, flags):
    rig = connect("--record-dir", tmp_path, *flags, chain=CHAIN)
    frames = noise(rng, (5, 4, 6), "uint8")
    results = [rig.through(frames[0], 0)]
    words = "record", "start", "run", "--tap", "turned", "--both", "--compress", "bslz4"
    assert run("fluorod-ctl", "--control", rig.control.address, *words).returncode == 0
    results += [rig.through(frames[n], n) for n in (1, 2, 3)]
    reply = rig.control.record_stop()
    assert (reply["tap"], reply["frames"], reply["lost"]) == ("turned", 3, 0)
    wait_until(lambda: rig.control.status()["generation"], (2).__eq__)
    results.append(rig.through(frames[4], 4))

    tapped = recorded(tmp_path / "run.h5")
    assert (tapped.dtype, tapped.tolist()) == (np.uint8, frames[1:4, :, ::-1].tolist())
    assert np.array_equal(recorded(tmp_path / "run.h5", "raw"), frames[1:4])
    average = frames[0, :2, :2:-1]
    for frame, result in zip(frames, results, strict=True):
        average = average / 2 + frame[:2, :2:-1] / 2
        assert np.array_equal(result.pixels, average)
    if "--record-last" in flags:
        last = recorded(rig.control.record_last(5)["path"])
        assert np.array_equal(last, [result.pixels for result in results])


def test_every_mode_gives_its_tap_until_a_chain_lacks_it(connect, tmp_path):
    rig = connect("--record-dir", tmp_path, chain="offset | tap name=linear | log")
    for name, dark in ("low", 1), ("high", 5):
        rig.control.load("dark", numbered(dark))
        rig.control.save_set(name)
    rig.control.record_start("run", tap="linear")
    for number, mode in enumerate(["low", "high", "low"]):
        rig.through(numbered(10), number, mode=mode)
    rig.control.chain("offset")
    assert rig.through(numbered(10), 3, mode="low").pixels[0, 0] == 9
    with pytest.raises(ControlError, match=r"has 3 frames: .* lacks the tap linear"):
        rig.control.record_stop()
    assert recorded(tmp_path / "run.h5")[:, 0, 0].tolist() == [9, 5, 9]

    rig.control.record_start("next", tap="offset", frames=1)
    rig.through(numbered(20), 4)
    assert recorded(rig.control.record_stop()["path"])[:, 0, 0].tolist() == [15]
