"""Columns by name."""

import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

from ppl_topics.errors import InputError

Table = dict[str, list[Any]]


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


def joined(parts: Iterable[tuple[Table, int]]) -> Table:
    """Parts of a table, each with its number of rows, as one. Where a part lacks a column, its cells are None."""
    whole: Table = {}
    size = 0
    for table, rows in parts:
        for name, cells in table.items():
            whole.setdefault(name, [None] * size if name not in whole else []).extend(cells)
        size += rows
        for cells in whole.values():
            cells.extend([None] * (size - len(cells)))
    return whole
