"""New documents under a trained guide."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.inference.kernels.pgbn import PGBNInferencer
from ppl_topics.inference.predict.batches import new_batches, read_layers, score_words
from ppl_topics.inference.predict.draws import DrawsInferencer
from ppl_topics.inference.predict.refinement import refine
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models.base import TopicModel
from ppl_topics.models.gamma_belief import PGBN, GammaBeliefNetwork
from ppl_topics.models.parts.conjugate import SampledFactor
from ppl_topics.models.parts.frozen import freeze
from ppl_topics.models.parts.likelihoods import log_likelihoods
from ppl_topics.models.sawtooth import Sawtooth
from ppl_topics.results import Inferencer
from ppl_topics.results.fold_in import FoldIn
from ppl_topics.results.hierarchy import Layered, topics_over_words
from ppl_topics.tracing.precision import in_precision
from ppl_topics.tracing.program import Pass

_SWEEPS_A_STEP, _GUIDE_STEPS = 3, 40  # a step of refinement, and how many of them the guide's own answer is worth
_MODE_SHARE = 1 / 3


class GuideInferencer(Layered):
    """Reads everything through the model's own program, with each latent site at the centre of its guide.

    A guide that was written for the model reads new documents. An automatic one serves only where the program cannot
    be solved quickly, or if `by_program` is off, as it is in a file that was saved without it.
    """

    kind = "guide"
    has_guide = True
    refinement = 0  # steps

    def __init__(self, variational: Variational, by_program: bool = True) -> None:
        self.variational, self.by_program, self.shape = variational.cpu().eval(), by_program, variational.shape
        self.is_mixture, self.num_covariates = variational.is_mixture, variational.shape.num_covariates
        with variational.running(), torch.no_grad():
            run = variational.run(variational.example_batch(), draw=False)
            matrices = variational.model.factors(run.values)
            layers = [layer.double().numpy() for layer in matrices]
            alpha = variational.dirichlet_prior()
        self.factors = [np.ascontiguousarray(layer / layer.sum(1, keepdims=True)) for layer in layers]
        self.topics = topics_over_words(self.factors)
        if all(site.local for site in run.sites.values() if site.latent):  # or the topics might depend on a draw
            freeze(variational.model)
        shared = variational.shared_values(run)
        self.parameters = {
            name: value.numpy(force=True).astype(np.float64)
            for name, value in shared.items()
            if name != "topic_word" and (run.sites[name].latent or not any(value is matrix for matrix in matrices))
        }
        if (topics := run.sites["topic_word"].value).dim() == 3:  # by group; the fit's own are their mean
            self.parameters["topic_word"] = topics.numpy(force=True).astype(np.float64)
        self._fold_in = None if alpha is None else FoldIn(self.topics[0], alpha.detach().numpy())
        self._centres = {name: shared[name].numpy(force=True) for name in variational.shared_latent}

    @cached_property
    def _direct(self) -> Inferencer | None:
        """What reads new documents in the guide's place."""
        variational = self.variational
        if self._fold_in or not self.by_program or (variational.guides_documents and not self._needs_program):
            return self._fold_in
        inferencer = DrawsInferencer(variational, self.factors, [self._centres])
        return inferencer if self._needs_program or inferencer.shortcut else None

    @property
    def _needs_program(self) -> bool:
        return bool(self.variational.summed) or (self.variational.guide_numbered and not self.variational.numbered)

    def transform_layers(self, corpus: Corpus, count: int, threads: int) -> list[np.ndarray]:
        if self._direct is not None:
            return self._direct.transform_layers(corpus, count, threads)

        def read(steps: int) -> list[np.ndarray]:
            with self.variational.running(threads=threads), torch.no_grad():
                return read_layers(self.variational, self._runs(corpus, steps), count)

        if not self.refinement:
            return read(0)
        better = self._sampler.transform_layers(corpus, count, threads) if self._sampler else read(self.refinement)
        pairs = zip(read(0), better, strict=True)
        return [self._pooled(*(each / each.sum(1, keepdims=True) for each in pair)) for pair in pairs]

    def word_log_probs(self, seen: Corpus, held_out: sparse.csr_matrix, threads: int) -> np.ndarray:
        if self._direct is not None:
            return self._direct.word_log_probs(seen, held_out, threads)

        def score(steps: int) -> np.ndarray:
            with self.variational.running(threads=threads), torch.no_grad():
                return score_words(self.variational, self._runs(seen, steps), held_out).double().numpy()

        if not self.refinement:
            return score(0)
        better = self._sampler.word_log_probs(seen, held_out, threads) if self._sampler else score(self.refinement)
        return np.log(self._pooled(np.exp(score(0)), np.exp(better)))

    @property
    def _sampler(self) -> Inferencer | None:
        """What refines a gamma belief network's proportions. Any other program climbs to its mode."""
        model: Any = self.variational.model
        kind = type(model)
        if kind.model not in (PGBN.model, Sawtooth.model) or kind.documents is not GammaBeliefNetwork.documents:
            return None
        top = self.parameters.get("top_shape", np.full(len(self.factors[-1]), model.fixed_top_shape))
        return PGBNInferencer(model, self.factors, top, self.parameters, _SWEEPS_A_STEP * self.refinement)

    def _pooled(self, own: np.ndarray, refined: np.ndarray) -> np.ndarray:
        """The two err in unrelated ways, so their mean beats both. More sweeps lead to the exact posterior mean; but a
        mixture's mode is sparser than its mean, and never gets more than a share."""
        if self._sampler:
            return own + (refined - own) * (self.refinement / (self.refinement + _GUIDE_STEPS))
        return own + (refined - own) * _MODE_SHARE if self.is_mixture else refined

    def _batches(self, corpus: Corpus) -> Iterator[Batch]:
        return new_batches(self.variational, corpus, self.variational.reads_numbers)

    def _runs(self, corpus: Corpus, steps: int) -> Iterator[Pass]:
        for batch in self._batches(corpus):
            run = self.variational.run(batch, draw=False)
            yield refine(self.variational, batch, run, steps) if steps else run

    def sample(self, corpus: Corpus | None, seed: int) -> dict[str, np.ndarray]:
        shared: dict[str, torch.Tensor] = {}
        variational, parts = self.variational, []
        with variational.running(seed), torch.no_grad():
            for batch in self._batches(corpus) if corpus else [variational.example_batch()]:
                run = variational.sample(batch, shared)
                shared = variational.shared_values(run)
                own = [name for name, site in run.sites.items() if site.local and name not in variational.observed]
                parts.append({name: run.sites[name].value for name in (*own, "doc_topic")})
                parts[-1]["log_likelihood"] = log_likelihoods(run.sites[variational.words].fn, batch.counts)
        local = {name: torch.cat([part[name] for part in parts]) for name in parts[0]} if corpus else {}
        return {name: value.numpy(force=True).copy() for name, value in (shared | local).items()}

    def refined(self, steps: int) -> Self:
        if steps and self._direct is not None:  # there is no encoder's output to improve
            return self
        other = copy.copy(self)
        other.refinement = steps
        return other

    def state(self) -> dict[str, Any]:
        return {
            "tensors": {name: tensor.numpy() for name, tensor in self.variational.state_dict().items()},
            **self.variational.description(),
            "double": self.variational.dtype == torch.float64,
            "collapsed": self.variational.collapsed,
            "refinement": self.refinement,
            "by_program": self.by_program,
            "sampled": list(self.variational.sampled),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], model: TopicModel, vocabulary: list[str]) -> Self:
        variational = cls.variational_of(state, model, vocabulary)
        return cls(variational, state.get("by_program", False)).refined(state["refinement"])

    @staticmethod
    def variational_of(state: dict[str, Any], model: TopicModel, vocabulary: list[str]) -> Variational:
        tensors = {name: torch.tensor(array) for name, array in state["tensors"].items()}
        double = any(tensor.dtype == torch.float64 for tensor in tensors.values())
        with in_precision(torch.float64 if state.get("double", double) else torch.float32, threads=None):
            variational = Variational.described(state, model, vocabulary, state.get("collapsed", True))
        variational.sampled.update({name: SampledFactor(tensors[f"sampled.{name}.value"]) for name in state["sampled"]})
        variational.load_state_dict(tensors)
        return variational
