"""log p(a document | a draw of the shared sites), which is what leaving a document out calls for.

Given its own proportions, a document is always well predicted, and would be quite differently without them. So its own
sites are integrated out: discrete ones by enumeration, Dirichlet weights by a particle filter, and any others by
importance sampling. Trial runs measure each document's Monte Carlo error, and set its number of samples.
Where the filter serves and the topics are Dirichlet, they are integrated out as well: see `others`.
"""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Dirichlet

from ppl_topics.compute.workers import Workers, balanced_cuts
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, InputWarning
from ppl_topics.models.parts.likelihoods import Mixture, SparsePoisson
from ppl_topics.results.pointwise.importance import Integrand, free_shape
from ppl_topics.results.pointwise.others import Others
from ppl_topics.results.pointwise.particles import log_probabilities
from ppl_topics.results.pointwise.replay import Replay, Sites
from ppl_topics.results.posterior import Values
from ppl_topics.tracing.enumeration import Choice, Scorer, chosen
from ppl_topics.tracing.sites import Site, unwrapped
from ppl_topics.tracing.structure import typical_value, unused

# An error of sd σ multiplies PSIS's weights by a log-normal, and lowers a document's elpd by about σ².
_AIM, _WORST = 0.15, 0.5  # nats
_FEWEST, _MOST = 64, 4096  # samples
_REPEATS = 3  # of each trial draw
_MOST_FREE = 100  # numbers of a document; no proposal of this kind serves for more


