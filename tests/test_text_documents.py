"""Frequent words, copies, boilerplate and long documents: each is pointed out, and has its remedy."""

import html
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics import Corpus, InputError
from ppl_topics.corpus.text.sentences import passages
from tests.test_preprocessing import fitted, reloaded
from tests.test_text_words import CASES, SUBJECTS, bags


def note(corpus, start):
    (found,) = [note for note in corpus.notes if note.startswith(start)]
    return found


@pytest.fixture(scope="module")
def reviews():
    rng = np.random.default_rng(0)
    return [f"The hotel room and staff: {' '.join(rng.choice(sorted(SUBJECTS), 4))}" for _ in range(2000)]


def test_the_frequent_words_that_go_are_named_and_can_be_kept(reviews):
    assert "1,000 of the 2,000 documents: hotel, room, staff." in note(Corpus.from_texts(reviews), "Removed for")
    corpus = Corpus.from_texts(reviews, keep_words=["Hotel", "the", "yeti"], max_words=1)
    assert corpus.vocabulary == corpus.split()[0].vocabulary == ["hotel", "the"]
    assert ": room, staff." in note(corpus, "Removed for")
    assert note(corpus, "Words to keep").endswith("yeti.")


def test_kept_words_pass_every_option(tmp_path):
    texts = ["Rooms with R in 1984", "dogs and dogs", "dogs"]
    corpus = Corpus.from_texts(texts, keep_words=["rooms", "R", "1984", "with"], stem=True, min_df=2)
    assert corpus.vocabulary == ["1984", "dog", "r", "room", "with"]
    assert bags(reloaded(fitted(corpus), tmp_path).prepare(texts)) == bags(corpus)
    assert Corpus.from_tokens([["a", "b"]] * 2, keep_words=["a"], max_df=1).vocabulary == ["a"]


def test_the_demonstration_has_war_and_columns():
    corpus = pt.state_of_the_union()
    assert "war" in corpus.vocabulary and list(corpus.columns) == ["year", "president", "address"]
    assert corpus.labels.tolist() == corpus.columns["year"].tolist()
    assert len(set(zip(corpus.sources, corpus.columns["address"], strict=True))) == len(set(corpus.columns["address"]))


def test_copies_are_counted_and_do_not_mislead_the_choice_of_size():
    corpus = Corpus.read(CASES / "copies.csv")
    assert "600 of the 800" in note(corpus, "Copies")
    train, test = corpus.split(0.2)
    assert len(test) == 160 and not set(train.texts) & set(test.texts)
    assert pt.choose_num_topics(corpus, threads=1).num_topics == 4


def test_copies_may_differ_in_what_is_no_word():
    texts = ["Floods hit the town", "RT @a: floods hit the TOWN! https://t.co/x", "", "", "floods hit town twice"]
    assert Corpus.from_texts(texts).originals.tolist() == [0, 0, 2, 3, 4]


@given(st.lists(st.lists(st.sampled_from("abc"), max_size=2), min_size=2, max_size=20), st.integers(0, 9))
def test_no_split_parts_copies(documents, seed):
    parts = Corpus.from_tokens(documents, range(len(documents))).split(0.3, seed)
    train, test = ({tuple(sorted(documents[row])) for row in part.labels} for part in parts)
    assert train and test and sum(map(len, parts)) == len(documents)
    assert train & test <= {()} or len(train | test) == 1


def test_boilerplate_is_pointed_out_and_removed(tmp_path):
    found = note(Corpus.read(CASES / "boilerplate.csv", "Abstract"), "Found 3 repeated")
    assert all(part in found for part in ("Example Press Ltd.", "All rights reserved.", "[No abstract available]"))
    corpus = Corpus.read(CASES / "boilerplate.csv", "Abstract", remove_boilerplate=True)
    assert set(corpus.vocabulary) == SUBJECTS | {"study"}
    assert np.flatnonzero(corpus.empty).tolist() == list(range(9, 100, 10))
    assert "All rights reserved." in note(corpus, "Removed 3 repeated")
    assert not reloaded(fitted(corpus), tmp_path).prepare(["Rain. © 1999 EXAMPLE PRESS LTD."]).unknown.any()


@pytest.mark.parametrize(
    "frame",
    [
        "{}. Copyright © {} Example & Sons, Ltd.",
        "{} © {} Example B.V. All rights reserved",
        "Advertisement\n{}\n--\nSent from my phone, model {}",
        "<p>{}</p><p>Read more at https://example.org/{}</p>",
    ],
)
def test_boilerplate_of_other_kinds(tmp_path, frame):
    rng = np.random.default_rng(0)
    texts = [frame.format(" ".join(rng.choice(sorted(SUBJECTS), 8)), 1990 + i) for i in range(30)] + ["[deleted]"] * 3
    corpus = Corpus.from_texts(texts, remove_boilerplate=True)
    assert set(corpus.vocabulary) == SUBJECTS
    store = Corpus.prepare(texts, tmp_path / "a.ppc", remove_boilerplate=True, threads=1)
    assert (bags(store), store.notes) == (bags(corpus), corpus.notes)


