"""Where the tests find the built programs and the real detector data."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest


def find_program(name):
    build = os.environ.get("FLUOROD_BUILD")
    if build:
        found = next((path for path in Path(build).rglob(name) if path.is_file()), None)
    else:
        found = shutil.which(name)
    if not found:
        raise FileNotFoundError(f"{name} is not in {build or 'PATH, and FLUOROD_BUILD is unset'}")
    return str(Path(found).absolute())


@pytest.fixture(scope="session")
def program():
    """Returns the path of a built program, given its name."""
    return find_program


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("FLUOROD_TEST_DATA")
    if not folder:
        pytest.skip("FLUOROD_TEST_DATA does not name a folder of real detector data")
    return Path(folder).absolute()


@pytest.fixture
def rng():
    return np.random.default_rng(1895)
