"""CSV and its relatives."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ppl_topics.corpus.checks import MAX_CHARACTERS
from ppl_topics.corpus.files import grids
from ppl_topics.corpus.files.streams import encoding_of, lines, opened
from ppl_topics.errors import InputError

_SEPARATORS = ",;\t|"


def _reader(source: Iterable[str], **dialect: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))  # the module has no limit for one reader
    return csv.reader(source, **dialect)


def rows(path: Path, encoding: str | None, header: int | None = None, **dialect: Any) -> Iterator[grids.Row]:
    """Strictly, since a stray quote would swallow rows, and a row wider than row `header` has shifted."""
    with opened(path, encoding) as file:
        reader, line, width = _reader(lines(file, path), strict=True, **dialect), 1, None
        try:
            for number, row in enumerate(reader):
                if number == header:
                    width = len(row)
                elif width is not None and len(row) > width and grids.filled(row[width:]):
                    raise InputError(
                        f"{path} is not a well-formed table: line {line} has {len(row)} cells, and the header "
                        f"{width}; text that holds {reader.dialect.delimiter!r} must be in double quotes"
                    )
                yield row
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{path} is not a well-formed table: the row that begins on line {line} has a quote that is not "
                f"closed, or one inside a cell that is not doubled ({error})"
            ) from error


def table_rows(path: Path, encoding: str | None, names: Sequence[str], usual: str) -> Iterator[grids.Row]:
    """The rows under the separator that gives the best header. `usual` is the one that the file's name suggests."""
    encoding = encoding or encoding_of(path)
    with opened(path, encoding) as file:
        start = list(islice(lines(file, path), 2 * grids.HEAD))
    found: list[tuple[tuple[bool, int], dict[str, Any]]] = []
    for separator in dict.fromkeys(usual + _SEPARATORS):
        head = _head(start, separator)
        header = grids.find_header(head, names)
        cells = head[header.row] if head else []
        padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
        dialect: dict[str, Any] = {"header": header.row, "delimiter": separator, "skipinitialspace": padded}
        found.append((header[:2], dialect))
        if separator == "\t" and (header.width > 1 or usual == "\t"):  # tabs are often written with no quoting
            found.append((header[:2], dialect | {"quoting": csv.QUOTE_NONE}))
    best = max(score for score, _ in found)
    dialects = [dialect for score, dialect in found if score == best]
    if len(dialects) > 1:  # one column, or tabs: only the whole file tells
        for dialect in dialects:
            with suppress(InputError):
                deque(rows(path, encoding, **dialect), maxlen=0)
                return rows(path, encoding, **dialect)
    return rows(path, encoding, **dialects[0])


def _head(start: list[str], separator: str) -> list[grids.Row]:
    try:
        return list(islice(_reader(start, delimiter=separator), grids.HEAD))
    except csv.Error:
        return []