@pytest.mark.parametrize("name", ["copies.csv", "war.csv", "links.csv"])
def test_copies_and_common_answers_are_no_boilerplate(name):
    assert not Corpus.read(CASES / name, remove_boilerplate=True).preprocessor.boilerplate


def test_a_long_document_is_pointed_out_and_cut():
    corpus = Corpus.read(CASES / "one-long.csv")
    assert "document 60, with 94%" in note(corpus, "One document has most")
    cut = Corpus.read(CASES / "one-long.csv", passages=100)
    assert cut.sources.tolist() == [*range(60), *[60] * 100] and corpus.sources is None
    assert cut.lengths.max() == 100 and (cut.counts.sum(0) == corpus.counts.sum(0)).all()
    assert note(cut, "The 160 documents").endswith("of 61 documents. Those of document 60 hold 94% of the tokens.")


def test_passages_keep_their_sources_data_and_stay_together():
    texts = [" ".join(f"w{row}x{i}" for i in range(3 * row)) for row in range(10)]
    frame = pd.DataFrame({"text": texts, "name": list("abcdefghij"), "age": range(10)})
    corpus = Corpus.from_frame(frame, label="name", covariates="age", passages=4)
    assert len(corpus) > 30 and corpus.sources.tolist() == corpus.covariates[:, 0].tolist()
    assert corpus.labels.tolist() == corpus.columns["name"].tolist() == frame.name[corpus.sources].tolist()
    assert corpus.in_passages(1).sources.max() == 9
    train, test = corpus.split(0.3)
    assert len(test) and not set(train.sources) & set(test.sources)
    with pytest.warns(pt.InputWarning, match="does not model age"):
        fit = fitted(train)
    assert fit.prepare(test).sources.tolist() == test.columns["age"].tolist()
    with pytest.raises(InputError, match="cut from text"):
        Corpus.from_tokens([["a"]]).in_passages(5)


@given(st.text(st.sampled_from("ab .\n©"), max_size=80), st.integers(1, 8))
def test_passages_add_up_to_their_text(text, size):
    parts = passages(text, size)
    assert "".join(parts) == text and all(len(part.split()) <= size for part in parts)


def test_the_choice_of_size_holds_passages_out_with_their_source(monkeypatch):
    rng, trained, fit = np.random.default_rng(0), [], pt.diagnostics.sizing.catalog.fit
    texts = [" ".join(f"w{row}x{i}" for i in rng.integers(30, size=40)) for row in range(15)]
    monkeypatch.setattr(
        pt.diagnostics.sizing.catalog,
        "fit",
        lambda model, train, *a, **k: trained.append(train) or fit(model, train, *a, **k),
    )
    pt.choose_num_topics(Corpus.from_texts(texts, passages=10), 2, threads=1)
    for train in trained:
        sources = Counter(next(iter(bag)).split("x")[0] for bag in bags(train))
        assert list(sources.values()) == [4] * 12
    assert len(trained) == 5


def test_passages_end_with_sentences_and_break_no_word():
    assert passages("One two three. Four five. Six seven eight ten.", 5) == [
        "One two three. Four five. ",
        "Six seven eight ten.",
    ]
    assert passages("the govern-\nment fell over", 2) == ["the govern-\nment ", "fell over"]
    assert passages("房间非常干净。早餐很好吃。", 4) == ["房间非常干净。", "早餐很好吃。"]


def method(path):
    page = Path(path).read_text("utf-8")
    return html.unescape(page[page.index('<section id="method">') : page.index('<section id="sharing">')])


def test_the_report_lists_the_options_and_what_they_removed(tmp_path, reviews):
    texts = [f"{text}. Sent from <my> telephone." for text in reviews]
    corpus = Corpus.from_texts(texts, more_stop_words=["Smithers"], max_df=0.6)
    fit, path = fitted(corpus), tmp_path / "report.html"
    for documents in None, corpus:
        shown = method(pt.report(fit, path, documents, diagnostics=False))
        assert "5 words, 10,000 tokens (38%): hotel, room, staff, sent, telephone" in shown
        assert "English, detected" in shown and "Sent from <my> telephone." in shown and "smithers" not in shown.lower()
    assert "<my>" not in path.read_text("utf-8")
    assert "Sent from" not in method(pt.report(fit, path, excerpts=False, diagnostics=False))
    shown = method(pt.report(reloaded(fit, tmp_path), path, diagnostics=False))
    assert "max_df</th><td><bdi>0.6<" in shown and "English, detected" in shown


def test_a_cell_that_the_report_quotes_is_an_excerpt(tmp_path):
    (tmp_path / "a.csv").write_text("My room's fan was loud\nThe bed was soft\nThe tea was cold\n")
    fit, path = fitted(Corpus.read(tmp_path / "a.csv")), tmp_path / "report.html"
    assert "room's fan" in method(pt.report(fit, path, diagnostics=False))
    shown = method(pt.report(fit, path, excerpts=False, diagnostics=False))
    assert "taken as the header" in shown and "fan" not in shown
