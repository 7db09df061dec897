"""CSV and its relatives."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from ppl_topics.corpus.checks import MAX_CHARACTERS
from ppl_topics.corpus.files.grids import ShortRow
from ppl_topics.corpus.files.headers import HEAD, Header, Row, extent, filled, find_header
from ppl_topics.corpus.files.request import Request, quoted
from ppl_topics.corpus.files.streams import lines, opened
from ppl_topics.errors import InputError

_SEPARATORS = ",;\t|"
_NONE = "\x1f"  # as the separator of one column, in which commas and the like are text
_ID = re.compile(r"[A-Za-z_#-]{0,8}[0-9]+")


class Layout(NamedTuple):
    separator: str
    header: Header
    regular: bool  # the separator cuts most lines into the same number of cells


def _reader(source: Iterable[str], **dialect: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))  # the module has no limit for one reader
    return csv.reader(source, **dialect)


def first_lines(request: Request) -> list[str]:
    with opened(request.path, request.encoding) as file:
        return list(islice(lines(file, request.path), 2 * HEAD))


def layout_of(start: list[str], request: Request, usual: str) -> Layout:
    """The separator that gives the best header. `usual` is the one that the file's name suggests."""
    found = []
    for separator in dict.fromkeys(usual + _SEPARATORS + _NONE):
        head: list[Row] = []
        with suppress(csv.Error):
            head = list(islice(_reader(start, delimiter=separator), HEAD))
        header, used = find_header(head, request), [row for row in head if filled(row)]
        sizes = Counter(len(row) for row in used if filled(row) > 1)
        regular = len(used) > 1 and 3 * max(sizes.values(), default=0) > 2 * len(used)
        below = [len(row) == len(header.cells) > 1 for row in head[header.row + 1 :] if filled(row)]
        apart = header.row > 0 and not filled(head[header.row - 1])
        borne_out = header.named and 3 * sum(below) > 2 * len(below) and (apart or len(below) > 1)
        splits = len(header.cells) > 1 and (len(used[0]) > 1 or regular or (header.named and any(below)))
        if splits or separator == _NONE:
            # A document such as "fine; text" names the column too, but below the true header and above no table.
            rank = header.named, borne_out, -header.row * header.named, regular, filled(header.cells)
            found.append((rank, Layout(separator, header, regular)))
    return max(found, key=lambda pair: pair[0])[1]


def table_rows(request: Request, layout: Layout, usual: str) -> Iterator[Row]:
    cells = layout.header.cells
    padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    dialect: dict[str, Any] = {"delimiter": layout.separator, "skipinitialspace": padded}
    request.semicolons = layout.separator == ";"
    if "\t" in (layout.separator, usual if layout.separator == _NONE else ""):
        # Tabs are often written with no quoting at all, and only the whole file tells.
        unquoted = dialect | {"quoting": csv.QUOTE_NONE}
        if not _parses(request, layout, dialect) and _parses(request, layout, unquoted, whole=True):
            request.notes.add("Double quotes were read as part of the text, since they do not enclose whole cells")
            dialect = unquoted
    return _rows(request, layout.header.row, dialect)


def _parses(request: Request, layout: Layout, dialect: dict[str, Any], whole: bool = False) -> bool:
    rows = _rows(request, layout.header.row, dialect)
    try:
        return not deque((row for row in rows if whole and isinstance(row, ShortRow)), maxlen=1)
    except InputError:
        return False


def _rows(request: Request, header: int, dialect: dict[str, Any]) -> Iterator[Row]:
    """Strictly, since a stray quote swallows rows, and a row of another width than row `header` has shifted."""
    fault, separator = f"{request.path} is not a well-formed table:", dialect["delimiter"]
    with opened(request.path, request.encoding) as file:
        reader, line, least, most = _reader(lines(file, request.path), strict=True, **dialect), 1, 0, MAX_CHARACTERS
        try:
            for number, row in enumerate(reader):
                if number == header:
                    least, most = extent(row), len(row)
                elif not least <= len(row) <= most and filled(row if len(row) < least else row[most:]):
                    problem = (
                        f"{fault} line {line}, {quoted(row)}, has {len(row)} cells, and the header {most}; text that "
                        f"holds {separator!r} or a line break must be in double quotes, and empty cells must be there"
                    )
                    if len(row) > most:
                        raise InputError(problem)
                    row = ShortRow(row)
                    row.problem = problem
                if reader.line_num > line and least > 1 and _swallows_rows(row, separator):
                    raise InputError(
                        f"{fault} a quote on line {line} is closed only on line {reader.line_num}, and the lines "
                        "between look like rows; double the quotes that belong to the text, or save it as .xlsx"
                    )
                yield row
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{fault} the row that begins on line {line} has a quote that is not closed, or one inside a cell "
                "that is not doubled"
            ) from error


def _swallows_rows(row: Row, separator: str) -> bool:
    """Whether each line of a row is a whole row too. Prose has commas, so those count only if ids begin the lines."""
    if '"' in (whole := separator.join(row)):  # the program that wrote it doubles quotes, so it has left none stray
        return False
    pieces = [piece.split(separator) for piece in whole.split("\n")]
    if any(len(cells) != len(row) or not cells[0] or filled(cells) < 2 for cells in pieces):
        return False
    ids = [bool(_ID.fullmatch(cells[0])) for cells in pieces]
    return all(ids) or (separator == "\t" and not ids[0])
