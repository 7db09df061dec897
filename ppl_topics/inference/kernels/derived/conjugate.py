"""Dirichlet and gamma sites that are read only through counts n and exposures r.

    x ~ Dirichlet(a):  x | n ~ Dirichlet(a + n).         Summed out, it leaves  t·log a + a·log q
    x ~ Gamma(a, c):   x | n ~ Gamma(a + n, c + r).      Summed out, it leaves  t·log a + a·log c − (a + n)·log(c + r)

with t ~ CRT(n, a) and q ~ Beta(Σa, Σn). What is left has the same form, so the sites above can be summed out in turn.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import gammaln, xlogy
from torch import Tensor

from ppl_topics.compute.gamma import dirichlet_draws, log_gamma_draws
from ppl_topics.inference.kernels import dirichlet
from ppl_topics.inference.kernels.derived.counts import PASSABLE, Passed, made_by, passed_to
from ppl_topics.inference.kernels.derived.scales import Scale
from ppl_topics.inference.kernels.derived.terms import Move, State, Term, reading, total
from ppl_topics.results.draws import Dirichlets
from ppl_topics.tracing.recorded import RecordedSite, random_value
from ppl_topics.tracing.tape import Node, Tape, Values, aten

_FLOOR = 1e-200  # of a draw, so that its logarithm and its products stay finite
#: What is made by these and equal at random values is equal everywhere.
_ANALYTIC = {*PASSABLE, aten.exp, aten.log, aten.neg, aten.sub, aten.rsub, aten.sigmoid, aten._softmax, aten.reciprocal}


@dataclass(frozen=True, eq=False)
class Conditional(Move):
    """A site's distribution given the counts that reach it. As a move it draws the site."""

    site: RecordedSite
    passed: Passed
    concentration: Node  # with each axis along which it repeats cut to one entry
    rate: Node | None  # c + r, for a gamma

    @classmethod
    def of(cls, tape: Tape, site: RecordedSite, terms: list[Term]) -> "Conditional | None":
        """If the site is conjugate to those of the terms that are counts and exposures."""
        x, terms = site.value, reading(terms, [site.value])
        if site.family not in ("dirichlet", "gamma"):
            return None
        if (passed := passed_to(tape, site.name, x, [term for term in terms if term.counts])) is None:
            return None
        exposures = [term for term in reading([*terms, *passed.terms], [x]) if term.reads]
        if not all(made_by(node, [x]) for term in exposures for node in term.reads):
            return None
        rate = site.parameters[1] if site.family == "gamma" else None
        if exposures:
            slope = tape.gradients(total(tape, [term.density for term in exposures]), [x])[1]
            if not all(_is_linear(site, slope, trial) for trial in tape.trials):
                return None
            rate = rate and tape.apply(torch.sub, rate, slope)
        return cls(site, passed, unrepeated(tape, site.parameters[0], len(x.shape)), rate)

    def __call__(self, state: State) -> None:
        state.values[self.site.value] = self.draw(state.values, state.rng)

    def draw(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        shape = np.maximum(self._shape(values), _FLOOR)
        if self.rate is None:
            return np.maximum(dirichlet_draws(shape, rng), _FLOOR)
        return np.maximum(np.exp(log_gamma_draws(np.asarray(shape), rng)) / values.array(self.rate), _FLOOR)

    def mean(self, values: Values) -> np.ndarray:
        shape = self._shape(values)
        return shape / (shape.sum(-1, keepdims=True) if self.rate is None else values.array(self.rate))

    def dirichlets(self, values: Values) -> Dirichlets:
        counts, a = values.array(self.passed.counts), values.array(self.concentration)
        if a.size == a.shape[-1]:  # the same for all rows
            return Dirichlets(counts, a.squeeze())
        return Dirichlets(counts, a, recomputed=a.ndim == 3 and len(a) > 1 and bool(self.concentration.inputs))

    def log_evidence(self, values: Values) -> float:
        """The log probability of the counts in order, with the site summed out."""
        counts, a = values.array(self.passed.counts), values.array(self.concentration)
        if self.rate is None:
            return dirichlet.log_rising(counts, a) + dirichlet.log_normaliser(*_row_sums(a, counts))
        rate = values.array(self.rate)
        rest = xlogy(a, values.array(self.site.parameters[1]) / rate) - counts * np.log(rate)
        return dirichlet.log_rising(counts, a) + float(rest.sum())

    def evidence(self, tape: Tape) -> Term:
        """`log_evidence` as a term, for a table of Dirichlets."""
        full = tape.apply(lambda a: a.expand(self.site.value.shape), self.concentration)
        return Term(tape.compiled(_evidence, full, self.passed.counts))

    def _shape(self, values: Values) -> np.ndarray:
        return values.array(self.concentration) + values.array(self.passed.counts)


class SumOut(Move):
    """Draws what is needed in order to leave a site out. `terms` is the density without it.

    If `last`, no site above will want counts, and a Dirichlet leaves its evidence itself. Given t and q, the size of a
    concentration could move only a fraction as far.
    """

    def __init__(self, tape: Tape, conditional: Conditional, terms: list[Term], last: bool) -> None:
        self.conditional, site, a = conditional, conditional.site, conditional.concentration
        spent = [term for term in reading(terms, [site.value]) if term.counts or term.site == site.name]
        self.terms = [*(term for term in terms if term not in spent), *conditional.passed.terms]
        self._tables = self._log_q = None
        self.scales: list[Scale] = []  # which move before the tables are drawn
        if last and a.inputs and conditional.rate is None and len(a.shape) == 2:
            self.terms.append(conditional.evidence(tape))
            return
        if a.inputs:
            self._tables = tape.input(1 + torch.rand(a.shape))
            self.terms.append(Term.of_counts(tape, self._tables, a))
        if conditional.rate is not None:
            parts = a, site.parameters[1], conditional.rate, conditional.passed.counts
            left = tape.apply(lambda a, c, rate, n: a * c.log() - (a + n) * rate.log(), *parts)
            self.terms.append(Term(left, reads=parts[:2]))
            for trial in tape.trials:
                self._clear(trial)
        elif a.inputs:
            self._log_q = tape.input(-torch.rand(*a.shape[:-1], 1))
            self.terms.append(Term(tape.apply(torch.mul, self._log_q, a), reads=(a,)))

    def __call__(self, state: State, rescale: bool = True) -> None:
        values, conditional = state.values, self.conditional
        for move in conditional.passed.moves:
            move(state)
        for scale in self.scales if rescale else ():
            counts, a = values.array(conditional.passed.counts), values.array(conditional.concentration)
            used = counts > 0
            scale(state, counts[used], np.broadcast_to(a, counts.shape)[used], *_row_sums(a, counts))
        if self._tables:
            counts, a = values.array(conditional.passed.counts), values.array(conditional.concentration)
            values[self._tables] = dirichlet.tables(counts, a, state.rng)
        if self._log_q:
            sums, sizes = _row_sums(a, counts)
            log_q = dirichlet.log_beta_draws(sums, sizes, state.rng) * (counts.shape[-1] / a.shape[-1])
            values[self._log_q] = torch.from_numpy(log_q).sum_to_size(self._log_q.shape)
        if conditional.rate:
            self._clear(values)

    @property
    def seats_dirichlets(self) -> bool:
        return self._log_q is not None

    def _clear(self, values: Values) -> None:
        """The other exposures are linear in a gamma site, and at zero they are what is left of them."""
        value = self.conditional.site.value
        values[value] = torch.zeros((), dtype=torch.float64).expand(value.shape).contiguous()


@dataclass(frozen=True, eq=False)
class Propose(Move):
    """For a site of the plate that something else reads too: propose from its conditional, and accept on that."""

    conditional: Conditional
    others: Node  # (D,)

    def __call__(self, state: State) -> None:
        values, site = state.values, self.conditional.site.value
        for move in self.conditional.passed.moves:
            move(state)
        old, before = values.array(site), values.array(self.others)
        values[site] = new = self.conditional.draw(values, state.rng)
        accepted = values.array(self.others) + state.rng.standard_exponential(len(old)) > before
        values[site] = np.where(accepted.reshape(-1, *[1] * (old.ndim - 1)), new, old)


def unrepeated(tape: Tape, node: Node, rank: int) -> Node:
    """With `rank` axes, of which those along which it always repeats have one entry."""
    while node.kind is aten.expand or _is_guard(tape, node):
        node = node.args[0]
    if len(node.shape) < rank:
        node = tape.apply(lambda a: a[(None,) * (rank - a.dim())], node)
    if not made_by(node, node.inputs, _ANALYTIC) or not all(each.real for each in node.inputs):
        return node
    values = [trial[node] for trial in tape.trials]
    kept = [
        1 if all((a == a.narrow(axis, 0, 1)).all() for a in values) else size for axis, size in enumerate(node.shape)
    ]
    return node if kept == list(node.shape) else tape.apply(lambda a: a[tuple(map(slice, kept))], node)


def _is_guard(tape: Tape, node: Node) -> bool:
    """Whether it only keeps a sum of products from underflowing to zero, as the draws' own floor does."""
    if node.kind not in (aten.clamp_min, aten.clamp) or len(node.args) != 2 or isinstance(node.args[1], Node):
        return False
    inner, floor = node.args
    return 0 < floor <= 1e-10 and made_by(inner, inner.inputs) and all((each[inner] >= 0).all() for each in tape.trials)


def _is_linear(site: RecordedSite, slope: Node, trial: Values) -> bool:
    """Whether exposures with this gradient are linear in a gamma site, or the same all over a Dirichlet's simplex."""
    if site.family == "dirichlet":
        return bool(trial[slope].allclose(trial[slope][..., :1], 1e-9, 1e-9))
    other = trial.copy()
    other[site.value] = random_value(site)
    return bool(trial[slope].allclose(other[slope], 1e-9, 1e-9))


def _evidence(a: Tensor, counts: Tensor) -> Tensor:
    """(rows, 1) the log Dirichlet-multinomial of the counts in order."""
    rows, concentration = _compilable(a, counts)
    sums = concentration.sum(1)
    return torch.from_numpy(dirichlet.row_rising(rows, concentration) + gammaln(sums) - gammaln(sums + rows.sum(1)))[
        :, None
    ]


def _evidence_slope(a: Tensor, counts: Tensor) -> Tensor:
    return torch.from_numpy(dirichlet.evidence_slopes(*_compilable(a, counts)))


vars(_evidence)["slope"] = _evidence_slope


def _compilable(a: Tensor, counts: Tensor) -> tuple[np.ndarray, np.ndarray]:
    return counts.numpy().astype(np.int32, copy=False), a.contiguous().numpy()


def _row_sums(a: np.ndarray, counts: np.ndarray) -> tuple[Any, Any]:
    sums = a.sum(-1, keepdims=True) * (counts.shape[-1] / a.shape[-1])
    return np.maximum(sums, _FLOOR), counts.sum(-1, keepdims=True)
