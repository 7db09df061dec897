"""The derived sampler as an engine: its plans, refusals, threads, checkpoints and arithmetic."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import digamma, gammaln

import ppl_topics as pt
from ppl_topics import diagnostics, inference, models
from ppl_topics.inference.kernels import dirichlet
from ppl_topics.inference.kernels.derived.derivation import Derivation
from ppl_topics.inference.kernels.derived.hmc import Tuner
from ppl_topics.inference.kernels.tokens import CONJUGATE, SUMMED_OUT
from ppl_topics.inference.runtime.control import RunControl
from tests import harder_variants as harder
from tests import variants
from tests.harder_variants import flat, observe
from tests.variants import covariates, dirichlet_topics


def simulated(kind, size=30, length=20):
    return pt.simulate(kind(3), size, length, 12, covariates=covariates(size))


CORPUS = simulated(models.LDA)[0]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (harder.PlainLDA, {"alpha": CONJUGATE, "eta": CONJUGATE, "topic_word": SUMMED_OUT, "doc_topic": SUMMED_OUT}),
        (variants.DirichletRegression, {"effects": "HMC", "doc_topic": SUMMED_OUT}),
        (variants.LogisticRegression, {"logits": "HMC, accepted document by document"}),
        (variants.TruncatedHDP, {"shares": CONJUGATE, "strength": CONJUGATE}),
        (variants.AuthorTopic, {"interests": CONJUGATE}),
        (variants.Unigrams, {"shares": CONJUGATE, "topic_word": SUMMED_OUT}),
        (harder.DeepGamma, {"links": CONJUGATE, "upper": CONJUGATE, "shape": CONJUGATE, "doc_topic": SUMMED_OUT}),
        (harder.TopicsByGroup, {"base": CONJUGATE, "topic_word": SUMMED_OUT}),
        (harder.Slanted, {"topic_word": "HMC"}),
    ],
)
def test_the_plan_names_each_update(kind, expected):
    plan = inference.plan(kind(3), CORPUS)
    assert plan.ok and expected.items() <= plan.updates.items()
    assert "derived" in repr(plan) and all(name in repr(plan) for name in expected)


def test_a_default_fit_derives_its_sampler_once(monkeypatch):
    calls, derive = [], Derivation._derive
    monkeypatch.setattr(Derivation, "_derive", lambda self: calls.append(derive(self)))
    assert pt.fit(harder.PlainLDA(2), CORPUS, threads=1).run.engine == "Gibbs" and len(calls) == 1


def test_a_subclass_is_derived_as_its_parent_was_written():
    for parent, size in ((models.LDA, 3), (models.PGBN, [3, 2])):
        written, derived = (inference.plan(kind(size), CORPUS) for kind in (parent, type("Mine", (parent,), {})))
        assert "hand-written" in repr(written) and "derived" in repr(derived)
        by_hand = dict.fromkeys(["rates", "background_weights"])  # conjugate in ways that only the kernel knows
        assert written.updates | by_hand == derived.updates | by_hand


def variant(prior):
    class Variant(models.TopicModel):
        def model(self, batch):
            topics, alpha = dirichlet_topics(self, batch), prior()
            with batch.plate():
                observe(pyro.sample("doc_topic", dist.Dirichlet(alpha * torch.ones(3))), topics, batch)

    return Variant(3)


def scale():
    return pyro.sample("scale", dist.LogNormal(0, 1))


@pytest.mark.parametrize(
    ("model", "cause", "engines"),
    [
        (models.ProdLDA(3), "'words' is a SoftmaxMultinomial", ["SVI"]),
        (models.ETM(3), "parameters that have no prior", ["SVI"]),
        (variant(lambda: pyro.param("log", torch.tensor(0.0)).exp()), "reads parameters that have no prior", ["SVI"]),
        (variant(lambda: 2.0 if scale() > 50 else 1.0), "'scale' is read outside torch", ["SVI", "NUTS"]),
        (variant(lambda: scale() + torch.rand(())), "not one fixed function", None),
        (variant(lambda: pyro.sample("below", dist.Uniform(0, scale()))), "range of site 'below'", None),
        (variant(lambda: 1 + pyro.sample("count", dist.Poisson(2.0))), "'count' is discrete", []),
    ],
)
def test_a_program_out_of_reach_is_refused_with_its_cause(model, cause, engines):
    plan = inference.plan(model, CORPUS)
    assert not plan.ok and cause in plan.obstacle and engines in (None, plan.engines)
    with pytest.raises(pt.InputError, match=cause):
        pt.fit(model, pt.Corpus.from_counts(CORPUS.counts, CORPUS.vocabulary), inference.Gibbs(4))


def test_documents_that_read_each_other_are_not_accepted_one_by_one():
    class Crowd(models.TopicModel):
        def model(self, batch):
            topics = dirichlet_topics(self, batch)
            with batch.plate():
                logits = pyro.sample("logits", dist.Normal(torch.zeros(3), 1).to_event(1))
                observe(pyro.deterministic("doc_topic", (logits + logits.mean(0)).softmax(1), 1), topics, batch)

    assert inference.plan(Crowd(3), CORPUS).updates["logits"] == "HMC"


def test_a_topic_of_no_weight_gets_no_token():
    class Masked(models.TopicModel):
        def model(self, batch):
            topics = dirichlet_topics(self, batch)
            with batch.plate():
                weights = pyro.sample("own", flat(self)) * (1 - batch.covariates)
                observe(pyro.deterministic("doc_topic", weights / weights.sum(1, keepdim=True), 1), topics, batch)

    for steps in (0, 20):
        counts = inference.Stepper(Masked(3), CORPUS).step(steps).kernel.doc_topic[:, :3]
        assert counts.sum() == CORPUS.num_tokens and not counts[CORPUS.covariates == 1].any()


@pytest.mark.parametrize("kind", [harder.Correlated, harder.Dialects, variants.Unigrams, harder.DeepGamma])
def test_a_checkpoint_goes_on_exactly(kind, tmp_path, monkeypatch):
    corpus, engine = simulated(kind)[0], inference.Gibbs(24, chains=2, thin=2)
    whole, pause = pt.fit(kind(3), corpus, engine, threads=2), RunControl.pause
    for stop in (6, 18):  # in the warm-up, and after it

        def stopping(control, state, schedule, done, stop=stop):
            control.stopping = done >= stop
            return pause(control, state, schedule, done)

        with monkeypatch.context() as patch, pytest.raises(pt.Interrupted):
            patch.setattr(RunControl, "pause", stopping)
            pt.fit(kind(3), corpus, engine, threads=2, checkpoint=tmp_path / "fit")
    resumed = pt.fit(kind(3), corpus, engine, threads=2, checkpoint=tmp_path / "fit")
    np.testing.assert_array_equal(resumed.trace["log_joint"], whole.trace["log_joint"])
    np.testing.assert_array_equal(resumed.transform(corpus), whole.transform(corpus))


def test_two_threads_recover_topics_that_vary_by_group():
    given = {"strength": 60.0, "base": 0.01 / 40 + 0.99 * np.repeat(np.eye(3), [13, 13, 14], 1) / [[13], [13], [14]]}
    corpus, truth = pt.simulate(harder.TopicsByGroup(3), 600, 100, 40, covariates=covariates(600), given=given)
    fit = pt.fit(harder.TopicsByGroup(3), corpus, inference.Gibbs(200), threads=2)
    order = pt.match_topics(truth["topic_word"].mean(0), fit.topic_word())
    by_group, pooled = fit.parameters["topic_word"][:, order], fit.topic_word()[order]
    assert np.abs(by_group - truth["topic_word"]).mean() < np.abs(pooled - truth["topic_word"]).mean() / 2


def test_the_hdp_empties_the_topics_that_it_does_not_need():
    corpus = pt.simulate(models.LDA(5, 0.3, 0.05), 300, 50, 200)[0]
    fit = pt.fit(variants.TruncatedHDP(15), corpus, inference.Gibbs(1000), threads=1)
    assert (fit.transform(corpus).mean(0) > 0.02).sum() == 5


def test_calibration():
    engine = inference.Gibbs(77, warmup=20, thin=3, start="random")
    check = diagnostics.calibrate(variants.DirichletRegression(2), engine, simulations=25, covariates=covariates(6))
    assert check.passed, check


@settings(deadline=None, max_examples=40, derandomize=True)
@given(st.integers(0, 2**32), st.tuples(*[st.booleans()] * 3), st.booleans())
def test_tables_and_evidence_for_any_layout(seed, repeated, transposed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, 150, (2, 30, 40), np.int32) * (rng.random((2, 30, 40)) < 0.5)
    counts = counts.swapaxes(1, 2) if transposed else counts
    a = rng.lognormal(0, 2, np.where(repeated, 1, counts.shape))
    assert dirichlet.log_rising(counts, a) == pytest.approx((gammaln(a + counts) - gammaln(a)).sum())
    means = torch.tensor(a * (digamma(a + counts) - digamma(a))).sum_to_size(a.shape).numpy()
    tables = dirichlet.tables(counts, a, rng)
    assert tables.shape == a.shape and (np.abs(tables - means) <= 6 * np.sqrt(means) + 1e-9).all()
    assert abs(tables.sum() - means.sum()) < 5 * np.sqrt(means.sum())


def test_a_fit_runs_until_it_has_the_effective_draws_or_says_that_it_has_not():
    model = variants.TruncatedHDP(3)
    usual = pt.fit(model, CORPUS, inference.Gibbs(warmup=100), threads=1)
    fit = pt.fit(model, CORPUS, inference.Gibbs(warmup=100, until="strength", effective_draws=30), threads=1)
    assert fit.run.steps > usual.run.steps and diagnostics.ess(fit.trace["strength"][:, fit.trace["kept"][0]]) >= 30
    np.testing.assert_array_equal(fit.trace["strength"][:, :50], usual.trace["strength"])
    assert len(fit.draws) > len(usual.draws) and fit.draws.steps[0] < usual.run.steps < fit.draws.steps[-1]
    with pytest.warns(pt.InputWarning, match="after 3,300 sweeps, some of 'strength' has only"):
        pt.fit(model, CORPUS, inference.Gibbs(warmup=100, until="strength", effective_draws=10**4), threads=1)
    with pytest.raises(pt.InputError, match="must be one of shares, strength"):
        pt.fit(model, CORPUS, inference.Gibbs(until="strenght"))


def test_a_step_does_not_grow_on_the_gains_of_a_chain_that_is_catching_up():
    tuner = Tuner([(slice(0, 16), 1)], 3)
    for _ in range(10):
        tuner.observe(np.array([0.01, 20, -20]))
    assert tuner.steps[0] > tuner.steps[1] == 0.5 > tuner.steps[2]


def test_the_evidences_slope_is_its_derivative():
    rng = np.random.default_rng(0)
    counts, a = rng.geometric(0.1, (50, 8)).astype(np.int32) - 1, rng.lognormal(-1, 2, (50, 8))
    sums = a.sum(1, keepdims=True)
    exact = digamma(a + counts) - digamma(a) + digamma(sums) - digamma(sums + counts.sum(1, keepdims=True))
    np.testing.assert_allclose(dirichlet.evidence_slopes(counts, a), exact, atol=5e-6)
