"""Which node of its path each token comes from, and the moves on that and on its priors.

Level k of a path with λ nodes below the root has prior weight

    g(k) = (1 − τ)^k / Σ_{j≤λ} (1 − τ)^j                    geometric
    g(k) = (γ_k + n_k) / (Σ_{j≤λ} γ_j + n)                  Dirichlet

and among a document's Q paths, one with n tokens has weight κ/Q + n.
"""

import math

import numpy as np

from ppl_topics.compute.simd import crossing, gather, last, matches, prefetch, running, uniforms, where
from ppl_topics.compute.structs import entry_point, inlined
from ppl_topics.compute.variates import logistic, normal, uniform
from ppl_topics.inference.kernels.graph_lda.metropolis import TRIES, accepts, rescaled
from ppl_topics.inference.kernels.graph_lda.state import ETA, GAMMA, TABULATED, TAU, State
from ppl_topics.inference.kernels.graph_lda.topics import HUGE, add_word, log_words, remove_word, step_of, tally

_SHORT = np.float32(1 - 2**-20)  # keeps a threshold below running sums that differ from the total by rounding alone
_AHEAD = np.uint64(8)  # tokens between asking for a word's counts and using them


@entry_point
def _open_path(s: State, r: int, path: np.ndarray, length: int, tau: float) -> None:
    """For each cell of path r, its `node`; its `prior`, which is γ_k or g(k); and their sum in `whole`."""
    lowest, whole, power = r * (s.depth + 1), 0.0, 1.0
    for level in range(length + 1):
        s.node[lowest + level] = path[step_of(s, length, level)]
        s.prior[lowest + level] = s.gamma[level] if s.dirichlet else power
        whole, power = whole + s.prior[lowest + level], power * (1 - tau)
    for cell in range(lowest, lowest + length + 1):
        s.prior[cell] /= 1 if s.dirichlet else whole
        s.whole[cell] = whole if s.dirichlet else 1


@inlined
def _close_cells(s: State) -> None:
    s.node[:], s.prior[:], s.whole[:], s.in_cell[:], s.in_path[:] = 0, 0, 1, 0, 0


@entry_point
def open_document(s: State, document: int) -> None:
    """Open all of a document's paths, with the tokens `in_cell` and `in_path`. Other cells have a `prior` of 0."""
    _close_cells(s)
    for r in range(s.paths):
        u, lowest = document * s.paths + r, r * (s.depth + 1)
        _open_path(s, r, s.path[u], s.length[u], s.tau[u])
        for level in range(s.depth + 1):
            s.in_cell[lowest + level] = s.level_counts[u, level]
            for cell in range(lowest, lowest + s.depth + 1):
                s.in_path[cell] += s.level_counts[u, level]


@inlined
def _resample_short_path(s: State, u: int) -> None:
    """For a document with one path of up to four nodes. Too many tokens change level for a branch to be foreseen, so
    there is none, and each token's weights are ready both with and without the `pending` token before it.
    A word's tokens are neighbours, so its counts can stay in a register, and the tables are changed afterwards."""
    eta, base, learning, dirichlet = s.eta, len(s.counts) * s.eta, s.learning, s.dirichlet
    cells, nodes, sizes = gather(4, s.lane, 0, s.lane), gather(4, s.node, 0, s.lane), gather(4, s.sizes, 0, s.node)
    prior, in_cell = gather(4, s.prior, 0, s.lane), gather(4, s.in_cell, 0, s.lane) * dirichlet
    pending = counts = zeros = cells * 0  # words are compared in lanes, since the compiler would branch on a scalar
    state, previous, row, end = s.random, -1, s.counts.shape[1], np.uint64(len(s.words) - 1)
    first, size = np.uint64(s.start[u]), np.uint64(s.stop[u] - s.start[u])
    for i in range(size):
        word, old = s.words[first + i], s.cells[first + i]
        prefetch(s.counts, np.int64(s.words[min(first + i + _AHEAD, end)]) * row + s.node[1])
        again, previous = matches(zeros, np.int64(word) - previous), int(word)
        own, gained = matches(nodes, np.int32(s.node[old])) * learning, again * learning
        counts = where(again, counts, gather(4, s.counts, np.int64(word) * row, s.node)) - own
        in_cell, sizes = in_cell - matches(cells, np.int32(old)) * dirichlet, sizes - own
        more_counts, more_in_cell, more_sizes = counts + gained, in_cell + dirichlet, sizes + learning
        without = (counts + eta) * (in_cell + prior) / (sizes + base)
        beside = (more_counts + eta) * (more_in_cell + prior) / (more_sizes + base)
        sums, (state, point, _) = running(where(pending, beside, without)), uniforms(state)
        counts, sizes = where(pending, more_counts, counts), where(pending, more_sizes, sizes)
        in_cell = where(pending, more_in_cell, in_cell)
        s.drawn_level[i], pending = crossing(sums, point * _SHORT * last(sums))
    s.random, changed = state, np.uint64(0)
    for i in range(size):
        s.listed[changed] = i
        changed += np.uint64(s.drawn_level[i] != s.cells[first + i])
    tally, deepest = s.level_counts[u], np.uint32(s.length[u])
    for i in s.listed[:changed]:
        word, old, new = s.words[first + i], s.cells[first + i], min(s.drawn_level[i], deepest)
        s.cells[first + i] = new
        tally[old] -= 1
        tally[new] += 1
        if learning:
            remove_word(s, word, s.node[old])
            add_word(s, word, s.node[new])
    for level in range(s.length[u] + 1):
        s.sizes[s.node[level]] += learning * (tally[level] - s.in_cell[level])


