"""What a reader of any kind of file is told, and where it says what it passed over."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from ppl_topics.corpus.files.cells import Table, columns_like, find_column
from ppl_topics.corpus.files.streams import encoding_of, opened

T = TypeVar("T")
#: Some rows of a table, and the number of each in its file, if it has one.
Part = tuple[Table, Sequence[int] | None]
PART_ROWS, PART_CHARACTERS = 20_000, 2**21  # a table is read in parts of at most about this size
_LISTED = 20


class Notes:
    """Sentences for the user. Things of one kind share a sentence, which names the first few and counts the rest."""

    def __init__(self) -> None:
        self._items: dict[str, list[str]] = {}
        self._counts: dict[str, int] = {}

    def add(self, sentence: str, *items: object) -> None:
        listed = self._items.setdefault(sentence, [])
        listed.extend(map(str, items[: _LISTED - len(listed)]))
        self._counts[sentence] = self._counts.get(sentence, 0) + len(items)

    def __iter__(self) -> Iterator[str]:
        for sentence, items in self._items.items():
            more = self._counts[sentence] - len(items)
            yield sentence + (f": {', '.join(items)}" if items else "") + (f" and {more:,} more." if more else ".")


@dataclass
class Request:
    path: Path
    names: Sequence[str] = ("text",)  # what the text column may be called, likeliest first
    chosen: bool = False  # whether the user named it
    encoding: str | None = None
    notes: Notes = field(default_factory=Notes)
    semicolons: bool = False  # found between the cells, as where numbers have a decimal comma

    def text_column(self, columns: Iterable[str], source: object = None) -> str:
        """The first of `names` that is a column. Unless the user has chosen the name, a lone column will do."""
        columns = list(columns)
        if len(columns) == 1 and not self.chosen:
            return columns[0]
        name = next((name for name in self.names if columns_like(name, columns)), self.names[0])
        return find_column(columns, name, "text", source or self.path)

    def find_encoding(self, path: Path) -> str:
        """The one that was given, or else the one detected. A word in the note lets the user judge it."""
        encoding = self.encoding or encoding_of(path)
        if not (self.encoding or encoding.startswith("utf")):
            with opened(path, encoding) as file:
                words = (word for line in file if not line.isascii() for word in line.split(" ") if not word.isascii())
                example = f"{quoted([next(words, '')])} in {path.name!r}"
            self.notes.add(f"Not UTF-8, and read as {encoding}; give the encoding if this looks wrong", example)
        return encoding


def quoted(cells: Iterable[str]) -> str:
    """The start of a row, to know it by."""
    text = " | ".join(cell.strip() for cell in cells if cell.strip())
    return repr(text if len(text) <= 120 else f"{text[:119]}…")


def batched(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """`size` tells about how many characters an item has."""
    part, characters = [], 0
    for item in items:
        part.append(item)
        characters += size(item)
        if len(part) == PART_ROWS or characters > PART_CHARACTERS:
            yield part
            part, characters = [], 0
    if part:
        yield part


def table_of(records: Sequence[dict[str, Any]]) -> Table:
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}
