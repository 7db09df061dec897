"""Dirichlet-multinomial tables: their likelihood, and exact updates of their concentrations.

A table's rows are count vectors, each with its own Dirichlet(a) proportions summed out. Given, for each row,
q ~ Beta(Σa, n) and, for each cell, the number of tables t ~ CRT(n_k, a_k) of a Chinese restaurant, a Gamma(s, r) prior
is conjugate: a_k ~ Gamma(s + Σt, r − Σ log q) (Escobar and West 1995; Teh et al. 2006).
"""

import math

import numpy as np
from scipy.special import gammaln

from ppl_topics.compute.gamma import log_gamma_draws
from ppl_topics.compute.processes import ProcessGroup
from ppl_topics.compute.simd import inline, kernel, uniforms

_TABULATED = 64  # nearly all counts are below this, and are handled through their histogram


@inline
def restaurant_tables(state: np.uint64, seated: int, customers: int, concentration: float) -> tuple[np.uint64, int]:
    """Σ Bernoulli(a / (a + i)) for i from `seated` up to `customers`, with the stream's next state."""
    tables = 0
    for i in range(seated, customers):
        state, uniform, _ = uniforms(state)
        tables += uniform * (concentration + i) < concentration
    return state, tables


@kernel
def _tally(counts: np.ndarray, width: int, histogram: np.ndarray, large: np.ndarray) -> int:
    found = 0
    for row in range(len(counts)):
        for column in range(width):
            count = counts[row, column]
            histogram[np.uint32(min(count, _TABULATED)), column] += 1
            if count > _TABULATED:
                large[0, found], large[1, found] = column, count
                found += 1
    return found


@kernel
def _tables(
    histogram: np.ndarray, large: np.ndarray, concentration: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    tables = np.zeros(len(concentration), np.int64)
    for column, a in enumerate(concentration):
        cells = 0  # those with more than i customers
        for i in range(_TABULATED - 1, -1, -1):
            cells += histogram[i + 1, column]
            if cells:
                tables[column] += rng.binomial(cells, a / (a + i)) if i else cells
    state = np.uint64(rng.integers(0, 2**63))
    for cell in range(large.shape[1]):
        state, more = restaurant_tables(state, _TABULATED, large[1, cell], concentration[large[0, cell]])
        tables[large[0, cell]] += more
    return tables


@kernel
def tables_after(seated: int, customers: np.ndarray, concentration: float, state: np.uint64) -> int:
    """The tables opened in restaurants that began with `seated` customers each, and have `customers` now."""
    tables = 0
    for count in customers:
        state, more = restaurant_tables(state, seated, count, concentration)
        tables += more
    return tables


class Tally:
    """The first `width` columns of a count table that sums to at most `total`, reduced to what the formulas need."""

    def __init__(self, counts: np.ndarray, width: int, total: int) -> None:
        self._histogram = np.zeros((_TABULATED + 1, width), np.int64)
        large = np.empty((2, total // _TABULATED + 1), np.int64)
        self._large = large[:, : _tally(counts, width, self._histogram, large)].copy()

    def joined(self, processes: ProcessGroup) -> "Tally":
        """That of a table whose rows lie with several processes."""
        processes.add(self._histogram)
        self._large = np.ascontiguousarray(processes.joined(self._large.T).T)
        return self

    def tables(self, concentration: np.ndarray | float, rng: np.random.Generator) -> np.ndarray:
        """Σ_rows CRT(n_k, a_k) for each column k."""
        return _tables(self._histogram, self._large, self._by_column(concentration), rng)

    def symmetric(
        self, eta: float, prior: tuple[float, float], width: int, sizes: np.ndarray, rng: np.random.Generator
    ) -> float:
        """A new η, if every Dirichlet has `width` entries that are all η. `sizes` are the sums of their counts."""
        return draw_concentration(
            prior, self.tables(eta, rng).sum(), width * log_beta_sum(width * eta, sizes, rng), rng
        )

    def log_rising(self, concentration: np.ndarray | float) -> float:
        """Σ_cells log Γ(a_k + n) − log Γ(a_k)."""
        concentration = self._by_column(concentration)
        rising = np.log(concentration + np.arange(_TABULATED)[:, None]).cumsum(0)
        a = concentration[self._large[0]]
        beyond = gammaln(a + self._large[1]) - gammaln(a + _TABULATED)
        return float((self._histogram[1:] * rising).sum() + beyond.sum())

    def _by_column(self, concentration: np.ndarray | float) -> np.ndarray:
        return np.full(self._histogram.shape[1], concentration, np.float64)


def draw_concentration(prior: tuple[Any, Any], tables: Any, log_q: Any, rng: np.random.Generator) -> Any:
    """Gamma(s + Σt, r − Σ log q), for a `prior` (s, r)."""
    return rng.standard_gamma(prior[0] + tables) / (prior[1] - log_q)


def log_normaliser(total_concentration: np.ndarray | float, sizes: np.ndarray) -> float:
    """Σ_rows log Γ(Σa) − log Γ(Σa + n)."""
    return float((gammaln(total_concentration) - gammaln(total_concentration + sizes)).sum())


def log_beta_draws(total_concentration: np.ndarray | float, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """log q for each row, with q ~ Beta(Σa, n). It is zero for an empty row."""
    used, draws = sizes > 0, np.zeros(len(sizes))
    first = log_gamma_draws(np.broadcast_to(total_concentration, sizes.shape)[used], rng)
    draws[used] = first - np.log(np.exp(first) + rng.standard_gamma(sizes[used]))
    return draws


def log_beta_sum(total_concentration: np.ndarray | float, sizes: np.ndarray, rng: np.random.Generator) -> float:
    return float(log_beta_draws(total_concentration, sizes, rng).sum())


def log_gamma_density(value: np.ndarray | float, shape: float, rate: float) -> float:
    return float(np.sum(shape * math.log(rate) - math.lgamma(shape) + (shape - 1) * np.log(value) - rate * value))
