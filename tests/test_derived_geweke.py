"""The derived sampler against the prior, by Geweke's test."""

import numpy as np
import pytest
import torch

import ppl_topics as pt
from ppl_topics import diagnostics
from ppl_topics.inference.kernels import dirichlet
from ppl_topics.inference.kernels.derived import discrete, hmc
from tests import harder_variants as harder
from tests import variants
from tests.variants import SEVEN, covariates


def geweke(kind, draws):
    return diagnostics.geweke(kind(3), draws=draws, covariates=covariates(4))


@pytest.mark.parametrize("kind", [*SEVEN, *(kind for kind in harder.HARDER if kind is not harder.Response)])
def test_geweke(kind):
    check = geweke(kind, 500 if kind in SEVEN else 300)
    assert check.passed, check


def no_volume(site, free, right=hmc._constrained):
    return right(site, free)[:1]


def all_customers(counts, concentration, rng):
    return np.asarray(torch.tensor(counts).double().sum_to_size(concentration.shape))


def twice_the_exposure(*args, right=dirichlet.log_beta_draws):
    return 2 * right(*args)


def no_prior(tape, sites, terms, *args, right=hmc.HMC, **kwargs):
    return right(
        tape, sites, [term for term in terms if term.site not in {site.name for site in sites}], *args, **kwargs
    )


def first_author(counts, left, right, to_left, to_right, state):
    to_right[:, :, 0] = counts.sum(1)


def favouring_one(*args, right=discrete._move_documents):
    args[-3][:, 0] += 2
    return right(*args)


@pytest.mark.parametrize(
    ("kind", "target", "broken"),
    [
        (variants.OtherPrior, "derived.hmc._constrained", no_volume),
        (variants.DirichletRegression, "dirichlet.row_rising", lambda counts, a: 0),
        (harder.PlainLDA, "dirichlet.log_beta_draws", twice_the_exposure),
        (variants.LogisticRegression, "derived.derivation.HMC", no_prior),
        (variants.AuthorTopic, "derived.counts._split", first_author),
        (variants.RandomWalk, "derived.derivation.HMC", no_prior),
        (variants.Unigrams, "derived.discrete._move_documents", favouring_one),
        (variants.TruncatedHDP, "dirichlet.tables", all_customers),
        (harder.TopicsByGroup, "derived.scales.gammaln", np.zeros_like),
    ],
)
def test_geweke_catches_a_broken_step(kind, target, broken, monkeypatch):
    monkeypatch.setattr(f"ppl_topics.inference.kernels.{target}", broken)
    assert not geweke(kind, 500).passed


def test_simulated_correlations_follow_their_density():
    """Under LKJ(2) in three dimensions each has a variance of 1/6. torch's own draws give two of them 0.215."""
    factors = np.array([pt.simulate(harder.Correlated(3), 1, 1, 2, seed)[1]["factor"] for seed in range(500)])
    assert np.square(factors @ factors.swapaxes(1, 2))[:, 2, :2].mean() == pytest.approx(1 / 6, abs=0.02)
