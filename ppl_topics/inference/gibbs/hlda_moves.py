"""The moves on hLDA's tree. Its nodes sit in GraphLDA's slots, and a slot that no path visits is free."""

import math

import numpy as np

from ppl_topics.inference.gibbs.graph_lda.metropolis import TRIES, accepts, rescaled
from ppl_topics.inference.gibbs.graph_lda.state import BETA, NONE, State
from ppl_topics.inference.gibbs.graph_lda.topics import put_in, score_nodes, take_out
from ppl_topics.inference.gibbs.structs import folded, routine
from ppl_topics.inference.gibbs.variates import choose


@folded
def _visit(s: State, u: int, change: int) -> None:
    for step in range(s.depth + 1):
        s.visits[s.path[u, step]] += change * int(s.learning)


@routine
def _find_free_slots(s: State) -> bool:
    """Put a free slot of each layer in `proposal`, and score no slot beyond it and the last node."""
    s.low[0], s.high[0] = 0, 1
    for layer in range(1, s.depth + 1):
        free, last = NONE, NONE
        for t in range(s.first[layer], s.first[layer + 1]):
            free, last = t if free == NONE and not s.visits[t] else free, t if s.visits[t] else last
        if free == NONE:
            return False
        s.proposal[layer], s.low[layer], s.high[layer] = free, s.first[layer], max(free, last) + 1
    return True


@routine
def _draw_branch(s: State) -> int:
    """A leaf, or the inner node from which a new branch grows, ∝ Π transitions · Π exp(weight)."""
    largest, total, count = -math.inf, 0.0, 0
    for layer in range(s.depth + 1):
        below = 0.0  # what the tokens of the deeper levels score at new nodes
        for deeper in range(layer + 1, s.depth + 1):
            below += s.weight[deeper, s.proposal[deeper]]
        for t in range(s.low[layer], s.high[layer]):
            if layer and not s.visits[t]:
                continue
            value = s.weight[layer, t]
            if layer:
                value += s.value[0, s.parent[t]] + math.log(s.visits[t] / (s.visits[s.parent[t]] + s.branching))
            s.value[0, t] = value
            if layer < s.depth:
                value += below + math.log(s.branching / (s.visits[t] + s.branching))
            s.marked[count], s.value[1, count], largest = value, t, max(largest, value)
            count += 1
    for i in range(count):
        total += math.exp(s.marked[i] - largest) if s.marked[i] > largest - 700 else 0
        s.running[i] = total
    return int(s.value[1, choose(s, s.running, count)])


@routine
def resample_branches(s: State) -> int:
    """Gibbs: each document's path, with its levels kept. It stops as soon as some layer has no free slot, so that the
    caller can make room, and returns the document to go on from; otherwise NONE."""
    for u in range(s.begin, s.end + 1):
        if not _find_free_slots(s):
            return u
        if u == s.end:
            break
        s.length[u] = s.depth
        take_out(s, u, np.int64(1))  # the root's tokens count the same for every path
        _visit(s, u, -1)
        score_nodes(s, u)
        node = np.int64(_draw_branch(s))
        for layer in range(s.layer[node] + 1, s.depth + 1):
            s.parent[s.proposal[layer]], node = node, s.proposal[layer]
        for step in range(s.depth, -1, -1):
            s.path[u, step], node = node, s.parent[node]
        _visit(s, u, 1)
        put_in(s, u)
    return NONE


@routine
def log_tree(s: State, branching: float) -> float:
    """The nested restaurants' log probability of all paths."""
    value = 0.0
    for t in range(len(s.visits)):
        if s.visits[t] and t:
            value += math.log(branching) + math.lgamma(s.visits[t])
        if s.visits[t] and s.layer[t] < s.depth:
            value += math.lgamma(branching) - math.lgamma(branching + s.visits[t])
    return value


@routine
def resample_branching(s: State, mean: float) -> None:
    """Metropolis-Hastings on the restaurants' γ. It keeps its score under BETA, which hLDA has no other use for."""
    for _ in range(TRIES):
        value, log_ratio = rescaled(s, s.branching, mean)
        if accepts(s, BETA, log_ratio + log_tree(s, value) - log_tree(s, s.branching)):
            s.branching = value
