"""Topics whose prevalence follows the documents' columns, or each other.

All three models give document d, with the formula's standardised terms c_d and groups g, a mean on the log scale:

    μ_k ~ Normal(m, 2)       B_pk ~ Normal(0, effect_scale)               baseline (K,), effects (P, K)
    τ_k ~ LogNormal(−1, ½)   u_gk ~ Normal(0, τ_k)    for each (1 | g)    group_scale (J, K), group_effects (G, K)
    m_d = μ + c_d·B + Σ_g u_g

Dirichlet-multinomial regression (Mimno and McCallum 2008), where m = −2:

    θ_d ~ Dirichlet(exp(m_d))

The correlated topic model (Blei and Lafferty 2007) has no terms, and the structural one (Roberts, Stewart and Airoldi
2016) has them; m = 0:

    σ_k ~ LogNormal(½, ½)    Ω ~ LKJ(1)                                   scale (K,), factor (K, K), Ω's Cholesky factor
    z_d ~ Normal(m_d, σΩσ)   θ_d = softmax(z_d)                           logits (B, K)

With a `content` column, each group has topics of its own near the shared ones:

    b ~ Gamma(1, 2 / V)      φ_gk ~ Dirichlet(b·φ_k)                  closeness (), base (K, V), topic_word (G, K, V)

The papers estimate what has priors here, hold one logit at zero, and add sparse deviations to log φ for content.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from scipy.special import ndtri, softmax
from torch import Tensor

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, positive
from ppl_topics.models.parts.design import column_name, learned, table_of
from ppl_topics.models.parts.hyperparameters import Hyperparameter, Prior, checked, hyperparameter
from ppl_topics.models.parts.likelihoods import SparseMultinomial
from ppl_topics.models.parts.representatives import least_squares
from ppl_topics.models.parts.seeds import SeedWords
from ppl_topics.models.seeded import SEED_WEIGHT, Seeded

_NODES = 256  # at which a softmax is averaged, and as many again opposite them
Sites = Mapping[str, np.ndarray]


def normal(name: str, loc: float, scale: Any, shape: Sequence[int], like: Tensor) -> Tensor:
    scale = scale if isinstance(scale, Tensor) else like.new_full((), scale)
    return pyro.sample(name, dist.Normal(like.new_full((), loc), scale).expand(shape).to_event())


def closeness(name: str, value: Any, batch: Batch) -> Tensor:
    """How many tokens a topic weighs as the prior of its variants. It takes more to pin down more words."""
    return hyperparameter(name, value, Prior.gamma(1, 2 / batch.vocab_size), batch.lengths)


class Regression(Seeded):
    """What the three share: the mean m_d."""

    prevalence: str | None = None
    effect_scale: float

    def codings(self, data: Any) -> dict[str, Any]:
        """Without a formula, the terms are the columns that the corpus was read with as covariates."""
        named = getattr(getattr(data, "preprocessor", None), "covariates", ())
        terms = (f"C(`{each.column}`)" if each.levels else f"`{each.column}`" for each in named)
        text = self.prevalence or " + ".join(terms)
        return {"prevalence": learned("Terms", data, text)} if text else {}

    def mean(self, batch: Batch, centre: float) -> Tensor:
        size, like = self.num_topics, batch.lengths
        mean = normal("baseline", centre, 2, [size], like)
        if "prevalence" not in self.design:
            return mean
        coding = self.design["prevalence"]
        terms, groups = self.design.read(batch, "prevalence").tensor_split([len(coding.centres)], 1)
        if len(coding.centres):
            mean = mean + terms @ normal("effects", 0, self.effect_scale, [terms.shape[1], size], like)
        if counts := coding.group_sizes:
            prior = dist.LogNormal(like.new_full((), -1), like.new_full((), 0.5))
            scales = pyro.sample("group_scale", prior.expand([len(counts), size]).to_event())
            scales = torch.cat([scale.expand(count, -1) for scale, count in zip(scales, counts, strict=True)])
            own = normal("group_effects", 0, scales, scales.shape, like)
            mean = mean + torch.cat([own, like.new_zeros(1, size)])[groups.long()].sum(1)  # a new group has none
        return mean

    @property
    def formula(self) -> Any:
        """The prevalence formula, as the training documents settled it."""
        return self.design["prevalence"].formula if "prevalence" in self.design else None

    @property
    def reported(self) -> tuple[str, ...]:
        return ("effects",) if self.formula and len(self.formula.names) > 1 else ()

    @property
    def prevalence_sites(self) -> tuple[str, ...]:
        return "baseline", *self.reported

    def expected_prevalence(self, draws: Sequence[Sites], data: Any) -> np.ndarray:
        """(draws, rows, K) E[θ] for rows of the formula's columns, in a typical group, given `prevalence_sites`."""
        terms = self.design["prevalence"].terms(table_of(data))
        none = np.zeros((0, self.num_topics))
        return np.array([self._expected(each["baseline"] + terms @ each.get("effects", none), each) for each in draws])

    def as_reported(self, draws: Sequence[Sites], covariates: np.ndarray) -> dict[str, np.ndarray]:
        """The effects as `estimate_effects` has them, up to each term's unit. A sampler runs until these are reliable.

        Args:
            draws: Values of the `prevalence_sites`.
            covariates: The training documents' coded columns.

        Returns:
            Under "effects", (draws, P, K) differences in prevalence.
        """
        terms = np.asarray(covariates[:, : len(self.design["prevalence"].centres)], np.float64)
        rows, solver = least_squares(terms.T, np.c_[np.ones(len(terms)), terms])
        shares = (self._expected(each["baseline"] + terms[rows] @ each["effects"], each) for each in draws)
        return {"effects": np.array([solver[1:] @ each for each in shares])}

    def _expected(self, means: np.ndarray, sites: Sites) -> np.ndarray:
        return softmax(means, 1)


