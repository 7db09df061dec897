"""Excel workbooks. A cell is read as text, so a sheet gives what its CSV export would, but with every digit."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from ppl_topics.corpus.files import grids
from ppl_topics.corpus.files.cells import columns_like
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


def sheet_rows(path: Path, names: Sequence[str], sheet: str | None) -> Iterator[grids.Row]:
    """The rows of the sheet called `sheet`, or of the only one that has the text column."""
    import openpyxl

    with _reading(path):
        file = path.open("rb")
    with file:
        with _reading(path), zipfile.ZipFile(file) as archive:  # zipfile reads no more than these sizes
            check_expansion(path, path.stat().st_size, sum(member.file_size for member in archive.infolist()))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            chosen = _choose({page.title: page for page in book.worksheets}, path, names, sheet)
        with closing(book):
            rows = _rows(chosen)
            while True:
                with _reading(path):
                    part = list(islice(rows, 1000))
                if not part:
                    return
                yield from part


def _choose(sheets: dict[str, Any], path: Path, names: Sequence[str], sheet: str | None) -> Any:
    if sheet is not None:
        found, problem = columns_like(str(sheet), sheets), f"has no sheet {sheet!r}"
    else:
        visible = [title for title, page in sheets.items() if page.sheet_state == "visible"]
        headers = {title: grids.find_header(list(islice(_rows(sheets[title]), grids.HEAD)), names) for title in visible}
        used = [title for title, header in headers.items() if header.width]
        found = [title for title in used if headers[title].named] or used or visible[:1]
        problem = "has several sheets that could hold the documents"
    if len(found) != 1:
        raise InputError(f"{path} {problem}; name the text column or the sheet, one of {', '.join(map(repr, sheets))}")
    return sheets[found[0]]


def _rows(sheet: Any) -> Iterator[grids.Row]:
    sheet.reset_dimensions()  # some programs record them wrongly, and rows would be lost
    for cells in islice(sheet.iter_rows(), _LAST_ROW):
        row = ["" if cell.value is None else _text(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        yield row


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
