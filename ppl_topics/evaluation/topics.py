"""Scores of the topics' top words."""

from typing import Any

import numpy as np

from ppl_topics.errors import InputError, whole
from ppl_topics.results import Fit
from ppl_topics.results.fit import top_columns


def coherence(fit: Fit, corpus: Any, *, top: int = 10, layer: int = 0, per_topic: bool = False) -> Any:
    """Mean NPMI over the pairs of each topic's `top` words, from −1 to 1. Higher is better.

    NPMI = log(p_ij / (p_i·p_j)) / −log p_ij, where probabilities are shares of the corpus's non-empty documents.
    A pair that never occurs together scores −1, and one that is in every document scores 1.
    """
    corpus = fit.prepare(corpus)
    size = np.count_nonzero(~corpus.empty)
    if not size or len(fit.vocabulary) < 2:
        raise InputError("coherence needs two words in the vocabulary, and documents that hold some of its words")
    present = corpus.counts.astype(bool).astype(np.float64).tocsc()
    scores = []
    for words in top_columns(fit.topic_word(layer), whole("top", top, 2)):
        together = (present[:, words].T @ present[:, words]).toarray() / size
        first, second = np.triu_indices(len(words), 1)
        joint, alone = together[first, second], np.diag(together)
        with np.errstate(divide="ignore", invalid="ignore"):
            npmi = np.log(joint / (alone[first] * alone[second])) / -np.log(joint)
        scores.append(np.select([joint == 0, joint == 1], [-1, 1], npmi).mean())
    return np.array(scores) if per_topic else float(np.mean(scores))


def diversity(fit: Fit, *, top: int = 25, layer: int = 0) -> float:
    """The share of distinct words among all the topics' `top` words. Near 0, topics repeat each other."""
    words = top_columns(fit.topic_word(layer), whole("top", top))
    return len(np.unique(words)) / words.size
