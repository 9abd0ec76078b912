"""What holds for every kind of OUT."""

import contextlib
import json
import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import zmq

from fluorod import Sender, _stacks
from fluorod._destination import find_destination
from fluorod._reading import list_files, open_sources
from fluorod._writer import Annotations
from harness import Daemon
from harness.daemon import PATIENCE_S

STACK = np.arange(3 * 50 * 70, dtype=np.uint16).reshape(3, 50, 70)
KINDS = ["out.dcm", "out.nx", "out.h5", "out.tif", "out.npy", "out"]


def read(name):
    sources = open_sources(list_files([name]))
    return [image for source in sources for image in source.images()], sources[0].pixel_mm


@pytest.mark.parametrize("name", KINDS)
def test_convert_replaces_only_when_told_and_only_by_a_whole_file(client, refused, tmp_path, name):
    np.save("in.npy", STACK)
    assert client("convert", "in.npy", name).out == f"wrote 3 frame(s) to {name}\n"
    assert "--force" in refused("convert", "in.npy", name)
    np.save("wide.npy", np.full((1, 50, 70), 2**40))
    assert "32 bits" in refused("convert", "in.npy", "wide.npy", name, "--force")
    assert "among what is to be read" in refused("convert", name, name, "--force", status=2)

    np.save("in.npy", STACK[1:])
    client("convert", "in.npy", name, "--force", "--pixel-mm", 0.139)
    images, pixel_mm = read(name)
    assert np.array_equal([image.pixels for image in images], STACK[1:])
    assert pixel_mm == (None if name == "out.npy" else 0.139)
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize("name", KINDS[:3])
def test_receive_keeps_what_came_before_a_frame_that_does_not_fit(client, tmp_path, name):
    with zmq.Context() as context, context.socket(zmq.PUSH) as output:
        output.sndtimeo, output.linger = int(PATIENCE_S * 1000), 0
        port = output.bind_to_random_port("tcp://127.0.0.1")

        def send():
            for n, pixels in enumerate([*STACK, STACK[0, :9]]):
                header = {"dtype": "uint16", "shape": pixels.shape, "seq": n, "time_ns": n * 10**8}
                meta = {"meta": {"kv": 70, "angle_deg": 10 * n}}
                output.send_multipart([json.dumps(header | meta).encode(), pixels])

        with ThreadPoolExecutor(1) as pool:
            pool.submit(send)
            said = client("receive", name, f"--output=tcp://127.0.0.1:{port},push", status=1).err
    assert "stopped after 3 frame(s)" in said
    assert os.listdir() == [name]
    images, _ = read(name)
    assert np.array_equal([image.pixels for image in images], STACK)
    assert [(image.time_s, image.meta["kv"]) for image in images] == [(0, 70), (0.1, 70), (0.2, 70)]
    assert name == "out.dcm" or [image.meta["angle_deg"] for image in images] == [0, 10, 20]


