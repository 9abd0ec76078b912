"""The part of tools/demo that follows the build: a daemon, a simulated detector and pictures."""

import contextlib
import os
import subprocess
import sys
import tempfile
import webbrowser
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from fluorod import ControlError, Receiver
from harness import Daemon, find_program, launch, private_endpoint, wait_until

Image = NDArray[Any]

CHAIN = "fluoro"
PANEL = ("--size", "512x512", "--dose", "1200", "--gain-spread", "0.08")
TARGET = 8000
FRAMES = 30
PATIENCE_S = 60


def run(name: str, *arguments: str) -> None:
    subprocess.run([find_program(name), *arguments], check=True)


def ctl(daemon: Daemon, *arguments: str) -> None:
    print(f"\n$ fluorod-ctl {subprocess.list2cmdline(arguments)}", flush=True)
    run("fluorod-ctl", "--control", daemon.control.address, *arguments)


def last_result_of_a_series(daemon: Daemon) -> Image:
    """The simulator starts from the same seed each time, and so sends the same frames."""
    print(f"\n$ fluorod-sim {' '.join(PANEL)} --frames {FRAMES}", flush=True)
    addresses = ("--input", daemon.inputs[0], "--control", daemon.control.address)
    command = [find_program("fluorod-sim"), *PANEL, "--frames", FRAMES, *addresses]
    with Receiver(daemon.outputs) as receiver, launch(command) as simulator:
        (last,) = deque(receiver.series(PATIENCE_S), maxlen=1)
    if simulator.returncode:
        raise subprocess.CalledProcessError(simulator.returncode, "fluorod-sim")
    return last.pixels


def windowed(pixels: Image) -> Image:
    """From 0 to 1, with the darker half widened, since that is where the anatomy lies."""
    low, high = np.percentile(pixels, [0.5, 99.5])
    shown: Image = np.sqrt(np.clip((pixels - low) / (high - low), 0, 1))
    return shown


def save(path: Path, image: Image) -> None:
    """As 8-bit grey, from values between 0 and 1."""
    PIL.Image.fromarray(np.rint(image * 255).astype(np.uint8)).save(path, optimize=True)


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def present(url: str) -> None:
    print(f"\nThe live page: {url}", flush=True)
    if not is_interactive():
        print("It stays open only when the demo runs in a terminal.")
        return
    # Or a browser for the terminal would take that over.
    if os.environ.keys() & {"BROWSER", "DISPLAY", "WAYLAND_DISPLAY"}:
        webbrowser.open(url)
    print("Press Enter to end the demo.", flush=True)
    sys.stdin.readline()


def admit_caller_of_sudo(daemon: Daemon) -> None:
    """The page is for those who may use the control socket, and the browser is that user's."""
    if os.geteuid() == 0 and "SUDO_UID" in os.environ:
        daemon.folder.chmod(0o711)
        os.chown(daemon.folder / "control", int(os.environ["SUDO_UID"]), -1)


def go_live(references: Sequence[object], folder: Path) -> None:
    """With the simulator's dose following the daemon's requests, so that there is a loop to see."""
    regulation = ("--regulation", private_endpoint("tcp", folder))
    flags = [*references, *regulation, "--chain", CHAIN, "--http", "127.0.0.1:0", "--http-control"]
    with Daemon(*flags, backend="auto", outputs=["ipc,pub"]) as daemon:
        admit_caller_of_sudo(daemon)
        daemon.control.set({"regulate.target": TARGET})
        command = [find_program("fluorod-sim"), *PANEL, *regulation, "--input", daemon.inputs[0]]
        with launch([*command, "--series", "demo"], stderr=subprocess.DEVNULL) as simulator:
            try:
                wait_until(lambda: daemon.counts()["processed"])
                present(daemon.control.request("page")["url"])
            finally:
                simulator.kill()


def demonstrate(pictures: Path, references: Path) -> None:
    pictures.mkdir(parents=True, exist_ok=True)
    run("fluorod-sim", *PANEL, "--write-references", str(references))
    files = {"--dark": "dark.tif", "--flat": "flat.tif", "--defects": "defects.txt"}
    flags = [word for flag, name in files.items() for word in (flag, references / name)]
    with Daemon(*flags, "--chain", "", backend="auto") as daemon:
        print("fluorod runs with an empty chain at first, for the raw picture:")
        print(daemon.log(), end="")
        before = windowed(last_result_of_a_series(daemon))
        ctl(daemon, "chain", CHAIN)
        daemon.control.timing(reset=True)
        after = last_result_of_a_series(daemon) / 65535  # the preset has windowed it
        ctl(daemon, "timing")
        ctl(daemon, "status")

    print("\nThe last frame, before and after:")
    both = np.hstack([before, np.ones((len(before), 8)), after])
    for name, image in {"before": before, "after": after, "before-after": both}.items():
        save(pictures / f"{name}.png", image)
        print(f"  {pictures / name}.png")
    with contextlib.suppress(KeyboardInterrupt):
        go_live(flags, references)


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as folder:
            demonstrate(Path(sys.argv[1]), Path(folder))
    except (ControlError, OSError, RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit("\n".join([f"demo: {error}", *getattr(error, "__notes__", [])]))
