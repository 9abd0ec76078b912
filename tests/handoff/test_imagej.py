"""TIFF files as ImageJ itself opens them, and one that the last release has recorded."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from fluorod import Sender
from harness import Daemon

STACK = np.arange(3 * 5 * 7).reshape(3, 5, 7)
# ImageJ's macros need a screen, and its classes do not.
READER = """
class Read {
    public static void main(String[] names) {
        for (String name : names) {
            var image = new ij.io.Opener().openImage(name);
            var scale = image.getCalibration();
            System.out.print(image.getWidth() + " " + image.getHeight() + " " + scale.getUnit());
            System.out.print(" " + scale.pixelWidth + " " + scale.pixelHeight);
            for (int slice = 1; slice <= image.getStackSize(); slice++) {
                var pixels = image.getStack().getProcessor(slice);
                for (int at = 0; at < pixels.getPixelCount(); at++)
                    System.out.print(" " + scale.getCValue(pixels.getf(at)));
            }
            System.out.println();
        }
    }
}
"""


def test_imagej_opens_every_stack_with_its_pixel_size(client, tmp_path):
    stacks = {f"{name}.tif": STACK.astype(name) for name in ("uint8", "uint16", "uint32")}
    stacks |= {f"{name}.tif": (STACK - 9).astype(name) for name in ("int16", "int32", "float32")}
    for name, stack in stacks.items():
        np.save("in.npy", stack)
        client("convert", "in.npy", name, "--pixel-mm=0.139")
    with Daemon("--chain", "offset", "--record-dir", tmp_path, outputs=["ipc,pub"]) as daemon:
        daemon.control.load("dark", np.full((5, 7), 0.5, np.float32))
        for name in "none", "deflate":
            daemon.control.record_start(f"{name}.tif", "both", compression=name, pixel_mm=0.139)
            with Sender(daemon.inputs, control=daemon.control) as sender:
                for frame in STACK:
                    sender.send(frame.astype(np.uint16))
            daemon.control.record_stop()
            stacks |= {f"{name}.tif": STACK - 0.5, f"{name}.raw.tif": STACK}

    Path("Read.java").write_text(READER)
    java = "java", "-Djava.awt.headless=true", f"-Duser.home={tmp_path}", "-XX:TieredStopAtLevel=1"
    command = [*java, "-cp", "/usr/share/java/ij.jar", "Read.java", *map(tmp_path.joinpath, stacks)]
    lines = subprocess.check_output(command, text=True, timeout=100).splitlines()
    assert len(lines) == len(stacks), lines
    for line, (name, stack) in zip(lines, stacks.items(), strict=True):
        width, height, unit, *numbers = line.split()
        assert (width, height, unit) == ("7", "5", "cm"), name
        assert list(map(float, numbers)) == pytest.approx([0.0139, 0.0139, *stack.ravel()]), name


def test_a_released_recording_opens_whole(client, valid_dicom):
    """fluorod 0.1.0 wrote BigTIFF."""
    client("convert", Path(__file__).with_name("recording-version-1.tif"), "run.dcm")
    run = valid_dicom("run.dcm")
    frames = np.arange(6).reshape(2, 3)[:, ::-1] + np.array([0, 10, 20])[:, None, None]
    assert (run.pixel_array.tolist(), run.FrameTime, run.KVP) == (frames.tolist(), 40, 70)