@inlined
def _resample_document(s: State, document: int, width: int) -> None:
    eta, base, learning, dirichlet = s.eta, len(s.counts) * s.eta, s.learning, s.dirichlet
    cells, nodes = gather(width, s.lane, 0, s.lane), gather(width, s.node, 0, s.lane)
    which, sizes = gather(width, s.which, 0, s.lane), gather(width, s.sizes, 0, s.node)
    prior, whole = gather(width, s.prior, 0, s.lane), gather(width, s.whole, 0, s.lane)
    in_cell, in_path = gather(width, s.in_cell, 0, s.lane), gather(width, s.in_path, 0, s.lane)
    state, share, first = s.random, s.kappa / s.paths, np.uint64(document * s.paths)
    for token in range(np.uint64(s.start[document]), np.uint64(s.stop[document])):
        word, old = s.words[token], s.cells[token]
        source = s.node[old]
        own, cell_others = matches(nodes, np.int32(source)) * learning, in_cell - matches(cells, np.int32(old))
        topic = gather(width, s.counts, np.int64(word) * s.counts.shape[1], s.node) - own + eta
        weights = topic * ((cell_others * dirichlet + prior) / (sizes - own + base))
        path_others = in_path - matches(which, np.int32(s.which[old]))
        weights = weights * ((path_others + share) / (path_others * dirichlet + whole))
        sums, (state, point, _) = running(weights), uniforms(state)
        new, chosen = crossing(sums, point * _SHORT * last(sums))
        if new != old and s.prior[new] > 0:  # a closed cell can be reached by rounding
            target = s.node[new]
            s.cells[token], in_cell = new, cell_others + chosen
            s.level_counts[first + s.which[old], s.level[old]] -= 1
            s.level_counts[first + s.which[new], s.level[new]] += 1
            in_path = path_others + matches(which, np.int32(s.which[new]))
            if learning:
                sizes = sizes - own + matches(nodes, np.int32(target))
                remove_word(s, word, source)
                add_word(s, word, target)
                s.sizes[source] -= 1
                s.sizes[target] += 1
    s.random = state


@entry_point
def resample_levels(s: State) -> None:
    """Gibbs: each token takes a path and a level ∝ (κ/Q + n)·g(k)·φ̂, itself left out of every count."""
    for document in range(s.begin, s.end):
        open_document(s, document)
        if s.paths == 1 and s.depth < 4:
            _resample_short_path(s, document)
        elif s.paths * (s.depth + 1) <= 16:
            _resample_document(s, document, 16)
        else:
            _resample_document(s, document, 32)


@inlined
def _seat(s: State, levels: np.ndarray, draw: float, width: int) -> float:
    eta, learning, dirichlet, log_z, product, previous = s.eta, s.learning, s.dirichlet, 0.0, 1.0, -1
    cells, prior = gather(width, s.lane, 0, s.lane), gather(width, s.prior, 0, s.lane)
    sizes, repeats = gather(width, s.sizes, 0, s.node) + len(s.counts) * eta, cells * 0
    scale, state, held, row = prior / sizes, s.random, np.uint64(s.held), s.counts.shape[1]
    for i in range(held):
        word = s.held_word[i]
        repeats, previous = repeats * (matches(cells * 0, np.int64(word) - previous) * learning), int(word)
        sums = running(scale * (gather(width, s.counts, np.int64(word) * row, s.node) + eta + repeats))
        if draw:
            state, point, _ = uniforms(state)
            levels[i], chosen = crossing(sums, point * _SHORT * last(sums))
        else:
            chosen = matches(cells, np.int32(levels[i]))
        # The quotient for one more token is ready before the level is known, so the next token need not wait for it.
        scale = scale - chosen * scale + chosen * ((prior + dirichlet) / (sizes + learning))
        repeats, sizes, prior = repeats + chosen, sizes + chosen * learning, prior + chosen * dirichlet
        product *= last(sums)
        if not 1 / HUGE < product < HUGE:
            log_z, product = log_z + math.log(product), 1.0
    s.random = state
    return log_z + math.log(product)


