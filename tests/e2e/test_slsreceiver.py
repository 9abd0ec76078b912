"""What slsReceiver says about lost frames, lost packets and narrow pixels: in its recorded streams,
and in messages built after its source."""

import io
import json
import zipfile

import numpy as np
import pytest

from e2e.calibrating import await_calibrating
from e2e.dialects import sls, sls_end
from e2e.rig import meanwhile, numbered
from harness.daemon import PATIENCE_S

EIGER, JUNGFRAU, MOENCH, MYTHEN3 = 1, 3, 5, 6
# What has no data comes out as this.
FILL = 7
MARKING = {"chain": f"defect fill={FILL}"}


@pytest.fixture
def recorded(data):
    def messages_of(name, port=0):
        messages = {}
        with zipfile.ZipFile(data / "slsreceiver-streams" / f"{name}.zip") as archive:
            for entry in archive.namelist():
                if entry.startswith(f"{port}/"):
                    messages.setdefault(entry[:-2], []).append(archive.read(entry))
        return list(messages.values())

    return messages_of


def replay(rig, messages):
    with meanwhile(rig.send, *messages):
        return [result.pixels.copy() for result in rig.series(PATIENCE_S)]


def troubles(rig):
    status = rig.control.status()
    counts = status["frames"] | status["inputs"][0]
    keys = "missing", "rejected", "incomplete", "series_aborted"
    return {key: counts[key] for key in keys if counts[key]}


@pytest.mark.parametrize("which", ["first", "last"])
def test_frames_lost_at_either_end_are_missing(foreign, recorded, which):
    rig = foreign()
    assert len(replay(rig, recorded(f"jungfrau-{which}-frames-lost"))) == 4
    assert troubles(rig) == {"missing": 2, "series_aborted": 1}
    assert "ended after 4 of 6 frames" in rig.control.status()["last_error"]


def test_lost_packets_have_no_data(foreign, recorded):
    rig = foreign(**MARKING)
    results = replay(rig, recorded("jungfrau-packets-lost"))
    expected = results[2].copy()
    expected[40:80] = FILL
    assert np.array_equal(results[3], expected)
    assert troubles(rig) == {"incomplete": 1}


@pytest.mark.parametrize("name", ["jungfrau-packets-lost", "jungfrau-256-rows"])
def test_padding_stays_out_of_a_dark(foreign, recorded, name):
    rig, messages = foreign(), recorded(name)
    frames = np.array([np.frombuffer(parts[1], "<u2") for parts in messages[:-1]])
    # Forced, since the test pattern is as bright as a lit frame.
    with meanwhile(lambda: rig.control.calibrate("dark", len(frames), force=True)):
        await_calibrating(rig.control)
        replay(rig, messages)
    rig.control.save_set("seen")
    dark = np.load(io.BytesIO(rig.control.export_set("seen")))["dark"]
    expected = np.ma.masked_equal(frames, 0xFFFF).mean(axis=0).filled(np.nan)
    np.testing.assert_allclose(dark.ravel(), expected, rtol=1e-6)


def test_rows_that_were_not_read_have_no_data_and_are_no_loss(foreign, recorded):
    rig = foreign(**MARKING)
    messages = recorded("jungfrau-256-rows")
    expected = np.frombuffer(messages[1][1], "<u2").reshape(512, 1024).copy()
    expected[:128] = expected[384:] = FILL
    assert np.array_equal(replay(rig, messages)[1], expected)
    assert troubles(rig) == {}
    assert rig.control.status()["last_error"] is None


def test_twelve_bits_hold_the_servers_pattern(foreign, recorded):
    rig = foreign()
    halves = np.hsplit(np.arange(256 * 1024).reshape(256, 1024) % 4096, 2)
    for port, pattern in enumerate(halves * 2):
        messages = recorded("eiger-12-bit", port)
        flipped = json.loads(messages[0][0])["flipRows"]
        for pixels in replay(rig, messages):
            assert np.array_equal(pixels, pattern[::-1] if flipped else pattern)
    assert troubles(rig) == {}


