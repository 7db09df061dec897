"""Mean-field Dirichlet factors for sites that are conjugate to a mixture likelihood.

With a factor for each token's topic, and that factor at its optimum, the expected log likelihood of a mixture is
Σ x·log Σ_k exp(E log θ_k)·exp(E log φ_kw) (Blei, Ng and Jordan 2003). That is the program's own likelihood at the
geometric means. So SVI hands those to the program in place of draws, and its objective is still a lower bound.

For the topics that bound is loose: exp(E log φ) all but forbids a topic the words it has seen less than once, and
held-out perplexity suffers by 6 to 15%. Summing the topics out (collapsed variational Bayes) to zeroth order puts their
mean in the geometric mean's place and leaves the natural-gradient step as it is (Foulds et al. 2013).
"""

from functools import cached_property
from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.distributions.kl import register_kl

from ppl_topics.corpus.batch import SparseCounts
from ppl_topics.models.parts.responsibilities import Responsibilities

_LOG_FLOOR = -30.0  # a product of two geometric means must stay a normal float32


class MeanFieldDirichlet(dist.Dirichlet):
    """A Dirichlet that SVI integrates analytically. With a `factor`, SVI also moves it by natural gradients."""

    closed_form = True  # as a document's guide it has no network to train; any guide distribution may say so

    def __init__(self, concentration: Tensor, factor: "DirichletFactor | None" = None) -> None:
        super().__init__(concentration, validate_args=False)
        self.factor = factor

    @cached_property
    def expected_log(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()

    @property
    def geometric_mean(self) -> Tensor:
        return self.expected_log.clamp_min(_LOG_FLOOR).exp()

    def collapsed_divergence(self, prior: Tensor) -> Tensor:
        """What stands for the KL when the site is summed out: Σ s·log mean − E log DirichletMultinomial(n | prior).

        The counts n have mean s. Each is taken as positive with probability p = 1 − exp(−s), and then as s / p
        (Teh, Kurihara and Welling 2008). Taking n = s instead would drive a learned prior far too high.
        """
        prior, size = unexpanded(prior), self.event_shape[0]
        counts = (self.concentration - prior.detach()).clamp_min_(1e-12)
        present, total = counts.neg().expm1_().neg_(), size * prior.mean(-1)
        evidence = (present * ((prior + counts / present).lgamma() - prior.lgamma())).sum(-1)
        return (counts * self.mean.log()).sum(-1) - evidence + (total + counts.sum(-1)).lgamma() - total.lgamma()

    def expand(self, batch_shape: tuple[int, ...], _instance: Any = None) -> "MeanFieldDirichlet":
        return MeanFieldDirichlet(self.concentration.expand(*batch_shape, -1), self.factor)


class DirichletFactor(nn.Module):
    """q = Dirichlet(concentration) for a global site. It is a buffer: natural gradients move it, not Adam."""

    concentration: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        # Column-major, so that a word's values are adjacent, as the sparse products want them.
        self.register_buffer("concentration", 1 + 0.1 * torch.rand(shape[-1], *shape[:-1]).movedim(0, -1))

    def forward(self) -> MeanFieldDirichlet:
        return MeanFieldDirichlet(self.concentration, self)

    def start_at(self, concentration: Tensor) -> None:
        self.concentration.copy_(concentration)

    def stepped(self, target: Tensor, rate: float) -> tuple[Tensor, Tensor]:
        """The tensor that holds its state, and what a natural step would put there."""
        return self.concentration, self.concentration.lerp(target, rate)


class SampledFactor(nn.Module):
    """A Dirichlet site that an engine samples: its present `value`, and a running average of its conditionals."""

    value: Tensor
    concentration: Tensor

    def __init__(self, concentration: Tensor) -> None:
        super().__init__()
        self.register_buffer("concentration", concentration.detach().T.contiguous().T.clone())  # as in DirichletFactor
        self.register_buffer("value", self.concentration / self.concentration.sum(-1, keepdim=True))

    def forward(self) -> MeanFieldDirichlet:
        return MeanFieldDirichlet(self.concentration)

    stepped = DirichletFactor.stepped


def optimal_proportions(
    prior: Tensor, topics: Tensor, counts: SparseCounts, steps: int = 12, mask: Tensor | None = None
) -> MeanFieldDirichlet:
    """The best Dirichlet factor for each document's proportions, by coordinate ascent:

    γ_k ← α_k + θ̃_k·Σ_w x_w·φ_kw / (θ̃·φ_w),   θ̃ = exp(ψ(γ)).
    """
    with torch.no_grad():
        share, weights = Responsibilities(counts, topics), topics.new_ones(counts.shape[0], len(topics))
        for _ in range(steps):
            weights = weights if mask is None else weights * mask  # the topics that a document may use
            gamma = prior + share.once(weights)
            weights = gamma.digamma().clamp_min(_LOG_FLOOR).exp()
    return MeanFieldDirichlet(gamma)


def unexpanded(tensor: Tensor) -> Tensor:
    """A broadcast tensor with its repeats removed."""
    return tensor[tuple(slice(None) if stride else slice(1) for stride in tensor.stride())]


@register_kl(MeanFieldDirichlet, torch.distributions.Dirichlet)
def _kl(q: MeanFieldDirichlet, p: torch.distributions.Dirichlet) -> Tensor:
    """Torch's formula, but with E log q reused and the prior's repeated entries evaluated once."""
    prior, size = unexpanded(p.concentration), q.event_shape[0]
    own = q.concentration.sum(-1).lgamma() - q.concentration.lgamma().sum(-1)
    theirs = (size * prior.mean(-1)).lgamma() - size * prior.lgamma().mean(-1)
    return own - theirs + ((q.concentration - prior) * q.expected_log).sum(-1)
