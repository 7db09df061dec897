"""One document's moves in the gamma belief network.

The topics of all layers are numbered in one row, bottom first: layer t has numbers edges[t] to edges[t + 1].
So one vector holds a document's θ, another its shapes a and a third its counts n, and the matrices above the words
are the blocks `weights[parent, child]`. `base` holds each layer's β·π, and r for the top. Each function returns the
random stream's next state.
"""

import math

import numpy as np

from ppl_topics.compute.simd import LANES, inline, kernel, load, pick, splat, uniforms
from ppl_topics.compute.variates import FLOOR, fine_uniform, gamma
from ppl_topics.inference.kernels.dirichlet import restaurant_tables

_LARGE = 1e-16
PRIOR_FLOOR = 1e-20  # as FLOOR, for the words' layer, which is sampled in float32


@kernel
def fill_shapes(
    layer: int, edges: np.ndarray, weights: np.ndarray, base: np.ndarray, theta: np.ndarray, a: np.ndarray
) -> None:
    """aᵗ = θᵗ⁺¹·Φᵗ⁺¹ + β·πᵗ, or r at the top."""
    own = a[edges[layer] : edges[layer + 1]]
    for child in range(len(own)):
        own[child] = max(base[edges[layer] + child], FLOOR)
    if layer == len(edges) - 2:
        return
    # Most draws of small shape are lost in rounding. The large ones go first, and show which of the rest would be.
    low, high = _LARGE, np.inf
    for _ in range(2):
        for parent in range(edges[layer + 1], edges[layer + 2]):
            if low <= theta[parent] < high:
                row, weight = weights[parent, edges[layer] : edges[layer + 1]], theta[parent]
                for child in range(len(own)):
                    own[child] += weight * row[child]
        if high == np.inf:
            least = high
            for child in range(len(own)):
                least = min(least, own[child])
            low, high = least * 2.0**-54, _LARGE


@kernel
def resample_rates(
    state: np.uint64, edges: np.ndarray, theta: np.ndarray, a: np.ndarray, length: int, prior: np.ndarray, c: np.ndarray
) -> np.uint64:
    """cᵗ ~ Gamma(e₀ + Σaᵗ, f₀ + Σθᵗ). θ¹ is summed out, so its sum is drawn first: Gamma(Σa¹ + length, c¹ + 1)."""
    for layer in range(len(c)):
        shape = a[edges[layer] : edges[layer + 1]].sum()
        if layer:
            mass = theta[edges[layer] : edges[layer + 1]].sum()
        else:
            state, mass = gamma(state, shape + length)
            mass /= c[0] + 1
        state, draw = gamma(state, prior[0] + shape)
        c[layer] = draw / (prior[1] + mass)
    return state


@kernel
def upward(
    state: np.uint64, edges: np.ndarray, weights: np.ndarray, base: np.ndarray, theta: np.ndarray, a: np.ndarray,
    n: np.ndarray, links: np.ndarray, tables: np.ndarray,
) -> np.uint64:  # fmt: skip
    """From the bottom counts, pass CRT(n, a) tables up, each to a parent chosen in proportion to θ·Φ.

    Adds the choices to `links` (parent, child), and the tables that go to the `base` to `tables`.
    """
    n[edges[1] :] = 0
    for layer in range(len(edges) - 1):
        for child in range(edges[layer], edges[layer + 1]):
            if n[child] == 0:
                continue
            state, more = restaurant_tables(state, 1, n[child], a[child])
            if layer == len(edges) - 2:
                tables[child] += 1 + more
                continue
            for _ in range(1 + more):
                state, u = fine_uniform(state)
                parent, left = edges[layer + 1], u * a[child] - base[child]
                if left < 0:
                    tables[child] += 1
                    continue
                while parent < edges[layer + 2] - 1:
                    left -= theta[parent] * weights[parent, child]
                    if left < 0:
                        break
                    parent += 1
                n[parent] += 1
                links[parent, child] += 1
    return state


@kernel
def exposure(c: np.ndarray, layer: int) -> float:
    """q¹ = 1 and qᵗ⁺¹ = log(1 + qᵗ/cᵗ): with the layers below summed out, nᵗ ~ Poisson(qᵗ·θᵗ)."""
    q = 1.0
    for below in range(layer):
        q = math.log1p(q / c[below])
    return q


@kernel
def downward(
    state: np.uint64, edges: np.ndarray, weights: np.ndarray, base: np.ndarray, c: np.ndarray, n: np.ndarray,
    theta: np.ndarray, a: np.ndarray,
) -> np.uint64:  # fmt: skip
    """θᵗ ~ Gamma(aᵗ + nᵗ, cᵗ + qᵗ) from the top down to the second layer, which leaves every aᵗ up to date."""
    for layer in range(len(c) - 1, -1, -1):
        fill_shapes(layer, edges, weights, base, theta, a)
        if layer:
            rate = c[layer] + exposure(c, layer)
            for topic in range(edges[layer], edges[layer + 1]):
                state, draw = gamma(state, a[topic] + n[topic])
                theta[topic] = draw / rate
    return state


