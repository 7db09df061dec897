"""Scores of the topics' top words."""

import warnings
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.corpus import Corpus, checks
from ppl_topics.errors import InputError, InputWarning, whole
from ppl_topics.results import Fit
from ppl_topics.results.ranking import top_columns, without_pools

_NAMED = 50  # words in a warning


def coherence(
    fit: Fit, corpus: Any, *, top: int = 10, layer: int = 0, per_topic: bool = False, window: int | None = None
) -> Any:
    """How much each topic's top words occur together: their mean NPMI, from −1 to 1. Higher is better.

    NPMI = log(p_ij / (p_i·p_j)) / −log p_ij, where probabilities are shares of the corpus's non-empty documents. A pair
    that never occurs together scores −1, and one that is in every document scores 1. A warning names the top words that
    the corpus lacks altogether.

    Args:
        fit: A fitted model.
        corpus: The documents in which to count.
        top: How many words of each topic.
        layer: Of a layered model; 0 is nearest the words.
        per_topic: Give each topic's score.
        window: Count in runs of this many tokens, as Lau, Newman and Baldwin (2014) do. Partial ones at each end are
            included, and an unseen pair scores 0. `corpus` must then be texts or token lists.

    Returns:
        The mean over the topics, or (K,) with `per_topic`.

    Examples:
        >>> pt.coherence(fit, train, per_topic=True).shape
        (5,)
    """
    best = top_columns(without_pools(fit.topic_word(layer), fit), whole("top", top, 2))
    if window is None:
        corpus = fit.prepare(corpus)
        parts: Iterable[Any] = [corpus.counts[~corpus.empty]]
    else:
        parts = _windows(fit, corpus, np.unique(best), whole("window", window, 2, 1000))
    size, together = 0, np.zeros((*best.shape, best.shape[1]))
    for part in parts:
        present = part.astype(bool).astype(np.float64).tocsc()
        size += present.shape[0]
        together += [(present[:, words].T @ present[:, words]).toarray() for words in best]
    if not size or len(fit.vocabulary) < 2:
        raise InputError("coherence needs two words in the vocabulary, and documents that hold some of its words")
    first, second = np.triu_indices(best.shape[1], 1)
    joint, alone = together[:, first, second] / size, together.diagonal(0, 1, 2) / size
    if lacking := list(dict.fromkeys(fit.vocabulary[word] for word in best[alone == 0])):
        shown = ", ".join(lacking[:_NAMED]) + (f" and {len(lacking) - _NAMED:,} more" if len(lacking) > _NAMED else "")
        message = f"the reference documents lack {len(lacking):,} of the topics' top words, whose pairs score"
        warnings.warn(f"{message} {-1 if window is None else 0} in coherence: {shown}", InputWarning, 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        npmi = np.log(joint / (alone[:, first] * alone[:, second])) / -np.log(joint)
    scores = np.select([joint == 0, joint == 1], [-1 if window is None else 0, 1], npmi).mean(1)
    return scores if per_topic else float(np.mean(scores))


def _windows(fit: Fit, documents: Any, words: np.ndarray, window: int) -> Iterator[sparse.coo_matrix]:
    """(windows, V) counts of `words`, a few documents at a time. n tokens lie in n + window − 1 windows."""
    if isinstance(documents, Corpus):
        raise InputError("a Corpus has lost the order of its words; for a window, give the texts or token lists")
    documents, column = checks.as_list("documents", documents), {fit.vocabulary[i]: i for i in words}
    lists = checks.checked_tokens(fit.preprocessor.tokenize(d) if isinstance(d, str) else d for d in documents)
    while part := list(islice(lists, 1 + 20_000 // window)):
        gap = [-1] * (window - 1)
        line = np.array([i for tokens in part if tokens for i in [column.get(t, -1) for t in tokens] + gap], np.intp)
        places = np.flatnonzero(line >= 0)
        cells = (places[:, None] + np.arange(window)).ravel(), np.repeat(line[places], window)
        yield sparse.coo_matrix((np.ones(len(cells[0])), cells), (len(line), len(fit.vocabulary)))


def diversity(fit: Fit, *, top: int = 25, layer: int = 0) -> float:
    """How little the topics' top words overlap.

    Args:
        fit: A fitted model.
        top: How many words of each topic.
        layer: Of a layered model; 0 is nearest the words.

    Returns:
        The share of distinct words among them all. Near 0, topics repeat each other.

    Examples:
        >>> pt.diversity(pt.from_topics([[3, 2, 0], [0, 2, 3]], ["tax", "plan", "war"]), top=2)
        0.75
    """
    words = top_columns(without_pools(fit.topic_word(layer), fit), whole("top", top))
    return len(np.unique(words)) / words.size
