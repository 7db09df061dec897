import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from torch.distributions import Dirichlet, Gamma, Multinomial, Poisson, kl_divergence

import ppl_topics as pt
from ppl_topics.corpus.batch import SparseCounts
from ppl_topics.models import SparseMultinomial, SparsePoisson
from ppl_topics.models.parts.conjugate import MeanFieldDirichlet
from ppl_topics.models.parts.sparse import embed
from ppl_topics.models.parts.weibull import Weibull
from tests.oracles import Z_LIMIT, mean_z
from tests.user_models import Dense, GammaPoisson

sizes = st.tuples(st.integers(1, 5), st.integers(1, 4), st.integers(1, 7), st.integers(0, 99))


def problem(documents, topics, words, seed):
    rng = np.random.default_rng(seed)
    counts = torch.tensor(rng.poisson(0.7, (documents, words)), dtype=torch.float64)
    return counts, *(
        torch.tensor(rng.normal(size=s), requires_grad=True) for s in ((documents, topics), (topics, words))
    )


def assert_same_with_gradients(ours, theirs, inputs):
    torch.testing.assert_close(ours, theirs)
    weights = torch.linspace(1, 2, ours.numel(), dtype=ours.dtype).reshape(ours.shape)
    gradients = (torch.autograd.grad(value, inputs, weights, retain_graph=True) for value in (ours, theirs))
    torch.testing.assert_close(*gradients)


@given(sizes)
def test_sparse_likelihoods_equal_torchs_dense_ones(size):
    counts, first, second = problem(*size)
    weights, topics = first.softmax(1), second.softmax(1)
    dense = Multinomial(1, weights @ topics, validate_args=False).log_prob(counts)
    assert_same_with_gradients(SparseMultinomial(weights, topics).log_prob(counts), dense, (first, second))
    dense = Poisson(first.exp() @ topics).log_prob(counts).sum(1)
    assert_same_with_gradients(SparsePoisson(first.exp(), topics).log_prob(counts), dense, (first, second))


@given(sizes)
def test_embedding_equals_a_dense_product(size):
    dense, _, table = problem(*size)
    counts = SparseCounts.from_dense(dense)
    assert_same_with_gradients(embed(counts, counts.values, table.T), dense @ table.T, table)


@pytest.mark.parametrize("prior", [torch.tensor(0.3), torch.tensor([0.1, 2.0, 0.5])])
def test_mean_field_kl_equals_torchs(prior):
    concentration, prior = torch.tensor([[0.2, 5.0, 1.0], [3.0, 0.4, 9.0]]), prior.clone().requires_grad_()
    ours, theirs = (
        kl_divergence(q(concentration), Dirichlet(prior.expand(2, 3))) for q in (MeanFieldDirichlet, Dirichlet)
    )
    assert_same_with_gradients(ours, theirs, prior)


def weibull(shape, scale):
    return Weibull(*torch.tensor([stats.weibull_min.mean(shape, scale=scale), shape], dtype=torch.float64))


@pytest.mark.parametrize(("k", "scale", "a", "c"), [(2, 1.5, 0.7, 1.3), (1, 0.5, 1, 2), (0.6, 3, 4, 0.2)])
def test_weibull_kl_matches_quadrature(k, scale, a, c):
    q, p = stats.weibull_min(k, scale=scale), stats.gamma(a, scale=1 / c)
    exact = integrate.quad(lambda x: q.pdf(x) * (q.logpdf(x) - p.logpdf(x)), 0, np.inf)[0]
    ours = kl_divergence(weibull(k, scale), Gamma(*torch.tensor([a, c], dtype=torch.float64)))
    assert ours.item() == pytest.approx(exact, abs=1e-6)


def test_weibull_draws_and_density_match_scipys():
    torch.manual_seed(0)
    q, exact = weibull(0.7, 2.0), stats.weibull_min(0.7, scale=2.0)
    draws = q.rsample((5000,))
    np.testing.assert_allclose(q.log_prob(draws), exact.logpdf(draws))
    assert stats.kstest(draws, exact.cdf).pvalue > 0.01
    assert stats.kstest(1.15 * draws, exact.cdf).pvalue < 0.01


@pytest.mark.parametrize("model", [pt.models.LDA(3, 0.5, 0.5), GammaPoisson(3), Dense(3)], ids=repr)
def test_simulated_counts_have_the_programs_mean(model):
    topics = np.random.default_rng(0).dirichlet(np.ones(6), 3)
    corpus, truth = pt.simulate(model, 3000, 20, 6, given={"topic_word": topics})
    weights = truth["doc_topic"] * (1 if isinstance(model, GammaPoisson) else 20)

    def z(topics):  # residuals are uncorrelated with each topic's weight
        residuals = corpus.counts.toarray() - weights @ topics
        return mean_z(residuals[:, :, None] * weights[:, None, :], 0)

    assert z(topics) < Z_LIMIT < z(topics[::-1])


def test_simulation_is_seeded_and_takes_lengths():
    first, second, other = (pt.simulate(pt.models.LDA(3), 3, [5, 0, 9], 20, seed) for seed in (1, 1, 2))
    assert first[0].lengths.tolist() == [5, 0, 9]
    assert (first[0].counts != second[0].counts).nnz == 0 < (first[0].counts != other[0].counts).nnz
    assert first[1].keys() == {"alpha", "eta", "topic_word", "doc_topic"}
