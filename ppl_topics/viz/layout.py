"""A hierarchy or concept graph laid out from left to right, a row for each leaf."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from ppl_topics.errors import InputError
from ppl_topics.results import Fit

Topic = tuple[int, int]  # layer and number
_FURTHER_EDGES = 600  # beyond each topic's main one
_BELOW_FIRST_CHILD = 3  # rows at most, so that a root is in sight where its graph begins


@dataclass(frozen=True)
class Edge:
    parent: Topic
    child: Topic
    strength: float  # the child's share of the parent
    main: bool  # whether this is the child's heaviest parent


@dataclass(frozen=True)
class Layout:
    places: dict[Topic, tuple[int, float]]  # column and row, parents before their children
    edges: list[Edge]


def layout(fit: Fit, root: Any = None) -> Layout:
    """Each topic goes beside its heaviest parent, which makes a forest without crossings. Other edges may cross."""
    import networkx as nx

    graph, layered = fit.graph(), fit.num_layers > 1
    if root is not None:
        if root not in graph:
            raise InputError(f"root must be a node of fit.graph(), such as {next(iter(graph))}, not {root!r}")
        graph = graph.subgraph({root, *nx.descendants(graph, root)})

    def topic(node: Any) -> Topic:
        return node if layered else (0, node)

    edges, children = [], defaultdict(list)
    for node in graph:
        weights = {parent: link.get("weight", link.get("count", 1)) for parent, link in graph.pred[node].items()}
        heaviest = max(weights, key=weights.__getitem__, default=None)
        children[heaviest].append((-weights.get(heaviest, 0), node))
        for parent, weight in weights.items():
            strength = weight / max(graph.nodes[parent].get("count", 1), 1)
            edges.append(Edge(topic(parent), topic(node), float(strength), parent == heaviest))

    places: dict[Topic, tuple[int, float]] = {}

    def place(node: Any, first: int) -> int:
        """Give a subtree the rows from `first` on, and return the next free one."""
        column, end = fit.num_layers - 1 - node[0] if layered else graph.nodes[node]["depth"], first
        places[topic(node)] = column, first
        for _, child in sorted(children[node]):
            end = place(child, end)
        end = max(end, first + 1)
        places[topic(node)] = column, first + min((end - 1 - first) / 2, _BELOW_FIRST_CHILD)
        return end

    row = 0
    for _, top in children[None]:
        row = place(top, row)
    edges.sort(key=lambda edge: (not edge.main, -edge.strength))
    return Layout(places, edges[: len(places) + _FURTHER_EDGES])
