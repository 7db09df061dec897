"""A search for the paths that explain a new document, with topics and transitions held fixed.

Levels are summed out, so a long document is no harder than a short one. Each round has three steps.

1. Every node gets a gain: the log likelihood that it adds to the best path so far, in the place of that path's node in
   its layer. That is near the truth for a path that differs in one node, and a guess for the others.
2. Viterbi's recursion gives the best path through each node, and the best that ends there, under the gains and the
   transitions. The 32 best that are new become the candidates.
3. EM fits each candidate's weights, a vector lane for each, and gives its evidence p(words | path).

Rounds go on while they find a better path. The result is the mean over all candidates ∝ P̂(path)·evidence. A document
with several paths finds each in turn, with the mixture of the `others` as one more source of words.
"""

import math
from typing import Annotated

import numpy as np

from ppl_topics.compute.simd import LANES, load, splat, store
from ppl_topics.inference.gibbs.graph_lda.products import logarithm
from ppl_topics.inference.gibbs.structs import Floats, FloatTable, Ints, IntTable, Struct, folded, routine
from ppl_topics.models.parts.concepts import EXIT

ROUNDS = 4  # at most
_STEPS = 8  # of EM
_TURNS = 2  # of each path, if there are several
_TRIAL = 0.3  # the weight of a node in a layer that the best path does not visit
_MOST_TOKENS = 20_000  # are enough to place a document, and float32 sums of more would be too coarse
_FLOOR = 1e-12  # of a weight

_Singles = Annotated[np.ndarray, "float32", 1]
_SingleTable = Annotated[np.ndarray, "float32", 2]


class Search(Struct):
    """T nodes in the order of their layers. A mixture's source 0 is `others`, and 1 + i is step i of the path."""

    table: _SingleTable  # (V, T padded) φ̂, each word's row scaled
    depth: int
    first: Ints  # (L + 2,) each layer's first node
    layer: Ints
    skip: bool
    offsets: Ints  # the listed edges, by source and then by target
    targets: Ints
    log_edge: Floats
    log_unlisted: Floats  # (T,) of any other edge to the next layer, or with `skip` to a deeper one
    log_exit: Floats
    paths: int
    kappa: float
    from_leaf: bool
    dirichlet: bool
    gamma: Floats
    tau_a: float
    tau_b: float

    # The document in hand, by distinct word
    size: int
    tokens: float
    words: Ints
    counts: _Singles
    others: _Singles
    ratio: _Singles
    sources: _SingleTable  # (words·(L + 2), 32)
    # by path
    shares: Floats
    means: FloatTable  # (Q, T)
    # by node
    gain: _Singles
    arriving: Floats  # the best score of a path from the root, with this node's gain
    leaving: Floats  # and of one from here to an exit, without it
    before: Ints
    after: Ints
    # by lane
    queue: IntTable  # (33, L + 2) paths, in the rows that `order` gives
    order: Ints
    promise: Floats
    nodes: Annotated[np.ndarray, "uint32", 2]  # (L + 1, 32)
    weights: _SingleTable  # (L + 2, 32)
    expected: _SingleTable  # tokens, likewise
    likelihood: _Singles
    # by candidate. The first is the root alone, which only starts the search.
    count: int
    path: IntTable
    key: Ints
    length: Ints
    tau: Floats
    score: Floats
    mixture: FloatTable  # (·, L + 2)


@folded
def _measure_gains(s: Search, best: int) -> None:
    """gain[t] = Σ_w x_w·log(1 − a + a·φ̂_tw/m_w), where m is the mixture without t's layer, and a that one's weight."""
    for layer in range(1, s.depth + 1):
        own, rest = _TRIAL, s.mixture[best, 0]
        for i in range(np.uint64(s.size)):
            s.ratio[i] = s.others[i] * np.float32(rest)
        for step in range(s.length[best] + 1):
            node, weight = np.uint64(s.path[best, step]), np.float32(s.mixture[best, 1 + step])
            if s.layer[node] == layer:
                own = min(max(s.mixture[best, 1 + step], 0.02), 0.98)
                continue
            rest += weight
            for i in range(np.uint64(s.size)):
                s.ratio[i] += weight * s.table[np.uint64(s.words[i]), node]
        for i in range(np.uint64(s.size)):
            s.ratio[i] = np.float32(rest * own / (1 - own)) / s.ratio[i]
        for t in range(s.first[layer], s.first[layer + 1], LANES):  # the next layer overwrites what runs into it
            gain = splat(s.tokens * math.log1p(-own))
            for i in range(np.uint64(s.size)):
                topics = load(s.table, s.words[i] * s.table.shape[1] + t)
                gain = gain + splat(s.counts[i]) * logarithm(splat(1) + splat(s.ratio[i]) * topics)
            store(s.gain, t, gain)


