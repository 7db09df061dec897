"""Cells as labels and covariates."""

import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics import Corpus, InputError
from tests.saving import as_csv, read_both_ways, save


def table(folder, cells, separator=","):
    return save(folder, "a.csv", as_csv([["text", "y"], *(["word", cell] for cell in cells)], delimiter=separator))


@pytest.mark.parametrize(
    ("cells", "separator", "labels"),
    [
        (["1", "N/A", "#DIV/0!", "２"], ",", [1, None, None, 2]),
        (["None", "mild"], ",", ["None", "mild"]),
        (["north.", "North ", "North", "Süd", "Su\u0308d"], ",", ["North", "North", "North", "Süd", "Süd"]),
        (["1", "2", "other"], ",", ["1", "2", "other"]),
        (["3", "3.0", "2.5"], ",", [3, 3, 2.5]),
        (["1.234", "12.500"], ",", [1.234, 12.5]),
        (["0.125", "1.200", "3"], ",", [0.125, 1.2, 3]),
        (["4,5", "3,2", "1"], ";", [4.5, 3.2, 1]),
        (["0,5", "1,2"], ",", [0.5, 1.2]),
        (["1,2,3", "2"], ",", ["1,2,3", "2"]),
        (["$1,200.50", "-$3", "($4)"], ",", [1200.5, -3, -4]),
        (["12,50 €", "3 €"], ";", [12.5, 3]),
        (["50%", "12.5 %"], ",", [0.5, 0.125]),
        (["$", "$$"], ",", ["$", "$$"]),
        (["(1)", "(2)"], ",", ["(1)", "(2)"]),
        (["1,200", "3"], ",", "could be 1200 or 1.2"),
        (["1.200", "12.500"], ",", "could be 1.2 or 1200"),
        (["1.234", "12.345"], ";", "could be 1.234 or 1234"),
        (["1,2", "3", "2,4"], ";", "a number or a list of choices"),
        (["3,1", "2"], ",", "a number or a list of choices"),
        ([*map(str, range(30)), "about 4"], ",", "holds numbers, but also 'about 4'"),
        (["1.5", "2.5", "3", "about 4"], ",", "holds numbers, but also 'about 4'"),
    ],
)
def test_labels(tmp_path, cells, separator, labels):
    if isinstance(labels, str):
        with pytest.raises(InputError, match=labels):
            read_both_ways(table(tmp_path, cells, separator), label="y")
    else:
        corpus = read_both_ways(table(tmp_path, cells, separator), label="y")
        assert (corpus.labels.tolist(), corpus.columns["y"].tolist()) == (labels, cells)


@pytest.mark.parametrize("cells", [["$12", "€13"], ["12 kg", "3 kg"], ["USD 12", "USD 3"], ["1.1", "1.10"]])
def test_measures_and_codes_are_categories_only_when_asked(tmp_path, cells):
    with pytest.raises(InputError, match="give its kind"):
        Corpus.read(table(tmp_path, cells), covariates="y")
    corpus = Corpus.read(tmp_path / "a.csv", covariates={"y": "category"})
    assert corpus.covariates.sum(0).tolist() == corpus.covariates.sum(1).tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:LDA has no term")
def test_an_unseen_category_is_counted_aloud():
    corpus = Corpus.from_frame(pd.DataFrame({"text": ["cats", "dogs"], "y": [1, 2.5]}), covariates={"y": "category"})
    fit = pt.fit("lda", corpus, pt.inference.Gibbs(sweeps=1), num_topics=2, threads=1)
    new = pd.DataFrame({"text": "cats", "y": ["York", "1.0", "york", "", "2,5"]})
    with pytest.warns(UserWarning, match=r"2 of 5 documents have a 'y' that training did not have.*'York' \(2\)"):
        assert fit.prepare(new).covariates.tolist() == [[0, 0], [1, 0], [0, 0], [0, 0], [0, 1]]
