"""Moving the documents of one route to another, all at once and with new levels.

One document cannot found a node, since its few tokens do not pay for a topic. Nor can a split change a node's depth or
take a parent's words out of it, since it keeps the levels. This move can: it puts a node on an edge or takes one off,
and hangs a node or a subtree below another parent.

A range of steps is drawn, and a route is what a path does in that range. If the range goes to the last layer, a route
may end early. One path is picked, and a second route is drawn for it. The group is the paths on the two routes.

    the second route is in use:   all join it                                          (the reverse of a fork)
    it is not:                    all move to it                                       (its own reverse)
                                  or the route forks: the picked path goes, and each of the others chooses

The group is taken out, and put back one path at a time with a new τ and new levels. On a route, a path weighs

    w = P̂(path) · Z · p(τ)/q(τ)

with Z from `levels.seat`, and target over proposal is the product of the weights. The old arrangement is replayed
likewise, with its own values.

In an informed fork a path tries both routes and chooses ∝ w, so its factor is their sum. That finds good forks, but
would hardly ever give a bad one, and so cannot be the reverse of joining one. For that there is a blind fork, which
chooses by a Pólya urn (after Wang and Russell's smart-dumb, dumb-smart sampler).
"""

import math

import numpy as np

from ppl_topics.compute.simd import LANES, load, logarithm, renormalised, splat, store, total
from ppl_topics.compute.structs import entry_point, inlined
from ppl_topics.compute.variates import below, choose, logistic, uniform
from ppl_topics.inference.kernels.graph_lda.levels import keep_drawn_levels, seat
from ppl_topics.inference.kernels.graph_lda.metropolis import accepts
from ppl_topics.inference.kernels.graph_lda.state import REROUTE, State
from ppl_topics.inference.kernels.graph_lda.sticks import is_vacant
from ppl_topics.inference.kernels.graph_lda.topics import ALL, hold, put_in, step_of, take_out
from ppl_topics.inference.kernels.graph_lda.walks import keep_proposal, leave_path, log_path, walk_path
from ppl_topics.models.parts.concepts import EXIT, FREE

# The columns of `group`: the path, its route, its route in the arrangement that is set aside, and its stick positions
# in the OLD arrangement and in the NEW one.
PATH, SIDE, OTHER_SIDE, POSITIONS = np.array([0, 1, 2, 3])
OLD, NEW = np.array([0, 1])
HOME, AWAY = np.array([0, 1])  # the rows of `routes`: the picked path's, and the one drawn for it
TOGETHER, INFORMED, BLIND = np.array([0, 1, 2])  # how the paths of an arrangement come by their routes
_LEAVING = np.array([0.45, 0.5, 0.05])  # the chance of each, for an unused route
_JOINING = np.array([0, 0.2, 0.8])  # and that of each as the reverse of a join
_NEW_NODE, _ANY_NODE = 0.1, 0.002  # what a step to a vacant slot weighs, and the least that one to a node does


@inlined
def _follows(s: State, u: int, side: int) -> bool:
    same = s.path[u, s.first_step - 1] != EXIT
    for step in range(s.first_step, s.last_step + 1):
        same &= s.path[u, step] == s.routes[side, step]
    return same


@entry_point
def _divert(s: State, u: int, side: int) -> int:
    """Set `proposal` to path u by way of this route. Returns its length."""
    length = -1
    for step in range(s.depth + 2):
        s.proposal[step] = s.routes[side, step] if s.first_step <= step <= s.last_step else s.path[u, step]
        length += s.proposal[step] != EXIT
    return length


