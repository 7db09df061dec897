"""A dynamic topic model, after Blei and Lafferty (2006): words and prevalence change from period to period.

    φ_k  ~ Dirichlet(η + s_k)                       the topic at all times      base        (K, V)
    κ_jk ~ Dirichlet(c·φ_k)                         at a few knots in time      knots       (J, K, V)
    φ_tk ~ Dirichlet(b·Σ_j w_tj·κ_jk)               in each period              topic_word  (T, K, V)
    a_1k ~ Normal(−2, 2)   a_tk ~ Normal(a_(t−1)k, drift·√Δ_t)                  steps       (T, K)
    θ_d  ~ Dirichlet(exp(a_t))     x_d ~ Multinomial(n_d, θ_d·φ_t)              for a document of period t

w_t interpolates between the two knots around period t, and Δ_t is the time since the period before, with a mean of 1.
So both respect gaps. c and b, `steadiness` and `closeness`, are Gamma(1, 2 / V) unless given.

The paper has a Gaussian walk over all T·K·V logits, and logistic-normal proportions. With Dirichlets in their place the
sampler sums both out, and moves far faster.
"""

from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
from torch import Tensor

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, positive, whole
from ppl_topics.models.parts.design import column_name, learned
from ppl_topics.models.parts.hyperparameters import Hyperparameter, checked
from ppl_topics.models.parts.likelihoods import SparseMultinomial
from ppl_topics.models.parts.seeds import SeedWords
from ppl_topics.models.seeded import SEED_WEIGHT, Seeded
from ppl_topics.models.structural import closeness, normal

_PERIODS_A_KNOT = 3


class DTM(Seeded):
    """The dynamic topic model: the topics' words and prevalence change over time.

    Args:
        num_topics: How many topics.
        time: A column of dates or numbers.
        periods: At most so many, with about equally many documents each.
        drift: How far a topic's log prevalence is expected to move from one period to the next.
        steadiness: How closely the topic at each of a few knots in time follows the topic of all times, in tokens. Left
            out, it is learned.
        closeness: How closely a period's topic follows the line between the knots, in tokens. Left out, it is learned.
        eta: As in `LDA`.
        seed_words: As in `LDA`.
        seed_weight: As in `LDA`.

    Examples:
        >>> fitted = pt.fit(pt.models.DTM(3, "year", periods=2), corpus[::5], pt.inference.Gibbs(8, start="random"))
        >>> fitted.topic_word(at={"year": 2010}).shape
        (3, 916)
    """

    def __init__(
        self, num_topics: int = 20, time: str | None = None, *, periods: int = 10, drift: float = 0.5,
        steadiness: Hyperparameter = None, closeness: Hyperparameter = None, eta: Hyperparameter = None,
        seed_words: SeedWords | None = None, seed_weight: int = SEED_WEIGHT,
    ) -> None:  # fmt: skip
        super().__init__(num_topics, eta, seed_words, seed_weight)
        self.time, self.periods = column_name("time", time), whole("periods", periods, 2)
        self.steadiness, self.closeness = checked("steadiness", steadiness), checked("closeness", closeness)
        self.drift = positive("drift", drift)

    def model(self, batch: Batch) -> None:
        period = self.design.read(batch, "time")[:, 0].long()
        topic_word, alpha = self.topics(batch), self.prevalence(batch)
        with batch.plate():
            doc_topic = pyro.sample("doc_topic", dist.Dirichlet(alpha[period]))
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths, period), obs=batch.counts)

    def topics(self, batch: Batch) -> Tensor:
        like, base = batch.lengths, self.sample_topics(batch, "base")
        weights = like.new_tensor(knot_weights(self.design["time"].centres))
        prior = (closeness("steadiness", self.steadiness, batch) * base).clamp_min(1e-30)
        knots = pyro.sample("knots", dist.Dirichlet(prior.expand(weights.shape[1], -1, -1)).to_event(2))
        prior = (closeness("closeness", self.closeness, batch) * weights) @ knots.flatten(1)
        return pyro.sample("topic_word", dist.Dirichlet(prior.reshape(-1, *base.shape).clamp_min(1e-30)).to_event(2))

    def prevalence(self, batch: Batch) -> Tensor:
        """(T, K) the concentrations exp(a)."""
        gaps = np.diff(self.design["time"].centres)
        scales = batch.lengths.new_tensor([2, *self.drift * np.sqrt(gaps / gaps.mean())])[:, None]
        steps = normal("steps", 0, scales, [len(scales), self.num_topics], batch.lengths)
        alpha = (steps.cumsum(0) - 2).exp()
        pyro.deterministic("prevalence", alpha / alpha.sum(1, keepdim=True))
        return alpha

    def codings(self, data: Any) -> dict[str, Any]:
        if self.time is None:
            raise InputError('dtm needs a column of dates or years, as in time="year"')
        return {"time": learned("Periods", data, self.time, self.periods)}


def knot_weights(times: np.ndarray) -> np.ndarray:
    """(T, J) linear interpolation in time between knots at every few periods, the first and last among them."""
    count = 1 + -(-(len(times) - 1) // _PERIODS_A_KNOT)
    knots = times[np.linspace(0, len(times) - 1, count).round().astype(int)]
    return np.column_stack([np.interp(times, knots, unit) for unit in np.eye(count)])