class DMR(Regression):
    """Dirichlet-multinomial regression: LDA in which the topics' prevalence follows the documents' columns.

    Args:
        num_topics: How many topics.
        prevalence: A formula, such as "~ treat * party + s(day) + (1 | school)". Left out, its terms are the columns
            that the corpus was read with as `covariates`.
        effect_scale: The prior's standard deviation of an effect on the log scale.
        eta: As in `LDA`.
        seed_words: As in `LDA`.
        seed_weight: As in `LDA`.

    Examples:
        >>> fitted = pt.fit(pt.models.DMR(3, "~ party"), corpus[::5], pt.inference.Gibbs(8, start="random"))
        >>> fitted.parameters["effects"].shape
        (1, 3)
    """

    def __init__(
        self, num_topics: int = 20, prevalence: str | None = None, *, effect_scale: float = 2.0,
        eta: Hyperparameter = None, seed_words: SeedWords | None = None, seed_weight: int = SEED_WEIGHT,
    ) -> None:  # fmt: skip
        super().__init__(num_topics, eta, seed_words, seed_weight)
        self.prevalence = column_name("prevalence", prevalence)
        self.effect_scale = positive("effect_scale", effect_scale)

    def model(self, batch: Batch) -> None:
        topic_word, mean = self.sample_topics(batch), self.mean(batch, -2)
        with batch.plate():
            doc_topic = pyro.sample("doc_topic", dist.Dirichlet(mean.exp()))
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths), obs=batch.counts)

    def codings(self, data: Any) -> dict[str, Any]:
        if not (found := super().codings(data)):
            raise InputError('dmr needs a formula of the documents\' columns, as in prevalence="~ treat + age"')
        return found


