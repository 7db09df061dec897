"""Latent Dirichlet allocation (Blei, Ng and Jordan 2003).

    α_k ~ Gamma(2, 10)                      unless given       alpha       (K,)
    η   ~ Gamma(2, 40)                      unless given       eta         ()
    φ_k ~ Dirichlet(η + s_k)                for each topic     topic_word  (K, V)
    θ_d ~ Dirichlet(α)                      for each document  doc_topic   (B, K)
    x_d ~ Multinomial(n_d, θ_d·φ)                              words       (B, V)

Each token's topic is summed out. The paper estimates α and η; here they have priors that every engine shares.
s_k is `seed_weight` at topic k's seed words and zero elsewhere.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, whole
from ppl_topics.models.base import Shape
from ppl_topics.models.parts.conjugate import DirichletFactor, optimal_proportions
from ppl_topics.models.parts.hyperparameters import (
    WORDS,
    Hyperparameter,
    Hyperparameterised,
    Prior,
    checked,
    guide_factor,
    hyperparameter,
    is_learned,
    over_words,
)
from ppl_topics.models.parts.likelihoods import SparseMultinomial
from ppl_topics.models.parts.seeds import SeedWords, word_columns, word_groups

ALPHA_PRIOR = (2.0, 10.0)  # shape and rate
ETA_PRIOR = (2.0, 40.0)
MAX_TOPICS = 2**16 - 1  # in a layer; samplers hold a token's topic in 16 bits
SEED_WEIGHT = 100


class LDA(Hyperparameterised):
    """`alpha` (one number, or one per topic) and `eta` (one number, or one per word) are learned unless they are given.
    Either may also be a distribution, which is then its prior.

    `seed_words` gives words to the first topics: a list for each, or a dict from the topics' names to such lists.
    A topic's prior treats each of its seeds as if it had been seen there `seed_weight` times.
    """

    def __init__(
        self,
        num_topics: int = 20,
        alpha: Hyperparameter = None,
        eta: Hyperparameter = None,
        *,
        seed_words: SeedWords | None = None,
        seed_weight: int = SEED_WEIGHT,
    ) -> None:
        super().__init__(whole("num_topics", num_topics, most=MAX_TOPICS))
        self.alpha, self.eta = checked("alpha", alpha, (num_topics,)), checked("eta", eta, WORDS)
        self.topic_names = list(map(str, seed_words)) if isinstance(seed_words, Mapping) else []
        lists = seed_words.values() if isinstance(seed_words, Mapping) else seed_words
        self.seeds = [] if lists is None else word_groups("seed_words", lists)
        self.seed_weight = whole("seed_weight", seed_weight, most=10**6)
        if len(self.seeds) > num_topics:
            raise InputError(f"seed_words names {len(self.seeds)} topics, so num_topics must be at least that")

    def model(self, batch: Batch) -> None:
        alpha, topic_word = self.shared(batch)
        with batch.plate():
            doc_topic = pyro.sample("doc_topic", dist.Dirichlet(alpha))
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths), obs=batch.counts)

    def shared(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """What all documents share: α and the topics."""
        alpha, eta = self.concentrations(batch)
        prior = over_words("eta", eta, batch.vocab_size)
        prior = prior + self.seed_prior if self.seeds else prior
        with pyro.plate("topics", self.num_topics):
            return alpha, pyro.sample("topic_word", dist.Dirichlet(prior))

    @property
    def interchangeable(self) -> bool:
        alphas = self.alpha.given if isinstance(self.alpha, Prior) else {"fixed": self.alpha or 0}
        alike = not isinstance(alphas, dict) or all(len(np.unique(value)) == 1 for value in alphas.values())
        return super().interchangeable and not self.seeds and alike

    def seed_counts(self, vocabulary: list[str]) -> sparse.csr_matrix:
        """s, (K, V)."""
        counts = sparse.lil_matrix((self.num_topics, len(vocabulary)), dtype=np.int32)
        for topic, columns in enumerate(word_columns("seed", self.seeds, vocabulary)):
            counts[topic, columns] = self.seed_weight
        return counts.tocsr()

    def topic_hints(self, corpus: Corpus) -> np.ndarray | None:
        """(D, K) weights of the topics that documents are already known to lean to. A warm start follows them."""
        return (corpus.counts @ self.seed_counts(corpus.vocabulary).T.sign()).toarray() if self.seeds else None

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().settings().items() if self.seeds or name != "seed_weight"}

    def concentrations(self, batch: Batch) -> tuple[Tensor, Tensor]:
        like = batch.lengths
        alpha = self.fixed_alpha
        if is_learned(self.alpha):
            alpha = hyperparameter("alpha", self.alpha, Prior.gamma(*ALPHA_PRIOR), like, (self.num_topics,))
        return alpha, hyperparameter("eta", self.eta, Prior.gamma(*ETA_PRIOR), like, WORDS)

    def build(self, shape: Shape) -> None:
        alpha = torch.tensor(0.1 if is_learned(self.alpha) else self.alpha).expand(self.num_topics)
        self.register_buffer("fixed_alpha", alpha.clone(), persistent=False)
        if self.seeds:
            prior = torch.tensor(self.seed_counts(shape.vocabulary).toarray()).to(alpha)
            self.register_buffer("seed_prior", prior, persistent=False)
        self.q_topics = DirichletFactor(self.num_topics, shape.vocab_size)
        if is_learned(self.alpha):
            self.q_alpha = guide_factor(self.alpha, Prior.gamma(*ALPHA_PRIOR), 0.1, (self.num_topics,))
        if is_learned(self.eta):
            self.q_eta = guide_factor(self.eta, Prior.gamma(*ETA_PRIOR), 0.05, WORDS)

    def guide(self, batch: Batch) -> None:
        """Mean field: log-normal concentrations, Dirichlet topics, and each document's best Dirichlet given them."""
        assert batch.counts is not None
        alpha, topic_word = self.guide_shared()
        with batch.plate():
            pyro.sample("doc_topic", optimal_proportions(alpha, topic_word, batch.counts))

    def guide_shared(self) -> tuple[Tensor, Tensor]:
        alpha = pyro.sample("alpha", self.q_alpha()) if is_learned(self.alpha) else self.fixed_alpha
        if is_learned(self.eta):
            pyro.sample("eta", self.q_eta())
        with pyro.plate("topics", self.num_topics):
            return alpha, pyro.sample("topic_word", self.q_topics())
