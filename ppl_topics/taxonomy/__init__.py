"""Concept trees and graphs: from WordNet, an edge list or networkx."""

from ppl_topics.taxonomy.graphs import read_graph, require_acyclic, rooted_acyclic
from ppl_topics.taxonomy.trees import TopicTree, topic_tree

__all__ = ["TopicTree", "read_graph", "require_acyclic", "rooted_acyclic", "topic_tree"]
