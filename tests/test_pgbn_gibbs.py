"""PGBN's sampler against draws from its Pyro program (Geweke 2004), and its parts against exact results."""

import itertools

import numpy as np
import pytest
import torch
from scipy import special, stats

import ppl_topics as pt
from ppl_topics.compute import variates
from ppl_topics.diagnostics.calibration import geweke, label_free
from ppl_topics.inference.kernels.pgbn import PGBNInferencer, PGBNKernel, moves
from ppl_topics.inference.kernels.pgbn import kernel as kernel_module
from ppl_topics.inference.svi.hybrid import tlasgr
from ppl_topics.models import PGBN
from ppl_topics.models.isolation import isolated
from tests.oracles import Z_LIMIT, mean_z

WORDS = list("abc")
MODELS = {
    "fixed": PGBN([2, 2, 2], eta=1.0, top_shape=1.5, rate_prior=(8, 8)),
    "learned": PGBN([2, 3], rate_prior=(8, 8)),
}


def statistics(sites, counts):
    """Also how the layers go together."""
    upper, rates = np.log1p(sites["doc_topic_1"][:, 0]), sites["rates"]
    together = {"θ² × c²": np.mean(upper * rates[:, 1]), "θ² × length": np.mean(upper * np.log1p(counts.sum(1)))}
    return label_free(sites, counts) | together | {f"c{layer}": mean for layer, mean in enumerate(rates.mean(0))}


@pytest.mark.parametrize("name", MODELS)
def test_geweke(name):
    assert geweke(MODELS[name], draws=2000, statistics=statistics).passed


def test_geweke_catches_a_wrong_prior_on_the_rates(monkeypatch):
    monkeypatch.setattr(kernel_module, "rate_settings", lambda model: (np.array([7.0, 8.0]), np.ones(3)))
    assert not geweke(MODELS["fixed"], draws=500, statistics=statistics).passed


def test_geweke_catches_counts_that_do_not_reach_the_upper_layers():
    class Deaf(PGBNKernel):
        def resample_weights(self):
            self.counts.fill(0)
            super().resample_weights()

    assert not geweke(MODELS["learned"], Deaf, draws=500, statistics=statistics).passed


@pytest.mark.parametrize("shape", [0.05, 0.9, 1.0, 30.0])
def test_gamma_draws(shape):
    state, draws = 1, []
    for _ in range(5000):
        state, draw = variates.gamma(np.uint64(state), shape)
        draws.append(draw)
    assert (
        stats.kstest(draws, stats.gamma(shape).cdf).pvalue
        > 0.001
        > stats.kstest(draws, stats.gamma(1.2 * shape).cdf).pvalue
    )


def test_tables_have_the_crt_mean():
    tables, a, state = np.zeros((4000, 1), np.int64), 0.7, 1
    for row in tables:
        arrays = np.array([0, 1]), np.zeros((1, 1)), np.array([a]), np.ones(1), np.array([a]), np.array([9], np.int32)
        state = moves.upward(np.uint64(state), *arrays, np.zeros((1, 1), np.int32), row)
    assert mean_z(tables, a * (special.digamma(a + 9) - special.digamma(a))) < Z_LIMIT < mean_z(tables, a * np.log(9))


@pytest.mark.parametrize("size", [3, 40])
def test_new_documents_get_the_enumerated_posterior_mean(size, monkeypatch):
    monkeypatch.setattr("ppl_topics.inference.kernels.pgbn.inferencer._SWEEPS", 60_000)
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
