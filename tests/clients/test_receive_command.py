"""fluorod-client receive."""

import itertools
import json
import os
import re
import resource
import signal
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import tifffile
import zmq
from peers import picture, publish, result_header

from fluorod import Frame, _stacks
from fluorod._destination import find_destination
from fluorod._numbering import Numbering
from fluorod._saver import SeriesSaver
from fluorod._writer import Annotations
from harness.daemon import wait_until

STACK = np.stack([picture(number) for number in range(3)])
COMMAND = [sys.executable, "-m", "fluorod"]


def client(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=30, check=False, **options
    )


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


def test_receive_warns_of_frames_that_lack_a_module(listen, meanwhile, tmp_path):
    output, address = listen(zmq.PUSH)
    arguments = tmp_path / "out.npy", "--quiet", "--output", f"{address},push"
    running = meanwhile(client, "receive", *arguments)
    for seq in range(3):
        header = result_header(picture(seq), seq) | {"incomplete": seq > 0}
        output.send_multipart([json.dumps(header).encode(), picture(seq)])
    output.send_json({"event": "end"})
    assert running.result().returncode == 0
    assert "warning: 2 frame(s) lack tiles" in running.result().stderr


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


def frames_in(path):
    """Of a file or folder that may not be there yet."""
    if path.is_dir():
        return [tifffile.imread(each) for each in sorted(path.glob("*.tif"))]
    if not path.exists():
        return []
    if path.suffix == ".npy":
        return list(np.load(path))
    with tifffile.TiffFile(path) as tiff:
        return [page.asarray() for page in tiff.pages]


def send_frame(output, pixels, **keys):
    header = {"dtype": pixels.dtype.name, "shape": pixels.shape, **keys}
    output.send_multipart([json.dumps(header).encode(), pixels])


def open_writer(path):
    return find_destination(str(path), False).open(Annotations())


KINDS = ["out.tif", "out.npy", "out"]


@pytest.mark.parametrize("name", KINDS)
def test_the_file_is_whole_after_every_byte_that_is_written(tmp_path, monkeypatch, name):
    """A killed process can stop between two pages of one write, but not within one."""
    path, write, added = tmp_path / name, os.pwrite, 0

    def write_little(fd, data, offset):
        is_change = offset < os.fstat(fd).st_size
        assert not is_change or offset // 4096 == (offset + len(data) - 1) // 4096
        written = write(fd, data if is_change else data[:7], offset)
        seen = frames_in(path)
        assert len(seen) in (added, added + 1)
        assert all(np.array_equal(frame, STACK[n]) for n, frame in enumerate(seen))
        return written

    monkeypatch.setattr(os, "pwrite", write_little)
    writer = open_writer(path)
    for added in range(3):
        writer.add(STACK[added], {"invalid": 65535})
        assert len(frames_in(path)) == added + 1
    writer.close()
    assert [each.name for each in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGHUP])
def test_a_stack_outlives_its_writer(listen, tmp_path, death):
    output, address = listen(zmq.PUSH)
    path = tmp_path / "out.tif"
    with subprocess.Popen([*COMMAND, "receive", path, "--output", f"{address},push"]) as reader:
        for seq in range(3):
            publish(output, seq)
        wait_until(lambda: len(frames_in(path)), (3).__eq__)
        reader.send_signal(death)
    assert reader.returncode == (1 if death == signal.SIGHUP else -death)
    assert np.array_equal(tifffile.imread(path), STACK)


@pytest.mark.parametrize("name", KINDS)
def test_a_full_disk_fails_and_leaves_what_fitted(listen, meanwhile, tmp_path, name):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (25000, 25000))

    output, address = listen(zmq.PUSH)
    arguments = ("receive", tmp_path / name, "--output", f"{address},push", "--quiet")
    running = meanwhile(client, *arguments, preexec_fn=limit)
    frames = [np.full((100, 200 if (name, n) == ("out", 2) else 50), n, "u2") for n in range(3)]
    for pixels in frames:
        send_frame(output, pixels)
    done = running.result()
    assert done.returncode == 1
    assert re.search(r"stopped after 2 frame\(s\): .*too large", done.stderr)
    assert np.array_equal(frames_in(tmp_path / name), frames[:2])
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "int16", "int32", "float32"])
def test_others_read_the_tiff_and_its_mark(program, tmp_path, rng, dtype):
    stack = rng.integers(0, 250, (3, 5, 7)).astype(dtype)
    invalid = int(np.iinfo(dtype).max) if dtype.startswith("u") else -1
    writer = open_writer(path := tmp_path / "out.tif")
    for pixels in stack:
        writer.add(pixels, {"invalid": invalid})
    writer.close()
    with tifffile.TiffFile(path) as tiff:
        assert (tiff.is_bigtiff, tiff.pages[0].nodata) == (False, invalid)
        assert (tiff.asarray().dtype, tiff.asarray().tolist()) == (dtype, stack.tolist())
    by_libtiff = subprocess.run(
        [program("files-dump"), "dark", path], capture_output=True, check=True
    )
    mean = np.frombuffer(by_libtiff.stdout.partition(b"\n")[2], "f4")
    assert (np.allclose(mean, stack.mean(0).ravel()), by_libtiff.stderr) == (True, b"")


