"""What `meson install` leaves, and the service that it describes."""

import configparser
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from e2e.rig import python, run

SAMPLE = Path(__file__).parents[1] / "systemd/fluorod.conf"


@pytest.fixture
def root(from_meson):
    return from_meson


def installed(root, pattern):
    (path,) = root.rglob(pattern)
    return path


def service(root):
    unit = configparser.ConfigParser(interpolation=None, strict=False)
    unit.read(installed(root, "lib/systemd/system/fluorod.service"))
    return unit["Service"]


def output_of(tool, *arguments):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    done = subprocess.run([tool, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("name", ["fluorod", "fluorod-ctl", "fluorod-sim", "fluorod-client"])
def test_a_manual_page_has_all_that_help_says(root, name):
    page = installed(root, f"share/man/man?/{name}.?")
    assert output_of("groff", "-man", "-ww", "-z", page) == ""
    shown = output_of("groff", "-man", "-Tascii", "-P-cbou", "-rLL=2000n", page)

    def help_of(*command):
        if name == "fluorod-client":
            return python("-m", "fluorod", *command, "--help")
        return run(name, *command, "--help").stdout

    listing = re.search(r"(?s)\n(?:Commands:|  COMMAND)\n(.*?)\n\n", help_of())
    commands = re.findall(r"(?m)^ {2,4}(\w+)", listing[1]) if listing else []
    assert bool(commands) == (name in ("fluorod-ctl", "fluorod-client"))
    for text in [help_of(), *map(help_of, commands)]:
        flags = re.findall(r"(?m)^  (-.*(?:\n {8,}\S.*)*)", text)
        assert flags
        for flag in flags:
            assert "".join(flag.split()) in "".join(shown.split())


@pytest.fixture(params=["fluorod.service", "fluorod@left.service"])
def unit(request, root, tmp_path):
    """With the programs where this test has them."""
    text = installed(root, request.param.replace("left", "")).read_text()
    (tmp_path / request.param).write_text(re.sub(r"(?m)^(Exec\w+=)/", rf"\1{root}/", text))
    return tmp_path / request.param


def test_systemd_has_no_remark_on_the_unit(unit):
    # A misspelt key is only a warning. Those on the host's own units are not ours.
    assert "fluorod" not in output_of("systemd-analyze", "verify", "--man=no", unit)


def test_the_units_exposure_is_at_most_2_5(unit):
    verdict = output_of("systemd-analyze", "security", "--offline=true", unit)
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", verdict)[1]) <= 2.5


def test_the_units_user_is_declared(root, tmp_path):
    (tmp_path / "etc").mkdir()
    declaration = installed(root, "lib/sysusers.d/fluorod.conf")
    said = output_of("systemd-sysusers", "--dry-run", "--root", tmp_path, declaration)
    assert f"Creating user '{service(root)['User']}'" in said


def test_the_units_command_accepts_the_sample(root):
    program, *flags = shlex.split(service(root)["ExecStart"])
    flags[flags.index("/etc/fluorod/fluorod.conf")] = installed(root, "share/fluorod/fluorod.conf")
    assert "is valid" in output_of(f"{root}{program}", *flags, "--check")


def test_the_sample_is_valid_with_every_suggestion_taken(tmp_path):
    text, suggestions = re.subn(r"(?m)^#(?=\w)", "", SAMPLE.read_text())
    assert suggestions
    (tmp_path / SAMPLE.name).write_text(text)
    assert run("fluorod-sim", "--size", "64x48", "--write-references", tmp_path).returncode == 0
    done = run("fluorod", "--check", "--config", tmp_path / SAMPLE.name)
    assert done.returncode == 0, done.stderr
