"""The anchor-words engine, editing and seed words, as users meet them."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import ppl_topics as pt
from ppl_topics.inference import SVI, AnchorWords, Gibbs
from ppl_topics.models import LDA
from ppl_topics.results import match_topics
from tests.oracles import topic_error


def fitted(corpus, name="anchor", num_topics=5, model=None, **settings):
    return pt.fit(name, corpus, AnchorWords(**settings), num_topics=num_topics, threads=1, **model or {})


def reloaded(fit, folder):
    fit.save(folder / "fit.ppt")
    return pt.load(folder / "fit.ppt")


@pytest.fixture(scope="module")
def fit(planted):
    return fitted(planted[0])


@pytest.fixture(scope="module")
def labelled(planted):
    corpus, truth = planted
    return corpus.with_data(np.where(truth["doc_topic"][:, 0] > 0.3, "high", "low"))


@pytest.mark.parametrize("settings", [{}, {"rectify": False}, {"inference": "direct"}, {"device": "cpu"}])
def test_planted_topics_and_proportions_are_found(planted, settings, tmp_path):
    (corpus, truth), fit = planted, fitted(planted[0], **settings)
    order = match_topics(truth["topic_word"], fit.topic_word())
    assert topic_error(truth["topic_word"], fit.topic_word()) < 0.1
    assert np.abs(fit.transform(corpus)[:, order] - truth["doc_topic"]).sum(1).mean() < 0.2
    assert fit.parameters["alpha"] == pytest.approx(0.1, abs=0.04)
    columns = [corpus.vocabulary.index(word) for word in fit.anchors()]
    assert truth["topic_word"][:, columns].argmax(0)[order].tolist() == list(range(5))
    again = reloaded(fit, tmp_path)
    assert again.anchors() == fit.anchors()
    np.testing.assert_array_equal(again.transform(corpus), fit.transform(corpus))


def test_the_same_seed_or_the_same_anchors_give_the_same_topics(planted, fit):
    np.testing.assert_array_equal(fitted(planted[0]).topic_word(), fit.topic_word())
    given = fitted(planted[0], anchors=[[word] for word in fit.anchors()], l2=0, beta=0)
    np.testing.assert_allclose(given.topic_word(), fit.topic_word(), atol=1e-12)


def test_supanchor_without_label_weight_is_anchor(labelled):
    plain, supervised = (
        fitted(labelled, anchor_min_df=10),
        fitted(labelled, "supanchor", anchor_min_df=10, label_weight=0, beta=0),
    )
    np.testing.assert_allclose(supervised.topic_word(), plain.topic_word(), atol=1e-10)
    assert supervised.topic_notes()["supervision"] == ["kept"] * 5


def test_supervision_finds_a_word_that_cooccurrence_does_not(planted):
    """A word scattered over documents at random has ordinary neighbours, and here it alone decides the label."""
    corpus, marked = planted[0], np.random.default_rng(0).random(len(planted[0])) < 0.3
    counts = np.c_[corpus.counts.toarray(), marked]
    corpus = pt.Corpus.from_counts(counts, [*corpus.vocabulary, "superb"], marked)
    fit = fitted(corpus, "supanchor")
    topic = fit.anchors().index("superb")
    assert "superb" not in fitted(corpus).anchors()
    assert fit.topic_notes()["supervision"][topic] != "kept" and fit.effects().argmax() == topic


@pytest.mark.parametrize("hybrid", [True, 0.5])
def test_the_hybrid_sees_words_that_topics_miss(planted, hybrid, tmp_path):
    counts = planted[0].counts.toarray()
    word = np.abs((counts > 0).mean(0) - 0.25).argmin()
    train, test = planted[0].with_data(counts[:, word] > 0).split(0.3)
    topical, mixed = (
        fitted(train, "supanchor", label_weight=0),
        fitted(train, "supanchor", label_weight=0, hybrid=hybrid),
    )
    right = [fit.predict_proba(test)[np.arange(len(test)), test.labels.astype(int)].mean() for fit in (topical, mixed)]
    assert right[1] > right[0] and 0 < mixed.parameters["topic_weight"] < 1
    np.testing.assert_array_equal(reloaded(mixed, tmp_path).predict_proba(test), mixed.predict_proba(test))


def test_edits_add_remove_and_combine_anchors(planted, fit, tmp_path):
    a, b, c, d, e = fit.anchors()
    new, other = [word for word in fit.top_words(5)[2] if word != c][:2]
    loaded = reloaded(fit, tmp_path)
    assert pt.edit_anchors(loaded, planted[0], add=new).anchors() == [a, b, c, d, e, new]
    assert pt.edit_anchors(fit, combine=[[e, b], [c, new]]).anchors() == [a, (b, e), (c, new), d]
    edited = reloaded(pt.edit_anchors(fit, remove=[c], add=[[new, other]]), tmp_path)
    assert edited.anchors() == [a, b, d, e, (new, other)] and edited.model.num_topics == 5
    assert np.abs(edited.topic_word()[-1] - fit.topic_word()[2]).sum() < 0.3
    np.testing.assert_allclose(
        edited.topic_word(), fitted(planted[0], anchors=edited.anchors()).topic_word(), atol=1e-9
    )
    np.testing.assert_allclose(pt.edit_anchors(fit, remove=e, add=e).topic_word(), fit.topic_word(), atol=1e-12)
    assert pt.edit_anchors(edited, remove=a).anchors() == [b, d, e, (new, other)]
    assert fit.anchors() == [a, b, c, d, e]
    for documents in (None, planted[0][:50]):
        with pytest.raises(pt.InputError, match="the training documents"):
            pt.edit_anchors(loaded, documents, add=new)


def test_an_added_anchor_finds_a_theme_that_the_eigenvectors_miss():
    model = pt.models.LDA(30, [0.05] * 29 + [0.01], 0.02)
    corpus, truth = pt.simulate(model, 3000, 60, 600)
    rare, others = truth["topic_word"][-1], truth["topic_word"][:-1].sum(0)
    edited = pt.edit_anchors(fitted(corpus, num_topics=8), add=corpus.vocabulary[np.argmax(rare - 20 * others)])
    assert np.corrcoef(edited.topic_word()[-1], rare)[0, 1] > 0.3  # in the eigenvectors alone, under 0.1


def test_a_supervised_edit_trains_the_predictor_anew(labelled, tmp_path):
    fit = reloaded(fitted(labelled, "supanchor", model={"alpha": [0.1, 0.2, 0.3, 0.4, 0.5]}), tmp_path)
    with pytest.raises(pt.InputError, match="training documents"):
        pt.edit_anchors(fit, remove=fit.anchors()[0])
    edited = reloaded(pt.edit_anchors(fit, labelled, combine=fit.anchors()[-2:]), tmp_path)
    assert edited.topic_notes()["supervision"][-1] == "given" and edited.effects().shape == (4,)
    assert np.mean(edited.predict(labelled) == labelled.labels) > 0.9


def test_bad_edits_say_what_to_change(fit, planted_fit):
    others = [word for word in fit.vocabulary if word not in fit.anchors()]
    for edit, message in [
        ({"add": ["W7"]}, "anchor word 'W7' is not in the vocabulary; use 'w7'"),
        ({"add": fit.anchors()[:1]}, "in two anchors"),
        ({"remove": others[0]}, "not an anchor word; remove one of"),
        ({"remove": fit.anchors()}, "leaves no anchor"),
        ({"combine": [[]]}, "words or lists of words"),
    ]:
        with pytest.raises(pt.InputError, match=message):
            pt.edit_anchors(fit, **edit)
    with pytest.raises(pt.InputError, match="anchor or supanchor"):
        pt.edit_anchors(planted_fit, add="w1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_topics": 151}, "candidate anchor words.*lower num_topics"),
        ({"anchor_min_df": 599}, "candidate anchor words.*anchor_min_df"),
        ({"anchors": ["nowhere"]}, "anchor word 'nowhere' is not in the vocabulary"),
        ({"anchors": ["w1", "w2"], "num_topics": 1}, "num_topics must be at least"),
        ({"hybrid": True}, "supervised model"),
        ({"name": "labeled-lda"}, "not LabeledLDA"),
        ({"l2": -1}, "l2 must be"),
        ({"anchor_min_df": 1.5}, "anchor_min_df must"),
    ],
)
def test_bad_settings_say_what_to_change(planted, settings, message):
    with pytest.raises(pt.InputError, match=message):
        fitted(planted[0], **settings)


@given(
    arrays(np.int64, st.tuples(st.integers(2, 6), st.integers(1, 6)), elements=st.sampled_from([0, 1, 2, 2**31 - 1])),
    st.integers(1, 3),
    st.sampled_from(["anchor", "supanchor"]),
    st.sampled_from(["variational", "direct"]),
)
def test_any_small_corpus_gives_proper_results_or_a_clear_error(counts, num_topics, name, inference):
    corpus = pt.Corpus.from_counts(
        counts, "abcdef"[: counts.shape[1]].replace("", " ").split(), np.arange(len(counts)) % 2
    )
    with contextlib.suppress(pt.InputError):
        fit = fitted(corpus, name, num_topics, inference=inference)
        results = [
            fit.topic_word(),
            fit.transform(corpus),
            *([fit.predict_proba(corpus)] * 1 if name == "supanchor" else []),
        ]
        assert all((rows >= 0).all() and np.allclose(rows.sum(1), 1) for rows in results)


@pytest.mark.parametrize("engine", [Gibbs(2, start="anchors"), SVI(1, start=AnchorWords(rectify=False))])
def test_other_engines_start_from_anchor_words(planted, fit, engine, tmp_path):
    started = reloaded(pt.fit(LDA(5), planted[0], engine, threads=1), tmp_path)
    assert np.abs(started.topic_word() - fit.topic_word()).sum(1).max() < 0.25  # the same topics, in the same order


@pytest.mark.parametrize(
    "engine", [Gibbs(30), Gibbs(60, start="random"), SVI(15), AnchorWords(), Gibbs(8, start="anchors")]
)
def test_seed_words_steer_the_first_topics_under_every_engine(planted, engine, tmp_path):
    corpus, truth = planted[0], planted[1]["topic_word"]
    own = np.argsort(truth - 2 * (truth.sum(0) - truth), axis=1)[:, -2:]
    seeds = {name: [corpus.vocabulary[i] for i in own[k]] for name, k in (("first", 3), ("second", 1))}
    fit = reloaded(pt.fit(LDA(5, seed_words=seeds), corpus, engine, threads=1), tmp_path)
    assert match_topics(fit.topic_word(), truth)[:2].tolist() == [3, 1]
    assert fit.topic_notes()["name"] == ["first", "second", "", "", ""]
    with pytest.raises(pt.InputError, match="seed word 'nowhere' is not in the vocabulary"):
        pt.fit(LDA(5, seed_words=[["nowhere"]]), corpus, engine, threads=1)
