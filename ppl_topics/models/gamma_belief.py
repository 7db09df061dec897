"""The gamma belief network, and PGBN (Zhou, Cong and Chen 2015). For each document, from the top layer T down:

    aᵀ = r,   aᵗ = θᵗ⁺¹·Φᵗ⁺¹ + βᵗ·πᵗ
    θᵗ ~ Gamma(aᵗ, cᵗ)                     doc_topic, doc_topic_1, ...    (B, K_t)
    x  ~ Poisson(θ¹·Φ¹)                    words                          (B, V)

Φᵗ is (K_t, K_t−1) with rows that sum to 1; its sites are topic_word, factor_1, ... Sites count layers from 0.
The background πᵗ (sites background, background_1, ...) is one more parent, with the same weight βᵗ in every document
(background_weights). It takes the topics that all documents use, which would otherwise lead every parent. The setting
`background` is the most that βᵗ can be, or it would also take subjects from the parents. The papers have none.

PGBN draws them, and gives every document its own rates:

    ηᵗ  ~ Gamma(2, 40)      unless given   eta                            (T,)
    Φᵗ_k, πᵗ⁻¹ ~ Dirichlet(ηᵗ)
    βᵗ  ~ Uniform(0, background)
    r_k ~ Gamma(1, K_T / 3) unless given   top_shape                      (K_T,)
    cᵗ  ~ Gamma(e₀, f₀)                    rates                          (B, T)

Departure: the paper gives 1/(1 + c¹) a Beta prior; here all layers are treated alike.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError, positive, whole
from ppl_topics.models.base import Shape
from ppl_topics.models.parts.conjugate import DirichletFactor
from ppl_topics.models.parts.encoders import Ladder, read_against_topics
from ppl_topics.models.parts.factors import NormalFactor, SimplexFactor
from ppl_topics.models.parts.gamma_layers import MIN_SHAPE, posterior_rates, upper_weights, word_shares
from ppl_topics.models.parts.hyperparameters import (
    Hyperparameter,
    Hyperparameterised,
    Prior,
    checked,
    concentration,
    guide_factor,
    hyperparameter,
    is_learned,
)
from ppl_topics.models.parts.likelihoods import SparsePoisson
from ppl_topics.models.parts.passing import passed
from ppl_topics.models.parts.weibull import weibull_like_gamma
from ppl_topics.models.seeded import ETA_PRIOR, MAX_TOPICS

BACKGROUND = 2.0
BACKGROUND_GAIN = 6  # how much further a step of Adam moves a background than other parameters
_NONE: Mapping[str, Tensor] = {}


def checked_widths(num_topics: Any) -> list[int]:
    widths = [num_topics] if np.ndim(num_topics) == 0 else list(num_topics)
    if not widths:
        raise InputError("num_topics must list at least one layer")
    return [whole("num_topics", width, most=MAX_TOPICS) for width in widths]


def weight_site(layer: int) -> str:
    return f"doc_topic_{layer}" if layer else "doc_topic"


def factor_site(layer: int) -> str:
    return f"factor_{layer}" if layer else "topic_word"


def background_site(layer: int) -> str:
    return f"background_{layer}" if layer else "background"


def _gamma(prior: Sequence[float], ones: Tensor) -> dist.Distribution:
    return dist.Gamma(prior[0] * ones, prior[1] * ones).to_event(1)


class GammaBeliefNetwork(Hyperparameterised):
    """The documents' part of the story, and its two guides."""

    #: Whether the guide is an encoder of Weibulls (Zhang et al. 2018), and not the passes of `parts.passing`.
    amortised = True
    implied: ClassVar[dict[str, Any]] = {"amortised": True, "background": 0.0}

    def __init__(
        self,
        num_topics: Any,
        top_shape: Any,
        rate: float | None,
        rate_prior: Sequence[float],
        hidden_dim: int,
        background: float,
    ) -> None:
        super().__init__(checked_widths(num_topics))
        self.background = 0.0 if background == 0 else concentration("background", background)
        self.top_shape = top_shape if top_shape in (None, "auto") else concentration("top_shape", top_shape)
        self.rate = None if rate is None else concentration("rate", rate)
        if np.shape(rate_prior) != (2,):
            raise InputError(f"rate_prior must be a shape and a rate, not {rate_prior!r}")
        self.rate_prior = [positive("rate_prior", value) for value in rate_prior]
        self.hidden_dim = whole("hidden_dim", hidden_dim)

    @property
    def fixed_top_shape(self) -> float | None:
        """A Weibull cannot follow a gamma of small shape, so the bound would push a learned r up until documents
        hardly differ. Hence "auto", which keeps Σr the same for any width."""
        return 2 / self.num_topics[-1] if self.top_shape == "auto" else self.top_shape

    @property
    def top_shape_prior(self) -> tuple[float, float]:
        return 1.0, self.num_topics[-1] / 3

    @property
    def background_sites(self) -> list[str]:
        """Those of the πᵗ."""
        return list(map(background_site, range(len(self.num_topics) - 1 if self.background else 0)))

    def documents(self, batch: Batch, factors: Sequence[Tensor], backgrounds: Mapping[str, Tensor] = _NONE) -> None:
        bases = self.bases(backgrounds)
        top, layers = (batch.lengths.new_ones(size) for size in (self.num_topics[-1], len(factors)))
        r = self.fixed_top_shape
        shape = r * top if r else pyro.sample("top_shape", _gamma(self.top_shape_prior, top))
        with batch.plate():
            rates = self.rate * layers if self.rate else pyro.sample("rates", _gamma(self.rate_prior, layers))
            for layer in reversed(range(len(factors))):
                theta = pyro.sample(weight_site(layer), dist.Gamma(shape, rates[..., layer, None]).to_event(1))
                if layer:
                    shape = (theta @ factors[layer] + bases[layer - 1]).clamp_min(MIN_SHAPE)
            pyro.sample("words", SparsePoisson(theta, factors[0]), obs=batch.counts)

    def guide_documents(
        self, batch: Batch, factors: Sequence[Tensor], backgrounds: Mapping[str, Tensor] = _NONE
    ) -> None:
        """Given its counts nᵗ, a layer's posterior is Gamma(aᵗ + nᵗ, cᵗ + qᵗ)."""
        shape = self.fixed_top_shape or pyro.sample("top_shape", self.q_top_shape())
        (self._encode if self.amortised else self._pass)(batch, factors, [*self.bases(backgrounds), shape])

    def bases(self, sites: Mapping[str, Any]) -> list[Any]:
        """βᵗ·πᵗ for each layer below the top, from the values of their sites."""
        if "background_weights" not in sites:
            return [0.0] * (len(self.num_topics) - 1)
        return [weight * sites[background_site(layer)] for layer, weight in enumerate(sites["background_weights"])]

    def _pass(self, batch: Batch, factors: Sequence[Tensor], bases: Sequence[Any]) -> None:
        assert batch.counts is not None
        bases = [factor.new_zeros(len(factor)) + base for factor, base in zip(factors, bases, strict=True)]
        found = passed(batch.counts, factors, bases, self.rate, self.rate_prior)
        with batch.plate():
            if not self.rate:
                pyro.sample("rates", found.learned_rates(self.rate_prior).to_event(1))
            for layer, q in reversed(list(enumerate(found.weights()))):
                pyro.sample(weight_site(layer), q.to_event(1))

    def _encode(self, batch: Batch, factors: Sequence[Tensor], bases: Sequence[Any]) -> None:
        """An encoder guesses the counts on the way up, and on the way down each θᵗ gets a Weibull like its gamma."""
        assert batch.counts is not None
        shape = bases[-1]
        features = self.encoder(batch.counts)
        guesses, sharpness = self.ladder(features, batch.lengths)
        guesses[0] = read_against_topics(guesses[0], batch, factors[0])
        with batch.plate():
            if self.rate:
                rates = batch.lengths.new_full((len(self.num_topics),), self.rate)
            else:
                rates = pyro.sample("rates", self.ladder.rates(features, batch.lengths))
            rates = posterior_rates(rates)
            for layer in reversed(range(len(factors))):
                q = weibull_like_gamma(shape + guesses[layer], rates[layer], sharpness[layer])
                theta = pyro.sample(weight_site(layer), q.to_event(1))
                if layer:
                    shape = theta @ factors[layer] + bases[layer - 1]

    def build(self, shape: Shape) -> None:
        if self.amortised:
            self.encoder = self.make_encoder(Shape(shape.vocabulary), self.hidden_dim)
            self.ladder = Ladder(self.hidden_dim, self.num_topics, with_rates=not self.rate)
        if not self.top_shape:
            top = self.num_topics[-1]
            self.q_top_shape = NormalFactor(torch.full((top,), 3 / top), dist.constraints.positive, event_dim=1)

    def factors(self, sites: Mapping[str, Tensor]) -> list[Tensor]:
        return [sites[factor_site(layer)] for layer in range(len(self.num_topics))]

    def document_weights(self, sites: Mapping[str, Tensor]) -> Iterator[Tensor]:
        weights = [sites[weight_site(each)] for each in range(len(self.num_topics))]
        yield weights[0]  # a caller who wants no more is spared the rest
        if len(weights) == 1:
            return
        factors, top = self.factors(sites), self.fixed_top_shape or sites["top_shape"]
        bases = self.bases(sites)
        if self.amortised:
            rates = sites["rates"] if not self.rate else weights[0].new_full((len(factors),), self.rate)
            weights[1:] = upper_weights(weights, factors, [*bases, top], posterior_rates(rates))
        yield from word_shares(weights, factors, bases) if self.background else weights[1:]


