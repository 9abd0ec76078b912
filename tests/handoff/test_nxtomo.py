"""NXtomo and plain HDF5 files, as the nxtomo package and h5py read them."""

import subprocess

import h5py
import numpy as np
import pytest
import tifffile
from nxtomo.application.nxtomo import NXtomo
from skimage.transform import iradon

from harness import Daemon

STACK = np.arange(6 * 5 * 7, dtype=np.uint16).reshape(6, 5, 7) + 1000


def load(path):
    """Returns the frames, keys, angles and pixel size."""
    scan = NXtomo().load(str(path), "entry", detector_data_as="as_numpy_array")
    NXtomo.check_consistency(scan, raises_error=True)
    detector, size = scan.instrument.detector, scan.instrument.detector.x_pixel_size
    keys = [key.value for key in detector.image_key_control]
    angles = scan.sample.rotation_angle.m_as("degree").tolist()
    return detector.data, keys, angles, None if size is None else size.m_as("mm")


def test_the_simulators_phantom_can_be_reconstructed(program, tmp_path, client):
    with Daemon("--chain", "", "--record-dir", tmp_path, outputs=["ipc,pub"]) as daemon:
        daemon.control.record_start("scan")
        flags = "--scene=tomo --size=129x16 --rate=0 --no-defects --dose=1500 --projections=120"
        places = f"--input={daemon.inputs[0]}", f"--control={daemon.control.address}"
        subprocess.run([program("fluorod-sim"), *flags.split(), *places], check=True)
        daemon.control.record_stop()
    assert client("convert", "scan.h5", "scan.nx", "--pixel-mm=0.1").err == ""

    frames, keys, angles, _ = map(np.array, load("scan.nx"))
    dark, flat = frames[keys == 2].mean(0), frames[keys == 1].mean(0)
    lines = -np.log((frames[keys == 0] - dark) / (flat - dark))
    picture = iradon(lines[:, 14:].mean(1).T, angles[keys == 0]) * 129 / 2
    z, x = (np.indices(picture.shape) - 64) / [[[-64.5]], [[64.5]]]
    # The body, the dense rod, the hole, the faint rod and the air, as the manual has them.
    parts = (0, 0, 0.6), (0.4, 0, 1.8), (0, 0.45, 0), (-0.35, -0.25, 0.72), (0, -0.9, 0)
    for at_x, at_z, attenuation in parts:
        found = picture[np.hypot(x - at_x, z - at_z) < 0.07].mean()
        assert found == pytest.approx(attenuation, abs=0.04)
    pin = np.unravel_index(picture.argmax(), picture.shape)
    assert (x[pin], z[pin]) == pytest.approx((-0.45, 0.25), abs=0.025)


def test_darks_and_flats_go_before_the_projections(client):
    np.save("dark.npy", STACK[:2])
    tifffile.imwrite("flat.tif", STACK[2])
    np.save("in.npy", STACK[3:])
    flags = "--dark=dark.npy", "--flat=flat.tif", "--angle-step=-0.5", "--pixel-mm=0.0065"
    assert client("convert", "in.npy", "scan.nx", *flags).err == ""
    frames, *rest = load("scan.nx")
    assert (frames.dtype, frames.tolist()) == (STACK.dtype, STACK.tolist())
    assert rest == [[2, 2, 1, 0, 0, 0], [0, 0, 0, 0, -0.5, -1], 0.0065]

    for name in "plain.h5", "again.nx":
        client("convert", "scan.nx" if name == "plain.h5" else "plain.h5", name)
    assert list(load("again.nx")[1:]) == rest


def test_process_keeps_the_angles_of_a_data_exchange_scan(daemon_flag, client):
    with h5py.File("dx.h5", "w") as file:
        file["exchange/data"], file["exchange/theta"] = STACK[:3], np.radians([0, 45, 90])
        file["exchange/theta"].attrs["units"] = "radians"
        file["exchange/data_dark"] = np.full((2, 5, 7), 100, np.uint16)
        file["exchange/data_white"] = np.full((1, 5, 7), 3000, np.uint16)
    client("convert", "dx.h5", "raw.nx")
    assert load("raw.nx")[1:3] == ([2, 2, 1, 0, 0, 0], [0, 0, 0, 0, 45, 90])

    client("process", "raw.nx", "clean.nx", "--chain=offset", daemon_flag)
    frames, keys, angles, _ = load("clean.nx")
    assert (frames.tolist(), keys, angles) == ((STACK[:3] - 100).tolist(), [0] * 3, [0, 45, 90])


def test_angles_are_never_made_up(client):
    np.save("in.npy", STACK)
    assert "6 projection(s) have NaN" in client("convert", "in.npy", "scan.nx").err
    assert np.isnan(load("scan.nx")[2]).all()


@pytest.mark.parametrize(
    "text", ["0\n-1.5\n1e1", "\ufeffangle (deg)\r\n0\r\n\r\n\u22121.5°\r\n 10 # last\r\n"]
)
def test_a_list_of_angles(client, tmp_path, text):
    np.save("in.npy", STACK[:3])
    (tmp_path / "angles").write_text(text)
    client("convert", "in.npy", "scan.nx", "--angles=angles")
    assert load("scan.nx")[2] == [0, -1.5, 10]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0\n1", "has 2 numbers"),
        ("0\n1,5\n3", "line 2"),
        ("0 0\n1 5\n2 10", "line 1"),
        ("0\nnan\n3", "line 2"),
        ("theta [rad]\n0\n1\n2", "radians"),
        ("", "no angles"),
    ],
)
def test_a_bad_list_of_angles(refused, tmp_path, text, cause):
    np.save("in.npy", STACK[:3])
    (tmp_path / "angles").write_text(text)
    assert cause in refused("convert", "in.npy", "scan.nx", "--angles=angles")


def test_the_real_scan_of_a_pin(data, client, tmp_path):
    pin = data / "savu-pin"
    angles = np.loadtxt(pin / "angles.txt")[10:101]  # the others are of darks and flats
    np.savetxt("angles.txt", angles)
    flags = f"--dark={pin}/dark_00001.tiff", f"--flat={pin}/flat_00001.tiff", "--angles=angles.txt"
    client("convert", pin / "tiffs", "pin.nx", *flags)
    frames, keys, stored, _ = load("pin.nx")
    assert (keys, stored[2:]) == ([2, 1] + [0] * 91, angles.tolist())
    with np.errstate(invalid="ignore"):
        corrected = (frames[2:] - frames[0]) / (frames[1] - frames[0])
    assert np.nanmean(corrected) == pytest.approx(0.604990, abs=1e-5)


def test_the_real_scan_of_a_stream(data, client):
    client("convert", data / "diad-k11/k11-18014.nxs", "k11.nx", "--angle-step=0.06")
    frames, keys, angles, _ = load("k11.nx")
    assert keys == [1] * 50 + [2] * 50 + [0] * 3001 + [1] * 50 + [2] * 50
    assert (angles[100], angles[3100], angles[-1]) == (0, 180, 180)
    assert frames[:50].mean() == pytest.approx(44974.6, abs=0.05)
