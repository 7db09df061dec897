"""The leading singular vectors of a sparse matrix.

It gives what scikit-learn's `randomized_svd` does, whose import alone would be a fifth of a small fit's time.
"""

from typing import Any

import numpy as np


def leading_directions(
    matrix: Any, size: int, *, iterations: int, seed: int, spare: int = 10
) -> tuple[np.ndarray, np.ndarray]:
    """The `size` largest singular values, and their (size, columns) right vectors, by power iterations on `spare` more
    random vectors than that (Halko, Martinsson and Tropp 2011)."""
    from scipy import linalg

    def spread(vectors: np.ndarray) -> np.ndarray:
        """After a few iterations rounding would leave only the first direction."""
        return linalg.lu(vectors, permute_l=True, check_finite=False)[0] if iterations > 2 else vectors

    tall = matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T
    basis = np.random.RandomState(seed).normal(size=(tall.shape[1], size + spare)).astype(matrix.dtype)
    for _ in range(iterations):
        basis = spread(tall.T @ spread(tall @ basis))
    basis = linalg.qr(tall @ basis, mode="economic", check_finite=False)[0]
    inner, values, outer = linalg.svd(basis.T @ tall, full_matrices=False)
    left, right = ((basis @ inner).T, outer) if tall is matrix else (outer, (basis @ inner).T)
    signs = np.sign(np.take_along_axis(left, np.abs(left).argmax(1)[:, None], 1))  # LAPACK's are arbitrary
    return values[:size], (signs * right)[:size]