@entry_point
def _measure_shares(s: State, u: int) -> None:
    """affinity[t] = the mean of φ̂_tw / Σ_t φ̂_tw, without η, over path u's tokens in the range of steps. A small pure
    node thus counts for more than a large blend."""
    hold(s, u, ALL)
    width, tokens = s.counts.shape[1], 0
    for i in range(s.held):
        s.listed[tokens] = s.held_word[i]
        tokens += s.first_step <= step_of(s, s.length[u], np.int64(s.held_level[i])) <= s.last_step
    for t in range(len(s.sizes)):
        s.affinity[t], s.inverse_sizes[t] = 0, 1 / (s.sizes[t] + len(s.counts) * s.eta)
    stride = 1 + tokens // 40
    for i in range(0, tokens, stride):
        row, everywhere = np.int64(s.listed[i]) * width, splat(0)
        for t in range(0, width, LANES):
            everywhere = everywhere + load(s.counts, row + t) * load(s.inverse_sizes, t)
        share = splat(np.float32(stride / tokens) / total(everywhere))
        for t in range(0, width, LANES):
            store(s.affinity, t, load(s.affinity, t) + share * load(s.counts, row + t) * load(s.inverse_sizes, t))


@entry_point
def _propose_route(s: State, u: int, side: int, draw: float) -> float:
    """Draw a route for path u, or read it. Returns log q(route)."""
    _measure_shares(s, u)
    log_q = 0.0
    for step in range(s.first_step, s.last_step + 1):
        layer = s.layer[s.routes[side, step - 1]]
        leave = 1.0 if layer == s.depth else 0.5 / (s.depth - layer + 1) * (s.last_step == s.depth)
        if uniform(s) < leave if draw else s.routes[side, step] == EXIT:
            s.routes[side, step:] = EXIT
            return log_q + math.log(leave)
        low, high, vacant, whole = s.first[layer + 1], s.first[s.depth + 1 if s.skip else layer + 2], 0, 0.0
        for t in range(low, high):
            vacant += is_vacant(s, t)
        for t in range(low, high):
            s.marked[t] = _NEW_NODE / vacant if is_vacant(s, t) else s.active[t] * (s.affinity[t] + _ANY_NODE)
            s.running[t - low] = whole = whole + s.marked[t]
        if draw:
            s.routes[side, step] = low + choose(s, s.running, high - low)
        log_q += math.log((1 - leave) * s.marked[s.routes[side, step]] / whole)
    return log_q


@entry_point
def _form_group(s: State, picked: int) -> tuple[int, int]:
    """The picked path, and then all other unlabelled ones on the two routes. Returns how many they are, and how many
    of them are on the second."""
    s.group[0, PATH], s.group[0, SIDE], size, away = picked, HOME, 1, 0
    for u in range(len(s.length)):
        if u != picked and (_follows(s, u, HOME) or _follows(s, u, AWAY)) and s.labels[u, 0] == FREE:
            s.group[size, PATH], s.group[size, SIDE] = u, _follows(s, u, AWAY)
            size, away = size + 1, away + s.group[size, SIDE]
    return size, away


