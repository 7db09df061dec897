"""Clustering whose result depends little on chance."""

import numpy as np
from scipy import sparse

from ppl_topics.inference.starts.clusters import unit_rows

_SURPLUS, _POINTS = 4, 10_000  # k-means first finds this many times the clusters, among at most this many points
_ROUGH, _FINE = 5, 8  # Lloyd's iterations before and after the merging
_WORK = 25_000_000  # points × centres × iterations; so many centres have few points each, and soon stop moving


def ward(products: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """(N,) groups from 0 to `count`, for N weighted points with these inner products. Ward's method joins the two
    groups whose union adds least to the squared error, w·w′/(w + w′)·‖c − c′‖². scipy's takes no weights."""
    weights, groups, squares = weights.astype(products.dtype), np.arange(len(weights)), products.diagonal()
    costs = np.add.outer(squares, squares)
    for row, own, weight in zip(costs, products, weights, strict=True):  # no second matrix is made
        row[:] = (row - 2 * own) * (weight * weights / (weight + weights))
    np.fill_diagonal(costs, np.inf)
    # Columns are slow to write, so those of groups that are gone stay, and `gone` is added to every row that is read.
    nearest, least, gone = costs.argmin(1), costs.min(1), np.zeros_like(weights)
    for _ in range(len(costs) - count):
        a = least.argmin()
        b = nearest[a]
        joined = (weights[a] + weights) * costs[a] + (weights[b] + weights) * costs[b] - weights * least[a]
        costs[a] = costs[:, a] = joined / (weights[a] + weights[b] + weights)  # Lance and Williams's update
        weights[a] += weights[b]
        groups[groups == b], nearest[b], least[b], gone[b] = a, -1, np.inf, np.inf
        stale = np.flatnonzero((nearest == a) | (nearest == b))  # a union is no nearer than its parts were
        rows = costs[stale] + gone
        nearest[stale], least[stale] = rows.argmin(1), rows.min(1)
    return np.unique(groups, return_inverse=True)[1]


def members(groups: np.ndarray, count: int) -> sparse.csc_matrix:
    """(count, N), whose product with N rows sums them by group."""
    return sparse.csc_matrix(
        (np.ones(len(groups), np.float32), groups, np.arange(len(groups) + 1)), (count, len(groups))
    )


def spherical_clusters(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(N,) clusters of unit vectors. k-means from random points stops in a poor optimum, with some clusters split and
    others joined. So it looks for too many, which Ward's method merges."""
    sample = points[rng.permutation(len(points))[:_POINTS]]
    centres = _lloyd(sample, sample[: _SURPLUS * count], _ROUGH)
    directions = unit_rows(centres)
    groups = ward(directions @ directions.T, np.linalg.norm(centres, axis=1) + 1e-6, count)
    return (points @ unit_rows(_lloyd(sample, members(groups, count) @ centres, _FINE)).T).argmax(1)


def _lloyd(points: np.ndarray, centres: np.ndarray, iterations: int) -> np.ndarray:
    """Each cluster's sum."""
    for _ in range(np.clip(_WORK // (len(points) * len(centres)), 2, iterations)):
        centres = members((points @ unit_rows(centres).T).argmax(1), len(centres)) @ points
    return centres
