"""The moves on one document's path."""

import math

import numpy as np

from ppl_topics.compute.structs import entry_point
from ppl_topics.compute.variates import below, beta_variate, choose, uniform
from ppl_topics.inference.kernels.graph_lda.levels import keep_drawn_levels, seat
from ppl_topics.inference.kernels.graph_lda.metropolis import accepts
from ppl_topics.inference.kernels.graph_lda.state import PATH_AND_LEVELS, State
from ppl_topics.inference.kernels.graph_lda.topics import ALL, hold, measure_affinity, put_in, score_nodes, take_out
from ppl_topics.inference.kernels.graph_lda.walks import (
    draw_path,
    keep_proposal,
    leave_path,
    log_path,
    set_ranges,
    sum_paths,
    walk_path,
)
from ppl_topics.models.parts.concepts import EXIT, WHOLE_PATH


@entry_point
def gibbs_path(s: State, u: int) -> None:
    """Gibbs: a path of the same length, with the levels kept, ∝ P̂(path)·Π_k p(level k's tokens | its node)."""
    set_ranges(s, s.length[u])
    score_nodes(s, u)
    if sum_paths(s, u, s.length[u], 1.0) > -math.inf:
        draw_path(s, s.length[u], 1.0)
        keep_proposal(s, u, s.length[u])


@entry_point
def _sum_proposals(s: State, u: int, length: int) -> float:
    """The log normaliser of q(path | length) ∝ P̂(path)^½·Π_t exp(affinity[t])."""
    set_ranges(s, length)
    for step in range(length + 1):
        for t in range(s.low[step], s.high[step]):
            s.weight[step, t] = s.affinity[t]
    return sum_paths(s, u, length, 0.5)


@entry_point
def _log_excess(s: State, path: np.ndarray, length: int, normaliser: float) -> float:
    """log P̂(path) − log q(path | length)."""
    value = 0.5 * log_path(s, path) + normaliser
    for step in range(length + 1):
        value -= s.affinity[path[step]]
    return value


@entry_point
def _set_node_factors(s: State) -> None:
    """Favour the nodes that own the held words; one time in four favour none, or paths through small nodes stick."""
    s.affinity[:] = 0
    if uniform(s) < 0.75:
        measure_affinity(s)
        for t in range(len(s.sizes)):
            s.affinity[t] = 2 * math.log(1 + 50 * s.affinity[t]) if s.affinity[t] else 0


@entry_point
def propose_path_and_levels(s: State, u: int) -> None:
    """Metropolis-Hastings: a path of any length, half the time a τ from its prior, and new levels for all tokens.

    The levels are drawn one by one, so their target over their proposal is the product Z of the normalisers, and

        ratio = Z′·P̂(path′)·q(path) / (Z·P̂(path)·q(path′)).
    """
    _set_node_factors(s)
    old_length, length, tau = s.length[u], below(s, s.depth + 1), s.tau[u]
    normaliser, log_ratio = _sum_proposals(s, u, length), -math.inf
    if normaliser > -math.inf:  # a label can rule a length out
        draw_path(s, length, 0.5)
        if not s.dirichlet and uniform(s) < 0.5:
            tau = beta_variate(s, s.tau_a, s.tau_b)
        log_ratio = _log_excess(s, s.proposal, length, normaliser)
        if length != old_length:
            normaliser = _sum_proposals(s, u, old_length)
        log_ratio -= _log_excess(s, s.path[u], old_length, normaliser)
        log_ratio += seat(s, s.proposal, length, tau, s.drawn_level, 1.0)
        log_ratio -= seat(s, s.path[u], old_length, s.tau[u], s.held_level, 0.0)
    if accepts(s, PATH_AND_LEVELS, log_ratio):
        s.tau[u] = tau
        keep_proposal(s, u, length)
        keep_drawn_levels(s, u)


@entry_point
def resample_paths(s: State, with_levels: bool, alone: bool) -> None:
    """Either move or both on each path that no label fixes. They take a path whose tokens and edges are taken out."""
    for u in range(s.begin * s.paths, s.end * s.paths):
        if s.labels[u, 0] != WHOLE_PATH:
            take_out(s, u, ALL)
            leave_path(s, u)
            if with_levels:
                propose_path_and_levels(s, u)
            if alone and s.length[u]:
                gibbs_path(s, u)
            walk_path(s, u)
            put_in(s, u)


@entry_point
def _propose_label(s: State, u: int) -> int:
    """Set `proposal` to the whole path that a label gives, or else to the root. Returns its length."""
    s.proposal[:] = EXIT
    s.proposal[0] = length = 0
    for i in range(1, s.labels.shape[1]):
        if s.labels[u, 0] == WHOLE_PATH and s.labels[u, i] != EXIT:
            s.proposal[i - 1], length = s.labels[u, i], i - 1
    return length


@entry_point
def enter(s: State) -> None:
    """Place paths that are not yet counted: at the root, unless a label gives the whole path."""
    for u in range(s.begin * s.paths, s.end * s.paths):
        length = _propose_label(s, u)
        hold(s, u, ALL)
        s.tau[u] = s.tau_a / (s.tau_a + s.tau_b)
        keep_proposal(s, u, length)
        seat(s, s.proposal, length, s.tau[u], s.drawn_level, 1.0)
        keep_drawn_levels(s, u)
        walk_path(s, u)
        put_in(s, u)


@entry_point
def draw_from_prior(s: State) -> None:
    """A path and a τ for documents that have no token yet, with topics and transitions held fixed."""
    s.weight[:] = 0
    for u in range(s.begin * s.paths, s.end * s.paths):
        for length in range(s.depth + 1):
            set_ranges(s, length)
            s.size[length] = math.exp(sum_paths(s, u, length, 1.0)) + (s.size[length - 1] if length else 0)
        length = choose(s, s.size, s.depth + 1)
        set_ranges(s, length)
        sum_paths(s, u, length, 1.0)
        draw_path(s, length, 1.0)
        keep_proposal(s, u, length)
        s.tau[u] = beta_variate(s, s.tau_a, s.tau_b)
