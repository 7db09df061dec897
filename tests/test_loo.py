"""Documents' likelihoods with their own sites integrated out, replicates, and ArviZ's use of both."""

import pickle
import warnings
from types import SimpleNamespace

import matplotlib
import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import ppl_topics as pt
from ppl_topics import models
from ppl_topics.inference import SVI, Gibbs
from ppl_topics.results.pointwise import groups, likelihood, particles
from tests import harder_variants, variants

with warnings.catch_warnings(action="ignore"):
    import arviz

SHORT = Gibbs(12, thin=1, start="random")


def by_quadrature(counts, topics, alpha, b=None):
    """With two topics the likelihood is a polynomial in one share, so Gauss-Jacobi's rule is exact."""
    nodes, weights = special.roots_jacobi(counts.sum() // 2 + 2, alpha[1] - 1, alpha[0] - 1)
    probs = np.stack([1 + nodes, 1 - nodes], 1) / 2 @ topics
    if b is None:
        return special.logsumexp(multinomial(counts, probs), b=weights / weights.sum())
    return special.logsumexp(
        stats.dirichlet_multinomial.logpmf(counts, b * probs, counts.sum()), b=weights / weights.sum()
    )


def multinomial(counts, probs):
    orders = special.gammaln(counts.sum(-1) + 1) - special.gammaln(counts + 1).sum(-1)
    return orders + special.xlogy(counts, probs).sum(-1)


def filter_error(module, seed, bursty):
    """Of the mean of 200 estimates, in its standard errors and 0.002 nats."""
    rng = np.random.default_rng(seed)
    topics, alpha = rng.dirichlet([0.5] * 6, 2), np.exp(rng.uniform(-3, 1.5, 2))
    counts, b = rng.multinomial(rng.integers(1, 60), rng.dirichlet([1] * 6)), rng.uniform(1, 30) if bursty else None
    words, size = np.flatnonzero(counts), 200
    entries = np.arange(size + 1) * len(words), np.tile(counts[words], size) * 1.0, np.tile(topics.T[words], (size, 1))
    each = np.tile(alpha, (size, 1)), np.full(size, 1 / b if b else 0.0), np.zeros((size, 2)), np.full(size, 64)
    found = module.log_probabilities(*entries, *each, rng.integers(2**64, size=size, dtype=np.uint64))
    ratios = np.exp(found - by_quadrature(counts, topics, alpha, b))
    return abs(ratios.mean() - 1) / (stats.sem(ratios) + 0.002)


@given(st.integers(0, 10**6), st.booleans())
def test_the_filter_is_unbiased(seed, bursty):
    assert filter_error(particles, seed, bursty) < 4


def test_a_filter_that_is_told_of_too_few_repeats_is_caught():
    def skewed(offsets, counts, columns, alpha, inverse_b, *rest):
        return particles.log_probabilities(offsets, counts, columns, alpha, 0.9 * inverse_b, *rest)

    broken = SimpleNamespace(log_probabilities=skewed)
    assert max(filter_error(broken, seed, True) for seed in range(5)) > 6


class StockDirichlet(models.TopicModel):
    """Its words are no library distribution, so its sparse weights are left to importance sampling."""

    def model(self, batch):
        topics = variants.dirichlet_topics(self, batch)
        with batch.plate():
            weights = pyro.sample("doc_topic", dist.Dirichlet(torch.tensor([0.15, 0.15])))
            pyro.sample("words", dist.Multinomial(probs=weights @ topics, validate_args=False), obs=batch.counts)


def logistic(counts, x, draw):
    nodes, weights = special.roots_hermitenorm(150)
    share = special.expit(x @ draw["effects"] @ [1, -1] + 1.5 * 2**0.5 * nodes)
    probs = np.stack([share, 1 - share], 1) @ draw["topic_word"]
    return special.logsumexp(multinomial(counts, probs), b=weights / weights.sum())


def scaled_gamma(counts, _, draw):
    nodes, weights = special.roots_laguerre(80)
    rates = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2) * draw["scale"] @ draw["topic_word"]
    return special.logsumexp(stats.poisson.logpmf(counts, rates).sum(1), b=np.outer(weights, weights).ravel())


