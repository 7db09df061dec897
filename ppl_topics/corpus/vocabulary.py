"""Choosing a vocabulary, and moving counts from one vocabulary to another."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from scipy import sparse

from ppl_topics.corpus.text import Preprocessor
from ppl_topics.errors import InputError, positive, whole


@dataclass(frozen=True)
class Limits:
    """Frequency limits. An integer counts documents, a float is a share of them, and None suits the corpus's size."""

    min_df: float | None = None
    max_df: float | None = None
    max_words: int | None = None

    def __post_init__(self) -> None:
        for name, value in (("min_df", self.min_df), ("max_df", self.max_df)):
            if value is not None and positive(name, value) > 1 and not isinstance(value, Integral):
                raise InputError(f"{name} must be a whole number of documents or a share up to 1.0, not {value!r}")
        if self.max_words is not None:
            whole("max_words", self.max_words)

    def choose(self, counts: sparse.csr_matrix, words: Sequence[str], preprocessor: Preprocessor) -> list[str]:
        """The words to keep, sorted."""
        size = int(np.count_nonzero(np.diff(counts.indptr)))
        least = self.min_df or (1 if size < 100 else 2 if size < 2000 else 5)
        most = self.max_df or (1.0 if size < 2000 else 0.5)
        least, most = (limit if isinstance(limit, Integral) else limit * size for limit in (least, most))
        documents = np.bincount(counts.indices, minlength=len(words))
        within = np.flatnonzero((least <= documents) & (documents <= most)).tolist()
        kept = [i for i in within if preprocessor.accepts(words[i])]
        if self.max_words is not None and len(kept) > self.max_words:
            totals = np.bincount(counts.indices, counts.data, len(words))
            kept = sorted(kept, key=lambda i: (-totals[i], words[i]))[: self.max_words]
        return sorted(words[i] for i in kept)


def project(
    counts: sparse.csr_matrix, words: Sequence[str], vocabulary: Sequence[str], preprocessor: Preprocessor
) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Counts over `words` as counts over `vocabulary`, and each document's number of unknown tokens.

    A token that `preprocessor` refuses (a stop word, say) is dropped without counting as unknown.
    """
    column = {word: i for i, word in enumerate(vocabulary)}
    target = np.fromiter((column.get(word, -1) for word in words), np.int64, len(words))
    known = np.flatnonzero(target >= 0)
    unknown = np.zeros(len(words), np.int64)
    unknown[target < 0] = [preprocessor.accepts(words[i]) for i in np.flatnonzero(target < 0).tolist()]
    moved = counts[:, known]
    moved = sparse.csr_matrix(
        (moved.data, target[known][moved.indices], moved.indptr), shape=(counts.shape[0], len(vocabulary))
    )
    moved.sort_indices()
    return moved, counts @ unknown
