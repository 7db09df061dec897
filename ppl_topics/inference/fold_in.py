"""Topic proportions of new documents, given fixed topics and a Dirichlet prior."""

from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from ppl_topics.compute.simd import LANES, kernel, load, padded_zeros, splat, store, total
from ppl_topics.compute.workers import Workers, balanced_cuts
from ppl_topics.corpus import Corpus
from ppl_topics.models import TopicModel
from ppl_topics.results import Inferencer

_ENTRIES_PER_THREAD = 5_000  # fewer are done before another thread has started


@kernel
def _expectation_maximisation(
    offsets: np.ndarray, words: np.ndarray, counts: np.ndarray, table: np.ndarray, alpha: np.ndarray, steps: int,
    out: np.ndarray,
) -> None:  # fmt: skip
    """From g = 1, repeat g_k ← α_k + g_k·Σ_w x_w·φ_kw / (g·φ_w)."""
    width = table.shape[1]
    gain = np.empty(width, np.float32)
    for document in range(len(out)):
        g = out[document]
        g[:] = 1
        for _ in range(steps):
            gain[:] = 0
            for entry in range(offsets[document], offsets[document + 1]):
                row = words[entry] * width
                rate = splat(0)
                for k in range(0, width, LANES):
                    rate = rate + load(g, k) * load(table, row + k)
                ratio = splat(np.float32(counts[entry]) / total(rate))
                for k in range(0, width, LANES):
                    store(gain, k, load(gain, k) + ratio * load(table, row + k))
            for k in range(0, width, LANES):
                store(g, k, load(alpha, k) + load(g, k) * load(gain, k))


@kernel
def _collapsed_variational(
    offsets: np.ndarray, words: np.ndarray, counts: np.ndarray, table: np.ndarray, alpha: np.ndarray, steps: int,
    out: np.ndarray,
) -> None:  # fmt: skip
    """CVB0 (Asuncion et al. 2009): r_wk ∝ φ_kw·(α_k + n_k − r_wk) with n_k = Σ_w x_w·r_wk; the result is α + n.

    Like a Gibbs step, and unlike EM, it leaves a token out of its own update, so it tracks the posterior mean.
    """
    width = table.shape[1]
    shares = np.empty(np.max(offsets[1:] - offsets[:-1]) * width, np.float32)
    others, previous = np.empty(width, np.float32), np.empty(width, np.float32)
    for document in range(len(out)):
        first, n = offsets[document], out[document]
        size = offsets[document + 1] - first
        shares[: size * width] = 0
        previous[:] = 1
        for _ in range(steps):
            # n is summed afresh in each pass, so that n − r cannot be rounded below zero.
            for k in range(0, width, LANES):
                store(n, k, splat(0))
            for i in range(size):
                row, own = words[first + i] * width, i * width
                rate = splat(0)
                for k in range(0, width, LANES):
                    weight = (load(previous, k) - load(shares, own + k) + load(alpha, k)) * load(table, row + k)
                    store(others, k, weight)
                    rate = rate + weight
                scale, count = splat(np.float32(1) / total(rate)), splat(counts[first + i])
                for k in range(0, width, LANES):
                    share = load(others, k) * scale
                    store(shares, own + k, share)
                    store(n, k, load(n, k) + count * share)
            for k in range(0, width, LANES):
                store(previous, k, load(n, k))
        for k in range(0, width, LANES):
            store(n, k, load(n, k) + load(alpha, k))


class FoldIn(Inferencer):
    """Deterministic inference for any mixture of fixed `topics` (K, V) under a Dirichlet(`alpha`) prior."""

    kind = "fold-in"

    def __init__(self, topics: np.ndarray, alpha: np.ndarray | float) -> None:
        self.topics = [topics]
        self.alpha = np.broadcast_to(np.asarray(alpha, np.float64), len(topics)).copy()

    def transform(self, corpus: Corpus, layer: int, threads: int) -> np.ndarray:
        return self.collapsed_variational(corpus.counts, 20, threads)

    def collapsed_variational(self, counts: sparse.csr_matrix, steps: int, threads: int) -> np.ndarray:
        return self._infer(_collapsed_variational, counts, steps, threads)

    def expectation_maximisation(self, counts: sparse.csr_matrix, steps: int, threads: int) -> np.ndarray:
        return self._infer(_expectation_maximisation, counts, steps, threads)

    def state(self) -> dict[str, Any]:
        return {"topics": self.topics[0], "alpha": self.alpha}

    @classmethod
    def from_state(cls, state: dict[str, Any], model: TopicModel, vocabulary: list[str]) -> Self:
        return cls(state["topics"], state["alpha"])

    @cached_property
    def _table(self) -> np.ndarray:
        """(V, padded K). Scaling a word's row changes no update, and keeps float32 clear of underflow."""
        topics = self.topics[0]
        table = padded_zeros(topics.shape[1], len(topics))
        table[:, : len(topics)] = np.maximum(topics / np.maximum(topics.max(0), 1e-300), 1e-15).T
        return table

    def _infer(self, update: Any, counts: sparse.csr_matrix, steps: int, threads: int) -> np.ndarray:
        table, size = self._table, len(self.alpha)
        if counts.shape[1] != len(table):
            raise ValueError(f"the counts have {counts.shape[1]} words and the topics {len(table)}")
        alpha, out = padded_zeros(1, size)[0], padded_zeros(counts.shape[0], size)
        alpha[:size] = np.maximum(self.alpha, 1e-10)
        offsets, words, values = (
            counts.indptr.astype(np.int64),
            counts.indices.astype(np.int32),
            counts.data.astype("f"),
        )

        def infer(span: tuple[int, int]) -> None:
            if span[0] < span[1]:
                update(offsets[span[0] : span[1] + 1], words, values, table, alpha, steps, out[span[0] : span[1]])

        with Workers(min(threads, 1 + counts.nnz // _ENTRIES_PER_THREAD)) as workers:
            workers.map(infer, pairwise(balanced_cuts(np.diff(offsets), workers.count)))
        weights = out[:, :size].astype(np.float64)
        return weights / weights.sum(1, keepdims=True)