EXACT = {
    models.LDA: lambda counts, _, draw: by_quadrature(counts, draw["topic_word"], draw["alpha"]),
    models.BurstyLDA: lambda c, _, draw: by_quadrature(c, draw["topic_word"], draw["alpha"], draw["concentration"]),
    variants.DirichletRegression: lambda c, x, draw: by_quadrature(c, draw["topic_word"], np.exp(x @ draw["effects"])),
    variants.RandomWalk: lambda counts, x, draw: by_quadrature(counts, draw["topic_word"][x.argmax()], [0.5, 0.5]),
    variants.Unigrams: lambda c, _, draw: special.logsumexp(multinomial(c, draw["topic_word"]), b=draw["shares"]),
    variants.LogisticRegression: logistic,
    harder_variants.ScaledGamma: scaled_gamma,
    StockDirichlet: lambda counts, _, draw: by_quadrature(counts, draw["topic_word"], [0.15, 0.15]),
}


@pytest.fixture(scope="module")
def small():
    corpus = pt.simulate(models.LDA(2, 0.5, 0.5), 24, 15, 8)[0]
    return pt.Corpus.from_counts(np.vstack([corpus.counts.toarray(), np.zeros((1, 8), int)]), corpus.vocabulary)


@pytest.mark.parametrize("model", EXACT)
def test_the_exported_likelihood_is_the_integral_under_the_exported_draw(small, model, monkeypatch):
    monkeypatch.setattr(likelihood.Likelihood, "_conjugate", lambda *_: False)
    rows = variants.covariates(len(small))
    corpus = small if issubclass(model, models.LDA) else small.with_data(covariates=rows)
    data = pt.fit(model(2), corpus, SVI(3) if model is StockDirichlet else SHORT, threads=1).to_arviz(draws=4)
    draws = [{name: site.values[0, number] * 1.0 for name, site in data.posterior.items()} for number in range(4)]
    exact = [[EXACT[model](*pair, draw) for pair in zip(small.counts.toarray(), rows, strict=True)] for draw in draws]
    errors = data.log_likelihood["words"].values[0] - exact
    assert abs(errors.mean()) < 0.04
    assert errors.std() < 0.15
    replicated, observed = (data[group]["distinct_words"] for group in ("posterior_predictive", "observed_data"))
    assert abs(replicated.mean() - observed.mean()) < 1.5


@pytest.mark.parametrize("b", [None, 3.0])
def test_with_the_topics_integrated_out_loo_is_a_ratio_of_evidences(b):
    """The evidence of any documents is their likelihood's mean under the prior. The last word is one document's."""
    counts, rng = np.array([[3, 1, 0, 0], [0, 2, 2, 0], [2, 0, 1, 0], [0, 1, 0, 3]]), np.random.default_rng(0)
    probs = rng.dirichlet([0.5] * 2, (200_000, 4)) @ rng.dirichlet([0.4] * 4, (200_000, 2)) + 1e-100
    each = (
        multinomial(counts, probs)
        if b is None
        else stats.dirichlet_multinomial.logpmf(counts, b * probs, counts.sum(1))
    )
    exact = special.logsumexp(each.sum(1)) - special.logsumexp(each.sum(1, keepdims=True) - each, 0)
    model = models.LDA(2, 0.5, 0.4) if b is None else models.BurstyLDA(2, 0.5, 0.4, concentration=b)
    fit = pt.fit(model, pt.Corpus.from_counts(counts, list("abcd")), Gibbs(620, warmup=20, thin=2), threads=1)
    found = fit.to_arviz().log_likelihood["words"].values[0]
    np.testing.assert_allclose(np.log(len(found)) - special.logsumexp(-found, 0), exact, atol=0.15)


@pytest.fixture(scope="module")
def exported(planted):
    return pt.fit(models.LDA(5), planted[0], Gibbs(160, warmup=40, thin=1), threads=1).to_arviz()


def loo(data, **options):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of any one high k̂
        return arviz.loo(data, pointwise=True, **options)


def test_loo_is_reliable_and_the_export_can_be_pickled(exported):
    assert (loo(exported).pareto_k < 0.7).mean() > 0.9
    copy = pickle.loads(pickle.dumps(exported))
    np.testing.assert_array_equal(copy.log_likelihood["words"], exported.log_likelihood["words"])


