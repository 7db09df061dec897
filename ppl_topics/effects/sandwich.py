"""Robust and clustered errors of least squares that hold with few and unequal clusters.

The plain sandwich is too small then, since each cluster pulls the fit towards itself. So each cluster's residuals are
enlarged by (I − H_cc)⁻¹, which is the jackknife ("CR3", or HC3 for single documents), and each contrast gets its own
degrees of freedom, as in Bell and McCaffrey (2002). With X = QR, (I − Q_c Q_cᵀ)⁻¹ Q_c = Q_c (I − Q_cᵀQ_c)⁻¹, which
needs only C × C matrices.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

_WHOLE = 1 - 1e-9  # a leverage from which a cluster determines its own fit, and has no residual
_UNSEEN = 0.01  # the part of a contrast's variance that may lie in such directions


class Sandwich:
    """For a design (D, C) of full rank, and each document's cluster, numbered from 0."""

    def __init__(self, design: np.ndarray, clusters: np.ndarray | None) -> None:
        self.basis, self._triangle = np.linalg.qr(design)
        rows = np.arange(len(design))
        self._clusters = clusters = rows if clusters is None else clusters
        self._members = members = sparse.csr_matrix((np.ones(len(rows)), (clusters, rows)))
        leverages, alone = np.square(self.basis).sum(1), np.diff(members.indptr)[clusters] == 1
        self._adjusted = self.basis * _enlargement(leverages)[:, None]
        unseen = [self.basis[alone & (leverages >= _WHOLE)]]
        for cluster in np.flatnonzero(np.diff(members.indptr) > 1):
            own = members.indices[members.indptr[cluster] : members.indptr[cluster + 1]]
            left, roots, right = np.linalg.svd(self.basis[own], full_matrices=False)
            self._adjusted[own] = left * (roots * _enlargement(np.square(roots))) @ right
            unseen.append(right[np.square(roots) >= _WHOLE])
        self._unseen = np.vstack(unseen)

    def in_basis(self, contrasts: np.ndarray) -> np.ndarray:
        """Contrasts (m, C) of the coefficients, as contrasts of Qᵀy."""
        return solve_triangular(self._triangle, contrasts.T, trans="T").T

    def covariances(self, outcomes: np.ndarray) -> np.ndarray:
        """(K, C, C) of Qᵀy, for each column y of the outcomes."""
        from statsmodels.regression.linear_model import OLS
        from statsmodels.stats.sandwich_covariance import S_crosssection

        residuals = OLS(outcomes, self.basis).fit().resid.reshape(outcomes.shape)
        return np.array([S_crosssection(self._adjusted * column[:, None], self._clusters) for column in residuals.T])

    def freedom(self, contrast: np.ndarray) -> float:
        """Of one contrast `in_basis`; NaN if it rests on a single cluster, whose error cannot be seen."""
        if np.square(self._unseen @ contrast).sum() > _UNSEEN * (contrast @ contrast):
            return np.nan
        weights = self._adjusted @ contrast
        own, shared = self._members @ np.square(weights), self._members @ (self.basis * weights[:, None])
        overlaps = np.square(shared).sum(1)
        trace = own.sum() - overlaps.sum()
        squares = own @ own - 2 * own @ overlaps + np.square(shared.T @ shared).sum()
        return float(trace**2 / squares) if squares else 1.0


def _enlargement(leverages: np.ndarray) -> np.ndarray:
    return (leverages < _WHOLE) / (1 - leverages.clip(max=_WHOLE))
