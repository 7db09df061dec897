"""PGBN's sampler against draws from its Pyro program (Geweke 2004), and its parts against exact results."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import ppl_topics as pt
from ppl_topics.compute import variates
from ppl_topics.compute.simd import padded_zeros
from ppl_topics.diagnostics.calibration import geweke, label_free
from ppl_topics.inference.kernels.pgbn import PGBNInferencer, PGBNKernel, moves
from ppl_topics.inference.kernels.pgbn import kernel as kernel_module
from ppl_topics.inference.kernels.pgbn.network import Layout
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
    assert not geweke(MODELS["fixed"], draws=300, statistics=statistics).passed


def test_geweke_catches_counts_that_do_not_reach_the_upper_layers():
    class Deaf(PGBNKernel):
        def resample_weights(self):
            self.counts.fill(0)
            super().resample_weights()

    assert not geweke(MODELS["learned"], Deaf, draws=200, statistics=statistics).passed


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


@given(
    st.lists(st.tuples(st.floats(-19, 1), st.sampled_from([0, 0, 0, 1, 7])), min_size=1, max_size=70), st.integers(0)
)
def test_a_row_of_gammas_is_the_draws_that_are_made_one_by_one(cells, seed):
    (powers, counts), state = zip(*cells, strict=True), np.uint64(seed % 2**64)
    shapes, out = padded_zeros(2, len(cells))
    shapes[: len(cells)], counts, expected = 10 ** np.array(powers), np.array(counts, np.int32), np.zeros(len(out))
    after = variates.gammas(state, 0, len(cells), shapes, counts, 0.3, out)
    for k, count in enumerate(counts):
        state, draw = variates.gamma(np.uint64(state), float(shapes[k]) + count)
        expected[k] = max(draw / 0.3, variates.LEAST)
    assert after == state
    np.testing.assert_allclose(out, expected, rtol=3e-3)


def test_tables_have_the_crt_mean():
    tables, a, state = np.zeros((4000, 32), np.int64), 0.7, 1
    network, (theta, shapes, counts, places) = Layout([1]).network([], [np.array([a])]), moves._rows(32)
    shapes[0], counts[0], links = a, 9, np.zeros((32, 32), np.int32)
    for row in tables:
        state = moves.upward(np.uint64(state), *network, theta, shapes, counts, links, row, places)
    tables = tables[:, :1]
    assert mean_z(tables, a * (special.digamma(a + 9) - special.digamma(a))) < Z_LIMIT < mean_z(tables, a * np.log(9))


def test_a_table_chooses_among_several_vectors_of_parents_and_the_background():
    rng, layout, size = np.random.default_rng(0), Layout([40, 70]), 500
    factor, weights, background = rng.dirichlet(np.ones(40), 70), rng.uniform(0.5, 2, 70), np.full(40, 0.2)
    network = layout.network([factor], [background, np.ones(70)])
    (theta, shapes, _, places), (children, parents) = moves._rows(layout.size), layout.layers
    theta[parents] = weights
    for layer in (0, 1):
        moves.fill_shapes(layer, *network, theta, shapes, places)
    np.testing.assert_allclose(shapes[children], weights @ factor + background, rtol=1e-5)

    links, tables, state = np.zeros((layout.size,) * 2, np.int32), np.zeros(layout.size, np.int64), 1
    for _ in range(size):
        counts = (np.arange(layout.size) < 40).astype(np.int32)
        state = moves.upward(np.uint64(state), *network, theta, shapes, counts, links, tables, places)
    found, chances = (
        np.vstack([links[parents, children], tables[children]]),
        np.vstack([weights[:, None] * factor, background]),
    )
    expected = (size * chances / chances.sum(0)).sum(1)
    assert (
        stats.chisquare(found.sum(1), expected).pvalue
        > 0.001
        > stats.chisquare(found.sum(1), np.roll(expected, 1)).pvalue
    )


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