def test_compare_prefers_the_regression_where_a_column_matters():
    rng, group = np.random.default_rng(0), np.arange(60) % 2
    topics = np.kron(np.eye(2), [0.5, 0.3, 0.2])
    counts = [rng.multinomial(20, rng.dirichlet([3, 1] if each else [1, 3]) @ topics) for each in group]
    corpus = pt.Corpus.from_counts(np.array(counts), list("abcdef")).with_columns({"group": group})
    settings, engine = {"lda": {}, "dmr": {"prevalence": "~ group"}}, Gibbs(120, thin=1)
    fits = {name: pt.fit(name, corpus, engine, num_topics=2, threads=1, **own) for name, own in settings.items()}
    with warnings.catch_warnings(action="ignore"):  # ArviZ 0.23 calls pandas in a deprecated way
        assert arviz.compare({name: fit.to_arviz() for name, fit in fits.items()}).index[0] == "dmr"


def test_plot_ppc_draws_the_statistics(exported, planted):
    matplotlib.use("agg")
    counts = planted[0].counts.toarray()
    np.testing.assert_array_equal(exported.observed_data["most_repeats"], counts.max(1))
    np.testing.assert_array_equal(exported.observed_data["document_frequency"], (counts > 0).sum(0))
    for name, observed in exported.observed_data.items():
        assert exported.posterior_predictive[name].mean() == pytest.approx(observed.mean().item(), rel=0.03)
    with warnings.catch_warnings(action="ignore"):
        if arviz.__version__.startswith("0."):
            arviz.plot_ppc(exported, num_pp_samples=3)
        else:
            arviz.plot_ppc_dist(exported, num_samples=3, kind="ecdf", backend="matplotlib")
    assert sum(bool(ax.lines) for ax in matplotlib.pyplot.gcf().axes) == 3
    matplotlib.pyplot.close()


@pytest.mark.parametrize(
    ("name", "engine", "reason"),
    [("anchor", None, "point estimate"), ("etm", SVI(1, start="random"), "no prior"), ("hlda", SHORT, "the topics")],
)
def test_a_fit_that_cannot_be_left_one_out_is_refused_by_name(small, name, engine, reason):
    fit = pt.fit(name, small, engine, num_topics=2, threads=1)
    with pytest.raises(pt.InputError, match=f"{type(fit.model).__name__} by .* has no log_likelihood: .*{reason}"):
        loo(fit.to_arviz(draws=5), reff=1)
    assert not hasattr(fit.to_arviz(draws=2, pointwise=False), "log_likelihood")


def test_an_integral_that_stays_too_rough_is_refused(small, monkeypatch):
    monkeypatch.setattr(likelihood, "_WORST", 1e-3)
    fit = pt.fit(models.LDA(2), small, SHORT, threads=1)
    with pytest.raises(pt.InputError, match="'doc_topic' cannot be integrated out"):
        loo(fit.to_arviz(), reff=1)


def test_a_loaded_fit_gives_the_same_likelihood_once_it_has_its_corpus(small, tmp_path):
    fit = pt.fit(models.LDA(2), small, SHORT, threads=1)
    fit.save(tmp_path / "fit.ppt")
    loaded = pt.load(tmp_path / "fit.ppt")
    assert not hasattr(loaded.to_arviz(), "log_likelihood")
    np.testing.assert_array_equal(
        loaded.to_arviz(small).log_likelihood["words"], fit.to_arviz().log_likelihood["words"]
    )


def test_threads_leave_the_likelihood_as_it_is(small):
    fit = pt.fit(models.LDA(2), small, SHORT, threads=1)
    one, three = (fit.to_arviz(draws=4, threads=n).log_likelihood["words"].values for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_a_long_wait_for_the_likelihood_is_announced(small, monkeypatch):
    monkeypatch.setattr(groups, "_PATIENCE", 0)
    data = pt.fit(models.LDA(2), small, SHORT, threads=1).to_arviz(draws=4)
    with pytest.warns(pt.InputWarning, match="4 draws of 25 documents will take about"):
        data.log_likelihood["words"].load()
