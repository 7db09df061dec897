"""Which node of its path each token comes from, and the moves on that and on its priors.

Level k of a path with λ nodes below the root has prior weight

    g(k) = (1 − τ)^k / Σ_{j≤λ} (1 − τ)^j                    geometric
    g(k) = (γ_k + n_k) / (Σ_{j≤λ} γ_j + n)                  Dirichlet

and among a document's Q paths, one with n tokens has weight κ/Q + n.
"""

import math

import numpy as np

from ppl_topics.inference.gibbs.graph_lda.metropolis import TRIES, accepts, rescaled
from ppl_topics.inference.gibbs.graph_lda.state import ETA, GAMMA, TAU, State
from ppl_topics.inference.gibbs.graph_lda.topics import HUGE, add_word, log_words, remove_word, step_of, tally
from ppl_topics.inference.gibbs.structs import folded, routine
from ppl_topics.inference.gibbs.variates import choose, logistic, normal, uniform


@routine
def set_level_prior(s: State, lowest: int, length: int, tau: float) -> float:
    """prior[lowest + k] = the geometric g(k), or γ_k. Returns their sum."""
    whole, power = 0.0, 1.0
    for level in range(length + 1):
        s.prior[lowest + level] = s.gamma[level] if s.dirichlet else power
        whole += s.prior[lowest + level]
        power *= 1 - tau
    if s.dirichlet:
        return whole
    for level in range(length + 1):
        s.prior[lowest + level] /= whole
    return 1.0


@routine
def open_document(s: State, document: int) -> None:
    """For each cell, its `node` and the numerator of g in `prior`; for each path, g's denominator in `scale` and
    its tokens in `size`."""
    steps = s.depth + 1
    for r in range(s.paths):
        u = document * s.paths + r
        s.scale[r], s.size[r] = set_level_prior(s, r * steps, s.length[u], s.tau[u]), 0
        for level in range(steps):
            cell, tokens = r * steps + level, s.level_counts[u, level]
            if level <= s.length[u]:
                s.node[cell] = s.path[u, step_of(s, s.length[u], level)]
                s.prior[cell] += s.dirichlet * tokens
                s.scale[r] += s.dirichlet * tokens
                s.size[r] += tokens
            else:
                s.node[cell], s.prior[cell] = 0, 0


@folded
def count_cell(s: State, document: int, cell: int, change: int) -> None:
    """Keep `level_counts`, and what `open_document` set, in step with a token that enters or leaves a cell."""
    r = np.uint32(cell) // np.uint32(s.depth + 1) if s.paths > 1 else np.uint32(0)
    s.level_counts[np.uint64(document * s.paths + r), np.uint64(cell - r * (s.depth + 1))] += change
    s.prior[np.uint64(cell)] += s.dirichlet * change
    s.scale[r] += s.dirichlet * change
    s.size[r] += change


@routine
def resample_levels(s: State) -> None:
    """Gibbs: each token takes a path and a level ∝ (κ/Q + n)·g(k)·φ̂, itself left out of every count."""
    eta, base, learning, dirichlet, paths = s.eta, len(s.counts) * s.eta, s.learning, s.dirichlet, s.paths
    steps = s.depth + 1
    for document in range(s.begin, s.end):
        open_document(s, document)
        levels = steps if paths > 1 else s.length[document] + 1
        for token in range(np.uint64(s.start[document]), np.uint64(s.stop[document])):
            word, old = s.words[token], np.uint64(s.cells[token])
            old_node, total, share = s.node[old], 0.0, 1.0
            for r in range(paths):
                lowest = np.uint64(r * steps)
                if paths > 1:
                    here = old - lowest < np.uint64(steps)
                    share = (s.size[r] - here + s.kappa / paths) / (s.scale[r] - here * dirichlet)
                for cell in range(lowest, lowest + np.uint64(levels)):
                    node = s.node[cell]
                    own = learning * (node == old_node)
                    prior = share * (s.prior[cell] - dirichlet * (cell == old))
                    total += prior * (s.counts[word, node] - own + eta) / (s.sizes[node] - own + base)
                    s.running[cell] = total
            new = choose(s, s.running, paths * levels)
            if new != np.int64(old):
                s.cells[token] = new
                count_cell(s, document, np.int64(old), -1)
                count_cell(s, document, new, 1)
                if learning:
                    remove_word(s, word, old_node)
                    add_word(s, word, s.node[new])
                    s.sizes[old_node] -= 1
                    s.sizes[s.node[new]] += 1


