"""How stacks are averaged and maps are read, by each of the ways to load them."""

import os
import struct
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import tifffile
from corpus import GREY, STACK, master, virtual, write
from ways import Ways

from fluorod import Sender
from harness import Daemon

LOADS = ["ctl_load", "client_load"]
PLACES = np.array([(5, 4), (3, 0), (7, 1)])  # x, y
BAD = np.zeros((6, 8), "u1")
BAD[PLACES[:, 1], PLACES[:, 0]] = 1


@pytest.fixture(params=LOADS)
def load(request, ways):
    return getattr(ways, request.param)


@pytest.fixture
def saved(tmp_path):
    def save(array, name="a.npy"):
        np.save(tmp_path / name, array)
        return tmp_path / name

    return save


def exposures(rng, levels, dtype="u2", noise=2):
    pattern = rng.normal(0, 0.02, (24, 32))
    frames = np.multiply.outer(levels, 1 + pattern)
    return (frames + rng.normal(0, noise, frames.shape)).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "flags", "markers"),
    [
        ("u2", ["--invalid=ones"], [65535, 65535]),
        ("i4", ["--invalid=-1", "--invalid=-2"], [-1, -2]),
        ("u4", [], [2**32 - 1] * 2),
        ("f4", [], [np.nan, np.inf]),
    ],
)
def test_markers_in_single_frames_are_left_out(saved, dtype, flags, markers):
    frames, left_out = STACK.astype(dtype), np.zeros(STACK.shape, bool)
    left_out[1, :2] = left_out[:, 5, 7] = True
    frames[1, :2], frames[:, 5, 7] = markers
    expected = np.ma.array(STACK, mask=left_out).mean(0).filled(np.nan).astype("f4")

    with Daemon("--chain", "", "--threads", 1, *flags) as daemon:
        ways = Ways(daemon)
        for way in LOADS:
            np.testing.assert_array_equal(getattr(ways, way)("flat", saved(frames)), expected)
        daemon.control.load("dark", frames)
        np.testing.assert_array_equal(ways.in_use("dark"), expected)
        np.testing.assert_array_equal(ways.dark_by_flag(saved(frames), *flags)[:5], expected[:5])


def test_markers_that_a_file_states(ways, load, tmp_path):
    gap = np.arange(6) == 2
    dark = load("dark", virtual(np.s_[:, :2], np.s_[:, 3:], fill=65535)(tmp_path))
    np.testing.assert_array_equal(dark, np.where(gap[:, None], np.nan, STACK.mean(0)))
    ways.send(master([1, 2], [1, 2])(tmp_path))
    assert [header["invalid"] for header in ways.headers] == ["ones"] * 4


@pytest.mark.parametrize(("dtype", "ones"), [("u1", 255), ("u2", 65535), ("i2", -1), ("f4", -1)])
def test_the_marker_that_a_tiff_states(load, tmp_path, dtype, ones):
    frames = np.full((2, 6, 8), 100, dtype)
    frames[0, 1] = ones
    for stated, mean in (ones, 100), (7, (100 + ones) / 2):
        tags = [("GDAL_NODATA", "s", 0, str(stated), False)]
        tifffile.imwrite(path := tmp_path / "darks.tif", frames, extratags=tags)
        assert load("dark", f"{path},force")[1, 0] == mean


@pytest.mark.parametrize("name", ["darks.h5", "darks.tif"])
def test_a_recording_of_darks_with_a_lost_packet(load, tmp_path, name):
    frames = STACK.copy()
    frames[2, :3] = 65535
    with Daemon("--chain", "", "--record-dir", tmp_path, outputs=["ipc"]) as daemon:
        daemon.control.record_start(name, "raw")
        with Sender(daemon.inputs[0], control=daemon.control) as sender:
            for number, frame in enumerate(frames):
                sender.send(frame, invalid="ones" if number == 2 else None)
        daemon.control.record_stop()
    expected = np.ma.masked_equal(frames, 65535).mean(0).astype("f4")
    np.testing.assert_array_equal(load("dark", tmp_path / name), expected)


