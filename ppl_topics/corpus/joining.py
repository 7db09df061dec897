"""Several corpora as one, and the words that later documents add to a vocabulary."""

import warnings
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.corpus import checks
from ppl_topics.corpus.corpus import Corpus
from ppl_topics.corpus.text.preprocessor import Preprocessor
from ppl_topics.corpus.vocabulary import DEFAULT_WORDS, Limits, column_sums
from ppl_topics.errors import InputError, InputWarning


def joined(parts: Sequence[Corpus], vocabulary: list[str], preprocessor: Preprocessor) -> Corpus:
    """In memory, and in order. A label, a column or an embedding that a part lacks is missing there. Anything else,
    such as the texts or covariates, is kept only if all have it."""
    parts = [Corpus.of(part, preprocessor) for part in parts]
    place: dict[str, int] = {}
    columns = [np.array([place.setdefault(w, len(place)) for w in part._all_words], np.int32) for part in parts]
    counts = [
        sparse.csr_matrix((own.data, onto[own.indices], own.indptr), (own.shape[0], len(place)))
        for own, onto in zip((part._all_counts for part in parts), columns, strict=True)
    ]

    def column(name: str, cells: list[Any]) -> np.ndarray:
        filled = [np.full(len(part), None) if own is None else own for part, own in zip(parts, cells, strict=True)]
        if len({own.dtype for own in filled}) == 1:
            return np.concatenate(filled)
        return checks.checked_column(name, [cell for own in filled for cell in own], sum(map(len, parts)))

    rows: dict[str, Any] = {}
    for name in (field.name for field in fields(Corpus)):
        values = [getattr(part, name) for part in parts]
        if all(isinstance(value, np.ndarray) and value.shape[1:] == values[0].shape[1:] for value in values):
            rows[name] = np.concatenate(values)
    labels, names = [part.labels for part in parts], dict.fromkeys(name for part in parts for name in part.columns)
    rows["labels"] = None if all(own is None for own in labels) else column("labels", labels)
    rows["columns"] = {name: column(name, [part.columns.get(name) for part in parts]) for name in names}
    if any(part.embeddings is not None for part in parts):
        rows |= _embeddings(parts)
    if any(part.sources is not None for part in parts):  # each part numbers its documents from 0
        sources = [np.arange(len(part)) if part.sources is None else part.sources for part in parts]
        firsts = np.cumsum([0, *(own.max(initial=-1) + 1 for own in sources)])
        rows["sources"] = np.concatenate([own + first for own, first in zip(sources, firsts, strict=False)])
    skipped = tuple(note for part in parts for note in part.skipped)
    return Corpus(sparse.vstack(counts, "csr"), list(place), vocabulary, preprocessor, skipped=skipped, **rows)


def _embeddings(parts: Sequence[Corpus]) -> dict[str, Any]:
    widths = {part.embeddings.shape[1] for part in parts if part.embeddings is not None}
    encoders = {part.encoder for part in parts if part.encoder is not None and part.embeddings is not None}
    if len(widths) > 1 or len(encoders) > 1:
        raise InputError("the documents' embeddings must all come from one encoder, and be of one length")
    if lacking := sum(len(part) for part in parts if part.embeddings is None):
        warnings.warn(f"{lacking:,} documents have no embeddings, so only their words count", InputWarning, 2)
    rows = [np.zeros((len(part), *widths), "f") if part.embeddings is None else part.embeddings for part in parts]
    projected = {"covariates": None} if any(part.projected for part in parts) else {}
    return {"embeddings": np.vstack(rows), "encoder": next(iter(encoders), None)} | projected


def limits_of(preprocessor: Preprocessor) -> Limits:
    """Those that it was made with. Words that came as tokens or counts had none."""
    usual = Limits(1, 1.0) if preprocessor.guessed else Limits(max_words=DEFAULT_WORDS)
    return Limits(**{name: preprocessor.given.get(name, value) for name, value in vars(usual).items()})


def within(corpus: Corpus, limits: Limits) -> Corpus:
    """With the vocabulary that these limits choose."""
    return replace(corpus, _choice=limits)


def added_words(both: Corpus, new: Corpus, limits: Limits) -> list[str]:
    """The words of the `new` documents that the vocabulary of `both` lacks, and that `limits` let through when all the
    documents are counted. So what was too common stays out, and what was too rare may now be common enough."""
    documents = column_sums(new._all_counts)[0]
    used = {word for word, count in zip(new._all_words, documents.tolist(), strict=True) if count}
    used.difference_update(both.vocabulary)
    return [word for word in within(both, limits).vocabulary if word in used]
