"""Directed graphs of concepts, with edges from parent to child."""

import os
from pathlib import Path
from typing import Any

import networkx as nx

from ppl_topics.corpus.files.sources import read_rows
from ppl_topics.errors import InputError


def read_graph(source: Any) -> nx.DiGraph:
    """Read a graph of concepts.

    Args:
        source: A networkx graph, (parent, child) pairs, or a CSV or TSV file of such pairs. A file's first row is a
            header if it names the columns `parent` and `child`.

    Returns:
        A new graph, with edges from parent to child.

    Examples:
        >>> list(pt.taxonomy.read_graph([("energy", "oil"), ("energy", "gas")]))
        ['energy', 'oil', 'gas']
    """
    if isinstance(source, nx.Graph):
        if not source.is_directed():
            raise InputError("the graph must be directed, with edges from parent to child")
        graph = nx.DiGraph(source)
    elif isinstance(source, str | os.PathLike):
        graph = nx.DiGraph(_file_edges(Path(source).expanduser()))
    else:
        try:
            graph = nx.DiGraph([(parent, child) for parent, child in source])
        except (TypeError, ValueError) as error:
            raise InputError("a graph is a networkx.DiGraph, (parent, child) pairs or a file of them") from error
    if not graph:
        raise InputError("the graph has no nodes")
    return graph


def _file_edges(path: Path) -> list[tuple[str, str]]:
    rows = [[cell.strip() for cell in row] for row in read_rows(path)]
    rows = [row for row in rows if any(row)]
    names = [cell.casefold() for cell in rows[0]] if rows else []
    if "parent" in names and "child" in names:
        rows = [[row[names.index("parent")], row[names.index("child")]] for row in rows[1:]]
    for row in rows:
        if len(row) != 2 or not all(row):
            raise InputError(f"{path} must hold a parent and a child in each row, but one row is {row}")
    return [(parent, child) for parent, child in rows]


def require_acyclic(graph: nx.DiGraph) -> None:
    """Refuse a graph that has a cycle, and name the cycle.

    Args:
        graph: As `read_graph` gives it.

    Examples:
        >>> pt.taxonomy.require_acyclic(pt.taxonomy.read_graph([("hen", "egg"), ("egg", "hen")]))
        Traceback (most recent call last):
        ppl_topics.errors.InputError: the graph has a cycle: hen -> egg -> hen; ...
    """
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [str(parent) for parent, _ in nx.find_cycle(graph)]
        raise InputError(
            f"the graph has a cycle: {' -> '.join([*cycle, cycle[0]])}; taxonomy.rooted_acyclic cuts cycles out"
        )


def the_root(graph: nx.DiGraph) -> Any:
    """The one node of an acyclic graph that has no parent."""
    roots = [node for node, parents in graph.in_degree if not parents]
    if len(roots) > 1:
        shown = ", ".join(map(repr, roots[:5])) + (", ..." if len(roots) > 5 else "")
        raise InputError(
            f"the graph must have one root, but {len(roots)} nodes have no parent: {shown}; "
            "taxonomy.rooted_acyclic keeps what one of them reaches"
        )
    return roots[0]


def rooted_acyclic(source: Any, root: Any, max_depth: int | None = None) -> nx.DiGraph:
    """Cut a graph down to what one root reaches, with no cycles.

    Args:
        source: As in `read_graph`.
        root: A node.
        max_depth: The most steps from it.

    Returns:
        Only the edges that lead one step further from the root. Every node keeps all of its shortest paths, so it may
        still have several parents.

    Examples:
        >>> list(pt.taxonomy.rooted_acyclic([("hen", "egg"), ("egg", "hen")], root="hen").edges)
        [('hen', 'egg')]
    """
    graph = read_graph(source)
    if root not in graph:
        raise InputError(f"the graph has no node {root!r}")
    depth = nx.single_source_shortest_path_length(graph, root, max_depth)
    cut = nx.DiGraph()
    cut.add_nodes_from((node, graph.nodes[node]) for node in depth)
    cut.add_edges_from(edge for edge in graph.edges(depth, data=True) if depth.get(edge[1]) == depth[edge[0]] + 1)
    return cut
