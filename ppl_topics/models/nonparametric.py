"""The hierarchical Dirichlet process (Teh, Jordan, Beal and Blei 2006), in its finite form with room for K topics.

    β   ~ Dirichlet(γ / K)                               shares     (K,)
    α   ~ Gamma(2, 0.5)           unless given           alpha      ()
    θ_d ~ Dirichlet(α·β)          for each document      doc_topic  (B, K)
    x_d ~ Multinomial(n_d, θ_d·φ)

As K grows this tends to the process itself. Topics that the documents do not need get next to no share.
"""

import numpy as np
import pyro
import pyro.distributions as dist
from scipy.special import xlogy

from ppl_topics.corpus.batch import Batch
from ppl_topics.models.parts.hyperparameters import Hyperparameter, Prior, checked, concentration, hyperparameter
from ppl_topics.models.parts.likelihoods import SparseMultinomial
from ppl_topics.models.parts.seeds import SeedWords
from ppl_topics.models.seeded import SEED_WEIGHT, Seeded

_LEAST_SHARE, _LEAST_TOKENS = 0.05, 20  # of a typical topic's tokens


class HDP(Seeded):
    """The hierarchical Dirichlet process: LDA that learns its number of topics.

    Args:
        num_topics: The most that it may use. A fit keeps those that it did use.
        gamma: A larger one favours more topics.
        alpha: A larger one favours more topics in each document. Left out, it is learned.
        eta: As in `LDA`.
        seed_words: As in `LDA`.
        seed_weight: As in `LDA`.

    Examples:
        >>> pt.inference.plan(pt.models.HDP(30), test).ok
        True
    """

    def __init__(
        self, num_topics: int = 100, *, gamma: float = 1.0, alpha: Hyperparameter = None, eta: Hyperparameter = None,
        seed_words: SeedWords | None = None, seed_weight: int = SEED_WEIGHT,
    ) -> None:  # fmt: skip
        super().__init__(num_topics, eta, seed_words, seed_weight)
        self.gamma, self.alpha = concentration("gamma", gamma), checked("alpha", alpha)

    def model(self, batch: Batch) -> None:
        topic_word, like = self.sample_topics(batch), batch.lengths
        shares = pyro.sample("shares", dist.Dirichlet(like.new_full((self.num_topics,), self.gamma / self.num_topics)))
        prior = hyperparameter("alpha", self.alpha, Prior.gamma(2, 0.5), like) * shares
        with batch.plate():
            doc_topic = pyro.sample("doc_topic", dist.Dirichlet(prior.clamp_min(1e-30)))
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths), obs=batch.counts)

    def used_topics(self, tokens: np.ndarray) -> np.ndarray:
        """Those worth keeping, given each one's tokens. The posterior always has a few that hold a handful."""
        typical = np.exp(xlogy(tokens, tokens).sum() / tokens.sum())  # the geometric mean over the tokens
        least = min(max(_LEAST_SHARE * typical, _LEAST_TOKENS), tokens.max())
        return np.flatnonzero((tokens >= least) | (np.arange(len(tokens)) < len(self.seeds)))
