"""Topic proportions of new documents, given fixed topics and a Dirichlet prior."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from ppl_topics.compute import responsibilities
from ppl_topics.compute.simd import padded_zeros
from ppl_topics.compute.workers import Workers, balanced_cuts
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.store.mapped import numbered_blocks
from ppl_topics.results.inferencer import Inferencer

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


def in_parts(counts: sparse.csr_matrix, work: Callable[..., None], threads: int) -> None:
    """Call `work(rows, offsets, words, values)` on runs of documents, as a slice and as CSR arrays."""
    with Workers(min(threads, 1 + counts.nnz // _ENTRIES_PER_THREAD)) as workers:
        for rows, block in numbered_blocks(counts):
            offsets, entries = block.indptr.astype(np.int64), (block.indices.astype(np.int32), block.data.astype("f"))
            spans = [(a, b) for a, b in pairwise(balanced_cuts(np.diff(offsets) + 1, workers.count)) if a < b]
            calls = [(slice(rows.start + a, rows.start + b), offsets[a : b + 1], *entries) for a, b in spans]
            workers.map(lambda call: work(*call), calls)


class FoldIn(Inferencer):
    """Deterministic inference for any mixture of fixed `topics` (K, V) under a Dirichlet(`alpha`) prior."""

    kind = "fold-in"

    def __init__(self, topics: np.ndarray, alpha: np.ndarray | float) -> None:
        self.topics = [topics]
        self.alpha = np.broadcast_to(np.asarray(alpha, np.float64), len(topics)).copy()

    def transform(self, corpus: Corpus, layer: int, threads: int) -> np.ndarray:
        return self.collapsed_variational(corpus.counts, 20, threads)

    def collapsed_variational(self, counts: sparse.csr_matrix, steps: int, threads: int) -> np.ndarray:
        return self._infer(responsibilities.collapsed_variational, counts, steps, threads)

    def expectation_maximisation(self, counts: sparse.csr_matrix, steps: int, threads: int) -> np.ndarray:
        return self._infer(responsibilities.expectation_maximisation, counts, steps, threads)

    def state(self) -> dict[str, Any]:
        return {"topics": self.topics[0], "alpha": self.alpha}

    @classmethod
    def from_state(cls, state: dict[str, Any], model: Any, vocabulary: list[str]) -> Self:
        """It has no use for the model, so a saved fit reads new documents without building one."""
        return cls(state["topics"], state["alpha"])

    @cached_property
    def table(self) -> np.ndarray:
        return word_table(self.topics[0])

    def _infer(self, update: Any, counts: sparse.csr_matrix, steps: int, threads: int) -> np.ndarray:
        if counts.shape[1] != len(self.table):
            raise ValueError(f"the counts have {counts.shape[1]} words and the topics {len(self.table)}")
        table, size = self.table, len(self.alpha)
        proportions, alpha = np.empty((counts.shape[0], size)), padded_zeros(1, size)[0]
        alpha[:size] = np.maximum(self.alpha, 1e-10)

        def infer(rows: slice, *entries: np.ndarray) -> None:
            out = padded_zeros(rows.stop - rows.start, size)
            out[:, :size] = 1
            update(*entries, table, alpha, steps, out)
            weights = out[:, :size] + self.alpha
            np.divide(weights, weights.sum(1, keepdims=True), out=proportions[rows])

        in_parts(counts, infer, threads)
        return proportions
