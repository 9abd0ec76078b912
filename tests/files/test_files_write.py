import os
import resource
import signal

import cv2
import numpy as np
import pytest
import tifffile


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "int16", "int32", "float32"])
def test_tiff(read, noise, tmp_path, dtype):
    frame = noise(dtype)
    done = read.run("tiff", "a.tif", 53, 37, dtype, input=frame.tobytes(), cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, b"")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), frame, strict=True)
    assert os.listdir(tmp_path) == ["a.tif"]


@pytest.mark.parametrize("channels", [1, 3])
def test_png(read, noise, tmp_path, channels):
    frame = noise("u1", (37, 53, channels))
    assert not read.run("png", tmp_path / "a", 53, 37, channels, input=frame.tobytes()).returncode
    blue_first = np.atleast_3d(cv2.imread(str(tmp_path / "a"), cv2.IMREAD_UNCHANGED))
    np.testing.assert_array_equal(blue_first[..., ::-1], frame, strict=True)


def limit_file_size():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


@pytest.mark.parametrize(("form", "kind"), [("tiff", "uint8"), ("png", 1)])
@pytest.mark.parametrize("side", [40, 400])
def test_a_failed_write_leaves_the_old_file(read, noise, tmp_path, form, kind, side):
    path, pixels = tmp_path / "a", noise("u1", side * side).tobytes()
    path.write_text("old")
    done = read.run(form, path, side, side, kind, input=pixels, preexec_fn=limit_file_size)
    assert done.stderr.decode() == f"cannot write {path}: File too large\n"
    assert (os.listdir(tmp_path), path.read_text()) == (["a"], "old")


def test_only_regular_files_are_replaced(read, tmp_path):
    os.mkfifo(tmp_path / "a")
    assert b"no regular file" in read.run("png", tmp_path / "a", 1, 1, 1, input=b"1").stderr
    assert b"No such file" in read.run("png", tmp_path / "b/c", 1, 1, 1, input=b"1").stderr
