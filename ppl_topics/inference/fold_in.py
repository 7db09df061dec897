"""Topic proportions of new documents, given fixed topics and a Dirichlet prior."""

from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from ppl_topics.compute import sharing
from ppl_topics.compute.simd import padded_zeros
from ppl_topics.compute.workers import Workers, balanced_cuts
from ppl_topics.corpus import Corpus
from ppl_topics.inference.blocks import numbered_blocks
from ppl_topics.models import TopicModel
from ppl_topics.results import Inferencer

_ENTRIES_PER_THREAD = 5_000  # fewer are done before another thread has started
_WORDS = 256  # of a table are transposed at a time, within the cache


def word_table(topics: np.ndarray, order: Any = slice(None), spare: int = 0) -> np.ndarray:
    """(V + spare, padded K) topics in this order. Scaling a word's row changes no update, and keeps float32 clear of
    underflow."""
    table = padded_zeros(topics.shape[1] + spare, len(topics))
    for first in range(0, topics.shape[1], _WORDS):
        part = topics[order, first : first + _WORDS]
        table[first : first + part.shape[1], : len(part)] = np.maximum(part / np.maximum(part.max(0), 1e-300), 1e-15).T
    return table


class FoldIn(Inferencer):
    """Deterministic inference for any mixture of fixed `topics` (K, V) under a Dirichlet(`alpha`) prior."""

    kind = "fold-in"

    def __init__(self, topics: np.ndarray, alpha: np.ndarray | float) -> None:
        self.topics = [topics]
        self.alpha = np.broadcast_to(np.asarray(alpha, np.float64), len(topics)).copy()

    def transform(self, corpus: Corpus, layer: int, threads: int) -> np.ndarray:
        return self.collapsed_variational(corpus.counts, 20, threads)

    def collapsed_variational(self, counts: sparse.csr_matrix, steps: int, threads: int) -> np.ndarray:
        return self._infer(sharing.collapsed_variational, counts, steps, threads)

    def expectation_maximisation(self, counts: sparse.csr_matrix, steps: int, threads: int) -> np.ndarray:
        return self._infer(sharing.expectation_maximisation, counts, steps, threads)

    def state(self) -> dict[str, Any]:
        return {"topics": self.topics[0], "alpha": self.alpha}

    @classmethod
    def from_state(cls, state: dict[str, Any], model: TopicModel, vocabulary: list[str]) -> Self:
        return cls(state["topics"], state["alpha"])

    @cached_property
    def table(self) -> np.ndarray:
        return word_table(self.topics[0])

    def _infer(self, update: Any, counts: sparse.csr_matrix, steps: int, threads: int) -> np.ndarray:
        if counts.shape[1] != len(self.table):
            raise ValueError(f"the counts have {counts.shape[1]} words and the topics {len(self.table)}")
        proportions = np.empty((counts.shape[0], len(self.alpha)))
        with Workers(min(threads, 1 + counts.nnz // _ENTRIES_PER_THREAD)) as workers:
            for rows, block in numbered_blocks(counts):
                weights = self._expected_counts(update, block, steps, workers) + self.alpha
                np.divide(weights, weights.sum(1, keepdims=True), out=proportions[rows])
        return proportions

    def _expected_counts(self, update: Any, counts: sparse.csr_matrix, steps: int, workers: Workers) -> np.ndarray:
        table, size = self.table, len(self.alpha)
        alpha, out = padded_zeros(1, size)[0], padded_zeros(counts.shape[0], size)
        alpha[:size], out[:, :size] = np.maximum(self.alpha, 1e-10), 1
        offsets, words, values = (
            counts.indptr.astype(np.int64),
            counts.indices.astype(np.int32),
            counts.data.astype("f"),
        )

        def infer(span: tuple[int, int]) -> None:
            if span[0] < span[1]:
                update(offsets[span[0] : span[1] + 1], words, values, table, alpha, steps, out[span[0] : span[1]])

        workers.map(infer, pairwise(balanced_cuts(np.diff(offsets), workers.count)))
        return out[:, :size]
