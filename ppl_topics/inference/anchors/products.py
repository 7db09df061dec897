"""Products of matrices with a row for each word, shared among a fit's own workers.

OpenBLAS's threads spin while they wait for each other, and on a busy machine made a fit ten times as slow.
"""

from itertools import pairwise

import numpy as np

from ppl_topics.compute.workers import Workers

ONE = Workers(1)
_PER_THREAD = 5_000_000  # multiplications; fewer are done before another thread has woken


def times(tall: np.ndarray, small: np.ndarray, workers: Workers) -> np.ndarray:
    """`tall @ small`."""
    out = np.empty((len(tall), small.shape[1]), np.result_type(tall, small))
    workers.map(lambda rows: np.matmul(tall[rows], small, out=out[rows]), _parts(tall, small, workers))
    return out


def inner(first: np.ndarray, second: np.ndarray, workers: Workers) -> np.ndarray:
    """`first.T @ second`."""
    return np.sum(workers.map(lambda rows: first[rows].T @ second[rows], _parts(first, second, workers)), 0)


def _parts(tall: np.ndarray, other: np.ndarray, workers: Workers) -> list[slice]:
    count = min(workers.count, 1 + tall.size * other.shape[1] // _PER_THREAD)
    return [slice(*ends) for ends in pairwise(np.linspace(0, len(tall), count + 1, dtype=int))]
