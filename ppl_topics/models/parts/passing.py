"""A guide for gamma belief networks with no parameters: expected counts are passed up the layers, and shapes down.

It is the upward-downward sampler with each draw replaced by its mean, and each count left out of its own update, as in
CVB0 (Asuncion et al. 2009). For one document, a pass takes each layer's items, which are the words at the bottom and
the tables of the layer below elsewhere, and shares them out:

    r ∝ θ̃·Φ,   n = Σ r,   ρ = Σ r² / n                   ρ is how much of n a typical item has put there itself
    p = 1 − (1 − ρ)·exp(ρ − n)                           the chance that the topic has any item
    m = p·(1 + a·log(1 + (n/p − 1) / (a + ½)))           the expected number of tables

and then, from the top down, with b the background's shapes (r at the top):

    a = b + Σ_parents Φ·(θ − the part of θ that the child's own tables gave)
    θ = (a + n) / (c + q),   θ̃ = (a + n − ρ) / (c + q),   c = (e₀ + Σa) / (f₀ + Σθ)

An encoder that is trained on the bound cannot do this: where shapes are small, no Weibull is near the posterior.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_topics.compute.simd import padded, padded_zeros
from ppl_topics.compute.upward_downward import pass_counts
from ppl_topics.corpus.batch import SparseCounts
from ppl_topics.models.parts.gamma_layers import exposures
from ppl_topics.models.parts.likelihoods import TINY
from ppl_topics.models.parts.sparse import embed, rates_at

PASSES = 7
_LEAST_SHAPE = 1e-8


class SettledGamma(dist.Gamma):
    """A document's gamma factor that has a closed form. SVI runs the program at its `stand_in`, and draws nothing."""

    closed_form = True

    def __init__(self, concentration: Tensor, rate: Tensor) -> None:
        super().__init__(concentration, rate, validate_args=False)

    def expand(self, batch_shape: tuple[int, ...], _instance: Any = None) -> Any:
        same = tuple(batch_shape) == self.batch_shape
        return self if same else dist.Gamma(self.concentration, self.rate, validate_args=False).expand(batch_shape)

    @property
    def stand_in(self) -> Tensor:
        return self.mean

    def divergence(self, prior: Any) -> Tensor:
        """What stands for the KL from a gamma prior."""
        return torch.distributions.kl_divergence(self, prior)


class CountedGamma(SettledGamma):
    """Gamma(a + n, c + q): a layer's weights given its expected `counts` n, of which ρ are an item's `own`."""

    def __init__(self, shape: Tensor, counts: Tensor, own: Tensor, rate: Tensor, exposure: Tensor) -> None:
        super().__init__(shape + counts, rate + exposure)
        self.counts, self._own, self._exposure = counts, own, exposure

    @cached_property
    def stand_in(self) -> Tensor:
        """θ̃, at which the program shares each item out as the guide did."""
        return (self.concentration - self._own).clamp_min(_LEAST_SHAPE) / self.rate

    def divergence(self, prior: Any) -> Tensor:
        """With θ summed out: Σ n·log θ̃ − q·θ̃, which the layer below has counted, less E log NegativeBinomial(n)."""
        a, c, n, q = prior.concentration, prior.rate, self.counts, self._exposure
        present = presence(n, self._own)
        rising = present * ((a + (n / present).clamp_min(1)).lgamma() - a.lgamma())
        return n * (self.stand_in * (c + q)).log() - q * self.stand_in - rising + a * (q / c).log1p()


def presence(counts: Tensor, own: Tensor) -> Tensor:
    """p, with exp by four terms of its series."""
    rest = counts - own
    more = rest * (1 + rest * (1 / 2 + rest / 6))
    return (own + more) / (1 + more) + TINY


@dataclass(frozen=True)
class Passed:
    """Each layer's (B, K) n, ρ and a, bottom first, and the (B, T) c."""

    counts: list[Tensor]
    own: list[Tensor]
    shapes: list[Tensor]
    rates: Tensor

    def weights(self) -> list[CountedGamma]:
        rates = self.rates.split(1, 1)
        return list(map(CountedGamma, self.shapes, self.counts, self.own, rates, exposures(rates)))

    def learned_rates(self, prior: Sequence[float]) -> SettledGamma:
        shapes = prior[0] + torch.stack([layer.sum(1) for layer in self.shapes], 1)
        return SettledGamma(shapes, shapes / self.rates)


