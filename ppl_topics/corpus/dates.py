"""Cells as dates."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ppl_topics.errors import InputError

MOSTLY = 0.9  # a column of dates or numbers may have a few cells such as "n/a"


def mostly(flags: Any, counts: np.ndarray) -> bool:
    return bool(counts @ np.asarray(flags, bool) >= MOSTLY * counts.sum())


def in_years(dates: pd.Series) -> np.ndarray:
    """2020-07-02 is 2020.5."""
    days = dates.dt.day_of_year - 1 + (dates - dates.dt.normalize()).dt.total_seconds() / 86_400
    return (dates.dt.year + days / (365 + dates.dt.is_leap_year)).to_numpy(float, na_value=np.nan)


def read_dates(name: str, distinct: pd.Series, counts: np.ndarray) -> pd.Series | None:
    """Texts, each of `counts` cells, as dates in one format, if they are. Times with a zone are taken in UTC."""
    some = distinct.iloc[:: 1 + len(distinct) // 8]
    some = some[some.str.len().between(6, 40) & some.str.contains(r"\d\d")]
    if some.empty:
        return None
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a guess has its day first
        guesses = {guess_datetime_format(cell, dayfirst=first) or "" for cell in some for first in (False, True)}
    if not some.str.contains(r"\d{4}").any():  # pandas guesses no year of two digits
        guesses = {mark.join([*order, "%y"]) for mark in "/.-" for order in (("%d", "%m"), ("%m", "%d"))}
    formats = [form for form in sorted(guesses) if "%y" in form.lower() and not re.match("%Y[^%]?%d", form)]
    readings = [
        pd.to_datetime(distinct, format=form, errors="coerce", utc=True).dt.tz_localize(None)
        for form in ["ISO8601"] * bool(some.str.match(r"\d{4}-\d\d").any()) + formats
    ]
    readings = sorted((dates for dates in readings if mostly(dates.notna(), counts)), key=lambda dates: -dates.count())
    if not readings:
        return None
    best, *rivals = (dates for dates in readings if dates.count() == readings[0].count())
    for rival in rivals:
        if (differ := (best != rival) & best.notna() & rival.notna()).any():
            example = distinct[differ].iloc[0]
            raise InputError(f"in column {name!r}, {example} could have its day or month first; write year-month-day")
    return best
