"""Starting points from the TF-IDF matrix: its singular vectors, and clusters of documents."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.errors import one_of
from ppl_topics.inference.engine import Job
from ppl_topics.models.isolation import LOCK

_SAMPLE = 30_000  # documents enough to find the leading directions and the cluster centres


@cache
def _thread_pools() -> Any:
    import sklearn.cluster  # noqa: F401 (loads the libraries whose pools are to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def single_threaded() -> Iterator[None]:
    """scikit-learn's threads add up partial sums in whatever order they finish, which a seed does not fix."""
    with LOCK, _thread_pools().limit(limits=1):
        yield


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def k_means(points: np.ndarray, count: int, rng: np.random.Generator, iterations: int = 15) -> np.ndarray:
    """Each point's cluster. With fewer distinct points than `count`, some clusters stay empty."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    sample = points if len(points) <= _SAMPLE else rng.choice(points, _SAMPLE, replace=False)
    model = KMeans(min(count, len(sample)), n_init=1, max_iter=iterations, random_state=int(rng.integers(2**31)))
    with single_threaded(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(sample).predict(points)


class WarmStart:
    """The engines' implementation of `models.base.Start`. The chains of one fit share its decomposition."""

    def __init__(self, corpus: Corpus, rng: np.random.Generator) -> None:
        self.corpus, self._rng = corpus, rng
        self._vectors = np.empty((len(corpus.vocabulary), 0), np.float32)

    @cached_property
    def idf(self) -> np.ndarray:
        documents = np.bincount(self.corpus.counts.indices, minlength=len(self.corpus.vocabulary))
        return (1 + np.log((1 + len(self.corpus)) / (1 + documents))).astype(np.float32)

    @cached_property
    def tf_idf(self) -> sparse.csr_matrix:
        """log(1 + count)·idf, in rows of unit length."""
        from sklearn.preprocessing import normalize

        matrix = self.corpus.counts.astype(np.float32)
        matrix.data = np.log1p(matrix.data) * self.idf[matrix.indices]
        return normalize(matrix, copy=False)

    def word_vectors(self, size: int) -> np.ndarray:
        from sklearn.utils.extmath import randomized_svd

        if self._vectors.shape[1] < size:
            rows = np.flatnonzero(~self.corpus.empty)
            rows = rows if len(rows) <= _SAMPLE else self._rng.choice(rows, _SAMPLE, replace=False)
            matrix = self.tf_idf if len(rows) == len(self.corpus) else self.tf_idf[rows]
            with single_threaded():
                seed = int(self._rng.integers(2**31))
                right = randomized_svd(matrix, min(size, *matrix.shape), n_iter=2, random_state=seed)[2]
            self._vectors = np.pad(right.T, ((0, 0), (0, size - len(right))))
        return np.ascontiguousarray(self._vectors[:, :size])

    def clusters(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(D,) a cluster for each document, by k-means on the directions of its leading components."""
        used = ~self.corpus.empty
        points = unit_rows((self.tf_idf @ self.word_vectors(min(max(count, 10), 100)))[used])
        clusters = np.zeros(len(used), np.int64)
        clusters[used] = k_means(points, count, rng)
        return clusters

    def topic_counts(self, num_topics: int) -> np.ndarray:
        size = len(self.corpus)
        members = (np.ones(size), (self.clusters(num_topics, self._rng), np.arange(size)))
        return (sparse.csr_matrix(members, (num_topics, size)) @ self.corpus.counts).toarray()


def check_start(start: Any) -> None:
    one_of("start", start, ("warm", "random"))


def starting_point(start: Any, job: Job, rng: np.random.Generator) -> WarmStart | None:
    """What an engine's `start` setting stands for. None is a random start."""
    return WarmStart(job.corpus, rng) if start == "warm" else None
