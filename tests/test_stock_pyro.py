"""`pt.program` under Pyro's own tools."""

import numpy as np
import pyro
import pytest
import torch
from pyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO, autoguide
from pyro.infer.inspect import get_model_relations

import ppl_topics as pt
from ppl_topics import inference, models
from ppl_topics.corpus.batch import Batch
from tests import variants


@pytest.fixture(scope="module")
def corpus():
    corpus, _ = pt.simulate(models.LDA(2, 0.5, 0.5), 6, 12, 7, covariates=variants.covariates(6))
    return corpus.with_data(labels=np.arange(6.0))


@pytest.fixture(autouse=True)
def own_store():
    with pyro.get_param_store().scope(), torch.random.fork_rng():
        torch.manual_seed(0)
        yield


MODELS = [
    *(kind(2) for kind in variants.SEVEN),
    models.LDA(2),
    models.ProdLDA(2, hidden_dim=4),
    models.PGBN([3, 2], hidden_dim=4),
    models.SLDATheta(2),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_vectorised_particles_are_scored_as_they_are_one_by_one(corpus, model):
    program = pt.program(model, corpus)
    with pyro.plate("particles", 3, dim=-2):
        guided = pyro.poutine.trace(program.guide).get_trace(*program.args)
        together = pyro.poutine.trace(pyro.poutine.replay(program.model, guided)).get_trace(*program.args)
    single = pyro.poutine.trace(program.guide).get_trace(*program.args).nodes
    latent = [name for name in guided.stochastic_nodes if not pyro.poutine.util.site_is_subsample(guided.nodes[name])]
    apart = 0
    for i in range(3):
        values = {name: guided.nodes[name]["value"][i].reshape(single[name]["value"].shape) for name in latent}
        apart += pyro.poutine.trace(pyro.condition(program.model, values)).get_trace(*program.args).log_prob_sum()
    torch.testing.assert_close(together.log_prob_sum(), apart)
    elbo = Trace_ELBO(num_particles=2, vectorize_particles=True)
    assert np.isfinite(SVI(program.model, program.guide, pyro.optim.Adam({}), elbo).step(*program.args))


@pytest.mark.parametrize("kind", [variants.LogisticRegression, variants.Unigrams])
def test_our_bound_is_pyros(corpus, kind):
    """The guides' sites here are all drawn, so the two differ only in where expectations are taken exactly."""

    class Smooth(kind):
        def model(self, batch):
            with pyro.poutine.condition(data={"topic_word": torch.linspace(0, 2, 14).sin().reshape(2, 7).softmax(1)}):
                super().model(batch)

    fit = pt.fit(Smooth(2), corpus, inference.SVI(3, start="random"))
    program, variational, batch = pt.program(fit), fit.inferencer.variational, Batch.of(corpus)
    with torch.no_grad():
        ours = [float(sum(variational.terms(variational.run(batch)).values())) for _ in range(100)]
        theirs = [-Trace_ELBO().loss(program.model, program.guide, *program.args) for _ in range(100)]
    error = np.sqrt((np.var(ours) + np.var(theirs)) / 100)
    assert abs(np.mean(ours) - np.mean(theirs)) < 4 * error < 3


def test_pyros_svi_trains_a_copy_of_the_guide_and_an_autoguide(corpus):
    fit = pt.fit(
        models.LDA(2, 0.5, 0.5),
        pt.Corpus.from_counts(corpus.counts, corpus.vocabulary),
        inference.SVI(1, start="random"),
    )
    before, program = fit.inferencer.variational.model.q_topics.concentration.clone(), pt.program(fit)
    torch.testing.assert_close(program.module.model.q_topics.concentration, before)
    for guide in (program.guide, autoguide.AutoNormal(program.model)):
        elbo = Trace_ELBO(num_particles=2, vectorize_particles=True)
        svi = SVI(program.model, guide, pyro.optim.Adam({"lr": 0.1}), elbo)
        losses = [svi.step(*program.args) for _ in range(30)]
    assert np.mean(losses[-5:]) < np.mean(losses[:5])
    assert not torch.allclose(program.module.model.q_topics.concentration, before)
    assert torch.equal(fit.inferencer.variational.model.q_topics.concentration, before)


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize("engine", [inference.SVI(20), inference.Gibbs(40)], ids=["svi", "gibbs"])
def test_predictive_draws_from_a_fit(corpus, engine, parallel):
    fit = pt.fit(models.LDA(2, 0.5, 0.5), pt.Corpus.from_counts(corpus.counts, corpus.vocabulary), engine)
    program = pt.program(fit)
    model = pyro.poutine.uncondition(program.model)
    sites = "topic_word", "words"
    draws = Predictive(model, guide=program.guide, num_samples=40, return_sites=sites, parallel=parallel)(*program.args)
    assert (draws["words"].reshape(40, 6, 7).sum(2) == 12).all()
    assert np.abs(draws["topic_word"].detach().reshape(40, 2, 7).mean(0).numpy() - fit.topic_word()).max() < 0.1


@pytest.mark.parametrize("model", [models.LDA(2, 1.0, 1.0), variants.Unigrams(2)], ids=["lda", "enumerated"])
def test_pyros_nuts_runs(corpus, model):
    program = pt.program(model, corpus)
    mcmc = MCMC(NUTS(program.model, max_tree_depth=2), num_samples=3, warmup_steps=3, disable_progbar=True)
    mcmc.run(*program.args)
    assert mcmc.get_samples()["topic_word"].shape == (3, 2, 7)


def test_the_graph_that_pyro_renders_is_the_models(corpus):
    program = pt.program(models.LDA(2), corpus)
    relations = get_model_relations(program.model, program.args)
    parents = {name: sorted(names) for name, names in relations["sample_sample"].items()}
    assert parents == {
        "alpha": [], "eta": [], "topic_word": ["eta"], "doc_topic": ["alpha"], "words": ["doc_topic", "topic_word"]
    }  # fmt: skip
    assert relations["plate_sample"]["documents"] == ["doc_topic", "words"]


def test_a_model_that_svi_cannot_run_has_a_program_but_no_guide(corpus):
    program = pt.program(models.HLDA(2), corpus)
    assert pyro.poutine.trace(program.model).get_trace(*program.args).log_prob_sum().isfinite()
    with pytest.raises(pt.InputError, match=r"no guide.*'path'"):
        program.guide(*program.args)
