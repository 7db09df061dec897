"""Cells as labels and covariates: numbers as people write them, and categories."""

import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from ppl_topics.corpus.checks import is_missing
from ppl_topics.corpus.files.cells import spelling
from ppl_topics.errors import InputError

_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?|(\.[0-9]+))([eE][+-]?[0-9]{1,2})?")
_NO_NUMBER = re.compile(r"n/?a|nan|null|none|[-–—.]|#(n/a|div/0!|value!|ref!|num!|name\?)")
_AMOUNT = re.compile(r"([+-]?)([$€£¥₹₩₽]?) ?([^$€£¥₹₩₽%]+?) ?([$€£¥₹₩₽%]?)")
_DEBIT = re.compile(r"\((.+)\)|(.+)-")  # as accountants write a negative number
_CHOICES = re.compile(r"[1-9][0-9]?(,[1-9][0-9]?)+")
# 1,234.5 and 1.234,5: how each is written, and how it becomes plain.
_CONVENTIONS = [
    (
        re.compile(rf"[+-]?([0-9]+|[1-9][0-9]{{0,2}}([{group} '’][0-9]{{3}})+)([{point}][0-9]+)?"),
        str.maketrans(point, ".", f"{group} '’"),
    )
    for group, point in (",.", ".,")
]


def number(cell: str) -> int | float | None:
    """The number that a cell plainly is; "007" is none."""
    match = _NUMBER.fullmatch(cell)
    return None if match is None else float(cell) if match.lastindex else int(cell)


def is_no_number(cell: str) -> bool:
    """Whether it is a mark such as N/A."""
    return bool(_NO_NUMBER.fullmatch(spelling(cell)))


def from_decimal(value: Any) -> Any:
    """A database's exact number as Python's, or as text if it has more digits than a float."""
    if not isinstance(value, Decimal):
        return value
    if value.is_finite() and int(value.as_tuple().exponent) >= 0:
        return int(value)
    return float(value) if not value.is_finite() or Decimal(repr(float(value))) == value else f"{value:f}"


def typed(cells: Iterable[Any], column: str, semicolons: bool = False, kind: str | None = None) -> list[Any]:
    """A column's values: numbers if every cell is one or is a mark such as N/A, and None for an empty cell.

    Otherwise they are categories, and those that differ only in `spelling` or a final point take the commonest form.
    `semicolons` tells that the file had them between its cells. A `kind`, "number" or "category", settles doubts.
    """
    cells = map(from_decimal, cells.tolist() if isinstance(cells, np.ndarray) else cells)
    values = [cell.strip() or None if isinstance(cell, str) else None if is_missing(cell) else cell for cell in cells]
    spellings = {text: spelling(text) for text, _ in Counter(v for v in values if isinstance(v, str)).most_common()}
    figures = {key for key in spellings.values() if not _NO_NUMBER.fullmatch(key)}
    meanings: dict[str, Any] | None
    try:
        meanings = _amounts(figures, column, semicolons, kind == "number")
    except InputError:
        if kind != "category":
            raise
        meanings = None
    if meanings is None or not (meanings or any(type(value) in (int, float) for value in values)):
        commonest = {key.removesuffix("."): text for text, key in reversed(spellings.items())}
        meanings = {key: commonest[key.removesuffix(".")] for key in spellings.values()}
    return [meanings.get(spellings[value]) if isinstance(value, str) else value for value in values]


def _amounts(texts: set[str], column: str, semicolons: bool, sure: bool) -> dict[str, Any] | None:
    """Each text's number, without a sign of money or per cent that they all have. 12% is 0.12, as in a spreadsheet."""
    debits = {text: f"-{match[1] or match[2]}" for text in texts if (match := _DEBIT.fullmatch(text))}
    debits = debits if len(debits) < len(texts) else {}  # (1), (2) and (3) alone are codes
    matches = {text: match for text in texts if (match := _AMOUNT.fullmatch(debits.get(text, text)))}
    signs = {match[2] + match[4] for match in matches.values()}
    signed = len(matches) == len(texts) and len(signs) == 1
    bare = {text: matches[text][1] + matches[text][3] if signed else text for text in texts}
    numbers = _numbers(set(bare.values()), column, semicolons, sure or (signed and signs != {""}))
    if numbers is None:
        return None
    return {text: numbers[key] / 100 if signed and signs == {"%"} else numbers[key] for text, key in bare.items()}


def _numbers(texts: set[str], column: str, semicolons: bool, sure: bool) -> dict[str, Any] | None:
    """Each text's number, if one way of writing numbers fits them all. If `sure`, they are no codes or choices."""
    plain = {text: number(text) for text in texts}
    readings = [
        {text: number(text.translate(table)) if form.fullmatch(text) else None for text in texts}
        for form, table in _CONVENTIONS
    ]
    whole = [reading for reading in readings if None not in reading.values()]
    if None not in plain.values():
        # 1.200 may be 1200. Someone who rounds to three places writes them in every cell, and not all end in 0.
        rounded = not semicolons and all("." in text for text in texts) and not all(text[-1] == "0" for text in texts)
        whole = [plain] if rounded or len(whole) < 2 else whole
    if whole and whole[0] != whole[-1]:
        text = min(text for text in texts if whole[0][text] != whole[1][text])
        raise InputError(
            f"in the column {column!r}, {text!r} could be {whole[0][text]} or {whole[1][text]}; write its numbers "
            "with no separator of thousands, and any fractions with a point and two or four places"
        )
    odd = min(([text for text, value in each.items() if value is None] for each in (plain, *readings)), key=len)
    # No set of classes looks like this: many numbers, or a few fractions, and among them a stray cell.
    measured = any("." in text for text in texts - set(odd)) and all(re.search(r"\d|inf", text) for text in odd)
    if odd and len(texts) > (3 if measured else 20) * len(odd) and not any(map(str.isdecimal, odd)):
        raise InputError(f"the column {column!r} holds numbers, but also {min(odd)!r}; correct or empty that cell")
    if not whole or sure:
        return whole[0] if whole else None
    fractions = [value for value in whole[0].values() if value and value % 1]
    codes = len(set(fractions)) < len(fractions)  # sections 1.1 and 1.10
    return None if codes or _are_choices(texts, column, semicolons) else whole[0]


def _are_choices(texts: set[str], column: str, semicolons: bool) -> bool:
    """Whether 1,2 is two answers to a question, and no fraction. The file and the values must agree on that."""
    listed = sorted(text for text in texts if "," in text)
    if not listed or not all(map(_CHOICES.fullmatch, listed)):
        return False
    pairs = [tuple(map(int, text.split(","))) for text in listed]
    if any(first == second for first, second in pairs):
        return False
    like_fractions = any(first > second for first, second in pairs) or all(second == 5 for _, second in pairs)
    if like_fractions != semicolons:
        raise InputError(
            f"in the column {column!r}, {listed[0]!r} could be a number or a list of choices; write numbers with a "
            "decimal point, or choices with a space after the comma"
        )
    return not like_fractions
