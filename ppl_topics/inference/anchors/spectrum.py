"""A low-rank form U·diag(λ)·Uᵀ of the co-occurrence matrix, and its rectification."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl_topics.compute.simd import padded
from ppl_topics.compute.workers import Workers
from ppl_topics.inference.anchors.products import ONE, inner, times

_NULL = 1e-12  # the share of a Gram matrix's largest eigenvalue below which a direction is only rounding


@dataclass(frozen=True)
class Spectrum:
    """Eigenvalues from the largest down, and orthonormal eigenvectors (V, n)."""

    values: np.ndarray
    vectors: np.ndarray

    def leading(self, rank: int) -> "Spectrum":
        """The nearest positive semidefinite matrix of at most this rank."""
        rank = min(rank, int(np.sum(self.values > 0)))
        return Spectrum(self.values[:rank], np.ascontiguousarray(self.vectors[:, :rank]))

    @property
    def factor(self) -> np.ndarray:
        """Y, where the matrix is YYᵀ."""
        return self.vectors * np.sqrt(self.values)


def _rayleigh_ritz(operator: Any, block: np.ndarray, workers: Workers) -> tuple[Spectrum, np.ndarray]:
    """The best eigenpairs within the block's span, and the operator's product with them."""
    gram, image = inner(block, block, workers), operator @ block
    norms = np.sqrt(np.diag(gram)) + 1e-300
    sizes, axes = np.linalg.eigh(gram / norms / norms[:, None])
    kept = sizes > _NULL * sizes[-1]
    basis = axes[:, kept] / np.sqrt(sizes[kept]) / norms[:, None]  # block·basis is orthonormal
    values, rotation = np.linalg.eigh(basis.T @ inner(block, image, workers) @ basis)
    rotation = basis @ rotation[:, ::-1]
    return Spectrum(values[::-1].copy(), times(block, rotation, workers)), times(image, rotation, workers)


def eigenpairs(
    operator: Any, size: int, rank: int, rng: np.random.Generator, steps: int = 7, workers: Workers = ONE
) -> Spectrum:
    """At least `rank` leading eigenpairs of a symmetric (size, size) operator, by block power iteration."""
    width = padded(rank + 4)  # spare vectors speed convergence, and a whole SIMD vector costs no more
    if width >= size:
        return _rayleigh_ritz(operator, np.eye(size), workers)[0]
    block, shift = operator @ rng.uniform(-1, 1, (size, width)), 0.0
    for _ in range(steps - 1):
        spectrum, image = _rayleigh_ritz(operator, block, workers)
        # Short documents give large negative eigenvalues, which would take over the block if they were not shifted.
        shift = max(shift, -spectrum.values[-1] / 2)
        block = image + shift * spectrum.vectors
    return spectrum


class _Corrected:
    """YYᵀ + E + r·11ᵀ. E cancels the negative entries in Y's heaviest `rows` and columns, and r makes the sum 1."""

    def __init__(self, factor: np.ndarray, rows: int, workers: Workers = ONE) -> None:
        self._factor, self._workers = factor, workers
        self._rows = np.argsort(-np.einsum("ik,ik->i", factor, factor))[:rows]
        narrow = factor.astype(np.float32)  # E is small, so its rounding is negligible
        self._lift = times(narrow, -narrow[self._rows].T, workers)  # (V, rows)
        np.maximum(self._lift, 0, out=self._lift)
        self._lift[self._rows] /= 2  # these entries are counted as rows and as columns
        self._level = (1 - np.square(factor.sum(0)).sum() - 2 * float(self._lift.sum())) / len(factor) ** 2

    def __matmul__(self, block: np.ndarray) -> np.ndarray:
        narrow, workers = block.astype(np.float32), self._workers
        lifted = times(self._lift, narrow[self._rows], workers)
        lifted[self._rows] += inner(self._lift, narrow, workers)
        lifted += self._level * (np.ones(len(block)) @ block)
        return times(self._factor, inner(self._factor, block, workers), workers) + lifted


def rectified(
    spectrum: Spectrum, rank: int, steps: int = 5, rows: int | None = None, workers: Workers = ONE
) -> Spectrum:
    """Alternate between low rank, no negative entries, and a sum of 1, as E[Q] has all three (Lee et al. 2021).

    Each step's eigenpairs come from one power step on the last ones. It stops when YYᵀ changes by less than 1e-4;
    the topics stop improving well before that.
    """
    old = spectrum.leading(rank)
    for _ in range(steps):
        operator = _Corrected(old.factor, rows or max(4 * rank, 50), workers)
        spectrum = _rayleigh_ritz(operator, operator @ old.vectors, workers)[0]
        new = spectrum.leading(rank)
        squares = old.values @ old.values, new.values @ new.values
        change = sum(squares) - 2 * old.values @ np.square(inner(old.vectors, new.vectors, workers)) @ new.values
        old = new
        if change < 1e-8 * squares[1]:
            break
    return old
