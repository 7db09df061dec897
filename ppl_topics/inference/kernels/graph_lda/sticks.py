"""Transitions, with the sticks and the order of unused targets summed out, and the moves on them.

Slot t has M targets, of which m are used. With c_j traversals of the edge at stick position j,

    S_t = (M − m)!/M! · Π_{j<M} B(α + c_j, β + c_{>j}) / B(α, β)
    π_j = v_j·Π_{i<j} (1 − v_i),   v_j = (α + c_j)/(α + β + c_{≥j}), and 1 at the last position

A used edge has the π of its position, and the unused ones share that of the free positions equally. A run of free
positions is one geometric series, so every cost here is in m, not in M.
"""

import math

import numpy as np

from ppl_topics.compute.structs import entry_point, inlined
from ppl_topics.compute.variates import below, uniform
from ppl_topics.inference.kernels.graph_lda.metropolis import TRIES, accepts, rescaled
from ppl_topics.inference.kernels.graph_lda.state import ALPHA, BETA, NONE, STICK_ORDER, WIDTH, State
from ppl_topics.models.parts.concepts import EXIT

_FLOOR = 1e-300


@inlined
def count_targets(s: State, t: int) -> int:
    """M."""
    if s.frozen:
        return 1 + s.child_offsets[t + 1] - s.child_offsets[t]
    targets = 1
    for layer in range(s.layer[t] + 1, min(s.depth, s.depth if s.skip else s.layer[t] + 1) + 1):
        targets += s.width[layer]
    return targets


@entry_point
def _break_sticks(s: State, t: int, threshold: float) -> tuple[float, int]:
    """Set each used edge's π, `unused` and `log_exit`. Returns the free positions' mass, and the one at which
    its running sum passes `threshold`."""
    targets, later, left, free, position, used, found = count_targets(s, t), s.traffic[t], 1.0, 0.0, 0, 0, NONE
    edge, leave = s.head[t], 0.0
    while True:
        whole = s.alpha + s.beta + later
        gap = (targets if edge == NONE else s.position[edge]) - position
        if gap and edge == NONE and threshold < 0:
            free += left
        elif gap:
            log_pass = math.log1p(-s.alpha / whole)
            if free <= threshold:
                steps = math.log1p(-min((threshold - free) / max(left, _FLOOR), 1 - 1e-16)) / log_pass
                found = position + int(min(steps, gap - 1.0))
            free += left if edge == NONE else -left * math.expm1(gap * log_pass)
            left *= math.exp(gap * log_pass)
        if edge == NONE:
            s.unused[t], s.stale[t] = max(free / max(targets - used, 1), _FLOOR), False
            s.log_exit[t] = math.log(leave if leave else s.unused[t])
            return free, found
        position, used, later = s.position[edge] + 1, used + 1, max(later - s.traversals[edge], 0.0)
        s.probability[edge] = max(left * (1 if position == targets else (s.alpha + s.traversals[edge]) / whole), _FLOOR)
        left *= (s.beta + later) / whole
        leave = s.probability[edge] if s.target[edge] == EXIT else leave
        edge = s.following[edge]


@inlined
def refresh(s: State, t: int) -> float:
    """Bring slot t's probabilities up to date. Returns that of an unused edge."""
    if s.stale[t]:
        _break_sticks(s, t, -1.0)
    return s.unused[t]


@inlined
def _find(s: State, t: int, target: int) -> int:
    edge = s.head[t]
    while edge != NONE and s.target[edge] != target:
        edge = s.following[edge]
    return edge


@entry_point
def transition(s: State, t: int, target: int) -> float:
    """P̂(t → target), for a feasible target."""
    unused, edge = refresh(s, t), _find(s, t, target)
    return unused if edge == NONE else s.probability[edge]


@entry_point
def _link(s: State, t: int, edge: int) -> None:
    before, after = NONE, s.head[t]
    while after != NONE and s.position[after] < s.position[edge]:
        before, after = after, s.following[after]
    s.following[edge] = after
    if before == NONE:
        s.head[t] = edge
    else:
        s.following[before] = edge


@entry_point
def _unlink(s: State, t: int, edge: int) -> None:
    if s.head[t] == edge:
        s.head[t] = s.following[edge]
        return
    before = s.head[t]
    while s.following[before] != edge:
        before = s.following[before]
    s.following[before] = s.following[edge]


@entry_point
def traverse(s: State, t: int, target: int, position: int) -> None:
    """Count one traversal. An unused edge takes `position`, or if that is NONE a free one drawn ∝ π."""
    edge = _find(s, t, target)
    if edge == NONE:
        if position == NONE:
            position = _break_sticks(s, t, uniform(s) * _break_sticks(s, t, -1.0)[0])[1]
        edge, s.spare = s.spare, s.following[s.spare]
        s.target[edge], s.position[edge], s.traversals[edge] = target, position, 0
        _link(s, t, edge)
    s.traversals[edge] += 1
    s.traffic[t] += 1
    s.stale[t] = True


@entry_point
def untraverse(s: State, t: int, target: int) -> int:
    """Take one traversal back. Returns the edge's position, which is freed with its last traversal."""
    edge = _find(s, t, target)
    s.traversals[edge] -= 1
    s.traffic[t] -= 1
    s.stale[t] = True
    if s.traversals[edge] == 0:
        _unlink(s, t, edge)
        s.following[edge], s.spare = s.spare, edge
    return s.position[edge]


