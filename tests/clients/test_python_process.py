"""`fluorod.process` and `fluorod.Daemon`, against NumPy."""

import contextlib
import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tifffile

import fluorod
from fluorod import ControlError, Daemon, DaemonWarning, DeliveryError
from harness import find_program, wait_until

pytestmark = pytest.mark.filterwarnings("error::fluorod.DaemonWarning")
SHAPE = (21, 34)
RECURSIVE = "recursive weight=0.5"


@pytest.fixture(scope="module")
def means():
    return {"program": find_program("fluorod"), "backend": "cpu", "threads": 1}


@pytest.fixture(scope="module")
def shared(means):
    with Daemon("", **means) as daemon:
        yield daemon


@pytest.fixture
def daemon(shared):
    shared.control.chain("")
    shared.control.unload("all")
    return shared


@pytest.fixture
def frames(rng):
    return rng.integers(1000, 4000, (20, *SHAPE), np.uint16)


def averaged(frames):
    results = [frames[0].astype(np.float64)]
    for frame in frames[1:]:
        results.append((results[-1] + frame) / 2)
    return np.array(results)


def folder_of(daemon):
    return Path(daemon.control.address.removeprefix("ipc://")).parent


def processes_in(folder):
    """The daemon and its watcher. One that is dead has no command line."""
    assert folder.is_absolute()
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if os.fsencode(folder) in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def is_gone(folder):
    return not folder.exists() and not processes_in(folder)


def test_references_as_arrays_and_files(means, frames, rng, tmp_path):
    darks = rng.normal(100, 2, (8, *SHAPE))
    flat = rng.uniform(5000, 6000, SHAPE).astype(np.float32)
    tifffile.imwrite(tmp_path / "flat.tif", flat)
    mask = np.zeros(SHAPE, bool)
    mask[3, 4] = True
    references = {"dark": np.asfortranarray(darks), "flat": tmp_path / "flat.tif", "mask": mask}
    results = fluorod.process(frames, "offset | gain scale=1", **references, **means)
    expected = (frames - darks.mean(0)) / (flat - darks.mean(0)) * ~mask
    assert (results.dtype, results.flags.writeable) == (np.float32, True)
    np.testing.assert_allclose(results, expected, rtol=1e-5)


def test_a_real_scan(means, data):
    folder = data / "savu-pin"
    dark, flat = (folder / f"{name}_00001.tiff" for name in ("dark", "flat"))
    files = sorted(folder.glob("tiffs/*.tiff"))
    images = map(tifffile.imread, files)
    lines = fluorod.process(images, "offset | gain scale=1", dark=dark, flat=flat, **means)
    raw, dark, flat = (np.array([*map(tifffile.imread, n)], "f8") for n in (files, [dark], [flat]))
    inside = np.s_[:, 1:]  # the first pixel is 0 in all of them
    expected = (raw - dark)[inside] / (flat - dark)[inside]
    np.testing.assert_allclose(lines[inside], expected, rtol=1e-5)


