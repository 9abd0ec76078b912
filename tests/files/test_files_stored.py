"""What users have stored, and what their editors make of a configuration."""

import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import Daemon

# Written by fluorod 0.1.0, which put every size in ZIP64's form.
RELEASED_SET = Path(__file__).with_name("set-version-1.npz")
# By the same: five frames of two series and two chains, raw and processed.
RELEASED_RECORDING = Path(__file__).with_name("recording-version-1.h5.gz")


def test_a_released_recording_opens_and_replays(program, tmp_path):
    def client(*arguments):
        subprocess.run([sys.executable, "-m", "fluorod", *arguments], check=True, cwd=tmp_path)

    (tmp_path / "old.h5").write_bytes(gzip.decompress(RELEASED_RECORDING.read_bytes()))
    daemon = "--daemon", program("fluorod"), "--backend", "cpu"
    client("process", "old.h5", "new.h5", "--as-recorded", *daemon)
    with h5py.File(tmp_path / "old.h5") as old, h5py.File(tmp_path / "new.h5") as new:
        assert (old.attrs["format_version"], new.attrs["format_version"]) == (1, 2)
        assert np.array_equal(new["entry/data/data"], old["entry/data/data"])
        assert np.array_equal(new["entry/data/data"][0], np.arange(12).reshape(3, 4) + 100)
        assert list(new["entry/ends/position"]) == list(old["entry/ends/position"]) == [3, 5]
        headers = [json.loads(text) for text in new["entry/frames/header"]]
    labels = [(each["series"], each["meta"]["n"]) for each in headers]
    assert labels == [("a", 0), ("a", 1), ("a", 2), ("b", 0), ("b", 1)]


def test_a_released_set_opens_whole():
    with Daemon("--chain", "") as daemon:
        daemon.control.import_set("old", RELEASED_SET.read_bytes())
        daemon.control.use_set("old")
        daemon.control.save_set("new")
        again = np.load(io.BytesIO(daemon.control.export_set("new")))
    ramp = np.arange(12).reshape(3, 4)
    assert np.array_equal(again["dark"], ramp + 100)
    assert np.array_equal(again["flat"], ramp * 10 + 5000)
    with np.load(RELEASED_SET) as released:
        for name in set(released) - {"info"}:
            assert np.array_equal(again[name], released[name]), name
        before, after = (json.loads(each["info"].item()) for each in (released, again))
    assert (before["version"], after["version"]) == (1, 2)
    assert (after["shape"], after["references"]) == (before["shape"], before["references"])


@pytest.mark.parametrize(
    ("encoding", "cause"),
    [
        ("utf-8-sig", ":3: slots"),
        ("utf-16", ":3: slots"),
        ("utf-16-le", "UTF-8, or UTF-16 with a byte-order mark"),
        ("latin-1", "line 2 is not UTF-8"),
    ],
)
def test_a_configuration_is_decoded_as_a_list_is(program, tmp_path, encoding, cause):
    text = "backend = cpu\r\n# détecteur\r\nslots\u00a0= many\r\n"
    (tmp_path / "conf").write_bytes(text.encode(encoding))
    command = [program("fluorod"), "--check", "--config", tmp_path / "conf"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert cause in done.stderr
