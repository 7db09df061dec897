"""One document's moves in the gamma belief network, which is given as `spans`, `weights` and `base` (see `network`).

A move returns the random stream's next state. The order in which the moves use that stream is fixed: a saved fit must
give a new document the proportions that it always has.
"""

import math

import numpy as np

from ppl_topics.compute.simd import LANES, crossing, inline, kernel, load, pick, running, splat, store, total, uniforms
from ppl_topics.compute.variates import LEAST, fine_uniform, gamma, gammas
from ppl_topics.inference.kernels.dirichlet import restaurant_tables
from ppl_topics.inference.kernels.pgbn.network import LEAST_SHAPE


@kernel
def _exceeding(values: np.ndarray, first: int, last: int, bound: float, places: np.ndarray) -> np.int64:
    """Lists those from `first` to `last` that exceed the bound. They are few, and a branch would be mispredicted."""
    count = np.uint64(0)
    for place in range(np.uint64(first), np.uint64(last)):
        places[count] = place
        count += np.uint64(values[place] > bound)
    return np.int64(count)


@kernel
def _sum(values: np.ndarray, first: int, last: int) -> float:
    sums = splat(0)
    for k in range(first, last, LANES):
        sums = sums + load(values, k)
    return np.float64(total(sums))


@kernel
def _copy(source: np.ndarray, first: int, target: np.ndarray, at: int, count: int) -> None:
    """numba's assignment of slices is not vectorised."""
    for i in range(np.uint64(count)):
        target[np.uint64(at) + i] = source[np.uint64(first) + i]


@kernel
def fill_shapes(
    layer: int, spans: np.ndarray, weights: np.ndarray, base: np.ndarray, theta: np.ndarray, a: np.ndarray,
    places: np.ndarray,
) -> None:  # fmt: skip
    """aᵗ = θᵗ⁺¹·Φᵗ⁺¹ + β·πᵗ, or r at the top. Most θ are at their floor, and add nothing."""
    count = _exceeding(theta, spans[layer + 1, 0], spans[layer + 1, 1], LEAST, places)
    for k in range(spans[layer, 0], spans[layer, 1], LANES):
        shapes = load(base, k)
        for i in range(np.uint64(count)):
            shapes = shapes + load(weights, np.int64(places[i]) * len(a) + k) * theta[places[i]]
        store(a, k, shapes)


@kernel
def resample_rates(
    state: np.uint64, spans: np.ndarray, theta: np.ndarray, a: np.ndarray, length: float, prior: np.ndarray,
    c: np.ndarray,
) -> np.uint64:  # fmt: skip
    """cᵗ ~ Gamma(e₀ + Σaᵗ, f₀ + Σθᵗ). θ¹ is summed out, so its sum is drawn first: Gamma(Σa¹ + length, c¹ + 1)."""
    for layer in range(len(c)):
        shape = _sum(a, spans[layer, 0], spans[layer, 1])
        if layer:
            mass = _sum(theta, spans[layer, 0], spans[layer, 1])
        else:
            state, mass = gamma(state, shape + length)
            mass /= c[0] + 1
        state, draw = gamma(state, prior[0] + shape)
        c[layer] = draw / (prior[1] + mass)
    return state


