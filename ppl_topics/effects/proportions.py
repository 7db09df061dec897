"""Topic proportions that can be averaged and regressed without bias.

`transform` pulls a short document's proportions towards the prior, so differences between groups shrink. But
E[x_d / n_d | θ_d] = φᵀθ_d is linear in θ_d, so with p the corpus's word distribution

    W = φ / p,      θ̃_d = (Wφᵀ)⁻¹ W x_d / n_d,      E[θ̃_d | θ_d] = θ_d.

One θ̃_d is noisy and can be negative; a weighted sum of them is unbiased. It is worked out under each draw of φ.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy import sparse

from ppl_topics.compute.blas import single_threaded
from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError
from ppl_topics.inference.predict.batches import new_batches
from ppl_topics.results import Fit
from ppl_topics.results.hierarchy import topics_over_words
from ppl_topics.results.posterior import Posterior
from ppl_topics.tracing.structure import typical_value

_DRAWS, _DRAWN_CELLS = (10, 50), 10**8  # between these many draws of the topics, with about so many numbers in all
_ALIKE = 0.01  # an eigenvalue of the topics' correlations below which words cannot tell them apart

SHRUNK = (
    "This model's words are not a mixture of its topics, so the documents' inferred proportions are used as they are: "
    "differences may be too small, and the intervals leave out the uncertainty of the topics."
)
NO_DRAWS = (
    "The fit has no draws of its topics, so the intervals leave out the topics' own uncertainty, and differences "
    "between short documents may be too large. A fit by Gibbs that keeps its draws has neither fault."
)
FROM_GUIDE = (
    "The fit is variational, so the intervals leave out much of the topics' own uncertainty, and any error of the "
    "approximation. A fit by Gibbs has neither fault."
)
TOO_ALIKE = "Some topics are too alike to be told apart by their words, so differences among them may be too small."


class Unshrunk:
    """θ̃ for a corpus on the fit's vocabulary. `inferred` is `transform`'s result, if it is at hand."""

    def __init__(self, fit: Fit, corpus: Corpus, layer: int = 0, inferred: np.ndarray | None = None) -> None:
        self.fit, self.corpus, self.layer, self._given = fit, corpus, layer, inferred
        self._topics = fit.topic_word(layer)
        self.chained = fit.draws is not None  # whether the draws are a Markov chain's
        #: What the estimates leave out. It is complete after `sums`.
        self.notes: list[str] = []

    @single_threaded()
    def sums(self, weights: Any) -> tuple[np.ndarray, np.ndarray]:
        """Σ_d weights[i, d]·θ̃_d under each draw, (S, m, K); and θ̃, (D, K), averaged over the draws.
        An empty document must have no weight."""
        groups = topic_groups(self.fit, self.corpus)
        if groups is None:
            self.notes = [SHRUNK]
            return np.asarray(weights @ self._inferred)[None], self._inferred
        weights = sparse.csc_matrix(weights) if sparse.issparse(weights) else weights
        parts = [_Part(self.corpus, weights, groups, group, self._typical) for group in np.unique(groups).tolist()]
        draws = [sum(part.add(topics, self) for part in parts) for topics in self._draws(1 + groups.max())]
        each = np.empty((len(self.corpus), len(self._topics)))
        for part in parts:
            each[part.rows] = part.each(self, len(draws))
        if any(part.kept is not None for part in parts):
            self.notes.append(TOO_ALIKE)
        return np.array(draws), each

    @cached_property
    def _inferred(self) -> np.ndarray:
        return self.fit.transform(self.corpus, self.layer) if self._given is None else self._given

    @cached_property
    def _typical(self) -> np.ndarray:
        """(K,) rough shares of the topics, by EM on the whole corpus. They only set the words' weights."""
        size, totals = len(self._topics), np.asarray(self.corpus.counts.sum(0)).ravel() / self.corpus.num_tokens
        shares = np.full(size, 1 / size)
        for _ in range(20):
            shares *= self._topics @ (totals / (shares @ self._topics).clip(1e-300))
        return shares + 0.02 / size

    def _draws(self, groups: int) -> Iterator[np.ndarray]:
        """This layer's topics, (K, V) or (G, K, V), in the fit's order."""
        fit, count = self.fit, int(np.clip(_DRAWN_CELLS // (groups * self._topics.size), *_DRAWS))
        if fit.draws and "topic_word" in fit.draws.chains[0][0]:
            self.notes = []
        elif fit.draws is None and fit.inferencer.has_guide:
            self.notes, count = [FROM_GUIDE], _DRAWS[0]
        else:
            self.notes = [NO_DRAWS]
            yield self._topics if self.layer else fit.parameters.get("topic_word", self._topics)
            return
        posterior, chain = Posterior(fit, documents=0, draws=count), best_chain(fit)
        for draw in range(len(posterior)):
            sites: Any = posterior.at(chain, draw)
            layers = topics_over_words(fit.model.factors(sites)) if self.layer else [sites["topic_word"]]  # type: ignore[arg-type]
            topics = np.asarray(layers[self.layer], np.float64)
            yield topics / topics.sum(-1, keepdims=True)


class _Part:
    """The documents that share one set of topics. Their words are summed before any draw, so a draw costs the same
    for any number of documents."""

    def __init__(self, corpus: Corpus, weights: Any, groups: np.ndarray, group: int, typical: np.ndarray) -> None:
        self.rows = np.flatnonzero(groups == group) if np.ptp(groups) else slice(None)
        self._counts = corpus.counts[self.rows] if np.ptp(groups) else corpus.counts
        self._scale = 1 / corpus.lengths[self.rows].clip(1)
        self._weights, self._group, self._typical = weights[:, self.rows], group, typical
        self._pooled = self._weights @ sparse.diags(self._scale) @ self._counts
        self._reader: Any = 0  # Σ over the draws of (Wφᵀ)⁻¹W
        self.kept: np.ndarray | None = None  # and of the part of `transform`'s result that stays as it is

    def add(self, topics: np.ndarray, whole: Unshrunk) -> np.ndarray:
        topics = topics[self._group] if topics.ndim == 3 else topics
        weights = topics / (self._typical @ topics).clip(1e-300)
        gram = weights @ topics.T
        scale = np.sqrt(gram.diagonal())[:, None]
        values, vectors = np.linalg.eigh(gram / scale / scale.T)
        clear, unclear = vectors[:, values >= _ALIKE] / scale, vectors[:, values < _ALIKE]
        reader = weights.T @ (clear / values[values >= _ALIKE] @ clear.T)
        self._reader += reader
        sums = np.asarray(self._pooled @ reader)
        if unclear.size:  # in these directions the inverse would be all noise
            kept = (unclear * scale) @ (unclear / scale).T
            self.kept = kept if self.kept is None else self.kept + kept
            sums += self._weights @ whole._inferred[self.rows] @ kept
        return sums

    def each(self, whole: Unshrunk, draws: int) -> np.ndarray:
        found = self._counts @ (self._reader / draws)
        found *= self._scale[:, None]
        return found if self.kept is None else found + whole._inferred[self.rows] @ (self.kept / draws)


def documents_of(fit: Fit, documents: Any) -> Corpus | None:
    """The given documents on the fit's vocabulary; failing those its own, which a loaded fit lacks."""
    if not isinstance(fit, Fit):
        raise InputError(f"expected a Fit, such as pt.fit and pt.load give, not a {type(fit).__name__}")
    corpus = fit.corpus if documents is None else fit.prepare(documents)
    if corpus is not None and not corpus.num_tokens:
        raise InputError(f"none of the {len(corpus):,} documents has a word of the model's vocabulary")
    return corpus


def best_chain(fit: Fit) -> int:
    """The chain that the fit's topics come from. Another may have found other topics."""
    if "kept" not in fit.trace:
        return 0
    kept = fit.trace["kept"].astype(bool)
    return int(np.argmax(np.where(kept, fit.trace["log_joint"], 0).sum(1) / kept.sum(1).clip(1)))


def topic_groups(fit: Fit, corpus: Corpus) -> np.ndarray | None:
    """(D,) which of the sets of topics each document's words are a mixture of, or None if they are of none."""
    if fit.inferencer.is_mixture or getattr(fit.model, "mixture_in_mean", False):
        return np.zeros(len(corpus), np.int64)
    program = getattr(fit.inferencer, "program", None) or getattr(fit.inferencer, "variational", None)
    if program is None or not program.uses_named_topics:
        return None
    found = []
    with program.running(), torch.no_grad():
        for batch in new_batches(program, corpus, program.numbered):
            sites = program.record("model", batch, partial(typical_value, engine="Gibbs"))
            groups = sites[program.words].fn.groups
            if groups is None or any(site.latent and site.local and site.discrete for site in sites.values()):
                return None
            found.append(groups.numpy())
    return np.concatenate(found)
