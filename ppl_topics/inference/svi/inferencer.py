"""New documents under a trained guide."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.inference.predict.batches import new_batches, read_layers, score_words
from ppl_topics.inference.predict.fold_in import FoldIn
from ppl_topics.inference.predict.refinement import refine
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models.base import Shape, TopicModel
from ppl_topics.models.isolation import isolated
from ppl_topics.models.parts.conjugate import SampledFactor
from ppl_topics.models.parts.frozen import freeze
from ppl_topics.models.parts.likelihoods import log_likelihoods
from ppl_topics.results.hierarchy import Layered, topics_over_words
from ppl_topics.tracing.program import Pass


class GuideInferencer(Layered):
    """Reads everything through the model's own program, with each latent site at the centre of its guide."""

    kind = "guide"
    has_guide = True
    refinement = 0  # steps

    def __init__(self, variational: Variational) -> None:
        self.variational = variational.cpu().eval()
        self.is_mixture, self.num_covariates = variational.is_mixture, variational.shape.num_covariates
        with isolated(0, threads=1), torch.no_grad():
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
        self._fold_in = None if alpha is None else FoldIn(self.topics[0], alpha.detach().numpy())

    def transform_layers(self, corpus: Corpus, count: int, threads: int) -> list[np.ndarray]:
        if self._fold_in is not None:
            return self._fold_in.transform_layers(corpus, count, threads)
        with isolated(0, threads), torch.no_grad():
            return read_layers(self.variational, self._runs(corpus), count)

    def word_log_probs(self, seen: Corpus, held_out: sparse.csr_matrix, threads: int) -> np.ndarray:
        if self._fold_in is not None:
            return self._fold_in.word_log_probs(seen, held_out, threads)
        with isolated(0, threads), torch.no_grad():
            return score_words(self.variational, self._runs(seen), held_out).double().numpy()

    def _runs(self, corpus: Corpus) -> Iterator[Pass]:
        for batch in new_batches(self.variational, corpus):
            run = self.variational.run(batch, draw=False)
            yield refine(self.variational, batch, run, self.refinement) if self.refinement else run

    def sample(self, corpus: Corpus | None, seed: int) -> dict[str, np.ndarray]:
        shared: dict[str, torch.Tensor] = {}
        variational, parts = self.variational, []
        with isolated(seed, threads=1), torch.no_grad():
            for batch in new_batches(variational, corpus) if corpus else [variational.example_batch()]:
                run = variational.sample(batch, shared)
                shared = variational.shared_values(run)
                own = [name for name, site in run.sites.items() if site.local and name not in variational.observed]
                parts.append({name: run.sites[name].value for name in (*own, "doc_topic")})
                parts[-1]["log_likelihood"] = log_likelihoods(run.sites[variational.words].fn, batch.counts)
        local = {name: torch.cat([part[name] for part in parts]) for name in parts[0]} if corpus else {}
        return {name: value.numpy(force=True).copy() for name, value in (shared | local).items()}

    def refined(self, steps: int) -> Self:
        other = copy.copy(self)
        other.refinement = steps
        return other

    def state(self) -> dict[str, Any]:
        return {
            "tensors": {name: tensor.numpy() for name, tensor in self.variational.state_dict().items()},
            **self.variational.description(),
            "collapsed": self.variational.collapsed,
            "refinement": self.refinement,
            "sampled": list(self.variational.sampled),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], model: TopicModel, vocabulary: list[str]) -> Self:
        with isolated(0):
            shape = Shape.from_state(state, vocabulary)
            variational = Variational(model, shape, state["label_example"], state.get("collapsed", True))
        tensors = {name: torch.tensor(array) for name, array in state["tensors"].items()}
        variational.sampled.update({name: SampledFactor(tensors[f"sampled.{name}.value"]) for name in state["sampled"]})
        variational.load_state_dict(tensors)
        return cls(variational).refined(state["refinement"])
