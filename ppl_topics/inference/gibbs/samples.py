"""Posterior samples of a model's global values, as the estimators of held-out likelihood need them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError, whole

MOST_KEPT = 10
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


class Keeper:
    """Up to `MOST_KEPT` evenly spaced draws of a run whose length is not known."""

    def __init__(self, snapshot: Callable[[], dict[str, Any]]) -> None:
        self._snapshot, self._seen, self._stride = snapshot, 0, 1
        self._draws: dict[int, dict[str, Any]] = {}

    def offer(self) -> None:
        self._seen += 1
        if self._seen % self._stride == 0:
            self._draws[self._seen] = self._snapshot()
        if len(self._draws) == MOST_KEPT:
            self._stride *= 2
            self._draws = {seen: draw for seen, draw in self._draws.items() if seen % self._stride == 0}

    def draws(self) -> list[dict[str, Any]]:
        """The present state is the last."""
        return [*(draw for seen, draw in self._draws.items() if seen < self._seen), self._snapshot()]

    def saved(self) -> dict[str, Any]:
        return {"seen": self._seen, "stride": self._stride, "draws": list(self._draws.items())}

    def restore(self, saved: dict[str, Any], check: Callable[[dict[str, Any]], Any]) -> None:
        self._seen, self._stride = whole("seen", saved["seen"], 0), whole("stride", saved["stride"])
        self._draws = {whole("seen", seen): draw for seen, draw in saved["draws"]}
        for draw in self._draws.values():
            check(draw)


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
