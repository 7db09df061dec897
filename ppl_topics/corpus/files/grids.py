"""Tables as people lay them out: a header somewhere near the top, blank rows, and totals or notes at the foot."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from ppl_topics.corpus.files.cells import Table, folded
from ppl_topics.errors import InputError

Row = list[str]
HEAD = 100  # rows among which the header is looked for
PART_ROWS, PART_CHARACTERS = 20_000, 2**21  # a table is read in parts of at most about this size
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt|average|mean|итого)\W*", re.IGNORECASE)
_UNIT = re.compile(r"\(.{0,20}\)|\[.{0,20}\]|[-=:]+")


class Header(NamedTuple):
    """The greater is the likelier, among the ways to read a file."""

    named: bool  # it has the text column's name
    width: int
    row: int


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def find_header(head: Sequence[Row], names: Iterable[str]) -> Header:
    """The row that names the text column, if only titles stand above it; or else the first that is no title."""
    widths = [filled(row) for row in head]
    for name in map(folded, names):
        for i, (row, width) in enumerate(zip(head, widths, strict=True)):
            above = max(widths[:i], default=0)
            apart = i > 0 and not widths[i - 1]
            if width > 1:
                titled = 2 * above <= width or (apart and i < 20)
            else:
                titled = max(widths) == 1 and (i == 1 or (apart and i < 6))
            if (titled or not above) and any(len(cell) < 1000 and folded(cell) == name for cell in row):
                return Header(True, width, i)
    usual = Counter(filter(None, widths)).most_common(1)
    wide = (Header(False, width, i) for i, width in enumerate(widths) if width and 2 * width > usual[0][0])
    return next(wide, Header(False, 0, 0))


def parts(rows: Iterable[Row], names: Sequence[str], source: object) -> Iterator[Table]:
    """The rows below the header, by column. `names` are what the text column may be called."""
    rows = iter(rows)
    head = list(islice(rows, HEAD))
    found = find_header(head, names)
    if not found.width:
        raise InputError(f"{source} holds no documents")
    header, body = [cell.strip() for cell in head[found.row]], head[found.row + 1 :]
    if found.width > 1:
        if len(body) > 1 and any(cell.startswith('{"ImportId"') for cell in body[1]):  # Qualtrics' two further headers
            body = body[2:]
        elif body and all(_UNIT.fullmatch(cell.strip()) for cell in body[0] if cell.strip()):
            body = body[1:]
    keys = [folded(name) for name in header]
    text = next((keys.index(folded(name)) for name in names if folded(name) in keys), None)
    kept = _records(chain(body, rows), head[found.row], text) if found.width > 1 else answers(chain(body, rows))
    columns = _distinct(header)
    for part in batched(kept):
        cells = zip_longest(columns, zip_longest(*part, fillvalue=""))
        yield {
            name or f"column {i + 1}": list(column or [""] * len(part))
            for i, (name, column) in enumerate(cells)
            if name or any(column or ())
        }


def batched(rows: Iterable[Row]) -> Iterator[list[Row]]:
    part, size = [], 0
    for row in rows:
        part.append(row)
        size += sum(map(len, row))
        if len(part) == PART_ROWS or size > PART_CHARACTERS:
            yield part
            part, size = [], 0
    if part:
        yield part


def _distinct(header: Row) -> Row:
    """Names that are repeated are all numbered, so that asking for one by its plain name picks none by chance."""
    times, seen, names = Counter(header), Counter[str](), []
    for name in header:
        unique = name
        while name and (times[unique] > (unique == name)):
            seen[name] += 1
            unique = f"{name} ({seen[name]})"
        names.append(unique)
    return names


def answers(rows: Iterable[Row]) -> Iterator[Row]:
    """With one column, a blank line is a document with no text, unless nothing follows it."""
    blank = 0
    for row in rows:
        if row:
            yield from ([""] for _ in range(blank))
            yield row
        blank = 0 if row else blank + 1


def _records(rows: Iterable[Row], header: Row, text: int | None) -> Iterator[Row]:
    """Without blank rows and repeats of the header, and without the totals and notes that end the table."""
    foot: list[Row] = []
    apart = False
    for row in rows:
        first = next((cell for cell in row if cell.strip()), None)
        if first is None:
            apart = True
        elif row != header:
            wordless = text is not None and not (text < len(row) and row[text].strip())
            total = len(first) < 20 and _TOTAL.fullmatch(first.strip()) and (wordless or _only_figures(row, first))
            note = wordless and (apart or foot) and filled(row) == 1 and " " in first.strip()
            if total or note:
                foot.append(row)
            else:
                yield from foot
                yield row
                foot, apart = [], False


def _only_figures(row: Row, first: str) -> bool:
    return not any(character.isalpha() for cell in row if cell is not first for character in cell)
