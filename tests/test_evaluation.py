import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import ppl_topics as pt
from ppl_topics.evaluation.held_out import hold_out
from ppl_topics.results.ranking import top_columns


@given(st.integers(1, 70), st.integers(0, 99))
def test_perplexity_equals_a_dense_fold_in(size, seed):
    rng, words = np.random.default_rng(seed), list("abcdefghi")
    topics, corpus = rng.dirichlet(np.ones(9), size), pt.Corpus.from_counts(rng.poisson(2, (6, 9)), words)
    seen, held = hold_out(corpus)
    assert (seen.counts + held != corpus.counts).nnz == 0
    g = np.ones((6, size))
    for _ in range(30):
        g = 0.1 + g * ((seen.counts.toarray() / (g @ topics)) @ topics.T)
    exact = np.exp(-(held.toarray() * np.log(g / g.sum(1, keepdims=True) @ topics)).sum() / held.sum())
    assert pt.perplexity(pt.from_topics(topics, words), corpus) == pytest.approx(exact, rel=1e-4)


def test_uniform_topics_have_the_vocabularys_perplexity(planted, planted_fit):
    flat = pt.from_topics(np.ones((3, 150)), planted[0].vocabulary)
    assert pt.perplexity(flat, planted[0]) == pytest.approx(150)
    assert pt.perplexity(planted_fit, planted[0], inference="own") < 30


def test_transform_is_near_the_exact_posterior_mean():
    rng, alpha = np.random.default_rng(0), np.array([0.5, 0.3, 0.8])
    topics, words = rng.dirichlet(np.full(4, 0.5), 3), [0, 0, 1, 2, 3, 3]
    states = np.array(list(itertools.product(range(3), repeat=len(words))))
    counts = alpha + np.eye(3)[states].sum(1)
    posterior = special.softmax(np.log(topics[states, words]).sum(1) + special.gammaln(counts).sum(1))
    ours = pt.from_topics(topics, ["a", "b", "c", "d"], alpha).transform([["abcd"[word] for word in words], []])
    np.testing.assert_allclose(ours, [posterior @ counts / counts[0].sum(), alpha / alpha.sum()], atol=0.02)


def test_transform_maps_by_word_and_ignores_other_rows(planted, planted_fit):
    corpus = planted[0]
    expected = planted_fit.transform(corpus, threads=1)
    reordered = pt.Corpus.from_counts(corpus.counts[::-1, ::-1], corpus.vocabulary[::-1])
    np.testing.assert_array_equal(planted_fit.transform(reordered, threads=3)[::-1], expected)
    text = " ".join(np.repeat(corpus.vocabulary, corpus.counts[7].toarray()[0])).upper() + " novel novel"
    np.testing.assert_array_equal(planted_fit.transform([text])[0], expected[7])
    assert planted_fit.prepare([text]).unknown.tolist() == [2]
    assert planted_fit.transform([]).shape == (0, 5)
    with pytest.raises(pt.InputError, match="list"):
        planted_fit.transform(text)


def test_coherence_and_diversity_by_hand():
    corpus = pt.Corpus.from_tokens([["a", "b"], ["a", "b"], ["a", "c"], ["d"], []])
    fit = pt.from_topics([[2, 3, 0, 0], [0, 0, 2, 1], [3, 0, 1, 0]], list("abcd"))
    expected = [np.log(0.5 / (0.75 * 0.5)) / -np.log(0.5), -1, np.log(0.25 / (0.75 * 0.25)) / -np.log(0.25)]
    assert pt.coherence(fit, corpus, top=2, per_topic=True) == pytest.approx(expected)
    assert pt.coherence(fit, corpus, top=2) == pytest.approx(np.mean(expected))
    with pytest.warns(UserWarning, match="lack 2 .*: c, d"):
        assert pt.coherence(fit, corpus[:2], top=2, per_topic=True)[0] == 1
    assert pt.diversity(fit, top=2) == pytest.approx(4 / 6)
    assert fit.top_words(9)[0] == list("bacd")


def test_label_scores_are_high_for_true_labels_and_low_for_shuffled_ones(planted, planted_fit):
    labels = np.array(list("vwxyz"))[planted[1]["doc_topic"].argmax(1)]
    for column, low, high in ((labels, 0.75, 1), (np.random.default_rng(0).permutation(labels), 0, 0.35)):
        corpus = planted[0].with_data([None, *column[1:]])
        scores = [
            *pt.clustering(planted_fit, corpus).values(),
            *pt.classification(planted_fit, *corpus.split()).values(),
        ]
        assert all(low <= score <= high for score in scores)
    with pytest.raises(pt.InputError, match="labels"):
        pt.clustering(planted_fit, planted[0])


@given(st.integers(0, 99), st.integers(1, 400), st.integers(1, 12), st.sampled_from([2, 5, 1000]))
def test_top_columns_are_the_first_of_a_stable_sort(seed, width, count, levels):
    weights = np.random.default_rng(seed).integers(levels, size=(3, width)).astype(float)
    np.testing.assert_array_equal(top_columns(weights, count), np.argsort(-weights, 1, kind="stable")[:, :count])
