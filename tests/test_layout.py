"""Includes go one way, so that each folder can be read, built and tested without those above."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# Besides itself and base/.
MAY_INCLUDE = {
    "base": set(),
    "proto": set(),
    "kernels": set(),
    "streams": {"kernels"},
    "daemon": {"proto", "kernels", "streams"},
    "clients": {"proto"},
}

# Each may include those behind it.
DAEMON_FOLDERS = [
    "http",
    "control",
    "record",
    "ring",
    "sockets",
    "frames",
    "access",
    "calibration",
    "config",
]

FORBIDDEN_LIBRARIES = {
    "base": {"zmq.h", "uv.h"},
    "proto": {"zmq.h", "uv.h"},
    "kernels": {"zmq.h", "uv.h", "pthread.h", "threads.h"},
    "streams": {"zmq.h", "uv.h"},
}


def includes(folder):
    """Each included name in a folder's sources, with the file that includes it."""
    found = [
        (str(path.relative_to(ROOT)), name)
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".c", ".h", ".cu", ".cuh")
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.MULTILINE)
    ]
    assert found, f"{folder}/ includes nothing: has it moved?"
    return found


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_a_folder_includes_only_those_below_it(folder):
    forbidden = {*MAY_INCLUDE, "tests", ".."} - {folder, "base", *MAY_INCLUDE[folder]}
    assert [
        (path, name) for path, name in includes(folder) if name.split("/")[0] in forbidden
    ] == []


@pytest.mark.parametrize("folder", FORBIDDEN_LIBRARIES)
def test_a_folder_keeps_clear_of_the_libraries_above_it(folder):
    forbidden = FORBIDDEN_LIBRARIES[folder]
    assert [(path, name) for path, name in includes(folder) if name in forbidden] == []


def test_a_folder_of_the_daemon_includes_only_those_below_it():
    ranks = {f"daemon/{folder}": rank for rank, folder in enumerate(DAEMON_FOLDERS)}
    upwards = []
    for path, name in includes("daemon"):
        own, other = str(Path(path).parent), str(Path(name).parent)
        if own != "daemon" and other.startswith("daemon/") and ranks[other] < ranks[own]:
            upwards.append((path, name))
    assert upwards == [("daemon/control/control.c", "daemon/http/http.h")]


def test_no_data_socket_has_heartbeats():
    """With a full queue they abort libzmq 4.3."""
    sources = [path for folder in MAY_INCLUDE for path in (ROOT / folder).rglob("*.[cp]*")]
    texts = {path: path.read_text() for path in sources if path.suffix in (".c", ".py")}
    users = {path.name for path, text in texts.items() if "heartbeat_" in text.lower()}
    assert users <= {"_control.py"}
