"""A guide for the sites that a model's own guide leaves out, chosen by each site's support."""

from collections.abc import Callable
from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.distributions import biject_to

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.inference.svi.discrete import ChoiceFactor
from ppl_topics.inference.svi.passed import PassedFactor
from ppl_topics.models.base import Start
from ppl_topics.models.parts.conjugate import DirichletFactor, optimal_proportions
from ppl_topics.models.parts.encoders import Encoder, TopicHead, read_against_topics, spread
from ppl_topics.models.parts.factors import NormalFactor, SimplexFactor, base_constraint, normal_on
from ppl_topics.models.parts.weibull import Weibull
from ppl_topics.tracing.sites import Site, unwrapped
from ppl_topics.tracing.structure import Structure

_GAIN = 8


class _DirichletHead(nn.Module):
    """The prior plus a share of the tokens, which is the form of a conjugate posterior."""

    def __init__(self, site: Site, hidden_dim: int, per_topic: bool) -> None:
        super().__init__()
        self.shape, self.per_topic = site.value.shape[1:], per_topic
        self.linear = nn.Linear(hidden_dim, self.shape.numel() + 1)

    def forward(self, features: Tensor, prior: Any, batch: Batch, topics: Any) -> Any:
        logits, share = self.linear(features).tensor_split([-1], dim=1)
        total = (batch.lengths[:, None] * (2 + share).sigmoid()).reshape(-1, *[1] * len(self.shape))
        shares = logits.reshape(-1, *self.shape).softmax(-1)
        if self.per_topic:
            shares = read_against_topics(total * shares, batch, topics) / batch.lengths[:, None].clamp_min(1)
        return dist.Dirichlet(unwrapped(prior).concentration + total * shares).to_event(len(self.shape) - 1)


class _Head(nn.Module):
    """Weibull for a positive site, and otherwise a Gaussian carried onto the site's support."""

    centre: Tensor

    def __init__(self, site: Site, hidden_dim: int, per_topic: bool) -> None:
        super().__init__()
        self.support = site.fn.support
        base = base_constraint(self.support)
        lower = getattr(base, "lower_bound", None)
        self.positive = isinstance(lower, float | int) and lower == 0 and not hasattr(base, "upper_bound")
        self.register_buffer("centre", biject_to(self.support).inv(site.value).detach().mean(0))
        size = self.centre.numel()
        self.per_topic = per_topic and self.centre.shape == site.value.shape[1:]
        self.layer = TopicHead(hidden_dim, size) if self.per_topic else nn.Linear(hidden_dim, 2 * size)

    def forward(self, features: Tensor, prior: Any, batch: Batch, topics: Any) -> Any:
        outputs = self.layer(features, batch, topics) if self.per_topic else self.layer(features).chunk(2, dim=1)
        shift, sharpness = (output.reshape(-1, *self.centre.shape) for output in outputs)
        if self.positive:
            mean, shape = (self.centre + shift).clamp(-30, 30).exp(), (1 + sharpness).clamp(-2.3, 4.6).exp()
            return Weibull(mean, shape).to_event(self.centre.dim())
        return normal_on(self.support, self.centre + shift, spread(sharpness), self.centre.dim())


class AutoGuide(nn.Module):
    """It answers site by site as the model runs, so it can use each site's prior and the values before it."""

    def __init__(
        self, structure: Structure, names: list[str], make_encoder: Callable[[int], nn.Module], hidden_dim: int = 128
    ) -> None:
        super().__init__()
        self._topics, self._proportions = structure.topics, structure.proportions
        self._conjugate = structure.conjugate
        self._around = structure.around if {*structure.conjugate, *structure.around} <= set(names) else ()
        # Adam's rate suits a network. A global site has to travel further than a weight, in few steps.
        self._gain = _GAIN if any(structure.sites[name].local and name != self._proportions for name in names) else 1
        self._index = {name: i for i, name in enumerate(name for name in names if name != self._proportions)}
        self.factors = nn.ModuleList(self._factor(structure.sites, name, hidden_dim) for name in self._index)
        amortised = any(isinstance(factor, _Head | _DirichletHead) for factor in self.factors)
        self.encoder, self._hidden_dim = make_encoder(hidden_dim) if amortised else None, hidden_dim

    def _factor(self, sites: dict[str, Site], name: str, hidden_dim: int) -> nn.Module:
        site, order = sites[name], list(sites)
        dirichlet = isinstance(unwrapped(site.fn), torch.distributions.Dirichlet)
        if site.discrete:
            return ChoiceFactor(site, _GAIN)
        if site.local:  # with a value for each topic, and after the topics, it also sees how they share the tokens out
            after_topics = order.index(name) > order.index("topic_word")
            per_topic = after_topics and site.value.shape == sites["doc_topic"].value.shape
            return (_DirichletHead if dirichlet else _Head)(site, hidden_dim, per_topic)
        if site.name in self._conjugate:
            return DirichletFactor(*site.value.shape)
        if dirichlet:
            return (PassedFactor if name in self._around else SimplexFactor)(
                1 + torch.rand_like(site.value), self._gain
            )
        transform = biject_to(site.fn.support)
        free = transform.inv(site.value.detach())
        value = transform(free + 0.1 * torch.randn_like(free))
        return NormalFactor(value, site.fn.support, site.fn.event_dim, gain=self._gain)

    def initialize(self, start: Start) -> None:
        if isinstance(self.encoder, Encoder):  # a user's own has no start
            self.encoder.initialize(start)

    def factor(self, name: str) -> nn.Module | None:
        return self.factors[self._index[name]] if name in self._index else None

    def encode(self, batch: Batch) -> Tensor | None:
        if self.encoder is None:
            return None
        features = self.encoder(batch.counts, batch.covariates)
        if features.shape != (wanted := (batch.size, self._hidden_dim)):
            raise InputError(f"the encoder must give (documents, hidden_dim) = {wanted}, not {tuple(features.shape)}")
        return features

    def posterior(self, site: Site, earlier: dict[str, Site], batch: Batch, features: Tensor | None) -> Any:
        if site.name == self._proportions:
            assert self._topics is not None and batch.counts is not None
            return optimal_proportions(unwrapped(site.fn).concentration, earlier[self._topics].value, batch.counts)
        factor = self.factor(site.name)
        if factor is None:
            raise InputError(f"site {site.name!r} appears for some batches only; SVI needs the same sites every time")
        if site.local:
            topics = earlier["topic_word"].value if "topic_word" in earlier else None
            return factor(features, site.fn, batch, topics if topics is None or topics.dim() == 2 else topics.mean(0))
        q = factor()
        return q.to_event(site.fn.event_dim - q.event_dim) if isinstance(q, dist.Dirichlet) else q
