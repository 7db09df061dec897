"""New documents' proportions and paths, against importance sampling from the prior and against every path."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from scipy import sparse
from scipy.special import logsumexp, softmax

import ppl_topics as pt
from ppl_topics.compute.simd import load, logarithm, store
from ppl_topics.inference import Gibbs
from ppl_topics.inference.kernels.graph_lda import start
from ppl_topics.inference.kernels.graph_lda.placing.placer import Placer, Transitions
from ppl_topics.models import HLDA, HPAM, GraphLDA
from tests.graph_oracles import geometric, tau_rule

TREE = [("all", "a"), ("all", "b"), ("a", "c"), ("b", "c"), ("a", "d"), ("all", "d")]
#: The limit is on the mean total variation from the posterior mean. These short documents spread over more paths
#: than the search tries, and several paths are found one by one.
CASES = {
    "graph": (GraphLDA(3, depth=2, anchor="leaf"), 0.02),
    "skip, from the root": (GraphLDA(2, depth=3, skip=True, anchor="root"), 0.04),
    "frozen": (GraphLDA(taxonomy=TREE, frozen=True, anchor="leaf"), 0.02),
    "dirichlet": (GraphLDA(3, depth=2, levels="dirichlet", gamma=[2, 1, 1.5], anchor="leaf"), 0.03),
    "two paths": (GraphLDA(3, depth=2, paths=2, anchor="leaf"), 0.08),
    "hlda": (HLDA(4, alpha=[2, 1, 1.5]), 0.03),
    "hpam, sparse": (HPAM([4, 2], alpha=0.5, sub_alpha=0.3), 0.05),
    "hpam": (HPAM([4, 2], alpha=2, sub_alpha=0.5), 0.017),
}


@pytest.fixture(scope="module")
def corpus():
    return pt.simulate(GraphLDA(3, depth=2, alpha=2, beta=4, eta=0.3), 100, 12, 20, seed=3)[0]


def posterior_means(fit, counts):
    """Draws that use a node that does not exist are left out."""
    inferencer, rng = fit.inferencer, np.random.default_rng(0)
    draws = sparse.csr_matrix(next(inferencer.samples()).prior_proportions(40_000, rng))
    draws = draws[:, getattr(inferencer, "nodes", slice(None))].toarray()
    draws = draws[draws.sum(1) > 1 - 1e-12]
    return softmax(counts @ np.log(draws @ fit.topic_word()).T, 1) @ draws


@pytest.mark.parametrize("name", CASES)
def test_proportions_are_near_their_posterior_means(corpus, name):
    fit = pt.fit(CASES[name][0], corpus, Gibbs(8, warmup=7, thin=1), threads=1)
    found = fit.inferencer.transform(corpus, 0, 1)
    assert found.sum(1) == pytest.approx(1)  # held-out perplexity takes them as they are
    error = np.abs(found - posterior_means(fit, corpus.counts)).sum(1).mean() / 2
    assert error < CASES[name][1]


@pytest.mark.parametrize("tokens", [30, 300, 30_000])
def test_the_search_finds_the_likeliest_of_a_thousand_paths(tokens):
    rng, layer, (taus, weights) = np.random.default_rng(0), np.repeat(range(4), [1, 10, 10, 10]), tau_rule(2, 5)
    topics = rng.dirichlet(np.full(100, 0.1), 31) * 0.99 + 1e-4
    exits = np.where(layer < 3, 1 / 11, 1)
    moves = Transitions(layer, np.zeros((0, 2), int), np.zeros(0), np.where(layer < 3, 1 / 11, 0), exits)
    every = [(0, *(np.array(steps) + [1, 11, 21][:n])) for n in range(4) for steps in np.ndindex(*[10] * n)]
    rates = np.array([geometric(taus, len(path) - 1).T @ topics[list(path[::-1])] for path in every])
    chosen = rng.integers(len(every), size=40), rng.choice(len(taus), 40, p=weights)
    counts = rng.multinomial(tokens, rates[chosen])
    prior = np.log([11.0 ** -min(len(path), 3) for path in every])
    scores = logsumexp(np.log(rates) @ counts.T + np.log(weights)[:, None], 1) + prior[:, None]
    placer = Placer(topics, moves, 3, from_leaf=True, tau_a=2, tau_b=5, gamma=np.ones(4))
    found = [every.index(tuple(path[path >= 0])) for path in placer.place(sparse.csr_matrix(counts))[1][:, 0]]
    assert (scores.max(0) - scores[found, range(40)]).max() < 0.5


@pytest.mark.parametrize("name", ["graph", "two paths", "hlda", "hpam"])
def test_a_row_depends_on_no_other_document_nor_on_threads(corpus, name):
    fit, rows = pt.fit(CASES[name][0], corpus, Gibbs(2), threads=1), np.random.default_rng(0).integers(100, size=1500)
    alone = np.vstack([fit.transform(corpus[[row]]) for row in range(100)])
    np.testing.assert_array_equal(fit.transform(corpus[rows], threads=2), alone[rows])


@settings(max_examples=20)
@given(st.lists(st.sampled_from([1e-6, 1.0, 1e6]), min_size=4, max_size=4), st.sampled_from([1, 3, 15]), st.booleans())
def test_extreme_priors_give_proportions(priors, depth, dirichlet):
    (a, b, kappa, eta), counts = priors, [[5, 0, 0], [0, 300, 1], [0, 0, 0], [1, 1, 2**31 - 1]]
    levels = {"levels": "dirichlet", "gamma": a} if dirichlet else {"tau_prior": (a, b)}
    train, test = (pt.Corpus.from_counts(rows, list("abc")) for rows in (counts[:2], counts))
    for model in (
        GraphLDA(2, depth=depth, paths=2, kappa=kappa, eta=eta, alpha=b, **levels),
        HLDA(2, depth=2 * depth, alpha=a, gamma=b, eta=eta),
        HPAM([depth, 2], alpha=a, sub_alpha=b, eta=eta),
    ):
        fit = pt.fit(model, train, Gibbs(2, start="random"), threads=1)
        found = fit.inferencer.transform(test, 0, 1)
        assert (found >= 0).all() and found.sum(1) == pytest.approx(1)
        assert not isinstance(model, HLDA) or set(fit.paths(test)) <= set(fit.paths())


@pytest.mark.parametrize("paths", [1, 2])
def test_documents_beyond_the_starts_part_keep_to_their_labels(corpus, paths, monkeypatch):
    monkeypatch.setattr(start, "_PART", 10)
    monkeypatch.setattr(start, "_TOKENS", 10)
    labels = ["c", ("all", "d"), None, "b"] * 25
    model = GraphLDA(taxonomy=TREE, frozen=True, paths=paths)
    fit = pt.fit(model, corpus.with_data(labels), Gibbs(1, moves=["tau"]), threads=1)
    names = fit.topic_notes()["concept"]
    found = [tuple(names[node] for node in (own if paths == 1 else own[0])) for own in fit.paths()]
    assert {edge for path in found for edge in pairwise(path)} <= set(TREE)
    assert [{path[-1] for path in found[::4]}, set(found[1::4]), set(found[3::4])] == [
        {"c"},
        {labels[1]},
        {("all", "b")},
    ]


def test_the_vector_logarithm_is_numpys():
    @njit
    def logs(values):
        for at in range(0, len(values), 32):
            store(values, at, logarithm(load(values, at)))
        return values

    values = np.append(np.geomspace(1e-37, 1e38, 3200), np.linspace(0.5, 2, 3200)).astype(np.float32)
    np.testing.assert_allclose(logs(values.copy()), np.log(values.astype(float)), rtol=2e-7, atol=2e-7)
