"""Posterior samples of a model's global values, as the estimators of held-out likelihood need them."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError

_MOST_PER_WORD = 2**24  # float32 counts are exact up to here
_SWEEP_SPACING = 50  # a particle is swept whenever its tokens have grown by one part in this many


class Sample(ABC):
    """Topics (T, V) and the prior of a document's own variables, held fixed."""

    topics: np.ndarray

    @abstractmethod
    def prior_proportions(self, count: int, rng: np.random.Generator) -> Any:
        """(count, T) topic proportions of documents drawn from the prior; sparse or dense."""

    @abstractmethod
    def begin(self, words: np.ndarray, particles: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Draw particles from the prior: copies of a document that have seen none of its tokens yet. Gives the arrays
        that hold them, each of which reshapes to a row for each particle."""

    @abstractmethod
    def reveal(self, count: int) -> np.ndarray:
        """Give each particle its next tokens. Returns the probabilities with which they predicted the last."""

    @abstractmethod
    def sweep(self) -> None:
        """Resample what each particle holds, given the tokens that it has seen."""

    def log_likelihood(self, words: np.ndarray, particles: int, rng: np.random.Generator) -> float:
        """Σ_i log p(word i | the words before it), by a particle filter.

        Particles are redrawn in proportion to how well they predicted. Without that, the estimate is right only if
        each sweep mixes completely; with it, sweeps can thin out as one more token comes to matter less.
        """
        tables = [array.reshape(particles, -1) for array in self.begin(words, particles, rng)]
        value, due = 0.0, 0
        for position, offset in enumerate(rng.random(len(words)).tolist()):
            if position >= due:
                self.sweep()
                due = position + 1 + position // _SWEEP_SPACING
            running = self.reveal(1).cumsum()
            value += math.log(running[-1] / particles)
            survivors = running[:-1].searchsorted((np.arange(particles) + offset) * (running[-1] / particles))
            for table in tables:
                table[:] = table[survivors]
        return value


def check_size(corpus: Corpus) -> None:
    totals = np.bincount(corpus.counts.indices, corpus.counts.data)
    if totals.max() > _MOST_PER_WORD:
        raise InputError(
            f"this model counts up to {_MOST_PER_WORD:,} tokens of one word, "
            f"and {corpus.vocabulary[totals.argmax()]!r} has {totals.max():,.0f}"
        )


def packed(counts: sparse.csr_matrix) -> dict[str, np.ndarray]:
    return {"offsets": counts.indptr, "columns": counts.indices, "values": counts.data}


def unpacked(parts: dict[str, np.ndarray], shape: tuple[int, int]) -> sparse.csr_matrix:
    counts = sparse.csr_matrix((parts["values"], parts["columns"], parts["offsets"]), shape)
    counts.check_format(full_check=True)
    require(counts.has_canonical_format and ((counts.data >= 0) & np.isfinite(counts.data)).all(), "counts")
    return counts


def require(condition: Any, what: str) -> None:
    """Kernels index without checks, so a saved state is checked before they see it."""
    if not condition:
        raise ValueError(f"its {what} are not valid")


def topic_means(counts: sparse.csr_matrix, eta: float) -> np.ndarray:
    """φ̂ (T, V) from counts (V, T)."""
    topics = np.ascontiguousarray(counts.T.toarray(), np.float64) + eta
    topics /= topics.sum(1, keepdims=True)
    return topics
