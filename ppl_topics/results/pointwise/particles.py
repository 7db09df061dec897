"""A document's probability with Dirichlet weights integrated out, by a particle filter over its tokens' topics.

Given the topics of its first n tokens, of which n_k are in topic k and c are the word w, the next one is w with
probability

    [c + b·Σ_k φ_kw·(α_k + n_k) / Σ_k (α_k + n_k)] / (b + n).

That is a Pólya urn, in which a word repeats itself, and adds to no topic, with weight c. A multinomial has b = ∞.
The product of the particles' mean predictions is an unbiased estimate, in whatever order the tokens come.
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
def _document(
    counts: np.ndarray, columns: np.ndarray, alpha: np.ndarray, inverse_b: float, size: int, random: np.uint64
) -> float:
    topics = len(alpha)
    urns = np.empty((topics + 2, size), np.float32)  # α_k + n_k; then their sum; then Σ_k φ_kw·(α_k + n_k)
    for k in range(topics):
        urns[k] = alpha[k]
    mass, fresh = urns[topics], urns[topics + 1]
    mass[:] = alpha.sum()
    weights, left, column = np.ones(size, np.float32), np.empty(size, np.float32), np.empty(topics, np.float32)
    order, value, n = _surest_first(counts, columns, alpha), 0.0, 0
    for copy in range(int(counts.max())):
        for i in order:
            if copy >= counts[i]:
                continue
            scale = max(columns[i].max(), copy * inverse_b) + _TINY
            repeat = np.float32(copy * inverse_b / scale)
            fresh[:] = _TINY
            for k in range(topics):
                column[k] = share = np.float32(columns[i, k] / scale)
                for p in range(size):
                    fresh[p] += urns[k, p] * share
            mean, squares = np.float32(0), np.float32(0)
            for p in range(size):
                weights[p] *= fresh[p] / mass[p] + repeat
                mean += weights[p]
            mean = max(mean / np.float32(size), np.float32(_TINY))
            for p in range(size):
                weights[p] /= mean
                squares += weights[p] * weights[p]
            value += math.log(scale * mean * (n + 1) / (copy + 1) / (1 + n * inverse_b))
            n += 1
            random, shift = fine_uniform(random)
            random, step = fine_uniform(random)
            if squares > 1.5 * size:
                random, offset = fine_uniform(random)
                _resample(weights, urns, offset)
            # A random lattice: its points are uniform, and independent in pairs.
            first, stride = np.uint32(shift * 2.0**32), np.uint32(step * 2.0**32)
            for p in range(size):
                point = np.int32(np.uint32(first + np.uint32(p) * stride) >> np.uint32(8))
                left[p] = np.float32(point) * np.float32(2.0**-24) * (fresh[p] + repeat * mass[p])
                mass[p] += np.float32(left[p] < fresh[p])
            for k in range(topics):
                share = column[k]
                for p in range(size):
                    rest = left[p] - urns[k, p] * share
                    urns[k, p] += np.float32((left[p] >= 0) & (rest < 0))
                    left[p] = rest
    return value


@kernel
def log_probabilities(
    offsets: np.ndarray, counts: np.ndarray, columns: np.ndarray, alpha: np.ndarray, inverse_b: np.ndarray,
    particles: np.ndarray, seeds: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """(B,) of CSR counts, given their entries' (nnz, K) probabilities in the topics, and each document's α and 1/b."""
    out = np.zeros(len(alpha))
    for d in range(len(out)):
        first, last = offsets[d], offsets[d + 1]
        if last > first:
            out[d] = _document(counts[first:last], columns[first:last], alpha[d], inverse_b[d], particles[d], seeds[d])
    return out
