"""Where the tests find the built programs and the real detector data."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import find_program


@pytest.fixture(scope="session")
def program():
    """Returns the path of a built program, given its name."""
    return find_program


@pytest.fixture(scope="session")
def build():
    folder = os.environ.get("FLUOROD_BUILD")
    if not folder or not Path(folder, "build.ninja").exists():
        pytest.skip("FLUOROD_BUILD does not name a Meson build")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def from_meson(build, tmp_path_factory):
    """A root that `meson install` has filled."""
    root = tmp_path_factory.mktemp("meson")
    command = ["meson", "install", "-C", build, "--no-rebuild", "--quiet", "--destdir", root]
    subprocess.run(command, check=True)
    return root


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("FLUOROD_TEST_DATA")
    if not folder:
        pytest.skip("FLUOROD_TEST_DATA does not name a folder of real detector data")
    return Path(folder).absolute()


@pytest.fixture
def rng():
    return np.random.default_rng(1895)