@kernel
def upward(
    state: np.uint64, spans: np.ndarray, weights: np.ndarray, base: np.ndarray, theta: np.ndarray, a: np.ndarray,
    n: np.ndarray, links: np.ndarray, tables: np.ndarray, places: np.ndarray,
) -> np.uint64:  # fmt: skip
    """From the bottom counts, pass CRT(n, a) tables up, each to a parent chosen in proportion to θ·Φ.

    Adds the choices to `links` (parent, child), and the tables that go to the `base` to `tables`.
    """
    for k in range(np.uint64(spans[1, 0]), np.uint64(len(n))):
        n[k] = 0
    for layer in range(len(spans) - 1):
        first, last = spans[layer + 1, 0], spans[layer + 1, 1]
        for i in range(np.uint64(_exceeding(n, spans[layer, 0], spans[layer, 1], 0, places))):
            child = places[i]
            state, more = restaurant_tables(state, 1, n[child], a[child])
            if first == last:
                tables[child] += 1 + more
                continue
            row, own = np.int64(child) * len(a), base[child] * (base[child] > LEAST_SHAPE)
            for _ in range(1 + more):
                state, u = fine_uniform(state)
                k, left = first, u * a[child] - own
                if left < 0:
                    tables[child] += 1
                    continue
                parts = load(theta, k) * load(weights, row + k)
                while k + LANES < last and left >= total(parts):
                    k, left = k + LANES, left - total(parts)
                    parts = load(theta, k) * load(weights, row + k)
                parent = np.uint64(min(k + np.int64(crossing(running(parts), left)[0]), last - 1))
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
    state: np.uint64, spans: np.ndarray, weights: np.ndarray, base: np.ndarray, c: np.ndarray, n: np.ndarray,
    theta: np.ndarray, a: np.ndarray, places: np.ndarray,
) -> np.uint64:  # fmt: skip
    """θᵗ ~ Gamma(aᵗ + nᵗ, cᵗ + qᵗ) from the top down to the second layer, which leaves every aᵗ up to date."""
    for layer in range(len(c) - 1, -1, -1):
        fill_shapes(layer, spans, weights, base, theta, a, places)
        if layer:
            state = gammas(state, spans[layer, 0], spans[layer, 1], a, n, c[layer] + exposure(c, layer), theta)
    return state


