"""Words as points. A word's point is its row of Q̄ = diag(Q·1)⁻¹·Q, the distribution of the words beside it.

If some word occurs in topic k alone, its point is a corner of a simplex that holds all the points, and a word's
position in that simplex is p(topic | word) (Arora et al. 2013).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ppl_topics.errors import InputError
from ppl_topics.inference.anchors.spectrum import Spectrum

Anchors = list[list[int]]  # each topic's anchor: one word, or several in tandem
_PRIOR_DOCUMENTS = 30  # a rare word's label mean is drawn towards the corpus's, as by this many documents


@dataclass(frozen=True, eq=False)
class WordSpace:
    """All that anchor words need of a corpus. It is O(V·K), so a fit keeps it, and saves it, for editing."""

    spectrum: Spectrum
    marginal: np.ndarray  # (V,) Q·1
    num_tokens: int
    label_columns: np.ndarray  # (V, L), already weighted; L = 0 without supervision

    @cached_property
    def words(self) -> np.ndarray:
        """(V, rank) coordinates in the eigenvectors, which keep the rows' inner products."""
        scaled = self.spectrum.vectors * self.spectrum.values
        sums = scaled @ self.spectrum.vectors.sum(0)
        return scaled / np.maximum(sums, 1e-3 * np.abs(sums).mean())[:, None]

    @cached_property
    def points(self) -> np.ndarray:
        return np.hstack([self.words, self.label_columns])

    def corners(self, anchors: Anchors) -> np.ndarray:
        """The anchors' points. Words in tandem have the harmonic mean of their rows, which keeps the contexts that
        they share (Lund et al. 2017), and the plain mean of their label columns."""
        corners, vectors = np.empty((len(anchors), self.points.shape[1])), self.spectrum.vectors
        for corner, members in zip(corners, anchors, strict=True):
            corner[:] = self.points[members].mean(0)
            if len(members) > 1:
                row = 1 / np.sum(1 / np.maximum(self.words[members] @ vectors.T, 1e-10), axis=0)
                corner[: vectors.shape[1]] = row / row.sum() @ vectors
        return corners

    def with_labels(self, means: np.ndarray, weight: float, candidates: np.ndarray) -> Self:
        """SupAnchor's columns (Nguyen et al. 2015), scaled to `weight` times the variance of the candidates' rows."""
        spread = means[candidates].var(0).sum()
        scale = np.sqrt(weight * self.words[candidates].var(0).sum() / spread) if spread > 1e-20 else 0.0
        return replace(self, label_columns=scale * means)

    def candidates(self, counts: sparse.csr_matrix, least: float, wanted: int, lower: bool) -> np.ndarray:
        """The words in at least `least` documents. With `lower`, that limit drops until there are five per topic."""
        documents = np.bincount(counts.indices, minlength=counts.shape[1]) * (self.marginal > 0)
        if lower:
            least = min(least, np.sort(documents)[-min(5 * wanted, len(documents))])
        found = np.flatnonzero(documents >= max(least, 1))
        if len(found) < wanted:
            remedy = "keep more words in the vocabulary" if lower else "anchor_min_df"
            raise InputError(
                f"{wanted} topics need as many candidate anchor words, but only {len(found)} words occur beside others "
                f"in {max(least, 1):g} or more documents; lower num_topics, or {remedy}"
            )
        return found

    def select(self, given: Anchors, count: int, candidates: np.ndarray) -> Anchors:
        """`given`, and then each time the candidate farthest from the span of those before: pivoted QR. It gives fewer
        than `count` if the points span less. Only `count` eigenvectors take part, since later ones are mostly noise."""
        columns = np.r_[: min(count, self.words.shape[1]), self.words.shape[1] : self.points.shape[1]]
        taken = [word for members in given for word in members]
        candidates = np.setdiff1d(candidates, np.array(taken, np.intp))
        points, corners = self.points[np.ix_(candidates, columns)], self.corners(given)[:, columns]
        left = np.square(points).sum(1)
        floor, basis, anchors = 1e-12 * left.max(initial=0), np.empty((0, len(columns))), list(given)
        for step in range(count):
            if step >= len(given):
                if left.max(initial=0) <= floor:
                    break
                anchors.append([int(candidates[best := left.argmax()])])
            direction = corners[step] if step < len(given) else points[best]
            for _ in range(2):  # once leaves too much rounding
                direction = direction - basis @ direction @ basis
            if direction @ direction > floor:
                basis = np.vstack([basis, direction / np.linalg.norm(direction)])
                left -= np.square(points @ basis[-1])
            if step >= len(given):
                left[best] = 0
        return anchors

    def state(self) -> dict[str, Any]:
        arrays = {"marginal": self.marginal, "num_tokens": self.num_tokens, "label_columns": self.label_columns}
        return vars(self.spectrum) | arrays

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        spectrum = Spectrum(state["values"], state["vectors"])
        return cls(spectrum, state["marginal"], state["num_tokens"], state["label_columns"])


def label_means(counts: sparse.csr_matrix, targets: np.ndarray, weighting: str) -> np.ndarray:
    """(V, L) each word's mean of `targets` (D, L), whose unlabelled rows are NaN. For classes that is p(class | word).

    "presence" counts each document that holds the word once, as the paper does. "share" weighs it by the word's share
    of its tokens, which makes the mean linear in p(topic | word), as the rest of the point is.
    """
    known = ~np.isnan(targets[:, 0])
    weights = known.astype(np.float64)
    if weighting == "share":
        lengths = np.asarray(counts.sum(1, dtype=np.float64)).ravel()
        weights *= lengths[known].mean() / np.maximum(lengths, 1)
    else:
        counts = sparse.csr_matrix((np.ones(counts.nnz), counts.indices, counts.indptr), counts.shape)
    sums = counts.T @ np.column_stack([weights, weights[:, None] * np.nan_to_num(targets)])
    return (sums[:, 1:] + _PRIOR_DOCUMENTS * targets[known].mean(0)) / (sums[:, :1] + _PRIOR_DOCUMENTS)
