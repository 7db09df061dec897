"""Dirichlet-multinomial tables: their likelihood, and exact updates of their concentrations.

A table's rows are count vectors, each with its own Dirichlet(a) proportions summed out. Given, for each row,
q ~ Beta(Σa, n) and, for each cell, the number of tables t ~ CRT(n_k, a_k) of a Chinese restaurant, a Gamma(s, r) prior
is conjugate: a_k ~ Gamma(s + Σt, r − Σ log q) (Escobar and West 1995; Teh et al. 2006).
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from ppl_topics.compute.gamma import log_gamma_draws
from ppl_topics.compute.processes import ProcessGroup
from ppl_topics.compute.simd import inline, kernel, stream, uniforms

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
def _add_large_tables(large: np.ndarray, concentration: np.ndarray, state: np.uint64, tables: np.ndarray) -> None:
    for cell in range(large.shape[1]):
        state, more = restaurant_tables(state, _TABULATED, large[1, cell], concentration[large[0, cell]])
        tables[large[0, cell]] += more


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

    @classmethod
    def of_blocks(cls, blocks: Iterable[sparse.csr_array], width: int) -> "Tally":
        """That of a sparse table, given some rows at a time. With a `width` of 1, all its cells are in one column."""
        tally = cls.__new__(cls)
        tally._histogram, large = np.zeros((_TABULATED + 1, width), np.int64), []
        for block in blocks:
            columns, beyond = block.indices * (width > 1), block.data > _TABULATED
            cells = np.minimum(block.data, _TABULATED) * width + columns
            tally._histogram += np.bincount(cells, minlength=tally._histogram.size).reshape(-1, width)
            large.append(np.array([columns[beyond], block.data[beyond]], np.int64))
        tally._large = np.concatenate(large, 1)
        return tally

    def joined(self, processes: ProcessGroup) -> "Tally":
        """That of a table whose rows lie with several processes."""
        processes.add(self._histogram)
        self._large = np.ascontiguousarray(processes.joined(self._large.T).T)
        return self

    def tables(self, concentration: np.ndarray | float, rng: np.random.Generator) -> np.ndarray:
        """Σ_rows CRT(n_k, a_k) for each column k."""
        a, (seated, columns, cells) = self._by_column(concentration), self._arrivals()
        chances = np.divide(a[columns], a[columns] + seated, out=np.ones(len(cells)), where=seated > 0)
        tables = np.bincount(columns, rng.binomial(cells, chances), len(a)).astype(np.int64)
        _add_large_tables(self._large, a, stream(rng), tables)
        return tables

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
        seated, columns, cells = self._arrivals()
        within = cells * np.log(concentration[columns] + seated)
        a = concentration[self._large[0]]
        beyond = gammaln(a + self._large[1]) - gammaln(a + _TABULATED)
        return float(within.sum() + beyond.sum())

    def _arrivals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each number of customers and column for which some cells have more than that, and how many cells do."""
        cells = self._histogram[:0:-1].cumsum(0)[::-1]
        return *(places := cells.nonzero()), cells[places]  # type: ignore[return-value]

    def _by_column(self, concentration: np.ndarray | float) -> np.ndarray:
        return np.full(self._histogram.shape[1], concentration, np.float64)


@kernel
def _cell_tables(counts: np.ndarray, concentration: np.ndarray, tables: np.ndarray, state: np.uint64) -> None:
    for i in range(counts.shape[0]):
        for j in range(counts.shape[1]):
            if counts[i, j]:
                state, more = restaurant_tables(state, 1, counts[i, j], concentration[i, j])
                tables[i, j] = 1 + more


@kernel
def row_rising(counts: np.ndarray, concentration: np.ndarray) -> np.ndarray:
    """Σ log Γ(a + n) − log Γ(a) for each row, by running products: a logarithm costs as much as twenty factors."""
    totals = np.zeros(len(counts))
    for i in range(len(counts)):
        product = 1.0
        for j in range(counts.shape[1]):
            if counts[i, j] > _TABULATED:
                a = max(concentration[i, j], 1e-100)
                totals[i] += math.lgamma(a + counts[i, j]) - math.lgamma(a)
            elif counts[i, j]:
                a = max(concentration[i, j], 1e-100)
                for seated in range(counts[i, j]):
                    product *= a + seated
                    if not 1e-200 < product < 1e200:
                        totals[i], product = totals[i] + math.log(product), 1.0
        totals[i] += math.log(product)
    return totals


