"""From an embedding to the few coordinates that tell topics apart.

Most of an embedding's variance is particular to its document. Averaging it with its nearest neighbours, several times,
leaves what documents on one subject share. Doing that to a new document would need the training documents, so the
averages are regressed on the embeddings, and only that linear map is kept.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from ppl_topics.compute.blas import single_threaded
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.embeddings import SUGGESTED, SentenceEncoder
from ppl_topics.errors import InputError, InputWarning
from ppl_topics.models.parts.design import Design

_SAMPLE = 5000  # documents that the map is learned from
_COMPONENTS, _NEIGHBOURS, _ROUNDS = 64, 10, 7
_PER_INPUT, _PER_OUTPUT = 5, 10  # documents for each dimension, so that the map cannot hold any one of them
_PROBE = "Two encoders of one name should give this sentence the same embedding."


@dataclass(frozen=True, eq=False)
class Projection:
    """A coding that gives an embedding e the direction of (e/|e| − `centre`)·`weights`, or zeros if there is none."""

    centre: np.ndarray  # (E,)
    weights: np.ndarray  # (E, P)
    encoder: SentenceEncoder | None = None
    probe: np.ndarray | None = None  # (E,) what the encoder made of a fixed sentence

    @classmethod
    def of(cls, corpus: Corpus, encoder: SentenceEncoder | None, width: int, num_topics: int) -> Self:
        """With `width` coordinates, if the documents are enough for so many."""
        corpus = embedded(corpus, encoder)
        rows, probe = corpus.embeddings, _probe(encoder) if encoder and corpus.encoder else None
        if rows is None:
            raise InputError(
                "contextual needs the documents' embeddings: attach them with corpus.with_data(embeddings=array) or "
                f"--embeddings, or give texts and name an encoder, as in encoder={SUGGESTED!r} or --encoder"
            )
        rows = _unit(_sample(rows))
        if len(rows) < 2 * _PER_OUTPUT:
            raise InputError(
                f"contextual needs {2 * _PER_OUTPUT} or more documents with different embeddings, not {len(rows)}"
            )
        centre, neighbours = rows.mean(0), int(np.clip(len(rows) // (15 * num_topics), 2, _NEIGHBOURS))
        with single_threaded():
            weights = _smoothing_map(rows - centre, min(width, len(rows) // _PER_OUTPUT), neighbours)
        return cls(centre, weights, encoder, probe)

    @property
    def width(self) -> int:
        return int(self.weights.shape[1])

    def applied(self, corpus: Corpus) -> Corpus:
        """With its coordinates as covariates."""
        encoder = (corpus.encoder if corpus.embeddings is None else None) or self.encoder
        if encoder and corpus.texts is not None and not _has_embeddings(corpus, encoder):
            self._check(encoder)
        corpus = embedded(corpus, encoder)
        if (rows := corpus.embeddings) is None:
            if not corpus.projected:  # as it is if its embeddings were taken away on purpose
                lack = "no text to embed" if encoder else "no embeddings, and the fit has no encoder"
                advice = "attach embeddings with corpus.with_data(embeddings=array) or --embeddings"
                warnings.warn(f"these documents have {lack}, so only their words count; {advice}", InputWarning, 2)
            return _projected(corpus, np.zeros((len(corpus), self.width)))
        if rows.shape[1] != len(self.centre):
            raise InputError(f"the fit's embeddings had {len(self.centre):,} numbers, and these have {rows.shape[1]:,}")
        return _projected(corpus, self._coordinates(rows))

    def of_words(self, corpus: Corpus) -> Corpus:
        """With the coordinates of the counted words alone, in a random order; or of nothing, if there is no encoder."""
        words, rng = np.array(corpus.vocabulary, object), np.random.default_rng(0)
        texts = (" ".join(rng.permutation(np.repeat(words[row.indices], row.data))) for row in corpus.counts)
        return self.applied(replace(corpus, texts=np.fromiter(texts, object), embeddings=None, projected=True))

    def _coordinates(self, rows: np.ndarray) -> np.ndarray:
        with single_threaded():
            blocks = (rows[first : first + _SAMPLE].astype(np.float64) for first in range(0, len(rows), _SAMPLE))
            return np.vstack([_unit((_unit(b) - self.centre) @ self.weights) * b.any(1, keepdims=True) for b in blocks])

    def _check(self, encoder: SentenceEncoder) -> None:
        if self.probe is not None:
            found = _probe(encoder)
            if found.shape != self.probe.shape or found @ self.probe < 0.99:
                raise InputError(f"the encoder {encoder} gives other embeddings than the fit's did ({self.encoder})")

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        centre, weights, name, probe = (state[key] for key in ("centre", "weights", "encoder", "probe"))
        fits = weights.ndim == 2 and centre.shape == weights.shape[:1] and np.shape(probe) in ((), centre.shape)
        if not (fits and np.isfinite(weights).all() and np.isfinite(centre).all()):
            raise ValueError("its map of embeddings is not valid")
        return cls(centre, weights, None if name is None else SentenceEncoder(str(name), asked=False), probe)


class EmbeddingDesign(Design):
    """A design whose one coding, "embeddings", is a `Projection`."""

    def applied(self, corpus: Corpus) -> Corpus:
        return self["embeddings"].applied(corpus) if len(corpus) else corpus


def embedded(corpus: Corpus, encoder: SentenceEncoder | None) -> Corpus:
    """With the embeddings that it has, unless they are known to be another encoder's; or else with this one's."""
    if encoder is None or _has_embeddings(corpus, encoder):
        return corpus
    if corpus.texts is None:
        return replace(corpus, embeddings=None)
    return replace(corpus, embeddings=encoder(corpus.texts), encoder=encoder)


def _has_embeddings(corpus: Corpus, encoder: SentenceEncoder) -> bool:
    return corpus.embeddings is not None and (corpus.encoder is None or encoder.is_like(corpus.encoder))


def _probe(encoder: SentenceEncoder) -> np.ndarray:
    return _unit(encoder([_PROBE]))[0]


def _projected(corpus: Corpus, coordinates: np.ndarray) -> Corpus:
    if corpus.preprocessor.covariates:
        corpus = replace(corpus, preprocessor=replace(corpus.preprocessor, covariates=()))
    return replace(corpus.with_data(covariates=coordinates), projected=True)


def _unit(rows: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    return (rows / np.maximum(lengths, 1e-300)[:, None]).astype(rows.dtype)


def _sample(rows: np.ndarray) -> np.ndarray:
    """Without copies, which would be each other's only neighbours."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(rows.any(1)))[: 20 * _SAMPLE]
    return rows[sorted(list({rows[row].tobytes(): row for row in order}.values())[:_SAMPLE])]


