"""Choosing a vocabulary, and moving counts from one vocabulary to another."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from scipy import sparse

from ppl_topics.corpus.checks import check_vocabulary_size
from ppl_topics.corpus.store.mapped import blocks
from ppl_topics.corpus.text.preprocessor import Preprocessor
from ppl_topics.errors import InputError, positive, whole

DEFAULT_WORDS = 20_000


def column_sums(counts: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    """Each word's number of documents, and of tokens. By blocks, since numpy would widen a copy of every entry."""
    documents, tokens = np.zeros((2, counts.shape[1]), np.int64)
    for words, values in zip(blocks(counts.indices), blocks(counts.data), strict=True):
        documents += np.bincount(words, minlength=len(tokens))
        tokens += np.bincount(words, values, len(tokens)).astype(np.int64)
    return documents, tokens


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
        size = int(np.count_nonzero(counts.indptr[1:] != counts.indptr[:-1]))
        least = self.min_df or (1 if size < 100 else 2 if size < 2000 else 5)
        most = self.max_df or (1.0 if size < 2000 else 0.5)
        least, most = (limit if isinstance(limit, Integral) else limit * size for limit in (least, most))
        documents, totals = column_sums(counts)
        within = np.flatnonzero((least <= documents) & (documents <= most)).tolist()
        kept = [i for i in within if preprocessor.accepts(words[i])]
        if self.max_words is not None and len(kept) > self.max_words:
            kept = sorted(kept, key=lambda i: (-totals[i], words[i]))[: self.max_words]
        check_vocabulary_size(len(kept))
        return sorted(words[i] for i in kept)


class Projection:
    """Moves counts over `words` onto `vocabulary`, by word."""

    def __init__(self, words: Sequence[str], vocabulary: Sequence[str], preprocessor: Preprocessor) -> None:
        column = {word: i for i, word in enumerate(vocabulary)}
        target = np.fromiter((column.get(word, -1) for word in words), np.int32, len(words))
        self._width, self._known = len(vocabulary), np.flatnonzero(target >= 0)
        self._target = target[self._known]
        self._words, self._accepts = words, preprocessor.accepts
        self._unknown = np.where(target < 0, -1, 0)  # −1 until the word occurs: a few documents have few of them

    def __call__(self, counts: sparse.csr_matrix) -> tuple[sparse.csr_matrix, np.ndarray]:
        """The new counts, and each document's unknown tokens. Those that the preprocessor refuses are not counted."""
        moved = counts[:, self._known]
        moved = sparse.csr_matrix(
            (moved.data, self._target[moved.indices], moved.indptr), shape=(counts.shape[0], self._width)
        )
        moved.sum_duplicates()  # which also sorts
        for word in np.unique(counts.indices[self._unknown[counts.indices] < 0]).tolist():
            self._unknown[word] = self._accepts(self._words[word])
        return moved, counts @ self._unknown
