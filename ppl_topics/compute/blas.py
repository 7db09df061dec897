"""The thread pools of BLAS and OpenMP, which belong to the whole process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

#: Pyro's handler stack, torch's generators and the BLAS thread count belong to the whole process.
LOCK = threading.RLock()


@cache
def _thread_pools() -> Any:
    import sklearn.cluster  # noqa: F401 (loads the libraries whose pools are to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def single_threaded(blas: int = 1) -> Iterator[None]:
    """scikit-learn's threads add up partial sums in whatever order they finish, which a seed does not fix.
    Matrix products have no such fault, and may have `blas` threads."""
    with LOCK, _thread_pools().limit(limits={"blas": blas, "openmp": 1}):
        yield
