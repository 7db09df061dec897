"""New documents under a few draws of any program's global sites."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch, SparseCounts
from ppl_topics.errors import InputError
from ppl_topics.inference.predict.batches import Draw, held_batches, new_batches
from ppl_topics.inference.predict.refinement import laplace_evidence, refine
from ppl_topics.inference.predict.shortcuts import DirichletWeights, Words, shortcut
from ppl_topics.models import TopicModel
from ppl_topics.models.parts.bursty import BurstyMultinomial
from ppl_topics.models.parts.likelihoods import TINY, Mixture, word_log_probs
from ppl_topics.results.alignment import match_layers
from ppl_topics.results.draws import means, spread
from ppl_topics.results.fold_in import word_table
from ppl_topics.results.hierarchy import Layered, topics_over_words
from ppl_topics.tracing.density import in_double
from ppl_topics.tracing.enumeration import Scorer
from ppl_topics.tracing.program import Program
from ppl_topics.tracing.sites import unwrapped

Values = dict[str, np.ndarray]
_STEPS = 60
_MOST_COSTLY = 4  # of the draws, where each takes an optimisation or an enumeration


@dataclass(frozen=True)
class _Reading:
    """What is inferred of a batch: each layer's (B, K) proportions, and the probabilities of `held`'s entries."""

    layers: list[Tensor]
    held: SparseCounts | None
    probs: Tensor | None

    def towards(self, other: "_Reading", share: Tensor) -> "_Reading":
        """Each document moved by its `share` (B,) of the way to the other reading."""
        layers = [a.lerp(b, share[:, None]) for a, b in zip(self.layers, other.layers, strict=True)]
        if self.held is None or self.probs is None or other.probs is None:
            return _Reading(layers, None, None)
        return _Reading(
            layers, self.held, (1 - share[self.held.rows]) * self.probs + share[self.held.rows] * other.probs
        )


def _average(weighted: Iterator[tuple[Tensor, _Reading]]) -> _Reading:
    """By (B,) log weights, one reading at a time."""
    total, mean = next(weighted)
    for log_weight, reading in weighted:
        total = torch.logaddexp(total, log_weight)
        mean = mean.towards(reading, (log_weight - total).exp().nan_to_num(0).double())
    return mean


class DrawsInferencer(Layered):
    """A document's posterior mean proportions under the program, given `draws` of its global latent sites. `fixed`
    holds further ones that are the same in all draws. The draws themselves are not averaged: a covariance's factor or
    an embedding can turn between them and leave the topics as they are.

    Dirichlet and logistic-normal weights have compiled shortcuts. Discrete sites are enumerated. Any other site climbs
    to its mode in unconstrained space.
    """

    kind = "program draws"

    def __init__(
        self, program: Program, factors: list[np.ndarray], draws: list[Values], fixed: Values | None = None
    ) -> None:
        self.program, self.factors, self.draws, self.fixed = program, factors, draws, fixed or {}
        self.topics, self.is_mixture, self.shape = topics_over_words(factors), program.is_mixture, program.shape
        self.num_covariates = program.shape.num_covariates
        with program.running(), torch.no_grad():
            shared, orders = _tensors(self.fixed), [np.arange(len(layer)) for layer in factors]
            self._draws = [Draw(program, shared | _tensors(draw), orders) for draw in draws]
            found = [self._factors_of(draw) for draw in self._draws]
        #: Whether all draws have the same topics.
        self._steady = all(np.array_equal(each[0], found[0][0]) for each in found)
        if program.model.interchangeable and not self._steady:
            pairs = zip(self._draws, found, strict=True)
            self._draws = [replace(draw, orders=match_layers(self.topics, own)) for draw, own in pairs]

    @classmethod
    def at_means(cls, model: TopicModel, corpus: Corpus, means: Values) -> Self:
        """For a kernel that gives only the posterior means of the program's sites."""
        with in_double():
            program = Program.of(model, corpus, "Gibbs").eval()
        if missing := [name for name in program.shared_latent if name not in means]:
            raise InputError(f"the kernel's draw must give the site {missing[0]!r}, which new documents depend on")
        draw = {name: means[name] for name in program.shared_latent}
        return cls(program, model.factors(means), [draw])  # type: ignore[arg-type]

    @cached_property
    def shortcut(self) -> Any:
        with self.program.running(), torch.no_grad():
            return shortcut(self._draws)

    def transform_layers(self, corpus: Corpus, count: int, threads: int) -> list[np.ndarray]:
        with self.program.running(threads=threads), torch.no_grad():
            batches = new_batches(self.program, corpus, self.program.numbered)
            parts = [self._read(batch, None, threads).layers[:count] for batch in batches]
        return [torch.cat(layer).numpy() for layer in zip(*parts, strict=True)]

    def word_log_probs(self, seen: Corpus, held_out: sparse.csr_matrix, threads: int) -> np.ndarray:
        with self.program.running(threads=threads), torch.no_grad():
            batches = new_batches(self.program, seen, self.program.numbered)
            pairs = zip(batches, held_batches(self.program, held_out), strict=True)
            parts: list[Any] = [self._read(batch, held, threads).probs for batch, held in pairs]
        return torch.cat(parts).log().numpy()

    def with_priors(self, sites: dict[str, Any]) -> dict[str, Any]:
        """A stored draw's shared sites, in which the program gives `Dirichlets` the priors that were not stored."""
        missing = {name: site for name, site in sites.items() if getattr(site, "recomputed", False)}
        values = means(sites | {name: replace(site, prior=1.0) for name, site in missing.items()})
        with self.program.running(), torch.no_grad():
            draw = Draw(self.program, _tensors(values), [])
            run = draw.run(draw.example())
        priors = {name: unwrapped(run.sites[name].fn).concentration.numpy() for name in missing}
        return sites | {name: replace(site, prior=priors[name]) for name, site in missing.items()}

    def state(self) -> dict[str, Any]:
        return self.program.description() | {"factors": self.factors, "draws": self.draws, "fixed": self.fixed}

    @classmethod
    def from_state(cls, state: dict[str, Any], model: TopicModel, vocabulary: list[str]) -> Self:
        with in_double():
            program = Program.described(state, model, vocabulary, state.get("engine", "NUTS")).eval()
        draws, fixed = state["draws"], state.get("fixed") or {}
        shapes = {frozenset((name, np.shape(value)) for name, value in draw.items()) for draw in draws}
        if len(shapes) != 1 or any(np.isnan(value).any() for draw in (fixed, *draws) for value in draw.values()):
            raise ValueError("its draws are missing, unlike each other, or not numbers")
        return cls(program, state["factors"], draws, fixed)

    def _factors_of(self, draw: Draw) -> list[np.ndarray]:
        values = draw.run(draw.example()).values
        return [factor.numpy() for factor in self.program.model.factors(values)]

    def _read(self, batch: Batch, held: SparseCounts | None, threads: int) -> _Reading:
        if self.shortcut is None or self.program.choices(local=True) != [{}]:
            return self._by_draw(batch, held, threads)
        reading, valid = self._by_shortcut(self._draws, batch, held, threads)
        return reading if valid.all() else reading.towards(self._by_draw(batch, held, threads), (~valid).double())

    def _by_shortcut(
        self, draws: list[Draw], batch: Batch, held: SparseCounts | None, threads: int
    ) -> tuple[_Reading, Tensor]:
        words = self._words(draws, batch, threads)[0]
        if self._bursty:
            return self._with_repeats(draws, batch, held, words)
        weights, valid = self.shortcut.proportions(draws, batch, words)
        probs = None if held is None else (weights[held.rows] * self._columns(draws, batch, held)).sum(1)
        return _Reading([weights], held, probs), valid

    @cached_property
    def _bursty(self) -> bool:
        return isinstance(self._draws[0].run(self._draws[0].example()).sites[self.program.words].fn, BurstyMultinomial)

    def _with_repeats(
        self, draws: list[Draw], batch: Batch, held: SparseCounts | None, words: Words
    ) -> tuple[_Reading, Tensor]:
        """Only tokens that are no repeats tell of the topics. At first that is taken to be one of each word."""
        counts: Any = batch.counts
        fn = draws[-1].run(batch).sites[self.program.words].fn
        fresh, back = counts.values.sign(), np.argsort(draws[-1].orders[0])
        for _ in range(2):
            weights, valid = self.shortcut.proportions(
                draws, batch, replace(words, counts=replace(words.counts, values=fresh))
            )
            fn.weights = weights[:, back].to(fn.topics)
            fresh = fn.fresh(counts).values
        probs = None if held is None else fn.next_word_log_probs(held, counts).double().exp()
        return _Reading([weights], held, probs), valid

    def _by_draw(self, batch: Batch, held: SparseCounts | None, threads: int) -> _Reading:
        draws = self._draws
        if self.program.choices(local=True) != [{}] or draws[0].run(draws[0].example()).posteriors:
            draws = [draws[place] for place in spread(len(draws), _MOST_COSTLY)]
        return _average((torch.zeros(batch.size), _average(self._by_choice(d, batch, held, threads))) for d in draws)

    def _by_choice(
        self, draw: Draw, batch: Batch, held: SparseCounts | None, threads: int
    ) -> Iterator[tuple[Tensor, _Reading]]:
        """For each value of the documents' discrete sites: its log evidence, and the reading given it."""
        program, scorer = self.program, Scorer()
        for choice in program.choices(local=True):
            given = replace(draw, choice=choice)
            run = given.run(batch)
            if choice and isinstance(self.shortcut, DirichletWeights):
                words, scales = self._words([given], batch, threads)
                skipped = program.words, self.shortcut.name
                prior = scorer.documents((s for s in program.scored(run.sites) if s.name not in skipped), batch)
                evidence = prior + scales + self.shortcut.evidence(given, batch, words)
                yield evidence, self._by_shortcut([given], batch, held, threads)[0]
                continue
            if run.posteriors:
                run = refine(program, batch, run, _STEPS)
                evidence = laplace_evidence(program, batch, run) if choice else torch.zeros(batch.size)
            else:
                evidence = scorer.documents(program.scored(run.sites), batch) if choice else torch.zeros(batch.size)
            weights = (each.double().clamp_min(TINY) for each in program.model.document_weights(run.values))
            layers = [(w / w.sum(1, keepdim=True))[:, order] for w, order in zip(weights, draw.orders, strict=True)]
            probs = (
                None if held is None else word_log_probs(run.sites[program.words].fn, held, batch.counts).double().exp()
            )
            yield evidence, _Reading(layers, held, probs)

    @cached_property
    def _table(self) -> np.ndarray:
        return word_table(self.topics[0])

    def _words(self, draws: list[Draw], batch: Batch, threads: int) -> tuple[Words, Any]:
        """Also the (B,) log likelihood that scaling the table's rows takes away, if that can differ between runs."""
        counts: Any = batch.counts
        if self.is_mixture:
            return Words(counts, self._table, threads), 0
        columns = self._columns(draws, batch, counts)
        scales = counts.sum_by_document(counts.values * columns.amax(1).clamp_min(1e-300).log())
        entries = replace(counts, words=torch.arange(len(columns)))
        return Words(entries, word_table(columns.numpy().T, spare=1), threads), scales

    def _columns(self, draws: list[Draw], batch: Batch, counts: SparseCounts) -> Tensor:
        """(nnz, K) each entry's probability in its document's topics, averaged over the draws."""
        if self.is_mixture:
            return torch.from_numpy(self.topics[0].T[counts.words.numpy()])
        named = self._steady and self.program.uses_named_topics
        total: Any = 0
        for draw in (draws := draws[:1] if named else draws):
            fn: Mixture = draw.run(batch).sites[self.program.words].fn
            total = total + fn.columns(counts)[:, draw.orders[0]]
        return total.double() / len(draws)


def _tensors(values: Values) -> dict[str, Tensor]:
    """Real values in the present precision."""
    tensors = {name: torch.tensor(value) for name, value in values.items()}
    return {n: each.to(torch.get_default_dtype()) if each.is_floating_point() else each for n, each in tensors.items()}
