"""Reading files into named columns, one row per document."""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from ppl_topics.errors import InputError

Table = dict[str, list[Any]]
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_JSON_LINES = (".jsonl", ".ndjson")
_PLAIN = (".txt", ".text", ".md", "")


def read_table(path: Path, encoding: str) -> Table:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir():
        return _read_folder(path, encoding)
    kind = _kind(path)
    if kind not in (*_SEPARATORS, *_JSON_LINES, *_PLAIN):
        raise InputError(f"{path} is no kind of file that can be read: use .csv, .tsv, .jsonl or .txt, or a folder")
    with opened(path, encoding) as file:
        if kind in _SEPARATORS:
            table = _read_delimited(file, _SEPARATORS[kind], path)
        elif kind in _JSON_LINES:
            table = _read_json_lines(file, path)
        else:
            table = {"text": [line.removesuffix("\n") for line in file]}
    if not any(table.values()):
        raise InputError(f"{path} holds no documents")
    return table


def read_rows(path: Path) -> list[list[str]]:
    """The cells of a CSV file, or else of a tab-separated one, with no row taken as a header."""
    with opened(path) as file:
        return _cells(file, _SEPARATORS.get(_kind(path), "\t"), path).tolist()


def read_words(path: Path) -> list[str]:
    with opened(path) as file:
        return file.read().split()


def find_column(table: Table, name: str, role: str, path: Path) -> str:
    """The column called `name`, ignoring case and surrounding spaces unless that is ambiguous."""
    found = [name] if name in table else [key for key in table if key.strip().casefold() == name.strip().casefold()]
    if len(found) != 1:
        problem = "several columns like" if found else "no column"
        raise InputError(f"{path} has {problem} {name!r}; name the {role} column, one of {', '.join(map(repr, table))}")
    return found[0]


def typed(cells: list[Any]) -> list[Any]:
    """Cells as numbers if all are plainly numbers ("007" is not), and empty ones as None."""
    cells = [cell.strip() or None if isinstance(cell, str) else cell for cell in cells]
    try:
        numbers = [None if cell is None else json.loads(cell) for cell in cells]
    except (TypeError, ValueError):
        return cells
    return numbers if all(type(number) in (int, float, type(None)) for number in numbers) else cells


def _kind(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def opened(path: Path, encoding: str = "utf-8-sig") -> Iterator[TextIO]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            yield file
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text; give its encoding, such as cp1252 or utf-16"
        ) from error
    except (EOFError, LookupError, OSError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def _cells(file: TextIO, separator: str, path: Path) -> Any:
    import pandas as pd

    first_line = file.readline()  # spreadsheets in many countries save "CSV" with semicolons
    separator = next((mark for mark in (separator, ";", "\t") if mark in first_line), separator)
    file.seek(0)
    # Without a header pandas refuses a row with too many cells; with one it would shift the columns.
    options: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False, "sep": separator}
    try:
        width = pd.read_csv(file, nrows=1, **options).shape[1]
        file.seek(0)
        # In a table of one column, a blank line is a document with no text.
        frame = pd.read_csv(file, skip_blank_lines=width > 1, **options)
    except (pd.errors.EmptyDataError, pd.errors.ParserError) as error:
        raise InputError(f"{path} is not a well-formed table: {str(error).split('C error: ')[-1].strip()}") from error
    return frame.to_numpy()


def _read_delimited(file: TextIO, separator: str, path: Path) -> Table:
    table: Table = {}
    for name, *cells in _cells(file, separator, path).T.tolist():
        if name in table and name:
            raise InputError(f"{path} has two columns called {name!r}")
        if name or any(cells):
            table[name or f"column {len(table) + 1}"] = cells
    return table


def _read_json_lines(file: TextIO, path: Path) -> Table:
    records = []
    for number, line in enumerate(file, 1):
        if line.strip():
            try:
                records.append(json.loads(line))
            except json.JSONDecodeError as error:
                raise InputError(f"{path}, line {number}, is not JSON: {error.msg}") from error
            if not isinstance(records[-1], dict):
                raise InputError(f'{path}, line {number}, is not an object such as {{"text": "..."}}')
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def _read_folder(folder: Path, encoding: str) -> Table:
    """A document per text file, at any depth, in order of path. Hidden files and folders are passed over."""
    paths = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and _kind(path) in _PLAIN)
    paths = [path for path in paths if not any(part.startswith(".") for part in path.parts)]
    if not paths:
        raise InputError(f"{folder} holds no text files (.txt, .md or no extension)")
    texts = []
    for path in paths:
        with opened(folder / path, encoding) as file:
            texts.append(file.read())
    folders = [path.parent.as_posix() if len(path.parts) > 1 else "" for path in paths]
    return {"text": texts, "file": [path.as_posix() for path in paths], "folder": folders}