@folded
def _viterbi(s: Search) -> None:
    s.arriving[:] = -math.inf
    s.arriving[0], s.before[0], top, source = 0, EXIT, -math.inf, 0
    for layer in range(s.depth + 1):
        unlisted, parent, top = top, source, top if s.skip else -math.inf
        for t in range(np.uint64(s.first[layer]), np.uint64(s.first[layer + 1])):
            if unlisted > s.arriving[t]:
                s.arriving[t], s.before[t] = unlisted, parent
            s.arriving[t] = value = s.arriving[t] + s.gain[t]
            if value + s.log_unlisted[t] > top:
                top, source = value + s.log_unlisted[t], np.int64(t).item()
            for edge in range(np.uint64(s.offsets[t]), np.uint64(s.offsets[np.int64(t) + 1])):
                child = np.uint64(s.targets[edge])
                if value + s.log_edge[edge] > s.arriving[child]:
                    s.arriving[child], s.before[child] = value + s.log_edge[edge], t
    top = -math.inf
    for layer in range(s.depth, -1, -1):
        unlisted, onward, top = top, source, top if s.skip else -math.inf
        for t in range(np.uint64(s.first[layer]), np.uint64(s.first[layer + 1])):
            value, after = s.log_exit[t], EXIT
            if s.log_unlisted[t] + unlisted > value:
                value, after = s.log_unlisted[t] + unlisted, onward
            for edge in range(np.uint64(s.offsets[t]), np.uint64(s.offsets[np.int64(t) + 1])):
                child = np.uint64(s.targets[edge])
                if s.log_edge[edge] + s.gain[child] + s.leaving[child] > value:
                    value, after = s.log_edge[edge] + s.gain[child] + s.leaving[child], np.int64(child).item()
            s.leaving[t], s.after[t] = value, after
            if value + s.gain[t] > top:
                top, source = value + s.gain[t], np.int64(t).item()


@folded
def _key(s: Search, path: np.ndarray) -> int:
    key = 0
    for node in path:
        key = key * 0x2545F4914F6CDD1D + node
    return key


@folded
def _offer(s: Search, t: int, after: int, promise: float) -> None:
    """Queue the best path to t that goes on by `after`, unless it has been a candidate."""
    row, steps, node = s.order[LANES], 0, t
    path = s.queue[row]
    while node != EXIT:
        node, steps = s.before[node], steps + 1
    for step in range(steps - 1, -1, -1):
        path[step], t = t, s.before[t]
    for step in range(steps, len(path)):
        path[step], after = after, EXIT if after == EXIT else s.after[after]
    key, known, place = _key(s, path), False, LANES
    for c in range(np.uint64(1), np.uint64(s.count)):
        known |= s.key[c] == key
    if not known:
        while place > 0 and s.promise[place - 1] < promise:
            s.promise[place], s.order[place], place = s.promise[place - 1], s.order[place - 1], place - 1
        s.promise[place], s.order[place] = promise, row


@folded
def _propose(s: Search) -> int:
    """Put up to 32 new candidates after the `count` that there are, with their log priors. Returns how many."""
    s.promise[:] = -math.inf
    for t in range(len(s.layer)):
        for onward in range(2):
            after, promise = s.after[t] if onward else EXIT, s.arriving[t] + (s.leaving[t] if onward else s.log_exit[t])
            # The best path through t may also be the best that ends there, or the best through the next node.
            if promise > s.promise[LANES - 1] and not (onward and (after == EXIT or s.before[after] == t)):
                _offer(s, t, after, promise)
    for lane in range(LANES):
        if s.promise[lane] == -math.inf:
            return lane
        c, path, prior = s.count + lane, s.queue[s.order[lane]], 0.0
        for step in range(len(path)):
            s.path[c, step] = node = path[step]
            if node != EXIT:
                s.length[c], prior = step, prior + _log_transition(s, node, path[step + 1])
        s.key[c], s.score[c], s.tau[c] = _key(s, path), prior, s.tau_a / (s.tau_a + s.tau_b)
    return LANES


@folded
def _log_transition(s: Search, t: int, target: int) -> float:
    if target == EXIT:
        return s.log_exit[t]
    low, high = s.offsets[t], s.offsets[t + 1]
    while low < high:
        middle = (low + high) >> 1
        if s.targets[middle] == target:
            return s.log_edge[middle]
        low, high = (middle + 1, high) if s.targets[middle] < target else (low, middle)
    return s.log_unlisted[t]


@folded
def _source(s: Search, length: int, level: int) -> np.uint64:
    return np.uint64(1 + (length - level if s.from_leaf else level))