@inlined
def _affordable(s: State, size: int) -> float:
    """The chance of going on with this group, which bounds the cost. It is the same in both directions."""
    tokens = 1
    for i in range(size):
        tokens += s.stop[s.group[i, PATH] // s.paths] - s.start[s.group[i, PATH] // s.paths]
    return min((2 + len(s.length) / 100) / size, max(2000, len(s.words) / 25) / tokens)


@inlined
def _shuffle(s: State, size: int) -> None:
    for i in range(2, size):
        j = 1 + below(s, i)
        for column in (PATH, SIDE):
            s.group[i, column], s.group[j, column] = s.group[j, column], s.group[i, column]


@inlined
def _log_tau_prior(s: State, tau: float) -> float:
    """But for its normaliser, which both arrangements have."""
    return (s.tau_a - 1) * math.log(tau) + (s.tau_b - 1) * math.log1p(-tau)


@entry_point
def _weigh_taus(s: State, length: int) -> None:
    """The running sums of q over 32 equal ranges of τ: its posterior for the held tokens on `proposal`, were the
    topics fixed, with a little added to every range."""
    eta = np.float32(s.eta)
    for level in range(length + 1):
        s.node[level] = s.proposal[step_of(s, length, level)]
    for lane in range(LANES):
        tau = (lane + 0.5) / LANES
        weight = tau / (1 - (1 - tau) ** (length + 1))
        for level in range(length + 1):
            s.tau_grid[level, lane] = weight / (s.sizes[s.node[level]] + len(s.counts) * s.eta)
            weight *= 1 - tau
    mantissas, exponents = splat(1), splat(0)
    for i in range(np.uint64(s.held)):
        chances = splat(0)
        for level in range(length + 1):
            chances = chances + load(s.tau_grid, level * LANES) * splat(s.counts[s.held_word[i], s.node[level]] + eta)
        mantissas, exponents = renormalised(mantissas * chances, exponents)
    store(s.products, 0, logarithm(mantissas))
    store(s.products, LANES, exponents)
    largest, whole = -math.inf, 0.0
    for lane in range(LANES):
        words = s.products[lane] + np.float32(s.products[LANES + lane]).view(np.int32) * math.log(2)
        s.running[lane] = words + _log_tau_prior(s, (lane + 0.5) / LANES)
        largest = max(largest, s.running[lane])
    for lane in range(LANES):
        s.running[lane] = whole = whole + math.exp(s.running[lane] - largest) + 0.002


@entry_point
def _try_route(s: State, u: int, side: int, levels: np.ndarray, draw: float) -> tuple[float, float]:
    """Draw a τ and `levels` for the held tokens on this route, or read path u's own. Returns log w, and the τ."""
    length = _divert(s, u, side)
    log_w, tau = log_path(s, s.proposal), s.tau[u]
    if not s.dirichlet:
        _weigh_taus(s, length)
        if draw:
            tau = min((choose(s, s.running, LANES) + uniform(s)) / LANES, 1 - 2.0**-53)
        lane = min(int(tau * LANES), LANES - 1)
        chance = (s.running[lane] - (s.running[lane - 1] if lane else 0)) / s.running[LANES - 1]
        log_w += _log_tau_prior(s, tau) - math.log(chance)
    return log_w + seat(s, s.proposal, length, tau, levels, draw), tau


@inlined
def _log_sum(first: float, second: float) -> float:
    return max(first, second) + math.log1p(math.exp(-abs(first - second)))


@entry_point
def _take_route(s: State, i: int) -> None:
    keep_proposal(s, s.group[i, PATH], _divert(s, s.group[i, PATH], s.group[i, SIDE]))


@inlined
def _urn(side: int, stayed: int, earlier: int) -> float:
    """The chance of this side in a blind fork."""
    return (stayed + 1 if side == HOME else earlier - stayed) / (earlier + 1)


@entry_point
def _draw(s: State, size: int, way: int) -> tuple[float, int]:
    """Lay a new arrangement. Returns the log of its target over its proposal, and how many paths stayed."""
    value, stayed = 0.0, 0
    for i in range(size):
        u, side = s.group[i, PATH], AWAY
        if way == BLIND and i:
            side = HOME if uniform(s) < _urn(HOME, stayed, i) else AWAY
            value -= math.log(_urn(side, stayed, i))
        hold(s, u, ALL)
        log_w, tau = _try_route(s, u, side, s.drawn_level, 1.0)
        if way == INFORMED and i:
            log_home, home_tau = _try_route(s, u, HOME, s.listed, 1.0)
            if uniform(s) < logistic(log_home - log_w):
                side, tau = HOME, home_tau
                for token in range(s.held):
                    s.drawn_level[token] = s.listed[token]
            log_w = _log_sum(log_w, log_home)
        value, stayed, s.group[i, SIDE], s.tau[u] = value + log_w, stayed + (side == HOME), side, tau
        _take_route(s, i)
        keep_drawn_levels(s, u)
        walk_path(s, u)
        put_in(s, u)
    return value, stayed


@entry_point
def _lay(s: State, i: int, arrangement: int) -> None:
    """Count the held path, at the stick positions that it had."""
    for step in range(s.depth + 1):
        s.old_position[step] = s.group[i, POSITIONS + 2 * step + arrangement]
    walk_path(s, s.group[i, PATH])
    put_in(s, s.group[i, PATH])


@entry_point
def _replay(s: State, size: int, way: int) -> float:
    """Lay the old arrangement as if `_draw` had made it, for which the two routes change places."""
    value, stayed = 0.0, 0
    for i in range(size):
        u, side = s.group[i, PATH], s.group[i, SIDE]
        hold(s, u, ALL)
        log_w = _try_route(s, u, side, s.held_level, 0.0)[0]
        if way == INFORMED and i:
            log_w = _log_sum(log_w, _try_route(s, u, 1 - side, s.listed, 1.0)[0])
        if way == BLIND and i:
            log_w -= math.log(_urn(1 - side, stayed, i))
        value, stayed = value + log_w, stayed + (side == AWAY)
        _lay(s, i, OLD)
    return value


@entry_point
def _lift(s: State, size: int, arrangement: int) -> None:
    """Take the group out, and note its stick positions."""
    for i in range(size):
        take_out(s, s.group[i, PATH], ALL)
        leave_path(s, s.group[i, PATH])
        for step in range(s.depth + 1):
            s.group[i, POSITIONS + 2 * step + arrangement] = s.old_position[step]


@entry_point
def _set_aside(s: State, size: int, exchange: bool) -> None:
    """Copy the lifted group's routes, τ and levels aside; or exchange them for those that are there."""
    for i in range(size):
        u, side = s.group[i, PATH], s.group[i, SIDE]
        hold(s, u, ALL)
        for token in range(np.uint64(s.held)):
            place = s.held_token[token]
            s.drawn_level[token], s.group_word[place] = s.group_word[place], s.held_level[token]
        tau = s.tau[u]
        if exchange:
            s.group[i, SIDE], s.tau[u] = s.group[i, OTHER_SIDE], s.other_tau[i]
            _take_route(s, i)
            keep_drawn_levels(s, u)
        s.group[i, OTHER_SIDE], s.other_tau[i] = side, tau


@entry_point
def _attempt(s: State, picked: int) -> None:
    for step in range(s.depth + 2):
        s.routes[HOME, step] = s.routes[AWAY, step] = s.path[picked, step]
    log_ratio = -_propose_route(s, picked, AWAY, 1.0)
    if _follows(s, picked, AWAY):
        return
    size, away = _form_group(s, picked)
    if uniform(s) > _affordable(s, size):
        return
    point, chances = uniform(s), _JOINING if away else _LEAVING
    way = np.int64(point >= chances[0]) + np.int64(point >= chances[0] + chances[1])
    if way != TOGETHER:
        log_ratio += math.log(_LEAVING[way] / _JOINING[way]) * (1 if away else -1)
    _shuffle(s, size)
    _lift(s, size, OLD)
    _set_aside(s, size, np.bool_(False))
    value, stayed = _draw(s, size, TOGETHER if away else way)
    log_ratio += value + _propose_route(s, picked, HOME, 0.0)
    _lift(s, size, NEW)
    _set_aside(s, size, np.bool_(True))
    log_ratio -= _replay(s, size, way if away else TOGETHER)
    failed_fork = way != TOGETHER and not away and not stayed
    if accepts(s, REROUTE, -math.inf if failed_fork else log_ratio):
        _lift(s, size, OLD)
        _set_aside(s, size, np.bool_(True))
        for i in range(size):
            hold(s, s.group[i, PATH], ALL)
            _lay(s, i, NEW)


@entry_point
def reroute(s: State, tries: int) -> None:
    """Metropolis-Hastings: the paths on one route join another, move to an unused one, or divide between the two."""
    for _ in range(tries):
        picked = below(s, len(s.length))
        s.first_step, s.last_step = 1, s.depth
        if not s.skip:  # where edges can jump, a step has no layer of its own
            one, other = 1 + below(s, s.depth), 1 + below(s, s.depth)
            s.first_step, s.last_step = min(one, other), max(one, other)
        needed = s.first_step - 1 if s.last_step == s.depth else s.last_step
        if s.labels[picked, 0] == FREE and s.length[picked] >= needed:
            _attempt(s, picked)
