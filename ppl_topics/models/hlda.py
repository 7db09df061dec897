"""Hierarchical LDA (Blei, Griffiths, Jordan and Tenenbaum 2003): a tree of topics of fixed depth.

    γ, α_k, η ~ Exponential(1)               unless given       gamma, alpha (L + 1,), eta
    p    ~ nested Chinese restaurants(γ)                        path        (B, L + 1)
    φ_t  ~ Dirichlet(η)                      for each node      topic_word  (T, V)
    w_d  ~ Dirichlet(α)                      for each document  levels      (B, L + 1), the root first
    x_d  ~ Multinomial(n_d, Σ_k w_dk·φ_{p_dk})                  words       (B, V)

The documents' paths depend on one another, so the program takes the whole corpus as one batch.
"""

import pyro
import pyro.distributions as dist

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import whole
from ppl_topics.models.parts.concepts import MAX_CELLS
from ppl_topics.models.parts.hyperparameters import (
    WORDS,
    Hyperparameter,
    Hyperparameterised,
    Prior,
    checked,
    hyperparameter,
    over_words,
)
from ppl_topics.models.parts.likelihoods import SparseMultinomial
from ppl_topics.models.parts.walks import NestedCRP

PRIOR_MEAN = 1.0


class HLDA(Hyperparameterised):
    """Hierarchical LDA: a tree of topics of fixed depth, whose number of nodes is learned.

    Concentrations that are left out are learned, under exponential priors of mean 1.

    Args:
        num_topics: Only the number of leaves that a warm start begins with.
        depth: Layers below the root.
        gamma: How readily a document opens a new branch.
        alpha: The prior of a document's weights on its levels: one number, or one for each from the root down.
        eta: As in `LDA`.

    Examples:
        >>> len(pt.fit(pt.models.HLDA(4), test, pt.inference.Gibbs(4)).paths()[0])
        3
    """

    def __init__(
        self,
        num_topics: int = 20,
        *,
        depth: int = 2,
        gamma: Hyperparameter = None,
        alpha: Hyperparameter = None,
        eta: Hyperparameter = None,
    ) -> None:
        super().__init__(whole("num_topics", num_topics))
        self.depth = whole("depth", depth, most=MAX_CELLS - 1)
        self.gamma, self.eta = checked("gamma", gamma), checked("eta", eta, WORDS)
        self.alpha = checked("alpha", alpha, (depth + 1,))

    def model(self, batch: Batch) -> None:
        gamma = hyperparameter("gamma", self.gamma, Prior.exponential(PRIOR_MEAN), batch.lengths)
        alpha = hyperparameter("alpha", self.alpha, Prior.exponential(PRIOR_MEAN), batch.lengths, (self.depth + 1,))
        eta = hyperparameter("eta", self.eta, Prior.exponential(PRIOR_MEAN), batch.lengths, WORDS)
        path = pyro.sample("path", NestedCRP(gamma, batch.size, self.depth))
        with pyro.plate("nodes", int(path.max()) + 1):
            topic_word = pyro.sample("topic_word", dist.Dirichlet(over_words("eta", eta, batch.vocab_size)))
        with batch.plate():
            levels = pyro.sample("levels", dist.Dirichlet(alpha))
            doc_topic = levels.new_zeros(batch.size, len(topic_word)).scatter(1, path, levels)
            doc_topic = pyro.deterministic("doc_topic", doc_topic, event_dim=1)
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths), obs=batch.counts)
