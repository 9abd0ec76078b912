"""A recording is whole after every write that its writer makes, and after any that fails."""

import io
import json
import os
import subprocess

import h5py
import hdf5plugin  # noqa: F401  (registers the filters)
import numpy as np
import pytest
import tifffile

PAGE = 4096
FRAMES = 1200


def record(program, path, form, room=2**40, part=2**20, part_bytes=2**32):
    command = [program("files-record"), path, *form, str(room), str(part), str(part_bytes)]
    done = subprocess.run(command, capture_output=True, timeout=60, check=False)
    journal, steps = io.BytesIO(done.stdout), []
    while line := journal.readline():
        verb, number, *count = line.decode().split()
        steps.append((verb, int(number), journal.read(int(count[0])) if count else b""))
    return done, steps


def frames_in_hdf5(path):
    numbers = []
    with h5py.File(path) as file:
        lost = file.attrs["lost"]
        for entry in file.values():
            first = len(numbers)
            if "data" in entry["data"]:
                pixels = entry["data/data"][()]
                assert (pixels == pixels[:, :1, :1]).all()
                numbers += list(pixels[:, 0, 0])
            if count := len(numbers) - first:
                assert list(entry["frames/frame"][:count]) == numbers[first:]
                assert list(entry["stats/mean"][:count]) == numbers[first:]
                headers = [b'{"frame":%d}' % number for number in numbers[first:]]
                assert list(entry["frames/header"][:count]) == headers
                assert entry["frames/generation"][count - 1] in entry["settings/generation"][()]
                for name in entry["settings/calibration"]:
                    assert entry["calibration"][name][-3:].tobytes() == b"set"
                assert numbers[-1] < 300 or entry["data/data"].attrs["invalid"] == 65535
    assert 0 <= lost < FRAMES // 10
    return numbers


def facts_of(page):
    return json.loads(page.description.removeprefix("fluorod "))


def frames_in_tiff(path):
    with tifffile.TiffFile(path) as tiff:
        numbers = [page.asarray()[-1, -1] for page in tiff.pages]
        if numbers:
            assert facts_of(tiff.pages[-1])["header"] == {"frame": numbers[-1]}
            assert 0 <= facts_of(tiff.pages[0])["lost"] < FRAMES // 10
    return numbers


def count_frames(path, form):
    numbers = (frames_in_hdf5 if form[0] == "hdf5" else frames_in_tiff)(path)
    assert numbers == list(range(len(numbers)))
    return len(numbers)


FORMS = [("hdf5", "none"), ("tiff", "none")]


@pytest.mark.parametrize("form", FORMS, ids="-".join)
def test_the_writer_may_die_at_any_moment(program, tmp_path, form):
    """The kernel lets a killed process stop between two pages of one write, but not within one."""
    done, steps = record(program, tmp_path / "whole", form)
    assert done.returncode == 0, done.stderr
    path = tmp_path / "killed"
    safe, published, moments = None, 0, 0

    with path.open("wb", buffering=0) as file:
        for verb, number, data in steps:
            if verb == "size":
                file.truncate(number)
            elif verb == "safe":
                safe, published = number, path.stat().st_size
                assert count_frames(path, form) == safe
            while data:
                piece, data = data[: PAGE - number % PAGE], data[PAGE - number % PAGE :]
                changes = number < published and piece != path.read_bytes()[number:][: len(piece)]
                os.pwrite(file.fileno(), piece, number)
                number += len(piece)
                if changes:
                    assert count_frames(path, form) >= safe
                    moments += 1
    assert (safe, moments > 5) == (FRAMES, True)
    assert path.read_bytes() == (tmp_path / "whole").read_bytes()


@pytest.mark.parametrize("form", [*FORMS, ("hdf5", "bslz4"), ("hdf5", "deflate")], ids="-".join)
def test_any_write_may_find_the_disk_full(program, tmp_path, form):
    _, steps = record(program, tmp_path / "whole", form)
    sums = np.cumsum([len(data) for _, _, data in steps if data])
    # Between two writes, since one into room that the file has already does not stop halfway.
    rooms = [0, *np.random.default_rng(6).choice(sums[:-1], 12, replace=False)]
    for room in rooms:
        path = tmp_path / str(room)
        done, steps = record(program, path, form, room)
        assert done.returncode == 1
        assert done.stderr.decode().endswith(" (the disk is full)\n")
        safe = max((number for verb, number, _ in steps if verb == "safe"), default=0)
        assert (count_frames(path, form) if path.exists() else 0) >= safe
    assert not (tmp_path / "0").exists()


@pytest.mark.parametrize(("part", "counts"), [(500, [500, 500, 200]), (600, [600, 600])])
def test_a_full_tiff_file_goes_on_in_the_next(program, tmp_path, part, counts):
    done, steps = record(program, tmp_path / "a.b.tif", ("tiff", "none"), part=part)
    assert (done.returncode, steps[-1][:2]) == (0, ("safe", FRAMES))
    paths = sorted(tmp_path.iterdir())
    assert [each.name for each in paths] == ["a.b.tif", "a.b_part2.tif", "a.b_part3.tif"][
        : len(counts)
    ]
    parts = [frames_in_tiff(each) for each in paths]
    assert ([len(each) for each in parts], np.concatenate(parts).tolist()) == (
        counts,
        list(range(FRAMES)),
    )
    with tifffile.TiffFile(paths[-1]) as tiff:
        first = facts_of(tiff.pages[0])
    assert (first["lost"], first["settings"]) == (FRAMES // 10 - 1, {})


def test_no_tiff_file_passes_its_size(program, tmp_path):
    done, _ = record(program, tmp_path / "a.tif", ("tiff", "none"), part_bytes=100_000)
    paths = sorted(tmp_path.iterdir())
    assert (done.returncode, len(paths) > 2) == (0, True)
    assert all(90_000 < each.stat().st_size < 100_000 for each in paths[:-1])
    assert np.concatenate([frames_in_tiff(each) for each in paths]).tolist() == list(range(FRAMES))


def test_the_next_tiff_file_replaces_nothing(program, tmp_path):
    (tmp_path / "a_part2.tif").write_text("mine")
    done, steps = record(program, tmp_path / "a.tif", ("tiff", "none"), part=500)
    assert (done.returncode, steps[-1][:2]) == (1, ("safe", 500))
    assert b"a_part2.tif exists" in done.stderr
    assert frames_in_tiff(tmp_path / "a.tif") == list(range(500))
    assert (tmp_path / "a_part2.tif").read_text() == "mine"
