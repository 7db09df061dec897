"""New documents under PGBN's fitted matrices, by Gibbs sampling."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ppl_topics.compute.workers import Workers, balanced_cuts
from ppl_topics.corpus import Corpus
from ppl_topics.inference.kernels.pgbn import moves
from ppl_topics.inference.predict.fold_in import word_table
from ppl_topics.models.parts.gamma_layers import word_shares
from ppl_topics.results.hierarchy import Layered, topics_over_words

_SWEEPS = 60
_DOCUMENTS_AT_ONCE = 10_000  # for all threads together, so that memory does not grow with the corpus


def joined(factors: list[np.ndarray], edges: np.ndarray) -> np.ndarray:
    """The matrices above the words as the blocks of one (parent, child) matrix."""
    weights = np.zeros((edges[-1], edges[-1]))
    for layer, factor in enumerate(factors, 1):
        weights[edges[layer] : edges[layer + 1], edges[layer - 1] : edges[layer]] = factor
    return weights


def joined_bases(model: Any, sites: Mapping[str, Any], top_shape: np.ndarray) -> np.ndarray:
    """Each layer's β·π in one row, with r for the top."""
    below = (np.broadcast_to(base, width) for base, width in zip(model.bases(sites), model.num_topics, strict=False))
    return np.concatenate([*below, top_shape])


def rate_settings(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """The rates' prior, empty if they are fixed, and their first values."""
    return np.array([] if model.rate else model.rate_prior), np.full(len(model.num_topics), model.rate or 1.0)


class PGBNInferencer(Layered):
    kind = "pgbn-gibbs"

    def __init__(
        self,
        model: Any,
        factors: list[np.ndarray],
        top_shape: np.ndarray,
        sites: Mapping[str, np.ndarray] | None = None,
        sweeps: int | None = None,
    ) -> None:
        """`sites` has the values of the backgrounds' among others."""
        if [len(factor) for factor in factors] != model.num_topics or top_shape.shape != (len(factors[-1]),):
            raise ValueError("its layers do not have the model's widths")
        self.model, self.factors, self.top_shape, self.sweeps = model, factors, top_shape, sweeps or _SWEEPS
        self.backgrounds = {name: value for name, value in (sites or {}).items() if name.startswith("background")}
        self._base = joined_bases(model, self.backgrounds, top_shape)
        if len(self._base) != sum(model.num_topics) or not ((self._base >= 0) & (self._base < 1e30)).all():
            raise ValueError("its prior is not valid")
        self.topics = topics_over_words(factors)

    def transform_layers(self, corpus: Corpus, count: int, threads: int) -> list[np.ndarray]:
        edges, table = np.cumsum([0, *self.model.num_topics]), word_table(self.factors[0])
        fixed = table, edges, joined(self.factors[1:], edges), self._base, *rate_settings(self.model), self.sweeps
        layers = [np.empty((len(corpus), width)) for width in self.model.num_topics[:count]]

        def infer(rows: slice) -> None:
            counts, offsets = corpus.counts[rows], np.concatenate([[0], np.cumsum(corpus.lengths[rows])])
            out, sums = np.zeros((counts.shape[0], edges[-1])), np.zeros((counts.shape[0], len(self.factors)))
            moves.infer(offsets, np.repeat(counts.indices.astype(np.int32), counts.data), *fixed, out, sums)
            found = [each / each.sum(1, keepdims=True) for each in np.hsplit(out, edges[1:-1])[:count]]
            if self.backgrounds:
                means = [each * total[:, None] for each, total in zip(found, sums.T, strict=False)]
                found[1:] = word_shares(means, self.factors, np.hsplit(self._base, edges[1:-1]))
            for layer, weights in zip(layers, found, strict=True):
                layer[rows] = weights / weights.sum(1, keepdims=True)

        with Workers(threads) as workers:
            cuts = balanced_cuts(corpus.lengths + 1, threads * (1 + len(corpus) // _DOCUMENTS_AT_ONCE))
            workers.map(infer, [slice(*span) for span in pairwise(cuts)])
        return layers

    def state(self) -> dict[str, Any]:
        return {"factors": self.factors, "top_shape": self.top_shape, "backgrounds": self.backgrounds}

    @classmethod
    def from_state(cls, state: dict[str, Any], model: Any, vocabulary: list[str]) -> Self:
        return cls(model, state["factors"], state["top_shape"], state.get("backgrounds"))
