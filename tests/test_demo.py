"""The README's demo, from the finished build on."""

import re
from pathlib import Path

import numpy as np
from matplotlib.image import imread

from e2e.rig import python


def test_the_demo_leaves_its_pictures(tmp_path):
    shown = python(Path(__file__).parents[1] / "tools/demo.py", tmp_path)
    assert re.search(r"(?s)latency.*processed +[1-9]", shown)
    assert str(tmp_path / "after.png") in shown

    before, after = (imread(tmp_path / f"{name}.png") for name in ("before", "after"))
    assert after.std() > 0.1
    assert np.abs(np.diff(after)).mean() < np.abs(np.diff(before)).mean() / 2
