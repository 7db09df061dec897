"""The paths that are worth a fit: nodes' gains, and the best paths under them."""

import math

import numpy as np

from ppl_topics.compute.simd import LANES, load, logarithm, splat, store
from ppl_topics.compute.structs import inlined, not_inlined
from ppl_topics.inference.kernels.graph_lda.placing.state import Search
from ppl_topics.models.parts.concepts import EXIT

_TRIAL = 0.3  # the weight of a node in a layer that the best path does not visit


@not_inlined
def measure_gains(s: Search, best: int) -> None:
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


@not_inlined
def viterbi(s: Search) -> None:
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


@inlined
def _key(s: Search, path: np.ndarray) -> int:
    key = 0
    for node in path:
        key = key * 0x2545F4914F6CDD1D + node
    return key


@inlined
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


@not_inlined
def propose(s: Search) -> int:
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
        s.key[c], s.score[c] = _key(s, path), prior
    return LANES


@inlined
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
