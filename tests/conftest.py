"""Where the tests find the built programs and the real detector data."""

import os
from pathlib import Path

import numpy as np
import pytest

from harness import find_program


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
