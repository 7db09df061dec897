"""The compiled form of `models.parts.passing`, which has the equations.

The topics of all layers lie in one row, bottom first, and each layer is padded to whole vectors: layer t has places
edges[t] to edges[t + 1], of which widths[t] are used. Row j − edges[1] of `links` holds topic j's children.
"""

import math

import numpy as np

from ppl_topics.compute.simd import LANES, kernel, load, logarithm, prefetch, splat, store, total, where

_TINY = np.float32(1e-30)
_AHEAD = 4  # entries between asking for a word's row and using it
#: Rows of the scratch array: θ, θ̃, a, ã, m/a, m/ã and p·m/ã² (scaled so that float32 holds it).
_MEAN, _OTHERS, _SHAPE, _SHAPE_OTHERS, _PER_SHAPE, _GAIN, _SQUARE = range(7)
_SCALE = np.float32(1e10)


@kernel
def _share_tokens(
    words: np.ndarray, counts: np.ndarray, table: np.ndarray, weights: np.ndarray, n: np.ndarray, own: np.ndarray,
    cold: bool,
) -> None:  # fmt: skip
    width = table.shape[1]
    for k in range(0, width, LANES):
        store(n, k, splat(0))
        store(own, k, splat(0))
    for entry in range(len(words)):
        row, rate = words[entry] * width, splat(0)
        for k in range(0, width * cold, 16):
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
def _up(
    first: int, last: int, parents: int, links: np.ndarray, work: np.ndarray, n: np.ndarray, own: np.ndarray,
    a: np.ndarray,
) -> None:  # fmt: skip
    """The tables of the children from `first` to `last`, shared out among their parents."""
    size, stride = work.shape[1], links.shape[1]
    gain, square = _GAIN * size, _SQUARE * size
    for k in range(first, last, LANES):
        rest, shape = load(n, k) - load(own, k), load(a, k)
        more = rest * (rest * (rest * (1 / 6) + 0.5) + 1)
        present = (load(own, k) + more) / (more + 1) + _TINY
        later = load(n, k) / present - 1
        opened = shape * logarithm(where(later, later, splat(0)) / (shape + 0.5) + 1) + 1
        store(work, _PER_SHAPE * size + k, present * opened / (load(work, _SHAPE * size + k) + 1e-20))
        ratio = present * opened / (load(work, _SHAPE_OTHERS * size + k) + 1e-20)
        store(work, gain + k, ratio)
        store(work, square + k, ratio * (1 / _SCALE) * ratio / opened)
    for j in range(parents):
        tables, squares = splat(0), splat(0)
        for k in range(0, last - first, LANES):
            link = load(links, j * stride + k)
            tables = tables + load(work, gain + first + k) * link
            squares = squares + load(work, square + first + k) * link * link
        weight, mass = work[_OTHERS, last + j], total(tables)
        n[last + j] = weight * mass
        own[last + j] = min(weight * total(squares) * _SCALE / (mass + _TINY), weight * mass, np.float32(1))


@kernel
def _down(
    first: int, last: int, parents: int, links: np.ndarray, base: np.ndarray, above: np.float32, scale: np.float32,
    work: np.ndarray, n: np.ndarray, own: np.ndarray, a: np.ndarray,
) -> tuple[np.float32, np.float32]:  # fmt: skip
    """A layer's shapes and weights, and the sums of both. `scale` is its 1/(c + q), and `above` its parents'."""
    size, stride, shapes, weights = work.shape[1], links.shape[1], splat(0), splat(0)
    for k in range(first, last, LANES):
        whole, squares, lesser = splat(0), splat(0), load(base, k)
        for j in range(parents):
            link = load(links, j * stride + k - first)
            part = link * work[_MEAN, last + j]
            whole, squares = whole + part, squares + part * link
        for j in range(parents):  # apart, or the sums would not fit in AVX2's registers
            lesser = lesser + load(links, j * stride + k - first) * work[_OTHERS, last + j]
        store(work, _SHAPE * size + k, whole + load(base, k))
        store(work, _SHAPE_OTHERS * size + k, lesser)
        cavity = whole - squares * load(work, _PER_SHAPE * size + k) * above
        shape, rest = where(cavity, cavity, splat(0)) + load(base, k), load(n, k) - load(own, k)
        store(a, k, shape)
        store(work, _MEAN * size + k, (shape + load(n, k)) * scale)
        store(work, _OTHERS * size + k, (shape + where(rest, rest, splat(0))) * scale)
        shapes, weights = shapes + shape, weights + load(work, _MEAN * size + k)
    return total(shapes), total(weights)


@kernel
def pass_counts(
    offsets: np.ndarray, words: np.ndarray, counts: np.ndarray, table: np.ndarray, edges: np.ndarray,
    widths: np.ndarray, links: np.ndarray, base: np.ndarray, prior: np.ndarray, passes: int, out: np.ndarray,
    rates: np.ndarray,
) -> None:  # fmt: skip
    """`out` is (3, D, places) zeros, and gets n, ρ and a. `rates` (D, T) holds the first c, which stay as they are if
    the `prior` is empty. `widths` ends with a zero."""
    layers = rates.shape[1]
    work, q = np.empty((7, edges[-1]), np.float32), np.empty(layers + 1, np.float32)
    for d in range(len(rates)):
        n, own, a, c, entries = out[0, d], out[1, d], out[2, d], rates[d], slice(offsets[d], offsets[d + 1])
        work[_PER_SHAPE], q[:] = 0, 0
        for step in range(passes + 1):
            if step:
                _share_tokens(words[entries], counts[entries], table, work[_OTHERS], n, own, step == 1)
                q[0] = 1
                for t in range(layers - 1):
                    q[t + 1] = math.log1p(q[t] / c[t])
                    _up(edges[t], edges[t + 1], widths[t + 1], links[edges[t + 1] - edges[1] :], work, n, own, a)
            scale = np.float32(0)
            for t in range(layers - 1, -1, -1):
                above, scale, rows = scale, np.float32(1) / (c[t] + q[t]) if step else np.float32(1), edges[t + 1]
                shape, weight = _down(
                    edges[t], rows, widths[t + 1], links[rows - edges[1] :], base, above, scale, work, n, own, a
                )
                if len(prior) and (step or not t):
                    c[t] = (prior[0] + shape) / (prior[1] + (weight if step else counts[entries].sum()))
