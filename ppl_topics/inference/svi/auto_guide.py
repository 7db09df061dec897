"""A guide for the sites that a model's own guide leaves out, chosen by each site's support."""

from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.distributions import biject_to

from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.inference.svi.sites import Site, unwrapped
from ppl_topics.inference.svi.structure import Structure
from ppl_topics.models.parts.conjugate import DirichletFactor, optimal_proportions
from ppl_topics.models.parts.encoders import Encoder, read_against_topics
from ppl_topics.models.parts.factors import NormalFactor, SimplexFactor, base_constraint, normal_on
from ppl_topics.models.parts.weibull import Weibull


class _Head(nn.Module):
    """A local site's distribution from the encoder's features: Dirichlet for a Dirichlet prior, Weibull for a positive
    site, and otherwise a Gaussian carried onto the site's support.

    A site with a value for each topic, if it comes after the topics, also sees how they share out the tokens.
    """

    centre: Tensor

    def __init__(self, site: Site, hidden_dim: int, per_topic: bool) -> None:
        super().__init__()
        self.support = site.fn.support
        base = base_constraint(self.support)
        lower = getattr(base, "lower_bound", None)
        self.positive = isinstance(lower, float | int) and lower == 0 and not hasattr(base, "upper_bound")
        self.dirichlet = isinstance(unwrapped(site.fn), torch.distributions.Dirichlet)
        free = site.value if self.dirichlet else biject_to(self.support).inv(site.value)
        self.per_topic = per_topic = per_topic and free.shape == site.value.shape
        self.register_buffer("centre", free.detach().mean(0))
        self.linear = nn.Linear(hidden_dim, 2 * self.centre.numel())
        # The site may or may not be the topics' weights, so how far the shares move it is learned.
        self.gain = nn.Parameter(torch.ones(())) if per_topic and not self.dirichlet else None

    def forward(self, features: Tensor, prior: Any, batch: Batch, topics: Tensor | None) -> Any:
        first, second = self.linear(features).reshape(len(features), 2, *self.centre.shape).unbind(1)
        event_dim, counts = self.centre.dim(), batch.lengths.reshape(-1, *[1] * self.centre.dim())
        if self.dirichlet or self.per_topic:
            counts = counts * first.softmax(-1)
        if self.per_topic:
            assert batch.counts is not None and topics is not None
            counts = read_against_topics(counts, batch.counts, topics)
        if self.dirichlet:  # the prior plus a share of the tokens, which is the form of a conjugate posterior
            share = (2 + second.mean(-1, keepdim=True)).sigmoid()
            return dist.Dirichlet(unwrapped(prior).concentration + share * counts).to_event(event_dim - 1)
        loc, sharpness = self.centre + first, second + 1
        if self.gain is not None:
            evidence = (counts + 0.3).log()
            loc = self.centre + first / 4 + self.gain * (evidence - evidence.mean(-1, keepdim=True))
            sharpness = sharpness + self.gain * evidence / 2
        if self.positive:
            return Weibull(loc.clamp(-30, 30).exp(), sharpness.clamp(-2.3, 4.6).exp()).to_event(event_dim)
        return normal_on(self.support, loc, 1e-4 + nn.functional.softplus(-sharpness), event_dim)


class AutoGuide(nn.Module):
    """It answers site by site as the model runs, so it can use each site's prior and the values before it."""

    def __init__(self, structure: Structure, names: list[str], batch: Batch, hidden_dim: int = 128) -> None:
        super().__init__()
        self._topics, self._proportions = structure.topics, structure.proportions
        self._index = {name: i for i, name in enumerate(name for name in names if name != self._proportions)}
        self.factors = nn.ModuleList(self._factor(structure.sites, name, hidden_dim) for name in self._index)
        amortised = any(isinstance(factor, _Head) for factor in self.factors)
        covariates = 0 if batch.covariates is None else batch.covariates.shape[1]
        self.encoder = Encoder(batch.vocab_size, hidden_dim, covariates) if amortised else None

    def _factor(self, sites: dict[str, Site], name: str, hidden_dim: int) -> nn.Module:
        site, order = sites[name], list(sites)
        if site.local:
            per_topic = site.value.shape == sites["doc_topic"].value.shape and order.index(name) > order.index(
                "topic_word"
            )
            return _Head(site, hidden_dim, per_topic)
        if site.name == self._topics:
            return DirichletFactor(*site.value.shape)
        if isinstance(unwrapped(site.fn), torch.distributions.Dirichlet):
            return SimplexFactor(1 + torch.rand_like(site.value))
        transform = biject_to(site.fn.support)
        free = transform.inv(site.value.detach())
        return NormalFactor(transform(free + 0.1 * torch.randn_like(free)), site.fn.support, site.fn.event_dim)

    def factor(self, name: str) -> nn.Module | None:
        return self.factors[self._index[name]] if name in self._index else None

    def encode(self, batch: Batch) -> Tensor | None:
        return None if self.encoder is None else self.encoder(batch.counts, batch.covariates)

    def posterior(self, site: Site, earlier: dict[str, Site], batch: Batch, features: Tensor | None) -> Any:
        if site.name == self._proportions:
            assert self._topics is not None and batch.counts is not None
            return optimal_proportions(unwrapped(site.fn).concentration, earlier[self._topics].value, batch.counts)
        factor = self.factor(site.name)
        if factor is None:
            raise InputError(f"site {site.name!r} appears for some batches only; SVI needs the same sites every time")
        if site.local:
            return factor(features, site.fn, batch, earlier["topic_word"].value if "topic_word" in earlier else None)
        q = factor()
        return q.to_event(site.fn.event_dim - q.event_dim) if isinstance(q, dist.Dirichlet) else q
