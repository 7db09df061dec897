"""How a column becomes groups of documents."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics.errors import InputWarning
from ppl_topics.viz import groups
from tests.report_data import content_of, survey


def grouped(values, least=1, name="c", **options):
    return groups.grouped(name, np.fromiter(values, object), np.ones(len(values), bool), least, **options)


DAYS = pd.date_range("2021-01-05", "2021-04-25", freq="D")


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y%m%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%m/%d/%y",
        "%b %d, %Y",
        "%d %B %Y",
        "%Y-%m-%dT10:00:00Z",
    ],
)
def test_dates_give_the_same_months_however_they_are_written(form):
    found = grouped([*DAYS.strftime(form), "n/a", "", None])
    assert found.labels == ["2021-01", "2021-02", "2021-03", "2021-04"]
    assert found.sizes.tolist() == [27, 28, 31, 25] and found.times.dtype.kind == "M"


def test_a_stray_date_joins_its_neighbour_and_leaves_the_periods_alone():
    found = grouped(["1921-01-05", *DAYS.strftime("%Y-%m-%d"), "2021-09-30"])
    assert found.labels == ["up to 2021-01", "2021-02", "2021-03", "from 2021-04"]
    assert found.sizes.tolist() == [28, 28, 31, 26] and str(found.times[0]).startswith("2021-01-01")


def test_dates_that_read_both_ways_are_refused():
    with pytest.raises(pt.InputError, match="01/02/2021 could have its day or month first"):
        grouped(["01/02/2021", "03/04/2021", "05/05/2021"])


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (["10", " 2", "2", "1"], ["1", "2", "10"]),
        (["007", "7", "08"], ["007", "7", "08"]),
        (["week 10", "week 2", "Other"], ["Other", "week 2", "week 10"]),
        ([["a", "b", "a"], ["b"], []], ["a", "b"]),
        ([1991, 1992, 2003, 2011, 9999.0] + [2011] * 9, ["up to 1994", "2000–2004", "2010–2011"]),
        (list(DAYS[:3]), ["2021-01-05", "2021-01-06", "2021-01-07"]),
        (["2021-01", "2021-02"], ["2021-01", "2021-02"]),
        (["Jan 2021", "Dec. 2020", "Sept 2020"], ["2020-09", "2020-12", "2021-01"]),
        ([2.0**k for k in range(16)], ["up to 2", *(f"{4**k} to {2 * 4**k}" for k in range(1, 7)), "16384 or more"]),
        ([True, False], ["False", "True"]),
    ],
    ids=["numbers", "codes", "names", "lists", "years", "timestamps", "months", "named months", "skewed", "flags"],
)
def test_a_column_makes_groups_in_order(values, labels):
    assert grouped(values).labels == labels


CELLS = st.none() | st.text(max_size=12) | st.floats() | st.integers() | st.dates().map(str) | st.datetimes()


@given(st.lists(CELLS, min_size=1, max_size=40) | st.lists(st.datetimes().map(str), min_size=1))
def test_any_column_gives_groups_that_do_not_overlap_or_a_reason(values):
    try:
        found = grouped(values)
    except pt.InputError as error:
        assert "column 'c'" in str(error)
    else:
        assert found.members.sum(0).max() == 1 and found.sizes.min() > 0 and len(found.labels) <= 60


@pytest.mark.parametrize(
    "labels",
    [
        ["January", "February", "April", "December", "unknown"],
        ["Jan.", "Feb.", "Sept.", "Oct."],
        ["März", "Mai", "Juli", "Dezember"],
        ["Nov-19", "Dec-19", "Jan-20", "Apr-20"],
        ["Q4 2019", "Q1 2020", "Q2 2020"],
        ["Mon", "Tue", "Fri", "Sun"],
        ["Strongly disagree", "Disagree", "Neutral", "Agree"],
        ["April", "Bob", "June", "Mary", "Zoe"],
    ],
    ids=lambda labels: labels[0],
)
def test_months_days_and_scales_come_in_their_own_order(labels):
    assert grouped(labels[::-1]).labels == labels


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        (["4", "4.0", 4, 4.0, "4.50", "4.5", 4.5, "n/a"] + ["5"] * 4, {"4": 4, "4.5": 3, "5": 4, "n/a": 1}),
        (["4.0", "4", "good", "bad"], {"4": 2, "bad": 1, "good": 1}),
        (["north", "North", "North ", "South"], {"North": 3, "South": 1}),
        (["$9.50", "$1,200.00", "$80.00"], {"$9.50": 1, "$80.00": 1, "$1,200.00": 1}),
    ],
    ids=["numbers", "mixed", "case", "money"],
)
def test_one_value_in_several_spellings_is_one_group(values, sizes):
    found = grouped(values)
    assert list(zip(found.labels, found.sizes, strict=True)) == list(sizes.items())


def drawn(values, size=600):
    return np.random.default_rng(0).choice(values, size).tolist()


SPARSE = np.random.default_rng(1).integers(70_000, 640_000, 25)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("c", drawn(SPARSE), "category"),
        ("label", drawn(range(20)), "category"),
        ("c", drawn(range(10_001, 10_026)), "category"),
        ("postcode", drawn(range(2000, 2025)), "category"),
        ("storeID", drawn(range(5, 130, 5)), "category"),
        ("hotel price", drawn(SPARSE), "number"),
        ("c", drawn(range(1400, 2201)), "number"),
        ("c", drawn(range(1400, 2001, 25)), "number"),
        ("Rent", drawn(range(1900, 2020)), "number"),
        ("c", drawn(range(18, 80)), "number"),
        ("c", drawn(range(30_000, 90_000, 500)), "number"),
        ("c", drawn(range(100, 3000)), "number"),
        ("c", drawn(range(1790, 2021)), "date"),
        ("decade", drawn(range(1790, 2021, 10)), "date"),
    ],
    ids=lambda each: each if isinstance(each, str) else f"{min(each)}-{max(each)}",
)
def test_whole_numbers_are_codes_amounts_or_years(name, values, kind):
    for least in (1, 5):
        found = grouped(values, least, name)
        assert found.guess == kind and (found.times is not None) == (kind == "date")
        assert (found.labels == [str(value) for value in sorted(set(values))]) == (kind == "category")


def test_postcodes_with_a_leading_zero_are_kept():
    assert grouped(["02134", *drawn(range(10_001, 10_020))]).labels[0] == "02134"


def test_a_kind_overrides_the_guess_alike_in_the_frame_and_the_page(tmp_path):
    fit, numbers = survey(), 2000 + np.arange(120) % 15
    fit = replace(fit, corpus=fit.corpus.with_columns({"n": numbers, "a:date": numbers % 2}))
    sizes = pd.Series(pd.Categorical(["S", "L", "M"] * 40, ["S", "M", "L"]), name="size")
    cases = [
        ("n", "2000–2001"),
        ("n:category", "2000"),
        ("N: Number", "up to 2001"),
        ("n:year", "2000"),
        ("when:quarter", "2021 Q1"),
        ("when:day", "2021-01-01"),
        ("a:date", "0"),
        (sizes, "S"),
        (pd.Series(numbers, name="m:number"), "up to 2001"),
    ]
    path = pt.report(fit, tmp_path / "r.html", by=[by for by, _ in cases], diagnostics=False)
    for (by, first), column in zip(cases, content_of(path)["columns"], strict=True):
        with pytest.warns(InputWarning, match="no draws"):
            labels = pt.viz.prevalence_by(fit, by).group.unique().tolist()
        assert labels == column["labels"] and labels[0] == first
    for by, message in [("n:code", "category"), ("n:month", "no months"), ("email:number", "not hold numbers")]:
        with pytest.raises(pt.InputError, match=message):
            pt.viz.prevalence_by(fit, by)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("c", ["ann@example.org", "Bo <bo@example.org>"]),
        ("c", ["+44 20 7946 0958", "(555) 010-4477"]),
        ("c", ["192.0.2.1", "192.0.2.2"]),
        ("Customer name", ["Ann Lee", "Bo Ek"]),
        ("patient_id", [17, 18]),
    ],
    ids=lambda each: str(each[0]),
)
def test_who_wrote_a_document_is_shown_only_if_asked(name, values):
    assert len(grouped(values * 20, 1, name).labels) == 2
    with pytest.raises(pt.InputError, match=r"addresses or telephone|who wrote"):
        grouped(values * 20, 5, name)
    assert grouped(["web", "shop"] * 20 + ["ann@example.org"] * 9, 5, "customer type").labels[:2] == ["shop", "web"]


@pytest.mark.parametrize(
    ("usual", "stray", "secret"),
    [
        (DAYS.strftime("%Y-%m-%d"), "1987-06-05", "1987"),
        (DAYS[:30].strftime("%Y-%m-%d"), "2033-06-05", "2033"),
        (["2001-03-04", "2001-04-04", "2021-03-04", "2021-04-04"] * 40, "2011-01-01", "2011"),
        (list(range(1960, 2011)) * 3, 2013, "2013"),
        ([*np.arange(14) / 2, *[7.5] * 20], 987.5, "987"),
    ],
    ids=["early", "late", "between", "year", "amount"],
)
def test_one_rows_outlying_value_is_in_no_label(usual, stray, secret):
    for copies in (1, 9):  # passages of one document
        values, sources = [*usual, *[stray] * copies], np.minimum(np.arange(len(usual) + copies), len(usual))
        found = grouped(values, 5, sources=sources)
        assert secret not in f"{found.labels} {found.times}" and found.sizes.sum() == len(values)
