"""New documents under PGBN's fitted matrices, by Gibbs sampling."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ppl_topics.compute.simd import padded_zeros
from ppl_topics.compute.workers import Workers, balanced_cuts
from ppl_topics.corpus import Corpus
from ppl_topics.inference.kernels.pgbn import moves
from ppl_topics.inference.kernels.pgbn.network import Layout, bases_of, rate_settings
from ppl_topics.models.parts.gamma_layers import word_shares
from ppl_topics.results.fold_in import word_table
from ppl_topics.results.hierarchy import Layered, topics_over_words

_SWEEPS = 60
_DOCUMENTS_AT_ONCE = 10_000  # for all threads together, so that memory does not grow with the corpus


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
        self._bases = bases_of(model, self.backgrounds, top_shape)
        if not all(((base >= 0) & (base < 1e30)).all() for base in self._bases):
            raise ValueError("its prior is not valid")
        self.topics = topics_over_words(factors)

    def transform_layers(self, corpus: Corpus, count: int, threads: int) -> list[np.ndarray]:
        layout, table = Layout(self.model.num_topics), word_table(self.factors[0])
        fixed = table, *layout.network(self.factors[1:], self._bases), *rate_settings(self.model), self.sweeps
        layers = [np.empty((len(corpus), width)) for width in self.model.num_topics[:count]]

        def infer(rows: slice) -> None:
            counts, offsets = corpus.counts[rows], np.concatenate([[0], np.cumsum(corpus.lengths[rows])])
            out, sums = padded_zeros(counts.shape[0], layout.size), np.zeros((counts.shape[0], len(self.factors)))
            moves.infer(offsets, np.repeat(counts.indices.astype(np.uint32), counts.data), *fixed, out, sums)
            found = [out[:, layer] / out[:, layer].sum(1, float, keepdims=True) for layer in layout.layers[:count]]
            if self.backgrounds:
                means = [each * total[:, None] for each, total in zip(found, sums.T, strict=False)]
                found[1:] = word_shares(means, self.factors, self._bases)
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
