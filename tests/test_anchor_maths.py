"""Each stage of the anchor method against a dense or library answer."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import linalg, optimize, sparse, stats

import ppl_topics as pt
from ppl_topics.compute.workers import Workers
from ppl_topics.inference.anchors import simplex
from ppl_topics.inference.anchors.cooccurrence import Cooccurrence
from ppl_topics.inference.anchors.products import inner, times
from ppl_topics.inference.anchors.recovery import Recovery, dirichlet_moments, left_inverse, topics_of
from ppl_topics.inference.anchors.space import WordSpace, label_means
from ppl_topics.inference.anchors.spectrum import eigenpairs, rectified
from ppl_topics.results import match_topics

V, K, ALPHA = 300, 10, 0.1
ONE = Workers(1)
#: Word k anchors topic k, with a twentieth of its mass.
TOPICS = np.c_[0.05 * np.eye(K), 0.95 * np.random.default_rng(0).dirichlet(np.full(V - K, 0.3), K)]


def second_moment(alpha):
    return (np.outer(alpha, alpha) + np.diag(alpha)) / (alpha.sum() * (alpha.sum() + 1))


EXACT = TOPICS.T @ second_moment(np.full(K, ALPHA)) @ TOPICS


def sampled(num_docs):
    return pt.simulate(pt.models.LDA(K, ALPHA, 1), num_docs, 60, V, given={"topic_word": TOPICS})[0]


def space_of(q, rank=K):
    spectrum = eigenpairs(q, len(q), rank, np.random.default_rng(0)).leading(rank)
    return WordSpace.of(spectrum, q.sum(1), 1)


def dense(counts):
    return Cooccurrence(sparse.csr_matrix(counts)) @ np.eye(counts.shape[1])


def test_the_expected_cooccurrence_is_the_topics_second_moment():
    topics, alpha = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]), np.array([0.5, 1.5])
    expected = np.zeros((3, 3))
    for words, z in itertools.product(itertools.product(range(3), repeat=3), itertools.product(range(2), repeat=3)):
        sizes = np.bincount(z, minlength=2)
        chance = stats.dirichlet_multinomial.pmf(sizes, alpha, 3) / (1 if 3 in sizes else 3) * topics[z, words].prod()
        expected += chance * dense(np.bincount(words, minlength=3)[None])
    np.testing.assert_allclose(expected, topics.T @ second_moment(alpha) @ topics, rtol=1e-6)


@given(arrays(np.int32, st.tuples(st.integers(1, 5), st.sampled_from([2, 35])), elements=st.integers(0, 3)))
def test_the_operator_counts_pairs_of_tokens(counts):
    counts[0, :2] += 1
    long = counts[counts.sum(1) > 1]
    pairs = sum((np.outer(h, h) - np.diag(h)) / (h.sum() * (h.sum() - 1)) for h in long) / len(long)
    np.testing.assert_allclose(dense(counts), pairs, atol=1e-6)
    np.testing.assert_allclose(Cooccurrence(sparse.csr_matrix(counts)).marginal, pairs.sum(1), atol=1e-12)


def test_threads_share_the_operators_work():
    counts, block = sampled(3000).counts, np.random.default_rng(0).normal(size=(V, 3))
    with Workers(2) as workers:
        np.testing.assert_allclose(Cooccurrence(counts, workers) @ block, Cooccurrence(counts) @ block, atol=1e-7)


def test_exact_moments_give_back_the_anchors_the_topics_alpha_and_theta():
    space = space_of(EXACT, K + 8)
    anchors = sorted(space.select([], K, np.arange(V)))
    assert anchors == [[k] for k in range(K)]
    mixtures = Recovery().mixtures(space, anchors, ONE)
    topics = topics_of(mixtures, space, 0)
    np.testing.assert_allclose(topics, TOPICS, atol=1e-8)
    inverse = left_inverse(topics, mixtures)
    np.testing.assert_allclose(dirichlet_moments(space.spectrum, inverse, space.marginal @ mixtures), ALPHA, atol=1e-8)
    theta = np.random.default_rng(0).dirichlet(np.ones(K), 5)
    np.testing.assert_allclose(simplex.project(torch.tensor(theta @ TOPICS @ inverse)), theta, atol=1e-7)
    assert len(space.select([], K + 1, np.arange(V))) == K  # no more directions than topics


@pytest.mark.parametrize(("num_docs", "limit"), [(1000, 0.25), (16_000, 0.07)])
def test_sampled_documents_give_topics_near_the_truth(num_docs, limit):
    topics = pt.fit("anchor", sampled(num_docs), num_topics=K, threads=1).topic_word()
    assert np.abs(TOPICS - topics[match_topics(TOPICS, topics)]).sum(1).mean() < limit


def slsqp(objective, gradient, size):
    one = {"type": "eq", "fun": lambda c: c.sum() - 1, "jac": np.ones_like}
    options = {"bounds": [(0, 1)] * size, "constraints": one, "options": {"ftol": 1e-16, "maxiter": 500}}
    return optimize.minimize(objective, np.full(size, 1 / size), jac=gradient, method="SLSQP", **options).x


@pytest.mark.parametrize("l2", [0, 0.5])
def test_both_solvers_match_slsqp(l2):
    rng = np.random.default_rng(0)
    corners = rng.normal(size=(7, 12)) / np.sqrt(12)
    gram, targets = corners @ corners.T + l2 * np.eye(7), rng.normal(size=(20, 12)) @ corners.T / 3
    exact = [slsqp(lambda c, f=f: c @ gram @ c / 2 - f @ c, lambda c, f=f: gram @ c - f, 7) for f in targets]
    np.testing.assert_allclose(simplex.active_set(gram, targets, ONE), exact, atol=1e-6)
    np.testing.assert_allclose(simplex.active_set(gram, targets, ONE, rng.dirichlet(np.ones(7), 20)), exact, atol=1e-6)
    np.testing.assert_allclose(simplex.admm(torch.tensor(gram), torch.tensor(targets)), exact, atol=1e-6)


@given(arrays(float, st.tuples(st.integers(4, 9), st.integers(1, 4)), elements=st.integers(-3, 3)))
def test_the_active_set_closes_the_gap_even_if_anchors_coincide(points):
    corners = points[3:] / 3
    gram, targets = corners @ corners.T + 1e-10 * np.eye(len(corners)), points[:3] @ corners.T / 3
    c = simplex.active_set(gram, targets, ONE)
    gradient = c @ gram - targets
    assert (c >= 0).all() and np.allclose(c.sum(1), 1)
    assert ((c * gradient).sum(1) - gradient.min(1)).max() < 1e-6


@pytest.fixture(scope="module")
def noisy():
    return space_of(dense(sampled(400).counts))


def test_pivots_are_those_of_pivoted_qr(noisy):
    pivots = linalg.qr(noisy.words.T, pivoting=True)[2][:K]
    assert noisy.select([], K, np.arange(V)) == pivots[:, None].tolist()
    assert noisy.select(pivots[:3, None].tolist(), K, np.arange(V)) == pivots[:, None].tolist()


def test_regularised_rows_minimise_the_stated_objective(noisy):
    anchors, l2, beta = [[k] for k in range(K)], 0.05, 0.3
    mixtures = Recovery(l2, beta).mixtures(noisy, anchors, ONE)
    corners, shares = noisy.points[:K], noisy.marginal @ mixtures
    spread = corners.var(0).sum()
    for word in K + np.argsort(-noisy.marginal[K:])[:3]:

        def objective(c, word=word):
            prior = stats.beta.logpdf(noisy.marginal[word] * c / shares, 1, 1 + beta).sum()
            return np.square(noisy.points[word] - c @ corners).sum() / spread / 2 + l2 * c @ c / 2 - prior

        exact = slsqp(objective, None, K)
        np.testing.assert_allclose(mixtures[word], exact, atol=1e-3)
        assert np.abs(Recovery(l2).mixtures(noisy, anchors, ONE)[word] - exact).max() > 3e-3


def test_eigenpairs_are_the_algebraically_largest():
    rng = np.random.default_rng(0)
    axes, values = linalg.qr(rng.normal(size=(100, 100)))[0], np.r_[5, 4, 3, np.full(40, -3.5), np.zeros(57)]
    np.testing.assert_allclose(eigenpairs((axes * values) @ axes.T, 100, 3, rng).values[:3], [5, 4, 3], rtol=1e-2)


def test_rectification_leaves_exact_moments_alone():
    factor = rectified(space_of(EXACT).spectrum, K).factor
    np.testing.assert_allclose(factor @ factor.T, EXACT, atol=1e-12)


def test_rectification_matches_dense_alternating_projection():
    corpus = pt.simulate(pt.models.LDA(K, 0.1, 0.02), 300, 30, V)[0]
    spectrum = space_of(dense(corpus.counts)).spectrum
    q = first = spectrum.factor @ spectrum.factor.T
    for _ in range(5):
        q = np.maximum(q, 0)
        values, vectors = linalg.eigh(q + (1 - q.sum()) / V**2, subset_by_index=[V - K, V - 1])
        q = (vectors * values) @ vectors.T
    factor = rectified(spectrum, K, steps=5, rows=V).factor
    assert linalg.norm(factor @ factor.T - q) < 0.02 * linalg.norm(first - q)


def test_a_users_anchors_have_the_inner_products_of_their_full_rows():
    counts = sampled(400).counts
    q, (a, b, c) = dense(counts), np.argsort(-counts.sum(0).A1)[:3].tolist()
    rows, space = q / np.maximum(q.sum(1, keepdims=True), 1e-300), space_of(q, 3)
    tandem = stats.hmean(rows[[a, b]] + 1e-10)
    full = np.array([tandem / tandem.sum(), rows[c]])
    space = space.with_anchors([[a, b], [c]], lambda: Cooccurrence(counts))
    corner = space.corners([[a, b]])[0]
    assert corner @ corner == pytest.approx(full[0] @ full[0], rel=1e-5)
    missed = full - full @ space.spectrum.vectors @ space.spectrum.vectors.T
    np.testing.assert_allclose(space.points[:, 3:] @ space.corners([[a, b], [c]])[:, 3:].T, rows @ missed.T, atol=1e-8)


def test_label_columns_count_labelled_documents_only():
    counts = sparse.csr_matrix([[3, 1, 0], [1, 0, 0], [5, 5, 5]])
    targets = np.array([[1, 0], [0, 1], [np.nan, np.nan]])
    np.testing.assert_allclose(label_means(counts, targets, "presence")[:, 0], [16 / 32, 16 / 31, 0.5])
    first, second = 2.5 * 3 / 4, 2.5 * 1 / 1  # the word's shares of the documents, times their mean length
    assert label_means(counts, targets, "share")[0, 0] == pytest.approx((first + 15) / (first + second + 30))


@pytest.mark.parametrize("window", [2, 20])
@pytest.mark.filterwarnings("ignore:the reference documents lack")
def test_window_npmi_matches_a_count_of_the_windows(window):
    rng, words = np.random.default_rng(0), list("abcde")
    documents = [rng.choice([*"abcd", "other"], length).tolist() for length in (0, 1, 7, 30)]
    windows = [set(d[max(end - window, 0) : end]) for d in documents if d for end in range(1, len(d) + window)]

    def npmi(*pair):
        joint, first, second = (np.mean([set(some) <= seen for seen in windows]) for some in (pair, *pair))
        return np.log(joint / first / second) / -np.log(joint) if joint else 0

    fit = pt.from_topics([[5, 4, 3, 2, 1]], words)
    expected = np.mean([npmi(*pair) for pair in itertools.combinations(words, 2)])
    assert pt.coherence(fit, documents, window=window) == pytest.approx(expected)
    assert pt.coherence(fit, map(" ".join, documents), window=window) == pytest.approx(expected)
    with pytest.raises(pt.InputError, match="order of its words"):
        pt.coherence(fit, pt.Corpus.from_tokens(documents), window=window)


@pytest.mark.parametrize("rows", [2, 101])
def test_products_shared_among_workers_are_the_plain_ones(rows, monkeypatch):
    monkeypatch.setattr("ppl_topics.inference.anchors.products._PER_THREAD", 1)
    tall, small = np.random.default_rng(0).random((rows, 5)), np.random.default_rng(1).random((5, 3))
    with Workers(3) as workers:
        np.testing.assert_allclose(times(tall, small, workers), tall @ small)
        np.testing.assert_allclose(inner(tall, tall[:, :2], workers), tall.T @ tall[:, :2])
