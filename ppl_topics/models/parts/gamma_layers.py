"""Passing counts up and down the layers of a gamma belief network, in expectation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

MIN_SHAPE = 1e-10  # the gradient of log Γ(a) is about −1/a
_REREADINGS = 10


def posterior_rates(rates: Tensor) -> Any:
    """cᵗ + qᵗ for each layer, from the c (..., T), where q¹ = 1 and qᵗ⁺¹ = log(1 + qᵗ/cᵗ)."""
    exposure, found = torch.ones_like(rates[..., :1]), []
    for rate in rates.split(1, -1):
        found.append(rate + exposure)
        exposure = torch.log1p(exposure / rate)
    return found


def table_ratios(shape: Tensor, counts: Tensor) -> Tensor:
    """E CRT(n, a) / a = ψ(a + n) − ψ(a), for an n of this mean that is taken as zero with probability exp(−E n)."""
    shape, present = shape.clamp_min(MIN_SHAPE), -(-counts - MIN_SHAPE).expm1()
    return present * ((shape + counts / present).digamma() - shape.digamma())


def upper_weights(
    guesses: Sequence[Tensor], factors: Sequence[Tensor], top: Tensor | float, rates: Sequence[Tensor]
) -> list[Tensor]:
    """The θᵗ above the first layer, from a guide's `guesses` of all, the top shape r and the `posterior_rates`.

    On text unlike the training documents the encoder's upper guesses can be far off, where its bottom counts, which
    are read against the topics, are right. So those are passed up and down a few times.
    """
    weights = list(guesses)
    counts = [(weights[0] * rates[0] - weights[1] @ factors[1]).clamp_min(0)]
    for _ in range(_REREADINGS):
        del counts[1:]
        for theta, factor in zip(weights[1:], factors[1:], strict=True):
            counts.append(theta * (table_ratios(theta @ factor, counts[-1]) @ factor.T))
        shape = top
        for each in range(len(factors) - 1, 0, -1):
            weights[each] = (shape + counts[each]) / rates[each]
            shape = weights[each] @ factors[each]
    return weights[1:]
