import h5py
import numpy as np
import pytest
from hdf5plugin import Bitshuffle


def write(path, datasets, **options):
    with h5py.File(path, "w", **options) as file:
        for name, value in datasets.items():
            file[name] = value
    return path


@pytest.mark.parametrize("dtype", ["?", "u1", "<u2", ">u2", "i4", "f2", "f4", ">f8"])
def test_the_only_image_is_found(read, noise, tmp_path, dtype):
    frame = noise(dtype)
    path = write(tmp_path / "a", {"a/b": frame, "angles": np.arange(5), "title": "text"})
    read.check_mean(path, frame)


@pytest.mark.parametrize("shape", [(5, 9, 8), (2, 3, 9, 8), (3, 1, 8), (3, 1, 1), (3, 8, 1)])
def test_compressed_stacks_after_a_user_block(read, noise, tmp_path, shape):
    frames = noise("u2", shape)
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=1024) as file:
        file.create_dataset("a", data=frames, compression="gzip", shuffle=True)
    read.check_mean(f"{tmp_path}/a.h5:a", frames)


def test_a_single_channel_is_grey(read, noise, tmp_path):
    frames = noise("u2", (2, 9, 8))
    read.check_mean(write(tmp_path / "a.h5", {"a": frames[..., None]}), frames)


def test_a_choice_is_left_to_the_user(read, noise, tmp_path):
    one, other = noise("u2"), noise("f4")
    path = write(tmp_path / "a.h5", {"a/one": one, "b/other": other, "b/text": "text"})
    assert "/a/one, /b/other" in read.refusal(path)
    read.check_mean(f"{path}:/a/one", one)
    read.check_mean(f"{path}:b", other)
    assert "there is no /c" in read.refusal(f"{path}:/c")
    assert "expected numbers" in read.refusal(f"{path}:/b/text")


def test_two_links_to_one_image_are_no_choice(read, noise, tmp_path):
    frame = noise("u2")
    write(tmp_path / "pixels.h5", {"a": frame})
    link = h5py.ExternalLink("pixels.h5", "/a")
    path = write(tmp_path / "a.h5", {"one": link, "two": link, "three": h5py.SoftLink("/one")})
    read.check_mean(path, frame)


def test_data_exchange(read, noise, tmp_path):
    stacks = {f"exchange/data{name}": noise("u2", (3, 9, 8)) for name in ("", "_dark", "_white")}
    path = write(tmp_path / "a.h5", stacks)
    read.check_mean(path, stacks["exchange/data_dark"], "dark")
    read.check_mean(path, stacks["exchange/data_white"], "flat")


@pytest.mark.parametrize("role", ["dark", "gain", "map"])
def test_a_scan_is_not_taken_for_the_reference_that_it_lacks(read, noise, tmp_path, role):
    stacks = {f"exchange/data{name}": noise("f4", (3, 9, 8)) for name in ("", "_white")}
    assert "name one" in read.refusal(write(tmp_path / "a.h5", stacks), role=role)
    keyed = {"d/data": noise("f4", (3, 9, 8)), "d/image_key": [0, 1, 0]}
    cause = read.refusal(write(tmp_path / "b.h5", keyed), role=role)
    assert ("no frame as dark" if role == "dark" else "name one") in cause


def test_image_key(read, noise, tmp_path):
    frames, keys = noise("u2", (7, 9, 8)), np.array([2, 1, 0, 3, 1, 2, 2], "f8")
    path = write(tmp_path / "a.nxs", {"e/d/data": frames, "e/d/image_key": keys, "e/m": frames[0]})
    read.check_mean(path, frames[keys == 2], "dark")
    read.check_mean(f"{path}:/e/d/data", frames[keys == 1], "flat")
    write(path, {"data": frames, "image_key": keys[:-1]})
    assert "each of 7 frames" in read.refusal(path)


