"""Words as points. A word's point is its row of Q̄ = diag(Q·1)⁻¹·Q, the distribution of the words beside it.

If some word occurs in topic k alone, its point is a corner of a simplex that holds all the points, and a word's
position in that simplex is p(topic | word) (Arora et al. 2013).
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ppl_topics.inference.anchors.cooccurrence import Cooccurrence
from ppl_topics.inference.anchors.own_rows import Anchors, OwnRows
from ppl_topics.inference.anchors.spectrum import Spectrum
from ppl_topics.inference.runtime.blocks import numbered_blocks, product

_PRIOR_DOCUMENTS = 30  # a rare word's label mean is drawn towards the corpus's, as by this many documents


@dataclass(frozen=True, eq=False)
class WordSpace:
    """What recovery needs of a corpus. It is O(V·K), so a fit keeps it, and saves it, for editing."""

    spectrum: Spectrum
    marginal: np.ndarray  # (V,) Q·1
    num_tokens: int
    label_columns: np.ndarray  # (V, L), already weighted; L = 0 without supervision
    own: OwnRows
    chosen: Anchors  # by `select`: these are corners within the eigenvectors, and need no row of their own

    @classmethod
    def of(cls, spectrum: Spectrum, marginal: np.ndarray, num_tokens: int) -> Self:
        return cls(spectrum, marginal, num_tokens, np.empty((len(marginal), 0)), OwnRows.none(spectrum.vectors), [])

    @cached_property
    def words(self) -> np.ndarray:
        """(V, rank) coordinates in the eigenvectors, which keep the rows' inner products."""
        scaled = self.spectrum.vectors * self.spectrum.values
        sums = scaled @ self.spectrum.vectors.sum(0)
        return scaled / np.maximum(sums, 1e-3 * np.abs(sums).mean())[:, None]

    @cached_property
    def points(self) -> np.ndarray:
        return np.hstack([self.words, self.label_columns, self.own.columns])

    def corners(self, anchors: Anchors) -> np.ndarray:
        """The anchors' points. Words in tandem have the mean of their label columns."""
        corners = self.points[[members[0] for members in anchors]]
        for corner, members in zip(corners, anchors, strict=True):
            if len(members) > 1:
                inside, outside = self.own.point(members)
                corner[:] = np.r_[inside, self.label_columns[members].mean(0), outside]
        return corners

    def with_anchors(self, anchors: Anchors, cooccurrence: Callable[[], Cooccurrence]) -> Self:
        """The space with the own rows of just these anchors. It asks for the co-occurrences only if one is new."""
        own = self.own.only(anchors)
        if new := [members for members in anchors if members not in self.chosen + own.anchors]:
            own = own.joined(new, cooccurrence(), self.spectrum.vectors)
        return replace(self, own=own)

    def with_labels(self, means: np.ndarray, weight: float, candidates: np.ndarray) -> Self:
        """SupAnchor's columns (Nguyen et al. 2015), scaled to `weight` times the variance of the candidates' rows."""
        spread = means[candidates].var(0).sum()
        scale = np.sqrt(weight * self.words[candidates].var(0).sum() / spread) if spread > 1e-20 else 0.0
        return replace(self, label_columns=scale * means)

    def select(self, given: Anchors, count: int, candidates: np.ndarray) -> Anchors:
        """`given`, and then each time the candidate farthest from the span of those before: pivoted QR. It gives fewer
        than `count` if the points span less. Only `count` eigenvectors take part, since later ones are mostly noise."""
        rank = self.words.shape[1]
        columns = np.r_[: min(count, rank), rank : rank + self.label_columns.shape[1]]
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
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return replace(cls(**state), spectrum=Spectrum(**state["spectrum"]), own=OwnRows(**state["own"]))


def label_means(counts: sparse.csr_matrix, targets: np.ndarray, weighting: str) -> np.ndarray:
    """(V, L) each word's mean of `targets` (D, L), whose unlabelled rows are NaN. For classes that is p(class | word).

    "presence" counts each document that holds the word once, as the paper does. "share" weighs it by the word's share
    of its tokens, which makes the mean linear in p(topic | word), as the rest of the point is.
    """
    known = ~np.isnan(targets[:, 0])
    weights = known.astype(np.float64)
    if weighting == "share":
        lengths = product(counts, np.ones(counts.shape[1]))
        weights *= lengths[known].mean() / np.maximum(lengths, 1)
    columns = np.column_stack([weights, weights[:, None] * np.nan_to_num(targets)])
    sums: Any = sum(
        (block if weighting == "share" else block.sign()).T @ columns[rows] for rows, block in numbered_blocks(counts)
    )
    return (sums[:, 1:] + _PRIOR_DOCUMENTS * targets[known].mean(0)) / (sums[:, :1] + _PRIOR_DOCUMENTS)