def test_tiles_on_one_input_make_one_series(foreign, recorded):
    rig = foreign()
    ports = [recorded("jungfrau-two-modules", port) for port in range(4)]
    interleaved = [message for step in zip(*ports, strict=True) for message in step]
    del interleaved[9]
    assert len(replay(rig, interleaved)) == 11
    assert troubles(rig) == {"missing": 1, "series_aborted": 1}
    assert rig.control.status()["last_series"]["frames"] == 12


@pytest.mark.parametrize("frames", [3, 7, 99_999, 123_457, 10**9 + 7])
def test_progress_of_six_digits_invents_no_loss(foreign, frames):
    def acquisition(*numbers):
        progress = [float(f"{100 * (number + 1) / frames:g}") for number in numbers]
        return [sls(numbered(0), n, progress=p) for n, p in zip(numbers, progress, strict=True)]

    rig = foreign()
    replay(rig, [*acquisition(frames - 2, frames - 1), sls_end()])
    assert troubles(rig) == {}
    replay(rig, [*acquisition(1), sls_end()])
    assert frames * (1 - 1e-5) - 1.5 < troubles(rig)["missing"] <= frames - 1


def pack(pixels, bits):
    """The lowest bit comes first, but of 4 bits the first pixel has the high half."""
    values = pixels.reshape(-1, 2)[:, ::-1] if bits == 4 else pixels
    return np.packbits(values.reshape(-1, 1) >> np.arange(bits) & 1, bitorder="little")


@pytest.mark.parametrize("bits", [4, 8, 12, 16])
def test_a_full_counter_is_a_count_and_padding_is_none(foreign, rng, bits):
    rig = foreign(**MARKING)
    pixels = rng.integers(0, min(2**bits, 4096), (32, 512))
    pixels[2, 8:200] = min(2**bits, 4096) - 1
    data = pack(pixels, bits)
    keys = {"bitmode": bits, "detType": EIGER}
    assert np.array_equal(rig.through(sls(pixels, 0, data.tobytes(), **keys)).pixels, pixels)

    data[4096:5120] = 0xFF
    pixels.flat[4096 * 8 // bits : -(-5120 * 8 // bits)] = FILL
    padded = sls(pixels, 1, data.tobytes(), completeImage=0, flipRows=1, **keys)
    assert np.array_equal(rig.through(padded).pixels, pixels[::-1])


def test_padding_in_packets_of_another_size(foreign):
    rig, pixels = foreign(**MARKING), np.array([[1, 255]], np.uint8)
    assert rig.through(sls(pixels, 0, detType=MYTHEN3)).pixels.tolist() == [[1, 255]]
    padded = sls(pixels, 1, detType=MYTHEN3, completeImage=0)
    assert rig.through(padded).pixels.tolist() == [[1, FILL]]


@pytest.mark.parametrize(
    ("detector", "shape", "rows_a_packet", "rows_of_each_frame", "incomplete"),
    [
        (JUNGFRAU, (512, 1024), 4, [(248, 264), (248, 264)], 0),
        (JUNGFRAU, (512, 1024), 4, [(248, 264), (252, 260), (248, 260)], 2),
        (JUNGFRAU, (512, 1024), 4, [(0, 500)], 1),
        (JUNGFRAU, (512, 1024), 4, [(4, 508), (4, 508), (0, 512)], 2),
        (JUNGFRAU, (256, 1024), 4, [(128, 256)], 0),
        (MOENCH, (400, 400), 8, [(192, 208)], 0),
        (EIGER, (256, 512), 4, [(0, 64)], 0),
        (EIGER, (256, 512), 1, [(0, 64), (0, 63)], 1),
        (EIGER, (256, 512), 1, [(1, 256)], 1),
    ],
)
def test_lost_packets_are_told_from_unread_rows(
    foreign, detector, shape, rows_a_packet, rows_of_each_frame, incomplete
):
    def message(number, first, last):
        pixels = np.full(shape, 0xFFFF, np.uint16)
        pixels[first:last] = 1
        said = {"completeImage": int(last - first == shape[0]), "detType": detector}
        return sls(pixels, number, packetNumber=(last - first) // rows_a_packet, **said)

    rig = foreign()
    replay(rig, [*(message(n, *rows) for n, rows in enumerate(rows_of_each_frame)), sls_end()])
    assert rig.input_status()["incomplete"] == incomplete
