"""The README's demo, from the finished build on."""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
from matplotlib.image import imread

from e2e.rig import python
from harness import wait_until

DEMO = Path(__file__).parents[1] / "tools/demo.py"


def test_the_demo_leaves_its_pictures(tmp_path):
    shown = python(DEMO, tmp_path)
    assert re.search(r"(?s)latency.*processed +[1-9]", shown)
    assert "The live page: http://127.0.0.1:" in shown
    assert str(tmp_path / "after.png") in shown

    before, after = (imread(tmp_path / f"{name}.png") for name in ("before", "after"))
    assert after.std() > 0.1
    assert np.abs(np.diff(after)).mean() < np.abs(np.diff(before)).mean() / 2


def test_in_a_terminal_it_opens_the_page_and_waits(tmp_path):
    opened, browser = tmp_path / "opened", tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" >{opened}.part && mv {opened}.part {opened}\n')
    browser.chmod(0o700)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "BROWSER": str(browser)}
    keyboard, terminal = os.openpty()
    command = [sys.executable, DEMO, tmp_path]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, env=environment) as demo:
        os.close(terminal)
        try:
            shown = b""
            while b"Press Enter" not in shown:
                shown += os.read(keyboard, 4096)
            wait_until(opened.exists)
            with build_opener(ProxyHandler({})).open(opened.read_text().strip()) as page:
                assert b"<title>fluorod</title>" in page.read()
        finally:
            os.write(keyboard, b"\n")
    os.close(keyboard)
    assert demo.returncode == 0
