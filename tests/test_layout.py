"""Dependencies go one way, so that each folder can be read, built and tested without those above.

A header that declares everything would hide a circle from a look at the includes, so the calls are
read from the symbols of the build's objects.
"""

import graphlib
import itertools
import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SUFFIXES = (".c", ".h", ".cu", ".cuh")

# Besides itself and base/.
MAY_USE = {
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

# One meaning in each: the options of a stage, the members of a command, and the lanes or events of
# a back end.
TAGS_WITH_VARIANTS = {"params", "members", "fl_site", "fl_window", "fl_event"}


def sources(*folders):
    found = [
        path.relative_to(ROOT)
        for folder in folders
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in SUFFIXES
    ]
    assert found, f"{folders} have no sources: have they moved?"
    return found


def included_names(source):
    return re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', (ROOT / source).read_text(), re.MULTILINE)


def includes():
    """Each file that includes another of ours, with that one and a word on how."""
    return [
        (source, Path(name), "includes")
        for source in sources(*MAY_USE)
        for name in included_names(source)
        if (ROOT / name).is_file() or name.startswith("..")
    ]


def nearest(definers, user):
    """Two programs may each have a function of one name."""
    for folder in user.parents:
        if within := [definer for definer in definers if folder in definer.parents]:
            return within
    return []


def calls(objects):
    """The same for each symbol that an object, given with its source, takes from another."""
    listing = subprocess.check_output(["nm", "-A", "-P", "-g", *objects], text=True)
    definers, needs = defaultdict(set), set()
    for line in listing.splitlines():
        name, symbol, kind = line.split()[:3]
        source = objects[Path(name.removesuffix(":"))]
        if kind in "Uwv":
            needs.add((source, symbol))
        elif kind not in "WVu":  # not C++'s copies of inline functions
            definers[symbol].add(source)
    return [
        (user, definer, f"takes {symbol} from")
        for user, symbol in sorted(needs)
        for definer in nearest(definers[symbol], user)
    ]


@pytest.fixture(scope="module")
def built_calls(build):
    """Those of the C sources, and of the CUDA ones if the build has them."""
    commands = json.loads((build / "compile_commands.json").read_text())
    pairs = [(command["output"], command["file"]) for command in commands]
    for target in json.loads((build / "meson-info/intro-targets.json").read_text()):
        if target["type"] == "custom" and target["filename"][0].endswith(".o"):
            pairs += [(target["filename"][0], target["target_sources"][0]["sources"][0])]

    ours = {ROOT / source: source for source in sources(*MAY_USE)}
    objects = {build / output: ours.get((build / file).resolve()) for output, file in pairs}
    built = {name: source for name, source in objects.items() if source and name.exists()}
    assert set(objects.values()) - {None} - set(built.values()) == set(), "these are not built"
    found = calls(built)
    assert any(user.parts[0] == "daemon" and used.parts[0] == "streams" for user, used, _ in found)
    return found


def part_of(source):
    """Its folder. Beside folders, as in daemon/ itself, each file and its header are a part."""
    has_folders = any(
        path.suffix in SUFFIXES and path.parent.name != "include"
        for path in (ROOT / source.parent).glob("*/*")
    )
    return source.with_suffix("") if has_folders else source.parent


def circle(dependencies, part=part_of):
    """A sentence for each step of one circle among the parts; empty if there is none."""
    parts = {source: part(source) for source in {s for d in dependencies for s in d[:2]}}
    graph = defaultdict(dict)
    for user, used, how in dependencies:
        if parts[user] != parts[used]:
            graph[parts[user]].setdefault(parts[used], f"{user} {how} {used}")
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        ring = error.args[1][::-1]
        return [graph[user][used] for user, used in itertools.pairwise(ring)]
    return []


def upwards(dependencies):
    return [
        f"{user} {how} {used}"
        for user, used, how in dependencies
        if used.parts[0] not in {user.parts[0], "base", *MAY_USE[user.parts[0]]}
    ]


def test_a_top_folder_includes_only_those_below_it():
    assert upwards(includes()) == []


def test_a_top_folder_calls_only_those_below_it(built_calls):
    assert upwards(built_calls) == []


def test_no_folders_include_each_other_in_a_circle():
    # These headers only choose the types of the back end that is being compiled.
    choosers = {Path(f"kernels/ops/{name}.h") for name in ("lanes", "blocks", "group")}
    assert circle([include for include in includes() if include[0] not in choosers]) == []


def test_no_folders_call_each_other_in_a_circle(built_calls):
    assert circle(built_calls) == []


def test_no_files_of_the_daemon_call_each_other_in_a_circle(built_calls):
    within = [call for call in built_calls if call[0].parts[0] == "daemon"]
    assert circle(within, part=lambda source: source) == []


def test_a_circle_of_calls_is_found_without_any_include(tmp_path):
    objects = {}
    for own, other in ("ab", "bc", "ca"):
        text = f"int {other}(void); int {own}(void) {{ return {other}(); }}"
        output = tmp_path / f"{own}.o"
        subprocess.run(["cc", "-xc", "-c", "-o", output, "-"], input=text, text=True, check=True)
        objects[output] = Path(f"daemon/{own}/file.c")
    assert sorted(circle(calls(objects))) == [
        "daemon/a/file.c takes b from daemon/b/file.c",
        "daemon/b/file.c takes c from daemon/c/file.c",
        "daemon/c/file.c takes a from daemon/a/file.c",
    ]
    del objects[tmp_path / "c.o"]
    assert circle(calls(objects)) == []


def test_only_the_wiring_knows_all_parts_of_the_daemon():
    users = {user for user, used, _ in includes() if used == Path("daemon/daemon.h")}
    assert {user.parent for user in users} == {Path("daemon")}


@pytest.mark.parametrize("folder", FORBIDDEN_LIBRARIES)
def test_a_folder_keeps_clear_of_the_libraries_above_it(folder):
    forbidden = FORBIDDEN_LIBRARIES[folder]
    assert [source for source in sources(folder) if forbidden & {*included_names(source)}] == []


def test_no_struct_tag_is_defined_twice():
    definers = defaultdict(list)
    for source in sources(*MAY_USE, "tests"):
        code = re.sub(r"/\*.*?\*/", "", (ROOT / source).read_text(), flags=re.DOTALL)
        for tag in re.findall(r"\b(?:struct|union)\s+(\w+)\s*\{", code):
            definers[tag].append(str(source))
    twice = {tag: files for tag, files in definers.items() if len(files) > 1}
    assert {tag: files for tag, files in twice.items() if tag not in TAGS_WITH_VARIANTS} == {}
    assert twice.keys() >= TAGS_WITH_VARIANTS, "an exception is no longer needed"
