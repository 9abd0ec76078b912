""".npy, .npz, .his and raw files, and what holds for every format."""

import os
import struct
import zipfile

import numpy as np
import pytest


def his(frames, number_type, header_bytes=32):
    count, height, width = frames.shape
    size = 68 + header_bytes + frames.nbytes
    corners = (5, 9, 4 + width, 8 + height)
    fields = (0x7000, 68, 100, size, header_bytes, *corners, count, 0, 0.1, number_type)
    return struct.pack("<3HI7HdH", *fields).ljust(68 + header_bytes, b"\0") + frames.tobytes()


@pytest.mark.parametrize(
    "dtype", ["?", "u1", "i1", "<u2", ">u2", ">i2", "<i4", ">u4", ">i8", ">f2", ">f4", "<f8", ">f8"]
)
@pytest.mark.parametrize("order", "CF")
def test_npy_types(read, noise, tmp_path, dtype, order):
    frame = noise(dtype).copy(order)
    np.save(tmp_path / "a.npy", frame)
    read.check_mean(tmp_path / "a.npy", frame)


@pytest.mark.parametrize("shape", [(1, 1), (3, 7, 5), (2, 3, 7, 5), (2, 300, 200), (900, 700, 5)])
@pytest.mark.parametrize("order", "CF")
def test_npy_stacks(read, noise, tmp_path, shape, order):
    frames = noise("u2", shape).copy(order)
    np.save(tmp_path / "a.npy", frames)
    read.check_mean(tmp_path / "a.npy", frames)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions_and_special_values(read, tmp_path, version):
    frame = np.array([[np.nan, -65504, 1], [6e-8, -0.0, 65504]], "f2")
    with open(tmp_path / "a", "wb") as file:
        np.lib.format.write_array(file, frame, version)
    read.check_mean(tmp_path / "a", frame)


def test_the_mean_is_taken_in_double_and_weighs_frames_alike(read, tmp_path):
    np.save(tmp_path / "a.npy", np.array([2**25, 1, 1], "f4").reshape(3, 1, 1))
    np.save(tmp_path / "b.npy", np.array([[-(2**25)]], "i4"))
    image = read.image(tmp_path / "a.npy", tmp_path / "b.npy")
    assert (image.pixels.item(), image.frames) == (0.5, 4)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(5), "one axis"),
        (np.zeros((0, 4, 8)), "0 frames"),
        (np.zeros((4, 0)), "0 x 4"),
        (np.zeros((1, 16385), "u1"), "16385 x 1"),
        (np.zeros((9, 9, 3), "u1"), "colour"),
        (np.zeros((2, 2), "c8"), "c8"),
        (np.zeros((2, 2), "u1,u1"), "records"),
        (np.zeros((2, 2), object), "'|O'"),
    ],
)
def test_arrays_that_are_no_images(read, tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    assert cause in read.refusal(tmp_path / "a.npy")


@pytest.mark.parametrize("shape", [(16384, 16384), (2**40, 2**40, 8, 8), (2**64 + 1, 8)])
def test_a_shape_that_the_file_cannot_back(read, tmp_path, shape):
    with open(tmp_path / "a.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    cause = read.refusal(tmp_path / "a.npy")
    assert ("truncated" if shape[0] == 16384 else "frames" if len(shape) == 4 else "16384") in cause


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(read, noise, tmp_path, save):
    path, one, other = tmp_path / "a.npz", noise("u2", (3, 200, 90)), noise(">f8").T
    save(path, one)
    read.check_mean(path, one)
    save(path, dark=one, darker=other)
    read.check_mean(path, one)
    read.check_mean(f"{path}:darker", other)
    read.check_mean(f"{path}:darker.npy", other)
    assert "dark, darker" in read.refusal(path, role="flat")
    assert "no array 'dar'" in read.refusal(f"{path}:dar")


def test_npz_with_64_bit_records(read, noise, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    frame = noise("u2")
    np.savez(tmp_path / "a.npz", first=noise("u1"), second=frame)
    assert b"PK\6\6" in (tmp_path / "a.npz").read_bytes()
    read.check_mean(f"{tmp_path}/a.npz:second", frame)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_with_a_changed_byte(read, noise, tmp_path, save):
    save(tmp_path / "a.npz", noise("u2"))
    content = bytearray((tmp_path / "a.npz").read_bytes())
    content[2000] ^= 1
    (tmp_path / "a.npz").write_bytes(content)
    assert "damaged" in read.refusal(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("dtype", "number_type"), [("u2", 4), ("i2", 12), ("u4", 32), ("i4", 40), ("f8", 2)]
)
def test_his(read, noise, tmp_path, dtype, number_type):
    frames = noise(dtype, (2, 6, 11))
    (tmp_path / "a").write_bytes(his(frames, number_type))
    read.check_mean(tmp_path / "a", frames)


def test_his_of_an_unknown_type(read, noise, tmp_path):
    (tmp_path / "a.his").write_bytes(his(noise("u2", (1, 6, 11)), 128))
    assert "type is 128" in read.refusal(tmp_path / "a.his")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.his"])
@pytest.mark.parametrize("kept", [7, 40, -1])
def test_truncation(read, noise, tmp_path, name, kept):
    frames = noise("u2", (2, 6, 11))
    np.save(tmp_path / "a.npy", frames)
    np.savez(tmp_path / "a.npz", frames)
    (tmp_path / "a.his").write_bytes(his(frames, 4))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:kept])
    assert "truncated" in read.refusal(tmp_path / name)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [("<u2", "type=uint16"), (">u2", "endian=big,type=uint16"), (">f4", " type = >f4")],
)
def test_raw(read, noise, tmp_path, dtype, options):
    frames = noise(dtype, (2, 6, 11))
    (tmp_path / "a.raw").write_bytes(b"II*\0".ljust(512) + frames.tobytes())
    read.check_mean(f"{tmp_path}/a.raw,size=11x6,{options},skip=512", frames)


