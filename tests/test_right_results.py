"""Nothing about a result is lost, guessed or ignored in silence."""

import io
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import ppl_topics as pt
from ppl_topics import models
from ppl_topics.cli import main
from ppl_topics.errors import InputWarning
from ppl_topics.evaluation.held_out import completion, hold_out
from ppl_topics.inference import NUTS, SVI, AnchorWords, Gibbs, unused
from ppl_topics.inference.anchors.space import label_means
from tests import tiny

TEXTS = ["cat dog leash", "rice bean soup", "dog kitten cat", "soup onion rice"] * 5
TOPICS = pt.from_topics([[4, 3, 2, 1], [1, 2, 3, 4]], list("abcd"))


@pytest.fixture(scope="module")
def anchored():
    fit = pt.fit("anchor", tiny.corpus(), AnchorWords(anchors=["w0", "w6", "w12", "w18"]), num_topics=4, threads=1)
    return fit.named({0: "A", 1: "B", 3: "D"})


@pytest.mark.parametrize(
    ("edit", "names"),
    [
        ({"remove": ["w6"]}, ["A", "", "D"]),
        ({"remove": ["w18"], "add": ["w19"]}, ["A", "B", "", ""]),
        ({"combine": ["w0", "w6"]}, ["A + B", "", "D"]),
        ({"combine": ["w12", "w18"], "remove": ["w0"]}, ["B", "D"]),
        ({"combine": [["w6", "w7"], ["w13", "w14"]]}, ["A", "B", "", "D", ""]),
    ],
)
def test_names_follow_their_topics_through_an_edit(anchored, edit, names):
    edited = pt.edit_anchors(anchored, **edit)
    assert edited.topic_notes()["name"] == names
    assert max(topic for _, topic in edited.names) < len(names)


def test_the_names_of_seeded_topics_follow_too():
    fit = pt.fit("anchor", tiny.corpus(), num_topics=3, seed_words={"A": ["w0"], "B": ["w6", "w7"]}, threads=1)
    assert pt.edit_anchors(fit, remove=["w0"]).topic_notes()["name"] == ["B", ""]
    assert pt.edit_anchors(fit, remove=["w7"]).topic_notes()["name"] == ["A", "B", ""]


@pytest.mark.parametrize(
    ("model", "engine", "name"),
    [
        (models.PGBN([3, 2], hidden_dim=7), Gibbs(), "hidden_dim"),
        (models.ProdLDA(3, hidden_dim=7), NUTS(), "hidden_dim"),
        (models.ProdLDA(3), SVI(collapsed=False), "collapsed"),
        (models.LDA(3, seed_weight=7), Gibbs(), "seed_weight"),
        (models.PGBN(rate=1, rate_prior=[2, 2]), Gibbs(), "rate_prior"),
        (models.GraphLDA(kappa=2), Gibbs(), "kappa"),
        (models.GraphLDA(levels="dirichlet", tau_prior=(1, 1)), Gibbs(), "tau_prior"),
        (models.SLDA(noise=0.5), AnchorWords(), "noise"),
        (models.SLDA(coefficient_scale=1), AnchorWords(), "coefficient_scale"),
        (models.LDA(), AnchorWords(label_weight=1), "label_weight"),
        (models.LDA(), Gibbs(start=AnchorWords(inference="direct")), "inference"),
    ],
)
def test_a_setting_that_would_be_ignored_is_named(model, engine, name):
    (sentence,) = unused.sentences(model, engine, tiny.corpus())
    assert f"setting {name} is ignored" in sentence


@pytest.mark.parametrize("name", pt.catalog.CATALOG)
def test_defaults_are_not_called_ignored_and_covariates_are(name):
    model, engine = pt.catalog.create(name), pt.catalog.entry(name).engine()
    assert not list(unused.sentences(model, engine, tiny.corpus()))
    (sentence,) = unused.sentences(model, engine, tiny.corpus().with_data(covariates=np.ones((30, 1))))
    assert "covariates" in sentence


def test_a_fit_warns_at_the_callers_line():
    with pytest.warns(InputWarning, match="seed_weight") as caught:
        pt.fit("lda", tiny.corpus(), Gibbs(2), seed_weight=3, threads=1)
    assert caught[0].filename == __file__
    assert not list(unused.sentences(tiny.model("whai"), tiny.engine("whai"), tiny.corpus()))


def test_refining_without_an_encoder_is_noted():
    with pytest.warns(InputWarning, match="no encoder"):
        TOPICS.transform([["a"]], refine=5)


@pytest.mark.parametrize("window", [None, 3])
def test_coherence_names_the_words_that_the_reference_lacks(window):
    with pytest.warns(InputWarning, match=r"lack 1 of .*: d$"):
        assert isinstance(pt.coherence(TOPICS, [["a", "b"], ["c"]], top=2, window=window), float)


@given(st.lists(st.lists(st.integers(0, 3), min_size=4, max_size=4), max_size=8), st.integers(0, 10**6))
def test_perplexity_scores_every_document_of_two_words_and_counts_the_rest(rows, seed):
    corpus = pt.Corpus.from_counts([[1, 0, 1, 0], *rows], list("abcd"))
    seen, held = completion(corpus, seed=seed)
    assert (seen.counts + held != corpus.counts).nnz == 0 and held.data.min() > 0
    assert list(held.getnnz(1) > 0) == list(corpus.lengths > 1) and list(seen.empty) == list(corpus.empty)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert 2.5 <= pt.perplexity(TOPICS, corpus, seed=seed) <= 10
    short = (corpus.lengths < 2).sum()
    assert [f"leaves out {short} of {len(corpus)} " in str(each.message) for each in caught] == [True] * bool(short)


