"""Keeping freed memory at hand during a training loop."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_MIB = 2**20


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc hands a step's large temporaries back to the system, and faulting them in again can take longer than the
    arithmetic on them. Afterwards the thresholds are at the values to which glibc raises them by itself."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, 32 * _MIB)
    libc.mallopt(_TRIM_THRESHOLD, 1024 * _MIB)
    try:
        yield
    finally:
        libc.mallopt(_TRIM_THRESHOLD, 64 * _MIB)
        libc.malloc_trim(0)
