import json

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppl_topics import Corpus, InputError
from ppl_topics.corpus.formula import Formula
from ppl_topics.errors import InputWarning

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "treat": RNG.integers(0, 2, 80),
        "party": RNG.choice(["Green", "Labour", "Tory"], 80),
        "day": RNG.uniform(1, 300, 80),
        "school": RNG.integers(5, 12, 80),
        "date": pd.date_range("2019-01-01", periods=80, freq="9D").strftime("%d/%m/%Y"),
    }
)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("~ treat * party", None),
        ("0 + party + party:day", None),
        ("~ party * bs(day, df=5) + C(school)", None),
        ("~ scale(log(day)) + I(day^2 / 3) + center(treat)", "scale(log(day)) + I(day**2 / 3) + center(treat)"),
        ("~ (1 | school) + Treat + s(day)", "treat + bs(day, df=10)"),
        ("~ C(party, reference='tory')", "C(party, contr.treatment('Tory'))"),
    ],
)
def test_a_design_is_formulaics_own_and_codes_new_documents_alike(ours, theirs):
    formula = Formula.of(ours, FRAME)
    expected = formulaic.model_matrix(theirs or ours, FRAME).to_numpy(float)
    assert formula.encode(FRAME) == pytest.approx(expected)
    loaded = Formula.from_state(json.loads(json.dumps(formula.state())))
    assert loaded == formula
    assert loaded.encode(FRAME[7:9].astype(str)) == pytest.approx(expected[7:9])
    assert loaded.encode(FRAME.iloc[3].to_dict()) == pytest.approx(expected[3:4])


def test_names_groups_and_dates():
    corpus = Corpus.from_frame(FRAME.assign(text="some words here"), min_df=1, max_df=1.0)
    formula = Formula.of("~ treat * party + date + (1|school)", corpus)
    assert formula.names[:5] == ("Intercept", "treat", "party[Labour]", "party[Tory]", "date")
    assert formula.names[5:] == ("treat:party[Labour]", "treat:party[Tory]")
    assert (formula.group_index(corpus)[:, 0] == FRAME.school - 5).all()
    assert formula.group_index({"school": [11.0, 99]}).tolist() == [[6], [-1]]
    assert formula.encode({"treat": 0, "party": " green", "date": ["2020-07-02"]})[0, 4] == 2020.5
    ranked = pd.DataFrame({"arm": pd.Categorical([1, 2, 3, 3], [3, 9, 1, 2])})
    assert Formula.of("arm", ranked).names == ("Intercept", "arm[1]", "arm[2]")
    assert Formula.of("(1 | school)", corpus).encode(corpus).shape == (80, 1)
    with pytest.warns(InputWarning, match="outside a spline's range"):
        ends = Formula.of("s(day)", FRAME).encode({"day": [FRAME.day.max(), 1000]})
    assert (ends[0] == ends[1]).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("~ age", "no column 'age'; they have 'treat'"),
        ("~ gap", "'gap' is missing for 1 of 80 documents, first for document 4"),
        ("~ treat + I(1 - treat)", "collinear: 'I.1 - treat.' follows from 'Intercept', 'treat'"),
        ("~ same", "one value only"),
        ("~ log(treat)", "no finite value"),
        ("~ s(party)", "needs numbers"),
        ("~ bs(day, df=2)", "df must be"),
        ("day ~ treat", "nothing goes before"),
        ("~ (day | school)", "must be an intercept"),
        ("~ treat party", "backticks"),
        ("~ C(party, 'Whig')", "no level 'Whig'"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(InputError, match=message):
        Formula.of(text, FRAME.assign(gap=FRAME.day.mask(FRAME.index == 4), same=3))


def test_a_formula_cannot_run_code(tmp_path):
    call = f"open({str(tmp_path / 'made')!r}, 'w')"
    state = Formula.of("~ day", FRAME).state()
    for text in (call, f"I({call})", f"{{{call}}}", f"bs(day, df={call})", f"C(day, {call})", "I(day.sum())", "day[0]"):
        with pytest.raises(InputError):
            Formula.of(f"~ day + {text}", FRAME)
        with pytest.raises(InputError):
            Formula.from_state(state | {"text": f"~ {text}"}).encode(FRAME)
    assert Formula.of(f"~ `{call}`", {call: FRAME.day}).names == ("Intercept", call)
    assert not list(tmp_path.iterdir())


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text("ab1 _.()[]{}'\"+~|:%é", min_size=1, max_size=8).filter(str.strip))
def test_any_quoted_name_is_only_a_name(name):
    formula = Formula.of(f"~ `{name}` + log(`{name}`)", {name: FRAME.day})
    assert formula.encode({name: [2.0]}) == pytest.approx(np.array([[1, 2, np.log(2)]]))
