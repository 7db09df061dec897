"""The columns that a formula reads: numbers, dates and categories."""

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.checks import as_list, checked_column
from ppl_topics.corpus.covariates import Covariate, _level
from ppl_topics.corpus.dates import in_years, read_dates
from ppl_topics.corpus.files.cells import columns_like
from ppl_topics.corpus.files.values import is_no_number, number, typed
from ppl_topics.errors import InputError, one_of


@dataclass(frozen=True, eq=False)
class Table:
    """Columns by name, with a cell for each of `size` documents."""

    columns: Mapping[str, Any]
    size: int
    #: The columns that are known to be categories, each with any order that its levels have.
    categories: Mapping[str, list[Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Any) -> "Table":
        """From a corpus, whose labels are the column "label", a frame or a mapping. A single value fills its column."""
        if isinstance(data, Table):
            return data
        if isinstance(data, Corpus):
            columns = ChainMap(data.columns, {} if data.labels is None else {"label": data.labels})
            return cls(columns, len(data), {each.column: [] for each in data.preprocessor.covariates if each.levels})
        if hasattr(data, "columns"):
            if len(set(map(str, data.columns))) < len(data.columns):
                raise InputError("two of the frame's columns have the same name")
            named = {str(name): data[name] for name in data.columns}
            orders = {name: list(cells.cat.categories) for name, cells in named.items() if cells.dtype == "category"}
            return cls(
                {name: checked_column(name, cells, len(data)) for name, cells in named.items()}, len(data), orders
            )
        if not isinstance(data, Mapping):
            raise InputError(f"columns come as a corpus, a frame or a dict, not as a {type(data).__name__}")
        lists = {name: as_list(str(name), cells) for name, cells in data.items() if pd.api.types.is_list_like(cells)}
        size, *others = {len(cells) for cells in lists.values()} or {1}
        if others:
            raise InputError(f"the columns differ in length: {size:,} and {others[0]:,}")
        return cls({str(n): checked_column(str(n), lists.get(n, [v] * size), size) for n, v in data.items()}, size)

    def find(self, name: str) -> str:
        """The column's own name, given one that may differ in case or spacing."""
        found = columns_like(name, self.columns)
        if len(found) != 1:
            known = ", ".join(repr(column[:60]) for column in self.columns)
            problem = "several columns like" if found else "no column"
            raise InputError(f"the documents have {problem} {name!r}; they have {known or 'no columns'}")
        return found[0]

    def cells(self, name: str) -> np.ndarray:
        return np.asarray(self.columns[self.find(name)])

    def __getitem__(self, rows: np.ndarray) -> "Table":
        columns = {name: np.asarray(cells)[rows] for name, cells in self.columns.items()}
        return Table(columns, len(np.arange(self.size)[rows]), self.categories)

    def __or__(self, other: "Table") -> "Table":
        kept = {name: order for name, order in self.categories.items() if name not in other.columns}
        return Table({**self.columns, **other.columns}, self.size, {**kept, **other.categories})


@dataclass(frozen=True)
class Column:
    """A column's `kind`: "number"; "date", which is read in years; or "category", which has `levels`."""

    name: str
    kind: str
    levels: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, table: Table, category: bool = False) -> Self:
        name, cells = table.find(name), table.cells(name)
        category = category or name in table.categories
        values = typed(cells, name, kind="category" if category else None)
        if listed := next((value for value in values if isinstance(value, list | tuple | dict)), None):
            raise InputError(f"the column {name!r} must have one value for each document, but holds {listed!r}")
        if not category:
            if _years(name, cells) is not None:
                return cls(name, "date")
            if Covariate.of(name, cells).levels is None:
                return cls(name, "number")
        shown = {_level(value): value for value in dict.fromkeys(values) if value is not None}
        given = {_level(level): place for place, level in enumerate(table.categories.get(name, ()))}
        order = sorted(shown, key=lambda level: (given.get(level, len(given)), _order(shown[level])))
        return cls(name, "category", tuple(_shown(shown[level]) for level in order))

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        kind = one_of("a column's kind", state["kind"], ("number", "date", "category"))
        return cls(str(state["name"]), kind, tuple(map(str, state["levels"])))

    def state(self) -> dict[str, Any]:
        return vars(self) | {"levels": list(self.levels)}

    def missing(self, table: Table) -> np.ndarray:
        """(D,) flags of the cells that are empty, or say N/A where a number or date belongs."""
        values = typed(table.cells(self.name), self.name, kind="category")
        marks = self.kind != "category"
        return np.array([v is None or (marks and isinstance(v, str) and is_no_number(v)) for v in values], bool)

    def read(self, table: Table, new_levels: bool = False) -> np.ndarray:
        """(D,) numbers, or places among the `levels`. With `new_levels`, a category that is not among them is −1."""
        cells = table.cells(self.name)
        if len(empty := np.flatnonzero(self.missing(table))):
            raise InputError(
                f"{self.name!r} is missing for {len(empty):,} of {table.size:,} documents, first for document "
                f"{empty[0]}; fill those cells, or leave those documents out"
            )
        if self.kind == "category":
            places = self._places(cells)
            if not new_levels and (places < 0).any():
                known = ", ".join(map(repr, self.levels[:12])) + " and more" * (len(self.levels) > 12)
                raise InputError(f"{self.name!r} has no level {str(cells[places < 0][0])!r}; its levels are {known}")
            return places
        years = _years(self.name, cells) if self.kind == "date" else None
        values = Covariate(self.name).encode(cells)[:, 0] if years is None else years
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            raise InputError(f"{self.name!r} must be a {self.kind}, but is {str(cells[bad[0]])!r} in document {bad[0]}")
        return values

    def _places(self, cells: np.ndarray) -> np.ndarray:
        """A cell is looked up as it is written, as 1.10 must be, and then by its value, as 2.0 must be."""
        place = {_level(level).removesuffix("."): i for i, level in enumerate(self.levels)}
        pairs = list(zip(map(str, cells.tolist()), typed(cells, self.name, kind="category"), strict=True))
        found = {}
        for written, value in set(pairs):
            keys = (_level(key).removesuffix(".") for key in (written, value, number(written)))
            found[written, value] = next((place[key] for key in keys if key in place), -1)
        return np.array([found[pair] for pair in pairs], np.int64)


def natural(text: str) -> str:
    """A key that sorts "week 2" before "week 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text.casefold())


def _order(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (np.inf, natural(str(value)))


def _shown(value: Any) -> str:
    return _level(value) if isinstance(value, float) else str(value)


def _years(name: str, cells: np.ndarray) -> np.ndarray | None:
    """If the cells are dates. Numbers are not: 2020.5 is no month."""
    if all(type(value) in (int, float, type(None)) for value in typed(cells, name, kind="category")):
        return None
    codes, distinct = pd.factorize(pd.Series(cells, dtype=object).fillna("").astype(str).str.strip())
    counts = np.bincount(codes) * np.array([bool(text) and not is_no_number(text) for text in distinct])
    dates = read_dates(name, pd.Series(distinct), counts) if counts.any() else None
    return None if dates is None else in_years(dates)[codes]
