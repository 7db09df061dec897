"""The TopicTree (Duan et al. 2021): a concept hierarchy cut into the layers of a topic model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np

from ppl_topics.errors import InputError, whole
from ppl_topics.taxonomy import wordnet
from ppl_topics.taxonomy.graphs import read_graph, require_acyclic

WORDNET_WIDTHS = (100, 40, 12, 2)


@dataclass(frozen=True, repr=False)
class TopicTree:
    """Layers of concepts over a vocabulary, bottom first.

    Attributes:
        names: Each layer's concepts.
        parents: `parents[0]` gives each word of the vocabulary its concept in layer 0, and `parents[t]` each concept of
            layer t − 1 its parent in layer t. Those that have none get −1.
        unsupported: In a fit's tree, the [layer, concept] of those that their topics do not bear out.

    Examples:
        >>> pt.taxonomy.TopicTree(names=[["energy"]], parents=[[0, -1, 0]]).members(0)
        array([[ True, False,  True]])
    """

    names: list[list[str]]
    parents: list[list[int]]
    unsupported: list[list[int]] = field(default_factory=list)

    @property
    def widths(self) -> list[int]:
        return [len(layer) for layer in self.names]

    def members(self, layer: int) -> np.ndarray:
        """(concepts, V) marks of the words below each concept of a layer."""
        above = np.array(self.parents[0])
        for parents in self.parents[1 : layer + 1]:
            above = np.array([*parents, -1])[above]
        return np.arange(self.widths[layer])[:, None] == above

    def __repr__(self) -> str:
        return f"TopicTree(widths {self.widths}, {sum(parent >= 0 for parent in self.parents[0]):,} words)"


def is_wordnet(source: Any) -> bool:
    return isinstance(source, str) and source.lower() == "wordnet"


def topic_tree(source: Any, vocabulary: Sequence[str], widths: Sequence[int] | None = None) -> TopicTree:
    """Build the layers of concepts that lie over a vocabulary.

    Top-down, the highest levels are kept. Bottom-up, a word is attached to its ancestor on the lowest of them, and
    concepts with no word below them go.

    Args:
        source: "wordnet", or a graph whose leaves are words; see `read_graph`.
        vocabulary: The words.
        widths: The most concepts on each level that is kept, bottom first. A wider layer keeps those with the most
            words. Left out, a graph keeps all its levels and concepts.

    Returns:
        The tree.

    Examples:
        >>> pt.taxonomy.topic_tree([("energy", "oil"), ("money", "tax")], corpus.vocabulary).names
        [['energy', 'money']]
    """
    if is_wordnet(source):
        paths, widths = wordnet.ancestors(vocabulary), widths or WORDNET_WIDTHS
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


def without_words(graph: nx.DiGraph, vocabulary: Sequence[str]) -> list[str]:
    """The lowest concepts that `topic_tree` leaves out because the vocabulary has none of their words."""
    graph, known = graph.copy(), set(vocabulary)
    _part_words_from_concepts(graph, vocabulary)
    return [
        str(node)
        for node, children in graph.adjacency()
        if children and not any(graph.out_degree(leaf) or {str(leaf), str(leaf).lower()} & known for leaf in children)
    ]


def _ancestors(graph: nx.DiGraph, vocabulary: Sequence[str]) -> dict[str, list[str]]:
    """Of several parents, a node takes its first. A sole root above other concepts says nothing, and is left out."""
    _part_words_from_concepts(graph, vocabulary)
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


@dataclass(frozen=True)
class _Word:
    """A leaf that is spelled like a concept."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


def _part_words_from_concepts(graph: nx.DiGraph, vocabulary: Sequence[str]) -> None:
    """A concept may have the name of a word below it, as in hockey → hockey, or sport → hockey → sport. The edge that
    closes such a cycle is known by its parent, whose other children are all leaves. It gets a leaf of its own."""

    def part(parent: Any, child: Any) -> None:
        graph.remove_edge(parent, child)
        graph.add_edge(parent, _Word(str(child)))

    for concept in list(nx.nodes_with_selfloops(graph)):
        part(concept, concept)
    known = set(vocabulary)
    for cycles in list(nx.strongly_connected_components(graph)):
        closing = [
            (parent, child)
            for parent, child in graph.subgraph(cycles).edges
            if {str(child), str(child).lower()} & known
            and {not graph.out_degree(other) for other in graph[parent] if other not in cycles} == {True}
        ]
        if not {parent for parent, _ in closing} & {child for _, child in closing}:  # or it is unclear which is above
            for edge in closing:
                part(*edge)
