"""Where the tests find the built programs and the real detector data, and what they may skip."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import find_program

# What a host may lack however well it is set up. A missing package or tool is not among them.
HOST_LIMITS = re.compile(
    "FLUOROD_TEST_BACKEND|FLUOROD_TEST_DATA|has no CUDA|sanitizer|root|this user cannot"
    "|no network namespaces|no IPv6|no ACLs|huge pages|SCHED_FIFO|cannot be stopped"
)


def pytest_addoption(parser):
    parser.addoption(
        "--complete",
        action="store_true",
        help="fail a test that is skipped for anything but a limit of the host",
    )


def fail_needless_skip(report, config):
    if report.skipped and config.getoption("complete") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not HOST_LIMITS.search(reason):
            report.outcome, report.longrepr = "failed", f"{reason} (--complete forbids that)"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_needless_skip((yield), collector.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_needless_skip((yield), item.config)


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
