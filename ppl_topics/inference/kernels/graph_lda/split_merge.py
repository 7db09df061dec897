"""Splitting a node in two, or merging two nodes of a layer, by sequential allocation (after Dahl 2003).

A group is the paths through one node t, or through two, t and s. Their edges into and out of that layer, and their
tokens in it, are taken out and put back one path at a time, each choosing its node ∝ P̂(edges)·p(tokens | node). As
with levels, target over proposal is then the product Z of the normalisers. With E vacant slots in the layer,

    a split is accepted by E·Z_split / Z_merged,   and a merge by Z_merged / ((E + 1)·Z_split).
"""

import math

import numpy as np

from ppl_topics.compute.structs import entry_point, inlined
from ppl_topics.compute.variates import below, logistic, uniform
from ppl_topics.inference.kernels.graph_lda.metropolis import TRIES, accepts
from ppl_topics.inference.kernels.graph_lda.state import MERGE, NONE, SPLIT, State
from ppl_topics.inference.kernels.graph_lda.sticks import is_vacant, transition, traverse, untraverse
from ppl_topics.inference.kernels.graph_lda.topics import HUGE, add_word, log_rising, remove_word, step_of
from ppl_topics.models.parts.concepts import ENDS_AT, FREE

# The columns of `group`: the path, its step in the layer, and where its tokens lie in `group_word`. Then the old and
# the new arrangement, each of three columns: the side (0 for t, 1 for s) and the stick positions of the two edges.
PATH, STEP, FROM, TO, OLD, NEW = np.array([0, 1, 2, 3, 4, 7])


@inlined
def _swap(s: State, i: int, j: int) -> None:
    for column in (PATH, STEP):
        s.group[i, column], s.group[j, column] = s.group[j, column], s.group[i, column]


@inlined
def _node(s: State, i: int) -> int:
    return s.path[s.group[i, PATH], s.group[i, STEP]]


@entry_point
def _form_group(s: State, layer: int) -> int:
    """Two paths that may change their node in this layer, and then, shuffled, all others such through their nodes."""
    movable = 0
    for u in range(len(s.length)):
        steps = s.length[u] + 1 if s.labels[u, 0] == FREE else s.length[u] if s.labels[u, 0] == ENDS_AT else 0
        for step in range(1, steps):
            if s.layer[s.path[u, step]] == layer:
                s.group[movable, PATH], s.group[movable, STEP] = u, step
                movable += 1
    if movable < 2:
        return 0
    for i in range(2):
        _swap(s, i, i + below(s, movable - i))
    size = 2
    for i in range(2, movable):
        if _node(s, i) == _node(s, np.int64(0)) or _node(s, i) == _node(s, np.int64(1)):
            _swap(s, size, i)
            _swap(s, size, 2 + below(s, size - 1))
            size += 1
    return size


