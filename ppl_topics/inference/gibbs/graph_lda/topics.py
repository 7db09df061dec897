"""The words that nodes emit: their counts, and how well a node would explain the tokens in hand.

    W_t = Γ(Vη)/Γ(Vη + n_t) · Π_w Γ(η + n_tw)/Γ(η)        φ̂_tw = (η + n_tw)/(Vη + n_t)

A word's counts are taken 32 slots at a time, and the bits of `occupied` tell which of those runs can be passed over.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ppl_topics.compute.simd import LANES, load, splat, store, total
from ppl_topics.inference.gibbs.graph_lda.products import multiply
from ppl_topics.inference.gibbs.graph_lda.state import TABULATED, State
from ppl_topics.inference.gibbs.structs import folded, routine

ALL = np.int64(0)  # levels, for `hold`
HUGE = 1e200  # products of many factors are turned into logarithms only when they pass this
_FEW = 128  # slots, which are quicker taken as they come than tested for counts
_ENOUGH = 100  # tokens to guide a proposal


@folded
def step_of(s: State, length: int, level: int) -> int:
    """How far from the root a level lies. The map is its own inverse."""
    return length - level if s.from_leaf else level


@folded
def add_word(s: State, word: int, node: int) -> None:
    s.counts[word, node] += np.float32(1)
    s.occupied[word, np.uint32(node) >> np.uint32(5)] |= np.uint32(1) << (np.uint32(node) & np.uint32(31))


@folded
def remove_word(s: State, word: int, node: int) -> None:
    """The bit stays, since the word mostly comes back; `tally` clears it."""
    s.counts[word, node] -= np.float32(1)


@folded
def log_rising(s: State, base: float, count: float) -> float:
    """log base·(base + 1)···(base + count − 1); with topics held fixed, count·log base."""
    return math.lgamma(base + count) - math.lgamma(base) if s.learning else count * math.log(base)


@routine
def hold(s: State, u: int, first: int) -> None:
    """Copy the tokens of path u into `held_*`, from level `first` on."""
    document, lowest, held = u // s.paths, u % s.paths * (s.depth + 1), np.uint64(0)
    steps = np.uint32(s.depth + 1 - first)
    for token in range(np.uint64(s.start[document]), np.uint64(s.stop[document])):
        level = np.uint32(s.cells[token] - lowest)
        s.held_token[held], s.held_word[held], s.held_level[held] = token, s.words[token], level
        held += np.uint64(np.uint32(level - first) < steps)
    s.held = int(held)


@folded
def _resize(s: State, u: int, sign: int) -> None:
    for level in range(s.length[u] + 1):
        s.node[level] = s.path[u, step_of(s, s.length[u], level)]
        s.sizes[s.node[level]] += sign * s.level_counts[u, level]


@routine
def take_out(s: State, u: int, first: int) -> None:
    """Hold the tokens of path u, and remove them from its nodes."""
    hold(s, u, first)
    if s.learning:
        _resize(s, u, -1)
        for i in range(np.uint64(s.held)):
            remove_word(s, s.held_word[i], s.node[s.held_level[i]])


@routine
def put_in(s: State, u: int) -> None:
    """Add the tokens in hand to the nodes of path u."""
    if s.learning:
        _resize(s, u, 1)
        for i in range(np.uint64(s.held)):
            add_word(s, s.held_word[i], s.node[s.held_level[i]])


@routine
def count_documents(s: State) -> None:
    """Count the tokens and visits of the paths that are placed."""
    for u in range(s.begin * s.paths, s.end * s.paths):
        if s.length[u] >= 0:
            hold(s, u, ALL)
            s.level_counts[u] = 0
            for i in range(s.held):
                s.level_counts[u, s.held_level[i]] += 1
            put_in(s, u)
            for step in range(s.length[u] + 1):
                s.visits[s.path[u, step]] += int(s.learning)


@routine
def score_nodes(s: State, u: int) -> None:
    """weight[step, t] = log p(the held tokens of that step's level | node t), for t from low[step] up to high[step].

    With x_w of them for word w, and R(y, x) = log Γ(y + x)/Γ(y), that is Σ_w R(η + n_tw, x_w) − R(Vη + n_t, x).
    Σ_w R(η, x_w) is the same for all nodes and is left out, so a node that lacks a word needs no visit.
    """
    length, eta, learning, width = s.length[u], s.eta, s.learning, s.counts.shape[1]
    for step in range(length + 1):
        s.last_word[step] = -1
        s.mantissa[step, : s.high[step] - s.low[step] + LANES] = 1
        s.exponent[step, : s.high[step] - s.low[step] + LANES] = 0
    for i in range(np.uint64(s.held)):
        word, at = s.held_word[i], np.uint64(step_of(s, length, np.int64(s.held_level[i])))
        s.repeats[at] = (s.repeats[at] + learning) * (s.last_word[at] == word)
        s.last_word[at] = word
        inverse, low, high = np.float32(1 / (eta + s.repeats[at])), s.low[at], s.high[at]
        for t in range(low, high, LANES):
            last = np.uint64(min(t + LANES, high) - 1)
            if high - low <= _FEW or s.occupied[word, t >> 5] | s.occupied[word, last >> np.uint64(5)]:
                offset = np.int64(at) * s.mantissa.shape[1] + t - low
                multiply(s.mantissa, s.exponent, offset, s.counts, np.int64(word) * width + t, inverse)
    base_size = len(s.counts) * eta
    for step in range(length + 1):
        tokens = float(s.level_counts[u, step_of(s, length, step)])
        empty = -log_rising(s, base_size, tokens)
        for t in range(s.low[step], s.high[step]):
            s.weight[step, t] = empty
            if s.sizes[t] > 0 and tokens:
                j = t - s.low[step]
                product = math.log(np.float64(s.mantissa[step, j])) + s.exponent[step, j] * math.log(2)
                s.weight[step, t] = product - log_rising(s, base_size + s.sizes[t], tokens)


@routine
def measure_affinity(s: State) -> None:
    """affinity[t] = the mean of n_tw / Σ_t n_tw over evenly spaced held tokens. It does not depend on their levels."""
    width, stride = s.counts.shape[1], 1 + s.held // _ENOUGH
    s.affinity[:] = 0
    for i in range(0, s.held, stride):
        word = s.held_word[i]
        row, everywhere = np.int64(word) * width, splat(0)
        for t in range(0, width, LANES):
            if width <= _FEW or s.occupied[word, t >> 5]:
                everywhere = everywhere + load(s.counts, row + t)
        share = splat(np.float32(stride) / (np.float32(s.held) * max(total(everywhere), np.float32(1))))
        for t in range(0, width, LANES):
            if width <= _FEW or s.occupied[word, t >> 5]:
                store(s.affinity, t, load(s.affinity, t) + share * load(s.counts, row + t))


@routine
def tally(s: State) -> None:
    """Reduce the counts to what `log_words` needs: a histogram, whose entry 0 says how many are in `large`."""
    s.histogram[:] = 0
    large = 0
    for word in range(np.uint64(len(s.counts))):
        for block in range(np.uint64(s.occupied.shape[1])):
            bits = kept = np.int64(s.occupied[word, block])
            while bits:
                lane = trailing_zeros(bits)
                bits &= bits - 1
                count = s.counts[word, np.uint64(np.int64(block) * LANES + lane)]
                kept ^= np.int64(count == 0) << lane
                if count < TABULATED:
                    s.histogram[np.uint32(count)] += 1
                else:
                    s.large[large] = count
                    large += 1
            s.occupied[word, block] = kept
    s.histogram[0] = large


@routine
def log_words(s: State, eta: float) -> float:
    """Σ_t log W_t at this η, after `tally`."""
    value = rising = 0.0
    for count in range(1, TABULATED):
        rising += math.log(eta + count - 1)
        value += s.histogram[count] * rising
    for i in range(s.histogram[0]):
        value += log_rising(s, eta, np.float64(s.large[i]))
    for t in range(len(s.sizes)):
        if s.sizes[t]:
            value -= log_rising(s, len(s.counts) * eta, s.sizes[t])
    return value
