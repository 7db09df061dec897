"""The bound's terms for discrete sites.

A document's discrete sites are summed out: its term is log Σ_z exp ℓ_z, where ℓ_z is its term given z. That is
Σ_z w_z·(ℓ_z − log w_z) at w = softmax(ℓ), where the gradient in w vanishes, so it can be split by site as usual.
A global site cannot be summed out of a minibatch, and gets a factor over its values.
"""

from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor, nn

from ppl_topics.tracing.enumeration import values_of
from ppl_topics.tracing.sites import Site


def summed_out(terms: list[dict[str, Tensor]], discrete: str) -> tuple[dict[str, Tensor], Tensor]:
    """From each choice's (B,) terms by site: their posterior means, with the entropy added to the site `discrete`,
    and the (C, B) log weights."""
    stacked = {name: torch.stack([each[name] for each in terms]) for name in terms[0]}
    log_weights = torch.stack(list(stacked.values())).sum(0).detach().log_softmax(0)
    stacked[discrete], weights = stacked[discrete] - log_weights, log_weights.exp()
    return {name: (weights * term.where(weights != 0, 0)).sum(0) for name, term in stacked.items()}, log_weights


class Listed(TorchDistribution):
    """One of `values` (C, ...), by normalised `log_weights` (..., C), as the guide of a discrete `site`."""

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, values: Tensor, log_weights: Tensor, site: Site) -> None:
        self._values, self._log_weights, self._site = values, log_weights, site
        super().__init__(log_weights.shape[:-1], values.shape[1:], validate_args=False)

    @property
    def support(self) -> Any:
        return self._site.fn.support

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        return self._values[torch.distributions.Categorical(logits=self._log_weights).sample(sample_shape)]

    def log_prob(self, value: Tensor) -> Tensor:
        same = value.unsqueeze(-1 - self.event_dim) == self._values
        same = same.flatten(-self.event_dim).all(-1) if self.event_dim else same
        return self._log_weights.where(same, -torch.inf).logsumexp(-1)


class ChoiceFactor(nn.Module):
    """q = a categorical over a global discrete site's values. It stands in for a distribution, and is its own."""

    values: Tensor

    def __init__(self, site: Site, gain: float) -> None:
        super().__init__()
        self.register_buffer("values", values_of(site), persistent=False)
        self.logits, self.gain = nn.Parameter(torch.zeros(len(self.values))), gain

    def forward(self) -> Any:
        return self

    @property
    def log_weights(self) -> Tensor:
        return (self.gain * self.logits).log_softmax(0)

    @property
    def mean(self) -> Tensor:
        """The likeliest value: the program may not be able to take a mean of values."""
        return self.values[self.logits.argmax()]

    def rsample(self) -> Tensor:
        return self.values[torch.multinomial(self.log_weights.exp(), 1)[0]]

    def place(self, value: Tensor) -> Tensor:
        return (self.values == value).reshape(len(self.values), -1).all(1).int().argmax()

    def term(self, gains: Tensor) -> Tensor:
        """E_q of what each value adds to the bound of the drawn one, and the entropy. The rest of the program gets its
        gradient from the drawn value, and the factor its exact gradient from this."""
        return self.log_weights.exp() @ (gains.clamp_min(-1e30) - self.log_weights)
