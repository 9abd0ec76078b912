"""Reads files through files-dump, which prints what proto/files made of them, and as users do."""

import json
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from ways import Ways

from harness import Daemon


class Reader:
    def __init__(self, path):
        self.path = path

    def run(self, *arguments, **options):
        command = [self.path, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, timeout=60, **options)

    def dump(self, role, specs):
        done = self.run(role, *specs)
        assert (done.returncode, done.stderr) == (0, b"")
        line, _, pixels = done.stdout.partition(b"\n")
        return json.loads(line), pixels

    def image(self, *specs, role="dark"):
        facts, pixels = self.dump(role, specs)
        return SimpleNamespace(pixels=np.frombuffer(pixels, "f4").reshape(facts["shape"]), **facts)

    def map(self, *specs):
        facts, pixels = self.dump("map", specs)
        return np.frombuffer(pixels, "u1").reshape(facts["shape"])

    def rects(self, *specs):
        facts, _ = self.dump("map", specs)
        assert facts["shape"] == [0, 0]
        return [tuple(rect) for rect in facts["rects"]]

    def refusal(self, *specs, role="dark"):
        """Returns the cause. It must be one line that names the last file."""
        done = self.run(role, *specs)
        message = done.stderr.decode()
        assert (done.returncode, done.stdout, message.count("\n")) == (1, b"", 1), message
        assert message.startswith(f"{specs[-1]}: ")
        return message.removeprefix(f"{specs[-1]}: ")

    def check_mean(self, spec, frames, role="dark"):
        frames = frames.reshape(-1, *frames.shape[-2:])
        image = self.image(spec, role=role)
        np.testing.assert_array_equal(image.pixels, frames.mean(0, dtype="f8").astype("f4"))
        assert image.frames == len(frames)
        assert image.is_uint16 == (frames.dtype.str[1:] == "u2")


@pytest.fixture(scope="session")
def read(program):
    return Reader(program("files-dump"))


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--chain", "", "--threads", 1) as started:
        yield started


@pytest.fixture
def ways(daemon, monkeypatch):
    monkeypatch.setenv("FLUOROD_CONTROL", daemon.control.address)
    return Ways(daemon)


@pytest.fixture
def noise():
    """Makes arrays that use all bytes of their type."""
    random = np.random.default_rng(4)

    def make(dtype, shape=(37, 53)):
        native = np.dtype(dtype).newbyteorder("=")
        if native.kind == "b":
            return random.random(shape) < 0.2
        if native.kind == "f":
            return random.normal(0, 1000, shape).astype(dtype)
        limits = np.iinfo(native)
        return random.integers(limits.min, limits.max, shape, native, endpoint=True).astype(dtype)

    return make
