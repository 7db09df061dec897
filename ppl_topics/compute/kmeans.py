"""k-means, as scikit-learn's `KMeans` does it. To import that takes longer than to fit a few hundred documents."""

import numpy as np
from scipy import sparse

_TOLERANCE = 1e-4  # of the points' variance; centres that move less have settled
_SEEDED = 1000  # clusters; k-means++ takes a pass over the points for each, and with more it would outlast a sampler
_BLOCK = 2**17  # distances held at once


def k_means(points: np.ndarray, count: int, *, tries: int, iterations: int, seed: int) -> np.ndarray:
    """(count, dimensions) centres, the best of some tries. Those beyond the number of distinct points repeat others."""
    rng, mean = np.random.RandomState(seed), points.mean(0)
    points = points - mean  # which spares the distances some rounding
    best, least = points[:0], np.inf
    for _ in range(tries):
        if count <= _SEEDED:
            centres = _lloyd(points, points[_seeds(points.astype(np.float64), count, rng)], iterations)
        else:
            centres = _lloyd(points, points[rng.permutation(len(points))[:count]], min(iterations, 5))
        inertia = np.square(points - centres[nearest(points, centres)]).sum(dtype=np.float64)
        if inertia < least * (1 - 1e-6):  # and so is not the same clustering under other numbers
            best, least = centres, inertia
    return best + mean


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(N,) each point's centre."""
    halves, step = np.square(centres).sum(1) / 2, max(_BLOCK // len(centres), 64)
    blocks = (points[first : first + step] for first in range(0, len(points), step))
    return np.concatenate([(block @ centres.T - halves).argmax(1) for block in blocks])


def _seeds(points: np.ndarray, count: int, rng: np.random.RandomState) -> list[int]:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): each seed is the best of a few, drawn by squared distance."""
    squares = np.square(points).sum(1)

    def distances(rows: np.ndarray) -> np.ndarray:
        return np.maximum(squares[rows, None] - 2 * points[rows] @ points.T + squares, 0)

    seeds = [int(rng.uniform() * len(points))]
    closest = distances(np.array(seeds))[0]
    for _ in range(count - 1):
        marks = rng.uniform(size=2 + int(np.log(count))) * closest.sum()
        candidates = closest.cumsum().searchsorted(marks).clip(max=len(points) - 1)
        options = np.minimum(closest, distances(candidates))
        chosen = options.sum(1).argmin()
        seeds, closest = [*seeds, candidates[chosen]], options[chosen]
    return seeds


def _lloyd(points: np.ndarray, centres: np.ndarray, iterations: int) -> np.ndarray:
    size, settled = len(points), _TOLERANCE * points.var(0).mean()
    for _ in range(iterations):
        labels = nearest(points, centres)
        if len(empty := np.flatnonzero(np.bincount(labels, minlength=len(centres)) == 0)):
            errors = np.square(points - centres[labels]).sum(1)  # they take the points that are worst served
            worst = np.argsort(-errors, kind="stable")[: min(len(empty), np.count_nonzero(errors > settled))]
            labels[worst] = empty[: len(worst)]
        members = sparse.csc_matrix((np.ones(size, points.dtype), labels, np.arange(size + 1)), (len(centres), size))
        sizes = np.bincount(labels, minlength=len(centres)).astype(points.dtype)[:, None]
        centres, before = np.where(sizes, members @ points / sizes.clip(1), centres), centres
        if np.square(centres - before).sum() <= settled:
            break
    return centres
