"""Reading any file or frame into texts and named columns. It comes in parts, so that any size can be streamed."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ppl_topics.corpus import checks
from ppl_topics.corpus.files import delimited, folders, grids, kinds, objects, parquet, plain, records, workbooks
from ppl_topics.corpus.files.cells import Table
from ppl_topics.corpus.files.request import Part, Request
from ppl_topics.corpus.files.streams import encoding_of, kind_of, whole_text
from ppl_topics.errors import InputError

#: For a text file whose content does not tell.
FORMATS = {"lines": plain.each_line, "mallet": plain.mallet}


class Documents(NamedTuple):
    texts: list[str]
    columns: Table  # the others
    rows: Sequence[int] | None  # their numbers in the file


class Source:
    """Documents, to be gone through once. After that its `column` and its request's notes are known."""

    def __init__(self, request: Request, parts: Iterable[Part], name: object = None) -> None:
        self.request, self._parts, self.name = request, parts, name or request.path
        self.column: str | None = None

    @classmethod
    def of_file(cls, request: Request, sheet: str | None = None, form: str | None = None) -> "Source":
        if not request.path.exists():
            raise InputError(f"{request.path} does not exist")
        if request.path.is_dir():
            return cls(request, folders.parts(request, lambda own: _file(own, sheet, form)))
        return cls(request, _file(request, sheet, form))

    def __iter__(self) -> Iterator[Documents]:
        done = 0
        for table, rows in self._parts:
            if self.column is None:
                self.column = self.request.text_column(table, self.name)
            size = max(map(len, table.values()))
            cells = table.pop(self.column, [None] * size)
            if set(map(type, cells)) != {str} or max(map(len, cells)) > checks.MAX_CHARACTERS:
                if absent := [f"row {row}" for row, cell in zip(rows or (), cells, strict=False) if cell is None]:
                    self.request.notes.add(f"Left empty, having no {self.column!r}", *absent)
                cells = list(checks.checked_texts(map(self._text, cells), done))
            yield Documents(cells, table, rows)
            done += size
        if self.column is None:
            raise InputError(f"{self.name} holds no documents")

    def _text(self, cell: Any) -> Any:
        if type(cell) in (int, float, bool) and cell == cell:  # an answer such as 42 is a number in JSON and in frames
            return str(cell)
        if isinstance(cell, list | tuple | np.ndarray) and all(isinstance(item, str) for item in cell):
            self.request.notes.add(f"The lists in {self.column!r} were joined by spaces, and read as text")
            return " ".join(cell)
        if isinstance(cell, bytes):
            try:
                return cell.decode(self.request.encoding or "utf-8")
            except (UnicodeError, LookupError) as error:
                raise InputError(f"{self.name} has bytes in {self.column!r}; give their encoding ({error})") from error
        if isinstance(cell, dict | list):
            raise InputError(
                f"{self.name} has nested values in {self.column!r}, such as {str(cell)[:80]}, and no text; "
                "give the text a column of its own, as pandas.json_normalize does"
            )
        return cell


def _file(request: Request, sheet: str | None, form: str | None) -> Iterator[Part]:
    path, kind = request.path, kind_of(request.path)
    if sheet is not None and kind not in kinds.WORKBOOKS:
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}")
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device, which can be read only once; save it as a file first")
    if kind in kinds.WORKBOOKS and not form:
        return grids.parts(workbooks.sheet_rows(request, sheet), request)
    if kind in kinds.PARQUET and not form:
        return parquet.parts(request)
    if not (form or kind in kinds.TABLES or kinds.is_plain(path)):
        raise InputError(
            f"{path} is no kind of file that can be read: save it as .csv, .tsv, .xlsx, .parquet, .jsonl, .ris or .txt"
        )
    request.encoding = request.find_encoding(path)
    if form:
        return FORMATS[form](request)
    if kind in kinds.SEPARATORS:
        return grids.parts(_delimited(request), request)
    return (objects if kind in kinds.JSON else records if kind in kinds.RECORDS else plain).parts(request)


def _delimited(request: Request) -> Iterator[list[str]]:
    usual = kinds.SEPARATORS.get(kind_of(request.path), "\t")
    return delimited.table_rows(request, delimited.layout_of(delimited.first_lines(request), request, usual), usual)


def frame_table(frame: Any) -> Table:
    """A pandas frame's columns."""
    if not (hasattr(frame, "iloc") and hasattr(frame, "columns")):
        raise InputError(f"expected a pandas DataFrame, not a {type(frame).__name__}")
    table = {str(name): frame.iloc[:, i].tolist() for i, name in enumerate(frame.columns)}
    if len(table) < len(frame.columns):
        raise InputError(f"the frame has two columns of one name: {', '.join(map(repr, frame.columns))}")
    return table


def frame_index(frame: Any) -> Table:
    """Its index, unless that only numbers the rows."""
    if frame.index.names == [None] and frame.index.tolist() == list(range(len(frame))):
        return {}
    names = ["index" if name is None else str(name) for name in frame.index.names]
    return {name: frame.index.get_level_values(level).tolist() for level, name in enumerate(names)}


def read_rows(path: Path) -> list[list[str]]:
    """The cells of a file of edges or the like, with no row taken as a header."""
    cells = [row for row in _delimited(Request(path, ("parent",), encoding=encoding_of(path))) if row]
    width = max(map(len, cells), default=0)
    return [row + [""] * (width - len(row)) for row in cells]


def read_words(path: Path) -> list[str]:
    return whole_text(path, None).split()
