"""A hyperparameter may be a number, a vector or a distribution."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

import ppl_topics as pt
from ppl_topics import inference, models

ETA = np.linspace(0.1, 1, 6)


@pytest.fixture(scope="module")
def corpus():
    return pt.simulate(models.LDA(2, 0.3, 0.3), 10, 15, 6)[0]


@pytest.mark.parametrize("kind", [models.LDA, models.HPAM, models.HLDA, models.GraphLDA])
def test_the_program_has_the_given_prior_and_vector(corpus, kind):
    model = kind(2, alpha=dist.LogNormal(-0.5, 0.3), eta=torch.tensor(ETA))
    program = pt.program(model, corpus)
    sites = pyro.poutine.trace(program.model).get_trace(*program.args).nodes
    alpha = sites["alpha"]["value"]
    expected = stats.lognorm.logpdf(alpha, 0.3, scale=np.exp(-0.5)).sum()
    assert float(sites["alpha"]["fn"].log_prob(alpha)) == pytest.approx(expected, abs=1e-4)
    assert np.allclose(sites["topic_word"]["fn"].concentration, ETA)
    assert not model.standard_priors
    assert kind(2, alpha=0.5).standard_priors


@pytest.mark.parametrize(
    "engine", [inference.SVI(30), inference.NUTS(5, warmup=5, chains=1, max_tree_depth=2)], ids=["svi", "nuts"]
)
def test_a_prior_is_followed_and_saved(corpus, engine, tmp_path):
    fit = pt.fit(models.LDA(2, alpha=dist.Uniform(2.0, 3.0), eta=torch.tensor(ETA)), corpus, engine)
    assert (np.abs(fit.parameters["alpha"] - 2.5) < 0.5).all()
    fit.save(tmp_path / "fit.ppt")
    loaded = pt.load(tmp_path / "fit.ppt")
    assert (loaded.model.alpha, loaded.model.eta) == (fit.model.alpha, ETA.tolist())
    assert np.array_equal(loaded.transform(corpus), fit.transform(corpus))


@pytest.mark.parametrize(
    ("model", "site"),
    [
        (models.LDA(2, alpha=dist.Uniform(2.0, 3.0), eta=ETA), "alpha"),
        (models.PGBN([2, 2], eta=dist.Uniform(2.0, 3.0)), "eta"),
    ],
    ids=["lda", "pgbn"],
)
def test_gibbs_leaves_a_kernel_that_was_written_for_other_priors(corpus, model, site):
    assert (np.abs(pt.fit(model, corpus, inference.Gibbs(10)).parameters[site] - 2.5) < 0.5).all()


def test_a_prior_that_is_not_plain_data_needs_the_model_at_load(corpus, tmp_path):
    model = models.LDA(2, eta=dist.TransformedDistribution(dist.Normal(-1.0, 0.1), dist.transforms.ExpTransform()))
    fit = pt.fit(model, corpus, inference.SVI(2))
    fit.save(tmp_path / "fit.ppt")
    with pytest.raises(pt.InputError, match="settings could not be saved"):
        pt.load(tmp_path / "fit.ppt")
    assert np.array_equal(pt.load(tmp_path / "fit.ppt", model).topic_word(), fit.topic_word())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": dist.Normal(0, 1)}, "pyro|positive"),
        ({"alpha": dist.Uniform(-1, 1)}, "positive"),
        ({"alpha": dist.Poisson(1.0)}, "positive"),
        ({"alpha": dist.Gamma(torch.ones(3), 1)}, "one number or 2 of them"),
        ({"alpha": {"distribution": "Gamma", "concentration": -1, "rate": 1}}, "not valid"),
        ({"alpha": {"distribution": "util"}}, "LogNormal"),
        ({"eta": [0.1, 0.2]}, "2 values, and the vocabulary 6"),
        ({"eta": [[0.1]]}, "one for each word"),
    ],
)
def test_a_bad_hyperparameter_is_named(corpus, settings, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit(models.LDA(2, **settings), corpus, inference.SVI(1))
