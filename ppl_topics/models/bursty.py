"""LDA whose words come in bursts, after Madsen, Kauchak and Elkan (2005) and Doyle and Elkan (2009).

    b   ~ Gamma(½, 0.0002)                        unless given       concentration  ()
    α, η, φ_k and θ_d as in LDA
    x_d ~ DirichletMultinomial(n_d, b·θ_d·φ)                         words          (B, V)

Doyle and Elkan give a document its own copy of each topic. Here it has one urn for all, which keeps the likelihood
sparse and in closed form.
"""

from dataclasses import replace

import pyro
import pyro.distributions as dist
import torch

from ppl_topics.corpus.batch import Batch
from ppl_topics.models.base import Shape
from ppl_topics.models.lda import LDA
from ppl_topics.models.parts.bursty import BurstyMultinomial
from ppl_topics.models.parts.conjugate import optimal_proportions
from ppl_topics.models.parts.hyperparameters import (
    Hyperparameter,
    Prior,
    checked,
    guide_factor,
    hyperparameter,
    is_learned,
)
from ppl_topics.models.parts.seeds import SeedWords
from ppl_topics.models.seeded import SEED_WEIGHT

_CONCENTRATION = Prior.gamma(0.5, 0.0002)  # text has hundreds, and words that come in no bursts need many thousands


class BurstyLDA(LDA):
    """LDA in which a word that a document has used is likelier to come again.

    Args:
        num_topics: How many topics.
        alpha: As in `LDA`.
        eta: As in `LDA`.
        concentration: How many of the document's own tokens the topics weigh as, so the smaller it is, the more words
            repeat. Left out, it is learned.
        seed_words: As in `LDA`.
        seed_weight: As in `LDA`.

    Examples:
        >>> fitted = pt.fit(pt.models.BurstyLDA(3), test, pt.inference.Gibbs(8, start="random"))
        >>> bool(fitted.parameters["concentration"] > 0)
        True
    """

    mixture_in_mean = True

    def __init__(
        self, num_topics: int = 20, alpha: Hyperparameter = None, eta: Hyperparameter = None, *,
        concentration: Hyperparameter = None, seed_words: SeedWords | None = None, seed_weight: int = SEED_WEIGHT,
    ) -> None:  # fmt: skip
        super().__init__(num_topics, alpha, eta, seed_words=seed_words, seed_weight=seed_weight)
        self.concentration = checked("concentration", concentration)

    def model(self, batch: Batch) -> None:
        b = hyperparameter("concentration", self.concentration, _CONCENTRATION, batch.lengths)
        alpha, topic_word = self.shared(batch)
        with batch.plate():
            doc_topic = pyro.sample("doc_topic", dist.Dirichlet(alpha))
            pyro.sample("words", BurstyMultinomial(doc_topic, topic_word, b, batch.lengths), obs=batch.counts)

    def build(self, shape: Shape) -> None:
        super().build(shape)
        if is_learned(self.concentration):
            self.q_concentration = guide_factor(self.concentration, _CONCENTRATION, 300.0)

    def guide(self, batch: Batch) -> None:
        """LDA's, on the tokens that are no repeats. At first that is one of each word."""
        assert batch.counts is not None
        b = self.concentration
        b = pyro.sample("concentration", self.q_concentration()) if is_learned(b) else batch.lengths.new_full((), b)
        alpha, topic_word = self.guide_shared()
        with torch.no_grad():
            first = optimal_proportions(alpha, topic_word, replace(batch.counts, values=batch.counts.values.sign()), 4)
            fresh = BurstyMultinomial(first.mean, topic_word, b).fresh(batch.counts)
        with batch.plate():
            pyro.sample("doc_topic", optimal_proportions(alpha, topic_word, fresh))
