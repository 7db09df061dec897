"""Which row of a table names its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

from ppl_topics.corpus.files.cells import folded
from ppl_topics.corpus.files.request import Request

Row = list[str]
HEAD = 100  # rows among which the header is looked for
_REMARK = re.compile(r"# |sep=.$")


class Header(NamedTuple):
    row: int
    cells: Row  # none, if there is no table
    named: bool  # it has the text column's name
    alone: bool  # the table has one column
    rival: int | None = None  # another row that has the text column's name


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def extent(row: Row) -> int:
    """How far its filled cells reach."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


def find_header(head: Sequence[Row], request: Request) -> Header:
    """The row that names the text column, if only titles stand above it; or else the first row that is no title."""
    used = [i for i, row in enumerate(head) if filled(row)]
    if not used:
        return Header(0, [], False, True)
    wide = [i for i in used if filled(head[i]) > 1]
    naming: list[int] = []
    for name in map(folded, request.names):
        naming = [i for i in used if any(len(cell) < 1000 and folded(cell) == name for cell in head[i])]
        first, possible = _in_table(head, used, wide, naming) if wide else _in_column(head, used, naming, request)
        if possible:
            return Header(possible[0], head[possible[0]], True, not wide, next(iter(possible[1:]), None))
    return Header(first, head[first], False, not wide, next(iter(naming), None) if wide else None)


def _in_table(head: Sequence[Row], used: list[int], wide: list[int], naming: list[int]) -> tuple[int, list[int]]:
    """A title is narrower than the table. The first row that is no title is the last that can be the header."""
    width = max(Counter(extent(head[i]) for i in wide).items(), key=lambda pair: pair[::-1])[0]
    first = next((i for i in used if extent(head[i]) >= width and 2 * filled(head[i]) >= width), wide[0])
    possible = [i for i in naming if i <= first]
    # A lone cell above a table is its title, even if it repeats a column's name.
    return first, [i for i in possible if i in wide or i == first] or (possible if 2 * len(wide) < len(used) else [])


def _in_column(head: Sequence[Row], used: list[int], naming: list[int], request: Request) -> tuple[int, list[int]]:
    """In one column a title looks like a document, so a blank row, or the user, must set the header apart."""
    first, *rest = list(dropwhile(lambda i: _REMARK.match("".join(head[i])), used)) or used
    if rest and rest[0] > first + 1 and rest[0] in naming:
        return first, rest[:1]
    return first, [i for i in naming if i <= first or (request.chosen and i in rest[:3])][:1]
