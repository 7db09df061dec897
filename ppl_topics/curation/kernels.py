"""The kernels whose state is more than a topic for each token, and how each takes over an earlier fit's."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppl_topics.corpus import Corpus
from ppl_topics.curation.holding import Holding
from ppl_topics.inference.kernels.derived.kernel import DerivedKernel
from ppl_topics.inference.kernels.hlda import HLDAKernel
from ppl_topics.inference.kernels.hpam import HPAMKernel
from ppl_topics.inference.kernels.labeled_lda import LabeledLDAKernel
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.kernels.pgbn import PGBNKernel
from ppl_topics.inference.kernels.pgbn.start import common_part
from ppl_topics.inference.kernels.slda import SLDAKernel
from ppl_topics.inference.mcmc.kernel import Chain, Kernel
from ppl_topics.inference.starts.earlier import EarlierStart

_SETTLING = 8  # passes over PGBN's upper layers


class _Continued(Kernel):
    def __init__(self, model: Any, corpus: Corpus, chain: Chain) -> None:
        super().__init__(model, corpus, replace(chain, start=None))  # type: ignore[safe-super]
        if isinstance(start := chain.start, EarlierStart):  # a chain that is restored has none
            self.take(start, np.concatenate(list(start.token_topics(0, chain.rng))), start.earlier.parameters)

    def take(self, start: EarlierStart, topics: np.ndarray, parameters: dict[str, Any]) -> None:
        raise NotImplementedError


class HeldLDA(Holding, LDAKernel):
    pass


class HeldLabeledLDA(Holding, LabeledLDAKernel):
    pass


class ContinuedSLDA(Holding, _Continued, SLDAKernel):
    def take(self, start: EarlierStart, topics: np.ndarray, parameters: dict[str, Any]) -> None:
        """From zero, the regression and the tokens would take many sweeps to draw each other out again."""
        self.assign(topics)
        if np.shape(coefficients := parameters.get("coefficients", ())) == self.coefficients.shape:
            scores = self.doc_topic[:, : self.num_topics] @ coefficients / self.lengths.clip(1)[:, None]
            precision = self.model.fixed_precision or float(parameters.get("precision", self.precision))
            self.restore(self.saved() | {"coefficients": coefficients, "scores": scores, "precision": precision})


class ContinuedDerived(Holding, DerivedKernel):
    def _start(self, corpus: Corpus, chain: Chain) -> None:
        """Shared sites that have kept their shape begin at their old values. Those over words follow the counts."""
        parameters = chain.start.earlier.parameters if isinstance(chain.start, EarlierStart) else {}
        for name, node in self._held.items():
            if name in parameters and np.shape(parameters[name]) == node.shape and self.vocab_size not in node.shape:
                self.state.values[node] = np.array(parameters[name], self.state.values.array(node).dtype)
        if self.derivation.one_topic:  # a whole document would have to follow one of its words
            self.barred = None
        super()._start(corpus, chain)


class ContinuedPGBN(_Continued, PGBNKernel):
    def take(self, start: EarlierStart, topics: np.ndarray, parameters: dict[str, Any]) -> None:
        """The documents' upper weights settle while the matrices are held, which they would otherwise blur."""
        self.words.assign(topics)
        self.factors = [layer / layer.sum(1, keepdims=True) for layer in start.earlier.layers[1:]]
        self.backgrounds |= dict(zip(self.model.background_sites, map(common_part, self.factors), strict=False))
        for name, first in self.backgrounds.items():
            if np.shape(parameters.get(name, ())) == first.shape:
                first[:] = parameters[name]
        if "eta" in parameters:
            self.words.eta, *self.eta[:] = parameters["eta"].tolist()
        if np.shape(parameters.get("top_shape", ())) == self.r.shape:
            self.r[:] = parameters["top_shape"]
        for _ in range(_SETTLING):
            self.resample_weights()
            self.resample_counts()
        self.resample_weights()


class ContinuedHPAM(_Continued, HPAMKernel):
    def take(self, start: EarlierStart, topics: np.ndarray, parameters: dict[str, Any]) -> None:
        """A token of a sub-topic reaches it through a super-topic, as often as the old fit's tokens did."""
        supers, first = self.state.supers, topics.astype(np.int64)
        for sub, through in enumerate(parameters["from_super"][:, 1:].T + 1e-9, 1 + supers):
            own = topics == sub
            first[own] = 1 + self.rng.choice(supers, own.sum(), p=through / through.sum())
        choices = {"first": first, "second": (topics.astype(np.int64) - supers).clip(0)}
        saved = self.saved() | {name: parameters[name] for name in self.values()}
        self.restore(saved | {name: value.astype(saved[name].dtype) for name, value in choices.items()})


class ContinuedHLDA(_Continued, HLDAKernel):
    def take(self, start: EarlierStart, topics: np.ndarray, parameters: dict[str, Any]) -> None:
        values = {"alpha": parameters["alpha"], "eta": float(parameters["eta"]), "gamma": float(parameters["gamma"])}
        self.plant(parameters["paths"], parameters["depths"][topics], values)


CONTINUED: dict[type[Kernel], type[Kernel]] = {
    LDAKernel: HeldLDA,
    LabeledLDAKernel: HeldLabeledLDA,
    SLDAKernel: ContinuedSLDA,
    DerivedKernel: ContinuedDerived,
    PGBNKernel: ContinuedPGBN,
    HPAMKernel: ContinuedHPAM,
    HLDAKernel: ContinuedHLDA,
}
