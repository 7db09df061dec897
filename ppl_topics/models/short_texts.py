"""The Dirichlet multinomial mixture (Nigam, McCallum, Thrun and Mitchell 2000), which with its Gibbs sampler is known
as GSDMM (Yin and Wang 2014).

    π   ~ Dirichlet(α)                                   shares  (K,)
    z_d ~ Categorical(π)          for each document      topic   (B,)
    x_d ~ Multinomial(n_d, φ_z)
"""

import pyro
import pyro.distributions as dist
from torch.nn.functional import one_hot

from ppl_topics.corpus.batch import Batch
from ppl_topics.models.parts.hyperparameters import Hyperparameter, concentration
from ppl_topics.models.parts.likelihoods import SparseMultinomial
from ppl_topics.models.parts.seeds import SeedWords
from ppl_topics.models.seeded import SEED_WEIGHT, Seeded


class GSDMM(Seeded):
    """One topic for each short text. `transform` gives the probability that it is each of them.

    Args:
        num_topics: How many topics.
        alpha: The prior count of texts in each topic. A small one lets topics go unused.
        eta: As in `LDA`.
        seed_words: As in `LDA`.
        seed_weight: As in `LDA`.

    Examples:
        >>> pt.fit(pt.models.GSDMM(3), test, pt.inference.Gibbs(8, start="random")).transform(test).shape
        (52, 3)
    """

    def __init__(
        self, num_topics: int = 20, alpha: float = 1.0, eta: Hyperparameter = None, *,
        seed_words: SeedWords | None = None, seed_weight: int = SEED_WEIGHT,
    ) -> None:  # fmt: skip
        super().__init__(num_topics, eta, seed_words, seed_weight)
        self.alpha = concentration("alpha", alpha)

    def model(self, batch: Batch) -> None:
        topic_word = self.sample_topics(batch)
        shares = pyro.sample("shares", dist.Dirichlet(batch.lengths.new_full((self.num_topics,), self.alpha)))
        with batch.plate():
            topic = pyro.sample("topic", dist.Categorical(shares))
            doc_topic = pyro.deterministic("doc_topic", one_hot(topic, self.num_topics).to(shares), event_dim=1)
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths), obs=batch.counts)
