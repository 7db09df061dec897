"""A mixture of spherical Gaussians, scored by one product of matrices."""

import math
from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import constraints


class SphericalMixture(TorchDistribution):
    """Σ_k shares_k·Normal(centres_k, spread²·I), for (K,) shares and (K, P) centres.

    A value of zeros stands for one that is missing: its density is 1, and its responsibilities are the shares.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.real_vector

    def __init__(self, shares: Tensor, centres: Tensor, spread: Tensor) -> None:
        self.shares, self.centres, self.spread = shares, centres, spread
        self._scored: tuple[Any, ...] = (None,)
        super().__init__(torch.Size(), centres.shape[1:], validate_args=False)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        means = self.centres[torch.distributions.Categorical(self.shares).sample(sample_shape)]
        return means + self.spread * torch.randn_like(means)

    def responsibilities(self, value: Tensor) -> Tensor:
        """(B, K) the probability that each component drew each of these (B, P) values."""
        return self._scores(value)[0]

    def log_prob(self, value: Tensor) -> Tensor:
        normaliser = self.event_shape[0] * (self.spread.log() + math.log(2 * math.pi) / 2)
        common = value.square().sum(-1) / (2 * self.spread.square()) + value.any(-1).to(value) * normaliser
        return self._scores(value)[1] - common

    def _scores(self, value: Tensor) -> tuple[Tensor, ...]:
        """The softmax and the logsumexp of log shares_k + (x·μ_k − |μ_k|²/2)/σ². A program asks for both."""
        if self._scored[0] is not value:
            rows = torch.cat([value, value.any(-1, keepdim=True).to(value), torch.ones_like(value[..., :1])], -1)
            own = torch.cat([self.centres, self.centres.square().sum(1, keepdim=True) / -2], 1) / self.spread.square()
            scores = rows @ torch.cat([own, (self.shares[:, None] + 1e-30).log()], 1).T
            logs = scores.log_softmax(-1)
            self._scored = value, logs.exp(), scores[..., 0] - logs[..., 0]
        return self._scored[1:]
