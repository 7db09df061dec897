"""A formula with what it learned from the training documents, and the design matrix that it makes of any."""

import copy
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ppl_topics.corpus.formula.columns import Column, Table
from ppl_topics.corpus.formula.expressions import Expression, State
from ppl_topics.corpus.formula.syntax import Parsed, parse
from ppl_topics.errors import InputError

INTERCEPT = "Intercept"
MAX_COLUMNS = 1000  # of a design matrix
_CODED = re.compile(r"(v\d+)(?:\[(?:T\.)?(\d+)\])?")


@dataclass(frozen=True)
class Formula:
    """Make one with `of`. Its methods take as `data` a corpus, a frame, or a dict of columns or single values."""

    text: str
    #: The design's columns, such as "Intercept", "party[Green]", "treat:party[Green]" and "s(day)[3]".
    names: tuple[str, ...]
    #: What the fixed terms read, by the names that the formula uses. A category's first level is its reference.
    columns: dict[str, Column]
    #: The columns that have random intercepts.
    groups: tuple[Column, ...]
    _learned: dict[str, State]

    @classmethod
    def of(cls, text: str, data: Any) -> Self:
        """Learn the levels, knots and scales from these documents. Collinear terms are refused."""
        table = Table.of(data)
        formula = cls(text, (), *_columns(parse(text), table), {})
        design, names = formula._matrix(formula.read(table), table.size, formula._learned)
        formula.group_index(table)
        check_rank(design, names)
        return replace(formula, names=names)

    @staticmethod
    def missing(text: str, data: Any, more: Sequence[str] = ()) -> dict[str, np.ndarray]:
        """For each column that a formula reads, and some `more`, (D,) flags of the documents that have no value."""
        table = Table.of(data)
        columns, groups = _columns(parse(text), table)
        others = (Column(name, "category") for name in more)
        return {column.name: column.missing(table) for column in (*others, *groups, *columns.values())}

    def encode(self, data: Any) -> np.ndarray:
        """(D, len(names)). A missing value or an unknown level is refused."""
        table = Table.of(data)
        return self.design(self.read(table), table.size) if table.size else np.empty((0, len(self.names)))

    def read(self, table: Table) -> dict[str, np.ndarray]:
        """The first half of `encode`: each of `columns` as numbers, or as places among its levels."""
        return {name: column.read(table) for name, column in self.columns.items()}

    def design(self, values: Mapping[str, np.ndarray], size: int) -> np.ndarray:
        """The second half."""
        design, names = self._matrix(values, size, copy.deepcopy(self._learned))
        if names != self.names:
            raise InputError(f"the saved formula {self.text!r} does not make the columns that it lists")
        return design

    def group_index(self, data: Any) -> np.ndarray:
        """(D, len(groups)) each document's place among each group column's `levels`, or −1 in a new group."""
        table = Table.of(data)
        places = [group.read(table, new_levels=True) for group in self.groups]
        return np.array(places, np.int64).reshape(len(places), table.size).T

    def state(self) -> dict[str, Any]:
        """Strings, numbers, lists and dicts."""
        return {
            "text": self.text,
            "names": list(self.names),
            "columns": [[name, column.state()] for name, column in self.columns.items()],
            "groups": [group.state() for group in self.groups],
            "learned": [[key, copy.deepcopy(state)] for key, state in self._learned.items()],
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        columns = {str(name): Column.from_state(column) for name, column in state["columns"]}
        if {name for each in parse(state["text"]).variables.values() for name in each.columns} != columns.keys():
            raise InputError(f"the saved formula {state['text']!r} does not read the columns that it lists")
        groups = tuple(map(Column.from_state, state["groups"]))
        return cls(state["text"], tuple(map(str, state["names"])), columns, groups, dict(state["learned"]))

    @cached_property
    def _parsed(self) -> Parsed:
        return parse(self.text)

    def _matrix(
        self, read: Mapping[str, np.ndarray], size: int, learned: dict[str, State]
    ) -> tuple[np.ndarray, tuple[str, ...]]:
        values, labels = dict[str, Any](), dict[str, list[str]]()
        for key, variable in self._parsed.variables.items():
            column = self.columns[variable.columns[0]]
            if variable.is_column and column.kind == "category":
                if len(column.levels) < 2:
                    raise InputError(f"{column.name!r} has one value only, so it can have no effect")
                values[key] = pd.Series(pd.Categorical(read[variable.columns[0]], range(len(column.levels))))
                labels[key] = [f"{column.name}[{level}]" for level in column.levels]
                continue
            if odd := [name for name in variable.columns if self.columns[name].kind == "category"]:
                raise InputError(f"{variable.text!r} needs numbers, but {odd[0]!r} is a column of categories")
            values[key], name = variable.value(read, learned), column.name if variable.is_column else variable.text
            labels[key] = [name] if values[key].ndim == 1 else [f"{name}[{i + 1}]" for i in range(values[key].shape[1])]
        terms = self._parsed.terms
        width = sum(math.prod(len(labels.get(factor.expr, "1")) for factor in term.factors) for term in terms)
        if width > MAX_COLUMNS:
            raise InputError(f"{self.text!r} makes about {width:,} columns, and the limit is {MAX_COLUMNS:,}")
        matrix = terms.get_model_matrix(pd.DataFrame(index=range(size)), context=values, na_action="ignore")
        names = (_CODED.sub(lambda coded: labels[coded[1]][int(coded[2] or 0)], name) for name in matrix.columns)
        return np.array(matrix, np.float64), tuple(names)


def _columns(parsed: Parsed, table: Table) -> tuple[dict[str, Column], tuple[Column, ...]]:
    variables = sorted(parsed.variables.values(), key=lambda variable: not variable.category)
    columns: dict[str, Column] = {}
    for variable in variables:
        for name in variable.columns:
            if name not in columns:
                columns[name] = _with_reference(Column.of(name, table, variable.category), variable)
    order = dict.fromkeys(name for variable in parsed.variables.values() for name in variable.columns)
    return {name: columns[name] for name in order}, tuple(Column.of(name, table, True) for name in parsed.groups)


def _with_reference(column: Column, variable: Expression) -> Column:
    if variable.reference is None:
        return column
    first = column.levels[column.read(Table.of({column.name: str(variable.reference)}))[0]]
    return replace(column, levels=(first, *(level for level in column.levels if level != first)))


def check_rank(design: np.ndarray, names: tuple[str, ...]) -> None:
    """Refuse the first column that the earlier ones determine, and name those that do."""
    if len(design) < len(names):
        raise InputError(f"the formula has {len(names):,} terms, but there are only {len(design):,} documents")
    norms = np.linalg.norm(design, axis=0)
    if not norms.all():
        raise InputError(f"the term {names[norms.argmin()]!r} is zero for every document: none has that combination")
    triangle: Any = np.linalg.qr(design / norms, mode="r")
    for place in np.flatnonzero(np.abs(triangle.diagonal()) < 1e-9)[:1]:
        weights = np.linalg.solve(triangle[:place, :place], triangle[:place, place])
        others = [names[i] for i in np.flatnonzero(np.abs(weights) > 1e-6)]
        if others == [INTERCEPT]:
            raise InputError(f"{names[place]!r} has one value only, so it can have no effect")
        listed = ", ".join(map(repr, others[:8])) + " and more" * (len(others) > 8)
        raise InputError(f"the terms are collinear: {names[place]!r} follows from {listed}; leave one of them out")