@entry_point
def seat(s: State, path: np.ndarray, length: int, tau: float, levels: np.ndarray, draw: float) -> float:
    """Add the held tokens to `path` one by one, in thought only, each at a level that is drawn ∝ g(k)·φ̂ into
    `levels`, or read from there. Returns log Z, the product of the normalisers: target over proposal."""
    _close_cells(s)
    _open_path(s, np.int64(0), path, length, tau)
    log_z = _seat(s, levels, draw, 4) if length < 4 else _seat(s, levels, draw, 32)
    return log_z + s.dirichlet * (math.lgamma(s.whole[0]) - math.lgamma(s.whole[0] + s.held))


@entry_point
def keep_drawn_levels(s: State, u: int) -> None:
    s.level_counts[u] = 0
    for i in range(s.held):
        s.held_level[i] = level = min(s.drawn_level[i], s.length[u])
        s.cells[s.held_token[i]] = u % s.paths * (s.depth + 1) + level
        s.level_counts[u, level] += 1


@entry_point
def log_geometric(s: State, u: int, tau: float) -> float:
    """log Π_i g(k_i) of path u at this τ."""
    tokens, depths, normaliser, power = 0, 0, 0.0, 1.0
    for level in range(s.length[u] + 1):
        tokens += s.level_counts[u, level]
        depths += s.level_counts[u, level] * level
        normaliser += power
        power *= 1 - tau
    return depths * math.log1p(-tau) - tokens * math.log(normaliser)


@entry_point
def log_dirichlet(s: State) -> float:
    """log p(every path's levels | γ). Small counts, which are most, are looked up."""
    steps, whole, value = s.depth + 1, 0.0, 0.0
    for level in range(steps):
        whole += s.gamma[level]
        for row, base in ((level, s.gamma[level]), (steps + level, whole)):
            s.rising[row, 0], s.rising[row, 1] = base, 0  # the concentration, then log Γ(it + n)/Γ(it) from n = 0
            for count in range(1, min(TABULATED, len(s.length))):
                s.rising[row, 1 + count] = s.rising[row, count] + math.log(base + count - 1)
    for u in range(len(s.length)):
        tokens = 0
        for level in range(s.length[u] + 1):
            tokens += s.level_counts[u, level]
            value += _look_up(s, level, s.level_counts[u, level])
        value -= _look_up(s, steps + s.length[u], tokens)
    return value


@inlined
def _look_up(s: State, row: int, count: int) -> float:
    if count < min(TABULATED, len(s.length)):
        return s.rising[row, 1 + count]
    return math.lgamma(s.rising[row, 0] + count) - math.lgamma(s.rising[row, 0])


@entry_point
def resample_tau(s: State) -> None:
    """Metropolis-Hastings on logit τ, since the truncation of g breaks conjugacy. The Jacobian τ(1 − τ) turns the
    prior's exponents a − 1 and b − 1 into a and b."""
    for u in range(s.begin * s.paths, s.end * s.paths):
        old = s.tau[u]
        new = logistic(math.log(old) - math.log1p(-old) + normal(s) * (0.3 if uniform(s) < 0.5 else 1.5))
        prior = s.tau_a * (math.log(new) - math.log(old)) + s.tau_b * (math.log1p(-new) - math.log1p(-old))
        if accepts(s, TAU, prior + log_geometric(s, u, new) - log_geometric(s, u, old)):
            s.tau[u] = new


@entry_point
def resample_gamma(s: State, mean: float) -> None:
    """Metropolis-Hastings on each γ_k."""
    current = log_dirichlet(s)
    for level in range(s.depth + 1):
        old = s.gamma[level]
        s.gamma[level], log_ratio = rescaled(s, old, mean)
        proposed = log_dirichlet(s)
        if accepts(s, GAMMA, log_ratio + proposed - current):
            current = proposed
        else:
            s.gamma[level] = old


@entry_point
def resample_eta(s: State, mean: float) -> None:
    """Metropolis-Hastings on η, by the ratio of Π_t W_t."""
    tally(s)
    current = log_words(s, s.eta)
    for _ in range(TRIES):
        eta, log_ratio = rescaled(s, s.eta, mean)
        proposed = log_words(s, eta)
        if accepts(s, ETA, log_ratio + proposed - current):
            s.eta, current = eta, proposed


@entry_point
def log_levels(s: State) -> float:
    """log p(every token's path and level, and every τ)."""
    value = log_dirichlet(s) if s.dirichlet else 0.0
    log_beta = math.lgamma(s.tau_a) + math.lgamma(s.tau_b) - math.lgamma(s.tau_a + s.tau_b)
    for u in range(len(s.length)):
        if not s.dirichlet:
            value += log_geometric(s, u, s.tau[u]) - log_beta
            value += (s.tau_a - 1) * math.log(s.tau[u]) + (s.tau_b - 1) * math.log1p(-s.tau[u])
        if s.paths > 1:
            tokens, all_tokens = 0, s.stop[u // s.paths] - s.start[u // s.paths]
            for level in range(s.depth + 1):
                tokens += s.level_counts[u, level]
            value += math.lgamma(s.kappa / s.paths + tokens) - math.lgamma(s.kappa / s.paths)
            value += (math.lgamma(s.kappa) - math.lgamma(s.kappa + all_tokens)) / s.paths
    return value