@kernel
def upward_all(
    state: np.uint64, edges: np.ndarray, weights: np.ndarray, base: np.ndarray, prior: np.ndarray, bottom: np.ndarray,
    theta: np.ndarray, a: np.ndarray, n: np.ndarray, c: np.ndarray, links: np.ndarray, tables: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Rates and then counts, for a run of documents. An empty `prior` fixes the rates. Returns each Σ qᵗ⁺¹."""
    exposed = np.zeros(c.shape[1])
    for d in range(len(theta)):
        n[d, : edges[1]] = bottom[d, : edges[1]]
        if len(prior):
            state = resample_rates(state, edges, theta[d], a[d], n[d, : edges[1]].sum(), prior, c[d])
        state = upward(state, edges, weights, base, theta[d], a[d], n[d], links, tables)
        q = 1.0
        for layer in range(len(exposed)):
            q = math.log1p(q / c[d, layer])
            exposed[layer] += q
    return exposed


@kernel
def downward_all(
    state: np.uint64, edges: np.ndarray, weights: np.ndarray, base: np.ndarray, theta: np.ndarray, a: np.ndarray,
    n: np.ndarray, c: np.ndarray, priors: np.ndarray,
) -> None:  # fmt: skip
    for d in range(len(theta)):
        state = downward(state, edges, weights, base, c[d], n[d], theta[d], a[d])
        for k in range(edges[1]):
            priors[d, k] = max(a[d, k], PRIOR_FLOOR)


@kernel
def log_counts(bottom: np.ndarray, a: np.ndarray, c: np.ndarray, width: int) -> float:
    """Σ log NegativeBinomial(n¹ | a¹, c¹)·n¹!, over a run of documents."""
    value = 0.0
    for d in range(len(a)):
        length, shape = 0, 0.0
        for k in range(width):
            length, shape = length + bottom[d, k], shape + a[d, k]
            if bottom[d, k]:
                value += math.lgamma(a[d, k] + bottom[d, k]) - math.lgamma(a[d, k])
        value -= shape * math.log1p(1 / c[d, 0]) + length * math.log1p(c[d, 0])
    return value


@inline
def _draw_topic(state: np.uint64, weight: np.ndarray, row: np.ndarray, size: int) -> tuple[np.uint64, int]:
    """k ∝ weight[k]·row[k]: a lane of the vectors first, and then one of the topics that share it."""
    lanes = splat(0)
    for k in range(0, len(row), LANES):
        lanes = lanes + load(weight, k) * load(row, k)
    state, first, second = uniforms(state)
    lane = min(np.int64(pick(lanes, first)).item(), size - 1)
    mass = np.float32(0)
    for k in range(lane, size, LANES):
        mass += weight[k] * row[k]
    left = second * mass
    while lane + LANES < size and left >= weight[lane] * row[lane]:
        left -= weight[lane] * row[lane]
        lane += LANES
    return state, lane


@kernel
def infer(
    offsets: np.ndarray, words: np.ndarray, table: np.ndarray, edges: np.ndarray, weights: np.ndarray,
    base: np.ndarray, prior: np.ndarray, first_rates: np.ndarray, sweeps: int, out: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    """Sample new documents under fixed matrices, and add the normalised a + n of the later sweeps to `out`.
    Each layer's mean Σθ goes to `sums`.

    A document's stream is seeded from its words, so its result depends on nothing else.
    """
    size, layers = edges[-1], len(edges) - 1
    theta, a, n = np.empty(size), np.empty(size), np.empty(size, np.int32)
    links, tables = np.zeros((size, size), np.int32), np.zeros(size, np.int64)
    weight = np.zeros(table.shape[1], np.float32)
    for d in range(len(out)):
        tokens, c, state = words[offsets[d] : offsets[d + 1]], first_rates.copy(), np.uint64(0)
        for word in tokens:
            state = state * np.uint64(0x9E3779B97F4A7C15) + np.uint64(word + 1)
        topics = np.empty(len(tokens), np.int32)
        theta[:], n[:] = 1, 0
        for layer in range(layers):
            fill_shapes(layer, edges, weights, base, theta, a)
        for sweep in range(sweeps):
            for k in range(edges[1]):
                weight[k] = n[k] + max(a[k], PRIOR_FLOOR)
            for i, word in enumerate(tokens):
                if sweep:
                    n[topics[i]] -= 1
                    weight[topics[i]] = n[topics[i]] + max(a[topics[i]], PRIOR_FLOOR)
                state, topics[i] = _draw_topic(state, weight, table[word], edges[1])
                n[topics[i]] += 1
                weight[topics[i]] = n[topics[i]] + a[topics[i]]
            if len(prior):
                state = resample_rates(state, edges, theta, a, len(tokens), prior, c)
            state = upward(state, edges, weights, base, theta, a, n, links, tables)
            state = downward(state, edges, weights, base, c, n, theta, a)
            if 3 * sweep >= sweeps:
                for layer in range(layers):
                    mass = a[edges[layer] : edges[layer + 1]].sum() + n[edges[layer] : edges[layer + 1]].sum()
                    sums[d, layer] += mass / (c[layer] + exposure(c, layer)) / (sweeps - (sweeps + 2) // 3)
                    for k in range(edges[layer], edges[layer + 1]):
                        out[d, k] += (a[k] + n[k]) / mass
