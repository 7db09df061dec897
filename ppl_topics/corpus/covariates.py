"""Columns as covariates, coded so that new documents can be coded alike."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from ppl_topics.corpus.checks import is_missing
from ppl_topics.corpus.files.cells import columns_like, spelling
from ppl_topics.corpus.files.values import number, typed
from ppl_topics.errors import InputError, InputWarning, one_of

MAX_LEVELS = 1000
# A number among signs or with a unit: (12), 12 kg, USD 12. Ordinals and codes such as 007 are categories.
_MEASURE = re.compile(r"(?!\d+(st|nd|rd|th)?$)(usd|eur|gbp|chf|[a-z]{1,2}\$)?\W*\d[\d.,' ]*\W*[a-z]{0,3}")


@dataclass(frozen=True)
class Covariate:
    """A column of numbers as it is, or one of categories as an indicator for each of its `levels`."""

    column: str
    levels: tuple[str, ...] | None = None

    @classmethod
    def of(cls, column: str, cells: Iterable[Any], kind: str | None = None, semicolons: bool = False) -> Self:
        values = [value for value in typed(cells, column, semicolons, kind) if value is not None]
        if kind is None:
            texts = [str(value) for value in values if not isinstance(value, int | float) or isinstance(value, bool)]
            odd = [text for text in texts if number(text) is None]
            words = [text for text in odd if not _MEASURE.fullmatch(spelling(text))]
            if texts and len(words) < len(values) / 2:
                raise InputError(
                    f"the covariate {column!r} is mostly numbers, but holds {(words or odd or texts)[0]!r}; correct "
                    f"that, or give its kind, as in covariates={{{column!r}: 'category'}}"
                )
            kind = "category" if texts else "number"
        if one_of(f"the kind of the covariate {column!r}", kind, ("number", "category")) == "number":
            return cls(column)
        levels = tuple(sorted({_level(value) for value in values}))
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"the covariate {column!r} has {len(levels):,} categories, and the limit is {MAX_LEVELS:,}; group them"
            )
        return cls(column, levels)

    @property
    def names(self) -> list[str]:
        return [self.column] if self.levels is None else [f"{self.column}={level}" for level in self.levels]

    def encode(self, cells: Iterable[Any]) -> np.ndarray:
        """(D, len(names)). A category that is missing or new has no indicator set."""
        if self.levels is not None:
            return (self._codes(list(cells), self.levels)[:, None] == np.arange(len(self.levels))).astype(np.float64)
        values = typed(cells, self.column, kind="number")
        for row, value in enumerate(values):
            if not isinstance(value, int | float) and (value is None or number(str(value)) is None):
                found = "is empty" if value is None else f"is {value!r}"
                raise InputError(f"the covariate {self.column!r} must be a number, but that of document {row} {found}")
        return np.array(values, np.float64).reshape(-1, 1)

    def _codes(self, cells: list[Any], levels: tuple[str, ...]) -> np.ndarray:
        """A cell is looked up as it is written, as 1.10 must be, and then by its value, as 2.0 and 2,5 must be."""
        place, values = {level: i for i, level in enumerate(levels)}, typed(cells, self.column, kind="category")

        @cache
        def code(written: str, value: str) -> int:
            figure, bare = _level(number(written.replace(",", "."))), written.removesuffix(".")
            return next((place[key] for key in (written, value, figure, bare, f"{bare}.") if key in place), -1)

        pairs = zip(cells, values, strict=True)
        codes = np.array([code(_level(cell), _level(value)) for cell, value in pairs], np.intp)
        unseen = Counter(str(values[row]) for row in np.flatnonzero(codes < 0) if values[row] is not None)
        if unseen:
            listed = ", ".join(f"{name!r} ({times:,})" for name, times in unseen.most_common(10))
            warnings.warn(
                f"{unseen.total():,} of {len(cells):,} documents have a {self.column!r} that training did not have, "
                f"and count as having none: {listed}{' and more' if len(unseen) > 10 else ''}",
                InputWarning,
                stacklevel=2,
            )
        return codes


def encode(covariates: Sequence[Covariate], columns: Mapping[str, Any]) -> np.ndarray | None:
    """(D, C), or None if a column is not there."""
    found = [columns_like(covariate.column, columns) for covariate in covariates]
    if not found or any(len(names) != 1 for names in found):
        return None
    return np.hstack([covariate.encode(columns[name]) for covariate, (name,) in zip(covariates, found, strict=True)])


def _level(value: Any) -> str:
    """One spelling for 3, 3.0 and "3", and for True and "TRUE", since each kind of file has its own."""
    if is_missing(value):
        return ""
    return spelling(str(int(value) if isinstance(value, float) and value.is_integer() else value))
