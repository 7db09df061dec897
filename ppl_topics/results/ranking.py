"""Each topic's best words, as columns of the vocabulary."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ppl_topics.results.fit import Fit


def without_pools(topics: np.ndarray, fit: "Fit") -> np.ndarray:
    """(..., V) with pools such as not_* last in every topic. They hold many rare words, and would head most lists."""
    made = fit.preprocessor
    if not made.negation:
        return topics
    pools = np.array([made.pool(word) == word for word in fit.vocabulary])
    return np.where(pools, topics.min(-1, keepdims=True), topics)


def top_columns(weights: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` largest entries, largest first; ties go to the earlier column."""
    count = min(count, weights.shape[1])
    best = np.empty((len(weights), count), np.intp)
    # `count` entries reach the count-th largest of the runs' peaks. Partitioning whole rows is slow where most tie.
    peaks = np.maximum.reduceat(weights, np.arange(0, weights.shape[1], 1 + weights.shape[1] // (32 * count)), 1)
    for row, values, bar in zip(best, weights, np.partition(peaks, -count, 1)[:, -count], strict=True):
        near = np.flatnonzero(values >= bar)
        row[:] = near[np.argsort(-values[near], kind="stable")[:count]]
    return best


def floors(topics: np.ndarray) -> np.ndarray:
    """(K,) the probability that a word must exceed to be a topic's own. Most words of a small topic tie at what the
    prior gives them, and to list those would be to list the start of the alphabet."""
    least = topics.min(1) * (1 + 1e-6)
    tied = (topics <= least[:, None]).sum(1) > max(topics.shape[1] / 2, 30)
    return np.where(tied & (len(topics) > 1), least, 0)


def frex_columns(topics: np.ndarray, count: int) -> np.ndarray:
    """(K, count) best first, and then −1 where a topic has too few words of its own.

    Words go by the harmonic mean of their two ranks within a topic: of the probability φ_kw, and of the exclusivity
    φ_kw / Σ_j φ_jw (Bischof and Airoldi 2012). Both weigh the same, as in the R package stm.
    """
    topics = np.asarray(topics, np.float64)
    size, total = topics.shape[1], topics.sum(0).clip(1e-300)
    best = np.full((len(topics), min(count, size)), -1)
    for row, topic, floor, likeliest in zip(best, topics, floors(topics), top_columns(topics, count), strict=True):
        measures = np.array([topic, topic / total])
        ordered = np.sort(measures)
        # To match the worst of the likeliest words, a word needs this rank by one measure even if it leads the other.
        least = 1 / (1 / _harmonic(ordered, measures[:, likeliest]).min() - 1 / size)
        near = np.flatnonzero((measures >= ordered[:, [max(int(least) - 1, 0)]]).all(0) & (topic > floor))
        chosen = near[np.argsort(-_harmonic(ordered, measures[:, near]), kind="stable")[:count]]
        row[: len(chosen)] = chosen
    return best


def _harmonic(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(n,) 1 / (1/r₁ + 1/r₂), for the ranks of (2, n) values in (2, V) sorted rows. Ties get their mean rank."""
    pairs = zip(ordered, values, strict=True)
    first, second = ((row.searchsorted(own) + row.searchsorted(own, "right") + 1) / 2 for row, own in pairs)
    return 1 / (1 / first + 1 / second)
