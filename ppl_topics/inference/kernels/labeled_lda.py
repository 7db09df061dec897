"""Collapsed Gibbs sampling for Labelled LDA: LDA's conditional, times each document's mask of allowed topics."""

import numpy as np

from ppl_topics.compute.simd import padded_zeros
from ppl_topics.corpus import Corpus
from ppl_topics.inference.kernels import dirichlet
from ppl_topics.inference.kernels.lda import LDAKernel
from ppl_topics.inference.mcmc.kernel import Chain, register
from ppl_topics.models.labeled import LabeledLDA


@register(LabeledLDA)
class LabeledLDAKernel(LDAKernel):
    allowed: np.ndarray

    def __init__(self, model: LabeledLDA, corpus: Corpus, chain: Chain, groups: int | None = None) -> None:
        self.allowed = model.encode_labels(corpus)
        super().__init__(model, corpus, chain, groups)
        self._priors = padded_zeros(*self.allowed.shape)

    def permitted(self, topics: np.ndarray, documents: slice) -> np.ndarray:
        allowed = self.allowed[documents]
        owners, choices = np.repeat(np.arange(len(allowed)), self.lengths[documents]), allowed.sum(1)
        drawn = (np.cumsum(choices) - choices)[owners] + self.rng.integers(choices[owners])
        return np.where(allowed[owners, topics], topics, allowed.nonzero()[1][drawn])

    def document_prior(self) -> np.ndarray:
        """A topic with neither prior nor tokens has no weight, so it never gains a token."""
        np.multiply(self.allowed, self.alpha.astype(np.float32), out=self._priors[:, : self.num_topics])
        return self._priors

    def alpha_sums(self) -> np.ndarray:
        return np.einsum("dk,k->d", self.allowed, self.alpha)

    def log_beta_sums(self) -> np.ndarray:
        return np.einsum("dk,d->k", self.allowed, dirichlet.log_beta_draws(self.alpha_sums(), self.lengths, self.rng))
