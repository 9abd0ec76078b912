"""The copy that `send` shares among threads."""

import os
import signal
import threading
import weakref

import numpy as np
import pytest

from fluorod._copier import Copier
from harness.daemon import wait_until

LARGE = np.random.default_rng(1).integers(1, 2**16, (1031, 1543), np.uint16)


@pytest.fixture(autouse=True)
def _many_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6))


def copies(copier, pixels):
    to = np.zeros(pixels.shape, np.uint16)
    copier.copy(to, pixels)
    return np.array_equal(to, pixels)


def test_any_layout_is_copied():
    layouts = LARGE, LARGE.T, LARGE[::-1], LARGE.astype(">u2"), LARGE.reshape(1, -1)
    copier = Copier()
    assert all(copies(copier, pixels) for pixels in layouts)


def test_threads_come_with_a_large_frame_and_go_with_the_copier():
    copier, before = Copier(), set(threading.enumerate())
    assert copies(copier, LARGE[:500])
    assert set(threading.enumerate()) <= before

    to = np.empty_like(LARGE)
    copier.copy(to, LARGE)
    helpers, cell = set(threading.enumerate()) - before, weakref.ref(to)
    assert len(helpers) == 2
    del to
    wait_until(lambda: cell() is None)
    del copier
    wait_until(lambda: not any(helper.is_alive() for helper in helpers))


def test_a_failure_reaches_the_caller_and_leaves_the_copier_sound():
    copier = Copier()
    with pytest.raises(ValueError, match="broadcast"):
        copier.copy(np.empty_like(LARGE[:-1]), LARGE)
    assert copies(copier, LARGE)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_copies_too():
    copier = Copier()
    assert copies(copier, LARGE)
    if (child := os.fork()) == 0:
        right = False
        try:
            signal.alarm(30)
            right = copies(copier, LARGE)
        finally:
            os._exit(not right)
    assert os.waitpid(child, 0)[1] == 0
