"""`fluorod-client store`, against DCMTK's storescp and a scripted receiver."""

import contextlib
import os
import shutil
import socket
import subprocess
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pydicom
import pynetdicom
import pytest
from pydicom import uid

from harness.daemon import PATIENCE_S

DCMTKS = shutil.which("storescp", path=os.defpath)  # pynetdicom has a script of that name


@contextlib.contextmanager
def storescp(folder, *flags):
    """It cannot listen on loopback alone, so it is handed one connection, as by inetd."""
    folder.mkdir()

    def serve():
        with listener.accept()[0] as connection:
            command = [DCMTKS, "--inetd", "--output-directory", folder, *flags]
            process = subprocess.Popen(command, stdin=connection, stdout=connection)
        process.wait(PATIENCE_S)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(PATIENCE_S)
        serving = pool.submit(serve)
        yield f"--to=127.0.0.1:{listener.getsockname()[1]}"
        serving.result()


@pytest.fixture
def run(client, rng):
    np.save("in.npy", rng.integers(0, 65535, (5, 300, 301), np.uint16))
    client("convert", "in.npy", "run.dcm", "--patient-name", "Secret^山田")
    return pydicom.dcmread("run.dcm")


def test_dcmtk_gets_the_run(client, run, valid_dicom, tmp_path):
    with storescp(tmp_path / "archive") as to:
        printed = client("store", "run.dcm", to)
    assert (printed.out.startswith("stored 1 of 1 file(s)"), printed.err) == (True, "")
    (path,) = (tmp_path / "archive").iterdir()
    stored = valid_dicom(path)
    assert (stored.PatientName, stored.SOPInstanceUID) == ("Secret^山田", run.SOPInstanceUID)
    assert np.array_equal(stored.pixel_array, np.load("in.npy"))


def test_a_receiver_of_only_the_default_syntax_gets_what_it_can(client, run, tmp_path):
    subprocess.run(["dcmconv", "+te", "run.dcm", "explicit.dcm"], check=True)
    run.compress(uid.RLELossless, np.zeros((5, 300, 301), np.uint16))
    run.save_as("rle.dcm")
    with storescp(tmp_path / "archive", "+xi") as to:
        printed = client("store", "rle.dcm", "explicit.dcm", to, status=1)
    assert "rle.dcm: the receiver takes no file" in printed.err
    assert printed.out.startswith("stored 1 of 2")
    (path,) = (tmp_path / "archive").iterdir()
    assert np.array_equal(pydicom.dcmread(path).pixel_array, np.load("in.npy"))


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--refuse", "refused FLUOROD"),
        ("--abort-during", "receiver"),
        ("--abort-after", "receiver"),
    ],
)
def test_a_receiver_that_fails_is_a_failure(client, run, tmp_path, flag, cause):
    with storescp(tmp_path / "archive", flag) as to:
        assert cause in client("store", "run.dcm", to, status=1).err


def test_a_long_run_is_not_read_into_memory(client, tmp_path):
    np.save("in.npy", np.zeros((32, 1024, 1024), np.uint16))
    client("convert", "in.npy", "run.dcm")
    with storescp(tmp_path / "archive", "--ignore", "--max-pdu", "131072") as to:
        tracemalloc.start()
        try:
            client("store", "run.dcm", to)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < 30 << 20  # of 64 MiB


@pytest.mark.parametrize(
    ("answer", "status", "words"), [(0xA700, 1, "refused"), (0xB000, 0, "warn")]
)
def test_the_status_is_told_without_the_comment(client, run, answer, status, words):
    reply = pydicom.Dataset()
    reply.Status, reply.ErrorComment = answer, "about Secret"
    archive = pynetdicom.AE()
    archive.maximum_pdu_size = 0
    archive.add_supported_context(run.SOPClassUID)
    handlers = [(pynetdicom.evt.EVT_C_STORE, lambda _: reply)]
    server = archive.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    try:
        to = f"--to=127.0.0.1:{server.server_address[1]}"
        said = client("store", "run.dcm", to, status=status).err
    finally:
        server.shutdown()
    assert (words in said, f"0x{answer:X}" in said, "Secret" in said) == (True, True, False)


def test_bad_files_are_found_before_it_connects(refused, run, tmp_path):
    whole = (tmp_path / "run.dcm").read_bytes()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        to = f"--to=127.0.0.1:{closed.getsockname()[1]}"
        assert "no DICOM receiver answers" in refused("store", "run.dcm", to)
        assert "no DICOM file" in refused("store", "run.dcm", "in.npy", to)
        for size in len(whole) - 1, 600:
            (tmp_path / "cut.dcm").write_bytes(whole[:size])
            assert "truncated" in refused("store", "run.dcm", "cut.dcm", to)
    assert "HOST:PORT" in refused("store", "run.dcm", "--to=archive", status=2)
