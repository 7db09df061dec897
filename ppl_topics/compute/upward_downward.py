"""The compiled form of `models.parts.passing`, which has the equations.

The topics of all layers lie in one row, bottom first, and each layer is padded to whole vectors: layer t has places
edges[t] to edges[t + 1], of which widths[t] are used. Row j of `children` holds topic j's weight on each topic of the
layer below, and row j of `parents` the weight on it of each topic above. Both are followed by their squares.
Documents go through in blocks, so that the sums over links are matrix products that stay in the cache.
"""

import math

import numpy as np

from ppl_topics.compute.simd import LANES, kernel, load, logarithm, prefetch, splat, store, total, where

_TINY = np.float32(1e-30)
_AHEAD = 4  # entries between asking for a word's row and using it
_BLOCK = 16  # documents; an even number
#: Rows of a document's scratch array: θ, θ̃, θ·Φ, θ̃·Φ, θ·Φ², m/a, m/ã and p·m/ã² (scaled so that float32 holds it).
_MEAN, _OTHERS, _GIVEN, _GIVEN_OTHERS, _RETURNED, _PER_SHAPE, _GAIN, _SQUARE = range(8)
_SCALE = np.float32(1e10)


@kernel
def _share_tokens(
    words: np.ndarray, counts: np.ndarray, table: np.ndarray, weights: np.ndarray, n: np.ndarray, own: np.ndarray
) -> None:
    width = table.shape[1]
    for k in range(0, width, LANES):
        store(n, k, splat(0))
        store(own, k, splat(0))
    for entry in range(len(words)):
        row, rate = words[entry] * width, splat(0)
        for k in range(0, width, 16):
            prefetch(table, words[min(entry + _AHEAD, len(words) - 1)] * width + k)
        for k in range(0, width, LANES):
            rate = rate + load(weights, k) * load(table, row + k)
        scale = np.float32(1) / (total(rate) + _TINY)
        for k in range(0, width, LANES):
            share = load(table, row + k) * scale  # but for the weight, which is the same for every entry
            tokens = share * counts[entry]
            store(n, k, load(n, k) + tokens)
            store(own, k, load(own, k) + tokens * share)
    for k in range(0, width, LANES):
        store(own, k, load(weights, k) * load(own, k) / (load(n, k) + _TINY))
        store(n, k, load(weights, k) * load(n, k))


@kernel
def _product(work: np.ndarray, source: int, count: int, matrix: np.ndarray, target: int, width: int) -> None:
    """In each row of `work`, `width` places from `target` get `count` places from `source` times the matrix."""
    size, stride = work.shape[1], matrix.shape[1]
    for k in range(0, width, LANES):
        for d in range(0, len(work), 2):  # two rows keep all of AVX2's adders busy
            one, other = splat(0), splat(0)
            for j in range(count):
                links, at = load(matrix, j * stride + k), np.uint64(source + j)
                one, other = one + links * work[d, at], other + links * work[d + 1, at]
            store(work, d * size + target + k, one)
            store(work, (d + 1) * size + target + k, other)


@kernel
def _open_tables(
    first: int, last: int, base: np.ndarray, work: np.ndarray, n: np.ndarray, own: np.ndarray, a: np.ndarray
) -> None:
    size = len(base)
    for k in range(first, last, LANES):
        rest, shape = load(n, k) - load(own, k), load(a, k)
        more = rest * (rest * (rest * (1 / 6) + 0.5) + 1)
        present = (load(own, k) + more) / (more + 1) + _TINY
        later = load(n, k) / present - 1
        opened = shape * logarithm(where(later, later, splat(0)) / (shape + 0.5) + 1) + 1
        least = load(base, k) + 1e-20
        store(work, _PER_SHAPE * size + k, present * opened / (load(work, _GIVEN * size + k) + least))
        ratio = present * opened / (load(work, _GIVEN_OTHERS * size + k) + least)
        store(work, _GAIN * size + k, ratio)
        store(work, _SQUARE * size + k, ratio * (1 / _SCALE) * ratio / opened)


