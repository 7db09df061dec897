"""The two ways to an effect: a regression after the fit, and the posterior of a model that had the covariates."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ppl_topics.corpus.formula import Formula, Table
from ppl_topics.effects.clusters import Clusters
from ppl_topics.effects.estimate import Estimate, effective
from ppl_topics.effects.proportions import Unshrunk, best_chain
from ppl_topics.effects.sandwich import Sandwich
from ppl_topics.errors import InputError
from ppl_topics.models.parts.representatives import least_squares, standing_for
from ppl_topics.results import Fit
from ppl_topics.results.draws import spread
from ppl_topics.results.posterior import Posterior

Values = dict[str, np.ndarray]  # a formula's columns, as `Formula.read` gives them
_DRAWS, _FEW_DRAWS = 400, 20


class Route:
    """`formula` codes the covariates, which the documents have at these `values`."""

    formula: Formula
    values: Values
    method: str
    notes: list[str]
    most_rows: int  # to average a prediction over

    def coefficients(self) -> Estimate:
        """(C, K)."""
        raise NotImplementedError

    def averages(self, cases: Iterator[Values], weights: np.ndarray) -> Estimate:
        """For each case, the expected prevalence of its rows, summed with these weights."""
        raise NotImplementedError

    def predicted(self, at: Values, versus: Values | None = None) -> Estimate:
        """At each row of `at`, averaged over the documents' values of the other columns; less that at `versus`."""
        others = {name: values for name, values in self.values.items() if name not in at}
        rows, weights = standing_for(others.values(), self.most_rows)
        sides = [at] if versus is None else [at, versus]
        rest = {name: np.tile(values[rows], len(sides)) for name, values in others.items()}
        cases = (
            rest | {name: np.repeat([side[name][case] for side in sides], len(rows)) for name in at}
            for case in range(len(next(iter(at.values()), [0])))
        )
        return self.averages(cases, weights if versus is None else np.r_[weights, -weights])


class AfterTheFit(Route):
    """Least squares on unshrunk proportions, under each draw of the topics. `rows` are the documents that count."""

    most_rows = 5000

    def __init__(
        self, proportions: Unshrunk, rows: np.ndarray, formula: Formula, table: Table, clusters: Clusters | None
    ) -> None:
        self.formula, self.values = formula, formula.read(table)
        self._errors = Sandwich(formula.design(self.values, table.size), clusters.index if clusters else None)
        weights = np.zeros((len(formula.names), len(proportions.corpus)))
        weights[:, rows] = self._errors.basis.T
        self._draws, each = proportions.sums(weights)
        self._chained, self._covariances = proportions.chained, self._errors.covariances(each[rows])
        errors = f"errors clustered by {clusters.name} ({clusters.count:,} clusters)" if clusters else "robust errors"
        drawn = f", under {len(self._draws)} draws of the topics" * (len(self._draws) > 1)
        self.method = f"Least squares on the topic proportions of {len(rows):,} documents{drawn}, with {errors}."
        self.notes = proportions.notes

    def coefficients(self) -> Estimate:
        return self._contrasts(np.eye(len(self.formula.names)))

    def averages(self, cases: Iterator[Values], weights: np.ndarray) -> Estimate:
        return self._contrasts(np.array([weights @ self.formula.design(case, len(weights)) for case in cases]))

    def _contrasts(self, contrasts: np.ndarray) -> Estimate:
        contrasts = self._errors.in_basis(contrasts)
        freedom = np.array([[self._errors.freedom(contrast)] for contrast in contrasts])
        variance = ((contrasts @ self._covariances) * contrasts).sum(2).T.clip(0)
        estimate = Estimate.of_draws(contrasts @ self._draws, self._chained)
        return estimate.with_error(np.where(np.isnan(freedom), np.nan, variance), freedom)


class OwnPosterior(Route):
    """The model's `expected_prevalence` under each draw, for a typical group if it has random intercepts. Its
    coefficients are those of least squares on the `design` that was asked for, so they mean the same as after a fit."""

    most_rows = 100

    def __init__(self, fit: Fit, table: Table, design: np.ndarray) -> None:
        self._model: Any = fit.model
        self.formula, self._chained = self._model.formula, fit.run.kind == "posterior draws"
        self.values, self._sites = self.formula.read(table), _site_draws(fit, self._model.prevalence_sites)
        rows, solver = least_squares(self.values.values(), design)
        self._draws = self._sums(solver, {name: values[rows] for name, values in self.values.items()})
        self.method = f"The model's own posterior, from {len(self._sites)} draws."
        self.notes = []
        if not self._chained:
            self.notes.append("The fit is variational, so its intervals are too narrow. A fit by Gibbs has exact ones.")
        elif (worth := effective(self._draws).min()) < _FEW_DRAWS:
            self.notes.append(
                f"For some effects the draws are worth only {worth:.0f} independent ones, and the intervals are "
                "widened for that. More sweeps would narrow them."
            )

    def coefficients(self) -> Estimate:
        return Estimate.of_draws(self._draws, self._chained)

    def averages(self, cases: Iterator[Values], weights: np.ndarray) -> Estimate:
        return Estimate.of_draws(np.hstack([self._sums(weights[None], case) for case in cases]), self._chained)

    def _sums(self, weights: np.ndarray, values: Values) -> np.ndarray:
        """(S, m, K) from weights (m, rows)."""
        columns = self.formula.columns.items()
        cells = {c.name: np.array(c.levels, object)[values[key]] if c.levels else values[key] for key, c in columns}
        table, step = Table(cells, weights.shape[1]), 1 + 50_000 // weights.shape[1]
        blocks = (self._sites[start : start + step] for start in range(0, len(self._sites), step))
        return np.vstack([weights @ np.asarray(self._model.expected_prevalence(block, table)) for block in blocks])


def _site_draws(fit: Fit, names: Sequence[str]) -> list[Values]:
    """The trace has small sites at every kept sweep, and so more of them than the stored draws."""
    chain = best_chain(fit)
    if {"kept", *names} <= fit.trace.keys():
        kept = np.flatnonzero(fit.trace["kept"][chain])
        return [{name: fit.trace[name][chain, i] for name in names} for i in kept[spread(len(kept), _DRAWS)]]
    posterior = Posterior(fit, documents=0, draws=_DRAWS // 4)
    if posterior.is_point:
        raise InputError("this fit was saved without its draws, and the model's effects need them")
    draws = (posterior.at(chain, draw, expected=True) for draw in range(len(posterior)))
    return [{name: draw[name] for name in names} for draw in draws]
