"""Variational factors for global sites, trained by gradients."""

import math

import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.distributions import ExpTransform, biject_to, constraints


def normal_on(support: constraints.Constraint, loc: Tensor, scale: Tensor, event_dim: int) -> dist.Distribution:
    """A diagonal Gaussian carried onto `support`, from `event_dim` unconstrained event dimensions."""
    if is_real(support):
        return dist.Normal(loc, scale).to_event(event_dim)
    # torch's own map for positive values adds a shift by zero, whose first use spends half a second importing sympy.
    onto = ExpTransform() if base_constraint(support) is constraints.positive else biject_to(support)
    return dist.TransformedDistribution(dist.Normal(loc, scale).to_event(event_dim), [onto])


def base_constraint(support: constraints.Constraint) -> constraints.Constraint:
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support


def is_real(support: constraints.Constraint) -> bool:
    return base_constraint(support) is constraints.real


class NormalFactor(nn.Module):
    """q = a Gaussian in the unconstrained space of `support`, first centred on `value`.

    Parameters are kept divided by `gain`, so that each of Adam's steps moves q that many times as far.
    """

    def __init__(
        self, value: Tensor, support: constraints.Constraint, event_dim: int, scale: float = 0.02, gain: float = 1
    ) -> None:
        super().__init__()
        self.loc, self.gain = nn.Parameter(biject_to(support).inv(value).detach() / gain), gain
        self.support, self.event_dim = support, event_dim + self.loc.dim() - value.dim()  # a matrix may unfold
        self.log_scale = nn.Parameter(torch.full_like(self.loc, math.log(scale) / gain))

    def forward(self) -> dist.Distribution:
        return normal_on(self.support, self.gain * self.loc, (self.gain * self.log_scale).exp(), self.event_dim)


class SimplexFactor(nn.Module):
    """q = a Dirichlet with free concentrations, for a simplex that is not conjugate. `gain` is as above."""

    def __init__(self, concentration: Tensor, gain: float = 1) -> None:
        super().__init__()
        self.log_concentration, self.gain = nn.Parameter(concentration.detach().log().contiguous() / gain), gain

    def forward(self) -> dist.Dirichlet:
        return dist.Dirichlet((self.gain * self.log_concentration).exp())

    def start_at(self, concentration: Tensor) -> None:
        self.log_concentration.copy_(concentration.log() / self.gain)
