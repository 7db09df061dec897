"""How much memory this process could have at most, and arrays that need none of it.

psutil and joblib do not read a container's memory limit. Dask's `distributed.system` does, but it is a whole scheduler,
and took 250 ms to import and call where `total_memory` takes 0.4 ms.
"""

import math
import mmap
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_MAPPED_FROM = 2**24  # bytes


def total_memory() -> float:
    """In bytes: the machine's, or the least limit of the control groups that hold the process, as in a container."""
    limits = [math.inf]
    with suppress(AttributeError, OSError, ValueError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers in ("", "memory"):  # version 2, version 1
                group, file = Path(name.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
                for folder in (group, *group.parents):
                    with suppress(OSError, ValueError):  # "max" is no limit
                        limits.append(int((_GROUPS / controllers / folder / file).read_text()))
    return min(limits)


def working_zeros(shape: tuple[int, ...], dtype: Any, folder: Path | None) -> np.ndarray:
    """Zeros that start on a cache line. Given a `folder`, large ones are pages of a nameless file there, which the
    system keeps in memory only as far as there is room."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if folder is None or size < _MAPPED_FROM:
        raw = np.zeros(size + 64, np.uint8)
        return raw[(start := -raw.ctypes.data % 64) : start + size].view(dtype).reshape(shape)
    folder = folder if os.access(folder, os.W_OK) else Path(tempfile.gettempdir())
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            if hasattr(os, "posix_fallocate"):  # or a full disk would kill the process when it writes to a page
                os.posix_fallocate(file.fileno(), 0, size)
            file.truncate(size)
            return np.frombuffer(mmap.mmap(file.fileno(), size), dtype).reshape(shape)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(folder)) from error