@kernel
def _rows(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A document's θ, a and n, and room for a list of places."""
    return np.zeros(size, np.float32), np.zeros(size, np.float32), np.zeros(size, np.int32), np.zeros(size, np.uint32)


@kernel
def upward_all(
    state: np.uint64, spans: np.ndarray, weights: np.ndarray, base: np.ndarray, prior: np.ndarray, bottom: np.ndarray,
    priors: np.ndarray, thetas: np.ndarray, shapes: np.ndarray, counts: np.ndarray, c: np.ndarray, links: np.ndarray,
    tables: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Rates and then counts, for a run of documents. `bottom` and `priors` have their n¹ and a¹, and the next three
    arrays their upper layers. An empty `prior` fixes the rates. Returns each Σ qᵗ⁺¹."""
    exposed, width, upper = np.zeros(c.shape[1]), priors.shape[1], thetas.shape[1]
    theta, a, n, places = _rows(len(base))
    for d in range(len(c)):
        _copy(bottom[d], 0, n, 0, width)
        _copy(priors[d], 0, a, 0, width)
        _copy(shapes[d], 0, a, width, upper)
        _copy(thetas[d], 0, theta, width, upper)
        if len(prior):
            state = resample_rates(state, spans, theta, a, _sum(n, 0, width), prior, c[d])
        state = upward(state, spans, weights, base, theta, a, n, links, tables, places)
        _copy(n, width, counts[d], 0, upper)
        q = 1.0
        for layer in range(len(exposed)):
            q = math.log1p(q / c[d, layer])
            exposed[layer] += q
    return exposed


@kernel
def downward_all(
    state: np.uint64, spans: np.ndarray, weights: np.ndarray, base: np.ndarray, priors: np.ndarray, thetas: np.ndarray,
    shapes: np.ndarray, counts: np.ndarray, c: np.ndarray,
) -> None:  # fmt: skip
    width, upper = priors.shape[1], thetas.shape[1]
    theta, a, n, places = _rows(len(base))
    for d in range(len(c)):
        _copy(counts[d], 0, n, width, upper)
        state = downward(state, spans, weights, base, c[d], n, theta, a, places)
        _copy(a, 0, priors[d], 0, width)
        _copy(a, width, shapes[d], 0, upper)
        _copy(theta, width, thetas[d], 0, upper)


@kernel
def bottom_weights(state: np.uint64, bottom: np.ndarray, priors: np.ndarray, c: np.ndarray, width: int) -> np.ndarray:
    """(D, K) θ¹ ~ Gamma(a¹ + n¹, c¹ + 1)."""
    theta = np.zeros(priors.shape, np.float32)
    for d in range(len(c)):
        state = gammas(state, 0, width, priors[d], bottom[d], c[d, 0] + 1, theta[d])
    return theta[:, :width]


@inline
def _draw_topic(
    state: np.uint64, weight: np.ndarray, table: np.ndarray, word: int, size: int
) -> tuple[np.uint64, np.int64]:
    """k ∝ weight[k]·table[word, k]: a lane of the vectors first, and then one of the topics that share it."""
    lanes, row = splat(0), np.int64(word) * table.shape[1]
    for k in range(0, table.shape[1], LANES):
        lanes = lanes + load(weight, k) * load(table, row + k)
    state, first, second = uniforms(state)
    lane = np.uint64(min(np.int64(pick(lanes, first)), np.int64(size - 1)))
    mass, passed, stride = np.float32(0), 0, np.uint64(LANES)
    for k in range(lane, np.uint64(size), stride):
        mass += weight[k] * table[word, k]
    left = second * mass
    for k in range(lane + stride, np.uint64(size), stride):
        left -= weight[k - stride] * table[word, k - stride]
        passed += left >= 0
    return state, np.int64(lane) + LANES * passed


@kernel
def infer(
    offsets: np.ndarray, words: np.ndarray, table: np.ndarray, spans: np.ndarray, weights: np.ndarray,
    base: np.ndarray, prior: np.ndarray, first_rates: np.ndarray, sweeps: int, out: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    """Sample new documents under fixed matrices, and add the normalised a + n of the later sweeps to `out`.
    Each layer's mean Σθ goes to `sums`.

    A document's stream is seeded from its words, so its result depends on nothing else.
    """
    size, layers = len(base), len(spans) - 1
    theta, a, n, places = _rows(size)
    links, tables = np.zeros((size, size), np.int32), np.zeros(size, np.int64)
    weight = np.zeros(table.shape[1], np.float32)
    for d in range(len(out)):
        tokens, c, state = words[offsets[d] : offsets[d + 1]], first_rates.copy(), np.uint64(0)
        for word in tokens:
            state = state * np.uint64(0x9E3779B97F4A7C15) + np.uint64(word) + np.uint64(1)
        topics = np.empty(len(tokens), np.uint32)
        n[:] = 0
        for layer in range(layers - 1, -1, -1):
            theta[spans[layer, 0] : spans[layer, 1]] = 1
            fill_shapes(layer, spans, weights, base, theta, a, places)
        for sweep in range(sweeps):
            for k in range(0, len(weight), LANES):
                store(weight, k, load(n, k) + load(a, k))
            for i, word in enumerate(tokens):
                if sweep:
                    n[topics[i]] -= 1
                    weight[topics[i]] = np.float32(n[topics[i]]) + a[topics[i]]
                state, topics[i] = _draw_topic(state, weight, table, word, spans[0, 1])
                n[topics[i]] += 1
                weight[topics[i]] = np.float32(n[topics[i]]) + a[topics[i]]
            if len(prior):
                state = resample_rates(state, spans, theta, a, np.float64(len(tokens)), prior, c)
            state = upward(state, spans, weights, base, theta, a, n, links, tables, places)
            state = downward(state, spans, weights, base, c, n, theta, a, places)
            if 3 * sweep >= sweeps:
                for layer in range(layers):
                    first, last = spans[layer, 0], spans[layer, 1]
                    mass = _sum(a, first, last) + _sum(n, first, last)
                    sums[d, layer] += mass / (c[layer] + exposure(c, layer)) / (sweeps - (sweeps + 2) // 3)
                    for k in range(first, last, LANES):
                        store(out, d * size + k, load(out, d * size + k) + (load(a, k) + load(n, k)) * (1 / mass))