@inline
def _harmonic(a: float, count: int) -> float:
    """ψ(a + n) − ψ(a). Past four terms it is ψ(y + ½) ≈ log y + 1/(24y²) − 7/(960y⁴), right to 2·10⁻⁶.
    An error here adds up over all documents, and shortens HMC's steps."""
    total = 0.0
    for seated in range(min(count, 4)):
        total += 1 / (a + seated)
    if count <= 4:
        return total
    low, high = 1 / (a + 3.5), 1 / (a + count - 0.5)
    return total + math.log(low / high) + (high**2 - low**2) * (1 / 24 - 7 / 960 * (high**2 + low**2))


@kernel
def evidence_slopes(counts: np.ndarray, concentration: np.ndarray) -> np.ndarray:
    """The derivative of each row's log Dirichlet-multinomial in each of its concentrations."""
    slopes = np.empty(counts.shape)
    for i in range(len(counts)):
        slopes[i] = -_harmonic(concentration[i].sum(), counts[i].sum())
        for j in range(counts.shape[1]):
            if counts[i, j]:
                slopes[i, j] += _harmonic(max(concentration[i, j], 1e-100), counts[i, j])
    return slopes


def _as_rows(counts: np.ndarray, concentration: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """The counts as a table in the order in which they lie in memory, and whether that took a transposition."""
    counts, concentration = np.atleast_2d(counts.astype(np.int32, copy=False), concentration)
    if turned := counts.strides[-1] > counts.strides[-2]:
        counts, concentration = counts.swapaxes(-1, -2), concentration.swapaxes(-1, -2)
    if concentration.size > concentration.shape[-1]:
        concentration = np.broadcast_to(concentration, counts.shape)
    rows = counts.reshape(-1, counts.shape[-1])
    return rows, np.require(concentration.reshape(-1, concentration.shape[-1]), None, ["C", "W"]), turned


def tables(counts: np.ndarray, concentration: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """CRT(counts, concentration), summed along the axes on which the concentration has one entry."""
    rows, a, turned = _as_rows(counts, concentration)
    if len(a) == 1:
        found = Tally(rows, rows.shape[1], rows.sum()).tables(a[0], rng).astype(np.float64)
        return found.reshape(concentration.size, -1).sum(1).reshape(concentration.shape)
    _cell_tables(rows, a, found := np.zeros(a.shape), stream(rng))
    found = found.reshape(counts.swapaxes(-1, -2).shape).swapaxes(-1, -2) if turned else found.reshape(counts.shape)
    axes = tuple(axis for axis, size in enumerate(concentration.shape) if size < counts.shape[axis])
    return found.sum(axes, keepdims=True) if axes else found


def log_rising(counts: np.ndarray, concentration: np.ndarray) -> float:
    """Σ log Γ(a + n) − log Γ(a), for a concentration that broadcasts to the counts."""
    rows, a, _ = _as_rows(counts, concentration)
    return (
        Tally(rows, rows.shape[1], rows.sum()).log_rising(np.maximum(a[0], 1e-100))
        if len(a) == 1
        else float(row_rising(rows, a).sum())
    )


def draw_concentration(prior: tuple[Any, Any], tables: Any, log_q: Any, rng: np.random.Generator) -> Any:
    """Gamma(s + Σt, r − Σ log q), for a `prior` (s, r)."""
    return rng.standard_gamma(prior[0] + tables) / (prior[1] - log_q)


def log_normaliser(total_concentration: np.ndarray | float, sizes: np.ndarray) -> float:
    """Σ_rows log Γ(Σa) − log Γ(Σa + n)."""
    return float((gammaln(total_concentration) - gammaln(total_concentration + sizes)).sum())


def log_beta_draws(total_concentration: np.ndarray | float, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """log q for each row, with q ~ Beta(Σa, n). It is zero for an empty row."""
    used, draws = sizes > 0, np.zeros(sizes.shape)
    first = log_gamma_draws(np.broadcast_to(total_concentration, sizes.shape)[used], rng)
    draws[used] = first - np.log(np.exp(first) + rng.standard_gamma(sizes[used]))
    return draws


def log_beta_sum(total_concentration: np.ndarray | float, sizes: np.ndarray, rng: np.random.Generator) -> float:
    return float(log_beta_draws(total_concentration, sizes, rng).sum())


def log_gamma_density(value: np.ndarray | float, shape: float, rate: float) -> float:
    return float(np.sum(shape * math.log(rate) - math.lgamma(shape) + (shape - 1) * np.log(value) - rate * value))
