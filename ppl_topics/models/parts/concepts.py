"""Where a concept graph's nodes can sit: layers of slots, the named nodes of a given graph, and labels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np

from ppl_topics.errors import InputError
from ppl_topics.taxonomy.graphs import read_graph, require_acyclic, the_root

EXIT = -1  # the target that ends a walk, and the padding of a path; the last column of a table of targets
FREE, ENDS_AT, WHOLE_PATH = range(3)  # what a label says of a path
MAX_CELLS = 32  # levels of all of one document's paths together
PATH_SEPARATOR = " > "


@dataclass(frozen=True)
class Slots:
    """Slot 0 is the root, and layer ℓ is slots `first[ℓ]` up to `first[ℓ + 1]`, its named ones first."""

    first: np.ndarray  # (L + 2,)
    named: np.ndarray  # the slot of each node of the given graph
    edges: np.ndarray  # (E, 2) the given edges, by parent
    skip: bool = False
    frozen: bool = False

    @classmethod
    def unnamed(cls, widths: Any) -> "Slots":
        return cls(np.cumsum([0, 1, *widths]), np.zeros(0, np.int64), np.zeros((0, 2), np.int64))

    def __len__(self) -> int:
        return int(self.first[-1])

    @property
    def depth(self) -> int:
        return len(self.first) - 2

    @cached_property
    def layer(self) -> np.ndarray:
        return np.repeat(np.arange(self.depth + 1), np.diff(self.first))

    @cached_property
    def permanent(self) -> np.ndarray:
        """(T,) flags of the slots that are nodes even when no path visits them."""
        return np.isin(np.arange(len(self)), [0, *self.named])

    def feasible(self) -> np.ndarray:
        """(T, T + 1) flags of each slot's targets."""
        steps = self.layer - self.layer[:, None]
        allowed = np.zeros_like(steps, bool) if self.frozen else steps >= 1 if self.skip else steps == 1
        allowed[tuple(self.edges.T)] = True
        return np.pad(allowed, ((0, 0), (0, 1)), constant_values=True)

    def relabel(self, labels: np.ndarray) -> np.ndarray:
        """`NamedGraph.encode`'s labels, with slots in place of node numbers."""
        return np.column_stack([labels[:, 0], np.append(self.named, EXIT)[labels[:, 1:]]])


class NamedGraph:
    """A given graph, checked. Its nodes are known by their names as text, and lie at their longest distance from
    the root."""

    def __init__(self, source: Any) -> None:
        graph = read_graph(source)
        require_acyclic(graph)
        root = the_root(graph)
        if len(graph) == 1:
            raise InputError(f"the graph has no edges, only the node {root!r}")
        if len(set(map(_name, graph))) < len(graph):
            raise InputError("two of the graph's nodes have the same name when they are written as text")
        self.pairs = sorted([_name(parent), _name(child)] for parent, child in graph.edges)
        layers = [sorted(map(_name, layer)) for layer in nx.topological_generations(graph)]
        self.names = [name for layer in layers for name in layer]
        self.sizes = np.array([len(layer) for layer in layers])
        self.layer = np.repeat(np.arange(len(layers)), self.sizes)
        self._number = {name: number for number, name in enumerate(self.names)}
        self.edges = np.array(sorted((self._number[parent], self._number[child]) for parent, child in self.pairs))
        self.skips = bool((np.diff(self.layer[self.edges]) > 1).any())

    def slots(self, widths: Any, skip: bool, frozen: bool) -> Slots:
        """The named slots, and `widths` unnamed ones in each layer below the root."""
        free = np.array([0, *widths])
        first = np.cumsum([0, *(free + np.pad(self.sizes, (0, len(free) - len(self.sizes))))])
        named = np.arange(len(self.names)) + (free.cumsum() - free)[self.layer]
        return Slots(first, named, named[self.edges], skip, frozen)

    def encode(self, labels: Any, skip: bool, frozen: bool) -> np.ndarray:
        """(D, 1 + W): each label's kind, and then its nodes' numbers, padded with EXIT."""
        given = set(map(tuple, self.edges.tolist()))
        rows = [self._row(label, document) for document, label in enumerate(labels)]
        for document, (kind, *nodes) in enumerate(rows):
            for parent, child in pairwise(nodes if kind == WHOLE_PATH else ()):
                steps = self.layer[child] - self.layer[parent]
                if (parent, child) not in given and (frozen or steps < 1 or (steps > 1 and not skip)):
                    raise InputError(
                        f"document {document}'s path goes from {self.names[parent]!r} to {self.names[child]!r}, "
                        "which the graph does not allow"
                    )
        width = max(map(len, rows), default=1)
        return np.array([row + [EXIT] * (width - len(row)) for row in rows], np.int64).reshape(-1, width)

    def _row(self, label: Any, document: int) -> list[int]:
        if isinstance(label, str) and label not in self._number and PATH_SEPARATOR in label:
            label = tuple(part.strip() for part in label.split(PATH_SEPARATOR))
        several = isinstance(label, tuple | list | set | frozenset | np.ndarray)
        names = [_name(name) for name in (label if several else [] if label in (None, "") else [label])]
        for name in names:
            if name not in self._number:
                raise InputError(f"document {document} has the label {name!r}, which is not a node of the graph")
        nodes = [self._number[name] for name in names]
        if not nodes:
            return [FREE]
        if isinstance(label, tuple):
            return [WHOLE_PATH, *([0] if nodes[0] else []), *nodes]
        return [ENDS_AT, *sorted(set(nodes))]


def is_path(label: Any) -> bool:
    return isinstance(label, tuple) and len(label) > 0


def _name(node: Any) -> str:
    """A column of whole numbers with gaps is read as floats."""
    return str(int(node) if isinstance(node, float) and node.is_integer() else node)