@entry_point
def _lift_tokens(s: State, size: int, nodes: tuple[int, int]) -> None:
    """List the group's tokens, and set `columns` and `size` to the two nodes' counts without them."""
    end = np.uint64(0)
    s.size[0], s.size[1] = s.sizes[nodes[0]], s.sizes[nodes[1]]
    for i in range(size):
        u = s.group[i, PATH]
        cell = u % s.paths * (s.depth + 1) + step_of(s, s.length[u], s.group[i, STEP])
        s.group[i, FROM], s.group[i, OLD] = end, _node(s, i) != nodes[0]
        for token in range(np.uint64(s.start[u // s.paths]), np.uint64(s.stop[u // s.paths])):
            s.group_word[end] = s.words[token]
            end += np.uint64(s.cells[token] == cell)
        s.group[i, TO] = end
    for token in range(end):
        word = s.group_word[token]
        s.columns[word, 0], s.columns[word, 1] = s.counts[word, nodes[0]], s.counts[word, nodes[1]]


@inlined
def _count_tokens(s: State, i: int, side: int, change: float) -> None:
    s.size[side] += change * (s.group[i, TO] - s.group[i, FROM])
    for token in range(np.uint64(s.group[i, FROM]), np.uint64(s.group[i, TO])):
        s.columns[s.group_word[token], np.uint64(side)] += change


@inlined
def _neighbours(s: State, i: int) -> tuple[int, int]:
    u, step = s.group[i, PATH], s.group[i, STEP]
    return s.path[u, step - 1], s.path[u, step + 1]


@entry_point
def _lift(s: State, size: int, nodes: tuple[int, int], arrangement: int) -> None:
    """Take an arrangement out, and note its stick positions."""
    for i in range(size):
        (parent, child), side = _neighbours(s, i), s.group[i, arrangement]
        s.group[i, arrangement + 1] = untraverse(s, parent, nodes[side])
        s.group[i, arrangement + 2] = untraverse(s, nodes[side], child)
        _count_tokens(s, i, side, -1.0)


@entry_point
def _lay(s: State, i: int, nodes: tuple[int, int], arrangement: int) -> None:
    (parent, child), side = _neighbours(s, i), s.group[i, arrangement]
    traverse(s, parent, nodes[side], s.group[i, arrangement + 1])
    traverse(s, nodes[side], child, s.group[i, arrangement + 2])
    _count_tokens(s, i, side, 1.0)


@entry_point
def _log_fit(s: State, i: int, node: int, side: int) -> float:
    """log P̂(member i's two edges)·p(its tokens) at this node."""
    (parent, child), eta, product, repeats, previous = _neighbours(s, i), s.eta, 1.0, 0, -1
    value = math.log(transition(s, parent, node)) + math.log(transition(s, node, child))
    for token in range(np.uint64(s.group[i, FROM]), np.uint64(s.group[i, TO])):
        word = s.group_word[token]
        repeats, previous = (repeats + 1) * (word == previous), int(word)
        product *= eta + s.columns[word, np.uint64(side)] + repeats
        if not 1 / HUGE < product < HUGE:
            value, product = value + math.log(product), 1.0
    tokens = float(s.group[i, TO] - s.group[i, FROM])
    return value + math.log(product) - log_rising(s, len(s.counts) * eta + s.size[side], tokens)


@entry_point
def _allocate(s: State, size: int, nodes: tuple[int, int], arrangement: int, split: bool) -> float:
    """Draw the NEW arrangement, or replay the OLD one. Returns log Z. In a split, the first two keep apart."""
    log_z = 0.0
    for i in range(size):
        side = np.int64(split and i == 1)
        fit = _log_fit(s, i, nodes[side], side)
        if split and i > 1:
            other = _log_fit(s, i, nodes[1], side + 1)
            side = np.int64(uniform(s) < logistic(other - fit))
            fit = max(fit, other) + math.log1p(math.exp(-abs(fit - other)))
        log_z += fit
        if arrangement == NEW:
            s.group[i, NEW], s.group[i, NEW + 1], s.group[i, NEW + 2] = side, NONE, NONE
        _lay(s, i, nodes, arrangement)
    return log_z


@entry_point
def _rearrange(s: State, size: int, nodes: tuple[int, int]) -> None:
    _lift(s, size, nodes, OLD)
    for i in range(size):
        _lay(s, i, nodes, NEW)
        old, new = _node(s, i), nodes[s.group[i, NEW]]
        s.path[s.group[i, PATH], s.group[i, STEP]] = new
        s.visits[old] -= 1
        s.visits[new] += 1
        for token in range(s.group[i, FROM], s.group[i, TO]):
            remove_word(s, s.group_word[token], old)
            add_word(s, s.group_word[token], new)
    s.sizes[nodes[0]], s.sizes[nodes[1]] = s.size[0], s.size[1]


@entry_point
def split_or_merge(s: State) -> None:
    """Metropolis-Hastings: two paths are picked. If they share a node it may split, and otherwise theirs may merge."""
    for _ in range(TRIES):
        layer = 1 + below(s, s.depth)
        size = _form_group(s, layer)
        if not size:
            continue
        first, second = _node(s, np.int64(0)), _node(s, np.int64(1))
        split, vacant, outside = first == second, 0, s.visits[second]
        for t in range(s.first[layer], s.first[layer + 1]):
            vacant += is_vacant(s, t)
            if split and is_vacant(s, t) and below(s, vacant) == 0:
                second = t
        for i in range(size):
            outside -= _node(s, i) == second
        move, log_ratio, nodes = SPLIT if split else MERGE, -math.inf, (first, second)
        if vacant if split else not (s.permanent[second] or outside):
            _lift_tokens(s, size, nodes)
            _lift(s, size, nodes, OLD)
            log_ratio = _allocate(s, size, nodes, NEW, split)
            _lift(s, size, nodes, NEW)
            log_ratio -= _allocate(s, size, nodes, OLD, not split)
            log_ratio += math.log(vacant) if split else -math.log(vacant + 1)
        if accepts(s, move, log_ratio):
            _rearrange(s, size, nodes)
