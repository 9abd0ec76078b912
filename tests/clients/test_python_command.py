"""fluorod-client."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import zmq
from peers import picture, take_series

STACK = np.stack([picture(number) for number in range(3)])


def client(*arguments):
    command = [sys.executable, "-m", "fluorod", *map(str, arguments)]
    env = os.environ | {"FLUOROD_CONTROL": "/no/daemon"}  # or send would ask one that is running
    return subprocess.run(command, capture_output=True, text=True, timeout=30, check=False, env=env)


def test_send_reads_every_form_in_order(listen, tmp_path):
    source, address = listen(zmq.PULL)
    folder = tmp_path / "run"
    folder.mkdir()
    tifffile.imwrite(folder / "a9.TIF", STACK[0])
    tifffile.imwrite(folder / "a10.tiff", STACK[1:], compression="zlib", byteorder=">")
    (folder / "._a9.tif").write_text("left by macOS")
    (folder / "notes.txt").write_text("no image")
    np.save(tmp_path / "b2.npy", np.asfortranarray(STACK, float))
    np.save(tmp_path / "b10.npy", STACK[0].astype(int))
    tifffile.imwrite(tmp_path / "one.tif", STACK, imagej=True, truncate=True)
    tifffile.imwrite(tmp_path / "planes.tif", STACK, photometric="rgb", planarconfig="separate")

    files = [tmp_path / name for name in ("run", "b2.npy", "b10.npy", "one.tif", "planes.tif")]
    done = client("send", *files, "--input", address, "--series", "s", "--repeat", 2, "--rate", 500)
    assert (done.returncode, done.stdout) == (0, "sent 26 frame(s)\n"), done.stderr
    assert "26/26" in done.stderr
    frames, end = take_series(source)
    assert np.array_equal([p for _, p in frames], STACK[[0, 1, 2, 0, 1, 2, 0, *[0, 1, 2] * 2] * 2])
    assert [(h["frame"], h["series"]) for h, _ in frames] == [(n, "s") for n in range(26)]
    assert end == {"event": "end", "series": "s", "frames": 26}


@pytest.mark.parametrize(
    ("name", "total"),
    [
        ("derived/pin-u16-be-tiled-deflate.tif", 482630903),
        ("derived/pin-u16-imagej-one-ifd.tif", 1930633238),
        ("autoscoper/mc3_dcm_cropped.tif", 137212022),
    ],
)
def test_send_real_files(listen, data, name, total):
    source, address = listen(zmq.PULL)
    done = client("send", data / "tiff-variants" / name, "--input", address)
    assert done.returncode == 0, done.stderr
    assert sum(int(pixels.sum()) for _, pixels in take_series(source)[0]) == total


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("words"), "no TIFF, .npy, HDF5 or DICOM file"),
        (lambda path: np.save(path, np.zeros(5)), "the shape is (5,)"),
        (lambda path: tifffile.imwrite(path, np.zeros((5, 5, 3), "u1")), "expected greyscale"),
    ],
)
def test_bad_file_stops_everything(listen, tmp_path, write, words):
    source, address = listen(zmq.PULL)
    np.save(tmp_path / "good.npy", STACK)
    write(tmp_path / "bad.npy")
    done = client("send", tmp_path / "good.npy", tmp_path / "bad.npy", "--input", address)
    assert done.returncode == 1
    assert "bad.npy: " in done.stderr
    assert words in done.stderr
    assert not source.poll(0)


@pytest.mark.parametrize(
    "arguments",
    [
        ["send", "a.tif", "--input", "5555"],
        ["send", "a.tif", "--rate", "0"],
        ["receive", "out.png"],
    ],
)
def test_wrong_usage(arguments):
    done = client(*arguments)
    assert done.returncode == 2
    assert arguments[-1] in done.stderr
