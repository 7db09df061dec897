"""What a fit of GraphLDA and one of hLDA have in common."""

import copy
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import networkx as nx
import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError
from ppl_topics.inference.kernels.graph_lda.placing.placer import Placer
from ppl_topics.inference.kernels.graph_lda.reader import Reader
from ppl_topics.inference.kernels.samples import require, topic_means, unpacked
from ppl_topics.models.parts.concepts import EXIT, Slots
from ppl_topics.results import Fit, Inferencer
from ppl_topics.results.fit import OTHER_DOCUMENTS
from ppl_topics.results.sealing import seal, unseal


def user_names(fit: Fit) -> dict[int, str]:
    return {node: name for (_, node), name in fit.names.items()}


class PathInferencer(Inferencer):
    """`saved` holds `draws` of the global values, `nodes`: the slot of each node of the last draw, and `path`: the
    training documents' paths in that draw. Nodes are born and die between draws, so topics are not averaged.

    Once sealed, the paths are sorted, which keeps the graph's counts, and `closed` holds which is whose.
    """

    paths_each = 1

    def __init__(self, saved: dict[str, Any], slots: Slots, vocab_size: int) -> None:
        self.saved, self.slots, self.vocab_size, self.nodes = saved, slots, vocab_size, saved["nodes"]
        path, last = saved["path"], saved["draws"][-1]
        require(self.nodes.ndim == 1 and self.nodes[0] == 0 and np.isin(self.nodes, range(len(slots))).all(), "nodes")
        require(path.shape[1:] == (slots.depth + 2,) and np.isin(path, [*self.nodes, EXIT]).all(), "paths")
        self._number = np.full(len(slots) + 1, EXIT)
        self._number[self.nodes] = np.arange(len(self.nodes))
        counts = unpacked(last["counts"], (vocab_size, len(slots)))[:, self.nodes]
        self.topics, self._tokens = [topic_means(counts, last["eta"])], np.asarray(counts.sum(0)).ravel()

    @abstractmethod
    def reader(self, draw: dict[str, Any]) -> Reader:
        """A draw's topics and transitions, under which a document may also take new nodes."""

    @abstractmethod
    def placer(self) -> Placer:
        """The last draw's, under which it keeps to the nodes that exist."""

    def samples(self) -> Iterator[Reader]:
        """The latest first."""
        return map(self.reader, reversed(self.saved["draws"]))

    def transform(self, corpus: Corpus, layer: int, threads: int) -> np.ndarray:
        return self._placer.place(corpus.counts, threads)[0]

    def paths(self, corpus: Corpus | None) -> list[Any]:
        if corpus is None and "closed" in self.saved:
            raise InputError(
                "a saved fit does not tell which path is whose; give it the documents that it was fitted to, by "
                "fit.with_corpus(corpus) or --trained-on"
            )
        found = self._number[self.saved["path"]] if corpus is None else self._placer.place(corpus.counts)[1]
        paths = [tuple(path[: path.index(EXIT)]) for path in found.reshape(-1, self.slots.depth + 2).tolist()]
        each = self.paths_each
        return paths if each == 1 else [paths[first : first + each] for first in range(0, len(paths), each)]

    def graph(self, fit: Fit) -> nx.DiGraph:
        paths = [path[path != EXIT].tolist() for path in self._number[self.saved["path"]]]
        visits, exits = Counter(node for path in paths for node in path), Counter(path[-1] for path in paths)
        graph = nx.DiGraph()
        for node, words in enumerate(fit.top_words()):
            depth, words = int(self.slots.layer[self.nodes[node]]), words if self._tokens[node] else []
            graph.add_node(node, words=" ".join(words), depth=depth, count=visits[node], exits=exits[node])
        graph.add_edges_from(self._number[self.slots.edges].tolist(), count=0, given=True)
        for edge, count in sorted(Counter(edge for path in paths for edge in pairwise(path)).items()):
            graph.add_edge(*edge, count=count, given=graph.has_edge(*edge))
        nx.set_node_attributes(graph, user_names(fit), "name")
        return graph

    def lone_topics(self) -> list[int]:
        paths = self._number[self.saved["path"]]
        visits = np.bincount(paths[paths != EXIT], minlength=len(self.nodes))
        return np.flatnonzero((visits == 1) & (self._tokens > 0)).tolist()

    def topic_notes(self, vocabulary: list[str]) -> dict[str, list[Any]]:
        return {"depth": self.slots.layer[self.nodes].tolist()}

    def state(self) -> dict[str, Any]:
        return self.saved

    def sealed(self, key: bytes | None) -> Self:
        if "closed" in self.saved:
            return self
        shared, own = self._divided()
        path, closed = own["path"], seal(own, key) if key else None
        return self._with(shared | {"path": path[np.lexsort(path.T)], "closed": closed})

    def unsealed(self, key: bytes) -> Self:
        if (closed := self.saved.get("closed")) is None:
            return self
        if (own := unseal(closed, key)) is None:
            raise InputError(OTHER_DOCUMENTS)
        return self._with({name: value for name, value in self.saved.items() if name != "closed"} | own)

    def _divided(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """What anyone may read of `saved`, and what is sealed."""
        return self.saved, {"path": self.saved["path"]}

    def _with(self, saved: dict[str, Any]) -> Self:
        other = copy.copy(self)
        other.saved = saved
        return other

    @cached_property
    def _placer(self) -> Placer:
        return self.placer()
