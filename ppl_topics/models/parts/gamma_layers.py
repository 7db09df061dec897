"""Passing counts up and down the layers of a gamma belief network, in expectation."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

MIN_SHAPE = 1e-10  # the gradient of log Γ(a) is about −1/a
_REREADINGS = 10


def exposures(rates: Sequence[Tensor]) -> list[Tensor]:
    """q¹ = 1 and qᵗ⁺¹ = log(1 + qᵗ/cᵗ), from each layer's c."""
    found = [torch.ones_like(rates[0])]
    for rate in rates[:-1]:
        found.append((found[-1] / rate).log1p())
    return found


def posterior_rates(rates: Tensor) -> Any:
    """cᵗ + qᵗ for each layer, from the c (..., T)."""
    layers = rates.split(1, -1)
    return [rate + exposure for rate, exposure in zip(layers, exposures(layers), strict=True)]


def table_ratios(shape: Tensor, counts: Tensor) -> Tensor:
    """E CRT(n, a) / a = ψ(a + n) − ψ(a), for an n of this mean that is taken as zero with probability exp(−E n)."""
    shape, present = shape.clamp_min(MIN_SHAPE), -(-counts - MIN_SHAPE).expm1()
    return present * ((shape + counts / present).digamma() - shape.digamma())


def word_shares(weights: Sequence[Any], factors: Sequence[Any], backgrounds: Sequence[Any]) -> Iterator[Any]:
    """For each layer above the first, the part of θ¹ that comes through each of its topics: (B, K) tensors or arrays.

    θᵗ itself counts a topic below by the logarithm of its tokens, so passing mentions can outweigh the subject.
    """
    share = weights[0]
    for theta, factor, background in zip(weights[1:], factors[1:], backgrounds, strict=False):
        yield (share := theta * (share / (theta @ factor + background + MIN_SHAPE) @ factor.T))


def upper_weights(
    guesses: Sequence[Tensor], factors: Sequence[Tensor], bases: Sequence[Any], rates: Sequence[Tensor]
) -> list[Tensor]:
    """The θᵗ above the first layer, from a guide's `guesses` of all, the `bases` β·π and r, and the `posterior_rates`.

    On text unlike the training documents the encoder's upper guesses can be far off, where its bottom counts, which
    are read against the topics, are right. So those are passed up and down a few times.
    """
    weights = list(guesses)
    counts = [(weights[0] * rates[0] - weights[1] @ factors[1] - bases[0]).clamp_min(0)]
    for _ in range(_REREADINGS):
        del counts[1:]
        for theta, factor, base in zip(weights[1:], factors[1:], bases, strict=False):
            counts.append(theta * (table_ratios(theta @ factor + base, counts[-1]) @ factor.T))
        shape = bases[-1]
        for each in range(len(factors) - 1, 0, -1):
            weights[each] = (shape + counts[each]) / rates[each]
            shape = weights[each] @ factors[each] + bases[each - 1]
    return weights[1:]
