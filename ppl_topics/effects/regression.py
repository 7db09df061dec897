"""`estimate_effects`, and the `Regression` behind it."""

import itertools
import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.compute.blas import single_threaded
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.formula import Column, Formula, Table
from ppl_topics.corpus.formula.design import INTERCEPT
from ppl_topics.effects.clusters import Clusters, clusters_of, with_cluster
from ppl_topics.effects.estimate import Estimate
from ppl_topics.effects.proportions import Unshrunk, documents_of
from ppl_topics.effects.routes import AfterTheFit, OwnPosterior, Route, Values
from ppl_topics.errors import InputError, InputWarning, share
from ppl_topics.results import Fit
from ppl_topics.results.draws import fingerprint

_FEWEST_CLUSTERS, _FEW_CLUSTERS = 4, 10
_LIKE_MISSING = re.compile(r"#?n/?a|nan|null", re.IGNORECASE)


def estimate_effects(
    fit: Fit,
    formula: str | None = None,
    corpus: Any = None,
    *,
    cluster: Any = None,
    probability: float = 0.95,
    at: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """How each term of a formula changes each topic's prevalence, with intervals.

    Args:
        fit: A fitted model.
        formula: As in `Regression`.
        corpus: As in `Regression`.
        cluster: As in `Regression`.
        probability: Of the intervals.
        at: Values such as {"treat": [0, 1]}, to get the prevalence predicted there in place of the effects.
        **options: The other settings of `Regression`.

    Returns:
        A row for each term and topic: `topic`, `name`, `term`, `estimate`, `low` and `high`. With `at`, its columns
        stand in the place of `term`.

    Examples:
        >>> list(pt.estimate_effects(fit, "~ party", cluster=False))
        ['topic', 'name', 'term', 'estimate', 'low', 'high']
    """
    share("probability", probability)
    regression = Regression(fit, formula, corpus, cluster=cluster, **options)
    return regression.effects(probability) if at is None else regression.predict(at, probability)


class Regression:
    """The topics' prevalence as a function of the documents' columns.

    A model that was fitted with these covariates answers from its own posterior. For any other, the topic proportions
    are estimated without shrinkage and regressed under each draw of the topics. `method` says which it was.

    Args:
        fit: A fitted model.
        formula: Such as "~ treat * party + s(day)"; by default the model's own.
        corpus: By default the fit's documents, which a loaded fit lacks.
        cluster: A column, or a value for each document, that says which documents belong together. By default passages
            are clustered by their document, and False treats them as independent.
        data: A frame or dict of further columns, with a row for each document.
        drop_missing: Leave out the documents that lack a value, which are otherwise refused.
        layer: Which layer of a deep model.

    Examples:
        >>> pt.Regression(fit, "~ year", cluster=False)
        Regression('~ year' on 279 documents)
    """

    @single_threaded()
    def __init__(
        self,
        fit: Fit,
        formula: str | None = None,
        corpus: Any = None,
        *,
        cluster: Any = None,
        data: Any = None,
        drop_missing: bool = False,
        layer: int = 0,
    ) -> None:
        corpus, own = documents_of(fit, corpus), own_formula(fit)
        if corpus is None:
            raise InputError("a loaded fit keeps no documents, and effects need them: pass a corpus")
        if formula is None and own is None:
            raise InputError("give a formula, such as '~ treat + age': this model was fitted without one")
        self.fit, self.layer, self._names = fit, layer, fit.topic_names(layer)
        text = own.text if formula is None and own else str(formula)
        table, clustered = with_cluster(_table(corpus, data), cluster)
        #: What a reader of the results should know. Each was also given as a warning.
        self.notes: list[str] = []
        rows = self._usable(corpus, table, text, clustered, drop_missing)
        self.table, sources = table[rows], None if corpus.sources is None else corpus.sources[rows]
        self.formula = Formula.of(text, self.table)
        for column in self.formula.columns.values():
            for level in filter(_LIKE_MISSING.fullmatch, column.levels):
                self._note(f"{level!r} counts as a level of {column.name!r}; if it means missing, empty those cells.")
        clustered += [] if cluster is False else [group.name for group in self.formula.groups]
        clusters = clusters_of(self.table, clustered, None if cluster is False else sources)

        self._route: Route
        reason = _against(own, self, corpus, clusters) if own else None
        if own and not reason:
            self._route = OwnPosterior(fit, self.table, self.formula.encode(self.table))
        else:
            self._note(reason and f"The model's own posterior is not used, since {reason}.")
            self._count(clusters)
            self._route = AfterTheFit(Unshrunk(fit, corpus, layer), rows, self.formula, self.table, clusters)
        for note in self._route.notes:
            self._note(note)
        #: A sentence on how the estimates were made.
        self.method = self._route.method

    def effects(self, probability: float = 0.95) -> pd.DataFrame:
        """Each term's effect on each topic. It is a difference in prevalence: 0.05 is five percentage points.

        Args:
            probability: Of the intervals.

        Returns:
            A row for each term and topic: `topic`, `name`, `term`, `estimate`, `low` and `high`.

        Examples:
            >>> len(pt.Regression(fit, "~ party", cluster=False).effects())
            5
        """
        shown = np.array(self.formula.names) != INTERCEPT
        if not shown.any():
            raise InputError(f"{self.formula.text!r} has no term that could have an effect")
        found = self._route.coefficients()
        found = Estimate(found.value[shown], found.variance[shown], found.freedom[shown])
        return self._frame(pd.DataFrame({"term": np.array(self.formula.names)[shown]}), found, probability)

    @single_threaded()
    def predict(self, at: Any, probability: float = 0.95) -> pd.DataFrame:
        """The prevalence, within [0, 1], of documents with chosen values.

        Columns that are left out stay as the documents have them, and the prediction is the average.

        Args:
            at: A frame with a row for each case, or a dict whose values are combined in every way.
            probability: Of the intervals.

        Returns:
            A row for each case and topic: `topic`, `name`, the columns of `at`, `estimate`, `low` and `high`.

        Examples:
            >>> table = pt.Regression(fit, "~ year", cluster=False).predict({"year": 2008})
            >>> round(float(table.estimate.sum()), 6)
            1.0
        """
        grid, values = self._chosen(at)
        frame = self._frame(grid, self._route.predicted(values).as_shares(), probability)
        frame[["low", "high"]] = frame[["low", "high"]].clip(0, 1)
        return frame

    @single_threaded()
    def difference(self, at: Any, versus: Mapping[str, Any], probability: float = 0.95) -> pd.DataFrame:
        """The prevalence at some values, less that at others.

        Args:
            at: As in `predict`.
            versus: One other value for some of those columns.
            probability: Of the intervals.

        Returns:
            A frame like that of `predict`.

        Examples:
            >>> len(pt.Regression(fit, "~ year", cluster=False).difference({"year": 2012}, {"year": 2005}))
            5
        """
        grid, values = self._chosen(at)
        other, changed = self._chosen(versus)
        if len(other) != 1 or not changed or changed.keys() - values.keys():
            raise InputError("versus gives one other value to columns of `at`, as in at={'x': 1}, versus={'x': 0}")
        base = values | {name: np.repeat(value, len(grid)) for name, value in changed.items()}
        return self._frame(grid, self._route.predicted(values, base), probability)

    def column(self, name: str) -> Column:
        """One of the columns that the formula's fixed terms read.

        Args:
            name: The column's name.

        Returns:
            Its coding, with its `name`, its `kind` and, for a category, its `levels`.

        Examples:
            >>> pt.Regression(fit, "~ party", cluster=False).column("party").kind
            'category'
        """
        found = [column for column in self.formula.columns.values() if column.name == self.table.find(name)]
        if not found:
            raise InputError(f"the formula {self.formula.text!r} has no term in {name!r}")
        return found[0]

    def grid(self, name: str, points: int = 30) -> list[Any]:
        """Values of a column to predict at.

        Args:
            name: The column's name.
            points: At most so many numbers.

        Returns:
            Its levels, or its own numbers if there are few, or else even steps across them. Dates are in years.

        Examples:
            >>> pt.Regression(fit, "~ year", cluster=False).grid("year", 3)
            [2005.0, 2008.5, 2012.0]
        """
        column = self.column(name)
        if column.kind == "category":
            return list(column.levels)
        values = np.unique(column.read(self.table))
        return (values if len(values) <= points else np.linspace(values[0], values[-1], points)).tolist()

    def __repr__(self) -> str:
        return f"Regression({self.formula.text!r} on {self.table.size:,} documents)"

    def _note(self, text: str | None) -> None:
        if text and text not in self.notes:
            self.notes.append(text)
            warnings.warn(text, InputWarning, stacklevel=2)

    def _usable(self, corpus: Corpus, table: Table, text: str, clustered: list[str], drop: bool) -> np.ndarray:
        missing = Formula.missing(text, table, clustered)
        absent = np.any([np.zeros(len(corpus), bool), *missing.values()], 0) & ~corpus.empty
        if absent.any():
            counts = {name: (flags & absent).sum() for name, flags in missing.items()}
            listed = ", ".join(f"{name!r} for {count:,}" for name, count in counts.items() if count)
            found = f"{absent.sum():,} of {len(corpus):,} documents have a missing value ({listed})"
            if not drop or (absent | corpus.empty).all():
                first = absent.argmax()
                where = f"document {first}" if corpus.source_rows is None else f"row {corpus.source_rows[first]}"
                raise InputError(f"{found}, first in {where}; fill them in, or leave them out with drop_missing")
            self._note(f"{found}, and are left out.")
        if corpus.empty.any():
            self._note(f"{corpus.empty.sum():,} of {len(corpus):,} documents have no known word, and are left out.")
        return np.flatnonzero(~absent & ~corpus.empty)

    def _count(self, clusters: Clusters | None) -> None:
        if clusters is not None and clusters.count < _FEWEST_CLUSTERS:
            raise InputError(
                f"too few clusters: by {clusters.name} there are {clusters.count}, and errors need at least "
                f"{_FEWEST_CLUSTERS}; name a finer column as the cluster, or turn clustering off"
            )
        if clusters is not None and clusters.count < _FEW_CLUSTERS:
            self._note(f"There are only {clusters.count} clusters, which is too few for narrow or precise intervals.")

    def _chosen(self, at: Any) -> tuple[pd.DataFrame, Values]:
        if isinstance(at, Mapping):
            lists = [list(cells) if pd.api.types.is_list_like(cells) else [cells] for cells in at.values()]
            at = pd.DataFrame(itertools.product(*lists), columns=list(at))
        if not isinstance(at, pd.DataFrame) or not len(at):
            raise InputError("at must give values to some of the formula's columns, as in {'treat': [0, 1]}")
        table = Table.of(at.rename(columns=lambda name: self.column(str(name)).name))
        columns = self._route.formula.columns.items()
        values = {key: each.read(table) for key, each in columns if self.table.find(each.name) in table.columns}
        return at.reset_index(drop=True), values

    def _frame(self, keys: pd.DataFrame, estimate: Estimate, probability: float) -> pd.DataFrame:
        margin, size = estimate.margin(share("probability", probability)), len(self._names)
        if (unknown := np.isnan(margin).any(1)).any():
            listed = "; ".join(", ".join(map(str, row)) for row in keys[unknown].head(6).itertuples(index=False))
            self._note(f"There is no interval for {listed}, which rests on too few clusters or documents: just one.")
        own = {"topic": np.tile(np.arange(size), len(keys)), "name": self._names * len(keys)}
        ends = {"estimate": estimate.value, "low": estimate.value - margin, "high": estimate.value + margin}
        keys = keys.rename(columns=lambda name: f"at {name}" if name in own | ends else name)
        frame = pd.DataFrame(own).join(keys.loc[keys.index.repeat(size)].reset_index(drop=True))
        frame = frame.assign(**{name: values.ravel() for name, values in ends.items()})
        frame.attrs = {"method": self.method, "notes": list(self.notes), "probability": probability}
        return frame


def own_formula(fit: Fit) -> Formula | None:
    """That of a model which was fitted with covariates on prevalence."""
    return getattr(fit.model, "formula", None) if hasattr(fit.model, "expected_prevalence") else None


def _table(corpus: Corpus, data: Any) -> Table:
    table = Table.of(corpus)
    if data is None:
        return table
    given = Table.of(data)
    if given.size != table.size:
        raise InputError(f"there are {table.size:,} documents, but data has {given.size:,} rows")
    return table | given


def _against(own: Formula, regression: Regression, corpus: Corpus, clusters: Clusters | None) -> str | None:
    """Why the model's own posterior does not answer the question, if it does not."""
    fit, table, formula = regression.fit, regression.table, regression.formula
    if regression.layer:
        return "it is of the bottom layer"
    known = fit.draws.fingerprint if fit.draws else fit.corpus and fingerprint(fit.corpus.counts)
    if known is not None and known != fingerprint(corpus.counts):
        return "these are not the documents that it was fitted to"
    try:
        wanted, fitted, groups = formula.encode(table), own.encode(table), own.group_index(table)
    except InputError as error:
        return str(error)
    basis = np.linalg.qr(fitted)[0]
    rest = np.linalg.norm(wanted - basis @ (basis.T @ wanted), axis=0) / np.linalg.norm(wanted, axis=0)
    names = [{table.find(column.name) for column in each.columns.values()} for each in (formula, own)]
    if rest.max() > 1e-6 or names[0] - names[1]:
        return f"its formula, {own.text!r}, lacks {formula.names[rest.argmax()]!r}"
    if clusters and not any(len(np.unique(np.c_[each, clusters.index], axis=0)) == clusters.count for each in groups.T):
        return f"it has no random intercept for {clusters.name}, and so takes the documents to be independent"
    return None