@routine
def seat(s: State, path: np.ndarray, length: int, tau: float, levels: np.ndarray, draw: float) -> float:
    """Add the held tokens to `path` one by one, in thought only, each at a level that is drawn ∝ g(k)·φ̂ into
    `levels`, or read from there. Returns log Z, the product of the normalisers: target over proposal."""
    eta, learning, dirichlet, count = s.eta, s.learning, s.dirichlet, np.uint64(length + 1)
    whole = set_level_prior(s, np.int64(0), length, tau)
    for level in range(length + 1):
        s.node[level] = path[step_of(s, length, level)]
        s.size[level] = len(s.counts) * eta + s.sizes[s.node[level]]
        s.scale[level], s.repeats[level] = s.prior[level] / s.size[level], 0
    log_z, product, previous = dirichlet * (math.lgamma(whole) - math.lgamma(whole + s.held)), 1.0, -1
    for i in range(np.uint64(s.held)):
        word, total = s.held_word[i], 0.0
        same, previous = np.float64(word == previous), int(word)
        for k in range(count):
            s.repeats[k] *= same
            total += s.scale[k] * (s.counts[word, s.node[k]] + eta + s.repeats[k])
            s.running[k] = total
        if draw:
            levels[i] = choose(s, s.running, length + 1)
        chosen = levels[i]
        s.repeats[chosen] += learning
        s.size[chosen] += learning
        s.prior[chosen] += dirichlet
        s.scale[chosen] = s.prior[chosen] / s.size[chosen]
        product *= total
        if not 1 / HUGE < product < HUGE:
            log_z, product = log_z + math.log(product), 1.0
    return log_z + math.log(product)


@routine
def keep_drawn_levels(s: State, u: int) -> None:
    s.level_counts[u] = 0
    for i in range(s.held):
        s.held_level[i] = s.drawn_level[i]
        s.cells[s.held_token[i]] = u % s.paths * (s.depth + 1) + s.drawn_level[i]
        s.level_counts[u, s.drawn_level[i]] += 1


@routine
def log_geometric(s: State, u: int, tau: float) -> float:
    """log Π_i g(k_i) of path u at this τ."""
    tokens, depths, normaliser, power = 0, 0, 0.0, 1.0
    for level in range(s.length[u] + 1):
        tokens += s.level_counts[u, level]
        depths += s.level_counts[u, level] * level
        normaliser += power
        power *= 1 - tau
    return depths * math.log1p(-tau) - tokens * math.log(normaliser)


@routine
def log_dirichlet(s: State) -> float:
    """log p(every path's levels | γ)."""
    value = 0.0
    for u in range(len(s.length)):
        tokens, whole = 0, 0.0
        for level in range(s.length[u] + 1):
            tokens += s.level_counts[u, level]
            whole += s.gamma[level]
            value += math.lgamma(s.gamma[level] + s.level_counts[u, level]) - math.lgamma(s.gamma[level])
        value += math.lgamma(whole) - math.lgamma(whole + tokens)
    return value


@routine
def resample_tau(s: State) -> None:
    """Metropolis-Hastings on logit τ, since the truncation of g breaks conjugacy. The Jacobian τ(1 − τ) turns the
    prior's exponents a − 1 and b − 1 into a and b."""
    for u in range(s.begin * s.paths, s.end * s.paths):
        old = s.tau[u]
        new = logistic(math.log(old) - math.log1p(-old) + normal(s) * (0.3 if uniform(s) < 0.5 else 1.5))
        prior = s.tau_a * (math.log(new) - math.log(old)) + s.tau_b * (math.log1p(-new) - math.log1p(-old))
        if accepts(s, TAU, prior + log_geometric(s, u, new) - log_geometric(s, u, old)):
            s.tau[u] = new


@routine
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


@routine
def resample_eta(s: State, mean: float) -> None:
    """Metropolis-Hastings on η, by the ratio of Π_t W_t."""
    tally(s)
    current = log_words(s, s.eta)
    for _ in range(TRIES):
        eta, log_ratio = rescaled(s, s.eta, mean)
        proposed = log_words(s, eta)
        if accepts(s, ETA, log_ratio + proposed - current):
            s.eta, current = eta, proposed


@routine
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
