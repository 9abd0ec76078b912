"""One frame after every stage."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from e2e.calibrating import ctl, ctl_json
from e2e.compare import assert_identical
from e2e.rig import detector, meanwhile, noise
from fluorod import ControlError
from reference import Chain

pytestmark = pytest.mark.gpu


def feed(rig, frames, request):
    """Sends the frames round and round until the request is done, and returns their results."""
    numbers = itertools.takewhile(lambda n: not (n and request.done()), itertools.count())
    return [rig.through(frames[number % len(frames)], number) for number in numbers]


def test_every_stage_shows_the_same_frame(rig, rng):
    steps = ["offset", "gain", "defect", "regulate", "recursive weight=0.5 name=calm", "median"]
    frames, calibration = noise(rng, (7, 33, 140)), detector(rng, (33, 140))
    rig.configure(" | ".join(steps), calibration)
    with meanwhile(rig.control.snapshot) as request:
        results = feed(rig, frames, request)
    snapshot = request.result()
    names = [stage["name"] for stage in snapshot["stages"]]
    assert names == ["raw", "offset", "gain", "defect", "regulate", "calm", "median"]

    assert_array_equal(snapshot["stages"][0]["pixels"], frames[snapshot["frame"] % 7])
    for count, stage in enumerate(snapshot["stages"][1:], 1):
        chain = Chain(" | ".join(steps[:count]), calibration)
        *_, expected = (chain(frames[number % 7]) for number in range(snapshot["frame"] + 1))
        assert_allclose(stage["pixels"], expected.exact, atol=0.1)
    assert_array_equal(stage["pixels"], results[snapshot["frame"]].pixels)
    assert snapshot["generation"] == results[0].header["generation"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "offset | lag a=0.3 b=0.1 | gain | defect | regulate k=9 | recursive weight=0.1 | median",
        "defect | rownoise | temporal | average frames=4 | bilateral",
        "offset | gain | peak | log | multiscale | window | bin size=2 | rotate turns=1",
    ],
)
def test_snapshots_do_not_disturb_the_stream(rig, rng, text):
    frames = noise(rng, (7, 70, 140))
    rig.configure(text, detector(rng, (70, 140)))
    with meanwhile(lambda: [rig.control.snapshot() for _ in range(5)]) as request:
        watched = feed(rig, frames, request)
    assert request.result()[-1]["stages"][-1]["pixels"].shape == watched[0].pixels.shape
    rig.sender.end()
    rig.receive()
    assert_identical(watched, rig.process([frames[number % 7] for number in range(len(watched))]))


def test_ctl_saves_tiff_and_png(rig, rng, tmp_path):
    tifffile = pytest.importorskip("tifffile")
    imread = pytest.importorskip("matplotlib.image").imread
    pixels = noise(rng, (30, 50))
    rig.configure("convolve kernel=2 name=twice | crop roi=5,0,20,10")
    for form in ("tiff", "png"):
        folder = tmp_path / "new" / form
        with meanwhile(ctl_json, rig.daemon, "snapshot", folder, "--format", form) as request:
            feed(rig, [pixels], request)
    names = ["00-raw.tif", "01-twice.tif", "02-crop.tif"]
    assert sorted(path.name for path in (tmp_path / "new/tiff").iterdir()) == names
    images = (pixels, pixels * 2.0, pixels[:10, 5:25] * 2.0)
    for name, stage, image in zip(names, request.result()["stages"], images, strict=True):
        assert_array_equal(tifffile.imread(tmp_path / "new/tiff" / name), image)
        assert_allclose(imread(stage["file"]), np.interp(image, stage["window"], [0, 1]), atol=3e-3)


def test_a_snapshot_without_frames_says_so(rig, tmp_path):
    with pytest.raises(ControlError, match="no frame came"):
        rig.control.snapshot(timeout=0.05)
    assert "no frame" in ctl(
        rig.daemon, "snapshot", tmp_path / "a", "--timeout", 0.05, exit_status=1
    )
    assert "tiff or png" in ctl(rig.daemon, "snapshot", tmp_path, "--format", "gif", exit_status=2)
    assert list(tmp_path.iterdir()) == []
