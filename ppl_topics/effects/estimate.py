"""Estimates with their variances, and how two sources of error add up."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from ppl_topics.results.convergence import ess

_LONG = 100  # draws


@dataclass(frozen=True)
class Estimate:
    """(m, K) each. The variance is NaN where the data cannot give one."""

    value: np.ndarray
    variance: np.ndarray
    freedom: np.ndarray  # the variance's degrees of freedom

    @classmethod
    def of_draws(cls, draws: np.ndarray, chained: bool) -> Self:
        """The mean of (S, m, K) draws. Its variance is the posterior's and that of a mean of so few."""
        worth = effective(draws) if chained else np.full(draws.shape[1:], len(draws))
        return cls(draws.mean(0), draws.var(0) * (worth + 1) / np.maximum(worth - 1, 1), np.maximum(worth - 1, 1))

    def with_error(self, variance: np.ndarray, freedom: np.ndarray) -> "Estimate":
        """With a further, independent error. The degrees of freedom are Satterthwaite's."""
        total = self.variance + variance
        with np.errstate(invalid="ignore", divide="ignore"):
            pooled = 1 / ((self.variance / total) ** 2 / self.freedom + (variance / total) ** 2 / freedom)
        return Estimate(self.value, total, np.where(total > 0, pooled, 1))

    def margin(self, probability: float) -> np.ndarray:
        return stdtrit(self.freedom, (1 + probability) / 2) * np.sqrt(self.variance)

    def as_shares(self) -> "Estimate":
        """Each row at the nearest point of the simplex. An unbiased estimate of a share near 0 can fall below it."""
        ranked = -np.sort(-self.value)
        shift = ((ranked.cumsum(1) - 1) / np.arange(1, ranked.shape[1] + 1)).max(1, keepdims=True)
        return Estimate((self.value - shift).clip(0, 1), self.variance, self.freedom)


def effective(draws: np.ndarray) -> np.ndarray:
    """How many independent draws a chain's (S, m, K) are worth. One estimate from a short chain is very noisy, so each
    topic has the median of its quantities, of which a few are enough. A long chain also shows which of them drift."""
    long = len(draws) >= _LONG
    each = np.nan_to_num(ess(draws[None, :, :: 1 if long else 1 + draws.shape[1] // 8]), nan=len(draws))
    worth = np.minimum(each, np.median(each, 0)) if long else np.median(each, 0)
    return np.broadcast_to(worth.clip(min(3, len(draws)), len(draws)), draws.shape[1:])
