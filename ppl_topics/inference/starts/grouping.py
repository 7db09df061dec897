"""Clustering whose result depends little on chance."""

import numpy as np
from scipy import sparse

from ppl_topics.inference.starts.clusters import unit_rows

_SURPLUS, _POINTS = 4, 10_000  # k-means first finds this many times the clusters, among at most this many points
_ROUGH, _FINE = 5, 8  # Lloyd's iterations before and after the merging


def ward(products: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """(N,) groups from 0 to `count`, for N weighted points with these inner products. Ward's method joins the two
    groups whose union adds least to the squared error, w·w′/(w + w′)·‖c − c′‖². scipy's takes no weights."""
    weights, groups, squares = weights.astype(np.float64), np.arange(len(weights)), products.diagonal()
    costs = (squares[:, None] + squares - 2 * products) * np.outer(weights, weights) / np.add.outer(weights, weights)
    np.fill_diagonal(costs, np.inf)
    rows, nearest = np.arange(len(costs)), costs.argmin(1)
    for _ in range(len(costs) - count):
        a = costs[rows, nearest].argmin()
        b = nearest[a]
        joined = (weights[a] + weights) * costs[a] + (weights[b] + weights) * costs[b] - weights * costs[a, b]
        costs[a] = costs[:, a] = joined / (weights[a] + weights[b] + weights)  # Lance and Williams's update
        costs[b] = costs[:, b] = np.inf
        weights[a] += weights[b]
        groups[groups == b], nearest[b] = a, b
        stale = (groups == rows) & ((nearest == a) | (nearest == b))  # a union is no nearer than its parts were
        nearest[stale] = costs[stale].argmin(1)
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
    for _ in range(iterations):
        centres = members((points @ unit_rows(centres).T).argmax(1), len(centres)) @ points
    return centres
