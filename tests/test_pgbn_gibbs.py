"""PGBN's sampler against draws from its Pyro program (Geweke 2004), and its parts against exact results."""

import itertools

import numpy as np
import pytest
import torch
from pyro import poutine
from scipy import special, stats

import ppl_topics as pt
from ppl_topics.inference.gibbs import Chain, dirichlet
from ppl_topics.inference.gibbs.pgbn import PGBNInferencer, PGBNKernel, moves
from ppl_topics.inference.gibbs.pgbn import kernel as kernel_module
from ppl_topics.inference.hybrid import tlasgr
from ppl_topics.models import PGBN, Batch, Shape
from ppl_topics.models.isolation import isolated
from tests.oracles import Z_LIMIT, geweke_z, mean_z

WORDS, DOCUMENTS, DRAWS = list("abc"), 4, 2500
MODELS = {
    "fixed": PGBN([2, 2, 2], eta=1.0, top_shape=1.5, rate_prior=(8, 8)),
    "learned": PGBN([2, 3], rate_prior=(8, 8)),
}


def summary(counts, factors, theta, rates, eta, r):
    """Bounded or light-tailed statistics of every kind of variable, and of how they go together."""
    length = np.log1p(counts.sum(1))
    return [
        *(np.mean(factor**2) for factor in factors), *np.log1p(theta).mean(0), *rates.mean(0), length.mean(),
        np.mean(counts > 0), np.mean(length * rates[:, 0]), np.mean(length * np.log1p(theta[:, 0])),
        np.mean(np.log1p(theta[:, 0]) * rates[:, 1]), np.mean(np.log1p(theta[:, -1]) * np.log1p(r[-1])), *eta, *r,
    ]  # fmt: skip


@pytest.fixture(scope="module", params=MODELS)
def forward(request):
    model, draws = MODELS[request.param], []
    layers, top = len(model.num_topics), model.num_topics[-1]
    with isolated(0), torch.no_grad():
        program, batch = (
            poutine.trace(model.built(Shape(WORDS)).model),
            Batch(None, torch.ones(DOCUMENTS), 3, DOCUMENTS),
        )
        for _ in range(DRAWS):
            sites = {name: site.get("value") for name, site in program.get_trace(batch).nodes.items()}
            factors = [factor.numpy() for factor in model.factors(sites)]
            theta = torch.cat(model.document_layers(sites)[1:], 1).numpy()
            eta, r = np.asarray(sites.get("eta", [1.0] * layers)), np.asarray(sites.get("top_shape", [1.5] * top))
            draws.append(summary(sites["words"].to_dense().numpy(), factors, theta, sites["rates"].numpy(), eta, r))
    return model, np.array(draws)


def largest_z(model, forward, draws=2 * DRAWS):
    """Alternate a sweep with drawing the summed-out Φ¹ and θ¹, and then new words."""
    rng, chain = np.random.default_rng(0), []
    kernel = PGBNKernel(model, pt.Corpus.from_counts(np.ones((DOCUMENTS, 3)), WORDS), Chain(rng))
    for _ in range(draws):
        kernel.sweep()
        logs = dirichlet.log_gamma_draws(kernel.concentrations()[0], rng)
        topics, old = special.softmax(logs, axis=1), kernel.words
        theta = rng.gamma(kernel.shapes[:, :2] + old.doc_topic[:, :2], 1 / (kernel.rates[:, :1] + 1))
        split = rng.poisson(theta[:, None, :] * topics.T)  # (document, word, topic)
        if not split.any():  # a kernel needs a token; this conditions both sides on a corpus that is not empty
            continue
        corpus = pt.Corpus.from_counts(split.sum(2), WORDS)
        kernel.words = type(old)(old.model, corpus, Chain(rng))
        kernel.words.assign(np.repeat(np.indices(split.shape)[2].ravel(), split.ravel()))
        kernel.words.priors, kernel.words.eta = old.priors, old.eta
        state = kernel.theta[:, 2:], kernel.rates, [old.eta, *kernel.eta], kernel.r
        chain.append(summary(split.sum(2), [topics, *kernel.factors], *state))
    forward = forward[forward[:, len(model.num_topics) * 2 + sum(model.num_topics[1:])] > 0]
    varying = forward.std(0) > 1e-6
    return geweke_z(forward[:, varying], np.array(chain)[:, varying])


