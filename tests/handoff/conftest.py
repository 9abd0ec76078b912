"""fluorod-client in this process, and other people's programs as judges of its files."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pydicom
import pytest
from panels import PITCH

from fluorod._command import main


@pytest.fixture
def client(monkeypatch, capsys, tmp_path):
    """Runs in the test's folder. Checks the exit status, and returns what was printed."""
    if build := os.environ.get("FLUOROD_BUILD"):
        monkeypatch.setenv("FLUOROD_BUILD", os.path.abspath(build))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*words, status=0):
        quiet = ["--quiet"] * (words[0] in ("convert", "process", "receive"))
        monkeypatch.setattr(sys, "argv", ["fluorod-client", *map(str, words), *quiet])
        try:
            code = main()
        except SystemExit as stop:
            code = stop.code
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed

    return run


@pytest.fixture
def refused(client, tmp_path):
    """The same for a command that must fail and change no file. Returns its message."""

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def run(*words, status=1):
        before = files()
        message = client(*words, status=status).err
        assert files() == before
        return message

    return run


@pytest.fixture
def valid_dicom():
    """Reads a file in which dciodvfy finds no error."""

    def read(path):
        done = subprocess.run(["dciodvfy", path], capture_output=True, check=False)
        lines = done.stderr.decode(errors="replace").splitlines()
        assert "XAImage" in lines
        assert [line for line in lines if "Error" in line] == []
        return pydicom.dcmread(path)

    return read


@pytest.fixture(scope="session")
def daemon_flag(program):
    return f"--daemon={program('fluorod')}"


@pytest.fixture
def measure(client):
    """Saves each array among the words as a file, and returns the JSON."""

    def run(*words, status=0):
        names = [
            f"{n}.npy" if isinstance(word, np.ndarray) else word for n, word in enumerate(words)
        ]
        for name, word in zip(names, words, strict=True):
            if name is not word:
                np.save(name, word)
        printed = client("measure", *names, "--pixel-mm", PITCH, "--json", status=status)
        return printed.err if status else json.loads(printed.out)

    return run
