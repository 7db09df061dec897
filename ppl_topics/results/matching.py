"""Which topic of one fit is which of another, whatever their vocabularies."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ppl_topics.errors import InputError
from ppl_topics.results import alignment

if TYPE_CHECKING:
    import pandas as pd

    from ppl_topics.results.fit import Fit

_TIE = 1e-3  # of similarity; topics that no document uses are all alike, and keep their numbers


def places(words: Sequence[str], vocabulary: Sequence[str]) -> np.ndarray:
    """Each word's column in the vocabulary, or −1."""
    column = {word: i for i, word in enumerate(vocabulary)}
    return np.fromiter((column.get(word, -1) for word in words), np.intp, len(words))


def match_topics(reference: Any, topics: Any, layer: int = 0) -> np.ndarray:
    """Pair two sets of topics, which every fit numbers in its own way. `Fit.match` also says how alike they are.

    Args:
        reference: (K, V) topics, or a fit.
        topics: (K, V) topics; or another fit, whose vocabulary may differ.
        layer: Of the fits.

    Returns:
        (K,) the order that puts `topics[order]` closest to `reference`, in total squared Hellinger distance. For fits,
        each topic's partner in the second, or −1 if that has too few.

    Examples:
        >>> pt.match_topics(fit.topic_word(), fit.topic_word()[::-1]).tolist()
        [4, 3, 2, 1, 0]
    """
    fits = [hasattr(each, "vocabulary") for each in (reference, topics)]
    if all(fits):
        return _partners(fit_similarities(reference, topics, layer))
    if any(fits) or np.shape(reference)[1:] != np.shape(topics)[1:]:
        raise InputError("give two arrays of topics over one vocabulary, or two fits, whose vocabularies may differ")
    return alignment.match_topics(reference, topics)


def match_table(fit: "Fit", other: "Fit", layer: int) -> "pd.DataFrame":
    import pandas as pd

    if not isinstance(other, type(fit)):
        raise InputError(f"topics are matched with those of another Fit, not of a {type(other).__name__}")
    table = fit_similarities(fit, other, layer)
    found, topics = _partners(table), np.arange(len(table))
    columns = {
        "topic": topics,
        "name": fit.topic_names(layer),
        "other": pd.Series(found, dtype="Int64").where(found >= 0),
        "other_name": np.array([*other.topic_names(layer), None], object)[found],
        "similarity": np.where(found >= 0, table[topics, found], np.nan),
    }
    return pd.DataFrame(columns)


def _partners(table: np.ndarray) -> np.ndarray:
    found, (rows, columns) = np.full(len(table), -1), alignment.pairs(table + _TIE * np.eye(*table.shape))
    found[rows] = columns
    return found


def fit_similarities(first: "Fit", second: "Fit", layer: int) -> np.ndarray:
    """(K, K′) over the words that both have, so that a change of stop words does not count as a change of subject.
    A topic with less of its weight there than the fit's typical one is scaled up only as far as that one is."""
    spelt = [_spelt(first, second), _spelt(second, first)]
    if not (shared := sorted(set(spelt[0]) & set(spelt[1]))):
        raise InputError("the two fits share no word, so their topics cannot be compared")
    topics = []
    for fit, words in zip((first, second), spelt, strict=True):
        rows = np.flatnonzero((columns := places(words, shared)) >= 0)
        onto = sparse.csr_matrix((np.ones(len(rows)), (rows, columns[rows])), (len(words), len(shared)))
        weights = fit.topic_word(layer) @ onto
        kept = weights.sum(1, keepdims=True)
        topics.append(weights / kept.clip(max(np.median(kept), 1e-300)))
    return alignment.similarities(*topics)


def _spelt(fit: "Fit", other: "Fit") -> list[str]:
    """The fit's words as the other would write them, where that one tells fewer apart."""
    own, theirs = fit.preprocessor, other.preprocessor
    words = [word.lower() for word in fit.vocabulary] if theirs.lowercase else fit.vocabulary
    return theirs.reduced(words) if (theirs.stem, theirs.lemmatize) > (own.stem, own.lemmatize) else words
