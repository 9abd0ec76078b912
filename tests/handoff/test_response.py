"""`measure response`, `defects` and `all` against a panel whose figures are chosen."""

import re

import h5py
import numpy as np
import pytest
import tifffile
from panels import edge, spoil, trend

from harness.browser import chromium

SHAPE = 96, 128
GAIN, READ_NOISE, OFFSET = 2.5, 6, 900
DOSES = 40, 400, 2000, 8000


@pytest.fixture
def panel(rng):
    dark, gains = rng.normal(OFFSET, 40, SHAPE), rng.normal(1, 0.02, SHAPE) * trend(SHAPE)

    def expose(photons, frames=6, bend=0):
        jitter = 1 + 0.01 * np.resize([1, -1], (frames, 1, 1))
        signal = GAIN * rng.poisson(photons * jitter * gains)
        counts = (
            dark + signal * (1 - bend * signal / 20000) + rng.normal(0, READ_NOISE, signal.shape)
        )
        return counts.round().clip(0, 65535).astype(np.uint16)

    expose.gains = gains
    return expose


def test_gain_read_noise_and_snr(measure, panel, rng):
    dark, *flats = np.split(spoil(np.concatenate([panel(each) for each in (0, *DOSES)]), rng), 5)
    result = measure("response", *flats, "--dark", dark, "--dose", "1,10,50,200")
    signals = GAIN * panel.gains.mean() * np.array(DOSES)
    assert (result["gain"], result["read_noise"]) == pytest.approx((GAIN, READ_NOISE), rel=0.02)
    assert result["snr"] == pytest.approx(signals / np.sqrt(GAIN * signals + 36), rel=0.02)
    assert result["sensitivity"] == pytest.approx(signals[0], rel=0.02)
    assert (result["linearity"] > 0.9999, result["nonlinearity"] < 0.002) == (True, True)
    assert result["warnings"] == []


def test_a_bent_response_and_a_saturated_dose(measure, panel):
    doses = np.array([0, 2000, 4000, 6000, 8000])
    flats = [panel(dose, 2, bend=0.1) for dose in doses]
    flats.append(panel(12000, 2).clip(0, 28000))
    result = measure("response", *flats, "--dose", "0,2,4,6,8,12")
    linear = GAIN * doses[:, None] * panel.gains.ravel()
    signals = (linear * (1 - 0.1 * linear / 20000)).mean(1)
    misfit = signals - np.polyval(np.polyfit(doses, signals, 1), doses)
    assert result["nonlinearity"] == pytest.approx(abs(misfit).max() / signals[-1], rel=0.05)
    assert result["saturated"] == [False] * 5 + [True]


def test_the_ways_to_find_the_dark(measure, panel):
    dark, flats = panel(0), [panel(each) for each in DOSES]
    corrected = [flat - panel(0, 64).mean(0) for flat in flats]
    for words, warning in (
        ((np.concatenate([dark, *flats]),), "taken as the dark"),
        ((*dark[:2], *flats[1][:4:2], *flats[2][:4:2]), "taken as the dark"),
        (corrected, "no offset"),
    ):
        result = measure("response", *words)
        assert result["gain"] == pytest.approx(GAIN, rel=0.03)
        assert result["read_noise"] == pytest.approx(READ_NOISE, rel=0.06)
        assert warning in result["warnings"][0]
    unknown = measure("response", panel(1000), panel(2000), panel(4000))
    assert (unknown["read_noise"], unknown["snr"]) == (None, None)


def test_what_gives_no_response_is_refused(measure, panel):
    flats = [panel(each, 2) for each in DOSES]
    assert "several doses" in measure("response", flats[1], status=1)
    assert "one frame" in measure("response", *(flat[0] for flat in flats), status=1)
    assert "of 4 doses" in measure("response", *flats, "--dose=1,2", status=1)
    assert "order" in measure("response", *flats, "--dose=4,3,2,1", status=1)
    assert "no part" in measure("response", *flats, "--fluence=1", status=2)


