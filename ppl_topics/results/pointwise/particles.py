"""A document's probability with Dirichlet weights integrated out, by a particle filter over its tokens' topics.

Given the topics of its first n tokens, of which n_k are in topic k and c are the word w, the next one is w with
probability

    [c + b·Σ_k φ_kw·(α_k + n_k) / Σ_k (α_k + n_k)] / (b + n).

That is a Pólya urn, in which a word repeats itself, and adds to no topic, with weight c. A multinomial has b = ∞.
The product of the particles' mean predictions is an unbiased estimate, in whatever order the tokens come.

The topics can be integrated out too. If φ_k is Dirichlet with total concentration 1/s_k, and r_k of the word's earlier
copies are in topic k, then φ_kw above becomes (φ_kw + r_k·s_k) / (1 + n_k·s_k). Given topics have s = 0.
"""

import math

import numpy as np

from ppl_topics.compute.simd import kernel
from ppl_topics.compute.variates import fine_uniform

_TINY = 1e-30


@kernel
def _surest_first(counts: np.ndarray, columns: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """The entries, by how well the topic that a word suggests by itself agrees with the one that it has in the whole
    document. The particles then learn the document's topics before they meet the words that could mislead them."""
    weights, agreement = alpha + counts.sum() / len(alpha), np.empty(len(counts))
    for _ in range(10):
        expected = alpha.copy()
        for i in range(len(counts)):
            within, alone, both = _TINY, _TINY, 0.0
            for k in range(len(alpha)):
                within += weights[k] * columns[i, k]
                alone += alpha[k] * columns[i, k]
                both += weights[k] * alpha[k] * columns[i, k] ** 2
            for k in range(len(alpha)):
                expected[k] += counts[i] / within * weights[k] * columns[i, k]
            agreement[i] = both / within / alone
        weights = expected
    return np.argsort(-agreement)


@kernel
def _resample(weights: np.ndarray, urns: np.ndarray, offset: float) -> None:
    """Systematically, for weights of mean 1."""
    size = len(weights)
    parents, parent, running = np.empty(size, np.uint64), 0, np.float64(weights[0])
    for p in range(size):
        while running < p + offset and parent < size - 1:
            parent += 1
            running += weights[parent]
        parents[p] = parent
    spare = np.empty(size, np.float32)
    for k in range(len(urns)):
        for p in range(size):
            spare[p] = urns[k, parents[p]]
        for p in range(size):
            urns[k, p] = spare[p]
    weights[:] = 1


@kernel
def _tokens(counts: np.ndarray, order: np.ndarray, together: bool) -> list[tuple[int, int]]:
    """(entry, how many copies of it came before). Every word comes once before any repeats, unless its copies must be
    `together`."""
    if together:
        return [(i, copy) for i in order for copy in range(int(counts[i]))]
    return [(i, copy) for copy in range(int(counts.max())) for i in order if copy < counts[i]]


@kernel
def _document(
    counts: np.ndarray, columns: np.ndarray, alpha: np.ndarray, inverse_b: float, slack: np.ndarray, size: int,
    random: np.uint64,
) -> float:  # fmt: skip
    topics = len(alpha)
    state = np.zeros((3 * topics + 2, size), np.float32)
    # n_k, r_k and φ_kw·(α_k + n_k)
    taken, copies, terms = state[:topics], state[topics : 2 * topics], state[2 * topics : -2]
    mass, fresh = state[-2], state[-1]  # Σ_k (α_k + n_k), and the sum of the terms
    mass[:] = alpha.sum()
    weights, left, value, one = np.ones(size, np.float32), np.empty(size, np.float32), 0.0, np.float32(1)
    for n, (i, copy) in enumerate(_tokens(counts, _surest_first(counts, columns, alpha), slack.any())):
        scale = max(columns[i].max(), copy * max(inverse_b, slack.max())) + _TINY
        repeat = np.float32(copy * inverse_b / scale)
        fresh[:] = _TINY
        if not copy:
            copies[:] = 0
        for k in range(topics):
            share, gain = np.float32(columns[i, k] / scale), np.float32(slack[k] / scale)
            prior, loss = np.float32(alpha[k]), np.float32(slack[k])
            for p in range(size):
                term = (prior + taken[k, p]) * (share + copies[k, p] * gain) / (one + taken[k, p] * loss)
                terms[k, p] = term
                fresh[p] += term
        mean, squares = np.float32(0), np.float32(0)
        for p in range(size):
            weights[p] *= fresh[p] / mass[p] + repeat
            mean += weights[p]
        mean = max(mean / np.float32(size), np.float32(_TINY))
        for p in range(size):
            weights[p] /= mean
            squares += weights[p] * weights[p]
        value += math.log(scale * mean * (n + 1) / (copy + 1) / (1 + n * inverse_b))
        random, shift = fine_uniform(random)
        random, step = fine_uniform(random)
        if squares > 1.5 * size:
            random, offset = fine_uniform(random)
            _resample(weights, state, offset)
        # A random lattice: its points are uniform, and independent in pairs.
        first, stride = np.uint32(shift * 2.0**32), np.uint32(step * 2.0**32)
        for p in range(size):
            point = np.int32(np.uint32(first + np.uint32(p) * stride) >> np.uint32(8))
            left[p] = np.float32(point) * np.float32(2.0**-24) * (fresh[p] + repeat * mass[p])
            mass[p] += np.float32(left[p] < fresh[p])
        for k in range(topics):
            for p in range(size):
                rest = left[p] - terms[k, p]
                hit = np.float32((left[p] >= 0) & (rest < 0))
                taken[k, p] += hit
                copies[k, p] += hit
                left[p] = rest
    return value


@kernel
def log_probabilities(
    offsets: np.ndarray, counts: np.ndarray, columns: np.ndarray, alpha: np.ndarray, inverse_b: np.ndarray,
    slack: np.ndarray, particles: np.ndarray, seeds: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """(B,) of CSR counts, given their entries' (nnz, K) probabilities, and each document's α, 1/b and s."""
    out = np.zeros(len(alpha))
    for d in range(len(out)):
        first, last = offsets[d], offsets[d + 1]
        if last > first:
            entries = counts[first:last], columns[first:last]
            out[d] = _document(entries[0], entries[1], alpha[d], inverse_b[d], slack[d], particles[d], seeds[d])
    return out
