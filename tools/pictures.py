"""The part of tools/pictures that follows the build: a scene for each stage, and its picture."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
import tifffile

from fluorod import Receiver, Sender
from harness import Daemon, find_program
from harness.daemon import PATIENCE_S
from reference.arrays import Image

SIDE = 224
CAPTION_HEIGHT, GAP = 20, 6
# Few greys keep the files small, and noise hides their steps.
GREYS, NOISY_GREYS = 40, 16

CLEAN = "offset | gain | defect"
CLEAR = "--dose 100000 --sensitivity 0.5 --read-noise 1"  # all but free of noise
ANGIOGRAM = f"{CLEAR} --motion 0 --wire-depth 0"
NOISE = "noise_gain=5.4 read_noise=6 noise_blur=0.7"  # the simulator's
JUNGFRAU = {"jungfrau-pedestal": [3e3, 14.5e3, 15e3], "jungfrau-gain": [41.0, -1.4, -0.11]}


def with_row_noise(pixels: Image, number: int) -> Image:
    offsets = np.random.default_rng(number).normal(0, 600, (len(pixels), 1))
    return (pixels + offsets).astype(np.float32)


def with_specks(pixels: Image, number: int) -> Image:
    return np.where(np.random.default_rng(number).random(pixels.shape) < 0.002, 65535, pixels)


def with_seams(pixels: Image, _: int) -> Image:
    """Where the chips of a module meet, pixels are twice as large."""
    place = np.arange(len(pixels)) + 1
    down, across = (1 + ((place % 28 < 2) & (place % (28 * chips) >= 2)) for chips in (2, 4))
    return (pixels * np.outer(down, across)).astype(np.float32)


@dataclass
class Scene:
    """Its picture shows the last frame after `lead`, and after `lead` and then `shown`."""

    shown: str
    simulator: str = CLEAR
    lead: str = CLEAN
    frames: int = 1
    noisy: bool = False  # shows the middle of a larger frame
    same_greys: bool = True  # on both sides
    rooted: tuple[bool, bool] = (True, True)  # counts are shown by their roots, as screens do
    spoil: Callable[[Image, int], Image] = lambda pixels, _: pixels
    levels: Mapping[str, Sequence[float]] = field(default_factory=dict)  # of even references
    summed: bool = False  # all the frames have one result
    changes: Mapping[str, str] = field(default_factory=dict)  # after the frames
    finale: str = ""  # the simulator's flags for one more frame, after those changes


def denoised(shown: str, flags: str = "", frames: int = 33) -> Scene:
    return Scene(shown, f"--dose 500 --wire-depth 0.5 {flags}", frames=frames, noisy=True)


def converted(shown: str, simulator: str = CLEAR, lead: str = CLEAN, frames: int = 1) -> Scene:
    """Counts go in, and something else comes out."""
    return Scene(shown, simulator, lead, frames, same_greys=False, rooted=(True, False))


def on_logarithms(shown: str, simulator: str = CLEAR, lead: str = "", frames: int = 1) -> Scene:
    lead = " | ".join(filter(None, [CLEAN, "log", lead]))
    return Scene(shown, simulator, lead, frames, same_greys=False, rooted=(False, False))


def in_three_gains(pixels: Image, number: int) -> Image:
    """As a JUNGFRAU with the references of JUNGFRAU reads 25 keV for every 100 counts."""
    kev = pixels / 4
    gain = np.digitize(kev, [300, 9000])
    codes = np.take(JUNGFRAU["jungfrau-pedestal"], gain) + kev * np.take(
        JUNGFRAU["jungfrau-gain"], gain
    )
    raw: Image = (np.take([0, 1, 3], gain) << 14 | codes.astype(int)).astype(np.uint16)
    return raw


SCENES = [
    Scene("jungfrau", lead="", same_greys=False, spoil=in_three_gains, levels=JUNGFRAU),
    Scene("offset", f"{CLEAR} --dose 6000 --offset-spread 250", lead="", same_greys=False),
    Scene("rownoise", f"{CLEAR} --no-defects", lead="offset", spoil=with_row_noise),
    Scene("lag a=0.3 b=0.12", f"{CLEAR} --dose 60000 --lag 0.3,0.12 --beam-off-after 5", frames=7),
    Scene("gain", f"{CLEAR} --dose 60000 --gain-spread 0.2 --no-defects", lead="offset"),
    Scene("defect", f"{CLEAR} --dead 60 --half-columns 3 --cluster 30", lead="offset | gain"),
    Scene("despeckle", spoil=with_specks),
    Scene("normalize roi=0,0,4,20 level=50000", f"{CLEAR} --dose 30000"),
    Scene("regulate target=12000 digital_gain=8", f"{CLEAR} --dose 25000"),
    denoised("recursive weight=0.19"),
    denoised(f"temporal {NOISE}"),
    denoised("denoise"),
    denoised("average frames=33", "--motion 0 --wire-speed 0"),
    replace(denoised("sum frames=33", "--motion 0 --wire-speed 0"), same_greys=False, summed=True),
    denoised("median size=3"),
    denoised("gaussian sigma=1.5"),
    denoised(f"bilateral {NOISE}"),
    converted("convolve kernel=1,2,1/0,0,0/-1,-2,-1"),
    Scene("blur sigma=6"),
    Scene("unsharp sigma=3 amount=1.5"),
    on_logarithms("multiscale gains=2,2,2,1.5 range=0.4"),
    converted("log"),
    converted('formula y="abs(x[0, 1] - x[0, -1])"'),
    on_logarithms("subtract", f"{ANGIOGRAM} --inject 8", frames=22),
    replace(on_logarithms("peak", f"{ANGIOGRAM} --inject 8", "subtract", 37), same_greys=True),
    replace(
        on_logarithms("roadmap", f"{ANGIOGRAM} --inject 0", frames=32),
        changes={"roadmap.phase": "guide", "roadmap.landmark": "0.15"},
        finale=f"{CLEAR} --motion 0 --inject 100",
    ),
    Scene("hold", f"{CLEAR} --beam-off-after 2", lead=f"{CLEAN} | regulate beam_min=500", frames=5),
    replace(converted("window central=0.7 gamma=1.6"), rooted=(False, False)),
    Scene("shutter central=0.9"),
    Scene("gaps chip=28 module_gap=2,4", lead=f"{CLEAN} | crop roi=0,0,168,168", spoil=with_seams),
    Scene("bin size=2"),
    Scene("crop roi=80,60,120,130"),
    Scene("flip axis=x"),
    Scene("rotate degrees=30"),
    Scene("zoom factor=2"),
    converted("tap name=linear | log | window invert=on"),
    replace(converted("fluoro", "--dose 500 --wire-depth 0.5", lead="", frames=33), noisy=True),
    converted("dsa", f"{ANGIOGRAM} --inject 8", lead="", frames=22),
    converted("ct", lead=""),
]


def simulate(scene: Scene, flags: str, frames: int, folder: Path) -> list[Image]:
    side = 2 * SIDE if scene.noisy else SIDE
    command = [find_program("fluorod-sim"), "--size", f"{side}x{side}", *flags.split()]
    command += ["--write-references", str(folder), "--write-frames", str(folder)]
    subprocess.run([*command, "--frames", str(frames)], check=True, capture_output=True)
    paths = sorted(folder.glob("raw_*.tif"))[:frames]
    return [scene.spoil(tifffile.imread(path), number) for number, path in enumerate(paths)]


def run(scene: Scene, folder: Path) -> list[Image]:
    frames = simulate(scene, scene.simulator, scene.frames, folder)
    chain = " | ".join(filter(None, [scene.lead, "tap name=before", scene.shown]))
    flags = ["--chain", chain, "--output-type", "float32", "--dark", folder / "dark.tif"]
    flags += ["--flat", folder / "flat.tif", "--defects", folder / "defects.txt"]
    with (
        Daemon(*flags, outputs=["ipc,push,tap=before", "ipc,push"]) as daemon,
        Receiver(daemon.outputs[0]) as before,
        Receiver(daemon.outputs[1]) as after,
        Sender(daemon.inputs) as sender,
    ):

        def through(pixels: Image) -> list[Image]:
            sender.send(pixels)
            return [each.receive(PATIENCE_S).pixels for each in (before, after)]

        for name, levels in scene.levels.items():
            daemon.control.load(name, np.multiply.outer(levels, np.ones(frames[0].shape)))
        for pixels in frames[:-1]:
            (sender.send if scene.summed else through)(pixels)
        sides = through(frames[-1])
        if scene.finale:
            daemon.control.set(scene.changes)
            sides = through(*simulate(scene, scene.finale, 1, folder))
    return sides


def middle(pixels: Image) -> Image:
    """Has the heart, the spine and the wire."""
    return pixels[SIDE // 2 :, SIDE * 3 // 4 :][:SIDE, :SIDE]


def shades(pixels: Image, measure: Image, greys: int) -> Image:
    """What a window has made shares of white is shown as it is."""
    is_windowed = measure.min() >= 0 and 0.5 < measure.max() <= 1
    low, high = (0, 1) if is_windowed else np.percentile(measure, [0.1, 99.7])
    steps = np.round(np.clip((pixels - low) / (high - low), 0, 1) * (greys - 1))
    shaded: Image = np.round(steps * 255 / (greys - 1)).astype(np.uint8)
    return shaded


def draw(scene: Scene, sides: list[Image]) -> Image:
    sides = [middle(each) if scene.noisy else each for each in sides]
    sides = [
        np.sqrt(np.maximum(each, 0)) if rooted else each
        for each, rooted in zip(sides, scene.rooted, strict=True)
    ]
    both = np.concatenate([each.ravel() for each in sides])

    sheet = np.full((CAPTION_HEIGHT + SIDE, 2 * SIDE + GAP), 255, np.uint8)
    depths = (NOISY_GREYS if scene.noisy else GREYS, GREYS)
    for left, pixels, greys in zip((0, SIDE + GAP), sides, depths, strict=True):
        height, width = pixels.shape
        measure = both if scene.same_greys else pixels
        sheet[CAPTION_HEIGHT:, left:][:height, :width] = shades(pixels, measure, greys)
    caption = f"before and after:  {scene.shown}"
    cv2.putText(sheet, caption, (2, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0,), 1, cv2.LINE_AA)
    return sheet


def main(folder: Path) -> None:
    scenes = {scene.shown.split()[0]: scene for scene in SCENES}
    with Daemon() as daemon:
        offered = daemon.control.stages()
    names = [each["name"] for each in offered["stages"] + offered["presets"]]
    if lacking := [name for name in names if name not in scenes]:
        sys.exit(f"tools/pictures.py has no scene for {', '.join(lacking)}")

    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            sheet = draw(scenes[name], run(scenes[name], Path(scratch)))
        _, png = cv2.imencode(".png", sheet, [cv2.IMWRITE_PNG_COMPRESSION, 9])
        (folder / f"{name}.png").write_bytes(png.tobytes())
        print(folder / f"{name}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
