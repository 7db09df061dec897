"""One view of every engine's result: draws of the program's sites, with topics numbered as the fit numbers them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ppl_topics.compute.blas import single_threaded
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, whole
from ppl_topics.models.base import Shape
from ppl_topics.models.isolation import isolated
from ppl_topics.models.parts.likelihoods import Mixture, log_likelihoods
from ppl_topics.results.alignment import match_layers, match_topics, relabelled
from ppl_topics.results.draws import Dirichlets, fingerprint, means, sampled, spread, unpack
from ppl_topics.results.fit import Fit
from ppl_topics.results.sealing import key_of
from ppl_topics.tracing.axes import NAMED, Axes, site_axes, topic_axis
from ppl_topics.tracing.relabelling import Rule, site_rules

Values = dict[str, np.ndarray]
_FROM_GUIDE = 100
# Topics swap places within a chain only in small problems. In others, one match serves a whole chain.
_MATCH_EACH_BELOW = 30_000_000  # K²·V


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
        self._orders: dict[tuple[int, int], list[np.ndarray] | None] = {}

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
        return site_axes(self.fit.model, self._shape)

    @cached_property
    def unaligned(self) -> list[str]:
        """The sites that cannot be relabelled, if some draw numbers its topics otherwise than the fit."""
        if not self.fit.draws or not any(self.orders(*place) for place in np.ndindex(self.chains, len(self))):
            return []
        return [name for name, (kind, _) in self._rules.items() if kind == "unknown"]

    def __iter__(self) -> Iterator[tuple[int, int, Values]]:
        """(chain, draw, the sites' values), one at a time, since together they may be large."""
        return ((chain, draw, self.at(chain, draw)) for chain in range(self.chains) for draw in range(len(self)))

    def at(
        self, chain: int, draw: int, *, expected: bool = False, aligned: bool = True, words: np.ndarray | None = None
    ) -> Values:
        """With `expected`, a site that the sampler sums out is at its conditional mean, and is not drawn. If not
        `aligned`, topics are in the chain's own order. Given (K, n) `words`, each topic has only those columns."""
        fit, index = self.fit, int(self.indices[draw])
        rng = np.random.default_rng([self._seed, chain, index])
        if fit.draws is None:
            if self.is_point:
                values = fit.parameters | {"topic_word": fit.topic_word()} | self._proportions
            else:
                values = fit.inferencer.sample(self.corpus, int(rng.integers(2**63)))
            if words is not None and "topic_word" in values:
                values = values | {"topic_word": _at_words(values["topic_word"], words)}
            return values
        packed, local = fit.draws.chains[chain][index], fit.draws.local
        # The shared sites first, so that their values are the same with the documents and without.
        stored = self._shared(packed, local)
        stored |= {name: unpack(parts)[self._places] for name, parts in packed.items() if name in local and self._own}
        if "topic_word" not in stored:
            return means(stored) if expected else sampled(stored, rng)
        if words is not None:
            orders = self.orders(chain, draw)
            stored["topic_word"] = _at_words(stored["topic_word"], words[np.argsort(orders[0])] if orders else words)
        values = means(stored) if expected else sampled(stored, rng)
        if words is not None:
            values["topic_word"] = values["topic_word"][..., : words.shape[1]]
        values = self.aligned(values, chain, draw) if aligned else values
        return values if self._own else values | self._proportions

    def topics(self, chain: int, draw: int) -> np.ndarray:
        """(K, V) the conditional mean of a stored draw's topics, over any groups, with the fit's numbers."""
        assert self.fit.draws is not None
        packed, orders = self.fit.draws.chains[chain][self.indices[draw]], self.orders(chain, draw)
        topics = self._shared(packed, self.fit.draws.local)["topic_word"]
        topics = topics.mean() if isinstance(topics, Dirichlets) else topics
        return (topics.mean(0) if topics.ndim == 3 else topics)[orders[0] if orders else slice(None)]

    def aligned(self, values: Values, chain: int, draw: int) -> Values:
        """Sites whose topics are numbered as in this stored draw, with the fit's numbers."""
        orders = self.orders(chain, draw)
        return values if orders is None else relabelled(values, self.axes, orders, self._rules)

    def orders(self, chain: int, draw: int) -> list[np.ndarray] | None:
        """For each layer, which of a stored draw's topics the fit calls 0, 1, ... None if they need no new numbers."""
        stored, references = self.fit.draws, self.fit.inferencer.topics
        if not stored or "topic_word" not in stored.chains[0][0] or len(self._free) < 2:
            return None
        index = int(self.indices[draw]) if len(references[0]) * references[0].size < _MATCH_EACH_BELOW else -1
        if (chain, index) not in self._orders:
            shared = self._shared(stored.chains[chain][index], stored.local)
            factors: Any = self.fit.model.factors(means(shared))  # type: ignore[arg-type]
            with single_threaded():
                if first := self._free[0]:
                    free = match_topics(references[0][first:], factors[0][first:])
                    orders = [np.append(np.arange(first), first + free)]
                else:
                    orders = match_layers(references, factors)
            self._orders[chain, index] = orders if any((np.diff(order) < 0).any() for order in orders) else None
        return self._orders[chain, index]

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

    def _shared(self, packed: dict[str, Any], local: list[str]) -> dict[str, Any]:
        sites = {name: unpack(parts) for name, parts in packed.items() if name not in local}
        inferencer: Any = self.fit.inferencer
        return inferencer.with_priors(sites) if any(getattr(v, "recomputed", False) for v in sites.values()) else sites

    @cached_property
    def _shape(self) -> Shape:
        shape = getattr(self.fit.inferencer, "shape", None)
        return shape or Shape(self.fit.vocabulary, self.fit.inferencer.num_covariates)

    @cached_property
    def _rules(self) -> dict[str, Rule]:
        return site_rules(self.fit.model, self._shape, self.axes)

    @cached_property
    def _free(self) -> np.ndarray:
        """The bottom topics whose order means nothing. Named and seeded ones come first, and keep their places."""
        model, size = self.fit.model, len(self.fit.inferencer.topics[0])
        fixed = max(len(model.layer_names(0)), len(getattr(model, "seeds", ())))
        return np.arange(0 if model.interchangeable else fixed if fixed and self.fit.num_layers == 1 else size, size)

    @cached_property
    def _counts(self) -> Any:
        return self.corpus and Batch.of(self.corpus).counts

    @cached_property
    def _proportions(self) -> Values:
        return {} if self.corpus is None else {"doc_topic": self.fit.transform(self.corpus)}


def _at_words(topics: Any, columns: np.ndarray) -> Any:
    """(..., K, n) of (..., K, V) topics. Dirichlets get a last column for all other words, and so stay Dirichlets."""

    def taken(table: Any, shape: tuple[int, ...]) -> np.ndarray:
        places = np.broadcast_to(columns, (*shape[:-1], columns.shape[1]))
        return np.take_along_axis(np.broadcast_to(table, shape), places, -1)

    if not isinstance(topics, Dirichlets):
        return taken(topics, topics.shape)
    shape, prior = topics.counts.shape, np.atleast_1d(topics.prior)
    part = taken(topics.counts, shape) + taken(prior, shape).astype(np.float64)
    total = topics.counts.sum(-1) + prior.sum(-1, np.float64) * (shape[-1] / prior.shape[-1])
    return Dirichlets(np.concatenate([part, (total - part.sum(-1)).clip(0)[..., None]], -1), 0)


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
