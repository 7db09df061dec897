"""Numbers as ranges, and dates as periods. No label gives away a value at the edge that few documents have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

FEW = 5  # a value that fewer documents have may tell who wrote them
PERIODS = {"hour": "h", "day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_LABELS = {"h": "%Y-%m-%d %H:00", "D": "%Y-%m-%d", "W": "%Y-%m-%d", "M": "%Y-%m", "Q": "%Y Q%q"}
_MOST_PERIODS, _RANGES = 48, 8

#: Each value's group (−1 for none), the groups' labels, and their places in time if they have any.
Bins = tuple[np.ndarray, list[str], np.ndarray | None]


@dataclass(frozen=True, eq=False)
class Tally:
    """How often each different value occurs."""

    counts: np.ndarray
    rows: np.ndarray  # the same, but the passages of one document count once
    least: int  # the fewest rows that a group may have


def ranges(numbers: np.ndarray, tally: Tally) -> Bins:
    """Ranges with about as many documents each, which suit skewed numbers too."""
    known = ~np.isnan(numbers)
    shares = np.arange(1, _RANGES) / _RANGES
    cuts = np.quantile(np.repeat(numbers[known], tally.counts[known]), shares, method="lower")
    group = pd.factorize(np.where(known, np.searchsorted(cuts, numbers), np.nan), sort=True)[0]
    starts = _starts(_summed(group, tally.counts), 1, _summed(group, tally.rows), tally.least)
    group = np.searchsorted(starts, group, "right") - 1
    ends = [(numbers[group == i].min(), numbers[group == i].max()) for i in range(len(starts))]
    shown = [list(dict.fromkeys(f"{end:.0f}" if end % 1 == 0 else f"{end:.6g}" for end in pair)) for pair in ends]
    labels = [" to ".join(pair) for pair in shown]
    # The outer ranges stay open, since an extreme value, such as the highest salary, is somebody's own.
    for place, label in ((0, f"up to {shown[0][-1]}"), (-1, f"{shown[-1][0]} or more")):
        labels[place] = label if len(shown[place]) > 1 else labels[place]
    return group, labels, None


def years(numbers: np.ndarray, tally: Tally, each: bool = False) -> Bins:
    """Runs of 1, 2, 5, 10 … years, or `each` year. Any whole numbers serve, such as days since a start."""
    numbers = np.floor(numbers)
    low, high = numbers[_bulk(numbers, tally)]
    widths = (step * 10**power for power in range(309) for step in (1, 2, 5))
    width = 1 if each else next(width for width in widths if high - low < _most(tally) * width)
    found = np.sort(np.repeat(numbers[~np.isnan(numbers)], tally.rows[~np.isnan(numbers)]))
    inside = min(FEW - 1, (len(found) - 1) // 2)
    low, high = found[[inside, -1 - inside]]  # which several documents reach
    outlying = width > 1 and found[0] < low, width > 1 and found[-1] > high

    def span(key: int) -> tuple[str, str, float]:
        first, last = max(key * width, found[0]), min(key * width + width - 1, found[-1])
        middle = ((low if first < low <= last else first) + (high if first <= high < last else last)) / 2
        return f"{first:.0f}", f"{last:.0f}", middle

    return _joined(numbers // width, tally, span, "–", each, outlying)


def periods(dates: pd.Series, tally: Tally, unit: str | None = None) -> Bins:
    """By one of `PERIODS`' units; by default the shortest that gives few enough."""
    each, known = unit is not None, dates.dropna()
    if unit is None:
        low, high = dates[_bulk((dates - known.min()).dt.total_seconds().to_numpy(), tally)]
        # No period is shorter than the dates are precise: "2021-03" is read as the first day of its month.
        finest = 0 if (known != known.dt.normalize()).any() else 1 if (known.dt.day != 1).any() else 3
        apart = {unit: high.to_period(unit).ordinal - low.to_period(unit).ordinal for unit in _LABELS}
        unit = next((unit for unit in list(apart)[finest:] if apart[unit] < _most(tally)), "Y")
    if unit == "Y":
        return years(dates.dt.year.to_numpy(float, na_value=np.nan), tally, each)

    def span(key: int) -> tuple[str, str, np.datetime64]:
        period = pd.Period(ordinal=key, freq=unit)
        first = (period.start_time if unit == "W" else period).strftime(_LABELS[unit])
        return first, period.strftime(_LABELS[unit]), np.datetime64(period.start_time, "s")

    return _joined(np.where(dates.isna(), np.nan, dates.dt.to_period(unit).array.asi8), tally, span, " to ", each)


