"""The word co-occurrence matrix, as an operator that is never written out.

    Q = Hᵀ·diag(w)·H − diag(Hᵀw),   w_d = 1 / (D·n_d·(n_d − 1))

Q_ij is the chance that two different tokens of one document are words i and j. Under LDA, E[Q] = A·E[θθᵀ]·Aᵀ, where
A (V, K) holds the topics. Documents of fewer than two tokens have no pair, and D counts the rest.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse

from ppl_topics.compute.simd import LANES, kernel, load, padded_zeros, splat, store
from ppl_topics.compute.workers import Workers, balanced_cuts
from ppl_topics.errors import InputError
from ppl_topics.inference.runtime.blocks import product, transposed_product

_ENTRIES_PER_THREAD = 100_000


@kernel
def _add_products(
    offsets: np.ndarray, words: np.ndarray, counts: np.ndarray, weights: np.ndarray, block: np.ndarray, out: np.ndarray
) -> None:
    """out += Hᵀ·diag(w)·H·block in one pass over H, for a block one vector wide."""
    for document in range(len(weights)):
        first, last = offsets[document], offsets[document + 1]
        mixed = splat(0)
        for entry in range(first, last):
            mixed = mixed + splat(np.float32(counts[entry])) * load(block, np.int64(words[entry]) * LANES)
        mixed = mixed * splat(weights[document])
        for entry in range(first, last):
            row = np.int64(words[entry]) * LANES
            store(out, row, load(out, row) + splat(np.float32(counts[entry])) * mixed)


class Cooccurrence:
    """`q @ X` multiplies a (V, n) block. It works in float32, whose error is far below any corpus's sampling noise."""

    def __init__(self, counts: sparse.csr_matrix, workers: Workers | None = None) -> None:
        lengths = product(counts, np.ones(counts.shape[1]))
        paired = lengths >= 2
        if not paired.any():
            raise InputError("anchor words need documents of two or more words; use inference.Gibbs")
        self._workers = workers or Workers(1)
        self._offsets, self._words = counts.indptr.astype(np.int64), counts.indices
        self._counts = counts.data
        weights = paired / (paired.sum() * np.maximum(lengths * (lengths - 1), 1))
        self._weights = weights.astype(np.float32)
        self._diagonal, self.marginal = transposed_product(
            counts, np.stack([weights, weights * (lengths - 1)], 1)
        ).T.copy()  # Q·1
        parts = min(self._workers.count, 1 + counts.nnz // _ENTRIES_PER_THREAD)
        self._spans = list(pairwise(balanced_cuts(np.diff(self._offsets), parts)))

    def __matmul__(self, block: np.ndarray) -> np.ndarray:
        out = block * -self._diagonal[:, None].astype(block.dtype)
        for first in range(0, block.shape[1], LANES):
            columns = block[:, first : first + LANES]
            for part in self._products(columns):
                out[:, first : first + LANES] += part[:, : columns.shape[1]]
        return out

    def _products(self, columns: np.ndarray) -> list[np.ndarray]:
        block = padded_zeros(len(self.marginal), LANES)
        block[:, : columns.shape[1]] = columns

        def part(span: tuple[int, int]) -> np.ndarray:
            out, offsets = padded_zeros(*block.shape), self._offsets[span[0] : span[1] + 1]
            _add_products(offsets, self._words, self._counts, self._weights[span[0] : span[1]], block, out)
            return out

        return self._workers.map(part, self._spans)