class STM(Regression):
    """The structural topic model: correlated topics, whose prevalence and words can follow the documents' columns.

    Args:
        num_topics: How many topics, at least 2.
        prevalence: A formula, as in `DMR`.
        content: A column of up to 50 groups, each of which has its own version of every topic.
        effect_scale: As in `DMR`.
        closeness: How many of a group's own tokens the shared topic weighs as. Left out, it is learned.
        eta: As in `LDA`.
        seed_words: As in `LDA`.
        seed_weight: As in `LDA`.

    Examples:
        >>> model = pt.models.STM(3, prevalence="~ year", content="party")
        >>> print(pt.inference.plan(model, corpus[::5]).updates["topic_word"])
        summed out
    """

    def __init__(
        self, num_topics: int = 20, prevalence: str | None = None, content: str | None = None, *,
        effect_scale: float = 2.0, closeness: Hyperparameter = None, eta: Hyperparameter = None,
        seed_words: SeedWords | None = None, seed_weight: int = SEED_WEIGHT,
    ) -> None:  # fmt: skip
        super().__init__(num_topics, eta, seed_words, seed_weight)
        if num_topics < 2:
            raise InputError("num_topics must be at least 2 for topics to be correlated")
        self.prevalence, self.content = column_name("prevalence", prevalence), column_name("content", content)
        self.effect_scale, self.closeness = positive("effect_scale", effect_scale), checked("closeness", closeness)

    def model(self, batch: Batch) -> None:
        (topic_word, groups), mean, root = self.topics(batch), self.mean(batch, 0), self.covariance_root(batch)
        with batch.plate():
            logits = pyro.sample("logits", dist.MultivariateNormal(mean, scale_tril=root))
            doc_topic = pyro.deterministic("doc_topic", logits.softmax(-1), event_dim=1)
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths, groups), obs=batch.counts)

    def topics(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        if self.content is None:
            return self.sample_topics(batch), None
        groups, base = self.design.read(batch, "content")[:, 0], self.sample_topics(batch, "base")
        prior = closeness("closeness", self.closeness, batch) * base
        prior = prior.clamp_min(1e-30).expand(len(self.design["content"].labels), -1, -1)
        return pyro.sample("topic_word", dist.Dirichlet(prior).to_event(2)), groups

    def covariance_root(self, batch: Batch) -> Tensor:
        half = batch.lengths.new_full((), 0.5)
        scale = pyro.sample("scale", dist.LogNormal(half, half).expand([self.num_topics]).to_event())
        root = scale[:, None] * pyro.sample("factor", dist.LKJCholesky(self.num_topics, 2 * half))
        centred = root - root.mean(0)  # a softmax ignores what all logits share
        covariance = pyro.deterministic("covariance", centred @ centred.T)
        spread = centred.square().sum(1).sqrt()
        pyro.deterministic("correlation", covariance / spread / spread[:, None])
        return root

    def codings(self, data: Any) -> dict[str, Any]:
        content = {} if self.content is None else {"content": learned("Groups", data, self.content.lstrip("~ "))}
        return super().codings(data) | content

    @property
    def prevalence_sites(self) -> tuple[str, ...]:
        return *super().prevalence_sites, "scale", "factor"

    def _expected(self, means: np.ndarray, sites: Sites) -> np.ndarray:
        """By a fixed Latin hypercube along the covariance's own axes, so that no topic's number matters."""
        root = sites["scale"][:, None] * sites["factor"]
        axes, sizes, _ = np.linalg.svd(root - root.mean(0))
        quantiles = ndtri((np.arange(_NODES) + 0.5) / _NODES)
        noise = np.random.default_rng(0).permuted(np.tile(quantiles[:, None], self.num_topics), axis=0)
        shifts = np.exp(np.vstack([noise, -noise]) @ (axes * sizes).T)
        weights = softmax(means, 1)
        return weights * ((1 / (weights @ shifts.T)) @ shifts) / len(shifts)


class CTM(STM):
    """The correlated topic model. `pt.topic_correlations` gives the correlations with their intervals.

    Args:
        num_topics: How many topics, at least 2.
        eta: As in `LDA`.
        seed_words: As in `LDA`.
        seed_weight: As in `LDA`.

    Examples:
        >>> pt.fit(pt.models.CTM(3), test, pt.inference.Gibbs(8, start="random")).parameters["correlation"].shape
        (3, 3)
    """

    def __init__(
        self, num_topics: int = 20, *, eta: Hyperparameter = None, seed_words: SeedWords | None = None,
        seed_weight: int = SEED_WEIGHT,
    ) -> None:  # fmt: skip
        super().__init__(num_topics, eta=eta, seed_words=seed_words, seed_weight=seed_weight)

    def codings(self, data: Any) -> dict[str, Any]:
        return {}
