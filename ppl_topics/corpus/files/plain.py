"""Text files, whose name does not tell what they hold: a document a line, a table, MALLET's lines or records."""

from collections.abc import Iterator

from ppl_topics.corpus.files import delimited, grids, objects, records
from ppl_topics.corpus.files.request import Part, Request, batched, quoted
from ppl_topics.corpus.files.streams import lines, opened
from ppl_topics.errors import InputError


def parts(request: Request) -> Iterator[Part]:
    start = delimited.first_lines(request)
    if records.style_of(start):
        return records.parts(request)
    used = [line for line in start if line.strip()]
    if used and all(line.startswith('{"') for line in used):
        return objects.parts(request)
    separator, header, regular = layout = delimited.layout_of(start, request, "\t")
    if header.named and (regular or separator == "\t" or (request.chosen and not header.row)):
        return grids.parts(delimited.table_rows(request, layout, "\t"), request)
    if _is_mallet(used):
        return mallet(request)
    if separator == "\t" and regular:
        raise InputError(
            f"{request.path} is a table with tabs, and its first row has no column {request.names[0]!r}; name the text "
            f"column, one of {', '.join(repr(cell[:60]) for cell in header.cells if cell)}. If it has no header, give "
            "the format: mallet for an id, a label and a text, or lines to take each line whole"
        )
    return each_line(request)


def _is_mallet(used: list[str]) -> bool:
    """A name, a label and a text. The first line is known to be no header when its label comes again."""
    rows = [line.split("\t") for line in used]
    if not rows or len(rows[0]) != 3 or any(len(row) < 3 or " " in row[0] + row[1] for row in rows):
        return False
    return any(row[1] == rows[0][1] and row[0] != rows[0][0] for row in rows) and any(" " in row[2] for row in rows)


def each_line(request: Request) -> Iterator[Part]:
    with opened(request.path, request.encoding) as file:
        rows = ([] if line.isspace() else [line.removesuffix("\n")] for line in lines(file, request.path))
        for part in batched(grids.answers(enumerate(rows, 1)), lambda item: len(item[1][0])):
            yield {"text": [row[0] for _, row in part]}, [number for number, _ in part]


def mallet(request: Request) -> Iterator[Part]:
    request.notes.add("The lines were read as MALLET's: an id, a label and the text")
    for table, numbers in each_line(request):
        rows = {}
        for number, line in zip(numbers or (), table["text"], strict=True):
            if not line:
                request.notes.add("Passed over as blank", f"line {number}")
            elif len(cells := line.split("\t" if "\t" in line else None, 2)) < 2:
                raise InputError(f"{request.path}, line {number}, {quoted(cells)}, is not an id, a label and a text")
            else:
                rows[number] = [*cells, ""]
        if rows:
            yield {name: [row[i] for row in rows.values()] for i, name in enumerate(("id", "label", "text"))}, [*rows]
