"""A Dirichlet of which data have seen only a part."""

from typing import Any, ClassVar, Self

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions.kl import register_kl

from ppl_topics.models.parts.likelihoods import TINY


class PartlyUpdatedDirichlet(dist.TorchDistribution):
    """u ~ Dirichlet(`prior`), except that the entries within `mask` (B, K), normalised, are Dirichlet(`updated`).

    Under a Dirichlet those proportions are independent of everything else, so they can be replaced alone.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = dist.constraints.simplex
    has_rsample = closed_form = True

    def __init__(self, prior: Tensor, updated: Tensor, mask: Tensor) -> None:
        self.prior, self.updated, self.inside = prior.expand(mask.shape), torch.where(mask, updated, 1), mask
        super().__init__(mask.shape[:-1], mask.shape[-1:], validate_args=False)

    def expand(self, batch_shape: tuple[int, ...], _instance: Any = None) -> Self:
        return type(self)(self.prior, self.updated, self.inside.expand(*batch_shape, -1))

    def _joined(self, whole: Tensor, part: Tensor) -> Tensor:
        mass = (whole * self.inside).sum(-1, keepdim=True).clamp_min(1e-10)  # so that the product keeps its digits
        return torch.where(self.inside, (mass * self._within(part)).clamp_min(TINY), whole)

    def _within(self, value: Tensor) -> Tensor:
        value = (value + TINY) * self.inside
        return value / value.sum(-1, keepdim=True)

    @property
    def mean(self) -> Tensor:
        return self._joined(self.prior / self.prior.sum(-1, keepdim=True), self.updated)

    def rsample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        whole = dist.Dirichlet(self.prior).rsample(sample_shape)
        return self._joined(whole, dist.Gamma(self.updated, 1).rsample(sample_shape))

    def log_ratio(self, logs: Tensor) -> Tensor:
        """log Dirichlet(updated) − log Dirichlet(prior) within the mask, given the proportions' logarithms."""
        terms = (self.updated - self.prior) * logs - self.updated.lgamma() + self.prior.lgamma()
        new, old = ((a * self.inside).sum(-1) for a in (self.updated, self.prior))
        return torch.where(self.inside, terms, 0).sum(-1) + new.lgamma() - old.lgamma()

    def log_prob(self, value: Tensor) -> Tensor:
        logs = self._within(value).clamp_min(TINY).log()
        return dist.Dirichlet(self.prior).log_prob(value) + self.log_ratio(logs)


@register_kl(PartlyUpdatedDirichlet, torch.distributions.Dirichlet)
def _kl(q: PartlyUpdatedDirichlet, p: torch.distributions.Dirichlet) -> Tensor:
    """For p = Dirichlet(q.prior), which is the only use."""
    return q.log_ratio(q.updated.digamma() - (q.updated * q.inside).sum(-1, keepdim=True).digamma())
