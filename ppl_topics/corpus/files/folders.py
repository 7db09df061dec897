"""Folders: a document a text file, or one table in many files."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from ppl_topics.corpus.files import records
from ppl_topics.corpus.files.delimited import first_lines
from ppl_topics.corpus.files.kinds import TABLES, is_plain
from ppl_topics.corpus.files.request import Notes, Part, Request, batched, table_of
from ppl_topics.corpus.files.streams import kind_of, whole_text
from ppl_topics.errors import InputError

_MARKERS = ("_SUCCESS", "_metadata", "_common_metadata", "_started_", "_committed_", "_delta_log", "_temporary")
_HIDDEN = (".", "~$", "__MACOSX", *_MARKERS)


def parts(request: Request, read: Callable[[Request], Iterator[Part]]) -> Iterator[Part]:
    """At any depth, in order of path. `read` reads one file of a table."""
    folder = request.path
    if (folder / "_delta_log").is_dir():
        raise InputError(f"{folder} is a Delta table, whose files hold deleted rows too; export it as Parquet")
    paths = sorted(_files(request))
    texts = [path for path in paths if is_plain(folder / path)]
    tables = [path for path in paths if kind_of(path) in TABLES]
    exports = bool(texts) and records.style_of(first_lines(replace(request, path=folder / texts[0]))) is not None
    as_table = exports or not texts or kind_of(folder) in TABLES or (folder / "_SUCCESS").exists()
    chosen = (texts if exports else tables or texts) if as_table else texts
    if not chosen:
        raise InputError(f"{folder} holds no text files (.txt, .md or no extension) and no tables")
    if others := sorted(set(paths) - set(chosen)):
        kind = "part of the table" if as_table else "a text file"
        request.notes.add(f"Passed over as not {kind}", *(repr(_shown(path)) for path in others))
    return _table(request, chosen, records.parts if exports else read) if as_table else _texts(request, chosen)


def _shown(path: Path) -> str:
    return os.fsencode(path.as_posix()).decode("utf-8", "replace")


def _files(request: Request) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}") from error

    for place, folders, files in os.walk(request.path, onerror=refuse):
        inside, folders[:] = set(folders), sorted(name for name in folders if not name.startswith(_HIDDEN))
        for name in sorted([*inside, *files]):
            path = Path(place, name)
            relative = path.relative_to(request.path)
            if name.startswith(_HIDDEN):
                request.notes.add("Passed over as hidden, or as a program's own", repr(_shown(relative)))
            elif path.is_file():
                yield relative
            elif name not in inside or path.is_symlink():
                request.notes.add("Passed over as a link to no file, or a device", repr(_shown(relative)))


def _texts(request: Request, paths: list[Path]) -> Iterator[Part]:
    def record(path: Path) -> dict[str, str]:
        text = whole_text(request.path / path, request.find_encoding(request.path / path))
        folder = _shown(path.parent) if len(path.parts) > 1 else ""
        return {"text": text, "file": _shown(path), "folder": folder}

    return ((table_of(part), None) for part in batched(map(record, paths), lambda row: len(row["text"])))


def _table(request: Request, paths: list[Path], read: Callable[[Request], Iterator[Part]]) -> Iterator[Part]:
    """Spark and its like keep a column in the names of folders, such as year=2024."""
    column = None
    for path in paths:
        own = replace(request, path=request.path / path, notes=Notes())
        keys = dict(unquote(name).split("=", 1) for name in path.parent.parts if "=" in name)
        keys = {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in keys.items()}
        for table, numbers in read(own):
            found = own.text_column(table)
            column = column or found
            table[column] = table.pop(found)
            request.names = [column]
            added = keys | {"source file" if "file" in table else "file": _shown(path)}
            yield (
                table | {name: [value] * len(table[column]) for name, value in added.items() if name not in table},
                numbers,
            )
        request.semicolons |= own.semicolons
        for sentence in own.notes:
            request.notes.add(f"{sentence} That is in", repr(_shown(path)))
