"""The rows of a sheet or a CSV file as documents. A row that has text is one; whatever is not is listed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest

from ppl_topics.corpus.files.cells import folded
from ppl_topics.corpus.files.headers import HEAD, Header, Row, filled, find_header
from ppl_topics.corpus.files.request import Notes, Part, Request, batched, quoted
from ppl_topics.corpus.files.values import is_no_number
from ppl_topics.errors import InputError

Numbered = tuple[int, Row]
_SUMS = "((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt|итого)"
_SUM, _TOTAL = (re.compile(rf"\s*({words})\W*", re.IGNORECASE) for words in (_SUMS, f"{_SUMS}|average|mean"))
_FIGURE = re.compile(r"\s*[-+−$€£¥.]{0,2}\d")  # how a number, a price or a date begins
_ERRORS = frozenset(("#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"))


class ShortRow(Row):
    """A line with too few cells. It may be a total or a note, but as a document it is refused, with this `problem`."""

    problem: str


def parts(rows: Iterable[Row], request: Request) -> Iterator[Part]:
    """The rows below the header, by column."""
    rows, notes = iter(rows), request.notes
    head = list(islice(rows, HEAD))
    header = find_header(head, request)
    if not header.cells:
        return
    columns = _distinct([cell.strip() for cell in header.cells])
    text = _text_column(head, header, columns, request)
    for number, row in enumerate(head[: header.row], 1):
        if filled(row):
            notes.add("Passed over above the header", _described(number, row))
    below = list(enumerate(head, 1))[header.row + 1 :]
    rest = enumerate(rows, len(head) + 1)
    if header.alone:
        kept = answers(chain(below, rest))
    else:
        kept = _records(chain(_without_subheaders(below, header.cells, text, notes), rest), header.cells, text, notes)
    for part in batched(kept, lambda item: sum(map(len, item[1]))):
        numbers, body = [number for number, _ in part], (row for _, row in part)
        cells = enumerate(zip_longest(columns, zip_longest(*body, fillvalue="")))
        used = ((name or f"column {i + 1}", column) for i, (name, column) in cells if name or any(column or ()))
        table = {name: list(column or [""] * len(part)) for name, column in used}
        texts = table.setdefault(columns[text] or f"column {text + 1}", [""] * len(part))
        for i in [i for i, cell in enumerate(texts) if len(cell) < 8 and cell in _ERRORS]:
            notes.add("Left empty, since a spreadsheet's error stands for the text", f"row {numbers[i]} {texts[i]}")
            texts[i] = ""
        yield table, numbers


def _text_column(head: list[Row], header: Header, columns: Row, request: Request) -> int:
    place = f"row {header.row + 1}"
    if header.named and header.rival is not None:
        raise InputError(
            f"{request.path} could have its header in {place}, {quoted(header.cells)}, or in row {header.rival + 1}, "
            f"{quoted(head[header.rival])}; delete what stands above the header, and give every column a name"
        )
    names = [name or f"column {i + 1}" for i, name in enumerate(columns) if name or not header.alone]
    try:
        column = request.text_column(names)
    except InputError as error:
        if header.rival is not None and header.rival > header.row:
            advice = f"if row {header.rival + 1} is the header, delete the rows above it"
        elif header.rival is not None:
            advice = f"if row {header.rival + 1} is the header, give every column a name there"
        elif titles := [row for row in head[: header.row] if filled(row)]:
            advice = f"if the file is one column, {quoted(titles[0])}, give that as the text column"
        else:
            advice = "if that is a document, put a row of names above it"
        raise InputError(f"{error}. These come from {place}; {advice}") from None
    if not header.named and header.alone:
        request.notes.add(
            f"Row {header.row + 1}, {quoted(header.cells)}, was taken as the header; if it is a document, put a row "
            "that says text above it"
        )
    return next(i for i, name in enumerate(columns) if column == (name or f"column {i + 1}"))


def _described(number: int, row: Row) -> str:
    return f"row {number} {quoted(row)}"


def _distinct(header: Row) -> Row:
    """Names that are repeated are all numbered, so that asking for one by its plain name picks none by chance."""
    times, seen, names = Counter(header), Counter[str](), []
    for name in header:
        unique = name
        while name and (times[unique] > (unique == name)):
            seen[name] += 1
            unique = f"{name} ({seen[name]})"
        names.append(unique)
    return names


def answers(rows: Iterable[Numbered]) -> Iterator[Numbered]:
    """With one column, a blank line is a document with no text, unless nothing follows it."""
    blank = 0
    for number, row in rows:
        if len(row) == 1 or any(row):
            yield from ((earlier, [""]) for earlier in range(number - blank, number))
            yield number, row
            blank = 0
        else:
            blank += 1


def _without_subheaders(rows: list[Numbered], header: Row, text: int, notes: Notes) -> list[Numbered]:
    """Survey programs put the questions below the names, and people put units there."""
    if not rows or not filled(first := rows[0][1]):
        return rows
    later = [
        [cell for cell in column if cell.strip()] for column in zip_longest(*(r for _, r in rows[1:]), fillvalue="")
    ]
    figures = {i for i, cells in enumerate(later) if cells and all(map(_FIGURE.match, cells)) and i != text}
    given = {i for i, cell in enumerate(first) if cell.strip()}
    wordy = bool(given & figures) and not any(_FIGURE.match(first[i]) for i in given & figures)
    echoes = sum(
        cell.count(" ") > name.count(" ") and _squeezed(cell) == _squeezed(name) != ""
        for cell, name in zip(first, header, strict=False)
    )
    if len(rows) > 1 and any(cell.startswith('{"ImportId"') for cell in rows[1][1]):  # Qualtrics' CSV
        count = 2
    else:  # Qualtrics' workbooks, SurveyMonkey, and units
        count = int(echoes > 1 or "Open-Ended Response" in first or (wordy and given <= figures - {0}))
    described = [_described(*row) for row in rows[: count or 1]]
    if count:
        notes.add("Passed over as a further header or units", *described)
        return rows[count:]
    asks = text in given and first[text].endswith("?") and not any("?" in "".join(row) for _, row in rows[1:])
    worded = wordy and not all(is_no_number(first[i]) for i in given & figures)
    if worded or (asks and not given & figures and len(rows) > 1):
        notes.add("Kept as a document, though it is unlike the rows below; delete it if it is a header", *described)
    return rows


def _squeezed(cell: str) -> str:
    return folded(cell[:1000]).replace(" ", "")


def _records(rows: Iterable[Numbered], header: Row, text: int, notes: Notes) -> Iterator[Numbered]:
    """Without blank rows and repeats of the header, and without the totals that end the table and their notes."""
    foot: list[Numbered] = []
    blank, last = 0, None
    for number, row in rows:
        if not (text < len(row) and row[text].strip()):
            cells = [cell for cell in row if cell.strip()]
            if not cells:
                blank += 1
                continue
            if _is_total(cells, _TOTAL if row[0].strip() else _SUM) or (foot and len(cells) == 1):
                foot.append((number, row))
                blank = 0
                continue
        if blank:
            notes.add("Passed over as blank", *(f"row {earlier}" for earlier in range(number - blank, number)))
            blank = 0
        if row == header or (row[0][:1] == "\ufeff" and [row[0][1:].strip('"'), *row[1:]] == header):  # joined files
            notes.add("Passed over as a repeat of the header", f"row {number}")
            continue
        last = number, row
        if foot or type(row) is ShortRow:
            for _, cells in (*foot, last):
                if isinstance(cells, ShortRow):
                    raise InputError(cells.problem)
            yield from foot
            foot.clear()
        yield last
    if foot:
        notes.add("Passed over as a total or a note below it", *(_described(*row) for row in foot))
    elif last and _is_total([cell for cell in last[1] if cell.strip()], _SUM):
        notes.add("Kept as a document, since it has text; delete it if it is a total", _described(*last))


def _is_total(cells: Row, label: re.Pattern[str]) -> bool:
    return len(cells[0]) < 20 and bool(label.fullmatch(cells[0])) and not any(map(str.isalpha, "".join(cells[1:])))
