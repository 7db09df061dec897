"""Merging, splitting, dropping, updating and refitting, on four planted topics of eight words each."""

import pickle
import warnings
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics.corpus.joining import joined
from ppl_topics.curation import holding
from ppl_topics.curation.kernels import HeldLDA
from ppl_topics.curation.outline import Outline
from ppl_topics.inference import NUTS, SVI, AnchorWords, Chain, Gibbs, Hybrid
from tests import tiny, user_models

WORDS = [f"{theme}{i}" for theme in "abcde" for i in range(8)]
TREE = [(f"pair{k // 2}", theme) for k, theme in enumerate("abcd")] + [(word[0], word) for word in WORDS[:32]]
CASES = {
    "lda": ("lda", Gibbs(40), {"num_topics": 4}),
    "lda by svi": ("lda", SVI(6), {"num_topics": 4}),
    "slda": ("slda", Gibbs(40), {"num_topics": 4}),
    "dmr": ("dmr", Gibbs(20), {"num_topics": 4, "prevalence": "~ group"}),
    "own": (user_models.GammaPoisson(4), Gibbs(20), {}),
    "contextual": ("contextual", Gibbs(12), {"num_topics": 4}),
    "anchor": ("anchor", AnchorWords(anchors=["a0", "b0", "c0", "d0"]), {"num_topics": 4}),
    "pgbn": ("pgbn", Gibbs(20), {"num_topics": [4, 4]}),
    "whai": ("pgbn", Hybrid(3), {"num_topics": [4, 2], "hidden_dim": 8}),
    "topicnet": ("topicnet", SVI(3), {"taxonomy": TREE}),
    "graphlda": ("graphlda", Gibbs(10), {"num_topics": [4]}),
    "hlda": ("hlda", Gibbs(20), {"num_topics": 4}),
    "hpam": ("hpam", Gibbs(40), {"num_topics": [4, 2]}),
}
FLAT = list(CASES)[:7]


def documents(size=120, seed=0, themes=4, extra=()):
    """With `extra`, a document also has the one of these words that goes with its main theme."""
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.full(themes, 0.1), size)
    tokens = [[WORDS[8 * k + rng.integers(8)] for k in rng.choice(themes, 24, p=own)] for own in weights]
    tokens = [own + list(extra[k : k + 1]) * 2 for own, k in zip(tokens, weights.argmax(1), strict=True)]
    corpus = pt.Corpus.from_tokens(tokens, ["xy"[int(own[0] > 0.5)] for own in weights])
    embeddings = rng.normal(np.pad(weights, [(0, 0), (0, 8 - themes)]), 0.1)
    return corpus.with_columns({"group": np.arange(size) % 2}).with_data(embeddings=embeddings)


def themes(fit):
    """For each topic, the planted ones that have a fifth of it or more."""
    shares = fit.topic_word() @ (np.array([word[0] for word in fit.vocabulary])[:, None] == list("abcde"))
    return ["".join(np.array(list("abcde"))[row > 0.2]) for row in shares]


@cache
def fitted(name):
    """Each topic is named after its theme."""
    model, engine, options = CASES[name]
    fit = pt.fit(model, documents(), engine, threads=1, **options)
    return fit.named(themes(fit)) if name in FLAT else fit.named({1: "One"})


def saved(fit, tmp_path):
    fit.save(tmp_path / "a.ppt")
    return pt.load(tmp_path / "a.ppt", type(fit.model))


def quietly(call, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=pt.InputWarning):
        return call(*arguments, threads=1, **options)


@pytest.mark.parametrize("name", FLAT)
def test_a_merge_stays_merged_and_a_split_finds_its_parts_again(name, tmp_path):
    fit = fitted(name)
    a, b, c, d = before = themes(fit)
    assert sorted(before) == list("abcd")
    merged = saved(quietly(fit.merge, [3, 1]), tmp_path)
    assert themes(merged) == [a, "".join(sorted(b + d)), c]
    assert merged.topic_names() == [a, f"{b} + {d}", c] and merged.run.engine == fit.run.engine
    again = merged.split(f"{b} + {d}", corpus=documents(), threads=1)
    assert themes(again) in ([a, b, c, d], [a, d, c, b])
    assert again.topic_names() == [a, f"{b} + {d}", c, f"{b} + {d} (2)"]
    assert [step.sources for step in saved(again, tmp_path).history] == [[[0], [1, 3], [2]], [[0], [1], [2], [1]]]
    assert str(again.history[1]) == "Split topic 1 into topics 1 and 3."


