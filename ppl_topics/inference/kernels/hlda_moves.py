"""The moves on hLDA's tree. Its nodes sit in GraphLDA's slots, and a slot that no path visits is free."""

import math

import numpy as np

from ppl_topics.compute.structs import entry_point, inlined
from ppl_topics.compute.variates import choose
from ppl_topics.inference.kernels.graph_lda.metropolis import TRIES, accepts, rescaled
from ppl_topics.inference.kernels.graph_lda.state import BETA, NONE, State
from ppl_topics.inference.kernels.graph_lda.topics import list_words, put_in, score_step, take_out

_NEGLIGIBLE = 40  # nats below another term, where one no longer changes a float64 sum


@inlined
def _visit(s: State, u: int, change: int) -> None:
    for step in range(s.depth + 1):
        s.visits[s.path[u, step]] += change * int(s.learning)


@entry_point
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


@entry_point
def _draw_branch(s: State) -> int:
    """A leaf, or the inner node from which a new branch grows, ∝ Π transitions · Π exp(weight)."""
    largest, its_prior, total, count = -math.inf, 1.0, 0.0, np.uint64(0)
    words, reaching = s.value[0], s.value[1]  # of the path down to each slot: its score, and its prior
    for layer in range(s.depth + 1):
        below = 0.0  # what the tokens of the deeper levels score at new nodes
        for deeper in range(layer + 1, s.depth + 1):
            below += s.weight[deeper, s.proposal[deeper]]
        for t in range(np.uint64(s.low[layer]), np.uint64(s.high[layer])):
            if layer and not s.visits[t]:
                continue
            value, prior, parent = s.weight[layer, t], 1.0, np.uint64(s.parent[t])
            if layer:
                value, prior = value + words[parent], reaching[parent] * s.visits[t] / (s.visits[parent] + s.branching)
            words[t], reaching[t] = value, prior
            if layer < s.depth:
                value, prior = value + below, prior * (s.branching / (s.visits[t] + s.branching))
            s.marked[count], s.running[count], s.choices[count] = value, prior, t
            largest, its_prior = max(largest, value), prior if value > largest else its_prior
            count += np.uint64(1)
    floor = largest + math.log(its_prior) - _NEGLIGIBLE
    for i in range(count):
        total += s.running[i] * math.exp(s.marked[i] - largest) if s.marked[i] > floor else 0
        s.running[i] = total
    return s.choices[choose(s, s.running, np.int64(count))]


@entry_point
def resample_branches(s: State) -> int:
    """Gibbs: each document's path, with its levels kept. It stops as soon as some layer has no free slot, so that the
    caller can make room, and returns the document to go on from; otherwise NONE."""
    if not _find_free_slots(s):
        return s.begin
    s.weight[0, 0] = 0  # the root's tokens count the same for every path
    for u in range(s.begin, s.end):
        s.length[u], words, levels = s.depth, s.words[s.start[u] : s.stop[u]], s.cells[s.start[u] : s.stop[u]]
        for step in range(1, s.depth + 1):  # most paths stay, so their tokens are taken out in thought only
            score_step(s, step, list_words(s, words, levels, step), s.path[u, step] if s.learning else NONE)
        _visit(s, u, -1)
        node = np.int64(_draw_branch(s))
        if node == s.path[u, s.depth]:
            _visit(s, u, 1)
            continue
        take_out(s, u, np.int64(1))
        for layer in range(s.layer[node] + 1, s.depth + 1):
            s.parent[s.proposal[layer]], node = node, s.proposal[layer]
        for step in range(s.depth, -1, -1):
            s.path[u, step], node = node, s.parent[node]
        _visit(s, u, 1)
        put_in(s, u)
        if not _find_free_slots(s):
            return u + 1
    return NONE


@entry_point
def log_tree(s: State, branching: float) -> float:
    """The nested restaurants' log probability of all paths."""
    value = 0.0
    for t in range(len(s.visits)):
        if s.visits[t] and t:
            value += math.log(branching) + math.lgamma(s.visits[t])
        if s.visits[t] and s.layer[t] < s.depth:
            value += math.lgamma(branching) - math.lgamma(branching + s.visits[t])
    return value


@entry_point
def resample_branching(s: State, mean: float) -> None:
    """Metropolis-Hastings on the restaurants' γ. It keeps its score under BETA, which hLDA has no other use for."""
    for _ in range(TRIES):
        value, log_ratio = rescaled(s, s.branching, mean)
        if accepts(s, BETA, log_ratio + log_tree(s, value) - log_tree(s, s.branching)):
            s.branching = value
