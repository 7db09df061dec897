"""One view of every engine's result: draws of the program's sites, with topics numbered as the fit numbers them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, whole
from ppl_topics.models.base import Shape
from ppl_topics.models.isolation import isolated
from ppl_topics.models.parts.likelihoods import Mixture, log_likelihoods
from ppl_topics.results.alignment import match_layers, relabelled
from ppl_topics.results.draws import fingerprint, means, sampled, spread
from ppl_topics.results.fit import Fit
from ppl_topics.results.sealing import key_of
from ppl_topics.tracing.axes import NAMED, Axes, site_axes, topic_axis

Values = dict[str, np.ndarray]
_FROM_GUIDE = 100


class Posterior:
    """A sampler's stored draws, draws from a guide, or else the point estimate as a single draw.

    corpus:    by default the training documents, if the fit has them.
    documents: the rows whose own sites are wanted, or how many evenly spaced ones; by default all that there are.
    draws:     the most to take of each chain.
    """

    def __init__(
        self, fit: Fit, corpus: Any = None, *, documents: Any = None, draws: int | None = None, seed: int = 0
    ) -> None:
        corpus, stored = fit.corpus if corpus is None else fit.prepare(corpus), fit.draws
        counts = None if corpus is None else fit.inferencer.as_trained(corpus.counts)
        if stored and stored.closed is not None and counts is not None:
            fit = replace(fit, draws=(stored := stored.unsealed(key_of(counts))))
        self.fit, self._seed = fit, whole("seed", seed, 0)
        #: Whether the stored draws' documents are the ones in question.
        self._own = bool(
            stored and stored.has_documents and (counts is None or fingerprint(counts) == stored.fingerprint)
        )
        available = stored.documents if stored and self._own else np.arange(0 if corpus is None else len(corpus))
        self._places = _chosen(available, documents)
        self.rows: np.ndarray = available[self._places]
        self.corpus: Corpus | None = None if corpus is None or not len(self.rows) else corpus[self.rows]
        self.is_point = stored is None and not fit.inferencer.has_guide
        self.chains = len(stored.chains) if stored else 1
        size = len(stored) if stored else 1 if self.is_point else draws or _FROM_GUIDE
        self.indices = spread(size, size if draws is None else whole("draws", draws))

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def has_documents(self) -> bool:
        """Whether the documents' sites are drawn, and not estimated."""
        return bool(len(self.rows)) and (self._own or (self.fit.draws is None and not self.is_point))

    @property
    def steps(self) -> np.ndarray | None:
        """The sweeps at which a sampler's draws were taken."""
        return np.array(self.fit.draws.steps)[self.indices] if self.fit.draws else None

    @cached_property
    def axes(self) -> Axes:
        if self.fit.draws and "topic_word" not in self.fit.draws.chains[0][0]:
            return NAMED
        shape = getattr(self.fit.inferencer, "shape", None)
        return site_axes(self.fit.model, shape or Shape(self.fit.vocabulary, self.fit.inferencer.num_covariates))

    def __iter__(self) -> Iterator[tuple[int, int, Values]]:
        """(chain, draw, the sites' values), one at a time, since together they may be large."""
        return ((chain, draw, self.at(chain, draw)) for chain in range(self.chains) for draw in range(len(self)))

    def at(self, chain: int, draw: int, *, expected: bool = False) -> Values:
        """With `expected`, a site that the sampler sums out is at its conditional mean, and is not drawn."""
        fit, index = self.fit, int(self.indices[draw])
        rng = np.random.default_rng([self._seed, chain, index])
        if self.is_point:
            return fit.parameters | {"topic_word": fit.topic_word()} | self._proportions
        if fit.draws is None:
            return fit.inferencer.sample(self.corpus, int(rng.integers(2**63)))
        stored, local = fit.draws.at(chain, index), fit.draws.local
        stored = {n: v[self._places] if n in local else v for n, v in stored.items() if self._own or n not in local}
        centres = means(stored)
        # The shared sites first, so that their values are the same with the documents and without.
        values = centres if expected else sampled(dict(sorted(stored.items(), key=lambda site: site[0] in local)), rng)
        if "topic_word" not in values:
            return values
        if fit.model.interchangeable:
            orders = match_layers(fit.inferencer.topics, fit.model.factors(centres))  # type: ignore[arg-type]
            if any((np.diff(order) < 0).any() for order in orders):
                values = relabelled(values, self.axes, orders)
        return values if self._own else values | self._proportions

    def log_likelihood(self, values: Values) -> np.ndarray | None:
        """(D,) log p(a document's words | its length and this draw), if the words are at hand."""
        if "log_likelihood" in values:
            return values["log_likelihood"]
        if self.corpus is None or "doc_topic" not in values or not self.fit.inferencer.is_mixture:
            return None
        with isolated(0, threads=1):
            weights, topics = (torch.tensor(values[name], dtype=torch.float32) for name in ("doc_topic", "topic_word"))
            return log_likelihoods(Mixture(weights, topics), self._counts).numpy()

    def dimensions(self, name: str, ndim: int) -> list[str]:
        """The names of a value's axes. One that repeats, as in a covariance, gets a suffix."""
        names = list(self.axes.get(name, ()))
        if len(names) != ndim:
            names = [f"{name}_dim_{axis}" for axis in range(ndim)]
            names[:1] = ["document"] if self.fit.draws and name in self.fit.draws.local else names[:1]
        return [label + "_bis" * names[:axis].count(label) for axis, label in enumerate(names)]

    def coordinates(self) -> dict[str, Any]:
        topics = {topic_axis(layer): np.arange(len(each)) for layer, each in enumerate(self.fit.inferencer.topics)}
        return topics | {"word": self.fit.vocabulary, "document": self.rows}

    @cached_property
    def _counts(self) -> Any:
        return self.corpus and Batch.of(self.corpus).counts

    @cached_property
    def _proportions(self) -> Values:
        return {} if self.corpus is None else {"doc_topic": self.fit.transform(self.corpus)}


def _chosen(available: np.ndarray, documents: Any) -> np.ndarray:
    """Where the wanted rows are among those available."""
    if np.ndim(documents) == 0:
        return spread(len(available), len(available) if documents is None else whole("documents", documents, 0))
    rows = np.array([whole("a document's row", row, 0) for row in documents], np.int64)
    if len(missing := np.setdiff1d(rows, available)):
        raise InputError(
            f"there are no draws of document {missing[0]}: the fit has those of {len(available):,} documents. "
            "A loaded fit needs its training corpus, and a sampler keeps more documents with a larger draw_memory"
        )
    return np.searchsorted(available, rows)