@torch.no_grad()
def passed(
    counts: SparseCounts,
    factors: Sequence[Tensor],
    bases: Sequence[Tensor],
    rate: float | None,
    rate_prior: Sequence[float],
    passes: int = PASSES,
) -> Passed:
    """`factors` are (K, K below) and `bases` (K,), bottom first. A `rate` fixes every c."""
    factors, bases = [each.detach() for each in factors], [each.detach().clamp_min(_LEAST_SHAPE) for each in bases]
    rates, prior = factors[0].new_full((counts.shape[0], len(factors)), rate or 1.0), () if rate else rate_prior
    compiled = factors[0].device.type == "cpu" and factors[0].dtype == counts.values.dtype == torch.float32
    return (_compiled if compiled else _by_tensors)(counts, factors, bases, rates, prior, passes)


def _compiled(
    counts: SparseCounts, factors: list[Tensor], bases: list[Tensor], rates: Tensor, prior: Sequence[float], passes: int
) -> Passed:
    widths = [len(factor) for factor in factors]
    edges, size = np.cumsum([0, *map(padded, widths)]), counts.shape[0]
    places = [slice(first, first + width) for first, width in zip(edges, widths, strict=False)]
    table, base = padded_zeros(factors[0].shape[1], widths[0]), np.zeros(edges[-1], np.float32)
    children, parents = (padded_zeros(2 * edges[-1], max(part, default=1)) for part in (widths[:-1], widths[1:]))
    for layer, (factor, place) in enumerate(zip(factors, places, strict=True)):
        base[place] = bases[layer].numpy()
        if layer:
            children[place, : widths[layer - 1]] = factor.numpy()
            parents[places[layer - 1], : widths[layer]] = factor.T.numpy()
    for links in (children, parents):
        np.square(links[: edges[-1]], out=links[edges[-1] :])
    table[:, : widths[0]] = factors[0].T.numpy()
    out = padded_zeros(3 * size, edges[-1]).reshape(3, size, edges[-1])
    arrays = counts.offsets.numpy(), counts.words.numpy().astype(np.int32), counts.values.contiguous().numpy()
    network = table, edges, np.array(widths), children, parents, base, np.array(prior, np.float32)
    pass_counts(*arrays, *network, passes, out, rates.numpy())
    n, own, a = ([torch.from_numpy(part[:, layer]) for layer in places] for part in out)
    return Passed(n, own, a, rates)


def _by_tensors(
    counts: SparseCounts, factors: list[Tensor], bases: list[Tensor], rates: Tensor, prior: Sequence[float], passes: int
) -> Passed:
    layers, table, c = range(len(factors)), factors[0].T.contiguous(), list(rates.split(1, 1))
    squares = [table.square(), *(factor.square() for factor in factors[1:])]
    zeros = [base.new_zeros(len(rates), len(base)) for base in bases]
    n, own, a, whole, mean, others, per_shape = (list(zeros) for _ in range(7))
    for step in range(passes + 1):
        if step:
            inverse = 1 / (rates_at(counts, others[0], table) + 1e-18)
            gain = embed(counts, counts.values * inverse, table)
            own[0] = others[0] * embed(counts, counts.values * inverse.square(), squares[0]) / (gain + TINY)
            n[0] = others[0] * gain
        for t in layers[:-1] if step else ():
            present, lesser = presence(n[t], own[t]), others[t + 1] @ factors[t + 1] + bases[t]
            opened = 1 + a[t] * ((n[t] / present - 1).relu() / (a[t] + 0.5)).log1p()
            per_shape[t], ratio = present * opened / whole[t], present * opened / lesser
            gain = ratio @ factors[t + 1].T
            n[t + 1] = others[t + 1] * gain
            squared = others[t + 1] * (ratio.square() / opened @ squares[t + 1].T) / (gain + TINY)
            own[t + 1] = squared.minimum(n[t + 1]).clamp_max(1)
        scales = [1 / (rate + q) if step else torch.ones_like(q) for rate, q in zip(c, exposures(c), strict=True)]
        for t in reversed(layers):
            a[t] = zeros[t] + bases[t]
            if t < layers[-1]:
                given = mean[t + 1] @ factors[t + 1]
                returned = mean[t + 1] @ squares[t + 1] * per_shape[t] * scales[t + 1]
                whole[t], a[t] = a[t] + given, a[t] + (given - returned).relu()
            mean[t], others[t] = (a[t] + n[t]) * scales[t], (a[t] + (n[t] - own[t]).relu()) * scales[t]
            if prior and (step or not t):
                mass = mean[t].sum(1, True) if step else counts.sum_by_document(counts.values)[:, None]
                c[t] = (prior[0] + a[t].sum(1, True)) / (prior[1] + mass)
    return Passed(n, own, a, torch.cat(c, 1))
