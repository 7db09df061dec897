"""Latent Dirichlet allocation (Blei, Ng and Jordan 2003).

    α_k ~ Gamma(2, 10)                      unless given       alpha       (K,)
    η   ~ Gamma(2, 40)                      unless given       eta         ()
    φ_k ~ Dirichlet(η)                      for each topic     topic_word  (K, V)
    θ_d ~ Dirichlet(α)                      for each document  doc_topic   (B, K)
    x_d ~ Multinomial(n_d, θ_d·φ)                              words       (B, V)

Each token's topic is summed out. The paper estimates α and η; here they have priors that every engine shares.
"""

from collections.abc import Sequence

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, positive, whole
from ppl_topics.models.base import Shape, TopicModel
from ppl_topics.models.parts.conjugate import DirichletFactor, optimal_proportions
from ppl_topics.models.parts.factors import NormalFactor
from ppl_topics.models.parts.likelihoods import SparseMultinomial

ALPHA_PRIOR = (2.0, 10.0)  # shape and rate
ETA_PRIOR = (2.0, 40.0)
MAX_TOPICS = 2**16 - 1


def concentration(name: str, value: float) -> float:
    """Engines work in float32, where products of concentrations outside this range lose their meaning."""
    if not 1e-6 <= positive(name, value) <= 1e6:
        raise InputError(f"{name} must lie between 1e-6 and 1e6, not {value!r}")
    return float(value)


class LDA(TopicModel):
    """`alpha` (one number, or one per topic) and `eta` are learned unless they are given."""

    def __init__(
        self, num_topics: int = 20, alpha: float | Sequence[float] | None = None, eta: float | None = None
    ) -> None:
        super().__init__(whole("num_topics", num_topics, most=MAX_TOPICS))
        if np.shape(alpha) not in ((), (num_topics,)):  # type: ignore[arg-type]
            raise InputError(f"alpha must be one number or {num_topics} of them")
        self.alpha = None if alpha is None else np.vectorize(concentration)("alpha", np.array(alpha, object)).tolist()
        self.eta = None if eta is None else concentration("eta", eta)

    def model(self, batch: Batch) -> None:
        alpha, eta = self.concentrations(batch)
        with pyro.plate("topics", self.num_topics):
            topic_word = pyro.sample("topic_word", dist.Dirichlet(eta.expand(batch.vocab_size)))
        with batch.plate():
            doc_topic = pyro.sample("doc_topic", dist.Dirichlet(alpha))
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths), obs=batch.counts)

    def concentrations(self, batch: Batch) -> tuple[Tensor, Tensor]:
        ones = batch.lengths.new_ones(self.num_topics)
        if self.alpha is None:
            alpha = pyro.sample("alpha", dist.Gamma(ALPHA_PRIOR[0] * ones, ALPHA_PRIOR[1] * ones).to_event(1))
        else:
            alpha = self.fixed_alpha
        if self.eta is None:
            return alpha, pyro.sample("eta", dist.Gamma(ETA_PRIOR[0] * ones[0], ETA_PRIOR[1] * ones[0]))
        return alpha, self.eta * ones[0]

    def build(self, shape: Shape) -> None:
        alpha = torch.tensor(self.alpha or 0.1).expand(self.num_topics)
        self.register_buffer("fixed_alpha", alpha.clone(), persistent=False)
        self.q_topics = DirichletFactor(self.num_topics, shape.vocab_size)
        if self.alpha is None:
            self.q_alpha = NormalFactor(alpha, dist.constraints.positive, event_dim=1)
        if self.eta is None:
            self.q_eta = NormalFactor(torch.tensor(0.05), dist.constraints.positive, event_dim=0)

    def guide(self, batch: Batch) -> None:
        """Mean field: log-normal concentrations, Dirichlet topics, and each document's best Dirichlet given them."""
        assert batch.counts is not None
        alpha = pyro.sample("alpha", self.q_alpha()) if self.alpha is None else self.fixed_alpha
        if self.eta is None:
            pyro.sample("eta", self.q_eta())
        with pyro.plate("topics", self.num_topics):
            topic_word = pyro.sample("topic_word", self.q_topics())
        with batch.plate():
            pyro.sample("doc_topic", optimal_proportions(alpha, topic_word, batch.counts))