@pytest.mark.parametrize(("limit", "most"), [("PAGES", 2), ("BYTES", 3 * STACK[0].nbytes + 850)])
def test_a_full_tiff_file_goes_on_in_the_next(tmp_path, monkeypatch, limit, most):
    monkeypatch.setattr(_stacks, f"MOST_TIFF_{limit}", most)
    writer = open_writer(tmp_path / "out.tif")
    for number in range(5):
        writer.add(picture(number), {})
    assert "3 parts" in writer.finish()[0]
    writer.close()
    parts = [frames_in(tmp_path / f"out{part}.tif") for part in ("", "_part2", "_part3")]
    assert np.array_equal(list(itertools.chain(*parts)), [picture(n) for n in range(5)])


def test_gaps_in_the_frame_numbers_fail_and_are_named(listen, meanwhile, tmp_path):
    output, address = listen(zmq.PUSH)
    running = meanwhile(client, "receive", tmp_path / "out.npy", "--output", f"{address},push")
    for seq, number in enumerate([1, 2, 6, 8]):
        send_frame(output, STACK[0], seq=seq, frame=number, source="left", invalid=65535)
    output.send_json({"event": "end", "frames": 10})
    done = running.result()
    assert done.returncode == 1
    assert "never came from left: 3-5, 7\n" in done.stderr
    assert "only 4 of 10 frames came; the first is 1 and the last 8\n" in done.stderr
    assert done.stdout.endswith("; pixels without data are 65535\n")


@pytest.mark.parametrize(("order", "losses"), [([], "2 missing, "), (["--order", "seq"], "")])
def test_the_daemons_losses_fail(listen, meanwhile, tmp_path, order, losses):
    output, address = listen(zmq.PUSH)
    arguments = (tmp_path / "out.npy", "--quiet", "--output", f"{address},push", *order)
    running = meanwhile(client, "receive", *arguments)
    publish(output, 0)
    output.send_json({"event": "end", "missing": 2, "rejected": 1})
    done = running.result()
    assert done.returncode == 1
    assert done.stderr.endswith(f"the daemon lost frames: {losses}1 rejected\n")


def test_each_source_is_saved_to_its_end_and_counted_alone(listen, meanwhile, tmp_path):
    output, address = listen(zmq.PUSH)
    running = meanwhile(client, "receive", tmp_path / "out.npy", "--output", f"{address},push")
    for source in "abb":
        send_frame(output, STACK[0], source=source)
    output.send_json({"event": "end", "source": "a", "frames": 2})
    send_frame(output, STACK[0], source="b")
    output.send_json({"event": "end", "source": "b", "frames": 3})
    done = running.result()
    assert (done.returncode, len(np.load(tmp_path / "out.npy"))) == (1, 4)
    assert re.findall(r"only \d+ of \d+", done.stderr) == ["only 1 of 2"]


def test_a_timeout_is_believed_only_after_a_second_look():
    frame, receiver = Frame({}, STACK[0]), Mock()
    receiver.receive.side_effect = [TimeoutError(), frame, TimeoutError("quiet"), TimeoutError()]
    saver = SeriesSaver(receiver, [])
    saver.run(Mock(), 1, Mock())
    assert (saver.count, saver.silence) == (1, "quiet")


def test_a_daemon_that_goes_before_the_end_is_a_failure(listen, meanwhile, tmp_path):
    output, address = listen(zmq.PUSH)
    path = tmp_path / "out.npy"
    running = meanwhile(client, "receive", path, "--output", f"{address},push", "--timeout", 2)
    publish(output, 0)
    wait_until(path.exists)
    output.close(0)
    done = running.result()
    assert (done.returncode, "the connection broke" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("numbers", "lost"),
    [
        ([5, 6, 9], [7, 8]),
        ([0, 3, 1, 2, 4], []),
        ([3, 1, 4], [2]),
        ([0, 1, 2, 0, 1, 2], []),
        ([0, 1, 2, 0, 2], [1]),
        ([0, 1, 2, 3, 1, 4], []),
        ([40000, 40001, 0, 1], []),
        ([65534, 65535, 0, 1], []),
        ([65533, 2], [65534, 65535, 0, 1]),
        ([65534, 0, 65535, 1], []),
        ([65534, 65535, 0, 1, 65535, 3], [2]),
        ([65534, 65535, 0, 1, 1, 65535, 2], []),
        ([65534, *range(100), 65535, 100], []),
        ([32766, 32767, -32768, 32767, -32767], []),
        ([2**32 - 2, 1], [2**32 - 1, 0]),
        ([32767, -32767], [-32768]),
    ],
)
def test_numbers_are_followed_for_each_source(numbers, lost):
    numbering = Numbering()
    for other, number in enumerate(numbers):
        numbering.see({"frame": number, "source": "a"})
        numbering.see({"frame": other, "source": "b"})
    assert [n for _, _, gaps in numbering.gaps() for gap in gaps for n in gap] == lost
