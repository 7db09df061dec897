"""Bibliographic exports: RIS, Web of Science and PubMed. A record is a document, and its tags are columns."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from ppl_topics.corpus.files.cells import folded
from ppl_topics.corpus.files.delimited import first_lines
from ppl_topics.corpus.files.request import Part, Request, batched, quoted, table_of
from ppl_topics.corpus.files.streams import lines, opened
from ppl_topics.errors import InputError

_FIELDS = {"title": ("TI", "T1"), "abstract": ("AB", "N2", "OAB")}
_WRAPPING = re.compile(r"(FN|VR) |EF$")  # of a Web of Science file


class Style(NamedTuple):
    name: str
    start: re.Pattern[str]  # a record's first line
    tagged: re.Pattern[str]  # its next one
    end: re.Pattern[str] | None
    dates: tuple[str, ...]


_RIS = Style("RIS", re.compile("TY  - "), re.compile("[A-Z][A-Z0-9]  -"), re.compile("ER  -"), ("PY", "Y1", "DA"))
_WEB = Style("Web of Science", re.compile("PT [A-Z]$"), re.compile("[A-Z][A-Z0-9] "), re.compile("ER$"), ("PY",))
_PUBMED = Style("PubMed", re.compile("PMID- "), re.compile("[A-Z][A-Z ]{3}- "), None, ("DP",))


def style_of(start: list[str]) -> Style | None:
    """Some databases write a few lines of their own before the first record."""
    used = [line.rstrip() for line in start if line.strip()][:12]

    styles = _RIS, _WEB, _PUBMED
    return next((s for one, two in pairwise(used) for s in styles if s.start.match(one) and s.tagged.match(two)), None)


def parts(request: Request) -> Iterator[Part]:
    style = style_of(first_lines(request))
    if style is None:
        raise InputError(f"{request.path} does not begin like an export in RIS, Web of Science's or PubMed's format")
    parser, wanted = _parser(style), {folded(name) for name in request.names}
    lists = parser.DEFAULT_LIST_TAGS
    for part in batched(_records(request, style), lambda item: sum(map(len, item[1]))):
        found = []
        for _, record in part:
            (tags,) = parser.parse_lines(iter([*record, "ER  -"]))
            fields = {tag: _joined(value, "; " if tag in lists else " ") for tag, value in tags.items()}
            prose = {name: next(filter(None, map(fields.get, own)), "") for name, own in _FIELDS.items()}
            prose["text"] = "\n\n".join(filter(None, prose.values()))
            year = re.search(r"\d{4}", " ".join(fields.get(tag, "") for tag in style.dates))
            found.append(fields | {"year": year and year[0]} | {name: prose[name] for name in prose if name in wanted})
        table = table_of(found)
        if request.text_column(table) == "text":
            request.notes.add(f"Each {style.name} record is a document, whose text is its title and abstract")
        yield table, [number for number, _ in part]


def _joined(value: str | list[str], mark: str) -> str:
    return value if isinstance(value, str) else mark.join(filter(None, value))


class _EveryTag(dict[str, str]):
    """As rispy's names and as its list of tags that may repeat, so that it drops and renames none."""

    def __missing__(self, tag: str) -> str:
        return tag

    def __contains__(self, tag: object) -> bool:
        return True


def _parser(style: Style) -> Any:
    from rispy import RisParser, WokParser

    class PubMedParser(RisParser):
        START_TAG, DEFAULT_LIST_TAGS = "PMID", _EveryTag()

        def parse_line(self, line: str) -> Any:
            return (line[:4].strip(), line[6:].strip()) if line[4:5] == "-" else (None, line.strip())

    kind, tags = {_RIS: RisParser, _WEB: WokParser, _PUBMED: PubMedParser}[style], _EveryTag()
    return kind(mapping=tags, list_tags=tags, delimiter_tags_mapping={})


def _records(request: Request, style: Style) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line number and lines. rispy would drop one that has no end, and what lies between them."""
    first, record = 0, list[str]()

    def unended() -> tuple[int, list[str]]:
        if style.end:
            raise InputError(f"{request.path} is cut short: the record that begins on line {first} has no line ER")
        return first, record

    with opened(request.path, request.encoding) as file:
        for number, line in enumerate(lines(file, request.path), 1):
            line = line.rstrip().removeprefix("\ufeff")  # exports are often joined end to end
            if style.start.match(line):
                if record:
                    yield unended()
                first, record = number, [line]
            elif not record:
                if line and not _WRAPPING.match(line):
                    request.notes.add("Passed over between records", f"line {number} {quoted([line])}")
            elif style.end and style.end.match(line):
                yield first, record
                record = []
            elif style is _PUBMED and line.startswith(" "):
                record[-1] += f" {line.strip()}"
            elif line:
                record.append(line)
    if record:
        yield unended()
