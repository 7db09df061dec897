"""The full co-occurrence rows of the anchors that a user names.

The leading eigenvectors hold a corpus's main themes, and a user often asks for a lesser one. So each such anchor adds
one direction to the word space: the part of its row of Q̄ that the eigenvectors miss.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ppl_topics.inference.anchors.cooccurrence import Cooccurrence

Anchors = list[list[int]]  # each topic's anchor: one word, or several in tandem


@dataclass(frozen=True, eq=False)
class OwnRows:
    """For m anchors with rows t, and eigenvectors U."""

    anchors: Anchors
    inside: np.ndarray  # (m, rank) t·U
    outside: np.ndarray  # (m, V) the rest of t; after `without_words`, in other coordinates
    products: np.ndarray  # (m, V) that rest's product with every word's row

    @classmethod
    def none(cls, vectors: np.ndarray) -> Self:
        return cls([], np.empty((0, vectors.shape[1])), np.empty((0, len(vectors))), np.empty((0, len(vectors))))

    def only(self, anchors: Anchors) -> Self:
        kept = [i for i, members in enumerate(self.anchors) if members in anchors]
        return type(self)([self.anchors[i] for i in kept], self.inside[kept], self.outside[kept], self.products[kept])

    def without_words(self) -> Self:
        """The row of a rare word spells out its few documents. Only the rests' inner products are needed of it."""
        return replace(self, outside=np.linalg.qr(self.outside.T)[1].T) if self.anchors else self

    def joined(self, anchors: Anchors, q: Cooccurrence, vectors: np.ndarray) -> Self:
        """Words in tandem have the harmonic mean of their rows, which keeps the contexts that they share (Lund et al.
        2017)."""
        if self.outside.shape[1] != len(vectors):
            return self.none(vectors).joined(self.anchors + anchors, q, vectors)
        words, sums = sorted({word for members in anchors for word in members}), np.maximum(q.marginal, 1e-300)
        picks = np.zeros((len(vectors), len(words)))
        picks[words, range(len(words))] = 1
        inverse = dict(zip(words, 1 / (np.maximum(q @ picks / sums[words], 0).T + 1e-10), strict=True))
        rows = np.array([1 / sum(inverse[word] for word in members) for members in anchors])
        rows /= rows.sum(1, keepdims=True)
        inside = rows @ vectors
        outside = rows - inside @ vectors.T
        pairs = (self.inside, inside), (self.outside, outside), (self.products, (q @ outside.T).T / sums)
        return type(self)(self.anchors + anchors, *map(np.vstack, pairs))

    @cached_property
    def _basis(self) -> np.ndarray:
        """The combinations of `outside` that are orthonormal."""
        sizes, axes = np.linalg.eigh(self.outside @ self.outside.T)
        kept = sizes > 1e-10 * np.square(self.inside).sum()
        return axes[:, kept] / np.sqrt(sizes[kept])

    @property
    def columns(self) -> np.ndarray:
        """(V, up to m) every word's coordinates in the added directions."""
        return self.products.T @ self._basis

    def point(self, members: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """An anchor's coordinates in the eigenvectors, and in the added directions."""
        i = self.anchors.index(members)
        return self.inside[i], self.outside @ self.outside[i] @ self._basis
