"""The live page's previews, against NumPy."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from e2e.rig import DTYPES, detector, meanwhile, noise, numbered
from e2e.web import HTTP, Web
from harness.daemon import wait_until

pytestmark = pytest.mark.gpu

WHOLE = (0, 0, 4096, 4096)


def in_view(image, view):
    """The pixels, and the side of a sample's block."""
    (height, width), (x, y, w, h) = image.shape, np.array(view) / 4096
    rows = slice(int(height * y), int(np.ceil(height * (y + h))))
    part = image[rows, int(width * x) : int(np.ceil(width * (x + w)))]
    return part, int(np.ceil(max(part.shape) / 640))


def blocks(image, view):
    part, step = in_view(image, view)
    part = np.pad(part, [(0, -side % step) for side in part.shape], "edge")
    return part.reshape(len(part) // step, step, -1, step)


def reduced(image, view):
    each = blocks(image.astype(float), view)
    chosen = [0, each.shape[1] // 2]
    four = np.ma.masked_invalid(each[:, chosen][..., chosen])
    return four.mean(axis=(1, 3)).filled(np.nan).astype(np.float32)


def watch(rig, pixels, view=WHOLE, after=-1, single=False):
    """Sends the frame until it is previewed. Returns that, and the result that it shows."""
    web, results = Web(rig.daemon), {}
    with meanwhile(wait_until, lambda: web.preview(after, view, single)) as preview:
        while not preview.done():
            result = rig.through(pixels, series="<b>", meta={"kV": 70})
            results[result.header["seq"]] = result
    return preview.result(), results[preview.result()["header"]["seq"]]


@pytest.mark.parametrize("mode", ["serial", "frames", "bands", "mapped"])
def test_both_images_are_of_one_frame_in_any_view(connect, rng, mode):
    rig = connect(*HTTP, "--mode", mode, chain="recursive | gaussian | rotate")
    pixels = noise(rng, (701, 1931))
    for view in (WHOLE, (1000, 3000, 900, 1096), (4095, 4095, 1, 1), (7, 0, 4000, 2222)):
        preview, result = watch(rig, pixels := np.roll(pixels, 1), view)
        assert preview["header"] == result.header
        np.testing.assert_array_equal(preview["raw"]["samples"], reduced(pixels, view))
        np.testing.assert_array_equal(preview["processed"]["samples"], reduced(result.pixels, view))


def test_single_pixels_are_not_averaged(connect, rng):
    pixels = noise(rng, (30, 1931))
    preview, _ = watch(connect(*HTTP), pixels, single=True)
    np.testing.assert_array_equal(preview["raw"]["samples"], pixels[::4, ::4])


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_is_read_and_invalid_pixels_are_left_out(connect, rng, dtype):
    rig = connect(*HTTP, "--invalid", 7, "--output-type", dtype)
    pixels = noise(rng, (5, 700), dtype)
    pixels[rng.random(pixels.shape) < 0.5] = 7
    if dtype == "float32":
        pixels[0, :3] = np.nan, np.inf, -np.inf
    preview, result = watch(rig, pixels)
    expected = reduced(np.where(pixels == 7, np.nan, pixels), WHOLE)
    assert np.isnan(expected).any()
    np.testing.assert_array_equal(preview["raw"]["samples"], expected)
    processed = np.where(result.pixels == result.header["invalid"], np.nan, result.pixels)
    np.testing.assert_array_equal(preview["processed"]["samples"], reduced(processed, WHOLE))


def test_marks_follow_the_calibration(connect, rng):
    rig, pixels = connect(*HTTP), noise(rng, (40, 1300))
    assert not watch(rig, pixels)[0]["marks"].any()
    calibration, view = detector(rng, pixels.shape, 0.01), (100, 0, 3996, 4000)
    rig.configure("", calibration)
    marks = watch(rig, pixels, view)[0]["marks"]
    bad = (calibration.defects | (calibration.flat == 50)) & ~calibration.mask
    np.testing.assert_array_equal(marks & 2 > 0, blocks(calibration.mask, view).any(axis=(1, 3)))
    np.testing.assert_array_equal(marks == 1, blocks(bad, view).any(axis=(1, 3)) & (marks & 2 == 0))


def test_watching_changes_no_result(connect, rng):
    chain = "recursive weight=0.05 | median"
    watched, alone = connect(*HTTP, chain=chain), connect(chain=chain)
    web = Web(watched.daemon)

    def three_previews():
        preview = {"number": 0}
        for _ in range(3):
            preview = wait_until(lambda last=preview: web.preview(last["number"]))

    with meanwhile(three_previews) as viewer:
        while not viewer.done():
            pixels = noise(rng, (48, 64))
            result = watched.through(pixels)
            np.testing.assert_array_equal(result.pixels, alone.through(pixels).pixels)
    assert result.header["generation"] == 0


def test_many_viewers_share_five_previews_a_second(connect):
    rig = connect(*HTTP)
    web, began = Web(rig.daemon), time.monotonic()
    for _ in range(20):
        rig.through(numbered(0))
    assert web.preview() is None, "a frame was previewed while nobody watched"

    def view(which):
        preview = {"number": -1}
        for _ in range(2):
            preview = wait_until(lambda last=preview: web.preview(last["number"], which))
            assert preview["raw"]["rect"][2] == which[2] // 1024
        return preview["number"]

    with ThreadPoolExecutor(12) as pool:
        viewers = [pool.submit(view, (0, 0, 1024 * (1 + i % 3), 4096)) for i in range(12)]
        while not all(each.done() for each in viewers):
            rig.through(numbered(1, (4, 4)))
    assert max(each.result() for each in viewers) <= 1 + 5 * (time.monotonic() - began)


def test_a_newcomer_to_a_stalled_stream_gets_the_last_picture_once(connect):
    rig = connect(*HTTP)
    watch(rig, numbered(9))
    web = Web(rig.daemon)
    last = web.preview()
    assert (last["raw"]["samples"] == 9).all()
    assert web.preview(last["number"]) is None


def test_a_wrong_view_is_refused(start):
    web = Web(start(*HTTP))
    for view in ("", "0,0,1", "0,0,0,1", "-1,0,1,1", "1,0,4096,1", "0,0,1,1,", "0,0,1," + "9" * 30):
        assert web.ask(f"/api/preview?view={view}").status == 400
    assert web.ask("/api/preview?after=x").status == 400
