"""A site that is one number and multiplies the concentrations of Dirichlet-multinomials, as b does in Dirichlet(b·φ).

Given T tables it can move by about b / √T, while the counts themselves may leave it free over orders of magnitude. So
before the tables are drawn it takes a slice step in log b (Neal 2003) on

    p(b)·Π_cells Γ(a + n) / Γ(a) · Π_rows Γ(Σa) / Γ(Σa + Σn),      a ∝ b.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln
from torch.distributions import constraints

from ppl_topics.inference.kernels import dirichlet
from ppl_topics.inference.kernels.derived.terms import State
from ppl_topics.models.parts.factors import base_constraint
from ppl_topics.tracing.recorded import RecordedSite
from ppl_topics.tracing.tape import Function, Node, Tape

_WIDTH = 2.0  # of the first interval. It shrinks in a few steps, so it needs no tuning
_TRIES = 50


@dataclass(frozen=True, eq=False)
class Scale:
    site: RecordedSite
    prior: Function

    @classmethod
    def of(cls, tape: Tape, site: RecordedSite, concentration: Node) -> "Scale | None":
        """If the site can be any positive number, and the concentration is proportional to it."""
        if site.value.shape or base_constraint(site.support) not in (constraints.positive, constraints.nonnegative):
            return None
        for trial in tape.trials:
            other = trial.copy()
            other[site.value] = 3 * trial[site.value]
            if not other[concentration].allclose(3 * trial[concentration], 1e-9, 0):
                return None
        return cls(site, Function([site.density], site.value))

    def __call__(self, state: State, counts: np.ndarray, a: np.ndarray, sums: np.ndarray, sizes: np.ndarray) -> None:
        """`counts` are the nonzero cells and `a` their concentrations; `sums` and `sizes` are the rows' totals."""
        rng, prior, value = state.rng, self.prior.given(state.values), state.values.array(self.site.value)
        repeated = counts > 1  # any other cell adds only log a
        singles, counts, a = len(counts) - repeated.sum(), counts[repeated].astype(np.int32)[None], a[repeated][None]

        def density(shift: float) -> float:
            factor = math.exp(shift)
            cells = singles * shift + dirichlet.row_rising(counts, factor * a)[0]
            rows = (gammaln(factor * sums) - gammaln(factor * sums + sizes)).sum()
            return prior(np.array(factor * value))[0] + shift + cells + rows

        level, low = density(0) - rng.standard_exponential(), -_WIDTH * rng.random()
        ends = [low, low + _WIDTH]
        for _ in range(_TRIES):
            if density(shift := rng.uniform(ends[0], ends[1])) > level:
                state.values[self.site.value] = np.array(math.exp(shift) * value)
                return
            ends[shift > 0] = shift
