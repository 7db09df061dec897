"""Latent Dirichlet allocation (Blei, Ng and Jordan 2003).

    α_k ~ Gamma(2, 10)                      unless given       alpha       (K,)
    η   ~ Gamma(2, 40)                      unless given       eta         ()
    φ_k ~ Dirichlet(η + s_k)                for each topic     topic_word  (K, V)
    θ_d ~ Dirichlet(α)                      for each document  doc_topic   (B, K)
    x_d ~ Multinomial(n_d, θ_d·φ)                              words       (B, V)

Each token's topic is summed out. The paper estimates α and η; here they have priors that every engine shares.
s_k is `seed_weight` at topic k's seed words and zero elsewhere.
"""

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_topics.corpus.batch import Batch
from ppl_topics.models.base import Shape
from ppl_topics.models.parts.conjugate import DirichletFactor, optimal_proportions
from ppl_topics.models.parts.hyperparameters import (
    WORDS,
    Hyperparameter,
    Prior,
    checked,
    guide_factor,
    hyperparameter,
    is_learned,
)
from ppl_topics.models.parts.likelihoods import SparseMultinomial
from ppl_topics.models.parts.seeds import SeedWords
from ppl_topics.models.seeded import ETA_PRIOR, SEED_WEIGHT, Seeded

ALPHA_PRIOR = (2.0, 10.0)  # shape and rate


class LDA(Seeded):
    """Latent Dirichlet allocation: a document is a mixture of topics, and a topic a distribution over words.

    Args:
        num_topics: The number of topics, K.
        alpha: The Dirichlet prior of a document's proportions; the smaller, the fewer topics it uses. One number or
            (K,) fixes it. A distribution is its prior. Left out, it is learned for each topic.
        eta: The same for a topic's words: one number, (V,) or a distribution. Left out, one number is learned.
        seed_words: Words for the first topics: a list for each, or a dict from the topics' names to such lists.
        seed_weight: A topic's prior treats each of its seeds as if it had been seen there this many times.

    Examples:
        >>> model = pt.models.LDA(4, seed_words={"Energy": ["oil", "energy"]})
        >>> pt.fit(model, corpus, pt.inference.Gibbs(20)).topic_names()[0]
        'Energy'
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
        super().__init__(num_topics, eta, seed_words, seed_weight)
        self.alpha = checked("alpha", alpha, (num_topics,))

    def model(self, batch: Batch) -> None:
        alpha, topic_word = self.shared(batch)
        with batch.plate():
            doc_topic = pyro.sample("doc_topic", dist.Dirichlet(alpha))
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths), obs=batch.counts)

    def shared(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """What all documents share: α and the topics."""
        alpha, eta = self.concentrations(batch)
        return alpha, self.sample_topics(batch, eta=eta)

    @property
    def interchangeable(self) -> bool:
        alphas = self.alpha.given if isinstance(self.alpha, Prior) else {"fixed": self.alpha or 0}
        alike = not isinstance(alphas, dict) or all(len(np.unique(value)) == 1 for value in alphas.values())
        return super().interchangeable and alike

    def concentrations(self, batch: Batch) -> tuple[Tensor, Tensor]:
        like = batch.lengths
        alpha = self.fixed_alpha
        if is_learned(self.alpha):
            alpha = hyperparameter("alpha", self.alpha, Prior.gamma(*ALPHA_PRIOR), like, (self.num_topics,))
        return alpha, hyperparameter("eta", self.eta, Prior.gamma(*ETA_PRIOR), like, WORDS)

    def build(self, shape: Shape) -> None:
        alpha = torch.tensor(0.1 if is_learned(self.alpha) else self.alpha).expand(self.num_topics)
        self.register_buffer("fixed_alpha", alpha.clone(), persistent=False)
        super().build(shape)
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
