"""Each candidate's weights and p(words | path), by EM with a vector lane for each."""

import math

import numpy as np

from ppl_topics.compute.simd import LANES, load, logarithm, splat, store
from ppl_topics.compute.structs import inlined, not_inlined
from ppl_topics.inference.kernels.graph_lda.placing.state import FLOOR, Search

_STEPS = 8  # of EM


@inlined
def _source(s: Search, length: int, level: int) -> np.uint64:
    return np.uint64(1 + (length - level if s.from_leaf else level))


@not_inlined
def _maximise(s: Search, lane: np.uint64, last: bool) -> None:
    """Set a lane's weights from its expected tokens: the posterior mean of a Dirichlet, or a Newton step on logit τ.

    The `last` time, the weights stay, and the score gains what turns a likelihood into evidence: for a Dirichlet the
    correction of Cheeseman and Stutz (1996), and for τ that of Laplace.
    """
    c = np.uint64(s.count) + lane
    length, tau, outside = s.length[c], s.tau[c], np.float64(s.expected[0, lane])
    tokens, depths, prior, whole, mean, square, power = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0
    for level in range(length + 1):
        here = s.expected[_source(s, length, level), lane]
        tokens, depths, prior = tokens + here, depths + level * here, prior + s.gamma[np.uint64(level)]
        whole, mean, square, power = whole + power, mean + level * power, square + level**2 * power, power * (1 - tau)
    mean, own = mean / whole, s.kappa / s.paths
    against = s.tau_b + depths - tokens * mean  # the slope of the log posterior in logit τ is a·(1 − τ) − against·τ
    precision = (s.tau_a + max(against, 0.0)) * tau * (1 - tau) + tokens * tau**2 * max(square / whole - mean**2, 0.0)
    if last:
        score = np.float64(s.likelihood[lane])
        if s.paths > 1:
            score += math.lgamma(own + tokens) + math.lgamma(s.kappa - own + outside)
        if s.dirichlet:
            score += math.lgamma(prior) - math.lgamma(prior + tokens)
            for level in range(length + 1):
                score += math.lgamma(s.gamma[level] + s.expected[_source(s, length, level), lane])
                score -= math.lgamma(s.gamma[level])
        else:
            score += s.tau_a * math.log(tau) + s.tau_b * math.log1p(-tau) - math.log(precision) / 2
        share = 0.0
        for source in range(length + 2):
            s.mixture[c, source] = weight = s.weights[source, lane]
            share += weight if source else 0
            if s.expected[source, lane] and (s.dirichlet or not source):
                score -= s.expected[source, lane] * math.log(s.mixture[c, source])
        s.score[c] += score - (0 if s.dirichlet else tokens * math.log(share))
        return
    if not s.dirichlet:
        half = (s.tau_a * (1 - tau) - tau * against) / (2 * precision)
        half = min(max(half, -0.5), 0.5)  # the odds grow by (1 + half)/(1 − half), which is about exp(the step)
        s.tau[c] = tau = min(max(tau * (1 + half) / (1 - half + 2 * half * tau), FLOOR), 1 - FLOOR)
        whole = 0.0
        for _ in range(length + 1):
            whole = 1 + whole * (1 - tau)
    share, power = (own + tokens) / (s.kappa + tokens + outside), 1.0
    s.weights[0, lane], scale = max(1 - share, FLOOR), share / (prior + tokens if s.dirichlet else whole)
    for level in range(length + 1):
        at = _source(s, length, level)
        weight = s.gamma[np.uint64(level)] + s.expected[at, lane] if s.dirichlet else power
        s.weights[at, lane], power = max(scale * weight, FLOOR), power * (1 - tau)


@not_inlined
def _expect(s: Search, last: bool) -> None:
    """Each source's expected tokens, and the `last` time the log likelihood."""
    low, high, likelihood = LANES * (s.paths == 1), LANES * (s.depth + 2), splat(0)
    s.expected[:] = 0
    for i in range(s.size):
        rate, count = splat(0), splat(s.counts[np.uint64(i)])
        for at in range(low, high, LANES):
            rate = rate + load(s.weights, at) * load(s.sources, i * high + at)
        ratio = count / rate
        for at in range(low, high, LANES):
            store(s.expected, at, load(s.expected, at) + ratio * load(s.sources, i * high + at))
        if last:
            likelihood = likelihood + count * logarithm(rate)
    for at in range(low, high, LANES):
        store(s.expected, at, load(s.expected, at) * load(s.weights, at))
    store(s.likelihood, 0, likelihood)


@not_inlined
def fit(s: Search, lanes: int) -> None:
    """Add the log evidence to the new candidates' scores."""
    s.weights[:], s.expected[:] = 0, 0
    store(s.weights, LANES, splat(1))  # for idle lanes
    s.tau[s.count : s.count + lanes] = min(max(s.tau_a / (s.tau_a + s.tau_b), 0.1), 0.9)  # steps are short
    for step in range(s.depth + 1):
        for lane in range(LANES):
            s.nodes[step, lane] = max(s.path[s.count + lane, step], 0) if lane < lanes else 0
    for i in range(s.size):
        topics = s.table[s.words[i]]
        store(s.sources, i * (s.depth + 2) * LANES, splat(s.others[i]))
        for step in range(s.depth + 1):
            row, nodes = s.sources[i * (s.depth + 2) + 1 + step], s.nodes[step]
            for lane in range(np.uint64(LANES)):
                row[lane] = topics[nodes[lane]]
    for step in range(_STEPS + 1):
        if step:
            _expect(s, step == _STEPS)
        for lane in range(np.uint64(lanes)):
            _maximise(s, lane, step == _STEPS)
