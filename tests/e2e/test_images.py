"""Masks, road maps, peak and held images are saved and loaded."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from e2e.calibrating import ctl
from e2e.rig import noise, numbered
from e2e.test_sets import set_at
from fluorod import ControlError

SHAPE = (9, 37)


def lit(rig, pixels, **keys):
    return rig.through(pixels, beam=True, **keys).pixels


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("chain", "file", "kept", "shown"),
    [
        ("subtract frames=3 steady=0.9", "a.tif", lambda f: f.mean(0), lambda x, kept: x - kept),
        ("roadmap", "a.npy", lambda f: f.max(0), np.maximum),
        ("peak keep=min", "a.TIFF", lambda f: f.min(0), np.minimum),
        ("hold full=0", "a.npy", lambda f: f[-1], lambda _, kept: kept),
    ],
)
def test_an_image_outlasts_the_daemon(connect, rng, tmp_path, chain, file, kept, shown):
    stage, path, frames = chain.split()[0], tmp_path / file, noise(rng, (8, *SHAPE))
    rig = connect(chain=chain)
    assert "yet" in ctl(rig.daemon, "image", "save", stage, path, exit_status=1)
    assert not path.exists()
    for pixels in frames[:3]:
        lit(rig, pixels)
    assert "37 x 9" in ctl(rig.daemon, "image", "save", stage, path)
    saved = np.load(path) if file.endswith("npy") else tifffile.imread(path)
    assert saved.dtype == np.float32
    assert_allclose(saved, kept(frames[:3]), rtol=1e-6)

    daemons = connect(chain=chain), rig
    for rig in daemons:
        ctl(rig.daemon, "image", "load", stage, path)
        assert_array_equal(rig.control.image(stage), saved)
        # The state has two sides that take turns, so one frame would not show that both have it.
        image = saved
        for pixels in frames[3:]:
            expected = shown(pixels, image)
            assert_array_equal(rig.through(pixels, beam=stage != "hold").pixels, expected)
            image = expected if stage in ("roadmap", "peak") else image
        assert_array_equal(rig.control.image(stage), image)


@pytest.mark.gpu
def test_a_loaded_map_lasts_until_a_cue(rig, rng):
    rig.control.chain("roadmap phase=guide")
    pixels = noise(rng, SHAPE)
    for _ in range(3):
        image = noise(rng, SHAPE, "float32")
        image[0, :2] = np.nan, np.inf
        rig.control.load_image("roadmap", image)
        for turn, landmark in enumerate((0, 0, 0.5)):
            rig.control.set({"roadmap.landmark": landmark})
            live = lit(rig, pixels, series=str(turn), source="other" if turn == 1 else None)
            expected = pixels - (1 - landmark) * np.where(np.isfinite(image), image, pixels)
            assert_allclose(live, expected, rtol=1e-6, atol=0.01)
    assert np.isnan(rig.control.image("roadmap")[0, :2]).all()

    rig.control.cue("roadmap")
    with pytest.raises(ControlError, match="no road map yet"):
        rig.control.image("roadmap")
    assert_array_equal(lit(rig, pixels), pixels)
    assert_array_equal(lit(rig, pixels, source="new"), pixels)


def test_each_mode_and_source_has_its_image(connect):
    rig = connect(chain="offset | subtract frames=1")
    shapes = {"a": (4, 6), "b": (4, 6), "small": (2, 3)}
    for name, shape in shapes.items():
        rig.control.import_set(name, set_at(0, shape))
    for value, (name, source) in enumerate([("a", "x"), ("a", "y"), ("small", "x"), ("b", "x")], 1):
        lit(rig, numbered(value, shapes[name]), mode=name, source=source)
    asked = [{}, {"mode": "a"}, {"mode": "a", "source": "x"}, {"source": "y"}, {"mode": "small"}]
    assert [rig.control.image("subtract", **keys)[0, 0] for keys in asked] == [4, 2, 1, 2, 3]

    def masks():
        return [
            50 - lit(rig, numbered(50, shape), mode=name, source="x")[0, 0]
            for name, shape in shapes.items()
        ]

    rig.control.load_image("subtract", numbered(10), mode="b")
    assert masks() == [1, 10, 3]
    rig.control.load_image("subtract", numbered(20))
    assert masks() == [20, 20, 3]
    with pytest.raises(ControlError, match=r"6 x 4.*reach subtract are 3 x 2"):
        rig.control.load_image("subtract", numbered(30), mode="small")


def test_what_cannot_be_loaded_is_named_and_changes_nothing(rig, tmp_path):
    rig.control.chain("median | bin | subtract frames=1")
    lit(rig, numbered(5))
    generation = rig.control.status()["generation"]
    np.save(tmp_path / "unbinned.npy", numbered(1))
    np.save(tmp_path / "stack.npy", np.ones((2, 2, 3), "f4"))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "unbinned.npy").read_bytes()[:-5])
    for action, stage, name, exit_status, cause in [
        ("load", "subtract", "unbinned.npy", 1, "reach subtract are 3 x 2"),
        ("load", "subtract", "stack.npy", 1, "2 images"),
        ("load", "subtract", "cut.npy", 1, "cut.npy"),
        ("load", "median", "unbinned.npy", 2, "median holds no image"),
        ("save", "roadmap", "a.tif", 2, "nothing named 'roadmap'"),
        ("save", "subtract", "a.png", 2, ".tif or .npy"),
        ("save", "subtract", "absent/a.tif", 1, "absent"),
        ("keep", "subtract", "a.tif", 2, "save"),
    ]:
        assert cause in ctl(
            rig.daemon, "image", action, stage, tmp_path / name, exit_status=exit_status
        )
    with pytest.raises(ControlError, match="24 bytes"):
        rig.control.request("image", b"1234", action="load", stage="subtract", shape=[2, 3])
    assert rig.control.status()["generation"] == generation
    assert_array_equal(lit(rig, numbered(5)), 0)
    assert {each["name"] for each in rig.control.stages()["stages"] if each["image"]} >= {
        "subtract",
        "roadmap",
        "peak",
        "hold",
    }
