"""Columns as covariates, coded so that new documents can be coded alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ppl_topics.corpus.files.cells import columns_like, number, spelling, typed
from ppl_topics.errors import InputError, one_of

MAX_LEVELS = 1000


@dataclass(frozen=True)
class Covariate:
    """A column of numbers as it is, or one of categories as an indicator for each of its `levels`."""

    column: str
    levels: tuple[str, ...] | None = None

    @classmethod
    def of(cls, column: str, cells: Iterable[Any], kind: str | None = None) -> Self:
        values = [value for value in typed(cells, column) if value is not None]
        if kind is None:
            texts = [value for value in values if not isinstance(value, int | float) or isinstance(value, bool)]
            odd = [text for text in texts if number(str(text)) is None]
            if texts and len(odd) < len(values) / 2:
                raise InputError(
                    f"the covariate {column!r} is mostly numbers, but holds {(odd or texts)[0]!r}; correct that, or "
                    f"give its kind, as in covariates={{{column!r}: 'category'}}"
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
        values = typed(cells, self.column)
        if self.levels is not None:
            place = {level: i for i, level in enumerate(self.levels)}
            codes = np.array([-1 if value is None else place.get(_level(value), -1) for value in values], np.intp)
            return (codes[:, None] == np.arange(len(place))).astype(np.float64)
        for row, value in enumerate(values):
            if not isinstance(value, int | float) and (value is None or number(str(value)) is None):
                found = "is empty" if value is None else f"is {value!r}"
                raise InputError(f"the covariate {self.column!r} must be a number, but that of document {row} {found}")
        return np.array(values, np.float64).reshape(-1, 1)


def encode(covariates: Sequence[Covariate], columns: Mapping[str, Any]) -> np.ndarray | None:
    """(D, C), or None if a column is not there."""
    found = [columns_like(covariate.column, columns) for covariate in covariates]
    if not found or any(len(names) != 1 for names in found):
        return None
    return np.hstack([covariate.encode(columns[name]) for covariate, (name,) in zip(covariates, found, strict=True)])


def _level(value: Any) -> str:
    """One spelling for 3, 3.0 and "3", and for True and "TRUE", since each kind of file has its own."""
    return spelling(str(int(value) if isinstance(value, float) and value.is_integer() else value))
