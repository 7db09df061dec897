"""New documents under PGBN's fitted matrices, by Gibbs sampling."""

from itertools import pairwise
from typing import Any, Self

import numpy as np

from ppl_topics.compute.workers import Workers, balanced_cuts
from ppl_topics.corpus import Corpus
from ppl_topics.inference.fold_in import FoldIn
from ppl_topics.inference.gibbs.pgbn import moves
from ppl_topics.results.hierarchy import Layered, topics_over_words

_SWEEPS = 60


def joined(factors: list[np.ndarray], edges: np.ndarray) -> np.ndarray:
    """The matrices above the words as the blocks of one (parent, child) matrix."""
    weights = np.zeros((edges[-1], edges[-1]))
    for layer, factor in enumerate(factors, 1):
        weights[edges[layer] : edges[layer + 1], edges[layer - 1] : edges[layer]] = factor
    return weights


def rate_settings(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """The rates' prior, empty if they are fixed, and their first values."""
    return np.array([] if model.rate else model.rate_prior), np.full(len(model.num_topics), model.rate or 1.0)


class PGBNInferencer(Layered):
    kind = "pgbn-gibbs"

    def __init__(self, model: Any, factors: list[np.ndarray], top_shape: np.ndarray) -> None:
        if [len(factor) for factor in factors] != model.num_topics or top_shape.shape != (len(factors[-1]),):
            raise ValueError("its layers do not have the model's widths")
        self.model, self.factors, self.top_shape = model, factors, top_shape
        self.topics = topics_over_words(factors)

    def transform(self, corpus: Corpus, layer: int, threads: int) -> np.ndarray:
        edges, offsets = np.cumsum([0, *self.model.num_topics]), np.concatenate([[0], np.cumsum(corpus.lengths)])
        words, out = (
            np.repeat(corpus.counts.indices.astype(np.int32), corpus.counts.data),
            np.zeros((len(corpus), edges[-1])),
        )
        fixed = FoldIn(self.factors[0], 1.0).table, edges, joined(self.factors[1:], edges), self.top_shape

        def infer(span: tuple[int, int]) -> None:
            moves.infer(offsets[span[0] :], words, *fixed, *rate_settings(self.model), _SWEEPS, out[span[0] : span[1]])

        with Workers(threads) as workers:
            workers.map(infer, pairwise(balanced_cuts(corpus.lengths + 1, threads)))
        out = out[:, edges[layer] : edges[layer + 1]]
        return out / out.sum(1, keepdims=True)

    def state(self) -> dict[str, Any]:
        return {"factors": self.factors, "top_shape": self.top_shape}

    @classmethod
    def from_state(cls, state: dict[str, Any], model: Any, vocabulary: list[str]) -> Self:
        return cls(model, state["factors"], state["top_shape"])
