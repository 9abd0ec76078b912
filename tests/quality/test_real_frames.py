"""The `fluoro` preset on real fluoroscopy, with a black surround and without a calibration."""

import numpy as np
import pytest

from e2e.rig import Rig, start_daemon

cv2 = pytest.importorskip("cv2")


def on_screen(frames, without=""):
    with start_daemon("--output-type", "uint8", chain="fluoro") as daemon, Rig(daemon) as rig:
        rig.control.chain(rig.control.chain()["chain"].replace(without, ""))
        return [result.pixels for result in rig.process(frames)]


def roughness(pixels):
    """The finest detail, which is mostly noise."""
    return np.std(cv2.Laplacian(pixels, cv2.CV_32F))


def depth_of_marker(pixels, x, y):
    patch = cv2.getRectSubPix(pixels, (13, 13), (x, y), patchType=cv2.CV_32F)
    return np.median(patch) - patch[5:8, 5:8].mean()


def test_the_knee_gains_contrast(data):
    path = data / "autoscoper-knee/L_Hop_Cam1_001_UND.0180.tif"
    raw = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    (shown,) = on_screen([raw])
    joint = np.s_[650:1110, 650:1110]
    assert shown[joint].std() > 1.5 * raw[joint].std()
    assert 0 < np.percentile(shown[joint], 1) < np.percentile(shown[joint], 99) < 255


def test_the_cine_loses_noise_and_keeps_its_moving_markers(data):
    video = cv2.VideoCapture(str(data / "xromm-pig-cine/20061229susD_Trial01_cam2_reduced.avi"))
    raw = [video.read()[1][..., 0] for _ in range(25)]
    shown, noisy = on_screen(raw), on_screen(raw, without="denoise |")
    jaw = np.s_[380:620, 620:720]
    assert roughness(shown[-1][jaw]) < 0.5 * roughness(noisy[-1][jaw])

    # Its columns are x and y in camera 1 and in camera 2, for one marker after another.
    tracks = np.genfromtxt(data / "xromm-pig-cine/trial01_2dpts.csv", delimiter=",", skip_header=1)
    markers = tracks.reshape(len(tracks), -1, 4)[..., 2:]

    def depths(frames):
        late = range(15, 25)
        return np.mean([[depth_of_marker(frames[n], *at) for at in markers[n]] for n in late], 0)

    assert (depths(shown) > 0.8 * depths(noisy)).all()
