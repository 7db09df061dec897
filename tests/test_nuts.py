"""NUTS against the Gibbs sampler, which enumeration vouches for, and on users' programs."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

import ppl_topics as pt
from ppl_topics import diagnostics, models
from ppl_topics.inference import NUTS, Gibbs, Stepper
from ppl_topics.results.posterior import Posterior
from tests.oracles import Z_LIMIT
from tests.user_models import GammaPoisson, LogisticNormal, Mixture

TOPICS = [[0.5, 0.3, 0.14, 0.04, 0.02], [0.02, 0.04, 0.14, 0.3, 0.5]]
SHORT = NUTS(10, warmup=15, chains=1, max_tree_depth=4)


@pytest.fixture(scope="module")
def corpus():
    weights = np.repeat([[0.95, 0.05], [0.1, 0.9], [0.5, 0.5]], [3, 3, 2], 0)
    return pt.simulate(models.LDA(2, 1, 1), 8, 25, 5, given={"topic_word": TOPICS, "doc_topic": weights})[0]


@pytest.fixture(scope="module")
def by_nuts(corpus):
    return pt.fit(models.LDA(2, alpha=1, eta=1), corpus, NUTS(400, warmup=100), threads=1)


def aligned_draws(fit, reference):
    order, posterior = pt.match_topics(reference.topic_word(), fit.topic_word()), Posterior(fit)
    draws = [np.append(values["topic_word"][order], values["doc_topic"][:, order[0]]) for *_, values in posterior]
    return np.reshape(draws, (posterior.chains, len(posterior), -1))


def largest_z(first, second):
    """Of the means, and of the mass below each end of the other's 80% interval, in Monte Carlo standard errors."""
    low, high = np.quantile(second, [0.1, 0.9], (0, 1))
    first, second = (np.concatenate([x, x < low, x < high], -1) for x in (first, second))
    error = np.hypot(*(x.std((0, 1)) / np.sqrt(diagnostics.ess(x)) for x in (first, second)))
    return np.nanmax(np.abs(first.mean((0, 1)) - second.mean((0, 1))) / error)


@pytest.mark.parametrize(("eta", "agrees"), [(1, True), (2.5, False)])
def test_gibbs_and_nuts_agree_on_means_and_intervals_of_one_posterior_only(corpus, by_nuts, eta, agrees):
    gibbs = pt.fit(models.LDA(2, 1, eta), corpus, Gibbs(8200, warmup=200, chains=2, draw_memory=8), threads=1)
    assert (largest_z(aligned_draws(by_nuts, by_nuts), aligned_draws(gibbs, by_nuts)) < Z_LIMIT) == agrees


def test_a_healthy_run_passes_and_exports_its_statistics(by_nuts):
    assert pt.diagnose(by_nuts).intervals.answer == "yes"
    assert isinstance(Stepper(by_nuts.model, by_nuts.corpus, SHORT).kernel.density._evaluate, torch.jit.ScriptModule)
    assert {"lp", "diverging", "step_size", "n_steps"} <= set(by_nuts.to_arviz(draws=5).sample_stats)


def test_a_users_program_reads_new_documents_and_is_saved(corpus, tmp_path):
    fit = pt.fit(GammaPoisson(2), corpus, NUTS(20, warmup=40, chains=1, max_tree_depth=5))
    new = pt.Corpus.from_counts([[20, 12, 0, 0, 0], [0, 0, 0, 12, 20]], corpus.vocabulary)
    found = fit.transform(new)
    assert (found[:, pt.match_topics(np.array(TOPICS), fit.topic_word())].diagonal() > 0.8).all()
    assert pt.perplexity(fit, corpus, inference="own") < 5
    fit.save(tmp_path / "fit.ppt")
    np.testing.assert_array_equal(pt.load(tmp_path / "fit.ppt", model=GammaPoisson).transform(new), found)
    assert torch.get_default_dtype() == torch.float32


def test_a_program_that_branches_on_its_values_is_not_frozen_on_one_branch(corpus):
    class Branching(Mixture):
        def documents(self, batch, topics, ones):
            shift = pyro.sample("shift", dist.Normal(0 * ones[0], 1))
            with batch.plate():
                weights = pyro.sample("doc_topic", dist.Dirichlet((5 if shift.detach().numpy() > 0 else 0.5) * ones))
                pyro.sample("words", models.SparseMultinomial(weights, topics), obs=batch.counts)

    density = Stepper(Branching(2), corpus, SHORT).kernel.density
    for sign in (1, -1):
        point = torch.full((density.size,), 0.3 * sign, dtype=torch.float64)
        assert density.potential({"point": point}) == pytest.approx(-density.log_density(point).item())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticNormal(2), "parameters without a prior"),
        (models.HLDA(2), "'path' is discrete, and its values cannot be listed"),
        (models.LDA(5000), "small problems"),
    ],
    ids=["parameters", "discrete", "large"],
)
def test_what_nuts_cannot_sample_is_refused(corpus, model, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit(model, corpus, SHORT)
