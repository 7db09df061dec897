"""The TopicTree (Duan et al. 2021): a concept hierarchy cut into the layers of a topic model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx

from ppl_topics.errors import InputError, whole
from ppl_topics.taxonomy import wordnet
from ppl_topics.taxonomy.graphs import read_graph, require_acyclic

_WORDNET_WIDTHS = (100, 40, 12, 2)


@dataclass(frozen=True, repr=False)
class TopicTree:
    """Layers are bottom first. `parents[0]` gives each word of the vocabulary its concept in layer 0, or −1, and
    `parents[t]` gives each concept of layer t − 1 its parent in layer t."""

    names: list[list[str]]
    parents: list[list[int]]

    @property
    def widths(self) -> list[int]:
        return [len(layer) for layer in self.names]

    def __repr__(self) -> str:
        return f"TopicTree(widths {self.widths}, {sum(parent >= 0 for parent in self.parents[0]):,} words)"


def topic_tree(source: Any, vocabulary: Sequence[str], widths: Sequence[int] | None = None) -> TopicTree:
    """The tree over a vocabulary, from "wordnet" or from a graph (see `read_graph`) whose leaves are words.

    Top-down, the highest levels are kept, one for each of `widths`. Bottom-up, a word is attached to its ancestor on
    the lowest of them, and concepts with no word below them go. A layer that is still wider than its entry of
    `widths` keeps the concepts with the most words. Without `widths`, a graph keeps all its levels and concepts.
    """
    if isinstance(source, str) and source.lower() == "wordnet":
        paths, widths = wordnet.ancestors(vocabulary), widths or _WORDNET_WIDTHS
    else:
        paths = _ancestors(read_graph(source), vocabulary)
    if not paths:
        raise InputError(
            "the taxonomy shares no word with the corpus: its leaves must be words of the vocabulary, "
            f"such as {', '.join(map(repr, vocabulary[:3]))}"
        )
    depth = len(widths) if widths else max(map(len, paths.values()))
    # A node is its whole path, so it has one parent. A short path repeats its last concept.
    nodes = {word: tuple(path[:depth] + path[-1:] * (depth - len(path))) for word, path in paths.items()}
    kept = list(nodes.values())
    for level, width in enumerate(reversed(widths or ()), 1):
        sizes = Counter(node[:level] for node in kept)
        largest = set(sorted(sizes, key=lambda node: (-sizes[node], node))[: whole("num_topics", width)])
        kept = [node for node in kept if node[:level] in largest]
    layers = [sorted({node[:level] for node in kept}) for level in range(depth, 0, -1)]
    below: list[list[Any]] = [[nodes.get(word) for word in vocabulary]]
    below += [[node[:-1] for node in layer] for layer in layers[:-1]]
    numbers = [{node: number for number, node in enumerate(layer)} for layer in layers]
    parents = [[number.get(node, -1) for node in items] for number, items in zip(numbers, below, strict=True)]
    return TopicTree([[node[-1] for node in layer] for layer in layers], parents)


def _ancestors(graph: nx.DiGraph, vocabulary: Sequence[str]) -> dict[str, list[str]]:
    """Of several parents, a node takes its first. A sole root above other concepts says nothing, and is left out."""
    require_acyclic(graph)
    leaves = [node for node in graph if not graph.out_degree(node) and graph.in_degree(node)]
    spelled = {str(leaf).lower(): leaf for leaf in reversed(leaves)} | {str(leaf): leaf for leaf in leaves}
    paths = {}
    for word in vocabulary:
        if word in spelled:
            path = [spelled[word]]
            while graph.in_degree(path[-1]):
                path.append(next(graph.predecessors(path[-1])))
            paths[word] = [str(node) for node in reversed(path[1:])]
    if len({path[0] for path in paths.values()}) == 1 and any(len(path) > 1 for path in paths.values()):
        return {word: path[1:] for word, path in paths.items() if len(path) > 1}
    return paths
