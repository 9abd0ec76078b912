"""What slsReceiver says about lost frames, lost packets and narrow pixels: in its recorded streams,
and in messages built after its source."""

import io
import zipfile

import numpy as np
import pytest
import zmq

from e2e.calibrating import await_calibrating
from e2e.dialects import sls, sls_end
from e2e.rig import meanwhile, numbered
from e2e.test_jungfrau import references
from fluorod import Receiver
from harness.daemon import PATIENCE_S

EIGER, JUNGFRAU, MOENCH, MYTHEN3 = 1, 3, 5, 6
TWO_MODULES = "jungfrau-two-modules"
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


@pytest.fixture
def four_ports(start, plain_socket, recorded):
    """Replays a recording to four inputs, the first `lengths` messages of each port."""

    def replayed(name, *flags, acquisitions=1, lengths=(None,) * 4, **options):
        flags = flags if "--tile-ms" in flags else ("--tile-ms", 60000, *flags)
        daemon = start(*flags, inputs=["ipc"] * 4, **options)
        with Receiver(daemon.outputs) as receiver:
            for port, endpoint in enumerate(daemon.inputs):
                socket = plain_socket(zmq.PUSH, endpoint)
                for parts in recorded(name, port)[: lengths[port]] * acquisitions:
                    socket.send_multipart(parts)
            series = (receiver.series(PATIENCE_S) for _ in range(acquisitions))
            return daemon, [result.pixels.copy() for each in series for result in each]

    return replayed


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


def test_twelve_bits_hold_the_servers_pattern(four_ports):
    pattern = np.arange(256 * 1024).reshape(256, 1024) % 4096
    _, results = four_ports("eiger-12-bit")
    assert len(results) == 2
    # The second half module has `flipRows`, and its first port is the right one.
    expected = np.vstack([pattern, np.roll(pattern, 512, axis=1)[::-1]])
    assert all(np.array_equal(pixels, expected) for pixels in results)


def stacked(recorded):
    tiles = [[parts[1] for parts in recorded(TWO_MODULES, port)[:-1]] for port in range(4)]
    frames = [b"".join(each) for each in zip(*tiles, strict=True)]
    return np.frombuffer(b"".join(frames), "<u2").reshape(3, 1024, 1024)


def test_four_ports_make_whole_frames_in_each_acquisition(four_ports, recorded):
    daemon, results = four_ports(TWO_MODULES, acquisitions=2)
    assert np.array_equal(results, np.tile(stacked(recorded), (2, 1, 1)))
    status = daemon.await_counts(received=6, processed=6, missing=0, incomplete=0)
    assert (status["last_series"]["number"], status["last_series"]["frames"]) == (2, 3)
    assert status["last_error"] is None


@pytest.mark.arithmetic
def test_four_ports_make_frames_in_kev_as_aare_does(four_ports, recorded, rng, tmp_path):
    import aare

    _, pedestals, gains = references(rng, (1024, 1024))
    flags = []
    for name, images in ("pedestal", pedestals), ("gain", gains):
        np.save(path := tmp_path / f"{name}.npy", images)
        flags += [f"--jungfrau-{name}", path]
    _, results = four_ports(TWO_MODULES, *flags, chain="jungfrau")
    raw = stacked(recorded).copy()
    expected = aare.apply_calibration(raw, pd=np.float64(pedestals), cal=np.float64(gains))
    np.testing.assert_allclose(results, expected, rtol=1e-6)


def test_a_port_that_falls_silent_costs_only_its_rows(four_ports, recorded):
    daemon, results = four_ports(TWO_MODULES, "--tile-ms", 1500, lengths=(4, 4, 1, 4))
    expected = stacked(recorded).copy()
    expected[1:, 512:768] = 0xFFFF
    assert np.array_equal(results, expected)
    status = daemon.await_counts(received=3, processed=3, missing=0, incomplete=2)
    assert status["last_error"].startswith("frame 2 lacks tile [2, 0] from ipc://")


@pytest.mark.parametrize("by_port", [False, True])
def test_four_ports_on_one_input_make_one_series(foreign, recorded, by_port):
    rig = foreign("--tile-ms", 60000)
    ports = [recorded(TWO_MODULES, port) for port in range(4)]
    messages = [each for step in (ports if by_port else zip(*ports, strict=True)) for each in step]
    assert np.array_equal(replay(rig, messages), stacked(recorded))
    rig.control.drain()
    assert troubles(rig) == {}
    assert rig.control.status()["last_series"]["number"] == 1


def test_untiled_takes_each_tile_as_a_source(foreign, recorded):
    rig = foreign(options=",untiled")
    ports = [recorded(TWO_MODULES, port) for port in range(4)]
    interleaved = [message for step in zip(*ports, strict=True) for message in step]
    del interleaved[9]
    assert len(replay(rig, interleaved)) == 11
    assert troubles(rig) == {"missing": 1, "series_aborted": 1}
    assert rig.control.status()["last_series"]["frames"] == 12


def test_a_daemon_that_connects_to_one_port_alone_takes_its_tile(foreign, recorded):
    rig = foreign(options=",connect")
    first = rig.through(recorded(TWO_MODULES, 1)[0])
    assert (first.pixels.shape, first.header["source"]) == ((256, 1024), "tile 0,1")
    assert "incomplete" not in first.header


def test_a_bound_input_has_one_port_until_a_second_shows(foreign):
    rig = foreign("--tile-ms", 50)
    pixels = np.arange(24, dtype="u2").reshape(4, 6)

    def port(row, number):
        return sls(pixels + number, number, detshape=[2, 2], row=row, column=1)

    results = replay(rig, [port(1, 0), port(1, 1), sls_end()])
    assert np.array_equal(results, [pixels, pixels + 1])
    assert troubles(rig) == {}
    assert "only [1, 1] has come" in rig.control.status()["last_error"]
    assert rig.through(port(1, 0)).header["source"] == "tile 1,1"

    whole = rig.through(port(0, 1))
    while not hasattr(whole, "pixels"):
        whole = rig.through()
    assert (whole.pixels.shape, whole.header["absent_tiles"]) == ((8, 12), [[0, 0], [1, 0], [1, 1]])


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
