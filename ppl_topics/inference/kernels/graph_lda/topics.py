"""The words that nodes emit: their counts, and how well a node would explain the tokens in hand.

    W_t = Γ(Vη)/Γ(Vη + n_t) · Π_w Γ(η + n_tw)/Γ(η)        φ̂_tw = (η + n_tw)/(Vη + n_t)

A word's counts are taken 32 slots at a time, and the bits of `occupied` tell which of those runs can be passed over.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ppl_topics.compute.simd import (
    LANES,
    gather,
    last,
    load,
    logarithm,
    matches,
    prefetch,
    renormalised,
    splat,
    store,
    total,
    where,
)
from ppl_topics.compute.structs import entry_point, inlined
from ppl_topics.inference.kernels.graph_lda.state import NONE, TABULATED, State

ALL = np.int64(0)  # levels, for `hold`
HUGE = 1e200  # products of many factors are turned into logarithms only when they pass this
_FEW = 128  # slots, which are quicker taken as they come than tested for counts
_ENOUGH = 100  # tokens to guide a proposal


@inlined
def step_of(s: State, length: int, level: int) -> int:
    """How far from the root a level lies. The map is its own inverse."""
    return length - level if s.from_leaf else level


@inlined
def add_word(s: State, word: int, node: int) -> None:
    s.counts[word, node] += np.float32(1)
    s.occupied[word, np.uint32(node) >> np.uint32(5)] |= np.uint32(1) << (np.uint32(node) & np.uint32(31))


@inlined
def remove_word(s: State, word: int, node: int) -> None:
    """The bit stays, since the word mostly comes back; `tally` clears it."""
    s.counts[word, node] -= np.float32(1)


@inlined
def log_rising(s: State, base: float, count: float) -> float:
    """log base·(base + 1)···(base + count − 1); with topics held fixed, count·log base.

    Mostly the count x is small beside the middle factor m, and a series about m takes one logarithm. The first term
    that it leaves out is below x⁹/(10⁴·m⁸), and it is used where that is below 10⁻⁹.
    """
    if not s.learning:
        return count * math.log(base)
    middle, square = base + (count - 1) / 2, count * count
    inverse = 1 / (middle * middle)
    if not count or count * (square * inverse) ** 4 > 1e-5:
        return math.lgamma(base + count) - math.lgamma(base)
    sixth = ((3 * square - 18) * square + 31) * (1 / 8064)
    series = 1 / 24 + inverse * ((3 * square - 7) * (1 / 960) + inverse * sixth)
    return count * (math.log(middle) - (square - 1) * inverse * series)


@entry_point
def hold(s: State, u: int, first: int) -> None:
    """Copy the tokens of path u into `held_*`, from level `first` on."""
    document, lowest, held = u // s.paths, u % s.paths * (s.depth + 1), np.uint64(0)
    steps = np.uint32(s.depth + 1 - first)
    for token in range(np.uint64(s.start[document]), np.uint64(s.stop[document])):
        level = np.uint32(s.cells[token] - lowest)
        s.held_token[held], s.held_word[held], s.held_level[held] = token, s.words[token], level
        held += np.uint64(np.uint32(level - first) < steps)
    s.held = int(held)


@inlined
def _resize(s: State, u: int, sign: int) -> None:
    for level in range(s.length[u] + 1):
        s.node[level] = s.path[u, step_of(s, s.length[u], level)]
        s.sizes[s.node[level]] += sign * s.level_counts[u, level]


@entry_point
def take_out(s: State, u: int, first: int) -> None:
    """Hold the tokens of path u, and remove them from its nodes."""
    hold(s, u, first)
    if s.learning:
        _resize(s, u, -1)
        for i in range(np.uint64(s.held)):
            remove_word(s, s.held_word[i], s.node[s.held_level[i]])


@entry_point
def put_in(s: State, u: int) -> None:
    """Add the tokens in hand to the nodes of path u."""
    if s.learning:
        _resize(s, u, 1)
        for i in range(np.uint64(s.held)):
            add_word(s, s.held_word[i], s.node[s.held_level[i]])


@entry_point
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


@inlined
def list_words(s: State, words: np.ndarray, levels: np.ndarray, level: int) -> int:
    """Put the words that are at this level in `listed`. Returns how many they are."""
    count = np.uint64(0)
    for i in range(np.uint64(len(words))):
        s.listed[count] = words[i]
        count += np.uint64(levels[i] == level)
    return np.int64(count).item()


@entry_point
def score_step(s: State, step: int, tokens: int, own: int) -> None:
    """weight[step, t] = log p(the `listed` tokens | node t), for t from low[step] up to high[step]. Node `own` still
    counts these tokens, unless it is NONE.

    With x_w of them for word w, and R(y, x) = log Γ(y + x)/Γ(y), that is Σ_w R(η + n_tw, x_w) − R(Vη + n_t, x).
    Σ_w R(η, x_w) is the same for all nodes and is left out, so a node that lacks a word needs no visit.
    """
    eta, base, width, low, high = s.eta, len(s.counts) * s.eta, s.counts.shape[1], s.low[step], s.high[step]
    previous, learning, product, log_product = -1, s.learning, 1.0, 0.0
    run = zeros = gather(4, s.lane, 0, s.lane) * 0  # in lanes, since the compiler would branch on a scalar
    for i in range(np.uint64(tokens)):
        word = s.listed[i]
        prefetch(s.counts, np.int64(word) * width + low + LANES - 1)
        run, previous = where(matches(zeros, np.int64(word) - previous), run + learning, zeros), int(word)
        s.inverse[i] = inverse = np.float32(1) / last(run + eta)
        if own != NONE:  # its factors run down from n − 1, where the others' run up from n
            product *= (s.counts[word, np.uint64(own)] - last(run + 1) + np.float32(eta)) * inverse
            if not 1 / HUGE < product < HUGE:
                log_product, product = log_product + math.log(product), 1.0
    empty = -log_rising(s, base, float(tokens))
    for first in range(low, high, LANES):
        mantissas, exponents, end = splat(1), splat(0), min(first + LANES, high)
        for i in range(np.uint64(tokens)):
            word = s.listed[i]
            if (
                high - low <= _FEW
                or s.occupied[word, np.uint64(first >> 5)] | s.occupied[word, np.uint64(end - 1 >> 5)]
            ):
                factors = splat(1) + splat(s.inverse[i]) * load(s.counts, np.int64(word) * width + first)
                mantissas, exponents = renormalised(mantissas * factors, exponents)
        store(s.products, 0, logarithm(mantissas))
        store(s.products, LANES, exponents)
        for t in range(first, end):
            s.weight[step, t] = empty
            if t == own:
                s.weight[step, t] = log_product + math.log(product) - log_rising(s, s.sizes[t] - tokens + base, tokens)
            elif s.sizes[t] > 0 and tokens:
                words = s.products[t - first] + np.float32(s.products[LANES + t - first]).view(np.int32) * math.log(2)
                s.weight[step, t] = words - log_rising(s, base + s.sizes[t], tokens)


@entry_point
def score_nodes(s: State, u: int) -> None:
    """Score each step of a path as long as u on the held tokens of its level."""
    for step in range(s.length[u] + 1):
        tokens = list_words(s, s.held_word[: s.held], s.held_level, step_of(s, s.length[u], step))
        score_step(s, step, tokens, np.int64(NONE))


@entry_point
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


@entry_point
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


@entry_point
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
