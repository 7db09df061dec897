"""Ratings, the intervals of their effects, and negation."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics.corpus import Corpus
from ppl_topics.inference import SVI, Gibbs
from ppl_topics.models import LDA, SLDA
from ppl_topics.models.parts.response import Response
from ppl_topics.viz import estimates
from tests.test_anchor_words import reloaded

EFFECTS = np.array([-1.0, 0, 1])


def rated(seed=0):
    corpus, truth = pt.simulate(LDA(3, 0.3, 0.05), 300, 30, 90, seed)
    noise = 0.5 * np.random.default_rng(seed).standard_normal(300)
    stars = np.clip(np.round(3 + truth["doc_topic"] @ EFFECTS + noise), 1, 5).astype(int)
    return corpus.with_data(pd.Series(stars, name="stars")), truth


@pytest.mark.parametrize(
    ("name", "engine"), [("slda", Gibbs(50, thin=1)), ("slda-theta", SVI(40)), ("supanchor", None)]
)
def test_ratings_are_ordered_with_effects_in_their_unit(name, engine, tmp_path):
    corpus, truth = rated()
    fit = pt.fit(name, corpus, engine, num_topics=3, threads=1)
    loaded = reloaded(fit, tmp_path)
    table = pt.label_effects(loaded, 0.999).iloc[pt.match_topics(truth["topic_word"], fit.topic_word())]
    assert table.estimate.to_numpy() == pytest.approx(EFFECTS, abs=0.2)
    if name != "supanchor":
        assert ((table.low < EFFECTS) & (table.high > EFFECTS) & (table.high - table.low < 0.6)).all()
    assert loaded.classes() == [1, 2, 3, 4, 5] and estimates.effects(loaded).unit == "units of stars"
    assert np.mean(loaded.predict(corpus) == corpus.labels) > 0.5
    np.testing.assert_array_equal(loaded.predict_proba(corpus), fit.predict_proba(corpus))


def test_intervals_cover_as_often_as_they_say():
    covered = []
    for seed in range(12):
        corpus, truth = rated(seed)
        fit = pt.fit(SLDA(3), corpus, Gibbs(60, thin=1), threads=1)
        order = pt.match_topics(truth["topic_word"], fit.topic_word())
        tables = (pt.label_effects(fit, probability).iloc[order] for probability in (0.95, 0.5))
        covered.append([np.mean((table.low < EFFECTS) & (table.high > EFFECTS)) for table in tables])
    wide, narrow = np.mean(covered, 0)
    assert wide > 0.85 and 0.3 < narrow < 0.75


def test_numbers_that_only_name_classes_stay_classes():
    corpus, truth = rated()
    for first in (0, 1):
        assert Response.of((truth["doc_topic"].argmax(1) + first).tolist(), None, corpus.counts).kind == "multiclass"
    assert Response.of((corpus.labels - 1).tolist(), None, corpus.counts).kind == "ordered"
    assert Response.of([1, 2, 3, 99], None).kind == "multiclass"
    assert SLDA(classes=[1, 2, 3, 4, 5]).coding.kind == "multiclass"  # as a saved fit of classes has it


def test_ratings_that_are_words_need_their_order():
    corpus, words = rated()[0], ["awful", "poor", "fair", "good", "great"]
    worded = corpus.with_data([words[stars - 1] for stars in corpus.labels])
    with pytest.raises(pt.InputError, match="need their order"):
        pt.fit(SLDA(3, response="ordered"), worded)
    first = pt.fit(SLDA(3, response="ordered", classes=words), worded, Gibbs(8), threads=1)
    assert first.effects().tolist() == pt.fit(SLDA(3), corpus, Gibbs(8), threads=1).effects().tolist()
    assert first.classes() == words and estimates.effects(first).unit == "steps of the label"


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("not clean, never friendly", {}, "not_clean not_friendly"),
        ("It WASN’T very clean or quiet. No towels!", {}, "no_towels not_clean not_quiet"),
        ("didn&#39;t like it; not only cheap", {}, "cheap not_like"),
        ("Dirty? No. Clean, not in the centre", {}, "centre clean dirty"),
        ("never cleaned rooms", {"stem": True}, "not_clean room"),
        ("nicht sehr sauber, keine Handtücher", {"language": "de"}, "kein_handtücher nicht_sauber"),
    ],
)
def test_a_negation_joins_its_word(text, options, words):
    assert Corpus.from_texts([text], negation=True, **{"language": "en"} | options).vocabulary == words.split()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["not", "no", "isn't", "very", "or", "clean", "bed", ",", "."]), max_size=8))
def test_negation_loses_no_word(tokens):
    plain, joined = (Corpus.from_texts([" ".join(tokens)], language="en", negation=each) for each in (False, True))
    assert plain.num_tokens == joined.num_tokens


def test_a_pool_of_rare_negated_words_is_not_listed_as_a_word(tmp_path):
    rare = ["".join(letters) for letters in itertools.product("bcdfg", "aeiou", "klmnp", "z")]
    texts = [f"room breakfast, not {first}, not {second}" for first, second in itertools.pairwise(rare)]
    corpus = Corpus.from_texts([*texts, *["pool beach sun sand"] * 130], language="en", negation=True, min_df=3)
    fit = pt.fit(LDA(2), corpus, Gibbs(20), threads=1)
    assert fit.vocabulary.index("not_*") in fit.topic_word().argmax(1)
    lists = [*reloaded(fit, tmp_path).top_words(2), *fit.frex_words(2), pt.viz.relevant_words(fit, 2).word.tolist()]
    assert ["breakfast", "room"] in map(sorted, lists[:2]) and not any("not_*" in words for words in lists)
    assert "not_*" not in " ".join(fit.topic_names())


def test_supervised_models_keep_negation(tmp_path):
    good, bad = "the room was clean and the staff friendly", "the room was not clean and the staff were never friendly"
    corpus = Corpus.from_texts([good, bad] * 60 + [f"{bad}, not cosy"], ["good", "bad"] * 60 + ["bad"])
    new = ["not clean, never friendly", "clean, friendly", "not spotless"]
    fit = reloaded(pt.fit(SLDA(2, 0.1), corpus[::-1], Gibbs(30), threads=1), tmp_path)
    assert fit.predict(Corpus.from_texts(new)).tolist() == ["bad", "good", "bad"] and "not_*" in fit.vocabulary
    assert "not_clean" in pt.TopicEstimator("labeled-lda").fit(corpus.texts, corpus.labels).fit_.vocabulary
    refused = replace(corpus, preprocessor=replace(corpus.preprocessor, negation=False))
    for model, documents in ((LDA(), corpus), (SLDA(), refused), (SLDA(), corpus.with_vocabulary(["clean"]))):
        assert model.prepared(documents) is documents
