"""fluorod-client."""

import re
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import zmq
from peers import picture, publish, take_series

STACK = np.stack([picture(number) for number in range(3)])


def client(*arguments):
    command = [sys.executable, "-m", "fluorod", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)


def test_send_reads_every_form_in_natural_order(listen, tmp_path):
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

    files = [tmp_path / name for name in ("run", "b10.npy", "b2.npy", "one.tif", "planes.tif")]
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


@pytest.fixture
def receive(listen, meanwhile):
    def run(seqs, *arguments, end=True, options="", frames=None):
        output, address = listen(zmq.PUSH)
        running = meanwhile(client, "receive", *arguments, "--output", f"{address},push{options}")
        for seq in seqs:
            publish(output, seq)
        if end:
            output.send_json({"event": "end"} | ({"frames": frames} if frames else {}))
        return running.result()

    return run


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.tif", tifffile.imread),
        ("out.npy", np.load),
        ("out", lambda path: [tifffile.imread(each) for each in sorted(path.iterdir())]),
    ],
)
def test_receive_replaces_only_when_told(receive, tmp_path, name, read):
    path = tmp_path / name
    assert receive(range(3), path).returncode == 0
    refused = receive([], path, end=False)
    assert refused.returncode == 1
    assert "--force" in refused.stderr
    assert receive([], path, "--force", "--timeout", 0.05, end=False).returncode == 1
    assert np.array_equal(read(path), STACK)

    assert receive([1, 2], path, "--force", "--frames", 2, end=False).returncode == 0
    assert np.array_equal(read(path), STACK[1:])


@pytest.mark.parametrize("option", [",every=2", ",rate=5"])
def test_receive_expects_the_gaps_of_a_thinned_output(receive, tmp_path, option):
    done = receive([0, 2], tmp_path / "out.npy", "--quiet", options=option, frames=3)
    assert (done.returncode, done.stderr) == (0, "")
    assert np.array_equal(np.load(tmp_path / "out.npy"), STACK[::2])


def test_a_thinned_output_excuses_no_gaps_of_another(listen, meanwhile, tmp_path):
    (_, thinned), (output, whole) = listen(zmq.PUSH), listen(zmq.PUSH)
    flags = ["--output", f"{thinned},push,every=2", "--output", f"{whole},push", "--frames", 2]
    running = meanwhile(client, "receive", tmp_path / "out.npy", "--gap-timeout", 0.1, *flags)
    for seq in 0, 2:
        publish(output, seq)
    done = running.result()
    assert done.returncode == 1
    assert re.search(r"1 (result|frame)", done.stderr)


def test_receive_reports_gaps_and_keeps_the_rest(receive, tmp_path):
    done = receive([0, 2], tmp_path / "out.npy")
    assert done.returncode == 1
    assert "1 result(s) were missed" in done.stderr
    assert np.array_equal(np.load(tmp_path / "out.npy"), STACK[::2])