@pytest.mark.parametrize("name", CASES)
def test_an_update_and_a_refit_keep_numbers_and_names(name, tmp_path):
    fit = fitted(name)
    new = documents(16, 1, extra=["a_new", "b_new", "c_new", "d_new"])
    updated = quietly(saved(fit, tmp_path).update, new, corpus=documents())
    assert updated.vocabulary == [*fit.vocabulary, "a_new", "b_new", "c_new", "d_new"] and len(updated.corpus) == 136
    refitted = quietly(saved(updated, tmp_path).refit, [documents(), new], more_stop_words=["a0", "c3"])
    assert set(updated.vocabulary) - set(refitted.vocabulary) == {"a0", "c3"}
    for layer in range(fit.num_layers):
        used = np.flatnonzero(pt.viz.prevalence(fit, layer=layer) > 0.1).tolist()
        for later in (updated, refitted):
            old = fit.topic_word(layer)[used][:, np.isin(fit.vocabulary, later.vocabulary)]
            now = later.topic_word(layer)[used][:, np.isin(later.vocabulary, fit.vocabulary)]
            assert np.sqrt(old * now / old.sum(1)[:, None] / now.sum(1)[:, None]).sum(1).min() > 0.9
    assert refitted.names == fit.names and [step.action for step in refitted.history] == ["update", "refit"]
    if name in FLAT:  # a new word goes to its own theme's topic
        assert [themes(fit)[k] for k in updated.topic_word()[:, -4:].argmax(0)] == list("abcd")


def test_a_merge_holds_even_with_a_spare_topic_that_could_undo_it(monkeypatch):
    """Through a long refit too. Under SVI, the other topics have nothing but the prior of its words."""
    wide = quietly(fitted("lda").split, "a")

    def merged():
        return themes(quietly(quietly(wide.merge, ["b", "c"]).refit, None, Gibbs(300)))

    assert "bc" in merged()
    fit = quietly(wide.merge, ["b", "c"], SVI(6))
    others = np.delete(fit.topic_word(), themes(fit).index("bc"), 0)
    np.testing.assert_allclose(others[:, 8:24] / others.min(1, keepdims=True), 1, 1e-3)
    monkeypatch.setattr(holding, "_OWN", 2)
    assert "bc" not in merged()


def test_a_held_chain_samples_the_posterior_given_its_barred_cells():
    """Five tokens in two topics, of which word 0 may have only the first: 8 states, by enumeration."""
    corpus, model = pt.Corpus.from_counts([[1, 1, 1], [1, 1, 0]], list("xyz")), pt.models.LDA(2, 0.5, 0.3)
    kernel = HeldLDA(model, corpus, Chain(np.random.default_rng(0)))
    kernel.barred = np.array([[False] * 3, [True, False, False]])
    states, weights, seen = [(0, a, b, 0, c) for a, b, c in product((0, 1), repeat=3)], [], Counter()
    for state in states:
        kernel.assign(np.array(state, np.uint16))
        weights.append(np.exp(kernel.log_joint()))
    for _ in range(3000):
        kernel.sweep()
        seen[tuple(kernel.topics.tolist())] += 1
    np.testing.assert_allclose([seen[state] / 3000 for state in states], weights / np.sum(weights), atol=0.03)


def test_a_fresh_fit_would_not_keep_them():
    orders = (
        pt.match_topics(fitted("lda"), pt.fit("lda", documents(), Gibbs(20), num_topics=4, seed=s)) for s in (1, 2)
    )
    assert any(order.tolist() != [0, 1, 2, 3] for order in orders)


@pytest.mark.parametrize("name", ["lda", "lda by svi", "pgbn"])
def test_new_topics_take_the_new_subject(name):
    fit = fitted(name)
    assert themes(fit.update(documents(40, 2, 5), new_topics=1, threads=1)) == [*themes(fit), "e"]


def test_a_continued_fit_is_a_sample_of_the_same_posterior():
    """With the priors fixed at other values than those that read the documents for the start."""
    options = {"num_topics": 4, "alpha": 1.0, "eta": 0.5, "threads": 1}
    both = joined([documents(), documents(16, 1)], WORDS[:32], documents().preprocessor)
    fresh, old = (pt.fit("lda", corpus, Gibbs(200), **options) for corpus in (both, documents()))
    updated = old.update(documents(16, 1), threads=1)
    joint = fresh.trace["log_joint"][0, 10:]
    assert abs(updated.trace["log_joint"][0, -6:].mean() - joint.mean()) < 2 * joint.std()
    assert updated.match(fresh).similarity.min() > 0.995 and updated.run.steps < 40
    assert pt.extend(updated, 8).run.steps > updated.run.steps


