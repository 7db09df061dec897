"""Hierarchical pachinko allocation (Mimno, Li and McCallum 2007), in the form with exits.

A root, S super-topics and U shared sub-topics all emit words. Each token walks down until it takes an exit.

    α_0, α_s, η ~ Exponential(1)             unless given       alpha (1 + S,), sub_alpha (S, 1 + U), eta
    φ_t  ~ Dirichlet(η)                      for each node      topic_word  (1 + S + U, V)
    a_d  ~ Dirichlet(α_0)                    for each document  from_root   (B, 1 + S), the exit first
    b_ds ~ Dirichlet(α_s)                    and super-topic    from_super  (B, S, 1 + U), the exit first
    θ_d  = (a_d0,  a_ds·b_ds0,  Σ_s a_ds·b_dsu)                 doc_topic   (B, 1 + S + U)
    x_d  ~ Multinomial(n_d, θ_d·φ)                              words       (B, V)
"""

from collections.abc import Sequence

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, whole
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

PRIOR_MEAN = 1.0


class HPAM(Hyperparameterised):
    """Hierarchical pachinko allocation: a root, super-topics and shared sub-topics, all of which have words.

    Concentrations that are left out are learned, under exponential priors of mean 1.

    Args:
        num_topics: [U sub-topics, S super-topics], or one number for both.
        alpha: The prior of a document's steps from the root: one number, or (1 + S,) with the exit first.
        sub_alpha: The same from each super-topic: one number, or (S, 1 + U).
        eta: As in `LDA`.

    Examples:
        >>> len(pt.fit(pt.models.HPAM([4, 2]), test, pt.inference.Gibbs(4)).topic_word())
        7
    """

    def __init__(
        self,
        num_topics: int | Sequence[int] = (20, 5),
        *,
        alpha: Hyperparameter = None,
        sub_alpha: Hyperparameter = None,
        eta: Hyperparameter = None,
    ) -> None:
        super().__init__()
        if np.shape(num_topics) not in ((), (2,)):
            raise InputError(f"num_topics must be one number, or those of sub-topics and super-topics: {num_topics!r}")
        self.subs, self.supers = (
            whole("num_topics", n, most=1000) for n in np.broadcast_to(np.array(num_topics, object), 2)
        )
        self.alpha = checked("alpha", alpha, (1 + self.supers,))
        self.sub_alpha = checked("sub_alpha", sub_alpha, (self.supers, 1 + self.subs))
        self.eta = checked("eta", eta, WORDS)

    def model(self, batch: Batch) -> None:
        alpha = hyperparameter("alpha", self.alpha, Prior.exponential(PRIOR_MEAN), batch.lengths, (1 + self.supers,))
        sub_alpha = hyperparameter(
            "sub_alpha", self.sub_alpha, Prior.exponential(PRIOR_MEAN), batch.lengths, (self.supers, 1 + self.subs)
        )
        eta = hyperparameter("eta", self.eta, Prior.exponential(PRIOR_MEAN), batch.lengths, WORDS)
        with pyro.plate("nodes", 1 + self.supers + self.subs):
            topic_word = pyro.sample("topic_word", dist.Dirichlet(over_words("eta", eta, batch.vocab_size)))
        with batch.plate():
            from_root = pyro.sample("from_root", dist.Dirichlet(alpha))
            from_super = pyro.sample("from_super", dist.Dirichlet(sub_alpha).to_event(1))
            walks = from_root[:, 1:, None] * from_super
            doc_topic = torch.cat([from_root[:, :1], walks[:, :, 0], walks[:, :, 1:].sum(1)], 1)
            doc_topic = pyro.deterministic("doc_topic", doc_topic, event_dim=1)
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths), obs=batch.counts)
