"""Starting points from the TF-IDF matrix: its singular vectors, and clusters of documents."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from ppl_topics.compute.blas import single_threaded
from ppl_topics.compute.kmeans import k_means, nearest
from ppl_topics.compute.svd import leading_directions
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.vocabulary import column_sums
from ppl_topics.inference.runtime.blocks import numbered_blocks, random_topics, token_spans

_KMEANS_WORK = 2_000_000  # points × dimensions × clusters
_SAMPLE = 30_000  # documents enough to find the leading directions and the cluster centres


def inverse_frequencies(counts: sparse.csr_matrix) -> np.ndarray:
    documents = column_sums(counts)[0]
    return (1 + np.log((1 + counts.shape[0]) / (1 + documents))).astype(np.float32)


def tf_idf(counts: sparse.csr_matrix, idf: np.ndarray) -> sparse.csr_matrix:
    """log(1 + count)·idf, in rows of unit length."""
    matrix = counts.astype(np.float32)
    matrix.data = np.log1p(matrix.data) * idf[matrix.indices]
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    matrix.data /= np.sqrt(np.bincount(rows, matrix.data**2)).clip(1e-30)[rows]
    return matrix


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def centres_of(sample: np.ndarray, count: int, rng: np.random.Generator, iterations: int = 15) -> np.ndarray:
    """With fewer distinct points than `count`, some centres are nearest to none."""
    # A sampler cannot undo two well-separated topics that share a cluster, so small problems get several tries.
    tries, seed = min(max(_KMEANS_WORK // (sample.size * count), 1), 10), int(rng.integers(2**31))
    with single_threaded():
        return k_means(sample, min(count, len(sample)), tries=tries, iterations=iterations, seed=seed)


class WarmStart:
    """The engines' implementation of `models.base.Start`. The chains of one fit share its decomposition.

    `hints` (D, K) are those of `LDA.topic_hints`.
    """

    def __init__(self, corpus: Corpus, rng: np.random.Generator, hints: np.ndarray | None = None) -> None:
        self.corpus, self._rng, self.hints = corpus, rng, hints
        self.stages = ["clusters"]  # whatever goes on from it before the fit's first step adds its name
        self.replicas: list[sparse.csr_matrix] = []  # the latest topics as independent searches found them, (K, V)
        self._vectors = np.empty((len(corpus.vocabulary), 0), np.float32)

    def subset(self, rows: np.ndarray) -> "WarmStart":
        """The same kind of start for some of the documents."""
        return WarmStart(self.corpus[rows], self._rng, None if self.hints is None else self.hints[rows])

    @cached_property
    def idf(self) -> np.ndarray:
        return inverse_frequencies(self.corpus.counts)

    @cached_property
    def _all_documents(self) -> sparse.csr_matrix:
        return tf_idf(self.corpus.counts[~self.corpus.empty], self.idf)

    def _sample(self, rng: np.random.Generator) -> sparse.csr_matrix:
        """The TF-IDF of the documents that are not empty, or of enough of them."""
        rows = np.flatnonzero(~self.corpus.empty)
        if len(rows) <= _SAMPLE:
            return self._all_documents
        return tf_idf(self.corpus.counts[rng.choice(rows, _SAMPLE, replace=False)], self.idf)

    def word_vectors(self, size: int) -> np.ndarray:
        if self._vectors.shape[1] < size:
            matrix = self._sample(self._rng)
            with single_threaded():
                seed = int(self._rng.integers(2**31))
                right = leading_directions(matrix, min(size, *matrix.shape), iterations=2, seed=seed)[1]
            self._vectors = np.pad(right.T, ((0, 0), (0, size - len(right))))
        return np.ascontiguousarray(self._vectors[:, :size])

    def clusters(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(D,) a cluster for each document, by k-means on the directions of its leading components."""
        used, vectors = ~self.corpus.empty, self.word_vectors(min(max(count, 10), 100))
        points, clusters = unit_rows(self._sample(rng) @ vectors), np.zeros(len(used), np.int64)
        centres = centres_of(points, count, rng)
        with single_threaded():
            if len(points) == used.sum():
                clusters[used] = nearest(points, centres)
            else:
                for rows, block in numbered_blocks(self.corpus.counts):
                    clusters[rows] = used[rows] * nearest(unit_rows(tf_idf(block, self.idf) @ vectors), centres)
        hints = self.hints
        return clusters if hints is None or hints.shape[1] != count else following_hints(hints, clusters, rng)

    def token_topics(self, num_topics: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """A topic for each token of each of `token_blocks`. Half of a document's tokens go to its cluster."""
        corpus, clusters = self.corpus, None
        for (rows, size), topics in zip(token_spans(corpus), random_topics(corpus, num_topics, rng), strict=True):
            clusters = self.clusters(num_topics, rng).astype(np.uint16) if clusters is None else clusters
            yield np.where(
                rng.integers(2, size=size, dtype=bool), np.repeat(clusters[rows], corpus.lengths[rows]), topics
            )

    def topic_counts(self, num_topics: int) -> np.ndarray:
        size, total = len(self.corpus), np.zeros((num_topics, len(self.corpus.vocabulary)))
        members = sparse.csc_matrix(
            (np.ones(size), self.clusters(num_topics, self._rng), np.arange(size + 1)), (num_topics, size)
        )
        for rows, block in numbered_blocks(self.corpus.counts):
            total += (members[:, rows].tocsr() @ block).toarray()
        return total


def following_hints(hints: np.ndarray, clusters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each topic the cluster that holds most of its hints, and then the hinted documents themselves."""
    from scipy.optimize import linear_sum_assignment

    overlap = np.zeros((hints.shape[1], hints.shape[1]))
    np.add.at(overlap, clusters, hints / np.maximum(hints.sum(0), 1))
    renamed = linear_sum_assignment(overlap, maximize=True)[1][clusters]
    return np.where(hints.any(1), (hints * rng.uniform(1, 1.5, hints.shape)).argmax(1), renamed)
