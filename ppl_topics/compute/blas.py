"""The thread pools of BLAS and OpenMP, which belong to the whole process."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

#: Pyro's handler stack, torch's generators and the BLAS thread count belong to the whole process.
LOCK = threading.RLock()


@cache
def _thread_pools(*imported: bool) -> Any:
    """They are looked for again whenever a package that brings its own has been `imported`."""
    import scipy.linalg  # noqa: F401 (its BLAS is not numpy's)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def single_threaded() -> Iterator[None]:
    """scikit-learn's threads add up partial sums in whatever order they finish, which a seed does not fix, and those of
    BLAS spin on a busy machine. To be limited, scikit-learn must be imported first."""
    with LOCK, _thread_pools("sklearn" in sys.modules, "torch" in sys.modules).limit(limits=1):
        yield
