"""What a file's name says that it holds."""

import mimetypes
from functools import cache
from pathlib import Path

from ppl_topics.corpus.files.streams import kind_of, opened_bytes

SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
WORKBOOKS = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
JSON = (".jsonl", ".ndjson", ".json")
RECORDS = (".ris", ".nbib", ".ciw")
TABLES = (*SEPARATORS, *WORKBOOKS, *PARQUET, *JSON, *RECORDS)
_TEXT = (".txt", ".text", ".md", ".markdown", ".rst")
_OTHERS = (".rtf", ".bib", ".ini", ".yaml", ".yml", ".toml", ".ipynb", ".bak", ".tmp", ".crc")


@cache
def _known() -> frozenset[str]:
    """Python's own table, which is the same on every machine, and some kinds that it lacks."""
    return frozenset((*mimetypes.MimeTypes().types_map[True], *TABLES, *_OTHERS))


def is_plain(path: Path) -> bool:
    """A name such as "Mr. Smith" or "report.2024.01" tells nothing, so that file is text unless its bytes are not."""
    if (kind := kind_of(path)) in _TEXT or kind in _known():
        return kind in _TEXT
    with opened_bytes(path) as file:
        start = file.read(2**12)
    return b"\0" not in start or start.startswith((b"\xff\xfe", b"\xfe\xff"))