LAYOUTS = {
    "Fortran": np.asfortranarray,
    "strided": lambda stack: stack[::-2, ::-1, 1::3],
    "transposed": lambda stack: stack.transpose(2, 1, 0),
    "big-endian": lambda stack: stack.astype(">u2"),
    "big-endian doubles": lambda stack: (stack / 8).astype(">f8"),
    "int64": lambda stack: -stack.astype(np.int64),
    "int8": lambda stack: stack.astype(np.int8),
    "bool": lambda stack: stack > 2000,
    "broadcast": lambda stack: np.broadcast_to(stack[0], stack.shape),
    "one image": lambda stack: stack[3].T,
    "one frame": lambda stack: stack[:1],
    "no frame": lambda stack: stack[:0],
    "list": list,
    "nested lists": lambda stack: stack[0].tolist(),
    "mixed types": lambda stack: [stack[0], stack[1] / 4, -stack[2].astype("i2")],
    "large": lambda stack: np.tile(stack[:12], (1, 40, 40)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_array_comes_back_as_it_reads(daemon, frames, layout):
    given = LAYOUTS[layout](frames)
    results = daemon.process(given)
    assert results.shape == np.shape(given)
    assert np.array_equal(results, given)


def test_a_chain_that_changes_the_shape(daemon, frames):
    daemon.control.chain("crop roi=2,1,30,20 | flip axis=x")
    assert np.array_equal(daemon.process(iter(frames)), frames[:, 1:21, 31:1:-1])
    assert [header["frame"] for header in daemon.headers] == list(range(20))
    assert daemon.process(frames[:0]).shape == (0, 20, 30)


def test_each_call_starts_afresh_unless_more_follow(daemon, frames):
    daemon.control.chain(RECURSIVE)
    whole = daemon.process(frames)
    np.testing.assert_allclose(whole, averaged(frames), rtol=1e-6)
    parts = [daemon.process(frames[:7], more=True), daemon.process(frames[7], more=True)[None]]
    assert np.array_equal(np.concatenate([*parts, daemon.process(frames[8:])]), whole)
    assert daemon.headers[0]["frame"] == 8
    assert np.array_equal(daemon.process(frames), whole)


def test_not_even_a_held_picture_outlasts_a_call(daemon, frames):
    daemon.control.chain("hold")
    held = daemon.process(frames[:2], headers=[{"beam": True}, {"beam": False}])
    assert np.array_equal(held, frames[[0, 0]])
    assert np.array_equal(daemon.process(frames[5], headers={"beam": False}), frames[5])


def test_threads_take_turns(daemon, frames):
    daemon.control.chain(RECURSIVE)
    stacks = [frames[first:] for first in range(6)]
    with ThreadPoolExecutor(3) as pool:
        for stack, results in zip(stacks, pool.map(daemon.process, stacks), strict=True):
            np.testing.assert_allclose(results, averaged(stack), rtol=1e-6)


def test_warnings_come_with_the_call_that_caused_them(means, frames):
    with Daemon("offset | convolve kernel=2", output_type=np.uint8, **means) as daemon:
        spoilt = np.ones((2, *SHAPE))
        spoilt[0, 0, :4] = np.nan, np.inf, 200, 300
        for _ in range(2):  # though the log waits a second between its reports
            with pytest.warns(DaemonWarning) as caught:
                daemon.process(spoilt)
            said = " ".join(str(each.message) for each in caught)
            for part in "2 input pixels were NaN", "2 frame(s) passed", "2 pixel(s) did not fit":
                assert part in said
            assert {each.filename for each in caught} == {__file__}
        daemon.control.chain("")
        daemon.process(frames // 20)


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"chain": "sharpen"}, ControlError, "sharpen"),
        ({"drak": np.ones(SHAPE)}, ControlError, "--drak"),
        ({"dark": "absent.tif"}, ControlError, "absent.tif"),
        ({"dark": np.ones(SHAPE), "flat": np.ones((4, 6))}, ControlError, "6 x 4"),
        ({"dark": np.ones(5)}, ValueError, r"dark is an array .* \(5,\)"),
        ({"dark": np.ones((4, 6))}, DeliveryError, "frame 0 was rejected: .*6 x 4"),
        ({"chain": ["median", "flip"]}, ValueError, "chain is no text"),
        ({"dark": 100}, ValueError, "dark is a number"),
        ({"ring": "mine"}, ValueError, "ring cannot be given"),
        ({"program": "fluorod-nonesuch"}, FileNotFoundError, "no program fluorod-nonesuch"),
        ({"frames": np.ones((2, 2, 2, 2))}, ValueError, r"the shape is \(2, 2, 2, 2\)"),
        ({"frames": np.ones(SHAPE, complex)}, ValueError, "expected real numbers"),
        ({"frames": np.full(SHAPE, 2**40)}, ValueError, "do not fit int32"),
        ({"frames": np.ma.masked_all(SHAPE)}, ValueError, "masked values"),
        ({"frames": "scan.h5"}, ValueError, "a file's name"),
        ({"frames": [np.ones(SHAPE), np.ones((4, 6))], "chain": ""}, ValueError, "make no stack"),
        ({"headers": [{}]}, ValueError, r"1 header\(s\) for 20 frame"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(
    means, frames, sockets, monkeypatch, settings, error, words
):
    monkeypatch.setattr("tempfile.tempdir", str(sockets))
    with pytest.raises(error, match=words) as caught:
        fluorod.process(**{"frames": frames, **means, **settings})
    assert str(sockets) not in str(caught.value)
    assert (list(sockets.iterdir()), processes_in(sockets)) == ([], [])


def test_force_takes_a_refused_array(means, frames):
    darks = np.stack([frames[0] // 100, frames[1]])
    with pytest.raises(ControlError, match=r"a frame among the darks is lit.*force=True"):
        Daemon("offset", dark=darks, **means)
    results = fluorod.process(frames, "offset", dark=darks, force=True, **means)
    assert np.array_equal(results, frames - darks.mean(0))


def test_an_exported_set(daemon, means, frames):
    daemon.control.load("dark", np.full(SHAPE, 7))
    daemon.control.save_set("seven")
    exported = daemon.control.export_set("seven")
    results = fluorod.process(frames, "offset", calibration_set=exported, **means)
    assert np.array_equal(results, frames - 7)
    with pytest.raises(ValueError, match="both given"):
        Daemon(calibration_set=exported, dark=frames[0] // 100, **means)


def test_an_empty_chain_overrules_that_of_a_set(daemon, means, frames):
    daemon.control.chain("flip")
    daemon.control.save_set("flipped", chain=True)
    exported = daemon.control.export_set("flipped")
    assert np.array_equal(fluorod.process(frames, "", calibration_set=exported, **means), frames)


def test_a_reference_does_not_lose_its_masked_values(means):
    with pytest.raises(ValueError, match="dark has masked values"):
        Daemon(dark=np.ma.masked_equal(np.eye(3), 1), **means)


def with_a_misfit(frames):
    yield from frames[:9]
    yield frames[9].T
    yield from frames


def interrupted(frames):
    yield from frames
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("spoil", "error", "words"),
    [
        (with_a_misfit, DeliveryError, "frame 9 was rejected"),
        (interrupted, KeyboardInterrupt, None),
    ],
)
def test_nothing_of_a_failed_call_reaches_the_next(daemon, frames, spoil, error, words):
    daemon.control.load("dark", np.zeros(SHAPE))
    daemon.control.chain(f"offset | {RECURSIVE}")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(error, match=words):
        daemon.process(spoil(frames[::-1]))
    signal.signal(signal.SIGINT, previous)
    np.testing.assert_allclose(daemon.process(frames), averaged(frames), rtol=1e-6)
    assert daemon.control.status()["frames"]["missing"] == 0


def test_ctrl_c_at_any_line_is_raised_and_spoils_no_later_call(daemon, frames, rng):
    daemon.control.chain(RECURSIVE)
    expected, kept, package = daemon.process(frames[:3]), [], str(Path(fluorod.__file__).parent)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)

    def trace(frame, *_):
        if not frame.f_code.co_filename.startswith(package):
            return None
        if next(countdown) == 0:
            signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)
        return trace

    # The first of each pair makes the second attach anew. Tracebacks are kept, as in a notebook.
    for pair in rng.integers(20, 700, (12, 2)):
        for lines in pair:
            countdown = itertools.count(lines, -1)
            sys.settrace(trace)
            try:
                daemon.process(frames[::-1])
            except KeyboardInterrupt as interrupt:
                kept.append(interrupt)
            finally:
                sys.settrace(None)
        assert np.array_equal(daemon.process(frames[:3]), expected)
    signal.signal(signal.SIGINT, previous)
    assert len(kept) >= 20  # of 24: one may meet the collection of garbage


def test_a_daemon_that_dies_is_an_error_and_no_wait(means, frames):
    with Daemon("", **means) as daemon:

        def killing():
            yield from frames
            for process in processes_in(folder_of(daemon) / "ring"):
                os.kill(process, signal.SIGKILL)
            yield from frames

        for stack in killing(), frames:
            with pytest.raises(ControlError, match="ended by signal 9"):
                daemon.process(stack)


def test_it_outlives_its_thread_but_not_its_last_reference(means, frames):
    made = []
    thread = threading.Thread(target=lambda: made.append(Daemon("", **means)))
    thread.start()
    thread.join()
    assert np.array_equal(made[0].process(frames), frames)
    folder = folder_of(made.pop())
    gc.collect()
    assert is_gone(folder)


# The forked process stays until its input ends. It must not keep the daemon alive, nor end it.
SCRIPT = """
import itertools, os, signal, sys, numpy, fluorod
signal.signal(signal.SIGINT, signal.default_int_handler)
daemon = fluorod.Daemon("", program=sys.argv[1], backend="cpu", threads=1)
image = daemon.process(numpy.ones((4, 6)))
assert "tifffile" not in sys.modules
if not (brief := os.fork()):
    sys.exit()
os.waitpid(brief, 0)
if not os.fork():
    os._exit(len(sys.stdin.read()))

def endless():
    yield image
    print(daemon.control.address, flush=True)
    yield from itertools.repeat(image)

daemon.process(endless())
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_it_goes_with_the_interpreter(means, how):
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT, means["program"]],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        text=True,
    ) as script:
        try:
            folder = Path(script.stdout.readline().removeprefix("ipc://")).parent
            assert len(processes_in(folder)) == 2
            script.send_signal(how)
            assert script.wait(30) == -how
            wait_until(lambda: is_gone(folder))
        finally:
            script.kill()