@pytest.mark.parametrize(("name", "room"), [("out.dcm", 21500), ("out.nx", 900), ("out.tif", 900)])
def test_a_full_disk_leaves_nothing(tmp_path, name, room):
    np.save(tmp_path / "in.npy", STACK)
    done = subprocess.run(
        [sys.executable, "-m", "fluorod", "convert", tmp_path / "in.npy", tmp_path / name],
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert (done.returncode, f"{name}: File too large" in done.stderr) == (1, True), done.stderr
    assert "Traceback" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.npy"]


@pytest.mark.parametrize("name", ["run.dcm", "run.nx"])
@pytest.mark.parametrize("writes", [0, 1, 2])
def test_a_killed_writer_leaves_its_frames_for_convert(client, tmp_path, name, writes):
    """The kill comes within a further frame: within its header, or before one of its writes."""
    np.save("in.npy", STACK)
    script = f"""
import os, numpy
from fluorod._destination import Annotations, find_destination
writer = find_destination({name!r}, False).open(Annotations(pixel_mm=0.2))
for n, pixels in enumerate(numpy.load("in.npy")):
    meta = {{"angle_deg": 10 * n, "image_key": n % 2, "kv": 70}}
    writer.add(pixels, {{"meta": meta, "time_ns": n * 10**8}})
if {writes}:
    calls = [os.pwrite] * ({writes} - 1) + [lambda *_: os.kill(os.getpid(), 9)]
    os.pwrite = lambda *arguments: calls.pop(0)(*arguments)
    writer.add(pixels, {{}})
with open("{name}.unfinished.jsonl", "a") as file:
    file.write('{{"meta":')
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    left = [f"{name}.unfinished.jsonl", f"{name}.unfinished.npy"]
    assert sorted(os.listdir()) == ["in.npy", *left]
    with pytest.raises(FileExistsError, match="unfinished"):
        find_destination(name, False).open(Annotations())

    client("convert", left[1], name)
    images, pixel_mm = read(tmp_path / name)
    assert np.array_equal([image.pixels for image in images], STACK)
    assert [(image.time_s, image.meta["kv"]) for image in images] == [(0, 70), (0.1, 70), (0.2, 70)]
    assert pixel_mm == 0.2
    if name == "run.nx":
        with h5py.File(name) as file:
            assert list(file["entry/data/rotation_angle"]) == [0, 10, 20]
            assert list(file["entry/data/image_key"]) == [0, 1, 0]


@pytest.mark.parametrize("name", ["in.dcm", "in.h5", "in.tif", "in"])
@pytest.mark.parametrize(("dtype", "ones"), [("u2", 65535), ("f4", -1)])
def test_pixels_without_data_stay_so_from_file_to_file(client, name, dtype, ones):
    frame = (STACK[0] / 2).astype(dtype)
    frame[3, 4] = ones
    with contextlib.closing(find_destination(name, False).open(Annotations())) as writer:
        writer.add(frame, {"invalid": ones})
        writer.finish()
    np.save("dark.npy", np.zeros(frame.shape, "f4"))
    for flags, marker in ((), ones), (("--dark=dark.npy",), -1):
        client("convert", name, "out.h5", "--force", *flags)
        with h5py.File("out.h5") as file:
            stack = file["entry/data/data"]
            assert stack.attrs["invalid"] == marker
            assert np.argwhere(stack[-1] == marker).tolist() == [[3, 4]]


def test_raw_frames_are_not_taken_for_results(client, refused, tmp_path):
    with Daemon("--chain", "bin", "--record-dir", tmp_path, outputs=["ipc,pub"]) as daemon:
        for name, contents in ("both.h5", "both"), ("both.tif", "both"), ("one.h5", "results"):
            daemon.control.record_start(name, contents, pixel_mm=0.4)
            with Sender(daemon.inputs, control=daemon.control) as sender:
                sender.send(STACK[0])
            daemon.control.record_stop()
    for flags, pixel_mm in ((), 0.4), (("--raw",), None):
        client("convert", "both.h5", "out.tif", "--force", *flags)
        assert open_sources(list_files(["out.tif"]))[0].pixel_mm == pixel_mm
    for name in "both.tif", "one.h5":
        assert "only results" in refused("convert", name, "raw.npy", "--raw")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_draft(tmp_path, name):
    np.save(tmp_path / "in.npy", STACK)
    script = f"""
import signal, sys
from fluorod import _command, _stacks
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
_stacks.TiffStack.finish = lambda _: signal.raise_signal(signal.{name})
sys.exit(_command.main())
"""
    words = "convert", tmp_path / "in.npy", tmp_path / "out.tif"
    assert subprocess.run([sys.executable, "-c", script, *words], check=False).returncode == 1
    assert os.listdir(tmp_path) == ["in.npy"]


def test_a_name_may_be_as_long_as_the_file_system_allows(client):
    np.save("in.npy", STACK)
    client("convert", "in.npy", name := "x" + "ü" * 125 + ".nx")
    assert sorted(os.listdir()) == ["in.npy", name]


def test_the_parts_of_a_tiff_stack_stay_together(client, tmp_path, monkeypatch):
    np.save("in.npy", STACK)
    for pages, names in (1, ["a", "a_part2", "a_part3"]), (2, ["a", "a_part2"]):
        monkeypatch.setattr(_stacks, "MOST_TIFF_PAGES", pages)
        assert f"{len(names)} parts" in client("convert", "in.npy", "a.tif", "--force").err
        assert sorted(path.stem for path in tmp_path.glob("*.tif")) == names
    assert "goes on in a_part2.tif" in client("convert", "a.tif", "first.npy").err
    assert client("convert", "a.tif", "a_part2.tif", "all.npy").err == ""
    assert np.array_equal(np.load("all.npy"), STACK)


def test_a_full_disk_leaves_a_scan_the_frames_that_fitted(tmp_path):
    writer = find_destination(str(tmp_path / "out.nx"), False).open(Annotations())
    limits, count = resource.getrlimit(resource.RLIMIT_FSIZE), 0
    resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, limits[1]))
    try:
        with contextlib.suppress(OSError):
            for count in range(1000):
                writer.add(STACK[count % 3], {"meta": {"note": "x" * 2000}})
        with pytest.raises(ValueError, match="too large"):
            writer.finish()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        writer.close()
    assert sorted(os.listdir(tmp_path)) == ["out.nx.unfinished.jsonl", "out.nx.unfinished.npy"]
    images, _ = read(tmp_path / "out.nx.unfinished.npy")
    assert 300 < len(images) == count < 999
    assert np.array_equal(images[-1].pixels, STACK[(count - 1) % 3])


def test_two_sources_are_no_run(client, refused, tmp_path, daemon_flag):
    with Daemon("--chain", "", "--record-dir", tmp_path, outputs=["ipc,pub"]) as daemon:
        daemon.control.record_start("planes", "both")
        with Sender(daemon.inputs, control=daemon.control) as sender:
            for source in "front", "side":
                sender.send(STACK[0], source=source)
        daemon.control.record_stop()
    for command in ("convert",), ("process", "--chain=", daemon_flag):
        for name in "run.dcm", "run.nx":
            assert "sources 'front' and 'side'" in refused(*command, "planes.h5", name)
    assert "will hold both" in client("convert", "planes.h5", "run.npy").err


def test_two_patients_are_no_run(client, refused):
    np.save("in.npy", STACK)
    for name, patient in ("a.dcm", "4711"), ("b.dcm", "4711"), ("c.dcm", "4712"):
        client("convert", "in.npy", name, "--patient-id", patient)
    assert "patients" not in client("convert", "a.dcm", "b.dcm", "same.dcm").err
    said = refused("convert", "a.dcm", "b.dcm", "c.dcm", "all.dcm")
    assert ("a.dcm and c.dcm are of different patients" in said, "471" in said) == (True, False)
    assert "different patients" in client("convert", "a.dcm", "c.dcm", "all.tif").err
