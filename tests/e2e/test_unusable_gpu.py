"""What `--backend auto` does where CUDA does not work. The runtime is the real one. The driver's
library, and the PCI bus, are stand-ins."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from e2e.rig import run
from harness import find_program
from harness.daemon import PATIENCE_S

OLD_DRIVER = "int cuDriverGetVersion(int *version) { *version = 10020; return 0; }"
GPU = {"vendor": "0x10de", "class": "0x030200"}
NOT_GPUS = [{"vendor": "0x10de", "class": "0x060400"}, {"vendor": "0x1a03", "class": "0x030000"}]


@pytest.fixture(autouse=True)
def _with_cuda(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if b"this build has no CUDA" in Path(find_program("fluorod")).read_bytes():
        pytest.skip("this build has no CUDA")


@pytest.fixture
def driver(tmp_path, monkeypatch):
    def installed(source):
        command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libcuda.so.1"]
        subprocess.run(command, input=source, text=True, check=True)
        others = os.environ.get("LD_LIBRARY_PATH", "")
        monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}:{others}".rstrip(":"))

    return installed


def check_with_bus(folder, devices):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("it takes a mount namespace, and so root")
    for number, attributes in enumerate(devices):
        (folder / f"bus/0000:0{number}:00.0").mkdir(parents=True)
        for name, value in attributes.items():
            (folder / f"bus/0000:0{number}:00.0/{name}").write_text(value + "\n")
    mount = shlex.join(["mount", "--bind", str(folder / "bus"), "/sys/bus/pci/devices"])
    command = ["unshare", "--mount", "sh", "-c", f'{mount} && exec "$0" --check']
    return subprocess.run(
        [*command, find_program("fluorod")], capture_output=True, text=True, timeout=PATIENCE_S
    )


def test_a_driver_that_is_too_old_stops_the_start_and_the_version_is_named(driver):
    driver(OLD_DRIVER)
    done = run("fluorod", "--check")
    assert done.returncode == 1
    assert re.search(r"has CUDA 10\.2.*needs CUDA 1\d.* driver \d{3}.*--backend cpu", done.stderr)
    assert run("fluorod", "--check", "--backend", "cpu").returncode == 0


@pytest.mark.parametrize("visible", ["", "-1"])
def test_gpus_that_the_user_has_hidden_are_not_there(driver, monkeypatch, visible):
    driver(OLD_DRIVER)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    done = run("fluorod", "--check")
    assert (done.returncode, "back end: cpu" in done.stderr) == (0, True)


def test_a_gpu_without_a_driver_stops_the_start(driver, tmp_path):
    driver("int nothing;")
    done = check_with_bus(tmp_path, [NOT_GPUS[0], GPU])
    assert done.returncode == 1
    assert re.search(r"there is an NVIDIA GPU, but not .*libcuda.* driver \d{3}", done.stderr)


def test_without_a_gpu_the_cpu_is_taken(driver, tmp_path):
    driver("int nothing;")
    done = check_with_bus(tmp_path, NOT_GPUS)
    assert (done.returncode, "back end: cpu" in done.stderr) == (0, True), done.stderr
