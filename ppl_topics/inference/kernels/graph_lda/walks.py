"""Drawing a path of a given length without listing paths.

With a log `weight` for each step and slot, a path has mass P̂(path)^power · Π_step exp(weight). Backwards from the end,

    b_λ(t) = exp(weight)·P̂(t → exit)^power          b_i(t) = exp(weight)·Σ_s P̂(t → s)^power·b_{i+1}(s)

and `value` holds log b. All of a slot's unused edges have one probability, so the sum over s takes its used edges and
one total that the whole layer shares. The cost is in slots plus used edges.
"""

import math

import numpy as np

from ppl_topics.compute.structs import entry_point, inlined
from ppl_topics.compute.variates import choose
from ppl_topics.inference.kernels.graph_lda.state import NONE, State
from ppl_topics.inference.kernels.graph_lda.sticks import refresh, transition, traverse, untraverse
from ppl_topics.models.parts.concepts import EXIT, FREE


@inlined
def _raised(probability: float, power: float) -> float:
    """The power is 1 or ½."""
    return probability if power == 1 else math.sqrt(probability)


@inlined
def _exp(x: float) -> float:
    return math.exp(x) if x > -700 else 0.0


@entry_point
def set_ranges(s: State, length: int) -> None:
    """The slots that each step of a path of this length can be at."""
    for step in range(length + 1):
        deepest = s.depth - (length - step) if s.skip and step else step
        s.low[step], s.high[step] = s.first[step], s.first[deepest + 1]


@inlined
def _may_end_at(s: State, u: int, t: int) -> bool:
    allowed = s.labels[u, 0] == FREE
    for i in range(1, s.labels.shape[1]):
        allowed |= s.labels[u, i] == t
    return allowed


@inlined
def _targets(s: State, t: int, step: int) -> tuple[int, int]:
    """The range of slot t's targets at the next step: of slots, or in a frozen graph of `children`."""
    if s.frozen:
        return s.child_offsets[t], s.child_offsets[t + 1]
    return s.first[s.layer[t] + 1], s.high[step + 1]


@inlined
def _next_value(s: State, step: int, i: int) -> float:
    t = s.children[i] if s.frozen else i
    return s.value[step + 1, t] if t < s.high[step + 1] else -math.inf


@entry_point
def _weigh_targets(s: State, t: int, step: int, power: float) -> float:
    """The running sums of P̂(t → s)^power·b(s) over all of t's targets, scaled. Returns the log of their total."""
    (low, high), unused, largest, total = _targets(s, t, step), refresh(s, t), -math.inf, 0.0
    for i in range(low, high):
        largest = max(largest, _next_value(s, step, i))
        s.marked[s.children[i] if s.frozen else i] = unused
    if largest == -math.inf:
        return largest
    edge = s.head[t]
    while edge != NONE:
        s.marked[s.target[edge]] = s.probability[edge]
        edge = s.following[edge]
    for i in range(low, high):
        total += _raised(s.marked[s.children[i] if s.frozen else i], power) * _exp(_next_value(s, step, i) - largest)
        s.running[i - low] = total
    return largest + math.log(total)


@entry_point
def _step_back(s: State, layer: int, step: int, power: float) -> None:
    """b for all the slots of one layer of an open graph."""
    (low, high), largest, whole, vacant = _targets(s, s.first[layer], step), -math.inf, 0.0, math.nan
    for t in range(low, high):
        largest = max(largest, s.value[step + 1, t])
    for t in range(low, high):
        s.marked[t] = _exp(s.value[step + 1, t] - largest)
        whole += s.marked[t]
    for t in range(s.first[layer], s.first[layer + 1]):
        if not s.active[t] or not whole:
            s.value[step, t] = -math.inf
        elif s.head[t] == NONE and not math.isnan(vacant):  # slots with no edge are all alike
            s.value[step, t] = s.weight[step, t] + vacant
        else:
            unused, edge, total, others = refresh(s, t), s.head[t], 0.0, whole
            while edge != NONE:
                if low <= s.target[edge] < high:
                    total += _raised(s.probability[edge], power) * s.marked[s.target[edge]]
                    others -= s.marked[s.target[edge]]
                edge = s.following[edge]
            onward = largest + math.log(total + _raised(unused, power) * max(others, 0.0))
            s.value[step, t] = s.weight[step, t] + onward
            vacant = onward if s.head[t] == NONE else vacant


@entry_point
def sum_paths(s: State, u: int, length: int, power: float) -> float:
    """The log of the total mass of the paths of this length that path u's label allows; −∞ if there is none."""
    for t in range(s.low[length], s.high[length]):
        if s.active[t] and _may_end_at(s, u, t):
            refresh(s, t)
            s.value[length, t] = s.weight[length, t] + power * s.log_exit[t]
        else:
            s.value[length, t] = -math.inf
    for step in range(length - 1, -1, -1):
        if s.frozen:
            for t in range(s.low[step], s.high[step]):
                s.value[step, t] = s.weight[step, t] + _weigh_targets(s, t, step, power)
        else:
            for layer in range(step, s.layer[s.high[step] - 1] + 1):
                _step_back(s, layer, step, power)
    return s.value[0, 0]


@entry_point
def draw_path(s: State, length: int, power: float) -> None:
    """Draw `proposal` forwards from the root, after `sum_paths`."""
    s.proposal[:] = EXIT
    s.proposal[0] = 0
    for step in range(length):
        low, high = _targets(s, s.proposal[step], step)
        _weigh_targets(s, s.proposal[step], step, power)
        i = low + choose(s, s.running, high - low)
        s.proposal[step + 1] = s.children[i] if s.frozen else i


@entry_point
def log_path(s: State, path: np.ndarray) -> float:
    """log P̂(path), the exit included."""
    value, step = 0.0, 0
    while path[step] != EXIT:
        value += math.log(transition(s, path[step], path[step + 1]))
        step += 1
    return value


@entry_point
def leave_path(s: State, u: int) -> None:
    """Take path u's traversals back, and note their stick positions."""
    if s.learning:
        for step in range(s.length[u] + 1):
            s.old_position[step] = untraverse(s, s.path[u, step], s.path[u, step + 1])
            s.visits[s.path[u, step]] -= 1


@entry_point
def walk_path(s: State, u: int) -> None:
    """Count path u's traversals, at the positions that `leave_path` noted."""
    if s.learning:
        for step in range(s.length[u] + 1):
            traverse(s, s.path[u, step], s.path[u, step + 1], s.old_position[step])
            s.visits[s.path[u, step]] += 1


@entry_point
def keep_proposal(s: State, u: int, length: int) -> None:
    """Make `proposal` path u. Its unused edges are to draw new positions."""
    s.length[u] = length
    for step in range(len(s.proposal)):
        s.path[u, step], s.old_position[step] = s.proposal[step], NONE