def _most(tally: Tally) -> int:
    return int(np.clip(tally.counts.sum() // 15, 6, _MOST_PERIODS))


def _bulk(times: np.ndarray, tally: Tally) -> np.ndarray:
    """Which values begin and end the middle 98% of the documents. One mistyped year must not set the periods."""
    order = np.argsort(times)[: np.count_nonzero(~np.isnan(times))]
    below = np.cumsum(tally.rows[order])
    outside = max(0.01 * below[-1], 1.5 * (below[-1] >= 20))
    return order[np.searchsorted(below, [outside, below[-1] - int(outside)])]


def _summed(group: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.bincount(group[group >= 0], counts[group >= 0])


def _starts(sizes: np.ndarray, enough: float, rows: np.ndarray, least: int) -> list[int]:
    """Where runs of neighbours begin, so that each has `enough` documents and `least` rows."""
    below = np.cumsum(np.column_stack([np.append(0, sizes), np.append(0, rows)]), 0)
    starts = [0]
    for place in range(1, len(sizes)):
        if (np.minimum(below[place] - below[starts[-1]], below[-1] - below[place]) >= (enough, least)).all():
            starts.append(place)
    return starts


def _joined(
    ordinals: np.ndarray,
    tally: Tally,
    span: Callable[[int], Any],
    dash: str,
    each: bool,
    outlying: Sequence[bool] = (False, False),
) -> Bins:
    """Unless `each` is wanted, periods with very few documents join their neighbours, since their noise would set every
    chart's scale. `span` gives a period's first and last name, and its place in time. `outlying` ends are left open."""
    group, keys = pd.factorize(ordinals, sort=True)
    sizes, rows = _summed(group, tally.counts), _summed(group, tally.rows)
    enough = 1 if each else max(min(10, sizes.sum() // 20), sizes.sum() // 400)
    starts = _starts(sizes, enough, rows, tally.least)
    runs = list(pairwise([*starts, len(sizes)]))
    # A run is not named for a period of few documents at its edge. It reaches to the next run, or is left open.
    edges = [
        [None if end - start > 1 and rows[edge] < FEW else int(keys[edge]) for edge in (start, end - 1)]
        for start, end in runs
    ]
    edges[0][0], edges[-1][1] = None if outlying[0] else edges[0][0], None if outlying[1] else edges[-1][1]
    for (before, after), start in zip(pairwise(edges), starts[1:], strict=True):
        last, first = before[1], after[0]
        if last is None:
            last = int(keys[start - 1] + keys[start]) // 2 if first is None else first - 1
        before[1], after[0] = last, last + 1 if first is None else first

    def label(first: int | None, last: int | None) -> str:
        if first is None:
            return "any time" if last is None else f"up to {span(last)[1]}"
        return f"from {span(first)[0]}" if last is None else dash.join(dict.fromkeys([span(first)[0], span(last)[1]]))

    middles = [start + np.searchsorted(sizes[start:end].cumsum(), sizes[start:end].sum() / 2) for start, end in runs]
    times = np.array([span(int(keys[middle]))[2] for middle in middles])
    return np.searchsorted(starts, group, "right") - 1, [label(*pair) for pair in edges], times
