"""Each way to install, away from the checkout, does the main job and tells the same version."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from fluorod import __version__
from harness import Daemon

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


def call(*command, cwd="/", **environment):
    """Sees nothing of the checkout."""
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    own = {"PATH": os.environ["PATH"], **environment}
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, env=own, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def debs(build, tmp_path_factory):
    if (
        "/usr/bin/fluorod"
        not in json.loads(call("meson", "introspect", "--installed", build)).values()
    ):
        pytest.skip("the build was not set up with --prefix=/usr")
    if not shutil.which("dh_python3"):
        pytest.skip("the tools for packaging are not installed")
    folder = tmp_path_factory.mktemp("debs")
    call(ROOT / "tools/package", folder, FLUOROD_BUILD=build, DPKG_DEB_COMPRESSOR_LEVEL="0")
    return {path.name.split("_")[0]: path for path in folder.iterdir()}


@pytest.fixture(scope="module")
def from_debs(debs, tmp_path_factory):
    root = tmp_path_factory.mktemp("debian")
    for name in ("fluorod", "python3-fluorod"):
        call("dpkg-deb", "--extract", debs[name], root)
    return root


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A copy, since setuptools builds among the sources."""
    folder = tmp_path_factory.mktemp("sources")
    leftovers = shutil.ignore_patterns("build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT / "clients/python", folder / "clients/python", ignore=leftovers)
    return folder


@pytest.fixture(scope="module")
def from_wheel(sources, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, sources / "clients/python")
    wheel = folder / f"fluorod-{__version__}-py3-none-any.whl"
    call(*PIP, "install", *OFFLINE, "--target", folder / "site", wheel)
    return folder / "site"


@pytest.fixture(scope="module")
def from_git(sources, tmp_path_factory):
    site = tmp_path_factory.mktemp("git")
    for words in (["init"], ["add", "."], ["commit", "--message", "all"]):
        call("git", "-c", "user.name=test", "-c", "user.email=", *words, cwd=sources)
    url = f"git+file://{sources}#subdirectory=clients/python"
    call(*PIP, "install", *OFFLINE, "--target", site, url)
    return site


def only(root, pattern):
    (path,) = root.rglob(pattern)
    return path


@pytest.mark.parametrize(
    ("programs", "client"),
    [("from_meson", "from_wheel"), ("from_meson", "from_git"), ("from_debs", "from_debs")],
)
def test_frames_are_corrected(request, programs, client, tmp_path, rng):
    daemon = only(request.getfixturevalue(programs), "bin/fluorod")
    client = request.getfixturevalue(client)
    site = only(client, "fluorod/py.typed").parents[1]
    found = call(sys.executable, "-c", "import fluorod; print(fluorod.__file__)", PYTHONPATH=site)
    assert found.startswith(str(site))

    raw = rng.integers(1000, 2000, (3, 48, 64), np.uint16)
    dark = rng.integers(0, 1000, (48, 64), np.uint16)
    np.save(tmp_path / "raw.npy", raw)
    tifffile.imwrite(tmp_path / "dark.tif", dark)
    command = [sys.executable, only(client, "bin/fluorod-client")]
    flags = ["--daemon", daemon, "--dark", "dark.tif"]
    call(*command, "process", "raw.npy", "clean.npy", *flags, cwd=tmp_path, PYTHONPATH=site)
    assert np.array_equal(np.load(tmp_path / "clean.npy"), raw - dark)
    script = (
        "import fluorod, numpy; "
        "numpy.save('same.npy', fluorod.process(numpy.load('raw.npy'), 'offset', dark='dark.tif'))"
    )
    path = f"{daemon.parent}:{os.environ['PATH']}"
    call(sys.executable, "-c", script, cwd=tmp_path, PYTHONPATH=site, PATH=path)
    assert np.array_equal(np.load(tmp_path / "same.npy"), raw - dark)
    assert call(*command, "--version", PYTHONPATH=site) == f"fluorod-client {__version__}"


@pytest.fixture(params=["from_meson", "from_debs"])
def root(request):
    return request.getfixturevalue(request.param)


def test_a_program_is_built_against_the_library(root, tmp_path):
    described = only(root, "fluorod.pc")
    places = {
        "PKG_CONFIG_PATH": described.parent,
        "PKG_CONFIG_SYSROOT_DIR": root,
        "PKG_CONFIG_ALLOW_SYSTEM_CFLAGS": "1",
        "PKG_CONFIG_ALLOW_SYSTEM_LIBS": "1",
    }
    assert call("pkg-config", "--modversion", "fluorod", **places) == __version__
    flags = call("pkg-config", "--cflags", "--libs", "fluorod", **places).split()
    call("cc", ROOT / "clients/lib/example.c", "-o", tmp_path / "example", *flags)
    call("cc", ROOT / "clients/lib/control_example.c", "-o", tmp_path / "control", *flags)
    with Daemon() as daemon:
        command = [tmp_path / "example", *daemon.inputs, *daemon.outputs]
        assert call(*command, LD_LIBRARY_PATH=described.parents[1]).startswith("1228800 bytes")
        command = [tmp_path / "control", "median", daemon.control.address]
        call(*command, LD_LIBRARY_PATH=described.parents[1])
        assert daemon.control.status()["chain"] == "median"


def test_there_is_one_version(root):
    for name in ("fluorod", "fluorod-ctl", "fluorod-sim"):
        assert call(only(root, f"bin/{name}"), "--version") == f"{name} {__version__}"
    ask = "import ctypes as c, sys; f = c.CDLL(sys.argv[1]).fluorod_version; f.restype = c.c_char_p"
    library = only(root, f"libfluorod.so.{__version__}")
    assert call(sys.executable, "-c", f"{ask}; print(f().decode())", library) == __version__


def test_the_packages_have_all_that_meson_installs(from_meson, from_debs, debs):
    def names(root):
        return {path.name.removesuffix(".gz") for path in root.rglob("*")}

    assert names(from_meson) <= names(from_debs)
    assert call("dpkg-deb", "--field", debs["fluorod"], "Version") == __version__
    assert call("dpkg-deb", "--info", debs["fluorod"], "conffiles") == "/etc/fluorod/fluorod.conf"