def test_a_short_documents_held_out_token_is_any_of_its_tokens_alike(planted):
    held = completion(pt.Corpus.from_counts([[1, 0, 2]] * 3000, list("abc")))[1].sum(0).A1
    assert held[0] / held.sum() == pytest.approx(1 / 3, abs=0.025)
    assert (completion(planted[0])[1] != hold_out(planted[0])[1]).nnz == 0, "long documents are split as by chance"
    with pytest.raises(pt.InputError, match="none of the 2 test documents"):
        pt.perplexity(TOPICS, [["a"], []])


@pytest.mark.parametrize("name", ["prodlda", "whai"])
@pytest.mark.parametrize("dtypes", [(torch.float32, torch.float64), (torch.float64, torch.float32)], ids=str)
def test_a_fit_reads_new_documents_whatever_torchs_default_dtype_has_become(name, dtypes, tmp_path, request):
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(dtypes[0])
    fit = pt.fit(tiny.model(name), tiny.corpus(), tiny.engine(name, 1, start="random"), threads=1)
    expected = fit.transform(tiny.corpus())
    fit.save(tmp_path / "a.ppt")
    torch.set_default_dtype(dtypes[1])
    for each in (fit, pt.load(tmp_path / "a.ppt")):
        np.testing.assert_array_equal(each.transform(tiny.corpus()), expected)
        assert np.isfinite(pt.perplexity(each, tiny.corpus(), inference="own"))
    assert pt.diagnose(fit, brief=True).findings and torch.get_default_dtype() == dtypes[1]


def test_label_means_are_smoothed_as_the_manual_says():
    counts, labels = sparse.csr_matrix([[1, 0], [0, 1], [0, 1], [0, 1]]), np.array([[1.0], [0], [0], [0]])
    assert label_means(counts, labels, "presence")[0, 0] == pytest.approx((1 + 30 / 4) / (1 + 30))
    manual = (Path(__file__).parents[1] / "docs/anchors.md").read_text(encoding="utf-8")
    assert "30 more documents" in manual.partition("## Departures")[2]


def estimator(X):
    return pt.TopicEstimator("lda", 2, engine_settings={"sweeps": 12}, threads=1).fit(X)


@pytest.mark.parametrize(
    "X",
    [
        np.array(TEXTS)[:, None],
        np.array([None, *TEXTS])[:, None],
        [[t] for t in TEXTS],
        TEXTS,
        pd.DataFrame({"text": TEXTS}),
    ],
    ids=["array", "missing first", "nested list", "list", "frame"],
)
def test_an_estimator_fitted_on_texts_reads_a_column_as_texts(X):
    fitted = estimator(X)
    expected = fitted.fit_.transform([None, "Cat, dog!", "Rice"])
    assert expected[1:].max(1).min() > 0.6
    for given_ in ([[None], ["Cat, dog!"], ["Rice"]], np.array([[np.nan], ["Cat, dog!"], ["Rice"]], object)):
        np.testing.assert_array_equal(fitted.transform(given_), expected)
    np.testing.assert_array_equal(fitted.transform([["Rice"]]), expected[2:])
    np.testing.assert_array_equal(fitted.transform([None]), expected[:1])
    with pytest.raises(pt.InputError, match="do not each hold one"):
        fitted.transform([["7", "cat dog leash"]])
    with pytest.raises(pt.InputError, match="not counts"):
        fitted.transform([[1, 2]])


def test_an_estimator_fitted_on_tokens_or_counts_keeps_to_those():
    fitted = estimator([["New York", "city"], ["rice", "bean"]] * 9)
    expected = fitted.fit_.transform([["New York"], []])
    np.testing.assert_array_equal(fitted.transform(np.array([["New York"]])), expected[:1])
    np.testing.assert_array_equal(fitted.transform([[]]), expected[1:])
    fitted = estimator(frame := pd.DataFrame(tiny.counts(), columns=tiny.WORDS))
    np.testing.assert_array_equal(fitted.transform(frame.astype(object)), fitted.transform(frame))


def test_the_commands_say_what_they_leave_out(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": TEXTS, "town": ["x", "y"] * 10}).to_csv("in.csv", index=False)
    Path("new.csv").write_text("text,town\ncat dog,x\nrice,y\n")

    def run(command, code=0):
        assert main(command.split()) == code
        return capsys.readouterr()

    said = run("fit in.csv --topics 2 --sweeps 4 --label town --covariates town --out out --quiet").err
    assert "--label plays no part" in said and "note: LDA has no term for covariates, so it does not model town" in said
    out, said = run("evaluate out new.csv --json")
    assert json.loads(out)["documents too short for perplexity"] == 1
    assert "note: perplexity leaves out 1 of 2" in said and "note: the reference documents lack 5" in said
    Path("titled.csv").write_text("\ntext,town\ncat dog,x\nrice bean,y\n")
    assert pd.read_csv(io.StringIO(run("transform out titled.csv").out)).source_row.tolist() == [3, 4]
    assert pd.read_csv("out/documents.csv").source_row.tolist() == list(range(2, 22))
    passages = pd.read_csv(io.StringIO(run("transform out in.csv --passages 2").out))
    assert (passages.source + 2 == passages.source_row).all()
    Path("folder").mkdir()
    Path("folder/a.txt").write_text("cat dog")
    Path("folder/b.png").write_bytes(b"\x89PNG\0")
    assert "b.png" in run("transform out folder").err and "b.png" in run("fit folder --topics 1 --out one").err
    assert "none of these" in run("compare in.csv --model lda,hlda --epochs 3", 2).err