@pytest.mark.parametrize(
    ("reference", "levels", "dtype", "cause"),
    [
        ("dark", [100] * 63 + [3000], "u2", "darks is lit: of 64 frames counted from 0, frame 63"),
        ("dark", [100, 100, 220, 100, 100], "f4", "darks is lit"),
        ("dark", [4000, 4600, 4000, 4000, 4000], "u4", "darks is lit"),
        ("flat", [9000, 100, 9000, 9000, 9000], "u2", "flats is unlit"),
        ("dark", [3000, 14500, 15100], "f4", "JUNGFRAU's planes G0, G1 and G2"),
        ("gain", [41, -1.4, -0.11], "f8", "JUNGFRAU's planes"),
        ("gain", [41, -1.4, -0.11, 100], "f8", "JUNGFRAU's planes"),
        ("dark", [100, 104, 109, 112], "u2", None),
        ("dark", [0, 0.4, -0.4, 0], "f4", None),
        ("flat", [9000, 8800, 7000, 6900], "u2", None),
        ("gain", [1, 1.01, 0.99], "f4", None),
    ],
)
def test_frames_that_do_not_belong_together(load, saved, rng, reference, levels, dtype, cause):
    frames = exposures(rng, levels, dtype, 0.001 if reference == "gain" else 2)
    outcome = load(reference, saved(frames))
    if cause:
        assert cause in outcome
        outcome = load(reference, f"{saved(frames)},force")
    np.testing.assert_allclose(outcome, frames.mean(0, dtype="f8"), rtol=1e-6, atol=1e-6)


def test_a_lit_frame_in_a_file_of_its_own_or_a_collimated_one(ways, load, saved, rng):
    darks = exposures(rng, [100] * 8)
    assert "darks is lit" in load("dark", saved(darks), saved(darks[0] * 9, "b.npy"))
    darks[3, 8:16, 8:24] = 20000
    assert "darks is lit" in load("dark", saved(darks))
    with pytest.raises(ValueError, match="darks is lit"):
        ways.control.load("dark", darks)


def test_one_plane_of_a_jungfrau_file(load, saved, rng):
    planes = exposures(rng, [3000, 14500, 15100], "f4")
    np.testing.assert_array_equal(load("dark", f"{saved(planes)},channel=0"), planes[0])


def drawn(rects):
    image = np.zeros_like(BAD)
    image[rects[:, 1], rects[:, 0]] = 1
    return image


def test_coordinates(load, saved, tmp_path):
    for name in (
        saved(PLACES),
        f"{saved(np.argwhere(BAD) + 1.0, 'b.npy')},order=yx,base=1",
        f"{saved(np.nonzero(BAD), 'c.npy')},order=yx",
        f"{write(tmp_path / 'a.h5', {'bad': PLACES})}:/bad",
    ):
        np.testing.assert_array_equal(drawn(load("defects", name)), BAD)
    np.testing.assert_array_equal(load("defects", f"{saved(PLACES)},size=8x6"), BAD)
    assert "which of its two rows" in load("defects", saved(PLACES.T))
    assert "whole numbers" in load("defects", saved(PLACES / 2))
    assert len(load("defects", saved(np.tile(PLACES, (9000, 1))))) == 27000


def test_maps(load, saved):
    np.testing.assert_array_equal(load("mask", f"{saved(~BAD.astype(bool))},invert"), BAD)
    np.testing.assert_array_equal(load("mask", f"{saved(BAD * 4 + 1)},bits=0x6"), BAD)
    assert "add ',invert'" in load("mask", saved(BAD + 1))


def test_maps_that_only_python_reads_are_united_with_lists(ways, program, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(program("fluorod-ctl")).parent), os.pathsep)
    PIL.Image.fromarray(BAD.astype(bool) & (np.arange(8) == 5)).save(tmp_path / "a.png")
    header = b"M\0\0\0A\0\0\0S\0\0\0K\0\0\0" + struct.pack("<2i", 8, 6)
    (tmp_path / "b.msk").write_bytes(header.ljust(1024, b"\0") + struct.pack("<6I", 8, *[0] * 5))
    (tmp_path / "c.csv").write_text("x;y\n7;1\n")
    names = [tmp_path / name for name in ("a.png", "b.msk", "c.csv")]
    np.testing.assert_array_equal(ways.client_load("mask", *names), BAD)
    assert "fluorod-client load" in ways.ctl_load("mask", names[1])

    tifffile.imwrite(tmp_path / "raw.tif", STACK, **GREY)
    flags = [f"--mask={name}" for name in names]
    results = ways.process(tmp_path / "raw.tif", *flags, "--chain", "defect fill=7")
    np.testing.assert_array_equal(results, np.where(BAD, 7, STACK))


@pytest.mark.parametrize("place", ["", ":/entry/imaging/data", ":/entry/instrument/imaging/data"])
def test_the_darks_of_a_real_scan_however_it_is_named(load, data, place):
    dark = load("dark", f"{data}/diad-k11/k11-18014.nxs{place}")
    assert dark.mean() == pytest.approx(99.215, abs=0.01)


def test_a_real_scan_without_its_keys_is_no_dark(load, data):
    assert "darks is lit" in load("dark", data / "diad-k11/k11-18014/k11-18014-imaging.h5")