def _principal_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest eigenvalues of rowsᵀ·rows, and their vectors as columns."""
    values, vectors = np.linalg.eigh(rows.T @ rows)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def _smoothing_map(rows: np.ndarray, width: int, neighbours: int) -> np.ndarray:
    """(E, width) from centred embeddings to the principal components of their neighbourhoods' averages."""
    values, axes = _principal_axes(rows, len(rows) // _PER_INPUT)
    scores = rows @ axes
    graph = _nearest(_unit(scores[:, : 2 * _COMPONENTS]), neighbours)
    smooth = _unit(scores[:, : max(_COMPONENTS, width)])
    for _ in range(_ROUNDS):
        smooth = _unit(graph @ smooth)
    targets = smooth @ _principal_axes(smooth, width)[1]
    return axes @ (scores.T @ targets / (values + 1e-3 * values.mean() + 1e-12)[:, None])


def _nearest(points: np.ndarray, count: int) -> sparse.csr_matrix:
    """The symmetric graph of each unit vector's `count` nearest others."""
    found = []
    for first in range(0, len(points), 256):
        distances = points[first : first + 256] @ -points.T
        np.fill_diagonal(distances[:, first:], np.inf)
        found.append(distances.argpartition(count, 1)[:, :count].ravel())
    columns = np.concatenate(found)
    entries = np.ones(len(columns), points.dtype), columns, np.arange(0, len(columns) + 1, count)
    graph = sparse.csr_matrix(entries, (len(points), len(points)))
    return graph + graph.T