@folded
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
    precision = (s.tau_a + s.tau_b) * tau * (1 - tau) + tokens * tau**2 * max(square / whole - mean**2, 0.0)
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
        half = (s.tau_a * (1 - tau) - tau * (s.tau_b + depths - tokens * mean)) / (2 * precision)
        half = min(max(half, -0.5), 0.5)  # the odds grow by (1 + half)/(1 − half), which is about exp(the step)
        s.tau[c] = tau = min(max(tau * (1 + half) / (1 - half + 2 * half * tau), _FLOOR), 1 - _FLOOR)
        whole = 0.0
        for _ in range(length + 1):
            whole = 1 + whole * (1 - tau)
    share, power = (own + tokens) / (s.kappa + tokens + outside), 1.0
    s.weights[0, lane], scale = max(1 - share, _FLOOR), share / (prior + tokens if s.dirichlet else whole)
    for level in range(length + 1):
        at = _source(s, length, level)
        weight = s.gamma[np.uint64(level)] + s.expected[at, lane] if s.dirichlet else power
        s.weights[at, lane], power = max(scale * weight, _FLOOR), power * (1 - tau)


@folded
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


@routine
def _fit(s: Search, lanes: int) -> None:
    """Add the log evidence to the new candidates' scores."""
    s.weights[:], s.expected[:] = 0, 0
    store(s.weights, LANES, splat(1))  # for idle lanes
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


@routine
def _find(s: Search) -> int:
    """Returns the best candidate."""
    s.count, best, s.score[0] = 1, np.int64(0).item(), -math.inf
    s.mixture[0, 0], s.mixture[0, 1] = 1 - 1 / s.paths, 1 / s.paths
    for _ in range(ROUNDS):
        _measure_gains(s, best)
        _viterbi(s)
        lanes = _propose(s)
        _fit(s, lanes)
        earlier, s.count = best, s.count + lanes
        for c in range(s.count - lanes, s.count):
            best = c if s.score[c] > s.score[best] else best
        if best == earlier:
            break
    return best


@folded
def _mix_others(s: Search, r: int) -> float:
    """Set `others` to the mixture of all paths but r. Returns their share."""
    rest = 0.0
    for other in range(s.paths):
        rest += s.shares[other] * (other != r)
    s.others[: s.size] = 0
    for t in range(len(s.layer) if s.paths > 1 else 0):
        weight = 0.0
        for other in range(s.paths):
            weight += s.shares[other] * (other != r) * s.means[other, t]
        for i in range(s.size if weight > _FLOOR * rest else 0):
            s.others[i] += weight / rest * s.table[s.words[i], t]
    return rest


@folded
def _average(s: Search, best: int, r: int) -> float:
    """Set path r's `means` to its posterior mean proportions. Returns its share of the document."""
    s.means[r] = 0
    total = share = 0.0
    for c in range(s.count):
        if c == best or s.score[c] > s.score[best] - 20:
            total += (chance := math.exp(s.score[c] - s.score[best]) if c != best else 1.0)
            for step in range(s.length[c] + 1):
                s.means[r, s.path[c, step]] += chance * s.mixture[c, 1 + step]
                share += chance * s.mixture[c, 1 + step]
    for t in range(len(s.layer)):
        s.means[r, t] /= share
    return min(share / total, 1 - _FLOOR)


@routine
def place(
    s: Search, offsets: np.ndarray, words: np.ndarray, counts: np.ndarray, columns: np.ndarray, proportions: np.ndarray,
    paths: np.ndarray, taus: np.ndarray,
) -> None:  # fmt: skip
    """For documents in CSR arrays: `proportions` (D, T), with node t's in `columns[t]`, and the likeliest `paths`
    (D, Q, L + 2) and their `taus` (D, Q)."""
    for document in range(len(proportions)):
        s.size, tokens = offsets[document + 1] - offsets[document], 0.0
        for entry in range(offsets[document], offsets[document + 1]):
            tokens += counts[entry]
        s.tokens = min(tokens, _MOST_TOKENS)
        for i in range(s.size):
            entry = offsets[document] + i
            s.words[i], s.counts[i] = words[entry], counts[entry] * (s.tokens / max(tokens, 1.0))
        s.means[:], s.shares[:] = 0, 1 / s.paths
        s.means[:, 0] = 1
        for turn in range(1 if s.paths == 1 else _TURNS * s.paths):
            r = turn % s.paths
            rest = _mix_others(s, r)
            best = _find(s)
            share = _average(s, best, r)
            for other in range(s.paths):
                s.shares[other] = share if other == r else s.shares[other] * (1 - share) / rest
            for step in range(s.depth + 2):
                paths[document, r, step] = EXIT if s.path[best, step] == EXIT else columns[s.path[best, step]]
            taus[document, r] = s.tau[best]
        for r in range(s.paths):
            for t in range(len(s.layer)):
                proportions[document, columns[t]] += s.shares[r] * s.means[r, t]