def test_a_link_to_a_missing_file(read, tmp_path):
    link = h5py.ExternalLink("gone.h5", "/a")
    path = write(tmp_path / "a.nxs", {"d/data": link, "d/image_key": [2], "e": np.eye(3)})
    assert "/d/data links to" in read.refusal(path)


@pytest.mark.parametrize("source", ["pixels.h5", "."])
def test_virtual_datasets(read, noise, tmp_path, source):
    frames = noise("u2", (3, 9, 8))
    layout = h5py.VirtualLayout(frames.shape, "u2")
    layout[:] = h5py.VirtualSource(source, "a", frames.shape)
    write(tmp_path / "pixels.h5", {"a": frames})
    with h5py.File(write(tmp_path / "a.h5", {"a": frames}), "a") as file:
        file.create_virtual_dataset("data_dark", layout)
    read.check_mean(tmp_path / "a.h5", frames)
    if source != ".":
        (tmp_path / source).unlink()
        assert "pixels.h5" in read.refusal(tmp_path / "a.h5")


def test_pixel_mask(read, tmp_path):
    bits = np.zeros((5, 6), "u4")
    bits[0, :4] = 1, 2, 16, 1 << 31
    path = write(tmp_path / "a.nxs", {"d/pixel_mask": bits, "d/data": np.ones((2, 5, 6))})
    assert np.flatnonzero(read.map(path)).tolist() == [0, 1, 2]
    assert np.flatnonzero(read.map(f"{path},bits=1")).tolist() == [0]
    assert np.flatnonzero(read.map(f"{path},bits=0xfffffffe")).tolist() == [1, 2, 3]


def test_a_filter_that_is_not_installed(read, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=np.zeros((90, 90)), compression="lzf")
    assert "filter 'lzf'" in read.refusal(tmp_path / "a.h5")


@pytest.mark.parametrize(
    ("shape", "cause"), [((10**9, 8, 8), "frames"), ((10**9, 10**9), "16384"), ((8, 8), "written")]
)
def test_datasets_without_pixels(read, tmp_path, shape, cause):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", shape, "u2", chunks=True)
    assert cause in read.refusal(tmp_path / "a.h5")


@pytest.mark.parametrize("chunks", [(1, 8, 8), (2, 3, 3)])
def test_an_aborted_scan(read, noise, tmp_path, chunks):
    frames = noise("u2", (2, 8, 8))
    with h5py.File(tmp_path / "a.nxs", "w") as file:
        file.create_dataset("data", (4, 8, 8), "u2", chunks=chunks)[:2] = frames
        file["image_key"] = [2, 2, 0, 1]
    read.check_mean(tmp_path / "a.nxs", frames, "dark")
    assert "never written" in read.refusal(tmp_path / "a.nxs", role="flat")


def test_truncation(read, noise, tmp_path):
    path = write(tmp_path / "a.h5", {"a": noise("u2")})
    path.write_bytes(path.read_bytes()[:-100])
    assert "truncated" in read.refusal(path)


@pytest.mark.parametrize(("role", "key"), [("dark", 2), ("flat", 1)])
def test_a_real_scan_with_external_links(read, data, role, key):
    path = data / "diad-k11/k11-18014.nxs"
    with h5py.File(path) as file:
        group = file["entry/instrument/imaging"]
        frames = group["data"][:][group["image_key"][:] == key]
    assert len(frames) == 100
    read.check_mean(path, frames, role)


def test_bitshuffle_needs_no_plugin(read, noise, tmp_path):
    path, frames = tmp_path / "dark.h5", noise("u4", (3, 37, 131)) >> 12
    with h5py.File(path, "w") as file:
        stack = file.create_dataset("data", data=frames, chunks=(2, 37, 50), **Bitshuffle())
        first = stack.id.get_chunk_info(0).byte_offset
    read.check_mean(path, frames)
    with path.open("r+b") as file:
        file.seek(first)
        file.write(b"\xff")
    assert "filter" in read.refusal(path)
