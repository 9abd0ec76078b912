"""Includes go one way, so that each folder can be read, built and tested without those above."""

import graphlib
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


def test_no_folders_of_the_daemon_include_each_other():
    """Its top files and control.c start all parts, and so stand above the folders."""
    needs = {}
    for path, name in includes("daemon"):
        includer, included = Path(path).parts, Path(name).parts
        crosses = len(includer) == len(included) == 3 and includer[1] != included[1]
        if crosses and included[0] == "daemon" and path != "daemon/control/control.c":
            needs.setdefault(includer[1], set()).add(included[1])
    order = list(graphlib.TopologicalSorter(needs).static_order())
    assert order.index("frames") < order.index("control") < order.index("http")


def test_no_data_socket_has_heartbeats():
    """With a full queue they abort libzmq 4.3."""
    sources = [path for folder in MAY_INCLUDE for path in (ROOT / folder).rglob("*.[cp]*")]
    texts = {path: path.read_text() for path in sources if path.suffix in (".c", ".py")}
    users = {path.name for path, text in texts.items() if "heartbeat_" in text.lower()}
    assert users <= {"_control.py"}