def test_geweke(forward):
    assert largest_z(*forward) < Z_LIMIT


def test_geweke_catches_a_wrong_prior_on_the_rates(forward, monkeypatch):
    monkeypatch.setattr(
        kernel_module, "rate_settings", lambda model: (np.array([7.0, 8.0]), np.ones(len(model.num_topics)))
    )
    assert largest_z(*forward, draws=1000) > Z_LIMIT


def test_geweke_catches_counts_that_do_not_reach_the_upper_layers(forward, monkeypatch):
    weights = PGBNKernel.resample_weights
    monkeypatch.setattr(PGBNKernel, "resample_weights", lambda kernel: (kernel.counts.fill(0), weights(kernel)))
    assert largest_z(*forward, draws=1000) > Z_LIMIT


@pytest.mark.parametrize("shape", [0.05, 0.9, 1.0, 30.0])
def test_gamma_draws(shape):
    state, draws = 1, []
    for _ in range(5000):
        state, draw = moves.gamma(np.uint64(state), shape)
        draws.append(draw)
    assert (
        stats.kstest(draws, stats.gamma(shape).cdf).pvalue
        > 0.001
        > stats.kstest(draws, stats.gamma(1.2 * shape).cdf).pvalue
    )


def test_tables_have_the_crt_mean():
    tables, a, state = np.zeros((4000, 1), np.int64), 0.7, 1
    for row in tables:
        arrays = np.array([0, 1]), np.zeros((1, 1)), np.ones(1), np.array([a]), np.array([9], np.int32)
        state = moves.upward(np.uint64(state), *arrays, np.zeros((1, 1), np.int32), row)
    assert mean_z(tables, a * (special.digamma(a + 9) - special.digamma(a))) < Z_LIMIT < mean_z(tables, a * np.log(9))


@pytest.mark.parametrize("size", [3, 40])
def test_new_documents_get_the_enumerated_posterior_mean(size, monkeypatch):
    monkeypatch.setattr("ppl_topics.inference.gibbs.pgbn.inferencer._SWEEPS", 60_000)
    rng, words = np.random.default_rng(0), [0, 2]
    topics, r = rng.dirichlet(np.ones(3), size), rng.uniform(0.1, 1, size) * 3 / size
    states = np.array(list(itertools.product(range(size), repeat=2)))
    counts = r + np.eye(size)[states].sum(1)
    posterior = special.softmax(np.log(topics[states, words]).sum(1) + special.gammaln(counts).sum(1))
    ours = PGBNInferencer(PGBN([size]), [topics], r).transform(pt.Corpus.from_counts([[1, 0, 1]], WORDS), 0, 1)
    np.testing.assert_allclose(ours[0], posterior @ counts / counts[0].sum(), rtol=0.12 if size > 3 else 0.02)


def test_tlasgr_has_the_dirichlets_moments():
    def moments(noise_step):
        rows, counts = torch.full((4000, 3), 1 / 3), torch.tensor([30.1, 12.1, 5.1])
        for _ in range(300):
            rows = tlasgr(rows, noise_step * counts, noise_step * counts.sum(), 0.02)
        return np.concatenate([rows.mean(0), rows.var(0)])

    exact = stats.dirichlet([30.1, 12.1, 5.1])
    with isolated(0):
        assert moments(1) == pytest.approx([*exact.mean(), *exact.var()], rel=0.07)
        assert moments(2) != pytest.approx([*exact.mean(), *exact.var()], rel=0.3)
