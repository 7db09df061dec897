"""Layers of topics, each a distribution over the layer below."""

from abc import abstractmethod
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.results.inferencer import Inferencer

if TYPE_CHECKING:
    import networkx as nx

    from ppl_topics.results.fit import Fit

_STRONG = 0.1  # a child with this share of a parent's weight has an edge from it


def topics_over_words(factors: list[np.ndarray]) -> list[np.ndarray]:
    """Φ¹, Φ²Φ¹, Φ³Φ²Φ¹, ..."""
    return list(accumulate(factors, lambda below, factor: factor @ below))


class Layered(Inferencer):
    factors: list[np.ndarray]  # each layer's (K, K below) matrix, bottom first

    def transform(self, corpus: Corpus, layer: int, threads: int) -> np.ndarray:
        return self.transform_layers(corpus, layer + 1, threads)[layer]

    @abstractmethod
    def transform_layers(self, corpus: Corpus, count: int, threads: int) -> list[np.ndarray]:
        """One reading of a document gives all its layers."""

    def graph(self, fit: "Fit") -> "nx.DiGraph":
        """Nodes are (layer, topic), with `name` and `words`. Edges run from parent to child, with the child's share of
        the parent as `weight`. Each topic has an edge from the parent that weighs it most, and from any strong one."""
        import networkx as nx

        if len(self.factors) == 1:
            return super().graph(fit)
        graph = nx.DiGraph()
        for layer, factor in enumerate(self.factors):
            for topic, (name, words) in enumerate(zip(fit.topic_names(layer), fit.top_words(10, layer), strict=True)):
                graph.add_node((layer, topic), layer=layer, topic=topic, name=name, words=" ".join(words))
            if layer:
                edges = (factor >= _STRONG) | (np.arange(len(factor))[:, None] == factor.argmax(0))
                for parent, child in np.argwhere(edges).tolist():
                    graph.add_edge((layer, parent), (layer - 1, child), weight=float(factor[parent, child]))
        return graph