def test_a_drop_removes_a_spare_topic_and_says_if_another_is_taken_over():
    fit = fitted("lda")
    with pytest.warns(pt.InputWarning, match="no topic now suits the name"):  # a pure topic has no second part
        wide = fit.split(1, threads=1)
    assert themes(wide.drop(4, threads=1)) == themes(fit)
    with pytest.warns(pt.InputWarning, match="changed a good deal"):
        fewer = fit.drop([0, 2], threads=1)
    assert fewer.topic_names() == themes(fit)[1::2] and fewer.history[0].sources == [[1], [3]]
    clean = fit.drop([0, 2], with_words=True, threads=1)
    assert themes(clean) == themes(fit)[1::2] and len(clean.vocabulary) == 16


def test_a_name_goes_when_its_topic_does():
    """Without its words, the topic is free for the fifth theme."""
    fit = fitted("lda")
    gone = themes(fit).index("a")
    corpus = documents(150, 3, 5).with_vocabulary(WORDS[8:])
    with pytest.warns(pt.InputWarning, match="no topic now suits the name 'a'"):
        new = fit.refit(corpus, threads=1)
    assert themes(new)[gone] == "e" and sorted(new.names.values()) == list("bcd")


def test_settings_and_stabilities_follow_their_topics():
    seeds = {"A": ["a0"], "B": ["b0"], "C": ["c0"]}
    fit = pt.fit("lda", documents(), Gibbs(20), num_topics=4, alpha=[0.1, 0.2, 0.3, 0.4], seed_words=seeds, threads=1)
    merged = replace(fit, stabilities=np.array([0.1, 0.2, 0.3, 0.4])).merge(["A", "B"], threads=1)
    assert merged.model.settings()["seed_words"] == {"A + B": ["a0", "b0"], "C": ["c0"]}
    assert merged.model.alpha == pytest.approx([0.3, 0.3, 0.4]) and themes(merged) == ["ab", "c", "d"]
    np.testing.assert_array_equal(merged.stability(), [np.nan, 0.3, 0.4])
    assert merged.split("A + B", threads=1).topic_names()[::3] == ["A + B", "A + B (2)"]
    parts = fitted("lda").merge(["a", "b", "c"], threads=1)
    topic = themes(parts).index("abc")
    found = themes(parts.split(topic, words=["c1", ["a1", "a2"], "b1"], threads=1))
    assert [found[topic], *found[2:]] == ["c", "a", "b"]


def test_what_was_too_common_or_a_stop_word_stays_out():
    old = [f"hotel {'pool beach' if i % 2 else 'metro museum'} rare{i}" for i in range(10)]
    fit = pt.fit("lda", pt.Corpus.from_texts(old, min_df=2, max_df=0.8), Gibbs(8), num_topics=2, threads=1)
    new = ["the hotel spa pool rare0", "the hotel spa once"]
    assert quietly(fit.update, new).vocabulary == [*fit.vocabulary, "rare0", "spa"]
    assert quietly(fit.update, new, min_df=1).vocabulary == [*fit.vocabulary, "once", "rare0", "spa"]
    assert quietly(fit.update, new, new_words=False).vocabulary == fit.vocabulary


def test_columns_are_learned_again_from_all_the_documents():
    def frame(groups, seed):
        counts = documents(40, seed).counts.toarray()
        return pd.DataFrame({"text": [" ".join(np.repeat(WORDS[:32], row)) for row in counts], "town": groups * 20})

    corpus = pt.Corpus.from_frame(frame(["York", "Bath"], 0), covariates="town", stop_words=None)
    fit = pt.fit("dmr", corpus, Gibbs(4), num_topics=4, threads=1)
    new = quietly(fit.update, frame(["York", "Hull"], 1), Gibbs(4))
    assert ["Hull" in str(each.model.formula.names) for each in (fit, new)] == [False, True]
    assert new.documents().town.tolist()[38:42] == ["York", "Bath", "York", "Hull"]