def test_a_real_camera(data, measure):
    scan = data / "diad-k11/k11-18014.nxs"
    with h5py.File(scan) as file:
        keys = file["entry/instrument/imaging/image_key"][()]
        darks = file["entry/imaging/data"][keys == 2]
    noises = darks.std(0, ddof=1)
    is_noisy = noises > 6 * np.median(noises)
    assert measure("defects", scan, "--dark", scan)["noisy"] == is_noisy.sum() > 0

    result = measure("response", scan, "--dark", scan)
    # Its noise has long tails, of which the farthest count as outliers.
    assert np.median(noises) < result["read_noise"] < np.sqrt(np.mean(noises[~is_noisy] ** 2))
    assert result["signal"][0] == pytest.approx((44974.6 + 45659.9) / 2 - 99.2, rel=0.01)


def test_every_class_of_defect(measure, rng):
    gains, noises, lags = rng.normal(1, 0.03, SHAPE) * trend(SHAPE), np.ones(SHAPE), np.ones(SHAPE)
    truth, bends = np.zeros(SHAPE, np.uint8), np.ones(SHAPE)
    for number, plane, factor, where in (
        (1, gains, 0, np.s_[:48, 7]),
        (1, gains, 0, np.s_[60:63, 20:23]),
        (2, gains, 1.5, np.s_[0, 127]),
        (3, gains, 0.45, np.s_[60:76, 90:106]),
        (4, noises, 9, np.s_[30, 30]),
        (7, bends, 1.02, np.s_[40, 40]),
        (8, lags, 2.6, np.s_[50, 50]),
    ):
        plane[where] *= factor
        truth[where] = number
    gains[61, 21], truth[61, 21] = gains[58, 21], 9
    gains[80, 60], noises[80, 61], bends[80, 62], lags[80, 63] = 0.8, 4, 1.004, 1.5  # within limits

    def frames(signal, count):
        return 500 + signal * gains + 5 * noises * rng.normal(size=(count, *SHAPE))

    words = frames(30000, 4), frames(8000 * bends, 4), "--dark", frames(0, 32)
    result = measure("defects", *words, "--afterglow", frames(600 * lags, 1), "--map=map.tif")
    assert np.array_equal(tifffile.imread("map.tif"), truth)
    names = "dead", "over", "under", "noisy", "non_uniform", "lag", "bad_neighbourhood"
    assert [result[name] for name in names] == [56, 1, 256, 1, 1, 1, 1]
    assert result["cluster_kernel"] == 5 + 256 - 4  # a corner has five good neighbours

    fewer = measure("defects", words[0], *words[2:], "--noisy=3")
    assert (fewer["non_uniform"], fewer["lag"], fewer["noisy"]) == (None, None, 2)


def test_the_report_stands_alone_in_a_browser(measure, refused, panel, tmp_path):
    name = "<script>flat & é.npy"
    np.save(name, panel(8000, 8))
    words = panel(400, 8), panel(2000, 8), name, "--dark", panel(0, 8), "--dose=1,5,20"
    words += "--edge", panel(8000 * edge(3, shape=SHAPE), 16), "--fluence=4e5", "--report=r.html"
    result = measure("all", *words)
    assert result.keys() == {"response", "mtf", "nps", "defects"}
    assert "--force" in refused("measure", "mtf", name, "--report=r.html")
    assert "edge" in refused("measure", "mtf", name, "--report=r.html", "--force", "--pixel-mm=1")

    with chromium() as browser:
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())
        assert [url for url in requests if not re.match("data:|.*r.html$", url)] == []
        assert (page.locator("svg").count(), page.locator("script").count()) == (8, 0)
        assert page.evaluate("document.images[0].naturalWidth") == SHAPE[1]
        text = page.inner_text("body")
    assert name in text
    assert f"{result['mtf']['mtf50']:.4g} cycles/mm" in text


@pytest.mark.parametrize("mask", ["bad.npy", "good.npy,invert", "bits.npy,bits=2"])
def test_a_mask_is_read_as_everywhere_else(measure, rng, mask):
    bad = np.zeros((40, 50), np.uint8)
    bad[:, :4] = 1
    for name, image in ("bad", bad), ("good", 1 - bad), ("bits", 2 * bad + 1):
        np.save(f"{name}.npy", image)
    dark, flat = (rng.normal(level, 3, (4, *bad.shape)) for level in (100, 5000))
    assert measure("defects", flat, "--dark", dark, "--mask", mask)["pixels"] == 40 * 46