@inlined
def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@entry_point
def log_sticks(s: State, t: int) -> float:
    """log S_t; −∞ if an edge lies beyond the last position."""
    edge, value = s.head[t], 0.0
    if edge == NONE:
        return value
    targets, later, position, used, prior = count_targets(s, t), s.traffic[t], 0, 0, _log_beta(s.alpha, s.beta)
    while edge != NONE:
        if s.position[edge] >= targets:
            return -math.inf
        if s.position[edge] > position:
            value += (s.position[edge] - position) * (_log_beta(s.alpha, s.beta + later) - prior)
        position, later = s.position[edge] + 1, later - s.traversals[edge]
        if position < targets:
            value += _log_beta(s.alpha + s.traversals[edge], s.beta + later) - prior
        value -= math.log(targets - used)
        edge, used = s.following[edge], used + 1
    return value


@entry_point
def log_all_sticks(s: State) -> float:
    value = 0.0
    for t in range(len(s.head)):
        value += log_sticks(s, t)
    return value


@entry_point
def _exchange(s: State, t: int, first: int, second: int) -> None:
    """Swap whatever is at two positions."""
    one = other = NONE
    edge = s.head[t]
    while edge != NONE:
        one, other = edge if s.position[edge] == first else one, edge if s.position[edge] == second else other
        edge = s.following[edge]
    for edge in (one, other):
        if edge != NONE:
            _unlink(s, t, edge)
            s.position[edge] = first + second - s.position[edge]
    for edge in (one, other):
        if edge != NONE:
            _link(s, t, edge)
    s.stale[t] = True


@entry_point
def permute_sticks(s: State) -> None:
    """Metropolis-Hastings: a used edge steps a geometric distance up or down, and swaps with what is there."""
    for t in range(len(s.head)):
        used, edge, targets = 0, s.head[t], count_targets(s, t)
        while edge != NONE:
            used, edge = used + 1, s.following[edge]
        if not used or targets == 1:
            continue
        current = log_sticks(s, t)
        for _ in range(TRIES):
            edge = s.head[t]
            for _ in range(below(s, used)):
                edge = s.following[edge]
            old = s.position[edge]
            new = old + (1 + int(-math.log2(uniform(s)))) * (1 if uniform(s) < 0.5 else -1)
            if not 0 <= new < targets:
                accepts(s, STICK_ORDER, -math.inf)
                continue
            _exchange(s, t, old, new)
            proposed = log_sticks(s, t)
            if accepts(s, STICK_ORDER, proposed - current):
                current = proposed
            else:
                _exchange(s, t, old, new)


@entry_point
def _resample_stick_prior(s: State, move: int, mean: float) -> None:
    current = log_all_sticks(s)
    for _ in range(2):
        alpha, beta = s.alpha, s.beta
        value, log_ratio = rescaled(s, alpha if move == ALPHA else beta, mean)
        s.alpha, s.beta = (value, beta) if move == ALPHA else (alpha, value)
        proposed = log_all_sticks(s)
        if accepts(s, move, log_ratio + proposed - current):
            current = proposed
        else:
            s.alpha, s.beta = alpha, beta
    s.stale[:] = True


@entry_point
def resample_alpha(s: State, mean: float) -> None:
    """Metropolis-Hastings on α, by the ratio of Π_t S_t."""
    _resample_stick_prior(s, np.int64(ALPHA), mean)


@entry_point
def resample_beta(s: State, mean: float) -> None:
    """Metropolis-Hastings on β, by the ratio of Π_t S_t."""
    _resample_stick_prior(s, np.int64(BETA), mean)


@inlined
def is_vacant(s: State, t: int) -> bool:
    return s.active[t] and not s.permanent[t] and s.visits[t] == 0


@entry_point
def resample_width(s: State, rate: float) -> None:
    """Metropolis-Hastings: a layer gains or loses a vacant slot. With U unnamed slots of which U⁺ are nodes, the target
    is Poisson(U − 1 | rate) · U!/(U − U⁺)! · Π_t S_t; the middle factor counts the ways to seat the nodes."""
    for layer in range(1, s.depth + 1):
        change, slot, unnamed, vacant = 1 if uniform(s) < 0.5 else -1, NONE, 0, 0
        for t in range(s.first[layer + 1] - 1, s.first[layer] - 1, -1):
            unnamed += s.active[t] and not s.permanent[t]
            vacant += is_vacant(s, t)
            if not s.active[t] if change > 0 else (slot == NONE and is_vacant(s, t)):
                slot = t
        if slot == NONE or unnamed + change < 1:
            accepts(s, WIDTH, -math.inf)
            continue
        wider, vacancies = unnamed + (change > 0), vacant + (change > 0)
        log_ratio = change * math.log(rate / (wider - 1) * wider / vacancies) - log_all_sticks(s)
        s.width[layer] += change
        if accepts(s, WIDTH, log_ratio + log_all_sticks(s)):
            s.active[slot] = change > 0
            s.stale[:] = True
        else:
            s.width[layer] -= change


@entry_point
def log_widths(s: State, rate: float) -> float:
    """The log of the first two factors of `resample_width`'s target."""
    value = 0.0
    for layer in range(1, s.depth + 1):
        unnamed, vacant = 0, 0
        for t in range(s.first[layer], s.first[layer + 1]):
            unnamed += s.active[t] and not s.permanent[t]
            vacant += is_vacant(s, t)
        value += (unnamed - 1) * math.log(rate) - rate + math.log(unnamed) - math.lgamma(vacant + 1)
    return value