class PGBN(GammaBeliefNetwork):
    """The Poisson gamma belief network: layers of topics, in which each topic is a mixture of those below it.

    A document's weights θ in one layer set the gamma shapes of its weights in the next one down, and its word counts
    are Poisson (Zhou, Cong and Chen 2015). `inference.Gibbs` samples it exactly. Under `inference.Hybrid` it is WHAI.

    Args:
        num_topics: The layers' widths, bottom first.
        eta: The concentration of the topics' Dirichlet prior: one number, one for each layer, or a distribution. By
            default it is learned.
        top_shape: The gamma shape of every weight in the top layer. By default each topic's is learned, and "auto" is
            2 over the layer's width.
        rate: Fixes the gamma rate of all weights. By default each document has its own in each layer.
        rate_prior: The shape and the rate of those rates' gamma prior.
        hidden_dim: The width of the encoder, which Gibbs does not use.
        background: The most weight of an extra parent that takes the topics that all documents use. 0 gives the
            paper's model.

    Examples:
        >>> layered = pt.fit(pt.models.PGBN([6, 2]), train[:60], pt.inference.Gibbs(20, start="random"))
        >>> layered.transform(test, layer=1).shape
        (52, 2)
    """

    def __init__(
        self,
        num_topics: Sequence[int] | int = (100, 30, 8),
        *,
        eta: Hyperparameter = None,
        top_shape: float | str | None = None,
        rate: float | None = None,
        rate_prior: Sequence[float] = (1.0, 1.0),
        hidden_dim: int = 128,
        background: float = BACKGROUND,
    ) -> None:
        super().__init__(num_topics, top_shape, rate, rate_prior, hidden_dim, background)
        self.eta = checked("eta", eta, (len(self.num_topics),))

    def model(self, batch: Batch) -> None:
        sizes = [batch.vocab_size, *self.num_topics]
        eta = hyperparameter("eta", self.eta, Prior.gamma(*ETA_PRIOR), batch.lengths, (len(self.num_topics),))
        factors = [
            pyro.sample(factor_site(layer), dist.Dirichlet(eta[layer].expand(width, below)).to_event(1))
            for layer, (below, width) in enumerate(pairwise(sizes))
        ]
        backgrounds = {
            name: pyro.sample(name, dist.Dirichlet(eta[layer + 1].expand(self.num_topics[layer])))
            for layer, name in enumerate(self.background_sites)
        }
        if backgrounds:
            most = batch.lengths.new_full((len(backgrounds),), self.background)
            weights = pyro.sample("background_weights", dist.Uniform(0 * most, most).to_event(1))
            backgrounds["background_weights"] = weights
        self.documents(batch, factors, backgrounds)

    def guide(self, batch: Batch) -> None:
        if is_learned(self.eta):
            pyro.sample("eta", self.q_eta())
        factors = [pyro.sample(factor_site(layer), q().to_event(1)) for layer, q in enumerate(self.q_factors)]
        backgrounds = {name: pyro.sample(name, q()) for name, q in self.q_backgrounds.items()}
        self.guide_documents(batch, factors, backgrounds)

    def build(self, shape: Shape) -> None:
        super().build(shape)
        if is_learned(self.eta):
            self.q_eta = guide_factor(self.eta, Prior.gamma(*ETA_PRIOR), 0.05, (len(self.num_topics),))
        # Only Φ¹ is conjugate: the others set gamma shapes.
        upper = (SimplexFactor(1 + torch.rand(width, below)) for below, width in pairwise(self.num_topics))
        self.q_factors = nn.ModuleList([DirichletFactor(self.num_topics[0], shape.vocab_size), *upper])
        self.q_backgrounds = nn.ModuleDict()
        for name, width in zip(self.background_sites, self.num_topics, strict=False):
            self.q_backgrounds[name] = SimplexFactor(torch.full((width,), 3.0), BACKGROUND_GAIN)
        if self.background_sites:
            half, support = (
                torch.full((len(self.background_sites),), self.background / 2),
                dist.constraints.interval(0, self.background),
            )
            self.q_backgrounds["background_weights"] = NormalFactor(half, support, 1, gain=BACKGROUND_GAIN)
