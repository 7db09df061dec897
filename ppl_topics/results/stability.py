"""How well a fit's topics recur in independent runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.compute.blas import single_threaded
from ppl_topics.results.alignment import pairs


def stabilities(topics: np.ndarray, runs: Sequence[Any], frequencies: np.ndarray) -> np.ndarray:
    """(K,) each topic's correlation with its partner in each of the `runs`, (K′, V) weights, on average, from 0 to 1.

    It is the partial correlation of √φ over the words, given the root of the corpus's word `frequencies`. Plain
    similarity would be high for topics of pure noise, which all look like the corpus, and for unused ones, which are
    all flat. Partners are matched one to one, so of two halves of a topic that a run has whole, one goes without.
    """
    with single_threaded():
        used = frequencies > 0
        common = np.linalg.qr(np.stack([np.ones(used.sum()), np.sqrt(frequencies[used])], 1))[0].astype(np.float32)

        def own(weights: Any) -> np.ndarray:
            roots = np.sqrt((weights.toarray() if sparse.issparse(weights) else weights)[:, used], dtype=np.float32)
            floor = 1e-4 * np.linalg.norm(roots, axis=1, keepdims=True) + 1e-30  # below it, all is rounding
            roots -= roots @ common @ common.T
            return roots / np.maximum(np.linalg.norm(roots, axis=1, keepdims=True), floor)

        reference, total = own(topics), np.zeros(len(topics))
        for run in runs:
            rows, columns = pairs(table := reference @ own(run).T)
            total[rows] += table[rows, columns].clip(0, 1)
    return total / len(runs)