@kernel
def _share_tables(first: int, last: int, work: np.ndarray, n: np.ndarray, own: np.ndarray) -> None:
    size = len(n)
    for k in range(first, last, LANES):
        weight, mass = load(work, _OTHERS * size + k), load(work, _GAIN * size + k)
        tables, typical = weight * mass, weight * load(work, _SQUARE * size + k) * _SCALE / (mass + _TINY)
        most = where(tables - 1, splat(1), tables)
        store(n, k, tables)
        store(own, k, where(typical - most, most, typical))


@kernel
def _settle(
    first: int, last: int, base: np.ndarray, above: np.float32, scale: np.float32, work: np.ndarray, n: np.ndarray,
    own: np.ndarray, a: np.ndarray,
) -> tuple[np.float32, np.float32]:  # fmt: skip
    """A layer's shapes and weights, and the sums of both. `scale` is its 1/(c + q), and `above` its parents'."""
    size, shapes, weights = len(base), splat(0), splat(0)
    for k in range(first, last, LANES):
        returned = load(work, _RETURNED * size + k) * load(work, _PER_SHAPE * size + k) * above
        cavity = load(work, _GIVEN * size + k) - returned
        shape, rest = where(cavity, cavity, splat(0)) + load(base, k), load(n, k) - load(own, k)
        store(a, k, shape)
        store(work, _MEAN * size + k, (shape + load(n, k)) * scale)
        store(work, _OTHERS * size + k, (shape + where(rest, rest, splat(0))) * scale)
        shapes, weights = shapes + shape, weights + load(work, _MEAN * size + k)
    return total(shapes), total(weights)


@kernel
def pass_counts(
    offsets: np.ndarray, words: np.ndarray, counts: np.ndarray, table: np.ndarray, edges: np.ndarray,
    widths: np.ndarray, children: np.ndarray, parents: np.ndarray, base: np.ndarray, prior: np.ndarray, passes: int,
    out: np.ndarray, rates: np.ndarray,
) -> None:  # fmt: skip
    """`out` is (3, D, places) zeros, and gets n, ρ and a. `rates` (D, T) holds the first c, which stay as they are if
    the `prior` is empty."""
    layers, size, (n, own, a) = rates.shape[1], len(base), (out[0], out[1], out[2])
    for begin in range(0, len(rates), _BLOCK):
        block = range(begin, min(begin + _BLOCK, len(rates)))
        work = np.zeros((len(block) + len(block) % 2, 8 * size), np.float32)
        scales = np.ones((len(block), layers + 1), np.float32)
        for step in range(passes + 1):
            for i, d in enumerate(block if step else range(0)):
                entries, q = slice(offsets[d], offsets[d + 1]), np.float32(1)
                _share_tokens(words[entries], counts[entries], table, work[i, _OTHERS * size :], n[d], own[d])
                for t in range(layers):
                    scales[i, t], q = 1 / (rates[d, t] + q), np.float32(math.log1p(q / rates[d, t]))
            for t in range(layers - 1 if step else 0):
                first, last, end = edges[t], edges[t + 1], edges[t + 2]
                for i, d in enumerate(block):
                    _open_tables(first, last, base, work[i], n[d], own[d], a[d])
                for row, power in ((_GAIN, 0), (_SQUARE, 1)):
                    links = parents[power * size + first :]
                    _product(work, row * size + first, widths[t], links, row * size + last, end - last)
                for i, d in enumerate(block):
                    _share_tables(last, end, work[i], n[d], own[d])
            for t in range(layers - 1, -1, -1):
                first, last = edges[t], edges[t + 1]
                if t < layers - 1:
                    for row, power, target in ((_MEAN, 0, _GIVEN), (_OTHERS, 0, _GIVEN_OTHERS), (_MEAN, 1, _RETURNED)):
                        links = children[power * size + last :]
                        _product(work, row * size + last, widths[t + 1], links, target * size + first, last - first)
                for i, d in enumerate(block):
                    shape, weight = _settle(
                        first, last, base, scales[i, t + 1], scales[i, t], work[i], n[d], own[d], a[d]
                    )
                    if len(prior) and (step or not t):
                        mass = weight if step else counts[offsets[d] : offsets[d + 1]].sum()
                        rates[d, t] = (prior[0] + shape) / (prior[1] + mass)
