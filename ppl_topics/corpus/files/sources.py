"""Reading files into named columns, one row per document. Tables come in parts, so that any size can be streamed."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppl_topics.corpus.files import delimited, grids, workbooks
from ppl_topics.corpus.files.cells import Table, columns_like, find_column, folded
from ppl_topics.corpus.files.streams import check_expansion, kind_of, lines, opened, whole_text
from ppl_topics.errors import InputError

__all__ = ["Source", "frame_index", "frame_table", "opened", "read_rows", "read_words", "text_column", "texts_of"]

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_PLAIN = (".txt", ".text", ".md", "")
_WORKBOOKS = (".xlsx", ".xlsm")


@dataclass(frozen=True)
class Source:
    """A file or folder of documents, which can be read many times."""

    path: Path
    names: Sequence[str] = ("text",)  # what the text column may be called, likeliest first
    encoding: str | None = None
    sheet: str | None = None

    def __iter__(self) -> Iterator[Table]:
        table = None
        for table in self._parts():
            yield table
        if not table:
            raise InputError(f"{self.path} holds no documents")

    def _parts(self) -> Iterator[Table]:
        path, kind = self.path, kind_of(self.path)
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if self.sheet is not None and kind not in _WORKBOOKS:
            raise InputError(f"{path} is not a workbook, so it has no sheet {self.sheet!r}")
        if path.is_dir():
            return _folder(path, self.encoding)
        if not path.is_file():
            raise InputError(f"{path} is a pipe or a device, which can be read only once; save it as a file first")
        if kind in _WORKBOOKS:
            return grids.parts(workbooks.sheet_rows(path, self.names, self.sheet), self.names, path)
        if kind in (".parquet", ".pq"):
            return _parquet(path)
        if kind in (".jsonl", ".ndjson", ".json"):
            return _objects(_json(path, self.encoding))
        if kind in _SEPARATORS or (kind in _PLAIN and self._has_header()):
            rows = delimited.table_rows(path, self.encoding, self.names, _SEPARATORS.get(kind, "\t"))
            return grids.parts(rows, self.names, path)
        if kind in _PLAIN:
            return _lines(path, self.encoding)
        raise InputError(
            f"{path} is no kind of file that can be read: save it as .csv, .tsv, .xlsx, .parquet, .jsonl or .txt"
        )

    def _has_header(self) -> bool:
        """Excel gives its tab-separated files the ending .txt."""
        with opened(self.path, self.encoding) as file:
            cells = [folded(cell.strip('"\n')) for cell in file.readline(2**16).split("\t")]
        return len(cells) > 1 and any(folded(name) in cells for name in self.names)


def text_column(columns: Iterable[str], names: Sequence[str], chosen: bool, source: object) -> str:
    """The first of `names` that is a column. Unless the user has `chosen` the name, a lone column will do."""
    columns = list(columns)
    if len(columns) == 1 and not chosen:
        return columns[0]
    return find_column(columns, next((name for name in names if columns_like(name, columns)), names[0]), "text", source)


def texts_of(cells: list[Any]) -> list[Any]:
    """An answer such as 42 is a number in JSON and in frames, but it is still the document's text."""
    return [str(cell) if type(cell) in (int, float, bool) and cell == cell else cell for cell in cells]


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
    rows = delimited.table_rows(path, None, ("parent",), _SEPARATORS.get(kind_of(path), "\t"))
    cells = [row for row in rows if row]
    width = max(map(len, cells), default=0)
    return [row + [""] * (width - len(row)) for row in cells]


def read_words(path: Path) -> list[str]:
    return whole_text(path, None).split()


def _lines(path: Path, encoding: str | None) -> Iterator[Table]:
    with opened(path, encoding) as file:
        rows = ([] if line.isspace() else [line.removesuffix("\n")] for line in lines(file, path))
        for part in grids.batched(grids.answers(rows)):
            yield {"text": [row[0] for row in part]}


def _json(path: Path, encoding: str | None) -> Iterator[tuple[dict[str, Any], int]]:
    """Each object of JSON Lines or of a JSON list, and about how many characters it took."""

    def parsed(text: str, line: int) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            line += getattr(error, "lineno", 1) - 1 if len(text.strip().splitlines()) > 1 else 0
            raise InputError(f"{path}, line {line}, is not JSON: {getattr(error, 'msg', error)}") from error

    def checked(record: Any, place: str) -> dict[str, Any]:
        if not isinstance(record, dict) or not record:
            raise InputError(f'{path}, {place}, is not an object such as {{"text": "..."}}')
        return record

    with opened(path, encoding) as file:
        start = file.read(2**12).lstrip()
    with opened(path, encoding) as file:
        if start.startswith("["):
            for number, item in enumerate(parsed(file.read(), 1), 1):
                yield checked({"text": item} if isinstance(item, str) else item, f"item {number}"), 1000
            return
        for number, line in enumerate(lines(file, path), 1):
            if line.strip():
                yield checked(parsed(line, number), f"line {number}"), len(line)


def _objects(sized: Iterator[tuple[dict[str, Any], int]]) -> Iterator[Table]:
    while True:
        records, size = [], 0
        for record, characters in sized:
            records.append(record)
            if (size := size + characters) > grids.PART_CHARACTERS or len(records) == grids.PART_ROWS:
                break
        if not records:
            return
        names = dict.fromkeys(name for record in records for name in record)
        yield {name: [record.get(name) for record in records] for name in names}


def _parquet(path: Path) -> Iterator[Table]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False, page_checksum_verification=True) as file:
            size, groups = path.stat().st_size, map(file.metadata.row_group, range(file.num_row_groups))
            check_expansion(path, size, max(sum(group.total_byte_size for group in groups), file.metadata.num_rows))
            unpacked = 0
            for batch in file.iter_batches(500):
                check_expansion(path, size, unpacked := unpacked + batch.nbytes)  # a repeated value is stored once
                if batch.num_rows:
                    yield batch.to_pydict()
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, OverflowError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a Parquet file ({error})") from error


def _folder(folder: Path, encoding: str | None) -> Iterator[Table]:
    """A document per text file, at any depth, in order of path. Hidden files and folders are passed over."""
    paths = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and kind_of(path) in _PLAIN)
    paths = [path for path in paths if not any(part.startswith(".") for part in path.parts)]
    if not paths:
        raise InputError(f"{folder} holds no text files (.txt, .md or no extension)")
    rows = (
        [whole_text(folder / path, encoding), path.as_posix(), path.parent.as_posix() if len(path.parts) > 1 else ""]
        for path in paths
    )
    for part in grids.batched(rows):
        yield dict(zip(("text", "file", "folder"), map(list, zip(*part, strict=True)), strict=True))
