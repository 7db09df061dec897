"""A topic's words by relevance, λ·log p(w | topic) + (1 − λ)·log(p(w | topic) / p(w)) (Sievert and Shirley 2014)."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError, whole
from ppl_topics.results import Fit
from ppl_topics.results.ranking import floors, top_columns, without_pools
from ppl_topics.viz.shares import known_shares

RELEVANCE = 0.6
_TINY = 1e-30


def overall(topics: np.ndarray, shares: np.ndarray | None) -> np.ndarray:
    """(V,) p(w) under the model. Without documents, every topic counts alike."""
    return (topics.mean(0) if shares is None else shares @ topics).clip(_TINY)


def ranked(topics: np.ndarray, marginal: np.ndarray, weights: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """For each topic, (weights, at most count): its most relevant words at each λ of `weights`, best first."""
    discounts = (1 - weights[:, None]) * np.log(marginal)
    outermost = discounts[[0, -1]]
    for topic, floor in zip(topics, floors(topics), strict=True):
        own = np.flatnonzero(topic > floor)
        if not len(own):
            yield np.empty((len(weights), 0), np.intp)
            continue
        logs = np.log(topic[own])
        # Relevance is linear in λ. So a word that is, at both ends, below the worst of some `count` words never ranks.
        ends = logs - outermost.take(own, 1)
        bars = [ends[:, words].min(1) for words in top_columns(np.vstack([ends, ends.mean(0)]), count)]
        near = np.flatnonzero(np.all([(ends >= bar[:, None]).any(0) for bar in bars], 0))
        yield own[near[top_columns(logs[near] - discounts[:, own[near]], count)]]


def relevant_words(
    fit: Fit,
    count: int = 10,
    layer: int = 0,
    *,
    relevance: float = RELEVANCE,
    corpus: Any = None,
    proportions: Any = None,
) -> pd.DataFrame:
    """Each topic's words, ranked by how likely they are there and how particular to it.

    Relevance is λ·log p(word | topic) + (1 − λ)·log [p(word | topic) / p(word)] (Sievert and Shirley 2014). A stem is
    given as its commonest whole word.

    Args:
        fit: A fitted model.
        count: The most words of each topic.
        layer: Of a layered model; 0 is nearest the words.
        relevance: λ. At 1 words are ranked by probability, and at 0 by how particular they are.
        corpus: The documents; by default the fit's own. A loaded fit has none.
        proportions: `fit.transform(corpus)`, if it is at hand, to save computing it again.

    Returns:
        Rows of `topic`, `word`, its `probability` there and `overall`, and the topic's `name`; best first.

    Examples:
        >>> pt.viz.relevant_words(fit, count=3).shape
        (15, 5)
    """
    if not isinstance(relevance, Real) or not 0 <= relevance <= 1:
        raise InputError(f"relevance must be a number from 0 to 1, not {relevance!r}")
    topics = fit.topic_word(layer)
    marginal = overall(topics, known_shares(fit, corpus, layer, proportions))
    listed = without_pools(topics, fit)
    best = [row for (row,) in ranked(listed, marginal, np.array([float(relevance)]), whole("count", count))]
    topic, word = np.repeat(np.arange(len(best)), list(map(len, best))), np.concatenate(best)
    words = [fit.whole_words[i] for i in word]
    table = {"topic": topic, "word": words, "probability": topics[topic, word], "overall": marginal[word]}
    return pd.DataFrame(table | {"name": np.array(fit.topic_names(layer), object)[topic]})
