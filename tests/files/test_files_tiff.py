import struct

import numpy as np
import pytest
import tifffile

GREY = {"photometric": "minisblack"}

# Sums over all frames, as tifffile and libtiff's own tools give them.
VARIANT_SUMS = {
    "minisblack-1c-16b": 733126239,
    "predictor-3-gray-f32": 20008.279,
    "seq-1c-16b-": 32640,
    "seq-1c-8b-multipage": 97920,
    "seq-1c-8b-": 32640,
    "seq-1c-32f-": 128,
    "seq-1c-i32-": -128,
    "mc3_dcm_cropped": 137212022,
    "pin-u16-imagej": 1930633238,
    "pin-u16-": 482630903,
}


def handmade(width, height, bits, pixels, order="<", sample_format=1):
    tags = {256: width, 257: height, 258: bits, 259: 1, 262: 1, 273: 8, 279: len(pixels)}
    tags[339] = sample_format
    head = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + len(pixels))
    entries = b"".join(struct.pack(order + "HHII", tag, 4, 1, value) for tag, value in tags.items())
    return head + pixels + struct.pack(order + "H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "f2", "f4", "f8", "?"])
@pytest.mark.parametrize("byteorder", "<>")
def test_types(read, noise, tmp_path, dtype, byteorder):
    frame = noise(dtype)
    tifffile.imwrite(tmp_path / "a.tif", frame, byteorder=byteorder)
    read.check_mean(tmp_path / "a.tif", frame)


@pytest.mark.parametrize(
    "layout",
    [
        {"rowsperstrip": 5},
        {"tile": (16, 32)},
        {"tile": (64, 64), "compression": "zlib", "predictor": True, "byteorder": ">"},
        {"bigtiff": True, "compression": "zlib", "rowsperstrip": 7},
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
    ],
    ids=str,
)
def test_stacks(read, noise, tmp_path, layout):
    frames = noise("u2", (5, 37, 53))
    tifffile.imwrite(tmp_path / "a.tif", frames, **layout)
    read.check_mean(tmp_path / "a.tif", frames)


@pytest.mark.parametrize("bits", [4, 10, 12, 14])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("signed", [False, True])
def test_packed_samples(read, noise, tmp_path, bits, order, signed):
    frame = noise("i2" if signed else "u2", (6, 7)) >> (16 - bits)
    digits = (frame[..., None] >> np.arange(bits)[::-1] & 1).reshape(6, -1).astype("u1")
    pixels = np.packbits(digits, axis=1).tobytes()
    (tmp_path / "a.tif").write_bytes(handmade(7, 6, bits, pixels, order, 2 if signed else 1))
    image = read.image(tmp_path / "a.tif")
    np.testing.assert_array_equal(image.pixels, frame)
    assert not image.is_uint16


def test_thumbnails_and_private_tags_are_passed_over(read, noise, tmp_path):
    frame = noise("u2")
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(frame, extratags=[(65001, "s", 0, "vendor", True)])
        file.write(noise("u1", (8, 8, 3)), photometric="rgb", subfiletype=1)
    read.check_mean(tmp_path / "a.tif", frame)


def test_colour(read, noise, tmp_path):
    path, frame = tmp_path / "a.tif", noise("u1")
    tifffile.imwrite(path, noise("u1", (9, 9, 3)), photometric="rgb")
    assert "colour" in read.refusal(path)
    tifffile.imwrite(path, frame, colormap=noise("u2", (3, 256)))
    assert "colour" in read.refusal(path)
    tifffile.imwrite(path, frame, colormap=np.tile(noise("u2", 256), (3, 1)))
    read.check_mean(path, frame)


def test_pages_of_different_sizes(read, noise, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(noise("u2", (5, 6)))
        file.write(noise("u2", (7, 8)))
    cause = read.refusal(tmp_path / "a.tif")
    assert "8 x 7" in cause
    assert "6 x 5" in cause


@pytest.mark.parametrize(
    "layout", [{}, {"compression": "zlib"}, {"imagej": True, "truncate": True}], ids=str
)
@pytest.mark.parametrize("share", [0.001, 0.2, 0.5, 0.9])
def test_truncation(read, noise, tmp_path, layout, share):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise("u2", (3, 37, 53)), **GREY, **layout)
    whole = path.read_bytes()
    path.write_bytes(whole[: int(len(whole) * share)])
    assert "truncated" in read.refusal(path)


@pytest.mark.parametrize(("side", "cause"), [(16385, "1 to 16384"), (16384, "truncated")])
def test_a_size_that_the_file_cannot_back(read, tmp_path, side, cause):
    (tmp_path / "a.tif").write_bytes(handmade(side, side, 16, bytes(64)))
    assert cause in read.refusal(tmp_path / "a.tif")


def test_every_real_variant(read, data):
    paths = sorted((data / "tiff-variants").glob("*/*.tif*"))
    assert len(paths) == 19
    for path in paths:
        expected = next(
            total for start, total in VARIANT_SUMS.items() if path.name.startswith(start)
        )
        image = read.image(f"{path},force")
        total = image.pixels.sum(dtype="f8") * image.frames
        assert total == pytest.approx(expected, rel=1e-9 if expected > 1e5 else 1e-7), path


def test_real_dark_flat_and_projections(read, data):
    for name in ("dark_00001.tiff", "flat_00001.tiff"):
        read.check_mean(data / "savu-pin" / name, tifffile.imread(data / "savu-pin" / name))
    paths = sorted((data / "savu-pin/tiffs").glob("*.tiff"))
    image = read.image(*paths)
    assert image.frames == 91
    mean = np.mean([tifffile.imread(path) for path in paths], 0)
    np.testing.assert_array_equal(image.pixels, mean.astype("f4"))
