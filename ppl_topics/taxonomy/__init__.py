"""Concept trees and graphs: from WordNet, an edge list or networkx."""

from ppl_topics.taxonomy.graphs import read_graph, require_acyclic, rooted_acyclic

__all__ = ["read_graph", "require_acyclic", "rooted_acyclic"]
