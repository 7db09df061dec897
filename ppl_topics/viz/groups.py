"""A column of categories, numbers or dates as a few groups of documents."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.checks import checked_column
from ppl_topics.corpus.dates import MOSTLY, mostly, read_dates
from ppl_topics.corpus.formula.columns import natural
from ppl_topics.errors import InputError

_CATEGORIES, _PERIODS, _RANGES = 30, 48, 8  # the most groups of each kind
_YEARS = 1400, 2200
_NUMBER = r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?"  # "007" is a code
_PACKED_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"
_PERIOD_LABELS = {"h": "%Y-%m-%d %H:00", "D": "%Y-%m-%d", "W": "%Y-%m-%d", "M": "%Y-%m", "Q": "%Y Q%q"}

#: Each value's group (−1 for none), the groups' labels, and their places in time if they have any.
Bins = tuple[np.ndarray, list[str], np.ndarray | None]


@dataclass(frozen=True, eq=False)
class Groups:
    name: str
    labels: list[str]
    members: sparse.csr_matrix  # (groups, D) of ones; a document with a list of values is in several groups
    times: np.ndarray | None  # where each period stands: its middle year, or its start as datetime64

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.members.indptr)


def columns_of(corpus: Corpus) -> Iterator[tuple[str, np.ndarray]]:
    """The columns, and the labels unless they are one of them."""
    yield from corpus.columns.items()
    labels = corpus.labels
    if labels is not None and "label" not in corpus.columns:
        some = slice(None, None, 1 + len(corpus) // 500)
        if not any(_cells(labels[some]).equals(_cells(column[some])) for column in corpus.columns.values()):
            yield "label", labels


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


def grouped(name: str, values: np.ndarray, usable: np.ndarray, least: int = 1) -> Groups:
    """Groups of the `usable` documents. With `least` above 1 nobody asked for this column, so one of identifiers is
    refused, and no value is shown that fewer documents have."""
    cells = _cells(values)
    cells = cells[usable[cells.index]]
    codes, distinct = pd.factorize(cells)
    counts = np.bincount(codes)
    if len(counts) < (2 if least > 1 else 1):
        raise InputError(f"column {name!r} has {'one value only' if len(counts) else 'no values'}")
    group, labels, times = _bins(name, pd.Series(distinct), counts, least)
    placed = group[codes] >= 0
    members = sparse.csr_matrix(
        (np.ones(placed.sum()), (group[codes][placed], cells.index[placed])), (len(labels), len(values))
    )
    members.data[:] = 1
    return Groups(name, labels, members, times)


def _cells(values: np.ndarray) -> pd.Series:
    """The values as trimmed text, indexed by row, without the empty ones."""
    cells = pd.Series(values, dtype=object).explode().dropna().astype(str).str.strip()
    return cells[cells != ""]


def _bins(name: str, distinct: pd.Series, counts: np.ndarray, least: int) -> Bins:
    if mostly(distinct.str.fullmatch(_NUMBER), counts) and not mostly(distinct.str.fullmatch(_PACKED_DATE), counts):
        numbers = pd.to_numeric(distinct, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
        numbers[~np.isfinite(numbers)] = np.nan
        known = numbers[~np.isnan(numbers)]
        if len(known):
            whole = (known % 1 == 0).all()
            if whole and mostly((numbers >= _YEARS[0]) & (numbers <= _YEARS[1]), counts) and len(known) > 3:
                return _years(np.where((numbers >= _YEARS[0]) & (numbers <= _YEARS[1]), numbers, np.nan), counts)
            if least > 1 and whole and len(known) > MOSTLY * counts.sum():
                raise InputError(f"column {name!r} looks like an identifier")
            if len(known) > 12:
                return _ranges(numbers, counts)
            return _categories(name, distinct, counts, least, numbers)
    dates = read_dates(name, distinct, counts)
    return _categories(name, distinct, counts, least) if dates is None else _periods(dates, counts)


def _categories(name: str, distinct: pd.Series, counts: np.ndarray, least: int, numbers: Any = None) -> Bins:
    """The commonest values, in their own order, and the rest together."""
    kept = [i for i in np.argsort(-counts, kind="stable")[:_CATEGORIES].tolist() if counts[i] >= least]
    if least > 1 and (not kept or counts[kept].sum() < 0.2 * counts.sum()):
        raise InputError(f"column {name!r} has too many different values")
    kept.sort(key=lambda i: (0 if numbers is None else np.nan_to_num(numbers[i], nan=np.inf), natural(distinct[i])))
    group, labels = np.full(len(counts), len(kept)), distinct[kept].tolist()
    group[kept] = range(len(kept))
    if rest := len(counts) - len(kept):
        labels.append(f"({rest:,} other value{'s' * (rest > 1)})")
    return group, labels, None


def _ranges(numbers: np.ndarray, counts: np.ndarray) -> Bins:
    """Ranges with about as many documents each, which suit skewed numbers too."""
    known = ~np.isnan(numbers)
    cuts = np.quantile(np.repeat(numbers[known], counts[known]), np.arange(1, _RANGES) / _RANGES, method="lower")
    group, keys = pd.factorize(np.where(known, np.searchsorted(cuts, numbers), np.nan), sort=True)
    ends = [(numbers[group == i].min(), numbers[group == i].max()) for i in range(len(keys))]
    shown = [list(dict.fromkeys(f"{end:.0f}" if end % 1 == 0 else f"{end:.6g}" for end in pair)) for pair in ends]
    labels = [" to ".join(pair) for pair in shown]
    # The outer ranges stay open, since an extreme value, such as the highest salary, is somebody's own.
    for place, label in ((0, f"up to {shown[0][-1]}"), (-1, f"{shown[-1][0]} or more")):
        labels[place] = label if len(shown[place]) > 1 else labels[place]
    return group, labels, None


def _years(years: np.ndarray, counts: np.ndarray) -> Bins:
    low, high = years[_bulk(years, counts)]
    width = next(width for width in (1, 2, 5, 10, 20, 50, 100, 10_000) if high - low < _most(counts) * width)
    group, keys = pd.factorize(years // width * width, sort=True)
    first, last = keys.clip(np.nanmin(years)), (keys + width - 1).clip(max=np.nanmax(years))
    return _joined(group, counts, [f"{a:.0f}" for a in first], [f"{b:.0f}" for b in last], (first + last) / 2, "–")


def _periods(dates: pd.Series, counts: np.ndarray) -> Bins:
    known = dates.dropna()
    low, high = dates[_bulk((dates - known.min()).dt.total_seconds().to_numpy(), counts)]
    # No period is shorter than the dates are precise: "2021-03" is read as the first day of its month.
    finest = 0 if (known != known.dt.normalize()).any() else 1 if (known.dt.day != 1).any() else 3
    for unit, label in list(_PERIOD_LABELS.items())[finest:]:
        if high.to_period(unit).ordinal - low.to_period(unit).ordinal < _most(counts):
            group, periods = pd.factorize(dates.dt.to_period(unit), sort=True)
            last = periods.strftime(label).tolist()
            first = periods.start_time.strftime(label).tolist() if unit == "W" else last
            return _joined(group, counts, first, last, periods.start_time.to_numpy().astype("datetime64[s]"), " to ")
    return _years(dates.dt.year.to_numpy(float, na_value=np.nan), counts)


def _most(counts: np.ndarray) -> int:
    return int(np.clip(counts.sum() // 15, 6, _PERIODS))


def _bulk(times: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which values begin and end the middle 98% of the documents. One mistyped year must not set the periods."""
    order = np.argsort(times)[: np.count_nonzero(~np.isnan(times))]
    below = np.cumsum(counts[order])
    return order[np.searchsorted(below, below[-1] * np.array([0.01, 0.99]))]


def _joined(group: np.ndarray, counts: np.ndarray, first: Any, last: Any, times: np.ndarray, dash: str) -> Bins:
    """Periods with very few documents join their neighbours, since their noise would set every chart's scale."""
    sizes = np.bincount(group[group >= 0], counts[group >= 0])
    enough, starts, held = max(min(10, sizes.sum() // 20), sizes.sum() // 400), [0], 0
    for period, size in enumerate(sizes):
        if held >= max(enough, 1) and sizes[period:].sum() >= enough:
            starts, held = [*starts, period], 0
        held += size
    runs = list(pairwise([*starts, len(sizes)]))
    labels = [dash.join(dict.fromkeys([first[start], last[end - 1]])) for start, end in runs]
    middles = [start + np.searchsorted(sizes[start:end].cumsum(), sizes[start:end].sum() / 2) for start, end in runs]
    return np.searchsorted(starts, group, "right") - 1, labels, times[middles]
