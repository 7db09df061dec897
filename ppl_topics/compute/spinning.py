"""Keeping OpenMP's idle threads from spinning while other programs want the cores.

Between torch's operations its threads spin for milliseconds, which is quickest on an idle machine. On a busy one they
spin on cores that the threads they wait for need, and a fit takes several times as long as on one thread. Fewer
threads would change the result, and OMP_WAIT_POLICY is read only once and slows a lone fit. But GNU OpenMP all but
stops spinning while it has more threads than there are cores (see GOMP_SPINCOUNT in its manual). So while the fit is
kept waiting for a core, a team of that size is kept asleep.
"""

import ctypes
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_PERIOD = 0.05  # seconds between looks
_BUSY = 0.1  # the share of a period spent waiting for a core, from which the machine counts as busy
_CALM = 10  # periods in a row without that, after which threads may spin again
_SOFT = 1  # omp_pause_soft


@contextmanager
def sharing_cores(threads: int) -> Iterator[None]:
    """For work on so many `threads` that the calling thread leads. It does nothing except on Linux with GNU OpenMP."""
    record = Path(f"/proc/self/task/{threading.get_native_id()}/schedstat")
    if threads == 1 or not record.exists() or (openmp := _openmp()) is None:
        yield
        return
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(openmp, record, done), name="ppl-topics cores", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _openmp() -> Any:
    """torch's, which is loaded by now."""
    with suppress(OSError):
        openmp = ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD)
        return openmp if hasattr(openmp, "omp_pause_resource_all") else None


def _waited(record: Path) -> float:
    """The seconds for which the thread has been ready to run and has had no core."""
    return int(record.read_text().split()[1]) / 1e9


def _watch(openmp: Any, record: Path, done: threading.Event) -> None:
    """The sleeping team belongs to this thread, and ends with it."""
    calm, last = _CALM, (time.monotonic(), _waited(record))
    while not done.wait(_PERIOD):
        before, last = last, (time.monotonic(), _waited(record))
        if last[1] - before[1] > _BUSY * (last[0] - before[0]):
            if calm >= _CALM:  # each member makes one harmless call, and then sleeps
                openmp.GOMP_parallel(openmp.omp_get_thread_num, None, openmp.omp_get_num_procs() + 1, 0)
            calm = 0
        elif (calm := calm + 1) == _CALM:
            openmp.omp_pause_resource_all(_SOFT)