class Likelihood:
    """Of everything that the program observes in a document. `trials` are a few draws, on which it is tuned.
    `whole` says that the draws are a sampler's, and hold the own sites of all these documents."""

    def __init__(self, replay: Replay, trials: Sequence[Values], whole: bool = False, threads: int = 1) -> None:
        self._replay, self._threads, program = replay, threads, replay.program
        with program.running(), torch.enable_grad():
            self._choices = program.choices(local=True)
            shared = replay.tensors(trials[0])
            if "topic_word" in shared:
                shared["topic_word"].requires_grad_()
            sites = replay.run(replay.batch(np.zeros(2, int)), shared, _random_leaf)
            own = [site for site in program.scored(sites) if site.local and site.latent and not site.discrete]
            self._names, self._size = [site.name for site in own], sum(free_shape(site).numel() for site in own)
            self._filtered = len(own) == 1 and self._only_weighs_topics(own[0], sites)
            self._collapsed = whole and self._filtered and self._names[0] in trials[0] and self._conjugate(sites)
        if self._size > _MOST_FREE and not self._filtered:
            raise InputError(f"a document has {self._size} free numbers in {self._own}, and {_MOST_FREE} is the limit")
        self._samples = np.full(len(replay.corpus), _FEWEST)
        if self._collapsed:
            with suppress(InputError):
                return self._tune(trials)
            # That was too noisy. Given the topics' draws, `loo` estimates the same quantity, though with a higher k̂.
            self._collapsed, self._samples[:] = False, _FEWEST
        if own:
            self._tune(trials)

    def __call__(self, values: Values, seed: int) -> np.ndarray:
        """(D,)."""
        return self._estimates(values, np.arange(len(self._samples)), seed)

    @property
    def _own(self) -> str:
        return " and ".join(map(repr, self._names))

    def _only_weighs_topics(self, site: Site, sites: Sites) -> bool:
        program = self._replay.program
        words, fn = sites[program.words], sites[program.words].fn
        ours = isinstance(fn, Mixture) and type(fn).log_prob.__module__.startswith("ppl_topics.")
        if not ours or isinstance(fn, SparsePoisson) or site.value is not fn.weights:
            return False
        if not all(each.mask is None and each.scale == len(self._replay.corpus) / 2 for each in (site, words)):
            return False
        uses = [fn.topics.sum(), getattr(fn, "concentration", torch.zeros(())).sum()]
        uses += [other.fn.log_prob(other.value).sum() for other in self._others(sites)]
        plain = type(unwrapped(site.fn)).log_prob is Dirichlet.log_prob
        return plain and unused(site.value, uses)

    def _conjugate(self, sites: Sites) -> bool:
        """Whether the topics are one Dirichlet site that nothing but the words reads."""
        program, site = self._replay.program, sites["topic_word"]
        words = sites[program.words].fn
        if len(self._choices) > 1 or site.name not in program.shared_latent or site.value is not words.topics:
            return False
        rest = [each for each in program.scored(sites) if each.name not in (site.name, program.words)]
        uses = [each.fn.log_prob(each.value).sum() for each in rest]
        uses.append(getattr(words, "concentration", torch.zeros(())).sum())
        plain = type(unwrapped(site.fn)).log_prob is Dirichlet.log_prob and site.mask is None and site.scale == 1
        return plain and site.value.dim() == 2 and unused(site.value, uses)

    def _rest_of_corpus(self, values: Values, shared: dict[str, Tensor], rng: np.random.Generator) -> Others:
        replay, everyone, inverse_b = self._replay, np.arange(len(self._samples)), []
        for part in replay.parts(everyone):
            sites = replay.run(batch := replay.batch(everyone[part]), shared)
            inverse_b.append(_inverse_b(sites[replay.program.words].fn, batch).numpy())
        weights, topics = values[self._names[0]], values["topic_word"]
        prior = np.broadcast_to(unwrapped(sites["topic_word"].fn).concentration.double().numpy(), topics.shape)
        return Others(replay.corpus.counts, weights, topics, np.concatenate(inverse_b), prior, rng)

    def _others(self, sites: Sites) -> list[Site]:
        skipped = self._replay.program.words, *self._names
        return [site for site in self._replay.program.scored(sites) if site.local and site.name not in skipped]

    def _tune(self, trials: Sequence[Values]) -> None:
        rows, errors = np.arange(len(self._samples)), np.zeros(len(self._samples))
        while len(rows):
            runs = [self._estimates(values, np.tile(rows, _REPEATS), seed) for seed, values in enumerate(trials)]
            with np.errstate(invalid="ignore"):
                variances = np.reshape(runs, (len(trials), _REPEATS, -1)).var(1, ddof=1).mean(0)
            errors[rows] = np.sqrt(np.nan_to_num(variances, nan=1e6))
            if (errors * np.sqrt(self._samples / _MOST) > _WORST).mean() > 0.05:  # even at best
                raise InputError(
                    f"{self._own} cannot be integrated out to within {_WORST} nats by {_MOST:,} samples a document; "
                    "that takes fewer topics or shorter documents"
                )
            rows = rows[(errors[rows] > _AIM) & (self._samples[rows] < _MOST)]
            factors = 2 ** np.ceil(2 * np.log2(errors[rows] / _AIM))
            self._samples[rows] = np.minimum(self._samples[rows] * factors, _MOST)
            rows = rows[factors > 4]  # a smaller step needs no check
        if len(poor := np.flatnonzero(errors > _WORST)):
            message = f"the log likelihood has an error above {_WORST} nats in {len(poor):,} documents"
            warnings.warn(f"{message}, such as row {poor[0]}", InputWarning, 2)

    def _estimates(self, values: Values, rows: np.ndarray, seed: int) -> np.ndarray:
        replay, rng, found = self._replay, np.random.default_rng(seed), np.full(len(rows), -np.inf)
        with replay.program.running(seed), torch.no_grad():
            shared = replay.tensors(values)
            others = self._rest_of_corpus(values, shared, rng) if self._collapsed else None
            for part in replay.parts(rows):
                batch, samples, scorer = replay.batch(rows[part]), self._samples[rows[part]], Scorer()
                for choice in self._choices:
                    if self._names and not self._filtered:
                        term = Integrand(replay, shared, choice, self._size).integrals(rows[part], samples)
                    else:
                        sites = replay.run(batch, shared, partial(_chosen_or_typical, choice, batch))
                        scored = self._others(sites) if self._filtered else replay.program.scored(sites)
                        term = np.asarray(scorer.documents(scored, batch))
                        if self._filtered:
                            term = term + self._filter(sites, batch, others and others.topics(rows[part]), samples, rng)
                    found[part] = np.logaddexp(found[part], term)
        return found

    def _filter(
        self, sites: Sites, batch: Batch, topics: Any, particles: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        assert batch.counts is not None
        fn, counts = sites[self._replay.program.words].fn, batch.counts
        alpha = unwrapped(sites[self._names[0]].fn).concentration.clamp(1e-20, 1e20)
        arrays = counts.values, alpha, _inverse_b(fn, batch)
        values, alpha, inverse_b = (each.double().contiguous().numpy() for each in arrays)
        columns, slack = topics or (fn.columns(counts).double().contiguous().numpy(), np.zeros(alpha.shape))
        seeds = rng.integers(2**64, size=batch.size, dtype=np.uint64)
        offsets = counts.offsets.numpy()

        def filtered(span: tuple[int, int]) -> np.ndarray:
            each = (array[slice(*span)] for array in (alpha, inverse_b, slack, particles, seeds))
            return log_probabilities(offsets[span[0] : span[1] + 1], values, columns, *each)

        with Workers(self._threads) as workers:
            cuts = balanced_cuts(np.diff(offsets) * particles + 1, workers.count)
            return np.concatenate(workers.map(filtered, pairwise(cuts)))


def _inverse_b(words: Any, batch: Batch) -> Tensor:
    return 1 / getattr(words, "concentration", torch.tensor(torch.inf)).expand(batch.size)


def _random_leaf(site: Site) -> Tensor:
    return site.fn.sample().requires_grad_(not site.discrete)


def _chosen_or_typical(choice: Choice, batch: Batch, site: Site) -> Tensor:
    return chosen(choice, site, batch) if site.name in choice else typical_value(site)
