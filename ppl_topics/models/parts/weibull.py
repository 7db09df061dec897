"""The Weibull guide for gamma variables (Zhang et al. 2018): reparameterised, and with an analytic KL."""

import numpy as np
import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor
from torch.distributions.kl import register_kl

_LOG_RANGE = (-40.0, 40.0)  # keeps draws, and their products with topics, normal float32 numbers
_LOG_SHAPES = (np.log(0.1), np.log(100))


class Weibull(TorchDistribution):
    """A Weibull given by its mean m and shape k, and computed in logarithms: θ = λ·E^(1/k), λ = m / Γ(1 + 1/k)."""

    arg_constraints = {"mean": constraints.positive, "shape": constraints.positive}  # noqa: RUF012
    support = constraints.positive
    has_rsample = True

    def __init__(self, mean: Tensor, shape: Tensor) -> None:
        self._mean, self.shape = torch.broadcast_tensors(mean, shape)
        self.inverse_shape = self.shape.reciprocal()
        self.log_scale = self._mean.log() - torch.lgamma(1 + self.inverse_shape)
        super().__init__(self._mean.shape, validate_args=False)

    @property
    def mean(self) -> Tensor:
        return self._mean

    def expand(self, batch_shape: tuple[int, ...], _instance: object = None) -> "Weibull":
        same = tuple(batch_shape) == self.batch_shape
        return self if same else Weibull(self._mean.expand(batch_shape), self.shape.expand(batch_shape))

    def rsample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        uniform = torch.rand(self._extended_shape(sample_shape), dtype=self._mean.dtype, device=self._mean.device)
        noise = uniform.clamp_min_(1e-10).log_().neg_().log_()
        return torch.addcmul(self.log_scale, noise, self.inverse_shape).clamp(*_LOG_RANGE).exp()

    def log_prob(self, value: Tensor) -> Tensor:
        power = self.shape * (value.log() - self.log_scale)
        return self.shape.log() - value.log() + power - power.exp()


def weibull_like_gamma(shape: Tensor, rate: Tensor, sharpness: Tensor) -> Weibull:
    """The Weibull with a gamma's mean and nearly the least KL to it, its shape then multiplied by exp(`sharpness`)."""
    shape = shape.clamp_min(1e-10)
    return Weibull(shape / rate, torch.add(sharpness, shape.log(), alpha=0.6).clamp(*_LOG_SHAPES).exp())


@register_kl(Weibull, torch.distributions.Gamma)
def _kl(q: Weibull, p: torch.distributions.Gamma) -> Tensor:
    """γa/k − a·log(cλ) + log k + cm + log Γ(a) − γ − 1, for p = Gamma(a, c)."""
    a, c = p.concentration, p.rate
    cross = a * (np.euler_gamma * q.inverse_shape - q.log_scale - c.log()) + c * q.mean + a.lgamma()
    return cross + q.shape.log() - (np.euler_gamma + 1)
