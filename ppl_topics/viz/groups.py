"""A column of categories, numbers or dates as a few groups of documents."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.checks import checked_column
from ppl_topics.corpus.dates import MOSTLY, read_dates
from ppl_topics.corpus.files.cells import spelling
from ppl_topics.errors import InputError, one_of
from ppl_topics.viz import bins, kinds
from ppl_topics.viz.bins import PERIODS, Bins, Tally

KINDS = "category", "number", "date", *PERIODS
_CATEGORIES, _ASKED_CATEGORIES = 30, 100  # the most that are shown
_SCALE = 12  # so few different numbers need no ranges
_WHOLE = re.compile(r"(?<=\d)\.0*$")


@dataclass(frozen=True, eq=False)
class Groups:
    name: str
    labels: list[str]
    members: sparse.csr_matrix  # (groups, D) of ones; a document with a list of values is in several groups
    times: np.ndarray | None  # where each period stands: its middle year, or its start as datetime64
    guess: str | None = None  # the kind that whole numbers were taken for, if nobody said

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.members.indptr)


def columns_of(corpus: Corpus) -> Iterator[str]:
    """The columns' names, and "label" unless the labels are one of them."""
    yield from corpus.columns
    labels = corpus.labels
    if labels is not None and "label" not in corpus.columns:
        some = slice(None, None, 1 + len(corpus) // 500)
        if not any(_cells(labels[some]).equals(_cells(column[some])) for column in corpus.columns.values()):
            yield "label"


def column_of(corpus: Corpus, by: Any) -> tuple[str, np.ndarray]:
    """The name and values of a column, which is given by either."""
    if isinstance(by, Mapping) and len(by) == 1:
        ((name, values),) = by.items()
        return str(name), column_of(corpus, values)[1]
    if not isinstance(by, str):
        return str(getattr(by, "name", None) or "group"), checked_column("values to group by", by, len(corpus))
    columns = ({} if corpus.labels is None else {"label": corpus.labels}) | corpus.columns
    found = [by] if by in columns else [name for name in columns if name.strip().casefold() == by.strip().casefold()]
    if len(found) != 1:
        known = f"they have {', '.join(map(repr, columns))}" if columns else "they have no columns"
        raise InputError(f"the documents have no single column {by!r}; {known}")
    return found[0], columns[found[0]]


def groups_by(corpus: Corpus, by: Any, least: int = 1) -> Groups:
    """By what `column_of` takes. The name may end in the column's kind, as in "hotel:category"."""
    kind = None
    if isinstance(by, str) and by not in corpus.columns:
        by, kind = _with_kind(by, corpus)
    name, values = column_of(corpus, by)
    given = next(iter(by.values())) if isinstance(by, Mapping) else by
    if not isinstance(by, str):
        name, kind = _with_kind(name, corpus)
    elif kind is None and any(each.column == name and each.levels for each in corpus.preprocessor.covariates):
        kind = "category"
    order = list(given.dtype.categories) if isinstance(getattr(given, "dtype", None), pd.CategoricalDtype) else []
    return grouped(name, values, ~corpus.empty, least, kind or ("category" if order else None), corpus.sources, order)


def _with_kind(text: str, corpus: Corpus) -> tuple[str, str | None]:
    name, _, kind = (part.strip() for part in text.rpartition(":"))
    if name and (kind.casefold() in KINDS or name in corpus.columns):
        return name, one_of(f"the kind of column {name!r}", kind.casefold(), KINDS)
    return text, None


def grouped(
    name: str,
    values: np.ndarray,
    usable: np.ndarray,
    least: int = 1,
    kind: str | None = None,
    sources: np.ndarray | None = None,
    order: Sequence[Any] = (),
) -> Groups:
    """Groups of the `usable` documents. With `least` above 1 nobody asked for this column, so one of identifiers is
    refused, and no group is shown that has fewer documents; passages with the same `sources` count as one.
    `kind` is one of `KINDS`, and `order` has the categories as they are to be listed."""
    if least > 1 and kinds.is_personal(name):
        raise InputError(f"column {name!r} may say who wrote a document")
    cells = _cells(values)
    cells = cells[usable[cells.index]]
    if cells.empty:
        raise InputError(f"column {name!r} has no values")
    codes, distinct = _distinct(cells)
    rows = codes if sources is None else np.unique([codes, sources[cells.index]], axis=1)[0]
    tally = Tally(np.bincount(codes), np.bincount(rows), least)
    (group, labels, times), guess = _bins(name, distinct, tally, kind, order)
    if least > 1 and len(labels) < 2:
        raise InputError(
            f"column {name!r} has {'one value only' if len(distinct) < 2 else 'too few documents to divide'}"
        )
    placed = group[codes] >= 0
    members = sparse.csr_matrix(
        (np.ones(placed.sum()), (group[codes][placed], cells.index[placed])), (len(labels), len(values))
    )
    members.data[:] = 1
    return Groups(name, labels, members, times, guess)


def _cells(values: Any) -> pd.Series:
    """The values as trimmed text, indexed by row, without the empty ones."""
    cells = pd.Series(values, dtype=object).explode().dropna().astype(str).str.strip()
    return cells[cells != ""]


def _plain(text: str) -> str:
    return _WHOLE.sub("", text) if text.lstrip("+-").replace(".", "", 1).isdecimal() else text


def _distinct(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's place among the different values. North and north are one, as in a formula, and so are 4 and 4.0."""
    codes, written = pd.factorize(cells)
    texts = pd.Series(list(map(_plain, written)))
    return _merged(texts.map(spelling), texts, codes)


def _merged(keys: Any, texts: pd.Series, codes: np.ndarray, counts: Any = None) -> tuple[np.ndarray, pd.Series]:
    """Texts with the same key as one, in its commonest form; and the `codes`' places among those."""
    same = pd.factorize(keys)[0]
    common = np.argsort(-np.bincount(codes, counts), kind="stable")
    return same[codes], texts[common[np.unique(same[common], return_index=True)[1]]].reset_index(drop=True)


def _bins(
    name: str, distinct: pd.Series, tally: Tally, kind: str | None, order: Sequence[Any]
) -> tuple[Bins, str | None]:
    """And the kind that was guessed for whole numbers."""
    numbers = kinds.numbers_in(name, distinct, tally.counts, sure=kind == "number")
    if kind == "category":
        return _categories(name, distinct, tally, _ASKED_CATEGORIES, numbers, order), None
    if numbers is not None:
        return _of_numbers(name, distinct, numbers, tally, kind)
    if kind == "number":
        raise InputError(f"column {name!r} does not hold numbers, but values such as {distinct[0][:40]!r}")
    try:
        dates = read_dates(name, distinct, tally.counts)
    except InputError:
        if tally.least == 1:
            raise
        # Without the cell that the error quotes.
        raise InputError(f"column {name!r} has dates that could have their day or month first") from None
    dates = kinds.months_in(distinct, tally.counts, sure=kind is not None) if dates is None else dates
    if dates is not None:
        return bins.periods(dates, tally, PERIODS.get(kind or "")), None
    if kind is not None:
        raise InputError(f"column {name!r} does not hold dates, but values such as {distinct[0][:40]!r}")
    return _categories(name, distinct, tally, _CATEGORIES), None


def _of_numbers(
    name: str, distinct: pd.Series, numbers: np.ndarray, tally: Tally, kind: str | None
) -> tuple[Bins, str | None]:
    if kind is not None:
        if kind not in ("number", "date", "year"):
            raise InputError(f"column {name!r} holds numbers, which have no {kind}s; {name}:date draws them as times")
        return bins.ranges(numbers, tally) if kind == "number" else bins.years(numbers, tally, kind == "year"), None
    known = np.unique(numbers[~np.isnan(numbers)])
    kind, whole = kinds.kind_of_numbers(name, numbers, tally.rows), not (known % 1).any()
    if kind == "date" and len(known) > 3:
        return bins.years(np.where(numbers == numbers.clip(*kinds.YEARS), numbers, np.nan), tally), kind
    if len(known) <= _SCALE:  # on which 4.5 and 4.50 are one
        keys = np.where(np.isnan(numbers), distinct, numbers.astype(object))
        same, texts = _merged(keys, distinct, np.arange(len(keys)), tally.counts)
        merged = Tally(np.bincount(same, tally.counts), np.bincount(same, tally.rows), tally.least)
        group, labels, _ = _categories(name, texts, merged, _CATEGORIES, numbers[np.unique(same, return_index=True)[1]])
        return (group[same], labels, None), None
    if tally.least > 1 and whole and len(known) > MOSTLY * tally.rows.sum() and kinds.told_by(name) != "number":
        raise InputError(f"column {name!r} looks like an identifier")
    if kind == "category":
        return _categories(name, distinct, tally, _CATEGORIES, numbers), kind
    return bins.ranges(numbers, tally), "number" if whole else None


def _categories(
    name: str, distinct: pd.Series, tally: Tally, most: int, numbers: Any = None, order: Sequence[Any] = ()
) -> Bins:
    """The `most` commonest values, in their own order, and the rest together."""
    counts = tally.counts
    kept = [i for i in np.argsort(-counts, kind="stable")[:most].tolist() if tally.rows[i] >= tally.least]
    if tally.least > 1:
        shared, kept = kept, [i for i in kept if not kinds.is_contact(distinct[i])]
        if counts[kept].sum() < 0.2 * counts.sum():
            problem = "too many different values" if kept == shared else "addresses or telephone numbers"
            raise InputError(f"column {name!r} has {problem}")
    kept = [kept[place] for place in kinds.order_of(distinct[kept].tolist())]
    if numbers is not None:
        kept.sort(key=lambda i: np.nan_to_num(numbers[i], nan=np.inf))
    given = {spelling(_plain(text)): place for place, text in enumerate(_cells(order))}
    kept.sort(key=lambda i: given.get(spelling(distinct[i]), 0))
    group, labels = np.full(len(counts), len(kept)), distinct[kept].tolist()
    group[kept] = range(len(kept))
    if rest := len(counts) - len(kept):
        labels.append(f"({rest:,} other value{'s' * (rest > 1)})")
    return group, labels, None
