"""New documents under a few draws of any program's global sites."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.inference.predict.batches import new_batches, read_layers, score_words
from ppl_topics.inference.predict.fold_in import FoldIn
from ppl_topics.inference.predict.refinement import refine
from ppl_topics.models import Shape, TopicModel
from ppl_topics.models.parts.conjugate import unexpanded
from ppl_topics.results.alignment import match_layers
from ppl_topics.results.hierarchy import Layered, topics_over_words
from ppl_topics.tracing.density import in_double
from ppl_topics.tracing.program import Pass, Program
from ppl_topics.tracing.sites import Site, unwrapped
from ppl_topics.tracing.structure import typical_value

Values = dict[str, np.ndarray]
_STEPS = 60


class DrawsInferencer(Layered):
    """Under each draw, a document's own sites climb to their mode, and its proportions are then averaged. A mean of the
    draws would not do: a covariance's factor or an embedding can turn between draws and leave the topics as they are.
    Plain Dirichlet proportions are folded in under the mean topics, as they are after Gibbs and SVI."""

    kind = "program draws"

    def __init__(
        self, program: Program, factors: list[np.ndarray], draws: list[Values], fixed: Values | None = None
    ) -> None:
        self.fixed = fixed or {}
        self.program, self.factors, self.draws, self.is_mixture = program, factors, draws, program.is_mixture
        self.topics, self.num_covariates = topics_over_words(factors), program.shape.num_covariates
        with in_double(), torch.no_grad():
            runs = [self._start(draw, program.example_batch()) for draw in draws]
        self._orders = [self._matched(run) for run in runs]
        self._fold_in = None
        priors = [_dirichlet_prior(run, program) for run in runs]
        if priors[0] is not None:
            alpha = np.mean([prior[orders[0]] for prior, orders in zip(priors, self._orders, strict=True)], 0)
            self._fold_in = FoldIn(self.topics[0], alpha)

    def transform_layers(self, corpus: Corpus, count: int, threads: int) -> list[np.ndarray]:
        if self._fold_in is not None:
            return self._fold_in.transform_layers(corpus, count, threads)
        totals = [np.zeros((len(corpus), len(topics))) for topics in self.topics[:count]]
        with in_double(), torch.no_grad():
            for draw, orders in zip(self.draws, self._orders, strict=True):
                for layer, weights in enumerate(read_layers(self.program, self._runs(draw, corpus), count)):
                    totals[layer] += (weights / weights.sum(1, keepdims=True))[:, orders[layer]]
        return totals

    def word_log_probs(self, seen: Corpus, held_out: sparse.csr_matrix, threads: int) -> np.ndarray:
        if self._fold_in is not None:
            return self._fold_in.word_log_probs(seen, held_out, threads)
        with in_double(), torch.no_grad():
            found = [score_words(self.program, self._runs(draw, seen), held_out) for draw in self.draws]
        return torch.stack(found).logsumexp(0).numpy() - np.log(len(found))

    def state(self) -> dict[str, Any]:
        return self.program.description() | {"factors": self.factors, "draws": self.draws, "fixed": self.fixed}

    @classmethod
    def from_state(cls, state: dict[str, Any], model: TopicModel, vocabulary: list[str]) -> Self:
        with in_double():
            shape = Shape.from_state(state, vocabulary)
            program = Program(model, shape, state["label_example"], state.get("engine", "NUTS")).eval()
        return cls(program, state["factors"], state["draws"], state.get("fixed"))

    def _start(self, draw: dict[str, np.ndarray], batch: Batch) -> Pass:
        draw = self.fixed | draw

        def value(site: Site) -> torch.Tensor:
            if site.name in self.program.observed:  # a label, withheld from a new document
                return site.fn.sample()
            return torch.tensor(draw[site.name]) if site.name in draw else typical_value(site).detach()

        sites = self.program.record("model", batch, value)
        return Pass(
            sites, {name: None for name, site in sites.items() if site.latent and name not in self.program.observed}
        )

    def _runs(self, draw: dict[str, np.ndarray], corpus: Corpus) -> Iterator[Pass]:
        for batch in new_batches(self.program, corpus):
            yield refine(self.program, batch, self._start(draw, batch), _STEPS)

    def _matched(self, run: Pass) -> list[np.ndarray]:
        model = self.program.model
        if not model.interchangeable:
            return [np.arange(len(layer)) for layer in self.topics]
        return match_layers(self.topics, [factor.numpy() for factor in model.factors(run.values)])


def _dirichlet_prior(run: Pass, program: Program) -> Any:
    site = run.sites["doc_topic"]
    if program.proportions != "doc_topic" or program.shape.num_covariates:
        return None
    alpha = unwrapped(site.fn).concentration
    return alpha[0].numpy() if len(unexpanded(alpha)) == 1 else None
