"""Excel workbooks. A cell is read as text, so a sheet gives what its CSV export would, but with every digit."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from ppl_topics.corpus.files.cells import columns_like, folded
from ppl_topics.corpus.files.headers import HEAD, Header, Row, find_header
from ppl_topics.corpus.files.request import Request
from ppl_topics.corpus.files.streams import check_expansion
from ppl_topics.errors import InputError

_LAST_ROW = 2**20  # Excel's own limit
_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F)_")  # how a cell holds a carriage return and the like


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # it warns of the styles and charts that it skips
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers meet
        raise InputError(f"{path} is damaged, has a password, or is not an .xlsx workbook ({error})") from error


def sheet_rows(request: Request, sheet: str | None) -> Iterator[Row]:
    """The rows of the sheet called `sheet`, or of the only one that has the text column."""
    import openpyxl

    path = request.path
    with ExitStack() as stack:

        def book(values: bool) -> Any:
            file = stack.enter_context(path.open("rb"))
            loaded = openpyxl.load_workbook(file, read_only=True, data_only=values, keep_links=False)
            return stack.enter_context(closing(loaded))

        with _reading(path), zipfile.ZipFile(path) as archive:  # zipfile reads no more than these sizes
            check_expansion(path, path.stat().st_size, sum(member.file_size for member in archive.infolist()))
            page, header = _choose({page.title: page for page in book(True).worksheets}, request, sheet)
        rows = _checked(page, lambda: book(False)[page.title], header, request)
        while True:
            with _reading(path):
                part = list(islice(rows, 1000))
            if not part:
                return
            yield from part


def _choose(sheets: dict[str, Any], request: Request, sheet: str | None) -> tuple[Any, Header]:
    headers = {
        title: find_header(list(map(_row, islice(_cells(page), HEAD))), request) for title, page in sheets.items()
    }
    if sheet is not None:
        found, problem = columns_like(str(sheet), sheets), f"has no sheet {sheet!r}"
    else:
        visible = [title for title, page in sheets.items() if page.sheet_state == "visible"]
        used = [title for title in visible if headers[title].cells]
        found = [title for title in used if headers[title].named] or used or visible[:1]
        problem = "has several sheets that could hold the documents"
    if len(found) != 1:
        listed = ", ".join(map(repr, sheets))
        raise InputError(f"{request.path} {problem}; name the text column or the sheet, one of {listed}")
    if sheet is None and (others := [repr(title) for title in sheets if headers[title].cells and title != found[0]]):
        request.notes.add(f"The sheet {found[0]!r} was read, and these were passed over", *others)
    return sheets[found[0]], headers[found[0]]


def _cells(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs record them wrongly, and rows would be lost
    return islice(sheet.iter_rows(), _LAST_ROW)


def _checked(sheet: Any, formulas: Callable[[], Any], header: Header, request: Request) -> Iterator[Row]:
    """A program that writes a formula does not work it out, and leaves no value, or 0. openpyxl shows values or
    formulas, so the sheet is read a second time, as far as the last such cell."""
    from openpyxl.cell.read_only import EMPTY_CELL

    keys, names = list(map(folded, header.cells)), map(folded, request.names)
    text = next((keys.index(name) for name in names if name in keys), len(keys) - 1 if header.alone else None)
    written = None
    for number, cells in enumerate(_cells(sheet), 1):
        doubtful = [
            i
            for i, cell in enumerate(cells)
            if cell.data_type == "n"
            and (cell is not EMPTY_CELL if cell.value is None else i == text and not cell.value)
        ]
        if doubtful:
            written = written or enumerate(_cells(formulas()), 1)
            twins = next(row for place, row in written if place == number)
            for i in (i for i in doubtful if twins[i].data_type == "f"):
                if i == text:
                    raise InputError(
                        f"{request.path} has a formula with no saved value in the text's cell {twins[i].coordinate}; "
                        "open the workbook in a spreadsheet program and save it, or store that cell as text"
                    )
                request.notes.add("Left empty, being a formula with no saved value", f"cell {twins[i].coordinate}")
        yield _row(cells)


def _row(cells: Any) -> Row:
    row = ["" if cell.value is None else _text(cell) for cell in cells]
    while row and not row[-1]:
        row.pop()
    return row


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value.date() if value.time() == datetime.time() and "h" not in cell.number_format.lower() else value)
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer() and abs(value) < 1e16):
        zeros = cell.number_format if not cell.number_format.strip("0") else ""  # 00000 shows 7 as 00007
        return str(int(value)).zfill(len(zeros))
    return str(value)
