"""Ways to turn a document's columns into numbers. Each learns from the training documents, and is then plain data."""

import ast
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ppl_topics.corpus.checks import is_missing
from ppl_topics.corpus.covariates import _level
from ppl_topics.corpus.formula import Column, Formula, Table
from ppl_topics.errors import InputError, InputWarning

MAX_GROUPS = 50  # each has a copy of all the topics


class Coding(ABC):
    @property
    def width(self) -> int | None:
        """How many numbers a document gets. None if that depends on the documents, so that it must come last."""
        return 1

    @abstractmethod
    def encode(self, table: Table) -> np.ndarray:
        """(D, width)."""

    def state(self) -> dict[str, Any]:
        return {name: value.state() if hasattr(value, "state") else value for name, value in vars(self).items()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        parts: dict[str, Any] = {"column": Column, "formula": Formula}
        return cls(**{n: parts[n].from_state(value) if n in parts else value for n, value in state.items()})


@dataclass(frozen=True)
class Terms(Coding):
    """A formula's terms without the intercept, and then for each random intercept the document's row among all the
    groups, or `num_groups` in a new one.

    Terms are centred, and divided by twice their standard deviation (Gelman 2008), so that one prior suits any units.
    A rare category would get too wide a prior from that, so the divisor is at least a quarter of the range."""

    formula: Formula
    centres: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, table: Table, text: str) -> Self:
        formula = Formula.of(text, table)
        if formula.names[0] != "Intercept":
            raise InputError(f"every topic has a baseline, so keep the intercept in {text!r}: leave out the 0 or -1")
        terms = formula.encode(table)[:, 1:]
        return cls(formula, terms.mean(0), np.maximum(2 * terms.std(0), np.ptp(terms, axis=0) / 4))

    @property
    def group_sizes(self) -> list[int]:
        return [len(group.levels) for group in self.formula.groups]

    @property
    def width(self) -> int:
        return len(self.centres) + len(self.formula.groups)

    def terms(self, data: Any) -> np.ndarray:
        return (self.formula.encode(data)[:, 1:] - self.centres) / self.scales

    def encode(self, table: Table) -> np.ndarray:
        places, starts = self.formula.group_index(table), np.cumsum([0, *self.group_sizes])
        return np.hstack([self.terms(table), np.where(places < 0, starts[-1], places + starts[:-1])])


@dataclass(frozen=True)
class Groups(Coding):
    """A category's place among the `labels`."""

    column: Column

    @classmethod
    def of(cls, table: Table, name: str) -> Self:
        column = Column.of(name, table, category=True)
        if not 2 <= len(column.levels) <= MAX_GROUPS:
            raise InputError(
                f"words can differ among 2 to {MAX_GROUPS} groups, and {column.name!r} has {len(column.levels):,}"
            )
        return cls(column)

    @property
    def labels(self) -> list[str]:
        return list(self.column.levels)

    def encode(self, table: Table) -> np.ndarray:
        return self.column.read(table)[:, None]


@dataclass(frozen=True)
class Periods(Coding):
    """The place of a time's period, or of the nearest. Periods hold about equally many documents, so none is empty."""

    column: Column
    firsts: np.ndarray
    lasts: np.ndarray

    @classmethod
    def of(cls, table: Table, name: str, most: int) -> Self:
        column = Column.of(name, table)
        if column.kind == "category":
            raise InputError(f"time must be numbers or dates, but {column.name!r} holds {column.levels[:3]}")
        times, counts = np.unique(column.read(table), return_counts=True)
        if len(times) < 2:
            raise InputError(f"{column.name!r} has one value only, so nothing can change with it")
        places = (counts.cumsum() - counts / 2) * most // counts.sum() if len(times) > most else np.arange(len(times))
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        return cls(column, times[starts], times[np.append(starts[1:], len(times)) - 1])

    @property
    def centres(self) -> np.ndarray:
        return (self.firsts + self.lasts) / 2

    @property
    def labels(self) -> list[str]:
        return [
            " to ".join(dict.fromkeys(map(self._shown, ends))) for ends in zip(self.firsts, self.lasts, strict=True)
        ]

    def encode(self, table: Table) -> np.ndarray:
        times, first, last = self.column.read(table), self.firsts[0], self.lasts[-1]
        if outside := np.count_nonzero((times < first) | (times > last)):
            span, where = f"{self._shown(first)} to {self._shown(last)}", f"{outside:,} of {len(times):,} values"
            message = f"a value of {self.column.name!r} outside {span} counts as its nearer end ({where})"
            warnings.warn(message, InputWarning, stacklevel=2)
        return np.searchsorted((self.lasts[:-1] + self.firsts[1:]) / 2, times)[:, None]

    def _shown(self, time: float) -> str:
        if self.column.kind != "date":
            return f"{time:.12g}"
        start, end = (np.datetime64(int(time) - 1970 + more, "Y").astype("M8[D]") for more in (0, 1))
        return str(start + np.timedelta64(int(time % 1 * (end - start).astype(int) + 1e-6), "D"))


@dataclass(frozen=True)
class Members(Coding):
    """Several names to a document: M places among the `labels`, and then their M shares. M is the most that any of
    the documents has. A new name, or none at all, has the place after the last."""

    name: str
    separator: str
    labels: list[str]

    @classmethod
    def of(cls, table: Table, name: str, separator: str | None) -> Self:
        coding = cls(table.find(name), separator or ";", [])
        lists = coding._lists(table)
        shown = {_level(each): each for names in lists for each in names}
        joined = next((each for each in shown.values() if re.search(r"[,|&]| and ", each)), None)
        if joined and separator is None and max(map(len, lists)) == 1:
            raise InputError(
                f"in {coding.name!r}, {joined!r} could be one name or several; say what stands between names, as in "
                "separator=',', or give separator=';' if each cell holds one"
            )
        if len(shown) < 2:
            raise InputError(f"{coding.name!r} must hold at least two different names")
        return replace(coding, labels=sorted(shown.values(), key=str.casefold))

    @property
    def width(self) -> None:
        return None

    def encode(self, table: Table) -> np.ndarray:
        known, new = {_level(label): place for place, label in enumerate(self.labels)}, len(self.labels)
        keys = [dict.fromkeys(map(_level, names)) for names in self._lists(table)]
        rows = [[known.get(key, new) for key in names] or [new] for names in keys]
        if count := sum(new in row for row in rows):
            message = f"{count:,} of {len(rows):,} documents have no {self.name!r}, or some that training did not have"
            warnings.warn(f"{message}; each counts as a typical one", InputWarning, stacklevel=2)
        coded = np.zeros((len(rows), 2, max(map(len, rows))))
        for (places, shares), row in zip(coded, rows, strict=True):
            places[: len(row)], shares[: len(row)] = row, 1 / len(row)
        return coded.reshape(len(rows), -1)

    def _lists(self, table: Table) -> list[list[str]]:
        return list(map(self._names, table.cells(self.name)))

    def _names(self, cell: Any) -> list[str]:
        if isinstance(cell, str) and cell.lstrip().startswith("["):  # a list, as pandas writes it to a CSV file
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                cell = ast.literal_eval(cell.strip())
        names = cell.split(self.separator) if isinstance(cell, str) else np.ravel(np.array(cell, object))
        shown = (each if isinstance(each, str) else _level(each) for each in names if not is_missing(each))
        return [name for each in shown if (name := " ".join(each.split()))]
