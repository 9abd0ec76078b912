"""Low-dose fluoroscopy whose truth is known: a still picture is moved about, and exposed on a panel
with a scintillator."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from quality.simulated import simulate

SIDE, FRAMES = 192, 32
CANVAS = 288  # leaves room for the pan
PHOTONS = 50  # in the mean
COUNTS_PER_PHOTON, OFFSET, READ_NOISE, BLUR = 10, 300, 5, 0.7
MOTIONS = ("still", "pan", "breath", "layers", "wire")
Y, X = np.indices((SIDE, SIDE), np.float32)


@dataclass
class Scene:
    truth: np.ndarray  # frame, row, column; in counts above the dark
    raw: np.ndarray
    bare: np.ndarray  # the truth without the wire


def _canvas(pixels, smoothing):
    """Real frames are noisy themselves, which would pass for detail."""
    small = cv2.resize(np.float32(pixels), (CANVAS, CANVAS), interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(small, (0, 0), smoothing) + 0.05 * small.mean()


def simulated_chest():
    return _canvas(simulate("384x384", 1, wire_depth=0).truth[0], 0.5)


def real_anatomy(data: Path):
    """The constants of `denoise` were fitted to another frame and another camera."""
    path = data / "autoscoper-knee/L_Hop_Cam1_001_UND.0180.tif"
    knee = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)[450:1250, 480:1280]
    video = cv2.VideoCapture(str(data / "xromm-pig-cine/20061229susD_Trial01_cam2_reduced.avi"))
    jaw = video.read()[1][330:830, 450:950, 0]
    return {"knee": _canvas(knee, 0.8), "jaw": _canvas(jaw, 0.8)}


def _view(canvas, motion, number):
    def at(x, y):
        return cv2.remap(canvas, np.float32(X + x), np.float32(Y + y), cv2.INTER_CUBIC)

    middle = (CANVAS - SIDE) / 2
    if motion == "pan":
        return at(8 + 2.4 * number, 30 + 0.7 * number)
    if motion in ("still", "wire"):
        return at(middle, middle)
    depth = np.sin(number / 8)
    breathing = at(middle + 3 * depth * (X / SIDE - 0.5), middle + 10 * depth * (0.3 + Y / SIDE))
    return breathing if motion == "breath" else np.sqrt(breathing * at(middle, middle).T)


def _wire(number):
    """It takes a quarter of the beam, is 2 pixels wide, and moves by up to 5 pixels a frame."""
    course = 96 + 25 * np.cos(Y / 40) + (6 + Y / 32) * np.sin(number / 2.4)
    distance = (X - course) / np.hypot(1, np.gradient(course, axis=0))
    return 1 - 0.25 * 0.5 ** np.minimum(distance**2, 60)


def _light(photons):
    return COUNTS_PER_PHOTON * np.stack(
        [cv2.GaussianBlur(np.float32(each), (0, 0), BLUR) for each in photons]
    )


def expose(rng, photons):
    counts = _light(rng.poisson(photons)) + rng.normal(OFFSET, READ_NOISE, photons.shape)
    return counts.round().astype(np.uint16)


def film(rng, canvas, motion):
    bare = np.stack([_view(canvas, motion, number) for number in range(FRAMES)]).clip(0)
    bare *= PHOTONS / bare.mean()
    photons = bare * [_wire(number) for number in range(FRAMES)] if motion == "wire" else bare
    return Scene(_light(photons), expose(rng, photons), _light(bare))
