"""What users have stored, and what their editors make of a configuration."""

import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import Daemon

# Written by fluorod 0.1.0, which put every size in ZIP64's form.
RELEASED_SET = Path(__file__).with_name("set-version-1.npz")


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