def test_topics_are_matched_across_stems_and_stop_words():
    texts = ["walking walked stations trains the"] * 8 + ["swimming pools beaches the"] * 8
    first, second = (
        pt.fit("lda", pt.Corpus.from_texts(texts, language="en", **options), Gibbs(12), num_topics=2, seed=1)
        for options in ({"stem": True}, {"stop_words": ["walked"]})
    )
    table = first.match(second)
    assert table.similarity.min() > 0.95
    assert ["pools" in first.top_words(3, whole=True)[k] for k in table.topic] == [
        "pools" in second.top_words(4)[k] for k in table.other
    ]
    smaller = pt.from_topics(second.topic_word()[1:], second.vocabulary)
    assert pt.match_topics(second, smaller).tolist() == [-1, 0] and second.match(smaller).other.isna().tolist()[0]
    assert "pool" not in first.refit(more_stop_words=["pools"]).vocabulary


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.permutations(range(4)), st.integers(1, 3))
def test_an_outline_neither_makes_nor_loses_tokens(order, cut):
    fit = fitted("lda")
    outline = Outline.of(fit, fit.corpus, 1)
    merged, rest = outline.merged([order[:cut], order[cut:]]), outline.without(sorted(order[:cut]), 1)
    np.testing.assert_allclose(merged.counts.sum(0), np.ravel(fit.corpus.counts.sum(0)))
    np.testing.assert_allclose([merged.proportions.sum(1), rest.proportions.sum(1)], 1, 1e-6)
    assert sorted(merged.sources) == merged.sources == sorted([sorted(order[:cut]), sorted(order[cut:])])


@pytest.mark.parametrize("name", ["lda", "pgbn"])
def test_a_stopped_update_goes_on_from_its_checkpoint_and_a_loaded_fit_gives_the_same(name, tmp_path):
    fit, new, options = fitted(name), documents(16, 1), {"threads": 1, "checkpoint": tmp_path / "c"}
    with tiny.ctrl_c_at(3), pytest.raises(pt.Interrupted) as stop:
        fit.update(new, **options)
    assert stop.value.fit.names == fit.names
    with pytest.raises(pt.InputError, match="the earlier fit"):
        fit.refit(threads=1).update(new, **options)
    whole = saved(fit, tmp_path).update(new, corpus=documents(), threads=1)
    tiny.assert_same(pickle.loads(pickle.dumps(fit.update(new, **options))), whole)


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("lda", lambda fit: fit.merge([1]), "two topics or more"),
        ("lda", lambda fit: fit.merge([[0, 1], [1, 2]]), "topic 1 is given twice"),
        ("lda", lambda fit: fit.merge([0, 4]), "from 0 to 3"),
        ("lda", lambda fit: fit.merge(0, 1), "two topics or more"),
        ("lda", lambda fit: fit.drop("Sport"), "0 topics are called 'Sport'"),
        ("lda", lambda fit: fit.drop(range(4)), "keep at least one"),
        ("lda", lambda fit: fit.split(0, words=["a0", "zz"]), "'zz' is not in the vocabulary"),
        ("lda", lambda fit: fit.split(0, into=30), "too few words"),
        ("lda", lambda fit: fit.split(0, NUTS()), "can start from topics"),
        ("lda", lambda fit: fit.update(documents()[:0]), "has a word to add"),
        ("lda", lambda fit: fit.refit(pt.Corpus.from_tokens([["other"]])), "share no word"),
        ("lda", lambda fit: fit.without_documents().drop(0), "corpus=corpus"),
        ("lda", lambda fit: pt.from_topics(fit.topic_word(), fit.vocabulary).refit(fit.corpus), "--engine gibbs"),
        ("lda by svi", lambda fit: fit.without_documents().drop(0, corpus=documents(seed=1)), "not the documents"),
        ("lda by svi", lambda fit: fit.without_documents().with_corpus(documents()[1:]).drop(0), "not the documents"),
        ("pgbn", lambda fit: fit.merge([0, 1]), "layers or a graph"),
        ("hpam", lambda fit: fit.update(documents(), new_topics=1), "does not apply to a graph"),
        ("graphlda", lambda fit: fit.refit(documents(9)), "not the documents"),
        ("lda", lambda fit: pt.fit("labeled-lda", fit.corpus, Gibbs(2)).drop(0), "that of the label 'x'"),
    ],
)
def test_what_cannot_be_done_is_refused(name, call, message):
    with pytest.raises(pt.InputError, match=message):
        call(fitted(name))
