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

    def bounds(self, counts: sparse.csr_matrix) -> tuple[float, float]:
        """The fewest and the most documents that a word may be in."""
        size = int(np.count_nonzero(counts.indptr[1:] != counts.indptr[:-1]))
        least = self.min_df or (1 if size < 100 else 2 if size < 2000 else 5)
        most = self.max_df or (1.0 if size < 2000 else 0.5)
        least, most = (limit if isinstance(limit, Integral) else limit * size for limit in (least, most))
        return least, most

    def choose(self, counts: sparse.csr_matrix, words: Sequence[str], preprocessor: Preprocessor) -> list[str]:
        """The words to keep, sorted."""
        (least, most), (documents, totals) = self.bounds(counts), column_sums(counts)
        within, wanted = (least <= documents) & (documents <= most), preprocessor.keep_words
        if wanted:
            within |= (documents > 0) & np.fromiter(map(wanted.__contains__, words), bool, len(words))
        kept = [i for i in np.flatnonzero(within).tolist() if preprocessor.accepts(words[i])]
        if self.max_words is not None and len(kept) > self.max_words:
            kept.sort(key=lambda i: (words[i] not in wanted, -totals[i], words[i]))
            kept = [i for rank, i in enumerate(kept) if rank < self.max_words or words[i] in wanted]
        check_vocabulary_size(len(kept))
        chosen = {words[i] for i in kept}
        if preprocessor.negation:
            rare = (words[i] for i in np.flatnonzero(documents).tolist() if words[i] not in chosen)
            chosen |= {pool for pool in map(preprocessor.pool, rare) if pool and pool not in preprocessor.stop_words}
        return sorted(chosen)


class Projection:
    """Moves counts over `words` onto `vocabulary`, by word."""

    def __init__(self, words: Sequence[str], vocabulary: Sequence[str], preprocessor: Preprocessor) -> None:
        column = {word: i for i, word in enumerate(vocabulary)}
        target = np.fromiter((column.get(word, -1) for word in words), np.int32, len(words))
        for i in np.flatnonzero(target < 0).tolist() if preprocessor.negation else ():
            if (pool := preprocessor.pool(words[i])) and preprocessor.accepts(words[i]):
                target[i] = column.get(pool, -1)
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
        waiting = np.zeros(len(self._words), bool)
        waiting[counts.indices] = True
        new = np.flatnonzero(waiting & (self._unknown < 0))
        self._unknown[new] = [self._accepts(self._words[word]) for word in new.tolist()]
        return moved, counts @ self._unknown
