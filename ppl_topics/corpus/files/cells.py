"""Columns by name, and cells as values."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from ppl_topics.corpus.checks import is_missing
from ppl_topics.errors import InputError

Table = dict[str, list[Any]]
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?|(\.[0-9]+))([eE][+-]?[0-9]{1,2})?")
_NO_NUMBER = re.compile(r"n/?a|nan|null|none|[-–—.]|#(n/a|div/0!|value!|ref!|num!|name\?)")
# 1,234.5 and 1.234,5: how each is written, and how it becomes plain.
_CONVENTIONS = [
    (
        re.compile(rf"[+-]?([0-9]+|[1-9][0-9]{{0,2}}([{group} '’][0-9]{{3}})+)([{point}][0-9]+)?"),
        str.maketrans(point, ".", f"{group} '’"),
    )
    for group, point in (",.", ".,")
]


def folded(name: str) -> str:
    """A column's name without what varies as people type it: case, spaces, underscores and hyphens."""
    return spelling(name.replace("_", " ").replace("-", " "))


def columns_like(name: str, columns: Collection[str]) -> list[str]:
    return [name] if name in columns else [column for column in columns if folded(column) == folded(name)]


def find_column(columns: Collection[str], name: str, role: str, source: object) -> str:
    found = columns_like(str(name), columns)
    if len(found) != 1:
        problem = "several columns like" if found else "no column"
        listed = ", ".join(repr(column[:60]) for column in columns)
        raise InputError(f"{source} has {problem} {name!r}; name the {role} column, one of {listed}")
    return found[0]


def spelling(cell: str) -> str:
    """What is left of a cell without its case, its extra spaces and the choice among equivalent characters."""
    return " ".join(unicodedata.normalize("NFKC", cell).replace("\u2212", "-").casefold().split())


def number(cell: str) -> int | float | None:
    """The number that a cell plainly is; "007" is none."""
    match = _NUMBER.fullmatch(cell)
    return None if match is None else float(cell) if match.lastindex else int(cell)


def typed(cells: Iterable[Any], column: str) -> list[Any]:
    """A column's values: numbers if every cell is one or is a mark such as N/A, and None for an empty cell.

    Otherwise they are categories, and those that differ only in `spelling` take the commonest form.
    """
    cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
    values = [cell.strip() or None if isinstance(cell, str) else None if is_missing(cell) else cell for cell in cells]
    spellings = {text: spelling(text) for text, _ in Counter(v for v in values if isinstance(v, str)).most_common()}
    figures = {key for key in spellings.values() if not _NO_NUMBER.fullmatch(key)}
    meanings: dict[str, Any] | None = _numbers(figures, column)
    if meanings is None or not (meanings or any(type(value) in (int, float) for value in values)):
        meanings = {key: text for text, key in reversed(spellings.items())}
    return [meanings.get(spellings[value]) if isinstance(value, str) else value for value in values]


def _numbers(texts: set[str], column: str) -> dict[str, Any] | None:
    """Each text's number, if one way of writing numbers fits them all."""
    plain = {text: number(text) for text in texts}
    if None not in plain.values():
        return plain
    readings = [
        {text: number(text.translate(table)) if form.fullmatch(text) else None for text in texts}
        for form, table in _CONVENTIONS
    ]
    whole = [reading for reading in readings if None not in reading.values()]
    if whole and whole[0] != whole[-1]:
        text = min(text for text in texts if whole[0][text] != whole[1][text])
        raise InputError(
            f"in the column {column!r}, {text!r} could be {whole[0][text]} or {whole[1][text]}; "
            "write its numbers with a decimal point and no separator of thousands"
        )
    odd = min(([text for text, value in each.items() if value is None] for each in (plain, *readings)), key=len)
    if odd and len(texts) > 20 * len(odd) and not any(map(str.isdecimal, odd)):  # no set of classes looks like this
        raise InputError(f"the column {column!r} holds numbers, but also {min(odd)!r}; correct or empty that cell")
    return whole[0] if whole else None


def joined(tables: Iterable[Table]) -> Table:
    """Parts of a table as one. Where a part lacks a column, its cells are None."""
    whole: Table = {}
    size = 0
    for table in tables:
        for name, cells in table.items():
            whole.setdefault(name, [None] * size if name not in whole else []).extend(cells)
        size += max(map(len, table.values()), default=0)
        for cells in whole.values():
            cells.extend([None] * (size - len(cells)))
    return whole
