"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from ppl_topics.corpus.files.cells import columns_like, folded
from ppl_topics.corpus.files.request import Part, Request, batched, table_of
from ppl_topics.corpus.files.streams import kind_of, lines, opened
from ppl_topics.errors import InputError

Record = dict[str, Any]
_ESCAPED_SURROGATE, _SURROGATE = re.compile(r"\\u[dD][89a-fA-F]"), re.compile("[\ud800-\udfff]")


def parts(request: Request) -> Iterator[Part]:
    keys = _Keys(request)
    for part in batched(_records(request), lambda item: item[2]):
        numbers, records, _ = zip(*part, strict=True)
        yield keys.table(records), numbers


def _records(request: Request) -> Iterator[tuple[int, Record, int]]:
    """Each object's line, or its place in a list; the object; and about how many characters it took."""

    def checked(record: Any, place: str) -> Record:
        if not isinstance(record, dict) or not record:
            raise InputError(f'{request.path}, {place}, is not an object such as {{"text": "..."}}')
        return record

    with opened(request.path, request.encoding) as file:
        start = file.read(2**12).lstrip()
        while start[:1] == "{" and "\n" not in start and (more := file.readline()):
            start += more
        first, _, rest = start.partition("\n")
        alone = kind_of(request.path) == ".json" and not (rest + file.read(2**12)).strip()
    with opened(request.path, request.encoding) as file:
        if first.startswith("[") or (first.startswith("{") and (alone or first.rstrip()[-1] in "{[,")):
            value = _parsed(file.read(), 1, request)
            for number, item in enumerate(value if isinstance(value, list) else _unwrapped(value, request), 1):
                yield number, checked({"text": item} if isinstance(item, str) else item, f"item {number}"), 1000
            return
        for number, line in enumerate(lines(file, request.path), 1):
            if line.strip():
                yield number, checked(_parsed(line, number, request), f"line {number}"), len(line)


def _parsed(text: str, line: int, request: Request) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1 if len(text.strip().splitlines()) > 1 else 0
        raise InputError(f"{request.path}, line {line}, is not JSON: {getattr(error, 'msg', error)}") from error
    if "\\u" in text and _ESCAPED_SURROGATE.search(text):  # cutting a post short can leave half of an emoji
        mended, count = _SURROGATE.subn("\ufffd", json.dumps(value, ensure_ascii=False))
        if count:
            request.notes.add("Half of a character, which no file can hold, was replaced by U+FFFD", f"line {line}")
            return json.loads(mended)
    return value


def _unwrapped(whole: Record, request: Request) -> list[Any]:
    """The documents in a file that is one object: an API's answer, one of pandas' layouts, or a single document."""

    def named(value: Any) -> list[str]:
        return [key for name in request.names for key in columns_like(name, value)] if isinstance(value, dict) else []

    own, values = [whole[key] for key in named(whole)], list(whole.values())
    if own and not isinstance(own[0], dict | list):
        return [whole]
    try:
        if whole.keys() - {"index"} == {"columns", "data"}:
            rows = [dict(zip(map(str, whole["columns"]), row, strict=True)) for row in whole["data"]]
            return [{"index": i} | row for i, row in zip(whole.get("index", range(len(rows))), rows, strict=True)]
        if own and all(isinstance(value, dict) for value in values):
            index = dict.fromkeys(chain(*values))
            return [{"index": i} | {name: column.get(i) for name, column in whole.items()} for i in index]
        if own and all(isinstance(value, list) for value in values):
            return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
    except (TypeError, ValueError) as error:
        raise InputError(f"{request.path} holds columns of different lengths") from error
    if all(isinstance(value, dict) for value in values) and any(map(named, values)):
        return [{"index": i} | row for i, row in whole.items()]
    lists = [
        key
        for key, value in whole.items()
        if isinstance(value, list) and value and (len(whole) == 1 or isinstance(value[0], dict))
    ]
    holders = [key for key in lists if any(map(named, whole[key]))] or lists
    if len(holders) != 1:
        raise InputError(
            f"{request.path} is one object, with the keys {', '.join(map(repr, list(whole)[:20]))}, and no single list "
            f"of objects that have the key {request.names[0]!r}; name the text's key, or save one object to a line"
        )
    if others := [repr(key) for key in whole if key != holders[0]]:
        request.notes.add(f"Passed over beside the list {holders[0]!r}", *others)
    return list(whole[holders[0]])


class _Keys:
    """Keys that differ only as people type them are one column, unless some object has both."""

    def __init__(self, request: Request) -> None:
        self._notes = request.notes
        self._first: dict[str, str] = {}
        self._apart: set[str] = set()

    def table(self, records: tuple[Record, ...]) -> dict[str, list[Any]]:
        table = table_of(records)
        for key in list(table):
            first = self._first.setdefault(folded(key), key)
            if key == first or key in self._apart:
                continue
            pairs = list(zip(table.get(first, [None] * len(records)), table[key], strict=True))
            if any(None not in pair for pair in pairs):
                self._apart.add(key)
            else:
                self._notes.add(f"The key {key!r} was read as {first!r}")
                table[first] = [new if old is None else old for old, new in pairs]
                del table[key]
        return table
