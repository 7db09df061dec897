"""The team of sleeping threads that stops OpenMP's spinning on a busy machine."""

import os
import sys
import threading
import time

import pytest
import torch

import ppl_topics as pt
from ppl_topics.compute import spinning
from tests import tiny

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs GNU OpenMP and /proc")


def tasks():
    return set(os.listdir("/proc/self/task"))


def comes_true(condition):
    return any(condition() or time.sleep(0.01) for _ in range(3000))


@pytest.fixture
def busy(monkeypatch):
    """While it is set, the fit seems to get no core at all."""
    flag, waited = threading.Event(), iter(range(10**9))
    monkeypatch.setattr(spinning, "_waited", lambda _: 1000 * next(waited) if flag.is_set() else -next(waited))
    monkeypatch.setattr(spinning, "_PERIOD", 0.002)
    return flag


def test_there_are_more_threads_than_cores_just_while_the_machine_is_busy(busy):
    before, cores, setting = tasks(), len(os.sched_getaffinity(0)), torch.get_num_threads()
    with spinning.sharing_cores(2):
        for state, extra in ((busy.set, cores), (busy.clear, 0), (busy.set, cores)):
            state()
            assert comes_true(lambda: len(tasks() - before) == 1 + extra)  # noqa: B023
        assert torch.get_num_threads() == setting
    assert comes_true(lambda: not tasks() - before)


def test_a_busy_machine_does_not_change_the_result(busy, monkeypatch):
    monkeypatch.setattr("ppl_topics.inference.svi.engine._ONE_THREAD_BELOW", 0)
    call = tiny.model("sawetm"), tiny.corpus(), pt.inference.SVI(2, start="random")
    calm = pt.fit(*call, threads=2)
    busy.set()
    tiny.assert_same(pt.fit(*call, threads=2), calm)
