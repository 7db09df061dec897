"""A few documents that stand for all, when something that depends on their columns is averaged or regressed."""

from collections.abc import Collection
from typing import Any

import numpy as np

_FITTED_ROWS = 1000


def standing_for(columns: Collection[np.ndarray], most: int, importance: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """At most so many documents, with weights that sum to 1: one for each distinct row of values, or else those at even
    steps along the sorted rows, which does far better than a sample."""
    cells = np.column_stack(list(columns)) if len(columns) else np.zeros((1, 1))
    _, rows, counts = np.unique(cells, axis=0, return_index=True, return_counts=True)
    weights = counts.astype(np.float64)
    if len(rows) > most:
        importance = np.ones(len(cells)) if importance is None else importance
        ends = np.cumsum(counts * importance[rows])
        rows = rows[np.searchsorted(ends, (np.arange(most) + 0.5) * ends[-1] / most)]
        weights = 1 / importance[rows]
    return rows, weights / weights.sum()


def least_squares(columns: Collection[np.ndarray], design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some rows, and the (C, rows) matrix that takes a function of the columns there to its coefficients on the (D, C)
    design. More of the documents with rare values are taken, and they then weigh less."""
    leverages = np.square(np.linalg.qr(design)[0]).sum(1)
    rows, weights = standing_for(columns, _FITTED_ROWS, leverages + leverages.mean())
    roots = np.sqrt(weights)
    return rows, np.linalg.pinv(roots[:, None] * design[rows]) * roots