@pytest.mark.parametrize(
    ("suffix", "cause"),
    [
        ("", "size=2048x2048,type=uint16"),
        (",size=10x10", "type=uint16"),
        (",type=uint16", "needs both"),
        (",size=10x9,type=uint16", "takes 180 bytes, but the file has 200"),
        (",size=10x10,type=uint16,skip=1M", "has 0"),
        (",size=10,type=uint16", "size is '10', expected WIDTHxHEIGHT"),
        (",size=10x16385,type=uint16", "size is '10x16385'"),
        (",size=10x10,type=short", "type is 'short'"),
        (",sise=10x10", "unknown option 'sise', expected size,"),
        (",size=10x10,type=uint16,invert", "for defects and masks"),
        (",size=10x10,type=uint16,base=1", "for lists"),
        (",invert=no", "expected no value"),
        (":a,size=10x10,type=uint16", "only HDF5 and .npz"),
    ],
)
def test_wrong_options(read, tmp_path, suffix, cause):
    (tmp_path / "a.raw").write_bytes(bytes(200))
    assert cause in read.refusal(f"{tmp_path}/a.raw{suffix}")


def test_names_with_commas_and_colons(read, noise, tmp_path):
    frame, path = noise("u2"), tmp_path / "12:30, 80 kV,invert"
    (tmp_path / "12").write_text("another file")
    with open(path, "wb") as file:
        np.savez(file, a=frame)
    read.check_mean(path, frame)
    read.check_mean(f"{path}:a,size=53x37", frame)
    assert "53 x 37 (width x height), but size says 37 x 53" in read.refusal(f"{path},size=37x53")


def test_files_of_different_sizes(read, noise, tmp_path):
    np.save(tmp_path / "a.npy", noise("?", (30, 40)))
    np.save(tmp_path / "b.npy", noise("?", (40, 30)))
    for role in ("dark", "map"):
        cause = read.refusal(tmp_path / "a.npy", tmp_path / "b.npy", role=role)
        assert "30 x 40 (width x height), but those before it are 40 x 30" in cause


def test_a_compressed_gain_is_not_averaged(read, noise, tmp_path):
    np.save(tmp_path / "a.npy", noise("u2", (2, 6, 11)))
    assert "one frame" in read.refusal(tmp_path / "a.npy", role="gain")


@pytest.mark.parametrize("role", ["dark", "map"])
def test_things_that_are_no_references(read, tmp_path, role):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "empty").touch()
    (tmp_path / "picture").write_bytes(b"\x89PNG\r\n\x1a\n")
    with zipfile.ZipFile(tmp_path / "book", "w") as book:
        book.writestr("xl/workbook.xml", "")
    causes = {"fifo": "pipe", "empty": "empty", "picture": "PNG", "book": "CSV", "": "directory"}
    for name, cause in (causes | {"absent,invert": "No such file"}).items():
        assert cause in read.refusal(tmp_path / name, role=role)


def test_a_long_or_hostile_name_leaves_the_cause_readable(read, tmp_path):
    message = read.run("dark", tmp_path.joinpath(*["d" * 100] * 8, "\x1b[2J.tif")).stderr
    assert message.endswith(b"/?[2J.tif: No such file or directory\n")


def test_polarity(read, noise, tmp_path):
    path, bad = tmp_path / "a.npy", noise("?")
    np.save(path, bad * -0.25)
    np.testing.assert_array_equal(read.map(path), bad)
    assert "remove ',invert'" in read.refusal(f"{path},invert", role="map")
    np.save(path, ~bad)
    assert "add ',invert'" in read.refusal(path, role="map")
    np.testing.assert_array_equal(read.map(f"{path},invert"), bad)
    np.testing.assert_array_equal(read.map(f"{path},force"), ~bad)


def test_maps_are_united(read, tmp_path):
    frames = np.zeros((2, 5, 6))
    frames[:, 0, 0] = 1, -1
    frames[1, 2, 3] = np.nan
    np.save(tmp_path / "a.npy", frames)
    np.save(tmp_path / "b.npy", np.eye(5, 6))
    (tmp_path / "c.txt").write_text("column 5")
    expected = frames.any(0) | np.eye(5, 6, dtype=bool) | (np.arange(6) == 5)
    united = read.map(tmp_path / "c.txt", tmp_path / "a.npy", tmp_path / "b.npy")
    np.testing.assert_array_equal(united, expected)
    assert read.rects(tmp_path / "c.txt", tmp_path / "c.txt") == [(5, 0, 1, 0)] * 2


def test_rectangles_in_an_array_are_not_taken_for_a_map(read, tmp_path):
    np.save(tmp_path / "a.npy", np.arange(40).reshape(10, 4))
    assert "coordinates" in read.refusal(tmp_path / "a.npy", role="map")


def test_the_real_eiger_mask(read, data):
    path = data / "eiger-mask/chess-eiger-stream-v2.npz"
    assert "92.9 %" in read.refusal(path, role="map")
    mask = read.map(f"{path},invert")
    assert mask.sum() == 1285192
    assert np.array_equal(mask, ~np.load(path)["panel_buffer"])
