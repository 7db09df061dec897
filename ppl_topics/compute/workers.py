"""Threads for kernels that release the GIL. Each fit has its own, so no process-wide setting changes."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

import numpy as np

T = TypeVar("T")


class Workers:
    def __init__(self, count: int) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(count - 1) if count > 1 else None

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Results in order. The calling thread takes a share of the work, which saves waking another."""
        items = list(items)
        if self._pool is None or len(items) < 2:
            return [function(item) for item in items]
        pending = {i: self._pool.submit(function, item) for i, item in enumerate(items) if i % self.count}
        own = {i: function(items[i]) for i in range(0, len(items), self.count)}
        return [own[i] if i in own else pending[i].result() for i in range(len(items))]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)


def balanced_cuts(sizes: np.ndarray, parts: int) -> np.ndarray:
    """`parts` + 1 indices that cut `sizes` into runs of nearly equal sum."""
    running = np.cumsum(sizes, dtype=np.int64)
    inner = np.searchsorted(running, running[-1] * np.arange(1, parts) / parts, side="right")
    return np.concatenate([[0], inner, [len(sizes)]]).astype(np.int64)
